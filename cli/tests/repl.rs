//! `spelter repl` on piped input.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use crate::folder::{Folder, Outcome};

fn session(folder: &Folder, script: &str) -> Outcome {
    folder.write("script", script);
    Outcome::of(folder.spelter(&["repl"]).stdin(File::open(folder.path("script")).unwrap()))
}

#[test]
fn definitions_persist() {
    let script = "
        type row = {i64, f64}
        macro twice(x) =  # it goes on; (
            x + x
        let v = [1L,

                 2L, 3L];
        let n = twice(sum(v)); n * 10L
        let r: row = {n, 0.5}
        let n = n + 1L
        {n, r, \"a;(\"}
        macro twice(x) = x * x
        twice(n)
        :type map(v,
            |x| {x, r.$1})
        :quit
        n";
    session(&Folder::new(), script).prints("120\n{13, {12, 0.5}, \"a;(\"}\n169\nvec[{i64, f64}]");
}

#[test]
fn a_function_keeps_the_values_that_it_named() {
    let script = "let k = 2
        let scale = |x| x * k
        let k = 100
        let scale = |x| scale(x) + k
        let k = 0.5
        {scale(4), k}
        :names";
    session(&Folder::new(), script).prints("{108, 0.5}\nlet scale = |x| scale(x) + k\nk: f64");
}

#[test]
fn an_error_is_shown_in_its_own_text_and_changes_nothing() {
    let script = "let v = [1, 2]\nmacro at(i) = lookup(v, i)\nlet v = [at(5L)]\nmacro at(i) = )
        (v,\n  absent)\nv\n(1 +\n absent)\n:nonsense\nat(1L)\nlen(";
    let outcome = session(&Folder::new(), script);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), "[1, 2]\n2\n"));
    for expected in ["index 5 is out of range", "input:2:2", "no command `:nonsense`", "1 | len("] {
        assert!(outcome.stderr.contains(expected), "{expected}: {}", outcome.stderr);
    }
    assert!(!outcome.stderr.contains("v: vec[i32],"), "{}", outcome.stderr);
}

#[test]
fn files_load_as_they_do_for_run() {
    let folder = Folder::with("t.csv", "Net Fare,tip\n1.5,1\n2.5,0\n");
    let script = "type column = vec[f64]
        :load fare: column = t.csv:net_fare
        :load k: f64 = 3
        sum(map(fare, |x| x * k))";
    session(&folder, script).prints("12.0");
    session(&folder, ":load fare = t.csv:fare").is_refused("a name, a type and a value");
    session(&folder, ":load x: vec[i8] = t.csv:absent").is_refused("t.csv");
    let explained = session(&folder, ":load v: vec[i8] = t.csv:tip\n:explain sum(map(v, |x| -x))");
    assert!(explained.stdout.contains("After fusion: 1 loop"), "{explained:?}");
}

#[test]
fn ctrl_c_stops_a_run_and_not_the_session() {
    let folder = Folder::new();
    let mut command = folder.spelter(&["repl"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let script = "let k = 2L\nk; iterate(k, |x| {x + k, x != 1L})\nk * k\n";
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let (mut stdout, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    // Once this is printed, the endless entry has begun.
    stdout.read_line(&mut printed).unwrap();
    let signal = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    stdout.read_to_string(&mut printed).unwrap();
    assert_eq!(printed, "2\n4\n");
    let stderr = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(stderr.contains("cancelled"), "{stderr}");
}

#[test]
fn a_library_is_loaded_by_a_flag_or_a_command() {
    let folder = Folder::with("half.c", "void half(double *x, double *out) { *out = *x / 2; }");
    let mut cc = Command::new("cc");
    cc.current_dir(folder.path("")).args(["-shared", "-fPIC", "half.c", "-o", "half.so"]);
    assert!(cc.status().unwrap().success());
    let program = "|| cudf[half, f64](3.0)";
    folder.run(program, &["--library", "half.so"]).prints("1.5");
    folder.run(program, &[]).is_refused("no C function `half`");
    folder.run("|| cudf[abort, i32]()", &[]).is_refused("no C function `abort`");
    folder.run(program, &["--library", "half.c"]).is_refused("half.c");
    session(&folder, ":library half.so\ncudf[half, f64](3.0)").prints("1.5");
}
