//! A program with its names and macros gone and its types still unchecked.
//!
//! It is a flat list of the calls to make on a builder, so the passes over it are plain loops.

use smallvec::SmallVec;

use super::Parsed;
use super::pattern::Pattern;
use super::routines::Routine;
use super::syntax::Typed;
use crate::schedule::Hints;
use crate::{CompileError, Op, Scalar, Span};

/// Numbers the values that steps yield, in order.
#[derive(Clone, Copy, Debug)]
pub struct Local(u32);

impl Local {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The second value of the step that yielded this one first.
    pub fn after(self) -> Local {
        Local(self.0 + 1)
    }
}

/// Where a step was written.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub span: Span,
    /// If that is in a macro, the call in the program that led there.
    pub call: Option<Span>,
}

impl Place {
    pub fn error(self, message: impl Into<String>) -> CompileError {
        let related = self.call.map(|call| (call, "in this use of a macro"));
        CompileError { message: message.into(), span: self.span, related }
    }
}

/// What a step does. Each variant lists its arguments, and yields one value unless it says not.
pub enum Action<'s> {
    Param(&'s str, Pattern),
    /// The arguments of the node, which has no region and names no type.
    Node(Op),
    /// Its arguments.
    Routine(&'static Routine),
    /// Its arguments. The pattern is the type of the result.
    Typed(Typed<'s>, Pattern),
    Text(&'s str),
    /// `[elements..]`, at least one.
    Vector,
    /// An empty vector or a new builder, from `[]` or `[a vecmerger's initial vector]`.
    New(Pattern),
    /// `[identity]`. Starts a builder's own function, and yields its two parameters.
    Combine,
    /// `[result of that function, identity, a vecmerger's initial vector]`. Yields the builder.
    EndCombine {
        builder: Pattern,
        commutes: bool,
    },
    /// `[a loop, or a result of one]`. Yields nothing.
    Annotate(Hints),
    /// `[value]`, with words for what it is. Yields nothing.
    Expect(Pattern, &'static str),
    /// `[]`. Yields nothing.
    Then,
    /// `[result of the first branch]`. Yields nothing.
    Else,
    /// `[condition, result of the first branch, result of the second]`
    EndIf(Option<bool>),
    /// `[builder, inputs..]`. Yields the builder, the index and an element of each input.
    For,
    /// `[result of the body, builder, inputs..]`
    EndFor,
    /// `[initial state]`. Yields the state.
    Iterate,
    /// `[result of the body, initial state]`
    EndIterate,
    /// `[vector]`. Yields two elements.
    Sort,
    /// `[their order, vector]`
    EndSort,
    /// `[initial state]`. Yields the merger that carries the state of a scan.
    Carrier,
    /// `[state, result of the function of a scan]`. Yields the next state and the output.
    ScanStep,
    /// `[inputs..]`, as a vector.
    Zip,
    /// `[merger, inputs..]`: an inclusive scan.
    Running,
    /// `[result of the program]`. Yields nothing, and is the last step.
    Return,
}

pub struct Step<'s> {
    pub action: Action<'s>,
    pub args: SmallVec<[Local; 4]>,
    pub place: Place,
}

#[derive(Default)]
pub struct Draft<'s> {
    pub steps: Vec<Step<'s>>,
    locals: u32,
}

impl<'s> Draft<'s> {
    /// Adds a step, and gives the first value that it yields, if any.
    pub fn push(&mut self, action: Action<'s>, args: &[Local], place: Place) -> Local {
        let first = Local(self.locals);
        self.locals += match action {
            Action::Expect(..) | Action::Then | Action::Else | Action::Return => 0,
            Action::Annotate(_) => 0,
            Action::Combine | Action::Sort | Action::ScanStep => 2,
            Action::For => args.len() as u32 + 1,
            _ => 1,
        };
        self.steps.push(Step { action, args: SmallVec::from_slice(args), place });
        first
    }

    pub fn node(&mut self, op: Op, args: &[Local], place: Place) -> Local {
        self.push(Action::Node(op), args, place)
    }

    pub fn halves(&mut self, pair: Local, place: Place) -> [Local; 2] {
        [0, 1].map(|field| self.node(Op::Field(field), &[pair], place))
    }

    pub fn expect_bool(&mut self, value: Local, what: &'static str, place: Place) {
        self.push(Action::Expect(Pattern::scalar(Scalar::Bool), what), &[value], place);
    }
}

/// Whatever writes a draft can write its regions, with the steps that open and close them paired.
pub trait Drafting<'s>: Sized {
    fn draft(&mut self) -> &mut Draft<'s>;

    /// `side` is called with `true` for the first branch, then with `false` for the second.
    fn branch(
        &mut self,
        condition: Local,
        predicate: Option<bool>,
        place: Place,
        mut side: impl FnMut(&mut Self, bool) -> Parsed<Local>,
    ) -> Parsed<Local> {
        self.draft().push(Action::Then, &[], place);
        let yes = side(self, true)?;
        self.draft().push(Action::Else, &[yes], place);
        let no = side(self, false)?;
        Ok(self.draft().push(Action::EndIf(predicate), &[condition, yes, no], place))
    }

    /// `body` gets the builder, the index and the element, which is a struct under a zip.
    fn for_each(
        &mut self,
        builder: Local,
        inputs: &[Local],
        place: Place,
        body: impl FnOnce(&mut Self, [Local; 3]) -> Parsed<Local>,
    ) -> Parsed<Local> {
        let draft = self.draft();
        let mut args: SmallVec<[Local; 4]> = [builder].iter().chain(inputs).copied().collect();
        let Local(first) = draft.push(Action::For, &args, place);
        let elements: SmallVec<[Local; 4]> = (first + 2..draft.locals).map(Local).collect();
        let element = match elements[..] {
            [only] => only,
            _ => draft.node(Op::Struct, &elements, place),
        };
        args.insert(0, body(self, [Local(first), Local(first + 1), element])?);
        Ok(self.draft().push(Action::EndFor, &args, place))
    }
}
