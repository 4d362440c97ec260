//! A collection's columns and their types, from its first and last documents.

use std::sync::Arc;

use futures_util::TryStreamExt;
use mongodb::bson::{RawBsonRef, RawDocumentBuf, doc};
use mongodb::results::CollectionType;
use rustc_hash::FxHashMap;
use spelter_table::{DataType, Error, Field, Result, TimeUnit};

use super::link::Link;
use super::write::DRAFT;
use crate::database::query::{GUESSED_ROWS, SAMPLE_ROWS};
use crate::database::{Types, missing};
use crate::problem::quoted;

pub const MOMENT: DataType = DataType::Timestamp { unit: TimeUnit::Millisecond, zone: None };
/// Documents whose fields' names are data would have ever more.
const MOST_COLUMNS: usize = 10_000;

#[derive(Debug)]
pub struct Described {
    pub name: String,
    pub rows: u64,
    pub columns: Vec<Stored>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub field: Field,
    /// Of all its values, if the server sees them as we do. Any other is then an error.
    pub kind: Option<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    Integer,
    /// Or an integer, which is taken as the nearest.
    Double,
    /// With at most so many digits after the point. Or an integer.
    Decimal(u8),
    Moment,
    String,
    Binary,
    Id,
    /// A document, an array, or values of several kinds.
    Other,
}

impl Kind {
    /// A null has none.
    pub fn of(value: RawBsonRef) -> Option<Kind> {
        Some(match value {
            RawBsonRef::Null | RawBsonRef::Undefined => return None,
            RawBsonRef::Boolean(_) => Kind::Bool,
            RawBsonRef::Int32(_) | RawBsonRef::Int64(_) => Kind::Integer,
            RawBsonRef::Double(_) => Kind::Double,
            RawBsonRef::Decimal128(it) => {
                let text = it.to_string();
                let (digits, power) = text.split_once('E').unwrap_or((&text, "0"));
                let after = digits.split_once('.').map_or(0, |it| it.1.len() as i32);
                Kind::Decimal((after - power.parse().unwrap_or(0)).clamp(0, 255) as u8)
            }
            RawBsonRef::DateTime(_) => Kind::Moment,
            RawBsonRef::String(_) => Kind::String,
            RawBsonRef::Binary(_) => Kind::Binary,
            RawBsonRef::ObjectId(_) => Kind::Id,
            _ => Kind::Other,
        })
    }

    /// The kind that has the values of both.
    pub fn with(self, other: Kind) -> Kind {
        use Kind::*;
        match (self, other) {
            (Decimal(a), Decimal(b)) => Decimal(a.max(b)),
            (Integer, it @ (Double | Decimal(_))) | (it @ (Double | Decimal(_)), Integer) => it,
            _ if self == other => self,
            _ => Other,
        }
    }

    fn ty(self) -> DataType {
        match self {
            Kind::Bool => DataType::Bool,
            Kind::Integer => DataType::I64,
            Kind::Decimal(scale @ ..=20) => {
                DataType::Decimal { precision: DataType::MAX_DIGITS, scale }
            }
            Kind::Double | Kind::Decimal(_) => DataType::F64,
            Kind::Moment => MOMENT,
            Kind::Binary => DataType::Binary,
            Kind::String | Kind::Id | Kind::Other => DataType::String,
        }
    }
}

pub fn names(link: &Link) -> Result<Vec<String>> {
    let mut names =
        link.wait(link.database.list_collection_names().authorized_collections(true))?;
    names.retain(|it| !it.starts_with("system.") && !it.starts_with(DRAFT));
    names.sort();
    Ok(names)
}

pub fn described(link: &Link, name: &str, types: &Types) -> Result<Described> {
    let found = link.database.list_collections().filter(doc! {"name": {"$eq": name}});
    let Some(found) = link.wait(async { found.await?.try_next().await })? else {
        return Err(missing(&link.url.place, "table", name, &names(link)?));
    };
    let collection = link.collection(name).clone_with_type::<RawDocumentBuf>();
    let sample = |way: Option<i32>| {
        let find = collection.find(doc! {}).limit(SAMPLE_ROWS as i64);
        let find = way.into_iter().fold(find, |find, way| find.sort(doc! {"$natural": way}));
        link.wait(async { find.await?.try_collect::<Vec<_>>().await })
    };
    let mut documents = sample(None)?;
    let mut rows = documents.len() as u64;
    if documents.len() == SAMPLE_ROWS {
        rows = GUESSED_ROWS;
        if found.collection_type == CollectionType::Collection {
            rows = link.wait(collection.estimated_document_count())?;
            documents.extend(sample(Some(-1))?);
        }
    }
    let mut kinds = kinds(&documents).map_err(|why| link.url.failure(why))?;
    for (name, _) in types {
        if kinds.iter().all(|it| *it.0 != **name) {
            kinds.push((name.as_str().into(), None));
        }
    }
    // One that the server made comes after the user's own columns.
    kinds.sort_by_key(|(name, kind)| &**name == "_id" && *kind == Some(Kind::Id));
    if kinds.is_empty() || kinds.len() > MOST_COLUMNS {
        let why = match kinds.len() {
            0 => "has no documents, so `types` has to give its columns".into(),
            count => format!("has {count} fields, and the limit is {MOST_COLUMNS}"),
        };
        return Err(Error::query(format!("{}: {} {why}", link.url.place, quoted(name))));
    }
    let has_collation = found.options.collation.is_some_and(|it| it.locale != "simple");
    let stored = |(name, kind): (Arc<str>, Option<Kind>)| {
        let given = types.iter().find(|it| *it.0 == *name).map(|it| it.1.clone());
        let is_exact = |it: &Kind| match it {
            Kind::Bool | Kind::Integer | Kind::Double | Kind::Moment => given.is_none(),
            Kind::String | Kind::Id => given.is_none() && !has_collation,
            Kind::Decimal(scale) => given.is_none() && *scale <= 20,
            Kind::Binary | Kind::Other => false,
        };
        let (own, kind) = (kind.unwrap_or(Kind::Other).ty(), kind.filter(is_exact));
        Stored { field: Field { name, ty: given.unwrap_or(own) }, kind }
    };
    Ok(Described { name: name.into(), rows, columns: kinds.into_iter().map(stored).collect() })
}

type Kinds = Vec<(Arc<str>, Option<Kind>)>;

/// In the order that the fields are met.
fn kinds(documents: &[RawDocumentBuf]) -> mongodb::bson::error::Result<Kinds> {
    let (mut kinds, mut places) = (Kinds::new(), FxHashMap::default());
    for element in documents.iter().flatten() {
        let (name, value) = element?;
        let at = *places.entry(name.as_str()).or_insert_with(|| {
            kinds.push((name.as_str().into(), None));
            kinds.len() - 1
        });
        kinds[at].1 = kinds[at].1.into_iter().chain(Kind::of(value)).reduce(Kind::with);
    }
    Ok(kinds)
}
