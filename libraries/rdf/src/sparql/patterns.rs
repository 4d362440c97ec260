//! Graph patterns. Each is planned onto the rows that it is to be joined with, so that a few known
//! rows look up their matches, and a path starts from the ends that are bound.

use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{GroundTerm, NamedNodePattern, TermPattern, TriplePattern};
use spelter::ir::deeper;
use spelter_table::plan::Plan;
use spelter_table::term::Term;
use spelter_table::{Error, Result};

use super::scope::{
    self, has_loose_path, in_scope, is_plain, is_plain_expression, may_start_from, operands,
};
use super::{Context, name_of};
use crate::relation::{Keeping, Name, Relation, Scene, Slot, Triple, hidden, is_hidden};
use crate::terms::Spelt;

/// A `VALUES` whose first variable is this stands for the rows that a step of the algebra is given.
pub const INPUT: &str = "__input";

#[derive(Clone)]
pub struct Planner<'a> {
    pub(super) context: &'a Context<'a>,
    pub scene: Scene<'a>,
    /// Within `EXISTS`: the rows that it tests, whose variables all its parts see.
    pub(super) outer: Option<Relation>,
}

impl Planner<'_> {
    pub(super) fn slot(&self, term: &TermPattern) -> Slot {
        match term {
            TermPattern::NamedNode(iri) => Slot::constant(iri.into()),
            TermPattern::Literal(literal) => Slot::constant(literal.into()),
            TermPattern::Variable(variable) => Slot::Variable(name_of(variable)),
            TermPattern::BlankNode(node) => {
                Slot::Variable(format!("{node} {}", self.context.scope).into())
            }
        }
    }

    pub fn triple(&self, TriplePattern { subject, predicate, object }: &TriplePattern) -> Triple {
        [self.slot(subject), named_slot(predicate), self.slot(object)]
    }

    fn start(&self, left: Option<Relation>) -> Relation {
        left.or_else(|| self.outer.as_ref().map(Relation::again)).unwrap_or_else(Relation::unit)
    }

    /// Its solutions, joined with any rows that are given.
    pub fn pattern(&self, left: Option<Relation>, pattern: &GraphPattern) -> Result<Relation> {
        let rows = deeper(|| match left {
            Some(left) if !gains_from(&left, pattern) => left.join(self.pattern(None, pattern)?),
            left => self.onto(left, pattern),
        })?;
        if rows.depth() > Plan::MAX_DEPTH {
            return Err(Error::query(format!(
                "the query has more than {} steps one upon another",
                Plan::MAX_DEPTH
            )));
        }
        self.scene.in_each_graph(rows)
    }

    fn onto(&self, left: Option<Relation>, pattern: &GraphPattern) -> Result<Relation> {
        use GraphPattern::*;
        match pattern {
            Bgp { .. } | Join { .. } => self.join(left, pattern),
            Path { subject, path, object } => {
                self.scene.path(self.start(left), &self.slot(subject), path, &self.slot(object))
            }
            Values { variables, bindings } => {
                if let Some(input) = &self.context.input
                    && variables.first().is_some_and(|it| it.as_str() == INPUT)
                {
                    return Ok(input.again());
                }
                let names: Vec<Name> = variables.iter().map(name_of).collect();
                let term = |row: usize, at: usize| {
                    bindings[row][at].as_ref().map(|term| match term {
                        GroundTerm::NamedNode(iri) => Spelt::iri(iri),
                        GroundTerm::Literal(literal) => Spelt::literal(literal),
                    })
                };
                self.start(left).join(Relation::of_terms(
                    &names,
                    bindings.len(),
                    self.scene.dictionary,
                    term,
                ))
            }
            Union { .. } => {
                let branch = |it| self.pattern(left.as_ref().map(Relation::again), it);
                Relation::union(branches(pattern).into_iter().map(branch).collect::<Result<_>>()?)
            }
            Filter { inner, expr } => self.filtered(self.pattern(left, inner)?, expr),
            Extend { .. } => {
                let (mut inner, mut bindings) = (pattern, Vec::new());
                while let Extend { inner: next, variable, expression } = inner
                    && (bindings.is_empty()
                        || left.as_ref().is_none_or(|it| may_start_from(&it.variables, inner)))
                {
                    bindings.push((name_of(variable), expression));
                    inner = next;
                }
                self.extended(self.pattern(left, inner)?, bindings.into_iter().rev())
            }
            LeftJoin { left: first, right, expression } => self.beside(
                self.pattern(left, first)?,
                Keeping::Optional,
                right,
                expression.as_ref(),
            ),
            Minus { left: first, right } => {
                let (rows, others) = (self.pattern(left, first)?, in_scope(right));
                let linking: Vec<Name> =
                    in_scope(first).into_iter().filter(|it| others.contains(it)).collect();
                match linking
                    .iter()
                    .any(|it| rows.variables.is_certain(it) && scope::binds(right, it))
                {
                    true => self.beside(rows, Keeping::Unmatched, right, None),
                    false => rows.minus(self.pattern(None, right)?, &linking),
                }
            }
            Graph { name, inner } => self.in_graph(left, named_slot(name), inner),
            Group { inner, variables, aggregates } => self.group(inner, variables, aggregates),
            Project { .. } | Distinct { .. } | Reduced { .. } | Slice { .. } | OrderBy { .. } => {
                let rows = Planner { outer: None, ..self.clone() }.select(pattern)?;
                if self.outer.is_some() { self.start(None).join(rows) } else { Ok(rows) }
            }
            Service { .. } => unreachable!("it is refused before it is parsed"),
        }
    }

    /// What keeps the rows few comes first, and what needs its variables bound comes last.
    fn join(&self, left: Option<Relation>, pattern: &GraphPattern) -> Result<Relation> {
        use GraphPattern::*;
        let (mut rows, mut triples, mut open, mut planned) =
            (self.start(left), Vec::new(), Vec::new(), Vec::new());
        for operand in operands(pattern, |it| {
            if let Join { left, right } = it { Some([left, right]) } else { None }
        }) {
            match operand {
                Bgp { patterns } => triples.extend(patterns.iter().map(|it| self.triple(it))),
                Values { .. }
                | Project { .. }
                | Distinct { .. }
                | Reduced { .. }
                | Slice { .. }
                | Extend { .. } => match self.pattern(None, operand)? {
                    known if known.known_len().is_some() => rows = rows.join(known)?,
                    plan => planned.push(plan),
                },
                _ => open.push(operand),
            }
        }
        let (late, early): (Vec<_>, Vec<_>) = open.into_iter().partition(|it| has_loose_path(it));
        let mut patterns = self.scene.patterns(&triples);
        for operand in early {
            rows = self.pattern(Some(self.scene.probed(rows, &mut patterns)?), operand)?;
        }
        rows = self.scene.probed(rows, &mut patterns)?;
        rows = planned.into_iter().try_fold(self.scene.scanned(rows, patterns)?, Relation::join)?;
        late.into_iter().try_fold(rows, |rows, operand| self.pattern(Some(rows), operand))
    }

    /// What `keeping` says becomes of each row, by its matches in a pattern that pass a test.
    fn beside(
        &self,
        rows: Relation,
        keeping: Keeping,
        pattern: &GraphPattern,
        test: Option<&Expression>,
    ) -> Result<Relation> {
        if rows.known_len().is_some()
            || has_loose_path(pattern)
            || !test.is_none_or(is_plain_expression)
        {
            return rows.through(keeping, |rows| {
                test.iter().try_fold(self.pattern(Some(rows), pattern)?, |it, test| {
                    self.filtered(it, test)
                })
            });
        }
        rows.beside(keeping, self.pattern(None, pattern)?, |variables| {
            test.map_or(Ok(Term::truth(true)), |test| self.truth(test, variables))
        })
    }

    /// With a variable that says whether the pattern has a solution, given each row's terms.
    pub(super) fn exists(
        &self,
        rows: Relation,
        name: Name,
        pattern: &GraphPattern,
    ) -> Result<Relation> {
        let (inner, test) = match pattern {
            GraphPattern::Filter { inner, expr } => (&**inner, Some(expr)),
            _ => (pattern, None),
        };
        if is_plain(inner) {
            return self.beside(rows, Keeping::Marked(name), inner, test);
        }
        let mut seen = Vec::new();
        scope::mentioned(pattern, &mut seen);
        rows.through(Keeping::Marked(name), |rows| {
            let outer = Some(rows.retain(|it| is_hidden(it) || seen.contains(it)));
            Planner { outer, ..self.clone() }.pattern(None, pattern)
        })
    }

    fn in_graph(
        &self,
        left: Option<Relation>,
        name: Slot,
        inner: &GraphPattern,
    ) -> Result<Relation> {
        let within = |graph: Slot| {
            let scene = Scene {
                statements: &self.context.graph.0.quads,
                graph: Some(graph),
                ..self.scene.clone()
            };
            Planner { scene, ..self.clone() }
        };
        let variable = match &name {
            Slot::Variable(variable) => variable,
            Slot::Constant(iri) => {
                let rows = within(name.clone()).pattern(left, inner)?;
                let id = self.scene.dictionary.find(Spelt::read(iri));
                return rows.filter(Term::truth(
                    id.is_some_and(|id| self.scene.names.binary_search(&id).is_ok()),
                ));
            }
        };
        // Within the pattern, the variable is not bound to the graph yet.
        let rows = match inner {
            GraphPattern::Bgp { patterns } if !patterns.is_empty() => {
                within(name.clone()).pattern(left, inner)?
            }
            _ => {
                let own = hidden("graph");
                let (pushed, left) = match left {
                    Some(left) if left.variables.find(variable).is_some() => (None, Some(left)),
                    left => (left, None),
                };
                let rows = within(Slot::Variable(own.clone())).pattern(pushed, inner)?;
                let graph = rows.variables.get(&own);
                let rows = rows.bind(variable, graph)?.retain(|it| *it != own);
                left.into_iter().try_fold(rows, |rows, left| left.join(rows))?
            }
        };
        if self.context.names.is_some() { rows.join(self.scene.graphs(variable)) } else { Ok(rows) }
    }
}

