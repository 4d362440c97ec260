//! A graph from the terms of solutions, or of other graphs.

use std::sync::Arc;

use spelter::Settings;
use spelter_table::Result;
use spelter_table::storage::Job;

use super::{GRAPH, Graph, Prefixes};
use crate::terms::{Chunk, Dictionary, Found, Id, Kind, Kinds};

/// If all its terms are of one dictionary, the new graph shares that, and joins with the old by id.
pub struct Builder<'a> {
    dictionary: Option<Arc<Dictionary>>,
    ids: Vec<Vec<Id>>,
    chunks: Vec<Chunk>,
    chunk: Chunk,
    job: Job,
    settings: &'a Settings,
}

impl<'a> Builder<'a> {
    pub fn new(settings: &'a Settings) -> Builder<'a> {
        let (dictionary, chunks, chunk) = Default::default();
        Builder {
            dictionary,
            ids: vec![Vec::new(); 3],
            chunks,
            chunk,
            job: Job::new(settings),
            settings,
        }
    }

    /// It leaves out what is no triple, as one with a literal for its subject.
    pub fn add(&mut self, terms: [Found; 3]) -> Result<()> {
        if !Kinds::RESOURCES.has(terms[0].kind()) || terms[1].kind() != Kind::Iri {
            return Ok(());
        }
        let ids = terms.map(|term| {
            let Found::Stored(own, id) = term else { return None };
            Arc::ptr_eq(self.dictionary.get_or_insert_with(|| own.clone()), own).then_some(id)
        });
        if ids.contains(&None) {
            return self.spell(terms, None);
        }
        self.ids.iter_mut().zip(ids).for_each(|(column, id)| column.extend(id));
        const BLOCK: usize = 1 << 16;
        // Sorting makes two more copies.
        if self.ids[0].len().is_multiple_of(BLOCK) {
            self.job.hold((9 * size_of::<Id>() * BLOCK) as u64)
        } else {
            Ok(())
        }
    }

    fn spell(&mut self, terms: [Found; 3], graph: Option<Found>) -> Result<()> {
        let chunk = &mut self.chunk;
        let [subject, predicate, object] = terms.map(|term| chunk.number(term.spelt()));
        match graph.map(|name| chunk.number(name.spelt())) {
            Some(name) => chunk.quads.push([subject, predicate, object, name]),
            None => chunk.triples.push([subject, predicate, object]),
        }
        if chunk.is_full() {
            self.chunks.push(std::mem::take(chunk).finish(&self.job)?);
        }
        Ok(())
    }

    pub fn add_graph(&mut self, Graph(graph): &Graph) -> Result<()> {
        for (statements, is_named) in [(&graph.triples, false), (&graph.quads, true)] {
            for row in 0..statements.len() {
                let term = |at: usize| Found::Stored(&graph.dictionary, statements.column(at)[row]);
                match is_named {
                    true => self.spell([0, 1, 2].map(term), Some(term(GRAPH)))?,
                    false => self.add([0, 1, 2].map(term))?,
                }
            }
        }
        Ok(())
    }

    pub fn finish(mut self, prefixes: Prefixes) -> Result<Graph> {
        let is_spelt =
            !self.chunks.is_empty() || self.chunk.triples.len() + self.chunk.quads.len() > 0;
        if let Some(dictionary) = self.dictionary.take() {
            if !is_spelt {
                return Graph::of_ids(dictionary, self.ids, prefixes, self.settings);
            }
            let ids = std::mem::take(&mut self.ids);
            for ((subject, predicate), object) in ids[0].iter().zip(&ids[1]).zip(&ids[2]) {
                let terms = [subject, predicate, object].map(|id| Found::Stored(&dictionary, *id));
                self.spell(terms, None)?;
            }
        }
        self.chunks.push(self.chunk.finish(&self.job)?);
        Graph::encode(self.chunks, prefixes, self.settings)
    }
}
