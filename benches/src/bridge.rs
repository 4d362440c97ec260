//! The C functions by which `peers/rust.py` runs these workloads in the peers' own process.

use std::ffi::{CStr, c_char};
use std::slice;

use spelter::{Column, Program, Scalar, Settings};

use crate::{Answer, by_hand, lazy, programs};

/// A column: its address, its rows, and the position of its type in [`Scalar::ALL`].
#[repr(C)]
pub struct RawColumn(*const u8, usize, usize);

pub struct Session {
    workload: String,
    inputs: Vec<Column<'static>>,
    /// Absent for the hand-written loops.
    settings: Option<Settings>,
    by_hand: by_hand::Runner,
    /// Compiled by the first run, if the workload is a text program.
    program: Option<Program>,
    answer: Option<Box<dyn Answer>>,
}

/// `engine` is `by_hand`, `best` or the name of an instruction set. Gives null if there is no such.
///
/// # Safety
/// Both names are C strings. `inputs` is `count` aligned columns of `i8`, `i32`, `i64` or `f64`,
/// which outlive the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open_session(
    workload: *const c_char,
    engine: *const c_char,
    threads: usize,
    inputs: *const RawColumn,
    count: usize,
) -> Option<Box<Session>> {
    // SAFETY: by this function's contract.
    let [workload, engine] =
        [workload, engine].map(|name| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    let column = |&RawColumn(start, rows, scalar): &RawColumn| match Scalar::ALL[scalar] {
        // SAFETY: by this function's contract.
        Scalar::I8 => Column::from(unsafe { slice::from_raw_parts(start.cast::<i8>(), rows) }),
        // SAFETY: by this function's contract.
        Scalar::I64 => Column::from(unsafe { slice::from_raw_parts(start.cast::<i64>(), rows) }),
        // SAFETY: by this function's contract.
        Scalar::I32 => Column::from(unsafe { slice::from_raw_parts(start.cast::<i32>(), rows) }),
        // SAFETY: by this function's contract.
        _ => Column::from(unsafe { slice::from_raw_parts(start.cast::<f64>(), rows) }),
    };
    // SAFETY: by this function's contract.
    let inputs = unsafe { slice::from_raw_parts(inputs, count) }.iter().map(column).collect();
    let mut settings = Settings::default();
    settings.threads = threads;
    if !["best", "by_hand"].contains(&&*engine) {
        settings.set("isa", &engine).ok()?;
    }
    let (settings, by_hand) =
        ((engine != "by_hand").then_some(settings), by_hand::Runner::new(threads));
    Some(Box::new(Session {
        workload: workload.into(),
        inputs,
        settings,
        by_hand,
        program: None,
        answer: None,
    }))
}

/// Releases the last result and computes a new one, whose columns last until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn run_session(session: &mut Session, outputs: &mut [RawColumn; 4]) -> usize {
    session.answer = None;
    let columns = match &session.settings {
        Some(settings) if programs::WORKLOADS.contains(&&*session.workload) => {
            let compile = || programs::compile(&session.workload, &session.inputs, settings);
            let program = session.program.get_or_insert_with(|| compile().expect("it compiles"));
            let answer = programs::run(program, &session.inputs).expect("the workload runs");
            session.answer.insert(Box::new(answer)).columns()
        }
        Some(settings) => {
            let answer =
                lazy::run(&session.workload, &session.inputs, settings).expect("the workload runs");
            session.answer.insert(answer).columns()
        }
        None => session.by_hand.run(&session.workload, &session.inputs),
    };
    for (output, column) in outputs.iter_mut().zip(&columns) {
        *output = RawColumn(column.bytes().as_ptr(), column.len(), column.scalar() as usize);
    }
    columns.len()
}

/// Parses, optimizes and compiles the text form of Black-Scholes. Nothing of it is cached.
#[unsafe(no_mangle)]
pub extern "C" fn compile_black_scholes() -> bool {
    Program::compile("black_scholes", crate::BLACK_SCHOLES, &Settings::default()).is_ok()
}

#[unsafe(no_mangle)]
pub extern "C" fn close_session(_: Box<Session>) {}
