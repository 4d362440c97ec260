//! Voodoo's basic example: one sum, steered onto threads or onto lanes by a control vector.
//!
//! `cargo run --release -p spelter --example voodoo`

use spelter::{Error, Lazy, constant};

fn sum<'a>(data: &Lazy<'a, Vec<f64>>, ids: &Lazy<'a, Vec<i64>>) -> Lazy<'a, f64> {
    let positions = ids.partition();
    let (values, ids) = data.zip(ids).collect().scatter(&positions).unzip();
    let partial_sums = values.fold_sum(&ids);
    partial_sums.sum()
}

fn main() -> Result<(), Error> {
    let numbers: Vec<f64> = (1..=1_000_000).map(f64::from).collect();
    let data = Lazy::from(&numbers);
    let batches = data.range() / constant(1024i64);
    let lanes = data.range() % constant(8i64);

    for (name, ids) in [("batches of 1024", batches), ("8 lanes", lanes)] {
        let total = sum(&data, &ids);
        let plan = total.explain()?;
        let (_, optimized) = plan.split_once("# After fusion").expect("plans are optimized");
        println!("In {name}, the sum is {}.\n# After fusion{optimized}", total.evaluate()?);

        assert_eq!(total.evaluate()?, 500_000_500_000.0);
        // No id, position or scattered copy is made: any of them would take megabytes.
        let (_, stats) = spelter::Settings::default().evaluate_measured(&total)?;
        assert!(stats.peak_bytes < 500_000, "{stats:?}");
    }
    Ok(())
}

#[test]
fn both_ways_give_the_sum() -> Result<(), Error> {
    main()
}
