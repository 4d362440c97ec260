//! Nests that run whole in one lane step agree with the interpreter, and are the ones meant to.

use spelter::{Data, FaultKind, Isa, Program};

use crate::routines::{agrees, compile, nest};
use crate::ways::{parse, settings};

/// Rows on both sides of every size of round, and one long enough for sums to settle.
const SHAPES: &[(i64, i64)] =
    &[(0, 3), (3, 0), (2, 1), (9, 7), (3, 16), (4, 33), (3, 64), (2, 123), (2, 1100)];

fn is_one_step(source: &str) -> bool {
    let machine = spelter_optimizer::Machine {
        vector_bytes: Some(16),
        vector_registers: 16,
        grain: None,
        gpu: false,
    };
    let mut f = parse(source);
    f.set_access([spelter::Access::Checked; 3].into_iter().chain([spelter::Access::InPlace]));
    let f = spelter_optimizer::optimize(&f);
    let schedules = spelter_optimizer::schedule(&f, machine);
    f.nodes(f.body()).iter().filter_map(|top| schedules.get(top)).all(|it| it.nest.is_some())
}

fn check(ty: &str, op: &str, row: &str) {
    let source = nest(ty, op, &format!("@(lanes: 1) rows(b, |b, i, e| {row})"));
    assert!(is_one_step(&source), "{source}");
    agrees(&source, SHAPES);
}

#[test]
fn each_row_reduces_its_lanes() {
    for (ty, op) in
        [("f32", "+"), ("f64", "+"), ("i8", "+"), ("u16", "*"), ("f32", "max"), ("i64", "min")]
    {
        let row = format!(
            "let start = merge(merger[{ty}, {op}], lookup(x, i));
             let total = columns(start, |s, j, e| merge(s, lookup(x, i * m + j)));
             merge(b, {{i, result(total)}})"
        );
        check(ty, "last", &row);
    }
}

#[test]
fn a_function_combines_fields_of_mixed_widths() {
    check(
        "f32",
        "last",
        "let first_greatest = @(commutes: true) merger[{f32, i64, bool},
           |p, q| if(q.$0 > p.$0 || q.$0 == p.$0 && q.$1 < p.$1, q, p), {-1f, -1L, false}];
         let best = result(columns(first_greatest, |s, j, e|
           merge(s, {lookup(x, i * m + j), j, j % 2L == 0L})));
         merge(merge(b, {2L * i, best.$0}), {2L * i + 1L, f32(select(best.$2, best.$1, -best.$1))})",
    );
}

#[test]
fn later_loops_read_a_rows_own_maps() {
    for ty in ["f32", "i64", "u8"] {
        let row = format!(
            "let top = result(columns(merger[{ty}, max], |s, j, e| merge(s, lookup(x, i * m + j))));
             let r = columns({{appender[{{{ty}, bool}}], merger[{ty}, +]}}, |s, j, e|
               let gap = top - lookup(x, i * m + j);
               {{merge(s.$0, {{gap, gap == top - top}}), merge(s.$1, gap)}});
             let gaps = result(r.$0);
             let total = result(r.$1);
             let running = result(columns({{appender[{ty}], merger[{ty}, +]}}, |s, j, e|
               let p = peek(merge(s.$1, lookup(gaps, j).$0)); {{merge(s.$0, p.$1), p.$0}}).$0);
             columns(b, |b, j, e| merge(b, {{i * m + j,
               select(lookup(gaps, j).$1, total, lookup(running, m - 1L - j))}}))"
        );
        check(ty, "last", &row);
    }
}

#[test]
fn rows_branch_and_iterate() {
    check(
        "f64",
        "+",
        "let dot = result(columns(merger[f64, +], |s, j, e|
           if(lookup(x, j) > 4.0, merge(s, lookup(x, i * m + j)), s)));
         let halved = iterate(dot, |d| {floor(d / 2.0), d > 9.0});
         if(lookup(x, i) > 3.0,
           columns(b, |b, j, e| if(j % 3L == 0L, b, merge(b, {j, halved * lookup(x, i * m + j)}))),
           if(dot > 20.0, merge(b, {1L, dot}), b))",
    );
}

#[test]
fn three_levels_share_a_merger() {
    check(
        "i32",
        "last",
        "let r = @(threads: 1, lanes: 1) for(rangeiter(0L, n, 1L), {b, merger[i32, +]}, |r, k, e|
           let both = columns({merger[i32, max], r.$1}, |s, j, e|
             let d = lookup(x, i * m + j) - lookup(x, k * m + j); {merge(s.$0, d), merge(s.$1, d * d)});
           {if(k == i && m > 0L, merge(r.$0, {n + i, result(both.$0)}), r.$0), both.$1});
         merge(r.$0, {i, result(r.$1)})",
    );
}

