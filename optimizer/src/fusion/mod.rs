//! Fusion: loops that can run as one, do.
//!
//! *Vertical*: a loop that reads a map or a filter moves into the loop that makes it, and the vector
//! is not made unless something else needs it. *Horizontal*: loops over a common input share a pass.
//!
//! - Before: `let y = map(x, f); {sum(filter(y, p)), sum(x)}`
//! - After: one loop over `x` into two mergers
//!
//! Values and the order of merges are kept. A region's loops are grouped first and each group is
//! then written once, so the time taken is linear in the program's size.

mod grouping;
mod nested;
mod recompute;

use rustc_hash::FxHashMap;
use spelter_ir::{Function, Lineage, Op, Region, Value};

pub(crate) use nested::fuse_nested;
pub(crate) use recompute::recompute;

use crate::Built;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter};
use crate::streams::{body, inputs};
use grouping::{Domain, Graph, Loop, Step};

pub(crate) fn fuse(f: &Function) -> Built<Option<Function>> {
    let (live, lineage) = (Liveness::of(f), Lineage::of(f));
    let mut graphs = FxHashMap::default();
    for region in grouping::regions_with_loops(f, &live) {
        let mut graph = Graph::new(f, &live, &lineage, region);
        let steps = graph.steps();
        if steps.iter().any(|step| matches!(step, Step::Group(members) if members.len() > 1)) {
            graphs.insert(region, (graph, steps));
        }
    }
    if graphs.is_empty() {
        Ok(None)
    } else {
        Rewriter::run(f, &live, &mut Fusion { graphs, unmade: Default::default() })
    }
}

struct Fusion<'f> {
    graphs: FxHashMap<Region, (Graph<'f>, Vec<Step>)>,
    /// The merges into vectors that are not made after all.
    unmade: rustc_hash::FxHashSet<Value>,
}

impl Rewrite for Fusion<'_> {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        if self.unmade.contains(&value) {
            Ok(r.get(r.old.args(value)[0]))
        } else {
            r.copy(self, value)
        }
    }

    fn nodes(&mut self, r: &mut Rewriter, region: Region) -> Built<()> {
        let live = r.live;
        let Some((graph, steps)) = self.graphs.remove(&region) else {
            return live.nodes(r.old, region).try_for_each(|value| r.rewrite(self, value));
        };
        steps.iter().try_for_each(|step| match step {
            Step::Node(value) => r.rewrite(self, *value),
            Step::Group(members) => self
                .group(r, &members.iter().map(|&member| &graph.loops[member]).collect::<Vec<_>>()),
        })
    }
}

/// One round of a fused loop, as far as it has been written.
#[derive(Default)]
struct Round {
    /// For each vector that a member reads, its element in this round.
    elements: FxHashMap<Value, Value>,
    /// Whether this round has an element of each filter.
    guards: FxHashMap<Domain, Value>,
}

