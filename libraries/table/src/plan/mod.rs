//! The well-known operations on relations. Each keeps its name until it runs, so that the optimizer
//! can reason about it, and each is defined by the comprehension beside it.
//!
//! A column is made by one operation of a plan, and is known by its id in all above it. So one plan
//! can appear twice in another only through [`Operation::Shared`] or as a fresh copy.

mod asof;
mod copy;
mod display;
mod iterate;
mod merging;
mod quantile;
mod sets;
mod walk;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spelter::ir::deeper;
use spelter::{Fragment, Settings};

use crate::Result;
use crate::cluster::{Delegate, Sited};
use crate::source::Source;
use crate::storage::Vector;
use crate::term::{Column, Term};
use crate::transducer::Transduce;
use crate::wire::Origin;
pub use asof::Nearest;
pub use iterate::{Gives, Iterate, State};
pub(crate) use merging::Merging;
pub use quantile::Quantile;
pub(crate) use quantile::between;
pub use sets::SetOperation;

/// Cloning is cheap. A plan is equal only to its clones.
#[derive(Clone, Debug)]
pub struct Plan(Arc<Node>);

#[derive(Debug)]
struct Node {
    operation: Operation,
    inputs: Vec<Plan>,
    columns: Vec<Column>,
    depth: u32,
    has_tensor: bool,
    has_remote: bool,
    is_volatile: bool,
    /// The levels of the states that it reads of the loops around it, in order.
    states: Vec<u64>,
}

/// Each variant lists its inputs. All but joins and groupings keep the order of their rows, and
/// a join that is not inner or full keeps that of its left side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// `[]`: the fields at these positions, as these columns.
    #[serde(skip)]
    Scan(Arc<dyn Source>, Vec<(Column, usize)>),
    /// `[]`: one row, with no columns.
    Unit,
    /// `[xs]`: `list[x | x <- xs, predicate(x)]`
    Filter(Term),
    /// `[xs]`: `list[terms(x) | x <- xs]`. A column that is passed on may keep its id.
    Project(Vec<(Column, Term)>),
    /// `[xs]`: `list[(x, place) | x <- xs, place <- 0..count(x)]`. The count is a `BIGINT` below 2^31,
    /// and about `usual`.
    Repeat { count: Term, usual: u32, place: Column },
    /// `[left, right]`
    Join(Join),
    /// `[xs]`: `bag[(k, folds[x | x <- xs, keys(x) = k]) | k <- set[keys(x) | x <- xs]]`. Nulls are
    /// one key. With no keys there is one row, even if `xs` has none.
    Group { keys: Vec<(Column, Term)>, folds: Vec<(Column, Fold)> },
    /// `[xs]`: its rows, each with some more columns.
    Window { partition: Vec<Term>, order: Vec<SortKey>, functions: Vec<(Column, WindowFunction)> },
    /// `[xs]`: `list[(k, y) | k <- keys, y <- body(list[x | x <- xs, keys(x) = k])]`, where keys
    /// and rows are in order. Nothing that would change its input moves across it.
    #[serde(skip)]
    Transduce(Box<Transduce>),
    /// `[xs]`, sorted stably. With a limit, only that many first rows.
    Sort { keys: Vec<SortKey>, limit: Option<u64> },
    /// `[xs]`
    Limit { offset: u64, count: Option<u64> },
    /// `[inputs..]`, one after another. Each has these columns' types, by position.
    Union(Vec<Column>),
    /// `[xs]`, as these columns, by position. It reads no outer columns. Within one query, all that
    /// have clones of one plan as their input share one run of it.
    Shared(Vec<Column>),
    /// `[firsts.., steps.., tests..]`: the rows of `first`, `step(first)`, `step(step(first))` and so
    /// on, or only the last of those.
    #[serde(skip)]
    Iterate(Box<Iterate>),
    /// `[inputs..]`: the rows of another plan, which a cluster runs and which may read those. Only the
    /// optimizer's last pass makes one.
    #[serde(skip)]
    Delegate(Arc<Delegate>),
}

/// Rows `l` and `r` match if each pair of keys is equal, and then the condition is true.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub keys: Vec<JoinKey>,
    pub condition: Option<Term>,
    /// The right side is indexed, and the left streams past it. With this, the left side runs
    /// first, and only the rows of the right that have one of its keys are made.
    pub runs_left_first: bool,
}

