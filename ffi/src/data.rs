//! Data handles: how C's values become handles, and how it reads them back. No column is copied.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use engine::{AnyLazy, Array, Column, Data, Literal, Scalar};

use crate::plans::Lazy;
use crate::pointers::{give, handles, items, needed, string};
use crate::settings::{Settings, with_settings};
use crate::status::{Failure, Status, guard};

/// Bytes that stay as they are while their owner lives.
pub(crate) struct Lent<Owner> {
    pub bytes: *const [u8],
    pub _owner: Owner,
}

// SAFETY: the bytes are only read, and the header says that any thread may release them.
unsafe impl<Owner> Send for Lent<Owner> {}
// SAFETY: as above.
unsafe impl<Owner> Sync for Lent<Owner> {}

impl<Owner> AsRef<[u8]> for Lent<Owner> {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the owner is alive.
        unsafe { &*self.bytes }
    }
}

struct Owner {
    release: Option<unsafe extern "C" fn(owner: *mut c_void)>,
    owner: *mut c_void,
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the caller of `spelter_column` asked for this call.
            unsafe { release(self.owner) }
        }
    }
}

/// # Safety
/// `name` is null or a C string.
unsafe fn scalar_named(name: *const c_char) -> Result<Scalar, Failure> {
    // SAFETY: by this function's contract.
    let name = unsafe { string(name, "type") }?;
    Scalar::ALL.iter().copied().find(|scalar| scalar.name() == name).ok_or_else(|| {
        let known: Vec<_> = Scalar::ALL.iter().map(|scalar| scalar.name()).collect();
        Failure::invalid(format!("`{name}` is not one of the types {}", known.join(", ")))
    })
}

impl Lazy {
    pub(crate) fn of(data: Data<'static>) -> Result<Lazy, Failure> {
        Ok(Lazy(AnyLazy::from_data(data)?))
    }

    pub(crate) fn data(&self) -> Result<&Data<'static>, Failure> {
        let why = "expected a data handle, found a computed one; evaluate it first";
        self.0.data().ok_or_else(|| Failure::new(Status::WrongType, why))
    }

    pub(crate) fn array(&self) -> Result<&Array<'static>, Failure> {
        if let Data::Vector(array) = self.data()? {
            Ok(array)
        } else {
            Err(self.is_not("a vector"))
        }
    }

    fn is_not(&self, expected: impl std::fmt::Display) -> Failure {
        Failure::new(Status::WrongType, format!("expected {expected}, found {}", self.0.ty()))
    }
}

/// A data handle to a copy of `*value`. `type` is one of "bool", "i8" to "i64", "u8" to "u64",
/// "f32" and "f64". Another value of that type compiles nothing new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_scalar(
    r#type: *const c_char,
    value: *const c_void,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        // SAFETY: the caller passes a string.
        let scalar = unsafe { scalar_named(r#type) }?;
        // SAFETY: the caller passes a value of that type.
        let bytes = unsafe { items(value.cast::<u8>(), scalar.bytes(), "value") }?;
        let mut bits = [0; 8];
        bits[..bytes.len()].copy_from_slice(bytes);
        Lazy::of(Data::Scalar(Literal::from_bits(scalar, u64::from_le_bytes(bits))))
    })
}

/// A data handle to `length` scalars, with no copy. They must stay unchanged until
/// `release(owner)` is called. That happens exactly once, on any thread, when the last handle that
/// needs them is freed, or at once if this call fails. `release` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_column(
    r#type: *const c_char,
    values: *const c_void,
    length: usize,
    release: Option<unsafe extern "C" fn(owner: *mut c_void)>,
    owner: *mut c_void,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        let _owner = Owner { release, owner };
        // SAFETY: the caller passes a string.
        let scalar = unsafe { scalar_named(r#type) }?;
        // SAFETY: the caller keeps this many scalars until they are released.
        let bytes =
            unsafe { items(values.cast(), length.saturating_mul(scalar.bytes()), "values") }?;
        Lazy::of(Column::shared(scalar, Arc::new(Lent { bytes, _owner })).into())
    })
}

/// A data handle to a struct of data handles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_struct(
    fields: *const *const Lazy,
    count: usize,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        // SAFETY: the caller passes this many handles.
        let fields = unsafe { handles(fields, count, "fields") }?;
        let fields = fields.iter().map(|field| field.data().cloned());
        Lazy::of(Data::Struct(fields.collect::<Result<_, _>>()?))
    })
}

