//! What is fused, and what is stored.

use spelter_array::numpy::{self as np, Expr, keep};
use spelter_array::{Array, DType, Report, explain, s};

use crate::{Outcome, noise};

fn matrix(rows: usize, columns: usize) -> Array<'static> {
    Array::from_vec(noise(7, rows * columns), &[rows, columns]).unwrap()
}

fn vector(length: usize) -> Array<'static> {
    Array::from_vec(noise(8, length), &[length]).unwrap()
}

fn planned(result: Expr) -> Report {
    explain(&[&result.array().unwrap()]).unwrap()
}

/// The passes whose outermost loop has this many rows.
fn passes(report: &Report, rows: u64) -> usize {
    report.steps.iter().filter(|step| step.loops.first().is_some_and(|it| it.rows == rows)).count()
}

fn written(report: &Report) -> u64 {
    report.steps.iter().map(|step| step.written).sum()
}

#[test]
fn a_softmax_is_one_pass_over_its_rows() -> Outcome {
    let x = matrix(500, 250);
    let e = (&x - x.max(keep(1))).exp().array()?;
    let softmax = &e / e.sum(keep(1));
    drop(e);
    let report = planned(softmax);
    assert_eq!((report.steps.len(), written(&report)), (1, 500 * 250 * 8), "{report}");
    Ok(())
}

#[test]
fn a_gradient_reads_its_matrix_once() {
    for columns in [16, 100] {
        let (x, y, weights) = (matrix(3000, columns), vector(3000), vector(columns));
        let report = planned((1.0 / (1.0 + (-x.matmul(&weights)).exp()) - &y).matmul(&x) / 3000.0);
        assert_eq!(passes(&report, 3000), 1, "{report}");
        assert!(written(&report) <= 2 * 8 * columns as u64, "{report}");
    }
}

#[test]
fn a_stencil_is_one_loop() {
    let u = matrix(300, 200);
    let sum =
        u.at(s![2.., 1..-1]) + u.at(s![..-2, 1..-1]) + u.at(s![1..-1, 2..]) + u.at(s![1..-1, ..-2]);
    let report = planned(sum * 0.25);
    assert_eq!((report.steps.len(), written(&report)), (1, 298 * 198 * 8), "{report}");
}

#[test]
fn rolls_are_not_stored() -> Outcome {
    let u = matrix(300, 200);
    let rolled = |shift, axis| np::roll(&u, &[shift], Some(&[axis]));
    let sum = &rolled(1, 0)? + &rolled(-1, 0)? + &rolled(1, 1)? + &rolled(-1, 1)?;
    assert_eq!(written(&planned(sum)), 300 * 200 * 8);
    Ok(())
}

#[test]
fn a_broadcast_that_is_reduced_is_not_stored() -> Outcome {
    let (a, b) = (matrix(700, 1), matrix(1, 900));
    let gaps = (&a - &b).abs().array()?;
    for (axis, length) in [(0, 900), (1, 700)] {
        assert_eq!(written(&planned(gaps.min(axis))), length * 8);
    }
    Ok(())
}

#[test]
fn contiguous_axes_are_one_loop_in_either_order() -> Outcome {
    let x = matrix(40, 3);
    for x in [x.clone(), x.t().array()?] {
        let report = planned(&x * 2.0 + &x);
        let rows: Vec<_> =
            report.steps.iter().flat_map(|step| &step.loops).map(|it| it.rows).collect();
        assert_eq!(rows, [120]);
    }
    Ok(())
}

#[test]
fn statistics_share_a_pass() -> Outcome {
    let x = vector(5000);
    let (mean, variance) = (x.mean(..).array()?, x.var(..).array()?);
    let scaled = ((&x - &mean) / variance.sqrt()).array()?;
    let report = explain(&[&scaled, &mean, &variance, &x.min(..).array()?, &x.max(..).array()?])?;
    // The third runs only if the first was not accurate.
    assert_eq!(passes(&report, 5000), 3, "{report}");
    Ok(())
}

#[test]
fn a_sum_of_a_selection_stores_nothing_else() -> Outcome {
    let x = vector(5000);
    let total = x.at(s![&x.gt(0.5).array()?]).pow(2).sum(..);
    let report = planned(total);
    assert_eq!((report.steps.len(), written(&report)), (1, 8));
    Ok(())
}

#[test]
fn a_small_update_of_an_array_that_nothing_else_holds_is_in_place() -> Outcome {
    let updated = vector(5000).set(s![10..13], 1.0).array()?;
    assert_eq!(written(&explain(&[&updated])?), 3 * 8);
    let held = vector(5000);
    assert_eq!(written(&planned(held.set(s![10..13], 1.0))), 5003 * 8);
    Ok(())
}

#[test]
fn a_sum_over_many_steps_does_not_wait_for_the_last() -> Outcome {
    let (mut u, mut total) = (vector(1000), np::zeros(&[], DType::F64)?);
    for _ in 0..40 {
        u = (&np::roll(&u, &[1], None)? + &np::roll(&u, &[-1], None)? - u.sin()).array()?;
        total = (&total + u.sum(..)).array()?;
    }
    drop(u);
    let mut settings = spelter::Settings::default();
    settings.memory_limit = 10 * 8000;
    spelter_array::with_settings(&settings, || total.item())?;
    Ok(())
}
