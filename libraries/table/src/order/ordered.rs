//! Folds that are functions of all their rows at once, such as `median` and `string_agg`: the rows
//! of each group are put side by side, in order, and the function is called on stretches of groups.

use std::sync::Arc;

use spelter::{Scalar, Settings};

use super::Input;
use super::arrangement::{Arrangement, order};
use super::folds::{earlier_twins, guarded_args};
use super::frames::Frames;
use super::keys::{Key, Keys};
use super::numbers::{Numbers, positions, take, validity};
use super::quantiles;
use super::runs::Runs;
use super::window::Window;
use crate::Result;
use crate::plan::{Fold, Monoid, Ordered, SortKey};
use crate::series::Series;
use crate::storage::{Batch, Job, Vector};
use crate::term::{Column, Term};

/// About how many rows one call gets.
const CALL_ROWS: usize = 32 << 10;
/// Frames overlap, so their rows are laid out only about this many at a time.
const SPREAD_ROWS: usize = 1 << 20;
/// A quantile is searched for if that many rows would be laid out for each.
const WIDE_FRAME: usize = 4;

/// The keys of each group, and its folds, which are all ordered in one way.
pub fn group(
    batch: &Batch,
    columns: &[Column],
    keys: &[(Column, Term)],
    folds: &[(Column, Fold)],
    settings: &Settings,
) -> Result<Batch> {
    let (input, rows) = (Input { batch, columns, settings }, batch.len);
    let function = |fold: &Fold| match fold.monoid.clone() {
        Monoid::Ordered(function, order) => (function, order),
        _ => unreachable!("the optimizer keeps ordered folds apart from the others"),
    };
    let keys: Vec<_> = keys.iter().map(|(_, key)| input.vector(key)).collect::<Result<_>>()?;
    let mut by: Vec<Key> = keys.iter().cloned().map(Key::major).collect();
    if let Some((_, fold)) = folds.first() {
        by.extend(input.minor_keys(&function(fold).1)?);
    }
    let arrangement = Arrangement::new(by, rows, settings)?;
    let groups = match keys.is_empty() {
        true => Runs::one(rows),
        false => Runs::new(&arrangement.starts_group(), rows, settings)?,
    };
    let firsts = Vector { len: groups.count, ..positions(&groups.bounds) };
    let mut results: Vec<_> =
        keys.iter().map(|it| Arc::new(arrangement.sorted(it).take(&firsts))).collect();
    for (column, fold) in folds {
        results.push(if groups.count == 0 {
            Arc::new(Vector::from_values(column.ty.clone(), &[]))
        } else {
            let vectors = Arguments::of(input, fold)?.map(|it| arrangement.sorted(it));
            vectors.fold(&function(fold).0, &groups, settings)?
        });
    }
    Ok(Batch::new(groups.count, results))
}

/// The fold of each row's frame. Neighbours that have one frame share its result.
pub fn over_frames(
    window: &Window,
    frames: &Frames,
    fold: &Fold,
    function: &Ordered,
    own_order: &[SortKey],
) -> Result<Arc<Vector>> {
    let (Window { rows, settings, input, .. }, Frames { from, to, .. }) = (window, frames);
    let (arguments, own_keys) = (Arguments::of(*input, fold)?, input.minor_keys(own_order)?);
    let changes = series!("i == 0L || from(i) != from(i - 1L) | to(i) != to(i - 1L)", from, to);
    let Runs { id, bounds: leaders, count, .. } = Runs::new(&changes, *rows, settings)?;
    let before = series!("width(leaders(i))", width = frames.width(), leaders);
    let before = before.totals(Scalar::I64, count, settings)?;
    if let Some(quantile) = function.quantile.filter(|_| !fold.distinct)
        && before.count_at(count) > WIDE_FRAME * rows
    {
        let Arguments { values, filter, .. } = arguments.map(|it| window.arrangement.sorted(it));
        let filter =
            filter.map(|it| Numbers::read(&it, settings).map(|it| it.truth())).transpose()?;
        let valid = validity(&*values[0].flat(settings)?, settings)?;
        let live = Some(series!("filter_passes(i) & valid(i)", filter_passes = filter, valid));
        let sorted = quantiles::of_frames(window, frames, quantile, &values[0], &live)?;
        return Ok(take(&sorted, &window.unsorted(&series!("i"), Scalar::I32)?));
    }
    let (mut results, mut first) = (Vec::new(), 0);
    while first < count {
        let past = Runs::stretch(&before, first, SPREAD_ROWS);
        let text =
            "let spread = for(rangeiter(first, past, 1L), {appender[i32], appender[i32]}, |b, n, k|
                for(rangeiter(from(leaders(k)), to(leaders(k)), 1L), b, |c, m, i|
                    {merge(c.$0, i32(n)), merge(c.$1, i32(order(i)))}));
            {result(spread.$0), result(spread.$1),
                map(rangeiter(first, past + 1L, 1L), |k| before(k) - before(first))}";
        let spread =
            code!(text, first, past, from, to, leaders, before, order = window.arrangement.order());
        let [ids, mut members, bounds] = spread.fields(settings)?;
        if !own_keys.is_empty() {
            let mut by = vec![Key::major(Arc::new(positions(&ids)))];
            by.extend(own_keys.iter().map(|key| key.of(take(&key.vector, &members))));
            if let Some(places) = order(&mut Keys::new(by, ids.len(), settings)?)? {
                members = members.gathered(&places, settings)?;
            }
        }
        let spread = arguments.map(|vector| take(vector, &members));
        let folds = spread.fold(function, &Runs::numbered(ids, bounds), settings)?;
        results.push(Batch::new(past - first, vec![folds]));
        first = past;
    }
    let results = Batch::concatenate(&results, settings)?;
    Ok(take(&results.columns[0], &window.unsorted(&id, Scalar::I32)?))
}

