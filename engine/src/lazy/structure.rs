//! What a handle computes, apart from its data: the key of the cache, and the source of the IR.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spelter_ir::{Builder, BuilderType, CompileError, Function, Op, Span, Type, Value, verify};

use super::graph::{Action, Body, Node, Source, Step};
use crate::{Array, Data, Error, error};

type Built = Result<Value, CompileError>;

/// Keys are compared in full, so equal fingerprints alone never pick a plan.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    body: Body,
    params: Vec<Type>,
    /// The parameter that each capture is.
    bindings: SmallVec<[u32; 8]>,
}

impl Structure {
    /// The structure of `root`, and an argument for each of its parameters.
    pub(super) fn of<'n, 'a>(
        root: &'n Arc<Node<'a>>,
    ) -> Result<(Structure, Vec<&'n Data<'a>>), Error> {
        let (body, inputs) = Body::record(root, &[], 0);
        let (mut args, mut bindings, mut columns) =
            (Vec::with_capacity(inputs.len()), SmallVec::new(), FxHashMap::default());
        for input in inputs {
            let escaped = || {
                let why = "a handle that belongs to this closure is used outside it";
                error::Source::default()
                    .compile_error(CompileError::new(Span::Call(input.location), why))
            };
            let (data, next) = (input.data.as_ref().ok_or_else(escaped)?, args.len() as u32);
            // Two libraries that each wrapped one slice read the same vector, so their loops can fuse.
            let param = match data {
                Data::Vector(Array::Scalars(column)) => {
                    *columns.entry((column.scalar(), column.bytes().as_ptr_range())).or_insert(next)
                }
                _ => next,
            };
            args.extend((param == next).then_some(data));
            bindings.push(param);
        }
        Ok((
            Structure { body, params: args.iter().map(|data| data.ty()).collect(), bindings },
            args,
        ))
    }

    /// The number of operations.
    pub fn size(&self) -> usize {
        self.body.size
    }

    pub fn function(&self) -> Result<Function, Error> {
        let build = || {
            let mut b = Builder::default();
            let params = self
                .params
                .iter()
                .enumerate()
                .map(|(at, ty)| b.param(&format!("in{at}"), ty.clone()))
                .collect::<Result<Vec<_>, _>>()?;
            let captures: Vec<_> =
                self.bindings.iter().map(|&param| params[param as usize]).collect();
            let result = emit(&mut b, &self.body, &[], &captures)?;
            let function = b.finish(result)?;
            verify(&function).map(|()| function)
        };
        build().map_err(|why| error::Source::default().compile_error(why))
    }
}

fn emit(b: &mut Builder, body: &Body, params: &[Value], captures: &[Value]) -> Built {
    let mut values = Vec::new();
    let value = |values: &[Value], source| match source {
        Source::Param(at) => params[at as usize],
        Source::Capture(at) => captures[at as usize],
        Source::Step(at) => values[at as usize],
    };
    for step in &body.steps {
        let args: Vec<_> = step.args.iter().map(|&arg| value(&values, arg)).collect();
        values.push(emit_step(b, step, &args)?);
    }
    Ok(value(&values, body.result))
}

fn emit_step(b: &mut Builder, step: &Step, args: &[Value]) -> Built {
    b.span = Span::Call(step.location);
    let (own, captures) = args.split_at(
        args.len() - step.action.bodies().iter().map(|body| body.captures).sum::<usize>(),
    );
    match &step.action {
        Action::Given => unreachable!("what is given is captured, and is not a step"),
        Action::Apply(op) => b.push(op.clone(), own),
        Action::Elementwise(op) => elementwise(b, op, own),
        Action::If([yes, no]) => b.branch(own[0], None, |b, taken| match taken {
            true => emit(b, yes, &[], &captures[..yes.captures]),
            false => emit(b, no, &[], &captures[yes.captures..]),
        }),
        Action::For(body) => {
            b.for_each(own[0], &own[1..], |b, params| emit(b, body, params, captures))
        }
        Action::Iterate(body) => b.iterate(own[0], |b, state| emit(b, body, &[state], captures)),
    }
}

fn elementwise(b: &mut Builder, op: &Op, args: &[Value]) -> Built {
    let vectors: Vec<_> =
        args.iter().copied().filter(|&arg| b.ty(arg).element().is_some()).collect();
    if vectors.is_empty() {
        return b.push(op.clone(), args);
    }
    let item = match op {
        Op::Binary(op) if op.is_comparison() => Type::BOOL,
        Op::Cast(to) => (*to).into(),
        _ => b.ty(args[args.len() - 1]).element().unwrap_or(b.ty(args[args.len() - 1])).clone(),
    };
    let appender = b.push(Op::New(BuilderType::Appender(item)), &[])?;
    let filled = b.for_each(appender, &vectors, |b, params| {
        let operand = |arg: &Value| {
            vectors.iter().position(|vector| vector == arg).map_or(*arg, |at| params[2 + at])
        };
        let item = b.push(op.clone(), &args.iter().map(operand).collect::<Vec<_>>())?;
        b.push(Op::Merge, &[params[0], item])
    })?;
    b.push(Op::Result, &[filled])
}
