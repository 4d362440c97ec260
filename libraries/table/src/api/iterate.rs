//! Loops over tables. A step is called to describe a round, and the loop runs when its rows are needed.

use std::sync::Arc;

use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Carried, Failure, Loop, Settings};

use super::Table;
use crate::plan::{Fold, Gives, Iterate, Monoid, Operation, Plan, SortKey, State, WindowFunction};
use crate::source::Source;
use crate::storage::Resident;
use crate::term::{Column, Op, Term};
use crate::{Class, DataType, Error, Field, Result, Value, execute, functions, optimizer};

/// A step that gives wider types than it was given is described again, at most this often.
const MOST_WIDENINGS: usize = 3;

type Test<'t> = dyn FnOnce(&[Table], &[Table]) -> Result<Table> + 't;

/// Which rows a loop gives, and when it ends.
pub struct Rounds<'t> {
    gives: Gives,
    bound: Option<u64>,
    limit: Option<u64>,
    tolerance: Option<f64>,
    until: Option<Box<Test<'t>>>,
}

impl<'t> Rounds<'t> {
    fn new(gives: Gives) -> Rounds<'t> {
        Rounds { gives, bound: None, limit: None, tolerance: None, until: None }
    }

    /// The first rows, and those of each round until one gives none. A step sees only the rows of the
    /// round before. This is SQL's recursive `UNION ALL`.
    pub fn all() -> Rounds<'t> {
        Rounds::new(Gives::All)
    }

    /// The same, but a row that has been given before is dropped, as by SQL's recursive `UNION`.
    pub fn distinct() -> Rounds<'t> {
        Rounds::new(Gives::Distinct)
    }

    /// Each round's rows replace those before, and the loop gives the last. With no bound, test or
    /// tolerance, it ends after a round that gives the rows that it saw, in any order.
    pub fn last() -> Rounds<'t> {
        Rounds::new(Gives::Last).limit(Loop::USUAL_LIMIT)
    }

    /// It ends after this many rounds, if not before.
    pub fn at_most(self, rounds: u64) -> Rounds<'t> {
        Rounds { bound: Some(rounds), ..self }
    }

    /// Without a bound, it fails after this many rounds. By default that is as for a [`Loop`] if
    /// it gives its last rows, and else the settings' `max_rounds`.
    pub fn limit(self, rounds: u64) -> Rounds<'t> {
        Rounds { limit: Some(rounds), ..self }
    }

    /// It ends after a round that moves no float by more than this, and changes nothing else. Rows
    /// are matched by their other columns, and then in the order of their floats.
    pub fn tolerance(self, tolerance: f64) -> Rounds<'t> {
        Rounds { tolerance: Some(tolerance), ..self }
    }

    /// It ends after a round for which `test(before, after)`, a column of bools, is true in each row.
    pub fn until(self, test: impl FnOnce(&[Table], &[Table]) -> Result<Table> + 't) -> Rounds<'t> {
        Rounds { until: Some(Box::new(test)), ..self }
    }

    fn plan(
        self,
        firsts: &[Table],
        step: &mut dyn FnMut(&[Table]) -> Result<Vec<Table>>,
    ) -> Result<Plan> {
        let has_test = self.tolerance.is_some() || self.until.is_some();
        if self.gives != Gives::Last && (has_test || firsts.len() > 1) {
            let why =
                "a loop that gives the rows of all rounds has one table, and no test or tolerance";
            return Err(Error::query(why));
        } else if firsts.is_empty() {
            return Err(Error::query("a loop needs a table to start from"));
        } else if self.tolerance.is_some_and(|it| it.is_nan() || it < 0.0) {
            return Err(Error::query("a tolerance is a number that is not negative"));
        }
        let (states, steps) = described(firsts, step)?;
        let results = states.iter().map(|it| State::new("next state", it.fields().to_vec()));
        let (results, mut tests): (Vec<_>, _) = (results.collect(), Vec::new());
        if self.tolerance.is_some()
            || self.gives == Gives::Last && !has_test && self.bound.is_none()
        {
            let changes =
                (states.iter().zip(&results).zip(&steps)).map(|((before, after), step)| {
                    changes([before, after].map(|it| Plan::scan(it.clone())), step, self.tolerance)
                });
            let changes = changes.collect::<Result<Vec<_>>>()?;
            tests.push(match &changes[..] {
                [only] => only.clone(),
                _ => Plan::new(Operation::Union(Vec::new()), changes),
            });
        }
        if let Some(until) = self.until {
            let test = until(&tables(&states), &tables(&results))?.plan().fresh_copy();
            let [holds @ Column { ty: DataType::Bool, .. }] = test.columns() else {
                return Err(Error::query("the test of a loop has to give one column of bools"));
            };
            let fails = holds.term().same(Term::truth(true)).negated();
            tests.push(test.filter(fails).select(&[]));
        }
        let firsts =
            states.iter().zip(firsts).map(|(it, first)| it.conformed(first.plan().fresh_copy()));
        let firsts = firsts.collect::<Result<_>>()?;
        Iterate {
            results,
            bound: self.bound,
            limit: self.limit,
            ..Iterate::new(self.gives, states)
        }
        .plan(firsts, steps, tests.into_iter().map(first_row).collect())
    }
}

