//! The workloads as a library's user writes them: one call per operation, fused by the engine.

use spelter::{Error, Lazy, MergeOp, Settings, constant, iterate, range, vecmerger};

use crate::constants::*;
use crate::{Answer, Inputs, doubles};

type Array<'a> = Lazy<'a, Vec<f64>>;

/// Builds the handles, evaluates them and allocates the result.
pub fn run(workload: &str, inputs: Inputs, settings: &Settings) -> Result<Box<dyn Answer>, Error> {
    fn arrays<const N: usize>(inputs: Inputs<'_>) -> [Array<'_>; N] {
        doubles(inputs).map(Lazy::from)
    }
    Ok(match workload {
        "black_scholes" => {
            Box::new(Vec::from(<[_; 2]>::from(settings.evaluate(black_scholes(arrays(inputs)))?)))
        }
        "haversine" => Box::new(vec![settings.evaluate(haversine(arrays(inputs)))?]),
        "mandelbrot" => Box::new(vec![settings.evaluate(mandelbrot(arrays(inputs)))?]),
        "polynomial" => {
            let [a, b, c, d] = arrays(inputs);
            Box::new(vec![settings.evaluate(2.0 * a + 3.0 * b * c - d)?])
        }
        "filter_sum" => {
            let [x] = arrays(inputs);
            let kept = x.mask(&x.gt(0.5));
            Box::new(vec![vec![settings.evaluate((&kept * &kept).sum())?]])
        }
        "filter_compact" => {
            let [x] = arrays(inputs);
            Box::new(vec![settings.evaluate(x.mask(&x.gt(0.5)))?])
        }
        "histogram" => Box::new(vec![settings.evaluate(histogram(arrays(inputs)))?]),
        "q06" => {
            let shipped = Lazy::from(inputs[0].as_slice::<i32>().expect("dates are i32"));
            Box::new(vec![vec![settings.evaluate(revenue(shipped, arrays(&inputs[1..])))?]])
        }
        _ => return Err(Error::Usage(format!("there is no workload `{workload}`"))),
    })
}

fn normal_cdf<'a>(d: &Array<'a>) -> Array<'a> {
    let u = 1.0 / (1.0 + P * d.abs());
    let series = B[0] + &u * (B[1] + &u * (B[2] + &u * (B[3] + &u * B[4])));
    let tail = PDF * (-0.5 * d * d).exp() * u * series;
    d.gt(0.0).select(1.0 - &tail, &tail)
}

fn black_scholes([s, k, t]: [Array; 3]) -> (Array, Array) {
    let spread = VOLATILITY * t.sqrt();
    let d1 = ((&s / &k).ln() + DRIFT * &t) / &spread;
    let discounted = k * (-RATE * t).exp();
    let call = &s * normal_cdf(&d1) - &discounted * normal_cdf(&(d1 - spread));
    (call.clone(), call - s + discounted)
}

fn haversine([latitude, longitude]: [Array; 2]) -> Array {
    let a = ((&latitude - LATITUDE) * (RADIANS / 2.0)).sin();
    let b = ((longitude - LONGITUDE) * (RADIANS / 2.0)).sin();
    let scale = (LATITUDE * RADIANS).cos() * (latitude * RADIANS).cos();
    DIAMETER * (&a * &a + scale * (&b * &b)).sqrt().asin()
}

fn mandelbrot([re, im]: [Array; 2]) -> Lazy<Vec<i32>> {
    re.zip(&im).map(|(re, im)| {
        let last = iterate((&re, &im, 0), |state| {
            let (x, y, count) = state.split();
            let (xx, yy) = (&x * &x, &y * &y);
            let alive = (&xx + &yy).le(4.0);
            let count = count + alive.cast::<i32>();
            ((xx - yy + &re, 2.0 * x * y + &im, count.clone()), alive & count.lt(STEPS))
        });
        last.split().2
    })
}

fn histogram([x]: [Array; 1]) -> Lazy<Vec<i64>> {
    let bins = (x * BINS as f64).cast::<i64>();
    let empty = vecmerger(MergeOp::Add, &range(0i64, BINS as i64, 1).map(|_| 0i64));
    bins.rows().for_each(empty, |counts, _, bin| counts.merge((bin, constant(1i64)))).result()
}

fn revenue<'a>(
    shipped: Lazy<'a, Vec<i32>>,
    [quantity, price, discount]: [Array<'a>; 3],
) -> Lazy<'a, f64> {
    let in_year = shipped.ge(SHIPPED.start) & shipped.lt(SHIPPED.end);
    let chosen = in_year & discount.ge(0.05) & discount.le(0.07) & quantity.lt(24.0);
    (price.mask(&chosen) * discount.mask(&chosen)).sum()
}
