//! Long and deep statements, on a small stack: each works, or is refused in words.

use spelter_sql::{MAX_BYTES, Parameters};

/// The answer, or the message of the error.
fn outcome(script: String) -> String {
    let run = move || {
        crate::answer(&mut crate::session(), &script, &Parameters::default())
            .unwrap_or_else(|error| error.message)
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap()
}

fn joined(count: usize, separator: &str, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect::<Vec<_>>().join(separator)
}

fn nested(depth: usize, open: &str, core: &str, close: &str) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

#[track_caller]
fn refused(script: String, words: &str) {
    let message = outcome(script);
    assert!(message.contains(words), "{}", &message[..message.len().min(200)]);
}

#[test]
fn chains_of_operators() {
    let sum = |terms| format!("SELECT {} FROM range(2) t(x)", joined(terms, " + ", |_| "x".into()));
    assert_eq!(outcome(sum(1000)), "0, 1000");
    refused(sum(100_000), "operations deep");
    refused(format!("{} +", sum(100_000).replace(" FROM range(2) t(x)", "")), "syntax error");
    refused(format!("SELECT 1{}", "::int".repeat(50_000)), "operations deep");
    refused(format!("SELECT 1::int{}", "[]".repeat(50_000)), "");
    let any = joined(10_000, " OR ", |it| format!("x = {}", 2 * it));
    assert_eq!(outcome(format!("SELECT count(*) FROM range(10) t(x) WHERE {any}")), "5");
}

#[test]
fn nesting() {
    assert_eq!(outcome(format!("SELECT {}", nested(900, "(", "1", ")"))), "1");
    assert_eq!(outcome(nested(300, "SELECT x + 1 AS x FROM (", "SELECT 0 AS x", ")")), "300");
    assert_eq!(outcome(nested(100, "SELECT (", "SELECT 7", ")")), "7");
    for [open, close] in [["(", ")"], ["abs(", ")"], ["NOT ", ""], ["- ", ""], ["(SELECT ", ")"]] {
        refused(format!("SELECT {}", nested(20_000, open, "1", close)), "nested more than");
    }
    refused(nested(20_000, "FROM (", "SELECT 1", ")"), "nested more than");
}

#[test]
fn a_mistake_deep_within_is_not_tried_in_every_way() {
    for open in
        ["f(", "x.f(", "f(a := ", "1 IN (", "1 IN ((SELECT ", "position(", "CAST(", "ARRAY["]
    {
        let message = outcome(format!("SELECT {}", nested(60, open, "+", "")));
        assert!(message.contains("syntax error") || message.contains("nested"), "{message}");
    }
}

#[test]
fn long_lists() {
    let rows = joined(100_000, ", ", |it| format!("({it}, 'r{}', {it}.5)", it % 10));
    let query = format!("SELECT sum(a), count(DISTINCT b), max(c) FROM (VALUES {rows}) t(a, b, c)");
    assert_eq!(outcome(query), "4999950000 10 99999.5");
    let items = joined(100_000, ", ", |it| (3 * it).to_string());
    assert_eq!(outcome(format!("SELECT count(*) FROM range(30) t(x) WHERE x IN ({items})")), "10");
    let parts = joined(2000, " UNION ALL ", |it| format!("SELECT {it}, 'a'"));
    assert_eq!(outcome(format!("SELECT sum(x) FROM ({parts}) t(x)")), "1999000");
    let columns = joined(10_000, ", ", |it| format!("x + {it} AS c{it}"));
    let query = format!("SELECT c9999 FROM (SELECT * FROM (SELECT {columns} FROM range(1) t(x)))");
    assert_eq!(outcome(query), "9999");
    let inserts = joined(2000, ";", |it| format!("INSERT INTO t VALUES ({it}, 'a')"));
    let script =
        format!("CREATE TABLE t (a INT PRIMARY KEY, b TEXT); {inserts}; SELECT sum(a) FROM t");
    assert_eq!(outcome(script), "1999000");
}

#[test]
fn what_doubles_at_each_step() {
    let aliases = joined(40, ", ", |it| format!("a{it} + a{it} AS a{}", it + 1));
    assert_eq!(
        outcome(format!("SELECT a40 FROM (SELECT {aliases} FROM range(1, 2) t(a0))")),
        "1099511627776"
    );
    let views =
        joined(40, ";", |it| format!("CREATE VIEW v{} AS FROM v{it} UNION ALL FROM v{it}", it + 1));
    refused(format!("CREATE VIEW v0 AS SELECT 1; {views}; FROM v40"), "queries and tables");
    let keys = joined(13, ", ", |it| format!("x + {it}"));
    refused(format!("SELECT 1 FROM range(1) t(x) GROUP BY CUBE ({keys})"), "grouping sets");
}

#[test]
fn too_much() {
    refused(
        format!("FROM {}", joined(3000, ", ", |it| format!("range(1) t{it}"))),
        "steps in a row",
    );
    refused(" ".repeat(MAX_BYTES + 1), "longer than");
}
