//! The array library against plain loops, and against answers taken from NumPy.

mod counting;
mod evaluation;
mod indexing;
mod loops;
mod maths;
mod planning;
mod products;
mod random;
mod reductions;
mod shapes;
mod sorting;
mod ufuncs;

use spelter::Element;
use spelter_array::Array;

type Outcome = spelter_array::Result<()>;

fn list<T: Element>(elements: &[T]) -> Array<'static> {
    Array::from_vec(elements.to_vec(), &[elements.len()]).unwrap()
}

/// 0, 1, 2 and so on, in C order.
fn counted(shape: &[usize]) -> Array<'static> {
    Array::from_vec((0..shape.iter().product::<usize>() as i64).collect(), shape).unwrap()
}

/// Seeded numbers from -1 to 1.
fn noise(seed: u64, count: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

/// Checks the type, the shape and the elements. As they are compared in print, NaN equals NaN and
/// the zeros differ.
#[track_caller]
fn check<T: Element + std::fmt::Debug>(
    found: impl Into<spelter_array::numpy::Expr<'static>>,
    shape: &[usize],
    elements: &[T],
) {
    let found = found.into().array().unwrap();
    assert_eq!(found.shape().unwrap(), shape);
    assert_eq!(format!("{:?}", found.to_vec::<T>().unwrap()), format!("{elements:?}"));
}

#[track_caller]
fn check_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(is_close, "element {at} is {found}, not {expected}");
    }
}

#[macro_export]
macro_rules! fails {
    ($result:expr, $kind:ident) => {
        match $result {
            Err(spelter_array::Error::$kind { .. }) => {}
            other => panic!("expected a {} error, found {other:?}", stringify!($kind)),
        }
    };
}
