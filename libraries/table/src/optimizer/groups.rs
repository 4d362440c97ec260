//! Plans a grouping: with no more keys and folds than it needs, and in parts that the executor takes.

use rustc_hash::FxHashMap;

use super::facts::{is_never_null, is_unique};
use super::pushdown::{Order, Planner, with_repeats};
use super::region::{Region, leads_to_join};
use super::sharing::shared_as_is;
use super::terms::{ColumnSet, Definitions, column_for, is_trivial, zero};
use crate::plan::{Fold, Join, JoinKey, JoinKind, Monoid, Operation, Plan, SortKey};
use crate::term::{Column, Term};
use crate::{Class, DataType, Value};

pub(super) type Keys = Vec<(Column, Term)>;
pub(super) type Folds = Vec<(Column, Fold)>;

impl Planner {
    /// Groups the rows of `input` that pass `filters`.
    pub(super) fn group(
        &mut self,
        input: &Plan,
        filters: Vec<Term>,
        keys: &Keys,
        folds: &Folds,
    ) -> Plan {
        let sees_order = folds.iter().any(|(_, fold)| match &fold.monoid {
            Monoid::Ordered(..) => true,
            Monoid::Custom(custom, _) => !custom.commutes,
            _ => false,
        });
        let order = if sees_order { Order::Seen } else { Order::Unseen };
        let input = if folds.is_empty() { with_repeats(input) } else { input.clone() };
        if !leads_to_join(&input) {
            return grouped(self.plan(&input, filters, order), keys.clone(), folds.clone());
        }
        let region = Region::gather(&input, filters, order);
        match self.fold_early(&region, keys, folds) {
            Some((input, keys, folds)) => {
                grouped(self.plan(&input, Vec::new(), order), keys, folds)
            }
            None => grouped(self.join_region(region), keys.clone(), folds.clone()),
        }
    }
}

/// Whether a group's result can be made from those of its parts.
pub(crate) fn is_plain(fold: &Fold) -> bool {
    match fold.monoid {
        Monoid::Min | Monoid::Max => true,
        Monoid::Count | Monoid::Sum => !fold.distinct,
        Monoid::Custom(..) | Monoid::Ordered(..) => false,
    }
}

fn grouped(input: Plan, mut keys: Keys, mut folds: Folds) -> Plan {
    if !keys.is_empty()
        && folds.iter().all(|it| is_plain(&it.1))
        && is_unique(&input, keys.iter().map(|it| &it.1))
    {
        keys.extend(
            folds
                .iter()
                .map(|(column, fold)| (column.clone(), of_one_row(fold, column.ty.clone()))),
        );
        return input.project(keys);
    }
    let mut after = take_derived_keys(&mut keys);
    let mut first: FxHashMap<Fold, Column> = FxHashMap::default();
    folds.retain_mut(|(column, fold)| {
        fold.distinct &= !is_plain(fold);
        let earlier = first.entry(fold.clone()).or_insert_with(|| column.clone());
        let is_repeat = earlier != column && earlier.ty == column.ty;
        after.extend(is_repeat.then(|| (column.clone(), earlier.term())));
        !is_repeat
    });
    in_parts(input, keys, folds).extend(after)
}

/// - Before: `group(xs, [id], sum(v), count(v))`, where `id` is unique
/// - After: `project(xs, id, v, case when v is null then 0 else 1 end)`
pub(crate) fn of_one_row(fold: &Fold, ty: DataType) -> Term {
    let mut tests: Vec<Term> = fold.filter.iter().cloned().collect();
    let (value, otherwise) = if fold.monoid == Monoid::Count {
        tests.extend(fold.args.iter().map(|arg| arg.clone().is_null().negated()));
        (Term::literal(Value::Integer(1), ty.clone()), zero(&ty))
    } else {
        (fold.args[0].clone().convert(ty.clone()), Term::null(ty))
    };
    if tests.is_empty() { value } else { Term::all(tests).choose(value, otherwise) }
}

/// Keys that follow from others are computed once for each group.
///
/// - Before: `group(xs, [a, a + 1, 5, a])`
/// - After: `project(group(xs, [a]), a, a + 1, 5, a)`
fn take_derived_keys(keys: &mut Keys) -> Keys {
    if keys.len() < 2 {
        return Vec::new();
    }
    // The two zeros are one key, but a function may tell them apart.
    let is_plain =
        |key: &Term| key.as_column().is_some() && !matches!(key.ty().class(), Class::Float(_));
    let mut plain = ColumnSet::default();
    let mut sources: Keys = Vec::new();
    let is_source: Vec<bool> = (keys.iter())
        .map(|(column, key)| {
            let new = key.as_column().filter(|it| is_plain(key) && plain.insert(it));
            sources.extend(new.map(|it| (it.clone(), column.term())));
            new.is_some()
        })
        .collect();
    let is_derived = |key: &Term| plain.covers(key) && !key.is_volatile();
    let mut is_kept: Vec<bool> =
        keys.iter().zip(is_source).map(|(it, is_source)| is_source || !is_derived(&it.1)).collect();
    // With no key there would be a row even for no input.
    is_kept[0] |= !is_kept.contains(&true);
    let (sources, mut is_kept) = (Definitions::of(&sources), is_kept.into_iter());
    let derived = keys.extract_if(.., |_| is_kept.next() == Some(false));
    derived.map(|(column, key)| (column, sources.put_into(&key))).collect()
}

