//! Replays a draft into a [`Builder`]. Inference runs only if a type has a hole to fill.

use smallvec::SmallVec;

use super::Parsed;
use super::draft::{Action, Draft, Step};
use super::infer::Inference;
use super::pattern::{Head, Pattern};
use crate::{Builder, CompileError, Function, Op, Region, Scalar, Type, Value};

pub fn lower(draft: &Draft) -> Parsed<Function> {
    let mut lowering = Lowering {
        draft,
        builder: Builder::default(),
        values: Vec::with_capacity(draft.steps.len()),
        first_branches: Vec::new(),
        inference: None,
        open_hole: None,
    };
    let (last, steps) = draft.steps.split_last().expect("a draft ends with its result");
    for step in steps {
        lowering.step(step).map_err(|error| step.place.error(error.message))?;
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
}

impl Lowering<'_> {
    fn step(&mut self, step: &Step) -> Parsed<()> {
        let args: SmallVec<[Value; 4]> = step.args.iter().map(|a| self.values[a.index()]).collect();
        let b = &mut self.builder;
        b.span = step.place.span;
        let value = match &step.action {
            Action::Param(name, pattern) => {
                let why = || format!("the program's parameter `{name}` needs its type in full");
                b.param(name, pattern.closed().ok_or_else(|| b.error(why()))?)?
            }
            Action::Node(Op::Binary(op)) => b.binary(*op, args[0], args[1])?,
            Action::Node(op) => b.push(op.clone(), &args)?,
            Action::Text(text) => {
                let bytes = text.bytes().map(|byte| b.literal(byte as i8));
                let bytes = bytes.collect::<Parsed<Vec<_>>>()?;
                b.push(Op::Vector(Scalar::I8.into()), &bytes)?
            }
            Action::Vector => b.push(Op::Vector(b.ty(args[0]).clone()), &args)?,
            Action::New(pattern) => {
                let op = match self.fill(pattern, step)? {
                    Type::Vector(element) => Op::Vector((*element).clone()),
                    Type::Builder(builder) => Op::New((*builder).clone()),
                    ty => unreachable!("{ty} is neither a vector nor a builder"),
                };
                self.builder.push(op, &args)?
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
            Action::Return => unreachable!("it is the last step"),
        };
        self.values.push(value);
        Ok(())
    }

    /// The type of the value that `step` is about to yield.
    fn fill(&mut self, pattern: &Pattern, step: &Step) -> Parsed<Type> {
        if let Some(ty) = pattern.closed() {
            return Ok(ty);
        }
        let inference = self.inference.get_or_insert_with(|| Inference::of(self.draft));
        let (local, clashed) = (self.values.len(), inference.clashes > 0);
        let mut type_with =
            |filler| inference.type_of(local, filler).map_err(|why| step.place.error(why));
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
