//! Natives whose last argument is a pattern: compiled once if it is a literal, and else kept for
//! as long as it recurs.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::ThreadId;

use lru::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::formula::apply;
use crate::native::{Cell, Native, Row};
use crate::term::Term;
use crate::{DataType, Error, Result, Value};

const KEPT_PATTERNS: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");

/// Only the first thread that uses a regular expression reaches its scratch space without a lock.
struct PerThread<P> {
    original: P,
    copies: Mutex<FxHashMap<ThreadId, Arc<P>>>,
}

impl<P: Clone> PerThread<P> {
    fn own(&self) -> Arc<P> {
        let mut copies = self.copies.lock().unwrap_or_else(PoisonError::into_inner);
        // A host may call from ever new threads.
        if copies.len() > KEPT_PATTERNS.get() {
            copies.clear();
        }
        let copy = copies.entry(std::thread::current().id());
        copy.or_insert_with(|| Arc::new(self.original.clone())).clone()
    }
}

/// `name` spells out all that the closures capture. `body` may read any argument but the pattern,
/// and may fault only if there are more than two.
pub(super) fn with_pattern<P: Clone + Send + Sync + 'static>(
    name: String,
    args: &[Term],
    ty: DataType,
    compile: impl Fn(&str) -> Result<P> + Send + Sync + 'static,
    body: impl for<'a> Fn(&P, Row<'a>, &mut Vec<u8>) -> Result<Cell<'a>> + Send + Sync + 'static,
) -> Result<Term> {
    let at = args.len() - 1;
    if let Some(text) = args[at].as_literal().and_then(Value::as_text) {
        let (pattern, name) = (compile(text)?, format!("{name} '{}'", text.replace('\'', "''")));
        let copies = PerThread { original: pattern, copies: Mutex::default() };
        let native = Native::of_blocks(name, move |arguments, results| {
            let pattern = copies.own();
            arguments.live_rows().try_for_each(|row| {
                body(&pattern, row, &mut results.text).map(|cell| results.set(row.index(), cell))
            })
        });
        return Ok(apply(if at > 1 { native.faulting() } else { native }, &args[..at], ty));
    }
    let kept = Mutex::new(LruCache::with_hasher(KEPT_PATTERNS, FxBuildHasher));
    let compiled = move |text: &str| -> Result<Arc<P>> {
        let lock = || kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pattern) = lock().get(text) {
            return Ok(Arc::clone(pattern));
        }
        let pattern = Arc::new(compile(text).map_err(|why| Error::fault(why.message))?);
        lock().put(text.to_owned(), pattern.clone());
        Ok(pattern)
    };
    let native = Native::of_blocks(name, move |arguments, results| {
        let mut last: Option<(&[u8], Arc<P>)> = None;
        for row in arguments.live_rows() {
            let current = match last.take() {
                Some(same) if same.0 == row.bytes(at) => same,
                _ => (row.bytes(at), compiled(row.text(at)?)?),
            };
            let cell = body(&current.1, row, &mut results.text)?;
            results.set(row.index(), cell);
            last = Some(current);
        }
        Ok(())
    });
    Ok(apply(native.faulting(), args, ty))
}
