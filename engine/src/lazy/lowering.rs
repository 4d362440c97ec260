//! Turns recorded steps into IR. It runs only when the cache has no plan for them.

use rustc_hash::FxHashMap;
use spelter_ir::{
    BinaryOp, Builder, BuilderType, Closed, CompileError, Function, Monoid, Op, Span, Type, Value,
};

use super::graph::{Action, Body, Merging, Source, Step};
use super::library::Call;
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
            Action::Library(call) => self.call(b, call, own),
            Action::Compare => compare(b, own[0], own[1]),
            Action::Running(hints) => {
                let totals = b.running(&own[1..], own[0])?;
                Ok(b.annotate(totals, *hints))
            }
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
                Ok(b.annotate(filled, *hints))
            }
            Action::Iterate(body) => {
                b.iterate(own[0], |b, state| self.body(b, body, &[state], captures))
            }
            Action::Scan(body, output, hints) => {
                let outputs = b.scan(&own[1..], own[0], output.clone(), |b, state, row| {
                    let mut params = vec![state];
                    match own.len() - 1 {
                        1 => params.push(row),
                        inputs => (0..inputs)
                            .try_for_each(|at| b.field(row, at).map(|it| params.push(it)))?,
                    }
                    self.body(b, body, &params, captures)
                })?;
                Ok(b.annotate(outputs, *hints))
            }
            Action::Sort(order) => b.sort(own[0], |b, x, y| self.body(b, order, &[x, y], captures)),
            Action::SortByKey(key) => b.sort(own[0], |b, x, y| {
                let (x, y) =
                    (self.body(b, key, &[x], captures)?, self.body(b, key, &[y], captures)?);
                b.span = Span::Call(step.location);
                compare(b, x, y)
            }),
        }
    }

    fn call(&mut self, b: &mut Builder, call: &Call, args: &[Value]) -> Built {
        let (first, second) = (args[0], args.get(1).copied());
        match call {
            Call::Checked(op) => b.checked(*op, first, args[1]),
            Call::Serialize => b.serialize(first),
            Call::Deserialize(ty) => b.deserialize(ty, first),
            Call::NdIter => b.nditer(std::array::from_fn(|at| args[at])),
            Call::Range => b.range(first),
            Call::Zip => b.zip(args),
            Call::Project(index) => b.project(first, *index),
            Call::Gather => b.gather(first, args[1]),
            Call::Partition => b.partition(first),
            Call::Scatter => b.scatter(first, args[1]),
            Call::Fold(item, recipe) => b.fold(self.monoid(item, recipe)?, first, second),
            Call::FoldCount => b.fold_count(first, second),
            Call::FoldScan => b.fold_scan(first, second),
            Call::FoldSelect => b.fold_select(first, second),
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
        let why = "a monoid may read only its two items and numbers, but it reads this handle";
        Closed::new(self.function(closure, params, item, why)?)
    }

    /// Each parameter is an `item`. `why` refuses a capture that is not a number.
    pub fn function(
        &mut self,
        closure: &Closure,
        params: &[&str],
        item: &Type,
        why: &str,
    ) -> Built<Function> {
        let mut b = Builder::default();
        let params = params.iter().map(|name| b.param(name, item.clone()));
        let params = params.collect::<Built<Vec<_>>>()?;
        let captures = closure.captures.iter().map(|capture| match *capture {
            Ok(number) => b.literal(number),
            Err(made) => Err(CompileError::new(Span::Call(made), why)),
        });
        let captures = captures.collect::<Built<Vec<_>>>()?;
        let result = self.body(&mut b, &closure.body, &params, &captures)?;
        b.finish(result)
    }
}

/// Spelled as the text form's `compare` is, in which the optimizer finds a sort's keys.
fn compare(b: &mut Builder, left: Value, right: Value) -> Built {
    let is_greater = b.binary(BinaryOp::Gt, left, right)?;
    b.branch(is_greater, None, |b, is_greater| {
        if is_greater {
            return b.literal(1);
        }
        let is_less = b.binary(BinaryOp::Lt, left, right)?;
        b.branch(is_less, None, |b, is_less| b.literal(-i32::from(is_less)))
    })
}

fn elementwise(b: &mut Builder, op: &Op, args: &[Value]) -> Built {
    let item = match op {
        Op::Binary(op) if op.is_comparison() => Type::BOOL,
        Op::Cast(to) | Op::Bitcast(to) => (*to).into(),
        Op::Widen => Type::I128,
        Op::Select => b.ty(args[1]).element().unwrap_or(b.ty(args[1])).clone(),
        // The library keeps track of arithmetic, as it may be the formula of a control vector.
        _ => return b.elementwise(op.clone(), args),
    };
    let vectors: Vec<_> =
        args.iter().copied().filter(|&arg| b.ty(arg).element().is_some()).collect();
    if vectors.is_empty() {
        return b.push(op.clone(), args);
    }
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
