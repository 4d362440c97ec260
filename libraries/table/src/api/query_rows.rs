//! A query's rows as the first axis of lazy arrays. What the arrays ask for becomes a query in turn:
//! their sums are its aggregates, their slices its limits, and their masks its filters.
//!
//! Sums need no order. Whatever does need one gets that which the table would [fix](Table::fix_order).

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Literal, MergeOp, Settings};
use spelter_array::{Array, Formula, OPEN, Part, Request, Supplier, Total};

use super::array_terms::{self, terms_of};
use super::arrays::{Lazy, Traced, hosted};
use super::{Expr, Table};
use crate::functions::{self, Modifiers};
use crate::plan::{Operation, Plan};
use crate::term::{Column, Op, Term};
use crate::{DataType, Error, ErrorKind, Result, Value};

/// After this many runs for the same arrays, the columns that those read are kept. A file is read
/// again only once.
const RUNS_BEFORE_KEEPING: u32 = 4;
/// They are kept if that takes at most this share of the memory limit, and this much.
const KEPT_SHARE: u64 = 4;
const MAX_KEPT_BYTES: u64 = 4 << 30;

/// The rows of a table, or some of them. It lives as long as arrays of them do.
pub struct QueryRows {
    table: Table,
    narrowed: Option<(Arc<QueryRows>, Narrowing)>,
    len: Arc<OnceLock<usize>>,
    state: Mutex<State>,
}

#[derive(Clone, PartialEq)]
enum Narrowing {
    Where(Term),
    Slice { offset: u64, count: Option<u64> },
}

/// Which rows have to be in the one order that all results share.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ordered {
    None,
    /// The others may be left out.
    First(u64),
    All,
}

#[derive(Default)]
struct State {
    /// The columns of the table that arrays have been made from.
    read: Vec<Column>,
    runs: u32,
    /// A scan of some of those, and whether it is in the rows' one order.
    kept: Option<(Plan, bool)>,
}

impl Narrowing {
    /// What its input needs, for its own rows to be as ordered as this.
    fn needs(&self, ordered: Ordered) -> Ordered {
        match *self {
            Narrowing::Slice { offset, count: Some(count) } => {
                Ordered::First(offset.saturating_add(count))
            }
            Narrowing::Where(_) if ordered == Ordered::None => ordered,
            _ => Ordered::All,
        }
    }

    fn apply(&self, plan: Plan) -> Plan {
        match *self {
            Narrowing::Where(ref condition) => plan.filter(condition.clone()),
            Narrowing::Slice { offset, count } => {
                Plan::new(Operation::Limit { offset, count }, [plan])
            }
        }
    }
}

fn add_columns<'t>(columns: &mut Vec<Column>, more: impl IntoIterator<Item = &'t Column>) {
    for column in more {
        if !columns.contains(column) {
            columns.push(column.clone());
        }
    }
}

impl QueryRows {
    /// If two runs of the table could give different rows, it is run now and keeps them.
    pub fn of(table: &Table) -> Result<Arc<QueryRows>> {
        let table = table.origin();
        if !table.is_repeatable() {
            hosted(|settings| table.fix_order(settings))?;
        }
        let mut known = table.learnt().rows.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = known.upgrade().unwrap_or_else(|| QueryRows::new(table, None));
        *known = Arc::downgrade(&rows);
        Ok(rows)
    }

    fn new(table: &Table, narrowed: Option<(Arc<QueryRows>, Narrowing)>) -> Arc<QueryRows> {
        let len = if narrowed.is_none() { table.lasting_height() } else { Arc::default() };
        Arc::new(QueryRows { table: table.clone(), narrowed, len, state: Mutex::default() })
    }

    /// Those of an array's first axis and a term for each element of a row, if it is computed row by
    /// row from one query.
    pub(super) fn behind(array: &Lazy) -> Result<Option<(Arc<QueryRows>, Vec<Term>)>> {
        let Some((supplier, request)) = array.as_formulas()? else { return Ok(None) };
        let rows = (supplier as Arc<dyn Any + Send + Sync>).downcast::<QueryRows>().ok();
        let steps = || terms_of(&request).map(|(outputs, _)| outputs);
        rows.map(|rows| Ok((rows, steps()?))).transpose()
    }

