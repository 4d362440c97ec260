//! Turns recorded steps into IR. It runs only when the cache has no plan for them.

use rustc_hash::FxHashMap;
use spelter_ir::{Builder, BuilderType, Closed, CompileError, Monoid, Op, Span, Type, Value};

use super::graph::{Action, Body, Merging, Source, Step};
use super::monoid::{Closure, Recipe};
use crate::error;

type Built<T = Value> = Result<T, CompileError>;

#[derive(Default)]
pub(super) struct Lowering {
    /// The text of the fragments so far.
    pub source: error::Source,
    /// A monoid's functions are part of a builder's type, so equal recipes must share them.
    monoids: FxHashMap<(Type, Recipe), Monoid>,
}

impl Lowering {
    pub fn body(
        &mut self,
        b: &mut Builder,
        body: &Body,
        params: &[Value],
        captures: &[Value],
    ) -> Built {
        let mut values = Vec::new();
        let value = |values: &[Value], source| match source {
            Source::Param(at) => params[at as usize],
            Source::Capture(at) => captures[at as usize],
            Source::Step(at) => values[at as usize],
        };
        for step in &body.steps {
            let args: Vec<_> = step.args.iter().map(|&arg| value(&values, arg)).collect();
            values.push(self.step(b, step, &args)?);
        }
        Ok(value(&values, body.result))
    }

    fn step(&mut self, b: &mut Builder, step: &Step, args: &[Value]) -> Built {
        b.span = Span::Call(step.location);
        let captured = step.action.bodies().iter().map(|body| body.captures).sum::<usize>();
        let (own, captures) = args.split_at(args.len() - captured);
        match &step.action {
            Action::Given(_) => unreachable!("what is given is captured, and is not a step"),
            Action::Apply(Op::Binary(op)) => b.binary(*op, own[0], own[1]),
            Action::Apply(op) => b.push(op.clone(), own),
            Action::Elementwise(op) => elementwise(b, op, own),
            Action::Fragment(fragment) => fragment.inline(b, own, &mut self.source),
            Action::New(merging, element, recipe) => {
                let builder = self.builder(*merging, element.clone(), recipe)?;
                b.push(Op::New(builder), own)
            }
            Action::If([yes, no]) => b.branch(own[0], None, |b, taken| match taken {
                true => self.body(b, yes, &[], &captures[..yes.captures]),
                false => self.body(b, no, &[], &captures[yes.captures..]),
            }),
            Action::For(body, hints) => {
                let filled =
                    b.for_each(own[0], &own[1..], |b, row| self.body(b, body, row, captures))?;
                b.set_hints(filled, *hints);
                Ok(filled)
            }
            Action::Iterate(body) => {
                b.iterate(own[0], |b, state| self.body(b, body, &[state], captures))
            }
        }
    }

    fn builder(&mut self, merging: Merging, element: Type, recipe: &Recipe) -> Built<BuilderType> {
        let item = if merging == Merging::Dict { &element.fields()[1] } else { &element };
        let monoid = self.monoid(item, recipe)?;
        Ok(match merging {
            Merging::One => BuilderType::Merger(element, monoid),
            Merging::Vector => BuilderType::VecMerger(element, monoid),
            Merging::Dict => BuilderType::DictMerger(element, monoid),
        })
    }

    fn monoid(&mut self, item: &Type, recipe: &Recipe) -> Built<Monoid> {
        let key = (item.clone(), recipe.clone());
        if let Some(monoid) = self.monoids.get(&key) {
            return Ok(monoid.clone());
        }
        let monoid = match recipe {
            Recipe::Basic(op) => Monoid::Basic(*op),
            Recipe::Last => Monoid::Last,
            Recipe::Custom { combine, identity, commutes } => Monoid::Custom {
                combine: self.closed(combine, &["earlier", "later"], item)?,
                identity: self.closed(identity, &[], item)?,
                commutes: *commutes,
            },
        };
        self.monoids.insert(key, monoid.clone());
        Ok(monoid)
    }

    fn closed(&mut self, closure: &Closure, params: &[&str], item: &Type) -> Built<Closed> {
        let mut b = Builder::default();
        let params = params.iter().map(|name| b.param(name, item.clone()));
        let params = params.collect::<Built<Vec<_>>>()?;
        let why = "a monoid may read only its two items and numbers, but it reads this handle";
        let captures = closure.captures.iter().map(|capture| match *capture {
            Ok(number) => b.literal(number),
            Err(made) => Err(CompileError::new(Span::Call(made), why)),
        });
        let captures = captures.collect::<Built<Vec<_>>>()?;
        let result = self.body(&mut b, &closure.body, &params, &captures)?;
        Closed::new(b.finish(result)?)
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
        Op::Cast(to) | Op::Bitcast(to) => (*to).into(),
        Op::Widen => Type::I128,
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
