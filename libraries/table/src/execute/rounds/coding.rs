//! Strings and scattered integers that a step only passes on and tests for equality become small
//! codes, once, for all rounds. Its joins then index a range, and its rows are few words.
//!
//! Columns that are copied to or compared with each other are a *class*, with one dictionary.

use std::sync::Arc;

use arrow_buffer::Buffer;
use rustc_hash::{FxHashMap, FxHashSet};
use spelter::Settings;
use spelter::ir::{BinaryOp, deeper};

use super::binding::{Binding, Bound};
use crate::plan::{Operation, Plan};
use crate::storage::{Batch, Flags, Ranked, SortedSet, Vector, statistics};
use crate::term::{Column, Op, Term};
use crate::{Class, DataType, Result};

/// With fewer first rows than this, or than a share of the rows to be coded, it might not pay.
const LEAST_ROWS: usize = 256;
const LEAST_SHARE: usize = 16;
/// Integers are scattered if their range is this many times their number.
const SCATTERED: u128 = 16;
const CODE: DataType = DataType::I32;

#[derive(Default)]
struct Classes {
    parents: FxHashMap<Column, Column>,
    /// Those whose values are read in any other way.
    read: Vec<Column>,
    /// The columns of invariant rows.
    stored: Vec<(Column, Arc<Vector>)>,
}

impl Classes {
    fn root(&self, column: &Column) -> Column {
        let chain = std::iter::successors(Some(column), |it| self.parents.get(it));
        chain.last().unwrap_or(column).clone()
    }

    fn unite(&mut self, a: &Column, b: &Column) {
        self.read.extend((a.ty != b.ty).then(|| a.clone()));
        let (a, b) = (self.root(a), self.root(b));
        self.parents.extend((a != b).then_some((a, b)));
    }

    fn term(&mut self, term: &Term) {
        term.visit(&mut |part| {
            let columns: Option<Vec<&Column>> = part.args().iter().map(Term::as_column).collect();
            match (part.op(), columns.as_deref()) {
                (Op::Compare(BinaryOp::Eq | BinaryOp::Ne) | Op::Same, Some([a, b])) => {
                    self.unite(a, b)
                }
                (Op::IsNull, Some([_])) => {}
                (Op::Column(column), _) => self.read.push(column.clone()),
                _ => return true,
            }
            false
        });
    }

    /// Says whether it has only operations that it can follow columns through.
    fn plan(&mut self, plan: &Plan, state: &[Column]) -> bool {
        match (plan.operation(), Bound::invariant(plan)) {
            (_, Some(bound)) => {
                self.stored.extend(plan.columns().iter().cloned().zip(bound.batch().columns))
            }
            (Operation::Scan(_, fields), _) => {
                fields.iter().for_each(|(it, at)| self.unite(it, &state[*at]))
            }
            (Operation::Filter(test), _) => self.term(test),
            (Operation::Join(join), _) => join.conjuncts().iter().for_each(|test| self.term(test)),
            (Operation::Project(terms), _) => {
                for (column, term) in terms {
                    match term.as_column() {
                        Some(passed) => self.unite(column, passed),
                        None => {
                            self.read.push(column.clone());
                            self.term(term);
                        }
                    }
                }
            }
            (Operation::Union(columns), _) => {
                let pairs = plan.inputs().iter().flat_map(|it| it.columns().iter().zip(columns));
                pairs.for_each(|(a, b)| self.unite(a, b));
            }
            _ => return false,
        }
        plan.inputs().iter().all(|input| deeper(|| self.plan(input, state)))
    }
}

/// Has a bound step and its first rows, which are of `state`, take codes where that pays. Gives the
/// dictionary of each column that does.
pub(super) fn encode(
    (step, binding): (&mut Plan, &mut Binding),
    (first, state): (&mut Vec<Batch>, &[Column]),
    settings: &Settings,
) -> Result<Vec<Option<Arc<Vector>>>> {
    let (mut classes, mut dictionaries) = (Classes::default(), vec![None; state.len()]);
    let first_rows: usize = first.iter().map(Batch::len).sum();
    if first_rows < LEAST_ROWS || !classes.plan(step, state) {
        return Ok(dictionaries);
    }
    step.columns().iter().zip(state).for_each(|(a, b)| classes.unite(a, b));
    let mut done: FxHashSet<Column> = classes.read.iter().map(|it| classes.root(it)).collect();
    let mut coder = Coder {
        classes: &classes,
        roots: Vec::new(),
        codes: FxHashMap::default(),
        columns: FxHashMap::default(),
        plans: FxHashMap::default(),
    };
    for root in state.iter().map(|it| classes.root(it)).filter(|root| done.insert(root.clone())) {
        let fields: Vec<usize> =
            (0..state.len()).filter(|&at| classes.root(&state[at]) == root).collect();
        let stored: Vec<_> =
            classes.stored.iter().filter(|it| classes.root(&it.0) == root).collect();
        let firsts = first.iter().flat_map(|rows| fields.iter().map(|&at| &rows.columns[at]));
        let vectors: Vec<Arc<Vector>> =
            firsts.chain(stored.iter().map(|it| &it.1)).cloned().collect();
        if !pays(&vectors, first_rows) {
            continue;
        }
        let (dictionary, codes) = numbered(&vectors, settings)?;
        let mut codes = codes.into_iter();
        for rows in &mut *first {
            fields.iter().zip(&mut codes).for_each(|(&at, codes)| rows.columns[at] = codes);
        }
        fields.iter().for_each(|&at| dictionaries[at] = Some(dictionary.clone()));
        coder.codes.extend(stored.iter().map(|it| it.0.clone()).zip(codes));
        coder.roots.push(root);
    }
    if !coder.roots.is_empty() {
        *step = coder.plan(step);
        binding.replace(&coder.plans);
    }
    Ok(dictionaries)
}

