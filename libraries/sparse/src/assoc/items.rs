//! Keys and values as they are given, and the types in which they are held and compared.

use std::sync::Arc;

use spelter::{Scalar, Settings};
use spelter_table::storage::{Batch, Ranked, SortedSet, Vector};
use spelter_table::term::Column;
use spelter_table::{DataType, Expr, Table, Value, execute, functions};

use crate::{Error, Result};

/// Keys or values: a list, or a scalar that stands for as many as are needed.
#[derive(Clone, Debug)]
pub struct Items {
    pub(super) vector: Arc<Vector>,
    pub(super) is_scalar: bool,
}

impl Items {
    /// # Panics
    /// If the type cannot hold the value.
    pub fn scalar(value: Value, ty: DataType) -> Items {
        Items { vector: Arc::new(Vector::from_values(ty, &[value])), is_scalar: true }
    }

    /// Its one item.
    pub(super) fn only(&self) -> Result<Value> {
        match self.vector.len() {
            1 => Ok(self.vector.get(0)),
            len => Err(Error::query(format!("expected one key or value, not {len}"))),
        }
    }

    pub(super) fn literal(&self) -> Result<Expr> {
        Ok(Expr::literal(self.only()?, self.vector.ty().clone()))
    }

    /// Those that are neither null nor NaN, so that they can be sought among `keys`.
    pub(super) fn sought_among(
        &self,
        keys: &SortedSet,
        what: &str,
        settings: &Settings,
    ) -> Result<[SortedSet; 2]> {
        let is_spelt = *self.vector.ty() == DataType::String && is_time(keys.ty());
        let own = if is_spelt { &cast(&self.vector, keys.ty(), settings)? } else { &self.vector };
        let ranked = ranked_keys(own, settings)?;
        comparable([keys, &super::align::in_use(&ranked, settings)?], what, settings)
    }
}

impl From<Arc<Vector>> for Items {
    fn from(vector: Arc<Vector>) -> Items {
        Items { vector, is_scalar: false }
    }
}

impl From<Vector> for Items {
    fn from(vector: Vector) -> Items {
        Arc::new(vector).into()
    }
}

macro_rules! items {
    ($($rust:ty => $ty:expr, $value:expr;)*) => {$(
        impl From<$rust> for Items {
            fn from(item: $rust) -> Items {
                Items::scalar($value(&item), $ty)
            }
        }

        impl From<&[$rust]> for Items {
            fn from(items: &[$rust]) -> Items {
                Vector::from_values($ty, &items.iter().map($value).collect::<Vec<_>>()).into()
            }
        }

        impl From<Vec<$rust>> for Items {
            fn from(items: Vec<$rust>) -> Items {
                items[..].into()
            }
        }

        impl<const N: usize> From<[$rust; N]> for Items {
            fn from(items: [$rust; N]) -> Items {
                items[..].into()
            }
        }
    )*};
}

items! {
    &str => DataType::String, |it: &&str| Value::text(it);
    String => DataType::String, |it: &String| Value::text(it);
    i32 => DataType::I64, |it: &i32| Value::Integer((*it).into());
    i64 => DataType::I64, |it: &i64| Value::Integer((*it).into());
    f64 => DataType::F64, |it: &f64| Value::Float(*it);
}

/// The type in which values of this one take part in arithmetic, if they do.
pub(super) fn number_type(ty: &DataType) -> Option<DataType> {
    match ty {
        DataType::Null | DataType::Bool | DataType::Integer(_) | DataType::HugeInt => {
            Some(DataType::I64)
        }
        DataType::Float(_) | DataType::Decimal { .. } => Some(DataType::F64),
        _ => None,
    }
}

fn is_time(ty: &DataType) -> bool {
    matches!(ty, DataType::Date | DataType::Timestamp { .. })
}

/// An expression in the columns `a` and `b`, which are these vectors, as far as there are any.
pub(super) fn computed(
    vectors: &[&Vector],
    expr: Expr,
    settings: &Settings,
) -> Result<Arc<Vector>> {
    let named = ["a", "b"].into_iter().zip(vectors).map(|(name, &it)| (name.into(), it.clone()));
    let table = Table::from_vectors(named.collect())?.select([expr])?;
    Ok(table.whole(settings)?.columns()[0].clone())
}

