//! From expressions to terms on the rows of one plan.
//!
//! An aggregate becomes a fold of the grouping that is being built, if there is one. Anywhere else
//! it becomes a window over its partition, which is how it is broadcast.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::Fragment;
use spelter::ir::{BinaryOp, deeper};

use super::expr::{AggregateMeaning, Direction, Kind, Node, Selection, too_deep};
use super::{Expr, Table, meanings};
use crate::functions::{self, Modifiers};
use crate::plan::{Fold, Frame, FrameBound, FrameUnit, Operation, Plan, SortKey, WindowFunction};
use crate::term::{Column, Op, Subquery, Term};
use crate::{DataType, Error, Result, nearest_name};

pub(super) struct Binder {
    /// The rows, before any windows.
    pub table: Table,
    /// The columns, by the names that they have here.
    scope: Vec<Column>,
    /// Nothing, for a name that several have.
    positions: FxHashMap<Arc<str>, Option<usize>>,
    ids: FxHashSet<u64>,
    layers: Vec<Layer>,
    pub folds: Vec<(Column, Fold)>,
    /// The columns that were read but are not in scope. Only a comprehension may have any.
    pub outer: Option<Vec<Column>>,
}

/// The functions of one window, which may read those of earlier layers.
#[derive(Clone)]
struct Layer {
    partition: Vec<Term>,
    order: Vec<SortKey>,
    functions: Vec<(Column, WindowFunction)>,
}

/// Where in a query an expression stands.
#[derive(Default)]
pub(super) struct Context {
    /// Whether its aggregates are folds of the grouping. Its keys are then the partition.
    pub is_grouped: bool,
    /// Whether an aggregate of a table's own columns is of the group, and not of that whole table.
    pub regroups: bool,
    partition: Vec<Term>,
    order: Vec<SortKey>,
    /// The selection that the expression is repeated for, and the column whose turn it is.
    each: Option<(Arc<Selection>, Column)>,
    /// Expressions share their parts. Each is kept, so that no other can have its address.
    bound: FxHashMap<*const Node, (Expr, Term)>,
}

impl Context {
    pub fn grouped(keys: Vec<Term>) -> Context {
        Context { is_grouped: true, partition: keys, ..Context::default() }
    }

    fn fresh(&self, is_grouped: bool) -> Context {
        let (partition, order, each) =
            (self.partition.clone(), self.order.clone(), self.each.clone());
        Context {
            is_grouped,
            regroups: self.regroups,
            partition,
            order,
            each,
            bound: FxHashMap::default(),
        }
    }
}

impl Binder {
    pub fn new(table: &Table) -> Binder {
        Binder::with_scope(table, table.plan().columns().to_vec())
    }

    pub fn with_scope(table: &Table, scope: Vec<Column>) -> Binder {
        let mut positions = FxHashMap::default();
        for (at, column) in scope.iter().enumerate() {
            positions.entry(column.name.clone()).and_modify(|it| *it = None).or_insert(Some(at));
        }
        let ids = scope.iter().map(|column| column.id).collect();
        let (layers, folds) = (Vec::new(), Vec::new());
        Binder { table: table.clone(), scope, positions, ids, layers, folds, outer: None }
    }

    /// The rows, with every column that the terms so far read.
    pub fn rows(&self) -> Plan {
        self.layers.iter().cloned().fold(self.table.plan().clone(), |plan, layer| {
            let Layer { partition, order, functions } = layer;
            Plan::new(Operation::Window { partition, order, functions }, [plan])
        })
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        match self.positions.get(name) {
            Some(Some(at)) => Ok(*at),
            Some(None) => Err(Error::query(format!("more than one column is named `{name}`"))),
            None => Err(unknown_column(name, &self.scope)),
        }
    }

    /// The name and the term of each column that these stand for.
    pub fn named(
        &mut self,
        exprs: &[Expr],
        context: &mut Context,
    ) -> Result<Vec<(Arc<str>, Term)>> {
        let mut named = Vec::new();
        for expr in exprs {
            expr.check_depth()?;
            let Some(selection) = &expr.0.selection else {
                named.push((expr.name(self.scope.first()), self.term(expr, context)?));
                continue;
            };
            for column in self.selected(selection, context)? {
                let each = Some((selection.clone(), column.clone()));
                let term =
                    self.term(expr, &mut Context { each, ..context.fresh(context.is_grouped) })?;
                named.push((expr.name(Some(&column)), term));
            }
        }
        Ok(named)
    }

    pub fn terms(&mut self, exprs: &[Expr], context: &mut Context) -> Result<Vec<Term>> {
        Ok(self.named(exprs, context)?.into_iter().map(|(_, term)| term).collect())
    }

