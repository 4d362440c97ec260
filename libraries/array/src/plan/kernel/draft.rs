//! Describes one level's kernel, and sets aside as parameters the numbers that should not be in it.
//!
//! Only small strides and the offsets between near neighbours stay, as they decide how lanes load.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spelter::{MergeOp, Scalar};

use super::{
    Binding, Expr, ExprId, Factor, Kernel, Linear, Loop, LoopId, Output, Param, ParamId, Sink, Spot,
};
use crate::node::Map;
use crate::plan::facts::SMALL_EXTENT;
use crate::plan::space::{Affine, Manner, Space, Symbol, TOP};
use crate::plan::{ItemId, Outline, SlotId};

/// How far apart fixed elements may be and still be read through one address.
const FIXED_REACH: usize = 1024;

/// Memory that a kernel writes.
#[derive(Clone, Copy)]
pub(in crate::plan) struct Target {
    pub slot: SlotId,
    pub scalar: Scalar,
    /// Its elements, if they are combined into or their positions are checked.
    pub length: usize,
    pub combine: Option<MergeOp>,
    pub item: ItemId,
}

/// Addresses in one slot that move together.
type Family = (SlotId, bool, SmallVec<[(Symbol, isize); 2]>);

#[derive(Default)]
pub(in crate::plan) struct Draft {
    kernel: Kernel,
    bindings: Vec<Binding>,
    outline: Outline,
    loops: FxHashMap<Symbol, LoopId>,
    exprs: FxHashMap<Expr, ExprId>,
    numbers: FxHashMap<Binding, ParamId>,
    factors: FxHashMap<(Symbol, isize), ParamId>,
    starts: FxHashMap<Affine, ParamId>,
    /// The offsets that have a parameter, for reads and for writes.
    anchors: FxHashMap<Family, Vec<(isize, Option<ParamId>)>>,
    outputs: FxHashMap<(bool, usize), usize>,
    gates: FxHashMap<ItemId, SlotId>,
}

impl Draft {
    pub fn add(&mut self, expr: Expr) -> ExprId {
        *self.exprs.entry(expr).or_insert_with_key(|expr| {
            self.kernel.exprs.push(expr.clone());
            self.kernel.exprs.len() as ExprId - 1
        })
    }

    /// Those of a product that may be fused with its sum.
    pub fn factors_of(&self, term: ExprId) -> Option<[ExprId; 2]> {
        match &self.kernel.exprs[term as usize] {
            Expr::Map(Map::Term, factors) => Some([factors[0], factors[1]]),
            _ => None,
        }
    }

    fn param(&mut self, param: Param, words: &[Binding]) -> ParamId {
        self.bindings.extend(words);
        self.kernel.params.push(param);
        self.kernel.params.len() as ParamId - 1
    }

    fn word(&mut self, value: isize) -> ParamId {
        self.param(Param::Number(Scalar::I64), &[Binding::Word(value as u64)])
    }

    pub fn number(&mut self, scalar: Scalar, binding: Binding) -> Expr {
        let known = self.numbers.get(&binding).copied();
        let param = known.unwrap_or_else(|| self.param(Param::Number(scalar), &[binding]));
        self.numbers.insert(binding, param);
        Expr::Param(param)
    }

    pub fn vector(&mut self, slot: SlotId, scalar: Scalar, length: usize) -> Expr {
        let words = [Binding::Word(length as u64), Binding::Address(slot, 0, scalar)];
        let known = self.numbers.get(&words[1]).copied();
        let param = known.unwrap_or_else(|| self.param(Param::Vector(scalar), &words));
        self.numbers.insert(words[1], param);
        Expr::Param(param)
    }

    pub fn set_gate(&mut self, gate: ItemId, slot: SlotId) {
        self.gates.insert(gate, slot);
    }

    pub fn loop_of(&mut self, space: &Space, symbol: Symbol) -> LoopId {
        if let Some(&id) = self.loops.get(&symbol) {
            return id;
        }
        let (wanted, parent) = (*space.get(symbol), self.scope_of(space, space.get(symbol).parent));
        // The binding of a gated loop is completed last, when the gate's slot is known.
        let binding = match wanted.manner {
            Manner::Gated(gate) => Binding::Gated(gate as SlotId, wanted.extent as u64),
            _ => Binding::Word(wanted.extent as u64),
        };
        let rows = self.param(Param::Number(Scalar::I64), &[binding]);
        let (has_lanes, has_one_thread) =
            (wanted.manner == Manner::HasLanes, wanted.manner == Manner::OneThread);
        self.kernel.loops.push(Loop { parent, rows, has_lanes, has_one_thread });
        self.outline.rows.push(wanted.extent as u64);
        self.loops.insert(symbol, self.kernel.loops.len() as LoopId - 1);
        self.loops[&symbol]
    }

    fn scope_of(&mut self, space: &Space, symbol: Symbol) -> Option<LoopId> {
        (symbol != TOP).then(|| self.loop_of(space, symbol))
    }

    fn terms(&mut self, space: &Space, affine: &Affine) -> SmallVec<[(LoopId, Factor); 2]> {
        let term = |&(symbol, factor): &(Symbol, isize)| {
            let over = self.loop_of(space, symbol);
            if factor.unsigned_abs() <= SMALL_EXTENT {
                return (over, Factor::Known(factor as i64));
            }
            let param =
                self.factors.get(&(symbol, factor)).copied().unwrap_or_else(|| self.word(factor));
            self.factors.insert((symbol, factor), param);
            (over, Factor::Param(param))
        };
        affine.terms.iter().map(term).collect()
    }

