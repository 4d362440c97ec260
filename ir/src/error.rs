//! What can go wrong, and where: errors in a program, and faults while it runs.

use std::panic::Location;

/// Where a node came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Span {
    #[default]
    Unknown,
    /// Bytes of a program's text.
    Text { start: u32, end: u32 },
    /// The library call that made a lazy handle.
    Call(&'static Location<'static>),
}

/// A program that cannot be run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct CompileError {
    pub message: String,
    pub span: Span,
    /// A second place that explains the first, with its label.
    pub related: Option<(Span, &'static str)>,
}

impl CompileError {
    pub fn new(span: Span, message: impl Into<String>) -> CompileError {
        CompileError { message: message.into(), span, related: None }
    }

    pub fn with_related(self, span: Span, label: &'static str) -> CompileError {
        CompileError { related: Some((span, label)), ..self }
    }
}

/// A run that cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{kind}")]
pub struct Fault {
    pub kind: FaultKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("index {index} is out of range for a vector of length {length}")]
    IndexOutOfRange { index: i64, length: i64 },
    #[error("integer division by zero")]
    DivisionByZero,
    #[error("zipped vectors differ in length: {first} and {other}")]
    UnequalLengths { first: i64, other: i64 },
    #[error("the stride of an iterator is zero")]
    ZeroStride,
    #[error("assertion failed")]
    AssertionFailed,
    #[error("{0}")]
    Unmet(Requirement),
    #[error("out of memory: {wanted} more bytes are needed and the limit is {limit}")]
    OutOfMemory { wanted: u64, limit: u64 },
    #[error("the interpreter cannot call a C function")]
    NeedsCompiling,
    #[error("the run was cancelled")]
    Cancelled,
}

/// What a `Require` node checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Requirement {
    #[error("the key is not in the dictionary")]
    KeyExists,
    #[error("the bytes are not a value of this type")]
    Deserializes,
    #[error("integer overflow")]
    Fits,
    #[error("the shape and the strides do not describe an array")]
    ValidShape,
    #[error("the positions are not a permutation")]
    Permutation,
    #[error("a position is out of range")]
    InRange,
}