impl Table {
    /// A loop that starts from these rows. `step` describes a round, and gives the same columns, by
    /// name. If it gives wider types, it is called again on those.
    ///
    /// ```
    /// use spelter_table::{Rounds, Table, col, lit};
    ///
    /// let halves = Table::from_list(vec![40i64]).iterate(Rounds::all(), |last| {
    ///     last.filter(col("value").gt(lit(10)))?.select([(col("value") - lit(10)).alias("value")])
    /// })?;
    /// assert_eq!(halves.whole(&spelter::Settings::default())?.len(), 4);
    /// # Ok::<(), spelter_table::Error>(())
    /// ```
    pub fn iterate(
        &self,
        rounds: Rounds,
        mut step: impl FnMut(&Table) -> Result<Table>,
    ) -> Result<Table> {
        let step = &mut |states: &[Table]| Ok(vec![step(&states[0])?]);
        Table::checked(rounds.plan(std::slice::from_ref(self), step)?)
    }

    /// Runs it, for a loop to carry. The copy keeps nothing else alive, and code that reads it serves
    /// for any other of its types.
    pub fn settled(&self, settings: &Settings) -> Result<Table> {
        let (own, none) = (std::slice::from_ref(self), Rounds::last().at_most(0));
        Ok(iterate_together(own, none, |it| Ok(it.to_vec()), settings)?.remove(0))
    }

    /// Whether it has the other's rows, as a [tolerance](Rounds::tolerance) has it.
    pub fn is_near(&self, other: &Table, tolerance: f64, settings: &Settings) -> Result<bool> {
        let (own, fields) = (self.plan(), self.fields());
        let types = |plan: &Plan| plan.columns().iter().map(|it| it.ty.clone()).collect::<Vec<_>>();
        let Some(other) = by_name(other, &fields).ok().filter(|it| types(it) == types(own)) else {
            return Ok(false);
        };
        let changes = changes([other, own.clone()], own, Some(tolerance))?;
        Ok(Table::from_plan(first_row(changes)).whole(settings)?.is_empty())
    }
}

impl Carried for Table {
    type Kept = ();

    fn settle(
        after: &mut [Table],
        before: &[Table],
        tolerance: Option<f64>,
        (): &mut (),
        settings: &Settings,
    ) -> Result<bool, Failure> {
        for table in &mut *after {
            *table = table.settled(settings)?;
        }
        let Some(tolerance) = tolerance else { return Ok(false) };
        let is_near = |is_near, (new, old): (&Table, _)| {
            Ok(is_near && new.is_near(old, tolerance, settings)?)
        };
        after.iter().zip(before).try_fold(true, is_near)
    }
}

