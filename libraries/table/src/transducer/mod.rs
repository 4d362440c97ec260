//! Transducers: users' operators, which keep state from row to row and give any number of rows.
//!
//! | Module | Job |
//! |---|---|
//! | `kernel` | A body in the loop IR, and its run on whole partitions |
//! | `batches` | What a body in ordinary code reads and writes |
//! | `bsp` | Those whose instances send one another messages |
//!
//! `order::partitions` puts their input in order, and `execute::transduce` runs them.

mod batches;
mod bsp;
mod kernel;

use std::fmt;
use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) use batches::Feed;
pub use batches::{Batches, Output};
pub(crate) use bsp::exchange;
pub use bsp::{Bsp, Instances, Outbox, Peer, Roster, Superstep, Vote};
pub(crate) use kernel::Strings;
pub use kernel::{Argument, Kernel};
use rustc_hash::FxHashSet;
use spelter::{Fragment, Settings};

use crate::plan::{Operation, Plan, SortKey};
use crate::storage::Batch;
use crate::term::{Column, Term};
use crate::{Class, DataType, Error, Field, Result, Value, functions};

/// An argument that is the same for all rows, with its name if the call gave one.
pub type Constant = (Option<String>, Value, DataType);

type Bind = dyn Fn(&[Constant]) -> Result<Body> + Send + Sync;
type Code = dyn Fn(Batches, &mut Output) -> Result<()> + Send + Sync;
/// Gives the bytes from which a cluster's [host](crate::cluster::Host) makes the same body.
pub type Packer = dyn Fn() -> Result<Vec<u8>> + Send + Sync;
type Whole = dyn Fn(Batch, &Settings) -> Result<Batch> + Send + Sync;
type Start = dyn Fn(&Roster) -> Result<Box<dyn Instances>> + Send + Sync;
type Addressed = dyn Fn(&DataType) -> Result<Body> + Send + Sync;

/// What a transducer does with the rows of one partition.
#[derive(Clone)]
pub enum Body {
    /// Versions of one kernel. The first runs that takes nulls wherever the rows have them.
    Kernels(Vec<Kernel>),
    /// It is called once for each partition, on any thread. With a packer, also in other processes.
    Batches(Arc<Code>, Option<Arc<Packer>>),
    /// A library's own operation, from all of a partition's inputs to its outputs, in any layouts.
    Whole(Arc<Whole>),
    /// Versions of one kernel that is a superstep. This and the rest are bulk-synchronous.
    Steps(Vec<Kernel>),
    /// It is called once for each run.
    Instances(Arc<Start>),
    /// It gives one of those two, for the type of the instances' addresses.
    Addressed(Arc<Addressed>),
}

/// A user's operator. It runs once for each partition of its input, and takes that partition's rows
/// in order. Cloning is cheap.
#[derive(Clone)]
pub struct Transducer {
    name: Arc<str>,
    inputs: Arc<[Field]>,
    outputs: Arc<[Field]>,
    bind: Arc<Bind>,
    /// Positions among the outputs, and whether each descends.
    pub(crate) sorted_by: Vec<(usize, bool)>,
    pub(crate) size: Size,
    pub(crate) batch_rows: usize,
    bsp: Option<Bsp>,
}

/// About how many rows a transducer gives: the sum of these two. It is only a guess.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub per_partition: f64,
    pub per_input_row: f64,
}

/// One use of a transducer. Its partitions come in the order of their keys, with nulls last.
#[derive(Clone, Debug)]
pub struct Transduce {
    pub transducer: Transducer,
    pub body: Body,
    /// Of the types of the transducer's inputs.
    pub args: Vec<Term>,
    pub partition: Vec<(Column, Term)>,
    pub order: Vec<SortKey>,
    pub outputs: Vec<Column>,
}