    pub fn supplier(self: &Arc<Self>) -> Arc<dyn Supplier> {
        self.clone()
    }

    /// The table, if these are all its rows.
    pub(super) fn whole_table(&self) -> Option<&Table> {
        self.narrowed.is_none().then_some(&self.table)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn root(&self) -> &QueryRows {
        self.narrowed.as_ref().map_or(self, |(wider, _)| wider.root())
    }

    /// An array for each expression on a table that these rows are [of](Self::of). One that needs a window, or an array by position,
    /// is evaluated. The others are lazy, and [open](OPEN) if the rows have not been counted.
    pub fn arrays(self: &Arc<Self>, table: &Table, exprs: &[Expr]) -> Result<Vec<Lazy>> {
        let mut bound = array_terms::bound(table, exprs)?;
        bound.iter_mut().flatten().for_each(|term| *term = table.on_origin(term));
        let stored = |(expr, term): (&Expr, &Option<Term>)| {
            term.is_none().then(|| table.stored_array(expr)).transpose()
        };
        let stored = exprs.iter().zip(&bound).map(stored).collect::<Result<Vec<_>>>()?;
        if let Some(stored) = stored.iter().flatten().next() {
            self.note_len(stored.shape()?[0]);
        }
        add_columns(&mut self.state().read, bound.iter().flatten().flat_map(Term::columns));
        let (supplier, rows) = (self.supplier(), self.known_len()?.unwrap_or(OPEN));
        let array = |(term, stored): (Option<Term>, Option<Lazy>)| match term {
            Some(term) => {
                let dtype = array_terms::dtype_of(&term)?;
                Ok(Array::supplied(&supplier, Arc::new(term), dtype, rows))
            }
            None => Ok(stored.expect("it has one or the other")),
        };
        bound.into_iter().zip(stored).map(array).collect()
    }

    /// The rows in which `mask`, a bool for each of these, is true; unless it is of other rows.
    pub fn filtered(self: &Arc<Self>, mask: &Lazy) -> Result<Option<Arc<QueryRows>>> {
        let behind = QueryRows::behind(mask)?.filter(|(rows, _)| self.is(&**rows));
        Ok(behind
            .map(|(_, terms)| self.narrow(Narrowing::Where(array_terms::condition(&terms[0])))))
    }

    pub fn sliced(self: &Arc<Self>, offset: u64, count: Option<u64>) -> Arc<QueryRows> {
        self.narrow(Narrowing::Slice { offset, count })
    }

    fn narrow(self: &Arc<Self>, narrowing: Narrowing) -> Arc<QueryRows> {
        QueryRows::new(&self.table, Some((self.clone(), narrowing)))
    }

    /// Their number, if that takes no run.
    pub fn known_len(&self) -> Result<Option<usize>> {
        spelter_array::run_hosted(0, |settings| self.known_with(settings))?
    }

    fn known_with(&self, settings: &Settings) -> Result<Option<usize>> {
        self.whole_table().map_or(Ok(self.len.get().copied()), |table| table.known_height(settings))
    }

    fn note_len(&self, len: usize) {
        _ = self.len.set(len);
    }

    /// Their number, which may take a query.
    pub fn count(&self) -> Result<usize> {
        match self.known_len()? {
            Some(len) => Ok(len),
            None => {
                let (len, _) =
                    hosted(|settings| self.run_totals(&Request::default(), &[], settings))?;
                self.whole_table().inspect(|table| table.note_height(len));
                Ok(len)
            }
        }
    }

    /// As [`Self::count`], for arrays that are about to be evaluated. The one run keeps their columns.
    pub fn settle(&self) -> Result<usize> {
        if self.known_len()?.is_none() {
            hosted(|settings| self.keep(Ordered::All, settings))?;
        }
        self.count()
    }

    /// A plan for the rows, which has at least the columns that these terms read.
    pub(super) fn plan_for(
        &self,
        terms: &[Term],
        ordered: Ordered,
        settings: &Settings,
    ) -> Result<Plan> {
        let mut columns = Vec::new();
        add_columns(&mut columns, terms.iter().flat_map(Term::columns));
        let is_stored_anyway =
            ordered == Ordered::All && self.whole_table().is_some_and(|it| !it.has_fixed_order());
        if is_stored_anyway && self.kept_with(&columns, ordered).is_none() {
            self.keep(ordered, settings)?;
        }
        self.kept_with(&columns, ordered)
            .map_or_else(|| self.fresh_plan(&columns, ordered, settings), Ok)
    }

    fn kept_with(&self, columns: &[Column], ordered: Ordered) -> Option<Plan> {
        let (plan, is_in_order) = self.state().kept.clone()?;
        let has_all = columns.iter().all(|column| plan.columns().contains(column));
        (has_all && (is_in_order || ordered == Ordered::None)).then_some(plan)
    }

    fn fresh_plan(
        &self,
        columns: &[Column],
        ordered: Ordered,
        settings: &Settings,
    ) -> Result<Plan> {
        match (&self.narrowed, ordered) {
            (Some((wider, narrowing)), _) => wider.narrowed_plan(
                columns.iter().map(Column::term).collect(),
                narrowing,
                ordered,
                settings,
            ),
            _ if ordered == Ordered::None || self.table.has_fixed_order() => {
                Ok(self.table.plan().clone())
            }
            (_, Ordered::First(count)) => {
                self.table.stored_in_order(columns, Some(count), settings)
            }
            _ => self.table.stored_in_order(columns, None, settings),
        }
    }

    fn narrowed_plan(
        &self,
        mut terms: Vec<Term>,
        narrowing: &Narrowing,
        ordered: Ordered,
        settings: &Settings,
    ) -> Result<Plan> {
        if let Narrowing::Where(condition) = narrowing {
            terms.push(condition.clone());
        }
        Ok(narrowing.apply(self.plan_for(&terms, narrowing.needs(ordered), settings)?))
    }

    fn keep(&self, ordered: Ordered, settings: &Settings) -> Result<()> {
        let columns = self.root().state().read.clone();
        let plan = self.fresh_plan(&columns, ordered, settings)?;
        let is_in_order = ordered == Ordered::All || self.table.has_fixed_order();
        let mut kept = Table::from_plan(plan);
        if kept.known_rows(settings)?.is_none() {
            kept = Table::from_plan(kept.plan().clone().select(&columns)).collect(settings)?;
        }
        self.note_len(kept.known_rows(settings)?.expect("its rows are stored"));
        self.state().kept = Some((kept.plan().clone(), is_in_order));
        Ok(())
    }

    /// Counts a run, and keeps the rows if there have been many, as in a loop of descent steps.
    fn keep_if_worn(&self, settings: &Settings) -> Result<()> {
        let runs = self.state().runs;
        let columns = self.root().state().read.clone();
        self.state().runs = runs.saturating_add(1);
        let is_repeated = runs > 0 && self.kept_with(&columns, Ordered::None).is_none();
        let Some(len) = self.known_with(settings)?.filter(|_| is_repeated) else {
            return Ok(());
        };
        let is_stored = self.narrowed.is_none() && self.table.known_rows(settings)?.is_some();
        let is_worn = runs >= RUNS_BEFORE_KEEPING || self.table.reads_stream(settings);
        let bytes = len as u64 * columns.len() as u64 * 8;
        if is_stored || !is_worn || bytes > MAX_KEPT_BYTES.min(settings.memory_limit / KEPT_SHARE) {
            return Ok(());
        }
        self.keep(Ordered::None, settings)
            .or_else(|it| if it.kind == ErrorKind::OutOfMemory { Ok(()) } else { Err(it) })
    }

    /// The rows that a request is for, and a term for each of its outputs.
    fn requested(
        &self,
        request: &Request,
        ordered: Ordered,
        settings: &Settings,
    ) -> Result<(Plan, Vec<Term>)> {
        self.table.forget_last_height();
        let (outputs, condition) = terms_of(request)?;
        let narrowing = match &request.part {
            Part::Range(rows) => {
                Some(Narrowing::Slice { offset: rows.start as u64, count: Some(rows.len() as u64) })
            }
            _ => condition.map(Narrowing::Where),
        };
        let plan = match narrowing {
            Some(narrowing) => {
                self.narrowed_plan(outputs.clone(), &narrowing, ordered, settings)?
            }
            None => self.plan_for(&outputs, ordered, settings)?,
        };
        Ok((plan, outputs))
    }

    fn run_totals(
        &self,
        request: &Request,
        monoids: &[Total],
        settings: &Settings,
    ) -> Result<(usize, Vec<Option<Literal>>)> {
        let ((plan, terms), mut folds) =
            (self.requested(request, Ordered::None, settings)?, Vec::new());
        let mut aggregate = |name: &str, args: Vec<Term>| {
            functions::aggregate(name, args, Modifiers::default(), &mut |fold, ty| {
                folds.push((Column::new(format!("#{}", folds.len()), ty), fold));
                folds[folds.len() - 1].0.term()
            })
        };
        let negated = |x: Term| Term::new(Op::Unary(UnaryOp::Neg), [x.clone()], x.ty().clone());
        let mut totals = vec![aggregate("count", Vec::new())?];
        for ((term, &(step, scalar)), op) in terms.into_iter().zip(&request.outputs).zip(monoids) {
            let is_one = matches!(request.steps[step], Formula::Number(it) if it == 1i64.into());
            let Total::Merge(op) = op else {
                let rows = totals[0].clone().convert(DataType::F64);
                totals.push(aggregate("var_pop", vec![term])?.arithmetic(
                    BinaryOp::Mul,
                    rows,
                    DataType::F64,
                ));
                continue;
            };
            totals.push(match op {
                MergeOp::Add if is_one => totals[0].clone(),
                MergeOp::Add => aggregate("sum", vec![term])?,
                MergeOp::Mul => aggregate("product", vec![term])?,
                // To SQL a NaN is the greatest, so only its maximum is NumPy's.
                MergeOp::Min if scalar.is_float() => {
                    negated(aggregate("max", vec![negated(term)])?)
                }
                MergeOp::Min => aggregate("min", vec![term])?,
                MergeOp::Max => aggregate("max", vec![term])?,
            });
        }
        let row =
            Table::from_plan(projected(plan.group(Vec::new(), folds), totals)).whole(settings)?;
        let mut values = row.columns().iter().map(|vector| vector.get(0));
        let rows = values.next().and_then(|count| count.as_integer()).unwrap_or(0) as usize;
        if request.part == Part::All {
            self.note_len(rows);
        }
        let total = |(value, &(_, scalar)): (Value, &(usize, _))| match value {
            Value::Float(float) => Some(Literal::float(scalar, float)),
            value => value.as_integer().map(|integer| Literal::integer(scalar, integer)),
        };
        Ok((rows, values.zip(&request.outputs).map(total).collect()))
    }

    /// The values of a term, in the rows' one order.
    pub(super) fn vector(&self, term: &Term) -> Result<Arc<crate::storage::Vector>> {
        hosted(|settings| {
            let plan = self.plan_for(std::slice::from_ref(term), Ordered::All, settings)?;
            Ok(Table::from_plan(projected(plan, vec![term.clone()])).whole(settings)?.columns()[0]
                .clone())
        })
    }
}

fn projected(plan: Plan, terms: Vec<Term>) -> Plan {
    plan.project(terms.into_iter().map(|term| (Column::new("", term.ty().clone()), term)).collect())
}

impl Supplier for QueryRows {
    fn is(&self, other: &dyn Supplier) -> bool {
        let Some(other) = (other as &dyn Any).downcast_ref::<QueryRows>() else { return false };
        match (&self.narrowed, &other.narrowed) {
            (Some((a, own)), Some((b, others))) => own == others && a.is(&**b),
            _ => std::ptr::eq(self, other),
        }
    }

    fn totals(
        &self,
        request: &Request,
        monoids: &[Total],
    ) -> Traced<(usize, Vec<Option<Literal>>)> {
        Ok(hosted(|settings| {
            self.keep_if_worn(settings)?;
            self.run_totals(request, monoids, settings)
        })?)
    }

    fn values(&self, request: &Request) -> Traced<Vec<spelter::Column<'static>>> {
        Ok(hosted(|settings| {
            let (plan, terms) = self.requested(request, Ordered::All, settings)?;
            let batch = Table::from_plan(projected(plan, terms)).whole(settings)?;
            batch.columns().iter().map(|vector| vector.to_column(settings)).collect()
        })?)
    }
}

impl From<Error> for spelter_array::Error {
    fn from(error: Error) -> spelter_array::Error {
        spelter_array::Error::Supplier(Box::new(error))
    }
}
