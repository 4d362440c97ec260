//! Each workload as one loop on rayon, into buffers that are used again.
//!
//! Those that memory limits are tuned for AVX-512, where the processor has it, and show what the
//! hardware allows. The others call the standard library's scalar maths, as hand-fused Rust does.

#[cfg(target_arch = "x86_64")]
mod avx512;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use spelter::Column;

use crate::constants::*;
use crate::{Inputs, doubles};

/// Calls the AVX-512 version of a kernel if it can run, and evaluates the plain one if not.
macro_rules! tuned {
    ($kernel:ident($($arg:expr),*), $plain:expr) => {'chosen: {
        #[cfg(target_arch = "x86_64")]
        if spelter::Isa::Avx512.is_supported() {
            // SAFETY: the processor has the features that the kernel is built for.
            break 'chosen unsafe { avx512::$kernel($($arg),*) };
        }
        $plain
    }};
}

pub struct Runner {
    pool: ThreadPool,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    floats: [Vec<f64>; 2],
    steps: Vec<i32>,
    counts: Vec<i64>,
}

impl Runner {
    pub fn new(threads: usize) -> Runner {
        Runner {
            pool: ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can start"),
            buffers: Buffers::default(),
        }
    }

    pub fn run(&mut self, workload: &str, inputs: Inputs) -> Vec<Column<'_>> {
        let buffers = &mut self.buffers;
        self.pool.install(move || buffers.run(workload, inputs))
    }
}

impl Buffers {
    fn run(&mut self, workload: &str, inputs: Inputs) -> Vec<Column<'_>> {
        let rows = inputs[0].len();
        let share = rows.div_ceil(rayon::current_num_threads());
        let shares =
            || (0..rows).into_par_iter().step_by(share).map(|start| start..rows.min(start + share));
        self.floats.iter_mut().for_each(|buffer| buffer.resize(rows, 0.0));
        let [out, second] = &mut self.floats;
        match workload {
            "black_scholes" => {
                let [s, k, t] = doubles(inputs);
                (&mut *out, &mut *second, s, k, t)
                    .into_par_iter()
                    .for_each(|(call, put, &s, &k, &t)| (*call, *put) = black_scholes(s, k, t));
                return vec![out[..].into(), second[..].into()];
            }
            "haversine" => {
                let [latitude, longitude] = doubles(inputs);
                (&mut *out, latitude, longitude)
                    .into_par_iter()
                    .for_each(|(out, &latitude, &longitude)| *out = haversine(latitude, longitude));
            }
            "mandelbrot" => {
                let [re, im] = doubles(inputs);
                (re, im)
                    .into_par_iter()
                    .map(|(&re, &im)| escape_time(re, im))
                    .collect_into_vec(&mut self.steps);
                return vec![self.steps[..].into()];
            }
            "polynomial" => out.par_chunks_mut(share).zip(shares()).for_each(|(out, rows)| {
                let columns = doubles(inputs).map(|column| &column[rows.clone()]);
                tuned!(polynomial(out, columns), polynomial(out, columns));
            }),
            "filter_sum" => {
                let parts = doubles::<1>(inputs)[0].par_chunks(share);
                out[0] = parts.map(|x| tuned!(filter_sum(x), filter_sum(x))).sum();
                return vec![out[..1].into()];
            }
            "filter_compact" => {
                let parts = || doubles::<1>(inputs)[0].par_chunks(share);
                // The first share goes straight to its place, and the others are moved after it.
                let (head, rest) = (&mut out[..share], &mut second[share..]);
                let places: Vec<_> = std::iter::once(head).chain(rest.chunks_mut(share)).collect();
                let kept: Vec<_> = parts()
                    .zip(places)
                    .map(|(x, out)| tuned!(compact(out, x), compact(out, x)))
                    .collect();
                let mut end = kept[0];
                for (part, &count) in second.chunks(share).zip(&kept).skip(1) {
                    out[end..][..count]
                        .par_chunks_mut(1 << 16)
                        .zip(part[..count].par_chunks(1 << 16))
                        .for_each(|(to, from)| to.copy_from_slice(from));
                    end += count;
                }
                return vec![out[..end].into()];
            }
            "histogram" => {
                let add = |a: Vec<i64>, b: Vec<i64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
                self.counts = doubles::<1>(inputs)[0]
                    .par_chunks(share)
                    .map(histogram)
                    .reduce(|| vec![0; BINS], add);
                return vec![self.counts[..].into()];
            }
            _ => {
                let total = shares().map(|rows| {
                    let shipped = &inputs[0].as_slice().expect("dates are i32")[rows.clone()];
                    let columns = doubles(&inputs[1..]).map(|column| &column[rows.clone()]);
                    tuned!(revenue(shipped, columns), revenue(shipped, columns))
                });
                out[0] = total.sum();
                return vec![out[..1].into()];
            }
        }
        vec![out[..].into()]
    }
}

fn normal_cdf(d: f64) -> f64 {
    let u = 1.0 / (1.0 + P * d.abs());
    let tail = PDF * (-0.5 * d * d).exp() * B.iter().rev().fold(0.0, |sum, b| u * (b + sum));
    0.5 + (0.5 - tail).copysign(d)
}

fn black_scholes(s: f64, k: f64, t: f64) -> (f64, f64) {
    let (spread, discounted) = (VOLATILITY * t.sqrt(), k * (-RATE * t).exp());
    let d1 = ((s / k).ln() + DRIFT * t) / spread;
    let call = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    (call, call - s + discounted)
}

fn haversine(latitude: f64, longitude: f64) -> f64 {
    let [a, b] = [latitude - LATITUDE, longitude - LONGITUDE]
        .map(|degrees| (degrees * (RADIANS / 2.0)).sin().powi(2));
    DIAMETER * (a + (LATITUDE * RADIANS).cos() * (latitude * RADIANS).cos() * b).sqrt().asin()
}

pub(crate) fn escape_time(re: f64, im: f64) -> i32 {
    let (mut x, mut y, mut count) = (re, im, 0);
    while count < STEPS && x * x + y * y <= 4.0 {
        (x, y, count) = (x * x - y * y + re, 2.0 * x * y + im, count + 1);
    }
    count
}

fn polynomial(out: &mut [f64], [a, b, c, d]: [&[f64]; 4]) {
    for (row, out) in out.iter_mut().enumerate() {
        *out = 2.0 * a[row] + 3.0 * b[row] * c[row] - d[row];
    }
}

fn filter_sum(x: &[f64]) -> f64 {
    x.iter().map(|&x| if x > 0.5 { x * x } else { 0.0 }).sum()
}

fn compact(out: &mut [f64], x: &[f64]) -> usize {
    x.iter().fold(0, |kept, &x| {
        out[kept] = x;
        kept + usize::from(x > 0.5)
    })
}

fn histogram(x: &[f64]) -> Vec<i64> {
    let mut counts = vec![0; BINS];
    x.iter().for_each(|x| counts[(x * BINS as f64) as i32 as usize] += 1);
    counts
}

fn revenue(shipped: &[i32], [quantity, price, discount]: [&[f64]; 3]) -> f64 {
    let chosen = |&row: &usize| {
        SHIPPED.contains(&shipped[row])
            && (0.05..=0.07).contains(&discount[row])
            && quantity[row] < 24.0
    };
    (0..shipped.len()).filter(chosen).map(|row| price[row] * discount[row]).sum()
}