/// Folds that agree in this can be in one grouping.
#[derive(PartialEq, Eq, Hash)]
struct Part {
    order: Option<Vec<SortKey>>,
    distinct: Option<(Vec<Term>, Option<Term>)>,
}

/// - Before: `group(xs, [k], sum(a), count(distinct b))`
/// - After: `join(group(shared(xs), [k], sum(a)), group(group(shared(xs), [k, b]), [k], count(b)))`
fn in_parts(input: Plan, keys: Keys, folds: Folds) -> Plan {
    let (mut parts, mut positions): (Vec<Folds>, FxHashMap<Part, usize>) = Default::default();
    for (column, fold) in folds {
        let order =
            if let Monoid::Ordered(_, order) = &fold.monoid { Some(order.clone()) } else { None };
        let distinct = fold.distinct.then(|| (fold.args.clone(), fold.filter.clone()));
        let position = *positions.entry(Part { order, distinct }).or_insert(parts.len());
        parts.resize_with(parts.len().max(position + 1), Vec::new);
        parts[position].push((column, fold));
    }
    if parts.len() < 2 {
        return one_part(input, keys, parts.pop().unwrap_or_default());
    }
    // Keys are computed once, so that all parts have the same groups.
    let mut computed = Vec::new();
    let mut inner_keys = keys.clone();
    for (column, key) in inner_keys.iter_mut().filter(|it| !is_trivial(&it.1)) {
        let made = column.fresh();
        computed.push((made.clone(), std::mem::replace(key, made.term())));
    }
    let (input, mut terms) = (shared_as_is(&input.extend(computed)), Vec::new());
    let parts = parts.into_iter().map(|folds| {
        let columns: Vec<Column> = folds.iter().map(|it| it.0.clone()).collect();
        let part = one_part(input.clone(), inner_keys.clone(), folds).fresh_copy();
        terms
            .extend(columns.into_iter().zip(part.columns()[keys.len()..].iter().map(Column::term)));
        part
    });
    let joined = parts.reduce(|left, right| {
        let pairs = left.columns().iter().zip(right.columns()).take(keys.len());
        let keys = pairs
            .map(|(a, b)| JoinKey {
                left: a.term(),
                right: b.term(),
                nulls_match: !is_never_null(&left, &a.term()),
            })
            .collect();
        let join = Join { kind: JoinKind::Inner, keys, condition: None, runs_left_first: false };
        Plan::new(Operation::Join(join), [left, right])
    });
    let joined = joined.expect("there are several parts");
    terms
        .extend(keys.into_iter().zip(joined.columns()).map(|(key, column)| (key.0, column.term())));
    joined.project(terms)
}

/// - Before: `group(xs, [k], count(distinct b))`
/// - After: `group(group(xs, [k, b]), [k], count(b))`
fn one_part(input: Plan, mut keys: Keys, mut folds: Folds) -> Plan {
    let Some(first) = folds.first().map(|it| it.1.clone()).filter(|it| it.distinct) else {
        return input.group(keys, folds);
    };
    let mut inner: Keys = Vec::new();
    let mut inner_key = |term: Term| match inner.iter().find(|it| it.1 == term) {
        Some((column, _)) => column.term(),
        None => {
            let column = column_for(&term, "value");
            inner.push((column.clone(), term));
            column.term()
        }
    };
    keys.iter_mut().for_each(|(_, key)| *key = inner_key(key.clone()));
    let is_taken = first.filter.map(|filter| filter.choose(Term::truth(true), Term::truth(false)));
    let guarded = |term: &Term| match &is_taken {
        Some(is_taken) => is_taken.clone().choose(term.clone(), Term::null(term.ty().clone())),
        None => term.clone(),
    };
    // A function that asks for a literal still gets one.
    let arg =
        |arg: &Term| if arg.as_literal().is_some() { arg.clone() } else { inner_key(guarded(arg)) };
    let args: Vec<Term> = first.args.iter().map(arg).collect();
    let filter = is_taken.clone().map(&mut inner_key);
    if inner.is_empty() {
        inner.push((Column::new("value", DataType::Bool), Term::truth(true)));
    }
    // A value that comes more than once takes the earliest of its places.
    let (mut monoid, mut inner_folds) = (first.monoid, Vec::new());
    if let Monoid::Ordered(_, order) = &mut monoid {
        for key in order {
            let same = first.args.iter().position(|arg| *arg == key.term);
            key.term = same.map(|it| args[it].clone()).unwrap_or_else(|| {
                let monoid = if key.descending { Monoid::Max } else { Monoid::Min };
                let column = column_for(&key.term, "place");
                let fold =
                    Fold { monoid, args: vec![guarded(&key.term)], filter: None, distinct: false };
                inner_folds.push((column.clone(), fold));
                column.term()
            });
        }
    }
    for (_, fold) in &mut folds {
        if let (Monoid::Ordered(_, order), Monoid::Ordered(_, new)) = (&mut fold.monoid, &monoid) {
            order.clone_from(new);
        }
        (fold.args, fold.filter, fold.distinct) = (args.clone(), filter.clone(), false);
    }
    input.group(inner, inner_folds).group(keys, folds)
}
