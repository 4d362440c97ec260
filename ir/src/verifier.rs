//! Checks a whole function: scopes, types, and that every builder is used at most once.

use rustc_hash::FxHashMap;

use crate::typing::type_of;
use crate::{CompileError, Function, Leaf, Lineage, Op, Region, Span, Value, deeper};

pub fn verify(f: &Function) -> Result<(), CompileError> {
    let mut verifier = Verifier {
        f,
        lineage: Lineage::of(f),
        loop_depths: vec![None; f.value_count()],
        consumed: FxHashMap::default(),
    };
    verifier.region(f.body(), 0).map(drop)
}

struct Verifier<'a> {
    f: &'a Function,
    lineage: Lineage,
    /// For each value in scope, how many loops enclose its definition.
    loop_depths: Vec<Option<usize>>,
    /// The builders used on the current path, and where.
    consumed: FxHashMap<Leaf, Span>,
}

impl Verifier<'_> {
    /// Gives the builders that the region consumed.
    fn region(&mut self, region: Region, depth: usize) -> Result<Vec<Leaf>, CompileError> {
        let f = self.f;
        let mut used = Vec::new();
        for param in f.params(region) {
            self.loop_depths[param.index()] = Some(depth);
        }
        for &value in f.nodes(region) {
            self.node(value, depth, &mut used)?;
            self.loop_depths[value.index()] = Some(depth);
        }
        let result = f.result(region);
        self.in_scope(result, f.span(result))?;
        self.consume(result, f.span(result), depth, &mut used)?;
        for value in f.params(region).iter().chain(f.nodes(region)) {
            self.loop_depths[value.index()] = None;
        }
        Ok(used)
    }

    fn node(
        &mut self,
        value: Value,
        depth: usize,
        used: &mut Vec<Leaf>,
    ) -> Result<(), CompileError> {
        let f = self.f;
        let (op, args, span) = (f.op(value), f.args(value), f.span(value));
        args.iter().try_for_each(|&arg| self.in_scope(arg, span))?;
        if type_of(f, op, args).map_err(|why| CompileError::new(span, why))? != *f.ty(value) {
            return Err(CompileError::new(span, format!("{value} has the wrong type")));
        }
        match *op {
            Op::Merge | Op::Result | Op::Peek => self.consume(args[0], span, depth, used),
            Op::Sort(order) => deeper(|| self.region(order, depth + 1)).map(drop),
            Op::If { branches: [yes, no], .. } => {
                // Each side may use what the other does.
                let first = deeper(|| self.region(yes, depth))?;
                let first: Vec<_> =
                    first.iter().filter_map(|leaf| self.consumed.remove_entry(leaf)).collect();
                used.extend(deeper(|| self.region(no, depth))?);
                for (leaf, span) in first {
                    if self.consumed.insert(leaf, span).is_none() {
                        used.push(leaf);
                    }
                }
                Ok(())
            }
            Op::For(body) | Op::Iterate(body) => {
                self.consume(args[0], span, depth, used)?;
                deeper(|| self.region(body, depth + 1))?;
                let handed_back = |index| self.lineage.hands_back(f, body, index);
                if matches!(op, Op::For(_)) && !(0..f.ty(value).leaf_count()).all(handed_back) {
                    let why =
                        "a loop's body must give back each builder it was given, in its place";
                    let error = CompileError::new(f.span(f.result(body)), why);
                    return Err(error.with_related(span, "in this loop"));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn in_scope(&self, value: Value, span: Span) -> Result<(), CompileError> {
        match self.loop_depths[value.index()] {
            Some(_) => Ok(()),
            None => Err(CompileError::new(span, format!("{value} is used outside its scope"))),
        }
    }

    fn consume(
        &mut self,
        value: Value,
        span: Span,
        depth: usize,
        used: &mut Vec<Leaf>,
    ) -> Result<(), CompileError> {
        for index in self.f.builder_positions(value) {
            let leaf = self.f.leaf(value, index);
            if let Some(first) = self.consumed.insert(leaf, span) {
                let why = "this builder is already used; go on with the one that came back";
                return Err(CompileError::new(span, why).with_related(first, "first used here"));
            }
            if self.loop_depths[leaf.value.index()] != Some(depth) {
                let why = "a builder from outside would be used again on every round of this loop";
                let made = self.f.span(leaf.value);
                return Err(CompileError::new(span, why).with_related(made, "it comes from here"));
            }
            used.push(leaf);
        }
        Ok(())
    }
}
