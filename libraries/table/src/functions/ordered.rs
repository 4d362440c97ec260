//! Aggregates that need a whole group at once: quantiles, modes, joined strings and lists.

use std::cmp::Ordering;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ListArray;
use arrow_buffer::OffsetBuffer;
use rustc_hash::FxHashMap;
use spelter::Settings;

use super::aggregates::{Aggregate, Folder, entry};
use super::casts::{cast, coerce};
use super::coercion::is_whole;
use super::new_strings::make_room;
use super::signature::Call;
use super::signature::Takes::{Any, Double, Text};
use crate::plan::{Monoid, Ordered, Quantile, SortKey, between};
use crate::storage::{Batch, Item, Vector};
use crate::term::Term;
use crate::{Class, DataType, Error, Field, Result, Value};

pub(super) const AGGREGATES: &[Aggregate] = &[
    entry("median", &[Any], |x, folder| {
        let is_between = matches!(x[0].ty().class(), Class::Integer | Class::Float(_));
        summarised(quantile(0.5, is_between), &x[0], x, folder)
    }),
    entry("quantile_cont", &[Any, Double], |x, folder| {
        summarised(quantile(fraction(x, 1)?, true), &x[0], x, folder)
    }),
    entry("quantile_disc quantile approx_quantile", &[Any, Double], |x, folder| {
        summarised(quantile(fraction(x, 1)?, false), &x[0], x, folder)
    }),
    entry("percentile_cont percentile_disc", &[Double], |x, folder| {
        let key = within_group(x, folder)?;
        let fraction = if key.descending { -fraction(x, 0)? } else { fraction(x, 0)? };
        summarised(quantile(fraction, x.name.ends_with("cont")), &key.term, x, folder)
    }),
    entry("mode", &[Any], |x, folder| {
        let term =
            x.first().cloned().map_or_else(|| within_group(x, folder).map(|key| key.term), Ok)?;
        summarised(Summary::Mode, &term, x, folder)
    })
    .optional(1),
    entry("mad", &[Double], |x, folder| {
        Ok(add(folder, "mad".into(), x, DataType::F64, |args, bounds| {
            let medians = quantile(0.5, true).of_groups::<Real>(&args[0], bounds);
            let mut distances = Vec::with_capacity(args[0].len());
            for (rows, median) in groups(bounds).zip(&medians) {
                distances.extend(rows.map(|row| match (args[0].item(row), median) {
                    (Item::Float(it), Value::Float(median)) => Value::Float((it - median).abs()),
                    _ => Value::Null,
                }));
            }
            let distances = Vector::from_values(DataType::F64, &distances);
            let bounds: Vec<usize> = bounds.iter().map(|bound| bound - bounds[0]).collect();
            let medians = quantile(0.5, true).of_groups::<Real>(&distances, &bounds);
            Ok(Vector::from_values(DataType::F64, &medians))
        }))
    }),
    entry("string_agg group_concat listagg", &[Any, Text], string_agg).optional(1),
    entry("list array_agg", &[Any], |x, folder| Ok(list(&x[0], folder))),
];

fn add(
    folder: &mut Folder,
    name: String,
    args: &[Term],
    ty: DataType,
    body: impl Fn(&[Vector], &[usize]) -> Result<Vector> + Send + Sync + 'static,
) -> Term {
    folder.fold(Monoid::Ordered(Ordered::new(name, body), folder.modifiers.order.clone()), args, ty)
}

fn groups(bounds: &[usize]) -> impl Iterator<Item = Range<usize>> {
    bounds.windows(2).map(|ends| ends[0]..ends[1])
}

/// The first argument, at the row that `pick` finds in each group.
fn picked(
    folder: &mut Folder,
    name: &str,
    args: &[Term],
    pick: impl Fn(&[Vector], Range<usize>) -> Option<usize> + Send + Sync + 'static,
) -> Term {
    add(folder, name.to_owned(), args, args[0].ty().clone(), move |args, bounds| {
        let position =
            |rows| pick(args, rows).map_or(Value::Null, |row| Value::Integer(row as i128));
        let positions: Vec<Value> = groups(bounds).map(position).collect();
        Ok(Arc::new(args[0].clone()).take(&Vector::from_values(DataType::I64, &positions)))
    })
}

pub(super) fn at_end(is_last: bool, term: &Term, folder: &mut Folder) -> Term {
    let (name, args) = (if is_last { "last" } else { "first" }, std::slice::from_ref(term));
    picked(
        folder,
        name,
        args,
        move |_, mut rows| if is_last { rows.next_back() } else { rows.next() },
    )
}

