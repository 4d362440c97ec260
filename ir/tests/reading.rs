//! What the parser accepts, and what it makes of it.

use spelter_ir::schedule::Hints;
use spelter_ir::{Op, Span, text};

use crate::{evaluate, parse};

#[track_caller]
fn check(source: &str, ty: &str, value: &str) {
    let f = parse(source);
    assert_eq!((f.result_type().to_string().as_str(), evaluate(&f).as_str()), (ty, value));
}

#[test]
fn numbers_take_their_type_from_their_suffix() {
    check("|| {0x7fc, 0x1f, 0b11si, 0x1e+3}", "{i8, i32, i16, i32}", "{127, 31, 3, 33}");
    check("|| {1e+3, 2E-3, 3f, 1.5e1F}", "{f64, f64, f32, f32}", "{1000.0, 0.002, 3.0, 15.0}");
    check("|| {-128c, -0.0, -(0.0)}", "{i8, f64, f64}", "{-128, -0.0, -0.0}");
    check("|| -9223372036854775808L", "i64", "-9223372036854775808");
}

#[test]
fn strings_are_their_bytes() {
    check("|| {\"a#\", \"é\", len(\"\")}", "{vec[i8], vec[i8], i64}", "{[97, 35], [-61, -87], 0}");
}

#[test]
fn byte_order_marks_and_carriage_returns_are_blank() {
    check("\u{feff}# note\r\n||\r\n  1 # more\r\n", "i32", "1");
}

#[test]
fn prefix_operators_apply_after_fields_and_calls() {
    check("|| let s = {2, true}; {-s.$0, !s.$1, -sum([3])}", "{i32, bool, i32}", "{-2, false, -3}");
}

#[test]
fn holes_are_filled_from_later_uses() {
    check("|| let v = []; if(true, v, [1.5])", "vec[f64]", "[]");
    check("|| result(merge(merger[{?, i8}, max], {2L, 1c}))", "{i64, i8}", "{2, 1}");
    check("|| result(merge(vecmerger[?, *]([2f]), {0L, 4f}))", "vec[f32]", "[8.0]");
    check("|| result(appender): vec[{u8}]", "vec[{u8}]", "[]");
    check("|| [[], [[]], [[1c]]]", "vec[vec[vec[i8]]]", "[[], [[]], [[1]]]");
    check("|| [] + ([]: vec[u8])", "vec[u8]", "[]");
    let late_field = "|| let v = []; let firsts = map(v, |p| p.$0); {firsts, v == [{1L, 2}]}";
    check(late_field, "{vec[i64], bool}", "{[], false}");
}

#[test]
fn a_macro_does_not_capture_the_variables_of_its_arguments() {
    check("macro plus(e) = let x = 10; x + e; || let x = 1; plus(x)", "i32", "11");
    check("|| let x = 5; let b = 2; map([1], |i| i + x * b)", "vec[i32]", "[11]");
}

#[test]
fn free_names_of_a_macro_belong_to_the_program_where_it_is_called() {
    let macros = "macro outer() = let k = 100; inner() + k; macro inner() = k;";
    check(
        &format!("{macros} || let k = 1; {{outer(), (let k = 2; outer())}}"),
        "{i32, i32}",
        "{101, 102}",
    );
}

#[test]
fn macro_arguments_are_not_evaluated_first() {
    check("macro first(a, b) = a; || first(1, 1 / 0)", "i32", "1");
    check("macro both(f) = {f(1), f(f(2.0))}; || both(|x| x + x)", "{i32, f64}", "{2, 8.0}");
    check("macro pairs(v) = zip(v, v); || len(pairs([1]))", "i64", "1");
    check("macro program() = || 7; program()", "i32", "7");
}

#[test]
fn a_macro_can_be_passed_by_name() {
    check("macro square(x) = x * x; || map(map([[1, 2]], sum), square)", "vec[i32]", "[9]");
}

