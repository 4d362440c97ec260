//! We see a decimal as its integer, where a store sees the number itself.

use spelter_table::DataType;
use spelter_table::term::Term;

/// The digits after the point, if it is an exact number's.
pub fn scale(ty: &DataType) -> Option<u8> {
    match ty {
        DataType::Integer(_) | DataType::HugeInt => Some(0),
        DataType::Decimal { scale, .. } => Some(*scale),
        _ => None,
    }
}

/// Whether a store that has both types compares their values as we do.
pub fn are_alike(a: &DataType, b: &DataType) -> bool {
    a == b || scale(a).is_some_and(|it| scale(b) == Some(it))
}

/// Whether it is an integer that is sure to fit in 64 bits.
pub fn is_word(term: &Term) -> bool {
    let fits = <[i128; 2]>::from(term.bounds()).iter().all(|it| i64::try_from(*it).is_ok());
    fits && matches!(term.ty(), DataType::Integer(_) | DataType::HugeInt) && !term.may_fault()
}
