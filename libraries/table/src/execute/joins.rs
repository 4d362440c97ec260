//! A join as steps of its left side's comprehension, once its right side has been run and indexed.

use std::sync::Arc;

use spelter::ir::BinaryOp::{Eq, Gt, Sub};

use super::comprehension::{Body, Comprehension, Definition, Probe, Rows, Run, Step};
use super::hoist::hash_of;
use super::index::{Index, Ordinals, Packing, has_words};
use super::kernel::Form;
use super::rounds::Bound;
use super::spill::Buckets;
use super::{Execution, Sieve, compute};
use crate::native::Native;
use crate::plan::{Join, JoinKey, JoinKind, Operation, Plan};
use crate::storage::{Batch, Facts, Vector};
use crate::term::{Column, Op, Term};
use crate::{Class, DataType, Error, Result, Value};

/// The right side of a join, as the left looks in it.
#[derive(Clone)]
pub(super) struct Indexed {
    batch: Batch,
    columns: Vec<Column>,
    index: Arc<Index>,
    /// These and the condition are terms of the plan.
    keys: Vec<Term>,
    condition: Term,
}

/// About the most rows that a comprehension of this plan starts from.
fn size_of(plan: &Plan) -> u64 {
    let (mut waiting, mut most) = (vec![plan], 1);
    while let Some(plan) = waiting.pop() {
        match plan.operation() {
            Operation::Scan(source, _) => most = most.max(source.rows()),
            // Going into each use could take exponential time.
            Operation::Shared(_) => most = most.max(1 << 20),
            _ => waiting.extend(plan.inputs()),
        }
    }
    most
}

/// The column that has this key's value.
fn key_column(key: &Term) -> Option<&Column> {
    match (key.op(), key.args()) {
        _ if key.ty().class() != Class::Integer => None,
        (Op::Convert, [x]) => key_column(x),
        _ => key.as_column(),
    }
}

/// Pairs of keys that have to be equal and not null.
fn strict_keys(keys: &[JoinKey]) -> Vec<[Term; 2]> {
    let without_nulls = |key: &Term| {
        let filler = match key.ty().class() {
            Class::Bool => Value::Bool(false),
            Class::Float(_) => Value::Float(0.0),
            Class::Bytes => Value::text(""),
            Class::Integer | Class::Opaque => Value::Integer(0),
        };
        key.clone().is_null().choose(Term::literal(filler, key.ty().clone()), key.clone())
    };
    let pairs = keys.iter().flat_map(|key| {
        let pair = [key.left.clone(), key.right.clone()];
        if key.nulls_match {
            vec![pair.each_ref().map(without_nulls), pair.map(Term::is_null)]
        } else {
            vec![pair]
        }
    });
    pairs.collect()
}

/// A sieve for each of the other side's keys that is a column, if these values of it are few.
fn sieves_of<'a>(
    keys: impl Iterator<Item = (&'a Term, &'a Arc<Vector>)>,
    probes: u64,
) -> Vec<Sieve> {
    let sieve = |(key, values): (&Term, &Arc<Vector>)| {
        let column = key_column(key).filter(|_| 4 * values.len() as u64 <= probes)?.clone();
        Some(Sieve { column, index: Arc::new(Index::bitmap_of(values, probes)?) })
    };
    keys.filter_map(sieve).collect()
}

