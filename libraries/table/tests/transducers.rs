//! Transducers as a Rust user writes them, against plain loops.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use spelter::{Fragment, Settings};
use spelter_table::transducer::{Argument, Body, Kernel, Size};
use spelter_table::{DataType, Error, ErrorKind, How, Result, Table, Transducer, Value, col};

const X: &[(&str, DataType)] = &[("x", DataType::I64)];
const TOTAL: &[(&str, DataType)] = &[("total", DataType::I64)];

fn batch(columns: &[(&str, &[i64])]) -> RecordBatch {
    let array = |items: &[i64]| Arc::new(Int64Array::from(items.to_vec())) as ArrayRef;
    RecordBatch::try_from_iter(columns.iter().map(|(name, items)| (name, array(items)))).unwrap()
}

pub fn table(columns: &[(&str, &[i64])]) -> Table {
    let batch = batch(columns);
    Table::from_arrow(batch.schema(), &[batch]).unwrap()
}

pub fn columns(table: &Table, threads: usize) -> Result<Vec<Vec<i64>>> {
    let mut settings = Settings::default();
    settings.threads = threads;
    let mut all = vec![Vec::new(); table.columns().len()];
    for batch in table.to_arrow(&settings)? {
        for (items, column) in all.iter_mut().zip(batch.columns()) {
            items.extend(column.as_primitive::<Int64Type>().values());
        }
    }
    Ok(all)
}

fn kernel(inputs: &[(&str, DataType)], outputs: &[(&str, DataType)], text: &str) -> Transducer {
    Transducer::of_kernel(inputs, outputs, &Fragment::parse("kernel", text).unwrap()).unwrap()
}

/// Each total depends on the order of all rows before it.
fn running_kernel() -> Transducer {
    kernel(X, TOTAL, "|x: vec[i64]| scan(x, 0L, |total, x| {3L * total + x, {3L * total + x}})")
}

fn running_closure() -> Transducer {
    let made = Transducer::of_batches("running", X, TOTAL, |input, output| {
        let mut total = 0i64;
        for rows in input {
            let step = |x: &i64| {
                total = total.wrapping_mul(3).wrapping_add(*x);
                total
            };
            let rows = rows?;
            let totals = rows.column(0).as_primitive::<Int64Type>().values().iter().map(step);
            output.emit(&batch(&[("total", &totals.collect::<Vec<_>>())]))?;
        }
        Ok(())
    });
    made.unwrap().batch_rows(10_000)
}

#[test]
fn partitions_come_in_order_however_they_are_found() -> Result<()> {
    const MANY: i64 = 270_000;
    type Key = fn(i64, i64) -> i64;
    let (row, drawn): (Key, Key) = (|row, _| row, |_, drawn| drawn);
    let cases: [(i64, Key, Key); 8] = [
        (MANY, |_, drawn| drawn % 3, |_, drawn| drawn % 20_000 - 99),
        (300, |_, drawn| drawn % 7, drawn),
        (MANY, |row, _| row % 100, row),
        (MANY, |row, _| row / 5000, |row, _| row % 5000),
        (MANY, |_, drawn| drawn % 50, |row, drawn| (drawn ^ row) % 999),
        (MANY, |_, drawn| drawn % 300 * 1_000_003 - (1 << 25), row),
        (MANY, |row, drawn| if row == 5 { i64::MAX } else { drawn % 9 }, drawn),
        (MANY, |_, _| 4, drawn),
    ];
    for (at, (rows, key, time)) in cases.into_iter().enumerate() {
        let mut random = fastrand::Rng::with_seed(at as u64);
        let mut column =
            |of: Key| Vec::from_iter((0..rows).map(|row| of(row, random.i64(0..1 << 30))));
        let (k, t, x) = (column(key), column(time), column(drawn));
        let mut partitions = BTreeMap::<i64, Vec<usize>>::new();
        (0..k.len()).for_each(|row| partitions.entry(k[row]).or_default().push(row));
        let mut expected = vec![Vec::new(), Vec::new()];
        for (key, mut members) in partitions {
            members.sort_by_key(|&row| t[row]);
            members.iter().fold(0i64, |total, &row| {
                expected[0].push(key);
                expected[1].push(total.wrapping_mul(3).wrapping_add(x[row]));
                *expected[1].last().unwrap()
            });
        }
        let input = table(&[("k", &k), ("t", &t), ("x", &x)]);
        for (transducer, threads) in [(running_kernel(), 2 - at % 2), (running_closure(), 3)] {
            let totals = input.transduce(&transducer.call().partition_by(["k"]).order_by(["t"]))?;
            assert!(columns(&totals, threads)? == expected, "case {at}, {transducer:?}");
        }
    }
    Ok(())
}

#[test]
fn it_runs_once_on_no_rows_unless_it_has_keys() -> Result<()> {
    let (count, empty) = (kernel(X, TOTAL, "|x: vec[i64]| [{len(x)}]"), table(&[("x", &[])]));
    assert_eq!(columns(&empty.transduce(&count.call())?, 2)?, [[0]]);
    assert_eq!(columns(&empty.transduce(&count.call().partition_by(["x"]))?, 2)?, [[0; 0]; 2]);
    Ok(())
}

