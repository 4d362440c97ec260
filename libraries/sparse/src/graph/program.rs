//! Vertex programs: scatter, gather and apply, in rounds that all vertices take in step.
//!
//! This file checks what a program is given, and finds its types. [`super::rounds`] runs it.

use spelter::{Column, Scalar, Settings};
use spelter_table::series::Series;

use super::edges::graph_of;
use super::kernel::{Kernel, TypedKernel, struct_of};
use super::rounds::{Run, Typed};
use crate::build::{first_outside, integers};
use crate::operator::cast;
use crate::{Error, Matrix, Monoid, Result, TypedOperator, promoted};

const MOST_NUMBERS: usize = 32;

/// In each round, active vertices send a message along each of their edges, and then vertices take in
/// the sum of what came to them. A vertex's state is one number or several.
///
/// ```
/// use spelter::{Column, Settings};
/// use spelter_sparse::graph::{Active, Kernel, Rounds, VertexProgram};
/// use spelter_sparse::{Compressed, Matrix, Monoid};
///
/// let settings = Settings::default();
/// let (from, to, width) = (vec![0, 0, 1], vec![1, 2, 2], vec![4.0, 1.0, 3.0]);
/// let pipes = Matrix::from(Compressed::from_entries((3, 3), from, to, width, &Monoid::MAX, &settings)?);
/// let widest = VertexProgram::new(Kernel::parse("|flow, width| min(flow, width)"), Monoid::MAX);
/// let (flow, source) = (Column::from(vec![9.0, 0.0, 0.0]), Active::From(vec![0].into()));
/// let outcome = widest.run(&pipes, &[flow], &source, Rounds::UntilSettled, &settings)?;
/// assert_eq!(outcome.state[0].as_slice::<f64>(), Some(&[9.0, 4.0, 3.0][..]));
/// # Ok::<(), spelter_sparse::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct VertexProgram {
    /// From the state of an edge's source and the edge's weight, the one number that is sent.
    pub scatter: Kernel,
    pub gather: Monoid,
    /// From a state and the sum of its messages, the next state. By default, the sum of the two.
    pub apply: Option<Kernel>,
    /// From a state and the next, whether the vertex is then active. By default, if they differ.
    pub activate: Option<Kernel>,
}

/// Which vertices take part in a round.
#[derive(Clone, Debug)]
pub enum Active {
    /// All send and all apply in every round, with the monoid's identity if no message came. The
    /// program has settled when a round activates none.
    Always,
    /// All send in the first round, and from then on as for [`Self::From`].
    AllAtFirst,
    /// These send in the first round: integers, or a bool for each vertex. Only those that get a
    /// message apply, and only those that this activates send in the next round.
    From(Column<'static>),
}

/// How long a program may run. It always stops once it has settled.
#[derive(Clone, Copy, Debug)]
pub enum Rounds {
    /// It is an error to take 10,000 rounds more than there are vertices, or about the work of
    /// 10,000 over the whole graph.
    UntilSettled,
    /// It is an error not to settle in so many.
    Within(u64),
    AtMost(u64),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// A column is wider than it was given, if `apply` makes it so.
    pub state: Vec<Column<'static>>,
    pub rounds: u64,
    pub is_settled: bool,
}

impl VertexProgram {
    pub fn new(scatter: Kernel, gather: Monoid) -> VertexProgram {
        VertexProgram { scatter, gather, apply: None, activate: None }
    }

