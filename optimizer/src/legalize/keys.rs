//! Hashing and comparing keys, as IR. The zeros are one key, and so are all NaNs. A vector of
//! integers, such as a string, is read eight bytes at a time.

use spelter_ir::BinaryOp::{Add, Eq, Lt, Mul, Ne, Or, Shl, Shr, Xor};
use spelter_ir::{Builder, Closed, Literal, Op, Scalar, Type, Value};

use crate::Built;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter};

const WORD_BYTES: i64 = 8;

/// How a vector is walked: by words if its elements are integers, and else one by one.
struct Walk {
    by_words: bool,
    /// In bytes or in elements.
    size: Value,
}

impl Walk {
    fn of(r: &mut Rewriter, vector: Value) -> Built<Walk> {
        let integer =
            r.ty(vector).element().and_then(Type::as_scalar).filter(|scalar| scalar.is_integer());
        let (length, unit) =
            (r.emit(Op::Len, &[vector])?, r.literal(integer.map_or(1, Scalar::bytes) as i64)?);
        Ok(Walk { by_words: integer.is_some(), size: r.binary(Mul, length, unit)? })
    }

    fn part(&self, r: &mut Rewriter, vector: Value, at: Value) -> Built {
        r.emit(if self.by_words { Op::Word } else { Op::Lookup }, &[vector, at])
    }

    /// Folds `step` over the positions, while `go_on` holds of its state. There is one at least.
    fn fold(
        &self,
        r: &mut Rewriter,
        initial: Value,
        step: impl FnOnce(&mut Rewriter, Value, Value) -> Built<(Value, Value)>,
    ) -> Built {
        let (first, stride) =
            (r.literal(0i64)?, r.literal(if self.by_words { WORD_BYTES } else { 1 })?);
        let start = r.emit(Op::Struct, &[initial, first])?;
        let end = r.iterate(start, |r, state| {
            let (so_far, at) = (r.field(state, 0)?, r.field(state, 1)?);
            let ((so_far, go_on), next) = (step(r, so_far, at)?, r.binary(Add, at, stride)?);
            let more = r.binary(Lt, next, self.size)?;
            let step = [r.emit(Op::Struct, &[so_far, next])?, r.and(go_on, more)?];
            r.emit(Op::Struct, &step)
        })?;
        r.field(end, 0)
    }

    /// Whether it is less than one step: empty, or shorter than a word.
    fn is_short(&self, r: &mut Rewriter) -> Built {
        let step = r.literal(if self.by_words { WORD_BYTES } else { 1 })?;
        r.binary(Lt, self.size, step)
    }
}

pub(super) fn hash(r: &mut Rewriter, key: Value) -> Built {
    let nothing = r.literal(0u64)?;
    absorb(r, nothing, key)
}

