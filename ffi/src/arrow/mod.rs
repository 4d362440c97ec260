//! The Arrow C Data Interface. Columns of numbers and the bytes of strings are shared, not copied.

mod export;
mod import;

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use engine::{Data, Scalar};

use crate::plans::Lazy;
use crate::pointers::{give, needed};
use crate::status::{Failure, Status, guard};

#[repr(C)]
pub struct ArrowSchema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    n_children: i64,
    children: *mut *mut ArrowSchema,
    dictionary: *mut ArrowSchema,
    release: Option<unsafe extern "C" fn(*mut ArrowSchema)>,
    private_data: *mut c_void,
}

#[repr(C)]
pub struct ArrowArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut ArrowArray,
    dictionary: *mut ArrowArray,
    release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    private_data: *mut c_void,
}

macro_rules! released_on_drop {
    ($($owned:ident),*) => {$(
        impl Drop for $owned {
            fn drop(&mut self) {
                if let Some(release) = self.release {
                    // SAFETY: whoever owns one of these releases it, and it is not yet released.
                    unsafe { release(self) }
                }
            }
        }
    )*};
}

released_on_drop!(ArrowSchema, ArrowArray);

// SAFETY: it is only read, and the interface lets any thread release it.
unsafe impl Send for ArrowArray {}
// SAFETY: as above.
unsafe impl Sync for ArrowArray {}

fn format_of(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Bool => "b",
        Scalar::I8 => "c",
        Scalar::I16 => "s",
        Scalar::I32 => "i",
        Scalar::I64 => "l",
        Scalar::U8 => "C",
        Scalar::U16 => "S",
        Scalar::U32 => "I",
        Scalar::U64 => "L",
        Scalar::F32 => "f",
        Scalar::F64 => "g",
    }
}

/// A data handle to the vector that an Arrow array holds. A null among its values is an error.
/// The array is moved, even if the call fails: Spelter releases it when nothing needs it. The
/// schema is only read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_from_arrow(
    schema: Option<&ArrowSchema>,
    array: Option<&mut ArrowArray>,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        let array = needed(array, "array")?;
        let owner = Arc::new(ArrowArray { release: array.release.take(), ..*array });
        let schema = needed(schema, "schema")?;
        if owner.release.is_none() || schema.release.is_none() {
            return Err(Failure::invalid("the Arrow array or its schema is already released"));
        }
        // SAFETY: the caller passes an array that is as its schema and the interface say.
        Lazy::of(Data::Vector(unsafe { import::import(schema, &owner) }?))
    })
}

/// Describes the vector or dictionary of a data handle as an Arrow array. The caller releases
/// `schema` and `array`, which stay valid after the handle is freed.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_to_arrow(
    handle: Option<&Lazy>,
    schema: Option<&mut MaybeUninit<ArrowSchema>>,
    array: Option<&mut MaybeUninit<ArrowArray>>,
) -> Status {
    guard(|| {
        let handle = needed(handle, "handle")?;
        let (schema, array) = (needed(schema, "schema")?, needed(array, "array")?);
        let exported = export::export(handle.array()?, "", &handle.0);
        schema.write(exported.0);
        array.write(exported.1);
        Ok(())
    })
}