pub(super) fn at_extreme(is_greatest: bool, args: &[Term], folder: &mut Folder) -> Term {
    picked(folder, if is_greatest { "arg_max" } else { "arg_min" }, args, move |args, rows| {
        let is_whole = |row: &usize| args.iter().all(|arg| !matches!(arg.item(*row), Item::Null));
        let keyed = rows.filter(is_whole).map(|row| (args[1].item(row), row));
        let best = keyed.min_by(|a, b| if is_greatest { order(b.0, a.0) } else { order(a.0, b.0) });
        Some(best?.1)
    })
}

fn order(a: Item, b: Item) -> Ordering {
    match (a, b) {
        (Item::Bytes(a), Item::Bytes(b)) => a.cmp(b),
        _ => Value::from(a).order(&b.into()),
    }
}

#[derive(Clone, Copy, Debug)]
enum Summary {
    Quantile(Quantile),
    /// The first of the most frequent.
    Mode,
}

fn quantile(fraction: f64, is_continuous: bool) -> Summary {
    Summary::Quantile(Quantile { fraction, is_continuous })
}

fn fraction(x: &Call, at: usize) -> Result<f64> {
    match x.constant(at, "fraction")? {
        Value::Float(fraction) if fraction.abs() <= 1.0 => Ok(*fraction),
        _ => Err(Error::query(format!("the fraction of `{}` has to be from 0 to 1", x.name))),
    }
}

fn within_group(x: &Call, folder: &Folder) -> Result<SortKey> {
    match &folder.modifiers.order[..] {
        [key] => Ok(key.clone()),
        _ => Err(Error::query(format!("`{}` needs WITHIN GROUP (ORDER BY one value)", x.name))),
    }
}

fn summarised(summary: Summary, term: &Term, x: &Call, folder: &mut Folder) -> Result<Term> {
    let quantile = if let Summary::Quantile(it) = summary { Some(it) } else { None };
    if quantile.is_some() {
        folder.modifiers.order.clear();
    }
    let ty = match (quantile.is_some_and(|it| it.is_continuous), term.ty()) {
        (_, DataType::Other(_) | DataType::Tensor(_)) => return Err(x.mismatch()),
        (true, DataType::Bool | DataType::String | DataType::Binary) => {
            return Err(x.mismatch());
        }
        (true, DataType::Date) => DataType::TIMESTAMP,
        (true, DataType::Interval) => DataType::Duration(crate::TimeUnit::Microsecond),
        (true, ty) if is_whole(ty) || *ty == DataType::Null => DataType::F64,
        (_, ty) => ty.clone(),
    };
    let is_narrow = crate::bounds::contains(DataType::I64.bounds(), ty.bounds());
    let name = format!("{} {summary:?} of {ty}", x.name);
    let (args, own) = ([coerce(term, &ty)?], ty.clone());
    let ordered = Ordered::new(name, move |args, bounds| {
        let values = match ty.class() {
            Class::Integer if is_narrow => summary.of_groups::<i64>(&args[0], bounds),
            Class::Integer => summary.of_groups::<i128>(&args[0], bounds),
            Class::Float(_) => summary.of_groups::<Real>(&args[0], bounds),
            Class::Bool => summary.of_groups::<bool>(&args[0], bounds),
            _ => summary.of_groups::<&[u8]>(&args[0], bounds),
        };
        Ok(Vector::from_values(ty.clone(), &values))
    });
    let monoid = Monoid::Ordered(Ordered { quantile, ..ordered }, folder.modifiers.order.clone());
    let result = folder.fold(monoid, &args, own);
    if *term.ty() == DataType::Interval { coerce(&result, term.ty()) } else { Ok(result) }
}

impl Summary {
    fn of_groups<'a, K: Key<'a>>(self, vector: &'a Vector, bounds: &[usize]) -> Vec<Value> {
        let (mut keys, mut counts) = (Vec::new(), FxHashMap::default());
        let summarise = |rows: Range<usize>| {
            keys.clear();
            keys.extend(rows.filter_map(|row| K::of(vector.item(row))));
            if keys.is_empty() { Value::Null } else { self.of(&mut keys, &mut counts) }
        };
        groups(bounds).map(summarise).collect()
    }

