//! What can go wrong with a query, and where in its text.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spelter::FaultKind;
use spelter::ir::{Span, text};

use crate::without_passwords;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The query is wrong, or asks for what there is not.
    Query,
    /// A file or an Arrow table cannot be read or written.
    Data,
    /// The query could not go on with this data: an overflow, a failed cast.
    Fault,
    OutOfMemory,
    Cancelled,
}

/// Some bytes of a query's text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub text: Arc<str>,
    pub bytes: Range<u32>,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub place: Option<Place>,
    /// What a user's code or a GPU failed with, for the host to give back as it was.
    pub cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), place: None, cause: None }
    }

    pub fn query(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Query, message)
    }

    pub fn data(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Data, message)
    }

    pub fn fault(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Fault, message)
    }

    /// A fault that carries an error of a user's own code.
    pub fn caused_by(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        let fault = Error::fault(cause.to_string());
        Error { cause: Some(Arc::new(cause)), ..fault }
    }

    /// The first place that an error is given is the most exact, and stays.
    pub fn at(self, place: Option<&Place>) -> Error {
        Error { place: self.place.or_else(|| place.cloned()), ..self }
    }

    /// The whole message, with `name` for the text that its place is in.
    pub fn report(&self, name: &str) -> String {
        let message = without_passwords(&self.message);
        let Some(Place { text, bytes }) = &self.place else {
            return format!("error: {message}");
        };
        let span = Span::Text { start: bytes.start, end: bytes.end };
        text::report(name, &without_passwords(text), &message, span, None)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.report("query"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<spelter::Error> for Error {
    fn from(error: spelter::Error) -> Error {
        let kind = match error.fault_kind() {
            Some(FaultKind::Cancelled) => ErrorKind::Cancelled,
            Some(FaultKind::OutOfMemory { .. }) => ErrorKind::OutOfMemory,
            Some(_) => ErrorKind::Fault,
            None => ErrorKind::Query,
        };
        let report = error.to_string();
        let own = Error::new(kind, report.strip_prefix("error: ").unwrap_or(&report));
        let is_of_gpu = matches!(error, spelter::Error::Device { .. });
        Error { cause: is_of_gpu.then(|| Arc::new(error) as _), ..own }
    }
}

impl From<spelter::ir::CompileError> for Error {
    fn from(error: spelter::ir::CompileError) -> Error {
        Error::query(error.message)
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Error {
        Error::data(error.to_string())
    }
}

/// The one of `known` that `wrong` is most likely a slip for.
pub fn nearest_name<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let scored = known.into_iter().filter_map(|name| {
        let own = name.to_lowercase();
        let score = strsim::jaro_winkler(&wrong, &own);
        // That score is high for short words that only share some letters, as `hash` and `acosh` do.
        let is_slip = || {
            let edits = strsim::osa_distance(&wrong, &own);
            let has_same_start = wrong.chars().take(2).eq(own.chars().take(2));
            has_same_start
                || own.contains(&wrong)
                || wrong.contains(&own)
                || edits <= own.len().max(4) / 4
        };
        (score > 0.7 && is_slip()).then_some((score, name))
    });
    scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, it)| it)
}
