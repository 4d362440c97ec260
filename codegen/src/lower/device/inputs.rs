//! What a GPU's stage is given: its builders' words, and those of all that it reads.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter_ir::offload::Role;
use spelter_ir::{Access, Function, Leaf, Op, Type, Value};
use spelter_runtime::device::stage::{Column, Estimate, Nested};

use super::super::frame::Passed;
use super::super::{Lower, Words};
use super::reach::Survey;
use super::{Builder, own_words};
use crate::layout::{column_widths, leaf_words};

pub(super) struct Inputs {
    /// The values from outside, with the position of their first words. The builder comes first.
    values: Vec<(Value, usize)>,
    /// How a kernel finds each word, and for an address, which column it is.
    words: Vec<(Passed, Option<usize>)>,
    pub columns: usize,
    /// The position of the first word of each leaf of those values.
    starts: FxHashMap<Leaf, usize>,
}

/// The width of each column of a vector of `element`, and what it points to if it holds addresses.
pub(super) fn nesting(element: &Type) -> Arc<[(u64, Option<Nested>)]> {
    let mut columns: Vec<_> =
        column_widths(element).into_iter().map(|width| (width, None)).collect();
    for (leaf, words) in leaf_words(element) {
        let Some(inner) = leaf.element().map(nesting) else { continue };
        for (after_lengths, (_, nested)) in columns[words].iter_mut().enumerate().skip(1) {
            *nested = Some(Nested { after_lengths, columns: inner.clone() });
        }
    }
    columns.into()
}

impl Inputs {
    /// Also gives the stage's columns, and its words as the host has them.
    pub fn of<'e>(
        lower: &Lower<'e, '_, '_>,
        for_loop: Value,
        builders: &[Builder],
    ) -> (Inputs, Vec<Column>, Words<'e>) {
        let (f, lineage) = (lower.f, &lower.module.lineage);
        let mut needed: Vec<Value> = f.dependencies(for_loop).skip(1).collect();
        needed.sort_unstable();
        needed.dedup();
        let (mut words, mut values, mut starts) = (Words::new(), Vec::new(), FxHashMap::default());
        for value in [f.args(for_loop)[0]].into_iter().chain(needed) {
            for (index, (_, own)) in leaf_words(f.ty(value)).enumerate() {
                starts.insert(f.leaf(value, index), words.len() + own.start);
            }
            values.push((value, words.len()));
            words.extend(&lower.values[&value]);
        }
        let survey = Survey::of(f, lineage, for_loop, &starts);
        let mut columns = Vec::new();
        let mut add = |element: &Type,
                       first: usize,
                       is_written,
                       extent: &dyn Fn() -> Option<Estimate>,
                       reach: &dyn Fn() -> Estimate| {
            for (word, (width, nested)) in (first..).zip(nesting(element).iter().cloned()) {
                columns.push(Column {
                    word,
                    width,
                    is_written,
                    extent: extent(),
                    reach: reach(),
                    nested,
                });
            }
        };
        let up_to =
            |length: usize| -> Estimate { Box::new(move |words, _| Some(0..words[length] as i64)) };
        for (index, Builder { ty, role, words, .. }) in builders.iter().enumerate() {
            let is_checked = lineage.in_place_origin(f, f.leaf(for_loop, index)).is_none();
            let extent = || is_checked.then(|| up_to(words.start));
            match (ty, role) {
                (_, Role::Direct) => {
                    add(ty.element(), words.start + 1, true, &extent, &|| survey.merged(index))
                }
                (spelter_ir::BuilderType::VecMerger(..), _) => {
                    add(ty.element(), words.start + 1, true, &extent, &|| up_to(words.start))
                }
                _ => {}
            }
        }
        for &(value, start) in &values[1..] {
            for (index, (leaf, own)) in leaf_words(f.ty(value)).enumerate() {
                let (Some(element), start) = (leaf.element(), start + own.start) else { continue };
                let leaf = f.leaf(value, index);
                let reach = || survey.read(leaf);
                let is_checked = f.access(leaf.value) == Access::Checked;
                match f.op(value) {
                    Op::Range => {}
                    Op::Strided => add(element, start + 3, false, &|| Some(indexed(start)), &reach),
                    _ => {
                        add(element, start + 1, false, &|| is_checked.then(|| up_to(start)), &reach)
                    }
                }
            }
        }
        let mut passed: Vec<_> =
            (0..).zip(&words).map(|(at, &word)| (Passed::new(word, |_| 8 * at), None)).collect();
        for (number, column) in columns.iter().enumerate() {
            passed[column.word] =
                (Passed::Stored(spelter_ir::Scalar::I64, 8 * column.word), Some(number));
        }
        (Inputs { values, words: passed, columns: columns.len(), starts }, columns, words)
    }

    pub fn words(&self) -> usize {
        self.words.len()
    }

    /// The columns whose addresses are among these words.
    pub fn columns_of(&self, words: &Range<usize>) -> Range<usize> {
        let mut numbers =
            self.words[words.clone()].iter().filter_map(|(_, column)| *column).peekable();
        numbers.peek().copied().map_or(0..0, |first| first..first + numbers.count())
    }

    /// Ends at the most rows that any of these loops within the stage has.
    pub fn longest(&self, f: &Function, for_loop: Value, loops: &[Value]) -> Estimate {
        Survey::lengths(f, for_loop, &self.starts, loops)
    }

    /// Gives a kernel the values, and gives back the builder's words.
    pub fn load<'e>(&self, lower: &mut Lower<'e, '_, '_>) -> Words<'e> {
        let e = lower.e;
        let word = |(passed, column): &(Passed, Option<usize>)| {
            let word = passed.load(e, own_words(e));
            column.map_or(word, |column| e.param(1 + column as u8) + word)
        };
        let mut words: Words = self.words.iter().map(word).collect();
        for &(value, start) in self.values[1..].iter().rev() {
            lower.values.insert(value, words.split_off(start));
        }
        words
    }
}

/// The elements from the first to the last that an iterator indexes, whose words begin at `start`.
fn indexed(start: usize) -> Estimate {
    Box::new(move |words, _| {
        let [count, first, stride] = [0, 1, 2].map(|at| words[start + at] as i64);
        let last = first.wrapping_add((count - 1).wrapping_mul(stride));
        (count > 0).then(|| first.min(last)..first.max(last) + 1)
    })
}
