//! One program through the C entry points and through Rust, from making handles to freeing results.
//!
//! `cargo bench -p spelter-ffi`

// The crate has no rlib to link to. Its modules name each other from the root.
#[path = "../src/lib.rs"]
mod library;

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use engine::{AnyLazy, Data, Fragment, Lazy, Settings};
use library::status::Status;
use library::*;

const ROOTS: &CStr = c"|v: vec[f64]| map(v, |x| sqrt(x * x + 1.0))";
const TOTAL: &CStr = c"|v: vec[f64]| sum(filter(v, |x| x > 1.2))";

type Way<'a> = &'a dyn Fn(&[f64]) -> f64;

fn through_typed_rust(numbers: &[f64]) -> f64 {
    let roots = Lazy::from(numbers).map(|x| (&x * &x + 1.0).sqrt());
    roots.filter(|x| x.gt(1.2)).sum().evaluate().unwrap()
}

fn through_rust([roots, total]: &[Fragment; 2], numbers: &[f64]) -> f64 {
    let numbers = AnyLazy::from_data(numbers.into()).unwrap();
    let total = AnyLazy::apply(total, &[&AnyLazy::apply(roots, &[&numbers]).unwrap()]).unwrap();
    let results = Settings::ambient().unwrap().evaluate_any(&[&total]).unwrap();
    let Some(Data::Scalar(total)) = results[0].data() else { unreachable!("a sum is a scalar") };
    total.as_float()
}

/// The handle that `call` makes.
fn made<T>(call: impl FnOnce(Option<&mut MaybeUninit<*mut T>>) -> Status) -> Box<T> {
    let mut out = MaybeUninit::uninit();
    assert_eq!(call(Some(&mut out)), Status::Ok);
    // SAFETY: a call that succeeds writes a boxed handle.
    unsafe { Box::from_raw(out.assume_init()) }
}

fn through_c([roots, total]: &[Box<plans::Fragment>; 2], numbers: &[f64]) -> f64 {
    let (values, length, f64) = (numbers.as_ptr().cast(), numbers.len(), c"f64".as_ptr());
    let mut sum = 0.0;
    // SAFETY: every pointer is to a live value of its type, and the numbers outlive the handles.
    unsafe {
        let numbers = made(|out| data::spelter_column(f64, values, length, None, null_mut(), out));
        let roots = made(|out| plans::spelter_apply(Some(roots), &(&raw const *numbers), 1, out));
        let total = made(|out| plans::spelter_apply(Some(total), &(&raw const *roots), 1, out));
        let result = made(|out| {
            plans::spelter_evaluate(None, &(&raw const *total), 1, out.unwrap().as_mut_ptr())
        });
        assert_eq!(data::spelter_get_scalar(Some(&result), f64, (&raw mut sum).cast()), Status::Ok);
        for handle in [numbers, roots, total, result] {
            plans::spelter_lazy_free(Some(handle));
        }
    }
    sum
}

fn boundary(criterion: &mut Criterion) {
    let in_rust =
        [ROOTS, TOTAL].map(|text| Fragment::parse("bench", text.to_str().unwrap()).unwrap());
    let parse = |text: &CStr| {
        // SAFETY: both are C strings.
        made(|out| unsafe { plans::spelter_fragment_new(c"bench".as_ptr(), text.as_ptr(), out) })
    };
    let in_c = [ROOTS, TOTAL].map(parse);
    let ways: [(&str, Way); 3] = [
        ("c", &|numbers| through_c(&in_c, numbers)),
        ("rust", &|numbers| through_rust(&in_rust, numbers)),
        ("rust_typed", &through_typed_rust),
    ];
    let mut group = criterion.benchmark_group("boundary");
    for rows in [1_000, 100_000, 10_000_000] {
        let numbers: Vec<_> = (0..rows).map(|row| f64::from(row).sin()).collect();
        let roots = numbers.iter().map(|x| (x * x + 1.0).sqrt());
        let expected: f64 = roots.filter(|&root| root > 1.2).sum();
        for (name, way) in ways {
            assert!((way(&numbers) / expected - 1.0).abs() < 1e-9, "{name}");
            group
                .bench_function(BenchmarkId::new(name, rows), |timer| timer.iter(|| way(&numbers)));
        }
    }
}

criterion_group!(benches, boundary);
criterion_main!(benches);
