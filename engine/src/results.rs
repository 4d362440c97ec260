//! Turns a result's words into data that the host owns.
//!
//! A column that the run made is handed over as it is. One that is small, scattered, or part of an
//! argument is copied.

use std::ops::Range;
use std::sync::Arc;

use spelter_codegen::{Failure, word_types};
use spelter_ir::{Fault, FaultKind, Literal, Scalar, Span, Type};
use spelter_runtime::device::DeviceError;
use spelter_runtime::{Buffer, Context};

use crate::{Array, Column, Data, Settings};

/// The addresses of some initialised bytes of a buffer.
#[derive(Clone)]
pub(crate) struct Part {
    pub addresses: Range<u64>,
    pub buffer: Arc<Buffer>,
}

impl Part {
    /// A copy of these pieces, which are `bytes` long together.
    pub fn copy_of<'a>(pieces: impl Iterator<Item = &'a [u8]>, bytes: u64) -> Option<Part> {
        let buffer = Buffer::new(bytes).ok()?;
        let mut addresses = buffer.addresses().start..buffer.addresses().start;
        for piece in pieces {
            assert!(addresses.end + piece.len() as u64 <= buffer.addresses().end);
            // SAFETY: the buffer is new, and has room for the piece.
            unsafe { piece.as_ptr().copy_to_nonoverlapping(addresses.end as *mut u8, piece.len()) };
            addresses.end += piece.len() as u64;
        }
        Some(Part { addresses, buffer: Arc::new(buffer) })
    }
}

pub(crate) fn out_of_memory(wanted: u64, limit: u64) -> Failure {
    Failure::Fault(Fault { kind: FaultKind::OutOfMemory { wanted, limit }, span: Span::Unknown })
}

fn device_failure(error: DeviceError) -> Failure {
    Failure::Device(error, Span::Unknown)
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        if let Some(Err(why)) = self.buffer.mirror_if_any().map(|mirror| mirror.fetch()) {
            panic!("a column that is on a GPU cannot be read: {why}");
        }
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
    context: &mut Context,
    settings: &Settings,
) -> Result<Data<'static>, Failure> {
    let (limit, keeps) = (settings.memory_limit, settings.keep_on_device);
    Reader { context, detached: Vec::new(), copied: 0, limit, keeps }.value(ty, &mut words)
}

/// Only [`read`] makes one, so all words that it sees are live.
struct Reader<'a, 'run> {
    context: &'a mut Context<'run>,
    detached: Vec<Arc<Buffer>>,
    copied: u64,
    limit: u64,
    /// Whether what is on a GPU stays there.
    keeps: bool,
}

impl Reader<'_, '_> {
    fn value(&mut self, ty: &Type, words: &mut &[u64]) -> Result<Data<'static>, Failure> {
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
    ) -> Result<Array<'static>, Failure> {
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
    ) -> Result<Column<'static>, Failure> {
        if let Some(addresses) =
            runs.clone().next().filter(|run| runs.len() == 1 && !run.is_empty())
            && let Some(buffer) = self.buffer_of(&addresses)
        {
            match buffer.mirror_if_any() {
                Some(mirror) if self.keeps && mirror.is_on_device() => {
                    return Ok(Column::resident(scalar, Part { addresses, buffer }));
                }
                mirror => mirror.map_or(Ok(()), |it| it.release()).map_err(device_failure)?,
            }
            return Ok(Column::shared(scalar, Arc::new(Part { addresses, buffer })));
        }
        // The host has made any vector of vectors, so it has had their elements.
        if let Some(run) = runs.clone().next().filter(|_| runs.len() == 1) {
            self.context.touch(run.start, false).map_err(device_failure)?;
        }
        let bytes = runs.clone().fold(0u64, |bytes, run| bytes.saturating_add(run.end - run.start));
        self.count_copy(bytes)?;
        // SAFETY: the vectors are live.
        let copy = Part::copy_of(runs.map(|run| unsafe { bytes_at(run) }), bytes);
        Ok(Column::shared(scalar, Arc::new(copy.ok_or_else(|| out_of_memory(bytes, self.limit))?)))
    }

    fn buffer_of(&mut self, addresses: &Range<u64>) -> Option<Arc<Buffer>> {
        if let Some(buffer) =
            self.detached.iter().find(|buffer| buffer.addresses().contains(&addresses.start))
        {
            return Some(buffer.clone());
        }
        self.detached.push(Arc::new(
            self.context.heap.detach(addresses.start, addresses.end - addresses.start)?,
        ));
        self.detached.last().cloned()
    }

    /// Many rows can name one large vector, so a copy may be far larger than what the run held.
    fn count_copy(&mut self, bytes: u64) -> Result<(), Failure> {
        self.copied = self.copied.saturating_add(bytes);
        if self.copied > self.limit { Err(out_of_memory(bytes, self.limit)) } else { Ok(()) }
    }
}
