//! Wide tables as arrays and back: cell by cell, or in D4M's exploded schema, where each cell is a 1
//! in the column `name|value`. Nulls, NaN and empty strings are no cells.
//!
//! Strings are made once for each distinct value, not for each cell.

use std::sync::Arc;

use spelter::{Literal, Settings};
use spelter_table::series::Series;
use spelter_table::storage::{Ranked, SortedSet, Vector};
use spelter_table::{DataType, Expr, Table, Value, col, function, lit};

use super::build::{Triples, whole_keys};
use super::items::{cast, common_type, computed, joined, number_type, quoted, ranked_keys};
use super::{Assoc, Duplicates, Items, Keyed, Rules};
use crate::{Error, Operator, Result, Values};

/// A wide table has at most this many columns.
const MOST_COLUMNS: usize = 10_000;

/// A table that has been read: the keys of its rows, and its other columns.
struct Wide {
    rows: Ranked,
    names: Vec<String>,
    columns: Vec<Arc<Vector>>,
}

impl Wide {
    /// With no `key`, rows are numbered from 0.
    fn read(table: &Table, key: Option<&str>, settings: &Settings) -> Result<Wide> {
        key.map(|key| table.column(key)).transpose()?;
        let mut names: Vec<String> = table.columns().into_iter().map(String::from).collect();
        let batch = table.whole(settings)?;
        let mut columns = batch.columns().to_vec();
        let keys = match names.iter().position(|name| Some(&**name) == key) {
            Some(at) => (names.remove(at), columns.remove(at)).1,
            None => Arc::new(Vector::counting(batch.len(), settings)?),
        };
        if columns.is_empty() {
            return Err(Error::query("the table has no column other than its key"));
        }
        Ok(Wide { rows: whole_keys(&keys, 0, settings)?, names, columns })
    }

    /// The number of cells, and the row of each, column by column.
    fn cells(&self) -> (usize, Series) {
        let (rows, height) = (&self.rows.places, self.rows.places.len());
        (height * self.columns.len(), series!("rows(i % height)", rows, height))
    }
}

fn texts<'a>(texts: impl Iterator<Item = &'a str>) -> Arc<Vector> {
    Arc::new(Vector::from_values(DataType::String, &texts.map(Value::text).collect::<Vec<_>>()))
}

fn as_text(name: &str) -> Expr {
    col(name).cast(DataType::String)
}

/// An exploded key is split at its first separator, so a name may have none.
fn expect_apart(name: &str, separator: &str) -> Result<()> {
    if separator.is_empty() {
        return Err(Error::query("the separator cannot be empty"));
    }
    if format!("{name}{separator}").find(separator) != Some(name.len()) {
        return Err(Error::query(format!(
            "the separator `{separator}` is in the column name `{name}`"
        )));
    }
    Ok(())
}

impl Assoc {
    /// An entry for each cell of a table, under its column's name and its row's `key`. If the columns
    /// have no type in common, all become strings.
    pub fn from_wide(
        table: &Table,
        key: Option<&str>,
        rules: &Rules,
        settings: &Settings,
    ) -> Result<Assoc> {
        let wide = Wide::read(table, key, settings)?;
        let held = |it: &Arc<Vector>| match it.ty() {
            DataType::Null => DataType::Null,
            ty => number_type(ty).unwrap_or(ty.clone()),
        };
        let common = wide
            .columns
            .iter()
            .try_fold(DataType::Null, |ty, it| common_type(&ty, &held(it), "values"));
        let ty = common.unwrap_or(DataType::String);
        let convert = |column: &Arc<Vector>| match (column.ty(), &ty) {
            (DataType::Float(_), DataType::String) => computed(
                &[column],
                col("a").fill_nan(Expr::null()).cast(DataType::String),
                settings,
            ),
            _ => cast(column, &ty, settings),
        };
        let values = joined(wide.columns.iter().map(convert).collect::<Result<_>>()?, settings)?;
        let names = SortedSet::rank(&texts(wide.names.iter().map(|it| &**it)), settings)?;
        let columns =
            series!("names(i / height)", names = names.places, height = wide.rows.places.len());
        let ((count, rows), keys) = (wide.cells(), [wide.rows.set, names.set]);
        let triples = Triples::new(count, keys, [rows, columns], &values.into(), settings)?;
        triples.keyed(rules, settings).map(Assoc::from)
    }

