//! The benchmark workloads, each as lazy handles, as one Rust loop, and as one pass per operation.
//! Those that group or sort are text [`programs`] instead.

mod bridge;
pub mod by_hand;
mod constants;
pub mod lazy;
pub mod programs;
pub mod unfused;

use spelter::Column;

/// A workload's inputs, in the order that `peers/` gives them.
pub type Inputs<'a> = &'a [Column<'a>];

pub const WORKLOADS: [&str; 8] = [
    "black_scholes",
    "haversine",
    "mandelbrot",
    "polynomial",
    "filter_sum",
    "filter_compact",
    "histogram",
    "q06",
];

pub const BLACK_SCHOLES: &str = include_str!("../programs/black_scholes.weld");

/// The first `N` inputs, which are doubles.
fn doubles<const N: usize>(inputs: Inputs<'_>) -> [&[f64]; N] {
    std::array::from_fn(|at| inputs[at].as_slice().expect("the input is f64"))
}

/// Seeded inputs with the distributions of `peers/`.
pub fn generate(workload: &str, rows: usize) -> Vec<Column<'static>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut column =
        |value: &dyn Fn(f64) -> f64| (0..rows).map(|_| value(random.f64())).collect::<Vec<_>>();
    let mut uniform = |ranges: &[(f64, f64)]| {
        ranges.iter().map(|(low, high)| column(&|unit| low + unit * (high - low)).into()).collect()
    };
    match workload {
        "black_scholes" => uniform(&[(5.0, 30.0), (1.0, 100.0), (0.25, 10.0)]),
        "haversine" => uniform(&[(-90.0, 90.0), (-180.0, 180.0)]),
        "polynomial" => uniform(&[(0.0, 1.0); 4]),
        "mandelbrot" => {
            let side = (rows - 1).isqrt() + 1;
            let axis =
                |at: usize, low: f64, high: f64| low + (high - low) * at as f64 / (side - 1) as f64;
            let points =
                (0..rows).map(|at| (axis(at % side, -2.0, 0.6), axis(at / side, -1.2, 1.2)));
            let (re, im): (Vec<_>, Vec<_>) = points.unzip();
            vec![re.into(), im.into()]
        }
        "q06" => {
            let shipped: Vec<_> =
                column(&|unit| 8036.0 + unit * 2526.0).iter().map(|&day| day as i32).collect();
            let quantity = column(&|unit| (1.0 + unit * 50.0).floor());
            let (price, discount) =
                (column(&|unit| 900.0 + unit * 1e5), column(&|unit| (unit * 11.0).floor() / 100.0));
            vec![shipped.into(), quantity.into(), price.into(), discount.into()]
        }
        _ => uniform(&[(0.0, 1.0)]),
    }
}

/// The columns of a result, in whatever holds them.
pub trait Answer {
    fn columns(&self) -> Vec<Column<'_>>;
}

impl<T: spelter::Element, V: std::ops::Deref<Target = [T]>> Answer for Vec<V> {
    fn columns(&self) -> Vec<Column<'_>> {
        self.iter().map(|values| Column::from(&**values)).collect()
    }
}

#[test]
fn every_version_of_a_workload_gives_one_answer() {
    let numbers = |columns: Vec<Column>| -> Vec<f64> {
        let rows = columns.iter().flat_map(|column| (0..column.len()).map(|row| column.get(row)));
        rows.map(|number| number.cast(spelter::Scalar::F64).as_float()).collect()
    };
    for workload in WORKLOADS {
        let inputs = generate(workload, 50_001);
        let expected = numbers(unfused::run(workload, &inputs).columns());
        let lazy =
            numbers(lazy::run(workload, &inputs, &spelter::Settings::default()).unwrap().columns());
        let mut versions = vec![lazy, numbers(by_hand::Runner::new(2).run(workload, &inputs))];
        if workload == "black_scholes" {
            let program =
                spelter::Program::compile(workload, BLACK_SCHOLES, &spelter::Settings::default())
                    .unwrap();
            let prices = program
                .run(&inputs.iter().cloned().map(Into::into).collect::<Vec<_>>())
                .unwrap()
                .to_datum();
            let number = |datum: &spelter::Datum| {
                if let spelter::Datum::Scalar(price) = datum { price.as_float() } else { f64::NAN }
            };
            versions
                .push(prices.parts().iter().flat_map(spelter::Datum::parts).map(number).collect());
        }
        for found in versions {
            assert_eq!(found.len(), expected.len(), "{workload}");
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-11 + 1e-9 * b.abs()),
                "{workload}"
            );
        }
    }
}