impl Execution<'_> {
    pub(super) fn join(
        &self,
        plan: &Plan,
        join: &Join,
        sieves: Vec<Sieve>,
    ) -> Result<Comprehension> {
        let [left, right] = plan.inputs() else { unreachable!("a join has two sides") };
        let (mut asked_of_left, mut asked_of_right) = (left.clone(), right.clone());
        if join.kind == JoinKind::Full {
            return self.open(&as_union(plan, join), sieves);
        }
        let keys = strict_keys(&join.keys);
        let ([mut to_left, mut to_right], rest) =
            deal(sieves, &keys, plan, join.kind == JoinKind::Inner);
        let (mut early, invariant) = (None, Bound::invariant(right));
        let fits = |rows: f64| rows * (16 * left.columns().len()) as f64 <= self.allowance() as f64;
        if join.runs_left_first
            && invariant.is_none()
            && (fits(size_of(left) as f64) || fits(crate::optimizer::estimated_rows(left)))
        {
            let own: Vec<Term> = keys
                .iter()
                .map(|[key, _]| key.clone())
                .filter(|key| key_column(key).is_some())
                .collect();
            let rows = self.open(left, std::mem::take(&mut to_left))?;
            let outputs = with_keys(&rows, left.columns(), &own);
            let mut batch = self.gather(left, rows, outputs)?;
            let values = batch.columns.split_off(left.columns().len());
            let others =
                keys.iter().filter(|[key, _]| key_column(key).is_some()).map(|[_, other]| other);
            to_right.extend(sieves_of(others.clone().zip(&values), size_of(right)));
            for (key, values) in others.zip(&values) {
                asked_of_right = self.among(plan, &asked_of_right, key, values);
            }
            early = Some(batch);
        }
        let probes = early.as_ref().map_or_else(|| size_of(left), |batch| batch.len() as u64);
        let columns = columns_read(right, join);
        let own: Vec<Term> = keys.iter().map(|[_, key]| key.clone()).collect();
        let index = |batch, probes, to_left: &mut Vec<Sieve>| {
            self.indexed(batch, columns.clone(), join, &keys, probes, to_left)
        };
        let indexed = match invariant {
            // It serves all rounds, so no one round's keys may narrow it.
            Some(invariant) => Ok(invariant.indexed(|probes| {
                let rows = self.open(right, Vec::new())?;
                let outputs = with_keys(&rows, &columns, &own);
                index(self.gather(right, rows, outputs)?, probes, &mut Vec::new())
            })?),
            None => match self.right_side(&asked_of_right, &columns, &keys, to_right)? {
                Ok(batch) => {
                    let drops_misses = matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
                    let pairs = keys.iter().zip(&batch.columns[columns.len()..]);
                    for ([key, _], values) in pairs.filter(|_| drops_misses && early.is_none()) {
                        asked_of_left = self.among(plan, &asked_of_left, key, values);
                    }
                    Ok(index(batch, probes, &mut to_left)?)
                }
                Err(spilled) => Err(spilled),
            },
        };
        let mut rows = match early {
            Some(batch) => Comprehension::over(Rows::Batch(batch), left.columns()),
            None => self.open(&asked_of_left, to_left)?,
        };
        let indexed = match indexed {
            Ok(indexed) => indexed,
            Err(spilled) => {
                let rows = self.join_in_parts((plan, join), &keys, rows, spilled)?;
                return Ok(Comprehension::over(rows, plan.columns()).sifted(rest));
            }
        };
        if !can_attach(&join.kind, &indexed) {
            rows = self.by_pairs(rows, left, &join.kind, indexed)?;
        } else {
            attach(&mut rows.body, &join.kind, &indexed);
        }
        Ok(rows.sifted(rest))
    }

    /// Some of its columns and then its keys: in memory if they fit, and else on disk.
    fn right_side(
        &self,
        right: &Plan,
        columns: &[Column],
        pairs: &[[Term; 2]],
        sieves: Vec<Sieve>,
    ) -> Result<Result<Batch, Buckets>> {
        let (rows, own): (_, Vec<Term>) =
            (self.open(right, sieves)?, pairs.iter().map(|[_, key]| key.clone()).collect());
        let (outputs, mut spilled) = (with_keys(&rows, columns, &own), None);
        if pairs.is_empty() || pairs.iter().flatten().any(Term::is_volatile) {
            return self.gather(right, rows, outputs).map(Ok);
        }
        let buckets = || {
            let keys = own.iter().map(|key| Column::new("key", key.ty().clone()));
            self.right_buckets(&columns.iter().cloned().chain(keys).collect::<Vec<_>>(), pairs)
        };
        let batch = self.gather_or(right, rows, outputs, &mut |batch| {
            spilled.get_or_insert_with(buckets).add(&batch, self.settings)
        })?;
        Ok(batch.ok_or_else(|| spilled.expect("some row was spilled")))
    }

    /// The batch has these columns of the right side, and then its keys.
    fn indexed(
        &self,
        mut batch: Batch,
        mut columns: Vec<Column>,
        join: &Join,
        pairs: &[[Term; 2]],
        probes: u64,
        to_left: &mut Vec<Sieve>,
    ) -> Result<Indexed> {
        let gives_rows = matches!(join.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Single);
        let (mut keys, own): (Vec<Term>, Vec<Term>) =
            pairs.iter().map(|[a, b]| (a.clone(), b.clone())).unzip();
        let values = batch.columns.split_off(columns.len());
        let mut words = values.clone();
        for (key, words) in keys.iter_mut().zip(&mut words).filter(|(_, words)| !has_words(words)) {
            let column = Column::new("key", words.ty().clone());
            let hashes = compute(
                &Batch::new(batch.len, vec![words.clone()]),
                std::slice::from_ref(&column),
                &[hash_of(column.term())],
                self.settings,
            )?;
            (*key, *words) = (hash_of(key.clone()), hashes.columns[0].flat(self.settings)?);
        }
        let may_compare = pairs.len() > 1 || values.iter().any(|it| !has_words(it));
        let wants_rows = gives_rows || join.condition.is_some() || may_compare;
        let index = Arc::new(Index::build(&words, batch.len, wants_rows, probes, self.settings)?);
        // Where equal words do not prove that keys are equal, the keys are compared.
        let mut tests = Vec::new();
        for ([key, _], values) in pairs.iter().zip(&values) {
            if !has_words(values) || matches!(index.packing, Packing::Mixed(_)) {
                columns.push(Column::new("key", values.ty().clone()));
                batch.columns.push(values.clone());
                tests.push(key.clone().compare(Eq, columns[columns.len() - 1].term()));
            }
        }
        if let ([key], true) = (&own[..], wants_rows && index.distinct == batch.len)
            && let Some(at) = columns.iter().position(|column| Some(column) == key.as_column())
        {
            let facts = Facts { is_unique: true, ..values[0].facts.clone() };
            batch.columns[at] = Arc::new(Vector { facts, ..Vector::clone(&values[0]) });
        }
        if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
            to_left.extend(match (&keys[..], keys.first().and_then(key_column)) {
                ([_], Some(column)) => vec![Sieve { column: column.clone(), index: index.clone() }],
                _ => sieves_of(keys.iter().zip(&words), probes),
            });
        }
        Ok(Indexed {
            batch,
            columns,
            index,
            keys,
            condition: Term::all(tests.into_iter().chain(join.condition.clone())),
        })
    }

    /// Finds all pairs that match with an inner join, and then joins the left side to those by the
    /// numbers of its rows. That second join has no condition.
    fn by_pairs(
        &self,
        rows: Comprehension,
        left: &Plan,
        kind: &JoinKind,
        indexed: Indexed,
    ) -> Result<Comprehension> {
        let (mut batch, number) = (self.stored(left, rows)?, Column::new("row", DataType::I64));
        // A row's position would not do, as the batch may yet be read in slices.
        batch.columns.push(Arc::new(Vector::counting(batch.len, self.settings)?));
        let columns: Vec<Column> = left.columns().iter().chain([&number]).cloned().collect();
        let over_left = || Comprehension::over(Rows::Batch(batch.clone()), &columns);
        let mut inner = over_left();
        let row =
            attach(&mut inner.body, &JoinKind::Inner, &indexed).expect("an inner join gives rows");
        let outputs = [number.term(), row].map(|term| (term, Form::Flat));
        let (pairs, mut outer) = (self.gather(left, inner, outputs.into())?, over_left());
        let index = Arc::new(Index::build(
            &pairs.columns[..1],
            pairs.len,
            true,
            batch.len as u64,
            self.settings,
        )?);
        let (keys, batch) = (vec![number.term()], indexed.batch.take(&pairs.columns[1]));
        attach(
            &mut outer.body,
            kind,
            &Indexed { batch, index, keys, condition: Term::truth(true), ..indexed },
        );
        Ok(outer)
    }
}

