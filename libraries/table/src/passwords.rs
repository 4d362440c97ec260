//! A query may name a database by its URL, so its text may hold a password.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The same text, with a `*` for each byte of a password in a URL.
pub fn without_passwords(text: &str) -> Cow<'_, str> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        let (quoted, secret) = (r"(?:[^ \n']|'')", r"(?:[^ \n'&#]|'')");
        let pattern =
            format!(r"(://[^ \n'/:]*:)({quoted}*)(@)|([?&][A-Za-z]*[Pp]assword=)({secret}*)()");
        Regex::new(&pattern).expect("it is a pattern")
    });
    if !text.contains("://") {
        return text.into();
    }
    PASSWORD.replace_all(text, |found: &Captures| {
        let (_, [before, password, after]) = found.extract();
        format!("{before}{}{after}", "*".repeat(password.len()))
    })
}
