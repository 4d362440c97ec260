//! Constant folding and algebra. Every rule holds for all values: NaNs, infinities and `-0.0` too.

use spelter_ir::{BinaryOp, Literal, Op, Scalar, Type, UnaryOp, Value};

use crate::Built;
use crate::rewriter::Rewriter;

type Folded = Built<Option<Value>>;

/// `a * b + c`, rounded once.
fn fused(a: Literal, b: Literal, c: Literal) -> Literal {
    match [a, b, c].map(Literal::as_float) {
        [x, y, z] if a.scalar() == Scalar::F32 => (x as f32).mul_add(y as f32, z as f32).into(),
        [x, y, z] => x.mul_add(y, z).into(),
    }
}

impl Rewriter<'_> {
    /// A simpler value that equals `op(args)`, if there is one.
    pub(crate) fn fold(&mut self, op: &Op, args: &[Value]) -> Folded {
        let f = self.made();
        let Some(&first) = args.first() else { return Ok(None) };
        Ok(Some(match (op, f.op(first)) {
            (Op::Unary(op), &Op::Literal(x)) => return self.computed(op.apply([x]).ok()),
            (Op::Unary(op @ (UnaryOp::Not | UnaryOp::Neg)), Op::Unary(inner)) if op == inner => {
                f.args(first)[0]
            }
            (Op::Binary(op), _) => return self.fold_binary(*op, first, args[1]),
            (Op::Cast(to), &Op::Literal(x)) => self.literal(x.cast(*to))?,
            (Op::Cast(to), _) if f.ty(first).as_scalar() == Some(*to) => first,
            (Op::Bitcast(to), &Op::Literal(x)) => {
                self.literal(Literal::from_bits(*to, x.bits()))?
            }
            (Op::Bitcast(to), _) if f.ty(first).as_scalar() == Some(*to) => first,
            (Op::Bitcast(_), Op::Bitcast(_)) => self.emit(op.clone(), &[f.args(first)[0]])?,
            (Op::Fma, _) => {
                let known: Option<Vec<_>> = args.iter().map(|&arg| f.literal(arg)).collect();
                return self.computed(known.map(|known| fused(known[0], known[1], known[2])));
            }
            (Op::Require(_), Op::Literal(holds)) if holds.is_true() => args[1],
            (Op::Select, _) => return self.fold_select(first, args[1], args[2]),
            (Op::Assert, Op::Literal(holds)) if holds.is_true() => first,
            (Op::Field(index), Op::Struct) => f.args(first)[*index as usize],
            (Op::Field(index), Op::Undefined(ty)) => {
                self.emit(Op::Undefined(ty.fields()[*index as usize].clone()), &[])?
            }
            (Op::Struct, Op::Field(0)) => {
                let whole = f.args(first)[0];
                let is_its_field = |(index, &field): (u32, _)| {
                    *f.op(field) == Op::Field(index) && f.args(field)[0] == whole
                };
                let is_whole =
                    f.ty(whole).fields().len() == args.len() && (0..).zip(args).all(is_its_field);
                return Ok(is_whole.then_some(whole));
            }
            (Op::Len, Op::Vector(_)) if args.len() == 1 => {
                self.literal(f.args(first).len() as i64)?
            }
            (Op::Merge, _) => match args.get(2).and_then(|&guard| f.literal(guard)) {
                Some(guard) if guard.is_true() => self.emit(Op::Merge, &args[..2])?,
                Some(_) => first,
                None => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }

    /// An operation that would fault is left for run time, which may never reach it.
    fn computed(&mut self, result: Option<Literal>) -> Folded {
        result.map(|literal| self.literal(literal)).transpose()
    }

    fn fold_binary(&mut self, op: BinaryOp, x: Value, constant: Value) -> Folded {
        use BinaryOp::*;
        let known = match (self.made().literal(x), self.made().literal(constant)) {
            (Some(a), Some(b)) => return self.computed(op.apply([a, b]).ok()),
            (Some(_), None) if op.commutes() => return self.fold_binary(op, constant, x),
            (None, Some(known)) => known,
            _ => return Ok((x == constant && matches!(op, And | Or | Min | Max)).then_some(x)),
        };
        let scalar = known.scalar();
        let is = |number| known == Literal::integer(scalar, number);
        let (is_exact, is_bool) = (!scalar.is_float(), scalar == Scalar::Bool);
        Ok(Some(match op {
            Add | Or | Xor if is_exact && is(0) => x,
            Sub | Shl | Shr if is(0) => x,
            MulHigh if is(0) || is(1) => self.literal(0u64)?,
            Mul | Div | Pow if is(1) => x,
            And | Eq if is_bool && is(1) => x,
            Mul | And if is_exact && is(0) => constant,
            Or if is_bool && is(1) => constant,
            Pow if is(2) => self.emit(Op::Binary(Mul), &[x, x])?,
            Div if scalar.is_float() => {
                // The reciprocal of a power of two is exact, and multiplying is far quicker.
                let divisor = known.as_float();
                if divisor.to_bits() << 12 != 0 || !(1e-30..1e30).contains(&divisor.abs()) {
                    return Ok(None);
                }
                let reciprocal = self.literal(Literal::float(scalar, 1.0 / divisor))?;
                self.emit(Op::Binary(Mul), &[x, reciprocal])?
            }
            _ => return Ok(None),
        }))
    }

    fn fold_select(&mut self, condition: Value, yes: Value, no: Value) -> Folded {
        let f = self.made();
        let truth = |value| {
            f.literal(value).filter(|known| known.scalar() == Scalar::Bool).map(Literal::is_true)
        };
        let is_undefined = |value| matches!(f.op(value), Op::Undefined(_));
        Ok(Some(match (truth(condition), truth(yes), truth(no)) {
            (Some(holds), ..) => {
                if holds {
                    yes
                } else {
                    no
                }
            }
            _ if yes == no || is_undefined(no) => yes,
            _ if is_undefined(yes) => no,
            (_, _, Some(false)) => self.and(condition, yes)?,
            (_, Some(true), _) => self.emit(Op::Binary(BinaryOp::Or), &[condition, no])?,
            (_, Some(false), _) => {
                let fails = self.emit(Op::Unary(UnaryOp::Not), &[condition])?;
                self.and(fails, no)?
            }
            // Field by field, so that each folds, and dies, by itself.
            _ if matches!(f.ty(yes), Type::Struct(_)) => {
                let shape = f.ty(yes).clone();
                let pairs = self.leaves(yes)?.into_iter().zip(self.leaves(no)?);
                let chosen = pairs
                    .map(|(yes, no)| self.emit(Op::Select, &[condition, yes, no]))
                    .collect::<Built<Vec<_>>>()?;
                self.assemble(&shape, &mut chosen.into_iter())?
            }
            _ => return Ok(None),
        }))
    }
}
