//! A damaged file is an error that names it, or else gives values of its types. It never panics.

use std::fs;

use spelter_table::Value;

use crate::writing::mixed;
use crate::{Folder, Options, rows};

const KINDS: [(&str, Options); 7] = [
    ("t.parquet", &[]),
    ("t.parquet", &[("compression", "none"), ("row_group_size", "3")]),
    ("t.arrow", &[]),
    ("t.arrow", &[("compression", "zstd")]),
    ("t.csv", &[]),
    ("t.json", &[]),
    ("t.jsonl.gz", &[]),
];

/// Whether it could be read.
fn check(folder: &Folder, name: &str, damage: &str) -> bool {
    let outcome = folder.source(name, &[]).and_then(|source| {
        (0..source.fields().len()).for_each(|field| drop(source.statistics(field)));
        Ok((source.fields().to_vec(), rows(&spelter_table::Table::from_source(source))?))
    });
    match &outcome {
        Err(error) => assert!(error.message.contains(name), "{name}, {damage}: {error}"),
        Ok((fields, rows)) => {
            for (value, field) in rows.iter().flat_map(|row| row.iter().zip(fields)) {
                let is_broken = matches!(value, Value::Bytes(_)) && value.as_text().is_none();
                assert!(
                    !is_broken || field.ty != spelter_table::DataType::String,
                    "{name}, {damage}"
                );
            }
        }
    }
    outcome.is_ok()
}

/// `SPELTER_DAMAGE_SEEDS` asks for a longer search.
#[test]
fn cut_and_overwritten_files_never_crash() {
    let seeds = std::env::var("SPELTER_DAMAGE_SEEDS").map_or(150, |count| count.parse().unwrap());
    let folder = Folder::new();
    for (name, options) in KINDS {
        folder.write(&mixed(), name, options).unwrap();
        let whole = fs::read(folder.path(name)).unwrap();
        assert!(check(&folder, name, "whole"));
        for seed in 0..seeds {
            let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), whole.clone());
            let is_cut = seed % 10 == 0;
            bytes.truncate(if is_cut { random.usize(..whole.len() - 1) } else { whole.len() });
            for _ in (0..random.usize(1..=3)).filter(|_| !is_cut) {
                let (start, run) = (random.usize(..whole.len()), [1, 1, 4, 8][random.usize(..4)]);
                let value = [0, 0x7f, 0xff, random.u8(..), random.u8(..)][random.usize(..5)];
                bytes.iter_mut().skip(start).take(run).for_each(|byte| *byte = value);
            }
            folder.put(name, bytes);
            let is_read = check(&folder, name, &format!("seed {seed}"));
            assert!(!(is_cut && is_read) || name == "t.csv", "{name}, cut with seed {seed}");
        }
    }
}
