//! Reading Parquet and Arrow. Each case runs on every encoding.

use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Date32Array, Decimal128Array, DictionaryArray,
    FixedSizeListArray, Float64Array, Int64Array, LargeBinaryArray, ListArray, RecordBatch,
    StringArray, StringViewArray, StructArray, TimestampMicrosecondArray, UInt64Array,
};

use crate::files::every_encoding;
use crate::folder::{Folder, Outcome};

/// Binds `x`, which sits behind another column and is stored two rows at a time.
fn bind(x: impl Array + 'static, ty: &str) -> impl Iterator<Item = Outcome> {
    let other: ArrayRef = Arc::new(StringArray::from(vec![None::<&str>; x.len()]));
    let table = RecordBatch::try_from_iter([("other", other), ("x", Arc::new(x))]).unwrap();
    let files = every_encoding(&table, 2).into_iter();
    files.map(move |(name, file)| Folder::with(name, file).echo(ty, &format!("{name}:x")))
}

#[track_caller]
fn binds(x: impl Array + 'static, ty: &str, expected: &str) {
    for outcome in bind(x, ty) {
        outcome.prints(expected);
    }
}

#[track_caller]
fn refused(x: impl Array + 'static, ty: &str, message: &str) {
    for outcome in bind(x, ty) {
        outcome.is_refused(message);
    }
}

pub fn lists(rows: &[&[Option<i32>]]) -> ListArray {
    ListArray::from_iter_primitive::<Int32Type, _, _>(rows.iter().map(|row| Some(row.to_vec())))
}

fn decimals(digits: [i128; 3], scale: i8) -> Decimal128Array {
    Decimal128Array::from(digits.to_vec()).with_precision_and_scale(38, scale).unwrap()
}

#[test]
fn scalars_and_times_bind() {
    binds(Float64Array::from(vec![0.5, -0.0, f64::NAN]), "vec[f64]", r#"[0.5,-0.0,"NaN"]"#);
    binds(UInt64Array::from(vec![u64::MAX]), "u64", "18446744073709551615");
    binds(BooleanArray::from(vec![true, false, true]), "vec[bool]", "[true,false,true]");
    binds(Date32Array::from(vec![-1, 19000]), "vec[i32]", "[-1,19000]");
    binds(TimestampMicrosecondArray::from(vec![1, 2, 3]), "vec[i64]", "[1,2,3]");
    binds(Int64Array::from(vec![0; 0]), "vec[i64]", "[]");
}

#[test]
fn strings_bind_in_every_layout() {
    let (words, ty, bytes) = (["ab", "", "ab"], "vec[vec[i8]]", "[[97,98],[],[97,98]]");
    binds(StringArray::from_iter_values(words), ty, bytes);
    binds(StringViewArray::from_iter_values(words), ty, bytes);
    binds(LargeBinaryArray::from_iter_values(words), ty, bytes);
    binds(DictionaryArray::<Int8Type>::from_iter(words), ty, bytes);
}

#[test]
fn lists_and_structs_bind() {
    let ragged = || lists(&[&[Some(1)], &[], &[Some(2), Some(3)]]);
    binds(ragged(), "vec[vec[f32]]", "[[1.0],[],[2.0,3.0]]");
    let pairs = (0..3).map(|row| Some([Some(row), Some(-row)]));
    let pairs = FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(pairs, 2);
    binds(pairs, "vec[vec[i32]]", "[[0,0],[1,-1],[2,-2]]");
    let fields: Vec<(&str, ArrayRef)> =
        vec![("a", Arc::new(Int64Array::from(vec![7, 8, 9]))), ("b", Arc::new(ragged()))];
    let structs = StructArray::try_from(fields).unwrap();
    binds(structs.clone(), "vec[{i64, vec[i32]}]", "[[7,[1]],[8,[]],[9,[2,3]]]");
    refused(structs, "vec[{i64, vec[i32], i8}]", "column `x` is Struct");
}

#[test]
fn other_number_types_bind_only_when_exact() {
    binds(Int64Array::from(vec![1, -2, 3]), "vec[f64]", "[1.0,-2.0,3.0]");
    binds(decimals([1999, -10, 10i128.pow(20)], 2), "vec[f64]", "[19.99,-0.1,1e+18]");
    binds(decimals([100, -200, 0], 2), "vec[i8]", "[1,-2,0]");
    refused(
        Float64Array::from(vec![1.0, 2.0, 2.5]),
        "vec[i32]",
        "column `x` is Float64, but the parameter is vec[i32], and 2.5 in row 3 does not convert",
    );
    refused(decimals([0, 0, 10i128.pow(18) + 1], 18), "vec[f64]", "1.000000000000000001 in row 3");
    refused(BooleanArray::from(vec![true]), "vec[u8]", "column `x` is Boolean");
    refused(StringArray::from(vec![""; 0]), "vec[f64]", "column `x` is Utf8");
}

#[test]
fn a_null_is_placed() {
    let message = "column `x` has a null in row 4";
    refused(Int64Array::from(vec![Some(1), Some(2), Some(3), None]), "vec[i64]", message);
    refused(lists(&[&[], &[Some(1)], &[Some(2), Some(3)], &[None]]), "vec[vec[i32]]", message);
    let words = DictionaryArray::<Int8Type>::from_iter([Some("a"), Some("b"), Some("a"), None]);
    refused(words, "vec[vec[i8]]", message);
}

#[test]
fn a_table_binds_by_name_and_lists_its_columns() {
    let column = |values: [i64; 3]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let columns = [("b", column([1, 2, 3])), ("x:y", column([0; 3])), ("A", column([4, 5, 6]))];
    let table = RecordBatch::try_from_iter(columns).unwrap();
    for (name, file) in every_encoding(&table, 3) {
        let folder = Folder::with(name, file);
        let program = "|a: vec[i64], k: i8, b: vec[i64], c: vec[f32], d: vec[i64]| {a, k, b, c, d}";
        let (c, d) = (format!("c={name}:b"), format!("d={name}:b"));
        folder
            .run(program, &["--table", name, "k=9", &c, &d])
            .prints("{[4, 5, 6], 9, [1, 2, 3], [1.0, 2.0, 3.0], [1, 2, 3]}");
        folder.echo("vec[i64]", &format!("{name}:x:y")).prints("[0,0,0]");
        folder
            .echo("vec[i64]", &format!("{name}:z"))
            .is_refused(&format!("{name}: has no column `z`; it has `b`, `x:y`, `A`"));
        folder.echo("vec[i64]", name).is_refused("name a column");
    }
}
