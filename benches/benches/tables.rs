//! The table library's Rust interface: loading, and queries on plain Arrow and on loaded tables.
//! Each query is built, planned, run and turned into Arrow within its time.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use spelter::Settings;
use spelter_table::{How, Result, Table, col, len};

const SIZES: [usize; 3] = [1_000, 100_000, 10_000_000];

type Query = fn(&Table, &Table) -> Result<Table>;

const QUERIES: [(&str, Query); 4] = [
    ("filter_sum", |sales, _| sales.filter(col("price").gt(0.5))?.select([col("price").sum()])),
    ("group_by_string", |sales, _| sales.group_by(["shop"])?.agg([col("price").mean(), len()])),
    ("join_sum", |sales, items| {
        sales.join(items, How::Inner.on(["item"]))?.select([(col("price") * col("tax")).sum()])
    }),
    ("top_k", |sales, _| sales.top_k(10, ["price"])),
];

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> Table {
    let batch = RecordBatch::try_from_iter(columns).expect("the columns are of one length");
    Table::from_arrow(batch.schema(), &[batch]).expect("the batch has its own schema")
}

/// Sales, and the items that they are of, which are a hundredth as many.
fn generate(rows: usize) -> [Table; 2] {
    let (mut rng, items) = (fastrand::Rng::with_seed(1), rows as i64 / 100);
    let item: Int64Array = (0..rows).map(|_| rng.i64(0..items)).collect();
    let shop = StringArray::from_iter_values((0..rows).map(|_| format!("shop {}", rng.u8(..100))));
    let price: Float64Array = (0..rows).map(|_| rng.f64()).collect();
    let tax: Float64Array = (0..items).map(|_| rng.f64()).collect();
    [
        table([("item", Arc::new(item)), ("shop", Arc::new(shop)), ("price", Arc::new(price))]),
        table([("item", Arc::new(Int64Array::from_iter_values(0..items))), ("tax", Arc::new(tax))]),
    ]
}

fn tables(criterion: &mut Criterion) {
    let settings = Settings::from_env().expect("the settings are valid");
    let mut group = criterion.benchmark_group("tables");
    for rows in SIZES {
        let arrow = generate(rows);
        group.bench_function(BenchmarkId::new("load", rows), |bencher| {
            bencher.iter(|| arrow[0].load(&settings).unwrap());
        });
        let loaded = arrow.each_ref().map(|table| table.load(&settings).unwrap());
        for (name, query) in QUERIES {
            for (form, [sales, items]) in [("arrow", &arrow), ("loaded", &loaded)] {
                group.bench_function(BenchmarkId::new(format!("{name}/{form}"), rows), |bencher| {
                    bencher.iter(|| query(sales, items).unwrap().to_arrow(&settings).unwrap());
                });
            }
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    targets = tables
}
criterion_main!(benches);
