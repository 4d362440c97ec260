//! Property paths. `*` and `+` are loops of the table library, which start from the end that is
//! already known, if one is.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use spargebra::algebra::PropertyPathExpression as Path;
use spelter::ir::deeper;
use spelter_table::plan::{Gives, Iterate, Plan, State};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Field, Result};

use super::known::KNOWN_ROWS;
use super::{Name, Relation, Scene, Slot, hidden};
use crate::terms::{Id, Kinds, Spelt};
use crate::values::formula::{all, not};
use crate::values::{Datum, compare};

/// Whether it can have no steps, and whether it can have any number.
fn reach(path: &Path) -> (bool, bool) {
    deeper(|| match path {
        Path::NamedNode(_) | Path::NegatedPropertySet(_) => (false, false),
        Path::Reverse(inner) => reach(inner),
        Path::Sequence(a, b) | Path::Alternative(a, b) => {
            let (a, b, needs_both) = (reach(a), reach(b), matches!(path, Path::Sequence(..)));
            (if needs_both { a.0 && b.0 } else { a.0 || b.0 }, a.1 || b.1)
        }
        Path::ZeroOrMore(_) => (true, true),
        Path::OneOrMore(inner) => (reach(inner).0, true),
        Path::ZeroOrOne(inner) => (true, reach(inner).1),
    })
}

/// The nodes that some steps lead to from each origin, within one graph.
struct Closure<'a> {
    scene: &'a Scene<'a>,
    step: &'a Path,
    is_backward: bool,
    /// The origin, the node, and any graph.
    names: Vec<Name>,
}

impl Scene<'_> {
    pub fn path(&self, left: Relation, from: &Slot, path: &Path, to: &Slot) -> Result<Relation> {
        deeper(|| match path {
            Path::NamedNode(iri) => {
                self.triples(left, &[[from.clone(), Slot::constant(iri.into()), to.clone()]])
            }
            Path::Reverse(inner) => self.path(left, to, inner, from),
            Path::Sequence(first, second) => {
                let name = hidden("node");
                let middle = Slot::Variable(name.clone());
                let mut legs = [(from, first, &middle), (&middle, second, to)];
                legs.rotate_left(usize::from(left.anchorage(from) < left.anchorage(to)));
                let rows =
                    legs.iter().try_fold(left, |rows, (a, leg, b)| self.path(rows, a, leg, b))?;
                Ok(rows.retain(|it| *it != name))
            }
            Path::Alternative(a, b) => {
                let either = |start: &Relation| {
                    let each = [a, b].into_iter().map(|it| self.path(start.again(), from, it, to));
                    Relation::union(each.collect::<Result<_>>()?)
                };
                let is_linked = [from, to]
                    .iter()
                    .any(|it| it.variable().is_some_and(|it| left.variables.is_certain(it)));
                match is_linked && (left.known_len().is_some() || reach(path).1) {
                    true => either(&left),
                    false => left.join(either(&Relation::unit())?),
                }
            }
            Path::NegatedPropertySet(banned) => {
                let name = hidden("predicate");
                let rows = self
                    .triples(left, &[[from.clone(), Slot::Variable(name.clone()), to.clone()]])?;
                let predicate = rows.variables.get(&name);
                let differs =
                    |iri| not(compare::same_term(&predicate, &Datum::constant(Spelt::iri(iri))));
                Ok(rows.filter(all(banned.iter().map(differs)))?.retain(|it| *it != name))
            }
            Path::ZeroOrMore(step) | Path::OneOrMore(step) | Path::ZeroOrOne(step) => {
                let is_backward = left.anchorage(from) < left.anchorage(to);
                let (from, to) = if is_backward { (to, from) } else { (from, to) };
                let graph = self.graph.as_ref().and_then(Slot::variable).cloned();
                let names = [hidden("origin"), hidden("node")].into_iter().chain(graph).collect();
                let closure = Closure { scene: self, step, is_backward, names };
                closure.between(left, from, to, reach(path).0, !matches!(path, Path::ZeroOrOne(_)))
            }
        })
    }
}

impl Relation {
    /// How good an end is to start from.
    fn anchorage(&self, end: &Slot) -> u8 {
        end.variable().map_or(2, |name| self.variables.is_certain(name).into())
    }
}

