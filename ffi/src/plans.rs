//! Computed handles, and their evaluation.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use engine::AnyLazy;

use crate::pointers::{free, give, give_string, handles, needed, string};
use crate::settings::{Settings, with_settings};
use crate::status::{Failure, Status, guard};

/// A value: either data, or computed from other handles when it is evaluated. It never changes, and
/// keeps alive all that it depends on.
pub struct Lazy(pub(crate) AnyLazy<'static>);

/// A function in the text form, parsed and checked.
pub struct Fragment(pub(crate) engine::Fragment);

/// # Safety
/// As for [`handles`].
unsafe fn lazies<'a>(
    first: *const *const Lazy,
    count: usize,
    name: &str,
) -> Result<Vec<&'a AnyLazy<'static>>, Failure> {
    // SAFETY: by this function's contract.
    Ok(unsafe { handles(first, count, name) }?.into_iter().map(|handle| &handle.0).collect())
}

/// Parses a function such as "|v: vec[f64]| sum(v)". `name` stands for the text in messages.
/// Fragments of one name and text share compiled plans.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_fragment_new(
    name: *const c_char,
    text: *const c_char,
    out: Option<&mut MaybeUninit<*mut Fragment>>,
) -> Status {
    give(out, || {
        // SAFETY: the caller passes two strings.
        let (name, text) = unsafe { (string(name, "name")?, string(text, "text")?) };
        Ok(Fragment(engine::Fragment::parse(name, text)?))
    })
}

/// Handles that were made from the fragment stay valid. Null is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_fragment_free(fragment: Option<Box<Fragment>>) {
    free(fragment);
}

/// A computed handle: `fragment`, with one dependency for each of its parameters. Their types are
/// checked now, and nothing runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_apply(
    fragment: Option<&Fragment>,
    dependencies: *const *const Lazy,
    count: usize,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || {
        // SAFETY: the caller passes this many handles.
        let dependencies = unsafe { lazies(dependencies, count, "dependencies") }?;
        Ok(Lazy(AnyLazy::apply(&needed(fragment, "fragment")?.0, &dependencies)?))
    })
}

/// Another reference to the same value, to be freed on its own.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_lazy_clone(
    handle: Option<&Lazy>,
    out: Option<&mut MaybeUninit<*mut Lazy>>,
) -> Status {
    give(out, || Ok(Lazy(needed(handle, "handle")?.0.clone())))
}

/// Handles that depend on this one stay valid. Null is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_lazy_free(handle: Option<Box<Lazy>>) {
    free(handle);
}

/// The handle's type in the text form, such as "vec[{i64, f64}]". Free it with
/// `spelter_string_free`.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_type(
    handle: Option<&Lazy>,
    out: Option<&mut MaybeUninit<*mut c_char>>,
) -> Status {
    give_string(out, || Ok(needed(handle, "handle")?.0.ty().to_string()))
}

/// Computes `count` handles in one plan, and writes a data handle for each to `results`. After a
/// failure they are all null. With null `settings`, those of the environment are used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_evaluate(
    settings: Option<&Settings>,
    handles: *const *const Lazy,
    count: usize,
    results: *mut *mut Lazy,
) -> Status {
    guard(|| {
        let results = needed(std::ptr::NonNull::new(results), "results")?;
        // SAFETY: the caller passes this many handles.
        let handles = unsafe { lazies(handles, count, "handles") };
        // SAFETY: the caller has room for as many results.
        unsafe { results.write_bytes(0, count) };
        let evaluated = with_settings(settings, |settings| Ok(settings.evaluate_any(&handles?)?))?;
        for (at, result) in evaluated.into_iter().enumerate() {
            // SAFETY: there is one result for each handle.
            unsafe { results.add(at).write(Box::into_raw(Box::new(Lazy(result)))) };
        }
        Ok(())
    })
}

/// The loops that `spelter_evaluate` would run, before and after fusion, and their schedules. Free
/// the text with `spelter_string_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spelter_explain(
    settings: Option<&Settings>,
    handles: *const *const Lazy,
    count: usize,
    out: Option<&mut MaybeUninit<*mut c_char>>,
) -> Status {
    give_string(out, || {
        // SAFETY: the caller passes this many handles.
        let handles = unsafe { lazies(handles, count, "handles") }?;
        with_settings(settings, |settings| Ok(settings.explain_any(&handles)?))
    })
}

/// How many compiled plans are kept.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_cached_plans() -> usize {
    crate::status::catch(engine::cached_plans).unwrap_or(0)
}

/// Frees the compiled plans and the buffers that are kept for reuse.
#[unsafe(no_mangle)]
pub extern "C" fn spelter_clear_caches() {
    _ = crate::status::catch(spelter_table::clear_caches);
}
