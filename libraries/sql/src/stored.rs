//! A table that rows can be added to. They wait until it is next read, so that a script of many
//! small inserts loads it once. An insert adds all of its rows or none.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;
use spelter::Settings;
use spelter_table::functions::display;
use spelter_table::storage::{Batch, Resident};
use spelter_table::term::Column;
use spelter_table::{DataType, Error, Interval, Result, Table, Value};

#[derive(Clone)]
pub(crate) struct Stored {
    table: Table,
    added: Vec<Batch>,
    /// The table with what was added.
    whole: OnceLock<Table>,
    /// One for each column.
    pub rules: Vec<Rule>,
    keys: Vec<Key>,
}

#[derive(Clone, Default)]
pub(crate) struct Rule {
    pub is_required: bool,
    /// An expression, as it was written.
    pub default: Option<String>,
}

/// Columns in which no two rows agree, unless they have a null.
#[derive(Clone)]
struct Key {
    columns: Vec<usize>,
    is_primary: bool,
    seen: FxHashSet<Vec<Value>>,
}

impl Stored {
    pub fn new(table: Table) -> Stored {
        let rules = vec![Rule::default(); table.plan().columns().len()];
        Stored { table, added: Vec::new(), whole: OnceLock::new(), rules, keys: Vec::new() }
    }

    /// Only for a table with no rows yet.
    pub fn add_key(&mut self, columns: Vec<usize>, is_primary: bool) {
        columns.iter().for_each(|column| self.rules[*column].is_required |= is_primary);
        self.keys.push(Key { columns, is_primary, seen: FxHashSet::default() });
    }

    pub fn columns(&self) -> &[Column] {
        self.table.plan().columns()
    }

    /// What `DESCRIBE` says of a column's `null`, `key` and `default`.
    pub fn notes(&self, column: usize) -> [Option<&str>; 3] {
        let keys = self.keys.iter().filter(|key| key.columns.contains(&column));
        let key = keys.map(|key| if key.is_primary { "PRI" } else { "UNI" }).min();
        let Rule { is_required, default } = &self.rules[column];
        [Some(if *is_required { "NO" } else { "YES" }), key, default.as_deref()]
    }

    pub fn table(&self, name: &str, settings: &Settings) -> Result<&Table> {
        if self.added.is_empty() {
            return Ok(&self.table);
        }
        if let Some(whole) = self.whole.get() {
            return Ok(whole);
        }
        let mut batches = self.table.run(settings)?;
        batches.extend_from_slice(&self.added);
        let loaded = Resident::loaded(self.table.fields(), batches, settings)?.named(name);
        Ok(self.whole.get_or_init(|| Table::from_source(Arc::new(loaded))))
    }

    /// The batches have its types.
    pub fn insert(&mut self, batches: Vec<Batch>) -> Result<()> {
        for (index, _) in self.rules.iter().enumerate().filter(|(_, rule)| rule.is_required) {
            let vectors = batches.iter().map(|batch| &batch.columns()[index]);
            let mut suspects = vectors.filter(|vector| vector.may_be_null());
            if suspects.any(|vector| (0..vector.len()).any(|row| vector.get(row).is_null())) {
                let name = &self.columns()[index].name;
                return Err(Error::fault(format!("the column `{name}` cannot be null")));
            }
        }
        let new_keys = self.keys.iter().map(|key| key.news(&batches, self.columns()));
        let new_keys = new_keys.collect::<Result<Vec<_>>>()?;
        self.keys.iter_mut().zip(new_keys).for_each(|(key, new)| key.seen.extend(new));
        if let Some(whole) = self.whole.take() {
            (self.table, self.added) = (whole, Vec::new());
        }
        self.added.extend(batches);
        Ok(())
    }
}

impl Key {
    fn news(&self, batches: &[Batch], columns: &[Column]) -> Result<FxHashSet<Vec<Value>>> {
        let mut news = FxHashSet::default();
        for (batch, row) in batches.iter().flat_map(|it| (0..it.len()).map(move |row| (it, row))) {
            let cells =
                self.columns.iter().map(|at| (&columns[*at], batch.columns()[*at].get(row)));
            let key: Vec<Value> =
                cells.clone().map(|(it, value)| canonical(value, &it.ty)).collect();
            if !key.contains(&Value::Null) && (self.seen.contains(&key) || !news.insert(key)) {
                let cells =
                    cells.map(|(it, value)| format!("{} = {}", it.name, display(&value, &it.ty)));
                let key = cells.collect::<Vec<_>>().join(", ");
                return Err(Error::fault(format!("two rows would have the key {key}")));
            }
        }
        Ok(news)
    }
}

/// The same bits for all values that SQL holds equal.
fn canonical(value: Value, ty: &DataType) -> Value {
    match value {
        Value::Float(float) => Value::Float(if float.is_nan() { f64::NAN } else { float + 0.0 }),
        Value::Integer(packed) if *ty == DataType::Interval => {
            let Interval { months, days, micros } = Interval::unpacked(packed);
            let days = i128::from(months) * 30 + i128::from(days);
            Value::Integer(days * i128::from(Interval::DAY_MICROS) + i128::from(micros))
        }
        value => value,
    }
}
