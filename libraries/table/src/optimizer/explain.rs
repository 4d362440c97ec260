//! A plan as text: a line for each operation, above its inputs.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::estimate::Estimator;
use crate::cluster::{Inlet, Sited};
use crate::execute::Stage;
use crate::plan::{Fold, Gives, Join, JoinKind, Monoid, Operation, Plan, SortKey, WindowFunction};
use crate::term::{Column, Term};

/// Past these, lines are indented no further, and lists are cut short.
const MOST_LEVELS: usize = 40;
const MOST_LISTED: usize = 24;

/// Each line ends with the rows that are expected. Any stages that ran are listed after the plan.
pub fn explain(plan: &Plan, stages: &[Stage]) -> String {
    let (mut text, mut estimator) = (String::new(), Estimator::default());
    let mut shared: FxHashMap<&Plan, usize> = FxHashMap::default();
    let mut stages_of: FxHashMap<&Plan, Vec<String>> = FxHashMap::default();
    for (stage, number) in stages.iter().zip(1..) {
        stages_of.entry(&stage.plan).or_default().push(format!("stage {number}"));
    }
    // Each has what its own line starts with, and what those of its inputs do.
    let mut waiting = vec![(plan, String::new(), String::new(), 0)];
    while let Some((plan, start, mut indent, level)) = waiting.pop() {
        let (mut line, mut inputs) = (describe(plan), shown_below(plan));
        if let Operation::Shared(_) = plan.operation() {
            let next = shared.len() + 1;
            let number = *shared.entry(&inputs[0]).or_insert(next);
            line = format!("{line} #{number}{}", if number == next { "" } else { ", as above" });
            inputs = if number == next { inputs } else { &[] };
        }
        let stages =
            stages_of.get(plan).map_or(String::new(), |it| format!("  [{}]", it.join(", ")));
        let _ = writeln!(text, "{start}{line}  (~{}){stages}", rows(estimator.rows(plan).round()));
        notes(plan).iter().for_each(|it| text.extend([&indent, "  ", it, "\n"]));
        if level > MOST_LEVELS {
            indent = indent.chars().take(3 * MOST_LEVELS).collect();
        }
        for (position, input) in inputs.iter().enumerate().rev() {
            let (branch, line) = if position + 1 == inputs.len() {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            waiting.push((
                input,
                format!("{indent}{branch}{}", role(plan, position)),
                format!("{indent}{line}"),
                level + 1,
            ));
        }
    }
    for (stage, number) in stages.iter().zip(1..) {
        let (rows_in, rows_out) = (rows(stage.rows_in as f64), rows(stage.rows_out as f64));
        let time = stage.time.as_secs_f64() * 1e3;
        let _ = writeln!(text, "\nStage {number}: {rows_in} in, {rows_out} out, {time:.3} ms");
        stage.steps.iter().for_each(|step| text.extend(["  ", step, "\n"]));
    }
    crate::without_passwords(&text).into_owned()
}

/// Its inputs, or the plan in another process that its rows come from.
fn shown_below(plan: &Plan) -> &[Plan] {
    match (plan.operation(), Inlet::scanned_by(plan).and_then(Inlet::plan)) {
        (Operation::Delegate(it), _) => std::slice::from_ref(&it.plan),
        (_, sender) => sender.map_or(plan.inputs(), std::slice::from_ref),
    }
}

/// What is sent to another store, and why it runs where it does.
fn notes(plan: &Plan) -> Vec<String> {
    match plan.operation() {
        Operation::Delegate(it) => vec![it.note.clone()],
        Operation::Scan(source, fields) => match source.remote() {
            Some(remote) => remote.explain(&Vec::from_iter(fields.iter().map(|it| it.1))),
            None => Sited::of(&**source).and_then(|it| it.note.clone()).into_iter().collect(),
        },
        _ => Vec::new(),
    }
}

fn rows(count: f64) -> String {
    if count >= 1e15 {
        return format!("{count:.1e} rows");
    }
    let digits = format!("{count:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {}", groups.join(","), if count == 1.0 { "row" } else { "rows" })
}

fn list<T>(items: &[T], show: impl FnMut(&T) -> String) -> String {
    let mut shown: Vec<String> = items.iter().take(MOST_LISTED).map(show).collect();
    if items.len() > MOST_LISTED {
        shown.push(format!("and {} more", items.len() - MOST_LISTED));
    }
    shown.join(", ")
}

/// Nothing, if there is nothing to put after the words.
fn clause(words: &str, text: String) -> String {
    if text.is_empty() { text } else { format!("{words}{text}") }
}

fn named(column: &Column, text: String) -> String {
    if *column.name == text || column.name.is_empty() {
        text
    } else {
        format!("{text} as {}", column.name)
    }
}

fn describe(plan: &Plan) -> String {
    let terms = |terms: &[(Column, Term)]| list(terms, |it| named(&it.0, it.1.to_string()));
    match plan.operation() {
        Operation::Scan(source, fields) => {
            format!(
                "Scan {}{}",
                source.name(),
                clause(": ", list(fields, |it| it.0.name.to_string()))
            )
        }
        Operation::Unit => "One row".into(),
        Operation::Filter(predicate) => format!("Filter {predicate}"),
        Operation::Project(made) => format!("Project{}", clause(" ", terms(made))),
        Operation::Repeat { count, .. } => format!("Repeat each row {count} times"),
        Operation::Join(join) => describe_join(join),
        Operation::Group { keys, folds } => {
            let folds = clause(": ", list(folds, |it| named(&it.0, describe_fold(&it.1))));
            format!("Group{}{folds}", clause(" by ", terms(keys)))
        }
        Operation::Window { partition, order, functions } => format!(
            "Window{}{}: {}",
            clause(" by ", list(partition, Term::to_string)),
            clause(" in order of ", sort_keys(order)),
            list(functions, |it| named(&it.0, describe_function(&it.1))),
        ),
        Operation::Transduce(call) => format!(
            "Transducer {}({}){}{}, {}: {}",
            call.transducer.name(),
            list(&call.args, Term::to_string),
            clause(" by ", terms(&call.partition)),
            clause(" in order of ", sort_keys(&call.order)),
            call.body.form(),
            list(&call.outputs, |it| it.name.to_string()),
        ),
        Operation::Sort { keys, limit: None } => format!("Sort by {}", sort_keys(keys)),
        Operation::Sort { keys, limit: Some(count) } => {
            format!("Top {count} by {}", sort_keys(keys))
        }
        Operation::Limit { offset, count } => {
            let count = count.map_or("all".into(), |it| it.to_string());
            if *offset == 0 {
                format!("Limit {count}")
            } else {
                format!("Limit {count} offset {offset}")
            }
        }
        Operation::Union(_) => "Union".into(),
        Operation::Delegate(it) => format!("Fetch from {it:?}"),
        Operation::Shared(_) => "Shared".into(),
        Operation::Iterate(it) => {
            let gives = match it.gives {
                Gives::All => "all rows",
                Gives::Distinct => "distinct rows",
                Gives::Last => "the last rows",
            };
            let bound =
                it.bound.map_or(String::new(), |most| format!(", in at most {most} rounds"));
            format!("Iterate {}, for {gives}{bound}", it.name())
        }
    }
}

/// What an input of a loop is to that loop.
fn role(plan: &Plan, input: usize) -> &'static str {
    let Operation::Iterate(it) = plan.operation() else { return "" };
    ["First: ", "Each round: ", "While any: "][(input / it.states.len()).min(2)]
}

