//! Replays a draft into a [`Builder`]. Inference runs only for a hole, or a value that may be a simd.

use smallvec::SmallVec;

use super::constants::{CAPTURES, Constants, VARIES};
use super::draft::{Action, Draft, Local, Step};
use super::infer::Inference;
use super::pattern::{Head, Pattern, lane_type};
use super::syntax::Typed;
use super::{Parsed, simd};
use crate::{
    Builder, Closed, CompileError, Foreign, Function, Monoid, Op, Region, Scalar, Type, Value,
};

pub fn lower(draft: &Draft) -> Parsed<Function> {
    let mut lowering = Lowering {
        draft,
        builder: Builder::default(),
        values: Vec::with_capacity(draft.steps.len()),
        first_branches: Vec::new(),
        inference: None,
        open_hole: None,
        combining: None,
        constants: Constants::default(),
    };
    let (last, steps) = draft.steps.split_last().expect("a draft ends with its result");
    for step in steps {
        let in_macro = || step.place.error("").related;
        let explain = |error: CompileError| CompileError {
            related: error.related.or_else(in_macro),
            ..error
        };
        lowering.step(step).map_err(explain)?;
    }
    if let Some(error) = lowering.open_hole {
        return Err(error);
    }
    lowering.builder.span = last.place.span;
    lowering.builder.finish(lowering.values[last.args[0].index()])
}

struct Lowering<'d> {
    draft: &'d Draft<'d>,
    builder: Builder,
    values: Vec<Value>,
    /// One for each `if` whose second branch is open.
    first_branches: Vec<Region>,
    inference: Option<Inference>,
    /// Held back, in case the type error that left the hole open turns up later.
    open_hole: Option<CompileError>,
    combining: Option<Combining>,
    constants: Constants,
}

/// What is set aside while `builder` holds a builder's own function.
struct Combining {
    program: Builder,
    /// The values before this one belong to the program.
    first_local: usize,
    identity: Closed,
}

