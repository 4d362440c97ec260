//! The expression of each demand.

use std::collections::BTreeMap;

use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Literal, MergeOp, Scalar};

use super::Assembly;
use crate::Fold;
use crate::memory::{c_strides, reach, same_layout};
use crate::node::{Map, Op};
use crate::plan::demands::{Answer, DemandId, Term};
use crate::plan::facts::own_cost;
use crate::plan::kernel::{Binding, Draft, Expr, ExprId};
use crate::plan::space::{Affine, Level, Symbol};
use crate::plan::{ItemId, SlotId};

impl Assembly<'_> {
    pub(super) fn express(&mut self, id: ItemId, demand: DemandId) {
        let (graph, item) = (self.demands.graph, &self.demands.graph.items[id]);
        let (index, level) = (self.demands.all[demand].index, self.demands.all[demand].level);
        let (scalar, scope) = (item.node.dtype.scalar(), self.demands.space.scope(index));
        let answer = std::mem::replace(&mut self.demands.all[demand].answer, Answer::Load);
        let expr = match &answer {
            Answer::Load => self.load(id, demand),
            Answer::Same(other) => self.exprs[*other].0,
            Answer::Fold(terms) => self.fold(id, level, scope, terms),
            Answer::Apply(args) => {
                let mut args =
                    args.iter().map(|&arg| self.exprs[arg].0).collect::<Vec<_>>().into_iter();
                let mut next = || args.next().expect("each argument was demanded");
                let expr = match &item.node.op {
                    Op::Scalar(_) => self.stage(level).kernel.number(scalar, Binding::Number(id)),
                    Op::Constant(bits) => Expr::Literal(Literal::from_bits(scalar, *bits)),
                    Op::Iota => {
                        let position = self.demands.space.index(index)[0].clone();
                        self.kernel(level, |kernel, space| kernel.position(space, &position))
                    }
                    Op::Map(map) => Expr::Map(*map, args.collect()),
                    Op::Take => Expr::Take([self.whole(item.arg(0), level), next()]),
                    Op::Call(fragment, whole) => {
                        let arg = |(at, arg)| {
                            if whole >> at & 1 == 1 { self.whole(arg, level) } else { next() }
                        };
                        Expr::Call(fragment.clone(), item.arg_ids().enumerate().map(arg).collect())
                    }
                    Op::Field(field) => Expr::Field(*field, next()),
                    Op::Running(op, _) => Expr::Running(
                        *op,
                        self.kernel(level, |kernel, space| kernel.loop_of(space, scope)),
                        next(),
                    ),
                    other => unreachable!("{} is not element-wise", other.name()),
                };
                self.add(level, expr)
            }
        };
        let loaded = match answer {
            Answer::Load => Some((id, demand)),
            Answer::Same(other) => self.exprs[other].1,
            _ => None,
        };
        if !matches!(answer, Answer::Load) && !graph.items[id].args.is_empty() {
            let scope = if let Answer::Fold(terms) = &answer {
                terms.last().map_or(scope, |it| it.scope)
            } else {
                scope
            };
            self.kernel(level, |kernel, space| kernel.note_item(space, scope, id));
        }
        let is_unbounded =
            matches!(&item.node.op, Op::Call(it, _) if !item.is_leaf && it.may_loop_for_long());
        let cost = if is_unbounded { f32::INFINITY } else { own_cost(graph, id).max(1.0) };
        self.work += self.demands.space.repeats(scope) * f64::from(cost);
        self.demands.all[demand].answer = answer;
        self.exprs[demand] = (expr, loaded);
    }

    fn load(&mut self, id: ItemId, demand: DemandId) -> ExprId {
        let (node, demand) = (&self.demands.graph.items[id].node, &self.demands.all[demand]);
        let (place, level, is_for_loop) =
            (self.places.of(id).clone(), demand.level, demand.is_for_loop);
        let address =
            self.address(&node.shape, &place.strides, self.demands.space.index(demand.index));
        let neighbour = self.demands.graph.neighbours.iter().find(|it| it.leaf == id);
        let (slot, address) = match neighbour {
            Some(near) => (self.places.of(near.base).slot, address.plus(near.offset)),
            None => (place.slot, address),
        };
        self.read(level, slot, node.dtype.scalar(), &address, is_for_loop && node.size() > 1)
    }

    /// `is_in_loop` leaves even a fixed element to be read by the loop that uses it.
    pub(super) fn read(
        &mut self,
        level: Level,
        slot: SlotId,
        scalar: Scalar,
        address: &Affine,
        is_in_loop: bool,
    ) -> ExprId {
        self.places.touch(slot, level);
        let expr =
            self.kernel(level, |kernel, space| match address.terms.is_empty() && !is_in_loop {
                true => kernel.number(scalar, Binding::Element(slot, address.constant, scalar)),
                false => kernel.load(space, slot, scalar, address),
            });
        self.add(level, expr)
    }

    /// Kernels do not check their addresses, so each is checked here, once.
    pub(super) fn address(&self, shape: &[usize], strides: &[isize], index: &[Affine]) -> Affine {
        let address = Affine::weighed(index, strides.iter().copied());
        let ((low, high), (least, greatest)) =
            (self.demands.space.range(&address), reach(shape, strides));
        assert!(
            least <= low as i128 && high as i128 <= greatest && !shape.contains(&0),
            "a plan reaches outside an array"
        );
        address
    }

    /// An item as a vector in C order.
    fn whole(&mut self, id: ItemId, level: Level) -> ExprId {
        let node = &self.demands.graph.items[id].node;
        let (mut place, in_order) = (self.places.of(id).clone(), c_strides(&node.shape));
        if !same_layout(&node.shape, &place.strides, &in_order) {
            let copy = self.places.fresh(node.dtype, &node.shape, in_order);
            self.copy(level + 1, id, &node.shape, &place, (&copy, 0));
            place = copy;
        }
        self.places.touch(place.slot, level);
        let expr = self.stage(level).kernel.vector(place.slot, node.dtype.scalar(), node.size());
        self.add(level, expr)
    }

    /// Combines the terms that are in `scope`, and the totals of the loops within it.
    fn fold(&mut self, id: ItemId, level: Level, scope: Symbol, terms: &[Term]) -> ExprId {
        let item = &self.demands.graph.items[id];
        let fold = match item.node.op {
            Op::Fold { fold, .. } => fold,
            Op::Running(op, _) => op.into(),
            _ => unreachable!("only these have terms"),
        };
        if let Some(gate) = item.arg_ids().nth(1) {
            let slot = self.places.of(gate).slot;
            self.places.touch(slot, level);
            self.stage(level).kernel.set_gate(gate, slot);
        }
        let terms: Vec<_> = terms.iter().collect();
        let source = self.demands.graph.items[item.arg(0)].node.dtype.scalar();
        let keyed =
            Some(source).filter(|it| it.is_float() && terms.iter().any(|term| term.scope != scope));
        match (fold, self.combined((fold, keyed), level, scope, &terms)) {
            (Fold::Merge(op), None) => {
                self.add(level, Expr::Literal(op.identity(item.node.dtype.scalar())))
            }
            (Fold::Merge(_), Some([total, _])) => total,
            (_, best) => best.expect("an arg-fold has elements")[1],
        }
    }

    /// The value, and for an arg-fold its position. If that is `keyed`, its floats become ranks.
    fn combined(
        &mut self,
        (fold, keyed): (Fold, Option<Scalar>),
        level: Level,
        scope: Symbol,
        terms: &[&Term],
    ) -> Option<[ExprId; 2]> {
        let (mut parts, mut inner) = (Vec::new(), BTreeMap::<Symbol, Vec<&Term>>::new());
        for &term in terms {
            if term.scope != scope {
                inner
                    .entry(self.demands.space.child_towards(scope, term.scope))
                    .or_default()
                    .push(term);
            } else if let Fold::Merge(_) = fold {
                parts.push([self.exprs[term.value].0; 2]);
            } else {
                let position =
                    self.kernel(level, |kernel, space| kernel.position(space, &term.position));
                let (value, position) = (self.exprs[term.value].0, self.add(level, position));
                let kernel = &mut self.stage(level).kernel;
                parts.push([
                    keyed.map_or(value, |float| rank(kernel, fold, float, value)),
                    position,
                ]);
            }
        }
        for (symbol, terms) in inner {
            let [value, position] = self.combined((fold, keyed), level, symbol, &terms)?;
            let over = self.kernel(level, |kernel, space| kernel.loop_of(space, symbol));
            parts.push(if let Fold::Merge(_) = fold {
                [self.add(level, Expr::Fold(fold, over, value)); 2]
            } else {
                let pair = self.add(level, Expr::Pair([value, position]));
                let best = self.add(level, Expr::Fold(fold, over, pair));
                [0, 1].map(|field| self.add(level, Expr::Field(field, best)))
            });
        }
        let kernel = &mut self.stage(level).kernel;
        match fold {
            Fold::Merge(op) => {
                let totals = parts.into_iter().map(|[total, _]| total);
                totals.reduce(|earlier, later| merged(kernel, op, earlier, later)).map(|it| [it; 2])
            }
            _ => (!parts.is_empty()).then(|| best(kernel, fold, &parts)),
        }
    }
}

