//! The share of rows that pass some tests: measured on a column's sample where that can be done,
//! and else guessed from its number of values and its extremes.

use std::ops::Bound;

use spelter::ir::BinaryOp;

use super::estimate::Profile;
use super::simplify::test;
use super::terms::{as_truth, sole_column};
use crate::Value;
use crate::source::Statistics;
use crate::term::{Op, Term};

const UNKNOWN_TEST: f64 = 0.2;
const UNKNOWN_RANGE: f64 = 0.3;
const UNKNOWN_NULLS: f64 = 0.1;
/// A function is tried on no more of a sample's values than this.
const MOST_TRIED: usize = 96;
/// Larger tests are not looked into.
const MOST_PARTS: u32 = 200;

pub(super) fn selectivity(conjuncts: &[Term], profile: &mut dyn FnMut(&Term) -> Profile) -> f64 {
    Guesser { profile, parts_left: MOST_PARTS }.all(conjuncts).clamp(1e-9, 1.0)
}

pub(super) fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::Integer(integer) => Some(*integer as f64),
        Value::Float(float) => Some(*float).filter(|it| it.is_finite()),
        _ => None,
    }
}

struct Guesser<'a> {
    profile: &'a mut dyn FnMut(&Term) -> Profile,
    parts_left: u32,
}

struct Range<'a> {
    item: &'a Term,
    from: Bound<&'a Value>,
    to: Bound<&'a Value>,
}

impl Guesser<'_> {
    /// The two ends of a range are not independent, so they are taken together.
    fn all(&mut self, conjuncts: &[Term]) -> f64 {
        let (mut ranges, mut share): (Vec<Range>, f64) = (Vec::new(), 1.0);
        for conjunct in conjuncts.iter().take(MOST_PARTS as usize) {
            let Some(new) = as_range(conjunct) else {
                share *= self.one(conjunct);
                continue;
            };
            match ranges.iter_mut().find(|it| it.item == new.item) {
                Some(range) => {
                    range.from = tighter(range.from, new.from, true);
                    range.to = tighter(range.to, new.to, false);
                }
                None => ranges.push(new),
            }
        }
        ranges.iter().fold(share, |share, range| share * within(range, &(self.profile)(range.item)))
    }

    fn one(&mut self, term: &Term) -> f64 {
        let Some(parts_left) = self.parts_left.checked_sub(1) else { return 1.0 };
        self.parts_left = parts_left;
        let args = term.args();
        match (term.op(), args) {
            (Op::Literal(_), _) => f64::from(as_truth(term) == Some(true)),
            (Op::And, _) => self.all(args),
            (Op::Or, _) => {
                1.0 - args.iter().map(|it| 1.0 - self.all(it.conjuncts())).product::<f64>()
            }
            (Op::Not, [arg]) => (1.0 - self.all(arg.conjuncts())).max(0.01),
            (Op::IsNull, [item]) => nulls(&(self.profile)(item)),
            (Op::In(values), [item]) if item.as_column().is_some() => {
                among(values, &(self.profile)(item))
            }
            (Op::Compare(op @ (BinaryOp::Eq | BinaryOp::Ne)), [a, b]) => {
                let equal = self.equal(a, b);
                if *op == BinaryOp::Eq { equal } else { (1.0 - equal).max(0.01) }
            }
            (Op::Same, [a, b]) => self.equal(a, b),
            (Op::Compare(_) | Op::Bare(_), _) => self.measured(term).unwrap_or(0.4),
            _ => self.measured(term).unwrap_or(UNKNOWN_TEST),
        }
    }

    fn equal(&mut self, a: &Term, b: &Term) -> f64 {
        match b.as_literal() {
            Some(value) if a.as_column().is_some() => {
                among(std::slice::from_ref(value), &(self.profile)(a))
            }
            // A function may well have far fewer values than its argument.
            Some(_) => (self.measured(&a.clone().compare(BinaryOp::Eq, b.clone())))
                .unwrap_or_else(|| (self.profile)(a).domain.powf(-0.4).min(0.5)),
            None => 1.0 / (self.profile)(a).domain.max((self.profile)(b).domain),
        }
    }

    /// Runs a test of one column on values from all over its sample.
    fn measured(&mut self, term: &Term) -> Option<f64> {
        let column = sole_column(term).filter(|_| term.depth() < 6 && !term.is_volatile())?;
        let statistics = (self.profile)(&column.term()).statistics?;
        let sample = &statistics.sample;
        let tried = sample.iter().step_by(sample.len().div_ceil(MOST_TRIED).max(1));
        let (mut hits, mut count, mut last) = (0.0, 0.0, None);
        for value in tried {
            let passes = match last {
                Some((before, passes)) if before == value => passes,
                _ => evaluate(term, value)? == Value::Bool(true),
            };
            last = Some((value, passes));
            hits += f64::from(passes);
            count += 1.0;
        }
        (count > 0.0).then(|| hits.max(0.5) / count)
    }
}

