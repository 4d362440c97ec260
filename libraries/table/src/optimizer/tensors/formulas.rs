//! Operations on small vectors and matrices, as arithmetic on their elements, which runs in lanes.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use spelter::ir::BinaryOp::{self, Add, Div, Eq, Max, Min, Mul, Sub};
use spelter::ir::{UnaryOp, deeper};

use crate::algebra::{self, Algebra, Chain, Form, Item, Items, Measure, Operand, compute};
use crate::optimizer::terms::drop_repeats;
use crate::term::{Column, Op, Term};
use crate::{DataType, Gap, Shape, Value};

/// The most multiplications in a product.
const MOST_WORK: f64 = 1000.0;
/// About the most terms that one query gains, which bounds the time to compile it.
const MOST_TERMS: usize = 8000;

/// A value as its elements, row after row. They may be anything unless it is present.
pub(super) struct Spread {
    items: Vec<Term>,
    /// True if it is not null.
    pub is_present: Term,
}

pub(super) type Known = FxHashMap<Column, Rc<Spread>>;

impl Spread {
    pub fn map(&self, mut change: impl FnMut(&Term) -> Term) -> Spread {
        let items = self.items.iter().map(&mut change).collect();
        Spread { items, is_present: change(&self.is_present) }
    }

    fn if_present(&self, value: Term) -> Term {
        match self.is_present.conjuncts() {
            [] => value,
            _ => self.is_present.clone().choose(value.clone(), Term::null(value.ty().clone())),
        }
    }

    /// The value itself, of this type.
    pub fn whole(&self, ty: &DataType) -> Term {
        self.if_present(match ty.as_tensor() {
            Some(tensor) => algebra::packed(tensor, self.items.clone()),
            None => self.items[0].clone(),
        })
    }
}

fn double(number: f64) -> Term {
    Term::literal(Value::Float(number), DataType::F64)
}

/// Each is a `DOUBLE`.
impl Item for Term {
    fn zero() -> Term {
        double(0.0)
    }

    fn unary(&self, op: UnaryOp) -> Term {
        Term::new(Op::Unary(op), [self.clone()], DataType::F64)
    }

    fn binary(&self, op: BinaryOp, other: &Term) -> Term {
        let is_one = |term: &Term| term.as_literal() == Some(&Value::Float(1.0));
        match op {
            Mul | Div if is_one(other) => self.clone(),
            Mul if is_one(self) => other.clone(),
            _ => self.clone().arithmetic(op, other.clone(), DataType::F64),
        }
    }
}

/// The same number as another float.
fn converted(number: &Term, ty: &DataType) -> Term {
    match (number.op(), number.args()) {
        (Op::Literal(value), _) if *ty == DataType::F64 => Term::literal(value.clone(), ty.clone()),
        (Op::Convert, [narrow]) if narrow.ty() == ty && *number.ty() == DataType::F64 => {
            narrow.clone()
        }
        _ => number.clone().convert(ty.clone()),
    }
}

fn is_present(term: &Term) -> Term {
    match term.as_literal() {
        Some(value) => Term::truth(!value.is_null()),
        None => term.clone().is_null().negated(),
    }
}

fn all_present<'a>(parts: impl IntoIterator<Item = &'a Rc<Spread>>) -> Term {
    let mut tests = parts.into_iter().flat_map(|it| it.is_present.conjuncts()).cloned().collect();
    drop_repeats(&mut tests);
    Term::all(tests)
}

/// Rewrites the terms of one operation.
pub(super) struct Formulas<'a> {
    known: &'a Known,
    /// The terms that the query has gained so far.
    spent: &'a mut usize,
    terms: FxHashMap<Term, Term>,
    spreads: FxHashMap<Term, Option<Rc<Spread>>>,
}

