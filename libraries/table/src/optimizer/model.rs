//! The rows of any set of a region's relations, and the cost of joining two such sets.

use smallvec::SmallVec;

use super::cost::{self, Index};
use super::estimate::{Estimate, Estimator, Matching, Profile, joint_domain};
use super::graph::{Attachment, Graph, each};
use super::region::Relations;
use super::selectivity::selectivity;
use super::terms::ColumnSet;
use crate::plan::JoinKind;
use crate::term::Term;

/// Shares and numbers of rows are held as logarithms, as sixty of them may be multiplied.
pub(super) struct Model<'a> {
    graph: &'a Graph,
    leaves: Vec<Leaf>,
    classes: Vec<KeyClass>,
    tests: Vec<f64>,
}

struct Leaf {
    estimate: Estimate,
    /// Its rows, or if it is attached, those that it gives for each of the left's.
    growth: f64,
    /// The columns that are fetched from it.
    width: f64,
    neighbours: Relations,
    /// Earlier relations that it shares a composite key with, and by how much more they match than
    /// they would if its parts were independent.
    composites: Vec<(usize, f64)>,
    attached: Option<Attached>,
}

struct Attached {
    needs: Relations,
    matching: Matching,
    index: Option<Index>,
    /// How many keys the left side can have.
    left_distinct: f64,
    reaches_scan: bool,
}

struct KeyClass {
    relations: Relations,
    members: Vec<Member>,
}

struct Member {
    relation: usize,
    domain: f64,
    log_domain: f64,
    index: Index,
    is_unique: bool,
    profile: Profile,
}

/// One way to join some relations.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    pub set: Relations,
    pub rows: f64,
    pub cost: f64,
    /// The relation that streams through all its joins.
    pub stream: usize,
    pub width: f64,
    pub neighbours: Relations,
    /// Those of its last join's left side. A leaf has none.
    pub left: Relations,
    pub runs_left_first: bool,
    /// The greatest [level](crate::plan::Plan::level) of its relations.
    level: u64,
}