/// Some columns of these rows, and then some keys.
fn with_keys(rows: &Comprehension, columns: &[Column], keys: &[Term]) -> Vec<(Term, Form)> {
    let form = |key: &Term| if key.ty().class() == Class::Bytes { Form::Late } else { Form::Flat };
    let outputs = rows.body.own_columns(columns).into_iter().map(|term| (term, Form::Late));
    outputs.chain(keys.iter().map(|key| (rows.body.own(key), form(key)))).collect()
}

/// Those of the right side that a join gives or tests.
fn columns_read(right: &Plan, join: &Join) -> Vec<Column> {
    let gives_rows = matches!(join.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Single);
    let is_read = |column: &&Column| {
        gives_rows || join.condition.as_ref().is_some_and(|it| it.columns().contains(column))
    };
    right.columns().iter().filter(is_read).cloned().collect()
}

/// The sieves for each side, and those that have to wait until after the join.
fn deal(
    sieves: Vec<Sieve>,
    keys: &[[Term; 2]],
    plan: &Plan,
    is_inner: bool,
) -> ([Vec<Sieve>; 2], Vec<Sieve>) {
    let (mut sides, mut rest) = ([Vec::new(), Vec::new()], Vec::new());
    for sieve in sieves {
        let has_it = |side: &usize| plan.inputs()[*side].columns().contains(&sieve.column);
        let Some(side) = (0..=usize::from(is_inner)).find(has_it) else {
            rest.push(sieve);
            continue;
        };
        let equals = keys.iter().filter(|pair| key_column(&pair[side]) == Some(&sieve.column));
        let equals = equals.filter_map(|pair| key_column(&pair[1 - side]));
        sides[1 - side]
            .extend(equals.map(|column| Sieve { column: column.clone(), ..sieve.clone() }));
        sides[side].push(sieve);
    }
    (sides, rest)
}

