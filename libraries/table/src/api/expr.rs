//! Expressions as users write them: they know names, but no types until a table binds them.

use std::fmt;
use std::sync::Arc;

use spelter::ir::deeper;
use spelter::{Fragment, Literal, Scalar};

use super::Table;
use super::bind::{Folds, Windows};
use super::callables::{Spelling, UserAggregate, UserFunction};
use super::comprehension::{Collection, UserMonoid};
use crate::term::{Column, Term};
use crate::{DataType, Error, Result, Value};

/// A value for each row, or for all the rows of a group. Cloning is cheap.
///
/// Making one never fails. The method of [`Table`] that is given it reports any mistake.
#[derive(Clone)]
pub struct Expr(pub(super) Arc<Node>);

pub(super) struct Node {
    pub kind: Kind,
    pub args: Vec<Expr>,
    pub depth: u32,
    pub is_per_row: bool,
    /// Whether it reads a column that has no table of its own.
    pub has_names: bool,
    /// The columns that it is repeated for.
    pub selection: Option<Arc<Selection>>,
    /// Of the tables whose columns it reads, the one that is derived furthest.
    pub home: Option<Table>,
}

pub(super) type RowMeaning = fn(&[Term]) -> Result<Term>;
pub(super) type AggregateMeaning = fn(&mut Folds, &[Term]) -> Result<Term>;
pub(super) type WindowMeaning = fn(&mut Windows, &[Term]) -> Result<Term>;

/// Each variant lists its arguments.
pub(super) enum Kind {
    Named(Arc<str>),
    /// Each of these columns in turn.
    Each(Arc<Selection>),
    /// One of a table, or of a comprehension's variable.
    Column(Column, Option<Table>),
    /// A constant, or what the binder has made itself.
    Bound(Term),
    Row(RowMeaning),
    /// `[args..]`, where a selection stands for all its columns at once.
    Across(RowMeaning),
    Aggregate(AggregateMeaning),
    Window(WindowMeaning),
    /// `[args..]`: one of SQL's functions or aggregates.
    Function(Arc<str>),
    /// `[when, then, .., otherwise]`
    Case,
    /// `[x]`
    Cast {
        ty: DataType,
        is_strict: bool,
    },
    /// `[x]`, with a name of its own, or with its name between these two.
    Alias(Arc<str>),
    Affixes(Arc<str>, Arc<str>),
    /// `[x, order.., partition..]`
    Over(Vec<Direction>),
    /// `[x, keys..]`, within an aggregate. So are the next two.
    Sorted(Vec<Direction>),
    /// `[x, predicate]`
    Filtered,
    /// `[x]`
    Unique,
    /// `[args..]`
    Kernel(Fragment),
    /// `[args..]`, for both.
    UserFunction(UserFunction, Spelling),
    UserAggregate(UserAggregate, Spelling),
    /// `[fields..]`: one field of their total.
    Reduced(UserMonoid, usize),
    /// The one value of a comprehension.
    Nested(Collection),
    /// `[x]`: whether it is in this table's one column.
    Among(Table),
    #[cfg(feature = "arrays")]
    Array(super::arrays::Work),
}

#[derive(PartialEq)]
pub(super) enum Selection {
    Only(Vec<Arc<str>>),
    Except(Vec<Arc<str>>),
}

#[derive(Clone, Copy)]
pub(super) struct Direction {
    pub descending: bool,
    pub nulls_last: bool,
}

/// A key to sort by. As in Polars, nulls come first in either direction.
#[derive(Clone)]
pub struct SortBy {
    pub(super) key: Expr,
    pub(super) direction: Direction,
}

/// An expression, or the name of a column.
pub trait IntoColumn {
    fn into_column(self) -> Expr;
}

/// The column of this name, in whichever table it is used with.
pub fn col(name: impl Into<Arc<str>>) -> Expr {
    Expr::new(Kind::Named(name.into()), [])
}

