//! What can go wrong, sorted as NumPy sorts its exceptions.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes that do not fit, or a value that makes no sense.
    #[error("{0}")]
    Value(String),
    #[error("{0}")]
    Type(String),
    #[error("{0}")]
    Index(String),
    #[error("axis {axis} is out of bounds for array of dimension {ndim}")]
    Axis { axis: isize, ndim: usize },
    #[error("{0}")]
    Overflow(String),
    /// NumPy can do this and we cannot. A host may hand it over.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A fault at run time, the memory limit, cancellation, or a wrong setting.
    #[error(transparent)]
    Engine(Box<spelter::Error>),
    /// That of the [`Supplier`](crate::Supplier) of an array's rows.
    #[error(transparent)]
    Supplier(Box<dyn std::error::Error + Send + Sync>),
}

impl From<spelter::Error> for Error {
    fn from(error: spelter::Error) -> Error {
        Error::Engine(Box::new(error))
    }
}

/// A shape as NumPy prints it in messages, such as `(3,)` or `(2,3)`.
pub(crate) fn shown(shape: &[usize]) -> String {
    let extents: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", extents.join(","), if shape.len() == 1 { "," } else { "" })
}
