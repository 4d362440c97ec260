//! Arrays for a library that has rows of its own: its columns as arrays, and element-wise graphs as
//! functions of one row.
//!
//! Equal graphs give equal fragments, so what was compiled for one serves the next.

use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError};

use lru::LruCache;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use spelter::ir::{self, Builder};
use spelter::{Column, Fragment, Literal, Scalar, Sources, Type};
use spelter_runtime::PerProcess;

use crate::independent::operands_first;
use crate::node::{Args, Map, Node, Op, State};
use crate::{Array, DType, Error, Result};

/// The length of every placeholder. No array this long is worked on at once.
const ROWS: usize = 251;
const MAX_KEPT: NonZero<usize> = NonZero::new(1024).unwrap();

#[derive(Clone, PartialEq, Eq, Hash)]
enum Step {
    Parameter(usize),
    Constant(Scalar, u64),
    Map(Map, SmallVec<[usize; 3]>),
    Call(Fragment, SmallVec<[usize; 3]>),
    Field(u32, usize),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Outline {
    parameters: Vec<Scalar>,
    steps: Vec<Step>,
    results: Vec<usize>,
    /// Its parameters are the fields of two items, and its numbers are compiled in.
    is_monoid: bool,
}

impl Array<'static> {
    /// Stands for a column while a function is traced. It has no values, so a function that looks
    /// at them gives an error.
    pub fn placeholder(dtype: DType) -> Array<'static> {
        let node = Node::new(Op::Copy(smallvec![0]), dtype, smallvec![ROWS], Args::new());
        *node.state() = State::Lost;
        Array::of(node)
    }

    /// Shares the column's memory, and never writes to it.
    pub fn over_column(column: Column<'static>) -> Array<'static> {
        let (first, dtype, shape) =
            (column.bytes().as_ptr(), column.scalar().into(), [column.len()]);
        // SAFETY: a column holds aligned, valid scalars that never change.
        unsafe { Array::from_raw(first, dtype, &shape, &[1], column, false) }
    }

    /// Evaluates it, and shares its elements in C order.
    pub fn to_column(&self) -> Result<Column<'static>> {
        struct Held(Array<'static>);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes()
            }
        }
        Ok(Column::shared(self.dtype().scalar(), Arc::new(Held(self.contiguous()?))))
    }
}

/// The function that gives an element of `output` from one of each [placeholder](Array::placeholder),
/// and then from the numbers beside it. There is none if it reads anything else.
pub fn pointwise(inputs: &[Array], output: &Array) -> Result<Option<(Fragment, Vec<Literal>)>> {
    let traced = Outline::of(inputs, std::slice::from_ref(output), false);
    traced.map(|(outline, numbers)| Ok((outline.fragment()?, numbers))).transpose()
}

/// As [`pointwise`], for a function from two items to one. An item is a scalar, or else a struct
/// with a field for each placeholder.
pub fn combining(earlier: &[Array], later: &[Array], total: &[Array]) -> Result<Option<Fragment>> {
    let traced = Outline::of(&[earlier, later].concat(), total, true);
    traced.map(|(outline, _)| outline.fragment()).transpose()
}

/// One operation on scalars of these types.
pub(crate) fn map_fragment(map: Map, parameters: Vec<Scalar>) -> Result<Fragment> {
    let operands = (0..parameters.len()).collect();
    Outline::of_steps(parameters, [Step::Map(map, operands)]).fragment()
}

/// One field of what a function of scalars gives.
pub(crate) fn field_fragment(function: &Fragment, field: u32) -> Result<Fragment> {
    let parameters: Vec<Scalar> =
        function.signature().filter_map(|(_, ty)| ty.as_scalar()).collect();
    let steps = [
        Step::Call(function.clone(), (0..parameters.len()).collect()),
        Step::Field(field, parameters.len()),
    ];
    Outline::of_steps(parameters, steps).fragment()
}

impl Outline {
    /// The parameters are its first steps, and the last of these is its result.
    fn of_steps(parameters: Vec<Scalar>, steps: impl IntoIterator<Item = Step>) -> Outline {
        let steps: Vec<Step> = (0..parameters.len()).map(Step::Parameter).chain(steps).collect();
        Outline { parameters, results: vec![steps.len() - 1], steps, is_monoid: false }
    }

