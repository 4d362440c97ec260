//! Users' functions and aggregates, which are typed for their arguments and inlined at each call.
//! They serve in expressions here, and by name in SQL.

use std::sync::Arc;

use spelter::ir::Type;
use spelter::{Fragment, Settings};

use super::bind::{Binder, Context};
use super::expr::{Kind, type_of};
use super::verbs::listed;
use super::{Expr, IntoColumn, Table, UserMonoid};
use crate::functions::{self, Modifiers};
use crate::plan::{Custom, Fold, Monoid, Ordered};
use crate::storage::Vector;
use crate::term::{Column, Term};
use crate::{DataType, Error, Result, Value};

/// What a function or an aggregate is called with.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    /// The name that it is called by.
    pub name: &'a str,
    pub terms: &'a [Term],
    /// The names of the last few.
    pub keywords: &'a [Arc<str>],
}

/// A function of one row. Cloning is cheap.
///
/// ```
/// use spelter_table::{Table, UserFunction, when};
///
/// let capped = UserFunction::of_exprs(|[x, cap]| when(x.gt(&cap)).then(cap).otherwise(x));
/// let table = Table::from_list(vec![3i64, 12]);
/// let total = table.select([capped.call([spelter_table::col("value"), 10.into()]).sum()])?;
/// assert_eq!(total.item(&Default::default())?.as_integer(), Some(13));
/// # Ok::<(), spelter_table::Error>(())
/// ```
#[derive(Clone)]
pub struct UserFunction(Arc<Typing<Term>>);

/// An aggregate whose rows each become a state, which a monoid combines. Cloning is cheap.
#[derive(Clone)]
pub struct UserAggregate(Arc<Typing<Folding>>);

type Typing<T> = dyn Fn(Arguments) -> Result<T> + Send + Sync;

/// An aggregate, typed for one call.
pub struct Folding {
    /// The fields of one row's state. A row in which any is null is skipped.
    pub state: Vec<Term>,
    pub monoid: Arc<Custom>,
    /// Is called with the fields of the total, which are null if there were no rows.
    pub finish: UserFunction,
}

impl Arguments<'_> {
    /// An argument [as a kernel takes it](functions::as_number).
    pub fn number(&self, at: usize) -> Result<Term> {
        functions::as_number(&self.terms[at])?.ok_or_else(|| {
            let (name, number, ty) = (self.name, at + 1, self.terms[at].ty());
            Error::query(format!("`{name}` cannot take a {ty} as argument {number}"))
        })
    }

    fn expect(&self, count: usize) -> Result<()> {
        let (name, given) = (self.name, self.terms.len());
        let plural = if count == 1 { "" } else { "s" };
        let why = || format!("`{name}` takes {count} argument{plural}, but is given {given}");
        if given == count { Ok(()) } else { Err(Error::query(why())) }
    }

    fn expect_no_keywords(&self) -> Result<()> {
        let why = || Error::query(format!("`{}` takes no named arguments", self.name));
        if self.keywords.is_empty() { Ok(()) } else { Err(why()) }
    }

    fn numbers(&self) -> Result<Vec<Term>> {
        (0..self.terms.len()).map(|at| self.number(at)).collect()
    }
}

impl UserFunction {
    /// `bind` makes the term of each call.
    pub fn new(bind: impl Fn(Arguments) -> Result<Term> + Send + Sync + 'static) -> UserFunction {
        UserFunction(Arc::new(bind))
    }

    /// A function of scalars that gives one, or `{is present, scalar}`. Arguments are cast to its
    /// parameters' types, dates as days and other times as microseconds. A null gives null.
    pub fn kernel(fragment: &Fragment) -> UserFunction {
        let fragment = fragment.clone();
        UserFunction::new(move |args| {
            args.expect(fragment.signature().len())?;
            let (numbers, first) = (args.numbers()?, args.terms.len() - args.keywords.len());
            let argument = |(at, (name, _)): (usize, (&str, &Type))| {
                let named = || args.keywords.iter().position(|it| it.eq_ignore_ascii_case(name));
                let at = if at < first { Some(at) } else { named().map(|it| first + it) };
                let missing = || Error::query(format!("`{}` needs a `{name}`", args.name));
                at.map(|at| numbers[at].clone()).ok_or_else(missing)
            };
            let ordered = fragment.signature().enumerate().map(argument);
            functions::kernel(&fragment, &ordered.collect::<Result<Vec<_>>>()?, args.terms)
        })
    }

