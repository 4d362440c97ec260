//! Creation, views, joins and stencils.

use spelter_array::DType::*;
use spelter_array::numpy::{self as np, Overlap, Pad, Sections};

use crate::{Outcome, check, counted, fails, list};

#[test]
fn ranges_have_numpys_values() {
    check(np::arange(5.into(), 0.into(), (-2).into(), None), &[3], &[5i64, 3, 1]);
    check(
        np::arange(1.into(), 1.3.into(), 0.1.into(), None),
        &[4],
        &[1.0, 1.1, 1.2000000000000002, 1.3000000000000003],
    );
    check(np::arange(0.5.into(), 5.into(), 1.5.into(), Some(I32)), &[3], &[0, 2, 4]);
    check(np::arange(3.into(), 1.into(), 1.into(), None), &[0], &[0i64; 0]);
    check(np::linspace(0.1, 0.7, 4, true, None), &[4], &[0.1, 0.3, 0.5, 0.7]);
    check(np::linspace(-1.0, 1.0, 4, false, Some(I8)), &[4], &[-1i8, -1, 0, 0]);
    fails!(np::arange(0.into(), f64::INFINITY.into(), 1.into(), None), Value);
    fails!(np::zeros(&[usize::MAX, 2], F64), Value);
    fails!(np::full(&[2], 300, Some(U8)), Overflow);
}

#[test]
fn grids_and_triangles() -> Outcome {
    check(np::eye(2, 3, 1, U8), &[2, 3], &[0u8, 1, 0, 0, 0, 1]);
    check(np::tril(&counted(&[2, 3]), 0), &[2, 3], &[0i64, 0, 0, 3, 4, 0]);
    check(np::triu(&counted(&[2, 3]), 1), &[2, 3], &[0i64, 1, 2, 0, 0, 5]);
    let grids = np::meshgrid(&[list(&[1, 2, 3]), list(&[8, 9])], true, false)?;
    check(&grids[0] * 10 + &grids[1], &[2, 3], &[18, 28, 38, 19, 29, 39]);
    Ok(())
}

#[test]
fn views_move_axes() -> Outcome {
    let a = counted(&[2, 1, 3]);
    check(np::moveaxis(&a, &[-1], &[0]), &[3, 2, 1], &[0i64, 3, 1, 4, 2, 5]);
    check(np::flip(&np::squeeze(&a, None)?, Some(&[1])), &[2, 3], &[2i64, 1, 0, 5, 4, 3]);
    check(np::diagonal(&a, 1, 0, 2), &[1, 2], &[1i64, 5]);
    check(np::trace(&counted(&[3, 3]), -1, 0, 1, None), &[], &[10i64]);
    check(np::sliding_window_view(&counted(&[4]), &[3], None), &[2, 3], &[0i64, 1, 2, 1, 2, 3]);
    check(np::reshape(&a.t().array()?, &[-1, 3]), &[2, 3], &[0i64, 3, 1, 4, 2, 5]);
    assert_eq!(np::expand_dims(&a, &[-1, 0])?.shape()?, [1, 2, 1, 3, 1]);
    let parts = np::split(&counted(&[5]), Sections::Nearly(2), 0)?;
    check(Ok(parts[1].clone()), &[2], &[3i64, 4]);
    fails!(np::split(&a, Sections::Equal(2), 2), Value);
    fails!(np::reshape(&a, &[4, -1]), Value);
    fails!(np::squeeze(&a, Some(&[0])), Value);
    Ok(())
}

#[test]
fn joins_and_copies() {
    let (a, pair) = (counted(&[2, 3]), [list(&[1u8, 2]), list(&[-1i8, -2])]);
    check(np::hstack(&pair), &[4], &[1i16, 2, -1, -2]);
    check(np::column_stack(&pair), &[2, 2], &[1i16, -1, 2, -2]);
    check(np::roll(&a, &[1, -1], Some(&[0, 1])), &[2, 3], &[4i64, 5, 3, 1, 2, 0]);
    check(np::roll(&a, &[8], None), &[2, 3], &[4i64, 5, 0, 1, 2, 3]);
    check(np::tile(&pair[0], &[2, 2]), &[2, 4], &[1u8, 2, 1, 2, 1, 2, 1, 2]);
    check(np::repeat(&pair[0], 2, None), &[4], &[1u8, 1, 2, 2]);
    check(np::repeat(&a, &list(&[0, 2, 1]), Some(1)), &[2, 3], &[1i64, 1, 2, 4, 4, 5]);
    fails!(np::stack(&[a.clone(), pair[0].clone()], 0), Value);
    fails!(np::repeat(&a, -1, None), Value);
}

#[test]
fn padding_repeats_its_pattern() {
    let padded = |mode, expected: [i32; 10]| {
        check(np::pad(&list(&[1, 2, 3]), &[(5, 2)], mode), &[10], &expected)
    };
    padded(Pad::Constant(9.into()), [9, 9, 9, 9, 9, 1, 2, 3, 9, 9]);
    padded(Pad::Edge, [1, 1, 1, 1, 1, 1, 2, 3, 3, 3]);
    padded(Pad::Wrap, [2, 3, 1, 2, 3, 1, 2, 3, 1, 2]);
    padded(Pad::Reflect, [2, 1, 2, 3, 2, 1, 2, 3, 2, 1]);
    padded(Pad::Symmetric, [2, 3, 3, 2, 1, 1, 2, 3, 3, 2]);
}

#[test]
fn differences() {
    let squares = list(&[0, 1, 4, 9]);
    check(np::diff(&squares, 2, -1), &[2], &[2, 2]);
    check(np::diff(&squares, 9, -1), &[0], &[0; 0]);
    check(np::gradient(&squares, 0.5, 0, 1), &[4], &[2.0, 4.0, 8.0, 10.0]);
    check(np::gradient(&squares, 1.0, 0, 2), &[4], &[0.0, 2.0, 4.0, 6.0]);
}

#[test]
fn convolution_is_a_product_of_polynomials() {
    for (length, width) in [(1, 1), (5, 2), (3, 4), (40, 21), (200, 150)] {
        let (a, v): (Vec<i64>, Vec<i64>) =
            ((1..=length).collect(), (0..width).map(|at| at * at - 3).collect());
        let mut full = vec![0; a.len() + v.len() - 1];
        for (i, x) in a.iter().enumerate() {
            v.iter().zip(&mut full[i..]).for_each(|(y, term)| *term += x * y);
        }
        let (short, long) = (a.len().min(v.len()), a.len().max(v.len()));
        for (overlap, expected) in [
            (Overlap::Full, &full[..]),
            (Overlap::Same, &full[(short - 1) / 2..][..long]),
            (Overlap::Valid, &full[short - 1..long]),
        ] {
            check(np::convolve(&list(&a), &list(&v), overlap), &[expected.len()], expected);
        }
    }
    let endless = list(&[1.0, f64::INFINITY]);
    check(
        np::correlate(&list(&[2.0, 3.0]), &endless, Overlap::Full),
        &[3],
        &[f64::INFINITY, f64::INFINITY, 3.0],
    );
}