    pub fn position(&mut self, space: &Space, position: &Affine) -> Expr {
        let (terms, constant) = (self.terms(space, position), position.constant);
        if constant == 0
            || terms.is_empty() && constant.unsigned_abs() <= SMALL_EXTENT * SMALL_EXTENT
        {
            return Expr::Position(Linear { terms, start: None, offset: constant as i64 });
        }
        let start = self.starts.get(position).copied().unwrap_or_else(|| self.word(constant));
        self.starts.insert(position.clone(), start);
        Expr::Position(Linear { terms, start: Some(start), offset: 0 })
    }

    /// The parameter of an address near this one, made if need be, and how far on this one is.
    fn anchor(
        &mut self,
        (slot, is_written): (SlotId, bool),
        address: &Affine,
        make: impl FnOnce(&mut Draft) -> Option<ParamId>,
    ) -> (Option<ParamId>, i64) {
        let reach = match address.terms.last() {
            None if is_written => 0,
            None => FIXED_REACH,
            Some(&(_, step)) => step.unsigned_abs().clamp(3, SMALL_EXTENT) - 1,
        };
        let family = (slot, is_written, address.terms.clone());
        let mut anchors = self.anchors.get(&family).into_iter().flatten();
        if let Some(&(at, param)) = anchors.find(|(at, _)| at.abs_diff(address.constant) <= reach) {
            return (param, (address.constant - at) as i64);
        }
        let param = make(self);
        self.anchors.entry(family).or_default().push((address.constant, param));
        (param, 0)
    }

    pub fn load(&mut self, space: &Space, slot: SlotId, scalar: Scalar, address: &Affine) -> Expr {
        let words = [Binding::Word(0), Binding::Address(slot, address.constant, scalar)];
        let (port, offset) =
            self.anchor((slot, false), address, |it| Some(it.param(Param::Port(scalar), &words)));
        let terms = self.terms(space, address);
        Expr::Load(port.expect("a read has a port"), Linear { terms, start: None, offset })
    }

    fn output(&mut self, key: (bool, usize), make: impl FnOnce(&mut Draft) -> Output) -> usize {
        if !self.outputs.contains_key(&key) {
            let output = make(self);
            self.outputs.insert(key, self.kernel.outputs.len());
            self.kernel.outputs.push(output);
        }
        self.outputs[&key]
    }

    fn output_in(&mut self, Target { slot, scalar, length, combine, .. }: Target) -> usize {
        self.output((true, slot as usize), |draft| {
            let words = [Binding::Word(length as u64), Binding::Address(slot, 0, scalar)];
            Output::InPlace(draft.param(Param::Written(scalar), &words), scalar, combine)
        })
    }

    pub fn write(
        &mut self,
        space: &Space,
        scope: Symbol,
        target: Target,
        address: &Affine,
        value: ExprId,
    ) {
        let is_at_start = address.constant == 0 && scope != TOP;
        let (start, offset) = self.anchor((target.slot, true), address, |it| {
            (!is_at_start).then(|| it.word(address.constant))
        });
        let position = Expr::Position(Linear { terms: self.terms(space, address), start, offset });
        let (at, output) = (Spot::InRange(self.add(position)), self.output_in(target));
        let rows =
            if target.combine.is_some() { target.length as f64 } else { space.repeats(scope) };
        self.sink(
            space,
            scope,
            (target.item, rows, target.scalar),
            Sink { scope: None, output, at, value, guard: None },
        );
    }

    /// `values` are the position, the value and perhaps a guard.
    pub fn scatter(
        &mut self,
        space: &Space,
        scope: Symbol,
        target: Target,
        values: &[ExprId],
        is_checked: bool,
    ) {
        let at = if is_checked { Spot::Checked(values[0]) } else { Spot::InRange(values[0]) };
        let output = self.output_in(target);
        let sink =
            Sink { scope: None, output, at, value: values[1], guard: values.get(2).copied() };
        self.sink(
            space,
            scope,
            (target.item, space.repeats(scope).min(target.length as f64), target.scalar),
            sink,
        );
    }

    pub fn append(
        &mut self,
        space: &Space,
        scope: Symbol,
        item: ItemId,
        scalar: Scalar,
        [value, guard]: [ExprId; 2],
    ) {
        let output = self.output((false, item), |_| Output::Appended(scalar));
        let sink = Sink { scope: None, output, at: Spot::End, value, guard: Some(guard) };
        self.sink(space, scope, (item, space.repeats(scope), scalar), sink);
    }

    fn sink(
        &mut self,
        space: &Space,
        scope: Symbol,
        (item, rows, scalar): (ItemId, f64, Scalar),
        sink: Sink,
    ) {
        let outermost = self.note_item(space, scope, item);
        self.outline.written.push((outermost, rows as u64 * scalar.bytes() as u64));
        let scope = self.scope_of(space, scope);
        self.kernel.sinks.push(Sink { scope, ..sink });
    }

    /// Notes for reports that an item is computed in `scope`, and gives the outermost loop of that.
    pub fn note_item(&mut self, space: &Space, scope: Symbol, item: ItemId) -> Option<LoopId> {
        let outermost = self.scope_of(space, space.child_towards(TOP, scope));
        if self.outline.items.last() != Some(&(outermost, item)) {
            self.outline.items.push((outermost, item));
        }
        outermost
    }

    /// There is no kernel if there is nothing to store.
    pub fn finish(mut self) -> (Option<Kernel>, Vec<Binding>, Outline) {
        for binding in &mut self.bindings {
            if let Binding::Gated(gate, _) = binding {
                *gate = self.gates[&(*gate as ItemId)];
            }
        }
        ((!self.kernel.sinks.is_empty()).then_some(self.kernel), self.bindings, self.outline)
    }
}