    pub fn predicate(&mut self, expr: &Expr) -> Result<Term> {
        let terms = self.terms(std::slice::from_ref(expr), &mut Context::default())?;
        Ok(Term::all(terms.iter().map(meanings::condition).collect::<Result<Vec<_>>>()?))
    }

    pub fn sort_keys(
        &mut self,
        keys: &[Expr],
        directions: &[Direction],
        context: &mut Context,
    ) -> Result<Vec<SortKey>> {
        let mut bound = Vec::new();
        for (key, &Direction { descending, nulls_last }) in keys.iter().zip(directions) {
            for term in self.terms(std::slice::from_ref(key), context)? {
                bound.push(SortKey {
                    term: meanings::key(term)?,
                    descending,
                    nulls_first: !nulls_last,
                });
            }
        }
        Ok(bound)
    }

    fn selected(&self, selection: &Selection, context: &Context) -> Result<Vec<Column>> {
        let (Selection::Only(names) | Selection::Except(names)) = selection;
        let positions = names.iter().map(|name| self.position(name)).collect::<Result<Vec<_>>>()?;
        if let Selection::Only(_) = selection {
            return Ok(positions.iter().map(|&at| self.scope[at].clone()).collect());
        }
        let keys =
            context.partition.iter().filter_map(Term::as_column).filter(|_| context.is_grouped);
        let dropped: FxHashSet<&Column> =
            positions.iter().map(|&at| &self.scope[at]).chain(keys).collect();
        Ok(self.scope.iter().filter(|column| !dropped.contains(column)).cloned().collect())
    }

    fn term(&mut self, expr: &Expr, context: &mut Context) -> Result<Term> {
        if let Some((_, term)) = context.bound.get(&Arc::as_ptr(&expr.0)) {
            return Ok(term.clone());
        }
        let term = deeper(|| self.new_term(expr, context))?;
        if term.depth() > Term::MAX_DEPTH {
            return Err(too_deep());
        }
        if !expr.0.args.is_empty() && Arc::strong_count(&expr.0) > 1 {
            context.bound.insert(Arc::as_ptr(&expr.0), (expr.clone(), term.clone()));
        }
        Ok(term)
    }

    fn each_term(&mut self, exprs: &[Expr], context: &mut Context) -> Result<Vec<Term>> {
        exprs.iter().map(|expr| self.term(expr, context)).collect()
    }

    fn new_term(&mut self, expr: &Expr, context: &mut Context) -> Result<Term> {
        let args = &expr.0.args[..];
        if let Some(home) = expr.home().filter(|_| expr.is_aggregate() && !expr.0.has_names)
            && !context.regroups
            && (home.plan() != self.table.plan() || !context.partition.is_empty())
        {
            return Ok(scalar(home.select([expr])?.plan()));
        }
        match &expr.0.kind {
            Kind::Named(name) => Ok(self.scope[self.position(name)?].term()),
            Kind::Each(own) => match &context.each {
                Some((selection, column)) if selection == own => Ok(column.term()),
                _ => Err(Error::query("an expression can be repeated for only one set of columns")),
            },
            Kind::Column(column, _) => self.read(column).map(|()| column.term()),
            Kind::Bound(term) => Ok(term.clone()),
            Kind::Alias(_) | Kind::Affixes(..) => self.term(&args[0], context),
            Kind::Row(meaning) => meaning(&self.each_term(args, context)?),
            Kind::Across(meaning) => meaning(&self.terms(args, context)?),
            Kind::Case => meanings::case(&self.each_term(args, context)?),
            Kind::Cast { ty, is_strict } => {
                meanings::cast(self.term(&args[0], context)?, ty, *is_strict)
            }
            Kind::Kernel(fragment) => kernel(fragment, self.each_term(args, context)?),
            Kind::Function(name) if functions::is_aggregate(name) => {
                self.aggregate(args, context, |folds, args| folds.call(name, args.to_vec()))
            }
            Kind::Function(name) => functions::call(name, self.each_term(args, context)?),
            Kind::Aggregate(meaning) => self.aggregate(args, context, meaning),
            Kind::Reduced(monoid, field) => {
                self.aggregate(args, context, |folds, args| monoid.fold(folds, args, *field))
            }
            Kind::UserFunction(function, spelling) => {
                function.bind(spelling.with(&self.each_term(args, context)?))
            }
            Kind::UserAggregate(aggregate, spelling) => {
                self.aggregate(args, context, |folds, args| {
                    let (distinct, filter) = (folds.distinct, folds.filter.clone());
                    let order = if folds.is_in_order { Vec::new() } else { folds.order.clone() };
                    let modifiers = Modifiers { distinct, filter, order };
                    aggregate.bind(spelling.with(args), modifiers, folds.put)
                })
            }
            Kind::Window(meaning) => {
                let args = self.each_term(args, context)?;
                meaning(&mut self.windows(context), &args)
            }
            Kind::Over(directions) => {
                let (order, partition) = args[1..].split_at(directions.len());
                let mut inner = context.fresh(false);
                inner.regroups |= !args[0].0.has_names;
                inner.order = self.sort_keys(order, directions, context)?;
                for key in partition {
                    let terms =
                        match key.0.selection.is_some() && key.0.selection == expr.0.selection {
                            true => vec![self.term(key, context)?],
                            false => self.terms(std::slice::from_ref(key), context)?,
                        };
                    inner
                        .partition
                        .extend(terms.into_iter().map(meanings::key).collect::<Result<Vec<_>>>()?);
                }
                self.term(&args[0], &mut inner)
            }
            Kind::Sorted(_) | Kind::Filtered | Kind::Unique => Err(Error::query(
                "`filter`, `sort_by`, `unique` and `drop_nulls` of an expression have to come just \
                 before an aggregate, or be the last steps of the one column of `select`",
            )),
            Kind::Nested(collection) => {
                collection.outer().iter().try_for_each(|column| self.read(column))?;
                Ok(scalar(&collection.plan()))
            }
            Kind::Among(table) => among(self.term(&args[0], context)?, table.plan().fresh_copy()),
            #[cfg(feature = "arrays")]
            Kind::Array(work) => {
                let args = self.each_term(args, context)?;
                work.bind(self, args, context)
            }
        }
    }

