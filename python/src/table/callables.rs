//! Python's functions and aggregates as those of queries.
//!
//! `spelter._kernel.formulas` translates one for the types of its arguments. A call finds a
//! translation whose guards still hold, and makes terms of it without running any more Python.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use spelter::Fragment;
use spelter_sql::Callable;
use spelter_table::plan::Custom;
use spelter_table::term::Term;
use spelter_table::{
    Arguments, DataType, Error, ErrorKind, Expr, Folding, Result, TimeUnit, UserAggregate,
    UserFunction, Value, functions,
};

use super::node::Node;
use super::{Object, Raise, transducers};
use crate::error::OrRaise;
use crate::guards::{Guards, Known, Parameter};

const HELPERS: &str = "spelter._table.callables";

/// The translations of all functions that have one piece of code.
#[pyclass(frozen, module = "spelter._native")]
#[derive(Default)]
pub struct Translations(Known<Translation>);

#[pymethods]
impl Translations {
    #[new]
    fn new() -> Translations {
        Translations::default()
    }
}

struct Translation {
    kinds: Kinds,
    keywords: Vec<Arc<str>>,
    guards: Guards,
    /// The arguments whose null gives null.
    strict: Vec<usize>,
    /// The result, or each field of a row's state. There is none for a function of arrays.
    formulas: Vec<Formula>,
    /// With what finishes its total.
    monoid: Option<(Arc<Custom>, Formula)>,
}

/// For each argument, the type that the function sees, and what it sees of a constant.
type Kinds = SmallVec<[(DataType, Constant); 4]>;

#[derive(Clone, PartialEq)]
enum Constant {
    No,
    Number,
    Text(Value),
}

struct Formula {
    /// Nothing, if it always gives `None`.
    fragment: Option<Fragment>,
    /// For its first parameters. The others take what it reads from Python.
    sources: Vec<Source>,
    result: Meaning,
}

/// One of SQL's functions of some operands, and whether a null is to be filled in.
#[derive(FromPyObject)]
struct Source(String, Vec<Operand>, bool);

#[derive(FromPyObject)]
enum Operand {
    Argument(usize),
    Text(String),
}

/// What the number that a formula gives stands for.
enum Meaning {
    Itself,
    Count(DataType),
    Code(Vec<(i64, Operand)>),
}

impl Operand {
    fn term(&self, args: &[Term]) -> Term {
        match self {
            Operand::Argument(at) => args[*at].clone(),
            Operand::Text(text) => Term::literal(Value::text(text), DataType::String),
        }
    }
}

impl Formula {
    fn of(name: &str, formula: &Object<'_>) -> PyResult<Formula> {
        let (text, sources, result): (Option<String>, _, Object) = formula.extract()?;
        let result = match result.extract::<Option<String>>() {
            Ok(None) => Meaning::Itself,
            Ok(Some(ty)) => Meaning::Count(ty.parse().raise()?),
            Err(_) => Meaning::Code(result.extract()?),
        };
        let fragment = text.map(|text| Fragment::parse(name, &text).or_raise()).transpose()?;
        Ok(Formula { fragment, sources, result })
    }

    fn term(&self, args: Arguments, read: &[Term], strict: &[Term]) -> Result<Term> {
        let Some(fragment) = &self.fragment else { return Ok(Term::null(DataType::Null)) };
        let source = |Source(function, operands, is_filled): &Source| {
            let term = match (function.as_str(), &operands[..]) {
                ("number", &[Operand::Argument(at)]) => args.number(at)?,
                ("true", _) => Term::truth(true),
                _ => functions::call(
                    function,
                    operands.iter().map(|it| it.term(args.terms)).collect(),
                )?,
            };
            let filled = is_filled.then(|| functions::never_null(&term)).flatten();
            Ok(filled.map_or(term, |[_, filled]| filled))
        };
        let given = self.sources.iter().map(source).chain(read.iter().cloned().map(Ok));
        let number = functions::kernel(fragment, &given.collect::<Result<Vec<_>>>()?, strict)?;
        match &self.result {
            Meaning::Itself => Ok(number),
            Meaning::Count(ty) => Ok(functions::from_number(number, ty)),
            Meaning::Code(options) => {
                let options: Vec<_> =
                    options.iter().map(|it| (it.0, it.1.term(args.terms))).collect();
                Ok(functions::decoded(&number, &options))
            }
        }
    }
}

