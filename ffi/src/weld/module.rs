//! Modules, which are programs, and the libraries that they call.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;
use std::{fs, process};

use engine::Program;

use super::c_text;
use super::conf::{Configured, WeldConf};
use super::error::{WeldError, guard};
use super::log::{Level, log};
use super::value::{WeldContext, WeldValue};

/// As in Weld, a file that cannot be written does not fail the compilation.
fn dump(configured: &Configured, source: &str, program: &Program) {
    static DUMPS: AtomicU64 = AtomicU64::new(0);
    let generated = || format!("code-{}-{}", process::id(), DUMPS.fetch_add(1, Ordering::Relaxed));
    let name = configured.dump_name.clone().unwrap_or_else(|| generated().into());
    for &format in &configured.dump_formats {
        let (ending, text) = match format {
            "weld" => (".weld", source.to_owned()),
            "weldopt" => ("-opt.weld", program.explain()),
            _ => continue,
        };
        let mut path = configured.dump_folder.join(&name);
        path.as_mut_os_string().push(ending);
        if let Err(why) = fs::write(&path, text) {
            log(Level::Warn, || format!("cannot write {}: {why}", path.display()));
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn weld_module_compile(
    code: *const c_char,
    conf: Option<&WeldConf>,
    error: Option<&mut WeldError>,
) -> Option<Box<Program>> {
    guard(error, || {
        // SAFETY: the caller passes a C string or null.
        let code = unsafe { c_text(code) }.ok_or_else(|| WeldError::null("code"))?;
        // SAFETY: a Weld client vouches for its programs, which may call its own functions.
        unsafe { engine::trust_process() }.map_err(WeldError::compile)?;
        let configured = conf.ok_or_else(|| WeldError::null("configuration"))?.parse()?;
        let (source, start) = (code.to_string_lossy(), Instant::now());
        let program = Program::compile("module", &source, &configured.settings);
        let program = program.map_err(WeldError::compile)?;
        log(Level::Info, || format!("compiled a module in {:?}", start.elapsed()));
        log(Level::Debug, || program.explain());
        if configured.dumps {
            dump(&configured, &source, &program);
        }
        Ok(Box::new(program))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn weld_module_run(
    module: Option<&Program>,
    context: Option<&WeldContext>,
    argument: Option<&WeldValue>,
    error: Option<&mut WeldError>,
) -> Option<Box<WeldValue>> {
    guard(error, || {
        let program = module.ok_or_else(|| WeldError::null("module"))?;
        let context = context.ok_or_else(|| WeldError::null("context"))?;
        let argument = argument.ok_or_else(|| WeldError::null("argument"))?;
        let start = Instant::now();
        // SAFETY: the caller's value is a struct of the parameters, as the header demands.
        let result = unsafe { context.run(program, argument) }?;
        log(Level::Info, || format!("ran a module in {:?}", start.elapsed()));
        Ok(Box::new(result))
    })
}

#[unsafe(no_mangle)]
extern "C" fn weld_module_free(_module: Option<Box<Program>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn weld_load_library(filename: *const c_char, error: Option<&mut WeldError>) {
    guard(error, || {
        // SAFETY: the caller passes a C string or null.
        let name = unsafe { c_text(filename) }.ok_or_else(|| WeldError::null("file name"))?;
        // SAFETY: the libraries that a C caller names are trusted.
        unsafe { engine::load_library(OsStr::from_bytes(name.to_bytes())) }
            .map_err(WeldError::compile)
    });
}
