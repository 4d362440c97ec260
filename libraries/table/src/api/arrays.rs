//! Columns as arrays. NumPy's rules stay in `spelter_array`: a function of arrays is traced, and
//! becomes a kernel of the query if it works row by row.
//!
//! What is evaluated here runs with the arrays' settings, through their host's runner.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter::{Literal, Settings};
use spelter_array::{Array, DType, numpy as np};

use super::array_terms::dtype_of;
use super::bind::{Binder, Context, kernel, rows};
use super::expr::{Kind, number_term, type_of};
use super::table::{fields_of, scan_as};
use super::verbs::listed;
use super::{Expr, IntoColumn, QueryRows, Table, UserMonoid, aggregates, meanings};
use crate::plan::FrameBound;
use crate::storage::{Batch, Resident, Vector};
use crate::term::{Column, Term};
use crate::{DataType, Error, Result, functions};

pub(super) type Lazy = Array<'static>;
pub(super) type Traced<T> = spelter_array::Result<T>;

/// A monoid's type settles in fewer rounds than this, or never.
const MAX_WIDENINGS: usize = 4;

pub(super) enum Work {
    /// `[args..]`
    Map(Box<Map>),
    ByPosition(Arc<Vector>),
    /// As that, for an array that is this term on the rows of a query.
    OfRows(Arc<QueryRows>, Term),
}

type Map = dyn Fn(&[Lazy]) -> Traced<Lazy> + Send + Sync;

impl From<spelter_array::Error> for Error {
    fn from(error: spelter_array::Error) -> Error {
        match error {
            spelter_array::Error::Engine(error) => (*error).into(),
            spelter_array::Error::Supplier(error) => {
                error.downcast().map_or_else(|other| Error::data(other.to_string()), |own| *own)
            }
            other => Error::query(other.to_string()),
        }
    }
}

pub(super) fn hosted<R: Send>(run: impl FnOnce(&Settings) -> Result<R> + Send) -> Result<R> {
    spelter_array::run_hosted(u64::MAX, run)?
}

impl Expr {
    /// A function of arrays that works element by element, with NumPy's rules. It is given arrays
    /// that stand for the arguments, and what it makes of them is fused into the query. If that cannot
    /// be, as when it looks values up in another array, it is called again on the evaluated columns.
    /// A null among the arguments gives null.
    pub fn map_arrays(
        args: impl IntoIterator<Item = impl IntoColumn>,
        function: impl Fn(&[Lazy]) -> Traced<Lazy> + Send + Sync + 'static,
    ) -> Expr {
        Expr::new(Kind::Array(Work::Map(Box::new(function))), listed(args))
    }

    /// Traces `function` now, for arguments of these types. Gives an expression for each of its
    /// results, or nothing if any of them cannot be fused.
    pub fn trace_arrays(
        args: &[Expr],
        types: &[DataType],
        function: impl FnOnce(&[Lazy]) -> Traced<Vec<Lazy>>,
    ) -> Result<Option<Vec<Expr>>> {
        let columns =
            args.iter().zip(types).map(|(arg, ty)| Column::new(arg.name(None), ty.clone()).term());
        let inputs = placeholders(&columns.collect::<Vec<_>>())?;
        let Ok(outputs) = function(&inputs) else { return Ok(None) };
        let fused = |output: &Lazy| {
            Ok(spelter_array::pointwise(&inputs, &storable(output)?)?.map(|(fragment, numbers)| {
                let numbers =
                    numbers.into_iter().map(|it| Expr::new(Kind::Bound(number_term(it)), []));
                Expr::kernel(&fragment, args.iter().cloned().chain(numbers))
            }))
        };
        outputs.iter().map(fused).collect()
    }

    /// An array of one axis, as a column for a table of as many rows. It is evaluated, unless it is
    /// computed row by row from that table's columns. One of no axes is a constant.
    pub fn from_array(array: &Lazy) -> Result<Expr> {
        if array.ndim() == 0 {
            return Ok(Expr::new(Kind::Bound(number_term(storable(array)?.item()?).typed()), []));
        }
        match Expr::from_rows(array)? {
            Some(expr) => Ok(expr),
            None => Ok(Expr::by_position(Arc::new(vector_of(array)?))),
        }
    }

