//! The rounds of a vertex program.
//!
//! A round either pushes from the frontier, in order, or pulls as a product with the reversed graph.
//! Both mean the same. Which one runs follows from the data alone, so a result repeats bit for bit.

use spelter::{Column, Literal, Scalar, Settings};
use spelter_table::series::{Code, Room, Series};
use spelter_table::storage::Job;

use super::edges::{degrees, reversed};
use super::frontier::{ENQUEUE, FEW_EDGES, Frontier, Round, Until};
use super::kernel::struct_of;
use super::procedure::array_of;
use super::{Outcome, Rounds};
use crate::products::{Dense, with_dense};
use crate::{Compressed, Error, Result, TypedMonoid, TypedOperator, TypedSemiring, Values};

/// Pulling an edge takes so many times less than pushing one.
const PULL_FROM: usize = 6;
/// See [`Rounds::UntilSettled`].
const PATIENCE: u64 = 10_000;

/// A program at known types. In its functions a state is a struct, even of one number.
pub(super) struct Typed {
    pub state: Vec<Scalar>,
    /// Of `state, weight`. It gives the sum's type.
    pub scatter: Series,
    pub reads_weight: bool,
    pub sum: TypedMonoid,
    /// Of `state, sum`.
    pub apply: Series,
    /// Of `old, new`.
    pub activate: Series,
}

/// The graph is square, and each array of the state has its type and an element for each vertex.
pub(super) struct Run<'a> {
    graph: &'a Compressed,
    typed: Typed,
    state: Vec<Room>,
    is_always: bool,
    job: Job,
    settings: &'a Settings,
}

impl<'a> Run<'a> {
    pub fn new(
        graph: &'a Compressed,
        typed: Typed,
        state: &[Column<'static>],
        is_always: bool,
        settings: &'a Settings,
    ) -> Result<Run<'a>> {
        let (job, (vertices, columns)) = (Job::new(settings), graph.shape());
        assert_eq!((vertices, state.len()), (columns, typed.state.len()));
        let copy = |(given, &scalar): (&Column<'static>, &Scalar)| {
            array_of(
                &Values::from(given.clone()).cast(scalar).at(),
                scalar,
                vertices,
                &job,
                settings,
            )
        };
        let state = state.iter().zip(&typed.state).map(copy).collect::<Result<_>>()?;
        Ok(Run { graph, typed, state, is_always, job, settings })
    }

    /// # Safety
    /// `first` is stored `i32` vertices, none twice.
    pub unsafe fn through(self, first: &Series, rounds: Rounds) -> Result<Outcome> {
        let (pattern, settings) = (self.graph.pattern(), self.settings);
        let size = pattern.rows() + pattern.entries();
        let (last, most_pulls, spent) = match rounds {
            Rounds::UntilSettled => (
                pattern.rows() as u64 + PATIENCE,
                PATIENCE,
                PATIENCE as i64 * (size + FEW_EDGES) as i64,
            ),
            Rounds::Within(last) | Rounds::AtMost(last) => (last, last, i64::MAX),
        };
        let until =
            Until { round: last, spent, edges: FEW_EDGES + size / PULL_FROM, ..Until::default() };
        // SAFETY: by this function's contract.
        let mut frontier = unsafe { Frontier::new(pattern, first, &self.job, settings) }?;
        let inboxes = (!self.is_always).then(|| self.inboxes()).transpose()?;
        for pulls in 0.. {
            if let Some(inboxes) = &inboxes {
                inboxes.push(&self, &mut frontier, &until)?;
            }
            let is_over = frontier.round == last || pulls == most_pulls || frontier.spent >= spent;
            if frontier.count == 0 || is_over {
                break;
            }
            let activated = self.applied(&self.pulled(&frontier)?)?;
            // SAFETY: they are a selection of the vertices.
            unsafe { frontier.replace(&[activated], settings) }?;
        }
        let Frontier { count, round, .. } = frontier;
        if count > 0 && !matches!(rounds, Rounds::AtMost(_)) {
            return Err(Error::fault(format!(
                "the vertex program did not settle in {round} rounds, after which {count} of its \
                 vertices were still active. Allow more rounds, or stop after a fixed number"
            )));
        }
        // SAFETY: all code that writes them has run.
        let state = self.state.into_iter().map(|it| unsafe { it.finish() }.column().clone());
        Ok(Outcome { state: state.collect(), rounds: round, is_settled: count == 0 })
    }

    /// The text of something for each number of the state.
    fn each(&self, text: impl Fn(usize) -> String) -> Vec<String> {
        (0..self.state.len()).map(text).collect()
    }

    /// Gives code `apply` and `activate`, and the state to write as `state0`, `state1` and so on.
    ///
    /// # Safety
    /// It keeps the contract of [`Room::in_place`].
    unsafe fn updating(&self, code: Code) -> Code {
        let code = code.with("apply", &self.typed.apply).with("activate", &self.typed.activate);
        // SAFETY: by this function's contract.
        let arrays = self.state.iter().map(|it| unsafe { it.in_place() }).enumerate();
        arrays.fold(code, |code, (at, array)| code.with(format!("state{at}"), &array))
    }

    /// The state, as a function of a vertex.
    ///
    /// # Safety
    /// Code keeps the contract of [`Room::trusted`] with it.
    unsafe fn state_of(&self) -> Series {
        let code = Code::new(struct_of(self.each(|at| format!("lookup(state{at}, i)"))));
        // SAFETY: by this function's contract.
        let arrays = self.state.iter().map(|it| unsafe { it.trusted() }).enumerate();
        arrays.fold(code, |code, (at, array)| code.with(format!("state{at}"), &array)).formula()
    }

