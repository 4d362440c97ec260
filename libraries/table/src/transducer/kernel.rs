//! A transducer's body in the loop IR, which runs on many partitions in one call.
//!
//! A column is a vector of its type's own scalar, or of `{scalar, bool}` to have nulls, which are
//! those with `false`. A string is an `i64`: its rank among all strings that the kernel can meet.
//! Nothing that a kernel gives is trusted.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use spelter::ir::{self, BinaryOp, Builder, BuilderType, CompileError, Op};
use spelter::{AnyLazy, Array, Column, Data, Fragment, Literal, Scalar, Settings, Sources, Type};

use super::{Constant, Transducer, passed_as};
use crate::order::{Partitions, ranks};
use crate::storage::{Batch, Flags, Layout, Vector};
use crate::term::Term;
use crate::{DataType, Error, Field, Result, Value, execute};

/// The value of a parameter that is the same for all rows.
#[derive(Clone, Serialize, Deserialize)]
pub enum Argument {
    Data(#[serde(with = "crate::wire::foreign::data")] Data<'static>),
    /// It is passed as its rank.
    Text(Arc<str>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Kernel {
    #[serde(with = "crate::wire::foreign::fragment")]
    pub(super) fragment: Fragment,
    pub(super) arguments: Vec<Argument>,
}

impl Kernel {
    /// `fragment` takes one partition's columns and then the arguments, and gives a vector of
    /// structs, with a field for each output.
    pub fn new(fragment: &Fragment, arguments: Vec<Argument>) -> Result<Kernel> {
        let (name, params) = (fragment.name(), fragment.signature().len());
        let columns = params.saturating_sub(arguments.len());
        let row = fragment.result_type().element().filter(|row| !row.fields().is_empty());
        let why = || format!("`{name}` gives {}, not a vector of structs", fragment.result_type());
        let row = row.ok_or_else(|| Error::query(why()))?;
        let mut sources = Sources::default();
        let function = for_each_partition(fragment, columns, row.fields(), &mut sources)?;
        let fragment = Fragment::from_translation(name, &sources.text(), function)?;
        Ok(Kernel { fragment, arguments })
    }

    /// As [`Self::new`], for a fragment that loops over partitions itself. It first takes a
    /// `vec[i32]` of their bounds, and each row that it gives starts with the `i32` number of one.
    pub fn of_partitions(fragment: Fragment, arguments: Vec<Argument>) -> Kernel {
        Kernel { fragment, arguments }
    }

    pub(super) fn check(&self, transducer: &Transducer) -> Result<()> {
        let (name, inputs) = (transducer.name(), transducer.inputs());
        if self.fragment.signature().len() != 1 + inputs.len() + self.arguments.len() {
            return Err(Error::query(format!("`{name}` needs a parameter for each input")));
        }
        for (field, (_, found)) in inputs.iter().zip(self.fragment.signature().skip(1)) {
            check_column(name, field, found.element())?;
        }
        check_outputs(transducer, self.fragment.result_type().element())
    }

    /// For each parameter after the bounds.
    pub(super) fn takes_nulls(&self) -> impl Iterator<Item = bool> {
        let columns = self.fragment.signature().skip(1);
        columns.map(|(_, ty)| ty.element().is_some_and(|it| it.as_scalar().is_none()))
    }

    /// The first that takes nulls wherever the rows have them, and their columns as it takes them.
    pub(super) fn fitting<'k>(
        kernels: &'k [Kernel],
        transducer: &Transducer,
        rows: &Batch,
        settings: &Settings,
    ) -> Result<(&'k Kernel, Vec<Data<'static>>)> {
        let flat = rows.columns.iter().map(|column| column.flat(settings));
        let flat: Vec<_> = flat.collect::<Result<_>>()?;
        let valid: Vec<_> = flat.iter().map(|it| it.validity(settings)).collect::<Result<_>>()?;
        let misfit = |kernel: &Kernel| {
            valid.iter().zip(kernel.takes_nulls()).position(|(it, takes)| it.is_some() && !takes)
        };
        let kernel = kernels.iter().find(|kernel| misfit(kernel).is_none()).ok_or_else(|| {
            let input = kernels.last().and_then(misfit).map(|at| &*transducer.inputs()[at].name);
            let (name, input) = (transducer.name(), input.unwrap_or_default());
            Error::fault(format!("`{name}` takes no nulls in `{input}`"))
        })?;
        let columns = flat.iter().zip(kernel.takes_nulls());
        let columns = columns.map(|(column, takes_nulls)| data_of(column, takes_nulls, settings));
        Ok((kernel, columns.collect::<Result<_>>()?))
    }

    pub(super) fn arguments(&self, strings: &Strings) -> impl Iterator<Item = Data<'static>> {
        self.arguments.iter().map(|argument| match argument {
            Argument::Data(data) => data.clone(),
            Argument::Text(text) => strings.rank_of(text).into(),
        })
    }

    pub(super) fn call<'a>(
        &self,
        args: impl IntoIterator<Item = &'a AnyLazy<'static>>,
        settings: &Settings,
    ) -> Result<Data<'static>> {
        let call = AnyLazy::apply(&self.fragment, &args.into_iter().collect::<Vec<_>>())?;
        let result = settings.evaluate_any(&[&call])?.remove(0);
        Ok(result.data().expect("it was evaluated").clone())
    }

    /// The partition of each row that the first fitting kernel gives, and those rows.
    pub(crate) fn run(
        kernels: &[Kernel],
        transducer: &Transducer,
        partitions: &Partitions,
        strings: &Strings,
        settings: &Settings,
    ) -> Result<(Column<'static>, Batch)> {
        let (kernel, columns) = Kernel::fitting(kernels, transducer, &partitions.rows, settings)?;
        let args = [partitions.bounds.clone().into()].into_iter().chain(columns);
        let result = kernel.call(&lazies(args.chain(kernel.arguments(strings)))?, settings)?;
        let (name, fields) = (transducer.name(), fields(&result));
        let numbers = scalars(&fields[0]).clone();
        let all: &[i32] = numbers.as_slice().expect("its type was checked");
        let falls = all.iter().zip(all.iter().skip(1)).fold(false, |falls, (a, b)| falls | (a > b));
        let is_outside = |number: &i32| !(0..partitions.keys.len as i32).contains(number);
        if falls || all.first().into_iter().chain(all.last()).any(is_outside) {
            return Err(Error::fault(format!("`{name}` gave wrong numbers of partitions")));
        }
        Ok((numbers, strings.outputs(&fields[1..], transducer)?))
    }
}