fn pays(vectors: &[Arc<Vector>], first_rows: usize) -> bool {
    let (rows, ty) = (vectors.iter().map(|it| it.len).sum::<usize>(), &vectors[0].ty);
    let is_scattered = || {
        let extremes = statistics(&vectors[..1]).extremes;
        let span = extremes.and_then(|(a, b)| Some(a.as_integer()?.abs_diff(b.as_integer()?)));
        span.is_some_and(|span| span > SCATTERED * rows as u128)
    };
    rows <= (LEAST_SHARE * first_rows).min(i32::MAX as usize)
        && SortedSet::can_hold(ty)
        && (ty.class() == Class::Bytes || ty.class() == Class::Integer && is_scattered())
}

/// Their different values, and for each of them the steady positions of its rows among those.
fn numbered(
    vectors: &[Arc<Vector>],
    settings: &Settings,
) -> Result<(Arc<Vector>, Vec<Arc<Vector>>)> {
    let parts: Vec<_> = vectors.iter().map(|it| Batch::new(it.len, vec![it.clone()])).collect();
    let all = Batch::concatenate(&parts, settings)?.columns.remove(0);
    let Ranked { set, places, present } = SortedSet::rank(&all, settings)?;
    let places = series!("i32(places(i))", places).stored(all.len, settings)?;
    let valid = present.map(|it| Flags::Bytes(Buffer::from(it.column().bytes())));
    let codes = Vector { valid, ..Vector::from_column(CODE, places.column().clone()) };
    let own = |start: &mut usize, vector: &Arc<Vector>| {
        *start += vector.len;
        Some(Arc::new(codes.slice(*start - vector.len, vector.len)))
    };
    Ok((set.vector().clone(), vectors.iter().scan(0, own).collect()))
}

struct Coder<'a> {
    classes: &'a Classes,
    /// The classes that take codes, and those of their invariant columns.
    roots: Vec<Column>,
    codes: FxHashMap<Column, Arc<Vector>>,
    /// What columns and plans have become.
    columns: FxHashMap<Column, Column>,
    plans: FxHashMap<Plan, Plan>,
}

impl Coder<'_> {
    fn column(&mut self, column: &Column) -> Column {
        if !self.roots.contains(&self.classes.root(column)) {
            return column.clone();
        }
        let code = || Column::new(column.name.clone(), CODE);
        self.columns.entry(column.clone()).or_insert_with(code).clone()
    }

    fn plan(&mut self, plan: &Plan) -> Plan {
        let inputs: Vec<Plan> = plan.inputs().iter().map(|it| deeper(|| self.plan(it))).collect();
        let mut operation = (plan.operation()).map_terms(|term| {
            term.replace(&mut |part| Some(self.column(part.as_column()?).term()))
        });
        match &mut operation {
            Operation::Scan(_, fields) => {
                fields.iter_mut().for_each(|it| it.0 = self.column(&it.0))
            }
            Operation::Project(terms) => terms.iter_mut().for_each(|it| it.0 = self.column(&it.0)),
            Operation::Union(columns) => columns.iter_mut().for_each(|it| *it = self.column(it)),
            _ => {}
        }
        let mut coded = Plan::new(operation, inputs);
        if let Some(bound) = Bound::invariant(plan).filter(|_| coded.columns() != plan.columns()) {
            let mut rows = bound.batch();
            for (column, vector) in plan.columns().iter().zip(&mut rows.columns) {
                self.codes.get(column).into_iter().for_each(|codes| *vector = codes.clone());
            }
            coded = Bound::scan_of(coded.columns(), rows);
        }
        self.plans.insert(plan.clone(), coded.clone());
        coded
    }
}