fn first_row(plan: Plan) -> Plan {
    Plan::new(Operation::Limit { offset: 0, count: Some(1) }, [plan])
}

/// As [`Table::iterate`] with [`Rounds::last`], for tables that change together. It runs now.
pub fn iterate_together(
    firsts: &[Table],
    rounds: Rounds,
    mut step: impl FnMut(&[Table]) -> Result<Vec<Table>>,
    settings: &Settings,
) -> Result<Vec<Table>> {
    Together::new(firsts, rounds, &mut step)?.run(settings)
}

/// Such a loop, described. A host that calls its steps under a lock can run it without that.
pub struct Together(Table);

impl Together {
    pub fn new(
        firsts: &[Table],
        rounds: Rounds,
        step: &mut dyn FnMut(&[Table]) -> Result<Vec<Table>>,
    ) -> Result<Together> {
        if rounds.gives != Gives::Last {
            return Err(Error::query("only a loop that gives its last rows has several tables"));
        }
        Table::checked(rounds.plan(firsts, step)?).map(Together)
    }

    pub fn run(&self, settings: &Settings) -> Result<Vec<Table>> {
        let plan = self.0.plan();
        let Operation::Iterate(it) = plan.operation() else { unreachable!("it is a loop") };
        let lasts = execute::last_states(&optimizer::optimize(plan)?, settings)?;
        let table = |(state, rows): (&Arc<State>, _)| {
            Table::from_source(Arc::new(Resident::from_batch(state.fields().to_vec(), rows)))
        };
        Ok(it.states.iter().zip(lasts).map(table).collect())
    }
}

fn tables(states: &[Arc<State>]) -> Vec<Table> {
    states.iter().map(|state| Table::from_source(state.clone())).collect()
}

/// The states, with types that hold what the steps give, and those steps.
fn described(
    firsts: &[Table],
    step: &mut dyn FnMut(&[Table]) -> Result<Vec<Table>>,
) -> Result<(Vec<Arc<State>>, Vec<Plan>)> {
    let (mut fields, mut widenings): (Vec<Vec<Field>>, _) =
        (firsts.iter().map(Table::fields).collect(), 0);
    loop {
        let states: Vec<_> = fields.iter().map(|it| State::new("state", it.clone())).collect();
        let (steps, wanted) = (step(&tables(&states))?, states.len());
        if steps.len() != wanted {
            return Err(Error::query(format!(
                "the step gives {} tables for {wanted}",
                steps.len()
            )));
        }
        let steps = steps.iter().zip(&fields).map(|(step, fields)| by_name(step, fields));
        let (steps, mut has_widened) = (steps.collect::<Result<Vec<_>>>()?, false);
        for (field, column) in fields.iter_mut().flatten().zip(steps.iter().flat_map(Plan::columns))
        {
            let own = Column::new("", field.ty.clone()).term();
            let ty = functions::common_type(&[&own, &column.term()]).map_err(|_| {
                let (name, from, to) = (&field.name, &field.ty, &column.ty);
                Error::query(format!("`{name}` starts as {from}, but the step makes it {to}"))
            })?;
            has_widened |= std::mem::replace(&mut field.ty, ty) != field.ty;
        }
        if !has_widened || widenings == MOST_WIDENINGS {
            let steps = states.iter().zip(steps).map(|(state, step)| state.conformed(step));
            return steps.collect::<Result<_>>().map(|steps| (states.clone(), steps));
        }
        widenings += 1;
    }
}