impl Fusion<'_> {
    /// Writes `members` as one loop, whose builder is a struct of those that are still needed.
    fn group(&mut self, r: &mut Rewriter, members: &[&Loop]) -> Built<()> {
        let f = r.old;
        let (sources, blamed) = sources(f, members);
        let mut builders = Vec::new();
        for member in members {
            let initial = r.leaves(r.get(f.args(member.value)[0]))?;
            builders.extend(
                initial
                    .into_iter()
                    .enumerate()
                    .filter(|&(position, _)| member.keeps(position))
                    .map(|(_, leaf)| leaf),
            );
        }
        r.blame(members[members.len() - 1].value);
        let builder = pack(r, &builders)?;
        let hints = members[0].manner.hints;
        let fused = r.for_each_with(hints, builder, &r.get_all(&sources), |r, params| {
            let mut round = Round::default();
            for ((&source, &element), zip) in sources.iter().zip(&params[2..]).zip(blamed) {
                round.elements.insert(source, element);
                zip.filter(|_| element != params[1]).inspect(|&zip| r.blame_for(element, zip));
            }
            let (mut before, mut after) = (r.leaves(params[0])?.into_iter(), Vec::new());
            for member in members {
                let own: Vec<_> = before.by_ref().take(member.kept(f)).collect();
                after.extend(self.member(r, member, &own, params[1], &mut round)?);
            }
            pack(r, &after)
        })?;
        let mut results = r.leaves(fused)?.into_iter();
        for member in members {
            let result = whole_builder(r, member, &mut results)?;
            r.bind(member.value, result);
        }
        Ok(())
    }

    /// Writes one member's body, and gives its next builders.
    fn member(
        &mut self,
        r: &mut Rewriter,
        member: &Loop,
        builders: &[Value],
        index: Value,
        round: &mut Round,
    ) -> Built<Vec<Value>> {
        let f = r.old;
        self.unmade.extend(
            member
                .outputs
                .iter()
                .filter(|output| !output.is_made)
                .map(|output| output.stream.merge),
        );
        let elements: Vec<_> =
            inputs(f, member.value).iter().map(|input| round.elements[input]).collect();
        // Gives the builders, and then each stream's element and guard.
        let mut write = |r: &mut Rewriter| {
            let builder = whole_builder(r, member, &mut builders.iter().copied())?;
            let next = r.inline(
                self,
                body(f, member.value),
                &[&[builder, index], &elements[..]].concat(),
            )?;
            let mut values: Vec<_> = r
                .leaves(next)?
                .into_iter()
                .enumerate()
                .filter(|&(at, _)| member.keeps(at))
                .map(|(_, leaf)| leaf)
                .collect();
            values.extend(
                member
                    .outputs
                    .iter()
                    .flat_map(|output| r.get_all(&f.args(output.stream.merge)[1..])),
            );
            Ok(values)
        };
        let present = member.domain.map(|domain| round.guards[&domain]);
        let mut values = match present {
            Some(present) => r.only_if(present, write, |at| builders.get(at).copied())?,
            None => write(r)?,
        };
        let mut streamed = values.split_off(builders.len()).into_iter();
        for output in &member.outputs {
            round.elements.extend(streamed.next().map(|element| (output.vector, element)));
            if let Some(guard) = output.stream.guard {
                let holds = streamed.next().expect("the guard follows the element");
                let holds = present.map_or(Ok(holds), |present| r.and(present, holds))?;
                round.guards.insert((member.value, guard), holds);
            }
        }
        Ok(values)
    }
}

/// What a group reads from outside; and for each, what to blame if its length is wrong: the `zip`
/// that first set it beside an earlier one.
fn sources(f: &Function, members: &[&Loop]) -> (Vec<Value>, Vec<Option<Value>>) {
    let (mut sources, mut blamed, mut numbers) = (Vec::new(), Vec::new(), FxHashMap::default());
    for member in members {
        let mut number = |&input: &Value| {
            *numbers.entry(input).or_insert_with(|| {
                sources.push(input);
                sources.len() - 1
            })
        };
        let read: Vec<usize> = inputs(f, member.value).iter().map(&mut number).collect();
        let earliest = read.iter().copied().min().expect("a loop has an input");
        blamed.resize(sources.len(), None);
        for (&source, &element) in read
            .iter()
            .zip(&f.params(body(f, member.value))[2..])
            .filter(|&(&source, _)| source != earliest)
        {
            blamed[source].get_or_insert(element);
        }
        numbers.extend(member.outputs.iter().map(|output| (output.vector, earliest)));
    }
    (sources, blamed)
}

fn pack(r: &mut Rewriter, builders: &[Value]) -> Built {
    if let [only] = builders { Ok(*only) } else { r.emit(Op::Struct, builders) }
}

/// A member's own builder from those that it keeps. An empty one, which nothing will read, stands
/// in for each of the others.
fn whole_builder(r: &mut Rewriter, member: &Loop, kept: &mut impl Iterator<Item = Value>) -> Built {
    let ty = r.old.ty(member.value);
    let leaf = |(position, leaf): (usize, &spelter_ir::Type)| match member.keeps(position) {
        true => Ok(kept.next().expect("there is one for each that is kept")),
        false => r.emit(Op::New(leaf.as_builder().expect("it is a builder").clone()), &[]),
    };
    let leaves = ty.leaves().into_iter().enumerate().map(leaf).collect::<Built<Vec<_>>>()?;
    r.assemble(ty, &mut leaves.into_iter())
}
