//! Which loops go to a GPU, and what its threads do with each builder.
//!
//! Needs every loop's schedule for the CPU. The outermost loop that can go does. One whose rows must
//! run in order stays, and sends the loops within it.

use spelter_ir::offload::{MAX_COLUMNS, MAX_FIELDS, NotOffloaded, Offload, Role, Team};
use spelter_ir::schedule::Merges;
use spelter_ir::{BuilderType, Linear, Monoid, Op, Region, Type, Value, deeper};

use super::Scheduler;
use crate::facts::{is_bulk, most_rows};
use crate::manner::{carried, merger_monoid, own_position, peeks_element};
use crate::parallel::Prefix;
use crate::streams::{body, inputs, is_for};

/// An inner loop of fewer rows than this is not worth splitting, nor a launch of its own.
const FEW_ROWS: u32 = 32;

fn is_flat(ty: &Type) -> bool {
    !ty.any_leaf(&|leaf| leaf.as_scalar().is_none())
}

/// Whether a workgroup has room to combine a merger's items.
fn is_narrow(merger: &BuilderType) -> bool {
    !matches!(merger, BuilderType::Merger(item, Monoid::Custom { .. }) if item.leaf_count() > MAX_FIELDS)
}

fn column_count(ty: &Type) -> usize {
    let of_leaf = |leaf: &Type| match leaf.element().or(leaf.as_builder().map(BuilderType::element))
    {
        Some(element) if merger_monoid(leaf).is_none() => {
            element.leaf_count() + column_count(element) + usize::from(leaf.holds_builder())
        }
        _ => 0,
    };
    ty.leaves().into_iter().map(of_leaf).sum()
}

