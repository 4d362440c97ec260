//! Matrices from a caller's rows or entries, which may be in any order, repeat, or be wrong.
//!
//! Every index is checked here, so that no kernel has to. An error names the first bad entry.

use spelter::{Column, Element, Literal, Scalar, Settings};
use spelter_table::series::Series;

use crate::arrange::Entries;
use crate::{Compressed, Error, MAX_EXTENT, Monoid, Pattern, Result, Values};

impl Compressed {
    /// Compressed sparse rows: row `r` has the entries from `starts[r]` up to `starts[r + 1]`.
    /// Both are integers of any type. Entries at one place are summed, in order, by `duplicates`.
    pub fn from_rows(
        shape: (usize, usize),
        starts: impl Into<Column<'static>>,
        columns: impl Into<Column<'static>>,
        values: impl Into<Values>,
        duplicates: &Monoid,
        settings: &Settings,
    ) -> Result<Compressed> {
        check_shape(shape)?;
        let (starts, columns) = (integers(starts, "row starts")?, integers(columns, "columns")?);
        let (count, values) = (columns.len(), values.into());
        check_values(&values, count)?;
        let starts = checked_starts(&starts, shape.0, count, settings)?;
        if let Some(entry) = first_outside(&columns, shape.1, settings)? {
            let slice: &[i64] = starts.column().as_slice().expect("they are i64");
            let row = slice.partition_point(|&start| start <= entry as i64) - 1;
            return Err(outside(entry, (row as i64).into(), columns.column().get(entry), shape));
        }
        let columns = converted(&columns, Scalar::I32, settings)?;
        let values = values.simplified();
        if rises_in_each_row(&starts, &columns, settings)? {
            // SAFETY: all that it asks has just been checked.
            let pattern = unsafe { Pattern::new(shape.1, starts, columns, true) };
            return Compressed::new(pattern, values).summed_alone(duplicates);
        }
        // SAFETY: the starts were checked.
        let rows = unsafe { crate::arrange::entry_rows(&starts, settings) }?;
        // SAFETY: those rows are below the number of rows, and the columns were checked.
        unsafe {
            Entries { count, rows, columns, values }.arranged(shape, Some(duplicates), settings)
        }
    }

    /// Entry `i` is at `rows[i]`, `columns[i]`, which are integers of any type. Entries at one place
    /// are summed, in order, by `duplicates`; [`Monoid::ANY`] keeps the last.
    pub fn from_entries(
        shape: (usize, usize),
        rows: impl Into<Column<'static>>,
        columns: impl Into<Column<'static>>,
        values: impl Into<Values>,
        duplicates: &Monoid,
        settings: &Settings,
    ) -> Result<Compressed> {
        check_shape(shape)?;
        let (rows, columns) = (integers(rows, "rows")?, integers(columns, "columns")?);
        let (count, values) = (columns.len(), values.into());
        if rows.len() != count {
            let why = format!("there are {} row indices but {count} column indices", rows.len());
            return Err(Error::data(why));
        }
        check_values(&values, count)?;
        let bad_row = first_outside(&rows, shape.0, settings)?;
        let bad_column = first_outside(&columns, shape.1, settings)?;
        if let Some(entry) = bad_row.into_iter().chain(bad_column).min() {
            let [row, column] = [rows, columns].map(|it| it.column().get(entry));
            return Err(outside(entry, row, column, shape));
        }
        let entries = Entries { count, rows, columns, values: values.simplified() };
        // SAFETY: the rows and columns were checked.
        unsafe { entries.arranged(shape, Some(duplicates), settings) }
    }

    /// A matrix with no entries.
    pub fn empty(shape: (usize, usize), scalar: Scalar, settings: &Settings) -> Result<Compressed> {
        check_shape(shape)?;
        let starts = series!("0L").stored(shape.0 + 1, settings)?;
        let indices = Column::from(Vec::<i32>::new()).into();
        // SAFETY: every row is empty.
        let pattern = unsafe { Pattern::new(shape.1, starts, indices, true) };
        Ok(Compressed::new(pattern, Values::Same(Literal::from_bits(scalar, 0))))
    }

    /// The type that sums would have had, so that it does not depend on whether any entry repeats.
    fn summed_alone(self, duplicates: &Monoid) -> Result<Compressed> {
        Ok(self.with_values(self.values().cast(duplicates.at(self.scalar())?.scalar())))
    }
}

