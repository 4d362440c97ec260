//! The command as a whole: exit codes, streams, settings and statistics.

use std::process::Stdio;

use serde_json::Value;

use crate::files::npy;
use crate::folder::{Folder, Outcome};

const SQUARES: &str = "|x: vec[i64]| sum(map(x, |a| a * a))";

fn stats(outcome: &Outcome) -> Value {
    serde_json::from_str(outcome.stderr.lines().last().unwrap()).unwrap()
}

#[test]
fn the_example_agrees_with_a_plain_calculation() {
    let trips = include_str!("../../examples/trips.csv");
    let mut expected = [0.0; 3];
    for line in trips.lines().skip(1) {
        let fields: Vec<f64> = line.split(',').map(|field| field.parse().unwrap()).collect();
        let [a, b, c, d] = [2, 3, 4, 5].map(|column| fields[column].to_radians());
        let km = 6371.0 * (a.sin() * c.sin() + a.cos() * c.cos() * (d - b).cos()).acos();
        if km > 3.0 {
            expected = [expected[0] + 1.0, expected[1] + km, expected[2] + fields[6]];
        }
    }
    expected[2] /= expected[1];
    let folder = Folder::with("trips.csv", trips);
    for flag in ["--explain", "--no-optimize"] {
        let program = include_str!("../../examples/trips.weld");
        let outcome = folder.run(program, &["--table", "trips.csv", "--json", flag]);
        let found: [f64; 3] = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        assert!(found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-7), "{found:?}");
        assert_eq!(outcome.stderr.is_empty(), flag != "--explain");
    }
}

#[test]
fn a_fault_exits_with_1_and_writes_nothing() {
    let folder = Folder::new();
    let lookup = "|x: vec[i32]| lookup(x, 5L)";
    folder.run(lookup, &["x=[1]", "-o", "o.csv"]).fails(1, "p.weld");
    assert_eq!(folder.file_names(), ["p.weld"]);
    let count = "|n: i64| result(for(rangeiter(0L, n, 1L), appender[i64], |b, i, x| merge(b, x)))";
    folder.run(count, &["n=10000000", "--memory-limit", "1000000"]).fails(1, "memory");
}

#[test]
fn a_wrong_program_or_argument_exits_with_2() {
    let folder = Folder::new();
    folder.run("|x: i32| x + 1.0", &["x=1"]).is_refused("p.weld");
    let cases: [(&[&str], &str); 11] = [
        (&[], "parameter `x` (vec[i64]) has no value"),
        (&["y=1"], "the program has no parameter `y`; it has `x`"),
        (&["x=[1]", "x=[2]"], "parameter `x` is given twice"),
        (&["[1]"], "expected NAME=VALUE, found `[1]`"),
        (&["x=absent.parquet:x"], "absent.parquet: "),
        (&["--table", "t.xlsx"], "t.xlsx: unknown format"),
        (&["--args", "absent.json"], "absent.json: "),
        (&["x=[1]", "--repeat", "0"], "--repeat"),
        (&["x=[1]", "--threads", "many"], "many"),
        (&["x=[1]", "--isa", "mmx"], "mmx"),
        (&["x=[1]", "--device", "tpu"], "tpu"),
    ];
    for (arguments, message) in cases {
        folder.run(SQUARES, arguments).is_refused(message);
    }
}

#[test]
fn stats_are_the_last_line_of_stderr() {
    let outcome = Folder::new().run(SQUARES, &["x=[3,4]", "--explain", "--repeat", "3", "--stats"]);
    outcome.prints("25");
    assert!(outcome.stderr.contains("ran: 1 time, 2 rows"), "{}", outcome.stderr);
    let stats = stats(&outcome);
    let time = |name: &str| stats[name].as_f64().unwrap();
    assert!(time("compile_ms") > time("jit_ms") && time("jit_ms") > 0.0, "{stats}");
    assert!(time("run_ms") > 0.0 && time("read_ms") > 0.0, "{stats}");
    assert_eq!(stats["repeat"], 3);
}

#[test]
fn a_gpu_is_used_or_its_lack_is_an_error() {
    let (folder, flags) =
        (Folder::new(), ["x=[3,4]", "--device", "gpu", "--strict", "--explain", "--stats"]);
    let mut hidden = folder.command(SQUARES, &flags);
    hidden.env("OCL_ICD_VENDORS", "/dev/null").env("CUDA_VISIBLE_DEVICES", "");
    Outcome::of(&mut hidden).is_refused("there is no GPU");
    if spelter::Device::Gpu.open().is_ok() {
        let outcome = folder.run(SQUARES, &flags);
        outcome.prints("25");
        assert!(outcome.stderr.contains("ran 2 rows on the GPU"), "{}", outcome.stderr);
    }
}

#[test]
fn a_flag_wins_over_its_variable() {
    let folder = Folder::new();
    let isa = |flags: &[&str]| {
        let mut command = folder.command(SQUARES, &[&["x=[1]", "--stats"], flags].concat());
        stats(&Outcome::of(command.env("SPELTER_ISA", "128")))["isa"].clone()
    };
    assert_eq!(isa(&[]), "128");
    assert_eq!(isa(&["--isa", "scalar"]), "scalar");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with("x.npy", npy("|u1", false, "(1000000,)", &vec![7; 1_000_000]));
    let mut command = folder.command("|x: vec[u8]| x", &["x=x.npy", "--json"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
