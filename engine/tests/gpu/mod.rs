//! Programs on a GPU, in strict mode, against the interpreter. Without a GPU, PoCL stands in.
//! The CUDA form of each kernel is compiled too, which takes NVRTC and no device.

mod loops;
mod memory;

use std::collections::HashSet;
use std::sync::Mutex;

use spelter::ir::interpret;
use spelter::{
    Data, Datum, Device, DeviceError, DeviceEvent, Error, Program, Settings, record_device_events,
};

use crate::answers::{in_order, same, show_outcome};
use crate::ways::parse;

/// Whether the tests can run. They are left out if not, unless `SPELTER_TEST_SERVERS` is set.
pub fn is_there() -> bool {
    Device::Gpu.open().inspect_err(left_out).is_ok()
}

fn left_out(why: &DeviceError) {
    assert!(std::env::var_os("SPELTER_TEST_SERVERS").is_none(), "{why}; .ci/servers installs it");
    eprintln!("left out: {why}");
}

pub fn strict() -> Settings {
    let mut settings = Settings::default();
    (settings.device, settings.strict) = (Device::Gpu, true);
    settings
}

/// Compiles a program for the device of the settings, and its kernels for an H100 as well.
pub fn compile(source: &str, settings: &Settings) -> Program {
    static SEEN: Mutex<Option<HashSet<String>>> = Mutex::new(None);
    let program = Program::compile("program", source, settings)
        .unwrap_or_else(|why| panic!("{why}\n{source}"));
    for kernel in program.gpu_kernels() {
        if SEEN.lock().unwrap().get_or_insert_default().insert(kernel.into()) {
            match spelter::compile_for_cuda(kernel, 90) {
                Err(why @ DeviceError::Missing(_)) => left_out(&why),
                code => assert!(
                    code.unwrap_or_else(|why| panic!("{why}\n{kernel}")).starts_with(b"\x7fELF")
                ),
            }
        }
    }
    program
}

pub fn run(
    source: &str,
    args: &[Datum],
    settings: &Settings,
) -> (Result<Datum, Error>, Vec<DeviceEvent>) {
    let program = compile(source, settings);
    let data =
        program.signature().zip(args).map(|((_, ty), arg)| Data::from_datum(ty, arg).unwrap());
    let data: Vec<_> = data.collect();
    record_device_events(|| program.run(&data).map(|data| data.to_datum()))
}

/// Checks a program's answer or fault, and gives what the device did.
fn check(source: &str, args: &[Datum], settings: &Settings) -> Vec<DeviceEvent> {
    let function = parse(source);
    let ordered = |value: Datum| in_order(&value, function.result_type());
    let expected = interpret(&function, args).map(ordered);
    let (outcome, events) = run(source, args, settings);
    let outcome = outcome.map(ordered);
    let agrees = match (&outcome, &expected) {
        (Ok(value), Ok(expected)) => same(value, expected),
        (Err(Error::Fault { fault, .. }), Err(expected)) => fault == expected,
        _ => false,
    };
    if !agrees {
        let [outcome, expected] =
            [outcome.map_err(|it| it.to_string()), expected.map_err(|it| it.to_string())];
        panic!(
            "{source}\ngave {:.600}\nnot {:.600}\n{events:?}",
            show_outcome(&outcome),
            show_outcome(&expected)
        );
    }
    events
}

fn launches(events: &[DeviceEvent]) -> usize {
    events.iter().filter(|event| matches!(event, DeviceEvent::Ran { .. })).count()
}

fn vector<T: Into<spelter::Literal>>(items: impl IntoIterator<Item = T>) -> Datum {
    Datum::Vector(items.into_iter().map(|item| Datum::Scalar(item.into())).collect())
}

/// From 0 to 999, in no order.
fn numbers(count: usize) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| random.i64(0..1000)).collect()
}
