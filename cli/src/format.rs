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
        match extension(path)?.as_str() {
            "npy" => Some(Format::Npy),
            "parquet" | "pq" => Some(Format::Parquet),
            "arrow" | "feather" | "ipc" => Some(Format::Arrow),
            "csv" => Some(Format::Csv),
            _ => None,
        }
    }

    /// Also knows the extensions of dialects that are read but not written.
    pub fn of_input(path: &Path) -> Option<Format> {
        match extension(path)?.as_str() {
            "arrows" => Some(Format::Arrow),
            "tsv" | "txt" => Some(Format::Csv),
            _ => Format::of_output(path),
        }
    }
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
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