#[test]
fn a_kernel_takes_constants_nulls_and_strings() -> Result<()> {
    let series = kernel(&[], TOTAL, "|n: i64| map(rangeiter(0L, n, 1L), |i| {i * i})");
    let squares = series.call().constant("n", Value::Integer(4), DataType::I32).table()?;
    assert_eq!(columns(&squares, 1)?, [[0, 1, 4, 9]]);
    assert!(series.call().table().unwrap_err().message.contains("takes 1 constant"));

    let halves = table(&[("x", &[0, 2])]).select([(col("x") % col("x")).alias("x")])?;
    let refusal = columns(&halves.transduce(&running_kernel().call())?, 1).unwrap_err();
    assert_eq!(refusal.message, "`kernel` takes no nulls in `x`");
    let filled = kernel(X, TOTAL, "|x: vec[{i64, bool}]| map(x, |x| {if(x.$1, x.$0, -1L)})");
    assert_eq!(columns(&halves.transduce(&filled.call())?, 1)?, [[-1, 0]]);

    let (words, text) =
        (&[("x", DataType::String)], "|x: vec[i64], most: i64| map(x, |x| {min(x, most)})");
    let capped = Kernel::new(&Fragment::parse("capped", text)?, vec![Argument::Text("25".into())])?;
    let capped =
        Transducer::new("capped", words, words, move |_| Ok(Body::Kernels(vec![capped.clone()])))?;
    let input = table(&[("x", &[3, 100, 2])]).select([col("x").cast(DataType::String)])?;
    let numbers = input.transduce(&capped.call())?.select([col("x").cast(DataType::I64)])?;
    assert_eq!(columns(&numbers, 1)?, [[25, 100, 2]]);
    let wild = input.transduce(&kernel(words, words, "|x: vec[i64]| [{3L}]").call())?;
    assert!(columns(&wild, 1).unwrap_err().message.contains("no string's rank"));
    Ok(())
}

#[test]
fn a_kernel_of_the_wrong_shape_is_refused() {
    for (text, words) in [
        ("|x: vec[f64]| [{1L}]", "hold `x`, a BIGINT, in a vector of i64"),
        ("|x: vec[i64]| [{1.0}]", "hold `total`"),
        ("|x: vec[i64]| [{1L, 2L}]", "a field for each output"),
        ("|x: vec[i64]| x", "not a vector of structs"),
        ("|| [{1L}]", "a parameter for each input"),
    ] {
        let error = table(&[("x", &[1])]).transduce(&kernel(X, TOTAL, text).call()).unwrap_err();
        assert!(error.kind == ErrorKind::Query && error.message.contains(words), "{error}");
    }
}

#[test]
fn a_limit_stops_an_endless_source_through_a_stream() -> Result<()> {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let ones = Transducer::of_batches("ones", &[], X, |_, output| {
        loop {
            MADE.fetch_add(1, Relaxed);
            output.emit(&batch(&[("x", &[1])]))?;
        }
    })?;
    let totals = ones.call().table()?.transduce(&running_closure().call())?.head(3)?;
    assert_eq!(columns(&totals, 2)?, [[1, 4, 13]]);
    assert!(MADE.load(Relaxed) < 100);
    Ok(())
}

#[test]
fn errors_and_panics_reach_the_caller() -> Result<()> {
    let input = table(&[("x", &Vec::from_iter(0..50))]);
    let failing =
        Transducer::of_batches("failing", X, TOTAL, |_, _| Err(Error::caused_by(std::fmt::Error)))?;
    let panicking = Transducer::of_batches("panicking", X, TOTAL, |_, _| panic!("oh no"))?;
    let ignoring = Transducer::of_batches("ignoring", TOTAL, X, |input, _| Ok(_ = input.count()))?;
    for keys in [&[][..], &["x"]] {
        let run = |it: &Transducer| input.transduce(&it.call().partition_by(keys.iter().copied()));
        for table in [run(&failing)?, run(&failing)?.transduce(&ignoring.call())?] {
            assert!(columns(&table, 2).unwrap_err().cause.unwrap().is::<std::fmt::Error>());
        }
        assert_eq!(
            columns(&run(&panicking)?, 2).unwrap_err().message,
            "`panicking` panicked: oh no"
        );
    }
    Ok(())
}

#[test]
fn its_declared_size_reaches_the_estimate_of_a_join() -> Result<()> {
    let other = table(&[("total", &Vec::from_iter(0..1000))]);
    let sized = running_kernel().sized(Size { per_partition: 10.0, per_input_row: 2.0 })?;
    let totals = table(&[("x", &[1, 2, 3])]).transduce(&sized.call())?;
    let plan = totals.join(&other, How::Inner.on(["total"]))?.explain()?;
    assert!(plan.contains("Hash join on total = total  (~16 rows)"), "{plan}");
    Ok(())
}
