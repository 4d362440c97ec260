//! Exact arithmetic. Bounds follow each integer, choose the narrowest lanes that hold it, and leave
//! a check only where they cannot rule a fault out.

use spelter::ir::BinaryOp::{self, Add, And, Div, Ge, Le, Lt, Max, Mul, Ne, Rem, Shl, Shr, Sub};
use spelter::ir::{self, UnaryOp, Value};
use spelter::{Scalar, Type};

use super::Emitter;
use super::cell::{Cell, Held, Integer, width_for};
use crate::bounds::{Bounds, contains, magnitude, of_arithmetic, of_floored};
use crate::execute::row::overflow;
use crate::term::{Op, Term};
use crate::{Class, Tensor};

const ALL: Bounds = (i128::MIN, i128::MAX);

fn union(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

impl Emitter<'_> {
    /// An argument of the run.
    pub(super) fn number(&mut self, number: i128) -> Integer {
        let value = match width_for((number, number)).as_scalar() {
            Some(scalar) => self.draft.argument(spelter::Literal::integer(scalar, number)),
            None => {
                let [low, high] =
                    [number, number >> 64].map(|half| self.draft.argument(half as i64));
                self.joined(low, high)
            }
        };
        Integer::new(value, (number, number))
    }

    pub(super) fn in_one_width<const N: usize>(
        &mut self,
        integers: [Integer; N],
        bounds: Bounds,
    ) -> [Value; N] {
        integers.map(|integer| self.draft.cast_to(integer.value, &width_for(bounds)))
    }

    pub(super) fn arithmetic(&mut self, term: &Term, args: &[Cell]) -> Cell {
        let (a, b) = (self.integer(&args[0]), self.integer(&args[args.len() - 1]));
        let mut cell = self.strict(Held::Integer(a), args);
        let limits = term.ty().bounds();
        let (result, is_exact) = match *term.op() {
            Op::Arithmetic(op @ (Add | Sub | Mul)) => self.ring(op, a, b, limits),
            Op::Arithmetic(op @ (Div | Rem)) => self.divide(op, a, b, term, &mut cell),
            Op::Arithmetic(op @ (Shl | Shr)) => self.shift(op, a, b, limits),
            Op::Arithmetic(op) => {
                let bounds = of_arithmetic(op, a.bounds(), b.bounds()).unwrap_or(ALL);
                let [a, b] = self.in_one_width([a, b], a.union(b));
                (Integer::new(self.draft.binary(op, a, b), bounds), None)
            }
            Op::Unary(op) => {
                let zero = Integer::new(self.draft.constant(0i32), (0, 0));
                let (negated, is_exact) = self.ring(Sub, zero, a, limits);
                if op == UnaryOp::Neg {
                    (negated, is_exact)
                } else {
                    let [a_wide, b_wide] = self.in_one_width([a, negated], a.union(negated));
                    (
                        Integer::new(
                            self.draft.binary(Max, a_wide, b_wide),
                            (0, magnitude(a.bounds()).unwrap_or(i128::MAX)),
                        ),
                        is_exact,
                    )
                }
            }
            _ => unreachable!("it is arithmetic"),
        };
        self.fit(term, cell, result, is_exact)
    }

    /// In 64 bits, or in fewer if the bounds show that it cannot wrap.
    pub(super) fn wrapping(&mut self, op: BinaryOp, a: &Cell, b: &Cell) -> Integer {
        let (a, b, word) = (self.integer(a), self.integer(b), Scalar::I64.integer_range());
        let exact = of_arithmetic(op, a.bounds(), b.bounds()).filter(|it| contains(word, *it));
        let needed = exact.map(|it| union(a.union(b), it)).filter(|it| contains(word, *it));
        let ([a, b], bounds) =
            (self.in_one_width([a, b], needed.unwrap_or(word)), exact.unwrap_or(word));
        let value = self.draft.binary(op, a, b);
        Integer::new(self.draft.cast_to(value, &width_for(bounds)), bounds)
    }

    /// It costs no more than truncating, where the bounds rule out a negative dividend.
    pub(super) fn floored(&mut self, op: BinaryOp, term: &Term, args: &[Cell]) -> Cell {
        let (a, b) = (self.integer(&args[0]), self.integer(&args[1]));
        let mut cell = self.strict(Held::Integer(a), args);
        let (mut result, _) = self.divide(op, a, b, term, &mut cell);
        if a.least < 0 {
            let (rest, _) = self.divide(Rem, a, b, term, &mut cell);
            let d = &mut self.draft;
            let (is_below, step) =
                (d.with(Lt, rest.value, 0), if op == Div { -1 } else { b.least });
            let stepped = d.with(Add, result.value, step as i64);
            let value = d.select(is_below, stepped, result.value);
            result = Integer::new(value, of_floored(op, a.bounds(), b.least));
        }
        self.fit(term, cell, result, None)
    }

    /// The cell with this result, and a fault where that is not exact or the type cannot hold it.
    fn fit(
        &mut self,
        term: &Term,
        mut cell: Cell,
        result: Integer,
        is_exact: Option<Value>,
    ) -> Cell {
        let limits = if *term.op() == Op::Dense { Tensor::DENSE } else { term.ty().bounds() };
        let ty = self.draft.ty(result.value);
        let mut within = |op, limit: i128, is_needed: bool| {
            is_needed.then(|| {
                let limit = self.number(limit);
                let wide = width_for(limit.union(result));
                let wide = if ty == Type::I128 { Type::I128 } else { wide };
                let [value, limit] =
                    [result.value, limit.value].map(|it| self.draft.cast_to(it, &wide));
                self.draft.binary(op, value, limit)
            })
        };
        let checks = [
            is_exact,
            within(Ge, limits.0, result.least < limits.0),
            within(Le, limits.1, result.greatest > limits.1),
        ];
        if let Some(is_fine) = self.draft.join(And, checks) {
            let term = term.clone();
            self.require(&mut cell, is_fine, move || overflow(&term));
        }
        let bounds =
            (result.least.clamp(limits.0, limits.1), result.greatest.clamp(limits.0, limits.1));
        let value = self.draft.cast_to(result.value, &width_for(bounds));
        Cell { held: Held::Integer(Integer::new(value, bounds)), ..cell }
    }

    /// A sum, difference or product, and whether it is exact. It need be only within `limits`.
    fn ring(
        &mut self,
        op: BinaryOp,
        a: Integer,
        b: Integer,
        limits: Bounds,
    ) -> (Integer, Option<Value>) {
        let exact = of_arithmetic(op, a.bounds(), b.bounds());
        let (needed, enough) = (union(a.union(b), exact.unwrap_or(ALL)), union(a.union(b), limits));
        let stays_narrow = width_for(needed) == Type::I128 && width_for(enough) != Type::I128;
        if let (Some(exact), false) = (exact, stays_narrow) {
            let [a, b] = self.in_one_width([a, b], needed);
            return (Integer::new(self.draft.binary(op, a, b), exact), None);
        }
        let range = if stays_narrow { Scalar::I64.integer_range() } else { ALL };
        let ([a, b], exact) = (self.in_one_width([a, b], range), exact.unwrap_or(ALL));
        let bounds = (exact.0.clamp(range.0, range.1), exact.1.clamp(range.0, range.1));
        let d = &mut self.draft;
        if op == Mul && stays_narrow {
            // A product that wrapped is at least 2^64 from the true one, which floats can tell.
            let product = d.binary(Mul, a, b);
            let [a, b, wrapped] = [a, b, product].map(|it| d.cast(it, Scalar::F64));
            let roughly = d.binary(Mul, a, b);
            let gap = d.binary(Sub, roughly, wrapped);
            let gap = d.push(ir::Op::Unary(UnaryOp::Abs), &[gap]);
            return (Integer::new(product, bounds), Some(d.with(Lt, gap, 1 << 62)));
        }
        let (value, is_exact) =
            d.b.overflowing(op, a, b).unwrap_or_else(|why| (d.fail(why.into()), a));
        (Integer::new(value, bounds), Some(is_exact))
    }

    fn divide(
        &mut self,
        op: BinaryOp,
        a: Integer,
        b: Integer,
        term: &Term,
        cell: &mut Cell,
    ) -> (Integer, Option<Value>) {
        let bounds = of_arithmetic(op, a.bounds(), b.bounds()).unwrap_or(ALL);
        // Only the least integer divided by -1 is outside its operands' width.
        let needed = union(a.union(b), (0, bounds.1.min(term.ty().bounds().1)));
        let [x, mut y] = self.in_one_width([a, b], needed);
        let range = self.draft.ty(x).as_scalar().map_or(ALL, Scalar::integer_range);
        let known = term.args()[1].as_literal().and_then(|it| i64::try_from(it.as_integer()?).ok());
        if let Some(divisor @ 1..) = known {
            y = self.draft.constant_like(x, divisor);
        } else {
            // A dead row may have any divisor.
            let (is_usable, one) = (self.draft.with(Ne, y, 0), self.draft.constant_like(y, 1));
            y = self.draft.select(is_usable, y, one);
            if (b.least..=b.greatest).contains(&0) {
                cell.valid = self.draft.join(And, [cell.valid, Some(is_usable)]);
            }
        }
        let is_exact = (op == Div && a.least == range.0 && b.least < 0).then(|| {
            let least = self.number(range.0).value;
            let (differs, is_other) = (self.draft.binary(Ne, x, least), self.draft.with(Ne, y, -1));
            self.draft.or(differs, is_other)
        });
        let bounds = (bounds.0.max(range.0), bounds.1.min(range.1));
        // A quotient is often wanted beside its remainder, and is then worked out once.
        let mut result = self.draft.binary(Div, x, y);
        if op == Rem {
            let whole = self.draft.binary(Mul, result, y);
            result = self.draft.binary(Sub, x, whole);
        }
        (Integer::new(result, bounds), is_exact)
    }

    fn shift(
        &mut self,
        op: BinaryOp,
        a: Integer,
        b: Integer,
        limits: Bounds,
    ) -> (Integer, Option<Value>) {
        let counts = (b.least.clamp(0, 126), b.greatest.clamp(0, 126));
        if op == Shl {
            let (powers, one) = ((1 << counts.0, 1 << counts.1), self.draft.constant(1i32));
            let [one, count] = self.in_one_width([Integer::new(one, (1, 1)), b], powers);
            let power = Integer::new(self.draft.binary(Shl, one, count), powers);
            return self.ring(Mul, a, power, limits);
        }
        let bounds = of_arithmetic(op, a.bounds(), counts).unwrap_or(ALL);
        let [a, count] = self.in_one_width([a, b], a.bounds());
        (Integer::new(self.draft.binary(Shr, a, count), bounds), None)
    }

    pub(super) fn convert(&mut self, term: &Term, from: &Cell) -> Cell {
        let held = match (&from.held, term.ty().class()) {
            (&Held::Float(x), Class::Integer) => return self.truncate(term, from, x),
            (Held::Integer(_) | Held::Bool(_), Class::Integer) => {
                let integer = self.integer(from);
                return self.fit(term, from.clone(), integer, None);
            }
            (Held::Integer(_) | Held::Float(_), Class::Bool) => {
                Held::Bool(self.draft.with(Ne, from.value(), 0))
            }
            (Held::Bool(_), Class::Float(scalar)) => {
                let integer = self.integer(from);
                Held::Float(self.draft.cast(integer.value, scalar))
            }
            (_, Class::Float(scalar)) => Held::Float(self.draft.cast(from.value(), scalar)),
            (held, _) => held.clone(),
        };
        Cell { held, ..*from }
    }

    fn truncate(&mut self, term: &Term, from: &Cell, float: Value) -> Cell {
        let (limits, d) = (term.ty().bounds(), &mut self.draft);
        let range = if width_for(limits) == Type::I128 { ALL } else { Scalar::I64.integer_range() };
        let float = d.cast(float, Scalar::F64);
        let (least, end) = (d.constant(range.0 as f64), d.constant(range.1 as f64));
        let (above, below) = (d.binary(Ge, float, least), d.binary(Lt, float, end));
        let (is_exact, whole) = (d.and(above, below), d.cast_to(float, &width_for(range)));
        self.fit(term, from.clone(), Integer::new(whole, range), Some(is_exact))
    }

    /// How many bits of a `u32` are set.
    pub(super) fn count_ones(&mut self, mut bits: Value) -> Value {
        let d = &mut self.draft;
        for (shift, mask) in [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f)] {
            let upper = d.with(Shr, bits, shift);
            let (lower, upper) = (d.with(And, bits, mask), d.with(And, upper, mask));
            bits = d.binary(Add, lower, upper);
        }
        let summed = d.with(Mul, bits, 0x0101_0101);
        d.with(Shr, summed, 24)
    }
}
