//! From terms as they come to a dictionary and ids. Threads number the terms of small chunks, in
//! cache, and then the table library ranks them all.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::LargeStringArray;
use arrow_buffer::OffsetBuffer;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use spelter::{Scalar, Settings};
use spelter_table::Result;
use spelter_table::storage::{Job, Layout, SortedSet, Vector};

use super::dictionary::sort_key;
use super::{Dictionary, Id, Kind, Spelt};

/// Some statements, with numbers of its own for their terms.
#[derive(Default)]
pub struct Chunk {
    spellings: Vec<u8>,
    ends: Vec<usize>,
    numbers: HashTable<(u64, u32)>,
    hasher: RandomState,
    pub triples: Vec<[u32; 3]>,
    /// With their graphs last.
    pub quads: Vec<[u32; 4]>,
    /// Graphs that exist even if they are empty.
    pub names: Vec<u32>,
}

impl Chunk {
    pub fn number(&mut self, term: Spelt) -> u32 {
        let Chunk { spellings, ends, numbers, hasher, .. } = self;
        let start = spellings.len();
        term.write(spellings);
        let hash = hasher.hash_one(&spellings[start..]);
        let is_it = |&(own, number): &(u64, u32)| {
            let from = number.checked_sub(1).map_or(0, |before| ends[before as usize]);
            own == hash && spellings[from..ends[number as usize]] == spellings[start..]
        };
        if let Some(&(_, number)) = numbers.find(hash, is_it) {
            spellings.truncate(start);
            return number;
        }
        ends.push(spellings.len());
        numbers.insert_unique(hash, (hash, ends.len() as u32 - 1), |it| it.0).get().1
    }

    /// Whether its table would soon outgrow the cache.
    pub fn is_full(&self) -> bool {
        self.ends.len() >= 1 << 14 || self.triples.len() + self.quads.len() >= 1 << 16
    }

    /// Counts it against the memory limit, with the copies that encoding makes.
    pub fn finish(mut self, job: &Job) -> Result<Chunk> {
        self.numbers = HashTable::new();
        self.spellings.shrink_to_fit();
        let statements = size_of_val(&self.triples[..]) + size_of_val(&self.quads[..]);
        job.hold(3 * (self.spellings.len() + size_of_val(&self.ends[..]) + statements) as u64)?;
        job.check_cancel().map(|()| self)
    }

    /// The dictionary of all their terms, and for each chunk the id of each of its numbers.
    pub fn encode(chunks: &mut [Chunk], settings: &Settings) -> Result<(Dictionary, Vec<Vec<Id>>)> {
        let ranked = SortedSet::rank(&Arc::new(take_spellings(chunks)?), settings)?;
        let distinct = ranked.set.vector();
        let Layout::Offsets { scalar, offsets, bytes } = distinct.layout() else {
            unreachable!("a set's strings have offsets")
        };
        let offset = |at: usize| match scalar {
            Scalar::I32 => offsets.typed_data::<i32>()[at] as usize,
            _ => offsets.typed_data::<i64>()[at] as usize,
        };
        let spelt = |at: usize| {
            Spelt::read(str::from_utf8(&bytes[offset(at)..offset(at + 1)]).expect("it was text"))
        };
        let mut terms: Vec<(Spelt, usize)> =
            (0..distinct.len()).map(|at| (spelt(at), at)).collect();
        for alike in terms.chunk_by_mut(|a, b| a.0.kind == b.0.kind) {
            if !matches!(alike[0].0.kind, Kind::Blank | Kind::Iri | Kind::String) {
                alike.sort_by_cached_key(|(term, _)| sort_key(*term));
            }
        }
        let mut ids = vec![0; terms.len()];
        terms.iter().zip(0..).for_each(|((_, place), id)| ids[*place] = id);
        let terms: Vec<Spelt> = terms.into_iter().map(|(term, _)| term).collect();

        let places = ranked.places.column();
        let mut places = (0..places.len()).map(|at| places.get(at).as_integer() as usize);
        let own =
            |chunk: &Chunk| places.by_ref().take(chunk.ends.len()).map(|it| ids[it]).collect();
        Ok((Dictionary::new(&terms, settings)?, chunks.iter().map(own).collect()))
    }
}

fn take_spellings(chunks: &mut [Chunk]) -> Result<Vector> {
    let mut bytes = Vec::with_capacity(chunks.iter().map(|it| it.spellings.len()).sum());
    let mut offsets = vec![0];
    for chunk in chunks {
        offsets.extend(chunk.ends.iter().map(|end| (bytes.len() + end) as i64));
        bytes.extend(std::mem::take(&mut chunk.spellings));
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Vector::from_arrow(&LargeStringArray::try_new(offsets, bytes.into(), None)?)
}
