//! The array that some triples make.
//!
//! A null or NaN key is an error, and a null or NaN value is no entry. Values at one place are
//! combined in the order given, and zeros and empty strings are dropped after that.

use std::sync::Arc;

use spelter::{Literal, Settings};
use spelter_table::series::Series;
use spelter_table::storage::{Ranked, SortedSet, Vector};
use spelter_table::{DataType, Expr, Table, col};

use super::items::{cast, number_type, quoted, ranked_keys};
use super::{AXES, Assoc, Items, Keyed, State, TRIPLE};
use crate::arrange::Entries;
use crate::build::first_where;
use crate::{Error, Matrix, Monoid, Operator, Result, Values};

/// How triples become entries.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub duplicates: Duplicates,
    /// Whether a zero is an entry, as a distance may be, here and in all that is made from it.
    pub keeps_zeros: bool,
}

/// What becomes of several values at one place.
#[derive(Clone, Debug, Default)]
pub enum Duplicates {
    /// Numbers are summed, and of anything else the least is kept.
    #[default]
    Usual,
    /// Folded in order. `PLUS` joins strings, which take only that, `MIN`, `MAX`, `FIRST` and `SECOND`.
    Fold(Operator),
    Count,
    Mean,
    Refused,
}

impl Duplicates {
    pub fn named(name: &str) -> Result<Duplicates> {
        Ok(match name {
            "sum" | "add" | "plus" | "concat" => Duplicates::Fold(Operator::PLUS),
            "prod" | "times" => Duplicates::Fold(Operator::TIMES),
            "min" | "max" | "first" => Duplicates::Fold(Operator::named(name)?),
            "last" => Duplicates::Fold(Operator::SECOND),
            "count" => Duplicates::Count,
            "mean" => Duplicates::Mean,
            "error" | "unique" => Duplicates::Refused,
            _ => {
                let known = "sum, prod, min, max, first, last, count, mean or error";
                return Err(Error::query(format!("duplicates combine by {known}, not `{name}`")));
            }
        })
    }
}

impl Assoc {
    /// Entry `i` is at `rows[i]`, `columns[i]`. Numbers become `i64` or `f64`.
    pub fn new(
        rows: impl Into<Items>,
        columns: impl Into<Items>,
        values: impl Into<Items>,
        rules: &Rules,
        settings: &Settings,
    ) -> Result<Assoc> {
        let parts: [Items; 3] = [rows.into(), columns.into(), values.into()];
        Keyed::of_triples(&parts, rules, settings).map(Assoc::from)
    }

    /// An entry for each row of a table. `value` is a column, a constant or any expression.
    pub fn from_table(
        table: &Table,
        keys: [&str; 2],
        value: Expr,
        rules: &Rules,
        settings: &Settings,
    ) -> Result<Assoc> {
        Keyed::read(&triples_of(table, keys, value)?, rules, settings).map(Assoc::from)
    }

    /// As [`Self::from_table`], but nothing is read yet, and a selection by keys filters the table.
    pub fn bound(table: &Table, keys: [&str; 2], value: Expr, rules: &Rules) -> Result<Assoc> {
        Ok(State::Bound(triples_of(table, keys, value)?, rules.clone()).into())
    }

    /// A key for each row and column of a matrix, in any order.
    pub fn from_matrix(
        matrix: &Matrix,
        rows: impl Into<Items>,
        columns: impl Into<Items>,
        rules: &Rules,
        settings: &Settings,
    ) -> Result<Assoc> {
        let (keys, (height, width)) = ([rows.into().vector, columns.into().vector], matrix.shape());
        if (keys[0].len(), keys[1].len()) != (height, width) {
            let given = format!("{} row keys and {} column keys", keys[0].len(), keys[1].len());
            return Err(Error::data(format!("a matrix of {height} x {width} cannot have {given}")));
        }
        let [rows, columns, values] = matrix.to_entries(settings)?;
        let ty = match values.scalar() {
            spelter::Scalar::Bool => DataType::Bool,
            scalar if scalar.is_float() => DataType::Float(scalar),
            scalar => DataType::Integer(scalar),
        };
        let (rows, columns) =
            (keys[0].at(&rows.into(), settings)?, keys[1].at(&columns.into(), settings)?);
        Assoc::new(rows, columns, Vector::from_column(ty, values), rules, settings)
    }
}