fn describe_join(join: &Join) -> String {
    let kind = match &join.kind {
        JoinKind::Inner if join.keys.is_empty() => "Cross join".into(),
        JoinKind::Inner => "Hash join".into(),
        JoinKind::Mark(mark) => format!("Mark join as {}", mark.name),
        kind => format!("{kind:?} join"),
    };
    let keys = clause(" on ", list(&join.keys, |key| key.test().to_string()));
    let condition = join.condition.as_ref().map_or(String::new(), |it| format!(" where {it}"));
    format!(
        "{kind}{keys}{condition}{}",
        if join.runs_left_first { ", left side first" } else { "" }
    )
}

fn sort_keys(keys: &[SortKey]) -> String {
    list(keys, |SortKey { term, descending, nulls_first }| {
        format!(
            "{term}{}{}",
            if *descending { " desc" } else { "" },
            if *nulls_first { " nulls first" } else { "" }
        )
    })
}

fn describe_fold(fold: &Fold) -> String {
    let (name, order) = match &fold.monoid {
        Monoid::Count => ("count", &[][..]),
        Monoid::Sum => ("sum", &[][..]),
        Monoid::Min => ("min", &[][..]),
        Monoid::Max => ("max", &[][..]),
        Monoid::Custom(custom, _) => (custom.combine.name(), &[][..]),
        Monoid::Ordered(ordered, order) => (&*ordered.name, &order[..]),
    };
    let (distinct, args) =
        (if fold.distinct { "distinct " } else { "" }, list(&fold.args, Term::to_string));
    let filter = fold.filter.as_ref().map_or(String::new(), |it| format!(" filter ({it})"));
    format!("{name}({distinct}{args}{}){filter}", clause(" order by ", sort_keys(order)))
}

fn describe_function(function: &WindowFunction) -> String {
    match function {
        WindowFunction::RowNumber => "row_number()".into(),
        WindowFunction::Rank => "rank()".into(),
        WindowFunction::DenseRank => "dense_rank()".into(),
        WindowFunction::PercentRank => "percent_rank()".into(),
        WindowFunction::CumeDist => "cume_dist()".into(),
        WindowFunction::Ntile(tiles) => format!("ntile({tiles})"),
        WindowFunction::Lead { value, offset, .. } => format!("lead({value}, {offset})"),
        WindowFunction::Nth { value, n, from_last: false, .. } => {
            format!("nth_value({value}, {n})")
        }
        WindowFunction::Nth { value, n, .. } => format!("nth_value({value}, {n}) from last"),
        WindowFunction::Fold(fold, _) => describe_fold(fold),
    }
}
