//! The compiled plans of lazy handles. The least recently used go first, and a plan's machine code
//! is unmapped once it has gone and no run is using it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;
use spelter_runtime::{PerProcess, release_pooled_memory};

use crate::Error;
use crate::compiled::{Compiled, Options};
use crate::error::Source;
use crate::lazy::Structure;

const MAX_PLANS: usize = 512;
/// The most operations in all plans together, which bounds their memory.
const MAX_OPERATIONS: usize = 1_000_000;

static COMPILED: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Plan {
    pub compiled: Compiled,
    pub source: Source,
}

struct Cache {
    plans: LruCache<(Structure, Options), Arc<Plan>, FxBuildHasher>,
    operations: usize,
}

impl Default for Cache {
    fn default() -> Cache {
        Cache { plans: LruCache::unbounded_with_hasher(FxBuildHasher), operations: 0 }
    }
}

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new(Mutex::default);
    CACHE.get().lock().unwrap_or_else(PoisonError::into_inner)
}

/// No lock is held while compiling, so two threads may both compile one new plan.
pub(crate) fn plan(structure: Structure, options: Options) -> Result<Arc<Plan>, Error> {
    let key = (structure, options);
    if let Some(found) = cache().plans.get(&key) {
        return Ok(found.clone());
    }
    let (function, source) = key.0.function()?;
    let plan = Arc::new(Plan { compiled: Compiled::new(&function, options, &source)?, source });
    COMPILED.fetch_add(1, Ordering::Relaxed);
    let (mut cache, size) = (cache(), key.0.size());
    if cache.plans.put(key, plan.clone()).is_none() {
        cache.operations += size;
    }
    while cache.plans.len() > MAX_PLANS
        || cache.operations > MAX_OPERATIONS && cache.plans.len() > 1
    {
        let ((oldest, _), _) = cache.plans.pop_lru().expect("the cache is over its bounds");
        cache.operations -= oldest.size();
    }
    Ok(plan)
}

/// How many compiled plans are kept.
pub fn cached_plans() -> usize {
    cache().plans.len()
}

/// How many plans of handles this process has compiled.
pub fn compiled_plans() -> u64 {
    COMPILED.load(Ordering::Relaxed)
}

/// Frees the compiled plans and the buffers that are kept for reuse.
pub fn clear_caches() {
    let plans = std::mem::take(&mut *cache());
    drop(plans);
    release_pooled_memory();
    spelter_runtime::device::release_device_memory();
}