/// Two terms of one class, and of one scale or unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinKey {
    pub left: Term,
    pub right: Term,
    pub nulls_match: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    /// `bag[(l, r) | l <- left, r <- right, matches(l, r)]`
    Inner,
    /// The same, and each `l` that matches nothing, with nulls.
    Left,
    /// As `Left`, but two matches for one `l` are a fault.
    Single,
    /// As `Left`, and each `r` that nothing matches, with nulls.
    Full,
    /// `list[l | l <- left, any[matches(l, r) | r <- right]]`
    Semi,
    /// The other rows of `left`.
    Anti,
    /// Each `l`, with a bool that says whether it has a match. That is never null.
    Mark(Column),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub term: Term,
    pub descending: bool,
    pub nulls_first: bool,
}

/// A monoid over the rows of a group. It skips those for which the filter is not true or an
/// argument is null, and with `distinct`, those whose arguments it has seen. If that leaves none, it
/// gives null, but for `Count`. Its column has the result's type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fold {
    pub monoid: Monoid,
    pub args: Vec<Term>,
    pub filter: Option<Term>,
    pub distinct: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Monoid {
    /// `[args..]`, perhaps none.
    Count,
    /// `[x]`: of `DOUBLE`s, or exactly of integers. A total that its type cannot hold is a fault.
    Sum,
    /// `[x]`, of any class but the opaque one, in the order of [`Value::order`](crate::Value::order).
    Min,
    Max,
    /// `[fields.., more..]`: one field of the result of a user's monoid. Any more arguments only
    /// tell rows apart, for `distinct`.
    Custom(Arc<Custom>, usize),
    /// `[args..]`: a function of all the group's rows at once, in this order and else in their own.
    /// Unlike the others it is given the rows that have nulls, and empty groups.
    Ordered(Ordered, Vec<SortKey>),
}

/// Items are a scalar or a struct of them.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Custom {
    /// `combine(earlier, later)`, which is associative.
    #[serde(with = "crate::wire::foreign::fragment")]
    pub combine: Fragment,
    /// A function of nothing.
    #[serde(with = "crate::wire::foreign::fragment")]
    pub identity: Fragment,
    pub commutes: bool,
}

/// `body(arguments, bounds, _)` gives a row for each group; group `i` is `bounds[i]..bounds[i + 1]`.
/// As for a [native](crate::native::Native), the name says what it is.
#[derive(Clone)]
pub struct Ordered {
    pub name: Arc<str>,
    pub body: Arc<OrderedBody>,
    /// If it is this of its one argument, a window need not spell out its frames.
    pub quantile: Option<Quantile>,
    /// Whether its arguments may be coded. If not, they are copied first.
    pub takes_codes: bool,
    pub(crate) origin: Option<Arc<Origin>>,
}

impl Ordered {
    pub fn new(
        name: impl Into<Arc<str>>,
        body: impl Fn(&[Vector], &[usize]) -> Result<Vector> + Send + Sync + 'static,
    ) -> Ordered {
        let ordered = Ordered::with_settings(name, move |args, bounds, _| body(args, bounds));
        Ordered { takes_codes: false, ..ordered }
    }

    /// For a body that reads any layout, and shares its own work among threads.
    pub fn with_settings(
        name: impl Into<Arc<str>>,
        body: impl Fn(&[Vector], &[usize], &Settings) -> Result<Vector> + Send + Sync + 'static,
    ) -> Ordered {
        let (name, origin) = (name.into(), Origin::current());
        Ordered { name, body: Arc::new(body), quantile: None, takes_codes: true, origin }
    }
}