impl Scheduler<'_> {
    /// `is_wanted` is the wish for the loops that have none of their own. Gives whether any goes.
    pub(super) fn offload(&mut self, region: Region, is_wanted: bool) -> bool {
        let (f, mut any) = (self.f, false);
        for &value in f.nodes(region) {
            if is_for(f, value) {
                any |= deeper(|| self.offload_loop(value, is_wanted));
            } else {
                for &inner in f.op(value).regions() {
                    any |= deeper(|| self.offload(inner, is_wanted));
                }
            }
        }
        any
    }

    fn offload_loop(&mut self, for_loop: Value, is_wanted: bool) -> bool {
        let (f, region) = (self.f, body(self.f, for_loop));
        let is_wanted = f.hints(for_loop).gpu.unwrap_or(is_wanted);
        let holds = |test: &dyn Fn(Value) -> bool| {
            f.any_within(for_loop, &|value| value != for_loop && is_for(f, value) && test(value))
        };
        let is_long = |inner| most_rows(f, inner).is_none_or(|rows| rows >= FEW_ROWS);
        let decision = is_wanted.then(|| self.plan_offload(for_loop));
        let gives_way = match decision {
            None => holds(&|inner| f.hints(inner).gpu == Some(true)),
            Some(Ok(_)) => {
                f.hints(for_loop).threads == Some(1)
                    && holds(&|inner| is_long(inner) && f.hints(inner).threads != Some(1))
            }
            Some(Err(_)) => self.schedules[&for_loop].threads.is_none() && holds(&is_long),
        };
        if gives_way && self.offload(region, is_wanted) {
            // Only the thread that runs the program talks to the device.
            let own = self.schedules.get_mut(&for_loop).expect("it is scheduled");
            (own.threads, own.nest, own.scan, own.chains) = (None, None, None, None);
            own.lanes = Err(spelter_ir::schedule::NotVectorized::InnerLoopIsBetter);
            return true;
        }
        if gives_way {
            f.walk(region, &mut |value| {
                self.schedules.get_mut(&value).into_iter().for_each(|inner| inner.device = None)
            });
        }
        let goes = matches!(decision, Some(Ok(_)));
        self.schedules.get_mut(&for_loop).expect("it is scheduled").device = decision;
        goes
    }

    fn plan_offload(&self, for_loop: Value) -> Result<Offload, NotOffloaded> {
        let (f, region) = (self.f, body(self.f, for_loop));
        let mut obstacle = None;
        f.walk(region, &mut |value| obstacle = obstacle.or_else(|| self.hinders(for_loop, value)));
        obstacle.map_or(Ok(()), Err)?;
        let prefix = match carried(f, &self.lineage, for_loop).is_empty() {
            true => None,
            false => {
                Some(Prefix::of(f, &self.lineage, for_loop).ok_or(NotOffloaded::CarriesState)?)
            }
        };
        let role = |(position, leaf): (usize, &Type)| {
            let builder = leaf.as_builder().expect("a loop's state holds only builders");
            is_flat(builder.element()).then_some(()).ok_or(NotOffloaded::HoldsVectors)?;
            is_narrow(builder).then_some(()).ok_or(NotOffloaded::WideMonoid)?;
            let is_own = self.lineage.hands_back(f, region, position);
            is_own.then_some(()).ok_or(NotOffloaded::PicksBuilder)?;
            let mut running = prefix.iter().flat_map(|prefix| &prefix.carried);
            match running.find(|own| own.position == position) {
                Some(own) => Ok(Role::Running(own.updates.clone())),
                None => self.role(for_loop, position, builder),
            }
        };
        let leaves = f.ty(for_loop).leaves().into_iter();
        let roles: Vec<Role> = leaves.enumerate().map(role).collect::<Result<_, _>>()?;
        if f.dependencies(for_loop).map(|it| column_count(f.ty(it))).sum::<usize>() > MAX_COLUMNS {
            return Err(NotOffloaded::TooManyColumns);
        }
        let team = if prefix.is_none() { self.team(for_loop, &roles) } else { None };
        let grain =
            f.hints(for_loop).grain.or(self.machine.grain).map(|rows| rows.clamp(1, 1 << 40));
        Ok(Offload { roles, sums: prefix.map(|it| it.sums).unwrap_or_default(), team, grain })
    }

    /// What a node in a loop's body does that a GPU's threads cannot.
    fn hinders(&self, for_loop: Value, value: Value) -> Option<NotOffloaded> {
        let f = self.f;
        let is_merger = merger_monoid(f.ty(value)).is_some();
        match f.op(value) {
            Op::Foreign(_) => Some(NotOffloaded::CallsOut),
            Op::New(_) | Op::Vector(_) if !is_merger => Some(NotOffloaded::BuildsVector),
            Op::Merge if !is_merger => own_position(f, &self.lineage, for_loop, value)
                .is_none()
                .then_some(NotOffloaded::PicksBuilder),
            op if is_bulk(op) => Some(NotOffloaded::BuildsVector),
            _ => peeks_element(f, value).then_some(NotOffloaded::CarriesState),
        }
    }

    fn role(
        &self,
        for_loop: Value,
        position: usize,
        builder: &BuilderType,
    ) -> Result<Role, NotOffloaded> {
        let in_place = self.lineage.in_place_origin(self.f, self.f.leaf(for_loop, position));
        let is_float = |leaf: &Type| leaf.as_scalar().is_some_and(|it| it.is_float());
        Ok(match builder {
            BuilderType::Merger(..) => Role::Total,
            BuilderType::Appender(_) => Role::Appended,
            BuilderType::VecMerger(_, Monoid::Last)
                if in_place.is_some_and(|new| !self.repeated.contains(&new)) =>
            {
                Role::Direct
            }
            BuilderType::VecMerger(..) if self.has_own_element(for_loop, position) => Role::Direct,
            BuilderType::Table(entry, ..) if entry.fields()[0].any_leaf(&is_float) => {
                return Err(NotOffloaded::Keys);
            }
            _ => Role::Listed,
        })
    }

    fn team(&self, for_loop: Value, roles: &[Role]) -> Option<Team> {
        let (f, region) = (self.f, body(self.f, for_loop));
        let position =
            |inner, index| self.lineage.position_in(f.params(region)[0], f.leaf(inner, index));
        let leaves = |inner: Value| f.ty(inner).leaves().into_iter().enumerate();
        let can_split = |&inner: &Value| {
            let suits = |(index, leaf): (usize, &Type)| {
                let builder = leaf.as_builder().expect("a loop's state holds only builders");
                let keeps_order = match position(inner, index).map(|at| &roles[at]) {
                    Some(Role::Direct) => true,
                    Some(Role::Appended | Role::Listed) => {
                        matches!(self.schedules[&inner].merges[index], Merges::Exactly(_))
                    }
                    _ => merger_monoid(leaf).is_some_and(Monoid::commutes) && is_narrow(builder),
                };
                keeps_order && self.lineage.hands_back(f, body(f, inner), index)
            };
            is_for(f, inner)
                && most_rows(f, inner).is_none_or(|rows| rows >= FEW_ROWS)
                && carried(f, &self.lineage, inner).is_empty()
                && leaves(inner).all(suits)
        };
        // Each merge has to be known as the workgroup's or as the row's own.
        let picks = |value| {
            matches!(f.op(value), Op::If { .. } | Op::Select | Op::Iterate(_) | Op::For(_))
                && (f.builder_positions(value).into_iter())
                    .any(|index| self.lineage.origin(f.leaf(value, index)).value == value)
        };
        let loops: Vec<Value> = f.nodes(region).iter().copied().filter(can_split).collect();
        // All threads would run such a node, and some might read what the leader has just written.
        let overwrites = |&node: &Value| {
            let is_direct = |it| {
                *f.op(it) == Op::Merge
                    && position(it, 0).is_some_and(|at| roles[at] == Role::Direct)
            };
            !loops.contains(&node)
                && f.any_within(node, &is_direct)
                && f.any_within(node, &|it| *f.op(it) == Op::Lookup)
        };
        if loops.is_empty()
            || f.nodes(region).iter().any(overwrites)
            || f.nodes(region).iter().any(|&node| f.any_within(node, &picks))
        {
            return None;
        }
        let sites = self.sites(for_loop).unwrap_or_default();
        let is_copied = |(at, role): (usize, &Role)| {
            let is_own = |&&inner: &&Value| {
                let mut indices =
                    (0..f.ty(inner).leaf_count()).filter(|&it| position(inner, it) == Some(at));
                indices.any(|index| self.has_own_element(inner, index))
            };
            let own = loops.iter().filter(is_own).count();
            *role == Role::Listed && own > 0 && sites[at].len() == own
        };
        let copied = roles.iter().enumerate().map(is_copied).collect();
        let is_contiguous = match f.hints(for_loop).lanes {
            Some(lanes) => lanes == 1,
            None => loops.iter().any(|&inner| self.walks_own_memory(for_loop, inner)),
        };
        Some(Team { loops, is_contiguous, copied })
    }

    /// Whether an inner loop reads, one after another, elements that depend on the outer row.
    fn walks_own_memory(&self, for_loop: Value, inner: Value) -> bool {
        let (f, outside) = (self.f, self.f.captures(for_loop));
        let counters = &f.params(body(f, inner))[1..];
        let steps_by_one = |value| {
            *f.op(value) == Op::Lookup && {
                let terms = Linear::of(f, f.args(value)[1]).terms;
                let is_own = terms.len() > 1 || !outside.contains(&f.args(value)[0]);
                is_own && terms.iter().any(|(term, factor)| *factor == 1 && counters.contains(term))
            }
        };
        let is_slice = |input: &Value| !f.op(*input).is_iterator() && !outside.contains(input);
        inputs(f, inner).iter().any(is_slice) || f.any_within(inner, &steps_by_one)
    }
}
