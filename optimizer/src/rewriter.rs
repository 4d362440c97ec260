//! Copies a function, node by node, letting a pass replace what it likes.
//!
//! Whatever is emitted is folded, shared with an equal node that is in scope, and moved out of the
//! loops that it does not depend on if that is safe. Dead nodes are not copied.

use rustc_hash::FxHashMap;
use spelter_ir::schedule::Hints;
use spelter_ir::{
    BinaryOp, Builder, BuilderType, Function, Literal, Node, Op, Region, Type, Value, deeper,
};

use crate::Built;
use crate::facts::{Liveness, is_speculable};
use crate::streams::{body, inputs};

/// Decides what each node and region of the old function becomes.
pub(crate) trait Rewrite: Sized {
    /// The type that a parameter of the program gets.
    fn param_type(&self, ty: &Type) -> Type {
        ty.clone()
    }

    /// What the program makes of a new parameter whose old type was `ty`.
    fn import(&mut self, _: &mut Rewriter, param: Value, _ty: &Type) -> Built {
        Ok(param)
    }

    /// What the program gives for its result, whose old type was `ty`.
    fn export(&mut self, _: &mut Rewriter, result: Value, _ty: &Type) -> Built {
        Ok(result)
    }

    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        r.copy(self, value)
    }

    /// Emits the region's nodes into the open one. Its parameters are already bound.
    fn nodes(&mut self, r: &mut Rewriter, region: Region) -> Built<()> {
        let live = r.live;
        live.nodes(r.old, region).try_for_each(|value| r.rewrite(self, value))
    }
}

pub(crate) struct Unchanged;

impl Rewrite for Unchanged {}

pub(crate) fn simplify(f: &Function) -> Built<Option<Function>> {
    Rewriter::run(f, &Liveness::of(f), &mut Unchanged)
}

#[derive(Clone, Copy)]
struct Scope {
    /// Never reused, so that a closed scope is told from a later one at its depth.
    id: u32,
    is_loop: bool,
}

pub(crate) struct Rewriter<'f> {
    pub old: &'f Function,
    pub live: &'f Liveness,
    b: Builder,
    copies: Vec<Option<Value>>,
    scopes: Vec<Scope>,
    scopes_opened: u32,
    /// The depth and the id of the scope of each new value.
    homes: Vec<(usize, u32)>,
    shared: FxHashMap<Node, Value>,
    /// What the loops around the next node ask of each `if` that has no wish of its own.
    predicate: Option<bool>,
}

impl<'f> Rewriter<'f> {
    pub fn run(
        old: &'f Function,
        live: &'f Liveness,
        pass: &mut impl Rewrite,
    ) -> Built<Option<Function>> {
        let mut r = Rewriter {
            old,
            live,
            b: Builder::default(),
            copies: vec![None; old.value_count()],
            scopes: vec![Scope { id: 0, is_loop: false }],
            scopes_opened: 0,
            homes: Vec::new(),
            shared: FxHashMap::default(),
            predicate: None,
        };
        let params = old
            .signature()
            .map(|(name, ty)| r.b.param(name, pass.param_type(ty)))
            .collect::<Built<Vec<_>>>()?;
        r.homes.resize(params.len(), (0, 0));
        let import = |(param, (_, ty))| pass.import(&mut r, param, ty);
        let params =
            params.into_iter().zip(old.signature()).map(import).collect::<Built<Vec<_>>>()?;
        let result = r.inline(pass, old.body(), &params)?;
        let result = pass.export(&mut r, result, old.result_type())?;
        let mut f = r.b.finish(result)?;
        f.set_access(old.params(old.body()).iter().map(|&param| old.access(param)));
        Ok(Some(f))
    }

    /// The function so far.
    pub fn made(&self) -> &Function {
        self.b.function()
    }

    /// What an old value became.
    pub fn get(&self, old: Value) -> Value {
        self.copies[old.index()].expect("a value is copied before it is used")
    }