fn kinds_of(args: Arguments) -> Result<Kinds> {
    let kind = |(at, term): (usize, &Term)| {
        let unit = TimeUnit::Microsecond;
        let ty = match term.ty() {
            DataType::Null | DataType::String | DataType::Date => term.ty().clone(),
            DataType::Timestamp { zone, .. } => DataType::Timestamp { unit, zone: zone.clone() },
            DataType::Duration(_) | DataType::Interval => DataType::Duration(unit),
            DataType::Decimal { .. } => DataType::F64,
            _ => args.number(at)?.ty().clone(),
        };
        let constant = match term.as_literal() {
            Some(text @ Value::Bytes(_)) => Constant::Text(text.clone()),
            Some(Value::Null) | None => Constant::No,
            Some(_) => Constant::Number,
        };
        Ok((ty, constant))
    };
    args.terms.iter().enumerate().map(kind).collect()
}

/// A function or an aggregate of Python's.
struct Callee {
    object: Py<PyAny>,
    translations: Py<Translations>,
}

impl Callee {
    /// The translation for these arguments, and the values that it reads from Python now.
    fn fitted(&self, args: Arguments) -> Result<(Arc<Translation>, Vec<Term>)> {
        let kinds = kinds_of(args)?;
        within_query(args.name, |py| {
            let roots = PyTuple::new(py, [&self.object])?;
            let fits = |it: &Translation| {
                let has_types = it.kinds == kinds && it.keywords == args.keywords;
                has_types.then(|| it.guards.parameters(&roots))?
            };
            let known = &self.translations.get().0;
            let (translation, read) = known.fitting(fits, || self.translated(py, args, &kinds))?;
            let mut terms = Vec::new();
            read.values.iter().try_for_each(|it| add_literals(it, &mut terms))?;
            Ok((translation, terms))
        })
    }

    fn translated(&self, py: Python<'_>, args: Arguments, kinds: &Kinds) -> PyResult<Translation> {
        let described = kinds.iter().map(|(ty, constant)| match constant {
            Constant::Text(text) => (ty.to_string(), text.as_text()).into_bound_py_any(py),
            _ => (ty.to_string(), *constant == Constant::Number).into_bound_py_any(py),
        });
        let arguments = (&self.object, described.collect::<PyResult<Vec<_>>>()?, keywords_of(args));
        let program = py.import(HELPERS)?.call_method1("translate", arguments)?;
        type Monoid<'py> = (String, String, bool, Object<'py>);
        let (name, steps, strict, formulas, monoid): (String, _, _, Vec<Object>, Option<Monoid>) =
            program.extract()?;
        let parse = |text: &str| Fragment::parse(&name, text).or_raise();
        let monoid = monoid.map(|(combine, identity, commutes, finish)| {
            let custom =
                Custom { combine: parse(&combine)?, identity: parse(&identity)?, commutes };
            PyResult::Ok((Arc::new(custom), Formula::of(&name, &finish)?))
        });
        Ok(Translation {
            kinds: kinds.clone(),
            keywords: args.keywords.to_vec(),
            guards: Guards::of(steps)?,
            strict,
            formulas: formulas.iter().map(|it| Formula::of(&name, it)).collect::<PyResult<_>>()?,
            monoid: monoid.transpose()?,
        })
    }

    fn term(&self, args: Arguments) -> Result<Term> {
        let (translation, read) = self.fitted(args)?;
        match translation.terms(args, &read)?.pop() {
            Some(term) => Ok(term),
            None => self.traced(args),
        }
    }

    /// For a function of arrays, which runs on placeholders at each call.
    fn traced(&self, args: Arguments) -> Result<Term> {
        let numbers = (0..args.terms.len()).map(|at| match args.terms[at].as_literal() {
            Some(Value::Bytes(_)) => Ok(args.terms[at].clone()),
            _ => args.number(at),
        });
        let numbers = numbers.collect::<Result<Vec<Term>>>()?;
        let traced = within_query(args.name, |py| {
            let described = numbers.iter().map(|term| {
                let value = match term.as_literal() {
                    Some(Value::Bool(truth)) => truth.into_bound_py_any(py),
                    Some(Value::Integer(integer)) => integer.into_bound_py_any(py),
                    Some(Value::Float(float)) => float.into_bound_py_any(py),
                    Some(text @ Value::Bytes(_)) => text.as_text().into_bound_py_any(py),
                    _ => Node(Expr::from_term(term.clone())).into_bound_py_any(py),
                };
                Ok((term.ty().to_string(), value?))
            });
            let arguments =
                (&self.object, described.collect::<PyResult<Vec<_>>>()?, keywords_of(args));
            let node = py.import(HELPERS)?.call_method1("traced", arguments)?;
            Ok(node.cast::<Node>()?.get().0.clone())
        });
        traced?.to_term()
    }

    fn folding(&self, args: Arguments) -> Result<Folding> {
        let (translation, read) = self.fitted(args)?;
        let state = translation.terms(args, &read)?;
        let monoid = translation.monoid.as_ref().expect("an aggregate has one").0.clone();
        let finish = UserFunction::new(move |total| {
            let (_, finish) = translation.monoid.as_ref().expect("an aggregate has one");
            finish.term(total, &read, &total.terms[..1])
        });
        Ok(Folding { state, monoid, finish })
    }
}

