//! Solution modifiers and groups. Within `GRAPH ?g`, each applies to each graph on its own.

use spargebra::algebra::{AggregateExpression, GraphPattern, OrderExpression};
use spargebra::term::Variable;
use spelter_table::Result;
use spelter_table::term::Term;

use super::scope::{argument, in_scope, is_plain_expression, key_of, read_by};
use super::{Planner, name_of};
use crate::relation::{Aggregate, Keeping, Name, Relation, Slot, hidden};
use crate::terms::Kind;
use crate::values::Datum;

impl Planner<'_> {
    fn graph_variable(&self) -> Option<&Name> {
        self.scene.graph.as_ref().and_then(Slot::variable)
    }

    fn with_graph(&self, variables: &[Variable]) -> Vec<Name> {
        variables.iter().map(name_of).chain(self.graph_variable().cloned()).collect()
    }

    pub(super) fn select(&self, pattern: &GraphPattern) -> Result<Relation> {
        use GraphPattern::*;
        match pattern {
            Slice { inner, start, length } => {
                self.select(inner)?.slice(*start, *length, self.graph_variable())
            }
            Project { inner, variables } => {
                Ok(self.pattern(None, inner)?.project(&self.with_graph(variables)))
            }
            OrderBy { inner, expression } => self.ordered(self.pattern(None, inner)?, expression),
            Distinct { inner } | Reduced { inner } => {
                let Project { inner: sorted, variables } = &**inner else {
                    return self.select(inner)?.distinct(false);
                };
                let OrderBy { inner: unsorted, expression: keys } = &**sorted else {
                    return self.select(inner)?.distinct(false);
                };
                let (names, mut read) = (self.with_graph(variables), Vec::new());
                keys.iter().for_each(|key| read_by(key_of(key).0, &mut read));
                // There is less to sort once repeats are gone.
                match read.iter().all(|it| names.contains(it))
                    && keys.iter().all(|it| is_plain_expression(key_of(it).0))
                {
                    true => self.ordered(
                        self.pattern(None, unsorted)?.project(&names).distinct(false)?,
                        keys,
                    ),
                    false => self.select(inner)?.distinct(true),
                }
            }
            _ => self.pattern(None, pattern),
        }
    }

    fn ordered(&self, rows: Relation, keys: &[OrderExpression]) -> Result<Relation> {
        self.with_data(rows, keys.iter().map(|it| key_of(it).0), |rows, data| {
            rows.order(
                &data.into_iter().zip(keys.iter().map(|it| key_of(it).1)).collect::<Vec<_>>(),
            )
        })
    }

    pub(super) fn group(
        &self,
        inner: &GraphPattern,
        variables: &[Variable],
        aggregates: &[(Variable, AggregateExpression)],
    ) -> Result<Relation> {
        let (mut rows, mark) = (self.pattern(None, inner)?, hidden("match"));
        // A graph that has no solutions still has its one group.
        let graph = self.graph_variable().filter(|_| variables.is_empty());
        if let Some(graph) = graph {
            let marked =
                rows.bind(&mark, Datum::plain(Kind::Boolean, Term::truth(true)).certain(true))?;
            rows = self
                .scene
                .graphs(graph)
                .beside(Keeping::Optional, marked, |_| Ok(Term::truth(true)))?;
        }
        self.with_data(rows, aggregates.iter().filter_map(|it| argument(&it.1)), |rows, data| {
            let mut data = data.into_iter();
            let mut all = Vec::new();
            for (variable, aggregate) in aggregates {
                let (function, of, is_distinct) = match aggregate {
                    AggregateExpression::CountSolutions { distinct } => (
                        None,
                        in_scope(inner).iter().map(|it| rows.variables.get(it)).collect(),
                        *distinct,
                    ),
                    AggregateExpression::FunctionCall { name, distinct, .. } => {
                        (Some(name), data.next().into_iter().collect(), *distinct)
                    }
                };
                all.push(Aggregate { name: name_of(variable), function, of, is_distinct });
            }
            let filter = graph.map(|_| rows.variables.get(&mark).is_bound());
            rows.group(&self.with_graph(variables), all, filter)
        })
    }
}
