//! The plans of graphs, and the machine code of kernels. The least recently used go first.
//!
//! No lock is held while planning or compiling, so two threads may both do the same.

use std::cell::Cell;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;
use spelter::{Isa, Settings};
use spelter_runtime::PerProcess;

use super::graph::Key;
use super::kernel::{self, Compiled, Kernel};
use super::{Graph, Plan};
use crate::Result;
use crate::context::run_with;

const MAX_ENTRIES: usize = 1024;
/// The most words or operations in all keys of a cache together, which bounds its memory.
const MAX_SIZE: usize = 1 << 19;

/// The settings that decide what code is made.
type Options = (Isa, bool, Option<u64>, bool);

struct Cache<K, V> {
    entries: LruCache<K, (Arc<V>, usize), FxBuildHasher>,
    size: usize,
}

impl<K: Hash + Eq, V> Default for Cache<K, V> {
    fn default() -> Cache<K, V> {
        Cache { entries: LruCache::unbounded_with_hasher(FxBuildHasher), size: 0 }
    }
}

impl<K: Hash + Eq, V> Cache<K, V> {
    fn get(&mut self, key: &K) -> Option<Arc<V>> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    fn put(&mut self, key: K, value: Arc<V>, size: usize) {
        self.size += size;
        self.size -= self.entries.put(key, (value, size)).map_or(0, |(_, replaced)| replaced);
        while self.entries.len() > MAX_ENTRIES || self.size > MAX_SIZE && self.entries.len() > 1 {
            self.size -= self.entries.pop_lru().map_or(0, |(_, (_, size))| size);
        }
    }
}

#[derive(Default)]
struct Caches {
    plans: Cache<Key, Plan>,
    kernels: Cache<(Kernel, Options), Compiled>,
}

static COMPILED: AtomicU64 = AtomicU64::new(0);

fn caches() -> MutexGuard<'static, Caches> {
    static CACHES: PerProcess<Mutex<Caches>> = PerProcess::new(Mutex::default);
    CACHES.get().lock().unwrap_or_else(PoisonError::into_inner)
}

fn options(settings: &Settings) -> Options {
    (settings.isa, settings.optimize, settings.grain, settings.device.is_gpu())
}

pub(crate) fn plan(graph: &Graph, settings: &Settings) -> Result<Arc<Plan>> {
    thread_local! {
        /// Kept for its room.
        static KEY: Cell<Key> = Cell::default();
    }
    let mut key = KEY.take();
    graph.write_key(&mut key);
    options(settings).hash(&mut key);
    let found = caches().plans.get(&key);
    if let Some(plan) = found {
        KEY.set(key);
        return Ok(plan);
    }
    let (plan, size) = (Arc::new(Plan::new(graph, settings)?), key.size());
    caches().plans.put(key, plan.clone(), size);
    Ok(plan)
}

pub(super) fn compiled(kernel: Kernel, settings: &Settings) -> Result<Arc<Compiled>> {
    let key = (kernel, options(settings));
    let found = caches().kernels.get(&key);
    if let Some(compiled) = found {
        return Ok(compiled);
    }
    let compiled = Arc::new(run_with(settings, u64::MAX, |_| kernel::compile(&key.0, settings))?);
    COMPILED.fetch_add(1, Ordering::Relaxed);
    let size = key.0.size();
    caches().kernels.put(key, compiled.clone(), size);
    Ok(compiled)
}

/// How many kernels this process has compiled.
pub fn compiled_kernels() -> u64 {
    COMPILED.load(Ordering::Relaxed)
}

/// Frees the plans, the kernels, and the engine's own caches.
pub fn clear_caches() {
    let old = std::mem::take(&mut *caches());
    drop(old);
    spelter::clear_caches();
}
