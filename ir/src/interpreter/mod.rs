//! The reference interpreter: what every back end and schedule must agree with.
//!
//! It is plain on purpose. It runs every node in order, and shares no storage code with the runtime.

mod builders;
mod collections;
mod numbers;

use std::sync::Arc;

use crate::{Fault, FaultKind, Function, Literal, Op, Region, Scalar, Type, Value, deeper};

/// A value, as a tree of its [hosted](Type::hosted) type. Equality is by bits.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Scalar(Literal),
    Vector(Arc<[Datum]>),
    Struct(Arc<[Datum]>),
}

impl Datum {
    /// The elements or fields; none for a scalar.
    pub fn parts(&self) -> &[Datum] {
        match self {
            Datum::Scalar(_) => &[],
            Datum::Vector(parts) | Datum::Struct(parts) => parts,
        }
    }

    /// A value of type `ty` with empty vectors, and `scalar` for each scalar.
    fn filled(ty: &Type, scalar: &impl Fn(Scalar) -> Literal) -> Datum {
        match ty {
            Type::Scalar(ty) => Datum::Scalar(scalar(*ty)),
            Type::Struct(fields) => {
                Datum::Struct(fields.iter().map(|ty| Datum::filled(ty, scalar)).collect())
            }
            Type::I128 => numbers::from_wide(0),
            Type::Vector(_) | Type::Dict(_) | Type::Builder(_) => Datum::Vector(Arc::new([])),
        }
    }

    fn literal(&self) -> Literal {
        let Datum::Scalar(literal) = self else { unreachable!("the verifier checked the type") };
        *literal
    }

    fn index(&self) -> i64 {
        self.literal().as_integer() as i64
    }

    fn of_index(index: i64) -> Datum {
        Datum::Scalar(index.into())
    }
}

/// Runs a verified function on one argument of the right type per parameter.
pub fn interpret(f: &Function, args: &[Datum]) -> Result<Datum, Fault> {
    let values = vec![Datum::of_index(0); f.value_count()];
    Interpreter { f, values, builders: Vec::new(), finished: Vec::new() }.region(f.body(), args)
}

struct Interpreter<'a> {
    f: &'a Function,
    /// A builder's value is an index into `builders`; an iterator's is `{start, count, stride}`.
    values: Vec<Datum>,
    /// A merger's or an appender's items, or a vecmerger's elements.
    builders: Vec<Vec<Datum>>,
    finished: Vec<usize>,
}

