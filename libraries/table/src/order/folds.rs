//! SQL's folds over the frames of a window: which rows count, and what each monoid is on them.
//!
//! Counts and sums of integers are differences of running totals, which is exact. Floats are never
//! subtracted, so nothing outside a frame can spoil its sum.

use std::sync::Arc;

use spelter::{Scalar, Settings, Type};

use super::arrangement::Arrangement;
use super::frames::{Frames, Shape};
use super::keys::Key;
use super::numbers::{Numbers, buffer, vector};
use super::sliding::Combiner;
use super::window::Window;
use super::{computed, ordered};
use crate::plan::{Custom, Fold, Frame, Monoid, SortKey};
use crate::series::{Code, Series};
use crate::storage::{Flags, Layout, Vector};
use crate::term::Term;
use crate::{Class, DataType, Error, Result};

/// The fold's arguments, which do not fault in rows that its filter drops.
pub fn guarded_args(fold: &Fold) -> Vec<Term> {
    let guarded = |arg: &Term| match &fold.filter {
        Some(filter) if arg.may_fault() => {
            filter.clone().choose(arg.clone(), Term::null(arg.ty().clone()))
        }
        _ => arg.clone(),
    };
    fold.args.iter().map(guarded).collect()
}

/// For each place, the last live one before it that has the same `args`, or else -1.
pub fn earlier_twins(
    args: Vec<Arc<Vector>>,
    live: &Option<Series>,
    rows: usize,
    settings: &Settings,
) -> Result<Series> {
    let live = live.as_ref().map(|live| live.stored(rows, settings)).transpose()?;
    let live = live.map(|live| Arc::new(vector(DataType::Bool, &live)));
    let keys = live.into_iter().chain(args).map(Key::major).collect();
    Arrangement::new(keys, rows, settings)?.earlier_twins(settings)
}

fn all(tests: Vec<Series>) -> Option<Series> {
    tests.into_iter().reduce(|a, b| series!("a(i) & b(i)", a, b))
}

/// The ordered folds that only choose a row. Those are monoids, so wide frames cost them little.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    First,
    Last,
    /// The first with no null argument whose second argument is least, or else greatest.
    Extreme {
        is_max: bool,
    },
}

impl Choice {
    fn named(name: &str) -> Option<Choice> {
        match name {
            "first" => Some(Choice::First),
            "last" => Some(Choice::Last),
            "arg_min" | "arg_max" => Some(Choice::Extreme { is_max: name == "arg_max" }),
            _ => None,
        }
    }
}

/// One fold over the frames of a window.
struct Folding<'w, 'a> {
    window: &'w Window<'a>,
    frames: Frames,
    /// The places that count, unless all do.
    live: Option<Series>,
    /// See [`Combiner::over`].
    twins: Option<Series>,
}