    /// As [`Self::from_array`], but only for an array that is computed row by row from a query.
    pub fn from_rows(array: &Lazy) -> Result<Option<Expr>> {
        let behind = if array.ndim() == 1 { QueryRows::behind(&storable(array)?)? } else { None };
        Ok(behind.map(|(rows, mut terms)| {
            Expr::new(Kind::Array(Work::OfRows(rows, terms.remove(0))), [])
        }))
    }

    /// Whether it is [of the rows](Self::from_rows) of this table, and can be added with no run.
    pub fn is_of_rows(&self, table: &Table) -> bool {
        matches!(&self.0.kind, Kind::Array(Work::OfRows(rows, term)) if within_reach(rows, term, table).is_some())
    }

    /// A column for a table of as many rows, which is evaluated as the column is added to it.
    pub fn by_position(vector: Arc<Vector>) -> Expr {
        Expr::new(Kind::Array(Work::ByPosition(vector)), [])
    }

    /// Its values on its [home](Self::home), whose rows are counted now. Sums over the array, and
    /// slices of it, run within the query. Decimals become `float64`, and so does a column with
    /// nulls, which are then NaN.
    pub fn to_array(&self) -> Result<Lazy> {
        match self.home().filter(|_| self.is_lazy_as_array()) {
            Some(home) => Ok(home.to_arrays([self])?.remove(0)),
            None => self.to_stored_array(),
        }
    }

    /// Whether it has a value for each row of its home, and not just for some, or in another order.
    pub fn is_lazy_as_array(&self) -> bool {
        let inner = if let Kind::Alias(_) = self.0.kind { &self.0.args[0] } else { self };
        self.is_per_row()
            && self.home().is_some()
            && !matches!(inner.0.kind, Kind::Filtered | Kind::Sorted(_) | Kind::Unique)
    }

    /// As [`Self::to_array`], but it is evaluated now, with no copy if a column is stored as an array
    /// would be.
    pub fn to_stored_array(&self) -> Result<Lazy> {
        self.home().map_or_else(|| Table::unit().stored_array(self), |home| home.stored_array(self))
    }
}

impl Table {
    pub(super) fn stored_array(&self, expr: &Expr) -> Result<Lazy> {
        if expr.is_per_row() {
            hosted(|settings| self.fix_order(settings))?;
        }
        let table = self.select([expr])?;
        let [column] = table.plan().columns() else {
            return Err(Error::query("only one column can be an array"));
        };
        let (column, dtype) = (table.column(&column.name)?, dtype_of(&column.term())?);
        let table = table.select([column.cast(type_of(dtype.scalar())).alias("value")])?;
        let numbers = hosted(|settings| {
            let mut vector = table.whole(settings)?.columns()[0].clone();
            if vector.may_be_null() {
                let (stored, value) = (
                    Table::from_vectors(vec![("value".into(), (*vector).clone())])?,
                    super::col("value"),
                );
                if stored.select([value.null_count()])?.item(settings)?.as_integer() != Some(0) {
                    let floats = if dtype.is_float() { value } else { value.cast(DataType::F64) };
                    vector =
                        stored.select([floats.fill_null(f64::NAN)])?.whole(settings)?.columns()[0]
                            .clone();
                }
            }
            vector.to_column(settings)
        })?;
        let array = Array::over_column(numbers);
        Ok(if expr.is_per_row() { array } else { array.reshape(&[])? })
    }

    /// An [array](Expr::to_array) for each of these columns.
    pub fn to_arrays(
        &self,
        columns: impl IntoIterator<Item = impl IntoColumn>,
    ) -> Result<Vec<Lazy>> {
        let rows = QueryRows::of(self)?;
        let (arrays, len) = (rows.arrays(self, &listed(columns))?, rows.count()?);
        let counted = |array: Lazy| match array.open_axis() {
            Some(_) => Ok(array.with_rows(&rows.supplier(), len)?),
            None => Ok(array),
        };
        arrays.into_iter().map(counted).collect()
    }

