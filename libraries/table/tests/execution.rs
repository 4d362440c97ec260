//! Kernels against the evaluator of single rows, and joins and groups against nested loops.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Isa, Scalar, Settings};
use spelter_table::native::{Cell, Native};
use spelter_table::plan::{Fold, Join, JoinKey, JoinKind, Monoid, Operation, Plan};
use spelter_table::source::{Limit, Part, Scan, Source, Statistics};
use spelter_table::storage::{Batch, Resident, Vector};
use spelter_table::term::{Column, Op, Term};
use spelter_table::{Class, DataType, Error, ErrorKind, Field, Result, Value, execute};

type Row = Vec<Value>;

const MONEY: DataType = DataType::Decimal { precision: 15, scale: 2 };
const TYPES: [DataType; 8] = [
    DataType::I32,
    DataType::I64,
    DataType::Integer(Scalar::U8),
    MONEY,
    DataType::Decimal { precision: 38, scale: 0 },
    DataType::F64,
    DataType::String,
    DataType::Bool,
];

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SPELTER_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn settings(rng: &mut Rng) -> Settings {
    let (mut settings, all) = (Settings::default(), Isa::supported().collect::<Vec<_>>());
    settings.isa = if rng.bool() { Isa::best() } else { all[rng.usize(..all.len())] };
    settings.threads = rng.usize(1..4);
    settings
}

/// One of about `variety` values. Some are at the edges of the type, if `is_wild`.
fn value(rng: &mut Rng, ty: &DataType, variety: u64, is_wild: bool) -> Value {
    let (pick, (least, greatest)) = (rng.u64(..variety), ty.bounds());
    match ty.class() {
        Class::Bool => Value::Bool(pick % 2 == 0),
        Class::Float(_) if is_wild => {
            Value::Float([f64::NAN, -0.0, 0.0, f64::INFINITY, 1e19, pick as f64][pick as usize % 6])
        }
        Class::Float(_) => Value::Float(pick as f64 / 4.0 - 1.0),
        Class::Bytes => {
            Value::text(&format!("{}{pick}", &"long prefix é"[..[0, 0, 7, 14][pick as usize % 4]]))
        }
        _ if is_wild => Value::Integer(
            [least, greatest, greatest / (i128::from(pick) + 1), least.max(-1)][pick as usize % 4],
        ),
        _ => Value::Integer((i128::from(pick) - 3).clamp(least, greatest)),
    }
}

#[derive(Debug)]
struct Streamed(Vec<Field>, Vec<Batch>);

impl Source for Streamed {
    fn name(&self) -> String {
        "a stream".into()
    }

    fn fields(&self) -> &[Field] {
        &self.0
    }

    fn rows(&self) -> u64 {
        self.1.iter().map(|batch| batch.len() as u64).sum()
    }

    fn statistics(&self, _: usize) -> Arc<Statistics> {
        Arc::new(Statistics::unknown())
    }

    fn scan(&self, fields: &[usize], _: &[Limit], _: &Settings) -> Result<Scan> {
        let part = |batch: &Batch| {
            let batch = Batch::new(
                batch.len(),
                fields.iter().map(|&it| batch.columns()[it].clone()).collect(),
            );
            Box::new(move |take: &mut spelter_table::source::Consumer| take(batch).map(drop))
                as Part
        };
        Ok(Scan::Stream(self.1.iter().map(part).collect()))
    }
}

/// A column of each type, as plain Arrow in chunks, loaded, or a stream.
fn table(rng: &mut Rng, count: usize, variety: u64) -> (Plan, Vec<Row>) {
    let fields: Vec<_> =
        TYPES.iter().map(|ty| Field { name: ty.to_string().into(), ty: ty.clone() }).collect();
    let mut rows = vec![Row::new(); count];
    for ty in &TYPES {
        let (nulls, is_wild) = (rng.u8(..3) == 0, rng.u8(..4) == 0);
        let mut values: Vec<_> = (0..count)
            .map(|_| {
                if nulls && rng.u8(..5) == 0 {
                    Value::Null
                } else {
                    value(rng, ty, variety, is_wild)
                }
            })
            .collect();
        if rng.u8(..4) == 0 {
            values.sort_by(Value::order);
        }
        rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
    }
    let batch = |rows: &[Row]| {
        let vector = |(at, ty): (usize, &DataType)| {
            Arc::new(Vector::from_values(
                ty.clone(),
                &rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>(),
            ))
        };
        Batch::new(rows.len(), TYPES.iter().enumerate().map(vector).collect())
    };
    let (cut, plain) = (rng.usize(..=count), Settings::default());
    let batches = vec![batch(&rows[..cut]), batch(&rows[cut..])];
    let source: Arc<dyn Source> = match rng.u8(..4) {
        0 => Arc::new(Streamed(fields, batches)),
        1 => {
            let arrow: Vec<_> =
                batches.iter().map(|it| it.to_arrow(&fields, &plain).unwrap()).collect();
            Arc::new(Resident::from_arrow(arrow[0].schema(), &arrow).unwrap())
        }
        _ => Arc::new(Resident::loaded(fields, batches, &plain).unwrap()),
    };
    (Plan::scan(source), rows)
}

