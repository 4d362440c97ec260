//! The solutions of triple patterns. While the rows are few, each looks up its own matches in the
//! sorted columns. Past that, each pattern is a scan of one range, and the optimizer orders the joins.

use std::ops::Range;
use std::sync::Arc;

use oxrdf::TermRef;
use spelter::Settings;
use spelter_table::plan::{Operation, Plan};
use spelter_table::term::Column;
use spelter_table::{DataType, Result, Value};

use super::known::{KNOWN_ROWS, Known};
use super::{Name, Relation, Rows};
use crate::store::{GRAPH, Order, Statements};
use crate::terms::{Dictionary, Id, Spelt};
use crate::values::{Carrier, Datum};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Variable(Name),
    /// As its [spelling](Spelt).
    Constant(Arc<str>),
}

pub type Triple = [Slot; 3];

impl Slot {
    pub fn constant(term: TermRef) -> Slot {
        let spelling = String::from_utf8(Spelt::of(term).spelling()).expect("it was text");
        Slot::Constant(spelling.into())
    }

    pub fn variable(&self) -> Option<&Name> {
        if let Slot::Variable(name) = self { Some(name) } else { None }
    }
}

/// Where patterns are matched.
#[derive(Clone)]
pub struct Scene<'a> {
    pub dictionary: &'a Arc<Dictionary>,
    pub statements: &'a Statements,
    /// For quads: which graph.
    pub graph: Option<Slot>,
    /// The named graphs that a query can see.
    pub names: &'a [Id],
    pub settings: &'a Settings,
}

/// A pattern, with the graph if it has one, and the id of each constant.
pub struct Pattern {
    slots: Vec<Slot>,
    ids: [Option<Id>; 4],
}

impl Pattern {
    fn variables(&self) -> impl Iterator<Item = (usize, &Name)> {
        self.slots.iter().enumerate().filter_map(|(at, slot)| Some((at, slot.variable()?)))
    }
}

/// For each position that has a variable that known rows bind, its id in each.
type Bound = Vec<(usize, Arc<[Value]>)>;

