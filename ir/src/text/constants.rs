//! Copies constants into a builder's own function, which can read nothing else from outside.

use rustc_hash::FxHashMap;

use super::Parsed;
use crate::{Builder, Function, MAX_NODES, Op, Value, deeper};

pub const CAPTURES: &str = "a builder's function can read only its parameters and constants";
pub const VARIES: &str = "a builder's identity must be made of constants";

#[derive(Default)]
pub struct Constants {
    /// The copies in the function being written.
    copies: FxHashMap<Value, Value>,
    /// Over all functions, so that many cannot each copy one huge constant.
    total: usize,
}

impl Constants {
    pub fn start_function(&mut self) {
        self.copies = FxHashMap::default();
    }

    /// `value` of `from`, as a value of `to`. Fails with `why` unless it is made of literals.
    pub fn copy(
        &mut self,
        from: &Function,
        value: Value,
        to: &mut Builder,
        why: &'static str,
    ) -> Parsed<Value> {
        if let Some(&copy) = self.copies.get(&value) {
            return Ok(copy);
        }
        use Op::*;
        let op = from.op(value);
        let is_arithmetic =
            matches!(op, Unary(_) | Binary(_) | Cast(_) | Widen | Bitcast(_) | Fma | Select);
        if !is_arithmetic && !matches!(op, Literal(_) | Struct | Field(_)) {
            return Err(to.error(why).with_related(from.span(value), "this is not a constant"));
        }
        self.total += 1;
        if self.total > MAX_NODES {
            return Err(to.error(format!("a program may have at most {MAX_NODES} operations")));
        }
        let args = from.args(value).iter().map(|&arg| deeper(|| self.copy(from, arg, to, why)));
        let args = args.collect::<Parsed<Vec<_>>>()?;
        let copy = to.push_at(0, op.clone(), &args)?;
        self.copies.insert(value, copy);
        Ok(copy)
    }
}
