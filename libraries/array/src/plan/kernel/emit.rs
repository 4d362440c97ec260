//! A kernel as IR. Each expression is emitted in the outermost loop that it can be, when it is
//! first needed, and a body's stores come after all its loads.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spelter::ir::schedule::Hints;
use spelter::ir::{
    BinaryOp, Builder, BuilderType, CompileError, Monoid, Op, Requirement, UnaryOp, Value, deeper,
};
use spelter::{Access, Routine, Scalar, Settings, Sources, Type};

use super::monoid::best_position;
use super::nest::{Nest, Pass, Scope};
use super::{Compiled, Expr, ExprId, Factor, Kernel, Linear, LoopId, Output, Param, Sink, Spot};
use crate::{Fold, Result};

type Built<T = Value> = std::result::Result<T, CompileError>;

/// The rows of a round, in a loop that walks down columns. Each round should use whole cache lines.
const COLUMN_LANES: u32 = 32;

struct Emitter<'k> {
    b: Builder,
    nest: &'k Nest<'k>,
    sources: Sources,
    params: Vec<Value>,
    /// The variable of each loop that is open.
    rows: Vec<Option<Value>>,
    values: Vec<Option<Value>>,
    /// The expressions that have values, oldest first. Those of a body end with it.
    defined: Vec<ExprId>,
    /// The current builder of each output, and of each running total.
    outputs: Vec<Value>,
    totals: FxHashMap<ExprId, Value>,
    types: Vec<Type>,
    emitted: Vec<(LoopId, usize)>,
}

pub(in crate::plan) fn compile(kernel: &Kernel, settings: &Settings) -> Result<Compiled> {
    let nest = Nest::new(kernel, !settings.device.is_gpu());
    let mut emitter = Emitter {
        b: Builder::default(),
        nest: &nest,
        sources: Sources::default(),
        params: Vec::new(),
        rows: vec![None; kernel.loops.len()],
        values: vec![None; kernel.exprs.len()],
        defined: Vec::new(),
        outputs: Vec::new(),
        totals: FxHashMap::default(),
        types: kernel.types(),
        emitted: Vec::new(),
    };
    let result = emitter.function();
    let Emitter { b, sources, emitted, .. } = emitter;
    let function = result.and_then(|result| b.finish(result));
    let function = function
        .map_err(|why| crate::Error::Value(format!("the kernel cannot be compiled: {why}")))?;
    let access = |param: &Param| match param {
        Param::Number(_) | Param::Vector(_) => Access::Checked,
        Param::Port(_) => Access::InRange,
        Param::Written(_) => Access::InPlace,
    };
    let access: Vec<_> = kernel.params.iter().map(access).collect();
    Ok(Compiled {
        routine: Routine::compile_for_device(function, &access, sources, settings)?,
        loops: emitted,
    })
}

impl Param {
    fn ty(self) -> Type {
        match self {
            Param::Number(scalar) => scalar.into(),
            Param::Port(scalar) | Param::Vector(scalar) | Param::Written(scalar) => {
                Type::vector(scalar.into())
            }
        }
    }
}

impl Kernel {
    /// A loop's builder has to be made before its items are.
    fn types(&self) -> Vec<Type> {
        let mut types: Vec<Type> = Vec::with_capacity(self.exprs.len());
        for expr in &self.exprs {
            let operand = |at: usize| types[expr.operands()[at] as usize].clone();
            let element = |vector: Type| vector.element().expect("it is a vector").clone();
            types.push(match expr {
                Expr::Param(param) => self.params[*param as usize].ty(),
                Expr::Literal(literal) => literal.scalar().into(),
                Expr::Position(_) => Type::I64,
                Expr::Load(port, _) => element(self.params[*port as usize].ty()),
                Expr::Map(map, _) => match map.op() {
                    Op::Binary(op) if op.is_comparison() => Type::BOOL,
                    Op::Cast(to) | Op::Bitcast(to) => to.into(),
                    Op::Select => operand(1),
                    _ => operand(0),
                },
                Expr::Take(_) => element(operand(0)),
                Expr::Call(fragment, _) => fragment.result_type().clone(),
                Expr::Field(field, _) => operand(0).fields()[*field as usize].clone(),
                Expr::Pair(_) => Type::structure([operand(0), operand(1)]),
                Expr::Fold(..) | Expr::Running(..) => operand(0),
            });
        }
        types
    }
}

