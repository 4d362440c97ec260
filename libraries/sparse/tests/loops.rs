//! Matrices and vectors as the state of a loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spelter::{Failure, Loop, Scalar, Settings, Unsettled};
use spelter_sparse::{Compressed, Matrix, Monoid, Operator, Semiring, Vector};

#[test]
fn shortest_paths_settle_and_a_negative_cycle_does_not() -> Result<(), Failure> {
    let settings = Settings::default();
    let distances = |back: f64| -> Result<Vector, Failure> {
        let (rows, columns, lengths) =
            (vec![0, 0, 1, 2], vec![1, 2, 2, 0], vec![5.0, 9.0, 2.0, back]);
        let roads = Matrix::from(Compressed::from_entries(
            (3, 3),
            rows,
            columns,
            lengths,
            &Monoid::MIN,
            &settings,
        )?);
        let step =
            |it: &Vector| Ok(it.union(&it.times(&roads, &Semiring::MIN_PLUS)?, &Operator::MIN)?);
        Loop::default().limit(50).run(
            vec![0.0, f64::INFINITY, f64::INFINITY].into(),
            step,
            &settings,
        )
    };
    assert_eq!(
        distances(1.0)?.to_dense(0.0.into(), &settings)?.as_slice(),
        Some(&[0.0, 5.0, 7.0][..])
    );
    assert!(distances(-8.0).is_err_and(|error| error.is::<Unsettled>()));
    Ok(())
}

#[test]
fn what_reads_no_state_is_computed_once() -> Result<(), Failure> {
    let (settings, runs) = (Settings::default(), Arc::new(AtomicUsize::new(0)));
    let counted = runs.clone();
    let source = Matrix::deferred("swap", (2, 2), Scalar::I64, move |settings| {
        counted.fetch_add(1, Relaxed);
        Compressed::from_entries(
            (2, 2),
            vec![0, 1],
            vec![1, 0],
            vec![1i64, 3],
            &Monoid::PLUS,
            settings,
        )
    })?;
    let mut squares = Vec::new();
    let step = |it: &Vector| {
        squares.push(source.product(&source, &Semiring::PLUS_TIMES)?);
        Ok(squares[squares.len() - 1].times(it, &Semiring::PLUS_TIMES)?)
    };
    let last = Loop::default().at_most(4).run(vec![1i64, 2].into(), step, &settings)?;
    assert_eq!(last.to_dense(0i64.into(), &settings)?.as_slice(), Some(&[81i64, 162][..]));
    let patterns = squares.iter().map(|it| Ok(it.compressed(&settings)?.pattern().clone()));
    let patterns = patterns.collect::<Result<Vec<_>, Failure>>()?;
    assert!(patterns.iter().all(|it| Arc::ptr_eq(it, &patterns[0])) && runs.load(Relaxed) == 1);
    Ok(())
}
