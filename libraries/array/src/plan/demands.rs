//! Where each item is needed, working back from the results.
//!
//! A *demand* is an item at one index, in one level. Demands for the same are one, which is how work
//! is shared. An item is computed where it is demanded, unless storing it is cheaper or is needed.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::facts::{Facts, Kind, LOAD_COST, STORE_COST, elementwise_args, is_worth_repeating};
use super::jobs::Job;
use super::space::{Affine, Index, IndexId, Level, Space, Symbol, TOP, origin, through};
use super::{Graph, ItemId};
use crate::node::Op;

/// How much work is repeated for each element of a large broadcast before it is stored after all.
const BROADCAST_REPEATS: f32 = 400.0;
/// The most instructions that copies of one item's code may come to.
pub(super) const CODE_BUDGET: f32 = 3000.0;
/// Past this many demands, nothing more is unrolled or computed twice.
const MAX_DEMANDS: usize = 20_000;

pub(super) type DemandId = usize;

pub(super) struct Demand {
    pub index: IndexId,
    pub level: Level,
    /// Whether it serves some loop, even if it does not vary there.
    pub is_for_loop: bool,
    pub answer: Answer,
}

pub(super) enum Answer {
    Load,
    Same(DemandId),
    /// The item's own operation, on its element-wise arguments.
    Apply(SmallVec<[DemandId; 3]>),
    /// These are combined, each over the loops out to the demand's own.
    Fold(Vec<Term>),
}

pub(super) struct Term {
    pub value: DemandId,
    pub scope: Symbol,
    /// For an arg-fold.
    pub position: Affine,
}

pub(super) struct Demands<'g> {
    pub graph: &'g Graph,
    pub facts: &'g [Facts],
    pub is_for_gpu: bool,
    pub space: Space,
    pub all: Vec<Demand>,
    pub of: Vec<SmallVec<[DemandId; 2]>>,
    /// For each item, the items that need it in memory, and their levels.
    pub whole_reads: Vec<SmallVec<[(ItemId, Level); 1]>>,
    pub jobs: Vec<Option<Job>>,
    ids: FxHashMap<(ItemId, IndexId, Level), DemandId>,
}

