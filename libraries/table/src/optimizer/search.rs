//! Chooses the order of a region's joins: the cheapest bushy tree if there are few relations, and
//! else one that joins the pair with the fewest rows first.

use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::left_first::{executor_passes_on, with_keys_of};
use super::limits::limited;
use super::model::{Model, Tree};
use super::pushdown::{Order, Planner, filtered, with_repeats};
use super::region::{Region, Relations};
use super::sharing::shared_as_is;
use super::terms::{ColumnSet, all_of, as_equality, turned};
use crate::plan::{Join, JoinKey, JoinKind, Operation, Plan};

/// The search takes up to 3 to the power of this many steps.
const MOST_SEARCHED: usize = 10;
/// With more right rows for each key, a comparison is made with their extremes instead.
const MOST_COMPARED: f64 = 16.0;

type Trees = FxHashMap<Relations, Tree>;

impl Planner {
    pub(super) fn join_region(&mut self, region: Region) -> Plan {
        let mut graph = Graph::new(region.steps);
        for relation in &mut graph.relations {
            let Some(attachment) = &mut relation.attachment else {
                relation.plan = self.plan(&relation.plan, relation.filters.clone(), region.order);
                continue;
            };
            let condition = &attachment.condition;
            if asks_only_for_a_match(&attachment.kind) && condition.residual.is_empty() {
                relation.plan = with_repeats(&relation.plan);
            }
            relation.plan = self.plan(&relation.plan, relation.filters.clone(), Order::Unseen);
        }
        let model = Model::new(&graph, &mut self.estimator);
        let mut trees: Trees = (0..model.len()).map(|it| (1 << it, model.leaf(it))).collect();
        if model.len() <= MOST_SEARCHED {
            search_all(&model, &mut trees);
        }
        let root = join_greedily(&model, &mut trees);
        Builder { graph: &graph, model: &model, trees: &trees }.plan(&root).extend(region.made)
    }
}

fn asks_only_for_a_match(kind: &JoinKind) -> bool {
    matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_))
}

/// Finds the best tree of each connected set, from those of its parts.
fn search_all(model: &Model, trees: &mut Trees) {
    let mut best: Vec<Option<Tree>> = vec![None; 1 << model.len()];
    for set in 1..best.len() {
        if set.is_power_of_two() {
            best[set] = Some(model.leaf(set.trailing_zeros() as usize));
            continue;
        }
        let (mut part, mut rows, mut cheapest) = (set, None, None::<Tree>);
        loop {
            part = (part - 1) & set;
            if part == 0 {
                break;
            }
            if let (Some(left), Some(right)) = (&best[part], &best[set ^ part])
                && left.neighbours & right.set != 0
                && model.may_join(left, right)
            {
                let rows = *rows.get_or_insert_with(|| model.rows(set as Relations));
                let tree = model.join(left, right, rows);
                if cheapest.is_none_or(|it| tree.cost < it.cost) {
                    cheapest = Some(tree);
                }
            }
        }
        best[set] = cheapest;
    }
    trees.extend(best.into_iter().flatten().map(|tree| (tree.set, tree)));
}

/// Joins the largest trees that are known, with cross products last.
fn join_greedily(model: &Model, trees: &mut Trees) -> Tree {
    let (mut parts, mut taken): (Vec<Tree>, Relations) = (Vec::new(), 0);
    while let Some(largest) = trees
        .values()
        .filter(|it| it.set & taken == 0)
        .max_by_key(|it| (it.set.count_ones(), it.set))
    {
        taken |= largest.set;
        parts.push(*largest);
    }
    let mut rows: FxHashMap<Relations, f64> = FxHashMap::default();
    while parts.len() > 1 {
        let pairs = parts.iter().flat_map(|left| parts.iter().map(move |right| (left, right)));
        let pairs =
            pairs.filter(|(left, right)| left.set != right.set && model.may_join(left, right));
        let is_connected = |(left, right): &(&Tree, &Tree)| left.neighbours & right.set != 0;
        let needs_product = !pairs.clone().any(|pair| is_connected(&pair));
        let joins =
            pairs.filter(|pair| needs_product || is_connected(pair)).map(|(left, right)| {
                let set = left.set | right.set;
                model.join(left, right, *rows.entry(set).or_insert_with(|| model.rows(set)))
            });
        let tree = joins.min_by(|a, b| a.rows.total_cmp(&b.rows).then(a.cost.total_cmp(&b.cost)));
        let tree = tree.expect("the order as written is always possible");
        parts.retain(|part| part.set & tree.set == 0);
        parts.push(tree);
        trees.insert(tree.set, tree);
    }
    parts[0]
}

struct Builder<'a> {
    graph: &'a Graph,
    model: &'a Model<'a>,
    trees: &'a Trees,
}

impl Builder<'_> {
    fn plan(&self, tree: &Tree) -> Plan {
        if tree.left == 0 {
            return self.graph.relations[tree.stream].plan.clone();
        }
        let (left, right) = (&self.trees[&tree.left], &self.trees[&(tree.set ^ tree.left)]);
        let tests = self
            .graph
            .tests
            .iter()
            .filter(|it| it.needs & !tree.set == 0 && it.needs & right.set != 0);
        if self.graph.relations[right.stream].attachment.is_some() {
            let joined = self.attach(self.plan(left), right.stream, tree.runs_left_first);
            return filtered(joined, tests.map(|it| it.term.clone()).collect());
        }
        let mut keys = Vec::new();
        for (position, class) in self.graph.classes.iter().enumerate() {
            if let Some(members) = self.model.key_members(position, left, right) {
                let [left, right] = members.map(|it| class.members[it].1.clone());
                keys.push(JoinKey { left, right, nulls_match: class.nulls_match });
            }
        }
        let mut residual = Vec::new();
        for test in tests.filter(|it| it.needs & left.set != 0) {
            match as_equality(&test.term).zip(test.is_turned(left.set, right.set)) {
                Some((key, is_turned)) => keys.push(if is_turned { turned(key) } else { key }),
                None => residual.push(test.term.clone()),
            }
        }
        let join = Join {
            kind: JoinKind::Inner,
            keys,
            condition: all_of(residual),
            runs_left_first: false,
        };
        Plan::new(Operation::Join(join), [self.plan(left), self.plan(right)])
    }

    fn attach(&self, mut left: Plan, position: usize, mut runs_left_first: bool) -> Plan {
        let relation = &self.graph.relations[position];
        let attachment = relation.attachment.as_ref().expect("it is attached");
        let (mut right, mut condition) = (relation.plan.clone(), attachment.condition.clone());
        if runs_left_first && !condition.keys.iter().any(executor_passes_on) {
            left = shared_as_is(&left);
            (right, runs_left_first) = (with_keys_of(&left, &right, condition.keys.clone()), false);
        }
        if asks_only_for_a_match(&attachment.kind) {
            let own = ColumnSet::of(&right);
            if condition.keys.is_empty()
                && !condition.residual.iter().any(|it| own.meets(it) || it.is_volatile())
            {
                right = limited(right, 0, Some(1));
            } else if condition.keys.is_empty() || self.model.repeats(position) > MOST_COMPARED {
                right = condition.against_extremes(&right).unwrap_or(right);
            }
        }
        let (kind, keys) = (attachment.kind.clone(), condition.keys);
        let join = Join { kind, keys, condition: all_of(condition.residual), runs_left_first };
        Plan::new(Operation::Join(join), [left, right])
    }
}
