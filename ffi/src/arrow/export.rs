//! Describes a handle's columns as Arrow arrays. Only bools are copied, as Arrow packs them.
//!
//! Each array keeps the handle alive by itself, since a consumer may move a child out of its parent.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};

use engine::{AnyLazy, Array, Column, Scalar};

use super::{ArrowArray, ArrowSchema, format_of};
use crate::status::c_string;

/// What the pointers of an exported schema point to.
struct SchemaParts {
    format: CString,
    name: CString,
    children: Children<ArrowSchema>,
}

/// What the pointers of an exported array point to.
struct ArrayParts {
    buffers: Vec<*const c_void>,
    children: Children<ArrowArray>,
    _bits: Vec<u8>,
    _handle: AnyLazy<'static>,
}

struct Children<T> {
    pointers: Vec<*mut T>,
    _owned: Vec<T>,
}

impl<T> Children<T> {
    fn new(mut owned: Vec<T>) -> Children<T> {
        Children { pointers: owned.iter_mut().map(std::ptr::from_mut).collect(), _owned: owned }
    }
}

unsafe extern "C" fn release_schema(schema: *mut ArrowSchema) {
    // SAFETY: the consumer passes a schema from `export`, once.
    let schema = unsafe { &mut *schema };
    schema.release = None;
    // SAFETY: `export` boxed the parts.
    drop(unsafe { Box::from_raw(schema.private_data.cast::<SchemaParts>()) });
}

unsafe extern "C" fn release_array(array: *mut ArrowArray) {
    // SAFETY: the consumer passes an array from `export`, once.
    let array = unsafe { &mut *array };
    array.release = None;
    // SAFETY: `export` boxed the parts.
    drop(unsafe { Box::from_raw(array.private_data.cast::<ArrayParts>()) });
}

/// `array` is part of the data of `handle`.
pub(super) fn export(
    array: &Array,
    name: &str,
    handle: &AnyLazy<'static>,
) -> (ArrowSchema, ArrowArray) {
    let (mut bits, mut children) = (Vec::new(), Vec::new());
    // No value is null, so there is no validity buffer.
    let mut buffers: Vec<*const c_void> = vec![null()];
    let format = match array {
        Array::Scalars(column) if column.scalar() == Scalar::Bool => {
            let pack = |eight: &[u8]| eight.iter().rev().fold(0, |bits, bit| bits << 1 | bit);
            bits.extend(column.bytes().chunks(8).map(pack));
            buffers.push(bits.as_ptr().cast());
            format_of(Scalar::Bool)
        }
        Array::Scalars(column) => {
            buffers.push(column.bytes().as_ptr().cast());
            format_of(column.scalar())
        }
        Array::Structs(fields) => {
            let child = |(at, field): (usize, _)| export(field, &at.to_string(), handle);
            children.extend(fields.iter().enumerate().map(child));
            "+s"
        }
        Array::Vectors { offsets, items } => {
            const { assert!(size_of::<usize>() == 8, "offsets are shared as Arrow's 64-bit ones") };
            buffers.push(offsets.as_ptr().cast());
            match &**items {
                Array::Scalars(bytes) if bytes.scalar() == Scalar::I8 => {
                    buffers.push(bytes.bytes().as_ptr().cast());
                    if is_text(offsets, bytes) { "U" } else { "Z" }
                }
                _ => {
                    children.push(export(items, "item", handle));
                    "+L"
                }
            }
        }
    };
    let (schemas, arrays) = children.into_iter().unzip();
    let (format, name) = (c_string(format), c_string(name));
    let schema =
        Box::leak(Box::new(SchemaParts { format, name, children: Children::new(schemas) }));
    let parts = ArrayParts {
        buffers,
        children: Children::new(arrays),
        _bits: bits,
        _handle: handle.clone(),
    };
    let parts = Box::leak(Box::new(parts));
    let n_children = parts.children.pointers.len() as i64;
    (
        ArrowSchema {
            format: schema.format.as_ptr(),
            name: schema.name.as_ptr(),
            metadata: null(),
            flags: 0,
            n_children,
            children: schema.children.pointers.as_mut_ptr(),
            dictionary: null_mut(),
            release: Some(release_schema),
            private_data: std::ptr::from_mut(schema).cast(),
        },
        ArrowArray {
            length: array.len() as i64,
            null_count: 0,
            offset: 0,
            n_buffers: parts.buffers.len() as i64,
            n_children,
            buffers: parts.buffers.as_mut_ptr(),
            children: parts.children.pointers.as_mut_ptr(),
            dictionary: null_mut(),
            release: Some(release_array),
            private_data: std::ptr::from_mut(parts).cast(),
        },
    )
}

fn is_text(offsets: &[usize], bytes: &Column) -> bool {
    offsets.windows(2).all(|ends| str::from_utf8(&bytes.bytes()[ends[0]..ends[1]]).is_ok())
}