/// A copy of its plan, as it may read a table that the first rows do, with the fields' columns in order.
fn by_name(step: &Table, fields: &[Field]) -> Result<Plan> {
    let plan = step.plan().fresh_copy();
    let own = |field: &Field| plan.columns().iter().find(|it| it.name == field.name).cloned();
    match fields.iter().map(own).collect::<Option<Vec<_>>>() {
        Some(columns) if columns.len() == plan.columns().len() => Ok(plan.select(&columns)),
        _ => {
            let wanted: Vec<&str> = fields.iter().map(|it| &*it.name).collect();
            let (wanted, found) = (wanted.join(", "), step.columns().join(", "));
            Err(Error::query(format!("the step has to give the columns ({wanted}), not ({found})")))
        }
    }
}

/// A plan with no columns, and with rows unless the two are alike. `step` is what made the second.
fn changes([before, after]: [Plan; 2], step: &Plan, tolerance: Option<f64>) -> Result<Plan> {
    let tolerance = tolerance.filter(|&it| it > 0.0);
    let is_loose = |it: &&Column| tolerance.is_some() && matches!(it.ty.class(), Class::Float(_));
    let is_odd = |it: &&Column| {
        it.ty.class() == Class::Opaque || tolerance.is_some() && it.ty.as_tensor().is_some()
    };
    if let Some(Column { name, ty, .. }) = step.columns().iter().find(is_odd) {
        let why = format!(
            "a change in `{name}`, of type {ty}, cannot be measured; give a test or a bound"
        );
        return Err(Error::query(why));
    }
    let exact = |plan: &Plan| -> Vec<Term> {
        plan.columns().iter().filter(|it| !is_loose(it)).map(Column::term).collect()
    };
    let may_repeat =
        step.columns().iter().any(|it| is_loose(&it)) && !optimizer::is_unique(step, &exact(step));
    let signed = |(mut rows, sign): (Plan, i64)| {
        if may_repeat {
            let key =
                |it: &Column| SortKey { term: it.term(), descending: false, nulls_first: false };
            let order = rows.columns().iter().filter(is_loose).map(key).collect();
            let functions = vec![(Column::new("repeat", DataType::I64), WindowFunction::RowNumber)];
            rows =
                Plan::new(Operation::Window { partition: exact(&rows), order, functions }, [rows]);
        }
        let sign = Term::literal(Value::Integer(sign.into()), DataType::I32);
        rows.extend([(Column::new("sign", DataType::I32), sign)])
    };
    let both = [(before, -1), (after, 1)].map(signed);
    let columns: Vec<Column> = both[0].columns().iter().map(Column::fresh).collect();
    let (sign, own) = columns.split_last().expect("it has a sign");
    let mut folds = Vec::new();
    let mut fold = |monoid, of: &Column, ty: DataType, side: Option<BinaryOp>| {
        let filter = side.map(|op| sign.term().compare(op, Term::integer(0)));
        let column = Column::new(of.name.clone(), ty.clone());
        let args = vec![of.term().convert(ty)];
        folds.push((column.clone(), Fold { monoid, args, filter, distinct: false }));
        column.term()
    };
    let surplus = fold(Monoid::Sum, sign, DataType::I64, None);
    let mut differences = vec![surplus.compare(BinaryOp::Ne, Term::integer(0))];
    let tolerance = Term::literal(Value::Float(tolerance.unwrap_or(0.0)), DataType::F64);
    for column in own.iter().filter(is_loose) {
        let [before, after] = [BinaryOp::Lt, BinaryOp::Gt]
            .map(|side| fold(Monoid::Max, column, DataType::F64, Some(side)));
        let moved = after.clone().arithmetic(BinaryOp::Sub, before.clone(), DataType::F64);
        let distance = Term::new(Op::Unary(UnaryOp::Abs), [moved], DataType::F64);
        let is_near =
            Term::any([before.same(after), distance.compare(BinaryOp::Le, tolerance.clone())]);
        differences.push(is_near.same(Term::truth(true)).negated());
    }
    let keys = own.iter().filter(|it| !is_loose(it)).map(|it| (it.fresh(), it.term())).collect();
    let groups = Plan::new(Operation::Union(columns.clone()), both).group(keys, folds);
    Ok(groups.filter(Term::any(differences)).select(&[]))
}