impl Emitter<'_> {
    /// Gives the appended vectors and then a number, or the number alone if there are none.
    fn function(&mut self) -> Built {
        let kernel = self.nest.kernel;
        for (position, param) in kernel.params.iter().enumerate() {
            self.params.push(self.b.param(&format!("p{position}"), param.ty())?);
        }
        for output in &kernel.outputs {
            self.outputs.push(match *output {
                Output::InPlace(param, scalar, combine) => {
                    let builder = BuilderType::VecMerger(
                        scalar.into(),
                        combine.map_or(Monoid::Last, Monoid::Basic),
                    );
                    self.b.push(Op::New(builder), &[self.params[param as usize]])?
                }
                Output::Appended(scalar) => {
                    self.b.push(Op::New(BuilderType::Appender(scalar.into())), &[])?
                }
            });
        }
        self.body(
            None,
            &Pass { sinks: (0..kernel.sinks.len()).collect(), ..Pass::default() },
            &mut [],
        )?;
        // A builder that is not read would be dropped with its loop.
        let (mut results, mut lengths) = (Vec::new(), self.b.literal(0i64)?);
        for (output, &builder) in kernel.outputs.iter().zip(&self.outputs) {
            let vector = self.b.push(Op::Result, &[builder])?;
            if let Output::Appended(_) = output {
                results.push(vector);
            } else {
                let length = self.b.push(Op::Len, &[vector])?;
                lengths = self.b.binary(BinaryOp::Add, lengths, length)?;
            }
        }
        if results.is_empty() {
            Ok(lengths)
        } else {
            self.b.push(Op::Struct, &[results, vec![lengths]].concat())
        }
    }

    /// `builders` are those of the pass's folds, and then of what it keeps.
    fn body(&mut self, scope: Scope, pass: &Pass, builders: &mut [Value]) -> Built<()> {
        let (nest, mut kept) = (self.nest, FxHashMap::default());
        for inner in nest.passes(scope, pass) {
            deeper(|| self.pass(&inner, &mut kept))?;
        }
        let folded = pass.folds.iter().map(|&fold| nest.expr(fold).operands()[0]);
        for (builder, item) in builders.iter_mut().zip(folded.chain(pass.keeps.iter().copied())) {
            let item = self.value(item)?;
            *builder = self.b.push(Op::Merge, &[*builder, item])?;
        }
        let sinks = pass
            .sinks
            .iter()
            .map(|&sink| &nest.kernel.sinks[sink])
            .filter(|sink| sink.scope == scope);
        let merges: Vec<_> =
            sinks.map(|sink| Ok((sink.output, self.item(sink)?))).collect::<Built<_>>()?;
        for (output, item) in merges {
            self.outputs[output] =
                self.b.push(Op::Merge, &[vec![self.outputs[output]], item].concat())?;
        }
        Ok(())
    }

    /// What a sink merges, and any guard.
    fn item(&mut self, sink: &Sink) -> Built<Vec<Value>> {
        let (value, guard) =
            (self.value(sink.value)?, sink.guard.map(|guard| self.value(guard)).transpose()?);
        let position = match (&sink.at, self.nest.kernel.outputs[sink.output]) {
            (&Spot::InRange(position), _) => Some(self.value(position)?),
            (&Spot::Checked(position), Output::InPlace(param, ..)) => {
                let (position, length) =
                    (self.value(position)?, self.b.push(Op::Len, &[self.params[param as usize]])?);
                let [unsigned, length] =
                    [position, length].map(|it| self.b.push(Op::Cast(Scalar::U64), &[it]));
                let mut is_safe = self.b.binary(BinaryOp::Lt, unsigned?, length?)?;
                if let Some(guard) = guard {
                    let is_unused = self.b.push(Op::Unary(UnaryOp::Not), &[guard])?;
                    is_safe = self.b.binary(BinaryOp::Or, is_safe, is_unused)?;
                }
                Some(self.b.require(Requirement::InRange, is_safe, position)?)
            }
            _ => None,
        };
        let item =
            position.map_or(Ok(value), |position| self.b.push(Op::Struct, &[position, value]))?;
        Ok([item].into_iter().chain(guard).collect())
    }

    /// `kept` has the vectors that earlier passes of the same body left.
    fn pass(&mut self, pass: &Pass, kept: &mut FxHashMap<ExprId, Value>) -> Built<()> {
        let (nest, own) = (self.nest, &self.nest.kernel.loops[pass.over as usize]);
        for &input in pass.inputs.iter().filter(|&&input| !is_fixed_load(nest.expr(input))) {
            self.value(input)?;
        }
        let mut outputs: Vec<usize> =
            pass.sinks.iter().map(|&sink| nest.kernel.sinks[sink].output).collect();
        outputs.sort_unstable();
        outputs.dedup();
        let mut builders = Vec::new();
        for (position, &id) in pass.folds.iter().chain(&pass.keeps).chain(&pass.totals).enumerate()
        {
            let (ty, is_kept) = (
                self.types[id as usize].clone(),
                (pass.folds.len()..pass.folds.len() + pass.keeps.len()).contains(&position),
            );
            let builder = match *nest.expr(id) {
                _ if is_kept => BuilderType::Appender(ty),
                Expr::Fold(Fold::Merge(op), ..) | Expr::Running(op, ..) => {
                    BuilderType::Merger(ty, op.into())
                }
                Expr::Fold(fold, ..) => {
                    let monoid = best_position(
                        fold,
                        ty.fields()[0].as_scalar().expect("it is a pair of numbers"),
                    )?;
                    BuilderType::Merger(ty, monoid)
                }
                _ => unreachable!("only these have builders"),
            };
            builders.push(self.b.push(Op::New(builder), &[])?);
        }
        let (totals, first_output) = (pass.folds.len() + pass.keeps.len(), builders.len());
        builders.extend(outputs.iter().map(|&output| self.outputs[output]));
        let (zero, one) = (self.b.literal(0i64)?, self.b.literal(1i64)?);
        let rows = self.b.push(Op::Range, &[zero, self.params[own.rows as usize], one])?;
        let initial = self.b.push(Op::Struct, &builders)?;
        self.emitted.push((pass.over, self.b.depth()));

        let (params, known) = (self.b.open_loop(initial, &[rows])?, self.defined.len());
        self.rows[pass.over as usize] = Some(params[1]);
        let mut builders = self.fields(params[0])?;
        self.totals.extend(pass.totals.iter().copied().zip(builders[totals..].iter().copied()));
        outputs
            .iter()
            .zip(&builders[first_output..])
            .for_each(|(&output, &builder)| self.outputs[output] = builder);
        for &id in &pass.takes {
            let value = self.b.push(Op::Lookup, &[kept[&id], params[1]])?;
            self.define(id, value);
        }
        self.body(Some(pass.over), pass, &mut builders[..totals])?;
        builders.truncate(totals);
        builders.extend(pass.totals.iter().map(|id| self.totals[id]));
        builders.extend(outputs.iter().map(|&output| self.outputs[output]));
        let next = self.b.push(Op::Struct, &builders)?;
        let body = self.b.close(next);
        self.defined.drain(known..).for_each(|id| self.values[id as usize] = None);

        let filled = self.b.push(Op::For(body), &[initial, rows])?;
        let lanes = pass.has_inner_loops.then_some(if own.has_lanes { COLUMN_LANES } else { 1 });
        let threads = (own.parent.is_some() || own.has_one_thread).then_some(1);
        self.b.set_hints(filled, Hints { lanes, threads, ..Hints::default() });
        let builders = self.fields(filled)?;
        for (position, &id) in pass.folds.iter().chain(&pass.keeps).enumerate() {
            let result = self.b.push(Op::Result, &[builders[position]])?;
            if position < pass.folds.len() {
                self.define(id, result)
            } else {
                _ = kept.insert(id, result)
            }
        }
        outputs
            .iter()
            .zip(&builders[first_output..])
            .for_each(|(&output, &builder)| self.outputs[output] = builder);
        Ok(())
    }

    fn fields(&mut self, whole: Value) -> Built<Vec<Value>> {
        (0..self.b.ty(whole).fields().len()).map(|field| self.b.field(whole, field)).collect()
    }

    fn define(&mut self, id: ExprId, value: Value) {
        self.values[id as usize] = Some(value);
        self.defined.push(id);
    }

    fn value(&mut self, id: ExprId) -> Built {
        if let Some(value) = self.values[id as usize] {
            return Ok(value);
        }
        let expr = self.nest.expr(id);
        // The oldest first, so that each step of a chain is finished before the next is begun.
        let mut operands = SmallVec::<[ExprId; 4]>::from_slice(expr.operands());
        operands.sort_unstable();
        operands.retain(|operand| !is_fixed_load(self.nest.expr(*operand)));
        deeper(|| operands.iter().try_for_each(|&operand| self.value(operand).map(drop)))?;
        let args = expr.operands().iter().map(|&it| self.value(it)).collect::<Built<Vec<_>>>()?;
        let value = match expr {
            Expr::Param(param) => self.params[*param as usize],
            Expr::Literal(literal) => self.b.literal(*literal)?,
            Expr::Position(linear) => self.linear(linear)?,
            Expr::Load(port, linear) => {
                let position = self.linear(linear)?;
                self.b.push(Op::Lookup, &[self.params[*port as usize], position])?
            }
            Expr::Map(map, _) => self.b.push(map.op(), &args)?,
            Expr::Take(_) => self.b.push(Op::Lookup, &args)?,
            Expr::Call(fragment, _) => fragment.copy_into(&mut self.b, &args, &mut self.sources)?,
            Expr::Field(field, _) => self.b.push(Op::Field(*field), &args)?,
            Expr::Pair(_) => self.b.push(Op::Struct, &args)?,
            Expr::Running(..) => {
                let merger = self.b.push(Op::Merge, &[self.totals[&id], args[0]])?;
                let (merger, total) = self.b.peek(merger)?;
                self.totals.insert(id, merger);
                total
            }
            Expr::Fold(..) => unreachable!("its pass comes before what reads it"),
        };
        // Read again where it is needed, a fixed element takes no register in between.
        if !is_fixed_load(expr) {
            self.define(id, value);
        }
        Ok(value)
    }

    /// The outer loops' part is summed first, so that it is worked out once for each of their rows.
    fn linear(&mut self, linear: &Linear) -> Built {
        let mut sum = linear.start.map(|start| self.params[start as usize]);
        for &(over, factor) in &linear.terms {
            let factor = match factor {
                Factor::Known(known) => self.b.literal(known)?,
                Factor::Param(param) => self.params[param as usize],
            };
            let term = self.b.binary(
                BinaryOp::Mul,
                self.rows[over as usize].expect("the loop is open"),
                factor,
            )?;
            sum = Some(sum.map_or(Ok(term), |sum| self.b.binary(BinaryOp::Add, sum, term))?);
        }
        let offset = self.b.literal(linear.offset)?;
        sum.map_or(Ok(offset), |sum| self.b.binary(BinaryOp::Add, sum, offset))
    }
}

fn is_fixed_load(expr: &Expr) -> bool {
    matches!(expr, Expr::Load(_, linear) if linear.terms.is_empty())
}
