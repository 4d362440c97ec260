//! Dictionaries and 128-bit integers, which the engine holds as other types.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{ArrayRef, Decimal128Array, Float64Array, RecordBatch};
use arrow_ipc::reader::FileReader;

use crate::files::{every_encoding, npy};
use crate::folder::Folder;

#[test]
fn wide_integers_are_exact_in_json() {
    let folder = Folder::new();
    let (least, most) = (i128::MIN, i128::MAX);
    folder.echo("i128", &least.to_string()).prints(&least.to_string());
    let nested = format!("[[1,[{most},-1]],[2,[]]]");
    folder.echo("vec[{i8, vec[i128]}]", &nested).prints(&nested);
    folder.run("|x: i128| {x * x, [-x]}", &["x=1e15"]).prints(&format!(
        "{{{}, [{}]}}",
        10i128.pow(30),
        -10i128.pow(15)
    ));
    folder.echo("i128", &(most as u128 + 1).to_string()).is_refused("out of range for i128");
    folder.echo("vec[i128]", "[1, 0.5]").is_refused("at x[1]: expected i128, found `0.5`");
}

#[test]
fn wide_integers_come_from_columns_that_are_exact() {
    let large = 10i128.pow(30);
    let decimals = |digits: [i128; 2]| -> ArrayRef {
        Arc::new(Decimal128Array::from(digits.to_vec()).with_precision_and_scale(38, 2).unwrap())
    };
    let floats = |values: [f64; 2]| -> ArrayRef { Arc::new(Float64Array::from(values.to_vec())) };
    let table = RecordBatch::try_from_iter([
        ("whole", decimals([-300, large * 100])),
        ("cents", decimals([100, 150])),
        ("floats", floats([-2.0, 2f64.powi(100)])),
        ("huge", floats([0.0, 2f64.powi(127)])),
    ]);
    for (name, bytes) in every_encoding(&table.unwrap(), 1).into_iter().step_by(5) {
        let folder = Folder::with(name, bytes);
        let column = |column: &str| folder.echo("vec[i128]", &format!("{name}:{column}"));
        column("whole").prints(&format!("[-3,{large}]"));
        column("floats").prints(&format!("[-2,{}]", 1i128 << 100));
        column("cents").is_refused("1.50 in row 2 does not convert exactly");
        column("huge").is_refused("in row 2 does not convert exactly");
    }
    let folder = Folder::with("x.npy", npy("<u8", false, "(1, 1)", &[255; 8]));
    folder.echo("vec[vec[i128]]", "x.npy").prints(&format!("[[{}]]", u64::MAX));
    folder.write("t.csv", "a,b\n\"-1,000,000,000,000,000,000,000.0\",x\n");
    folder.echo("i128", "t.csv:a").prints(&(-10i128.pow(21)).to_string());
}

#[test]
fn wide_integers_are_written_as_decimals() {
    let folder = Folder::new();
    let write =
        |value: &str, name| folder.run("|x: vec[i128]| x", &[&format!("x={value}"), "-o", name]);
    let largest_decimal = 10i128.pow(38) - 1;
    for value in [format!("[{},{}]", i128::MIN, i128::MAX), format!("[-1,{largest_decimal}]")] {
        for name in ["o.csv", "o.parquet", "o.arrow"] {
            write(&value, name).prints("");
            folder.echo("vec[i128]", &format!("{name}:result")).prints(&value);
        }
    }
    let mut batches =
        FileReader::try_new(File::open(folder.path("o.arrow")).unwrap(), None).unwrap();
    let batch = batches.next().unwrap().unwrap();
    assert_eq!(batch.column(0).as_primitive::<Decimal128Type>().values(), &[-1, largest_decimal]);
    write("[1]", "o.npy").is_refused("NumPy has no such integers");
    folder.run("|| {i128(-5), 1}", &["-o", "o.csv"]).prints("");
    assert_eq!(folder.read("o.csv"), b"c0,c1\n-5,1\n");
}

#[test]
fn a_dictionary_is_an_array_of_entries() {
    let folder = Folder::new();
    let lookup = "|d: dict[vec[i8], f64]| lookup(d, \"tin\")";
    folder.run(lookup, &[r#"d=[["zinc", 1], ["tin", 2.5]]"#]).prints("2.5");
    folder.run(lookup, &["d=[]"]).fails(1, "not in the dictionary");
    let group = "|| result(for([4, 5], groupmerger[bool, i32], |b, i, x| merge(b, {true, x})))";
    folder.run(group, &["--json"]).prints("[[true,[4,5]]]");
    let twice = "[[], [[0.0, 1], [1.0, 1], [-0.0, 2]]]";
    folder.echo("vec[dict[f64, i8]]", twice).is_refused("entries 1 and 3 have the same key");
}

#[test]
fn a_dictionary_is_written_as_its_entries() {
    let folder = Folder::new();
    folder.run("|x: dict[vec[i8], i8]| x", &[r#"x=[["a", 7]]"#, "-o", "o.csv"]).prints("");
    assert_eq!(folder.read("o.csv"), b"c0,c1\n\"a\",7\n");
    let (ty, value) = ("vec[dict[i8, i128]]", "[[[1,-2]],[]]");
    folder.run(&format!("|x: {ty}| x"), &[&format!("x={value}"), "-o", "o.parquet"]).prints("");
    folder.echo(ty, "o.parquet:result").prints(value);
}
