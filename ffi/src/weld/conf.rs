//! Weld's configuration keys. Each known one is checked, even if it has no effect here.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use engine::Settings;

use super::c_text;
use super::error::{Code, WeldError};

const DEFAULT_MEMORY_LIMIT: u64 = 1_000_000_000;
const FORMATS: &str = "weld,weldopt,sir,llvm,llvmopt,assembly";
const PASSES: &str = "inline-zip,inline-apply,inline-let,loop-fusion,unroll-static-loop,infer-size,\
    algebraic,inline-literals,cse,short-circuit-booleans,predicate,vectorize,unroll-structs";

#[derive(Default)]
pub struct WeldConf(BTreeMap<CString, CString>);

/// What a configuration means.
pub struct Configured {
    pub settings: Settings,
    pub dumps: bool,
    pub dump_folder: PathBuf,
    pub dump_name: Option<PathBuf>,
    pub dump_formats: Vec<&'static str>,
}

impl WeldConf {
    pub fn parse(&self) -> Result<Configured, WeldError> {
        let mut settings = Settings::from_env().map_err(WeldError::compile)?;
        if std::env::var_os("SPELTER_MEMORY_LIMIT").is_none_or(|limit| limit.is_empty()) {
            settings.memory_limit = DEFAULT_MEMORY_LIMIT;
        }
        let mut configured = Configured {
            settings,
            dumps: false,
            dump_folder: ".".into(),
            dump_name: None,
            dump_formats: FORMATS.split(',').collect(),
        };
        for (key, value) in &self.0 {
            let key = key.to_string_lossy();
            configured.apply(&key, value).map_err(|why| {
                let why = why.trim_start_matches("error: ");
                WeldError::new(Code::Compile, format!("error: {key}: {why}"))
            })?;
        }
        Ok(configured)
    }
}

impl Configured {
    fn apply(&mut self, key: &str, value: &CStr) -> Result<(), String> {
        let (text, path) = (value.to_string_lossy(), OsStr::from_bytes(value.to_bytes()));
        let flag = || text.parse::<bool>().map_err(|_| format!("`{text}` is not true or false"));
        let mut set = |name| self.settings.set(name, &text).map_err(|why| why.to_string());
        match key {
            "weld.memory.limit" => set("memory_limit")?,
            "weld.threads" => set("threads")?,
            "spelter.isa" => set("isa")?,
            "spelter.device" => set("device")?,
            "weld.optimization.passes" => {
                self.settings.optimize = !among(PASSES, &text)?.is_empty()
            }
            "weld.compile.dumpCode" => self.dumps = flag()?,
            "weld.compile.dumpCodeDir" => self.dump_folder = path.into(),
            "weld.compile.dumpCodeFilename" => self.dump_name = Some(path.into()),
            "weld.compile.dumpCodeFormats" => self.dump_formats = among(FORMATS, &text)?,
            "weld.llvm.optimization.level" => {
                text.parse::<u32>().map_err(|_| format!("`{text}` is not a level such as 2"))?;
            }
            "weld.compile.enableBoundsChecks"
            | "weld.compile.traceExecution"
            | "weld.optimization.sirOptimization"
            | "weld.optimization.applyExperimentalTransforms"
            | "weld.llvm.optimization.unroller"
            | "weld.llvm.optimization.vectorizer"
            | "weld.llvm.optimization.targetPasses"
            | "weld.llvm.optimization.moduleOpts"
            | "weld.llvm.optimization.funcOpts" => _ = flag()?,
            _ => {}
        }
        Ok(())
    }
}

/// The names in `list`, each of which must be in `known`. Both have commas between names.
fn among(known: &'static str, list: &str) -> Result<Vec<&'static str>, String> {
    let find = |name: &str| {
        let found = known.split(',').find(|known| known.eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("`{name}` is not one of {known}"))
    };
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(find).collect()
}

#[unsafe(no_mangle)]
extern "C" fn weld_conf_new() -> Box<WeldConf> {
    Box::default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn weld_conf_get(conf: Option<&WeldConf>, key: *const c_char) -> *const c_char {
    // SAFETY: the caller passes a C string or null.
    let value = conf.zip(unsafe { c_text(key) }).and_then(|(conf, key)| conf.0.get(key));
    value.map_or(std::ptr::null(), |value| value.as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn weld_conf_set(
    conf: Option<&mut WeldConf>,
    key: *const c_char,
    value: *const c_char,
) {
    // SAFETY: the caller passes C strings or null. They are copied first, as they may be `conf`'s.
    let [key, value] = [key, value].map(|text| unsafe { c_text(text) }.map(CStr::to_owned));
    if let (Some(conf), Some(key), Some(value)) = (conf, key, value) {
        conf.0.insert(key, value);
    }
}

#[unsafe(no_mangle)]
extern "C" fn weld_conf_free(_conf: Option<Box<WeldConf>>) {}