pub(super) fn triples_of(table: &Table, [row, column]: [&str; 2], value: Expr) -> Result<Table> {
    table.select([col(row), col(column), value].iter().zip(TRIPLE).map(|(it, name)| it.alias(name)))
}

/// Triples whose keys have been ranked.
pub(super) struct Triples {
    pub count: usize,
    pub keys: [SortedSet; 2],
    /// Functions of a triple's number that give a position in each set, wherever it is `present`.
    pub places: [Series; 2],
    pub values: Values,
    pub labels: Option<SortedSet>,
    pub present: Option<Series>,
}

/// The keys of one axis, none of which is missing.
pub(super) fn whole_keys(keys: &Arc<Vector>, axis: usize, settings: &Settings) -> Result<Ranked> {
    let ranked = ranked_keys(keys, settings)?;
    let Some(present) = &ranked.present else { return Ok(ranked) };
    let first = first_where(&series!("!present(i)", present), keys.len(), settings)?.unwrap_or(0);
    let what = if keys.get(first).is_null() { "null" } else { "NaN" };
    Err(Error::data(format!("the {} key at position {first} is {what}", AXES[axis])))
}

impl Keyed {
    pub(super) fn read(triples: &Table, rules: &Rules, settings: &Settings) -> Result<Keyed> {
        let batch = triples.whole(settings)?;
        let parts = std::array::from_fn(|at| batch.columns()[at].clone().into());
        Keyed::of_triples(&parts, rules, settings)
    }

    fn of_triples(parts: &[Items; 3], rules: &Rules, settings: &Settings) -> Result<Keyed> {
        let lengths = || parts.iter().filter(|it| !it.is_scalar).map(|it| it.vector.len());
        let count = lengths().next().unwrap_or(1);
        if lengths().any(|len| len != count) {
            let [rows, columns, values] = parts.each_ref().map(|it| it.vector.len());
            return Err(Error::data(format!(
                "the lengths differ: {rows} row keys, {columns} column keys and {values} values"
            )));
        }
        let rows = whole_keys(&parts[0].vector, 0, settings)?;
        let columns = whole_keys(&parts[1].vector, 1, settings)?;
        let place =
            |axis: usize, places| if parts[axis].is_scalar { series!("0L") } else { places };
        let places = [place(0, rows.places), place(1, columns.places)];
        Triples::new(count, [rows.set, columns.set], places, &parts[2], settings)?
            .keyed(rules, settings)
    }
}

impl Triples {
    pub fn new(
        count: usize,
        keys: [SortedSet; 2],
        places: [Series; 2],
        given: &Items,
        settings: &Settings,
    ) -> Result<Triples> {
        let (mut values, labels, mut present) = match number_type(given.vector.ty()) {
            Some(ty) => {
                let numbers = cast(&given.vector, &ty, settings)?;
                let values = Values::from(numbers.to_column(settings)?).simplified();
                (values, None, numbers.presence(settings)?)
            }
            None if SortedSet::can_hold(given.vector.ty()) => {
                let Ranked { set, places, present } = SortedSet::rank(&given.vector, settings)?;
                let codes = series!("places(i) + 1L", places).stored(places.len(), settings)?;
                (Values::Stored(codes), Some(set), present)
            }
            None => {
                let ty = given.vector.ty();
                return Err(Error::query(format!(
                    "values are numbers, strings or times, not {ty}"
                )));
            }
        };
        if given.is_scalar {
            values = values.simplified();
            present = present.map(|_| series!("false"));
        }
        Ok(Triples { count, keys, places, values, labels, present })
    }