    fn no_flags(&self) -> Result<Room> {
        array_of(&series!("false"), Scalar::Bool, self.graph.shape().0, &self.job, self.settings)
    }

    /// The sum of each vertex's messages.
    fn pulled(&self, frontier: &Frontier) -> Result<Dense> {
        let Typed { scatter, sum, reads_weight, .. } = &self.typed;
        let (reverse, scalar) = (reversed(self.graph, *reads_weight, self.settings)?, sum.scalar());
        let mut present = None;
        if !self.is_always && frontier.count < self.graph.shape().0 {
            let flags = self.no_flags()?;
            // SAFETY: there is one for each vertex, and nothing writes them after this.
            let flags = unsafe {
                frontier.mark(&flags, true.into(), self.settings)?;
                flags.finish()
            };
            self.job.release(flags.len());
            present = Some(flags);
        }
        // SAFETY: a product reads it only at vertices, and nothing writes it meanwhile.
        let state = unsafe { self.state_of() };
        // What is multiplied is the message itself, or else the least from which it can be made.
        let (values, multiply) = match (reads_weight, &self.typed.state[..]) {
            (false, _) => {
                let weight = Literal::from_bits(self.graph.scalar(), 0);
                let (degree, identity) = (degrees(self.graph.pattern()), sum.identity);
                let text = "if(degree(i) > 0L, scatter(state(i), weight), identity)";
                (
                    Values::Formula(
                        series!(text, degree, scatter, state, weight, identity),
                        scalar,
                    ),
                    code!("b"),
                )
            }
            (true, &[own]) => (
                Values::Formula(series!("state(i).$0", state), own),
                code!("scatter({b}, a)", scatter),
            ),
            (true, _) => (
                Values::Formula(series!("i32(i)"), Scalar::I32),
                code!("scatter(state(i64(b)), a)", scatter, state),
            ),
        };
        let multiply = TypedOperator {
            function: multiply.function("a, b"),
            result: scalar,
            reads: vec![*reads_weight, true],
        };
        let ring = TypedSemiring { sum: sum.clone(), multiply };
        with_dense(&reverse, &Dense { values, present, filler: None }, &ring, self.settings)
    }

    /// Gives the vertices that are activated, as stored `i32`.
    fn applied(&self, sums: &Dense) -> Result<Series> {
        let count = self.state.len();
        let text = format!(
            "let out = for(rangeiter(0L, vertices, 1L), {{{}, appender[i32]}}, |b, n, i| if(applies(i),
                let old = state(i); let new = apply(old, sum(i));
                {{{}, if(activate(old, new), merge(b.${count}, i32(i)), b.${count})}}, b));
            {{result(out.${count}), {}}}",
            self.each(|at| format!("vecmerger[?, last](state{at})")).join(", "),
            self.each(|at| format!("merge(b.${at}, {{i, new.${at}}})")).join(", "),
            self.each(|at| format!("len(result(out.${at}))")).join(", "),
        );
        let applies = sums.present.clone().filter(|_| !self.is_always);
        let code = code!(text, vertices = self.graph.shape().0, applies, sum = sums.values.at());
        // SAFETY: each vertex reads its own state, and then writes it.
        let [activated] =
            unsafe { self.updating(code.with("state", &self.state_of())) }.fields(self.settings)?;
        Ok(activated)
    }

    /// Those that get a message are listed where the next frontier goes, and the active ones stay.
    fn inboxes(&self) -> Result<Inboxes> {
        let state_at = |vertex| struct_of(self.each(|at| format!("state{at}[{vertex}]")));
        let along = format!(
            "let message = scatter(sender, weight(at))
            if has_mail[to] {{
                sums[to] = add(sums[to], message)
            }} else {{
                has_mail[to] = true
                sums[to] = add(identity, message)
                {ENQUEUE}
            }}"
        );
        let after = format!(
            "let reached = end
            end = next
            for listed in next .. reached {{
                let own = i64(queue[listed])
                has_mail[own] = false
                let old = {}
                let new = apply(old, sums[own])
                {}
                queue[end] = i32(own)
                end += i64(activate(old, new))
            }}",
            state_at("own"),
            self.each(|at| format!("state{at}[own] = new.${at}")).join("\n"),
        );
        let leaving = format!("let sender = {}", state_at("from"));
        Ok(Inboxes {
            text: Round { leaving: &leaving, along: &along, after: &after, ..Round::default() }
                .text(),
            has_mail: self.no_flags()?,
            sums: Room::new(self.typed.sum.scalar(), self.graph.shape().0, &self.job)?,
        })
    }
}

/// Where pushed messages gather. Between rounds, no vertex has mail.
struct Inboxes {
    text: String,
    has_mail: Room,
    sums: Room,
}

impl Inboxes {
    fn push(&self, run: &Run, frontier: &mut Frontier, until: &Until) -> Result<()> {
        let Typed { scatter, sum, .. } = &run.typed;
        let code = code!(self.text.clone(), scatter, add = sum.add, identity = sum.identity);
        // SAFETY: a vertex is listed only with its first message, and all arrays are of vertices.
        unsafe {
            let code = run
                .updating(code)
                .with("weight", &run.graph.values().trusted_at())
                .with("has_mail", &self.has_mail.in_place())
                .with("sums", &self.sums.in_place());
            frontier.push(code, until, run.settings)
        }
    }
}