impl Window<'_> {
    pub fn fold(&mut self, fold: &Fold, frame: &Frame, ty: &DataType) -> Result<Arc<Vector>> {
        let frames = self.frames(frame)?;
        if let Monoid::Ordered(function, order) = &fold.monoid {
            return match Choice::named(&function.name).filter(|_| !fold.distinct) {
                Some(choice) => self.choose(choice, fold, order, frames),
                None => ordered::over_frames(self, &frames, fold, function, order),
            };
        }
        if let (Monoid::Custom(_, field), Some((last, over, items))) =
            (&fold.monoid, &self.last_items)
            && share_items(fold, last)
            && over == frame
        {
            return items.field(self, *field, ty);
        }
        let (args, rows, settings) = (guarded_args(fold), self.rows, self.settings);
        let (mut tests, mut numbers) = (self.filter(fold)?, Vec::new());
        for arg in &args {
            if fold.monoid == Monoid::Count
                || matches!(arg.ty().class(), Class::Bytes | Class::Opaque)
            {
                tests.extend(self.valid(&self.input.vector(arg)?)?);
            } else {
                numbers.push(self.numbers(arg)?);
                tests.extend(numbers[numbers.len() - 1].valid.clone());
            }
        }
        let (mut live, mut twins) = (all(tests), None);
        if fold.distinct && !matches!(fold.monoid, Monoid::Min | Monoid::Max) {
            let sorted = args.iter().map(|arg| self.sorted(arg)).collect::<Result<_>>()?;
            let earlier = earlier_twins(sorted, &live, rows, settings)?;
            if frames.shape == Shape::Running {
                let text = "live(i) & earlier(i) < start(i)";
                live = Some(
                    series!(text, live, earlier, start = self.partitions.start)
                        .stored(rows, settings)?,
                );
            } else {
                twins = Some(earlier);
            }
        }
        let folding = Folding { window: self, frames, live, twins };
        let is_max = fold.monoid == Monoid::Max;
        match (&fold.monoid, &numbers[..]) {
            (Monoid::Count, _) => self.counts(ty, &folding.count()?, &None).map(Arc::new),
            (Monoid::Sum, [Numbers { float: Some(_), values, .. }]) => {
                let sums =
                    folding.by(&Combiner::sum(Scalar::F64), &series!("f64(values(i))", values))?;
                folding.output(ty, &sums, Scalar::F64)
            }
            (Monoid::Sum, [integers]) => folding.exact_sum(integers, ty),
            (Monoid::Min | Monoid::Max, [Numbers { high: None, values, float, .. }]) => {
                let extremes = folding.by(&Combiner::extreme(*float, is_max), values)?;
                let scalar = if *ty == DataType::Bool { Scalar::Bool } else { Scalar::I64 };
                folding.output(ty, &extremes, float.unwrap_or(scalar))
            }
            (Monoid::Min | Monoid::Max, _) => {
                let values = self.sorted(&args[0])?;
                folding.pick(&values, vec![Key::minor(values.clone(), is_max, false)], false)
            }
            (Monoid::Custom(custom, field), _) => {
                let items = folding.custom(custom, &numbers)?;
                let column = items.field(self, *field, ty);
                self.last_items = Some((fold.clone(), frame.clone(), items));
                column
            }
            (Monoid::Sum | Monoid::Ordered(..), _) => unreachable!("a sum is of one number"),
        }
    }

    fn choose(
        &mut self,
        choice: Choice,
        fold: &Fold,
        order: &[SortKey],
        frames: Frames,
    ) -> Result<Arc<Vector>> {
        let args = guarded_args(fold).into_iter().map(|arg| self.input.vector(&arg));
        let (args, mut keys) = (args.collect::<Result<Vec<_>>>()?, self.input.minor_keys(order)?);
        let mut tests = self.filter(fold)?;
        if let Choice::Extreme { is_max } = choice {
            keys.insert(0, Key::minor(args[1].clone(), is_max, false));
            args.iter().try_for_each(|arg| self.valid(arg).map(|valid| tests.extend(valid)))?;
        }
        let keys = keys.iter().map(|key| key.of(self.arrangement.sorted(&key.vector))).collect();
        let folding = Folding { window: self, frames, live: all(tests), twins: None };
        folding.pick(&self.arrangement.sorted(&args[0]), keys, choice == Choice::Last)
    }

    /// A test, if the fold has a filter.
    fn filter(&mut self, fold: &Fold) -> Result<Vec<Series>> {
        fold.filter.iter().map(|filter| Ok(self.numbers(filter)?.truth())).collect()
    }
}

impl Folding<'_, '_> {
    fn by(&self, combiner: &Combiner, values: &Series) -> Result<Series> {
        combiner.over(self.window, &self.frames, &combiner.items(values, &self.live), &self.twins)
    }

