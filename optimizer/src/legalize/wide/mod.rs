//! An `i128` becomes `{u64, i64}`, low half first, and each operation on it a few on 64 bits.
//!
//! The functions that builders carry are rewritten too, and a built-in monoid over `i128` becomes
//! such a function. Only division branches, so all of it runs in lanes.

mod arithmetic;

use rustc_hash::FxHashMap;
use spelter_ir::{
    Builder, BuilderType, Closed, Foreign, Function, MergeOp, Monoid, Op, Scalar, Type, Value,
};

use crate::Built;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter};
use arithmetic::Arithmetic;

pub(super) fn legalize_wide(f: &Function) -> Built<Option<Function>> {
    Wide::default().function(f)
}

fn holds_wide(ty: &Type) -> bool {
    ty.any_part(&|part| *part == Type::I128)
}

/// Whether the function, or one that its builders carry, has an `i128` in it.
fn uses_wide(f: &Function) -> bool {
    let mut uses = f.signature().any(|(_, ty)| holds_wide(ty));
    f.walk(f.body(), &mut |value| {
        // Any other node's type is made of those of earlier nodes.
        uses |= match f.op(value) {
            Op::Widen => true,
            Op::Undefined(_) | Op::Vector(_) | Op::Foreign(_) => holds_wide(f.ty(value)),
            Op::New(builder) => {
                holds_wide(f.ty(value)) || carried_by(builder).any(|f| uses_wide(f))
            }
            _ => false,
        }
    });
    uses
}

fn carried_by(builder: &BuilderType) -> impl Iterator<Item = &Closed> {
    let monoid = match builder.monoid() {
        Some((Monoid::Custom { combine, identity, .. }, _)) => vec![combine, identity],
        _ => Vec::new(),
    };
    let same_key = if let BuilderType::Table(.., same) = builder { Some(same) } else { None };
    monoid.into_iter().chain(same_key)
}

#[derive(Default)]
struct Wide {
    arithmetic: Arithmetic,
    /// A function is equal only to its clones, and equal types have to stay so.
    functions: FxHashMap<Closed, Closed>,
    monoids: FxHashMap<(MergeOp, Type), Monoid>,
}

impl Wide {
    fn function(&mut self, f: &Function) -> Built<Option<Function>> {
        if uses_wide(f) { Rewriter::run(f, &Liveness::of_all(f), self) } else { Ok(None) }
    }

    fn closed(&mut self, f: &Closed) -> Built<Closed> {
        if !self.functions.contains_key(f) {
            let legal = self.function(f)?.map_or_else(|| Ok(f.clone()), Closed::new)?;
            self.functions.insert(f.clone(), legal);
        }
        Ok(self.functions[f].clone())
    }

    fn monoid(&mut self, monoid: &Monoid, item: &Type) -> Built<Monoid> {
        Ok(match monoid {
            Monoid::Basic(op) if holds_wide(item) => {
                let key = (*op, item.clone());
                if !self.monoids.contains_key(&key) {
                    let legal = self.monoid(&as_functions(*op, item)?, item)?;
                    self.monoids.insert(key.clone(), legal);
                }
                self.monoids[&key].clone()
            }
            Monoid::Custom { combine, identity, commutes } => Monoid::Custom {
                combine: self.closed(combine)?,
                identity: self.closed(identity)?,
                commutes: *commutes,
            },
            Monoid::Basic(_) | Monoid::Last => monoid.clone(),
        })
    }

    fn builder(&mut self, builder: &BuilderType) -> Built<BuilderType> {
        let element = builder.element().hosted();
        let mut monoid = || {
            let (monoid, item) = builder.monoid().expect("this builder combines its items");
            self.monoid(monoid, item)
        };
        Ok(match builder {
            BuilderType::Appender(_) => BuilderType::Appender(element),
            BuilderType::Merger(..) => BuilderType::Merger(element, monoid()?),
            BuilderType::VecMerger(..) => BuilderType::VecMerger(element, monoid()?),
            BuilderType::Table(.., same) => {
                BuilderType::Table(element, monoid()?, self.closed(same)?)
            }
            BuilderType::DictMerger(..) | BuilderType::GroupMerger(_) => {
                unreachable!("dictionaries are legalized first")
            }
        })
    }
}

impl Rewrite for Wide {
    fn param_type(&self, ty: &Type) -> Type {
        ty.hosted()
    }

    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let (f, args) = (r.old, r.get_all(r.old.args(value)));
        let operand = f.args(value).first().map(|&first| f.ty(first));
        let op = match (f.op(value), operand) {
            (Op::Widen, Some(&Type::Scalar(from))) => {
                return self.arithmetic.widen(r, from, args[0]);
            }
            (Op::Widen, _) => return Ok(args[0]),
            (&Op::Cast(to), Some(Type::I128)) => return self.arithmetic.narrow(r, to, args[0]),
            (&Op::Unary(op), Some(Type::I128)) => return self.arithmetic.unary(r, op, args[0]),
            (&Op::Binary(op), Some(Type::I128)) => return self.arithmetic.binary(r, op, &args),
            (Op::Undefined(ty), _) => Op::Undefined(ty.hosted()),
            (Op::Vector(element), _) => Op::Vector(element.hosted()),
            (Op::New(builder), _) => Op::New(self.builder(builder)?),
            (Op::Foreign(function), _) => {
                let (name, result) = (function.name.clone(), function.result.hosted());
                let passed = f.args(value).iter().chain([&value]).map(|&part| f.ty(part).clone());
                Op::Foreign(Foreign { name, result, declared: Some(passed.collect()) }.into())
            }
            _ => return r.copy(self, value),
        };
        r.emit(op, &args)
    }
}

/// A built-in monoid, spelled out.
fn as_functions(op: MergeOp, item: &Type) -> Built<Monoid> {
    let mut b = Builder::default();
    let pair = [b.param("earlier", item.clone())?, b.param("later", item.clone())?];
    let combined =
        leafwise(&mut b, item, &pair, &|b, _, pair| b.binary(op.binary(), pair[0], pair[1]))?;
    let combine = Closed::new(b.finish(combined)?)?;
    let mut b = Builder::default();
    let neutral = leafwise(&mut b, item, &[], &|b, leaf, _| {
        // An infinity saturates to an extreme.
        let neutral = b.literal(op.identity(leaf.as_scalar().unwrap_or(Scalar::F64)))?;
        if *leaf == Type::I128 { b.push(Op::Widen, &[neutral]) } else { Ok(neutral) }
    })?;
    Ok(Monoid::Custom { combine, identity: Closed::new(b.finish(neutral)?)?, commutes: true })
}

/// A value of type `ty`, each leaf of which `leaf` makes from its type and those of `values`.
fn leafwise(
    b: &mut Builder,
    ty: &Type,
    values: &[Value],
    leaf: &impl Fn(&mut Builder, &Type, &[Value]) -> Built,
) -> Built {
    if ty.fields().is_empty() {
        return leaf(b, ty, values);
    }
    let mut fields = Vec::new();
    for (index, field) in ty.fields().iter().enumerate() {
        let parts = values.iter().map(|&value| b.field(value, index)).collect::<Built<Vec<_>>>()?;
        fields.push(leafwise(b, field, &parts, leaf)?);
    }
    b.push(Op::Struct, &fields)
}