/// `found` is the element of the vector that holds it.
pub(super) fn check_column(name: &str, field: &Field, found: Option<&Type>) -> Result<()> {
    let Field { name: column, ty } = field;
    let why = || format!("the kernel `{name}` cannot hold `{column}`, a {ty}");
    let scalar = held_as(ty).ok_or_else(|| Error::query(why()))?;
    let with_nulls = Type::structure([scalar.into(), Scalar::Bool.into()]);
    if found.is_none_or(|found| *found != scalar.into() && *found != with_nulls) {
        return Err(Error::query(format!(
            "`{name}` has to hold `{column}`, a {ty}, in a vector of {scalar} or {with_nulls}"
        )));
    }
    Ok(())
}

/// A row has the number of its partition, and then the outputs.
pub(super) fn check_outputs(transducer: &Transducer, row: Option<&Type>) -> Result<()> {
    let (name, outputs) = (transducer.name(), transducer.outputs());
    let row = row.map_or(&[][..], Type::fields);
    if row.len() != 1 + outputs.len() || row[0] != Scalar::I32.into() {
        return Err(Error::query(format!("`{name}` needs a field for each output")));
    }
    outputs.iter().zip(&row[1..]).try_for_each(|(it, found)| check_column(name, it, Some(found)))
}

pub(super) fn lazies(
    data: impl IntoIterator<Item = Data<'static>>,
) -> Result<Vec<AnyLazy<'static>>> {
    Ok(data.into_iter().map(AnyLazy::from_data).collect::<Result<_, _>>()?)
}

/// A column of numbers as a kernel takes it.
pub(super) fn data_of(
    column: &Arc<Vector>,
    takes_nulls: bool,
    settings: &Settings,
) -> Result<Data<'static>> {
    let values = Array::Scalars(column.to_column(settings)?);
    if !takes_nulls {
        return Ok(Data::Vector(values));
    }
    let shared = |it| Column::shared(Scalar::Bool, Arc::new(Bytes::from(it)));
    let valid = column.validity(settings)?.map_or_else(|| vec![true; column.len].into(), shared);
    Ok(Data::Vector(Array::Structs(vec![values, Array::Scalars(valid)])))
}

/// The reverse of [`data_of`].
pub(super) fn vector_of(array: &Array<'static>, ty: DataType) -> Vector {
    let (values, valid) = match array {
        Array::Structs(parts) => (scalars(&parts[0]), Some(scalars(&parts[1]))),
        _ => (scalars(array), None),
    };
    let valid = valid.filter(|it| it.bytes().contains(&0)).map(flags);
    Vector { valid, ..Vector::from_column(ty, values.clone()) }
}

