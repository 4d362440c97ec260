//! Everything that can go wrong for a host. Each message is whole, with its place.

use spelter_codegen::CodegenError;
use spelter_ir::{CompileError, Fault, FaultKind, Span, text};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program is wrong.
    #[error("{report}")]
    Compile { error: Box<CompileError>, report: String },
    /// The program could not go on with these arguments.
    #[error("{report}")]
    Fault { fault: Fault, report: String },
    /// An argument or a setting is wrong.
    #[error("error: {0}")]
    Usage(String),
    #[error("error: {0}")]
    Codegen(#[from] CodegenError),
}

impl Error {
    pub fn is_fault(&self) -> bool {
        self.fault_kind().is_some()
    }

    pub fn fault_kind(&self) -> Option<FaultKind> {
        if let Error::Fault { fault, .. } = self { Some(fault.kind) } else { None }
    }
}

/// The text that spans point into. Lazy handles have none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn compile_error(&self, error: CompileError) -> Error {
        let mut report =
            text::report(&self.name, &self.text, &error.message, error.span, error.related);
        if let Some((Span::Call(call), label)) = error.related {
            report += &format!("\nnote: {label}: {call}");
        }
        Error::Compile { error: Box::new(error), report }
    }

    pub fn fault(&self, fault: Fault) -> Error {
        Error::Fault {
            fault,
            report: text::report(&self.name, &self.text, &fault.to_string(), fault.span, None),
        }
    }
}