    /// A 1 for each cell of a table, in its row's `key` and the column `name|value`, where `|` is the
    /// separator.
    pub fn exploded(
        table: &Table,
        key: Option<&str>,
        separator: &str,
        settings: &Settings,
    ) -> Result<Assoc> {
        let wide = Wide::read(table, key, settings)?;
        let (mut labels, mut codes, mut before) = (Vec::new(), Vec::new(), 0);
        for (name, column) in wide.names.iter().zip(&wide.columns) {
            expect_apart(name, separator)?;
            let is_ranked = SortedSet::can_hold(column.ty());
            let column =
                if is_ranked { column } else { &cast(column, &DataType::String, settings)? };
            let Ranked { set, places, present } = SortedSet::rank(column, settings)?;
            let is_blank = !set.is_empty() && set.vector().get(0).as_text() == Some("");
            let text = "select(present(i) & places(i) >= least, places(i) + before, -1L)";
            let own = series!(text, present, places, before, least = usize::from(is_blank));
            let own = own.stored(column.len(), settings)?.column().clone();
            codes.push(Arc::new(Vector::from_column(DataType::I64, own)));
            labels.push(computed(
                &[set.vector()],
                lit(&*format!("{name}{separator}")) + as_text("a"),
                settings,
            )?);
            before += set.len();
        }
        let labels = SortedSet::rank(&joined(labels, settings)?, settings)?;
        let codes = Series::from(joined(codes, settings)?.to_column(settings)?);
        let (count, rows) = wide.cells();
        let triples = Triples {
            count,
            keys: [wide.rows.set, labels.set],
            places: [rows, series!("places(codes(i))", places = labels.places, codes)],
            values: Values::Same(Literal::from(1i64)),
            labels: None,
            present: Some(series!("codes(i) >= 0L", codes)),
        };
        let rules = Rules { duplicates: Duplicates::Fold(Operator::FIRST), keeps_zeros: false };
        triples.keyed(&rules, settings).map(Assoc::from)
    }

    /// A 1 for each entry, in its row and the column `column|value`. It is D4M's `val2col`.
    pub fn explode(&self, separator: &str, settings: &Settings) -> Result<Assoc> {
        let own = self.tight(settings)?;
        expect_apart("", separator)?;
        let names = cast(own.keys[1].vector(), &DataType::String, settings)?;
        (0..names.len())
            .try_for_each(|at| expect_apart(names.get(at).as_text().unwrap_or(""), separator))?;
        let [rows, columns, values] = own.triples(settings)?;
        let keys =
            computed(&[&columns, &values], as_text("a") + separator + as_text("b"), settings)?;
        Assoc::new(rows, keys, 1, &Rules::default(), settings)
    }

    /// The reverse: each column key is split at its first separator, into a key and a string value.
    /// It is D4M's `col2type`.
    pub fn implode(
        &self,
        separator: &str,
        duplicates: &Duplicates,
        settings: &Settings,
    ) -> Result<Assoc> {
        expect_apart("", separator)?;
        let own = self.tight(settings)?;
        let keys = &cast(own.keys[1].vector(), &DataType::String, settings)?;
        let at = function("strpos", [col("a"), lit(separator)]);
        let found =
            Series::from(computed(&[keys], at.cast(DataType::I64), settings)?.to_column(settings)?);
        if let Some(odd) =
            crate::build::first_where(&series!("found(i) == 0L", found), keys.len(), settings)?
        {
            return Err(Error::data(format!(
                "the column key {} has no `{separator}`",
                quoted(keys, odd)
            )));
        }
        let rest = &at + separator.chars().count() as i64;
        let names = ranked_keys(
            &computed(&[keys], function("left", [col("a"), &at - 1]), settings)?,
            settings,
        )?;
        let values = computed(&[keys], function("substring", [col("a"), rest]), settings)?;
        let [rows, columns, _] = own.matrix.to_entries(settings)?.map(Series::from);
        let values = Items::from(values.at(&columns, settings)?);
        let places = [rows, series!("names(columns(i))", names = names.places, columns)];
        let triples = Triples::new(
            columns.len(),
            [own.keys[0].clone(), names.set],
            places,
            &values,
            settings,
        )?;
        triples
            .keyed(&Rules { duplicates: duplicates.clone(), keeps_zeros: false }, settings)
            .map(Assoc::from)
    }

    /// A column named `key` with the row keys, and one for each column key, with nulls for no entry.
    pub fn to_wide(&self, key: &str, settings: &Settings) -> Result<Table> {
        let own = self.tight(settings)?;
        let (height, width) = own.matrix.shape();
        if width > MOST_COLUMNS {
            let why = format!(
                "{width} columns are over the limit of {MOST_COLUMNS}; take triples instead"
            );
            return Err(Error::query(why));
        }
        let names = cast(own.keys[1].vector(), &DataType::String, settings)?;
        let name = |at| Arc::<str>::from(names.get(at).as_text().unwrap_or_default());
        if (0..width).any(|at| *name(at) == *key) {
            return Err(Error::query(format!(
                "a column is named `{key}`; give the row keys another name"
            )));
        }
        let (places, values) = own.places_by_column(settings)?;
        let cells = values.at(&places, settings)?;
        let columns = (0..width).map(|at| (name(at), cells.slice(at * height, height)));
        let keys = (key.into(), Vector::clone(own.keys[0].vector()));
        Table::from_vectors([keys].into_iter().chain(columns).collect())
    }
}

impl Keyed {
    /// For every cell, column by column, the position of its value or else -1; and the values.
    fn places_by_column(&self, settings: &Settings) -> Result<(Series, Arc<Vector>)> {
        let (height, width) = self.matrix.shape();
        let [rows, columns, entries] = self.matrix.to_entries(settings)?;
        let (rows, columns) = (Series::from(rows), Series::from(columns));
        let cells = series!("columns(i) * height + rows(i)", rows, columns, height)
            .stored(rows.len(), settings)?;
        // SAFETY: entries are at different places within the shape.
        let places = unsafe {
            series!("-1L").patched(
                spelter::Scalar::I64,
                height * width,
                (&cells, &series!("i")),
                settings,
            )
        }?;
        Ok((places, Arc::new(self.values(entries, settings)?)))
    }
}