impl Lowering<'_> {
    fn step(&mut self, step: &Step) -> Parsed<()> {
        self.builder.span = step.place.span;
        if let Action::EndCombine { builder, commutes } = &step.action {
            let new = self.end_combine(builder, *commutes, step)?;
            self.values.push(new);
            return Ok(());
        }
        let args: SmallVec<[Value; 4]> =
            step.args.iter().map(|&arg| self.value(arg)).collect::<Parsed<_>>()?;
        let b = &mut self.builder;
        let value = match &step.action {
            Action::Param(name, pattern) => {
                let why = || format!("the program's parameter `{name}` needs its type in full");
                b.param(name, pattern.closed().ok_or_else(|| b.error(why()))?)?
            }
            Action::Node(op) => self.node(op, &args, step)?,
            Action::Zip => b.zip(&args)?,
            Action::Routine(routine) => (routine.build)(b, &args)?,
            Action::Typed(typed, pattern) => {
                let result = self.fill(pattern, None, step)?;
                typed_call(&mut self.builder, *typed, result, &args)?
            }
            Action::Text(text) => {
                let bytes = text.bytes().map(|byte| b.literal(byte as i8));
                let bytes = bytes.collect::<Parsed<Vec<_>>>()?;
                b.push(Op::Vector(Scalar::I8.into()), &bytes)?
            }
            Action::Vector => b.push(Op::Vector(b.ty(args[0]).clone()), &args)?,
            Action::New(pattern) => self.empty(pattern, None, &args, step)?,
            Action::Combine => return self.start_combine(args[0]),
            Action::Annotate(hints) => {
                b.annotate(args[0], *hints);
                return Ok(());
            }
            Action::Expect(pattern, _) if pattern.matches(b.ty(args[0])) => return Ok(()),
            Action::Expect(pattern, what) => {
                return Err(b.error(format!("{what} must be {pattern}, not {}", b.ty(args[0]))));
            }
            Action::Then => return b.open([]).map(drop),
            Action::Else => {
                self.first_branches.push(b.close(args[0]));
                return b.open([]).map(drop);
            }
            Action::EndIf(predicate) => {
                let first = self.first_branches.pop().expect("`Else` came before");
                let branches = [first, b.close(args[2])];
                b.push(Op::If { branches, predicate: *predicate }, &args[..1])?
            }
            Action::For => {
                self.values.extend(b.open_loop(args[0], &args[1..])?);
                return Ok(());
            }
            Action::EndFor => {
                let body = b.close(args[0]);
                b.push(Op::For(body), &args[1..])?
            }
            Action::Iterate => b.open([b.ty(args[0]).clone()])?[0],
            Action::EndIterate => {
                let body = b.close(args[0]);
                b.push(Op::Iterate(body), &args[1..])?
            }
            Action::Sort => {
                let element = b.element_type(args[0])?;
                self.values.extend(b.open([element.clone(), element])?);
                return Ok(());
            }
            Action::EndSort => {
                let order = b.close(args[0]);
                b.push(Op::Sort(order), &args[1..])?
            }
            Action::Carrier => b.carrier(args[0])?,
            Action::ScanStep => {
                let (next, output) = b.scan_step(args[0], args[1])?;
                self.values.push(next);
                output
            }
            Action::Running => b.running(&args[1..], args[0])?,
            Action::Return | Action::EndCombine { .. } => unreachable!("it is handled before"),
        };
        self.values.push(value);
        Ok(())
    }

    /// A node, or what its operator means on vectors, dictionaries or simds.
    fn node(&mut self, op: &Op, args: &[Value], step: &Step) -> Parsed<Value> {
        let b = &mut self.builder;
        let is_simd = args.iter().zip(&step.args).map(|(&arg, local)| {
            lane_type(b.ty(arg)).is_some()
                && self
                    .inference
                    .get_or_insert_with(|| Inference::of(self.draft))
                    .is_simd(local.index())
        });
        let is_simd: SmallVec<[bool; 4]> = is_simd.collect();
        match *op {
            _ if is_simd.contains(&true) => simd::apply(b, op, args, &is_simd),
            Op::Binary(op) if op.is_comparison() => b.binary(op, args[0], args[1]),
            Op::Unary(_) | Op::Binary(_) | Op::Fma => b.elementwise(op.clone(), args),
            Op::Field(index) if b.ty(args[0]).element().is_some() => {
                b.project(args[0], index as usize)
            }
            Op::Lookup => b.lookup(args[0], args[1]),
            _ => b.push(op.clone(), args),
        }
    }

    fn value(&mut self, local: Local) -> Parsed<Value> {
        let value = self.values[local.index()];
        match &self.combining {
            Some(Combining { program, first_local, .. }) if local.index() < *first_local => {
                self.constants.copy(program.function(), value, &mut self.builder, CAPTURES)
            }
            _ => Ok(value),
        }
    }

    fn start_combine(&mut self, identity: Value) -> Parsed<()> {
        if self.combining.is_some() {
            return Err(self.builder.error("a builder's own function cannot make builders"));
        }
        let [mut constant, mut combine] = [(); 2].map(|()| Builder::default());
        (constant.span, combine.span) = (self.builder.span, self.builder.span);
        self.constants.start_function();
        let copy = self.constants.copy(self.builder.function(), identity, &mut constant, VARIES)?;
        self.constants.start_function();
        let first_local = self.values.len();
        for name in ["a", "b"] {
            self.values.push(combine.param(name, self.builder.ty(identity).clone())?);
        }
        self.combining = Some(Combining {
            identity: Closed::new(constant.finish(copy)?)?,
            program: std::mem::replace(&mut self.builder, combine),
            first_local,
        });
        Ok(())
    }

    fn end_combine(&mut self, pattern: &Pattern, commutes: bool, step: &Step) -> Parsed<Value> {
        let combined = self.value(step.args[0])?;
        let Combining { program, identity, .. } = self.combining.take().expect("it was started");
        let combine = Closed::new(std::mem::replace(&mut self.builder, program).finish(combined)?)?;
        self.builder.span = step.place.span;
        let initial = step.args.get(2).map(|vector| self.values[vector.index()]);
        let custom = Monoid::Custom { combine, identity, commutes };
        self.empty(pattern, Some(&custom), initial.as_slice(), step)
    }

    /// An empty vector or a new builder.
    fn empty(
        &mut self,
        pattern: &Pattern,
        custom: Option<&Monoid>,
        args: &[Value],
        step: &Step,
    ) -> Parsed<Value> {
        let op = match self.fill(pattern, custom, step)? {
            Type::Vector(element) => Op::Vector((*element).clone()),
            Type::Builder(builder) => Op::New((*builder).clone()),
            ty => unreachable!("{ty} is neither a vector nor a builder"),
        };
        self.builder.push(op, args)
    }

    /// The type of the value that `step` is about to yield.
    fn fill(&mut self, pattern: &Pattern, custom: Option<&Monoid>, step: &Step) -> Parsed<Type> {
        if let Some(ty) = pattern.closed_with(custom) {
            return Ok(ty);
        }
        let inference = self.inference.get_or_insert_with(|| Inference::of(self.draft));
        let (local, clashed) = (self.values.len(), inference.clashed());
        let mut type_with =
            |filler| inference.type_of(local, filler, custom).map_err(|why| step.place.error(why));
        if let Some(ty) = type_with(None)? {
            return Ok(ty);
        }
        let error = step.place.error(match pattern.head {
            Head::Vector => {
                "nothing says what this vector holds; write it as in `[]: vec[f64]`".into()
            }
            _ => format!("nothing says what this {pattern} holds; write a type for the `?`"),
        });
        if !clashed {
            return Err(error);
        }
        self.open_hole.get_or_insert(error);
        Ok(type_with(Some(&Type::I64))?.expect("every hole is filled"))
    }
}

fn typed_call(b: &mut Builder, typed: Typed, result: Type, args: &[Value]) -> Parsed<Value> {
    match (typed, result) {
        (Typed::Bitcast, Type::Scalar(to)) => b.push(Op::Bitcast(to), args),
        (Typed::Bitcast, to) => Err(b.error(format!("`bitcast` gives a number, not {to}"))),
        (Typed::Deserialize, ty) => b.deserialize(&ty, args[0]),
        (Typed::Foreign(name), result) => {
            b.push(Op::Foreign(Foreign { name: name.into(), result, declared: None }.into()), args)
        }
    }
}