impl From<Column<'static>> for Values {
    fn from(column: Column<'static>) -> Values {
        Values::Stored(column.into())
    }
}

impl<T: Element> From<Vec<T>> for Values {
    fn from(values: Vec<T>) -> Values {
        Column::from(values).into()
    }
}

impl From<Literal> for Values {
    fn from(value: Literal) -> Values {
        Values::Same(value)
    }
}

pub(crate) fn check_shape((rows, columns): (usize, usize)) -> Result<()> {
    if rows.max(columns) > MAX_EXTENT {
        return Err(Error::query(format!(
            "a matrix has at most {MAX_EXTENT} rows and columns, but this one is {rows} x {columns}"
        )));
    }
    Ok(())
}

/// An empty list has no type worth the name.
pub(crate) fn integers(column: impl Into<Column<'static>>, what: &str) -> Result<Series> {
    match column.into() {
        column if column.scalar().is_integer() => Ok(column.into()),
        column if column.is_empty() => Ok(Column::from(Vec::<i64>::new()).into()),
        column => Err(Error::data(format!("{what} are integers, not {}", column.scalar()))),
    }
}

fn check_values(values: &Values, count: usize) -> Result<()> {
    match values {
        Values::Stored(stored) if stored.len() != count => {
            Err(Error::data(format!("there are {count} entries but {} values", stored.len())))
        }
        _ => Ok(()),
    }
}

fn converted(stored: &Series, to: Scalar, settings: &Settings) -> Result<Series> {
    if stored.column().scalar() == to {
        return Ok(stored.clone());
    }
    series!(format!("{to}(stored(i))"), stored).stored(stored.len(), settings)
}

fn checked_starts(
    starts: &Series,
    rows: usize,
    count: usize,
    settings: &Settings,
) -> Result<Series> {
    if starts.len() != rows + 1 {
        let (wanted, given) = (rows + 1, starts.len());
        return Err(Error::data(format!("{rows} rows need {wanted} row starts, not {given}")));
    }
    let start = |row| starts.column().get(row).as_integer();
    if (start(0), start(rows)) != (0, count as i128) {
        return Err(Error::data(format!(
            "row starts go from 0 to the number of entries, {count}, but these go from {} to {}",
            start(0),
            start(rows)
        )));
    }
    let wide = converted(starts, Scalar::I64, settings)?;
    match first_where(&series!("wide(i + 1L) < wide(i)", wide), rows, settings)? {
        Some(row) => Err(Error::data(format!(
            "row starts never fall, but row {row} starts at {} and ends at {}",
            start(row),
            start(row + 1)
        ))),
        None => Ok(wide),
    }
}

/// The first of `count` rows in which a formula is true.
pub(crate) fn first_where(
    test: &Series,
    count: usize,
    settings: &Settings,
) -> Result<Option<usize>> {
    let text = "result(for(rangeiter(0L, count, 1L), merger[i64, min], |b, n, i|
        merge(b, select(test(i), i, count))))";
    let first = code!(text, count, test).vector(settings)?.number() as usize;
    Ok((first < count).then_some(first))
}

/// The position of the first stored index that is negative, or not below `extent`.
pub(crate) fn first_outside(
    indices: &Series,
    extent: usize,
    settings: &Settings,
) -> Result<Option<usize>> {
    let test = series!("u64(indices(i)) >= u64(extent)", indices, extent);
    first_where(&test, indices.len(), settings)
}

fn outside(entry: usize, row: Literal, column: Literal, (rows, columns): (usize, usize)) -> Error {
    Error::data(format!(
        "entry {entry} is at row {row}, column {column}, outside a matrix of {rows} x {columns}"
    ))
}

/// Columns may fail to rise only where a row starts. Counting both needs no loop in a loop.
fn rises_in_each_row(starts: &Series, columns: &Series, settings: &Settings) -> Result<bool> {
    let text = "let falls = |p| i64(columns(p) <= columns(p - 1L));
        sum(map(rangeiter(1L, max(count, 1L), 1L), falls)) - sum(map(rangeiter(0L, rows, 1L), |r|
            if(starts(r) > 0L & starts(r) < starts(r + 1L), falls(starts(r)), 0L)))";
    let code = code!(text, starts, columns, count = columns.len(), rows = starts.len() - 1);
    Ok(code.vector(settings)?.number() == 0)
}