    /// The sum of each frame. Totals are kept as `scalar`, and it wraps as they do.
    fn sum(&self, values: &Series, scalar: Scalar) -> Result<Series> {
        let adder = Combiner::sum(Scalar::I64);
        let items = adder.items(values, &self.live);
        if let Some(twins) = &self.twins {
            let are_in_order = self.frames.only_advance(self.window.rows, self.window.settings)?;
            return if are_in_order {
                self.sum_once(&items, twins)
            } else {
                self.by(&adder, values)
            };
        }
        let before = items.totals(scalar, self.window.rows, self.window.settings)?;
        let Frames { from, to, .. } = &self.frames;
        Ok(series!("before(to(i)) - before(from(i))", before, from, to))
    }

    /// The sums without repeats, of frames that only advance. Each item then counts in a stretch of
    /// them: those that have reached it and passed its twin, but not passed it.
    fn sum_once(&self, items: &Series, twins: &Series) -> Result<Series> {
        let (Window { rows, settings, .. }, Frames { from, to, .. }) = (self.window, &self.frames);
        let edges_before = |edges: &Series| {
            let places = series!("{edges(i), 1L}", edges);
            places.tallied(*rows, rows + 1, settings)?.totals(Scalar::I32, rows + 1, settings)
        };
        let (begun, ended) = (edges_before(from)?, edges_before(to)?);
        let text = "let place = i >> 1L;
            let past = begun(place + 1L);
            let first = min(max(begun(twins(place) + 1L), ended(place + 1L)), past);
            select((i & 1L) == 0L, {first, items(place)}, {past, -items(place)})";
        let changes =
            series!(text, begun, ended, twins, items).tallied(2 * rows, rows + 1, settings)?;
        Ok(series!("sums(i + 1L)", sums = changes.totals(Scalar::I64, *rows, settings)?))
    }

    fn count(&self) -> Result<Series> {
        match (&self.live, &self.twins) {
            (None, None) => Ok(self.frames.width()),
            _ => self.sum(&series!("1L"), Scalar::I32),
        }
    }

    /// The frames in which some place counts, unless all are such.
    fn filled(&self) -> Result<Option<Series>> {
        if self.live.is_none() && !self.frames.may_be_empty {
            return Ok(None);
        }
        let with_repeats =
            Folding { frames: self.frames.clone(), live: self.live.clone(), twins: None, ..*self };
        Ok(Some(series!("count(i) > 0L", count = with_repeats.count()?)))
    }

    fn output(&self, ty: &DataType, values: &Series, scalar: Scalar) -> Result<Arc<Vector>> {
        self.window.output(ty, values, scalar, &self.filled()?).map(Arc::new)
    }

    fn exact_sum(&self, integers: &Numbers, ty: &DataType) -> Result<Arc<Vector>> {
        let Window { rows, settings, .. } = *self.window;
        let mut bounds = None;
        if integers.high.is_none() {
            let (least, greatest) = integers.extremes(settings)?.unwrap_or_default();
            let reach = |item: i64| item.checked_mul(rows as i64);
            bounds = reach(least.min(0)).zip(reach(greatest.max(0)));
        }
        let mut sums = match bounds {
            Some(_) => {
                let sums = self.sum(&integers.values, Scalar::I64)?;
                self.window.output(&DataType::HugeInt, &sums, Scalar::I64, &self.filled()?)?
            }
            None => self.wide_sum(&integers.wide())?,
        };
        sums.facts.bounds = bounds.map(|(least, greatest)| (least.into(), greatest.into()));
        let ((least, greatest), room) =
            (sums.facts.bounds.unwrap_or(sums.ty.bounds()), ty.bounds());
        if room.0 <= least && greatest <= room.1 {
            return Ok(Arc::new(Vector { ty: ty.clone(), ..sums }));
        }
        computed([Arc::new(sums)], |[sum]| sum.convert(ty.clone()), settings)
    }

