//! A region's relations, each with its own filters, and the tests that join them.
//!
//! A term that may fault has to wait for all that was written before it and could drop its rows.
//! So it *needs* every relation that earlier steps have linked to those that it reads.

use rustc_hash::FxHashMap;

use super::condition::Condition;
use super::region::{Relations, Step};
use super::safety::{is_movable, widened};
use super::simplify::implied;
use super::terms::{ColumnSet, as_equality, for_each_column};
use crate::plan::{JoinKey, JoinKind, Plan};
use crate::term::{Op, Term};

#[derive(Default)]
pub(super) struct Graph {
    pub relations: Vec<Relation>,
    pub classes: Vec<EqualTerms>,
    pub tests: Vec<Test>,
    owners: Owners,
}

pub(super) struct Relation {
    pub plan: Plan,
    pub filters: Vec<Term>,
    pub attachment: Option<Attachment>,
    /// Those that the steps so far have linked it to, and itself.
    linked: Relations,
}

/// It can only be the right side of a join of this kind.
pub(super) struct Attachment {
    pub kind: JoinKind,
    pub condition: Condition,
    pub needs: Relations,
}

/// Terms that are all equal, each of another relation, none of which is attached.
pub(super) struct EqualTerms {
    pub members: Vec<(usize, Term)>,
    pub nulls_match: bool,
}

/// Any other test of more than one relation, or of an attached one.
pub(super) struct Test {
    pub term: Term,
    pub needs: Relations,
    /// For an equality: what each side needs. It is a key of a join that parts them.
    pub sides: Option<[Relations; 2]>,
    /// The filters of single relations that follow from it.
    pub implied: Vec<Term>,
}

impl Test {
    /// If it is a key of a join of these: whether its first side is of the right one.
    pub fn is_turned(&self, left: Relations, right: Relations) -> Option<bool> {
        let [a, b] = self.sides?;
        let is_within = |left: Relations, right: Relations| a & !left == 0 && b & !right == 0;
        if is_within(left, right) { Some(false) } else { is_within(right, left).then_some(true) }
    }
}

/// The relation that each column belongs to.
#[derive(Default)]
pub(super) struct Owners(FxHashMap<u64, usize>);

impl Owners {
    pub fn add(&mut self, relation: usize, plan: &Plan, kind: Option<&JoinKind>) {
        let mark = if let Some(JoinKind::Mark(mark)) = kind { Some(mark) } else { None };
        self.0.extend(plan.columns().iter().chain(mark).map(|column| (column.id, relation)));
    }

    pub fn of(&self, term: &Term) -> Relations {
        let mut read = 0;
        for_each_column(term, |column| read |= self.0.get(&column.id).map_or(0, |it| 1 << it));
        read
    }
}

pub(super) fn each(mut set: Relations) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

impl Graph {
    pub fn new(steps: Vec<Step>) -> Graph {
        let mut graph = Graph::default();
        for step in steps {
            match step {
                Step::Relation(plan) => graph.add_relation(plan, None),
                Step::Attached(kind, plan, condition) => graph.attach(kind, plan, condition),
                Step::Test(test) => graph.add_test(test),
            }
        }
        graph.spread_filters();
        graph
    }

    pub fn read_by(&self, term: &Term) -> Relations {
        self.owners.of(term)
    }

    fn add_relation(&mut self, plan: Plan, attachment: Option<Attachment>) {
        let position = self.relations.len();
        self.owners.add(position, &plan, attachment.as_ref().map(|it| &it.kind));
        self.relations.push(Relation {
            plan,
            filters: Vec::new(),
            attachment,
            linked: 1 << position,
        });
    }

    fn linked(&self, set: Relations) -> Relations {
        each(set).fold(0, |linked, it| linked | self.relations[it].linked)
    }

    fn link(&mut self, set: Relations) {
        let linked = self.linked(set);
        each(linked).for_each(|it| self.relations[it].linked = linked);
    }

    /// The relation, if the set has just one and that is not attached.
    fn sole(&self, set: Relations) -> Option<usize> {
        each(set)
            .next()
            .filter(|it| set.is_power_of_two() && self.relations[*it].attachment.is_none())
    }

    fn attach(&mut self, kind: JoinKind, plan: Plan, mut conjuncts: Vec<Term>) {
        let own = ColumnSet::of(&plan);
        if kind == JoinKind::Semi {
            let of_left = conjuncts.extract_if(.., |it| !own.meets(it) && is_movable(it));
            of_left.collect::<Vec<_>>().into_iter().for_each(|it| self.add_test(it));
        }
        let mut condition = Condition::new(&kind, conjuncts, &own);
        let terms = || condition.keys.iter().map(|key| &key.left).chain(&condition.residual);
        let read = terms().fold(0, |read, it| read | self.read_by(it));
        let earlier = (1 << self.relations.len()) - 1;
        let needs = match kind == JoinKind::Single || terms().any(Term::may_fault) {
            _ if terms().any(Term::is_volatile) => earlier,
            true if read == 0 => earlier,
            true => self.linked(read),
            false => read,
        };
        let (position, filters) = (self.relations.len(), std::mem::take(&mut condition.right));
        self.add_relation(plan, Some(Attachment { kind, condition, needs }));
        self.relations[position].filters = filters;
        self.link(needs | 1 << position);
    }

