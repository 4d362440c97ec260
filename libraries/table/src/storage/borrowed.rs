//! A growing list of borrowed strings. A long one is in the pool's huge pages, where reading it at
//! random costs a fraction of what it would in a `Vec`.

use std::marker::PhantomData;
use std::ops::Deref;

use super::job::{Fresh, Job};

pub(super) struct Borrowed<'a> {
    /// The first `len` are each a `&'a [u8]`.
    room: Fresh<[usize; 2]>,
    len: usize,
    strings: PhantomData<&'a [u8]>,
}

// SAFETY: it owns its room alone, as a `Vec<&[u8]>` would.
unsafe impl Send for Borrowed<'_> {}

/// Scratch that its user bounds, and which is refused only where a `Vec` would end the process.
pub(super) fn scratch<T: bytemuck::Pod>(len: usize) -> Fresh<T> {
    Job::alone().allocate(len).expect("there is memory for scratch")
}

impl<'a> Borrowed<'a> {
    pub fn new() -> Borrowed<'a> {
        Borrowed { room: scratch(16), len: 0, strings: PhantomData }
    }

    /// Makes room for this many in all.
    #[cold]
    pub fn reserve(&mut self, most: usize) {
        if most > self.room.len() {
            let old = std::mem::replace(&mut self.room, scratch(most));
            let (from, to) = (old.as_ptr().cast::<&[u8]>(), self.room.as_mut_ptr().cast());
            // SAFETY: the two rooms are apart, and each has space for `len` strings.
            unsafe { std::ptr::copy_nonoverlapping(from, to, self.len) };
        }
    }

    #[inline]
    pub fn push(&mut self, text: &'a [u8]) {
        if self.len == self.room.len() {
            self.reserve(2 * self.len);
        }
        // SAFETY: a slice is as large and as aligned as two `usize`.
        unsafe { self.room[self.len].as_mut_ptr().cast::<&[u8]>().write(text) };
        self.len += 1;
    }
}

impl<'a> Deref for Borrowed<'a> {
    type Target = [&'a [u8]];

    #[inline]
    fn deref(&self) -> &[&'a [u8]] {
        // SAFETY: `push` has written that many.
        unsafe { std::slice::from_raw_parts(self.room.as_ptr().cast(), self.len) }
    }
}