    /// A lazy matrix, with a column for each of the table's.
    pub fn to_array(&self) -> Result<Lazy> {
        Ok(np::stack(&self.to_arrays(self.columns())?, 1)?)
    }
}

impl UserMonoid {
    /// `combine(earlier, later)` has an array for each field, works element by element and is
    /// associative. Its types are those that NumPy gives it for the columns and the identity.
    pub fn of_arrays(
        combine: impl Fn(&[Lazy], &[Lazy]) -> Traced<Vec<Lazy>> + Send + Sync + 'static,
        identity: &[Literal],
    ) -> UserMonoid {
        let units: Vec<DType> = identity.iter().map(|it| it.scalar().into()).collect();
        let traced = move |args: &[Term]| {
            let mut dtypes = args.iter().map(dtype_of).collect::<Result<Vec<_>>>()?;
            let mut others = units.clone();
            for _ in 0..MAX_WIDENINGS {
                dtypes
                    .iter_mut()
                    .zip(&others)
                    .for_each(|(own, other)| *own = np::promote_types(*own, *other));
                let [earlier, later] = [(); 2]
                    .map(|()| dtypes.iter().map(|it| Array::placeholder(*it)).collect::<Vec<_>>());
                let totals = combine(&earlier, &later)?;
                if totals.len() != dtypes.len() {
                    break;
                }
                others = totals.iter().map(Array::dtype).collect();
                if dtypes
                    .iter()
                    .zip(&others)
                    .all(|(own, other)| np::promote_types(*own, *other) == *own)
                {
                    let totals =
                        totals.iter().zip(&dtypes).map(|(total, dtype)| np::astype(total, *dtype));
                    let fragment = spelter_array::combining(
                        &earlier,
                        &later,
                        &totals.collect::<Traced<Vec<_>>>()?,
                    )?;
                    return fragment.ok_or_else(|| {
                        Error::query("a monoid's function can read only its two items and numbers")
                    });
                }
            }
            Err(Error::query("a monoid's function has to give an item like those that it takes"))
        };
        UserMonoid { combine: Arc::new(traced), identity: identity.to_vec(), commutes: false }
    }
}

/// A term on some rows as one on the columns of `table`, if that has those rows and can give it.
fn within_reach(rows: &QueryRows, term: &Term, table: &Table) -> Option<Term> {
    let own = rows.whole_table()?;
    if !own.has_rows_of(table.written()) {
        return None;
    }
    let columns = table.plan().columns();
    let made: FxHashMap<Term, Term> =
        columns.iter().map(|it| (table.on_origin(&it.term()), it.term())).collect();
    let term = term.replace(&mut |part| made.get(part).cloned());
    let is_within = term.columns().iter().all(|column| columns.contains(column));
    is_within.then_some(term)
}

impl Work {
    /// Whether it has a value for each row, with no arguments.
    pub fn is_column(&self) -> bool {
        !matches!(self, Work::Map(_))
    }

    pub fn bind(&self, binder: &mut Binder, args: Vec<Term>, context: &Context) -> Result<Term> {
        let function = match self {
            Work::ByPosition(vector) => return attached(binder, vector.clone()),
            Work::OfRows(rows, term) => {
                let own = within_reach(rows, term, &binder.table);
                return own.map_or_else(|| attached(binder, rows.vector(term)?), Ok);
            }
            Work::Map(function) => function,
        };
        let inputs = placeholders(&args)?;
        if let Ok(output) = function(&inputs)
            && let Some((fragment, numbers)) =
                spelter_array::pointwise(&inputs, &storable(&output)?)?
        {
            return kernel(
                &fragment,
                args.into_iter().chain(numbers.into_iter().map(number_term)).collect(),
            );
        }
        if context.is_grouped {
            // Its own error, if it has one, says more.
            function(
                &inputs.iter().map(|it| np::ones(&[0], it.dtype())).collect::<Traced<Vec<_>>>()?,
            )?;
            return Err(Error::query(
                "this function of aggregates cannot be fused; apply it in a step of its own",
            ));
        }
        let vector = evaluated(binder, &args, function)?;
        attached(binder, vector)
    }
}