fn merged(kernel: &mut Draft, op: MergeOp, earlier: ExprId, later: ExprId) -> ExprId {
    kernel.add(match kernel.factors_of(later) {
        Some([a, b]) if op == MergeOp::Add => Expr::Map(Map::Fma, [a, b, earlier][..].into()),
        _ => Expr::Map(Map::Binary(op.binary()), [earlier, later][..].into()),
    })
}

/// An integer that orders as a float does, with the zeros equal and a NaN as the best of all. A loop
/// then carries no test for those.
fn rank(kernel: &mut Draft, fold: Fold, float: Scalar, value: ExprId) -> ExprId {
    let integer = if float == Scalar::F32 { Scalar::I32 } else { Scalar::I64 };
    let (least, greatest) = integer.integer_range();
    let best = if fold == Fold::ArgMin { least } else { greatest };
    let [zero, best] = [0, best].map(|it| kernel.add(Expr::Literal(Literal::integer(integer, it))));
    let mut map = |map, args: &[ExprId]| kernel.add(Expr::Map(map, args.into()));
    let (bits, size) =
        (map(Map::Bitcast(integer), &[value]), map(Map::Unary(UnaryOp::Abs), &[value]));
    let (size, is_negative) =
        (map(Map::Bitcast(integer), &[size]), map(Map::Binary(BinaryOp::Lt), &[bits, zero]));
    let negated = map(Map::Binary(BinaryOp::Sub), &[zero, size]);
    let (rank, is_nan) = (
        map(Map::Select, &[is_negative, negated, size]),
        map(Map::Binary(BinaryOp::Ne), &[value; 2]),
    );
    map(Map::Select, &[is_nan, best, rank])
}

/// The winning value and its position, by a tournament: a chain would wait on each comparison.
fn best(kernel: &mut Draft, fold: Fold, pairs: &[[ExprId; 2]]) -> [ExprId; 2] {
    if let [only] = pairs {
        return *only;
    }
    let (earlier, later) = pairs.split_at(pairs.len() / 2);
    let (earlier, later) = (best(kernel, fold, earlier), best(kernel, fold, later));
    let mut map = |map, args: &[ExprId]| kernel.add(Expr::Map(map, args.into()));
    let is_as_good = if fold == Fold::ArgMin { BinaryOp::Le } else { BinaryOp::Ge };
    let is_as_good = map(Map::Binary(is_as_good), &[earlier[0], later[0]]);
    let is_nan = map(Map::Binary(BinaryOp::Ne), &[earlier[0]; 2]);
    let stays = map(Map::Binary(BinaryOp::Or), &[is_as_good, is_nan]);
    [0, 1].map(|part| map(Map::Select, &[stays, earlier[part], later[part]]))
}
