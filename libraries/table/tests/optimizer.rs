//! The optimizer on plans of great depth and width, and the copies and set operations of plans.
//! The `sql` crate tests the shapes of plans, and Python their meaning against DuckDB.

use std::collections::HashSet;
use std::sync::Arc;

use spelter::Settings;
use spelter::ir::BinaryOp::{Add, Eq, Ge, Gt, Lt};
use spelter_table::optimizer::{explain, optimize};
use spelter_table::plan::{JoinKind, Operation, Plan, SetOperation};
use spelter_table::storage::{Batch, Resident, Vector};
use spelter_table::term::{Column, Op, Subquery, Term};
use spelter_table::{DataType, Field, Value, execute};

const DEPTH: i64 = Plan::MAX_DEPTH as i64 - 10;

/// Each column has these values.
fn table(width: usize, values: &[Option<i64>]) -> Plan {
    let value = |it: &Option<i64>| it.map_or(Value::Null, |it| Value::Integer(it.into()));
    let values: Vec<Value> = values.iter().map(value).collect();
    let vector = Arc::new(Vector::from_values(DataType::I64, &values));
    let fields = (0..width).map(|it| Field { name: format!("c{it}").into(), ty: DataType::I64 });
    let batch = Batch::new(values.len(), vec![vector; width]);
    Plan::scan(Arc::new(Resident::from_batch(fields.collect(), batch)))
}

fn numbers(count: i64) -> Plan {
    table(1, &(0..count).map(Some).collect::<Vec<_>>())
}

fn first(plan: &Plan) -> Term {
    plan.columns()[0].term()
}

/// The first column, sorted.
fn run(plan: &Plan) -> Vec<Option<i64>> {
    let batches = execute::run(&optimize(plan).unwrap(), &Settings::default()).unwrap();
    let values = batches.iter().flat_map(|it| (0..it.len()).map(|row| it.columns()[0].get(row)));
    let mut values: Vec<_> = values.map(|it| it.as_integer().map(|it| it as i64)).collect();
    values.sort();
    values
}

/// Those of a shared plan once.
fn nodes(root: &Plan) -> HashSet<Plan> {
    let (mut waiting, mut seen) = (vec![root], HashSet::new());
    while let Some(plan) = waiting.pop() {
        if seen.insert(plan.clone()) {
            waiting.extend(plan.inputs());
        }
    }
    seen
}

fn joins(plan: &Plan) -> Vec<spelter_table::plan::Join> {
    let join =
        |it: Plan| if let Operation::Join(it) = it.operation() { Some(it.clone()) } else { None };
    nodes(plan).into_iter().filter_map(join).collect()
}

