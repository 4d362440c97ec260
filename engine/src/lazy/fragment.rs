//! Fragments: functions in the text form, which handles apply to other handles.
//!
//! A fragment is copied into the one function of its plan, so it fuses as any other step does.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use spelter_ir::{
    BinaryOp, Builder, BuilderType, Closed, CompileError, Function, Literal, Monoid, Op, Region,
    Scalar, Span, Type, Value, text, verify,
};

use super::graph::Node;
use super::lowering::Lowering;
use super::monoid::Closure;
use super::{IntoLazy, Lazy};
use crate::error::Source;
use crate::{Error, Sources};

type Built<T = Value> = Result<T, CompileError>;

/// A verified function, to be applied with [`AnyLazy::apply`](super::AnyLazy::apply). Cloning is
/// cheap. Fragments that were parsed from one name and text are equal, and share compiled plans.
#[derive(Clone)]
pub struct Fragment(Arc<Parsed>);

struct Parsed {
    source: Arc<Source>,
    function: Function,
    /// Absent if the function was not parsed from the text.
    fingerprint: Option<u64>,
    is_total: bool,
}

impl Parsed {
    fn new(source: Arc<Source>, function: Function, fingerprint: Option<u64>) -> Arc<Parsed> {
        let (f, mut is_total) = (&function, true);
        f.walk(f.body(), &mut |value| {
            is_total &= match f.op(value) {
                Op::Binary(BinaryOp::Div | BinaryOp::Rem) => {
                    f.ty(value).as_scalar().is_some_and(Scalar::is_float)
                        || f.literal(f.args(value)[1]).is_some_and(Literal::is_true)
                }
                Op::Param | Op::Literal(_) | Op::Undefined(_) | Op::Struct | Op::Field(_) => true,
                Op::Unary(_) | Op::Binary(_) | Op::Fma | Op::Select | Op::If { .. } => true,
                op => matches!(op, Op::Cast(_) | Op::Widen | Op::Bitcast(_)),
            };
        });
        Arc::new(Parsed { source, function, fingerprint, is_total })
    }
}

impl Fragment {
    /// `name` stands for the text in messages.
    pub fn parse(name: &str, text: &str) -> Result<Fragment, Error> {
        let source = Source::new(name, text);
        let function = text::parse(text).map_err(|why| source.compile_error(why))?;
        let fingerprint = Some(FxBuildHasher.hash_one((name, text)));
        Ok(Fragment(Parsed::new(Arc::new(source), function, fingerprint)))
    }

    /// A fragment that is equal only to its clones. Its faults name no text.
    pub fn from_function(name: &str, function: Function) -> Result<Fragment, Error> {
        Fragment::from_translation(name, "", function)
    }

    /// As [`Self::from_function`], for one whose spans are bytes of `text`, in any language.
    pub fn from_translation(name: &str, text: &str, function: Function) -> Result<Fragment, Error> {
        let source = Arc::new(Source::new(name, text));
        verify(&function).map_err(|why| source.compile_error(why))?;
        Ok(Fragment(Parsed::new(source, function, None)))
    }

    /// A function of one parameter, which may be a tuple. Numbers that the closure uses become part
    /// of the code, and it may use no vector or closure's parameter from outside.
    #[track_caller]
    pub fn from_closure<'a, T: super::Value, R: IntoLazy<'a>>(
        name: &str,
        closure: impl FnOnce(Lazy<'a, T>) -> R,
    ) -> Result<Fragment, Error> {
        let (param, mut lowering) = (Node::parameter(), Lowering::default());
        let result = closure(Lazy::of(param.clone())).into_lazy().node;
        let why = "this function may read only its parameter and numbers, but it reads this handle";
        let function =
            lowering.function(&Closure::record(&result, &[param]), &["x"], &T::ty(), why);
        Fragment::from_function(name, function.map_err(|why| lowering.source.compile_error(why))?)
    }

    /// Adds the fragment's nodes to `b`, and gives its result for `args`. A routine that is
    /// [compiled with](crate::Routine::compile_with) `sources` shows their faults in its text.
    pub fn copy_into(&self, b: &mut Builder, args: &[Value], sources: &mut Sources) -> Built {
        if !self.signature().map(|(_, ty)| ty).eq(args.iter().map(|&arg| b.ty(arg))) {
            return Err(b.error(format!("the arguments are not those of `{}`", self.name())));
        }
        let span = b.span;
        let result = self.inline(b, args, &mut sources.0);
        b.span = span;
        result
    }

    pub fn function(&self) -> &Function {
        &self.0.function
    }

    pub fn name(&self) -> &str {
        &self.0.source.name
    }

    /// What it was [parsed](Self::parse) from, if it was.
    pub fn text(&self) -> Option<&str> {
        self.0.fingerprint.map(|_| self.0.source.text.as_str())
    }

    /// Whether it is plain arithmetic, which neither faults nor loops whatever it is given.
    pub fn is_total(&self) -> bool {
        self.0.is_total
    }

    pub fn signature(&self) -> impl ExactSizeIterator<Item = (&str, &Type)> {
        self.0.function.signature()
    }

    pub fn result_type(&self) -> &Type {
        self.0.function.result_type()
    }

    /// Whether the length of its inputs does not bound its time: it has a loop that is not over one.
    pub fn may_loop_for_long(&self) -> bool {
        let (f, mut is_unbounded) = (&self.0.function, false);
        f.walk(f.body(), &mut |value| {
            is_unbounded |= matches!(f.op(value), Op::Iterate(_) | Op::Range)
        });
        is_unbounded
    }

    /// The number of operations.
    pub fn size(&self) -> usize {
        self.0.function.value_count()
    }

    /// Adds the fragment's nodes to `b`, and its text to `source`, which their spans then point into.
    pub(super) fn inline(&self, b: &mut Builder, args: &[Value], source: &mut Source) -> Built {
        let too_long = || b.error("the fragments of one plan may have at most 4 GiB of text");
        let shift = source.include(&self.0.source).ok_or_else(too_long)?;
        let f = &self.0.function;
        Copier::new(f, shift..=shift + self.0.source.text.len() as u32).region(b, f.body(), args)
    }
}

impl PartialEq for Fragment {
    fn eq(&self, other: &Fragment) -> bool {
        let (own, others) = (&self.0.source, &other.0.source);
        let are_parsed = self.0.fingerprint.and(other.0.fingerprint).is_some();
        Arc::ptr_eq(own, others) || are_parsed && own.name == others.name && own.text == others.text
    }
}

impl Eq for Fragment {}

impl Hash for Fragment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.fingerprint.unwrap_or(Arc::as_ptr(&self.0).addr() as u64));
    }
}

