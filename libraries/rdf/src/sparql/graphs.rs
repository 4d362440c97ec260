//! The graphs that `CONSTRUCT` and `DESCRIBE` give.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use spargebra::term::TriplePattern;
use spelter::Settings;
use spelter_table::Result;

use super::Planner;
use crate::relation::{Name, Relation, Slot, Triple, is_hidden};
use crate::store::{Builder, OBJECT, PREDICATE, SUBJECT};
use crate::terms::{Dictionary, Found, Kind, Spelt};
use crate::values::nodes;

impl Planner<'_> {
    /// Its triples, and the rows with a new blank node for each one that it has.
    pub fn template(
        &self,
        mut rows: Relation,
        template: &[TriplePattern],
    ) -> Result<(Relation, Vec<Triple>)> {
        let triples: Vec<Triple> = template.iter().map(|it| self.triple(it)).collect();
        for name in triples.iter().flatten().filter_map(Slot::variable).filter(|it| is_hidden(it)) {
            if rows.variables.find(name).is_none() {
                rows = rows.bind(name, nodes::blank(&nodes::new_label(), None))?;
            }
        }
        Ok((rows, triples))
    }

    /// Adds the triples that have one of these terms as their subject, or a blank node that those have.
    pub(super) fn describe(&self, builder: &mut Builder, rows: Relation) -> Result<()> {
        let (dictionary, settings) = (self.scene.dictionary, self.scene.settings);
        let (mut seen, mut waiting) = (FxHashSet::default(), Vec::new());
        rows.each_row(settings, &mut |row| {
            let ids = row.iter().flatten().filter_map(|term| match term {
                Found::Stored(_, id) => Some(*id),
                Found::Spelt(term) => dictionary.find(*term),
            });
            waiting.extend(ids.filter(|id| seen.insert(*id)));
            Ok(())
        })?;
        let order = self.scene.statements.order([true, false, false, false], settings)?;
        while let Some(subject) = waiting.pop() {
            for row in order.narrowed(0..order.len(), SUBJECT, subject) {
                let ids = [SUBJECT, PREDICATE, OBJECT].map(|at| order.column(at)[row]);
                builder.add(ids.map(|id| Found::Stored(dictionary, id)))?;
                let is_blank = dictionary.kind(ids[OBJECT]) == Kind::Blank;
                waiting.extend((is_blank && seen.insert(ids[OBJECT])).then_some(ids[OBJECT]));
            }
        }
        Ok(())
    }
}

/// Adds what the triples become in each row, where all their variables are bound.
pub fn add_instances<'t>(
    builder: &mut Builder,
    rows: Relation,
    triples: &'t [Triple],
    dictionary: &'t Arc<Dictionary>,
    settings: &Settings,
) -> Result<()> {
    let mut names: Vec<Name> =
        triples.iter().flatten().filter_map(Slot::variable).cloned().collect();
    names.sort_unstable();
    names.dedup();
    let source = |slot: &'t Slot| match slot {
        Slot::Variable(name) => Err(names.partition_point(|it| it < name)),
        Slot::Constant(spelling) => {
            let term = Spelt::read(spelling);
            Ok(dictionary.find(term).map_or(Found::Spelt(term), |id| Found::Stored(dictionary, id)))
        }
    };
    let sources: Vec<[Result<Found, usize>; 3]> =
        triples.iter().map(|it| it.each_ref().map(source)).collect();
    rows.project(&names).each_row(settings, &mut |row| {
        sources.iter().try_for_each(|triple| {
            match triple.map(|it| it.map_or_else(|at| row[at], Some)) {
                [Some(subject), Some(predicate), Some(object)] => {
                    builder.add([subject, predicate, object])
                }
                _ => Ok(()),
            }
        })
    })
}