/// `hash`, changed by `key`. From zero, no two strings shorter than a word give the same, nor zero.
fn absorb(r: &mut Rewriter, hash: Value, key: Value) -> Built {
    let mix = |r: &mut Rewriter, hash, number| {
        let word = r.emit(Op::Cast(Scalar::U64), &[number])?;
        r.binary(Xor, hash, word).and_then(|bits| r.emit(Op::Mix, &[bits]))
    };
    match r.ty(key).clone() {
        Type::Scalar(scalar) if scalar.is_float() => {
            let (zero, nan) = (
                r.literal(Literal::integer(scalar, 0))?,
                r.literal(Literal::float(scalar, f64::NAN))?,
            );
            let choices = [r.binary(Ne, key, key)?, nan, r.binary(Add, key, zero)?];
            let canonical = r.emit(Op::Select, &choices)?;
            let bits = r.emit(
                Op::Bitcast(if scalar == Scalar::F32 { Scalar::U32 } else { Scalar::U64 }),
                &[canonical],
            )?;
            mix(r, hash, bits)
        }
        Type::I128 => {
            let half = r.literal(64).and_then(|half| r.emit(Op::Widen, &[half]))?;
            let (hash, high) = (mix(r, hash, key)?, r.binary(Shr, key, half)?);
            mix(r, hash, high)
        }
        Type::Struct(_) => {
            r.leaves(key)?.into_iter().try_fold(hash, |hash, leaf| absorb(r, hash, leaf))
        }
        Type::Vector(_) => {
            let (walk, first, one) = (Walk::of(r, key)?, r.literal(0i64)?, r.literal(1i64)?);
            let (is_short, size) = (walk.is_short(r)?, r.binary(Add, walk.size, one)?);
            r.branch(is_short, None, |r, is_short| match (is_short, walk.by_words) {
                (true, true) => {
                    let top = r.literal(56i64).and_then(|bits| r.binary(Shl, size, bits))?;
                    let parts = [walk.part(r, key, first)?, r.emit(Op::Cast(Scalar::U64), &[top])?];
                    r.binary(Or, parts[0], parts[1]).and_then(|word| mix(r, hash, word))
                }
                (true, false) => mix(r, hash, size),
                (false, _) => {
                    let hash = mix(r, hash, size)?;
                    walk.fold(r, hash, |r, hash, at| {
                        let part = walk.part(r, key, at)?;
                        Ok((absorb(r, hash, part)?, r.literal(true)?))
                    })
                }
            })
        }
        _ => mix(r, hash, key),
    }
}

pub(super) fn same(r: &mut Rewriter, a: Value, b: Value) -> Built {
    match r.ty(a) {
        Type::Scalar(scalar) if scalar.is_float() => {
            let (equal, nans) = (r.binary(Eq, a, b)?, [r.binary(Ne, a, a)?, r.binary(Ne, b, b)?]);
            r.and(nans[0], nans[1]).and_then(|both| r.binary(Or, equal, both))
        }
        Type::Struct(_) => {
            let (mut pairs, all) = (r.leaves(a)?.into_iter().zip(r.leaves(b)?), r.literal(true)?);
            pairs.try_fold(all, |all, (a, b)| same(r, a, b).and_then(|one| r.and(all, one)))
        }
        Type::Vector(_) => same_vectors(r, a, b, false),
        _ => r.binary(Eq, a, b),
    }
}

fn same_vectors(r: &mut Rewriter, a: Value, b: Value, hashes_agree: bool) -> Built {
    let (walk, other) = (Walk::of(r, a)?, Walk::of(r, b)?);
    let alike = r.binary(Eq, walk.size, other.size)?;
    // A word past the end is zero, so words need no guard of their own.
    let needs_no_look =
        if hashes_agree || !walk.by_words { walk.is_short(r)? } else { r.literal(false)? };
    r.branch(needs_no_look, None, |r, needs_no_look| match needs_no_look {
        true => Ok(alike),
        false => r.branch(alike, None, |r, is_alike| match is_alike {
            false => Ok(alike),
            true => walk.fold(r, alike, |r, _, at| {
                let parts = [walk.part(r, a, at)?, walk.part(r, b, at)?];
                same(r, parts[0], parts[1]).map(|is_same| (is_same, is_same))
            }),
        }),
    })
}

/// The function that says whether two keys with one hash are the same.
pub(super) fn sameness(key: &Type) -> Built<Closed> {
    struct Sameness;
    impl Rewrite for Sameness {
        fn export(&mut self, r: &mut Rewriter, _: Value, key: &Type) -> Built {
            let keys = r.get_all(r.old.params(r.old.body()));
            if key.element().is_some() {
                same_vectors(r, keys[0], keys[1], true)
            } else {
                same(r, keys[0], keys[1])
            }
        }
    }
    let mut b = Builder::default();
    let (first, _) = (b.param("a", key.clone())?, b.param("b", key.clone())?);
    let outline = b.finish(first)?;
    Closed::new(
        Rewriter::run(&outline, &Liveness::of_all(&outline), &mut Sameness)?
            .expect("it always applies"),
    )
}
