//! The file formats: the extensions that name them, and what they call our scalars.

use std::path::Path;

use arrow_schema::DataType;
use npyz::TypeChar;
use spelter::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Parquet,
    Arrow,
    Csv,
}

impl Format {
    pub const EXTENSIONS: &str = ".npy, .parquet, .csv or .arrow";

    pub fn of_output(path: &Path) -> Option<Format> {
        let is_only_read = ["arrows", "tsv", "tab", "txt"].iter().any(|it| has_extension(path, it));
        Format::of_input(path).filter(|_| !is_only_read)
    }

    /// Also knows the extensions of dialects that are read but not written.
    pub fn of_input(path: &Path) -> Option<Format> {
        match spelter_stores::Format::of(path) {
            Some(spelter_stores::Format::Parquet) => Some(Format::Parquet),
            Some(spelter_stores::Format::Arrow) => Some(Format::Arrow),
            Some(spelter_stores::Format::Csv | spelter_stores::Format::Tsv) => Some(Format::Csv),
            _ => has_extension(path, "npy").then_some(Format::Npy),
        }
    }
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

pub fn npy_kind(scalar: Scalar) -> TypeChar {
    match scalar {
        Scalar::Bool => TypeChar::Bool,
        _ if scalar.is_float() => TypeChar::Float,
        _ if scalar.is_signed() => TypeChar::Int,
        _ => TypeChar::Uint,
    }
}

pub fn arrow_type(scalar: Scalar) -> DataType {
    match scalar {
        Scalar::Bool => DataType::Boolean,
        Scalar::I8 => DataType::Int8,
        Scalar::I16 => DataType::Int16,
        Scalar::I32 => DataType::Int32,
        Scalar::I64 => DataType::Int64,
        Scalar::U8 => DataType::UInt8,
        Scalar::U16 => DataType::UInt16,
        Scalar::U32 => DataType::UInt32,
        Scalar::U64 => DataType::UInt64,
        Scalar::F32 => DataType::Float32,
        Scalar::F64 => DataType::Float64,
    }
}
