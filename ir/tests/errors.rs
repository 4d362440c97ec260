//! Each error names its cause and points at the user's own text.

use spelter_ir::{Span, interpret, text};

use crate::{parse, report};

/// `marked` is a program with `«` and `»` around the place of its error.
#[track_caller]
fn refused(marked: &str, words: &str) {
    let source = marked.replace(['«', '»'], "");
    let error = text::parse(&source).expect_err(marked);
    let start = marked.find('«').unwrap();
    let end = marked.find('»').unwrap() - '«'.len_utf8();
    let shown = report(&source, &error);
    assert!(error.message.contains(words), "{shown}");
    assert_eq!(error.span, Span::Text { start: start as u32, end: end as u32 }, "{shown}");
}

#[track_caller]
fn reported(source: &str, lines: &[&str]) {
    let shown = report(source, &text::parse(source).unwrap_err());
    assert_eq!(shown.lines().collect::<Vec<_>>(), lines, "\n{shown}");
}

#[test]
fn tokens() {
    refused("|x: i32| x «~» 1", "`~` has no meaning");
    refused("|| «\"»abc", "no closing");
    refused("|| «2147483648»", "does not fit in i32");
    refused("|| -«129c»", "-128 to 127");
    refused("|| «12ab»", "`12ab` is not a number");
    refused("|| «1.5L»", "not a number");
    refused("|| «0x»", "not a number");
}

#[test]
fn grammar() {
    refused("«»", "the text ends here");
    refused("|x: i32| (x + 1«» # comment", "expected `)`");
    refused("|x: i32| let y = x «y»", "expected `;`, found `y`");
    refused("|x: i32| 1 < x «<» 3", "do not chain");
    refused("|x: i32| 1 + «let» y = 1; y", "needs parentheses");
    refused("|| 1 + «|»x| x", "a function cannot");
    refused("|«len»: i32| 1", "reserved word");
    refused("|| {1}.«0»", "a field such as `$0`");
    refused("|| «if(true, 1)»", "`if` takes 3 arguments, not 2");
    refused("|| «{}»", "a struct needs a field");
    refused("|| result(vecmerger[i32, +]«)»", "initial vector");
    refused("|| merger[i32, «-»]", "`+`, `*`, `min` or `max`");
    refused("«1 + 1»", "must be a function");
}

#[test]
fn annotations() {
    refused("|| @(threads: «0») sum([1])", "`threads` must be a number from 1");
    refused("|| @(grain: -«5») sum([1])", "`grain` must be a number of rows");
    refused("|| @(lanes: «2.0») sum([1])", "`lanes` must be a number from 1 to 64");
    refused("|| @(interleave: «3») sum([1])", "1, 2 or 4");
    refused("|| @(predicate: «yes») if(true, 1, 2)", "`true` or `false`");
}

#[test]
fn functions_of_builders() {
    refused("|k: i32| result(merger[i32, |a, b| «a + k», 0])", "only its parameters and constants");
    refused("|k: i32| result(merger[i32, |a, b| a, «k»])", "must be made of constants");
    refused("|| let b: merger[i32, «|»a, b| a, 0] = 1; 1", "only where a builder is made");
    refused("|| result(merger[i32, |a, b| len(«[a]»), 0])", "cannot make vectors");
}

#[test]
fn names() {
    refused("|x: i32| (let y = 1; y) + «y»", "no variable named `y`");
    refused("|x: «int»| x", "no type named `int`");
    refused("|x: i32| «mean»(x)", "no function or macro named `mean`");
    refused("|x: i32| «x»(1)", "a value, not a function");
    refused("|x: i32, «x: i8»| x", "already a parameter");
    refused("|«x»| x", "needs its type");
    refused("macro «map»(v) = v; || 1", "already a macro");
    refused("type t = i8; type «t» = i16; || 1", "already a type");
    refused("macro twice(a) = a + a; || «twice(1, 2)»", "takes 1 argument, not 2");
    refused("|| for([1], appender, «|b, x| b»)", "has 2 parameters, but is given 3");
    refused("|| «rangeiter(0L, 1L, 1L)»", "source of a loop");
}