    /// Notes that a term reads this column.
    pub fn read(&mut self, column: &Column) -> Result<()> {
        match &mut self.outer {
            _ if self.ids.contains(&column.id) => {}
            Some(outer) if outer.contains(column) => {}
            Some(outer) => outer.push(column.clone()),
            None => {
                return Err(Error::query(format!(
                    "this `{}` is a column of another table or comprehension; name one of this table \
                     with `col`, or make it an array to add it by position",
                    column.name
                )));
            }
        }
        Ok(())
    }

    pub fn windows(&mut self, context: &Context) -> Windows<'_> {
        let (partition, order) = (context.partition.clone(), context.order.clone());
        Windows { layers: &mut self.layers, partition, order }
    }

    fn aggregate(
        &mut self,
        args: &[Expr],
        context: &Context,
        meaning: impl FnOnce(&mut Folds, &[Term]) -> Result<Term>,
    ) -> Result<Term> {
        let (mut inner, mut args) = (context.fresh(false), args.to_vec());
        let (mut distinct, mut filters, mut order) = (false, Vec::new(), Vec::new());
        while let Some(first) = args.first().cloned() {
            let rest = first.0.args.get(1..).unwrap_or_default();
            match &first.0.kind {
                Kind::Unique => distinct = true,
                Kind::Filtered => {
                    filters.push(meanings::condition(&self.term(&rest[0], &mut inner)?)?)
                }
                Kind::Sorted(directions) => {
                    order.extend(self.sort_keys(rest, directions, &mut inner)?)
                }
                _ => break,
            }
            args[0] = first.0.args[0].clone();
        }
        let args = self.each_term(&args, &mut inner)?;
        let filter = (!filters.is_empty()).then(|| Term::all(filters));
        order.extend(context.order.iter().cloned());
        if context.is_grouped {
            let put = &mut |fold, ty| column_for(&mut self.folds, fold, ty).term();
            return meaning(&mut Folds { distinct, filter, order, is_in_order: false, put }, &args);
        }
        let mut windows = Windows { order: order.clone(), ..self.windows(context) };
        let frame = rows(FrameBound::Unbounded, FrameBound::Unbounded);
        let put = &mut |fold, ty| windows.function(WindowFunction::Fold(fold, frame.clone()), ty);
        meaning(&mut Folds { distinct, filter, order, is_in_order: true, put }, &args)
    }
}

/// Where an aggregate puts its folds.
pub(super) struct Folds<'a> {
    pub distinct: bool,
    pub filter: Option<Term>,
    pub order: Vec<SortKey>,
    /// Whether the rows come in that order, whatever the fold.
    pub is_in_order: bool,
    pub put: &'a mut dyn FnMut(Fold, DataType) -> Term,
}

