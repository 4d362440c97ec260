//! Equality, order and truth.

use std::ops::Range;

use spelter::ir::BinaryOp::{self, Eq, Ge, Gt, Le, Lt, Sub};
use spelter_table::term::{Column, Op, Term};
use spelter_table::{DataType, Value, execute};

use super::formula::{self, all, any, arithmetic, choose, first, id, not, truth, when};
use super::{Carrier, Datum, Part, columns, numbers};
use crate::terms::lexical::SECOND;
use crate::terms::{Dictionary, Id, Kind, Kinds};

/// A time with no zone may be this far from the same time in UTC.
const WIDEST_OFFSET: i64 = 14 * 3600 * SECOND;

/// Two terms of one type that are equal just where these are the same RDF term.
pub fn keys(a: &Datum, b: &Datum) -> Option<[Term; 2]> {
    let stored = |datum: &Datum| datum.sole().and_then(Part::dictionary).cloned();
    if let Some(dictionary) = stored(a).or_else(|| stored(b)) {
        return Some([a.id_in(&dictionary)?, b.id_in(&dictionary)?]);
    }
    if let Some((x, y)) = a.sole().zip(b.sole())
        && x.fits_with(y)
        && !x.kinds.meets(Kinds::FLOATS)
    {
        let ty = numbers::common_type([x.term.ty(), y.term.ty()].into_iter())?;
        return Some([x, y].map(|part| numbers::widened(&part.term, &ty)));
    }
    Some([a.spelling()?, b.spelling()?])
}

fn both_bound(a: &Datum, b: &Datum) -> Term {
    all([a.is_bound(), b.is_bound()])
}

pub fn same_term(a: &Datum, b: &Datum) -> Term {
    match a.kinds().meets(b.kinds()).then(|| keys(a, b)).flatten() {
        Some([a, b]) => formula::compare(&a, Eq, &b),
        None => when(&both_bound(a, b), Term::truth(false)),
    }
}

/// Literals of two known types differ. Beside one of an unknown type, that is not known.
pub fn equal(a: &Datum, b: &Datum) -> Term {
    let families = || Kinds::VALUED.iter().map(Kind::family);
    let by_value: Kinds =
        families().filter(|it| a.kinds().meets(*it) && b.kinds().meets(*it)).collect();
    let values = by_values(&a.only(by_value), Eq, &b.only(by_value));
    if families().any(|it| (a.kinds() | b.kinds()).is_within(it)) {
        return truth(values);
    }
    let typed = Kinds::LITERALS - Kind::LangString;
    let pairs = [(Kind::Other.into(), typed), (typed, Kind::Other.into())];
    let pairs = pairs.into_iter().chain([Kinds::DATE_TIMES, Kinds::DATES].map(|it| (it, it)));
    let pairs = pairs.filter(|(x, y)| a.kinds().meets(*x) && b.kinds().meets(*y));
    let is_open = any(pairs.map(|(x, y)| all([a.is(x), b.is(y)])));
    let same = same_term(a, b);
    let terms = match is_open.as_literal() {
        Some(Value::Bool(false)) => same,
        _ => when(&any([same.clone(), not(is_open)]), same),
    };
    truth(first(values.into_iter().chain([terms])))
}

/// `Lt`, `Le`, `Gt` or `Ge`.
pub fn order(a: &Datum, op: BinaryOp, b: &Datum) -> Term {
    truth(by_values(a, op, b))
}

/// Null unless their values can be compared.
fn by_values(a: &Datum, op: BinaryOp, b: &Datum) -> Option<Term> {
    let by_ids = with_constant(a, op, b).or_else(|| with_constant(b, flipped(op), a));
    by_ids.or_else(|| within_kind(a, op, b)).or_else(|| by_lookup(a, op, b))
}

fn flipped(op: BinaryOp) -> BinaryOp {
    match op {
        Lt => Gt,
        Le => Ge,
        Gt => Lt,
        Ge => Le,
        other => other,
    }
}