struct Arguments {
    values: Vec<Arc<Vector>>,
    filter: Option<Arc<Vector>>,
    distinct: bool,
}

impl Arguments {
    fn of(input: Input, fold: &Fold) -> Result<Arguments> {
        Ok(Arguments {
            values: guarded_args(fold)
                .iter()
                .map(|arg| input.vector(arg))
                .collect::<Result<_>>()?,
            filter: fold.filter.as_ref().map(|filter| input.vector(filter)).transpose()?,
            distinct: fold.distinct,
        })
    }

    fn map(&self, change: impl Fn(&Arc<Vector>) -> Arc<Vector>) -> Arguments {
        let values = self.values.iter().map(&change).collect();
        Arguments { values, filter: self.filter.as_ref().map(change), distinct: self.distinct }
    }

    /// There is one group or more, and the rows are in their order.
    fn fold(self, function: &Ordered, groups: &Runs, settings: &Settings) -> Result<Arc<Vector>> {
        let (rows, bounds) = (groups.bounds.count_at(groups.count), &groups.bounds);
        let filter = self.filter.map(|filter| Numbers::read(&filter, settings)).transpose()?;
        let mut live = filter.map(|filter| filter.truth());
        if self.distinct {
            let earlier = earlier_twins(self.values.clone(), &live, rows, settings)?;
            live = Some(series!(
                "live(i) & earlier(i) < start(i)",
                live,
                earlier,
                start = groups.start
            ));
        }
        let all = Batch::new(rows, self.values);
        let Some(live) = live else { return call(function, &all, bounds, settings) };
        let bounds = live.totals(Scalar::I32, rows, settings)?.gathered(bounds, settings)?;
        call(function, &all.take(&positions(&live.selection(rows, settings)?)), &bounds, settings)
    }
}

fn call(
    function: &Ordered,
    args: &Batch,
    bounds: &Series,
    settings: &Settings,
) -> Result<Arc<Vector>> {
    let (mut stretches, mut first) = (Vec::new(), 0);
    while first + 1 < bounds.len() {
        let past = Runs::stretch(bounds, first, CALL_ROWS);
        stretches.push(std::mem::replace(&mut first, past)..past);
    }
    let results = Job::new(settings).map(args.len, stretches, |groups| {
        let start = bounds.count_at(groups.start);
        let ends: Vec<_> =
            (groups.start..=groups.end).map(|it| bounds.count_at(it) - start).collect();
        let args = args.slice(start, ends[groups.len()]).columns;
        let read =
            |arg: Arc<Vector>| if function.takes_codes { Ok(arg) } else { arg.flat(settings) };
        let args = args.into_iter().map(|arg| read(arg).map(Arc::unwrap_or_clone));
        let folds = (function.body)(&args.collect::<Result<Vec<_>>>()?, &ends, settings)?;
        Ok(Batch::new(groups.len(), vec![Arc::new(folds)]))
    })?;
    let results: Vec<Batch> = results.into_iter().collect::<Result<_>>()?;
    Ok(Batch::concatenate(&results, settings)?.columns.remove(0))
}
