//! Columns as arrays.

use std::cell::RefCell;

use spelter_array::{Array, evaluate, numpy as np, s};
use spelter_table::execute::{Ran, replace_observer};
use spelter_table::plan::Operation;
use spelter_table::{Expr, How, Result, Table, col};

use super::{integers, lines, table};

#[test]
fn equal_graphs_give_one_kernel_whatever_their_numbers() -> Result<()> {
    let t = table([("x", integers([Some(3), None, Some(8)]))]);
    let scaled = |by: f64| {
        t.select([Expr::map_arrays(["x"], move |x| {
            let root = np::SQRT.call(&[(&np::ADD.call(&[(&x[0]).into(), 1.into()])?).into()])?;
            np::MULTIPLY.call(&[(&root).into(), by.into()])
        })])
    };
    let kernel = |table: &Table| match table.plan().operation() {
        Operation::Project(terms) => terms[0].1.op().clone(),
        other => panic!("{other:?} is no projection"),
    };
    assert_eq!(lines(&scaled(0.5)?), ["1.0", "NULL", "1.5"]);
    assert_eq!(kernel(&scaled(0.5)?), kernel(&scaled(7.0)?));
    Ok(())
}

#[test]
fn a_column_is_an_array_with_no_copy_and_an_array_is_a_column() -> Result<()> {
    let values = integers(0..1000);
    let t = table([("x", values.clone())]);
    let array = t.column("x")?.to_array()?;
    assert_eq!(array.stored()?.address, values.to_data().buffers()[0].as_ptr().addr());
    let backwards = Array::from_vec((0..1000i64).rev().collect(), &[1000])?;
    let sums = t.select([col("x") + Expr::from_array(&backwards)?])?;
    assert_eq!(lines(&sums), ["999"; 1000]);
    assert!(t.head(3)?.select([Expr::from_array(&backwards)?]).is_err());
    Ok(())
}

/// The result of `work`, and the rows that each of its queries gave.
fn with_queries<R>(work: impl FnOnce() -> R) -> (R, Vec<u64>) {
    thread_local! {
        static ROWS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
    }
    replace_observer(Some(|ran: &Ran| ROWS.with_borrow_mut(|rows| rows.push(ran.rows))));
    let result = work();
    replace_observer(None);
    (result, ROWS.take())
}

#[test]
fn sums_slices_and_masks_of_arrays_run_within_the_query() -> Result<()> {
    let facts = table([("k", integers((0..1000).map(|it| it % 10))), ("x", integers(0..1000))]);
    let keys = table([("k", integers(0..5)), ("y", integers([3, 1, 4, 1, 5]))]);
    let rows = || (0..1000).filter(|x| x % 10 < 5).map(|x| [x, [3, 1, 4, 1, 5][x as usize % 10]]);
    let x = facts.join(&keys, How::Inner.on(["k"]))?.select(["x", "y"])?.to_array()?;
    assert_eq!(x.shape()?, [500, 2]);

    let (gram, greatest) = (x.t().matmul(&x).array()?, x.max(0).array()?);
    assert_eq!(with_queries(|| evaluate(&[&gram, &greatest]).unwrap()).1, [1]);
    let sum = |i: usize, j: usize| rows().map(|row| row[i] * row[j]).sum::<i64>();
    assert_eq!(gram.to_vec::<i64>()?, [sum(0, 0), sum(0, 1), sum(1, 0), sum(1, 1)]);
    assert_eq!(greatest.to_vec::<i64>()?, [994, 5]);

    let (head, queries) = with_queries(|| x.at(s![2..6]).to_vec::<i64>());
    assert_eq!((&head?[..], queries), (&x.to_vec::<i64>()?[4..12], vec![6, 4]));

    let x = facts.filter(col("k").eq(3))?.column("x")?.to_array()?;
    let (large, queries) = with_queries(|| x.at(s![&x.gt(975).array()?]).to_vec::<i64>());
    assert_eq!((large?, queries), (vec![983, 993], vec![2]));
    Ok(())
}

#[test]
fn a_lazy_array_is_a_table_that_computes_only_what_is_read() -> Result<()> {
    let huge = (&Array::iota(1 << 36)? * 3).array()?;
    assert_eq!(lines(&Table::from_array(&huge)?.head(2)?), ["0", "3"]);
    let last = Table::from_cells(&huge)?.filter(col("i").ge((1i64 << 36) - 1))?;
    assert_eq!(lines(&last), [format!("{} {}", (1i64 << 36) - 1, (3i64 << 36) - 3)]);

    let matrix = (&Array::iota(4)?.reshape(&[2, 2])? + 1).array()?;
    assert_eq!(lines(&Table::from_array(&matrix)?.select(["column_1"])?), ["2", "4"]);
    assert_eq!(lines(&Table::from_cells(&matrix)?), ["0 0 1", "0 1 2", "1 0 3", "1 1 4"]);
    assert!(Table::from_arrays([("a", huge), ("b", Array::iota(3)?)]).is_err());
    Ok(())
}
