//! Functions on the values of entries. Built-in ones and the user's are alike: each is text that
//! joins the loop that calls it, once the types of its operands are known.

use std::fmt;
use std::sync::Arc;

use spelter::{Column, Data, Fragment, IntoLazy, Lazy, Scalar, Value};
use spelter_table::series::{Code, Series};

use crate::{Error, Result};

type Translate = dyn Fn(&[Scalar]) -> Result<TypedOperator> + Send + Sync;

/// A function of some scalars, at whatever types they turn out to have. Cloning is cheap.
#[derive(Clone)]
pub struct Operator(Kind);

#[derive(Clone)]
enum Kind {
    BuiltIn(&'static BuiltIn),
    Own(Arc<str>, Arc<Translate>),
}

/// An operator at known types.
#[derive(Clone)]
pub struct TypedOperator {
    /// For code to call with one argument for each operand.
    pub function: Series,
    pub result: Scalar,
    /// Whether each operand may be read, so that no one fetches the others.
    pub reads: Vec<bool>,
}

/// Its texts are in `a` and `b`, which have been cast to one type `T`.
struct BuiltIn {
    name: &'static str,
    on_numbers: &'static str,
    on_bools: Option<&'static str>,
    gives: Gives,
}

#[derive(Clone, Copy, PartialEq)]
enum Gives {
    Common,
    Bool,
    /// Operands are cast to it, as for NumPy's true division.
    Float,
    /// The operand at this place, as it is.
    Operand(usize),
}

macro_rules! built_in {
    ($($constant:ident $name:literal $on_numbers:literal, $on_bools:expr, $gives:expr;)*) => {
        impl Operator {
            $(pub const $constant: Operator = Operator(Kind::BuiltIn(&BuiltIn {
                name: $name, on_numbers: $on_numbers, on_bools: $on_bools, gives: $gives,
            }));)*

            /// Each takes two operands.
            pub const BUILT_IN: &[Operator] = &[$(Operator::$constant),*];
        }
    };
}

built_in! {
    PLUS "plus" "a + b", Some("a | b"), Gives::Common;
    MINUS "minus" "a - b", None, Gives::Common;
    TIMES "times" "a * b", Some("a & b"), Gives::Common;
    DIVIDE "divide" "a / b", None, Gives::Float;
    MIN "min" "min(a, b)", Some("a & b"), Gives::Common;
    MAX "max" "max(a, b)", Some("a | b"), Gives::Common;
    FIRST "first" "a", Some("a"), Gives::Operand(0);
    SECOND "second" "b", Some("b"), Gives::Operand(1);
    PAIR "pair" "T(1)", Some("true"), Gives::Common;
    OR "or" "a != T(0) | b != T(0)", Some("a | b"), Gives::Bool;
    AND "and" "a != T(0) & b != T(0)", Some("a & b"), Gives::Bool;
    XOR "xor" "a != T(0) ^ b != T(0)", Some("a ^ b"), Gives::Bool;
    EQ "eq" "a == b", Some("a == b"), Gives::Bool;
    NE "ne" "a != b", Some("a != b"), Gives::Bool;
    LT "lt" "a < b", Some("!a & b"), Gives::Bool;
    LE "le" "a <= b", Some("!a | b"), Gives::Bool;
    GT "gt" "a > b", Some("a & !b"), Gives::Bool;
    GE "ge" "a >= b", Some("a | !b"), Gives::Bool;
}

/// The least type that holds both, as NumPy has it.
pub fn promoted(a: Scalar, b: Scalar) -> Scalar {
    use Scalar::*;
    let holds = |wide: Scalar, narrow: Scalar| match (wide, narrow) {
        (_, Bool) | (F64, _) => true,
        (F32, _) => narrow == F32 || narrow.bytes() <= 2,
        (Bool, _) | (_, F32 | F64) => false,
        _ => {
            let ((least, most), (low, high)) = (wide.integer_range(), narrow.integer_range());
            least <= low && high <= most
        }
    };
    let order = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F32];
    order.into_iter().find(|&wide| holds(wide, a) && holds(wide, b)).unwrap_or(F64)
}

/// The text of a value as another type. Any number but zero is true.
pub(crate) fn cast(value: &str, from: Scalar, to: Scalar) -> String {
    match (from, to) {
        _ if from == to => value.to_string(),
        (_, Scalar::Bool) => format!("({value} != {from}(0))"),
        (Scalar::Bool, _) => format!("select({value}, {to}(1), {to}(0))"),
        _ => format!("{to}({value})"),
    }
}