impl<'a> Scene<'a> {
    pub fn patterns<'t>(&self, triples: impl IntoIterator<Item = &'t Triple>) -> Vec<Pattern> {
        let pattern = |triple: &Triple| {
            let slots: Vec<Slot> = triple.iter().chain(&self.graph).cloned().collect();
            let id = |at: usize| match slots.get(at)? {
                Slot::Constant(it) => Some(self.dictionary.find(Spelt::read(it)).unwrap_or(-1)),
                Slot::Variable(_) => None,
            };
            Pattern { ids: std::array::from_fn(id), slots }
        };
        triples.into_iter().map(pattern).collect()
    }

    pub fn triples(&self, left: Relation, triples: &[Triple]) -> Result<Relation> {
        let mut patterns = self.patterns(triples);
        let left = self.probed(left, &mut patterns)?;
        self.scanned(left, patterns)
    }

    /// Joins those of the patterns that keep the rows few, fewest first, and leaves the others.
    pub fn probed(&self, mut left: Relation, patterns: &mut Vec<Pattern>) -> Result<Relation> {
        if !self.settings.optimize {
            return Ok(left);
        }
        let is_plain = |it: &Relation| {
            let mut parts = it.variables.0.iter().flat_map(|(_, datum)| datum.parts());
            parts.any(|part| matches!(part.carrier, Carrier::Column))
        };
        while let Some(known) = left.rows.known().filter(|it| it.len > 0 && !is_plain(&left)) {
            let mut best: Option<(usize, usize, Bound)> = None;
            for (at, pattern) in patterns.iter().enumerate() {
                let bound = self.bound(&left, known, pattern)?;
                let count = self.range(pattern, &bound, known.len / 2)?.2.len();
                // A product is left to the optimizer, as later patterns may connect its sides.
                let may_join = known.len == 1 || count <= 1 || !bound.is_empty();
                if may_join && best.as_ref().is_none_or(|it| count < it.0) {
                    best = Some((count, at, bound));
                }
                if count <= 1 {
                    break;
                }
            }
            let Some((_, at, bound)) = best else { break };
            let Some(joined) = self.probe(&left, known, &patterns[at], &bound)? else { break };
            left = joined;
            patterns.remove(at);
        }
        Ok(left)
    }

    fn bound(&self, left: &Relation, known: &Known, pattern: &Pattern) -> Result<Bound> {
        let ids = |(at, name): (usize, &Name)| {
            Some((at, left.variables.find(name)?.id_in(self.dictionary)?))
        };
        pattern.variables().filter_map(ids).map(|(at, ids)| Ok((at, known.values(&ids)?))).collect()
    }

    /// An order, how many of its positions are fixed, and the rows that match there.
    fn range(
        &self,
        pattern: &Pattern,
        bound: &Bound,
        row: usize,
    ) -> Result<(&'a Order, usize, Range<usize>)> {
        let mut ids = pattern.ids;
        for (at, values) in bound {
            ids[*at] = values[row].as_integer().map(|id| id as Id);
        }
        let order = self.statements.order(ids.map(|id| id.is_some()), self.settings)?;
        let fixed = || order.positions.iter().map_while(|at| Some((*at, ids[*at]?)));
        let rows = fixed().fold(0..order.len(), |rows, (at, id)| order.narrowed(rows, at, id));
        Ok((order, fixed().count(), rows))
    }

    fn probe(
        &self,
        left: &Relation,
        known: &Known,
        pattern: &Pattern,
        bound: &Bound,
    ) -> Result<Option<Relation>> {
        let first_of =
            |at: usize| pattern.slots.iter().position(|it| *it == pattern.slots[at]).unwrap_or(at);
        let (mut tried, mut rows, mut found) = (0, Vec::new(), Vec::new());
        for row in 0..known.len {
            let (order, _, range) = self.range(pattern, bound, row)?;
            tried += range.len();
            if tried > KNOWN_ROWS.max(known.len) {
                return Ok(None);
            }
            let columns: Vec<&[Id]> = (0..pattern.slots.len()).map(|at| order.column(at)).collect();
            for own in range {
                let ids: [Id; GRAPH + 1] =
                    std::array::from_fn(|at| columns.get(at).map_or(0, |it| it[own]));
                if pattern.variables().all(|(at, _)| ids[at] == ids[first_of(at)]) {
                    rows.push(row);
                    found.push(ids);
                }
            }
        }
        let mut joined = Relation {
            rows: Rows::Known(known.clone().take(&rows)),
            variables: left.variables.clone(),
        };
        for (at, name) in pattern.variables() {
            let is_there = |it: &Datum| it.is_certain && it.is_stored_in(self.dictionary);
            if !joined.variables.find(name).is_some_and(is_there) {
                joined.add_ids(name, self.dictionary, found.iter().map(|ids| ids[at]));
            }
        }
        Ok(Some(joined))
    }

    pub fn scanned(&self, mut left: Relation, patterns: Vec<Pattern>) -> Result<Relation> {
        for pattern in patterns {
            let mut own = Relation::empty(pattern.variables().map(|(_, name)| name));
            if left.known_len() != Some(0)
                && let (order, fixed, rows) = self.range(&pattern, &Vec::new(), 0)?
                && !rows.is_empty()
            {
                let matches = self.statements.matches(
                    (order, fixed, rows),
                    self.dictionary,
                    self.settings,
                )?;
                let free =
                    order.positions[fixed..].iter().filter_map(|at| pattern.slots[*at].variable());
                let columns: Vec<Column> =
                    free.map(|name| Column::new(name.clone(), DataType::I32)).collect();
                let scan = Operation::Scan(
                    matches.source.clone(),
                    columns.iter().cloned().zip(0..).collect(),
                );
                own.rows = Rows::Planned(Plan::new(scan, []));
                for (column, kinds) in columns.iter().zip(&matches.kinds) {
                    own = own.bind(
                        &column.name,
                        Datum::stored(self.dictionary, column.term(), *kinds),
                    )?;
                }
            }
            left = left.join(own)?;
        }
        Ok(left)
    }

    /// If the graph is a variable that these rows lack, each row once for each named graph.
    pub fn in_each_graph(&self, rows: Relation) -> Result<Relation> {
        match self.graph.as_ref().and_then(Slot::variable) {
            Some(name) if !rows.variables.is_certain(name) => rows.join(self.graphs(name)),
            _ => Ok(rows),
        }
    }

    /// A row for each named graph.
    pub fn graphs(&self, name: &Name) -> Relation {
        let mut graphs = Relation::of_rows(self.names.len());
        graphs.add_ids(name, self.dictionary, self.names.iter().copied());
        graphs
    }
}

impl Relation {
    pub(super) fn of_rows(len: usize) -> Relation {
        Relation { rows: Rows::Known(Known::of_rows(len)), ..Relation::unit() }
    }

    /// Its rows are known, and there is an id for each.
    pub(super) fn add_ids(
        &mut self,
        name: &Name,
        dictionary: &Arc<Dictionary>,
        ids: impl Iterator<Item = Id> + Clone,
    ) {
        let Rows::Known(known) = &mut self.rows else { unreachable!("its rows are known") };
        let column = Column::new(name.clone(), DataType::I32);
        self.variables
            .set(name, Datum::stored(dictionary, column.term(), dictionary.kinds(ids.clone())));
        known.columns.push((column, ids.map(Value::from).collect()));
    }
}