    /// Each 32 bits are summed apart, where they cannot overflow, and then carried.
    fn wide_sum(&self, wide: &Series) -> Result<Vector> {
        let Window { rows, settings, .. } = *self.window;
        let part = |shift: i64| {
            let mask = if shift == 96 { -1 } else { i64::from(u32::MAX) };
            self.sum(&series!("i64(wide(i) >> i128(shift)) & mask", wide, shift, mask), Scalar::I64)
        };
        let (a, b, c, d) = (part(0)?, part(32)?, part(64)?, part(96)?);
        let lower = series!("i128(a(i)) + (i128(b(i)) << i128(32))", a, b);
        let text = "i128(c(i)) + (i128(d(i)) << i128(32)) + (lower(i) >> i128(64))";
        let upper = series!(text, c, d, lower);
        if !series!("upper(i) == i128(i64(upper(i)))", upper).holds(rows, settings)? {
            return Err(Error::fault("the sum of a window's frame overflows 128 bits"));
        }
        let half = |half| self.window.unsorted(half, Scalar::I64).map(|it| buffer(&it));
        let layout = Layout::Halves { low: half(&lower)?, high: half(&upper)?, stride: 1 };
        let valid = self.window.flags(&self.filled()?)?;
        Ok(Vector { valid, ..Vector::plain(DataType::HugeInt, rows, layout) })
    }

    /// For each frame, the one of `values` whose place comes first by `keys`, or else last. Both are
    /// in the order of places.
    fn pick(&self, values: &Arc<Vector>, keys: Vec<Key>, is_last: bool) -> Result<Arc<Vector>> {
        let Window { rows, settings, .. } = *self.window;
        let ranked = Arrangement::new(keys, rows, settings)?;
        let ranks = ranked.unsorted(&series!("i"), Scalar::I32, settings)?;
        let best = self.by(&Combiner::extreme(None, is_last), &ranks)?;
        let text = "let rank = best(i); if(rank >= 0L & rank < rows, place(rank), -1L)";
        Ok(self.window.picked(values, &series!(text, best, rows, place = ranked.order()))?.0)
    }

    fn custom(&self, custom: &Custom, args: &[Numbers]) -> Result<Items> {
        let item = custom.combine.result_type();
        let scalars: Option<Vec<Scalar>> = item.leaves().into_iter().map(Type::as_scalar).collect();
        let scalars = scalars.filter(|scalars| scalars.len() <= args.len()).ok_or_else(|| {
            Error::query(format!("a monoid of {item} cannot fold {} columns", args.len()))
        })?;
        let fields: Vec<_> =
            (0..).zip(&scalars).map(|(at, ty)| format!("{ty}(arg{at}(i))")).collect();
        let mut items = Code::new(format!("{{{}}}", fields.join(", ")));
        for (at, arg) in args.iter().enumerate().take(scalars.len()) {
            items = items.with(format!("arg{at}"), &arg.values);
        }
        let folds = self.by(&Combiner::custom(custom)?, &items.formula())?;
        Ok(Items { folds, scalars, valid: self.window.flags(&self.filled()?)? })
    }
}

/// What a user's monoid gives for each frame. Several columns may take their fields from it.
pub struct Items {
    folds: Series,
    scalars: Vec<Scalar>,
    valid: Option<Flags>,
}

impl Items {
    fn field(&self, window: &Window, field: usize, ty: &DataType) -> Result<Arc<Vector>> {
        let values = series!(format!("folds(i).${field}"), folds = self.folds);
        let values = window.output(ty, &values, self.scalars[field], &None)?;
        Ok(Arc::new(Vector { valid: self.valid.clone(), ..values }))
    }
}

/// Whether they differ at most in the field that they take.
fn share_items(a: &Fold, b: &Fold) -> bool {
    matches!((&a.monoid, &b.monoid), (Monoid::Custom(a, _), Monoid::Custom(b, _)) if a == b)
        && (&a.args, &a.filter, a.distinct) == (&b.args, &b.filter, b.distinct)
}