    /// `state` has a column for each of a vertex's numbers.
    pub fn run(
        &self,
        matrix: &Matrix,
        state: &[Column<'static>],
        active: &Active,
        rounds: Rounds,
        settings: &Settings,
    ) -> Result<Outcome> {
        let graph = graph_of(matrix, settings)?;
        check_state(state, graph.shape().0)?;
        let typed = self.at(state.iter().map(Column::scalar).collect(), graph.scalar())?;
        let first = active.first(graph.shape().0, settings)?;
        let run = Run::new(&graph, typed, state, matches!(active, Active::Always), settings)?;
        // SAFETY: they are a selection of the vertices.
        unsafe { run.through(&first, rounds) }
    }

    /// The state is widened until it holds what `apply` gives.
    fn at(&self, state: Vec<Scalar>, weight: Scalar) -> Result<Typed> {
        let scatter = self.scatter.at(&[&state, &[weight]])?;
        let message = scatter.giving(1, "`scatter`", "a message")?[0];
        let sum = self.gather.at(message)?;
        let apply = self.apply_at(&state, sum.scalar())?;
        let given = apply.giving(state.len(), "`apply`", "the state")?;
        let wider: Vec<_> =
            state.iter().zip(given).map(|(&old, &new)| promoted(old, new)).collect();
        if wider != state {
            return self.at(wider, weight);
        }
        let count = state.len();
        let spread = |name: &str| {
            (0..count).map(|at| format!("{name}.${at}")).collect::<Vec<_>>().join(", ")
        };
        let sent = cast(&format!("own({{{}, weight}}).$0", spread("state")), message, sum.scalar());
        let new = struct_of((0..count).map(|at| cast(&format!("new.${at}"), given[at], state[at])));
        let applied = format!("let new = own({{{}, sum}}); {new}", spread("state"));
        let activate = match &self.activate {
            Some(own) => {
                let own = own.at(&[&state, &state])?;
                let truth = own.giving(1, "`activate`", "a truth")?[0];
                let call = format!("own({{{}, {}}}).$0", spread("old"), spread("new"));
                code!(cast(&call, truth, Scalar::Bool), own = own.function)
            }
            None => {
                let each: Vec<_> =
                    (0..count).map(|at| format!("differ(old.${at}, new.${at})")).collect();
                code!(
                    each.join(" | "),
                    differ = Series::definition("|a, b| a != b & (a == a | b == b)")
                )
            }
        };
        Ok(Typed {
            scatter: code!(sent, own = scatter.function).function("state, weight"),
            reads_weight: scatter.reads[count],
            apply: code!(applied, own = apply.function).function("state, sum"),
            activate: activate.function("old, new"),
            sum,
            state,
        })
    }

    fn apply_at(&self, state: &[Scalar], sum: Scalar) -> Result<TypedKernel> {
        match (&self.apply, state) {
            (Some(apply), _) => apply.at(&[state, &[sum]]),
            (None, &[own]) => {
                let TypedOperator { function, result, reads } =
                    self.gather.operator().at(&[own, sum])?;
                let function =
                    code!("{add(numbers.$0, numbers.$1)}", add = function).function("numbers");
                Ok(TypedKernel { function, results: vec![result], reads })
            }
            (None, _) => Err(Error::query("a state of several numbers needs an `apply`")),
        }
    }
}

fn check_state(state: &[Column], vertices: usize) -> Result<()> {
    if !(1..=MOST_NUMBERS).contains(&state.len()) {
        let why = format!("a vertex's state has 1 to {MOST_NUMBERS} numbers, not {}", state.len());
        return Err(Error::query(why));
    }
    match state.iter().map(Column::len).find(|&len| len != vertices) {
        Some(len) => {
            Err(Error::data(format!("the state is for {len} vertices, but there are {vertices}")))
        }
        None => Ok(()),
    }
}

impl Active {
    /// Those of the first round, as stored `i32` in order.
    fn first(&self, vertices: usize, settings: &Settings) -> Result<Series> {
        let is_active = match self {
            Active::Always | Active::AllAtFirst => series!("true"),
            Active::From(flags) if flags.scalar() == Scalar::Bool => {
                if flags.len() != vertices {
                    let why = format!(
                        "`active` has {} bools, but there are {vertices} vertices",
                        flags.len()
                    );
                    return Err(Error::data(why));
                }
                flags.clone().into()
            }
            Active::From(listed) => {
                let listed = integers(listed.clone(), "active vertices")?;
                if let Some(at) = first_outside(&listed, vertices, settings)? {
                    return Err(Error::query(format!(
                        "active vertex {} is out of range for a graph of {vertices} vertices",
                        listed.column().get(at).as_integer()
                    )));
                }
                let counts = series!("{i64(listed(i)), 1L}", listed).tallied(
                    listed.len(),
                    vertices,
                    settings,
                )?;
                series!("counts(i) > 0L", counts)
            }
        };
        is_active.selection(vertices, settings)
    }
}