/// For comparisons and natives. Anything else would need a kernel.
fn evaluate(term: &Term, column: &Value) -> Option<Value> {
    match term.op() {
        Op::Column(_) => Some(column.clone()),
        Op::Literal(value) => Some(value.clone()),
        Op::In(values) if values.len() > MOST_TRIED => None,
        op => {
            let args: Option<Vec<Value>> =
                term.args().iter().map(|it| evaluate(it, column)).collect();
            let args = args?;
            let args: Vec<&Value> = args.iter().collect();
            match op {
                Op::Native(native) => Some(native.apply(&args, term.ty()).unwrap_or(Value::Null)),
                _ => test(op, &args),
            }
        }
    }
}

fn as_range(term: &Term) -> Option<Range<'_>> {
    let (Op::Compare(op) | Op::Bare(op), [item, bound]) = (term.op(), term.args()) else {
        return None;
    };
    let bound = bound.as_literal()?;
    let (from, to) = match op {
        BinaryOp::Lt => (Bound::Unbounded, Bound::Excluded(bound)),
        BinaryOp::Le => (Bound::Unbounded, Bound::Included(bound)),
        BinaryOp::Gt => (Bound::Excluded(bound), Bound::Unbounded),
        BinaryOp::Ge => (Bound::Included(bound), Bound::Unbounded),
        _ => return None,
    };
    Some(Range { item, from, to })
}

fn value_of(bound: Bound<&Value>) -> Option<&Value> {
    if let Bound::Included(value) | Bound::Excluded(value) = bound { Some(value) } else { None }
}

fn tighter<'a>(a: Bound<&'a Value>, b: Bound<&'a Value>, is_lower: bool) -> Bound<&'a Value> {
    match (value_of(a), value_of(b)) {
        (Some(first), Some(second)) if first.order(second).is_lt() == is_lower => b,
        (None, _) => b,
        _ => a,
    }
}

/// How many of the sample come before `value`, or also equal it.
fn rank(sample: &[Value], value: &Value, with_equal: bool) -> usize {
    sample.partition_point(|it| {
        if with_equal { it.order(value).is_le() } else { it.order(value).is_lt() }
    })
}

fn sample_of(profile: &Profile) -> &[Value] {
    profile.statistics.as_ref().map_or(&[], |it| &it.sample)
}

fn nulls(profile: &Profile) -> f64 {
    let sample = sample_of(profile);
    if sample.is_empty() {
        return UNKNOWN_NULLS;
    }
    ((sample.len() - rank(sample, &Value::Null, false)) as f64).max(0.5) / sample.len() as f64
}

/// `guess`, unless the sample's hits are too many or too few to be chance.
fn corrected(guess: f64, hits: usize, sample: &[Value]) -> f64 {
    let (hits, size) = (hits as f64, sample.len() as f64);
    let deviation = (size * guess * (1.0 - guess)).max(0.0).sqrt();
    if (hits - size * guess).abs() <= 2.0 * deviation + 1.0 { guess } else { hits.max(0.5) / size }
}

fn among(values: &[Value], profile: &Profile) -> f64 {
    let sample = sample_of(profile);
    let domain = match profile.statistics.as_ref().and_then(|it| it.distinct) {
        Some(counted) => counted.max(1.0),
        None if profile.span().is_some() => profile.domain,
        // Those who test for one value mostly do so on a column that has few.
        None => profile.domain.min(25.0),
    };
    let guess = (values.len() as f64 / domain).min(1.0);
    if values.len() > MOST_TRIED {
        return guess;
    }
    let hits = values.iter().map(|it| rank(sample, it, true) - rank(sample, it, false)).sum();
    corrected(guess, hits, sample).min(1.0)
}

fn within(range: &Range, profile: &Profile) -> f64 {
    let sample = sample_of(profile);
    let start = value_of(range.from)
        .map_or(0, |it| rank(sample, it, matches!(range.from, Bound::Excluded(_))));
    let end = rank(
        sample,
        value_of(range.to).unwrap_or(&Value::Null),
        matches!(range.to, Bound::Included(_)),
    );
    let ends = [range.from, range.to].into_iter().filter_map(value_of).count();
    let guess = profile.statistics.as_deref().and_then(|it| interpolated(range, it));
    corrected(guess.unwrap_or(UNKNOWN_RANGE.powi(ends as i32)), end.saturating_sub(start), sample)
}

fn interpolated(range: &Range, statistics: &Statistics) -> Option<f64> {
    let (least, greatest) = statistics.extremes.as_ref()?;
    let step = f64::from(least.as_integer().is_some());
    let (least, end) = (as_number(least)?, as_number(greatest)? + step);
    let edge = |bound: Bound<&Value>, is_after: bool| {
        Some(as_number(value_of(bound)?)? + if is_after { step } else { 0.0 })
    };
    let from = edge(range.from, matches!(range.from, Bound::Excluded(_))).unwrap_or(least);
    let to = edge(range.to, matches!(range.to, Bound::Included(_))).unwrap_or(end);
    let share = (to.min(end) - from.max(least)) / (end - least);
    share.is_finite().then_some(share.max(1e-6))
}