fn named_slot(term: &NamedNodePattern) -> Slot {
    match term {
        NamedNodePattern::NamedNode(iri) => Slot::constant(iri.into()),
        NamedNodePattern::Variable(variable) => Slot::Variable(name_of(variable)),
    }
}

fn branches(union: &GraphPattern) -> Vec<&GraphPattern> {
    operands(union, |it| {
        if let GraphPattern::Union { left, right } = it { Some([left, right]) } else { None }
    })
}

/// Whether a pattern is better planned onto some rows than joined with them afterwards.
fn gains_from(rows: &Relation, pattern: &GraphPattern) -> bool {
    use GraphPattern::*;
    let is_linked =
        |it: &GraphPattern| in_scope(it).iter().any(|name| rows.variables.is_certain(name));
    // The optimizer moves no join across a union or an outer join, so none may start with a product.
    let first = match pattern {
        Bgp { .. } | Path { .. } | Values { .. } | Join { .. } => return true,
        Union { .. } => branches(pattern),
        Filter { inner, .. } | Extend { inner, .. } | Graph { inner, .. } => vec![&**inner],
        LeftJoin { left, .. } | Minus { left, .. } => vec![&**left],
        _ => return false,
    };
    let is_worth_it = match rows.known_len() {
        Some(len) => len <= 1 || first.into_iter().all(is_linked),
        None => has_loose_path(pattern) && first.into_iter().all(is_linked),
    };
    is_worth_it && may_start_from(&rows.variables, pattern)
}
