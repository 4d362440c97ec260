//! A graph in memory: a dictionary, and sorted columns of ids for the default and the named graphs.

mod builder;
mod entities;
mod read;
mod statements;
mod write;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use spelter::Settings;
use spelter_table::{Error, Result};

pub(crate) use self::builder::Builder;
pub use self::read::{Loader, Reading, file_iri, format_named, format_of};
pub use self::statements::{GRAPH, OBJECT, Order, PREDICATE, SUBJECT, Statements};
pub(crate) use self::write::fit_for_xml;
use crate::algebra::Matched;
use crate::terms::{Chunk, Dictionary, Id};

/// An RDF dataset: a default graph, and any named ones. It never changes, and cloning is cheap.
#[derive(Clone)]
pub struct Graph(pub(crate) Arc<Dataset>);

pub(crate) struct Dataset {
    pub dictionary: Arc<Dictionary>,
    pub triples: Arc<Statements>,
    pub quads: Arc<Statements>,
    /// Of the named graphs, in order.
    pub names: Vec<Id>,
    pub prefixes: Prefixes,
    /// The merge of some named graphs that was last asked for.
    merge: Mutex<Option<(Vec<Id>, Arc<Statements>)>>,
    /// The patterns that live pairs have matched on it.
    pub matched: Mutex<Vec<Weak<Matched>>>,
}

/// Of two with one name, the later counts.
pub(crate) type Prefixes = Vec<(String, String)>;

impl Graph {
    pub(crate) fn encode(
        mut chunks: Vec<Chunk>,
        prefixes: Prefixes,
        settings: &Settings,
    ) -> Result<Graph> {
        let count: usize = chunks.iter().map(|it| it.triples.len() + it.quads.len()).sum();
        if count > Id::MAX as usize {
            return Err(Error::data(format!(
                "{count} statements are over the limit of {}",
                Id::MAX
            )));
        }
        let (dictionary, ids) = Chunk::encode(&mut chunks, settings)?;
        let (mut triples, mut quads) = (vec![Vec::new(); 3], vec![Vec::new(); 4]);
        let mut names = Vec::new();
        for (chunk, ids) in chunks.into_iter().zip(ids) {
            for (at, column) in triples.iter_mut().enumerate() {
                column.extend(chunk.triples.iter().map(|it| ids[it[at] as usize]));
            }
            for (at, column) in quads.iter_mut().enumerate() {
                column.extend(chunk.quads.iter().map(|it| ids[it[at] as usize]));
            }
            names.extend(chunk.names.iter().map(|it| ids[*it as usize]));
        }
        names.extend(quads[GRAPH].chunk_by(|a, b| a == b).map(|run| run[0]));
        names.sort_unstable();
        names.dedup();
        let (triples, quads) =
            (Statements::new(triples, settings)?, Statements::new(quads, settings)?);
        Ok(Graph::new(Arc::new(dictionary), triples, quads, names, prefixes))
    }

    /// A default graph of these columns of ids.
    pub(crate) fn of_ids(
        dictionary: Arc<Dictionary>,
        columns: Vec<Vec<Id>>,
        prefixes: Prefixes,
        settings: &Settings,
    ) -> Result<Graph> {
        let triples = Statements::new(columns, settings)?;
        let quads = Statements::new(vec![Vec::new(); 4], settings)?;
        Ok(Graph::new(dictionary, triples, quads, Vec::new(), prefixes))
    }

    fn new(
        dictionary: Arc<Dictionary>,
        triples: Arc<Statements>,
        quads: Arc<Statements>,
        names: Vec<Id>,
        prefixes: Prefixes,
    ) -> Graph {
        let (merge, matched) = Default::default();
        Graph(Arc::new(Dataset { dictionary, triples, quads, names, prefixes, merge, matched }))
    }

    /// The number of statements, in all its graphs.
    pub fn len(&self) -> usize {
        self.0.triples.len() + self.0.quads.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The IRIs or blank nodes of its named graphs.
    pub fn names(&self) -> Vec<&str> {
        self.0.names.iter().map(|id| self.0.dictionary.term(*id).text).collect()
    }

    /// Those that its files declare. A query may use them without declaring them.
    pub fn prefixes(&self) -> &[(String, String)] {
        &self.0.prefixes
    }

    /// The same dataset, whose default graph also has the triples of all the named ones.
    pub fn merged(&self, settings: &Settings) -> Result<Graph> {
        let Dataset { dictionary, triples, quads, names, prefixes, .. } = &*self.0;
        let both = |at: usize| [triples.column(at), quads.column(at)].concat();
        let triples = Statements::new((0..3).map(both).collect(), settings)?;
        Ok(Graph::new(dictionary.clone(), triples, quads.clone(), names.clone(), prefixes.clone()))
    }

    /// The triples of these named graphs, whose ids are in order.
    pub(crate) fn merge_of(&self, names: &[Id], settings: &Settings) -> Result<Arc<Statements>> {
        let last = || self.0.merge.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, merge)) = last().as_ref().filter(|(own, _)| own == names) {
            return Ok(merge.clone());
        }
        let chosen = |at: usize| {
            let rows = self.0.quads.column(at).iter().zip(self.0.quads.column(GRAPH));
            rows.filter(|(_, name)| names.binary_search(name).is_ok()).map(|(id, _)| *id).collect()
        };
        let merge = Statements::new((0..3).map(chosen).collect(), settings)?;
        *last() = Some((names.to_vec(), merge.clone()));
        Ok(merge)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Graph({} statements, {} named graphs)", self.len(), self.0.names.len())
    }
}