/// Those of a vector of structs.
pub(super) fn fields<'a>(rows: &'a Data<'static>) -> &'a [Array<'static>] {
    let Data::Vector(Array::Structs(fields)) = rows else { unreachable!("its type was checked") };
    fields
}

/// The scalar that stands for a type. Any value of it must be one of the type, or else be checked.
fn held_as(ty: &DataType) -> Option<Scalar> {
    match ty {
        DataType::String => Some(Scalar::I64),
        DataType::Null | DataType::Decimal { .. } | DataType::Time => None,
        _ => ty.own_scalar(),
    }
}

pub(super) fn scalars<'a>(array: &'a Array<'static>) -> &'a Column<'static> {
    let Array::Scalars(column) = array else { unreachable!("its type was checked") };
    column
}

/// A function as [`Kernel::of_partitions`] takes it.
fn for_each_partition(
    fragment: &Fragment,
    columns: usize,
    row: &[Type],
    sources: &mut Sources,
) -> Result<spelter::ir::Function, CompileError> {
    let mut b = Builder::default();
    let bounds = b.param("bounds", Type::vector(Scalar::I32.into()))?;
    let params = fragment.signature().map(|(name, ty)| b.param(name, ty.clone()));
    let mut args = params.collect::<Result<Vec<_>, _>>()?;
    let numbered = Type::structure([Scalar::I32.into()].into_iter().chain(row.iter().cloned()));
    let out = b.push(Op::New(BuilderType::Appender(numbered)), &[])?;
    let (zero, one, edges) = (b.literal(0i64)?, b.literal(1i64)?, b.push(Op::Len, &[bounds])?);
    let count = b.binary(BinaryOp::Sub, edges, one)?;
    let numbers = b.push(Op::Range, &[zero, count, one])?;
    let out = b.for_each(out, &[numbers], |b, round| {
        let (out, number) = (round[0], round[1]);
        let [start, rows] = span_of(b, bounds, number)?;
        for column in &mut args[..columns] {
            *column = b.push(Op::Slice, &[*column, start, rows])?;
        }
        let given = fragment.copy_into(b, &args, sources)?;
        let number = b.push(Op::Cast(Scalar::I32), &[number])?;
        append_each(b, out, Some(number), given)
    })?;
    let result = b.push(Op::Result, &[out])?;
    b.finish(result)
}

/// Where the part `at` starts by some `i32` bounds, and its length.
pub(super) fn span_of(
    b: &mut Builder,
    bounds: ir::Value,
    at: ir::Value,
) -> Result<[ir::Value; 2], CompileError> {
    let one = b.literal(1i64)?;
    let next = b.binary(BinaryOp::Add, at, one)?;
    let mut bound = |at| {
        let narrow = b.push(Op::Lookup, &[bounds, at])?;
        b.push(Op::Cast(Scalar::I64), &[narrow])
    };
    let (start, end) = (bound(at)?, bound(next)?);
    Ok([start, b.binary(BinaryOp::Sub, end, start)?])
}

/// Merges each struct of `rows`, with `first` before its fields.
pub(super) fn append_each(
    b: &mut Builder,
    out: ir::Value,
    first: Option<ir::Value>,
    rows: ir::Value,
) -> Result<ir::Value, CompileError> {
    b.for_each(out, &[rows], |b, round| {
        let mut fields = Vec::from_iter(first);
        for at in 0..b.ty(round[2]).fields().len() {
            fields.push(b.field(round[2], at)?);
        }
        let item = b.push(Op::Struct, &fields)?;
        b.push(Op::Merge, &[round[0], item])
    })
}

/// The constants of a call, by position or name, for the scalar parameters after some `columns`.
pub(super) fn constant_arguments(
    fragment: &Fragment,
    columns: usize,
    constants: &[Constant],
) -> Result<Vec<Argument>> {
    let (name, wanted) = (fragment.name(), fragment.signature().len().saturating_sub(columns));
    if constants.len() != wanted {
        let given = constants.len();
        return Err(Error::query(format!("`{name}` takes {wanted} constant(s), not {given}")));
    }
    let argument = |(at, (param, ty)): (usize, (&str, &Type))| {
        let named = constants.iter().find(|it| it.0.as_deref() == Some(param));
        let found = named.or(constants.get(at).filter(|it| it.0.is_none()));
        let missing = || Error::query(format!("`{name}` needs a constant for `{param}`"));
        let ((_, value, own), scalar) = found.zip(ty.as_scalar()).ok_or_else(missing)?;
        let field = Field { name: param.into(), ty: crate::api::type_of(scalar) };
        let given = Term::literal(value.clone(), own.clone());
        let literal =
            match execute::constant(&passed_as(given, &field, &format!("`{name}` takes"))?)? {
                Value::Bool(truth) => truth.into(),
                Value::Integer(integer) => Literal::integer(scalar, integer),
                Value::Float(float) => Literal::float(scalar, float),
                _ => return Err(missing()),
            };
        Ok(Argument::Data(Data::Scalar(literal)))
    };
    fragment.signature().skip(columns).enumerate().map(argument).collect()
}

