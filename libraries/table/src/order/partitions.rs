//! A transducer's input as *stretches* of whole partitions, in the order of their keys.
//!
//! Many rows are only dealt by the first bits of their keys. The thread that takes a stretch then
//! sorts it in its cache, unless it finds it in order, as it does if the rows came in order of time.

use std::ops::Range;
use std::sync::Arc;

use spelter::{Column, Settings};

use super::arrangement::{Arrangement, order};
use super::keys::{Key, Keys};
use super::numbers::positions;
use crate::plan::SortKey;
use crate::series::Series;
use crate::storage::{Batch, Deal, Job, Vector};
use crate::{Class, Result};

/// About the most rows of a stretch, unless one partition has more.
const STRETCH_ROWS: usize = 1 << 18;
/// Each thread should get this many stretches, so that uneven ones balance out.
const TURNS: usize = 8;
/// Keys of up to this many bits get a bucket each. Others are dealt by fewer, as they need a sort.
const WHOLE_KEY_BITS: u32 = 13;
const LEADING_BITS: u32 = 10;

/// Which columns of a batch are what. One may be several things.
pub struct Roles {
    pub keys: Vec<usize>,
    pub order: Vec<(usize, SortKey)>,
    pub args: Vec<usize>,
}

pub struct Stretch {
    batch: Batch,
    roles: Arc<Roles>,
    state: State,
}

/// What is known of a stretch's rows, with the bounds of its partitions.
enum State {
    Mixed,
    /// The rows of each partition are together.
    Parted(Vec<i32>),
    InOrder(Vec<i32>),
}

pub struct Partitions {
    /// A row for each partition.
    pub keys: Batch,
    /// The arguments, which may not be gathered yet.
    pub rows: Batch,
    /// Of `i32`. Partition `k` is the rows `bounds[k]..bounds[k + 1]`.
    pub bounds: Column<'static>,
}

impl Roles {
    fn major_keys(&self, batch: &Batch) -> Vec<Key> {
        self.keys.iter().map(|&at| Key::major(batch.columns[at].clone())).collect()
    }

    fn all_keys(&self, batch: &Batch) -> Vec<Key> {
        let mut keys = self.major_keys(batch);
        keys.extend(self.order.iter().map(|(at, key)| {
            Key::minor(batch.columns[*at].clone(), key.descending, key.nulls_first)
        }));
        keys
    }

    fn sorted(&self, batch: Batch, settings: &Settings) -> Result<Batch> {
        let order = order(&mut Keys::new(self.all_keys(&batch), batch.len, settings)?)?;
        Ok(order.map(|order| batch.take(&positions(&order))).unwrap_or(batch))
    }

    /// The batch in order, and the bounds of its partitions. With no keys there is always one.
    fn arranged(&self, batch: &Batch, settings: &Settings) -> Result<(Batch, Vec<i32>)> {
        let (keys, rows) = (self.all_keys(batch), batch.len);
        let arrangement = Arrangement::new(keys, rows, settings)?;
        let mut bounds = vec![0];
        if !self.keys.is_empty() {
            let starts = arrangement.starts_group().selection(rows, settings)?;
            bounds = starts.column().as_slice().expect("a selection is of i32").to_vec();
        }
        bounds.push(rows as i32);
        let sorted = batch.columns.iter().map(|column| arrangement.sorted(column));
        Ok((Batch::new(rows, sorted.collect()), bounds))
    }
}

/// There are none only if there are keys and no rows. A stretch has `least_rows`, or is the last.
pub fn stretches(
    mut batch: Batch,
    mut roles: Roles,
    least_rows: usize,
    settings: &Settings,
) -> Result<Vec<Stretch>> {
    if batch.is_empty() {
        let stretch = Stretch { batch, roles: Arc::new(roles), state: State::InOrder(vec![0, 0]) };
        return Ok(stretch.roles.keys.is_empty().then_some(stretch).into_iter().collect());
    }
    let is_met =
        |(at, key): &mut (usize, SortKey)| batch.columns[*at].facts.is_sorted && !key.descending;
    while roles.order.pop_if(is_met).is_some() {}
    for &at in &roles.keys {
        if batch.columns[at].ty.class() == Class::Bytes {
            batch.columns[at] = batch.columns[at].encoded(settings)?;
        }
    }
    let wanted = (batch.len / (TURNS * settings.threads.max(1))).clamp(least_rows, STRETCH_ROWS);
    let roles = Arc::new(roles);
    if let Some(Dealt { batch, bounds, are_partitions }) = dealt(&batch, &roles, settings)? {
        let stretch = |buckets: Range<usize>| {
            let (start, end) = (bounds[buckets.start], bounds[buckets.end]);
            let own = bounds[buckets.start..=buckets.end].chunk_by(usize::eq);
            let own = own.map(|equal| (equal[0] - start) as i32);
            let state = if are_partitions { State::Parted(own.collect()) } else { State::Mixed };
            Stretch { batch: batch.slice(start, end - start), roles: roles.clone(), state }
        };
        let all = spans(bounds.len() - 1, |at| bounds[at], wanted).map(stretch);
        return Ok(all.filter(|stretch| !stretch.batch.is_empty()).collect());
    }
    let (batch, bounds) = roles.arranged(&batch, settings)?;
    let stretch = |partitions: Range<usize>| {
        let (start, end) = (bounds[partitions.start], bounds[partitions.end]);
        let own = bounds[partitions.start..=partitions.end].iter().map(|bound| bound - start);
        let batch = batch.slice(start as usize, (end - start) as usize);
        Stretch { batch, roles: roles.clone(), state: State::InOrder(own.collect()) }
    };
    Ok(spans(bounds.len() - 1, |at| bounds[at] as usize, wanted).map(stretch).collect())
}