    fn of<'a, K: Key<'a>>(self, keys: &mut [K], counts: &mut FxHashMap<K, usize>) -> Value {
        match self {
            Summary::Quantile(quantile) => {
                let (at, part) = quantile.place(keys.len());
                let (_, low, above) = keys.select_nth_unstable(at);
                let high = (part > 0.0).then(|| above.iter().min()).flatten();
                high.map_or(low.value(), |high| between(low.value(), high.value(), part))
            }
            Summary::Mode => {
                counts.clear();
                counts.shrink_to(keys.len());
                keys.iter().for_each(|key| *counts.entry(*key).or_default() += 1);
                let most = counts.values().max();
                keys.iter()
                    .find(|key| counts.get(key) == most)
                    .map_or(Value::Null, |key| key.value())
            }
        }
    }
}

/// A value that is not null, in the form that is quickest to select among.
trait Key<'a>: Copy + Ord + Hash {
    fn of(item: Item<'a>) -> Option<Self>;
    fn value(self) -> Value;
}

/// The bits of a double, changed so that they are in SQL's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Real(i64);

impl Real {
    fn new(float: f64) -> Real {
        Real(reflected(if float.is_nan() { f64::NAN } else { float + 0.0 }.to_bits() as i64))
    }
}

fn reflected(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

macro_rules! keys {
    ($($key:ty: $variant:ident, |$it:ident| $from:expr, $to:expr;)*) => {$(
        impl<'a> Key<'a> for $key {
            #[inline]
            fn of(item: Item<'a>) -> Option<Self> {
                if let Item::$variant($it) = item { Some($from) } else { None }
            }

            fn value(self) -> Value {
                let $it = self;
                Value::$variant($to)
            }
        }
    )*};
}

keys! {
    bool: Bool, |it| it, it;
    i64: Integer, |it| it as i64, it.into();
    i128: Integer, |it| it, it;
    &'a [u8]: Bytes, |it| it, it.into();
    Real: Float, |it| Real::new(it), f64::from_bits(reflected(it.0) as u64);
}

fn string_agg(x: &Call, folder: &mut Folder) -> Result<Term> {
    let separator = match x.len() {
        1 => Some(",".to_owned()),
        _ => x.constant(1, "separator")?.as_text().map(str::to_owned),
    };
    let shown = separator.as_ref().map_or("NULL".to_owned(), |it| format!("{it:?}"));
    let name = format!("string_agg {shown}");
    let args = [cast(x[0].clone(), &DataType::String)?];
    Ok(add(folder, name, &args, DataType::String, move |args, bounds| {
        let mut out = Vec::new();
        let join = |rows: Range<usize>| {
            let mut parts = rows.filter_map(|row| <&[u8]>::of(args[0].item(row)));
            let Some((first, separator)) = parts.next().zip(separator.as_ref()) else {
                return Ok(Value::Null);
            };
            out.clear();
            out.extend_from_slice(first);
            for part in parts {
                make_room(&mut out, separator.len() + part.len())?.extend(separator.bytes());
                out.extend_from_slice(part);
            }
            Ok(Value::Bytes(out[..].into()))
        };
        let joined: Vec<Value> = groups(bounds).map(join).collect::<Result<_>>()?;
        Ok(Vector::from_values(DataType::String, &joined))
    }))
}

/// It keeps nulls. That of no rows is null.
fn list(term: &Term, folder: &mut Folder) -> Term {
    let field = Field { name: "item".into(), ty: term.ty().clone() };
    let item = Arc::new(arrow_schema::Field::new_list_field(field.ty.to_arrow(), true));
    let ty = DataType::from_arrow(&arrow_schema::DataType::List(item.clone()));
    add(
        folder,
        format!("list of {}", field.ty),
        std::slice::from_ref(term),
        ty,
        move |args, bounds| {
            let too_many = |_| Error::fault("the lists of one column may have at most 2^31 items");
            let offsets: Result<Vec<i32>, _> =
                bounds.iter().map(|end| i32::try_from(*end)).collect();
            let offsets = OffsetBuffer::new(offsets.map_err(too_many)?.into());
            let batch = Batch::new(args[0].len(), vec![Arc::new(args[0].clone())]);
            let mut alone = Settings::default();
            alone.threads = 1;
            let items = batch.to_arrow(std::slice::from_ref(&field), &alone)?.column(0).clone();
            let valid = groups(bounds).map(|rows| !rows.is_empty()).collect();
            Vector::from_arrow(&ListArray::try_new(item.clone(), offsets, items, Some(valid))?)
        },
    )
}