    /// A formula of expressions, on columns of any types. It sees nulls as expressions do.
    pub fn of_exprs<const N: usize>(
        formula: impl Fn([Expr; N]) -> Expr + Send + Sync + 'static,
    ) -> UserFunction {
        UserFunction::new(move |args| {
            args.expect(N).and_then(|()| args.expect_no_keywords())?;
            formula(std::array::from_fn(|at| Expr::from_term(args.terms[at].clone()))).to_term()
        })
    }

    /// A function of arrays that works element by element, with NumPy's rules. A null gives null.
    #[cfg(feature = "arrays")]
    pub fn of_arrays(
        function: impl Fn(
            &[spelter_array::Array<'static>],
        ) -> spelter_array::Result<spelter_array::Array<'static>>
        + Send
        + Sync
        + 'static,
    ) -> UserFunction {
        UserFunction::new(move |args| {
            args.expect_no_keywords()?;
            let (numbers, mut failure) = (args.numbers()?, None);
            let types: Vec<DataType> = numbers.iter().map(|it| it.ty().clone()).collect();
            let exprs: Vec<Expr> = numbers.into_iter().map(Expr::from_term).collect();
            let traced = Expr::trace_arrays(&exprs, &types, |arrays| {
                let result = function(arrays).inspect_err(|why| failure = Some(why.to_string()));
                result.map(|array| vec![array])
            })?;
            let why = failure.unwrap_or_else(|| "it does not work element by element".into());
            let refusal = || Error::query(format!("`{}` cannot be inlined: {why}", args.name));
            traced.ok_or_else(refusal)?[0].to_term()
        })
    }

    pub fn call(&self, args: impl IntoIterator<Item = impl IntoColumn>) -> Expr {
        self.call_as("function", listed(args), &[])
    }

    /// `name` is for messages, and `keywords` name the last few arguments.
    pub fn call_as(&self, name: &str, args: Vec<Expr>, keywords: &[Arc<str>]) -> Expr {
        Expr::new(Kind::UserFunction(self.clone(), Spelling::new(name, keywords)), args)
    }

    pub fn bind(&self, args: Arguments) -> Result<Term> {
        Ok((self.0)(args)?.shown_as_call(args.name, args.terms))
    }
}

impl UserAggregate {
    /// `bind` types each call.
    pub fn new(bind: impl Fn(Arguments) -> Result<Folding> + Send + Sync + 'static) -> Self {
        UserAggregate(Arc::new(bind))
    }

    /// Each of `lift` gives one field of a row's state from the arguments, and `finish` gives the
    /// result from the fields of the total. With no `lift`, the arguments are the fields.
    pub fn of_monoid(lift: Vec<UserFunction>, monoid: UserMonoid, finish: UserFunction) -> Self {
        UserAggregate::new(move |args| {
            let field = |lift: &UserFunction| Ok(functions::strictly(args.terms, (lift.0)(args)?));
            let fields = match lift.is_empty() {
                true => args.expect_no_keywords().and_then(|()| args.numbers())?,
                false => lift.iter().map(field).collect::<Result<_>>()?,
            };
            let (monoid, state) = monoid.typed(&fields)?;
            Ok(Folding { state, monoid, finish: finish.clone() })
        })
    }

    pub fn call(&self, args: impl IntoIterator<Item = impl IntoColumn>) -> Expr {
        self.call_as("aggregate", listed(args), &[])
    }

    /// As [`UserFunction::call_as`].
    pub fn call_as(&self, name: &str, args: Vec<Expr>, keywords: &[Arc<str>]) -> Expr {
        Expr::new(Kind::UserAggregate(self.clone(), Spelling::new(name, keywords)), args)
    }