/// A full join is a left join, and then the rows of the right side that match nothing.
fn as_union(plan: &Plan, join: &Join) -> Plan {
    let shared =
        |side: &Plan| Plan::new(Operation::Shared(side.columns().to_vec()), [side.clone()]);
    let [left, right] = [0, 1].map(|side| shared(&plan.inputs()[side]));
    let outer = Join { kind: JoinKind::Left, runs_left_first: false, ..join.clone() };
    let flipped =
        |key: &JoinKey| JoinKey { left: key.right.clone(), right: key.left.clone(), ..*key };
    let anti = Join {
        kind: JoinKind::Anti,
        keys: join.keys.iter().map(flipped).collect(),
        ..outer.clone()
    };
    let nulls = left.columns().iter().map(|column| (column.clone(), Term::null(column.ty.clone())));
    let padded =
        nulls.chain(right.columns().iter().map(|column| (column.clone(), column.term()))).collect();
    let unmatched = Plan::new(Operation::Join(anti), [right.clone(), left.clone()]).project(padded);
    Plan::new(
        Operation::Union(plan.columns().to_vec()),
        [Plan::new(Operation::Join(outer), [left, right]), unmatched],
    )
}

fn can_attach(kind: &JoinKind, indexed: &Indexed) -> bool {
    let mut stays_in_lanes = !matches!(kind, JoinKind::Left | JoinKind::Single);
    indexed.condition.visit(&mut |term| {
        stays_in_lanes &= !term.op().is_call();
        stays_in_lanes
    });
    *kind == JoinKind::Inner
        || indexed.condition.conjuncts().is_empty()
        || indexed.index.runs().is_none()
        || stays_in_lanes
}