fn by_lookup(a: &Datum, op: BinaryOp, b: &Datum) -> Option<Term> {
    let both =
        |read: &dyn Fn(&Datum) -> Option<Term>| Some(formula::compare(&read(a)?, op, &read(b)?));
    let truths = both(&|it| it.value(Kind::Boolean));
    let strings = both(&|it| it.only(Kind::String).text());
    let moments = Kinds::MOMENTS.iter().flat_map(|x| x.family().iter().map(move |y| (x, y)));
    let moments =
        moments.filter(|(x, y)| a.kinds().has(*x) && b.kinds().has(*y)).filter_map(|(x, y)| {
            let (own, other) = (a.value(x)?, b.value(y)?);
            let test = formula::compare(&own, op, &other);
            if x == y {
                return Some(test);
            }
            let gap = arithmetic(&own, Sub, &other, DataType::HugeInt);
            let ends = [(Lt, -WIDEST_OFFSET), (Gt, WIDEST_OFFSET)];
            Some(when(
                &any(ends.map(|(op, end)| formula::compare(&gap, op, &Term::integer(end)))),
                test,
            ))
        });
    first(numbers::compare(a, op, b).into_iter().chain(truths).chain(strings).chain(moments))
}

/// Ids of one kind are in the order of their values.
fn within_kind(a: &Datum, op: BinaryOp, b: &Datum) -> Option<Term> {
    let (a, b) = a.sole().zip(b.sole()).filter(|(a, b)| a.fits_with(b))?;
    let ordered = (Kinds::VALUED | Kind::String) - a.dictionary()?.tied;
    let kind = (a.kinds | b.kinds).only()?;
    ordered.has(kind).then(|| formula::compare(&a.term, op, &b.term))
}

/// In each kind, the terms that are less than a constant come first, and the greater ones last.
fn with_constant(stored: &Datum, op: BinaryOp, constant: &Datum) -> Option<Term> {
    let part = stored.sole().filter(|part| part.term.as_literal().is_none())?;
    let dictionary = part.dictionary()?;
    let own = constant.sole().filter(|it| it.term.as_literal().is_some())?.kinds.only()?;
    let kinds = part.kinds & own.family() & (Kinds::VALUED | Kind::String);
    if numbers::is_nan(constant) || Kinds::MOMENTS.has(own) && !kinds.is_within(own) {
        return None;
    }
    let column = Column::new("id", DataType::I32);
    let in_kind = |kind: Kind| {
        let probe = Datum::stored(dictionary, column.term(), kind.into());
        // Where a test of a term against the constant stops giving `truth`.
        let end = |ids: Range<Id>, op, truth: bool| {
            let test = by_lookup(&probe, op, constant)?;
            let passes = |id: Id| execute::on_row(&test, &mut |_| Ok(id.into())).ok();
            Some(Dictionary::first_not(ids, |id| passes(id) == Some(truth.into())))
        };
        // NaN is last, and passes no test.
        let ids = dictionary.ids(kind);
        let less = end(ids.clone(), Lt, true)?;
        let most = || end(less..ids.end, Le, true);
        let all_numbers = || end(less..ids.end, Ge, true);
        let (from, to) = match op {
            Lt => (ids.start, less),
            Le => (ids.start, most()?),
            Eq => (less, most()?),
            Ge => (less, all_numbers()?),
            _ => (most()?, all_numbers()?),
        };
        let term = part.only(kind.into())?.term;
        let from = (from > ids.start).then(|| formula::compare(&term, Ge, &id(from)));
        let to = (to < ids.end || from.is_none()).then(|| formula::compare(&term, Lt, &id(to)));
        Some(all(from.into_iter().chain(to)))
    };
    first(kinds.iter().map(in_kind).collect::<Option<Vec<_>>>()?)
}

pub fn is_among(datum: &Datum, list: &[Datum]) -> Term {
    let (mut ids, mut tests) = (Vec::new(), Vec::new());
    for test in list.iter().map(|item| equal(datum, item)) {
        match (test.op(), test.args(), datum.sole()) {
            (Op::Compare(Eq), [own, id], Some(part))
                if part.dictionary().is_some()
                    && *own == part.term
                    && id.as_literal().is_some() =>
            {
                ids.extend(id.as_literal().cloned())
            }
            _ => tests.push(test),
        }
    }
    let listed = datum.sole().filter(|_| !ids.is_empty());
    any(listed
        .map(|part| Term::new(Op::In(ids.into()), [part.term.clone()], DataType::Bool))
        .into_iter()
        .chain(tests))
}

