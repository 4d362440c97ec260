//! Makes functions, node by node, and checks the type of each.
//!
//! It emits exactly what it is given; folding and sharing belong to the optimizer.

use crate::function::RegionData;
use crate::typing::{ITERATOR_AS_VALUE, loop_params, plain, type_of, well_formed};
use crate::{
    BinaryOp, CompileError, Function, Literal, MAX_NODES, MAX_REGION_DEPTH, Node, Op, Region, Span,
    Type, Value, deeper,
};

type Built<T = Value> = Result<T, CompileError>;

#[derive(Default)]
struct OpenRegion {
    params: Vec<Value>,
    nodes: Vec<Value>,
}

pub struct Builder {
    function: Function,
    /// The regions being filled, outermost first.
    open: Vec<OpenRegion>,
    /// Given to each new node and error.
    pub span: Span,
    pub(crate) origins: crate::library::Origins,
}

impl Default for Builder {
    fn default() -> Builder {
        Builder {
            function: Function::default(),
            open: vec![OpenRegion::default()],
            span: Span::Unknown,
            origins: Default::default(),
        }
    }
}

impl Builder {
    /// The nodes so far. Only closed regions can be read from it.
    pub fn function(&self) -> &Function {
        &self.function
    }

    pub fn ty(&self, value: Value) -> &Type {
        self.function.ty(value)
    }

    /// Adds a parameter to the program.
    pub fn param(&mut self, name: &str, ty: Type) -> Built {
        well_formed(&ty).and_then(|ty| plain(ty, "a parameter")).map_err(|why| self.error(why))?;
        let param = self.allocate(Op::Param, &[], ty);
        self.open[0].params.push(param);
        self.function.param_names.push(name.to_owned());
        Ok(param)
    }

    /// Adds a node to the innermost open region.
    pub fn push(&mut self, op: Op, args: &[Value]) -> Built {
        self.push_at(self.depth(), op, args)
    }

    /// Adds a node to the open region at `depth`, where it runs before those opened within it.
    pub fn push_at(&mut self, depth: usize, op: Op, args: &[Value]) -> Built {
        if self.function.nodes.len() >= MAX_NODES {
            return Err(self.error(format!("a program may have at most {MAX_NODES} operations")));
        }
        let ty = type_of(&self.function, &op, args).map_err(|why| self.error(why))?;
        let value = self.allocate(op, args, ty);
        self.open[depth].nodes.push(value);
        Ok(value)
    }

    /// How many regions are open within the program's body.
    pub fn depth(&self) -> usize {
        self.open.len() - 1
    }

    /// Starts a region, and gives its parameters.
    pub fn open(&mut self, params: impl IntoIterator<Item = Type>) -> Built<Vec<Value>> {
        if self.depth() >= MAX_REGION_DEPTH {
            let why = format!("branches and loops may nest at most {MAX_REGION_DEPTH} deep");
            return Err(self.error(why));
        }
        let params: Vec<Value> =
            params.into_iter().map(|ty| self.allocate(Op::Param, &[], ty)).collect();
        self.open.push(OpenRegion { params: params.clone(), nodes: Vec::new() });
        Ok(params)
    }

    /// Starts the body of a loop, and gives its builder, its index and an element of each input.
    pub fn open_loop(&mut self, builder: Value, inputs: &[Value]) -> Built<Vec<Value>> {
        let params = loop_params(&self.function, builder, inputs).map_err(|why| self.error(why))?;
        self.open(params)
    }

    /// Gives the open region at `depth` one more parameter, before the others. A loop's body can so
    /// be built before the type of its builder is known.
    pub fn prepend_param(&mut self, depth: usize, ty: Type) -> Value {
        let param = self.allocate(Op::Param, &[], ty);
        self.open[depth].params.insert(0, param);
        param
    }

    /// Ends the innermost region.
    pub fn close(&mut self, result: Value) -> Region {
        let OpenRegion { params, nodes } = self.open.pop().expect("a region is open");
        self.function.regions.push(RegionData { params, nodes, result });
        self.function.body()
    }

    /// Ends the program. It still has to pass [`verify`](crate::verify).
    pub fn finish(mut self, result: Value) -> Built<Function> {
        assert_eq!(self.depth(), 0, "a region is still open");
        plain(self.ty(result), "the program's result").map_err(|why| self.error(why))?;
        if self.function.op(result).is_iterator() {
            return Err(self.error(ITERATOR_AS_VALUE));
        }
        self.close(result);
        Ok(self.function)
    }