impl<'a> Formulas<'a> {
    pub fn new(known: &'a Known, spent: &'a mut usize) -> Formulas<'a> {
        Formulas { known, spent, terms: FxHashMap::default(), spreads: FxHashMap::default() }
    }

    pub fn term(&mut self, term: &Term) -> Term {
        if !term.has_tensor() || term.args().is_empty() {
            return term.clone();
        }
        if let Some(done) = self.terms.get(term) {
            return done.clone();
        }
        let done = deeper(|| {
            self.formula(term)
                .unwrap_or_else(|| term.with_args(term.args().iter().map(|it| self.term(it))))
        });
        self.terms.insert(term.clone(), done.clone());
        done
    }

    fn formula(&mut self, term: &Term) -> Option<Term> {
        match (term.op(), term.args()) {
            (Op::IsNull, [x]) => {
                Some(self.spread(x)?.is_present.clone().same(Term::truth(true)).negated())
            }
            (&Op::Element { shows_gaps }, [x, place]) => {
                let place = usize::try_from(place.as_literal()?.as_integer()?).ok()?;
                let spread = self.spread(x)?;
                let item = spread.items.get(place)?;
                Some(spread.if_present(if shows_gaps { with_gaps(item) } else { item.clone() }))
            }
            _ if term.ty().as_tensor().is_some() => Some(self.spread(term)?.whole(term.ty())),
            _ => Some(self.applied(term)?.whole(term.ty())),
        }
    }

    /// The elements of a small value that is computed or constant, as against one that is stored.
    pub fn spread(&mut self, term: &Term) -> Option<Rc<Spread>> {
        let tensor = term.ty().as_tensor()?;
        let count = tensor.shape.count().filter(|count| *count <= Shape::SMALL * Shape::SMALL)?;
        if let Some(done) = self.spreads.get(term) {
            return done.clone();
        }
        let ty = DataType::Float(tensor.element);
        let done = deeper(|| match term.op() {
            Op::Column(column) => self.known.get(column).cloned(),
            Op::Literal(value) => {
                let bytes = if let Value::Bytes(bytes) = value { &bytes[..] } else { &[] };
                let item =
                    |at| Term::literal(Value::Float(tensor.element_at(bytes, at)), ty.clone());
                let items = (0..count as i128).map(item).collect();
                Some(Rc::new(Spread { items, is_present: is_present(term) }))
            }
            Op::Case => self.chosen(term, count).map(Rc::new),
            _ => self.applied(term).map(Rc::new),
        });
        self.spreads.insert(term.clone(), done.clone());
        done
    }

    /// The elements of any operand. Those of a stored one are read only if it has up to `most`.
    fn operand(&mut self, term: &Term, most: usize) -> Option<Rc<Spread>> {
        if let Some(spread) = self.spread(term) {
            return Some(spread);
        }
        let count = Some(Form::of(term)).filter(|it| it.is_known() && it.count() <= most)?.count();
        let own = self.term(term);
        let element = |at: usize| algebra::element(&own, Term::integer(at as i64), false);
        let items =
            own.ty().as_tensor().map_or(vec![own.clone()], |_| (0..count).map(element).collect());
        Some(Rc::new(Spread { items, is_present: is_present(&own) }))
    }

    fn spend(&mut self, terms: usize) -> Option<()> {
        *self.spent = Some(*self.spent + terms).filter(|spent| *spent <= MOST_TERMS)?;
        Some(())
    }

    fn chosen(&mut self, case: &Term, count: usize) -> Option<Spread> {
        let results = || case.args().chunks(2).filter_map(<[Term]>::last);
        results().find(|it| it.as_literal().is_none() && self.spread(it).is_some())?;
        let results: Vec<_> =
            results().map(|it| self.operand(it, Shape::SMALL)).collect::<Option<_>>()?;
        self.spend(count * results.len())?;
        let tests: Vec<_> = case.args().chunks_exact(2).map(|arm| self.term(&arm[0])).collect();
        let choice = |part: &dyn Fn(&Spread) -> Term| {
            let arms = results.iter().enumerate();
            let args =
                arms.flat_map(|(at, it)| tests.get(at).cloned().into_iter().chain([part(it)]));
            Term::new(Op::Case, args, part(&results[0]).ty().clone())
        };
        let items = (0..count).map(|at| choice(&|it| it.items[at].clone())).collect();
        Some(Spread { items, is_present: choice(&|it| it.is_present.clone()) })
    }

    /// The result of an operation, which is one item if it is a number.
    fn applied(&mut self, term: &Term) -> Option<Spread> {
        let (op, args, result) = (Algebra::of(term)?, term.args(), Form::of(term));
        let forms = || args.iter().map(Form::of);
        if !forms().all(Form::is_known) || matches!(result, Form::Whole(_)) {
            return None;
        }
        // A stored matrix beside a vector that is computed is mostly the same in every row.
        let is_mixed = matches!(op, Algebra::Product(_))
            && args.iter().any(|it| it.as_literal().is_none() && self.spread(it).is_some());
        let most = if is_mixed { Shape::SMALL * Shape::SMALL } else { Shape::SMALL };
        let spreads: Vec<_> =
            args.iter().map(|it| self.operand(it, most)).collect::<Option<_>>()?;
        self.spend(forms().map(Form::count).chain([result.count()]).max()?)?;
        let operand = |(form, spread): (Form, &Rc<Spread>)| {
            let items = spread.items.iter().map(|item| converted(item, &DataType::F64));
            Operand { form, items: Items::Many(Cow::Owned(items.collect())) }
        };
        let (operands, mut items): (Vec<_>, _) =
            (forms().zip(&spreads).map(operand).collect(), Vec::new());
        match op {
            Algebra::Measure(measure) => items.push(measured(measure, &operands[0], &operands[1])),
            Algebra::Product(flips) => {
                let chain =
                    Some(Chain::new(forms(), flips)).filter(|it| it.order.cost() <= MOST_WORK)?;
                self.spend(chain.order.cost() as usize)?;
                items = multiplied(&chain, (&operands, flips), 0..args.len());
            }
            _ => compute(op, &operands, result, &mut items).then_some(())?,
        }
        if op == Algebra::Outer && args[0] == args[1] {
            // The two halves are then the same terms, and so are their sums.
            let side = operands[0].len();
            for (row, column) in (0..side).flat_map(|row| (0..row).map(move |it| (row, it))) {
                items[row * side + column] = items[column * side + row].clone();
            }
        }
        let ty = term.ty().as_tensor().map_or(term.ty().clone(), |it| DataType::Float(it.element));
        let items = items.iter().map(|item| converted(item, &ty)).collect();
        Some(Spread { items, is_present: all_present(&spreads) })
    }
}