pub type OrderedBody = dyn Fn(&[Vector], &[usize], &Settings) -> Result<Vector> + Send + Sync;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// Takes a `BIGINT`.
    Ntile(Term),
    /// The value a `BIGINT` of rows later, or else the default, of the same type.
    Lead {
        value: Term,
        offset: Term,
        default: Term,
        ignores_nulls: bool,
    },
    /// The value in row `n` of the frame, a `BIGINT` from 1.
    Nth {
        value: Term,
        n: Term,
        from_last: bool,
        ignores_nulls: bool,
        frame: Frame,
    },
    Fold(Fold, Frame),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnit {
    Rows,
    Groups,
    Range,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound {
    Unbounded,
    Current,
    /// For rows and groups, a `BIGINT` that is negative for those before. For a range, the value
    /// that the one sort key has at this bound, in that key's scale or unit.
    At(Term),
}

impl Plan {
    /// Front ends refuse deeper plans.
    pub const MAX_DEPTH: u32 = 2000;

    pub fn new(operation: Operation, inputs: impl IntoIterator<Item = Plan>) -> Plan {
        fn firsts<T>(pairs: &[(Column, T)]) -> impl Iterator<Item = Column> {
            pairs.iter().map(|(column, _)| column.clone())
        }
        let inputs: Vec<Plan> = inputs.into_iter().collect();
        let passed = |input: usize| inputs[input].columns().iter().cloned();
        let columns: Vec<Column> = match &operation {
            Operation::Scan(_, fields) => firsts(fields).collect(),
            Operation::Unit => Vec::new(),
            Operation::Project(terms) => firsts(terms).collect(),
            Operation::Repeat { place, .. } => passed(0).chain([place.clone()]).collect(),
            Operation::Join(join) => match &join.kind {
                JoinKind::Semi | JoinKind::Anti => passed(0).collect(),
                JoinKind::Mark(mark) => passed(0).chain([mark.clone()]).collect(),
                _ => passed(0).chain(passed(1)).collect(),
            },
            Operation::Group { keys, folds } => firsts(keys).chain(firsts(folds)).collect(),
            Operation::Window { functions, .. } => passed(0).chain(firsts(functions)).collect(),
            Operation::Transduce(call) => {
                firsts(&call.partition).chain(call.outputs.iter().cloned()).collect()
            }
            Operation::Filter(_) | Operation::Sort { .. } | Operation::Limit { .. } => {
                passed(0).collect()
            }
            Operation::Union(columns) | Operation::Shared(columns) => columns.clone(),
            Operation::Iterate(it) => it.columns.clone(),
            Operation::Delegate(it) => it.plan.columns().to_vec(),
        };
        let depth = 1 + inputs.iter().map(Plan::depth).max().unwrap_or(0);
        let has_tensor = inputs.iter().any(Plan::has_tensor)
            || columns.iter().any(|column| column.ty.as_tensor().is_some())
            || operation.any_term(Term::has_tensor);
        let is_volatile = !matches!(operation, Operation::Shared(_))
            && (inputs.iter().any(Plan::is_volatile) || operation.any_term(Term::is_volatile));
        let has_remote = inputs.iter().any(Plan::has_remote)
            || matches!(&operation, Operation::Scan(source, _)
                if source.remote().is_some() || Sited::of(&**source).is_some());
        let states = iterate::open_states(&operation, &inputs);
        Plan(Arc::new(Node {
            operation,
            inputs,
            columns,
            depth,
            has_tensor,
            has_remote,
            is_volatile,
            states,
        }))
    }

    /// All fields of `source`, as new columns.
    pub fn scan(source: Arc<dyn Source>) -> Plan {
        let columns = source.fields().iter().map(|it| Column::new(it.name.clone(), it.ty.clone()));
        let fields = columns.zip(0..).collect();
        Plan::new(Operation::Scan(source, fields), [])
    }

    pub fn filter(self, predicate: Term) -> Plan {
        if predicate.conjuncts().is_empty() {
            return self;
        }
        Plan::new(Operation::Filter(predicate), [self])
    }

    pub fn project(self, terms: Vec<(Column, Term)>) -> Plan {
        Plan::new(Operation::Project(terms), [self])
    }

    /// A join as it is written. The optimizer finds the keys in the condition.
    pub fn join(self, kind: JoinKind, right: Plan, condition: Option<Term>) -> Plan {
        let join = Join { kind, keys: Vec::new(), condition, runs_left_first: false };
        Plan::new(Operation::Join(join), [self, right])
    }

    pub fn group(self, keys: Vec<(Column, Term)>, folds: Vec<(Column, Fold)>) -> Plan {
        Plan::new(Operation::Group { keys, folds }, [self])
    }

    /// One more use of this plan, with new columns.
    pub fn shared(&self) -> Plan {
        let columns = self.columns().iter().map(Column::fresh).collect();
        Plan::new(Operation::Shared(columns), [self.clone()])
    }

    pub fn operation(&self) -> &Operation {
        &self.0.operation
    }

    pub fn inputs(&self) -> &[Plan] {
        &self.0.inputs
    }

    pub fn columns(&self) -> &[Column] {
        &self.0.columns
    }

    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// Whether there is a vector or a matrix anywhere in it.
    pub fn has_tensor(&self) -> bool {
        self.0.has_tensor
    }

    /// Whether it scans a source that a store or a cluster may work on, other than in a subquery.
    pub(crate) fn has_remote(&self) -> bool {
        self.0.has_remote
    }

    /// Whether two runs within one query may differ, as by `random()`.
    pub(crate) fn is_volatile(&self) -> bool {
        self.0.is_volatile
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Plan) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Plan {}

impl Hash for Plan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.depth.is_multiple_of(64) {
            deeper(|| self.inputs.clear());
        }
    }
}

impl PartialEq for Ordered {
    fn eq(&self, other: &Ordered) -> bool {
        self.name == other.name
    }
}

impl Eq for Ordered {}

impl Hash for Ordered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl std::fmt::Debug for Ordered {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.name)
    }
}
