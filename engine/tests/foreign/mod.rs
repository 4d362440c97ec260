//! `cudf`, against functions that a C compiler built and answers worked out here.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Once};

use spelter::{Data, Datum, Error, FaultKind, Isa, Literal, Program, Settings, load_library};

use crate::ways::settings;

const ITEM: &str = "type item = {i8, f64, {i32, bool}, i16};";

fn compile(source: &str, settings: &Settings) -> Result<Program, Error> {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        let name = format!("functions-{}.so", std::process::id());
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let code = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/foreign/functions.c");
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-shared", "-fPIC", code, "-o"]).arg(&library);
        assert!(cc.status().unwrap().success());
        // SAFETY: the library has no initialisers, and each test calls it with the right types.
        unsafe { load_library(&library) }.unwrap();
        std::fs::remove_file(library).unwrap();
    });
    Program::compile("program", source, settings)
}

/// The interpreter cannot call C, so `expected` is the only reference.
#[track_caller]
fn check(source: &str, args: &[Datum], expected: Datum) {
    for (isa, optimize) in Isa::supported().flat_map(|isa| [(isa, true), (isa, false)]) {
        let mut settings = settings(isa, 1);
        (settings.optimize, settings.grain) = (optimize, Some(1));
        let mut program = compile(source, &settings).unwrap_or_else(|error| panic!("{error}"));
        let data = program.signature().zip(args).map(|((_, ty), arg)| Data::from_datum(ty, arg));
        let data: Vec<_> = data.map(Option::unwrap).collect();
        for threads in [1, 3] {
            program.set_threads(threads);
            let found = program.run(&data).unwrap().to_datum();
            assert_eq!(found, expected, "{isa}, optimized: {optimize}, {threads} threads");
        }
    }
}

fn scalar(value: impl Into<Literal>) -> Datum {
    Datum::Scalar(value.into())
}

fn vector(elements: impl IntoIterator<Item = Datum>) -> Datum {
    Datum::Vector(elements.into_iter().collect())
}

fn longs(values: impl IntoIterator<Item = i64>) -> Datum {
    vector(values.into_iter().map(scalar))
}

fn fields<const N: usize>(fields: [Datum; N]) -> Datum {
    Datum::Struct(Arc::from(fields))
}

fn item(tag: i8, weight: f64, id: i32, on: bool, rank: i16) -> Datum {
    fields([scalar(tag), scalar(weight), fields([scalar(id), scalar(on)]), scalar(rank)])
}

#[test]
fn scalars_of_every_type_arrive() {
    check("|| cudf[answer, i32]()", &[], scalar(42));
    let source = "|a: bool, b: i8, c: i16, d: i32, e: i64, f: u8, g: u16, h: u32, i: u64, j: f32|
        cudf[every_scalar, f64](a, b, c, d, e, f, g, h, i, j, 0.25)";
    let signed = [scalar(true), scalar(-2i8), scalar(-300i16), scalar(-70000), scalar(-1i64 << 40)];
    let others = [scalar(200u8), scalar(60000u16), scalar(u32::MAX), scalar(1u64 << 41)];
    let total = 1 - 2 - 300 - 70000 + (1i64 << 40) + 200 + 60000 + i64::from(u32::MAX);
    check(source, &[&signed[..], &others, &[scalar(0.5f32)]].concat(), scalar(total as f64 + 0.75));
}

#[test]
fn calls_work_in_loops_and_under_conditions() {
    let source = "|v: vec[i64], k: i64|
        map(map(v, |x| x + 1L), |x| if(x % 3L == 0L, cudf[affine, i64](x, k), x))";
    let expected = longs((1..=500).map(|x| if x % 3 == 0 { x * 7 + 1 } else { x }));
    check(source, &[longs(0..500), scalar(7i64)], expected);
    let source = "|| iterate(1L, |x| let y = cudf[affine, i64](x, 2L); {y, y < 1000L})";
    check(source, &[], scalar(1023i64));
}

#[test]
fn structs_have_the_padding_of_c() {
    let rows = || (0..700).map(|i| ((i % 100) as i8, f64::from(i), i * 1000, i % 3 == 0, i as i16));
    let items = [vector(rows().map(|(a, b, c, d, e)| item(a, b, c, d, e)))];
    let flipped = vector(rows().map(|(a, b, c, d, e)| item(-a, b / 2.0, c + 1, !d, -e)));
    check(&format!("{ITEM} |v: vec[item]| map(v, |x| cudf[flip, item](x))"), &items, flipped);
    let weights =
        rows().map(|(a, b, c, d, e)| if d { b * f64::from(a) } else { (c - i32::from(e)).into() });
    let weight = scalar(weights.sum::<f64>());
    check(&format!("{ITEM} |v: vec[item]| cudf[weigh, f64](v)"), &items, weight);
    let same = format!("{ITEM} |v: vec[item]| cudf[same_items, vec[item]](v)");
    check(&same, &items, items[0].clone());
    check(&same, &[vector([])], vector([]));
}