/// Calls `function` on the rows that have no null argument.
fn evaluated(binder: &mut Binder, args: &[Term], function: &Map) -> Result<Arc<Vector>> {
    fix_rows(binder)?;
    let is_whole = Term::all(args.iter().map(|arg| arg.clone().is_null().negated()));
    let column = |term: Term| (Column::new("value", term.ty().clone()), term);
    let number =
        |arg: &Term| functions::cast(arg.clone(), &type_of(dtype_of(arg)?.scalar())).map(column);
    let numbers = args.iter().map(number).collect::<Result<_>>()?;
    let numbers = Table::from_plan(binder.rows().filter(is_whole.clone()).project(numbers));
    let (numbers, height) = hosted(|settings| {
        let batch = numbers.whole(settings)?;
        let numbers = batch.columns().iter().map(|vector| vector.to_column(settings));
        Ok((numbers.collect::<Result<Vec<_>>>()?, binder.table.height(settings)?))
    })?;
    let length = numbers.first().map_or(0, spelter::Column::len);
    let results =
        vector_of(&function(&numbers.into_iter().map(Array::over_column).collect::<Vec<_>>())?)?;
    if results.len() != length {
        return Err(Error::query(format!(
            "the function gave {} values for {length} rows",
            results.len()
        )));
    }
    if length as u64 == height {
        return Ok(Arc::new(results));
    }
    let mut counter = Binder::new(&Table::from_plan(binder.rows()));
    let so_far = rows(FrameBound::Unbounded, FrameBound::Current);
    let one = is_whole.choose(Term::integer(1), Term::null(DataType::I64));
    let count = counter.windows(&Context::default()).aggregate(
        aggregates::count,
        std::slice::from_ref(&one),
        &so_far,
    )?;
    let positions =
        Table::from_plan(counter.rows().project(vec![column(meanings::sql("-", [&count, &one])?)]));
    let positions = hosted(|settings| positions.whole(settings)?.columns()[0].flat(settings))?;
    Ok(Arc::new(Arc::new(results).take(&positions)))
}

fn fix_rows(binder: &Binder) -> Result<()> {
    if binder.outer.as_ref().is_some_and(|outer| !outer.is_empty()) {
        return Err(Error::query(
            "a nested comprehension cannot use an array, or a function that is not fused",
        ));
    }
    hosted(|settings| binder.table.fix_order(settings))
}

/// Has the binder's rows be those that its table has now, each with one more value.
fn attached(binder: &mut Binder, vector: Arc<Vector>) -> Result<Term> {
    fix_rows(binder)?;
    let batch = hosted(|settings| binder.table.whole(settings))?;
    if batch.len() != vector.len() {
        let (values, rows) = (vector.len(), batch.len());
        return Err(Error::query(format!(
            "an array of {values} values cannot be a column of {rows} rows"
        )));
    }
    let column = Column::new("array", vector.ty().clone());
    let columns = [binder.table.plan().columns(), std::slice::from_ref(&column)].concat();
    let batch = Batch::new(batch.len(), [batch.columns(), &[vector]].concat());
    binder.table =
        Table::from_plan(scan_as(Resident::from_batch(fields_of(&columns), batch), &columns));
    Ok(column.term())
}

fn placeholders(args: &[Term]) -> Result<Vec<Lazy>> {
    args.iter().map(|arg| dtype_of(arg).map(Array::placeholder)).collect()
}

/// No column is a `float16`.
pub(super) fn storable(array: &Lazy) -> Traced<Lazy> {
    if array.dtype() == DType::F16 { np::astype(array, DType::F32) } else { Ok(array.clone()) }
}

fn vector_of(array: &Lazy) -> Result<Vector> {
    if array.ndim() != 1 {
        return Err(Error::query(format!("an array of {} axes cannot be a column", array.ndim())));
    }
    let numbers = storable(array)?.to_column()?;
    Ok(Vector::from_column(type_of(numbers.scalar()), numbers))
}