fn term(rng: &mut Rng, columns: &[Column], ty: &DataType, depth: u32) -> Term {
    use BinaryOp::*;
    let own: Vec<_> = columns.iter().filter(|column| column.ty == *ty).collect();
    if depth == 0 {
        return match rng.u8(..12) {
            0 => Term::null(ty.clone()),
            1..4 => Term::literal(value(rng, ty, 8, false), ty.clone()),
            _ => own[rng.usize(..own.len())].term(),
        };
    }
    let (any, number, choice) = (&TYPES[rng.usize(..8)], &TYPES[rng.usize(..5)], rng.usize(..840));
    let mut part = |ty: &DataType| {
        let depth = rng.u32(..depth);
        term(rng, columns, ty, depth)
    };
    match (ty.class(), choice % 7) {
        (_, 0) => part(&DataType::Bool).choose(part(ty), part(ty)),
        (Class::Bool, 1 | 2) => part(any).compare([Eq, Ne, Lt, Le, Gt, Ge][choice % 6], part(any)),
        (Class::Bool, 3) => Term::new(
            [Op::And, Op::Or][choice % 2].clone(),
            [part(ty), part(ty).negated()],
            ty.clone(),
        ),
        (Class::Bool, 4) => part(any).same(part(any)),
        (Class::Bool, 5) => part(any).is_null(),
        (Class::Bool, _) => {
            let x = part(any);
            Term::new(
                Op::In((0..choice % 40).map(|_| value(rng, any, 60, false)).collect()),
                [x],
                ty.clone(),
            )
        }
        (Class::Integer, 1) => part(&TYPES[choice % 6]).convert(ty.clone()),
        (Class::Integer, 2) => Term::new(
            Op::Unary([UnaryOp::Neg, UnaryOp::Abs][choice % 2]),
            [part(number)],
            ty.clone(),
        ),
        (Class::Integer, 3) => {
            let parse = Native::of_rows("parse", |row, _| {
                row.text(0)?.parse().map(Cell::Integer).map_err(|_| Error::fault("not a number"))
            });
            Term::new(Op::Native(parse.faulting()), [part(&DataType::String)], DataType::I64)
                .convert(ty.clone())
        }
        (Class::Integer, _) => part(number).arithmetic(
            [Add, Sub, Mul, Div, Rem, And, Xor, Max][choice % 8],
            part(ty),
            ty.clone(),
        ),
        (Class::Float(_), 1) => part(&TYPES[choice % 2]).convert(ty.clone()),
        (Class::Float(_), _) => {
            part(ty).arithmetic([Add, Mul, Min][choice % 3], part(ty), ty.clone())
        }
        (_, 1 | 2) => part(ty).arithmetic(Max, part(ty), ty.clone()),
        _ => {
            let append = Native::of_rows("append", |row, text| {
                text.extend([row.bytes(0), row.wide(1).to_string().as_bytes()].concat());
                Ok(Cell::Written)
            });
            let tail = if choice % 2 == 0 { part(number) } else { Term::integer(1) };
            Term::new(Op::Native(append), [part(ty), tail], ty.clone())
        }
    }
}

fn on_row(term: &Term, columns: &[Column], row: &[Value]) -> Result<Value> {
    execute::constant(&term.replace(&mut |part| {
        let at = columns.iter().position(|column| Some(column) == part.as_column())?;
        Some(Term::literal(row[at].clone(), part.ty().clone()))
    }))
}

/// Equal values print alike.
fn shown(row: &[Value]) -> String {
    let canonical = |value: &Value| {
        if let Value::Float(it) = value { Value::Float(it + 0.0) } else { value.clone() }
    };
    format!("{:?}", row.iter().map(canonical).collect::<Vec<_>>())
}