/// Adds the steps and columns of a join. Gives the matching row, if it has to find one.
fn attach(body: &mut Body, kind: &JoinKind, indexed: &Indexed) -> Option<Term> {
    let (index, has_condition) = (&indexed.index, !indexed.condition.conjuncts().is_empty());
    let keys = indexed.keys.iter().map(|key| body.own(key)).collect();
    let slot = body.slot(index, keys);
    let mut has_match = slot.clone().is_null().negated();
    if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
        body.filter(&has_match, false);
    }
    let gives_rows = matches!(kind, JoinKind::Inner | JoinKind::Left | JoinKind::Single);
    let mut row = None;
    if let Some(rows) = index.rows.as_ref().filter(|_| gives_rows || has_condition) {
        let ordinal = match &rows.ordinals {
            Ordinals::Slots => slot,
            Ordinals::Table(table) => body.fetch("ordinal", &slot, table),
            Ordinals::Ranks(_) => body.define(
                "rank",
                DataType::I64,
                Definition::Probe(Probe::Rank { index: index.clone(), slot }),
            ),
        };
        let run = rows.runs.as_ref().map(|runs| Run {
            start: body.fetch("start", &ordinal, &runs.starts),
            end: body.fetch("end", &ordinal, &runs.ends),
            position: body
                .define("match", DataType::I64, Definition::Match)
                .as_column()
                .expect("it is one")
                .clone(),
            positions: indexed.batch.len,
            longest: runs.longest,
            usual: runs.usual,
        });
        let position = match (&run, kind) {
            (None, _) => ordinal,
            (Some(run), JoinKind::Single) => only_position(run),
            (Some(run), _) => run.position.term(),
        };
        let found = rows
            .order
            .as_ref()
            .map_or(position.clone(), |order| body.fetch("row", &position, order));
        bind_columns(body, indexed, &found);
        let condition = body.own(&indexed.condition);
        match (run, kind) {
            (Some(run), JoinKind::Inner | JoinKind::Left) => {
                body.steps.push(Step::Expand { run, keeps_misses: *kind == JoinKind::Left });
                body.filter(&condition, false);
            }
            (Some(run), _) if has_condition => {
                has_match = body.define(
                    "has a match",
                    DataType::Bool,
                    Definition::Probe(Probe::Search { run, condition }),
                );
            }
            (None, JoinKind::Inner | JoinKind::Semi) => body.filter(&condition, false),
            _ if has_condition => {
                has_match = Term::all([has_match, condition]).same(Term::truth(true));
                bind_columns(
                    body,
                    indexed,
                    &has_match.clone().choose(found.clone(), Term::null(found.ty().clone())),
                );
            }
            _ => {}
        }
        row = Some(found);
    }
    match kind {
        JoinKind::Semi => body.filter(&has_match, false),
        JoinKind::Anti if *has_match.op() == Op::Not => body.filter(&has_match.args()[0], false),
        JoinKind::Anti => body.filter(&has_match.negated(), false),
        JoinKind::Mark(mark) => body.bind(mark, has_match),
        _ => {}
    }
    row
}

fn bind_columns(body: &mut Body, indexed: &Indexed, row: &Term) {
    for (column, vector) in indexed.columns.iter().zip(&indexed.batch.columns) {
        let fetched = body.fetch(&column.name, row, vector);
        body.bind(column, fetched);
    }
}

fn only_position(run: &Run) -> Term {
    let refuse = Native::of_rows("one row", |_, _| {
        Err(Error::fault("a subquery that is used as a value gave more than one row"))
    });
    let has_more = run
        .end
        .clone()
        .arithmetic(Sub, run.start.clone(), DataType::I64)
        .compare(Gt, Term::integer(1));
    has_more.choose(
        Term::new(Op::Native(refuse.faulting()), [run.start.clone()], DataType::I32),
        run.start.clone(),
    )
}