    pub fn get_all(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.get(value)).collect()
    }

    pub fn bind(&mut self, old: Value, new: Value) {
        self.copies[old.index()] = Some(new);
    }

    /// Gives the nodes emitted from now on the place of an old one.
    pub fn blame(&mut self, old: Value) {
        self.b.span = self.old.span(old);
    }

    pub fn blame_for(&mut self, new: Value, old: Value) {
        self.b.set_span(new, self.old.span(old));
    }

    pub fn rewrite(&mut self, pass: &mut impl Rewrite, value: Value) -> Built<()> {
        self.blame(value);
        let new = pass.node(self, value)?;
        self.bind(value, new);
        Ok(())
    }

    /// Emits an old region into the open one, and gives its result.
    pub fn inline(&mut self, pass: &mut impl Rewrite, region: Region, args: &[Value]) -> Built {
        let span = self.b.span;
        self.old.params(region).iter().zip(args).for_each(|(&param, &arg)| self.bind(param, arg));
        deeper(|| pass.nodes(self, region))?;
        self.b.span = span;
        Ok(self.get(self.old.result(region)))
    }

    /// Copies one node, and lets the pass rewrite what is nested in it.
    pub fn copy(&mut self, pass: &mut impl Rewrite, value: Value) -> Built {
        let (old, args) = (self.old, self.get_all(self.old.args(value)));
        match *old.op(value) {
            Op::If { branches, predicate } => self.branch(args[0], predicate, |r, taken| {
                r.inline(pass, branches[usize::from(!taken)], &[])
            }),
            Op::For(_) => self.copy_loop(pass, value, old.hints(value)),
            Op::Iterate(body) => self.iterate(args[0], |r, state| r.inline(pass, body, &[state])),
            Op::Sort(order) => {
                let element = self.b.ty(args[0]).element().expect("it is a vector").clone();
                let order = self
                    .repeated([element.clone(), element], |r, pair| r.inline(pass, order, pair))?;
                self.push(self.b.depth(), Op::Sort(order), &args)
            }
            ref op => self.emit(op.clone(), &args),
        }
    }

    /// Copies a `For` node, and gives it `hints`.
    pub fn copy_loop(&mut self, pass: &mut impl Rewrite, for_loop: Value, hints: Hints) -> Built {
        let (builder, body) = (self.get(self.old.args(for_loop)[0]), body(self.old, for_loop));
        self.over_rows_of(for_loop, hints, builder, |r, params| r.inline(pass, body, params))
    }

    /// A loop over the inputs of an old one.
    pub fn over_rows_of(
        &mut self,
        for_loop: Value,
        hints: Hints,
        builder: Value,
        round: impl FnOnce(&mut Self, &[Value]) -> Built,
    ) -> Built {
        let old = self.old;
        self.for_each_with(hints, builder, &self.get_all(inputs(old, for_loop)), |r, params| {
            params
                .iter()
                .zip(old.params(body(old, for_loop)))
                .skip(2)
                .filter(|(element, _)| **element != params[1])
                .for_each(|(&new, &old)| r.blame_for(new, old));
            round(r, params)
        })
    }

    /// `body` gets the state, and gives `{next state, go on}`.
    pub fn iterate(
        &mut self,
        initial: Value,
        body: impl FnOnce(&mut Self, Value) -> Built,
    ) -> Built {
        let body = self.repeated([self.b.ty(initial).clone()], |r, state| body(r, state[0]))?;
        self.push(self.b.depth(), Op::Iterate(body), &[initial])
    }

    /// A region that runs many times.
    fn repeated(
        &mut self,
        params: impl IntoIterator<Item = Type>,
        body: impl FnOnce(&mut Self, &[Value]) -> Built,
    ) -> Built<Region> {
        let params = self.b.open(params)?;
        self.enter(true);
        let result = body(self, &params)?;
        Ok(self.close(result))
    }

    /// An `if`, or just the side that a constant condition takes.
    pub fn branch(
        &mut self,
        condition: Value,
        predicate: Option<bool>,
        mut side: impl FnMut(&mut Self, bool) -> Built,
    ) -> Built {
        if let Some(known) = self.made().literal(condition) {
            return side(self, known.is_true());
        }
        let mut region = |taken| {
            self.open_branch()?;
            let result = side(self, taken)?;
            Ok(self.close(result))
        };
        let branches = [region(true)?, region(false)?];
        let predicate = predicate.or(self.predicate);
        self.push(self.b.depth(), Op::If { branches, predicate }, &[condition])
    }

    /// The values that `compute` gives where `condition` is true, and `otherwise(position)` where it
    /// is not. `None` there stands for a value that is then not looked at.
    pub fn only_if(
        &mut self,
        condition: Value,
        compute: impl FnOnce(&mut Self) -> Built<Vec<Value>>,
        otherwise: impl Fn(usize) -> Option<Value>,
    ) -> Built<Vec<Value>> {
        self.open_branch()?;
        let mut values = compute(self)?;
        let depth = self.b.depth();
        let exported: Vec<_> = (0..values.len())
            .filter(|&at| self.homes[values[at].index()].0 == depth || otherwise(at).is_some())
            .collect();
        // The branch may be there only for an `assert`, and a struct needs a field.
        let mut fields: Vec<_> = exported.iter().map(|&at| values[at]).collect();
        let padding = if fields.is_empty() { vec![condition] } else { Vec::new() };
        fields.extend(&padding);
        let result = self.emit(Op::Struct, &fields)?;
        let taken = self.close(result);
        self.open_branch()?;
        let mut unused = |at: usize| {
            otherwise(at)
                .map_or_else(|| self.emit(Op::Undefined(self.b.ty(values[at]).clone()), &[]), Ok)
        };
        let fields =
            [exported.iter().map(|&at| unused(at)).collect::<Built<_>>()?, padding].concat();
        let result = self.emit(Op::Struct, &fields)?;
        let branches = [taken, self.close(result)];
        let chosen = self.push(depth - 1, Op::If { branches, predicate: None }, &[condition])?;
        for (field, at) in (0..).zip(exported) {
            values[at] = self.emit(Op::Field(field), &[chosen])?;
        }
        Ok(values)
    }

    /// A loop. `body` gets the builder, the index and an element of each input.
    pub fn for_each(
        &mut self,
        builder: Value,
        inputs: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Built,
    ) -> Built {
        // A loop over a vector's positions runs over the vector, so that looking them up is free.
        let counted: Vec<_> = inputs.iter().map(|&input| self.counts_from_zero(input)).collect();
        let mut distinct = Vec::new();
        let position = |(&input, end): (&Value, &Option<Value>)| {
            let indexed = end
                .map(|end| self.made().node(end))
                .filter(|end| end.op == Op::Len && end.args.len() == 1);
            let input = indexed.map_or(input, |length| length.args[0]);
            distinct.iter().position(|&seen| seen == input).unwrap_or_else(|| {
                distinct.push(input);
                distinct.len() - 1
            })
        };
        let positions: Vec<_> = inputs.iter().zip(&counted).map(position).collect();
        let params = self.b.open_loop(builder, &distinct)?;
        self.enter(true);
        for (&input, &element) in distinct.iter().zip(&params[2..]) {
            self.shared
                .insert(Node { op: Op::Lookup, args: [input, params[1]][..].into() }, element);
        }
        let elements = positions
            .iter()
            .zip(counted)
            .map(|(at, end)| if end.is_some() { params[1] } else { params[2 + at] });
        let result = body(self, &params[..2].iter().copied().chain(elements).collect::<Vec<_>>())?;
        let body = self.close(result);
        self.push(self.b.depth(), Op::For(body), &[&[builder], &distinct[..]].concat())
    }

    /// [`Self::for_each`], for a loop that has hints.
    pub fn for_each_with(
        &mut self,
        hints: Hints,
        builder: Value,
        inputs: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Built,
    ) -> Built {
        let outer = self.predicate;
        self.predicate = hints.predicate.or(outer);
        let for_loop = self.for_each(builder, inputs, body)?;
        self.predicate = outer;
        self.b.set_hints(for_loop, hints);
        Ok(for_loop)
    }

    /// `end`, if the input is `rangeiter(0L, end, 1L)`.
    fn counts_from_zero(&self, input: Value) -> Option<Value> {
        let f = self.made();
        let (Op::Range, &[start, end, stride]) = (f.op(input), f.args(input)) else { return None };
        (f.literal(start) == Some(0i64.into()) && f.literal(stride) == Some(1i64.into()))
            .then_some(end)
    }

    /// Emits a node that has no regions.
    pub fn emit(&mut self, op: Op, args: &[Value]) -> Built {
        if let Some(simpler) = self.fold(&op, args)? {
            return Ok(simpler);
        }
        if matches!(op, Op::New(_) | Op::Merge | Op::Result | Op::Peek | Op::Foreign(_)) {
            return self.push(self.b.depth(), op, args);
        }
        let mut node = Node { op: op.clone(), args: args.into() };
        if matches!(op, Op::Binary(op) if op.commutes()) {
            node.args.sort_unstable();
        }
        if let Some(&equal) = self.shared.get(&node)
            && let (depth, id) = self.homes[equal.index()]
            && self.scopes.get(depth).is_some_and(|scope| scope.id == id)
        {
            return Ok(equal);
        }
        let depth = if is_speculable(self.made(), &op, args) {
            self.outside_loops(args)
        } else {
            self.b.depth()
        };
        let value = self.push(depth, op, args)?;
        self.shared.insert(node, value);
        Ok(value)
    }

    pub fn literal(&mut self, literal: impl Into<Literal>) -> Built {
        self.emit(Op::Literal(literal.into()), &[])
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Built {
        self.emit(Op::Binary(op), &[a, b])
    }

    pub fn field(&mut self, whole: Value, index: u32) -> Built {
        self.emit(Op::Field(index), &[whole])
    }

    /// The type of a new value.
    pub fn ty(&self, value: Value) -> &Type {
        self.b.ty(value)
    }

    /// A vector of what `item` gives for an element of each input.
    pub fn map(
        &mut self,
        inputs: &[Value],
        element: Type,
        item: impl FnOnce(&mut Self, &[Value]) -> Built,
    ) -> Built {
        let empty = self.emit(Op::New(BuilderType::Appender(element)), &[])?;
        let filled = self.for_each(empty, inputs, |r, params| {
            let item = item(r, &params[2..])?;
            r.emit(Op::Merge, &[params[0], item])
        })?;
        self.emit(Op::Result, &[filled])
    }

    pub fn and(&mut self, a: Value, b: Value) -> Built {
        self.emit(Op::Binary(BinaryOp::And), &[a, b])
    }

    /// The parts of a value, with nested structs taken apart.
    pub fn leaves(&mut self, value: Value) -> Built<Vec<Value>> {
        let fields = self.b.ty(value).fields().len() as u32;
        let mut leaves = if fields == 0 { vec![value] } else { Vec::new() };
        for index in 0..fields {
            let field = self.emit(Op::Field(index), &[value])?;
            leaves.extend(self.leaves(field)?);
        }
        Ok(leaves)
    }

    /// The reverse of [`Self::leaves`], with the nesting of `shape`.
    pub fn assemble(&mut self, shape: &Type, leaves: &mut impl Iterator<Item = Value>) -> Built {
        if shape.fields().is_empty() {
            return Ok(leaves.next().expect("there is a value for each leaf"));
        }
        let fields = shape
            .fields()
            .iter()
            .map(|field| self.assemble(field, leaves))
            .collect::<Built<Vec<_>>>()?;
        self.emit(Op::Struct, &fields)
    }

    /// Just outside the outermost loop that does not change the arguments; the top for a constant.
    fn outside_loops(&self, args: &[Value]) -> usize {
        let Some(earliest) = args.iter().map(|arg| self.homes[arg.index()].0).max() else {
            return 0;
        };
        (earliest + 1..self.scopes.len())
            .find(|&depth| self.scopes[depth].is_loop)
            .unwrap_or(self.scopes.len())
            - 1
    }

    fn push(&mut self, depth: usize, op: Op, args: &[Value]) -> Built {
        let value = self.b.push_at(depth, op, args)?;
        self.homes.push((depth, self.scopes[depth].id));
        Ok(value)
    }

    fn open_branch(&mut self) -> Built<()> {
        self.b.open([])?;
        self.enter(false);
        Ok(())
    }

    /// Records the region that was just opened, and its parameters.
    fn enter(&mut self, is_loop: bool) {
        self.scopes_opened += 1;
        self.scopes.push(Scope { id: self.scopes_opened, is_loop });
        self.homes.resize(self.made().value_count(), (self.b.depth(), self.scopes_opened));
    }

    fn close(&mut self, result: Value) -> Region {
        self.scopes.pop();
        self.b.close(result)
    }
}