fn check(plan: &Plan, expected: Result<Vec<Row>>, is_ordered: bool, rng: &mut Rng, seed: u64) {
    let rows_of = |batch: &Batch| {
        (0..batch.len())
            .map(|row| shown(&batch.columns().iter().map(|it| it.get(row)).collect::<Row>()))
            .collect::<Vec<_>>()
    };
    match (execute::run(plan, &settings(rng)), expected) {
        (Ok(found), Ok(expected)) => {
            let mut both = [
                found.iter().flat_map(rows_of).collect::<Vec<_>>(),
                expected.iter().map(|row| shown(row)).collect(),
            ];
            both.iter_mut().filter(|_| !is_ordered).for_each(|rows| rows.sort());
            let differing = both[0].iter().zip(&both[1]).find(|(a, b)| a != b);
            assert!(
                both[0] == both[1],
                "seed {seed}: {} rows for {}, {differing:?}",
                both[0].len(),
                both[1].len()
            );
        }
        (Err(error), Err(_)) => assert_eq!(error.kind, ErrorKind::Fault, "seed {seed}: {error}"),
        (Err(error), Ok(_)) => panic!("seed {seed}: {error}"),
        (Ok(_), Err(error)) => panic!("seed {seed}: no {error}"),
    }
}

fn size(rng: &mut Rng) -> usize {
    [0, 1, 7, 40, 40, 300, 300, 9000][rng.usize(..8)]
}

/// A filter that no row faults in, and the rows that pass it.
fn filtered(rng: &mut Rng, mut plan: Plan, mut rows: Vec<Row>) -> (Plan, Vec<Row>) {
    for _ in 0..rng.usize(..3) {
        let test = term(rng, plan.columns(), &DataType::Bool, 2);
        if let Ok(truths) =
            rows.iter().map(|row| on_row(&test, plan.columns(), row)).collect::<Result<Vec<_>>>()
        {
            rows = rows
                .into_iter()
                .zip(truths)
                .filter(|(_, it)| *it == Value::Bool(true))
                .map(|(row, _)| row)
                .collect();
            plan = plan.filter(test.same(Term::truth(true)));
        }
    }
    (plan, rows)
}

#[test]
fn kernels_agree_with_single_rows() {
    for seed in seeds(150) {
        let rng = &mut Rng::with_seed(seed);
        let count = size(rng);
        let (plan, rows) = table(rng, count, 12);
        let (plan, rows) = filtered(rng, plan, rows);
        let ty = &TYPES[rng.usize(..8)];
        let head = term(rng, plan.columns(), ty, 3);
        let expected = rows
            .iter()
            .map(|row| Ok(vec![on_row(&head, plan.columns(), row)?, row[6].clone()]))
            .collect();
        let passed = plan.columns()[6].clone();
        let plan = plan.project(vec![
            (Column::new("head", ty.clone()), head),
            (passed.clone(), passed.term()),
        ]);
        check(&plan, expected, true, rng, seed);
    }
}

