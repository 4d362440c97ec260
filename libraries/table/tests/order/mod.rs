//! Sorts, windows and ordered folds on seeded random tables, against plain Rust on their values.

mod groups;
mod sorts;
mod windows;

use std::cmp::Ordering;
use std::sync::Arc;

use fastrand::Rng;
use spelter::{Scalar, Settings};
use spelter_table::plan::{Monoid, Operation, Ordered, Plan, SortKey};
use spelter_table::storage::{Batch, Resident, Vector, schema_of};
use spelter_table::term::Term;
use spelter_table::{DataType, Field, Result, Value, execute};

/// More rows than take the path of small inputs.
const MANY_ROWS: usize = 70_000;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Truths,
    /// This many different integers.
    Few(i64),
    Rising,
    Longs,
    Unsigned,
    Huge,
    /// Of a wide type, but small.
    Money,
    Doubles,
    Singles,
    /// Floats whose sums are exact.
    Quarters,
    Words,
    /// Nearly all differ, but only after a long common start.
    Paths,
    Constant,
}

const KINDS: &[Kind] = {
    use Kind::*;
    &[
        Truths,
        Few(3),
        Few(50),
        Rising,
        Longs,
        Unsigned,
        Huge,
        Money,
        Doubles,
        Singles,
        Quarters,
        Words,
        Paths,
        Constant,
    ]
};

impl Kind {
    fn ty(self) -> DataType {
        match self {
            Kind::Truths => DataType::Bool,
            Kind::Few(_) => DataType::I32,
            Kind::Rising | Kind::Longs | Kind::Constant => DataType::I64,
            Kind::Unsigned => DataType::Integer(Scalar::U64),
            Kind::Huge => DataType::HugeInt,
            Kind::Money => DataType::Decimal { precision: 38, scale: 2 },
            Kind::Doubles | Kind::Quarters => DataType::F64,
            Kind::Singles => DataType::Float(Scalar::F32),
            Kind::Words | Kind::Paths => DataType::String,
        }
    }

    fn value(self, rng: &mut Rng, row: usize) -> Value {
        const ODD: [f64; 7] =
            [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0];
        let mut integer = |least: i128, greatest: i128| {
            let near = [least, greatest, least / 2 + greatest / 2, least + 1][rng.usize(..4)];
            Value::Integer(if rng.bool() { near } else { rng.i128(least..=greatest) })
        };
        match self {
            Kind::Longs => integer(i64::MIN.into(), i64::MAX.into()),
            Kind::Unsigned => integer(0, u64::MAX.into()),
            Kind::Huge => integer(-1 << 100, 1 << 100),
            Kind::Money => integer(-100_000, 100_000),
            Kind::Truths => Value::Bool(rng.bool()),
            Kind::Few(count) => Value::Integer((rng.i64(..).rem_euclid(count) - 1).into()),
            Kind::Rising => Value::Integer(row as i128 / 3),
            Kind::Constant => Value::Integer(7),
            Kind::Doubles | Kind::Singles if rng.u8(..4) == 0 => Value::Float(ODD[rng.usize(..7)]),
            // Some differ only in their last bits.
            Kind::Doubles if rng.bool() => Value::Float(1.0 + f64::EPSILON * f64::from(rng.u8(..))),
            Kind::Doubles => Value::Float((rng.f64() - 0.5) * 1e6),
            Kind::Singles => Value::Float((rng.f32() - 0.5).into()),
            Kind::Quarters => Value::Float(f64::from(rng.i8(..)) / 4.0),
            Kind::Words => {
                let words =
                    ["", "\0", "a", "a\0", "ab", "abcdefg", "abcdefg\0", "abcdefgh", "é", "Z"];
                Value::text(words[rng.usize(..words.len())])
            }
            Kind::Paths => {
                let tail: String =
                    (0..rng.usize(..24)).map(|_| ['\0', 'a', 'b', 'é'][rng.usize(..4)]).collect();
                Value::text(&format!("/a/common/{}{tail}", rng.u16(..)))
            }
        }
    }
}

/// Some columns, and a last one that numbers the rows.
struct Sample {
    columns: Vec<Vec<Value>>,
    plan: Plan,
}

impl Sample {
    /// Half of the columns have nulls.
    fn random(rng: &mut Rng, rows: usize, kinds: &[Kind]) -> Sample {
        let column = |kind: &Kind| {
            let nulls = [0.0, 0.0, 0.0, 0.1, 0.1, 0.8][rng.usize(..6)];
            let value = |row| if rng.f64() < nulls { Value::Null } else { kind.value(rng, row) };
            (kind.ty(), (0..rows).map(value).collect())
        };
        let columns = kinds.iter().map(column).collect();
        Sample::new(columns, rng.u8(..3))
    }

