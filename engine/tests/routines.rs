//! Routines: nests of loops that read unchecked and write in place agree with the interpreter.

use spelter::ir::{Builder, Span, interpret};
use spelter::{Access, Data, Datum, Fragment, Isa, Literal, Routine, Scalar, Sources, Type};

use crate::answers::{same, show};
use crate::ways::{parse, settings};

/// Bytes around each vector, which nothing may write.
const FENCE: usize = 256;
const FILLER: u8 = 1;

/// A vector between fences. It starts one element past a word, so it is never aligned for lanes.
struct Fenced {
    words: Vec<u64>,
    start: usize,
    end: usize,
}

impl Fenced {
    fn new(scalar: Scalar, items: &[Datum]) -> Fenced {
        let (size, start) = (scalar.bytes(), FENCE + scalar.bytes());
        let end = start + items.len() * size;
        let mut words = vec![u64::from_ne_bytes([FILLER; 8]); (end + FENCE).div_ceil(8)];
        let bytes = &mut bytemuck::cast_slice_mut(&mut words)[start..end];
        for (slot, item) in bytes.chunks_mut(size).zip(items) {
            let Datum::Scalar(item) = item else { panic!("it holds scalars") };
            let bits = if scalar == Scalar::Bool { item.is_true().into() } else { item.bits() };
            slot.copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        Fenced { words, start, end }
    }

    fn is_intact(&self) -> bool {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        bytes[..self.start].iter().chain(&bytes[self.end..]).all(|&byte| byte == FILLER)
    }
}

fn small(scalar: Scalar, number: i64) -> Datum {
    Datum::Scalar(match scalar {
        Scalar::Bool => (number % 2 == 0).into(),
        _ => Literal::from(number).cast(scalar),
    })
}

/// Runs `|n: i64, m: i64, x: vec[T], out: vec[T], ..|` every way, for each pair of extents. Vectors
/// have `3 * n * m + 8` small whole numbers, and those whose names start with `out` are in place.
pub fn agrees(source: &str, extents: &[(i64, i64)]) {
    let (f, mut random) = (parse(source), fastrand::Rng::with_seed(7));
    let access = |(name, ty): (&str, &Type)| match ty.element() {
        None => Access::Checked,
        Some(_) if name.starts_with("out") => Access::InPlace,
        Some(_) => Access::InRange,
    };
    let access: Vec<_> = f.signature().map(access).collect();
    let scalars: Vec<_> = f.signature().filter_map(|(_, ty)| ty.element()?.as_scalar()).collect();
    let case = |&(n, m): &(i64, i64)| {
        let mut args = vec![small(Scalar::I64, n), small(Scalar::I64, m)];
        args.extend(scalars.iter().map(|&scalar| {
            Datum::Vector((0..3 * n * m + 8).map(|_| small(scalar, random.i64(1..10))).collect())
        }));
        (n, m, interpret(&f, &args).unwrap(), args)
    };
    let cases: Vec<_> = extents.iter().map(case).collect();
    for (isa, optimize) in Isa::supported().flat_map(|isa| [(isa, true), (isa, false)]) {
        let mut settings = settings(isa, 1);
        (settings.optimize, settings.grain) = (optimize, Some(1));
        let routine = Routine::compile(f.clone(), &access, &settings).unwrap();
        for ((n, m, expected, args), threads) in cases.iter().flat_map(|it| [(it, 1), (it, 3)]) {
            settings.threads = threads;
            let fenced = |(&scalar, arg): (_, &Datum)| Fenced::new(scalar, arg.parts());
            let mut vectors: Vec<_> = scalars.iter().zip(&args[2..]).map(fenced).collect();
            let mut words = vec![*n as u64, *m as u64];
            for (vector, &access) in vectors.iter_mut().zip(&access[2..]) {
                let length = if access == Access::InPlace { 3 * n * m + 8 } else { 0 };
                let address = vector.words.as_mut_ptr().expose_provenance() + vector.start;
                words.extend([length as u64, address as u64]);
            }
            // SAFETY: the interpreter found every index in range.
            let found = unsafe { routine.run(&words, &settings) }.unwrap().to_datum();
            let way =
                format!("{n} by {m}, {isa}, optimize {optimize}, {threads} threads\n{source}");
            assert!(same(&found, expected), "{way}\n{}\n{}", show(&found), show(expected));
            assert!(vectors.iter().all(Fenced::is_intact), "{way}");
        }
    }
}

pub const SHAPES: &[(i64, i64)] = &[(0, 3), (3, 0), (1, 1), (2, 17), (5, 70), (67, 3), (131, 5)];

/// Whether each loop has lanes, where there are any.
pub fn lanes_of(source: &str) -> Vec<bool> {
    let routine = compile(source, Isa::V128);
    routine.loops(&settings(Isa::V128, 1)).iter().map(|report| report.lanes.is_ok()).collect()
}

/// For parameters `n`, `m`, `x` and `out`.
pub fn compile(source: &str, isa: Isa) -> Routine {
    let access = [Access::Checked, Access::Checked, Access::InRange, Access::InPlace];
    Routine::compile(parse(source), &access, &settings(isa, 1)).unwrap()
}

/// A program into `out`, in which `rows(b, |b, i, _| ..)` and `columns` are loops over `n` and `m`.
pub fn nest(ty: &str, op: &str, body: &str) -> String {
    format!(
        "macro rows(b, f) = for(rangeiter(0L, n, 1L), b, f);
         macro columns(b, f) = @(threads: 1) for(rangeiter(0L, m, 1L), b, f);
         |n: i64, m: i64, x: vec[{ty}], out: vec[{ty}]|
           let b = vecmerger[{ty}, {op}](out); result({body})"
    )
}

#[test]
fn stores_touch_only_their_own_elements() {
    for ty in ["bool", "i8", "u16", "f32", "i64"] {
        for body in [
            "rows(b, |b, i, e| merge(b, {i + 2L, lookup(x, i + 1L)}))",
            "rows(b, |b, i, e| if(lookup(x, i) == lookup(x, 0L), b, merge(b, {e, lookup(x, 3L)})))",
            "rows(b, |b, i, e| merge(merge(b, {2L * i, lookup(x, i)}), {2L * i + 1L, lookup(x, 0L)}))",
        ] {
            agrees(&nest(ty, "last", body), &[(0, 1), (1, 1), (15, 1), (64, 1), (201, 1)]);
        }
    }
}

#[test]
fn the_last_write_wins_on_one_thread() {
    for body in [
        "@(threads: 1) rows(b, |b, i, e| merge(b, {i / 3L, lookup(x, i)}))",
        "@(threads: 1) rows(b, |b, i, e| merge(b, {m, lookup(x, i)}))",
        "@(threads: 1) rows(b, |b, i, e| merge(merge(b, {i, lookup(x, i)}), {i + 1L, -1}))",
        "@(threads: 1, lanes: 32) rows(b, |b, i, e| columns(b, |b, j, e| merge(b, {i + j, i32(j)})))",
    ] {
        agrees(&nest("i32", "last", body), &[(1, 1), (40, 4), (150, 2)]);
    }
}

#[test]
fn outer_lanes_write_from_inner_loops() {
    let cumulative = "@(lanes: 32) rows(b, |b, i, e| columns({b, merger[f64, +]}, |s, j, e|
        let p = peek(merge(s.$1, lookup(x, j * n + i))); {merge(s.$0, {j * n + i, p.$1}), p.$0}).$0)";
    let transposed = "@(lanes: 32) rows(b, |b, i, e| columns(b, |b, j, e| merge(b, {i * m + j, lookup(x, j * n + i)})))";
    let sums = "@(lanes: 32) rows(b, |b, i, e| columns(b, |b, j, e| merge(b, {i + j, lookup(x, j * n + i)})))";
    for (op, body) in [("last", cumulative), ("last", transposed), ("+", sums)] {
        agrees(&nest("f64", op, body), SHAPES);
        assert!(lanes_of(&nest("f64", op, body))[0], "{body}");
    }
}

