//! The few operations on vectors and matrices that all others are composed from.
//!
//! Each is a [native](crate::native) that takes values of any shape, and that says which operation
//! it is. So the optimizer can put a term for each element in its place where the shapes are small.
//!
//! | Module | Job |
//! |---|---|
//! | `forms` | The shape of each result, when a query is checked and again for each row |
//! | `elements` | What moves or maps elements, on floats and on terms alike |
//! | `natives` | Runs an operation on a block of rows |
//! | `lanes`, `products`, `factors` | Sums over long vectors, matrix products, and solving |
//! | `order` | Bytes that are equal, and in order, as the elements are |

mod elements;
mod factors;
mod forms;
mod lanes;
mod natives;
mod order;
mod products;

use serde::{Deserialize, Serialize};
use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Isa, Scalar, Settings};

pub(crate) use self::elements::{Item, Items, Operand, compute};
pub(crate) use self::forms::Form;
pub(crate) use self::lanes::{add_to, prefetch_bytes};
pub(crate) use self::order::{canonical, sortable};
pub(crate) use self::products::{Chain, View, accumulate};
use crate::storage::Job;
use crate::term::{Op, Term};
use crate::wire::Maker;
use crate::{DataType, Error, Result, Shape, Tensor};

/// Each variant lists its arguments. Numbers are floats, and places and sizes are `BIGINT`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Algebra {
    /// `[numbers..]` as a vector, or `[vectors..]` as the rows of a matrix.
    Build,
    /// `[values..]`, one after another: vectors, or the rows of matrices.
    Join,
    /// `[x]`, if it has this shape. If not it is a fault, unless a null will do.
    Cast {
        to: Shape,
        is_lenient: bool,
    },
    /// `[x, sides..]`: its elements, with one side or two, of which one may be -1.
    Reshape,
    /// `[sides..]`
    Zeros,
    /// `[x]`
    Map(#[serde(with = "crate::wire::foreign::unary")] UnaryOp),
    /// `[a, b]`, element by element. A number meets each element, and a vector each row.
    Zip(#[serde(with = "crate::wire::foreign::binary")] BinaryOp),
    /// `[x]`: all its elements combined, or null if it has none.
    Reduce(#[serde(with = "crate::wire::foreign::binary")] BinaryOp),
    /// `[a, b]`, two vectors.
    Measure(Measure),
    /// `[x]`: the length of a vector or the rows of a matrix, or else its columns.
    Side {
        is_second: bool,
    },
    /// `[matrix, row from 0]`, or zeros.
    Row,
    /// `[x, first, last]`: elements or rows, from 1, or back from the end if negative.
    Slice,
    /// `[matrix]`
    Transpose,
    /// `[x]`: that of a matrix, or the matrix that has a vector as its own.
    Diagonal,
    /// `[a, b]`, two vectors.
    Outer,
    /// `[factors..]`. There is a bit for each, which says that it is transposed. Only the first and
    /// the last may be vectors.
    Product(u32),
    /// `[a, b]`: the `x` for which `a x = b`.
    Solve,
    /// `[a, b]`: the `x` for which `a x` is nearest to `b`.
    LeastSquares,
    /// `[matrix]`
    Inverse,
    Determinant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Measure {
    Dot,
    SquaredDistance,
    Cosine,
}

impl Algebra {
    pub fn of(term: &Term) -> Option<Algebra> {
        if let Op::Native(native) = term.op() { native.algebra() } else { None }
    }

    /// Its result, which is of `FLOAT`s only if all its operands are. `name` is for errors.
    pub fn apply(self, name: &str, args: Vec<Term>) -> Result<Term> {
        let elements = args.iter().filter_map(|arg| match arg.ty() {
            DataType::Tensor(Tensor { element, .. }) | DataType::Float(element) => Some(*element),
            _ => None,
        });
        let element = elements.max_by_key(|it| it.bytes()).unwrap_or(Scalar::F64);
        self.apply_as(name, args, element)
    }

    pub fn apply_as(self, name: &str, args: Vec<Term>, element: Scalar) -> Result<Term> {
        let forms: Vec<Form> = args.iter().map(Form::of).collect();
        let misfit = |why: forms::Misfit| Error::query(why.of(name, &self.shown(&forms)));
        let ty = match self.result(&forms).map_err(misfit)? {
            Form::Number => DataType::Float(element),
            Form::Whole(_) => DataType::I64,
            Form::Tensor(shape) => DataType::Tensor(Tensor::new(element, shape)),
        };
        Ok(self.typed(name, args, ty))
    }

    /// Its result, which is known to be of this type.
    pub fn typed(self, name: &str, args: Vec<Term>, ty: DataType) -> Term {
        let forms: Vec<Form> = args.iter().map(Form::of).collect();
        let _making = Maker::Algebra { op: self, name: name.into(), ty: ty.clone() }.making(&args);
        let native = natives::native(self, name, &args, &ty);
        let native = if self.may_fault(&forms) { native.faulting() } else { native };
        Term::new(Op::Native(native), args, ty)
    }

    fn may_fault(self, forms: &[Form]) -> bool {
        use Algebra::*;
        match self {
            Solve | LeastSquares | Inverse => true,
            Cast { is_lenient: true, .. } | Map(_) | Reduce(_) | Side { .. } => false,
            Row | Slice | Transpose => false,
            _ => !forms.iter().all(|form| form.is_known()),
        }
    }

    /// What `explain` calls it. With the types of its term, that tells it from all others.
    fn name(self) -> String {
        match self {
            Algebra::Build => "array_value".into(),
            Algebra::Cast { to, is_lenient } => {
                format!("{} {to}", if is_lenient { "if it is" } else { "as" })
            }
            Algebra::Map(op) => format!("each {}", op.text()),
            Algebra::Zip(op) => format!("each {}", op.text()),
            Algebra::Reduce(op) => format!("reduce by {}", op.text()),
            Algebra::Measure(Measure::Dot) => "dot".into(),
            Algebra::Measure(Measure::SquaredDistance) => "squared_distance".into(),
            Algebra::Measure(Measure::Cosine) => "cosine_similarity".into(),
            Algebra::Side { is_second } => if is_second { "columns" } else { "length" }.into(),
            Algebra::Outer => "outer_product".into(),
            Algebra::Product(0) => "matmul".into(),
            Algebra::Product(flips) => {
                let flipped = (0..u32::BITS).filter(|at| flips >> at & 1 == 1);
                let flipped: Vec<String> = flipped.map(|at| (at + 1).to_string()).collect();
                format!("matmul, transposing {}", flipped.join(" and "))
            }
            Algebra::LeastSquares => "lstsq".into(),
            plain => format!("{plain:?}").to_lowercase(),
        }
    }
}

/// The element at a place from 0, row after row, which has to be in range.
pub(crate) fn element(tensor: &Term, at: Term, shows_gaps: bool) -> Term {
    let scalar = tensor.ty().as_tensor().map_or(Scalar::F64, |it| it.element);
    Term::new(Op::Element { shows_gaps }, [tensor.clone(), at], DataType::Float(scalar))
}

/// The value of a type that has all its sides, given its elements row after row.
pub(crate) fn packed(tensor: Tensor, items: Vec<Term>) -> Term {
    let ty = DataType::Tensor(tensor);
    Term::new(Op::Native(natives::native(Algebra::Build, "array_value", &items, &ty)), items, ty)
}

/// The threads, memory and instructions that an operation may use.
pub(crate) struct Workspace {
    pub job: Job,
    pub isa: Isa,
}

impl Workspace {
    /// This many multiplications take about as long as a job's work on one row.
    const WORK_OF_A_ROW: usize = 64;

    pub fn new(settings: &Settings) -> Workspace {
        Workspace { job: Job::new(settings), isa: settings.isa }
    }

    /// Shares some items among as many threads as `work` multiplications in all are worth.
    pub fn share<I: Send, R: Send>(
        &self,
        work: usize,
        items: Vec<I>,
        each: impl Fn(I) -> R + Sync,
    ) -> Result<Vec<R>> {
        self.job.map(work / Workspace::WORK_OF_A_ROW, items, each)
    }

    /// Checks that this many more doubles are within the memory limit.
    pub fn has_room(&self, count: usize) -> Result<()> {
        let bytes = count.saturating_mul(size_of::<f64>());
        self.job.hold(bytes as u64).map(|()| self.job.release(bytes))
    }

    /// Zeros, if there is room for as many again.
    pub fn zeros(&self, count: usize) -> Result<Vec<f64>> {
        self.has_room(count.saturating_mul(2)).map(|()| vec![0.0; count])
    }

    /// Cuts a long sum into stretches, each of which has a total of `width` numbers. They depend on
    /// the sizes alone, so the result is the same on any number of threads.
    pub fn stretches(terms: usize, width: usize) -> Vec<std::ops::Range<usize>> {
        const MOST: usize = 64;
        const FEWEST_TERMS: usize = 4096;
        const MOST_TOTALS: usize = 1 << 23;
        let count = (terms / FEWEST_TERMS).min(MOST_TOTALS / width.max(1)).clamp(1, MOST);
        (0..count).map(|at| terms * at / count..terms * (at + 1) / count).collect()
    }
}
