//! Folds in two steps: over some of a group's rows, and then over what each such part gave.

use spelter::Scalar;

use super::{Fold, Monoid};
use crate::term::{Column, Term};
use crate::{Class, DataType, Value};

/// A fold, and the type of its result.
type Typed = (Fold, DataType);

pub(crate) struct Merging {
    /// What is kept of some rows.
    pub parts: Vec<(Column, Fold)>,
    /// The folds that merge those columns into the same again, and into the results.
    pub again: Vec<Typed>,
    pub last: Vec<Typed>,
}

impl Merging {
    /// None of the folds is distinct or ordered.
    pub fn of(folds: &[Typed]) -> Merging {
        let (mut parts, mut again, mut last) = (Vec::new(), Vec::new(), Vec::new());
        for own in folds {
            let (kept, start) = (Merging::partial(own), parts.len());
            parts.extend(kept.iter().map(|it| (Column::new("part", it.1.clone()), it.0.clone())));
            let args: Vec<Term> = parts[start..].iter().map(|it| it.0.term()).collect();
            again.extend(kept.iter().map(|part| merging(part, &args)));
            last.push(merging(own, &args));
        }
        Merging { parts, again, last }
    }

    /// What a part has to keep of a fold.
    pub fn partial((fold, ty): &Typed) -> Vec<Typed> {
        match &fold.monoid {
            Monoid::Sum if ty.class() == Class::Integer => vec![(fold.clone(), DataType::HugeInt)],
            Monoid::Custom(custom, _) => {
                let field = |(index, leaf): (usize, &spelter::Type)| {
                    let ty = match leaf.as_scalar() {
                        Some(Scalar::Bool) => DataType::Bool,
                        Some(scalar) if scalar.is_float() => DataType::Float(scalar),
                        scalar => scalar.map_or(DataType::HugeInt, DataType::Integer),
                    };
                    (Fold { monoid: Monoid::Custom(custom.clone(), index), ..fold.clone() }, ty)
                };
                custom.identity.result_type().leaves().into_iter().enumerate().map(field).collect()
            }
            _ => vec![(fold.clone(), ty.clone())],
        }
    }

    /// A fold's result, from that of its last merge. With no parts, a count is 0.
    pub fn finished(fold: &Fold, total: Term) -> Term {
        if fold.monoid != Monoid::Count {
            return total;
        }
        let zero = Term::literal(Value::Integer(0), total.ty().clone());
        total.clone().is_null().choose(zero, total)
    }
}

fn merging((fold, ty): &Typed, parts: &[Term]) -> Typed {
    let monoid = if fold.monoid == Monoid::Count { Monoid::Sum } else { fold.monoid.clone() };
    (Fold { monoid, args: parts.to_vec(), filter: None, distinct: false }, ty.clone())
}