    /// `form` chooses among plain vectors, Arrow's layouts, and the compact form with its facts.
    fn new(mut columns: Vec<(DataType, Vec<Value>)>, form: u8) -> Sample {
        let (rows, settings) = (columns[0].1.len(), Settings::default());
        columns.push((DataType::I64, (0..rows as i128).map(Value::Integer).collect()));
        let field = |(at, (ty, _)): (usize, &(DataType, _))| Field {
            name: format!("c{at}").into(),
            ty: ty.clone(),
        };
        let fields: Vec<Field> = columns.iter().enumerate().map(field).collect();
        let vectors =
            columns.iter().map(|(ty, values)| Arc::new(Vector::from_values(ty.clone(), values)));
        let batch = Batch::new(rows, vectors.collect());
        let source = match form {
            0 => Resident::loaded(fields, vec![batch], &settings).unwrap(),
            1 if fields.iter().all(|field| field.ty != DataType::HugeInt) => {
                let arrow = batch.to_arrow(&fields, &settings).unwrap();
                Resident::from_arrow(schema_of(&fields), &[arrow]).unwrap()
            }
            _ => Resident::from_batch(fields, batch),
        };
        let columns = columns.into_iter().map(|(_, values)| values).collect();
        Sample { columns, plan: Plan::scan(Arc::new(source)) }
    }

    fn rows(&self) -> usize {
        self.columns[0].len()
    }

    fn term(&self, column: usize) -> Term {
        self.plan.columns()[column].term()
    }

    fn sort_keys(&self, keys: &[By]) -> Vec<SortKey> {
        let key = |by: &By| SortKey {
            term: self.term(by.column),
            descending: by.descending,
            nulls_first: by.nulls_first,
        };
        keys.iter().map(key).collect()
    }

    fn compare(&self, keys: &[By], a: usize, b: usize) -> Ordering {
        let mut orders = keys
            .iter()
            .map(|by| by.compare(&self.columns[by.column][a], &self.columns[by.column][b]));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn sorted(&self, keys: &[By], rows: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut rows = Vec::from_iter(rows);
        rows.sort_by(|&a, &b| self.compare(keys, a, b));
        rows
    }

    /// The rows of each group, in their order.
    fn groups(&self, keys: &[usize], order: &[By]) -> Vec<Vec<usize>> {
        let keys: Vec<By> = keys.iter().map(|&column| By::rising(column)).collect();
        let rows = self.sorted(&[&keys, order].concat(), 0..self.rows());
        rows.chunk_by(|&a, &b| self.compare(&keys, a, b).is_eq()).map(Vec::from).collect()
    }

    /// The columns of the result.
    fn run(&self, operation: Operation, settings: &Settings) -> Result<Vec<Vec<Value>>> {
        let batches = execute::run(&Plan::new(operation, [self.plan.clone()]), settings)?;
        let all = Batch::concatenate(&batches, settings)?;
        Ok(all.columns().iter().map(|it| (0..it.len()).map(|row| it.get(row)).collect()).collect())
    }
}

#[derive(Clone, Copy, Debug)]
struct By {
    column: usize,
    descending: bool,
    nulls_first: bool,
}

impl By {
    fn rising(column: usize) -> By {
        By { column, descending: false, nulls_first: false }
    }

    fn random(rng: &mut Rng, column: usize) -> By {
        By { column, descending: rng.bool(), nulls_first: rng.bool() }
    }

    fn compare(&self, a: &Value, b: &Value) -> Ordering {
        let is_reversed =
            if a.is_null() || b.is_null() { self.nulls_first } else { self.descending };
        if is_reversed { b.order(a) } else { a.order(b) }
    }
}

fn any_kind(rng: &mut Rng) -> Kind {
    KINDS[rng.usize(..KINDS.len())]
}

fn integers(values: impl IntoIterator<Item = i64>) -> (DataType, Vec<Value>) {
    (DataType::I64, values.into_iter().map(|it| Value::Integer(it.into())).collect())
}

/// Text that shows which values a fold was given, and in what order.
fn listed<'a>(values: impl IntoIterator<Item = &'a Value>) -> Value {
    Value::text(&format!("{:?}", Vec::from_iter(values)))
}

fn listing(order: Vec<SortKey>) -> Monoid {
    let body = |args: &[Vector], bounds: &[usize]| {
        let values: Vec<Value> = (0..args[0].len()).map(|row| args[0].get(row)).collect();
        let lists: Vec<Value> = bounds.windows(2).map(|it| listed(&values[it[0]..it[1]])).collect();
        Ok(Vector::from_values(DataType::String, &lists))
    };
    Monoid::Ordered(Ordered::new("listing", body), order)
}

/// Of each set of rows with one value, the first.
fn without_repeats(rows: Vec<usize>, values: &[Value]) -> Vec<usize> {
    let is_first =
        |at: &usize| rows[..*at].iter().all(|&it| values[it].order(&values[rows[*at]]).is_ne());
    (0..rows.len()).filter(is_first).map(|at| rows[at]).collect()
}

/// Equal as SQL has it, so that any NaN will do for another.
#[track_caller]
fn assert_same(found: &[Value], wanted: &[Value], case: &dyn std::fmt::Debug) {
    assert_eq!(found.len(), wanted.len(), "{case:?}");
    if let Some(row) = found.iter().zip(wanted).position(|(a, b)| a.order(b).is_ne()) {
        panic!("row {row} is {:?}, not {:?}, in {case:?}", found[row], wanted[row]);
    }
}