impl<'g> Demands<'g> {
    /// An item with a level in `floors` is stored, in that level or sooner.
    pub fn new(
        graph: &'g Graph,
        facts: &'g [Facts],
        floors: &[Option<Level>],
        is_for_gpu: bool,
    ) -> Demands<'g> {
        let count = graph.items.len();
        let mut demands = Demands {
            graph,
            facts,
            is_for_gpu,
            space: Space::new(),
            all: Vec::new(),
            of: vec![SmallVec::new(); count],
            whole_reads: vec![SmallVec::new(); count],
            jobs: (0..count).map(|_| None).collect(),
            ids: FxHashMap::default(),
        };
        for id in (0..count).rev().filter(|&id| !graph.items[id].is_leaf) {
            let floor = floors.get(id).copied().flatten();
            let is_needed_whole = facts[id].is_remembered || !demands.whole_reads[id].is_empty();
            if !is_needed_whole && demands.of[id].is_empty() {
                continue;
            }
            if is_needed_whole || floor.is_some() || !demands.is_inlined(id) {
                demands.jobs[id] = Some(demands.job(id, floor.unwrap_or(0)));
            } else {
                let own = demands.of[id].clone();
                own.iter().for_each(|&demand| demands.answer(id, demand, own.len()));
            }
        }
        demands
    }

    pub fn demand(
        &mut self,
        id: ItemId,
        index: IndexId,
        level: Level,
        is_for_loop: bool,
    ) -> DemandId {
        let demand = *self.ids.entry((id, index, level)).or_insert_with(|| {
            self.all.push(Demand { index, level, is_for_loop, answer: Answer::Load });
            self.of[id].push(self.all.len() - 1);
            self.all.len() - 1
        });
        self.all[demand].is_for_loop |= is_for_loop || self.space.scope(index) != TOP;
        demand
    }

    /// Demands an item that is broadcast to `shape`, at an index of that shape.
    pub fn demand_broadcast(
        &mut self,
        id: ItemId,
        (shape, mut index): (&[usize], IndexId),
        level: Level,
        is_for_loop: bool,
    ) -> DemandId {
        let own = &self.graph.items[id].node.shape;
        if **own != *shape {
            let positions = self.space.index(index)[shape.len() - own.len()..].iter().zip(own);
            let kept =
                |(at, &extent): (&Affine, _)| if extent == 1 { Affine::of(0) } else { at.clone() };
            index = self.space.intern(positions.map(kept).collect());
        }
        self.demand(id, index, level, is_for_loop)
    }

    pub fn has_room(&self) -> bool {
        self.all.len() < MAX_DEMANDS
    }

    fn is_inlined(&self, id: ItemId) -> bool {
        let (facts, mut own) =
            (&self.facts[id], self.of[id].iter().map(|&demand| &self.all[demand]));
        let is_possible = match &facts.kind {
            Kind::Formula | Kind::Remap(_) => return true,
            Kind::Pointwise | Kind::Copy => true,
            Kind::Concatenation(_) | Kind::Inlay(_) => {
                own.clone().all(|it| self.piece(id, it.index).is_some())
            }
            Kind::Fold(folding) => own.clone().all(|it| self.folds_in_place(id, folding, it)),
            &Kind::Running(axis) => own.clone().all(|it| self.runs_along(id, axis, it.index)),
            _ => false,
        };
        if self.graph.items[id].node.op.gives_struct() {
            return true;
        }
        let (copies, size) = (own.len() as f32, facts.size());
        let work: f64 = own.clone().map(|it| self.space.repeats(self.space.scope(it.index))).sum();
        let repeats = (work / size as f64) as f32;
        let repeated = (repeats - 1.0) * facts.cost;
        let is_cheap = match size {
            1 => repeated <= STORE_COST,
            _ => {
                is_worth_repeating(facts.cost, repeats)
                    || facts.is_broadcast() && repeated <= BROADCAST_REPEATS
            }
        };
        let is_copying = facts.cost <= LOAD_COST;
        // Its elements would be worked out one by one, and each be handed to the loop.
        let is_spelled_out =
            size > 1 && own.any(|it| it.is_for_loop && self.space.scope(it.index) == TOP);
        is_possible
            && is_cheap
            && (is_copying || !is_spelled_out)
            && (copies <= 1.0
                || self.has_room() && (is_copying || copies * facts.code <= 4.0 * CODE_BUDGET))
    }

    /// Says how an item is computed for one of its demands, of which there are `copies`.
    pub fn answer(&mut self, id: ItemId, demand: DemandId, copies: usize) {
        let (graph, item) = (self.graph, &self.graph.items[id]);
        let Demand { index, level, is_for_loop, .. } = self.all[demand];
        self.all[demand].answer = match &self.facts[id].kind {
            Kind::Remap(view) => {
                let index = self.space.intern(through(view, self.space.index(index)));
                Answer::Same(self.demand(item.arg(0), index, level, is_for_loop))
            }
            Kind::Copy => Answer::Same(self.demand(item.arg(0), index, level, is_for_loop)),
            Kind::Formula | Kind::Pointwise => {
                let mut args = SmallVec::new();
                for arg in elementwise_args(graph, id) {
                    args.push(self.demand_broadcast(
                        arg,
                        (&item.node.shape, index),
                        level,
                        is_for_loop,
                    ));
                }
                match item.node.op {
                    Op::Take => self.whole_reads[item.arg(0)].push((id, level)),
                    Op::Call(_, whole) => (item.arg_ids().enumerate())
                        .filter(|&(position, _)| whole >> position & 1 == 1)
                        .for_each(|(_, arg)| self.whole_reads[arg].push((id, level))),
                    _ => {}
                }
                Answer::Apply(args)
            }
            Kind::Concatenation(_) | Kind::Inlay(_) => {
                let (piece, shape, index) =
                    self.piece(id, index).expect("the demand is within a piece");
                let index = self.space.intern(index);
                Answer::Same(self.demand_broadcast(piece, (shape, index), level, is_for_loop))
            }
            Kind::Fold(folding) => Answer::Fold(self.fold_terms(id, folding, demand, copies)),
            &Kind::Running(axis) if self.space.index(index)[axis].terms.is_empty() => {
                let mut earlier = self.space.index(index).clone();
                let last = earlier[axis].constant;
                let term = |position| {
                    earlier[axis] = Affine::of(position);
                    let index = self.space.intern(earlier.clone());
                    let value = self.demand(item.arg(0), index, level, is_for_loop);
                    Term { value, scope: self.space.scope(index), position: Affine::default() }
                };
                Answer::Fold((0..=last).map(term).collect())
            }
            Kind::Running(_) => {
                Answer::Apply(smallvec![self.demand(item.arg(0), index, level, true)])
            }
            _ => {
                unreachable!("it is only ever loaded")
            }
        };
    }

    /// The one piece that an index is always in, the shape that this is broadcast to, and the index
    /// in that.
    fn piece(&self, id: ItemId, index: IndexId) -> Option<(ItemId, &'g [usize], Index)> {
        let (graph, item, index) = (self.graph, &self.graph.items[id], self.space.index(index));
        match (&self.facts[id].kind, &item.node.op) {
            (&Kind::Concatenation(axis), _) => {
                let ((low, high), mut end) = (self.space.range(&index[axis]), 0);
                let (piece, start) = item.arg_ids().find_map(|piece| {
                    let start = end;
                    end += graph.items[piece].node.shape[axis] as isize;
                    (low < end).then_some((piece, start))
                })?;
                let mut inner = index.clone();
                inner[axis].constant -= start;
                (high < end).then_some((piece, &graph.items[piece].node.shape[..], inner))
            }
            (Kind::Inlay(sides), Op::Assign(view)) => {
                let (mut inner, mut is_inside) = (origin(view.shape().len()), true);
                for ((side, position), &extent) in sides.iter().zip(index).zip(&item.node.shape) {
                    let (start, end) = (side.start as isize, (side.start + side.extent) as isize);
                    let (low, high) = self.space.range(position);
                    // An axis that the box spans may be joined to others, and run past its extent.
                    if side.extent < extent {
                        if high < start || low >= end {
                            return Some((item.arg(0), &item.node.shape, index.clone()));
                        }
                        is_inside &= start <= low && high < end;
                    }
                    side.view_axis
                        .iter()
                        .for_each(|&axis| inner[axis] = position.clone().plus(-start));
                }
                is_inside.then_some((item.arg(1), view.shape(), inner))
            }
            _ => unreachable!("only these have pieces"),
        }
    }
}