#[test]
fn inner_lanes_combine_into_columns() {
    let body = "@(lanes: 1) rows(merge(b, {1L, lookup(x, 0L)}), |b, i, e|
        columns(merge(b, {m, lookup(x, i * m)}), |b, j, e| merge(b, {j, lookup(x, i * m + j)})))";
    for (ty, op) in [("f32", "+"), ("u8", "+"), ("i64", "max"), ("i16", "*")] {
        agrees(&nest(ty, op, body), SHAPES);
    }
}

#[test]
fn a_port_may_be_its_own_output_and_be_read_backwards() {
    let body = "rows(b, |b, i, e| merge(b, {i - m, lookup(x, i - m) + 1.0}))";
    for isa in Isa::supported() {
        let mut data: Vec<f64> = (0..100).map(f64::from).collect();
        let end = data.as_mut_ptr_range().end.expose_provenance() as u64;
        let routine = compile(&nest("f64", "last", body), isa);
        // SAFETY: the indices run from -100 to -2.
        unsafe { routine.run(&[99, 100, 0, end, 0, end], &settings(isa, 1)) }.unwrap();
        assert!(data.iter().copied().eq((1..100).chain([99]).map(f64::from)), "{isa}");
    }
}

#[test]
fn inner_lengths_decide_whether_a_stage_is_shared() {
    let body = "@(lanes: 1) rows(b, |b, i, e|
        merge(b, {i, result(columns(merger[f64, +], |s, j, e| merge(s, lookup(x, j) * f64(i))))}))";
    let (routine, settings) =
        (compile(&nest("f64", "last", body), Isa::best()), settings(Isa::best(), 2));
    let (x, mut out) = (vec![1.0; 100_000], vec![0.0; 100]);
    let mut threads = |n: u64, m: u64| {
        let words = [n, m, 0, x.as_ptr() as u64, 0, out.as_mut_ptr() as u64];
        // SAFETY: `x` has `m` elements, and `out` has `n`.
        let (_, loops) = unsafe { routine.profile(&words, &[], &settings) }.unwrap();
        assert_eq!((loops[0].rows, loops[1].depth, loops[1].time), (n, 1, None));
        assert_eq!(out[n as usize - 1], ((n - 1) * m) as f64);
        loops[0].threads
    };
    assert!((0..20).all(|_| threads(100, 20) == 1));
    // A helper that comes late finds nothing left.
    assert!((0..1000).any(|_| threads(100, 100_000) == 2));
}

