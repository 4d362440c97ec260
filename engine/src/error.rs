//! Everything that can go wrong for a host. Each message is whole, with its place.

use std::sync::Arc;

use spelter_codegen::{CodegenError, Failure};
use spelter_ir::{CompileError, Fault, FaultKind, Span, text};
use spelter_runtime::device::DeviceError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program is wrong.
    #[error("{report}")]
    Compile { error: Box<CompileError>, report: String },
    /// The program could not go on with these arguments.
    #[error("{report}")]
    Fault { fault: Fault, report: String },
    /// A GPU failed or is full, or strict mode kept its work from the CPU.
    #[error("{report}")]
    Device { error: DeviceError, report: String },
    /// An argument or a setting is wrong.
    #[error("error: {0}")]
    Usage(String),
    /// A handle or some data is not of the type that a call needs.
    #[error("error: {0}")]
    WrongType(String),
    #[error("error: {0}")]
    Codegen(#[from] CodegenError),
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Error {
        Source::default().failure(Failure::Device(error, Span::Unknown))
    }
}

impl Error {
    /// Whether a run began, and could not go on.
    pub fn is_fault(&self) -> bool {
        matches!(self, Error::Fault { .. } | Error::Device { .. })
    }

    pub fn fault_kind(&self) -> Option<FaultKind> {
        if let Error::Fault { fault, .. } = self { Some(fault.kind) } else { None }
    }
}

/// The text that spans point into. A plan of handles has none of its own, but those of its fragments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
    /// Each fragment's text, and the offset that its spans start from, in rising order.
    included: Vec<(u32, Arc<Source>)>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Source {
        Source { name: name.to_owned(), text: text.to_owned(), included: Vec::new() }
    }

    /// Gives the offset to add to spans of `fragment`, unless there are too few offsets left.
    pub fn include(&mut self, fragment: &Arc<Source>) -> Option<u32> {
        let end = |start: u32, source: &Source| start.checked_add(source.text.len() as u32 + 1);
        let start = self.included.last().map_or(Some(0), |(start, last)| end(*start, last))?;
        end(start, fragment)?;
        self.included.push((start, fragment.clone()));
        Some(start)
    }

    pub fn included_text(&self) -> String {
        self.included.iter().flat_map(|(_, source)| [&source.text, "\n"]).collect()
    }

    /// The text that `span` is in, and the span within that.
    pub fn locate(&self, span: Span) -> (&Source, Span) {
        let Span::Text { start, end } = span else { return (self, span) };
        let begun = self.included.partition_point(|&(offset, _)| offset <= start);
        self.included[..begun].last().map_or((self, span), |(offset, source)| {
            (source, Span::Text { start: start - offset, end: end - offset })
        })
    }

    pub fn compile_error(&self, mut error: CompileError) -> Error {
        let (source, span) = self.locate(error.span);
        error.span = span;
        error.related = error.related.and_then(|(related, label)| match self.locate(related) {
            (other, Span::Text { .. }) if !std::ptr::eq(other, source) => None,
            (_, related) => Some((related, label)),
        });
        let mut report =
            text::report(&source.name, &source.text, &error.message, span, error.related);
        if let Some((Span::Call(call), label)) = error.related {
            report += &format!("\nnote: {label}: {call}");
        }
        Error::Compile { error: Box::new(error), report }
    }

    pub fn failure(&self, failure: Failure) -> Error {
        match failure {
            Failure::Fault(fault) => self.fault(fault),
            Failure::Device(error @ DeviceError::Missing(_), _) => Error::Usage(error.to_string()),
            Failure::Device(error, span) => {
                let (source, span) = self.locate(span);
                let report =
                    text::report(&source.name, &source.text, &error.to_string(), span, None);
                Error::Device { error, report }
            }
        }
    }

    pub fn fault(&self, fault: Fault) -> Error {
        let (source, span) = self.locate(fault.span);
        Error::Fault {
            fault: Fault { span, ..fault },
            report: text::report(&source.name, &source.text, &fault.to_string(), span, None),
        }
    }
}