    /// As [`functions::aggregate`].
    pub fn bind(
        &self,
        args: Arguments,
        modifiers: Modifiers,
        fold: &mut dyn FnMut(Fold, DataType) -> Term,
    ) -> Result<Term> {
        let Folding { mut state, monoid, finish } = (self.0)(args)?;
        let Modifiers { distinct, filter, order } = modifiers;
        let filter = filter.map(functions::condition).transpose()?;
        let types: Vec<DataType> = field_types(&monoid).collect();
        if types.len() != state.len() || state.is_empty() {
            return Err(Error::query(format!("the state of `{}` is not its monoid's", args.name)));
        }
        // Rows that differ may have one state. A null that is not skipped is a value like another.
        for arg in args.terms.iter().filter(|arg| distinct && arg.as_literal().is_none()) {
            match functions::is_strict_in(&state[0], arg) {
                true => state.push(arg.clone()),
                false => state.extend(functions::never_null(arg).into_iter().flatten()),
            }
        }
        let mut field = |(at, ty): (usize, DataType)| {
            let monoid = match order.is_empty() || monoid.commutes {
                true => Monoid::Custom(monoid.clone(), at),
                false => Monoid::Ordered(in_order(&monoid, at), order.clone()),
            };
            fold(Fold { monoid, args: state.clone(), filter: filter.clone(), distinct }, ty)
        };
        let total: Vec<Term> = types.into_iter().enumerate().map(&mut field).collect();
        let result = (finish.0)(Arguments { name: args.name, terms: &total, keywords: &[] })?;
        Ok(functions::strictly(&total[..1], result))
    }
}

/// A monoid of one field, whose total is the result.
impl From<UserMonoid> for UserAggregate {
    fn from(monoid: UserMonoid) -> UserAggregate {
        let sole = UserFunction::new(|total| match total.terms {
            [only] => Ok(only.clone()),
            _ => Err(Error::query(format!("`{}` needs a function to finish it", total.name))),
        });
        UserAggregate::of_monoid(Vec::new(), monoid, sole)
    }
}

fn field_types(monoid: &Custom) -> impl Iterator<Item = DataType> {
    monoid.identity.result_type().leaves().into_iter().filter_map(Type::as_scalar).map(type_of)
}

/// One field of the monoid's total, for groups whose rows have been put in order.
fn in_order(monoid: &Arc<Custom>, field: usize) -> Ordered {
    let (monoid, types) = (monoid.clone(), field_types(monoid).collect::<Vec<_>>());
    let name = format!("{}.{field} #{:x}", monoid.combine.name(), hash_of(&monoid));
    Ordered::with_settings(name, move |args, bounds, settings: &Settings| {
        let (ty, mut totals) = (types[field].clone(), vec![Value::Null; bounds.len() - 1]);
        let groups = (0..).zip(bounds.windows(2));
        let numbers = groups.flat_map(|(group, ends)| (ends[0]..ends[1]).map(move |_| group));
        let numbers = Vector::from_integers(DataType::I64, numbers.collect());
        if numbers.is_empty() {
            return Ok(Vector::from_values(ty, &totals));
        }
        let vectors = [numbers].into_iter().chain(args[..types.len()].iter().cloned());
        let named = vectors.enumerate().map(|(at, vector)| (at.to_string().into(), vector));
        let rows = Table::from_vectors(named.collect())?.plan().clone();
        let (key, fields) = rows.columns().split_first().expect("it has the groups' numbers");
        let (monoid, args) =
            (Monoid::Custom(monoid.clone(), field), fields.iter().map(Column::term).collect());
        let fold = Fold { monoid, args, filter: None, distinct: false };
        let (keys, folds) =
            (vec![(key.fresh(), key.term())], vec![(Column::new("total", ty.clone()), fold)]);
        for batch in Table::from_plan(rows.clone().group(keys, folds)).run(settings)? {
            for row in 0..batch.len() {
                let group = batch.columns()[0].get(row).as_integer().expect("it is a number");
                totals[group as usize] = batch.columns()[1].get(row);
            }
        }
        Ok(Vector::from_values(ty, &totals))
    })
}

fn hash_of(monoid: &Custom) -> u64 {
    std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, monoid)
}

/// How a call in an expression is written.
pub(super) struct Spelling {
    name: Arc<str>,
    keywords: Vec<Arc<str>>,
}

impl Spelling {
    fn new(name: &str, keywords: &[Arc<str>]) -> Spelling {
        Spelling { name: name.into(), keywords: keywords.to_vec() }
    }

    pub fn with<'a>(&'a self, terms: &'a [Term]) -> Arguments<'a> {
        let keywords = &self.keywords[..self.keywords.len().min(terms.len())];
        Arguments { name: &self.name, terms, keywords }
    }
}

impl Expr {
    /// Stands for a term that has been bound already.
    pub fn from_term(term: Term) -> Expr {
        Expr::new(Kind::Bound(term), [])
    }

    /// For an expression of [terms](Self::from_term) and constants, which reads only its own row.
    pub fn to_term(&self) -> Result<Term> {
        let mut binder = Binder::new(&Table::unit());
        let mut terms =
            binder.terms(std::slice::from_ref(self), &mut Context::grouped(Vec::new()))?;
        let reads_one_row = binder.folds.is_empty() && binder.rows() == *binder.table.plan();
        let why =
            "a function gives one value from one row, so it cannot use an aggregate or a window";
        terms.pop().filter(|_| reads_one_row && terms.is_empty()).ok_or_else(|| Error::query(why))
    }
}
