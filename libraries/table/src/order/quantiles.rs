//! Quantiles of wide frames, in time that grows with the logarithm of the partition.
//!
//! Each value becomes its rank in its partition. The ranks are parted by one bit after another, the
//! highest first and stably, so a frame's ranks stay side by side. Each frame follows the side that
//! has the rank it wants. This is a wavelet matrix, of which only one level is held at a time.

use std::sync::Arc;

use spelter::{Scalar, Settings};

use super::arrangement::Arrangement;
use super::computed;
use super::frames::Frames;
use super::keys::{Key, bits_for};
use super::numbers::{Numbers, take, vector};
use super::window::Window;
use crate::plan::Quantile;
use crate::series::Series;
use crate::storage::Vector;
use crate::{DataType, Result};

/// The `values`, and the places that are `live`, are in the window's order. So is the result.
pub fn of_frames(
    window: &Window,
    Frames { from, to, .. }: &Frames,
    quantile: Quantile,
    values: &Arc<Vector>,
    live: &Option<Series>,
) -> Result<Arc<Vector>> {
    let (rows, settings, start) = (window.rows, window.settings, &window.partitions.start);
    let stored = |ty, series: Series| Ok(Arc::new(vector(ty, &series.stored(rows, settings)?)));
    let idle_last: Result<_> =
        stored(DataType::I64, series!("2L * start(i) + i64(!live(i))", start, live));
    let keys = vec![Key::major(idle_last?), Key::minor(values.clone(), false, false)];
    let by_value = Arrangement::new(keys, rows, settings)?;
    let ranks = by_value.unsorted(&series!("i - start(i)", start), Scalar::I32, settings)?;

    let lives = series!("live(i)", live).totals(Scalar::I32, rows, settings)?;
    let counts = stored(DataType::I64, series!("lives(to(i)) - lives(from(i))", lives, from, to))?;
    let mut searches = Vec::new();
    for is_upper in [false, true].into_iter().take(1 + usize::from(quantile.is_continuous)) {
        let skipped =
            computed([counts.clone()], |[count]| quantile.place_term(count, is_upper), settings)?;
        let text = "{map(rangeiter(0L, rows, 1L), |i| i32(from(i))), map(rangeiter(0L, rows, 1L), |i| i32(to(i))),
            map(rangeiter(0L, rows, 1L), |i| i32(skipped(i))), map(rangeiter(0L, rows, 1L), |i| 0)}";
        let skipped = Numbers::read(&skipped, settings)?.values;
        searches.push(code!(text, rows, from, to, skipped).fields(settings)?);
    }
    let mut found = Vec::new();
    for [.., rank] in descend(ranks, searches, settings)? {
        let text = "i32(order(min(start(i) + rank(i), rows - 1L)))";
        let places = series!(text, order = by_value.order(), start, rank, rows);
        found.push(take(values, &places.stored(rows, settings)?));
    }
    let inputs = [counts, found[0].clone(), found[found.len() - 1].clone()];
    computed(inputs, |inputs| quantile.value_term(inputs), settings)
}

/// For each frame: its ends, how many of its least ranks to skip, and the bits found so far.
type Search = [Series; 4];

fn descend(
    mut ranks: Series,
    mut searches: Vec<Search>,
    settings: &Settings,
) -> Result<Vec<Search>> {
    let rows = ranks.len();
    let greatest = ranks.extremes(&None, rows, settings)?.map_or(0, |(_, most)| most as u64);
    for bit in (0..bits_for(greatest)).rev().map(|place| 1i64 << place) {
        let zeros =
            series!("(ranks(i) & bit) == 0L", ranks, bit).totals(Scalar::I32, rows, settings)?;
        let all_zeros = zeros.count_at(rows);
        for search in &mut searches {
            let text = "let next = for(rangeiter(0L, rows, 1L),
                    {appender[i32], appender[i32], appender[i32], appender[i32]}, |b, n, i|
                    let first = zeros(from(i)); let past = zeros(to(i));
                    let is_high = skipped(i) >= past - first;
                    {merge(b.$0, i32(select(is_high, all_zeros + from(i) - first, first))),
                     merge(b.$1, i32(select(is_high, all_zeros + to(i) - past, past))),
                     merge(b.$2, i32(skipped(i) - select(is_high, past - first, 0L))),
                     merge(b.$3, i32(rank(i) | select(is_high, bit, 0L)))});
                {result(next.$0), result(next.$1), result(next.$2), result(next.$3)}";
            let [from, to, skipped, rank] = &*search;
            *search = code!(text, rows, zeros, all_zeros, bit, from, to, skipped, rank)
                .fields(settings)?;
        }
        let text = "i32(select((ranks(i) & bit) == 0L, zeros(i), all_zeros + i - zeros(i)))";
        let parted = series!(text, ranks, bit, zeros, all_zeros).stored(rows, settings)?;
        // SAFETY: the zeros go in order to the first places, and the ones in order to the rest.
        ranks = unsafe { ranks.scattered(Scalar::I32, &parted, settings) }?;
    }
    Ok(searches)
}