/// An operator takes at most an entry's value, row and column, and one more.
const PARAMETERS: [&str; 5] = ["", "a", "a, b", "a, b, c", "a, b, c, d"];

fn parameters(name: &str, count: usize) -> Result<&'static str> {
    let too_many = || Error::query(format!("`{name}` cannot take {count} operands"));
    PARAMETERS.get(count).copied().ok_or_else(too_many)
}

impl Operator {
    pub fn named(name: &str) -> Result<Operator> {
        let found = Operator::BUILT_IN.iter().find(|it| it.name() == name).cloned();
        found.ok_or_else(|| {
            let known: Vec<_> = Operator::BUILT_IN.iter().map(Operator::name).collect();
            Error::query(format!("there is no operator `{name}`; there are {}", known.join(", ")))
        })
    }

    /// `translate` is given the types of the operands, whenever a handle is made with the operator.
    pub fn new(
        name: &str,
        translate: impl Fn(&[Scalar]) -> Result<TypedOperator> + Send + Sync + 'static,
    ) -> Operator {
        Operator(Kind::Own(name.into(), Arc::new(translate)))
    }

    /// A function in the text form, such as `|a, b| max(a, b)`. Its parameters need no types.
    pub fn parse(text: &str) -> Operator {
        let text = text.to_string();
        Operator::new(&text.clone(), move |operands| {
            let names = parameters(&text, operands.len())?;
            let typed = names.split(", ").zip(operands).map(|(name, ty)| format!("{name}: {ty}"));
            let typed = typed.collect::<Vec<_>>().join(", ");
            let whole = format!("|{typed}| let operator =\n{text}\n; operator({names})");
            TypedOperator::of_fragment(&Fragment::parse("operator", &whole)?, operands, &[])
        })
    }

    /// A closure on one scalar, or on a tuple of them. Operands are cast to its types.
    #[track_caller]
    pub fn from_closure<'a, T: Value, R: IntoLazy<'a>>(
        closure: impl FnOnce(Lazy<'a, T>) -> R,
    ) -> Result<Operator> {
        let function = Fragment::from_closure("closure", closure)?.function().to_string();
        let ty = T::ty();
        let types = ty.leaves().into_iter().map(ToString::to_string);
        let names = parameters("closure", ty.leaf_count())?;
        let typed = names.split(", ").zip(types).map(|(name, ty)| format!("{name}: {ty}"));
        let typed = typed.collect::<Vec<_>>().join(", ");
        let argument = if ty.as_scalar().is_some() { "a".into() } else { format!("{{{names}}}") };
        let whole = format!("|{typed}| let closure = {function}\n; closure({argument})");
        let fragment = Fragment::parse("closure", &whole)?;
        Ok(Operator::new("closure", move |types| TypedOperator::of_fragment(&fragment, types, &[])))
    }

    pub fn name(&self) -> &str {
        match &self.0 {
            Kind::BuiltIn(own) => own.name,
            Kind::Own(name, _) => name,
        }
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.0, Kind::BuiltIn(_))
    }

    /// Whether both are one built-in operator, or clones.
    pub fn is(&self, other: &Operator) -> bool {
        match (&self.0, &other.0) {
            (Kind::BuiltIn(own), Kind::BuiltIn(other)) => own.name == other.name,
            (Kind::Own(_, own), Kind::Own(_, other)) => Arc::ptr_eq(own, other),
            _ => false,
        }
    }

    /// The same with its two operands the other way round.
    pub fn flipped(&self) -> Operator {
        if self.is(&Operator::PAIR) {
            // A semiring knows it by name.
            return Operator::PAIR;
        }
        let own = self.clone();
        Operator::new(&format!("flipped {self}"), move |operands| match *operands {
            [a, b] => Ok(own.at(&[b, a])?.flipped()),
            _ => Err(Error::query(format!("`{own}` takes 2 operands, not {}", operands.len()))),
        })
    }

    pub fn at(&self, operands: &[Scalar]) -> Result<TypedOperator> {
        match (&self.0, operands) {
            (Kind::Own(_, translate), _) => translate(operands),
            (Kind::BuiltIn(own), &[a, b]) => own.at(a, b),
            _ => Err(Error::query(format!("`{self}` takes 2 operands, not {}", operands.len()))),
        }
    }
}

