//! `spelter sql` and scripts: what goes to stdout, to stderr and to files, and the exit codes.

use std::fs::File;

use crate::folder::{Folder, Outcome};

const TOTALS: &str = "SELECT city, sum(fare) AS fare FROM 't.csv' GROUP BY city ORDER BY city";
const AS_CSV: &str = "city,fare\nOslo,4.0\nRome,2.0";

fn trips() -> Folder {
    Folder::with("t.csv", "city;fare\nOslo;1,5\nRome;2\nOslo;2,5\n")
}

fn sql(folder: &Folder, arguments: &[&str]) -> Outcome {
    Outcome::of(&mut folder.spelter(&[&["sql"], arguments].concat()))
}

#[test]
fn a_result_is_printed_in_each_format() {
    let (folder, rows) =
        (trips(), [r#"{"city":"Oslo","fare":4.0}"#, r#"{"city":"Rome","fare":2.0}"#]);
    sql(&folder, &[TOTALS, "--format", "csv"]).prints(AS_CSV);
    sql(&folder, &[TOTALS, "--format", "jsonl"]).prints(&rows.join("\n"));
    sql(&folder, &[TOTALS, "--format", "json"]).prints(&format!("[\n{}\n]", rows.join(",\n")));
    let table = sql(&folder, &[TOTALS]);
    assert!(table.stdout.contains("Oslo") && table.stderr.is_empty(), "{table:?}");
}

#[test]
fn a_saved_result_reads_back() {
    let folder = trips();
    for name in ["o.parquet", "o.arrow", "o.csv", "o.tsv", "o.json", "o.jsonl.zst", "o.csv.gz"] {
        sql(&folder, &[TOTALS, "-o", name]).prints("");
        sql(&folder, &[&format!("FROM '{name}'"), "--format", "csv"]).prints(AS_CSV);
    }
    sql(&folder, &[TOTALS, "-o", "p.csv.gz", "--option", "compression=gzip"]).prints("");
    sql(&folder, &[TOTALS, "-o", "p.csv", "--option", "compression=gzip"]).is_refused(".gz");
}

#[test]
fn a_copy_to_stdout_joins_what_is_there() {
    let (folder, copy) = (trips(), "COPY (SELECT 1 AS a) TO '/dev/stdout' (FORMAT csv)");
    sql(&folder, &[copy]).prints("a\n1");
    folder.write("log", "before\n");
    let log = File::options().append(true).open(folder.path("log")).unwrap();
    assert!(folder.spelter(&["sql", copy]).stdout(log).status().unwrap().success());
    assert_eq!(folder.read("log"), b"before\na\n1\n");
}

#[test]
fn the_exit_code_says_whose_fault_it_is_and_nothing_is_left() {
    let folder = trips();
    sql(&folder, &["SELECT city::INT FROM 't.csv'", "-o", "o.parquet"]).fails(1, "'Oslo'");
    sql(&folder, &["SELECT fair FROM 't.csv'"]).is_refused("did you mean `fare`?");
    sql(&folder, &["FROM 'u.csv'"]).is_refused("u.csv");
    sql(&folder, &["--fromat", "csv", TOTALS]).is_refused("there is no option `--fromat`");
    assert_eq!(folder.file_names(), ["t.csv"]);
}

#[test]
fn a_script_takes_parameters_and_is_named_in_errors() {
    let folder = trips();
    let script = "\u{feff}-- fares\r\nCREATE VIEW v AS FROM 't.csv';\r\n\
        SELECT count(*) AS n FROM v WHERE city = $city;";
    folder.write("q.sql", script);
    Outcome::of(&mut folder.spelter(&["run", "q.sql", "city=Oslo", "--format", "csv"]))
        .prints("n\n2");
    Outcome::of(&mut folder.spelter(&["run", "q.sql"])).is_refused("q.sql:3:");
}

#[test]
fn the_repl_keeps_tables_between_entries() {
    let folder = trips();
    folder.write("in", "CREATE TABLE t AS\nFROM 't.csv';\n1 + 2\n(SELECT count(*) AS n FROM t);\n");
    let mut repl = folder.spelter(&["repl", "--format", "csv"]);
    Outcome::of(repl.stdin(File::open(folder.path("in")).unwrap())).prints("3\nn\n3");
}