/// An element that is null if it was a null within a list.
fn with_gaps(item: &Term) -> Term {
    match (item.op(), item.args()) {
        (Op::Element { .. }, [tensor, place]) => algebra::element(tensor, place.clone(), true),
        (Op::Convert, [own]) => item.with_args([with_gaps(own)]),
        (&Op::Literal(Value::Float(it)), _) if Gap::of(it).is_some() => {
            Term::null(item.ty().clone())
        }
        _ => item.clone(),
    }
}

fn dot<'a>(a: impl IntoIterator<Item = &'a Term>, b: impl IntoIterator<Item = &'a Term>) -> Term {
    let products: Vec<Term> = a.into_iter().zip(b).map(|(a, b)| a.binary(Mul, b)).collect();
    Term::combined(&products, Add)
}

fn measured(measure: Measure, a: &[Term], b: &[Term]) -> Term {
    match measure {
        Measure::Dot => dot(a, b),
        Measure::SquaredDistance => {
            let differences: Vec<Term> = a.iter().zip(b).map(|(a, b)| a.binary(Sub, b)).collect();
            dot(&differences, &differences)
        }
        Measure::Cosine => {
            let lengths = dot(a, a).binary(Mul, &dot(b, b)).unary(UnaryOp::Sqrt);
            let cosine = dot(a, b).binary(Div, &lengths);
            let clamped = cosine.binary(Max, &double(-1.0)).binary(Min, &double(1.0));
            cosine.clone().compare(Eq, double(f64::NAN)).choose(cosine, clamped)
        }
    }
}

fn multiplied(
    chain: &Chain,
    (all, flips): (&[Operand<Term>], u32),
    factors: Range<usize>,
) -> Vec<Term> {
    if factors.len() == 1 {
        let (own, mut items) = (&all[factors.start..factors.end], Vec::new());
        let op = if flips >> factors.start & 1 == 1 { Algebra::Transpose } else { Algebra::Join };
        compute(op, own, own[0].form, &mut items);
        return items;
    }
    let cut = chain.order.cut(&factors);
    let [a, b] =
        [factors.start..cut, cut..factors.end].map(|it| multiplied(chain, (all, flips), it));
    let (depth, columns) = (chain.sides[cut], chain.sides[factors.end]);
    let entry = |row, column: usize| dot(row, b[column..].iter().step_by(columns));
    a.chunks(depth).flat_map(|row| (0..columns).map(move |column| entry(row, column))).collect()
}