fn on_a_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(300 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_fresh_copy_makes_new_columns_and_keeps_outer_ones() {
    let (outer, inner, kept) = (numbers(3), numbers(5), numbers(2));
    let correlated = inner.clone().filter(first(&inner).compare(Eq, first(&outer)));
    let plan = correlated.join(JoinKind::Inner, kept.shared(), None);
    let copy = plan.fresh_copy();
    assert!(copy.columns().iter().all(|it| !plan.columns().contains(it)));
    let Operation::Filter(test) = copy.inputs()[0].operation() else { panic!() };
    assert_eq!(*test, first(&copy).compare(Eq, first(&outer)));
    assert_eq!(copy.inputs()[1].inputs(), [kept]);
}

#[test]
fn set_operations_count_repeats_and_match_nulls() {
    let (one, two, three) = (Some(1), Some(2), Some(3));
    let apply = |operation, all| {
        let left = table(1, &[one, one, one, two, None, None]);
        run(&left.set_operation(table(1, &[one, one, three, None]), operation, all))
    };
    assert_eq!(apply(SetOperation::Union, false), [None, one, two, three]);
    assert_eq!(apply(SetOperation::Union, true).len(), 10);
    assert_eq!(apply(SetOperation::Intersect, false), [None, one]);
    assert_eq!(apply(SetOperation::Intersect, true), [None, one, one]);
    assert_eq!(apply(SetOperation::Except, false), [two]);
    assert_eq!(apply(SetOperation::Except, true), [None, one, two]);
}

#[test]
fn terms_print_with_the_parentheses_that_they_need() {
    let x = Column::new("x", DataType::I64).term();
    let plus = |a: Term, b: Term| a.arithmetic(Add, b, DataType::I64);
    let either = Term::any([
        x.clone().is_null(),
        plus(x.clone(), plus(x.clone(), Term::integer(1))).compare(Lt, x.clone()),
    ]);
    let text = Term::literal(Value::text("it's"), DataType::String);
    let test = Term::all([either, text.is_null().negated()]);
    assert_eq!(test.to_string(), "(x is null or x + (x + 1) < x) and not 'it''s' is null");
    let doubled = (0..1000).fold(x, |term, _| plus(term.clone(), term));
    assert!(doubled.to_string().len() < 4000);
}

#[test]
fn a_long_chain_of_filters_and_projections_is_planned() {
    on_a_small_stack(|| {
        let plan = (0..DEPTH / 2).fold(numbers(10), |plan, level| {
            let next = first(&plan).arithmetic(Add, Term::integer(1), DataType::I64);
            let test = first(&plan).compare(Ge, Term::integer(level));
            plan.filter(test).project(vec![(Column::new("x", DataType::I64), next)])
        });
        let optimized = optimize(&plan.fresh_copy()).unwrap();
        assert!(optimized.depth() <= plan.depth());
        assert_eq!(explain(&optimized, &[]).lines().count(), optimized.depth() as usize);
    });
}

#[test]
fn a_wide_and_deep_plan_reads_only_what_it_needs() {
    on_a_small_stack(|| {
        let plan = (0..100).fold(table(1000, &[Some(1), Some(7)]), |plan, _| {
            let renamed = plan.columns().iter().map(|it| (it.fresh(), it.term())).collect();
            let test = plan.columns()[999].term().compare(Gt, Term::integer(5));
            plan.filter(test).project(renamed)
        });
        let plan = plan.clone().select(&plan.columns()[..1]);
        let optimized = optimize(&plan).unwrap();
        assert_eq!(optimized.depth(), 3);
        assert!(nodes(&optimized).iter().all(|it| it.columns().len() <= 2));
        assert_eq!(run(&plan), [Some(7)]);
    });
}

#[test]
fn many_relations_are_all_joined_on_keys() {
    let link = |shape: &str, at: usize| match shape {
        "chain" => at - 1,
        "star" => 0,
        _ => at / 2,
    };
    for (count, shape) in [(10, "star"), (60, "chain"), (60, "star"), (60, "tree"), (200, "chain")]
    {
        let tables: Vec<Plan> =
            (0..count).map(|it| table(2, &(0..3 + it % 5).map(Some).collect::<Vec<_>>())).collect();
        let product =
            tables.iter().cloned().reduce(|a, b| a.join(JoinKind::Inner, b, None)).unwrap();
        let equal =
            |at: usize| first(&tables[at]).compare(Eq, tables[link(shape, at)].columns()[1].term());
        let plan =
            product.filter(Term::all((1..tables.len()).map(equal))).select(tables[0].columns());
        let joins = joins(&optimize(&plan).unwrap());
        assert_eq!(joins.len(), tables.len() - 1);
        assert!(joins.iter().all(|it| it.keys.len() == 1 && it.condition.is_none()), "{shape}");
        if count <= 60 {
            assert_eq!(run(&plan), [Some(0), Some(1), Some(2)]);
        }
    }
}

#[test]
fn a_long_chain_of_outer_joins_is_planned() {
    on_a_small_stack(|| {
        let plan = (0..DEPTH / 4).fold(numbers(4), |plan, _| {
            let right = numbers(3);
            let condition = plan.columns().last().unwrap().term().compare(Eq, first(&right));
            plan.join(JoinKind::Left, right, Some(condition))
        });
        assert_eq!(joins(&optimize(&plan).unwrap()).len() as i64, DEPTH / 4);
    });
}

#[test]
fn a_long_chain_of_unions_becomes_one() {
    on_a_small_stack(|| {
        let unite = |plan: Plan, _| plan.set_operation(numbers(2), SetOperation::Union, true);
        let plan = (0..DEPTH).fold(numbers(2), unite);
        assert_eq!(optimize(&plan).unwrap().inputs().len() as i64, DEPTH + 1);
        let unite = |plan: Plan, _| plan.set_operation(numbers(2), SetOperation::Union, false);
        let optimized = optimize(&(0..DEPTH / 2).fold(numbers(2), unite)).unwrap();
        assert_eq!(optimized.depth(), 3);
    });
}

#[test]
fn plans_that_are_shared_twice_at_each_level_stay_shared() {
    let plan = (0..100).fold(numbers(3), |plan, _| {
        let (left, right) = (plan.shared(), plan.shared());
        let condition = first(&left).compare(Eq, first(&right));
        left.join(JoinKind::Semi, right, Some(condition))
    });
    assert_eq!(joins(&optimize(&plan).unwrap()).len(), 100);
    assert_eq!(run(&plan), [Some(0), Some(1), Some(2)]);
}

#[test]
fn deeply_nested_subqueries_take_joins_in_proportion() {
    on_a_small_stack(|| {
        let tables: Vec<Plan> = (0..40).map(|_| table(1, &[Some(1), Some(2), None])).collect();
        // Each reads the outermost table, and the one around it.
        let nested = tables.windows(2).rev().fold(None, |inner: Option<Term>, pair| {
            let near = first(&pair[1]).compare(Ge, first(&pair[0]));
            let far = first(&pair[1]).compare(Ge, first(&tables[0]));
            let rows = pair[1].clone().filter(Term::all([near, far].into_iter().chain(inner)));
            let test =
                Term::new(Op::Subquery(Subquery::Any(Eq), rows), [first(&pair[0])], DataType::Bool);
            Some(test.is_null().negated())
        });
        let plan = tables[0].clone().filter(nested.unwrap());
        assert!(joins(&optimize(&plan).unwrap()).len() < 10 * tables.len());
        assert_eq!(run(&plan), [None, Some(1), Some(2)]);
    });
}

#[test]
fn a_hundred_thousand_equalities_become_one_list() {
    let rows = numbers(10);
    let equal = |it: i64| first(&rows).compare(Eq, Term::integer(3 * it));
    let plan = rows.clone().filter(Term::any((0..100_000).map(equal)));
    let optimized = optimize(&plan).unwrap();
    let Operation::Filter(test) = optimized.operation() else { panic!() };
    assert!(matches!(test.op(), Op::In(values) if values.len() == 100_000));
    assert!(explain(&optimized, &[]).contains("and 99988 more"));
    assert_eq!(run(&plan), [0, 3, 6, 9].map(Some));
}

#[test]
fn a_term_that_shares_its_parts_is_not_written_out() {
    let (left, right) = (numbers(3), numbers(3));
    let test = (0..500).fold(first(&left).compare(Lt, first(&right)), |test, level| {
        let other = first(&left).compare(Gt, Term::integer(level));
        Term::any([
            Term::all([test.clone(), other.clone()]),
            Term::all([test.negated(), other.negated()]),
        ])
    });
    let plan = left.join(JoinKind::Left, right, None).filter(test);
    assert!(explain(&optimize(&plan).unwrap(), &[]).len() < 20_000);
}
