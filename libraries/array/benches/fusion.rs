//! Array expressions beside the single-threaded loops that one would write for them in Rust.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use spelter_array::numpy::{Expr, keep};
use spelter_array::{Array, s};

const SIZES: [usize; 3] = [1_000, 100_000, 10_000_000];

/// `fused` and `by_hand` take a matrix of this many columns, and give the same elements.
fn compare(
    criterion: &mut Criterion,
    (name, columns): (&str, usize),
    fused: impl for<'a> Fn(&Array<'a>) -> Expr<'a>,
    by_hand: impl Fn(&[f64], usize) -> Vec<f64>,
) {
    let (mut group, mut rng) = (criterion.benchmark_group(name), fastrand::Rng::with_seed(1));
    group.sample_size(10);
    for size in SIZES {
        let data: Vec<f64> = (0..size / columns * columns).map(|_| rng.f64()).collect();
        let run = || {
            let matrix = Array::from_slice(&data, &[size / columns, columns]).unwrap();
            let result = fused(&matrix).array().unwrap();
            result.stored().unwrap();
            result
        };
        let (found, expected) = (run().to_vec::<f64>().unwrap(), by_hand(&data, columns));
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1.0)));
        group.bench_function(BenchmarkId::new("spelter", size), |timer| timer.iter(run));
        group.bench_function(BenchmarkId::new("by hand", size), |timer| {
            timer.iter(|| by_hand(black_box(&data), columns))
        });
    }
}

fn softmax(criterion: &mut Criterion) {
    fn fused<'a>(x: &Array<'a>) -> Expr<'a> {
        let e = (x - x.max(keep(1))).exp().array().unwrap();
        &e / e.sum(keep(1))
    }
    compare(criterion, ("softmax", 250), fused, |x, columns| {
        let mut out = Vec::with_capacity(x.len());
        for row in x.chunks(columns) {
            let (top, start) = (row.iter().copied().fold(f64::MIN, f64::max), out.len());
            out.extend(row.iter().map(|x| (x - top).exp()));
            let total: f64 = out[start..].iter().sum();
            out[start..].iter_mut().for_each(|e| *e /= total);
        }
        out
    });
}

fn stencil(criterion: &mut Criterion) {
    fn fused<'a>(u: &Array<'a>) -> Expr<'a> {
        (u.at(s![..-2, 1..-1])
            + u.at(s![2.., 1..-1])
            + u.at(s![1..-1, ..-2])
            + u.at(s![1..-1, 2..]))
            * 0.25
    }
    compare(criterion, ("stencil", 100), fused, |u, columns| {
        let mut out = Vec::with_capacity(u.len());
        for rows in u.windows(3 * columns).step_by(columns) {
            let (above, own, below) =
                (&rows[1..], &rows[columns..2 * columns], &rows[2 * columns + 1..]);
            let points = above.iter().zip(below).zip(own.windows(3));
            out.extend(points.map(|((up, down), own)| (up + down + own[0] + own[2]) * 0.25));
        }
        out
    });
}

fn column_deviations(criterion: &mut Criterion) {
    fn fused<'a>(x: &Array<'a>) -> Expr<'a> {
        x.std(0)
    }
    compare(criterion, ("column deviations", 50), fused, |x, columns| {
        let means_of = |item: &dyn Fn(&mut [f64], &[f64])| {
            let mut totals = vec![0.0; columns];
            x.chunks(columns).for_each(|row| item(&mut totals, row));
            totals.into_iter().map(|total| total / (x.len() / columns) as f64).collect::<Vec<_>>()
        };
        let means =
            means_of(&|totals, row| totals.iter_mut().zip(row).for_each(|(total, x)| *total += x));
        let squares = means_of(&|totals, row| {
            let deviations = row.iter().zip(&means).map(|(x, mean)| x - mean);
            totals.iter_mut().zip(deviations).for_each(|(total, it)| *total += it * it)
        });
        squares.into_iter().map(f64::sqrt).collect()
    });
}

criterion_group!(benches, softmax, stencil, column_deviations);
criterion_main!(benches);