impl<'a> Model<'a> {
    /// The graph's relations have been planned.
    pub fn new(graph: &'a Graph, estimator: &mut Estimator) -> Model<'a> {
        let mut model = Model { graph, leaves: Vec::new(), classes: Vec::new(), tests: Vec::new() };
        for class in &graph.classes {
            let profile = |(relation, term): &(usize, Term)| {
                estimator.profile(&graph.relations[*relation].plan, term)
            };
            let profiles: Vec<Profile> = class.members.iter().map(profile).collect();
            let members = class.members.iter().zip(&profiles).map(|((relation, _), profile)| {
                let domain =
                    profiles.iter().map(|it| profile.domain_beside(it)).fold(f64::MAX, f64::min);
                let is_unique = estimator.rows(&graph.relations[*relation].plan)
                    <= 1.05 * profile.distinct.min(domain);
                let (index, profile) = (Index::of(profile), profile.clone());
                Member {
                    relation: *relation,
                    domain,
                    log_domain: domain.ln(),
                    index,
                    is_unique,
                    profile,
                }
            });
            let relations = class.members.iter().fold(0, |set, it| set | 1 << it.0);
            model.classes.push(KeyClass { relations, members: members.collect() });
        }
        for test in &graph.tests {
            let mut profile = |term: &Term| profile_in(graph, estimator, term);
            let share = selectivity(std::slice::from_ref(&test.term), &mut profile);
            let implied = test.implied.iter().map(|it| selectivity(it.conjuncts(), &mut profile));
            model.tests.push((share / implied.product::<f64>()).min(1.0).ln());
        }
        model.leaves = (0..graph.relations.len()).map(|it| model.new_leaf(it, estimator)).collect();
        model
    }

    fn new_leaf(&self, position: usize, estimator: &mut Estimator) -> Leaf {
        let (relation, own) = (&self.graph.relations[position], 1 << position);
        let estimate = estimator.estimate(&relation.plan);
        let mut tested = ColumnSet::default();
        relation.filters.iter().for_each(|it| tested.insert_read(it));
        let untested = relation.plan.columns().iter().filter(|it| !tested.contains(it)).count();
        let attached =
            relation.attachment.as_ref().map(|it| self.new_attached(position, it, estimator));
        let growth = match relation.attachment.as_ref().zip(attached.as_ref()) {
            Some((attachment, attached)) => attached.matching.growth(&attachment.kind),
            None => estimate.rows,
        };
        let attachments = self.graph.relations.iter().enumerate();
        let attachments =
            attachments.filter_map(|(at, it)| Some((1 << at, it.attachment.as_ref()?.needs)));
        let edges = (self.classes.iter().map(|it| it.relations))
            .chain(self.graph.tests.iter().map(|it| it.needs))
            .chain(attachments.map(|(at, needs)| at | if needs == 0 { own } else { needs }));
        Leaf {
            estimate,
            growth: growth.ln(),
            width: untested.saturating_sub(1) as f64,
            neighbours: edges.filter(|edge| edge & own != 0).fold(0, |all, edge| all | edge),
            composites: (0..position).filter_map(|it| self.composite(it, position)).collect(),
            attached,
        }
    }

    fn new_attached(
        &self,
        position: usize,
        attachment: &Attachment,
        estimator: &mut Estimator,
    ) -> Attached {
        let (right, condition) = (&self.graph.relations[position].plan, &attachment.condition);
        let rows = estimator.rows(right);
        let mut profile = |term: &Term| profile_in(self.graph, estimator, term);
        let keys: Vec<_> =
            condition.keys.iter().map(|key| (profile(&key.left), profile(&key.right))).collect();
        Attached {
            needs: attachment.needs,
            matching: Matching::new(&keys, rows, selectivity(&condition.residual, &mut profile)),
            index: keys
                .first()
                .map(|it| if keys.len() == 1 { Index::of(&it.1) } else { Index::Hashed }),
            left_distinct: keys.iter().map(|it| it.0.distinct).product(),
            reaches_scan: keys.iter().any(|it| it.1.reaches_scan),
        }
    }

    fn composite(&self, a: usize, b: usize) -> Option<(usize, f64)> {
        let both = 1 << a | 1 << b;
        let shared = self.classes.iter().filter(|class| class.relations & both == both);
        let pairs: SmallVec<[_; 2]> =
            shared.map(|it| (it.member(1 << a, a), it.member(1 << b, b))).collect();
        (pairs.len() > 1).then(|| {
            let independent: f64 = pairs.iter().map(|(a, b)| a.log_domain.max(b.log_domain)).sum();
            let profiles: Vec<_> = pairs.iter().map(|(a, b)| (&a.profile, &b.profile)).collect();
            (a, (independent - joint_domain(&profiles).ln()).max(0.0))
        })
    }

    pub fn len(&self) -> usize {
        self.leaves.len()
    }

    /// How many right rows of an attached relation have each key.
    pub fn repeats(&self, relation: usize) -> f64 {
        self.leaves[relation].attached.as_ref().map_or(1.0, |it| it.matching.repeats)
    }

    pub fn leaf(&self, relation: usize) -> Tree {
        let Leaf { estimate, width, neighbours, .. } = self.leaves[relation];
        let (set, rows, cost) = (1 << relation, estimate.rows, estimate.work);
        Tree {
            set,
            rows,
            cost,
            stream: relation,
            width,
            neighbours,
            left: 0,
            runs_left_first: false,
            level: self.graph.relations[relation].plan.level(),
        }
    }

    pub fn rows(&self, set: Relations) -> f64 {
        let mut rows = 0.0;
        for leaf in each(set).map(|it| &self.leaves[it]) {
            let composites = leaf.composites.iter().filter(|it| set & 1 << it.0 != 0);
            rows += leaf.growth + composites.map(|it| it.1).fold(0.0, f64::max);
        }
        for class in self.classes.iter().filter(|it| (it.relations & set).count_ones() > 1) {
            let domains = class
                .members
                .iter()
                .filter(|it| set & 1 << it.relation != 0)
                .map(|it| it.log_domain);
            rows += domains.clone().fold(f64::MAX, f64::min) - domains.sum::<f64>();
        }
        let tests = self.graph.tests.iter().zip(&self.tests);
        rows += tests.filter(|it| it.0.needs & !set == 0).map(|it| it.1).sum::<f64>();
        rows.exp().clamp(1.0, cost::MOST_ROWS)
    }

    fn attached(&self, tree: &Tree) -> Option<&Attached> {
        self.leaves[tree.stream].attached.as_ref()
    }

    /// Whether they may be the left and the right side of a join. Within a loop, the side that
    /// changes less is the one to index.
    pub fn may_join(&self, left: &Tree, right: &Tree) -> bool {
        self.attached(left).is_none()
            && self
                .attached(right)
                .map_or(left.level >= right.level, |it| it.needs & !left.set == 0)
    }

    /// `rows` are those of both together.
    pub fn join(&self, left: &Tree, right: &Tree, rows: f64) -> Tree {
        let (cost, runs_left_first) = match self.attached(right) {
            Some(attached) => self.attaching(left, right, attached, rows),
            None => (self.inner(left, right, rows), false),
        };
        Tree {
            set: left.set | right.set,
            rows,
            cost,
            stream: left.stream,
            width: left.width + right.width,
            neighbours: left.neighbours | right.neighbours,
            left: left.set,
            runs_left_first,
            level: left.level.max(right.level),
        }
    }

    fn inner(&self, left: &Tree, right: &Tree, rows: f64) -> f64 {
        let (mut keys, mut index, mut is_in_order, mut is_unique) =
            (0, Index::Hashed, false, false);
        let (mut sifted, mut passed) = (1.0f64, 1.0f64);
        for class in self
            .classes
            .iter()
            .filter(|it| it.relations & left.set != 0 && it.relations & right.set != 0)
        {
            let (probe, key) =
                (class.member(left.set, left.stream), class.member(right.set, right.stream));
            keys += 1;
            index = if key.index == Index::Sorted && key.relation != right.stream {
                Index::Dense
            } else {
                key.index
            };
            is_in_order = probe.profile.is_sorted && probe.relation == left.stream;
            is_unique |=
                key.is_unique && right.rows <= 1.05 * self.leaves[key.relation].estimate.rows;
            // Each dense key is passed down the left side as a bitmap.
            if key.index != Index::Hashed {
                let share = right.rows.min(key.profile.distinct) / probe.domain.max(key.domain);
                sifted = sifted.min(share);
                passed = if probe.profile.reaches_scan { passed.min(share) } else { passed };
            }
        }
        let (set, mut residual) = (left.set | right.set, 0.0);
        for (test, share) in self.graph.tests.iter().zip(&self.tests) {
            if test.needs & !set == 0 && test.needs & left.set != 0 && test.needs & right.set != 0 {
                if test.is_turned(left.set, right.set).is_some() {
                    (keys, index) = (keys + 1, Index::Hashed);
                } else {
                    residual += share;
                }
            }
        }
        if keys == 0 {
            let held = right.rows * (1.0 + right.width) * cost::HOLD;
            return left.cost + right.cost + held + left.rows * right.rows * cost::FETCH;
        }
        let index = if keys == 1 { index } else { Index::Hashed };
        let pairs = if residual == 0.0 { rows } else { rows / residual.exp() };
        let has_repeats = !is_unique && (keys == 1 || pairs > left.rows * sifted);
        let each_pair = right.width * cost::fetch(right.rows, is_in_order)
            + f64::from(has_repeats) * cost::PAIR;
        let left_cost = match left.left {
            0 => cost::filtered_work(&self.leaves[left.stream].estimate, passed),
            _ => left.cost,
        };
        let test = index.test().min(cost::TEST_DENSE + sifted * index.test());
        let probing = left.rows * test + pairs * (each_pair + cost::HOLD);
        // Rows whose keys repeat are counted first, and then put in runs.
        let passes = if has_repeats && index != Index::Sorted { 2.0 } else { 1.0 };
        left_cost + right.cost + right.rows * passes * index.build(right.width) + probing
    }

    /// The cost, and whether it is less if the left side runs first.
    fn attaching(&self, left: &Tree, right: &Tree, attached: &Attached, rows: f64) -> (f64, bool) {
        let Some(index) = attached.index else {
            return (left.cost + right.cost + left.rows * right.rows * cost::SCAN, false);
        };
        let Some(Attachment { kind, condition, .. }) =
            &self.graph.relations[right.stream].attachment
        else {
            unreachable!("it is attached")
        };
        let only_tests = !matches!(kind, JoinKind::Left | JoinKind::Single);
        let mut probing = left.cost + left.rows * index.test();
        if !only_tests || !condition.residual.is_empty() {
            let pairs =
                if only_tests { left.rows * right.rows / attached.matching.domain } else { rows };
            probing += pairs * (cost::PAIR + right.width * cost::FETCH);
        }
        let building = right.rows * index.build(right.width);
        let share = (left.rows.min(attached.left_distinct) / attached.matching.domain).min(1.0);
        let work = match attached.reaches_scan {
            true => cost::filtered_work(&self.leaves[right.stream].estimate, share),
            false => right.cost,
        };
        let keys_first = left.rows * index.build(left.width + 1.0) + right.rows * index.test();
        let (right_first, left_first) =
            (right.cost + building, keys_first + work + share * building);
        // It holds the left side, so it has to be clearly better.
        if left_first < 0.7 * right_first && left.level <= right.level {
            (probing + left_first, true)
        } else {
            (probing + right_first, false)
        }
    }

    /// The terms of a class by which two sides are joined, as positions among its members.
    pub fn key_members(&self, class: usize, left: &Tree, right: &Tree) -> Option<[usize; 2]> {
        let class = &self.classes[class];
        let is_key = class.relations & left.set != 0 && class.relations & right.set != 0;
        is_key.then(|| [left, right].map(|side| class.position(side.set, side.stream)))
    }
}

impl KeyClass {
    /// One of the stream, if there is one: that needs no other join to come first.
    fn position(&self, set: Relations, stream: usize) -> usize {
        let own = if self.relations & 1 << stream != 0 { 1 << stream } else { set };
        self.members.iter().position(|it| own & 1 << it.relation != 0).expect("it meets the set")
    }

    fn member(&self, set: Relations, stream: usize) -> &Member {
        &self.members[self.position(set, stream)]
    }
}

/// In the last relation that it reads.
fn profile_in(graph: &Graph, estimator: &mut Estimator, term: &Term) -> Profile {
    let relation = each(graph.read_by(term)).last().unwrap_or(0);
    estimator.profile(&graph.relations[relation].plan, term)
}