#[test]
fn a_nest_still_checks_and_counts_its_memory() {
    let source =
        "|v: vec[i64], m: i64, shift: i64| result(@(lanes: 1) for(v, merger[i64, +], |b, i, x|
        let own = @(threads: 1) map(rangeiter(0L, m, 1L), |j| j * x);
        @(threads: 1) for(rangeiter(0L, m, 1L), b, |b, j, e| merge(b, lookup(own, j + shift)))))";
    for isa in Isa::supported() {
        let program = Program::compile("nest", source, &settings(isa, 1)).unwrap();
        let run = |m: i64, shift: i64| {
            let scalars = [m, shift].map(|it| Data::Scalar(it.into()));
            program.run(&[&[Data::from(&[1i64, 2][..])], &scalars[..]].concat())
        };
        assert!(matches!(run(100, 0), Ok(Data::Scalar(it)) if it == 14850i64.into()));
        let fault = |m, shift| run(m, shift).unwrap_err().fault_kind().unwrap();
        assert_eq!(fault(100, 1), FaultKind::IndexOutOfRange { index: 100, length: 100 });
        assert!(matches!(fault(i64::MAX, 0), FaultKind::OutOfMemory { .. }));
    }
}

#[test]
fn many_accumulators_live_in_memory() {
    let body = "let r = rows({b, merger[{f64, f64, f64, f64, f32}, +], merger[i8, +], merger[i8, +],
          merge(merger[{f32, u16}, max], {3f, u16(300)}), merger[i64, *]}, |s, i, e|
        let v = lookup(x, i);
        let w = lookup(x, 2L * i + 1L);
        {merge(s.$0, {i + 8L, v - w}),
         if(v > 2.0, merge(s.$1, {v, w, v * w, 1.0, f32(w)}), s.$1),
         merge(merge(s.$2, i8(v)), i8(w)),
         for([1c, 2c, 4c], s.$3, |t, k, c| merge(t, c * i8(v))),
         merge(s.$4, {f32(v * w), u16(i)}),
         if(w > 8.0, merge(s.$5, i64(v) | 1L), s.$5)});
      let sums = result(r.$1);
      let most = result(r.$4);
      for([sums.$0, sums.$1, sums.$2, sums.$3, f64(sums.$4), f64(result(r.$2)) + 0.5 * f64(result(r.$3)),
           f64(most.$0) + f64(most.$1), f64(result(r.$5))], r.$0, |b, i, v| merge(b, {i, v}))";
    agrees(&nest("f64", "last", &format!("({body})")), &[(0, 1), (1, 1), (33, 1), (1500, 1)]);
}

#[test]
fn many_sums_are_as_accurate_as_one() {
    let source = "|n: i64| result(@(grain: 100000000) for(rangeiter(0L, n, 1L),
        merger[{f32, f32, f32, f32, f32, f32, f32, f32}, +],
        |b, i, x| merge(b, {0.1f, 1f, 1f, 1f, 1f, 1f, 1f, 1f}))).$0";
    for isa in Isa::supported() {
        let program = Program::compile("sums", source, &settings(isa, 1)).unwrap();
        let total = program.run(&[Data::Scalar(4_000_000i64.into())]).unwrap();
        assert!(
            matches!(total, Data::Scalar(it) if (it.as_float() - 4e5).abs() < 0.2),
            "{total:?}"
        );
    }
}

#[test]
fn outputs_larger_than_the_cache_are_right_at_any_alignment() {
    let (n, m) = (8500, 1001);
    let flat = "for(rangeiter(0L, n * m, 1L), b, |b, i, e| merge(b, {i, i32(i)}))";
    let by_rows = "@(lanes: 1) rows(b, |b, i, e|
        columns(b, |b, j, e| merge(b, {i * m + j, i32(i * m + j)})))";
    let mut out = vec![0i32; n * m + 32];
    let aligned = out.as_ptr().align_offset(64);
    for isa in Isa::supported().filter(|&isa| isa >= Isa::Avx2) {
        for (body, start) in [(flat, aligned), (flat, aligned + 1), (by_rows, aligned + 3)] {
            out.fill(-1);
            let words = [n, m, 0, 0, 0, out[start..].as_mut_ptr().expose_provenance()];
            let routine = compile(&nest("i32", "last", body), isa);
            // SAFETY: `out` has room for `n * m` elements from `start` on, and `x` is not read.
            unsafe { routine.run(&words.map(|word| word as u64), &settings(isa, 2)) }.unwrap();
            assert!(out[start..][..n * m].iter().copied().eq(0..(n * m) as i32), "{isa} {body}");
            assert!(out[..start].iter().chain(&out[start + n * m..]).all(|&it| it == -1));
        }
    }
}
