//! Arrays whose rows another library supplies, and arrays that are read some rows at a time.
//!
//! A supplied column is a lazy leaf. When a graph is evaluated, each sum over its rows, and each
//! slice or selection of them, becomes formulas on one row that the [`Supplier`] runs within its own
//! loop. Only a column that is needed in some other way is fetched.
//!
//! | Module | Job |
//! |---|---|
//! | `sweep` | The part of a graph that works row by row, and the same for other rows |
//! | `formulas` | That part, with its small axes spelled out |
//! | `supply`, `deferred` | What is asked of suppliers before a graph is planned, in few runs |
//! | `open` | Arrays whose rows have not been counted |
//! | `batches` | Some rows of an array, with no work on the others |

mod batches;
mod deferred;
mod formulas;
mod open;
mod supply;
mod sweep;

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use smallvec::{SmallVec, smallvec};
use spelter::{Column, Fragment, Literal, MergeOp, Scalar};

pub use self::batches::Batches;
pub use self::open::OPEN;
use self::open::is_open;
pub(crate) use self::supply::supply;
use crate::node::{Args, Node, Op};
use crate::{Array, DType, Error, Result};

/// What a supplier knows one of its columns by.
pub type Token = Arc<dyn Any + Send + Sync>;

/// A producer of rows, which gives the same ones in the same order whenever it is asked.
pub trait Supplier: Any + Send + Sync {
    /// Whether both have the same rows, and know each other's tokens.
    fn is(&self, other: &dyn Supplier) -> bool;

    /// The number of rows, and each output combined over them, unless there are none.
    fn totals(&self, request: &Request, monoids: &[Total])
    -> Result<(usize, Vec<Option<Literal>>)>;

    /// A column for each output. There is one or more.
    fn values(&self, request: &Request) -> Result<Vec<Column<'static>>>;
}

/// How an output is combined over the rows.
#[derive(Clone, Copy)]
pub enum Total {
    Merge(MergeOp),
    /// The sum of the squared distances of `float64`s from their mean.
    Spread,
}

/// Formulas on one row.
#[derive(Default)]
pub struct Request {
    /// Each comes after those that it reads. Some may be unused.
    pub steps: Vec<Formula>,
    pub outputs: Vec<(usize, Scalar)>,
    pub part: Part,
}

pub enum Formula {
    Column(Token),
    Number(Literal),
    Call(Fragment, SmallVec<[usize; 3]>),
}

/// The rows that a request is for.
#[derive(Clone, Default, PartialEq)]
pub enum Part {
    #[default]
    All,
    Range(Range<usize>),
    /// Those in which this step is true.
    Where(usize),
}

/// A leaf of the graph.
pub(crate) struct Supplied {
    supplier: Arc<dyn Supplier>,
    content: Content,
    /// How many slices of it have been asked for.
    slices: AtomicU32,
    /// If its rows are open: the same column, once they have been counted.
    counted: OnceLock<Arc<Node>>,
}

#[derive(Clone)]
enum Content {
    Column(Token),
    /// Their sum counts the rows. If there is an error, no rows give that.
    Ones(Option<fn() -> Error>),
}

/// What a node has to do with suppliers.
pub(crate) struct Lineage {
    /// It was made from a supplied column.
    is_supplied: bool,
    /// That had not been fetched, or else it has uncounted rows.
    did_wait: bool,
    /// It is known to be [sound](Array::is_sound_while_open).
    is_checked: AtomicBool,
}

impl Lineage {
    #[inline]
    pub fn of(op: &Op, shape: &[usize], args: &[Arc<Node>]) -> Lineage {
        let is_own = matches!(op, Op::Supplied(_)) || is_open(shape);
        let is_supplied = is_own || args.iter().any(|arg| arg.lineage.is_supplied);
        let did_wait = is_supplied && (is_own || args.iter().any(|arg| arg.may_wait()));
        Lineage { is_supplied, did_wait, is_checked: AtomicBool::new(false) }
    }
}

impl Array<'static> {
    /// Whether it was made from a supplied column, even if it has been evaluated since.
    pub fn is_from_supplier(&self) -> bool {
        self.node.lineage.is_supplied
    }

    /// A column of a supplier that has this many rows, which may be [`OPEN`].
    pub fn supplied(supplier: &Arc<dyn Supplier>, token: Token, dtype: DType, rows: usize) -> Self {
        Array::of(leaf(supplier, Content::Column(token), dtype, rows))
    }
}

fn leaf(supplier: &Arc<dyn Supplier>, content: Content, dtype: DType, rows: usize) -> Arc<Node> {
    let supplied = Supplied {
        supplier: supplier.clone(),
        content,
        slices: AtomicU32::new(0),
        counted: OnceLock::new(),
    };
    Node::new(Op::Supplied(Arc::new(supplied)), dtype, smallvec![rows], Args::new())
}

impl Node {
    /// What it is, if it is a leaf that has not been fetched.
    fn as_supplied(&self) -> Option<&Supplied> {
        match &self.op {
            Op::Supplied(supplied) if self.value.get().is_none() => Some(supplied),
            _ => None,
        }
    }

    /// False if it is certain that no supplier has to be asked for it.
    #[inline]
    pub(crate) fn may_wait(&self) -> bool {
        self.lineage.did_wait && (self.value.get().is_none() || is_open(&self.shape))
    }

    /// Whether it is too large to be totals, so that storing it would fetch columns.
    pub(crate) fn is_of_supplied_rows(&self) -> bool {
        self.may_wait() && self.size() > supply::MAX_TOTALS
    }
}

impl PartialEq for Supplied {
    fn eq(&self, other: &Supplied) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Supplied {}

impl Hash for Supplied {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for Supplied {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a supplied column")
    }
}