    pub fn keyed(mut self, rules: &Rules, settings: &Settings) -> Result<Keyed> {
        if let Some(present) = self.present.take() {
            let kept = present.selection(self.count, settings)?;
            for places in &mut self.places {
                *places = places.gathered(&kept, settings)?;
            }
            (self.count, self.values) = (kept.len(), self.values.gathered(&kept));
        }
        let counts = || self.folded(&Values::Same(Literal::from(1i64)), &Operator::PLUS, settings);
        let folded = |operator| self.folded(&self.values, operator, settings);
        let mut labels = self.labels.clone();
        let matrix = match (&rules.duplicates, &self.labels) {
            (Duplicates::Usual, None) => folded(&Operator::PLUS)?,
            (Duplicates::Usual, Some(_)) => folded(&Operator::MIN)?,
            (Duplicates::Fold(operator), None) => folded(operator)?,
            (Duplicates::Fold(operator), Some(_)) if chooses(operator) => folded(operator)?,
            (Duplicates::Fold(operator), Some(set))
                if operator.is(&Operator::PLUS) && *set.ty() == DataType::String =>
            {
                match folded(&Operator::FIRST)? {
                    lone if lone.count(settings)? == self.count => lone,
                    _ => return self.joined(set, rules, settings),
                }
            }
            (Duplicates::Count, _) => {
                labels = None;
                counts()?
            }
            (Duplicates::Mean, None) => {
                let sums = self.folded(
                    &self.values.cast(spelter::Scalar::F64),
                    &Operator::PLUS,
                    settings,
                )?;
                sums.intersection(&counts()?, &Operator::DIVIDE)?
            }
            (Duplicates::Refused, _) => match folded(&Operator::FIRST)? {
                lone if lone.count(settings)? == self.count => lone,
                _ => return Err(self.first_repeat(&counts()?, settings)?),
            },
            (_, Some(set)) => {
                let known = "min, max, first, last, count or error (and strings by sum)";
                return Err(Error::query(format!(
                    "values of type {} combine by {known}",
                    set.ty()
                )));
            }
        };
        let keyed = Keyed { keys: self.keys, matrix, labels, keeps_zeros: rules.keeps_zeros };
        Ok(match &keyed.labels {
            None => keyed.with_numbers(&keyed.matrix),
            Some(set) if !set.is_empty() && set.vector().get(0).as_text() == Some("") => {
                keyed.with_entries(keyed.matrix.select_by(&Operator::NE, 1i64.into())?)
            }
            Some(_) => keyed,
        })
    }

    fn folded(&self, values: &Values, operator: &Operator, settings: &Settings) -> Result<Matrix> {
        let [rows, columns] = self.places.clone();
        let entries = Entries { count: self.count, rows, columns, values: values.clone() };
        // A fold starts from the first value, so the identity only has to fit every type.
        let (shape, fold) =
            ((self.keys[0].len(), self.keys[1].len()), Monoid::new(operator.clone(), false));
        // SAFETY: the places are positions in the sets, whose lengths are within the limit.
        let matrix = unsafe { entries.arranged(shape, Some(&fold), settings) }?;
        Ok(matrix.into())
    }

    /// The strings at each place, end to end.
    fn joined(&self, labels: &SortedSet, rules: &Rules, settings: &Settings) -> Result<Keyed> {
        let stored = |it: &Series| series!("it(i)", it).stored(self.count, settings);
        let number =
            |it| Ok::<_, Error>(Vector::from_column(DataType::I64, stored(it)?.column().clone()));
        let places = stored(&series!("code(i) - 1L", code = self.values.at()))?;
        let parts = [
            number(&self.places[0])?,
            number(&self.places[1])?,
            labels.vector().at(&places, settings)?,
        ];
        let table = Table::from_vectors(TRIPLE.map(Arc::from).into_iter().zip(parts).collect())?;
        let groups =
            table.group_by([TRIPLE[0], TRIPLE[1]])?.agg([col(TRIPLE[2]).str().join("")])?;
        let batch = groups.whole(settings)?;
        let place = |axis: usize| batch.columns()[axis].to_column(settings).map(Series::from);
        let (places, values) = ([place(0)?, place(1)?], batch.columns()[2].clone().into());
        let rules = Rules { duplicates: Duplicates::Usual, ..*rules };
        Triples::new(batch.len(), self.keys.clone(), places, &values, settings)?
            .keyed(&rules, settings)
    }

    fn first_repeat(&self, counts: &Matrix, settings: &Settings) -> Result<Error> {
        let repeats = counts.select_by(&Operator::GT, 1i64.into())?.to_entries(settings)?;
        let [row, column, count] = repeats.map(|it| it.get(0).as_integer() as usize);
        let (row, column) =
            (quoted(self.keys[0].vector(), row), quoted(self.keys[1].vector(), column));
        Ok(Error::data(format!("there are {count} values at row {row}, column {column}")))
    }
}

/// Whether it gives one of its operands by their order or place, and so serves for any values.
pub(super) fn chooses(operator: &Operator) -> bool {
    [Operator::MIN, Operator::MAX, Operator::FIRST, Operator::SECOND]
        .iter()
        .any(|it| operator.is(it))
}