impl Transducer {
    /// `bind` gives the body for the constants of a call.
    pub fn new(
        name: &str,
        inputs: &[(&str, DataType)],
        outputs: &[(&str, DataType)],
        bind: impl Fn(&[Constant]) -> Result<Body> + Send + Sync + 'static,
    ) -> Result<Transducer> {
        if outputs.is_empty() {
            return Err(Error::query(format!("`{name}` needs an output column or more")));
        }
        let size = match inputs {
            [] => Size { per_partition: 1000.0, per_input_row: 0.0 },
            _ => Size { per_partition: 0.0, per_input_row: 1.0 },
        };
        Ok(Transducer {
            name: name.into(),
            inputs: declared(name, inputs)?,
            outputs: declared(name, outputs)?,
            bind: Arc::new(bind),
            sorted_by: Vec::new(),
            size,
            batch_rows: 1 << 16,
            bsp: None,
        })
    }

    /// One in ordinary code, with no constants.
    pub fn of_batches(
        name: &str,
        inputs: &[(&str, DataType)],
        outputs: &[(&str, DataType)],
        code: impl Fn(Batches, &mut Output) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Transducer> {
        Transducer::of_body(name, inputs, outputs, Body::Batches(Arc::new(code), None))
    }

    /// One with no constants.
    pub fn of_body(
        name: &str,
        inputs: &[(&str, DataType)],
        outputs: &[(&str, DataType)],
        body: Body,
    ) -> Result<Transducer> {
        let refusal = format!("`{name}` has no constants");
        Transducer::new(name, inputs, outputs, move |constants| match constants {
            [] => Ok(body.clone()),
            _ => Err(Error::query(&refusal)),
        })
    }

    /// One that is compiled from a function as [`Kernel::new`] takes it. The parameters after its
    /// inputs are the constants of a call.
    pub fn of_kernel(
        inputs: &[(&str, DataType)],
        outputs: &[(&str, DataType)],
        fragment: &Fragment,
    ) -> Result<Transducer> {
        let (own, count) = (fragment.clone(), inputs.len());
        Transducer::new(fragment.name(), inputs, outputs, move |constants| {
            let arguments = kernel::constant_arguments(&own, count, constants)?;
            Ok(Body::Kernels(vec![Kernel::new(&own, arguments)?]))
        })
    }

    /// Promises that each partition's output is in this order, with no nulls in these columns. Each
    /// pair is a name, and whether it descends. A run that breaks the promise is an error.
    pub fn sorted_by(self, columns: &[(&str, bool)]) -> Result<Transducer> {
        let position = |&(name, descending): &(&str, bool)| {
            let has_order = |it: &Field| *it.name == *name && it.ty.class() != Class::Opaque;
            let why = || format!("`{}` has no output `{name}` to be sorted by", self.name);
            let at = self.outputs.iter().position(has_order).ok_or_else(|| Error::query(why()))?;
            Ok((at, descending))
        };
        Ok(Transducer { sorted_by: columns.iter().map(position).collect::<Result<_>>()?, ..self })
    }

    pub fn sized(self, size: Size) -> Result<Transducer> {
        if ![size.per_partition, size.per_input_row].iter().all(|it| it.is_finite() && *it >= 0.0) {
            return Err(Error::query(format!("the size of `{}` is no number of rows", self.name)));
        }
        Ok(Transducer { size, ..self })
    }

    /// Sets the most rows that one of its [`Batches`] has.
    pub fn batch_rows(self, most: usize) -> Transducer {
        Transducer { batch_rows: most.max(1), ..self }
    }

    /// The same declarations with this body, whatever the constants.
    pub fn with_body(&self, body: Body) -> Transducer {
        Transducer { bind: Arc::new(move |_| Ok(body.clone())), ..self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn inputs(&self) -> &[Field] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[Field] {
        &self.outputs
    }

    /// Its rows for `args`, one for each input, on the rows of `input`. The columns are the
    /// partition's keys, and then the outputs. With no keys it runs once, even on no rows.
    pub fn apply(
        &self,
        input: Option<Plan>,
        args: Vec<Term>,
        partition: Vec<(Column, Term)>,
        order: Vec<SortKey>,
        constants: &[Constant],
    ) -> Result<Plan> {
        let (name, wanted) = (&self.name, self.inputs.len());
        if input.is_none() && wanted > 0 {
            return Err(Error::query(format!("`{name}` needs a table to read")));
        }
        if args.len() != wanted {
            let (names, given) = (names_of(&self.inputs), args.len());
            return Err(Error::query(format!("`{name}` reads {wanted} ({names}), not {given}")));
        }
        let mut keys = partition.iter().map(|it| &it.1).chain(order.iter().map(|it| &it.term));
        if let Some(key) = keys.find(|key| key.ty().class() == Class::Opaque) {
            return Err(Error::query(format!("a {} cannot be a key of `{name}`", key.ty())));
        }
        let arg = |(arg, field)| passed_as(arg, field, &format!("`{name}` takes"));
        let args = args.into_iter().zip(self.inputs()).map(arg).collect::<Result<_>>()?;
        let body = self.body(constants, &partition)?;
        let outputs = self.outputs.iter().map(|it| Column::new(it.name.clone(), it.ty.clone()));
        let (transducer, outputs) = (self.clone(), outputs.collect());
        let call = Transduce { transducer, body, args, partition, order, outputs };
        let input = input.unwrap_or_else(|| Plan::new(Operation::Unit, []));
        Ok(Plan::new(Operation::Transduce(Box::new(call)), [input]))
    }

    fn body(&self, constants: &[Constant], partition: &[(Column, Term)]) -> Result<Body> {
        let address =
            self.bsp.as_ref().map(|bsp| bsp.address(&self.name, partition)).transpose()?;
        let body = match ((self.bind)(constants)?, &address) {
            (Body::Addressed(make), Some(address)) => make(address)?,
            (body, _) => body,
        };
        match (&body, address) {
            (Body::Kernels(all), None) => all.iter().try_for_each(|it| it.check(self))?,
            (Body::Steps(all), Some(_)) => all.iter().try_for_each(|it| it.check_step(self))?,
            (Body::Batches(..) | Body::Whole(_), None) | (Body::Instances(_), Some(_)) => {}
            _ => {
                let why = "needs both a `Bsp` and a body of steps or instances, or neither";
                return Err(Error::query(format!("`{}` {why}", self.name)));
            }
        }
        Ok(body)
    }
}

/// Runs a user's code, whose panic becomes an error.
pub(crate) fn guarded<T>(name: &str, code: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|panic| {
        let why = panic.downcast_ref::<String>().map(String::as_str);
        let why = why.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::fault(format!("`{name}` panicked: {why}")))
    })
}

fn declared(transducer: &str, columns: &[(&str, DataType)]) -> Result<Arc<[Field]>> {
    let mut seen = FxHashSet::default();
    if let Some((name, _)) = columns.iter().find(|(name, _)| !seen.insert(name)) {
        return Err(Error::query(format!("`{transducer}` declares `{name}` twice")));
    }
    Ok(columns.iter().map(|(name, ty)| Field { name: (*name).into(), ty: ty.clone() }).collect())
}

fn names_of(fields: &[Field]) -> String {
    fields.iter().map(|field| &*field.name).collect::<Vec<_>>().join(", ")
}

/// The term as the field's type, unless that is of a narrower kind: no float becomes an integer
/// unasked, and no number a string. `subject` starts the error's sentence.
pub fn passed_as(term: Term, Field { name, ty }: &Field, subject: &str) -> Result<Term> {
    let kind = |ty: &DataType| match ty {
        DataType::HugeInt => discriminant(&DataType::I64),
        DataType::Interval => discriminant(&DataType::Duration(crate::TimeUnit::Second)),
        _ => discriminant(ty),
    };
    let common = functions::common_type(&[&term, &Column::new("", ty.clone()).term()]);
    if ty.class() != Class::Opaque && !common.is_ok_and(|common| kind(&common) == kind(ty)) {
        return Err(Error::query(format!("{subject} `{name}` as {ty}, not {}", term.ty())));
    }
    functions::cast(term, ty)
}

impl Body {
    /// What `explain` calls it.
    pub(crate) fn form(&self) -> &'static str {
        match self {
            Body::Kernels(_) => "compiled",
            Body::Batches(..) => "not compiled",
            Body::Whole(_) => "built in",
            Body::Steps(_) => "in supersteps, compiled",
            Body::Instances(_) | Body::Addressed(_) => "in supersteps, not compiled",
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.form())
    }
}

impl fmt::Debug for Transducer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}({}) -> ({})", self.name, names_of(&self.inputs), names_of(&self.outputs))
    }
}