    pub fn literal(&mut self, literal: impl Into<Literal>) -> Built {
        self.push(Op::Literal(literal.into()), &[])
    }

    pub fn field(&mut self, whole: Value, index: usize) -> Built {
        self.push(Op::Field(u32::try_from(index).unwrap_or(u32::MAX)), &[whole])
    }

    /// Applies `op`. Comparisons also take structs and vectors.
    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Built {
        let ty = self.ty(left);
        if op.is_comparison()
            && ty.as_scalar().is_none()
            && *ty != Type::I128
            && ty == self.ty(right)
        {
            return self.compare_aggregates(op, left, right);
        }
        self.push(Op::Binary(op), &[left, right])
    }

    /// `if(condition, a, b)`, where `branch` is called with `true` for `a`, then `false` for `b`.
    pub fn branch(
        &mut self,
        condition: Value,
        predicate: Option<bool>,
        mut branch: impl FnMut(&mut Builder, bool) -> Built,
    ) -> Built {
        let mut side = |taken| {
            self.open([])?;
            self.fill(|b| branch(b, taken))
        };
        let branches = [side(true)?, side(false)?];
        self.push(Op::If { branches, predicate }, &[condition])
    }

    /// A `for` loop. `body` gets what [`Self::open_loop`] gives, and returns the next builder.
    pub fn for_each(
        &mut self,
        builder: Value,
        inputs: &[Value],
        body: impl FnOnce(&mut Builder, &[Value]) -> Built,
    ) -> Built {
        let params = self.open_loop(builder, inputs)?;
        let body = self.fill(|b| body(b, &params))?;
        self.push(Op::For(body), &[&[builder], inputs].concat())
    }

    /// A sorted copy. `order` gets two elements, and returns an `i32` whose sign is their order.
    pub fn sort(
        &mut self,
        vector: Value,
        order: impl FnOnce(&mut Builder, Value, Value) -> Built,
    ) -> Built {
        let element = self.ty(vector).element().cloned();
        let element = element
            .ok_or_else(|| self.error(format!("expected a vector, found {}", self.ty(vector))))?;
        let params = self.open([element.clone(), element])?;
        let order = self.fill(|b| order(b, params[0], params[1]))?;
        self.push(Op::Sort(order), &[vector])
    }

    /// An `iterate` loop. `body` gets the state, and returns `{next state, go on}`.
    pub fn iterate(
        &mut self,
        initial: Value,
        body: impl FnOnce(&mut Builder, Value) -> Built,
    ) -> Built {
        let state = self.open([self.ty(initial).clone()])?[0];
        let body = self.fill(|b| body(b, state))?;
        self.push(Op::Iterate(body), &[initial])
    }

    /// Adds hints to the loop that made `value`, if one did, and gives `value` back.
    pub fn annotate(&mut self, value: Value, hints: crate::schedule::Hints) -> Value {
        let (f, mut maker) = (&self.function, value);
        while matches!(f.op(maker), Op::Result | Op::Field(_)) {
            maker = f.args(maker)[0];
        }
        if let Op::For(_) = f.op(maker) {
            self.set_hints(maker, hints.or(f.hints(maker)));
        }
        value
    }

    pub fn set_hints(&mut self, for_loop: Value, hints: crate::schedule::Hints) {
        if hints != Default::default() {
            self.function.hints.insert(for_loop, hints);
        }
    }

    pub fn set_span(&mut self, value: Value, span: Span) {
        self.function.spans[value.index()] = span;
    }

    /// An error at the current span.
    pub fn error(&self, message: impl Into<String>) -> CompileError {
        CompileError::new(self.span, message)
    }

    /// Fills and closes the innermost region, then restores the span of the node that will own it.
    fn fill(&mut self, body: impl FnOnce(&mut Builder) -> Built) -> Built<Region> {
        let span = self.span;
        let result = deeper(|| body(self))?;
        self.span = span;
        Ok(self.close(result))
    }

    fn allocate(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let value = Value(self.function.nodes.len() as u32);
        self.function.nodes.push(Node { op, args: args.into() });
        self.function.is_flat.push(ty.fields().len() == ty.leaf_count());
        self.function.types.push(ty);
        self.function.spans.push(self.span);
        value
    }
}
