//! Large programs work, and those past a limit are refused, on a small stack.
//!
//! The sizes are such that quadratic or exponential work would not finish.

use spelter_ir::text::{self, MAX_MACRO_DEPTH, MAX_NESTING, MAX_SOURCE_BYTES};
use spelter_ir::{MAX_REGION_DEPTH, Type};

use crate::{evaluate, parse, report};

fn on_small_stack(test: impl FnOnce() + Send) {
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    std::thread::scope(|scope| drop(thread.spawn_scoped(scope, test).unwrap()));
}

fn works(source: String, value: &str) {
    on_small_stack(|| {
        let f = parse(&source);
        assert_eq!(evaluate(&f), value);
        assert_eq!(evaluate(&parse(&f.to_string())), value);
    });
}

fn refused(source: String, words: &str) {
    on_small_stack(|| {
        let error = text::parse(&source).expect_err(words);
        assert!(report(&source, &error).contains(words), "{error}");
    });
}

fn nest(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(line).collect()
}

#[test]
fn long_chains_of_operators() {
    works(format!("|| let a = 2; a{}", " + a".repeat(100_000)), "200002");
    works(format!("|| true{}", " && true".repeat(10_000)), "true");
}

#[test]
fn long_runs_of_lets() {
    let lets = numbered(100_000, |n| format!("let a{n} = a{} + a0;\n", n - 1));
    works(format!("|| let a0 = 1;\n{lets} a100000"), "100001");
    works(
        format!("|| let b = appender; {} len(result(b))", "let b = merge(b, 1);".repeat(100_000)),
        "100000",
    );
    let calls = "let a = step(a);".repeat(100_000);
    works(format!("macro step(x) = x + k; || let k = 2; let a = 0; {calls} a"), "200000");
}

#[test]
fn deep_branches_and_loops() {
    let branches = numbered(400, |n| format!("if(x == {n}, {n}, "));
    works(format!("|| let x = 399; {branches}0{}", ")".repeat(400)), "399");
    let loops = nest("result(for([1], merger[?, +], |b, i, x| merge(b, ", "x", ")))", 400);
    works(format!("|| {loops}"), "1");
    works(format!("|| {}", nest("if(true, ", "1", ", 0)", MAX_REGION_DEPTH)), "1");
    refused(format!("|| {}", nest("if(true, ", "1", ", 0)", MAX_REGION_DEPTH + 1)), "nest at most");
}

#[test]
fn deep_expressions() {
    works(
        format!("|| {}", nest("(1 + ", "1", ")", MAX_NESTING - 2)),
        &(MAX_NESTING - 1).to_string(),
    );
    works(format!("|| {}", nest("map(", "[0]", ", |x| x + 1)", 1_000)), "[1000]");
    for open in ["(", "[", "{", "-", "!", "sqrt(", "|| ", "let a = (", "@(a: b) -"] {
        refused(format!("|| {}", open.repeat(100_000)), "nest at most");
    }
    refused(format!("|| {{1}}{}", ".$0".repeat(100_000)), "nest at most");
    refused(format!("macro m() = 1; || m{}", "()".repeat(100_000)), "nest at most");
}

#[test]
fn wide_literals() {
    works(format!("|| sum([{}])", "1, ".repeat(100_000)), "100000");
    works(format!("|| len(\"{}\")", "a".repeat(100_000)), "100000");
}

#[test]
fn macros_that_nest_or_multiply() {
    let chain = |depth| {
        let macros = numbered(depth - 1, |n| format!("macro m{n}(x) = m{}(x) + 1;", n - 1));
        format!("macro m0(x) = x; {macros} || m{}(1)", depth - 1)
    };
    works(chain(MAX_MACRO_DEPTH), &MAX_MACRO_DEPTH.to_string());
    refused(chain(MAX_MACRO_DEPTH + 1), "macros may nest");
    refused("macro again(f) = f(f); || again(again)".into(), "cannot recurse");
    refused(format!("macro d(x) = x + x; || {}", nest("d(", "1", ")", 60)), "may add at most");
    let doubling = numbered(60, |n| format!("macro m{n}(x) = m{0}(m{0}(x));", n - 1));
    refused(format!("macro m0(x) = x; {doubling} || m60(1)"), "may add at most");
}

#[test]
fn types_that_nest_or_multiply() {
    let too_large = "a type may have at most";
    let doubling = "let a = {a, a};".repeat(200);
    refused(format!("|a: i32| {doubling} a"), too_large);
    refused(format!("|a: i32| let b = appender; {doubling} result(merge(b, a == a))"), too_large);
    refused(format!("|a: i32| let b = appender; {doubling} result(merge(b, a))"), too_large);
    refused(format!("|| let a = []; {} a == a", "let a = [a];".repeat(100_000)), "nothing says");
    let aliases = numbered(200, |n| format!("type t{n} = {{t{0}, t{0}}};", n - 1));
    refused(format!("type t0 = i8; {aliases} || 1"), too_large);
    refused(format!("|a: {}| 1", "vec[".repeat(100_000)), too_large);
    works(format!("|| len([]: {})", nest("vec[", "i8", "]", Type::MAX_DEPTH - 1)), "0");
}

#[test]
fn many_errors_over_a_wide_struct() {
    let (fields, clashes) = ("1, ".repeat(300_000), "s == {1}, result(s), ".repeat(100_000));
    refused(
        format!("|| let v = []; let s = {{{fields}}}; {{{clashes}}}"),
        "a type may have at most",
    );
}

#[test]
fn oversized_text() {
    refused(" ".repeat(MAX_SOURCE_BYTES + 1), "bytes long");
}

#[test]
fn functions_that_explode_are_refused() {
    let doubled = |n| format!("let g{} = |x| g{n}(g{n}(x));", n + 1);
    let lets: String = (0..60).map(doubled).collect();
    let error = text::parse(&format!("|| let g0 = |x| x; {lets} g60(1)")).unwrap_err();
    assert!(error.message.contains("may add at most"), "{error}");
}