/// All strings that some kernels can meet, each once and in order.
pub(crate) struct Strings(Arc<Vector>);

impl Strings {
    /// Replaces each string of `inputs` by its rank. Any of `keys` that is one of those is left
    /// encoded, as it would be later.
    pub fn rank(
        kernels: &[Kernel],
        inputs: &mut [Arc<Vector>],
        keys: &mut [Arc<Vector>],
        settings: &Settings,
    ) -> Result<Strings> {
        let arguments = kernels.iter().flat_map(|kernel| &kernel.arguments);
        let literals = arguments.filter_map(|argument| match argument {
            Argument::Text(text) => Some(Value::text(text)),
            Argument::Data(_) => None,
        });
        let literals = Vector::from_values(DataType::String, &literals.collect::<Vec<_>>());
        let (mut start, mut lists) = (literals.len, vec![Arc::new(literals)]);
        let mut inputs: Vec<_> = inputs.iter_mut().filter(|it| it.ty == DataType::String).collect();
        for input in &mut inputs {
            let encoded = input.encoded(settings)?;
            keys.iter_mut()
                .filter(|key| Arc::ptr_eq(key, input))
                .for_each(|key| *key = encoded.clone());
            **input = encoded;
            lists.push(dictionary(input));
        }
        let batches: Vec<_> = lists.iter().map(|it| Batch::new(it.len, vec![it.clone()])).collect();
        let mut all = Batch::concatenate(&batches, settings)?.columns.remove(0);
        let mut shared_ranks = Arc::new(Vector::from_integers(DataType::I64, Vec::new()));
        if !all.is_empty() {
            all = all.encoded(settings)?;
            (shared_ranks, all) = (ranks(&all, settings)?, dictionary(&all));
        }
        for (input, list) in inputs.into_iter().zip(&lists[1..]) {
            let own = Arc::new(shared_ranks.slice(start, list.len));
            (*input, start) = (Arc::new(own.take(&*ranks(input, settings)?)), start + list.len);
        }
        Ok(Strings(all))
    }

    fn rank_of(&self, text: &str) -> i64 {
        let (text, mut low, mut high) = (Value::text(text), 0, self.0.len);
        while low < high {
            let middle = low.midpoint(high);
            if self.0.get(middle).order(&text).is_lt() { low = middle + 1 } else { high = middle }
        }
        low as i64
    }

    pub(super) fn of_rank(&self, rank: i128) -> Option<Value> {
        (0..self.0.len as i128).contains(&rank).then(|| self.0.get(rank as usize))
    }

    /// The rows whose columns a kernel gave.
    pub(super) fn outputs(&self, arrays: &[Array<'static>], by: &Transducer) -> Result<Batch> {
        let output = |(array, field)| self.output(array, field).map(Arc::new);
        let outputs = arrays.iter().zip(by.outputs()).map(output).collect::<Result<_>>()?;
        Ok(Batch::new(arrays[0].len(), outputs))
    }

    fn output(&self, array: &Array<'static>, Field { name, ty }: &Field) -> Result<Vector> {
        if *ty != DataType::String {
            return Ok(vector_of(array, ty.clone()));
        }
        let vector = vector_of(array, DataType::I64);
        let values = scalars(if let Array::Structs(parts) = array { &parts[0] } else { array });
        let is_wrong = |(row, &rank): (usize, &i64)| {
            rank as u64 >= self.0.len as u64 && vector.valid.as_ref().is_none_or(|it| it.get(row))
        };
        if values.as_slice().unwrap_or_default().iter().enumerate().any(is_wrong) {
            return Err(Error::fault(format!("a kernel gave no string's rank as `{name}`")));
        }
        Ok(self.0.take(&vector))
    }
}

fn dictionary(encoded: &Vector) -> Arc<Vector> {
    let Layout::Coded { values, .. } = &encoded.layout else { unreachable!("it is encoded") };
    values.clone()
}

fn flags(bools: &Column<'static>) -> Flags {
    let vector = Vector::from_column(DataType::Bool, bools.clone());
    let Layout::Bools(flags) = vector.layout else { unreachable!("they are bools") };
    flags
}