impl Folds<'_> {
    /// One of SQL's aggregates.
    pub fn call(&mut self, name: &str, args: impl IntoIterator<Item = Term>) -> Result<Term> {
        let (distinct, filter, order) = (self.distinct, self.filter.clone(), self.order.clone());
        let modifiers = Modifiers { distinct, filter, order };
        functions::aggregate(name, args.into_iter().collect(), modifiers, self.put)
    }
}

/// Where a window function goes.
pub(super) struct Windows<'a> {
    layers: &'a mut Vec<Layer>,
    pub partition: Vec<Term>,
    pub order: Vec<SortKey>,
}

impl Windows<'_> {
    pub fn function(&mut self, function: WindowFunction, ty: DataType) -> Term {
        let mut read = terms_of(&function);
        read.extend(self.partition.iter().chain(self.order.iter().map(|key| &key.term)));
        let read: FxHashSet<&Column> = read.iter().flat_map(|term| term.columns()).collect();
        let is_needed = |layer: &Layer| layer.functions.iter().any(|(it, _)| read.contains(it));
        let first = self.layers.iter().rposition(is_needed).map_or(0, |at| at + 1);
        let is_alike =
            |layer: &Layer| layer.partition == self.partition && layer.order == self.order;
        let at = first
            + self.layers[first..].iter().position(is_alike).unwrap_or(self.layers.len() - first);
        if at == self.layers.len() {
            let (partition, order) = (self.partition.clone(), self.order.clone());
            self.layers.push(Layer { partition, order, functions: Vec::new() });
        }
        column_for(&mut self.layers[at].functions, function, ty).term()
    }

    pub fn row_number(&mut self) -> Term {
        self.function(WindowFunction::RowNumber, DataType::I64)
    }

    pub fn aggregate(
        &mut self,
        meaning: AggregateMeaning,
        args: &[Term],
        frame: &Frame,
    ) -> Result<Term> {
        let put = &mut |fold, ty| self.function(WindowFunction::Fold(fold, frame.clone()), ty);
        meaning(
            &mut Folds { distinct: false, filter: None, order: Vec::new(), is_in_order: true, put },
            args,
        )
    }
}

pub(super) fn rows(start: FrameBound, end: FrameBound) -> Frame {
    Frame { unit: FrameUnit::Rows, start, end }
}

/// Those that expressions can put in a window function.
fn terms_of(function: &WindowFunction) -> Vec<&Term> {
    match function {
        WindowFunction::Lead { value, offset, default, .. } => vec![value, offset, default],
        WindowFunction::Nth { value, .. } => vec![value],
        WindowFunction::Fold(fold, _) => fold.args.iter().chain(&fold.filter).collect(),
        _ => Vec::new(),
    }
}

/// The column that `list` has for `item`, which is added if it is new.
fn column_for<T: PartialEq>(list: &mut Vec<(Column, T)>, item: T, ty: DataType) -> &Column {
    let at =
        list.iter().position(|(column, it)| *it == item && column.ty == ty).unwrap_or(list.len());
    if at == list.len() {
        list.push((Column::new(format!("#{at}"), ty), item));
    }
    &list[at].0
}

fn scalar(plan: &Plan) -> Term {
    let ty = plan.columns()[0].ty.clone();
    Term::new(Op::Subquery(Subquery::Scalar, plan.fresh_copy()), [], ty)
}

pub(super) fn kernel(fragment: &Fragment, args: Vec<Term>) -> Result<Term> {
    args.iter().try_for_each(|arg| meanings::number(arg).map(drop))?;
    Ok(functions::kernel(fragment, &args, &args)?.shown_as_call(fragment.name(), &args))
}

fn among(item: Term, plan: Plan) -> Result<Term> {
    let [column] = plan.columns() else {
        return Err(Error::query("`is_in` takes a table of one column"));
    };
    let (item, other) = functions::comparable(item, column.term())?;
    let others = vec![(Column::new(column.name.clone(), other.ty().clone()), other)];
    let plan = plan.clone().filter(column.term().is_null().negated()).project(others);
    let found =
        Term::new(Op::Subquery(Subquery::Any(BinaryOp::Eq), plan), [item.clone()], DataType::Bool);
    Ok(meanings::unless_null(&item, found))
}

pub(super) fn unknown_column(name: &str, columns: &[Column]) -> Error {
    const LISTED: usize = 12;
    let names = || columns.iter().map(|column| &*column.name);
    let hint = match nearest_name(name, names()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if columns.is_empty() => "there is no table to find it in".into(),
        None => {
            let more = if columns.len() > LISTED { ", …" } else { "" };
            format!("the columns are {}{more}", names().take(LISTED).collect::<Vec<_>>().join(", "))
        }
    };
    Error::query(format!("there is no column `{name}`; {hint}"))
}
