//! What is written reads back the same, and a file appears whole or not at all.

use std::fs;

use spelter::Settings;
use spelter_table::storage::Vector;
use spelter_table::{DataType, ErrorKind, Table, Value};

use crate::{Folder, assert_mentions, rows, shown};

const FILES: [&str; 8] =
    ["t.parquet", "t.arrow", "t.csv", "t.tsv", "t.json", "t.jsonl", "t.csv.gz", "t.jsonl.zst"];

fn table(columns: &[(&str, &str, &[Value])]) -> Table {
    let vector = |&(name, ty, values): &(&str, &str, &[Value])| {
        (name.into(), Vector::from_values(ty.parse().unwrap(), values))
    };
    Table::from_vectors(columns.iter().map(vector).collect()).unwrap()
}

pub fn mixed() -> Table {
    let integers = |values: [i128; 3]| [&values.map(Value::Integer)[..], &[Value::Null]].concat();
    let floats = [0.1 + 0.2, f64::NAN, -1e300].map(Value::Float);
    table(&[
        ("n", "BIGINT", &integers([i64::MIN.into(), 0, i64::MAX.into()])),
        ("x", "DOUBLE", &[&floats[..], &[Value::Null]].concat()),
        ("a, b", "VARCHAR", &[Value::text(""), Value::Null, Value::text("é\"\n"), Value::Null]),
        ("ok", "BOOLEAN", &[Value::Bool(true), Value::Bool(false), Value::Null, Value::Null]),
        ("big", "DECIMAL(38,2)", &integers([1 - 10i128.pow(38), 5, 120])),
        ("day", "DATE", &integers([-700_000, 0, 2_932_896])),
        ("clock", "TIME", &integers([0, 1, 86_399_999_999])),
        ("at", "TIMESTAMP(UTC)", &integers([-1, 0, 1_700_000_000_123_456])),
        ("fine", "TIMESTAMP_NS", &integers([-1, 0, 1_700_000_000_123_456_789])),
    ])
}

#[test]
fn values_and_types_come_back() {
    let (folder, expected) = (Folder::new(), shown(&mixed()).unwrap());
    for name in FILES {
        assert_eq!(folder.write(&mixed(), name, &[]).unwrap(), 4);
        assert_eq!(folder.read(name, &[]), expected, "{name}");
        // The output may be the input.
        folder.write(&folder.open(name, &[]).unwrap(), name, &[]).unwrap();
        assert_eq!(folder.read(name, &[]), expected, "{name}");
    }
}

#[test]
fn any_strings_come_back_from_csv() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["", " ", "\"", ",", ";", "\t", "\n", "\r", "'", "=", "-", "@", "\\", "x", "NA"];
    let folder = Folder::new();
    for round in 0..300 {
        let (len, width) = (random.usize(..6), random.usize(1..=3));
        let mut cell = |_| match random.usize(..5) {
            0 => Value::Null,
            count => {
                Value::text(&(1..count).map(|_| random.choice(pieces).unwrap()).collect::<String>())
            }
        };
        let columns: Vec<Vec<Value>> =
            (0..width).map(|_| (0..len).map(&mut cell).collect()).collect();
        let named: Vec<_> = ["a", "b", "c"]
            .into_iter()
            .zip(&columns)
            .map(|(name, it)| (name, "VARCHAR", &it[..]))
            .collect();
        folder.write(&table(&named), "t.csv", &[]).unwrap();
        let found = folder.open("t.csv", &[]).and_then(|it| rows(&it)).map_err(|it| it.message);
        let text = fs::read_to_string(folder.path("t.csv")).unwrap();
        assert_eq!(found, Ok(rows(&table(&named)).unwrap()), "round {round}: {text:?}");
    }
}

#[test]
fn a_formula_stays_text() {
    let (folder, cells) = (Folder::new(), ["=1+2", "'@x", "-5", "+a", "it's"].map(Value::text));
    let formulas = table(&[("=f", "VARCHAR", &cells)]);
    let written = |options| {
        folder.write(&formulas, "t.csv", options).unwrap();
        assert_eq!(folder.read("t.csv", options), shown(&formulas).unwrap());
        fs::read_to_string(folder.path("t.csv")).unwrap()
    };
    assert_eq!(written(&[]), "'=f\n'=1+2\n''@x\n-5\n'+a\nit's\n");
    assert_eq!(written(&[("escape_formulas", "false")]), "=f\n=1+2\n'@x\n-5\n+a\nit's\n");
}

#[test]
fn a_failure_leaves_the_old_file() {
    let folder = Folder::with("in.csv", "n\n1\nx\n");
    let failing = folder.open("in.csv", &[("types.n", "INT")]).unwrap();
    let settings = Settings::default();
    settings.cancel.cancel();
    for name in FILES {
        folder.put(name, "old");
        assert_mentions(&folder.write(&failing, name, &[]).unwrap_err().message, "in.csv: line 3");
        let cancelled = spelter_stores::write(&mixed(), &folder.path(name), None, &[], &settings);
        assert_eq!(cancelled.unwrap_err().kind, ErrorKind::Cancelled);
        assert_eq!(fs::read(folder.path(name)).unwrap(), b"old");
    }
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), FILES.len() + 1);
}

#[test]
fn parquet_holds_seconds_but_no_intervals() {
    let (folder, one) = (Folder::new(), [Value::Integer(1)]);
    folder
        .write(&table(&[("t", "TIMESTAMP_S", &one), ("t", "INT", &one)]), "t.parquet", &[])
        .unwrap();
    assert_eq!(
        folder.read("t.parquet", &[]),
        "t TIMESTAMP_MS: 1970-01-01 00:00:01; t_1 INTEGER: 1"
    );
    let span = Table::from_vectors(vec![(
        "s".into(),
        Vector::from_values(DataType::Interval, &[Value::Null]),
    )]);
    assert_mentions(
        &folder.write(&span.unwrap(), "t.parquet", &[]).unwrap_err().message,
        "INTERVAL `s`",
    );
}