#[test]
fn types() {
    refused("|x: i64| «2L * x + 1» - 3", "are i64 and i32");
    refused("|x: i32| if(«x», 1, 2)", "the condition must be bool, not i32");
    refused("|x: i32| true && «x»", "an operand of `&&` must be bool, not i32");
    refused("|x: i32| «x: vec[?]»", "must be vec[?], not i32");
    refused("|| let «y: f64» = 1; y", "must be f64, not i32");
    refused("|| result(appender[i8](«1»))", "a capacity must be i64");
    refused("|| let b = appender[i8]; «b»", "cannot hold a builder");
}

#[test]
fn types_left_open() {
    refused("|| len(«[]»)", "nothing says what this vector holds");
    refused("|| result(«merger[?, +]»)", "nothing says what this merger[?, +] holds");
    refused("|| let v = «[]»; [v, [v]]", "cannot contain itself");
}

#[test]
fn built_in_macros_blame_the_users_text() {
    refused("|v: vec[i32]| map(v, |x| «x + 1L»)", "are i32 and i64");
    refused("|v: vec[i32]| sum(map(v, |x| «x.$0»))", "i32 has no field $0");
    refused("|v: vec[i32]| «filter(v, |x| x)»", "function of `filter` must be bool, not i32");
    refused("|v: vec[i32]| «flatten(v)»", "`flatten` must be vec[?], not i32");
    refused("|v: vec[bool]| «sum(v)»", "can only combine numbers");
    refused("|x: i32| «sum(x)»", "expected a vector, found i32");
    refused("|v: vec[i32]| map(v, «1»)", "expected a function");
}

#[test]
fn a_report_gives_line_column_and_underline() {
    reported(
        "\u{feff}|x: i64|\r\n  {\"é\", x + 1}",
        &[
            "error: the operands of `+` must have one type, but are i64 and i32",
            " --> test.weld:2:9",
            "  |",
            "2 |   {\"é\", x + 1}",
            "  |         ^^^^^",
        ],
    );
}

#[test]
fn an_error_in_a_macro_shows_its_use() {
    reported(
        "macro root(x) = sqrt(x);\n|| root(4)",
        &[
            "error: `sqrt` takes f32 or f64, not i32",
            " --> test.weld:1:17",
            "  |",
            "1 | macro root(x) = sqrt(x);",
            "  |                 ^^^^^^^",
            "2 | || root(4)",
            "  |    ------- in this use of a macro",
        ],
    );
}

#[test]
fn a_builder_used_twice_shows_both_places() {
    reported(
        "||\nlet b = appender[i32];\nlet c = merge(b, 1);\nresult(merge(b, 2))",
        &[
            "error: this builder is already used; go on with the one that came back",
            " --> test.weld:4:8",
            "  |",
            "3 | let c = merge(b, 1);",
            "  |         ----------- first used here",
            "4 | result(merge(b, 2))",
            "  |        ^^^^^^^^^^^",
        ],
    );
}

#[test]
fn a_builder_from_outside_a_loop_shows_where_it_was_made() {
    reported(
        "|v: vec[i32]|\nlet outer = appender[i32];\nmap(v, |x| result(merge(outer, x)))",
        &[
            "error: a builder from outside would be used again on every round of this loop",
            " --> test.weld:3:19",
            "  |",
            "2 | let outer = appender[i32];",
            "  |             ------------- it comes from here",
            "3 | map(v, |x| result(merge(outer, x)))",
            "  |                   ^^^^^^^^^^^^^^^",
        ],
    );
}

#[test]
fn a_fault_is_reported_like_an_error() {
    let source = "||\n  1 + lookup([1], 3L)";
    let fault = interpret(&parse(source), &[]).unwrap_err();
    let shown = text::report("a.weld", source, &fault.to_string(), fault.span, None);
    assert!(shown.contains("index 3 is out of range") && shown.contains("a.weld:2:7"), "{shown}");
}

#[test]
fn a_report_survives_spans_that_are_not_in_the_source() {
    for span in [Span::Unknown, Span::Text { start: 1, end: 2 }, Span::Text { start: 0, end: 99 }] {
        assert_eq!(text::report("a.weld", "é", "why", span, Some((span, "here"))), "error: why");
    }
    let call = Span::Call(std::panic::Location::caller());
    assert!(text::report("a.weld", "", "why", call, None).contains("errors.rs:"));
}
