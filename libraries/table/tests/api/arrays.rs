//! Columns as arrays.

use spelter_array::{Array, numpy as np};
use spelter_table::plan::Operation;
use spelter_table::{Expr, Result, Table, col};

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