#[test]
fn a_vector_of_scalars_is_not_copied_on_the_way_in() {
    let (source, values) = ("|v: vec[i64]| cudf[address, u64](slice(v, 1L, 2L))", [1i64, 2, 3]);
    let result = compile(source, &Settings::default()).unwrap().run(&[Data::from(&values[..])]);
    assert_eq!(result.unwrap().to_datum(), scalar(values[1..].as_ptr().addr() as u64));
}

#[test]
fn what_comes_back_is_copied() {
    let source = "|v: vec[i64]| map(v, |n| cudf[count_up, vec[i64]](n))";
    check(source, &[longs(0..400)], vector((0..400).map(|n| longs(n..2 * n))));
    let source = "|v: vec[i64]| cudf[tail, vec[i64]](map(v, |x| x * x))";
    check(source, &[longs(0..9)], longs((1..9).map(|x| x * x)));
    check("|| cudf[nothing, {i8, vec[f64]}]()", &[], fields([scalar(0i8), vector([])]));
}

#[test]
fn nested_vectors_cross_both_ways() {
    let words = ["zinc", "", "a", "spelter"];
    let text = |word: &str| vector(word.bytes().map(|byte| scalar(byte as i8)));
    let named = |(own, other): (&&str, &&str)| fields([scalar(own.len() as u8), text(other)]);
    let expected = vector(words.iter().zip(words.iter().rev()).map(named));
    let source = "|v: vec[vec[i8]]| cudf[name_all, vec[{u8, vec[i8]}]](v)";
    check(source, &[vector(words.map(text))], expected);
}

#[test]
fn a_loop_frees_what_its_calls_leave() {
    let mut settings = settings(Isa::best(), 1);
    settings.memory_limit = 2 << 20;
    let rows = "result(for(rangeiter(0L, 5000L, 1L), merger[i64, +], |b, i, x| merge(b, ROW)))";
    let returned = rows.replace("ROW", "len(cudf[count_up, vec[i64]](999L + x % 2L))");
    let program = compile(&format!("|| {returned}"), &settings).unwrap();
    assert_eq!(program.run(&[]).unwrap().to_datum(), scalar(2500i64 * 1999));
    let passed = rows.replace("ROW", "i64(cudf[weigh, f64](slice(v, x % 2L, 99L)))");
    let program = compile(&format!("{ITEM} |v: vec[item]| {passed}"), &settings).unwrap();
    let items = vector((0..100).map(|_| item(1, 1.0, 0, true, 0)));
    let items = Data::from_datum(program.signature().next().unwrap().1, &items).unwrap();
    assert_eq!(program.run(&[items]).unwrap().to_datum(), scalar(5000i64 * 99));
}

#[test]
fn a_function_has_stack_on_a_small_thread() {
    let program = compile("|| cudf[deep_stack, i64](7L)", &Settings::default()).unwrap();
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    let result = thread.spawn(move || program.run(&[]).unwrap()).unwrap().join().unwrap();
    assert_eq!(result.to_datum(), scalar(7i64));
}

#[test]
fn what_is_wrong_is_an_error_at_its_place() {
    let settings = Settings::default();
    let error = compile("|| 1 +\n cudf[absent_function, i32]()", &settings).err().unwrap();
    assert!(matches!(error, Error::Compile { .. }));
    assert!(error.to_string().contains("no C function `absent_function`"), "{error}");
    assert!(error.to_string().contains("program:2:2"), "{error}");
    let error = compile("|| cudf[negative_length, vec[i64]]()", &settings).unwrap().run(&[]);
    assert!(matches!(error.unwrap_err().fault_kind(), Some(FaultKind::Unmet(_))));
    // SAFETY: there is no such file.
    let error = unsafe { load_library("./absent.so") }.unwrap_err();
    assert!(error.to_string().contains("absent.so"), "{error}");
}

#[test]
fn a_wide_integer_is_aligned_as_c_has_it() {
    let wide = |value: i128| fields([scalar(value as u64), scalar((value >> 64) as i64)]);
    let row = |tag: i8, amount, end: i8| fields([scalar(tag), wide(amount), scalar(end)]);
    let source = "|v: vec[{i8, i128, i8}]| map(v, |x| cudf[triple, {i8, i128, i8}](1c, x))";
    let amount = |i: i8| i128::from(i - 50) << 90 | 5;
    let rows = vector((0..100).map(|i| row(i, amount(i), -i)));
    check(source, &[rows], vector((0..100).map(|i| row(-i, amount(i) * 3, i + 1))));
}