#[test]
fn abs_is_not_reserved() {
    check("|| let abs = abs(-2); abs + 1", "i32", "3");
    check("macro abs(x) = 7; || abs(-2)", "i32", "7");
}

#[test]
fn len_counts_iterators() {
    let source = "|| {len(rangeiter(0L, 10L, 3L)), len(zip(iter([1, 2], 1L, -1L, -1L), [3, 4]))}";
    check(source, "{i64, i64}", "{4, 2}");
}

#[test]
fn an_if_takes_only_the_predicate_annotation() {
    let f = parse(
        "|c: @(a: 1) bool| {@(predicate: true) if(c, 1, 2), @(x: \"y\", predicate: false) if(c, 1, 2),
            @(size: -1L) if(c, 1, 2)}",
    );
    let wish =
        |&node| if let Op::If { predicate, .. } = f.op(node) { Some(*predicate) } else { None };
    let wishes: Vec<_> = f.nodes(f.body()).iter().filter_map(wish).collect();
    assert_eq!(wishes, [Some(true), Some(false), None]);
}

#[test]
fn hints_reach_the_loop_behind_a_call_or_a_result_and_print() {
    let f = parse(
        "|v: vec[i8]| {@(threads: 2, grain: 4294967296L) sum(v), @(vectorize: false) map(v, abs),
            @(lanes: 4) result(@(interleave: 2, predicate: true) for(v, appender[i8], |b, i, x| b))}",
    );
    let none = Hints::default();
    let expected = [
        Hints { threads: Some(2), grain: Some(1 << 32), ..none },
        Hints { lanes: Some(1), ..none },
        Hints { lanes: Some(4), interleave: Some(2), predicate: Some(true), ..none },
    ];
    for f in [&f, &parse(&f.to_string())] {
        let loops = f.nodes(f.body()).iter().filter(|&&node| matches!(f.op(node), Op::For(_)));
        assert_eq!(loops.map(|&node| f.hints(node)).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn every_node_has_a_place_in_the_text() {
    let f = parse("|v: vec[vec[i8]]| sum(flatten(filter(v, |w| w > \"a\" && compare(1, 2) < 0)))");
    f.walk(f.body(), &mut |node| assert!(matches!(f.span(node), Span::Text { .. })));
}

#[test]
fn what_is_beyond_weld_prints_and_reads_back() {
    for (source, value) in [
        ("|| let k = 2; let f = |x| x << k; map([1, 2], f)", "[4, 8]"),
        ("|| scan([1, 2, 3], 10, |s, x| {s + x, f32(s)})", "[10.0, 11.0, 13.0]"),
        ("|| let k = 1; scan([1, 2], @(commutes: true) merger[?, |a, b| a + b + k, -k])", "[1, 4]"),
        ("|| lookup(result(merge(groupmerger[?, ?], {1c, 2})), 1c)", "[2]"),
        ("|| tovec(result(merge(dictmerger[?, ?, |a, b| a | b, 0], {1c, 2})))", "[{1, 2}]"),
        ("|| sort([1, 3, 2], |a, b| compare(b, a))", "[3, 2, 1]"),
        ("|| {i64(i128(1) << i128(70) >> i128(68)), bitcast[i32](floor(1.5f))}", "{4, 1065353216}"),
        ("|| @(grain: 8, vectorize: false) sum([1, 2])", "3"),
    ] {
        let f = parse(source);
        assert_eq!(evaluate(&f), value, "{source}");
        assert_eq!(evaluate(&parse(&f.to_string())), value, "{f}");
    }
}

#[test]
fn types_read_back() {
    for ty in ["u16", "vec[{bool, vec[f32]}]", "{appender[i8], vecmerger[{f64, i64}, min]}"] {
        assert_eq!(text::parse_type(ty).unwrap().to_string(), ty);
    }
    for ty in ["", "vec[?]", "i32 i32", "{}", "vec[appender[i8]]", "merger[bool, +]", "dict[i8]"] {
        assert!(text::parse_type(ty).is_err(), "{ty}");
    }
}
