//! A pattern subsumes another if naming its variables anew, or fixing some, turns its triples into
//! some of the other's. The other's solutions then come from its own by a filter and further joins.

use std::sync::{Arc, PoisonError, Weak};

use spelter_table::Result;

use crate::Graph;
use crate::relation::{Name, Relation, Scene, Slot, Triple, is_hidden};
use crate::terms::Spelt;

/// The search for a mapping gives up after trying this many pairs of triples.
const MOST_TRIES: usize = 10_000;

/// Some triple patterns, and their solutions in a graph.
pub struct Matched {
    graph: Graph,
    triples: Vec<Triple>,
    rows: Relation,
    is_kept: bool,
    reused: Option<Arc<Matched>>,
}

/// What each variable of one pattern becomes, and which triples of the other its own then are.
#[derive(Default)]
struct Mapping {
    slots: Vec<(Name, Slot)>,
    covered: Vec<usize>,
    tries: usize,
}

impl Matched {
    pub fn on(graph: &Graph, scene: &Scene, triples: &[Triple]) -> Result<Arc<Matched>> {
        let (mut rows, mut reused) = (scene.triples(Relation::unit(), triples)?, None);
        let mut others: Vec<Arc<Matched>> = {
            let all = graph.0.matched.lock().unwrap_or_else(PoisonError::into_inner);
            all.iter().filter_map(Weak::upgrade).collect()
        };
        // One triple is a range of the graph's own columns, and a few rows are looked up at once.
        others.retain(|it| rows.known_len().is_none() && it.triples.len() > 1);
        others.sort_by_key(|it| std::cmp::Reverse((it.is_kept, it.triples.len())));
        for other in others {
            let mut mapping = Mapping::default();
            // Two uses make a plan store its rows, which is a loss if they are very many.
            if mapping.extend(&other.triples, triples)
                && (other.is_kept || other.rows.expected_len()? <= graph.len() as f64)
            {
                let own = other.rows();
                let data: Vec<_> = mapping
                    .slots
                    .iter()
                    .map(|(name, slot)| (slot, own.variables.get(name)))
                    .collect();
                let own = data
                    .into_iter()
                    .try_fold(own.retain(|_| false), |rows, (slot, datum)| rows.fit(slot, datum))?;
                let rest = (0..triples.len()).filter(|at| !mapping.covered.contains(at));
                rows =
                    scene.triples(own, &rest.map(|at| triples[at].clone()).collect::<Vec<_>>())?;
                reused = Some(other);
                break;
            }
        }
        Ok(Matched {
            graph: graph.clone(),
            triples: triples.to_vec(),
            rows,
            is_kept: false,
            reused,
        }
        .offered())
    }

    fn offered(self) -> Arc<Matched> {
        let matched = Arc::new(self);
        let mut all = matched.graph.0.matched.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&matched));
        drop(all);
        matched
    }

    /// The same, now that its rows are in memory.
    pub fn kept_as(&self, rows: &Relation) -> Arc<Matched> {
        let (graph, triples) = (self.graph.clone(), self.triples.clone());
        Matched { graph, triples, rows: rows.clone(), is_kept: true, reused: None }.offered()
    }

    pub fn rows(&self) -> Relation {
        self.rows.again()
    }

    pub fn note(&self) -> Option<String> {
        Some(format!("{} reuses the result of {}", self.shown(), self.reused.as_ref()?.shown()))
    }

    fn shown(&self) -> String {
        let slot = |slot: &Slot| match slot {
            Slot::Variable(name) if is_hidden(name) => "[]".to_owned(),
            Slot::Variable(name) => format!("?{name}"),
            Slot::Constant(spelling) => Spelt::read(spelling).to_term().to_string(),
        };
        let triples: Vec<String> =
            self.triples.iter().map(|it| it.each_ref().map(slot).join(" ")).collect();
        format!("{{ {} }}", triples.join(" . "))
    }
}

impl Mapping {
    /// Maps the general pattern's triples that are left, each to another of the special one's.
    fn extend(&mut self, general: &[Triple], special: &[Triple]) -> bool {
        let Some(triple) = general.get(self.covered.len()) else { return true };
        for (at, target) in special.iter().enumerate() {
            let known = self.slots.len();
            self.tries += 1;
            if self.tries <= MOST_TRIES
                && !self.covered.contains(&at)
                && triple.iter().zip(target).all(|(a, b)| self.maps(a, b))
            {
                self.covered.push(at);
                if spelter::ir::deeper(|| self.extend(general, special)) {
                    return true;
                }
                self.covered.pop();
            }
            self.slots.truncate(known);
        }
        false
    }

    fn maps(&mut self, own: &Slot, target: &Slot) -> bool {
        let Some(name) = own.variable() else { return own == target };
        let known = self.slots.iter().find(|it| it.0 == *name).map(|it| it.1 == *target);
        self.slots.extend(known.is_none().then(|| (name.clone(), target.clone())));
        known.unwrap_or(true)
    }
}