impl Closure<'_> {
    fn between(
        &self,
        mut left: Relation,
        from: &Slot,
        to: &Slot,
        may_stay: bool,
        repeats: bool,
    ) -> Result<Relation> {
        let (scene, origin, node) = (self.scene, &self.names[0], &self.names[1]);
        let mut seeds = Relation::unit();
        match from {
            Slot::Constant(spelling) => match scene.dictionary.find(Spelt::read(spelling)) {
                Some(id) => seeds.add_ids(origin, scene.dictionary, [id].into_iter()),
                None => {
                    let alone = Relation::of_rows(may_stay.into())
                        .fit(to, Datum::constant(Spelt::read(spelling)))?;
                    return left.join(scene.in_each_graph(alone)?);
                }
            },
            Slot::Variable(name) if left.variables.is_certain(name) => {
                (seeds, left) = (left.again(), left.again());
                let given = seeds.variables.get(name);
                seeds = seeds
                    .bind(origin, given)?
                    .retain(|it| self.names.contains(it))
                    .distinct(false)?;
            }
            Slot::Variable(_) => {}
        }
        let first = match (may_stay, from) {
            (false, _) => self.advanced(seeds, origin, None)?,
            (true, Slot::Constant(_)) => self.staying(scene.in_each_graph(seeds)?)?,
            (true, Slot::Variable(_)) => self.staying(self.among_nodes(seeds)?)?,
        };
        let reached = match repeats {
            true => self.walked(&first)?.map_or_else(|| self.looped(first), Ok)?,
            false if may_stay => {
                Relation::union(vec![first.again(), self.advanced(first.again(), node, None)?])?
                    .distinct(false)?
            }
            false => unreachable!("a step that is optional may stay"),
        };
        let reached = reached.clone().fit(from, reached.variables.get(origin))?;
        let reached = reached.clone().fit(to, reached.variables.get(node))?;
        left.join(reached.retain(|it| it != origin && it != node))
    }

    fn staying(&self, seeds: Relation) -> Result<Relation> {
        let origin = seeds.variables.get(&self.names[0]);
        Ok(seeds.bind(&self.names[1], origin)?.project(&self.names))
    }

    /// With no steps, a variable matches only what is a subject or an object of the graph.
    fn among_nodes(&self, seeds: Relation) -> Result<Relation> {
        let Scene { dictionary, statements, graph, settings, .. } = self.scene;
        let (plan, kinds) = statements.nodes(dictionary, settings)?;
        let slots = [Slot::Variable(self.names[0].clone())].into_iter().chain(graph.clone());
        let data = plan.columns().iter().zip([kinds, Kinds::RESOURCES]);
        let data: Vec<Datum> =
            data.map(|(it, kinds)| Datum::stored(dictionary, it.term(), kinds)).collect();
        let nodes = slots
            .zip(data)
            .try_fold(Relation::of_plan(plan, Vec::new())?, |it, (slot, datum)| {
                it.fit(&slot, datum)
            })?;
        seeds.join(nodes)
    }

    /// The rows after one more step from `start`, which `edges` takes if it is given.
    fn advanced(
        &self,
        rows: Relation,
        start: &Name,
        edges: Option<(Relation, &Name)>,
    ) -> Result<Relation> {
        let (rows, next) = match edges {
            Some((edges, next)) => (rows.join(edges)?, next.clone()),
            None => {
                let next = hidden("next");
                (self.stepped(rows, start, &next)?, next)
            }
        };
        let node = rows.variables.get(&next);
        Ok(rows.retain(|it| *it != self.names[1]).bind(&self.names[1], node)?.project(&self.names))
    }

    fn stepped(&self, rows: Relation, start: &Name, next: &Name) -> Result<Relation> {
        let mut ends = [start, next].map(|name| Slot::Variable(name.clone()));
        ends.rotate_left(self.is_backward.into());
        self.scene.path(rows, &ends[0], self.step, &ends[1])
    }

    fn ids(&self, rows: &Relation) -> Vec<Term> {
        let ids = |name: &Name| rows.variables.get(name).id_in(self.scene.dictionary);
        self.names
            .iter()
            .map(|name| ids(name).unwrap_or_else(|| Term::null(DataType::I32)))
            .collect()
    }

    fn of_ids(&self, rows: &[Vec<Id>]) -> Relation {
        let mut relation = Relation::of_rows(rows.len());
        for (at, name) in self.names.iter().enumerate() {
            relation.add_ids(name, self.scene.dictionary, rows.iter().map(|row| row[at]));
        }
        relation
    }

    /// All that is reached, if it is few enough to be looked up.
    fn walked(&self, first: &Relation) -> Result<Option<Relation>> {
        let (mut seen, mut all, mut newest) = (FxHashSet::default(), Vec::new(), first.clone());
        while let Some(known) =
            newest.rows.known().filter(|_| all.len() <= KNOWN_ROWS && !reach(self.step).1)
        {
            let columns =
                self.ids(&newest).iter().map(|it| known.values(it)).collect::<Result<Vec<_>>>()?;
            let row = |row: usize| {
                columns.iter().filter_map(|it| Some(it[row].as_integer()? as Id)).collect()
            };
            let new: Vec<Vec<Id>> =
                (0..known.len).map(row).filter(|it: &Vec<Id>| seen.insert(it.clone())).collect();
            if new.is_empty() {
                return Ok(Some(self.of_ids(&all)));
            }
            newest = self.advanced(self.of_ids(&new), &self.names[1], None)?;
            all.extend(new);
        }
        Ok(None)
    }

    fn looped(&self, first: Relation) -> Result<Relation> {
        let (node, next) = (&self.names[1], hidden("next"));
        let edges = self.stepped(Relation::unit(), node, &next)?;
        if first.known_len() == Some(0) || edges.known_len() == Some(0) {
            return first.distinct(false);
        }
        let mut kinds: Vec<Kinds> =
            self.names.iter().map(|it| first.variables.get(it).kinds()).collect();
        kinds[1] = kinds[1] | edges.variables.get(&next).kinds();
        let relation = |plan: Plan| {
            let datum = |(column, kinds): (&Column, &Kinds)| {
                Datum::stored(self.scene.dictionary, column.term(), *kinds)
            };
            let data = self
                .names
                .iter()
                .cloned()
                .zip(plan.columns().iter().zip(&kinds).map(datum))
                .collect();
            Relation::of_plan(plan, data)
        };
        let plan = |rows: Relation| {
            let named =
                |(name, ids): (&Name, Term)| (Column::new(name.clone(), DataType::I32), ids);
            let terms = self.names.iter().zip(self.ids(&rows)).map(named).collect();
            rows.rows.plan().project(terms)
        };
        let fields = self.names.iter().map(|name| Field { name: name.clone(), ty: DataType::I32 });
        let state: Arc<State> = State::new("path", fields.collect());
        let step =
            self.advanced(relation(Plan::scan(state.clone()))?, node, Some((edges, &next)))?;
        // Each round finds a new row, so it ends.
        let iterate =
            Iterate { limit: Some(u64::MAX), ..Iterate::new(Gives::Distinct, vec![state]) };
        relation(iterate.plan(vec![plan(first)], vec![plan(step)], Vec::new())?)
    }
}
