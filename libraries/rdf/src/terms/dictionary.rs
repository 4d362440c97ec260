//! The terms of a graph, numbered in order: by kind, then by value, and then by text.
//!
//! So a test of a term's kind, and a comparison with a constant or within one kind, is a comparison
//! of ids. Each lexical form is kept as it was written.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::LargeStringArray;
use arrow_array::builder::LargeStringBuilder;
use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter_table::storage::{Batch, Vector};
use spelter_table::{DataType, Result, Value};

use super::lexical::{self, PLACES, ten_to};
use super::{Kind, Kinds, Spelt};

pub type Id = i32;

pub struct Dictionary {
    strings: LargeStringArray,
    tag_names: Vec<String>,
    /// The first id of each kind, and then their number.
    starts: [Id; Kind::ALL.len() + 1],
    /// The kinds in which two terms have one value, or one is NaN.
    pub tied: Kinds,
    pub texts: Arc<Vector>,
    /// For each literal, its row in `tags`.
    pub tag_codes: Arc<Vector>,
    pub tags: Arc<Vector>,
    /// For each kind that has values, those of its terms.
    values: FxHashMap<Kind, Arc<Vector>>,
    /// For each kind that has time zones, what the clocks there show.
    clocks: FxHashMap<Kind, Arc<Vector>>,
}

/// A term of a result.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    Stored(&'a Arc<Dictionary>, Id),
    Spelt(Spelt<'a>),
}

impl<'a> Found<'a> {
    pub fn spelt(self) -> Spelt<'a> {
        match self {
            Found::Stored(dictionary, id) => dictionary.term(id),
            Found::Spelt(term) => term,
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Found::Stored(dictionary, id) => dictionary.kind(id),
            Found::Spelt(term) => term.kind,
        }
    }
}

/// What terms of one kind are in the order of.
pub(super) fn sort_key<'a>(term: Spelt<'a>) -> (i128, &'a str, &'a str) {
    (lexical::rank(term.kind, term.text), term.text, term.tag)
}

impl Dictionary {
    /// The terms differ, and are in order.
    pub(super) fn new(terms: &[Spelt], settings: &Settings) -> Result<Dictionary> {
        let bytes = terms.iter().map(|term| term.text.len()).sum();
        let mut strings = LargeStringBuilder::with_capacity(terms.len(), bytes);
        terms.iter().for_each(|term| strings.append_value(term.text));
        let strings = strings.finish();
        let starts: [Id; _] =
            std::array::from_fn(|kind| terms.partition_point(|it| (it.kind as usize) < kind) as Id);

        let (mut tag_names, mut codes) = (Vec::new(), FxHashMap::default());
        let literals = &terms[starts[Kind::Integer as usize] as usize..];
        let tag_codes = literals.iter().map(|term| {
            *codes.entry(term.tag).or_insert_with(|| {
                tag_names.push(term.tag.to_owned());
                tag_names.len() as i64 - 1
            })
        });
        let tag_codes =
            compact(Vector::from_integers(DataType::I32, tag_codes.collect()), settings)?;
        let tags: Vec<Value> = tag_names.iter().map(|tag| Value::text(tag)).collect();

        let mut dictionary = Dictionary {
            texts: Arc::new(Vector::from_arrow(&strings)?),
            tags: Arc::new(Vector::from_values(DataType::String, &tags)),
            tied: Kinds::NONE,
            values: FxHashMap::default(),
            clocks: FxHashMap::default(),
            strings,
            tag_names,
            starts,
            tag_codes,
        };
        for kind in Kinds::VALUED.iter() {
            let Range { start, end } = dictionary.ids(kind);
            if start < end {
                dictionary.add_values(kind, &terms[start as usize..end as usize], settings)?;
            }
        }
        Ok(dictionary)
    }