impl Translation {
    fn terms(&self, args: Arguments, read: &[Term]) -> Result<Vec<Term>> {
        let strict: SmallVec<[Term; 4]> =
            self.strict.iter().map(|at| args.terms[*at].clone()).collect();
        self.formulas.iter().map(|formula| formula.term(args, read, &strict)).collect()
    }
}

fn keywords_of(args: Arguments<'_>) -> Vec<&str> {
    args.keywords.iter().map(|name| &**name).collect()
}

/// An array is its bytes, and then its extents if it has several.
fn add_literals(parameter: &Parameter, terms: &mut Vec<Term>) -> PyResult<()> {
    let number = match parameter {
        Parameter::Number(number) => number.item(),
        Parameter::Array { handle, is_whole: false } => handle.get().read()?.item(),
        Parameter::Array { handle, .. } => {
            let (handle, column) = (handle.get(), handle.get().read()?.to_column().or_raise()?);
            terms.push(Term::literal(Value::Bytes(column.bytes().into()), DataType::Binary));
            if handle.ndim() > 1 {
                terms.extend(handle.shape()?.iter().map(|extent| Term::integer(*extent as i64)));
            }
            return Ok(());
        }
    };
    terms.push(spelter_table::number_term(number.or_raise()?));
    Ok(())
}

/// A `QueryError` becomes ours, and is shown in the query. Any other reaches the caller as it is.
fn within_query<T>(name: &str, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        work(py).map_err(|error| {
            let ours = py.import("spelter._table.errors").and_then(|it| it.getattr("QueryError"));
            if ours.is_ok_and(|ours| error.is_instance(py, &ours)) {
                return Error::query(format!("`{name}` {}", error.value(py)));
            }
            let message = format!("while compiling `{name}`");
            Error { kind: ErrorKind::Query, message, ..Error::caused_by(error) }
        })
    })
}

/// Nothing, for what cannot be called, and so may be a table. It does not look into a function.
pub fn of(object: &Object<'_>) -> PyResult<Option<Callable>> {
    static PREPARED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if !object.is_callable() {
        return Ok(None);
    }
    let prepared = PREPARED.import(object.py(), HELPERS, "prepared")?.call1((object,))?;
    if prepared.is_none() {
        return Ok(transducers::of(object)?.map(Callable::Transducer));
    }
    let (object, translations, is_aggregate) = prepared.extract()?;
    let callee = Callee { object, translations };
    Ok(Some(match is_aggregate {
        true => UserAggregate::new(move |args| callee.folding(args)).into(),
        false => UserFunction::new(move |args| callee.term(args)).into(),
    }))
}

/// A call in an expression.
pub fn call(
    callee: &Object<'_>,
    name: &str,
    args: Vec<Expr>,
    keywords: &[String],
) -> PyResult<Expr> {
    let keywords: Vec<Arc<str>> = keywords.iter().map(|it| it.as_str().into()).collect();
    match of(callee)? {
        Some(Callable::Function(function)) => Ok(function.call_as(name, args, &keywords)),
        Some(Callable::Aggregate(aggregate)) => Ok(aggregate.call_as(name, args, &keywords)),
        _ => Err(Error::query(format!("`{name}` is no function or aggregate"))).raise(),
    }
}
