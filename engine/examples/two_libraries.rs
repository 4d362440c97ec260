//! Two small libraries that know nothing of each other. Their calls end up in one loop.
//!
//! `cargo run --release -p spelter --example two_libraries`

use spelter::{Error, Lazy};

mod geometry {
    use spelter::Lazy;

    pub struct Points<'a> {
        pub x: Lazy<'a, Vec<f64>>,
        pub y: Lazy<'a, Vec<f64>>,
    }

    impl<'a> Points<'a> {
        pub fn rotated(&self, angle: f64) -> Points<'a> {
            let (sine, cosine) = angle.sin_cos();
            Points { x: &self.x * cosine - &self.y * sine, y: &self.x * sine + &self.y * cosine }
        }

        pub fn above_axis(&self) -> Points<'a> {
            let above = self.y.gt(0.0);
            Points { x: self.x.mask(&above), y: self.y.mask(&above) }
        }

        pub fn distances_to(&self, x: f64, y: f64) -> Lazy<'a, Vec<f64>> {
            let (across, up) = (&self.x - x, &self.y - y);
            (&across * &across + &up * &up).sqrt()
        }
    }
}

mod statistics {
    use spelter::Lazy;

    pub fn mean<'a>(values: &Lazy<'a, Vec<f64>>) -> Lazy<'a, f64> {
        values.sum() / values.len().cast::<f64>()
    }

    pub fn spread<'a>(values: &Lazy<'a, Vec<f64>>) -> Lazy<'a, f64> {
        values.max() - values.min()
    }
}

fn main() -> Result<(), Error> {
    let (x, y): (Vec<f64>, Vec<f64>) = (0..1_000_000).map(|step| f64::from(step).sin_cos()).unzip();
    let circle = geometry::Points { x: Lazy::from(&x), y: Lazy::from(&y) };
    let distances = circle.rotated(0.5).above_axis().distances_to(1.0, 0.0);
    let summary = (statistics::mean(&distances), statistics::spread(&distances));

    let plan = spelter::explain(summary.clone())?;
    let (mean, spread) = spelter::evaluate(summary)?;
    println!("{plan}\nmean distance {mean:.4}, spread {spread:.4}");

    assert!(plan.contains("After fusion: 1 loop\n"));
    // The mean chord of a unit circle is 4 / pi.
    assert!((mean - 4.0 / std::f64::consts::PI).abs() < 1e-3 && (spread - 2.0).abs() < 1e-3);
    Ok(())
}

#[test]
fn the_calls_fuse() -> Result<(), Error> {
    main()
}