/// An expression made of this is repeated for each of the columns.
pub fn cols(names: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Expr {
    let names = names.into_iter().map(Into::into).collect();
    Expr::new(Kind::Each(Arc::new(Selection::Only(names))), [])
}

/// As [`cols`], for all columns but a group's keys.
pub fn all() -> Expr {
    all_except::<&str>([])
}

pub fn all_except<N: Into<Arc<str>>>(names: impl IntoIterator<Item = N>) -> Expr {
    let names = names.into_iter().map(Into::into).collect();
    Expr::new(Kind::Each(Arc::new(Selection::Except(names))), [])
}

/// An integer or an `f64` takes the type of the numbers beside it, if that can hold it.
pub fn lit(value: impl Into<Expr>) -> Expr {
    value.into()
}

/// The number of rows.
pub fn len() -> Expr {
    Expr::new(Kind::Aggregate(|folds, _| folds.call("count", [])), []).alias("len")
}

/// One of SQL's functions or aggregates, with SQL's meaning.
pub fn function(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::new(Kind::Function(name.to_lowercase().into()), args)
}

/// Begins `when(..).then(..).otherwise(..)`.
pub fn when(condition: impl Into<Expr>) -> When {
    When(vec![condition.into()])
}

#[derive(Clone)]
pub struct When(Vec<Expr>);

#[derive(Clone)]
pub struct Then(Vec<Expr>);

impl When {
    pub fn then(mut self, value: impl Into<Expr>) -> Then {
        self.0.push(value.into());
        Then(self.0)
    }
}

impl Then {
    pub fn when(mut self, condition: impl Into<Expr>) -> When {
        self.0.push(condition.into());
        When(self.0)
    }

    pub fn otherwise(mut self, value: impl Into<Expr>) -> Expr {
        self.0.push(value.into());
        Expr::new(Kind::Case, self.0)
    }
}

impl Kind {
    fn is_aggregate(&self) -> bool {
        matches!(self, Kind::Aggregate(_) | Kind::Reduced(..) | Kind::UserAggregate(..))
            || matches!(self, Kind::Function(name) if crate::functions::is_aggregate(name))
    }
}

impl Expr {
    pub(super) fn new(kind: Kind, args: impl IntoIterator<Item = Expr>) -> Expr {
        let args: Vec<Expr> = args.into_iter().collect();
        let is_per_row = match &kind {
            Kind::Named(_) | Kind::Each(_) | Kind::Column(..) | Kind::Window(_) | Kind::Over(_) => {
                true
            }
            _ if kind.is_aggregate() => false,
            Kind::Nested(collection) => !collection.is_closed(),
            #[cfg(feature = "arrays")]
            Kind::Array(work) if work.is_column() => true,
            _ => args.iter().any(Expr::is_per_row),
        };
        let has_names = matches!(kind, Kind::Named(_) | Kind::Each(_) | Kind::Column(_, None))
            || args.iter().any(|arg| arg.0.has_names);
        let selection = match &kind {
            Kind::Each(selection) => Some(selection.clone()),
            Kind::Across(_) => None,
            Kind::Over(_) => args[0].0.selection.clone(),
            _ => args.iter().find_map(|arg| arg.0.selection.clone()),
        };
        let home = match &kind {
            Kind::Column(_, table) => table.as_ref(),
            _ => args.iter().filter_map(Expr::home).max_by_key(|table| table.plan().depth()),
        };
        let (home, depth) = (home.cloned(), args.iter().map(|arg| arg.0.depth).max().unwrap_or(0));
        Expr(Arc::new(Node {
            kind,
            args,
            depth: depth.saturating_add(1),
            is_per_row,
            has_names,
            selection,
            home,
        }))
    }

    /// A constant of any type. `value` has to be of its class.
    pub fn literal(value: Value, ty: DataType) -> Expr {
        Expr::new(Kind::Bound(Term::literal(value, ty)), [])
    }

    pub fn null() -> Expr {
        Expr::literal(Value::Null, DataType::Null)
    }

    /// Applies a function of scalars that gives one. Arguments are cast to its parameters' types,
    /// and a null among them gives null.
    pub fn kernel(fragment: &Fragment, args: impl IntoIterator<Item = impl IntoColumn>) -> Expr {
        Expr::new(Kind::Kernel(fragment.clone()), args.into_iter().map(IntoColumn::into_column))
    }

    /// Whether it has a value for each row, as against an aggregate or a constant.
    pub fn is_per_row(&self) -> bool {
        self.0.is_per_row
    }

    /// The table that it is evaluated on by itself, if it has a [column of one](Table::column).
    pub fn home(&self) -> Option<&Table> {
        self.0.home.as_ref()
    }

    /// Its values by themselves. It has to have a [home](Self::home), or need no table.
    pub fn to_table(&self) -> Result<Table> {
        self.home().map_or_else(|| Table::unit().select([self]), |home| home.select([self]))
    }

    pub fn alias(&self, name: impl Into<Arc<str>>) -> Expr {
        Expr::new(Kind::Alias(name.into()), [self.clone()])
    }

    /// Puts its name between these. That tells apart what is made from [`all`].
    pub fn affixed(&self, prefix: &str, suffix: &str) -> Expr {
        Expr::new(Kind::Affixes(prefix.into(), suffix.into()), [self.clone()])
    }

    /// A value that the type cannot hold is an error. A float is truncated to an integer.
    pub fn cast(&self, ty: DataType) -> Expr {
        Expr::new(Kind::Cast { ty, is_strict: true }, [self.clone()])
    }

    /// As [`Self::cast`], but such a value gives null.
    pub fn try_cast(&self, ty: DataType) -> Expr {
        Expr::new(Kind::Cast { ty, is_strict: false }, [self.clone()])
    }

    /// Computes its aggregates and windows within each group of rows with equal keys.
    pub fn over(&self, keys: impl IntoIterator<Item = impl IntoColumn>) -> Expr {
        self.over_ordered(keys, [] as [SortBy; 0])
    }

    /// As [`Self::over`], with the rows of each group in this order.
    pub fn over_ordered(
        &self,
        keys: impl IntoIterator<Item = impl IntoColumn>,
        order: impl IntoIterator<Item = impl Into<SortBy>>,
    ) -> Expr {
        let (directions, mut args) = self.with_order(order);
        args.extend(keys.into_iter().map(IntoColumn::into_column));
        Expr::new(Kind::Over(directions), args)
    }

    /// Gives the aggregate that follows its rows in this order.
    pub fn sort_by(&self, order: impl IntoIterator<Item = impl Into<SortBy>>) -> Expr {
        let (directions, mut args) = self.with_order(order);
        args[1..].iter_mut().for_each(|key| *key = key.unmodified().clone());
        Expr::new(Kind::Sorted(directions), args)
    }

    fn with_order(
        &self,
        order: impl IntoIterator<Item = impl Into<SortBy>>,
    ) -> (Vec<Direction>, Vec<Expr>) {
        let mut parts = (Vec::new(), vec![self.clone()]);
        parts.extend(order.into_iter().map(Into::into).map(|it: SortBy| (it.direction, it.key)));
        parts
    }

    /// Whether it is in the one column of `table`, whose nulls are ignored.
    pub fn is_in_table(&self, table: &Table) -> Expr {
        Expr::new(Kind::Among(table.clone()), [self.clone()])
    }

    pub fn asc(&self) -> SortBy {
        SortBy { key: self.clone(), direction: Direction { descending: false, nulls_last: false } }
    }

    pub fn desc(&self) -> SortBy {
        SortBy { key: self.clone(), direction: Direction { descending: true, nulls_last: false } }
    }

    /// The name that its column gets: that of what it starts with, as in Polars. `each` is the
    /// column that a selection stands for, or starts with.
    pub(super) fn name(&self, each: Option<&Column>) -> Arc<str> {
        let first = |at: usize| deeper(|| self.0.args[at].name(each));
        match &self.0.kind {
            Kind::Named(name) | Kind::Alias(name) => name.clone(),
            Kind::Column(column, _) => column.name.clone(),
            Kind::Each(selection) => match (&**selection, each.map(|column| &column.name)) {
                (Selection::Only(names), name) if name.is_none_or(|it| !names.contains(it)) => {
                    names.first()
                }
                (_, name) => name,
            }
            .map_or("literal".into(), Arc::clone),
            Kind::Affixes(prefix, suffix) => format!("{prefix}{}{suffix}", first(0)).into(),
            Kind::Nested(collection) => collection.columns()[0].name.clone(),
            Kind::Case => first(1),
            Kind::Function(name) if self.0.args.is_empty() => name.clone(),
            _ if self.0.args.is_empty() => "literal".into(),
            _ => first(0),
        }
    }

    pub(super) fn is_aggregate(&self) -> bool {
        self.0.kind.is_aggregate()
    }

    pub(super) fn check_depth(&self) -> Result<()> {
        if self.0.depth > Term::MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }
}

pub(super) fn too_deep() -> Error {
    Error::query(format!("an expression may nest at most {} deep", Term::MAX_DEPTH))
}

impl SortBy {
    pub fn nulls_last(self) -> SortBy {
        SortBy { direction: Direction { nulls_last: true, ..self.direction }, ..self }
    }
}

impl<T: IntoColumn> From<T> for SortBy {
    fn from(key: T) -> SortBy {
        key.into_column().asc()
    }
}

impl IntoColumn for Expr {
    fn into_column(self) -> Expr {
        self
    }
}

impl IntoColumn for &Expr {
    fn into_column(self) -> Expr {
        self.clone()
    }
}

impl IntoColumn for &str {
    fn into_column(self) -> Expr {
        col(self)
    }
}

impl IntoColumn for String {
    fn into_column(self) -> Expr {
        col(self)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Expr {
        expr.clone()
    }
}

impl From<&str> for Expr {
    fn from(text: &str) -> Expr {
        Expr::literal(Value::text(text), DataType::String)
    }
}

macro_rules! numbers {
    ($($rust:ty => $held:ty),*) => {$(
        impl From<$rust> for Expr {
            fn from(number: $rust) -> Expr {
                Expr::new(Kind::Bound(number_term(<$held>::from(number).into())), [])
            }
        }
    )*};
}

numbers!(bool => bool, i32 => i64, u32 => i64, i64 => i64, u64 => u64, f32 => f32, f64 => f64);

impl From<Option<Expr>> for Expr {
    fn from(expr: Option<Expr>) -> Expr {
        expr.unwrap_or_else(Expr::null)
    }
}

/// The type of a column of these scalars.
pub fn type_of(scalar: Scalar) -> DataType {
    match scalar {
        Scalar::Bool => DataType::Bool,
        _ if scalar.is_float() => DataType::Float(scalar),
        _ => DataType::Integer(scalar),
    }
}

/// A literal of the scalar's own type.
pub fn number_term(number: Literal) -> Term {
    let value = match number.scalar() {
        Scalar::Bool => Value::Bool(number.is_true()),
        scalar if scalar.is_float() => Value::Float(number.as_float()),
        _ => Value::Integer(number.as_integer()),
    };
    Term::literal(value, type_of(number.scalar()))
}

impl fmt::Debug for Expr {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Expr `{}`", self.name(None))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.depth.is_multiple_of(64) {
            deeper(|| self.args.clear());
        }
    }
}