/// A data handle to a vector of structs, from a data handle for each field's vector.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_zip(
    columns: *const *const Lazy,
    count: usize,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        // SAFETY: the caller passes this many handles.
        let columns = unsafe { handles(columns, count, "columns") }?;
        let columns = columns.iter().map(|column| column.array().cloned());
        Lazy::of(Data::Vector(Array::Structs(columns.collect::<Result<_, _>>()?)))
    })
}

/// A data handle to `length` vectors. Number `i` is the elements of the data handle `elements`
/// from `offsets[i]` up to `offsets[i + 1]`. The `length + 1` offsets are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_nested(
    offsets: *const usize,
    length: usize,
    elements: Option<&Lazy>,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        // SAFETY: the caller passes this many offsets.
        let offsets = unsafe { items(offsets, length.saturating_add(1), "offsets") }?.to_vec();
        let items = Box::new(needed(elements, "elements")?.array()?.clone());
        Lazy::of(Data::Vector(Array::Vectors { offsets, items }))
    })
}

/// Copies the scalar of a data handle, which must be of `type`, to `*value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_get_scalar(
    handle: Option<&Lazy>,
    r#type: *const c_char,
    value: *mut c_void,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes a string.
        let (handle, scalar) = (needed(handle, "handle")?, unsafe { scalar_named(r#type) }?);
        let value = needed(std::ptr::NonNull::new(value.cast::<u8>()), "value")?;
        let bits = match handle.data()? {
            Data::Scalar(found) if found.scalar() == scalar => found.bits().to_le_bytes(),
            _ => return Err(handle.is_not(scalar)),
        };
        // SAFETY: the caller has room for a value of this type.
        unsafe { value.as_ptr().copy_from_nonoverlapping(bits.as_ptr(), scalar.bytes()) };
        Ok(())
    })
}

/// Points to the scalars of a data handle, which must be a vector of `type`. They are valid until
/// the handle is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_get_column(
    handle: Option<&Lazy>,
    r#type: *const c_char,
    values: Option<&mut MaybeUninit<*const c_void>>,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes a string.
        let (handle, scalar) = (needed(handle, "handle")?, unsafe { scalar_named(r#type) }?);
        let (values, length) = (needed(values, "values")?, needed(length, "length")?);
        match handle.data()? {
            Data::Vector(Array::Scalars(column)) if column.scalar() == scalar => {
                column.fetch()?;
                values.write(column.bytes().as_ptr().cast());
                length.write(column.len());
                Ok(())
            }
            _ => Err(handle.is_not(format_args!("vec[{scalar}]"))),
        }
    })
}

/// A data handle to the same scalars as a column, on the GPU of the settings. They stay there between
/// evaluations.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_to_device(
    settings: Option<&Settings>,
    column: Option<&Lazy>,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        let handle = needed(column, "column")?;
        let Data::Vector(Array::Scalars(column)) = handle.data()? else {
            return Err(handle.is_not("a vector of scalars"));
        };
        let placed = with_settings(settings, |settings| Ok(column.to_device(settings)?))?;
        Ok(Lazy(AnyLazy::from_data(placed.into())?))
    })
}

/// A data handle to one field of a struct, or to that field's vector in a vector of structs.
/// A dictionary has the fields keys and values, and an i128 has a low u64 and a high i64.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_get_field(
    handle: Option<&Lazy>,
    index: usize,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        let handle = needed(handle, "handle")?;
        let field = match handle.data()? {
            Data::Struct(fields) => fields.get(index).cloned(),
            Data::Vector(Array::Structs(columns)) => columns.get(index).cloned().map(Data::Vector),
            _ => return Err(handle.is_not("a struct or a vector of structs")),
        };
        let missing = || Failure::invalid(format!("{} has no field {index}", handle.0.ty()));
        Lazy::of(field.ok_or_else(missing)?)
    })
}

/// Takes apart a data handle to a vector of vectors, as `spelter_nested` puts one together.
/// `out` gets the elements. The offsets are valid until `handle` is freed.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_get_nested(
    handle: Option<&Lazy>,
    offsets: Option<&mut MaybeUninit<*const usize>>,
    length: Option<&mut MaybeUninit<usize>>,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        let handle = needed(handle, "handle")?;
        let Data::Vector(array @ Array::Vectors { offsets: ends, items }) = handle.data()? else {
            return Err(handle.is_not("a vector of vectors"));
        };
        needed(offsets, "offsets")?.write(ends.as_ptr());
        needed(length, "length")?.write(array.len());
        Lazy::of(Data::Vector((**items).clone()))
    })
}
