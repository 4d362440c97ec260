//! Turns demands into expressions and jobs into stores, in the kernel of each one's level.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Literal, MergeOp, Scalar, Settings};

use super::demands::{Answer, DemandId, Demands, Term};
use super::domain::Domain;
use super::facts::{Kind, own_cost};
use super::jobs::{Job, Task};
use super::kernel::{Binding, Draft, Expr, ExprId, Target};
use super::places::{Place, Places};
use super::space::{Affine, Level, Manner, Symbol, TOP, origin, through};
use super::{ItemId, Plan, Slot, SlotId, Step, cache};
use crate::memory::{c_strides, reach, same_layout};
use crate::node::{Map, Op};
use crate::{Fold, Result, Strides};

/// What one level does.
#[derive(Default)]
struct Stage {
    kernel: Draft,
    fills: Vec<(SlotId, Binding)>,
    appends: Vec<ItemId>,
    overwrites: bool,
}

struct Assembly<'g> {
    demands: Demands<'g>,
    places: Places,
    stages: BTreeMap<Reverse<Level>, Stage>,
    /// The expression of each demand, and the stored item and demand that it only loads, if so.
    exprs: Vec<(ExprId, Option<(ItemId, DemandId)>)>,
    work: f64,
}

pub(super) fn assemble(demands: Demands, settings: &Settings) -> Result<Plan> {
    let (places, exprs) = (Places::new(&demands), vec![(0, None); demands.all.len()]);
    let mut assembly = Assembly { demands, places, stages: BTreeMap::new(), exprs, work: 0.0 };
    let (graph, facts) = (assembly.demands.graph, assembly.demands.facts);
    let mut results = Vec::new();
    for id in 0..graph.items.len() {
        let own = assembly.demands.of[id].clone();
        let (loads, computed): (Vec<_>, Vec<_>) =
            own.iter().partition(|&&it| matches!(assembly.demands.all[it].answer, Answer::Load));
        computed.into_iter().for_each(|demand| assembly.express(id, demand));
        if let Some(job) = assembly.demands.jobs[id].take() {
            let place = assembly.store(id, &job);
            assembly.demands.jobs[id] = Some(job);
            results.extend(
                place.filter(|_| facts[id].is_remembered).map(|it| (id, it.slot, it.strides)),
            );
        }
        loads.into_iter().for_each(|demand| assembly.express(id, demand));
    }
    assembly.finish(results, settings)
}

