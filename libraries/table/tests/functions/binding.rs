//! The terms that calls expand into, and the errors for calls that are wrong.

use spelter::ir::BinaryOp;
use spelter_table::functions::{self, Modifiers, cast, number};
use spelter_table::term::{Column, Op, Term};
use spelter_table::{DataType, ErrorKind, TimeUnit, Value, execute};

use super::{call, text};

const MONEY: DataType = DataType::Decimal { precision: 15, scale: 2 };

fn column(ty: DataType) -> Term {
    Column::new("x", ty).term()
}

fn literal(integer: i128, ty: DataType) -> Term {
    Term::literal(Value::Integer(integer), ty)
}

#[test]
fn a_column_stays_bare_beside_a_literal() {
    let (price, day) = (column(MONEY), column(DataType::Date));
    let against = |op, integer| price.clone().compare(op, literal(integer, MONEY));
    for (op, written, expected) in [
        ("<", "24", against(BinaryOp::Lt, 2400)),
        ("=", "0.070", against(BinaryOp::Eq, 7)),
        (">=", "0.07e0", against(BinaryOp::Ge, 7)),
        ("<", "0.055", against(BinaryOp::Le, 5)),
        (">=", "-0.055", against(BinaryOp::Gt, -6)),
    ] {
        assert_eq!(call(op, [&price, &number(written).unwrap()]), expected, "{op} {written}");
    }
    let start = cast(text("1970-01-31"), &DataType::Date).unwrap();
    let end = call("+", [&start, &cast(text("1 month"), &DataType::Interval).unwrap()]);
    let expected = day.clone().compare(BinaryOp::Lt, literal(58, DataType::Date));
    assert_eq!(call("<", [&day, &end]), expected);
    assert_eq!(call("<", [&day, &text("1970-02-28")]), expected);

    let set = call("in", [&price, &number("3").unwrap(), &number("0.5").unwrap()]);
    assert_eq!(*set.op(), Op::In([Value::Integer(50), Value::Integer(300)].into()));
    assert_eq!(set.args(), [price]);
}

#[test]
fn only_what_can_fail_may_fault() {
    let (day, count, two) = (column(DataType::Date), column(DataType::I32), number("2").unwrap());
    let stamp = column(DataType::TIMESTAMP);
    let safe = ["year", "month", "day", "week", "dayofweek"]
        .map(|part| [call(part, [&day]), call(part, [&stamp])]);
    assert!(!safe.as_flattened().iter().any(Term::may_fault));
    assert!(!call("%", [&count, &two]).may_fault());
    assert!(!call("-", [&two, &column(MONEY)]).may_fault());
    assert!(call("*", [&count, &two]).may_fault());
    assert!(call("%", [&two, &count]).may_fault());
}

#[test]
fn mistakes_are_named() {
    let (count, name) = (column(DataType::I32), column(DataType::String));
    for (function, args, expected) in [
        ("lenght", vec![&name], "there is no function `lenght`; did you mean `length`?"),
        ("sum", vec![&count], "the aggregate `sum` cannot be used here"),
        (
            "substring",
            vec![&name],
            "`substring` takes (string, integer, [integer]), but is given (VARCHAR)",
        ),
        ("+", vec![&name, &count], "`+` cannot take (VARCHAR, INTEGER); a cast may be needed"),
        ("=", vec![&count, &text("many")], "cannot convert 'many' to INTEGER"),
        (
            "date_part",
            vec![&text("yaer"), &column(DataType::Date)],
            "DATE has no part `yaer`; did you mean `year`?",
        ),
        (
            "regexp_matches",
            vec![&name, &text("(a")],
            "the pattern '(a' is not valid: unclosed group",
        ),
    ] {
        let error = functions::call(function, args.into_iter().cloned().collect()).unwrap_err();
        assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Query, expected));
    }
}

#[test]
fn a_huge_string_is_refused() {
    let term = call("repeat", [&text("abc"), &Term::integer(i64::MAX)]);
    assert_eq!(execute::constant(&term).unwrap_err().kind, ErrorKind::OutOfMemory);
}

/// The least, a middling and the greatest value of many types, and a null of each.
fn edge_literals() -> Vec<Term> {
    let zoned = DataType::Timestamp { unit: TimeUnit::Second, zone: Some("Europe/Paris".into()) };
    let wide = DataType::Decimal { precision: 38, scale: 38 };
    let nanos = DataType::Timestamp { unit: TimeUnit::Nanosecond, zone: None };
    let mut all = vec![Term::null(DataType::Null), Term::truth(true), Term::null(DataType::String)];
    for ty in [
        DataType::I32,
        DataType::I64,
        DataType::Integer(spelter::Scalar::U64),
        DataType::HugeInt,
        MONEY,
        wide,
        DataType::Date,
        DataType::Time,
        DataType::TIMESTAMP,
        zoned,
        nanos,
        DataType::Duration(TimeUnit::Second),
        DataType::Interval,
    ] {
        let (least, greatest) = ty.bounds();
        all.extend([least, 0, 2, greatest].map(|integer| literal(integer, ty.clone())));
        all.push(Term::null(ty));
    }
    let floats = [f64::NAN, f64::NEG_INFINITY, 0.0, 0.5, f64::MAX];
    all.extend(floats.map(|float| Term::literal(Value::Float(float), DataType::F64)));
    all.extend(["", "é%_\\", "year", "hour", "week", "%Y %z", "-1", "2020-01-31", "UTC"].map(text));
    all.push(Term::literal(Value::Bytes([0xff].into()), DataType::Binary));
    all
}

/// A call is refused, faults, or gives a value that its type can hold. It never panics.
#[test]
fn any_call_on_edge_values_is_safe() {
    let (literals, mut random) = (edge_literals(), fastrand::Rng::with_seed(1));
    let mut evaluated = 0;
    for name in
        functions::names().into_iter().filter(|name| !["repeat", "lpad", "rpad"].contains(name))
    {
        for _ in 0..1000 {
            let args = (0..random.usize(0..4)).map(|_| random.choice(&literals).unwrap().clone());
            let args: Vec<Term> = args.collect();
            let term = match functions::is_aggregate(name) {
                true => functions::aggregate(name, args, Modifiers::default(), &mut |_, ty| {
                    Term::null(ty)
                }),
                false => functions::call(name, args),
            };
            evaluated += usize::from(term.is_ok_and(|term| is_held(&term)));
        }
    }
    for (from, to) in
        literals.iter().flat_map(|from| literals.iter().map(move |to| (from, to.ty())))
    {
        if let Ok(term) = functions::try_cast(from.clone(), to) {
            assert!(is_held(&term), "TRY_CAST of {from:?} to {to} faults");
        }
    }
    assert!(evaluated > 5000, "{evaluated}");
}

/// Whether it has a value. If so, that has to be of its type.
fn is_held(term: &Term) -> bool {
    let Ok(value) = execute::constant(term) else { return false };
    let vector = spelter_table::storage::Vector::from_values(term.ty().clone(), &[value]);
    !functions::display(&vector.get(0), term.ty()).is_empty()
        || term.ty().class() == spelter_table::Class::Bytes
}

#[test]
fn only_a_likely_slip_is_corrected() {
    let known = ["acosh", "length", "order_date", "year"];
    let nearest = |wrong| spelter_table::nearest_name(wrong, known);
    assert_eq!(["hash", "cash", "weight"].map(nearest), [None; 3]);
    assert_eq!(
        ["yaer", "LEN", "odrer_dat"].map(nearest),
        ["year", "length", "order_date"].map(Some)
    );
}
