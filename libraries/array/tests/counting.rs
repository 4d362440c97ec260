//! Histograms, counts and searches.

use spelter_array::DType;
use spelter_array::numpy::{self as np, Bins};

use crate::{Outcome, check, fails, list, noise};

#[test]
fn uniform_bins_agree_with_their_edges() -> Outcome {
    for (count, first, last) in [(10, 0.0, 1.0), (37, -0.3, 0.9), (1000, 1e-3, 0.7), (1, -0.5, 0.5)]
    {
        for dtype in [DType::F32, DType::F64] {
            let edges = np::linspace(first, last, count + 1, true, Some(dtype))?;
            let beside = |toward: f64| edges.zip(&np::NEXTAFTER, toward).array();
            let others =
                list(&[noise(3, 500), vec![f64::NAN, 1e30]].concat()).astype(dtype).array()?;
            let values = np::hstack(&[beside(-9.0)?, edges.clone(), beside(9.0)?, others])?;
            let edges = edges.astype(DType::F64).to_vec::<f64>()?;
            let mut expected = vec![0i64; count];
            for x in values.astype(DType::F64).to_vec::<f64>()? {
                if (edges[0]..=edges[count]).contains(&x) {
                    expected[edges[1..count].partition_point(|&edge| edge <= x)] += 1;
                }
            }
            for bins in
                [Bins::Uniform { count, range: Some((first, last)) }, Bins::Edges(&list(&edges))]
            {
                let (counts, found) = np::histogram(&values, bins, None, false)?;
                check(Ok(counts), &[count], &expected);
                check(found.astype(DType::F64), &[count + 1], &edges);
            }
        }
    }
    Ok(())
}

#[test]
fn histograms_find_their_range_and_weigh() -> Outcome {
    let (a, two) = (list(&[1, 2, 5]), Bins::Uniform { count: 2, range: None });
    let (totals, edges) = np::histogram(&a, two, Some(&list(&[0.5f32, 1.0, 4.0])), false)?;
    check(Ok(totals), &[2], &[1.5f32, 4.0]);
    check(Ok(edges), &[3], &[1.0, 3.0, 5.0]);
    check(Ok(np::histogram(&a, two, None, true)?.0), &[2], &[1.0 / 3.0, 0.5 / 3.0]);
    check(Ok(np::histogram(&list(&[7.0]), two, None, false)?.1), &[3], &[6.5, 7.0, 7.5]);
    fails!(np::histogram(&list(&[f64::NAN]), two, None, false), Value);
    fails!(np::histogram(&list(&[1e17]), two, None, false), Value);
    fails!(np::histogram(&a, Bins::Edges(&list(&[2, 1])), None, false), Value);
    Ok(())
}

#[test]
fn bincount() {
    let bins = list(&[3u8, 0, 3]);
    check(np::bincount(&bins, None, 0), &[4], &[1i64, 0, 0, 2]);
    check(np::bincount(&bins, Some(&list(&[1, 2, 4])), 5), &[5], &[2.0, 0.0, 0.0, 5.0, 0.0]);
    fails!(np::bincount(&list(&[1, -1]), None, 0), Value);
    fails!(np::bincount(&list(&[1.0]), None, 0), Type);
}

#[test]
fn searches_find_both_sides() {
    let values: Vec<i32> = (-1..40).collect();
    for length in [0, 1, 2, 7, 100, 101, 128] {
        let sorted: Vec<i32> = (0..length).map(|at| at / 3).collect();
        for right in [false, true] {
            let place = |x: &i32| sorted.partition_point(|own| own < x || right && own == x) as i64;
            let expected: Vec<_> = values.iter().map(place).collect();
            check(np::searchsorted(&list(&sorted), &list(&values), right), &[41], &expected);
        }
    }
    check(
        np::searchsorted(&list(&[1.0, f64::NAN]), &list(&[f64::NAN, 2.0]), true),
        &[2],
        &[2i64, 1],
    );
    check(np::digitize(&list(&[0, 2, 9]), &list(&[5, 2, 1]), false), &[3], &[3i64, 1, 0]);
    fails!(np::digitize(&list(&[0]), &list(&[1, 3, 2]), false), Value);
}

#[test]
fn membership_by_each_method() {
    for (count, spacing) in [(0, 1), (3, 2), (30, 2), (30, 1_000_003)] {
        let values: Vec<i64> = (-50..50).map(|at| at * spacing / 2).collect();
        let candidates: Vec<i64> = (0..count).map(|at| (7 - at) * spacing).collect();
        let expected: Vec<_> = values.iter().map(|value| candidates.contains(value)).collect();
        check(np::isin(&list(&values), &list(&candidates)), &[100], &expected);
    }
}

#[test]
fn interpolation() {
    let (x, xs, ys) =
        (list(&[-1.0, 0.0, 0.5, 2.0, 3.0, 4.0, f64::NAN]), list(&[0, 1, 3]), list(&[10, 20, 0]));
    check(
        np::interp(&x, &xs, &ys, None, Some(-1.0)),
        &[7],
        &[10.0, 10.0, 15.0, 10.0, 0.0, -1.0, f64::NAN],
    );
}