#[test]
fn joins_agree_with_nested_loops() {
    for seed in seeds(150) {
        let rng = &mut Rng::with_seed(seed);
        let (count, variety) = (size(rng), [4, 60, 5000][rng.usize(..3)]);
        let (left, left_rows) = table(rng, count, variety);
        let (left, left_rows) = filtered(rng, left, left_rows);
        let count = size(rng).min(if count > 300 { 7 } else { 40 });
        let (right, right_rows) = table(rng, count, variety);
        let keys: Vec<_> =
            (0..rng.usize(..3)).map(|_| (rng.usize(..8), rng.u8(..4) == 0)).collect();
        let both = [left.columns(), right.columns()].concat();
        let condition =
            rng.bool().then(|| term(rng, &both, &DataType::Bool, 2)).filter(|it| !it.may_fault());
        let mark = JoinKind::Mark(Column::new("mark", DataType::Bool));
        let kind = [
            JoinKind::Inner,
            JoinKind::Left,
            JoinKind::Single,
            JoinKind::Full,
            JoinKind::Semi,
            JoinKind::Anti,
            mark,
        ][rng.usize(..7)]
        .clone();
        let matches = |l: &Row, r: &Row| {
            keys.iter().all(|&(at, nulls_match)| {
                l[at].order(&r[at]).is_eq() && (nulls_match || !l[at].is_null())
            }) && condition
                .iter()
                .all(|it| on_row(it, &both, &[&l[..], r].concat()).unwrap() == Value::Bool(true))
        };
        let (mut expected, nulls, mut has_two) = (Vec::new(), vec![Value::Null; 8], false);
        for l in &left_rows {
            let mut found: Vec<_> = right_rows.iter().filter(|r| matches(l, r)).collect();
            match kind {
                JoinKind::Semi | JoinKind::Anti => expected
                    .extend((found.is_empty() == (kind == JoinKind::Anti)).then(|| l.clone())),
                JoinKind::Mark(_) => {
                    expected.push([&l[..], &[Value::Bool(!found.is_empty())]].concat())
                }
                _ => {
                    has_two |= found.len() > 1;
                    found.extend((found.is_empty() && kind != JoinKind::Inner).then_some(&nulls));
                    expected.extend(found.into_iter().map(|r| [&l[..], r].concat()));
                }
            }
        }
        let unmatched = right_rows
            .iter()
            .filter(|r| kind == JoinKind::Full && !left_rows.iter().any(|l| matches(l, r)));
        expected.extend(unmatched.map(|r| [&nulls[..], r].concat()));
        let expected = if has_two && kind == JoinKind::Single {
            Err(Error::fault("second row"))
        } else {
            Ok(expected)
        };
        let key = |&(at, nulls_match): &(usize, bool)| JoinKey {
            left: both[at].term(),
            right: both[8 + at].term(),
            nulls_match,
        };
        let join = Join {
            kind,
            keys: keys.iter().map(key).collect(),
            condition,
            runs_left_first: rng.u8(..3) == 0,
        };
        check(&Plan::new(Operation::Join(join), [left, right]), expected, true, rng, seed);
    }
}

#[test]
fn groups_agree_with_a_map() {
    for seed in seeds(150) {
        let rng = &mut Rng::with_seed(seed);
        let (count, variety) = (size(rng), [4, 60, 5000][rng.usize(..3)]);
        let (plan, rows) = table(rng, count, variety);
        let (plan, rows) = filtered(rng, plan, rows);
        let keys: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(..8)).collect();
        let choose = |_| match rng.usize(..4) {
            0 => (Monoid::Count, rng.usize(..8), rng.bool()),
            1 => (Monoid::Sum, rng.usize(..4), rng.bool()),
            other => ([Monoid::Min, Monoid::Max][other % 2].clone(), rng.usize(..8), rng.bool()),
        };
        let folds: Vec<_> = (0..seed % 4).map(choose).collect();
        let mut groups =
            HashMap::from_iter(keys.is_empty().then(|| (shown(&[]), (Row::new(), Vec::new()))));
        for row in &rows {
            let key: Row = keys.iter().map(|&at| row[at].clone()).collect();
            HashMap::<_, _>::entry(&mut groups, shown(&key))
                .or_insert((key, Vec::new()))
                .1
                .push(row);
        }
        let total = |rows: &[&Row], (monoid, at, is_filtered): &(Monoid, usize, bool)| {
            let values = rows
                .iter()
                .filter(|row| !is_filtered || row[7] == Value::Bool(true))
                .map(|row| row[*at].clone());
            let values = values.filter(|value| !value.is_null());
            match monoid {
                Monoid::Count => Some(Value::Integer(values.count() as i128)),
                Monoid::Sum => values.reduce(|a, b| {
                    Value::Integer(a.as_integer().unwrap() + b.as_integer().unwrap())
                }),
                Monoid::Min => values.min_by(Value::order),
                _ => values.max_by(Value::order),
            }
        };
        let row = |(key, rows): (Row, Vec<&Row>)| {
            key.into_iter()
                .chain(folds.iter().map(|it| total(&rows, it).unwrap_or(Value::Null)))
                .collect()
        };
        let (expected, columns) =
            (groups.into_values().map(row).collect(), plan.columns().to_vec());
        let fold = |(monoid, at, is_filtered): &(Monoid, usize, bool)| {
            let ty = if matches!(monoid, Monoid::Count | Monoid::Sum) {
                DataType::HugeInt
            } else {
                TYPES[*at].clone()
            };
            let filter = is_filtered.then(|| columns[7].term());
            (
                Column::new("total", ty),
                Fold {
                    monoid: monoid.clone(),
                    args: vec![columns[*at].term()],
                    filter,
                    distinct: false,
                },
            )
        };
        let keys = keys.iter().map(|&at| (columns[at].fresh(), columns[at].term())).collect();
        check(&plan.group(keys, folds.iter().map(fold).collect()), Ok(expected), false, rng, seed);
    }
}