#[test]
fn a_fragment_keeps_its_place() {
    let half = Fragment::parse("half.weld", "|a: i64|\n  100L / a").unwrap();
    let unnamed = Fragment::from_function("built", parse("|a: i64| 7L % a")).unwrap();
    assert!(unnamed == unnamed.clone());
    assert!(unnamed != Fragment::from_function("built", parse("|a: i64| 7L % a")).unwrap());
    let (mut b, mut sources) = (Builder::default(), Sources::default());
    let a = b.param("a", Type::I64).unwrap();
    assert!(half.copy_into(&mut b, &[], &mut sources).is_err());
    let rest = unnamed.copy_into(&mut b, &[a], &mut sources).unwrap();
    let result = half.copy_into(&mut b, &[rest], &mut sources).unwrap();
    assert_eq!(b.span, Span::Unknown);
    let (f, settings) = (b.finish(result).unwrap(), settings(Isa::best(), 1));
    assert!(Routine::compile(f.clone(), &[Access::InPlace], &settings).is_err());
    let routine = Routine::compile_with(f, &[Access::Checked], sources, &settings).unwrap();
    // SAFETY: it takes no memory.
    let run = |words: &[u64]| unsafe { routine.run(words, &settings) }.map_err(|it| it.to_string());
    assert!(matches!(run(&[5]), Ok(Data::Scalar(it)) if it == 50i64.into()));
    assert!(run(&[7]).unwrap_err().contains("half.weld:2"));
    assert!(run(&[0]).unwrap_err().contains("built"));
    assert!(run(&[]).unwrap_err().contains("takes 1 words"));
}

#[test]
fn gathers_by_listed_indices() {
    let program = |ty: &str, index: &str, body: &str| {
        let text = nest(ty, "last", body);
        text.replace(", out:", &format!(", list: vec[{index}], out:"))
    };
    let flat = "rows(b, |b, i, e| merge(b, {i, lookup(x, i64(lookup(list, i)))}))";
    let shifted = "rows(b, |b, i, e| merge(b, {i, lookup(x, m + i64(lookup(list, i + 1L)))}))";
    let inner = "@(lanes: 32) rows(b, |b, i, e| merge(b, {i, result(columns(merger[?, +],
        |sum, j, e| merge(sum, lookup(x, i64(lookup(list, j * n + i))))))}))";
    for (ty, index) in
        [("f64", "i32"), ("f32", "u16"), ("i64", "u8"), ("i32", "i64"), ("i16", "u32")]
    {
        for body in [flat, shifted, inner] {
            agrees(&program(ty, index, body), &SHAPES[3..]);
        }
    }
}
