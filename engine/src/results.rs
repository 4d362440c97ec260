//! Turns a result's words into data that the host owns.
//!
//! A column that the run made is handed over as it is. One that is small, scattered, or part of an
//! argument is copied.

use std::ops::Range;
use std::sync::Arc;

use spelter_codegen::word_types;
use spelter_ir::{FaultKind, Literal, Scalar, Type};
use spelter_runtime::{Buffer, Heap};

use crate::{Array, Column, Data};

/// The addresses of some initialised bytes of a buffer.
struct Part {
    addresses: Range<u64>,
    _buffer: Arc<Buffer>,
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: these are a result's rows, which nothing writes, and the buffer keeps them alive.
        unsafe { bytes_at(self.addresses.clone()) }
    }
}

/// # Safety
/// Unless the range is empty, its bytes are initialised and unchanged for `'a`.
unsafe fn bytes_at<'a>(addresses: Range<u64>) -> &'a [u8] {
    if addresses.is_empty() {
        return &[];
    }
    // SAFETY: by this function's contract.
    unsafe {
        std::slice::from_raw_parts(
            addresses.start as *const u8,
            (addresses.end - addresses.start) as usize,
        )
    }
}

/// # Safety
/// `words` is a live value of type `ty`, whose columns are in `heap` or outlive this call.
pub(crate) unsafe fn read(
    ty: &Type,
    mut words: &[u64],
    heap: &mut Heap,
    limit: u64,
) -> Result<Data<'static>, FaultKind> {
    Reader { heap, detached: Vec::new(), copied: 0, limit }.value(ty, &mut words)
}

/// Only [`read`] makes one, so all words that it sees are live.
struct Reader<'a, 'run> {
    heap: &'a mut Heap<'run>,
    detached: Vec<Arc<Buffer>>,
    copied: u64,
    limit: u64,
}

impl Reader<'_, '_> {
    fn value(&mut self, ty: &Type, words: &mut &[u64]) -> Result<Data<'static>, FaultKind> {
        let mut take = |count: usize| words.split_off(..count).expect("the words match the type");
        Ok(match ty {
            Type::Scalar(scalar) => Data::Scalar(Literal::from_bits(*scalar, take(1)[0])),
            Type::Vector(element) => {
                let vector = take(word_types(ty).len());
                Data::Vector(self.array(element, vector, vector.len(), &mut 1)?)
            }
            _ => Data::Struct(
                ty.fields()
                    .iter()
                    .map(|field| self.value(field, words))
                    .collect::<Result<_, _>>()?,
            ),
        })
    }

    /// The elements of `vectors`, of `stride` words each, end to end. `column` counts the words used.
    fn array(
        &mut self,
        element: &Type,
        vectors: &[u64],
        stride: usize,
        column: &mut usize,
    ) -> Result<Array<'static>, FaultKind> {
        let runs = |column: usize, width: usize| {
            vectors
                .chunks(stride)
                .map(move |vector| vector[column]..vector[column] + vector[0] * width as u64)
        };
        let first = *column;
        Ok(match element {
            Type::Scalar(scalar) => {
                *column += 1;
                Array::Scalars(self.column(*scalar, runs(first, scalar.bytes()))?)
            }
            Type::Vector(item) => {
                let inner_stride = word_types(element).len();
                *column += inner_stride;
                let rows = vectors
                    .chunks(stride)
                    .fold(0u64, |rows, vector| rows.saturating_add(vector[0]));
                self.count_copy(rows.saturating_mul(8 * inner_stride as u64))?;
                let mut inner = vec![0; rows as usize * inner_stride];
                for word in 0..inner_stride {
                    // SAFETY: the vectors are live.
                    let words = runs(first + word, 8)
                        .flat_map(|run| unsafe { bytes_at(run) }.as_chunks().0);
                    inner
                        .iter_mut()
                        .skip(word)
                        .step_by(inner_stride)
                        .zip(words)
                        .for_each(|(slot, bytes)| *slot = u64::from_ne_bytes(*bytes));
                }
                let items = Box::new(self.array(item, &inner, inner_stride, &mut 1)?);
                let mut offsets = vec![0];
                inner.chunks(inner_stride).for_each(|vector| {
                    offsets.push(offsets[offsets.len() - 1] + vector[0] as usize)
                });
                Array::Vectors { offsets, items }
            }
            _ => Array::Structs(
                element
                    .fields()
                    .iter()
                    .map(|field| self.array(field, vectors, stride, column))
                    .collect::<Result<_, _>>()?,
            ),
        })
    }

    fn column(
        &mut self,
        scalar: Scalar,
        runs: impl ExactSizeIterator<Item = Range<u64>> + Clone,
    ) -> Result<Column<'static>, FaultKind> {
        if let Some(addresses) =
            runs.clone().next().filter(|run| runs.len() == 1 && !run.is_empty())
            && let Some(buffer) = self.buffer_of(&addresses)
        {
            return Ok(Column::shared(scalar, Arc::new(Part { addresses, _buffer: buffer })));
        }
        let bytes = runs.clone().fold(0u64, |bytes, run| bytes.saturating_add(run.end - run.start));
        self.count_copy(bytes)?;
        let buffer = Buffer::new(bytes)
            .map_err(|_| FaultKind::OutOfMemory { wanted: bytes, limit: self.limit })?;
        let mut addresses = buffer.addresses().start..buffer.addresses().start;
        for run in runs {
            // SAFETY: the vectors are live.
            let run = unsafe { bytes_at(run) };
            // SAFETY: the buffer is new, and has room for all the runs.
            unsafe { run.as_ptr().copy_to_nonoverlapping(addresses.end as *mut u8, run.len()) };
            addresses.end += run.len() as u64;
        }
        Ok(Column::shared(scalar, Arc::new(Part { addresses, _buffer: Arc::new(buffer) })))
    }

    fn buffer_of(&mut self, addresses: &Range<u64>) -> Option<Arc<Buffer>> {
        if let Some(buffer) =
            self.detached.iter().find(|buffer| buffer.addresses().contains(&addresses.start))
        {
            return Some(buffer.clone());
        }
        self.detached
            .push(Arc::new(self.heap.detach(addresses.start, addresses.end - addresses.start)?));
        self.detached.last().cloned()
    }

    /// Many rows can name one large vector, so a copy may be far larger than what the run held.
    fn count_copy(&mut self, bytes: u64) -> Result<(), FaultKind> {
        self.copied = self.copied.saturating_add(bytes);
        if self.copied > self.limit {
            Err(FaultKind::OutOfMemory { wanted: bytes, limit: self.limit })
        } else {
            Ok(())
        }
    }
}