    fn add_test(&mut self, mut term: Term) {
        let read = self.read_by(&term).max(1);
        let is_alone = self.sole(self.linked(read)).is_some();
        let safe = if is_alone { None } else { widened(&term) };
        let waits = safe.is_none();
        term = safe.unwrap_or(term);
        let needed = |read: Relations| if waits { self.linked(read) } else { read };
        let needs = needed(read);
        if let Some(relation) = self.sole(needs) {
            return self.relations[relation].filters.push(term);
        }
        let key = as_equality(&term);
        let sides =
            key.as_ref().map(|key| [&key.left, &key.right].map(|it| needed(self.read_by(it))));
        let sides = sides.filter(|[a, b]| *a != 0 && *b != 0 && a & b == 0);
        self.link(needs);
        if let Some((key, [Some(a), Some(b)])) =
            key.zip(sides.map(|it| it.map(|side| self.sole(side))))
            && !waits
        {
            return self.equate(key, a, b);
        }
        let mut all_implied = Vec::new();
        for relation in
            each(read).filter(|it| self.relations[*it].attachment.is_none()).collect::<Vec<_>>()
        {
            if let Some(filter) = implied(&term, |it| self.read_by(it) == 1 << relation) {
                self.relations[relation].filters.extend_from_slice(filter.conjuncts());
                all_implied.push(filter);
            }
        }
        self.tests.push(Test { term, needs, sides, implied: all_implied });
    }

    /// - Before: `a.x = b.y and b.y = c.z and c.z = a.w`
    /// - After: the class `{a.x, b.y, c.z}`, and the filter `a.x = a.w`
    fn equate(&mut self, key: JoinKey, left: usize, right: usize) {
        let nulls_match = key.nulls_match;
        let pair = [(left, key.left), (right, key.right)];
        let is_joined = |class: &mut EqualTerms| {
            class.nulls_match == nulls_match && pair.iter().any(|it| class.members.contains(it))
        };
        let joined: Vec<EqualTerms> = self.classes.extract_if(.., is_joined).collect();
        let mut members: Vec<(usize, Term)> = Vec::new();
        for (relation, term) in joined.into_iter().flat_map(|it| it.members).chain(pair) {
            match members.iter().find(|it| it.0 == relation) {
                Some((_, first)) if *first == term => {}
                Some((_, first)) => {
                    let key = JoinKey { left: first.clone(), right: term, nulls_match };
                    self.relations[relation].filters.push(key.test());
                }
                None => members.push((relation, term)),
            }
        }
        self.classes.push(EqualTerms { members, nulls_match });
    }

    /// - Before: `a.x = b.y and a.x < 5`
    /// - After: `a.x = b.y and a.x < 5 and b.y < 5`
    ///
    /// They also spread over a key into an attached relation, but not out of one.
    fn spread_filters(&mut self) {
        let mut spread: Vec<(usize, Term)> = Vec::new();
        for class in &self.classes {
            for (relation, term) in &class.members {
                for filter in self.bounds_on(*relation, term) {
                    let others = class.members.iter().filter(|it| it.0 != *relation);
                    spread.extend(others.map(|(other, term)| (*other, said_of(filter, term))));
                }
            }
        }
        spread
            .drain(..)
            .for_each(|(relation, filter)| self.relations[relation].filters.push(filter));
        for (position, relation) in self.relations.iter().enumerate() {
            let keys = relation.attachment.iter().flat_map(|it| &it.condition.keys);
            for key in keys.filter(|key| is_movable(&key.right)) {
                let Some(owner) = self.sole(self.read_by(&key.left)) else { continue };
                spread.extend(
                    self.bounds_on(owner, &key.left).map(|it| (position, said_of(it, &key.right))),
                );
            }
        }
        spread
            .into_iter()
            .for_each(|(relation, filter)| self.relations[relation].filters.push(filter));
    }

    /// The filters that compare `term` with literals.
    fn bounds_on<'a>(&'a self, relation: usize, term: &'a Term) -> impl Iterator<Item = &'a Term> {
        self.relations[relation].filters.iter().filter(move |it| match (it.op(), it.args()) {
            (Op::Compare(_), [item, bound]) => item == term && bound.as_literal().is_some(),
            (Op::In(_), [item]) => item == term,
            _ => false,
        })
    }
}

fn said_of(filter: &Term, term: &Term) -> Term {
    filter.with_args([term].into_iter().chain(&filter.args()[1..]).cloned())
}
