//! Fits a logistic regression. Each step of the descent reads the matrix once.

use spelter_array::numpy as np;
use spelter_array::{Array, DType, Result, explain};

const ROWS: usize = 100_000;
const TRUTH: [f64; 4] = [1.5, -2.0, 0.0, 0.5];

fn probability<'a>(x: &Array<'a>, weights: &Array<'a>) -> np::Expr<'a> {
    1 / (1 + (-x.matmul(weights)).exp())
}

fn main() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut uniform = |shape: &[usize]| {
        Array::from_vec((0..shape.iter().product()).map(|_: usize| rng.f64()).collect(), shape)
    };
    let x = (2 * uniform(&[ROWS, TRUTH.len()])? - 1).array()?;
    let truth = Array::from_slice(&TRUTH, &[TRUTH.len()])?;
    let labels = uniform(&[ROWS])?.lt(probability(&x, &truth)).array()?;
    spelter_array::evaluate(&[&x, &labels])?;

    let mut weights = np::zeros(&[TRUTH.len()], DType::F64)?;
    for step in 0..50 {
        let gradient = (probability(&x, &weights) - &labels).matmul(&x) / ROWS;
        weights = (&weights - 10 * gradient).array()?;
        if step == 1 {
            print!("{}", explain(&[&weights])?);
        }
        weights.stored()?;
    }
    println!("true weights   {TRUTH:.2?}");
    println!("fitted weights {:.2?}", weights.to_vec::<f64>()?);
    Ok(())
}
