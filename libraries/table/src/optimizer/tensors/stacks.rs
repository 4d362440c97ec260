//! A product that sums over the rows of a group is a fold of that group, and needs no matrix of them.
//!
//! - Before: `matmul(transpose(matrix_agg(x)), vector_agg(y))`
//! - After: `sum(x * y)`, and a check that no row had a null

use rustc_hash::FxHashMap;
use spelter::ir::{BinaryOp, deeper};

use crate::algebra::{Algebra, Measure};
use crate::functions::{self, Factor, Modifiers, call, cast, product, stacked_rows};
use crate::optimizer::terms::{ColumnSet, Definitions};
use crate::plan::{Fold, JoinKind, Operation, Plan};
use crate::term::{Column, Term};
use crate::{DataType, Result, Value};

pub(super) fn fused(plan: &Plan) -> Result<Plan> {
    Fuser::default().plan(plan)
}

#[derive(Default)]
struct Fuser {
    /// The inputs of shared plans, and what they became.
    shared: FxHashMap<Plan, Plan>,
}

impl Fuser {
    /// The result has the same columns.
    fn plan(&mut self, plan: &Plan) -> Result<Plan> {
        if let Some(done) = if plan.has_tensor() { self.shared.get(plan) } else { Some(plan) } {
            return Ok(done.clone());
        }
        let inputs = plan.inputs().iter().map(|input| deeper(|| self.plan(input)));
        let mut inputs = inputs.collect::<Result<Vec<Plan>>>()?;
        let done = match plan.operation() {
            Operation::Project(_) => {
                let mut known = FxHashMap::default();
                let operation =
                    plan.operation().map_terms(|it| in_term(it, &mut inputs[0], &mut known));
                Plan::new(operation, inputs)
            }
            _ => plan.with_inputs(inputs),
        };
        self.shared.insert(plan.clone(), done.clone());
        Ok(done)
    }
}

/// `rows` gains the columns that the result reads.
fn in_term(term: &Term, rows: &mut Plan, known: &mut FxHashMap<Term, Term>) -> Term {
    if let Some(done) = if term.has_tensor() { known.get(term) } else { Some(term) } {
        return done.clone();
    }
    let mut done = deeper(|| term.with_args(term.args().iter().map(|it| in_term(it, rows, known))));
    let flips = match Algebra::of(term) {
        Some(Algebra::Product(flips)) => Some(flips),
        Some(Algebra::Measure(Measure::Dot)) => Some(0),
        _ => None,
    };
    if let Some(flips) = flips {
        let own = done.args().iter().enumerate();
        let mut factors: Vec<Factor> =
            own.map(|(at, it)| (it.clone(), flips >> at & 1 == 1)).collect();
        for at in (1..factors.len()).rev() {
            if let Some((more, sum)) = summed(rows, [factors[at - 1].clone(), factors[at].clone()])
            {
                factors.splice(at - 1..=at, [(sum, false)]);
                *rows = more;
            }
        }
        if factors.len() < done.args().len() {
            let shorter = match &factors[..] {
                [(only, _)] => Ok(only.clone()),
                _ => product("matmul", &factors),
            };
            // If the sides that are now known do not fit, the run says so.
            done = shorter.ok().filter(|it| it.ty() == term.ty()).unwrap_or(done);
        }
    }
    known.insert(term.clone(), done.clone());
    done
}

/// The same rows with a column for the product of two factors, if a grouping below can sum that.
fn summed(plan: &Plan, pair: [Factor; 2]) -> Option<(Plan, Term)> {
    let pair = pair.map(|(mut term, mut is_flipped)| {
        while Algebra::of(&term) == Some(Algebra::Transpose) {
            (term, is_flipped) = (term.args()[0].clone(), !is_flipped);
        }
        (term, is_flipped)
    });
    let [a, b] = [pair[0].0.as_column()?, pair[1].0.as_column()?];
    let below = |at: usize, pair| {
        let (input, sum) = deeper(|| summed(&plan.inputs()[at], pair))?;
        let mut inputs = plan.inputs().to_vec();
        inputs[at] = input;
        Some((inputs, sum))
    };
    let (inputs, sum) = match plan.operation() {
        Operation::Group { keys, folds } => {
            let fold = |column: &Column| folds.iter().find(|it| it.0 == *column).map(|it| &it.1);
            let is_matrix = a.ty.as_tensor()?.shape.is_matrix();
            if pair[0].1 != is_matrix || pair[1].1 {
                return None;
            }
            let (ty, mut more) = (product("matmul", &pair).ok()?.ty().clone(), folds.clone());
            let sum = as_folds([fold(a)?, fold(b)?], &ty, &mut more).ok()??;
            let column = Column::new("product", ty);
            let groups = plan.inputs()[0].clone().group(keys.clone(), more);
            return Some((groups.extend([(column.clone(), sum)]), column.term()));
        }
        Operation::Project(terms) => {
            let made = Definitions::of(terms);
            let (inputs, sum) =
                below(0, pair.clone().map(|(it, flip)| (made.put_into(&it), flip)))?;
            let terms = terms.iter().cloned().chain(Column::passed(sum.as_column())).collect();
            return Some((Plan::new(Operation::Project(terms), inputs), sum));
        }
        Operation::Filter(_) | Operation::Sort { .. } | Operation::Limit { .. } => below(0, pair)?,
        Operation::Join(join) if matches!(join.kind, JoinKind::Inner | JoinKind::Left) => {
            let has_both = |it: &Plan| [a, b].iter().all(|own| ColumnSet::of(it).contains(own));
            below(plan.inputs().iter().position(has_both)?, pair.clone())?
        }
        _ => return None,
    };
    Some((plan.with_inputs(inputs), sum))
}

/// The product of what two folds stack, the first transposed, in terms of folds that it adds.
fn as_folds(
    [a, b]: [&Fold; 2],
    ty: &DataType,
    folds: &mut Vec<(Column, Fold)>,
) -> Result<Option<Term>> {
    let (Some((x, complaint)), Some((y, _))) = (stacked_rows(a), stacked_rows(b)) else {
        return Ok(None);
    };
    let is_known = |it: &Term| it.ty().as_tensor().is_none_or(|it| it.width().is_some());
    if (&a.monoid, &a.filter) != (&b.monoid, &b.filter) || ![x, y].into_iter().all(is_known) {
        return Ok(None);
    }
    let mut folded = |name: &str, args: Vec<Term>| {
        let modifiers = Modifiers { filter: a.filter.clone(), ..Modifiers::default() };
        functions::aggregate(name, args, modifiers, &mut |fold, ty| {
            folds.push((Column::new(name, ty), fold));
            folds[folds.len() - 1].0.term()
        })
    };
    let are_vectors = functions::is_tensor(x) && functions::is_tensor(y);
    let each = call(if are_vectors { "outer_product" } else { "*" }, vec![x.clone(), y.clone()])?;
    let sum = cast(folded("sum", vec![each])?, ty)?;
    let present = folded("count", vec![x.clone(), y.clone()])?;
    let has_nulls = present.compare(BinaryOp::Lt, folded("count", Vec::new())?);
    let error = call("error", vec![Term::literal(Value::text(complaint), DataType::String)])?;
    Ok(Some(has_nulls.choose(cast(error, ty)?, sum)))
}
