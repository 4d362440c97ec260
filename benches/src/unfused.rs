//! The workloads as separate library calls run them: one thread, and a new vector for each step.

use crate::by_hand::escape_time;
use crate::constants::*;
use crate::{Answer, Inputs, doubles};

fn map<T: Copy, U>(x: &[T], f: impl Fn(T) -> U) -> Vec<U> {
    x.iter().map(|&x| f(x)).collect()
}

fn zip<T: Copy, U>(a: &[T], b: &[T], f: impl Fn(T, T) -> U) -> Vec<U> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

fn mask(x: &[f64], keep: &[bool]) -> Vec<f64> {
    x.iter().zip(keep).filter(|(_, keep)| **keep).map(|(&x, _)| x).collect()
}

fn add(a: &[f64], b: &[f64]) -> Vec<f64> {
    zip(a, b, |a, b| a + b)
}

fn subtract(a: &[f64], b: &[f64]) -> Vec<f64> {
    zip(a, b, |a, b| a - b)
}

fn multiply(a: &[f64], b: &[f64]) -> Vec<f64> {
    zip(a, b, |a, b| a * b)
}

fn scale(factor: f64, x: &[f64]) -> Vec<f64> {
    map(x, |x| factor * x)
}

fn shift(offset: f64, x: &[f64]) -> Vec<f64> {
    map(x, |x| offset + x)
}

pub fn run(workload: &str, inputs: Inputs) -> Box<dyn Answer> {
    let upper_half = || mask(doubles::<1>(inputs)[0], &map(doubles::<1>(inputs)[0], |x| x > 0.5));
    match workload {
        "black_scholes" => Box::new(black_scholes(doubles(inputs))),
        "haversine" => Box::new(vec![haversine(doubles(inputs))]),
        "mandelbrot" => {
            Box::new(vec![zip(doubles::<2>(inputs)[0], doubles::<2>(inputs)[1], escape_time)])
        }
        "polynomial" => {
            let [a, b, c, d] = doubles(inputs);
            Box::new(vec![subtract(&add(&scale(2.0, a), &multiply(&scale(3.0, b), c)), d)])
        }
        "filter_sum" => Box::new(vec![vec![map(&upper_half(), |x| x * x).iter().sum::<f64>()]]),
        "filter_compact" => Box::new(vec![upper_half()]),
        "histogram" => {
            let mut counts = vec![0i64; BINS];
            map(&scale(BINS as f64, doubles::<1>(inputs)[0]), |x| x as usize)
                .iter()
                .for_each(|&bin| counts[bin] += 1);
            Box::new(vec![counts])
        }
        _ => {
            let (shipped, [quantity, price, discount]) =
                (inputs[0].as_slice::<i32>().expect("dates are i32"), doubles(&inputs[1..]));
            let tests = [
                map(shipped, |day| day >= SHIPPED.start),
                map(shipped, |day| day < SHIPPED.end),
                map(discount, |discount| discount >= 0.05),
                map(discount, |discount| discount <= 0.07),
            ];
            let chosen =
                tests.iter().fold(map(quantity, |quantity| quantity < 24.0), |all, test| {
                    zip(&all, test, |a, b| a & b)
                });
            Box::new(vec![vec![
                multiply(&mask(price, &chosen), &mask(discount, &chosen)).iter().sum::<f64>(),
            ]])
        }
    }
}

fn normal_cdf(d: &[f64]) -> Vec<f64> {
    let u = map(&shift(1.0, &scale(P, &map(d, f64::abs))), f64::recip);
    let series = B[..4].iter().rev().fold(scale(B[4], &u), |sum, &b| multiply(&u, &shift(b, &sum)));
    let tail = multiply(&scale(PDF, &map(&multiply(&scale(-0.5, d), d), f64::exp)), &series);
    zip(d, &tail, |d, tail| if d > 0.0 { 1.0 - tail } else { tail })
}

fn black_scholes([s, k, t]: [&[f64]; 3]) -> Vec<Vec<f64>> {
    let spread = scale(VOLATILITY, &map(t, f64::sqrt));
    let d1 =
        zip(&add(&map(&zip(s, k, |s, k| s / k), f64::ln), &scale(DRIFT, t)), &spread, |a, b| a / b);
    let discounted = multiply(k, &map(&scale(-RATE, t), f64::exp));
    let call = subtract(
        &multiply(s, &normal_cdf(&d1)),
        &multiply(&discounted, &normal_cdf(&subtract(&d1, &spread))),
    );
    let put = add(&subtract(&call, s), &discounted);
    vec![call, put]
}

fn haversine([latitude, longitude]: [&[f64]; 2]) -> Vec<f64> {
    let squared_sine = |x, from: f64| {
        map(&map(&scale(RADIANS / 2.0, &shift(-from, x)), f64::sin), |sine| sine * sine)
    };
    let cosines = scale((LATITUDE * RADIANS).cos(), &map(&scale(RADIANS, latitude), f64::cos));
    let chord = add(
        &squared_sine(latitude, LATITUDE),
        &multiply(&cosines, &squared_sine(longitude, LONGITUDE)),
    );
    scale(DIAMETER, &map(&map(&chord, f64::sqrt), f64::asin))
}