impl BuiltIn {
    fn at(&self, a: Scalar, b: Scalar) -> Result<TypedOperator> {
        let common = match (self.gives, promoted(a, b)) {
            (Gives::Operand(place), _) => [a, b][place],
            (Gives::Float, common) if !common.is_float() => Scalar::F64,
            (_, common) => common,
        };
        let refusal = || Error::query(format!("`{}` takes numbers, not bools", self.name));
        let body =
            if common.is_number() { self.on_numbers } else { self.on_bools.ok_or_else(refusal)? };
        let (first, second) = (cast("a", a, common), cast("b", b, common));
        let text =
            format!("let a = {first}; let b = {second}; {}", body.replace('T', common.name()));
        let is_named = |name| body.split(|it: char| !it.is_alphabetic()).any(|word| word == name);
        Ok(TypedOperator {
            function: Code::new(text).function("a, b"),
            result: if self.gives == Gives::Bool { Scalar::Bool } else { common },
            reads: vec![is_named("a"), is_named("b")],
        })
    }
}

/// Names what a user's function reads from outside, as `bound0`, `bound1` and so on.
pub(crate) fn with_bound(code: Code, name: &str, bound: &[Data<'static>]) -> Result<Code> {
    bound.iter().enumerate().try_fold(code, |code, (at, data)| match data {
        Data::Scalar(number) => Ok(code.with(format!("bound{at}"), number)),
        Data::Vector(spelter::Array::Scalars(column)) => {
            Ok(code.with(format!("bound{at}"), &Series::from(Column::clone(column)).whole()))
        }
        _ => Err(Error::query(format!("`{name}` cannot read a {}", data.ty()))),
    })
}

/// Whether each of its first `count` parameters may be read.
pub(crate) fn parameters_read(f: &spelter::ir::Function, count: usize) -> Vec<bool> {
    let mut reads = vec![false; count];
    let mut note = |used| {
        let place = f.params(f.body())[..count].iter().position(|&param| param == used);
        place.into_iter().for_each(|place| reads[place] = true)
    };
    f.nodes(f.body()).iter().flat_map(|&node| f.dependencies(node)).for_each(&mut note);
    note(f.result(f.body()));
    reads
}

impl TypedOperator {
    /// The fragment's first parameters are the operands, which are cast to their types. The rest
    /// are `bound`: numbers and vectors, whose values compile nothing.
    pub fn of_fragment(
        fragment: &Fragment,
        operands: &[Scalar],
        bound: &[Data<'static>],
    ) -> Result<TypedOperator> {
        let (name, f) = (fragment.name(), fragment.function());
        let (wanted, given) = (f.signature().len().saturating_sub(bound.len()), operands.len());
        if wanted != given {
            return Err(Error::query(format!("`{name}` takes {wanted} operands, not {given}")));
        }
        let scalar = |ty: &spelter::Type| {
            let why = || format!("`{name}` has to take and give numbers or bools, not {ty}");
            ty.as_scalar().ok_or_else(|| Error::query(why()))
        };
        let (names, mut arguments) = (parameters(name, given)?, Vec::new());
        for ((operand, &from), (_, to)) in names.split(", ").zip(operands).zip(f.signature()) {
            arguments.push(cast(operand, from, scalar(to)?));
        }
        arguments.extend((0..bound.len()).map(|at| format!("bound{at}")));
        let text = fragment.text().map_or_else(|| f.to_string(), str::to_string);
        let call =
            code!(format!("own({})", arguments.join(", ")), own = Series::definition(text + "\n"));
        let (code, reads) = (with_bound(call, name, bound)?, parameters_read(f, given));
        Ok(TypedOperator {
            function: code.function(names),
            result: scalar(f.result_type())?,
            reads,
        })
    }

    /// The same, with its result cast.
    pub fn giving(self, result: Scalar) -> TypedOperator {
        if result == self.result {
            return self;
        }
        let names = PARAMETERS[self.reads.len()];
        let text = cast(&format!("plain({names})"), self.result, result);
        TypedOperator {
            function: code!(text, plain = self.function).function(names),
            result,
            ..self
        }
    }

    /// The same with its two operands the other way round.
    pub fn flipped(&self) -> TypedOperator {
        let function = code!("plain(b, a)", plain = self.function).function("a, b");
        TypedOperator { function, result: self.result, reads: vec![self.reads[1], self.reads[0]] }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Operator `{self}`")
    }
}
