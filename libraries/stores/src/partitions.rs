//! Columns that a file's path gives: those of folders such as `year=2024`, and the path itself.

use std::path::{Path, PathBuf};

use spelter_table::{DataType, Field, Value};

use crate::text::moments;

/// What Hive calls the folder of nulls.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct PathColumn {
    pub field: Field,
    /// One for each file.
    pub values: Vec<Value>,
}

pub fn file_names(paths: &[PathBuf]) -> PathColumn {
    let values = paths.iter().map(|path| Value::text(&path.to_string_lossy())).collect();
    PathColumn { field: Field { name: "filename".into(), ty: DataType::String }, values }
}

/// The keys that every path has.
pub fn hive_columns(paths: &[PathBuf]) -> Vec<PathColumn> {
    let pairs: Vec<_> = paths.iter().map(|path| pairs_in(path)).collect();
    let column = |(key, _): &(String, String)| {
        let texts = pairs.iter().map(|pairs| Some(&*pairs.iter().rfind(|it| it.0 == *key)?.1));
        Some(typed(key, &texts.collect::<Option<Vec<&str>>>()?))
    };
    pairs[0].iter().filter_map(column).collect()
}

fn pairs_in(path: &Path) -> Vec<(String, String)> {
    let folders = path.parent().into_iter().flatten();
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    let decoded =
        |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    pairs.filter(|it| !it.0.is_empty()).map(|(key, value)| (decoded(key), decoded(value))).collect()
}

fn typed(key: &str, texts: &[&str]) -> PathColumn {
    let column = |ty: DataType, parse: &dyn Fn(&str) -> Option<Value>| {
        let value = |&text| if text == NULL_FOLDER { Some(Value::Null) } else { parse(text) };
        let values = texts.iter().map(value).collect::<Option<_>>()?;
        Some(PathColumn { field: Field { name: key.into(), ty }, values })
    };
    let integer = |text: &str| {
        let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text)?;
        Some(Value::Integer(number.into()))
    };
    let date = |text: &str| Some(Value::Integer(moments::iso_date(text.as_bytes())?.into()));
    column(DataType::I64, &integer)
        .or_else(|| column(DataType::Date, &date))
        .or_else(|| column(DataType::String, &|text| Some(Value::text(text))))
        .expect("anything is text")
}
