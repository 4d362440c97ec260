//! A comprehension as one function of the loop IR, and the run of that function.
//!
//! | Module | Job |
//! |---|---|
//! | `draft` | The function and its arguments as they grow, and the cache of compiled ones |
//! | `cell`, `loads` | A value of one row, and how it is read from a vector |
//! | `terms`, `integers`, `strings`, `elements`, `probes` | Terms, as operations on cells |
//! | `phases`, `host` | The loops of a block, and the calls between them |
//! | `collect`, `fold`, `runs` | The monoids that rows end in |
//! | `repeated` | A kernel that is built once, for all rounds of a loop |

mod cell;
mod collect;
mod draft;
mod elements;
mod fold;
mod host;
mod integers;
mod loads;
mod phases;
mod probes;
mod repeated;
mod runs;
mod strings;
mod terms;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter::ir::Value;

pub(super) use cell::width_for;
pub(super) use collect::{Form, collect};
pub(crate) use draft::forget_routines;
pub(super) use fold::{Accumulator, fold};
pub(super) use repeated::Repeated;

use self::cell::Cell;
use self::draft::Draft;
use self::host::Host;
use super::schedule::Schedule;
use crate::storage::Vector;
use crate::term::Term;

struct Emitter<'a> {
    draft: Draft,
    schedule: &'a Schedule,
    host: Host,
    /// The loops that are open, outermost first. The last is the current phase.
    loops: Vec<phases::OpenLoop>,
    /// The number of the block's batch, if there are several.
    batch: Option<Value>,
    phase: Phase,
}

/// What is known within one loop over rows.
#[derive(Clone, Default)]
struct Phase {
    cells: FxHashMap<Term, Cell>,
    /// By the address of the vector, and the index. The vector is held, so that its address is its own.
    loads: FxHashMap<(usize, Value), (Arc<Vector>, Cell)>,
    /// Which rows have passed this phase's filters, unless all have.
    alive: Option<Value>,
    /// While no row has been dropped: the first row of the block, and this one as an `i64`.
    contiguous: Option<(Value, Value)>,
}