/// Cuts `count` runs of rows into spans, each of which ends once it has the `wanted` rows.
fn spans(
    count: usize,
    bound: impl Fn(usize) -> usize,
    wanted: usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut first = 0;
    (1..=count).filter_map(move |past| {
        let is_full = past == count || bound(past) - bound(first) >= wanted;
        is_full.then(|| std::mem::replace(&mut first, past)..past)
    })
}

struct Dealt {
    batch: Batch,
    /// Those of the buckets.
    bounds: Vec<usize>,
    /// Whether each bucket is one partition, or empty.
    are_partitions: bool,
}

/// The rows by bucket, unless the rows are few or mostly in one bucket.
fn dealt(batch: &Batch, roles: &Roles, settings: &Settings) -> Result<Option<Dealt>> {
    if batch.len < STRETCH_ROWS {
        return Ok(None);
    }
    let mut keys = Keys::new(roles.major_keys(batch), batch.len, settings)?;
    let bits = match keys.read(WHOLE_KEY_BITS + 1)? {
        0 => return Ok(None),
        bits @ ..=WHOLE_KEY_BITS => bits,
        _ => LEADING_BITS,
    };
    let buckets = series!("u16(word(i))", word = keys.next_word(bits)?.values);
    let buckets = buckets.stored(batch.len, settings)?;
    let deal = Deal::new(buckets.column().as_slice().expect("they are u16"), 1 << bits, settings)?;
    let largest = deal.bounds.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
    if 2 * largest * settings.threads > 3 * batch.len {
        return Ok(None);
    }
    Ok(Some(Dealt {
        batch: deal.moved(batch)?,
        bounds: deal.bounds,
        are_partitions: keys.are_spent(),
    }))
}

impl Stretch {
    pub fn partitions(self, settings: &Settings) -> Result<Partitions> {
        let Stretch { batch, roles, state } = self;
        let (batch, bounds) = match state {
            State::InOrder(bounds) => (batch, bounds),
            State::Parted(bounds) => (roles.sorted(batch, settings)?, bounds),
            State::Mixed => roles.arranged(&batch, settings)?,
        };
        let (count, bounds) = (bounds.len() - 1, Column::from(bounds));
        let firsts = Vector { len: count, ..positions(&Series::from(bounds.clone())) };
        let key = |&at: &usize| Arc::new(batch.columns[at].take(&firsts)).flat(settings);
        let keys = Batch::new(count, roles.keys.iter().map(key).collect::<Result<_>>()?);
        let args = roles.args.iter().map(|&at| batch.columns[at].clone());
        Ok(Partitions { keys, rows: Batch::new(batch.len, args.collect()), bounds })
    }
}

impl Partitions {
    /// Those of all the stretches, end to end, unless there is none.
    pub fn of_all(stretches: Vec<Stretch>, settings: &Settings) -> Result<Option<Partitions>> {
        let (rows, mut own) = (stretches.iter().map(|it| it.batch.len).sum(), settings.clone());
        own.threads = (settings.threads / stretches.len().max(1)).max(1);
        let (mut keys, mut args, mut all) = (Vec::new(), Vec::new(), vec![0]);
        for partitions in Job::new(settings).map(rows, stretches, |it| it.partitions(&own))? {
            let (partitions, before) = (partitions?, all[all.len() - 1]);
            let bounds: &[i32] = partitions.bounds.as_slice().expect("bounds are i32");
            all.extend(bounds[1..].iter().map(|bound| before + bound));
            keys.push(partitions.keys);
            args.push(partitions.rows);
        }
        if keys.is_empty() {
            return Ok(None);
        }
        let [keys, rows] = [keys, args].map(|parts| Batch::concatenate(&parts, settings));
        Ok(Some(Partitions { keys: keys?, rows: rows?, bounds: all.into() }))
    }
}

/// Whether a sort would move no row. Each key is a vector, and whether it descends.
pub fn is_in_order(keys: Vec<(Arc<Vector>, bool)>, settings: &Settings) -> Result<bool> {
    let rows = keys[0].0.len;
    let keys = keys.into_iter().map(|(vector, descending)| Key::minor(vector, descending, false));
    match order(&mut Keys::new(keys.collect(), rows, settings)?)? {
        Some(order) => series!("order(i) == i", order).holds(rows, settings),
        None => Ok(true),
    }
}
