//! Builders as lists. All but a vecmerger keep every item, and do their work at the end.

use std::collections::BTreeMap;

use super::collections::canonical;
use super::{Datum, interpret, numbers, position};
use crate::{BuilderType, FaultKind, Literal, MergeOp, Monoid, Op, Type};

type Outcome<T = Datum> = Result<T, FaultKind>;

pub(super) fn merge(builder: &BuilderType, items: &mut Vec<Datum>, item: &Datum) -> Outcome<()> {
    match builder {
        BuilderType::VecMerger(ty, monoid) => {
            let index = position(items, item.parts()[0].index())?;
            items[index] = combine(monoid, ty, &items[index], &item.parts()[1])?;
        }
        BuilderType::Table(..) => items.push(item.parts()[1].clone()),
        _ => items.push(item.clone()),
    }
    Ok(())
}

pub(super) fn result(builder: &BuilderType, items: Vec<Datum>) -> Outcome {
    match builder {
        BuilderType::Appender(_) | BuilderType::VecMerger(..) => Ok(Datum::Vector(items.into())),
        BuilderType::Merger(ty, monoid) => {
            reduce(monoid, ty, &[&[identity(monoid, ty)?], &items[..]].concat())
        }
        _ => {
            // The first of equal keys stands for them all.
            let mut groups: BTreeMap<_, (Datum, Vec<Datum>)> = BTreeMap::new();
            for [key, value] in items.iter().filter_map(|item| item.parts().as_array()) {
                groups
                    .entry(canonical(key))
                    .or_insert((key.clone(), Vec::new()))
                    .1
                    .push(value.clone());
            }
            let entry = |(key, values): (Datum, Vec<Datum>)| {
                let value = builder.monoid().map_or_else(
                    || Ok(Datum::Vector(values[..].into())),
                    |(monoid, ty)| reduce(monoid, ty, &values),
                )?;
                Ok(Datum::Struct([key, value].into()))
            };
            groups.into_values().map(entry).collect::<Outcome<_>>().map(Datum::Vector)
        }
    }
}

fn identity(monoid: &Monoid, ty: &Type) -> Outcome {
    Ok(match (monoid, ty) {
        (Monoid::Custom { identity, .. }, _) => {
            interpret(identity, &[]).map_err(|fault| fault.kind)?
        }
        (Monoid::Last, _) => Datum::filled(ty, &|scalar| Literal::integer(scalar, 0)),
        (Monoid::Basic(op), Type::Scalar(scalar)) => Datum::Scalar(op.identity(*scalar)),
        (Monoid::Basic(op), Type::I128) => numbers::from_wide(op.wide_identity()),
        (Monoid::Basic(_), _) => Datum::Struct(
            ty.fields().iter().map(|field| identity(monoid, field)).collect::<Outcome<_>>()?,
        ),
    })
}

/// Combines one item or more pairwise, which keeps a float sum accurate.
fn reduce(monoid: &Monoid, ty: &Type, items: &[Datum]) -> Outcome {
    match items.split_at(items.len() / 2) {
        ([], only) => Ok(only[0].clone()),
        (left, right) => {
            combine(monoid, ty, &reduce(monoid, ty, left)?, &reduce(monoid, ty, right)?)
        }
    }
}

fn combine(monoid: &Monoid, ty: &Type, a: &Datum, b: &Datum) -> Outcome {
    match (monoid, ty) {
        (Monoid::Custom { combine, .. }, _) => {
            interpret(combine, &[a.clone(), b.clone()]).map_err(|fault| fault.kind)
        }
        (Monoid::Last, _) => Ok(b.clone()),
        (Monoid::Basic(_), Type::Struct(fields)) => {
            let fields = fields
                .iter()
                .zip(a.parts())
                .zip(b.parts())
                .map(|((ty, a), b)| combine(monoid, ty, a, b));
            fields.collect::<Outcome<_>>().map(Datum::Struct)
        }
        (Monoid::Basic(op), _) => {
            numbers::apply(&Op::Binary(MergeOp::binary(*op)), &[a.clone(), b.clone()])
        }
    }
}