    fn add_values(&mut self, kind: Kind, terms: &[Spelt], settings: &Settings) -> Result<()> {
        let value = |term: &Spelt| lexical::value(kind, term.text).expect("it is of this kind");
        let mut values: Vec<Value> = terms.iter().map(value).collect();
        let has_nan = values.last().and_then(Value::as_float).is_some_and(f64::is_nan);
        if has_nan || values.windows(2).any(|pair| pair[0].order(&pair[1]).is_eq()) {
            self.tied = self.tied | kind;
        }
        if lexical::is_zoned(kind) {
            let clock = |(instant, term): (&Value, &Spelt)| {
                instant.as_integer().unwrap_or(0) as i64 + lexical::offset(term.text)
            };
            let clocks = values.iter().zip(terms).map(clock).collect();
            self.clocks
                .insert(kind, compact(Vector::from_integers(DataType::I64, clocks), settings)?);
        }
        let ty = Dictionary::narrowed(kind, &mut values);
        self.values.insert(kind, compact(Vector::from_values(ty, &values), settings)?);
        Ok(())
    }

    /// The narrowest type for some values of a kind. Decimals are brought to its scale.
    pub fn narrowed(kind: Kind, values: &mut [Value]) -> DataType {
        let mut scale = 0;
        match kind {
            Kind::Float => return DataType::F32,
            Kind::Double => return DataType::F64,
            Kind::Boolean => return DataType::Bool,
            Kind::Integer => {}
            Kind::Decimal => {
                let places = values.iter().filter_map(Value::as_integer).map(lexical::places);
                scale = places.max().unwrap_or(0);
                for value in &mut *values {
                    *value = value.as_integer().map(|it| it / ten_to(PLACES - scale)).into();
                }
            }
            _ => return DataType::I64,
        }
        let largest = values.iter().filter_map(Value::as_integer).map(i128::unsigned_abs).max();
        let digits = largest.and_then(u128::checked_ilog10).unwrap_or(0) as u8 + 1;
        DataType::Decimal { precision: digits.max(scale), scale }
    }

    pub fn ids(&self, kind: Kind) -> Range<Id> {
        self.starts[kind as usize]..self.starts[kind as usize + 1]
    }

    pub fn kind(&self, id: Id) -> Kind {
        Kind::ALL[self.starts.partition_point(|start| *start <= id) - 1]
    }

    pub fn kinds(&self, ids: impl Iterator<Item = Id>) -> Kinds {
        let (mut kinds, mut last) = (Kinds::NONE, 0..0);
        for id in ids {
            if !last.contains(&id) {
                let kind = self.kind(id);
                (kinds, last) = (kinds | kind, self.ids(kind));
            }
        }
        kinds
    }

    pub fn term(&self, id: Id) -> Spelt<'_> {
        let literal = usize::try_from(id - self.ids(Kind::Integer).start).ok();
        let code = literal.and_then(|row| self.tag_codes.get(row).as_integer());
        let tag = code.map_or("", |code| &self.tag_names[code as usize]);
        Spelt { kind: self.kind(id), text: self.strings.value(id as usize), tag }
    }

    pub fn find(&self, term: Spelt) -> Option<Id> {
        let ids = self.ids(term.kind);
        let id = match term.kind {
            Kind::Blank | Kind::Iri | Kind::String => {
                Dictionary::first_not(ids.clone(), |id| self.strings.value(id as usize) < term.text)
            }
            _ => {
                let key = sort_key(term);
                Dictionary::first_not(ids.clone(), |id| sort_key(self.term(id)) < key)
            }
        };
        (id < ids.end && self.term(id) == term).then_some(id)
    }

    /// `test` holds for some first ids, and for no others.
    pub fn first_not(mut ids: Range<Id>, mut test: impl FnMut(Id) -> bool) -> Id {
        while !ids.is_empty() {
            let middle = ids.start.midpoint(ids.end);
            ids = if test(middle) { middle + 1..ids.end } else { ids.start..middle };
        }
        ids.start
    }

    pub fn values(&self, kind: Kind) -> Option<&Arc<Vector>> {
        self.values.get(&kind)
    }

    pub fn clocks(&self, kind: Kind) -> Option<&Arc<Vector>> {
        self.clocks.get(&kind).or(self.values(kind))
    }
}

fn compact(vector: Vector, settings: &Settings) -> Result<Arc<Vector>> {
    Ok(Batch::new(vector.len(), vec![Arc::new(vector)]).compact(settings)?.columns()[0].clone())
}
