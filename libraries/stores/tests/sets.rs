//! Key-value sets from Rust. Python's tests have the rest, with other processes and with Redis.

use std::time::Duration;

use serde_json::json;
use spelter::{Cancel, Settings};
use spelter_stores::sets::{Domain, Progress, Terms};
use spelter_table::{Result, Table, Value, col, lit};

#[test]
fn a_producer_fills_in_the_values_of_a_consumers_keys() -> Result<()> {
    let (folder, settings) = (tempfile::tempdir().unwrap(), Settings::default());
    let domain = Domain::at(&format!("sets:{}", folder.path().display()))?;
    let keys = Table::from_list(vec![1i64, 2, 3])
        .select([col("value").alias("k"), lit(0i64).alias("value")])?;
    let set =
        domain.create("s", &keys, &Terms { keys: vec!["k".into()], lifetime: None }, &settings)?;
    let (producer, cancel) = (domain.register("scale")?, Cancel::default());
    let call = set.init("scale", json!({"by": 10}))?;
    assert!(producer.accept(Some(Duration::ZERO), &cancel)?.is_none());

    call.execute()?;
    let request = producer.accept(None, &cancel)?.expect("it has waited");
    let scaled = (col("k") * request.arguments["by"].as_i64().unwrap()).alias("value");
    request.set().put(&request.set().table()?.with_columns([scaled])?, &settings)?;
    assert_eq!(call.progress()?, Progress::Executing);
    request.notify_complete()?;
    drop(producer);

    assert_eq!(call.wait(None, &cancel)?, Progress::Complete);
    assert_eq!(set.delete_where(&col("value").lt(15), &settings)?, 1);
    let rows = Table::from_source(spelter_stores::open(None, &[set.address()], &[])?);
    assert_eq!(rows.select([col("value").sum()])?.item(&settings)?, Value::from(50));
    Ok(())
}