/// The effective boolean value.
pub fn effective_truth(datum: &Datum) -> Term {
    let text = datum.only(Kinds::STRINGS).text();
    let is_filled = text.map(|text| not(formula::compare(&text, Eq, &formula::text(""))));
    let ill_typed = datum.only(Kind::Other).tag().map(|datatype| {
        formula::native("is_ill_typed_truth", [&datatype], DataType::Bool, |row, _| {
            // A number or a boolean that is not valid is false.
            let is_known = |text| {
                let kind = crate::terms::lexical::classify(text, row.text(0).unwrap_or_default());
                (Kinds::NUMBERS | Kind::Boolean).has(kind)
            };
            Ok(formula::cell(["1", "-1"].into_iter().any(is_known).then_some(false.into())))
        })
    });
    truth(first(
        [datum.value(Kind::Boolean), numbers::truth(datum), is_filled, ill_typed]
            .into_iter()
            .flatten(),
    ))
}

/// What `ORDER BY` sorts by, with nulls first. Unless `ties_matter`, equal values may come in any order.
pub fn sort_keys(datum: &Datum, ties_matter: bool) -> Vec<Term> {
    let kinds = datum.kinds();
    if let Some(part) = datum.sole() {
        let has_one_of_each = kinds.iter().all(|kind| kind.family() & kinds == kind.into());
        match &part.carrier {
            Carrier::Id(dictionary)
                if has_one_of_each && !(ties_matter && kinds.meets(dictionary.tied)) =>
            {
                return vec![part.term.clone()];
            }
            Carrier::Plain | Carrier::Column => return vec![part.term.clone()],
            _ => {}
        }
    }
    let families: Vec<Kind> =
        kinds.iter().filter(|it| (it.family() & kinds).iter().next() == Some(*it)).collect();
    let family = (families.len() > 1).then(|| {
        let number = |later, kind: &Kind| choose(&datum.is(kind.family()), id(*kind as i32), later);
        families.iter().fold(Term::null(DataType::I32), number)
    });
    let exact = numbers::as_kind(datum, Kind::Decimal);
    let double =
        kinds.meets(Kinds::FLOATS).then(|| numbers::as_kind(datum, Kind::Double)).flatten();
    // Doubles tell apart all but the longest exact numbers.
    let digits = |term: &Term| numbers::whole_digits(term.ty()) + numbers::scale(term.ty());
    let exact = exact.filter(|it| double.is_none() || digits(it) > numbers::DOUBLE_DIGITS);
    let instant = first(Kinds::MOMENTS.iter().filter_map(|kind| datum.value(kind)));
    let texts = datum.only(Kinds::ALL - Kinds::VALUED);
    let text = match texts.sole().filter(|part| part.dictionary().is_some()) {
        Some(part) => [Some(part.term.clone()), None],
        None => [texts.text(), texts.only(Kinds::LITERALS - Kind::String).tag()],
    };
    [family, double, exact, instant, datum.value(Kind::Boolean)]
        .into_iter()
        .chain(text)
        .flatten()
        .collect()
}

/// Two terms that are equal just where these match in a join. There are none if they never do.
pub fn join_keys(a: &Datum, b: &Datum) -> Option<[Term; 2]> {
    match [a, b].into_iter().find_map(columns::kind_of) {
        Some(kind) => columns::join_keys(kind, a, b),
        None => keys(a, b).filter(|_| a.kinds().meets(b.kinds())),
    }
}

/// Whether a row of each may be joined: they match, or one is unbound.
pub fn compatible(a: &Datum, b: &Datum) -> Term {
    let same = join_keys(a, b).map_or(Term::truth(false), |[a, b]| formula::compare(&a, Eq, &b));
    any([not(a.is_bound()), not(b.is_bound()), same])
}
