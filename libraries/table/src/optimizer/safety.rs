//! Which terms may be moved to where they meet other rows.

use super::terms::has_part;
use crate::bounds;
use crate::term::{Op, Term};
use crate::{Class, DataType};

/// Larger terms are not widened, which bounds that walk.
const MOST_PARTS: u32 = 200;

/// Whether it may be run on any rows, any number of times.
pub(super) fn is_movable(term: &Term) -> bool {
    !term.is_volatile() && !term.may_fault()
}

/// A term that cannot fault, with the same value wherever `term` has one. Its type may be wider.
///
/// - Before: `(a * b)::INTEGER > 10`
/// - After: `(a * b)::BIGINT > 10`
pub(super) fn widened(term: &Term) -> Option<Term> {
    widen(term, &mut { MOST_PARTS })
}

fn widen(term: &Term, parts_left: &mut u32) -> Option<Term> {
    if !term.may_fault() {
        return Some(term.clone());
    }
    *parts_left = parts_left.checked_sub(1)?;
    let args: Vec<Term> =
        term.args().iter().map(|it| widen(it, parts_left)).collect::<Option<_>>()?;
    let keeps_types = args.iter().zip(term.args()).all(|(new, old)| new.ty() == old.ty());
    let same = term.with_args(args);
    let wide = |ty: DataType| Term::new(term.op().clone(), same.args().iter().cloned(), ty);
    let is_safe = |term: &Term| !term.may_fault();
    match term.op() {
        Op::Unary(_) | Op::Arithmetic(_) if same.may_fault() => {
            let wider = match *term.ty() {
                DataType::Decimal { scale, .. } => {
                    DataType::Decimal { precision: DataType::MAX_DIGITS, scale }
                }
                _ => DataType::I64,
            };
            [wider, DataType::HugeInt].into_iter().map(wide).find(is_safe)
        }
        // These count on their arguments' types.
        Op::Case | Op::Native(_) if !keeps_types => None,
        _ => Some(same).filter(is_safe),
    }
}

/// Whether it may refuse an everyday value, as a cast from a string does, rather than overflow.
pub(super) fn may_refuse(term: &Term) -> bool {
    term.may_fault()
        && has_part(term, |part| match part.op() {
            Op::Native(native) => native.may_fault(),
            Op::Kernel(fragment) => !fragment.is_total(),
            Op::Convert => {
                let from = &part.args()[0];
                part.ty().class() == Class::Integer
                    && !bounds::contains(part.ty().bounds(), from.bounds())
            }
            _ => false,
        })
}

/// Conjuncts in their order, parted into those that move below some operation and those that stay.
#[derive(Default)]
pub(super) struct Parted {
    pub moved: Vec<Term>,
    pub kept: Vec<Term>,
}

impl Parted {
    /// `below` gives a conjunct as it would be written below an operation that drops no value of
    /// it. One that may fault does not overtake one that stays.
    pub fn new(conjuncts: Vec<Term>, mut below: impl FnMut(&Term) -> Option<Term>) -> Parted {
        let mut parted = Parted::default();
        for conjunct in conjuncts {
            let moved = below(&conjunct).filter(|it| !it.is_volatile());
            match moved.and_then(|it| if parted.kept.is_empty() { Some(it) } else { widened(&it) })
            {
                Some(moved) => parted.moved.extend_from_slice(moved.conjuncts()),
                None => parted.kept.push(conjunct),
            }
        }
        parted
    }
}