impl Interpreter<'_> {
    fn region(&mut self, region: Region, args: &[Datum]) -> Result<Datum, Fault> {
        let f = self.f;
        for (param, arg) in f.params(region).iter().zip(args) {
            self.values[param.index()] = arg.clone();
        }
        for &value in f.nodes(region) {
            self.values[value.index()] = match f.op(value).regions() {
                [] => self.simple(value).map_err(|kind| Fault { kind, span: f.span(value) })?,
                regions => deeper(|| self.control(value, regions))?,
            };
        }
        Ok(self.values[f.result(region).index()].clone())
    }

    fn control(&mut self, value: Value, regions: &[Region]) -> Result<Datum, Fault> {
        let (&first, inputs) = self.f.args(value).split_first().expect("it has an argument");
        let mut state = self.values[first.index()].clone();
        match self.f.op(value) {
            Op::If { .. } => self.region(regions[usize::from(!state.literal().is_true())], &[]),
            Op::For(body) => {
                let fault = |kind| Fault { kind, span: self.f.span(value) };
                for row in 0..self.common_length(inputs).map_err(fault)? {
                    let mut args = vec![state, Datum::of_index(row)];
                    args.extend(inputs.iter().map(|&input| self.element(input, row)));
                    state = self.region(*body, &args)?;
                }
                Ok(state)
            }
            Op::Sort(order) => {
                let mut follows = |a: &Datum, b: &Datum| {
                    Ok(self.region(*order, &[a.clone(), b.clone()])?.index() > 0)
                };
                Ok(Datum::Vector(collections::merge_sort(state.parts(), &mut follows)?.into()))
            }
            _ => loop {
                let step = self.region(regions[0], &[state])?;
                state = step.parts()[0].clone();
                if !step.parts()[1].literal().is_true() {
                    return Ok(state);
                }
            },
        }
    }

    fn simple(&mut self, value: Value) -> Result<Datum, FaultKind> {
        let f = self.f;
        let args: Vec<Datum> =
            f.args(value).iter().map(|arg| self.values[arg.index()].clone()).collect();
        let builder =
            || f.ty(f.args(value)[0]).as_builder().expect("the verifier checked the type");
        Ok(match (f.op(value), args.as_slice()) {
            (Op::Literal(literal), _) => Datum::Scalar(*literal),
            (Op::Undefined(ty), _) => Datum::filled(ty, &|scalar| Literal::integer(scalar, 0)),
            (
                Op::Unary(_)
                | Op::Binary(_)
                | Op::Cast(_)
                | Op::Widen
                | Op::Bitcast(_)
                | Op::Fma
                | Op::Mix,
                _,
            ) => numbers::apply(f.op(value), &args)?,
            (Op::Require(_), [test, value]) if test.literal().is_true() => value.clone(),
            (Op::Require(requirement), _) => return Err(FaultKind::Unmet(*requirement)),
            (Op::ToVec, [entries]) => entries.clone(),
            (Op::Find, [entries, key]) => {
                let found = collections::find(entries, key);
                let missing = || {
                    Datum::filled(&f.ty(value).fields()[1], &|scalar| Literal::integer(scalar, 0))
                };
                Datum::Struct(
                    [Datum::Scalar(found.is_some().into()), found.cloned().unwrap_or_else(missing)]
                        .into(),
                )
            }
            (Op::Word, [vector, offset]) => collections::word(vector, offset.index()),
            (Op::Index, [hashes]) => collections::index(hashes),
            (Op::Order { descending }, [keys]) => Datum::Vector(
                collections::order(keys, *descending)
                    .map(|at| Datum::of_index(at as i64))
                    .collect(),
            ),
            (Op::Sorted { descending }, [keys]) => Datum::Vector(
                collections::order(keys, *descending).map(|at| keys.parts()[at].clone()).collect(),
            ),
            (Op::Foreign(_), _) => return Err(FaultKind::NeedsCompiling),
            (Op::Select, [test, yes, no]) => {
                if test.literal().is_true() { yes } else { no }.clone()
            }
            (Op::Assert, [test]) if test.literal().is_true() => test.clone(),
            (Op::Assert, _) => return Err(FaultKind::AssertionFailed),
            (Op::Struct, fields) => Datum::Struct(fields.into()),
            (Op::Field(index), [whole]) => whole.parts()[*index as usize].clone(),
            (Op::Vector(_), elements) => Datum::Vector(elements.into()),
            (Op::Len, _) => Datum::of_index(self.common_length(f.args(value))?),
            (Op::Lookup, [vector, index]) => {
                vector.parts()[position(vector.parts(), index.index())?].clone()
            }
            (Op::Slice, [vector, start, count]) => {
                slice(vector.parts(), start.index(), count.index())?
            }
            (Op::Range, bounds) => range(bounds, None)?,
            (Op::Strided, [vector, bounds @ ..]) => range(bounds, Some(vector.parts()))?,
            (Op::New(_), initial) => {
                let slot = self.finished.pop().unwrap_or(self.builders.len());
                self.builders.resize(self.builders.len().max(slot + 1), Vec::new());
                self.builders[slot] = initial.iter().flat_map(Datum::parts).cloned().collect();
                Datum::of_index(slot as i64)
            }
            (Op::Merge, [slot, item, guard @ ..]) => {
                if guard.iter().all(|guard| guard.literal().is_true()) {
                    builders::merge(builder(), &mut self.builders[slot.index() as usize], item)?;
                }
                slot.clone()
            }
            (Op::Result, [slot]) => {
                self.finished.push(slot.index() as usize);
                builders::result(
                    builder(),
                    std::mem::take(&mut self.builders[slot.index() as usize]),
                )?
            }
            (Op::Peek, [slot, index]) => {
                let items = &self.builders[slot.index() as usize];
                Datum::Struct([slot.clone(), items[position(items, index.index())?].clone()].into())
            }
            (Op::Peek, [slot]) => {
                let items = &mut self.builders[slot.index() as usize];
                *items = vec![builders::result(builder(), std::mem::take(items))?];
                Datum::Struct([slot.clone(), items[0].clone()].into())
            }
            (op, _) => unreachable!("the verifier rejects {op:?} with these arguments"),
        })
    }

    fn common_length(&self, inputs: &[Value]) -> Result<i64, FaultKind> {
        let mut lengths = inputs.iter().map(|&input| {
            let parts = self.values[input.index()].parts();
            if self.f.op(input).is_iterator() { parts[1].index() } else { parts.len() as i64 }
        });
        let first = lengths.next().expect("there is an input");
        match lengths.find(|&other| other != first) {
            Some(other) => Err(FaultKind::UnequalLengths { first, other }),
            None => Ok(first),
        }
    }

    fn element(&self, input: Value, row: i64) -> Datum {
        let parts = self.values[input.index()].parts();
        let step = || parts[0].index().wrapping_add(row.wrapping_mul(parts[2].index()));
        match self.f.op(input) {
            Op::Range => Datum::of_index(step()),
            Op::Strided => self.element(self.f.args(input)[0], step()),
            _ => parts[row as usize].clone(),
        }
    }
}

fn position(elements: &[Datum], index: i64) -> Result<usize, FaultKind> {
    let fault = FaultKind::IndexOutOfRange { index, length: elements.len() as i64 };
    usize::try_from(index).ok().filter(|&index| index < elements.len()).ok_or(fault)
}

fn slice(elements: &[Datum], start: i64, count: i64) -> Result<Datum, FaultKind> {
    let fault = FaultKind::IndexOutOfRange { index: start, length: elements.len() as i64 };
    let rest = elements.get(start as usize..).ok_or(fault)?;
    Ok(Datum::Vector(rest[..rest.len().min(count as usize)].into()))
}

fn range(bounds: &[Datum], indexed: Option<&[Datum]>) -> Result<Datum, FaultKind> {
    let [start, end, stride] = [0, 1, 2].map(|bound| bounds[bound].literal().as_integer());
    if stride == 0 {
        return Err(FaultKind::ZeroStride);
    }
    let count = ((end - start + stride - stride.signum()) / stride).clamp(0, i64::MAX.into());
    if let (Some(elements), 1..) = (indexed, count) {
        position(elements, start as i64)?;
        position(elements, (start + (count - 1) * stride) as i64)?;
    }
    Ok(Datum::Struct([start, count, stride].map(|part| Datum::of_index(part as i64)).into()))
}