impl Assembly<'_> {
    fn stage(&mut self, level: Level) -> &mut Stage {
        self.stages.entry(Reverse(level)).or_default()
    }

    fn add(&mut self, level: Level, expr: Expr) -> ExprId {
        self.stage(level).kernel.add(expr)
    }

    fn kernel<R>(
        &mut self,
        level: Level,
        describe: impl FnOnce(&mut Draft, &super::space::Space) -> R,
    ) -> R {
        describe(&mut self.stages.entry(Reverse(level)).or_default().kernel, &self.demands.space)
    }

    fn express(&mut self, id: ItemId, demand: DemandId) {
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
        self.read(level, place.slot, node.dtype.scalar(), &address, is_for_loop && node.size() > 1)
    }

    /// `is_in_loop` leaves even a fixed element to be read by the loop that uses it.
    fn read(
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
    fn address(&self, shape: &[usize], strides: &[isize], index: &[Affine]) -> Affine {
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
        match (fold, self.combined(fold, level, scope, &terms)) {
            (Fold::Merge(op), None) => {
                self.add(level, Expr::Literal(op.identity(item.node.dtype.scalar())))
            }
            (Fold::Merge(_), Some([total, _])) => total,
            (_, best) => best.expect("an arg-fold has elements")[1],
        }
    }

    /// The value, and for an arg-fold its position.
    fn combined(
        &mut self,
        fold: Fold,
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
                parts.push([self.exprs[term.value].0, self.add(level, position)]);
            }
        }
        for (symbol, terms) in inner {
            let [value, position] = self.combined(fold, level, symbol, &terms)?;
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
        let mut map = |map, args: &[ExprId]| kernel.add(Expr::Map(map, args.into()));
        parts.into_iter().reduce(|earlier, later| {
            let stays = match fold {
                Fold::Merge(op) => {
                    return [map(Map::Binary(op.binary()), &[earlier[0], later[0]]); 2];
                }
                Fold::ArgMin => BinaryOp::Le,
                Fold::ArgMax => BinaryOp::Ge,
            };
            let stays = map(Map::Binary(stays), &[earlier[0], later[0]]);
            let (yields, is_number) = (
                map(Map::Unary(UnaryOp::Not), &[stays]),
                map(Map::Binary(BinaryOp::Eq), &[earlier[0]; 2]),
            );
            let is_beaten = map(Map::Binary(BinaryOp::And), &[yields, is_number]);
            [0, 1].map(|part| map(Map::Select, &[is_beaten, later[part], earlier[part]]))
        })
    }

    /// Gives where the item is, unless it is a selection.
    fn store(&mut self, id: ItemId, job: &Job) -> Option<Place> {
        let (item, level) = (&self.demands.graph.items[id], job.level);
        let (node, scalar) = (&item.node, item.node.dtype.scalar());
        let values = |assembly: &Self, at: usize| {
            job.points[at].values.iter().map(|&it| assembly.exprs[it].0).collect::<Vec<_>>()
        };
        if let Task::Append = job.task {
            self.stage(level).appends.push(id);
            for (at, point) in job.points.iter().enumerate() {
                let values = values(self, at);
                self.kernel(level, |kernel, space| {
                    kernel.append(space, point.scope, id, scalar, [values[0], values[1]])
                });
            }
            return None;
        }
        let place = self.places.choose(&self.demands, id, job);
        self.places.touch(place.slot, level);
        let mut target =
            Target { slot: place.slot, scalar, length: node.size(), combine: None, item: id };
        // What the points' indices are indices of, and its strides.
        let (mut shape, mut strides, mut written) = (&node.shape[..], place.strides.clone(), level);
        match (&job.task, &self.demands.facts[id].kind, &node.op) {
            (&Task::Fill(value), ..) => {
                self.stage(level).fills.push((place.slot, Binding::Number(value)))
            }
            (Task::Restack(own), ..) => {
                (shape, strides) = (&self.demands.graph.items[item.arg(0)].node.shape, own.clone())
            }
            (Task::Accumulate, Kind::Fold(folding), _) => {
                let Fold::Merge(op) = folding.fold else {
                    unreachable!("only a merge accumulates")
                };
                target.combine = Some(op);
                self.prepare(level + 1, place.slot)
                    .fills
                    .push((place.slot, Binding::Word(op.identity(scalar).bits())));
                strides = folding
                    .kept
                    .iter()
                    .map(|kept| kept.map_or(0, |axis| place.strides[axis]))
                    .collect();
                shape = &folding.domain.shape;
            }
            (Task::Patch(_) | Task::Scatter, _, op) => {
                if !self.places.is_in(item.arg(0), &place) {
                    let base = self.places.of(item.arg(0)).clone();
                    self.copy(level + 1, id, &node.shape, &base, (&place, 0));
                }
                target.combine =
                    if let Op::Scatter { combine, .. } = op { *combine } else { None::<MergeOp> };
                if let (Task::Patch(Some(staging)), Op::Assign(view)) = (&job.task, op) {
                    let staged = self.places.fresh(node.dtype, view.shape(), staging.clone());
                    let (offset, viewed) = view.strides(&place.strides);
                    self.copy(
                        level,
                        id,
                        view.shape(),
                        &staged,
                        (&Place { slot: place.slot, strides: viewed }, offset),
                    );
                    (target.slot, shape, strides, written) =
                        (staged.slot, view.shape(), staged.strides, level + 2);
                }
            }
            _ => {}
        }
        let mut has_written = !matches!(job.task, Task::Write);
        for (at, point) in job.points.iter().enumerate() {
            let (values, mut index) =
                (values(self, at), self.demands.space.index(point.index).clone());
            self.prepare(written, target.slot);
            if let (Task::Scatter, &Op::Scatter { is_checked, .. }) = (&job.task, &node.op) {
                self.kernel(level, |kernel, space| {
                    kernel.scatter(space, point.scope, target, &values, is_checked)
                });
                continue;
            }
            if let (Task::Patch(None), Op::Assign(view)) = (&job.task, &node.op) {
                index = through(view, &index);
            }
            let address = self.address(shape, &strides, &index);
            let source = self.exprs[point.values[0]].1.and_then(|(stored, load)| {
                self.places.address_in(
                    target.slot,
                    stored,
                    self.demands.space.index(self.demands.all[load].index),
                )
            });
            if target.combine.is_some() || source.as_ref() != Some(&address) {
                has_written = true;
                self.kernel(written, |kernel, space| {
                    kernel.write(space, point.scope, target, &address, values[0])
                });
            }
        }
        self.places.settle(id, place.clone(), has_written);
        Some(place)
    }

    /// Notes that a level writes a slot.
    fn prepare(&mut self, level: Level, slot: SlotId) -> &mut Stage {
        self.places.touch(slot, level);
        let is_given = matches!(self.places.slots[slot as usize], Slot::Given(_));
        let stage = self.stage(level);
        stage.overwrites |= is_given;
        stage
    }

    /// Copies elements of `id`'s type to a place, from some elements past its slot's address on.
    fn copy(
        &mut self,
        level: Level,
        id: ItemId,
        shape: &[usize],
        from: &Place,
        (to, offset): (&Place, isize),
    ) {
        let scalar = self.demands.graph.items[id].node.dtype.scalar();
        let target = Target { slot: to.slot, scalar, length: 0, combine: None, item: id };
        self.prepare(level, to.slot);
        if shape.contains(&0) {
            return;
        }
        let mut domain = Domain::of_strides(shape, &to.strides);
        domain.suit(&from.strides);
        let mut runs = domain.runs(|_| true);
        self.demands.unroll(&mut runs, 20.0, false);
        for (index, scope) in
            self.demands.space.cover(&runs, origin(shape.len()), (level, TOP), Manner::Any)
        {
            let [source, address] =
                [from, to].map(|place| self.address(shape, &place.strides, &index));
            let value = self.read(level, from.slot, scalar, &source, scope != TOP);
            self.work += self.demands.space.repeats(scope);
            self.kernel(level, |kernel, space| {
                kernel.write(space, scope, target, &address.plus(offset), value)
            });
        }
    }

    fn finish(
        mut self,
        results: Vec<(ItemId, SlotId, Strides)>,
        settings: &Settings,
    ) -> Result<Plan> {
        let (mut allocates, mut frees) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        let mut is_result = vec![false; self.places.slots.len()];
        results.iter().for_each(|result| is_result[result.1 as usize] = true);
        for (slot, life) in self.places.lives.clone().into_iter().enumerate() {
            if let (Slot::Fresh(_, count), Some((first, last))) = (self.places.slots[slot], life) {
                self.work += count as f64;
                self.stage(first);
                allocates.entry(first).or_default().push(slot as SlotId);
                frees.entry(last).or_default().extend((!is_result[slot]).then_some(slot as SlotId));
            }
        }
        let first_overwrite = self.stages.values().position(|stage| stage.overwrites);
        let mut steps = Vec::new();
        for (Reverse(level), Stage { kernel, fills, appends, .. }) in self.stages {
            let (kernel, bindings, outline) = kernel.finish();
            let kernel = kernel.map(|kernel| cache::compiled(kernel, settings)).transpose()?;
            let [allocates, frees] =
                [&mut allocates, &mut frees].map(|it| it.remove(&level).unwrap_or_default());
            steps.push(Step {
                allocates,
                fills,
                kernel: kernel.map(|it| (it, bindings)),
                appends,
                frees,
                outline,
            });
        }
        Ok(Plan {
            slots: self.places.slots,
            steps,
            results,
            first_overwrite,
            work: self.work as u64,
        })
    }
}