impl fmt::Debug for Fragment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Fragment `{}`", self.name())
    }
}

/// Copies a function, and moves its spans to the `offsets` that its text has been given.
struct Copier<'f> {
    f: &'f Function,
    offsets: RangeInclusive<u32>,
    copies: Vec<Option<Value>>,
    /// A builder's function is part of its type, so each must have only one copy.
    closed: FxHashMap<Closed, Closed>,
}

impl<'f> Copier<'f> {
    fn new(f: &'f Function, offsets: RangeInclusive<u32>) -> Copier<'f> {
        Copier { f, offsets, copies: vec![None; f.value_count()], closed: FxHashMap::default() }
    }

    fn region(&mut self, b: &mut Builder, region: Region, params: &[Value]) -> Built {
        for (param, &copy) in self.f.params(region).iter().zip(params) {
            self.copies[param.index()] = Some(copy);
        }
        for &value in self.f.nodes(region) {
            self.copies[value.index()] = Some(self.node(b, value)?);
        }
        Ok(self.copy_of(self.f.result(region)))
    }

    fn copy_of(&self, value: Value) -> Value {
        self.copies[value.index()].expect("a verified function defines a value before its use")
    }

    fn node(&mut self, b: &mut Builder, value: Value) -> Built {
        let f = self.f;
        let args: Vec<_> = f.args(value).iter().map(|&arg| self.copy_of(arg)).collect();
        let moved = |at: u32| self.offsets.start().saturating_add(at).min(*self.offsets.end());
        b.span = match f.span(value) {
            Span::Text { start, end } => Span::Text { start: moved(start), end: moved(end) },
            Span::Unknown => Span::Text { start: moved(0), end: moved(0) },
            call => call,
        };
        match *f.op(value) {
            Op::If { branches: [yes, no], predicate } => {
                b.branch(args[0], predicate, |b, taken| {
                    self.region(b, if taken { yes } else { no }, &[])
                })
            }
            Op::For(body) => {
                let copy = b.for_each(args[0], &args[1..], |b, row| self.region(b, body, row))?;
                b.set_hints(copy, f.hints(value));
                Ok(copy)
            }
            Op::Iterate(body) => b.iterate(args[0], |b, state| self.region(b, body, &[state])),
            Op::Sort(order) => b.sort(args[0], |b, x, y| self.region(b, order, &[x, y])),
            Op::New(ref builder) => b.push(Op::New(self.builder(builder.clone())?), &args),
            ref op => b.push(op.clone(), &args),
        }
    }

    /// The functions in a builder's type have spans too.
    fn builder(&mut self, mut builder: BuilderType) -> Built<BuilderType> {
        if let BuilderType::Merger(_, monoid)
        | BuilderType::VecMerger(_, monoid)
        | BuilderType::DictMerger(_, monoid) = &mut builder
            && let Monoid::Custom { combine, identity, .. } = monoid
        {
            (*combine, *identity) = (self.closed(combine)?, self.closed(identity)?);
        }
        Ok(builder)
    }

    fn closed(&mut self, f: &Closed) -> Built<Closed> {
        if let Some(copy) = self.closed.get(f) {
            return Ok(copy.clone());
        }
        let mut b = Builder::default();
        let params = f.signature().map(|(name, ty)| b.param(name, ty.clone()));
        let params = params.collect::<Built<Vec<_>>>()?;
        let result = Copier::new(f, self.offsets.clone()).region(&mut b, f.body(), &params)?;
        let copy = Closed::new(b.finish(result)?)?;
        self.closed.insert(f.clone(), copy.clone());
        Ok(copy)
    }
}