pub(super) fn cast(
    vector: &Arc<Vector>,
    to: &DataType,
    settings: &Settings,
) -> Result<Arc<Vector>> {
    if vector.ty() == to {
        return Ok(vector.clone());
    }
    if vector.is_empty() {
        return Ok(Arc::new(Vector::from_values(to.clone(), &[])));
    }
    let column = Column::new("value", vector.ty().clone());
    let (batch, term) = (Batch::new(vector.len(), vec![vector.clone()]), column.term());
    let cast = execute::compute(&batch, &[column], &[functions::cast(term, to)?], settings)?;
    Ok(cast.columns()[0].clone())
}

/// Vectors of one type, end to end. There is one or more.
pub(super) fn joined(parts: Vec<Arc<Vector>>, settings: &Settings) -> Result<Arc<Vector>> {
    let batches: Vec<_> = parts.into_iter().map(|it| Batch::new(it.len(), vec![it])).collect();
    Ok(Batch::concatenate(&batches, settings)?.columns()[0].clone())
}

pub(super) fn ranked_keys(keys: &Arc<Vector>, settings: &Settings) -> Result<Ranked> {
    match keys.ty() {
        ty if !SortedSet::can_hold(ty)
            && let Some(held) = number_type(ty) =>
        {
            SortedSet::rank(&cast(keys, &held, settings)?, settings)
        }
        _ => SortedSet::rank(keys, settings),
    }
}

/// The type that holds both. Strings, numbers and times do not mix. `what` is plural.
pub(super) fn common_type(a: &DataType, b: &DataType, what: &str) -> Result<DataType> {
    let are_numbers = number_type(a).is_some() && number_type(b).is_some();
    let are_spans = matches!((a, b), (DataType::Duration(_), DataType::Duration(_)));
    match (a, b) {
        (ty, DataType::Null) | (DataType::Null, ty) => Ok(ty.clone()),
        _ if a == b => Ok(a.clone()),
        _ if are_numbers || are_spans || is_time(a) && is_time(b) => {
            let terms = [a, b].map(|ty| Column::new("key", ty.clone()).term());
            functions::common_type(&terms.each_ref())
        }
        _ => Err(Error::query(format!(
            "{what} of type {a} cannot be matched with those of type {b}"
        ))),
    }
}

/// The same sets, in types in which one can be searched for the other.
pub(super) fn comparable(
    [a, b]: [&SortedSet; 2],
    what: &str,
    settings: &Settings,
) -> Result<[SortedSet; 2]> {
    if a.is_like(b) { Ok([a.clone(), b.clone()]) } else { of_one_type([a, b], what, settings) }
}

/// The same sets, in one type. Each value keeps its position.
pub(super) fn of_one_type(
    [a, b]: [&SortedSet; 2],
    what: &str,
    settings: &Settings,
) -> Result<[SortedSet; 2]> {
    let ty = match (a.is_empty(), b.is_empty()) {
        (_, true) => a.ty().clone(),
        (true, false) => b.ty().clone(),
        _ => match common_type(a.ty(), b.ty(), what)? {
            // Only signed and unsigned integers meet there.
            DataType::HugeInt if [a, b].iter().all(|it| !is_negative(&it.vector().get(0))) => {
                DataType::Integer(Scalar::U64)
            }
            ty if !SortedSet::can_hold(&ty) => number_type(&ty).unwrap_or(ty),
            ty => ty,
        },
    };
    let converted = |set: &SortedSet| {
        if *set.ty() == ty {
            return Ok(set.clone());
        }
        let made = SortedSet::rank(&cast(set.vector(), &ty, settings)?, settings)?.set;
        let why = || format!("some {what} of type {} would become equal as {ty}", set.ty());
        if made.len() == set.len() { Ok(made) } else { Err(Error::query(why())) }
    };
    Ok([converted(a)?, converted(b)?])
}

fn is_negative(value: &Value) -> bool {
    value.as_integer().is_some_and(|integer| integer < 0)
}

/// One of the values, for a message.
pub(super) fn quoted(values: &Vector, at: usize) -> String {
    let text = spelter_table::shown::shortened(&super::show::cell(values, at), 60);
    if *values.ty() == DataType::String { format!("'{text}'") } else { text }
}
