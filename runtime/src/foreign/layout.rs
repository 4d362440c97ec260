//! Where a C compiler puts each part of a value: natural alignment, in order, padded at the end.

/// A C type, with its nested structs flattened. The fields are in the order of the value's words.
#[derive(Clone, Debug, PartialEq)]
pub struct CLayout {
    size: u64,
    alignment: u64,
    words: usize,
    fields: Vec<CField>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CField {
    pub offset: u64,
    pub held: Held,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Held {
    /// Of this many bytes.
    Scalar(u64),
    /// `struct { T *data; int64_t length; }`
    Vector(CLayout),
    /// A pointer to such a struct, which is how a dictionary's entries cross.
    Opaque(CLayout),
}

impl CLayout {
    /// That of `__int128`.
    pub const MAX_ALIGNMENT: u64 = 16;

    /// `bytes` is 1, 2, 4 or 8.
    pub fn scalar(bytes: u64) -> CLayout {
        CLayout::single(bytes, bytes, 1, Held::Scalar(bytes))
    }

    /// `__int128`, as two words with the low one first.
    pub fn int128() -> CLayout {
        let halves = CLayout::structure([CLayout::scalar(8), CLayout::scalar(8)]);
        CLayout { alignment: CLayout::MAX_ALIGNMENT, ..halves }
    }

    pub fn vector(element: CLayout) -> CLayout {
        CLayout::single(16, 8, 1 + element.words, Held::Vector(element))
    }

    pub fn opaque_vector(element: CLayout) -> CLayout {
        CLayout::single(8, 8, 1 + element.words, Held::Opaque(element))
    }

    pub fn structure(parts: impl IntoIterator<Item = CLayout>) -> CLayout {
        let mut whole = CLayout { size: 0, alignment: 1, words: 0, fields: Vec::new() };
        for part in parts {
            let start = whole.size.next_multiple_of(part.alignment);
            let moved = |field: CField| CField { offset: start + field.offset, ..field };
            whole.fields.extend(part.fields.into_iter().map(moved));
            whole.size = start + part.size;
            whole.alignment = whole.alignment.max(part.alignment);
            whole.words += part.words;
        }
        CLayout { size: whole.size.next_multiple_of(whole.alignment), ..whole }
    }

    fn single(size: u64, alignment: u64, words: usize, held: Held) -> CLayout {
        CLayout { size, alignment, words, fields: vec![CField { offset: 0, held }] }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn words(&self) -> usize {
        self.words
    }

    pub fn fields(&self) -> &[CField] {
        &self.fields
    }

    /// Whether a C array of these is already a column.
    pub fn is_scalar(&self) -> bool {
        matches!(self.fields[..], [CField { held: Held::Scalar(_), .. }])
    }

    /// The bytes per row of each column of a vector of these.
    pub(super) fn column_widths(&self) -> impl Iterator<Item = u64> {
        self.fields.iter().flat_map(|field| match &field.held {
            Held::Scalar(bytes) => std::iter::repeat_n(*bytes, 1),
            Held::Vector(item) | Held::Opaque(item) => std::iter::repeat_n(8, 1 + item.words),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn padding_is_that_of_c() {
        #[repr(C)]
        struct Inner(i32, u8);
        #[repr(C)]
        struct Outer(u8, Inner, u16, [usize; 2], i128, u8);
        let scalar = CLayout::scalar;
        let inner = CLayout::structure([scalar(4), scalar(1)]);
        let vector = CLayout::vector(inner.clone());
        let outer =
            CLayout::structure([scalar(1), inner, scalar(2), vector, CLayout::int128(), scalar(1)]);
        let offsets: Vec<_> = outer.fields().iter().map(|field| field.offset as usize).collect();
        let (inner, wide) = (offset_of!(Outer, 1), offset_of!(Outer, 4));
        let (short, vector) = (offset_of!(Outer, 2), offset_of!(Outer, 3));
        let expected = [0, inner, inner + 4, short, vector, wide, wide + 8, offset_of!(Outer, 5)];
        assert_eq!((offsets, outer.size() as usize), (expected.to_vec(), size_of::<Outer>()));
    }
}