    fn of(inputs: &[Array], outputs: &[Array], is_monoid: bool) -> Option<(Outline, Vec<Literal>)> {
        let parameters = inputs.iter().map(|input| input.dtype().scalar()).collect();
        let mut outline = Outline { parameters, is_monoid, ..Outline::default() };
        let (mut numbers, mut places) = (Vec::new(), FxHashMap::<*const Node, usize>::default());
        let nodes = operands_first(outputs);
        for (node, args) in &nodes {
            if !matches!(node.shape[..], [] | [ROWS]) {
                return None;
            }
            let place_of = |arg: &Arc<Node>| places.get(&Arc::as_ptr(arg)).copied();
            let operands: SmallVec<_> =
                args.iter().flatten().map(place_of).collect::<Option<_>>()?;
            let is_uniform =
                node.value.get().is_none_or(|raw| raw.strides.iter().all(|it| *it == 0));
            let number =
                Array::of(node.clone()).get(&[0][..node.shape.len()]).filter(|_| is_uniform);
            let input = inputs.iter().position(|input| Arc::ptr_eq(&input.node, node));
            let step = match (input, number, &node.op, args.as_deref()) {
                (Some(input), ..) => Step::Parameter(input),
                (_, Some(number), op, _) if is_monoid || matches!(op, Op::Constant(_)) => {
                    Step::Constant(number.scalar(), number.bits())
                }
                (_, Some(number), ..) => {
                    numbers.push(number);
                    outline.parameters.push(number.scalar());
                    Step::Parameter(outline.parameters.len() - 1)
                }
                (.., None) => return None,
                (_, _, Op::Map(map), _) => Step::Map(*map, operands),
                (_, _, Op::Call(fragment, 0), _) => Step::Call(fragment.clone(), operands),
                (_, _, Op::Field(field), _) => Step::Field(*field, operands[0]),
                (_, _, op, Some(args)) => {
                    let same = match op {
                        Op::Copy(_) => 0,
                        Op::View(_) if args[0].shape.is_empty() => 0,
                        Op::Assign(view) if view.is_whole() => 1,
                        _ => return None,
                    };
                    places.insert(Arc::as_ptr(node), operands[same]);
                    continue;
                }
            };
            places.insert(Arc::as_ptr(node), outline.steps.len());
            outline.steps.push(step);
        }
        let result = |output: &Array| {
            places
                .get(&Arc::as_ptr(&output.node))
                .copied()
                .filter(|_| is_monoid || output.ndim() == 1)
        };
        outline.results = outputs.iter().map(result).collect::<Option<_>>()?;
        Some((outline, numbers))
    }

    fn fragment(self) -> Result<Fragment> {
        static KEPT: PerProcess<Mutex<LruCache<Outline, Fragment>>> =
            PerProcess::new(|| Mutex::new(LruCache::new(MAX_KEPT)));
        let mut kept = KEPT.get().lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(fragment) = kept.get(&self) {
            return Ok(fragment.clone());
        }
        let mut sources = Sources::default();
        let function = self.function(&mut sources).map_err(|why| Error::Type(why.message))?;
        let fragment = Fragment::from_translation(self.name(), &sources.text(), function)?;
        kept.put(self, fragment.clone());
        Ok(fragment)
    }

    /// That of its last operation.
    fn name(&self) -> &str {
        let named = self.steps.iter().rev().find_map(|step| match step {
            Step::Map(map, _) => Some(map.name()),
            Step::Call(fragment, _) => Some(fragment.name()),
            _ => None,
        });
        named.unwrap_or("array")
    }

    fn function(
        &self,
        sources: &mut Sources,
    ) -> std::result::Result<ir::Function, ir::CompileError> {
        let (mut b, mut parameters) = (Builder::default(), Vec::new());
        let width = if self.is_monoid { self.results.len().max(1) } else { 1 };
        for (at, fields) in self.parameters.chunks(width).enumerate() {
            let name = format!("arg{at}");
            if let [scalar] = fields {
                parameters.push(b.param(&name, (*scalar).into())?);
                continue;
            }
            let item = b.param(&name, Type::structure(fields.iter().map(|it| Type::from(*it))))?;
            for field in 0..width {
                parameters.push(b.field(item, field)?);
            }
        }
        let mut values = Vec::new();
        for step in &self.steps {
            let each = |places: &[usize]| places.iter().map(|&at| values[at]).collect::<Vec<_>>();
            let value = match step {
                Step::Parameter(at) => parameters[*at],
                Step::Constant(scalar, bits) => b.literal(Literal::from_bits(*scalar, *bits))?,
                Step::Map(map, operands) => b.push(map.op(), &each(operands))?,
                Step::Call(fragment, operands) => {
                    fragment.copy_into(&mut b, &each(operands), sources)?
                }
                Step::Field(field, call) => b.push(ir::Op::Field(*field), &[values[*call]])?,
            };
            values.push(value);
        }
        let results: Vec<_> = self.results.iter().map(|&at| values[at]).collect();
        let result =
            if let [result] = results[..] { result } else { b.push(ir::Op::Struct, &results)? };
        b.finish(result)
    }
}
