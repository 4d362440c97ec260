//! Files as a user has them, read and written through the crate's two functions.

mod csv;
mod damage;
mod files;
mod json;
mod sets;
mod writing;

use std::fs;
use std::path::PathBuf;

use spelter::Settings;
use spelter_table::functions::display;
use spelter_table::{Result, Table, Value};
use tempfile::TempDir;

struct Folder(TempDir);

type Options<'a> = &'a [(&'a str, &'a str)];

fn owned(options: Options) -> Vec<(String, Value)> {
    options.iter().map(|(name, value)| (name.to_string(), Value::text(value))).collect()
}

impl Folder {
    fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    fn with(name: &str, contents: impl AsRef<[u8]>) -> Folder {
        let folder = Folder::new();
        folder.put(name, contents);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn source(
        &self,
        name: &str,
        options: Options,
    ) -> Result<std::sync::Arc<dyn spelter_table::source::Source>> {
        spelter_stores::open(None, &[self.path(name).display().to_string()], &owned(options))
    }

    fn open(&self, name: &str, options: Options) -> Result<Table> {
        self.source(name, options).map(Table::from_source)
    }

    fn write(&self, table: &Table, name: &str, options: Options) -> Result<u64> {
        spelter_stores::write(table, &self.path(name), None, &owned(options), &Settings::default())
    }

    /// As [`shown`], or else the error without this folder's path.
    fn read(&self, name: &str, options: Options) -> String {
        let shown = self.open(name, options).and_then(|table| shown(&table));
        shown.unwrap_or_else(|error| {
            error.message.replace(&format!("{}/", self.0.path().display()), "")
        })
    }
}

fn rows(table: &Table) -> Result<Vec<Vec<Value>>> {
    let batches = table.run(&Settings::default())?;
    let rows = batches.iter().flat_map(|batch| (0..batch.len()).map(move |row| (batch, row)));
    Ok(rows.map(|(batch, row)| batch.columns().iter().map(|it| it.get(row)).collect()).collect())
}

/// Each column as `name TYPE: first|second`, with `; ` between them.
fn shown(table: &Table) -> Result<String> {
    let rows = rows(table)?;
    let columns = table.fields().into_iter().enumerate().map(|(column, field)| {
        let cells: Vec<_> = rows.iter().map(|row| display(&row[column], &field.ty)).collect();
        format!("{} {}: {}", field.name, field.ty, cells.join("|"))
    });
    Ok(columns.collect::<Vec<_>>().join("; "))
}

#[track_caller]
fn assert_mentions(found: &str, expected: &str) {
    assert!(
        found.contains(expected),
        "expected {expected:?} in {:?}",
        found.get(..500).unwrap_or(found)
    );
}
