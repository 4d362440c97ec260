//! A server's URL. All that is shown of it is its place, which has no password and no options.

use std::fmt;

use percent_encoding::percent_decode_str;
use spelter_table::{Error, Result};

#[derive(Clone, PartialEq)]
pub struct ServerUrl {
    /// Up to its options.
    base: String,
    options: Vec<String>,
    pub place: String,
}

impl ServerUrl {
    pub fn parse(url: &str) -> Result<ServerUrl> {
        let wrong = |why| Error::query(format!("a server's URL {why}"));
        let (scheme, rest) = url.split_once("://").ok_or_else(|| wrong("begins as in redis://"))?;
        let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let is_cut = |option: &str| option.split('=').next().is_some_and(|it| it.contains('@'));
        if user.contains(['@', '/', '#']) || options.split('&').any(is_cut) {
            return Err(wrong("has to spell @ / ? # in a name or password as %40 %2F %3F %23"));
        }
        let options = options.split('&').filter(|it| !it.is_empty()).map(str::to_owned).collect();
        let (base, place) = (format!("{scheme}://{rest}"), format!("{scheme}://{place}"));
        Ok(ServerUrl { base, options, place })
    }

    /// Removes an option that the driver does not know, and gives its last value.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let is_it = |option: &mut String| option.split_once('=').is_some_and(|it| it.0 == name);
        let option = self.options.extract_if(.., is_it).last()?;
        Some(percent_decode_str(&option[name.len() + 1..]).decode_utf8_lossy().into_owned())
    }

    /// For the driver alone.
    pub fn with_secrets(&self) -> String {
        let mark = if self.options.is_empty() { "" } else { "?" };
        format!("{}{mark}{}", self.base, self.options.join("&"))
    }

    pub fn failure(&self, why: impl fmt::Display) -> Error {
        Error::data(format!("{}: {why}", self.place))
    }
}

impl fmt::Debug for ServerUrl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.place)
    }
}
