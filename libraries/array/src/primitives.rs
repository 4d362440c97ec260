//! The operations that the planner knows. They take the IR's rules, not NumPy's: operands are of
//! one type, and nothing is promoted.

use std::sync::Arc;

use smallvec::smallvec;
use spelter::ir::{self, BinaryOp};
use spelter::{Fragment, MergeOp, Scalar, Type};

use crate::array::expect_size;
use crate::error::shown;
use crate::memory::reshaped;
use crate::node::{Args, Map, Node, Op};
use crate::numpy::chains;
use crate::view::check_shape;
use crate::{Array, DType, Error, Raw, Result, Shape, View, immediate, per_axis};

/// The most arguments that a fragment may take.
const MAX_ARGUMENTS: usize = 64;
/// More pieces than this are joined one by one, all by the same kernel.
const MAX_PIECES: usize = 32;

/// How the elements along some axes become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// Of numbers. With no elements it gives the identity.
    Merge(MergeOp),
    /// The position, in C order among the folded axes, of the first NaN or else the first least.
    ArgMin,
    ArgMax,
}

impl From<MergeOp> for Fold {
    fn from(op: MergeOp) -> Fold {
        Fold::Merge(op)
    }
}

impl Fold {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Fold::Merge(MergeOp::Add) => "sum",
            Fold::Merge(MergeOp::Mul) => "prod",
            Fold::Merge(MergeOp::Min) => "min",
            Fold::Merge(MergeOp::Max) => "max",
            Fold::ArgMin => "argmin",
            Fold::ArgMax => "argmax",
        }
    }
}

/// What a fragment is given for one parameter.
#[derive(Clone, Copy)]
pub enum Argument<'r, 'a> {
    /// One element for each call. These are broadcast together.
    Each(&'r Array<'a>),
    /// All elements, as a vector in C order.
    Whole(&'r Array<'a>),
}

/// The shape that all of these are broadcast to.
pub fn broadcast_shapes<'s>(shapes: impl Iterator<Item = &'s [usize]> + Clone) -> Result<Shape> {
    let mut common = Shape::new();
    let mut has_grown = false;
    for shape in shapes.clone() {
        if common.is_empty() {
            common = Shape::from_slice(shape);
        } else if *common != *shape {
            while common.len() < shape.len() {
                common.insert(0, 1);
            }
            for (own, &extent) in common.iter_mut().rev().zip(shape.iter().rev()) {
                if *own == 1 {
                    (*own, has_grown) = (extent, true);
                } else if extent != 1 && extent != *own {
                    let shapes = shapes.map(shown).collect::<Vec<_>>().join(" ");
                    let why = "operands could not be broadcast together with shapes";
                    return Err(Error::Value(format!("{why} {shapes}")));
                }
            }
        }
    }
    if has_grown {
        check_shape(&common)?;
    }
    Ok(common)
}

/// A node over the broadcast of its arguments.
pub(crate) fn broadcast_node(op: Op, dtype: DType, args: Args) -> Result<Arc<Node>> {
    let shape = broadcast_shapes(args.iter().map(|arg| &arg.shape[..]))?;
    Ok(Node::new(op, dtype, shape, args))
}

#[inline]
pub(crate) fn sized_nodes<'r, 'a: 'r>(
    arrays: impl IntoIterator<Item = &'r Array<'a>>,
) -> Result<Args> {
    let mut nodes = Args::new();
    for array in arrays {
        nodes.push(array.sized()?.clone());
    }
    Ok(nodes)
}

/// The operation and the type of its result, if it takes these operands.
fn typed(op: &ir::Op, args: &[&Array]) -> Option<(Map, DType)> {
    let (dtype, scalar) = (|at: usize| args[at].dtype(), |at: usize| args[at].dtype().scalar());
    let alike = |from: usize| (from..args.len()).all(|at| scalar(at) == scalar(from));
    Some(match (op, args.len()) {
        (&ir::Op::Unary(op), 1) if op.accepts(scalar(0)) => (Map::Unary(op), scalar(0).into()),
        (&ir::Op::Binary(op), 2) if alike(0) && op.accepts(scalar(0)) => {
            (Map::Binary(op), if op.is_comparison() { DType::Bool } else { scalar(0).into() })
        }
        (&ir::Op::Cast(to), 1) => (Map::Cast(to), to.into()),
        (&ir::Op::Bitcast(to), 1)
            if to.is_number() && scalar(0).is_number() && to.bytes() == scalar(0).bytes() =>
        {
            (Map::Bitcast(to), to.into())
        }
        (ir::Op::Select, 3) if dtype(0) == DType::Bool && alike(1) => (Map::Select, dtype(1)),
        (ir::Op::Fma, 3) if alike(0) && scalar(0).is_float() => (Map::Fma, dtype(0)),
        _ => return None,
    })
}

impl<'a> Array<'a> {
    /// `Unary`, `Binary`, `Cast`, `Bitcast`, `Select` or `Fma` on each element, with broadcasting.
    /// A cast may be between any two types. An integer divisor must not be zero anywhere, even in
    /// rows that a mask leaves out.
    pub fn apply(op: ir::Op, args: &[&Array<'a>]) -> Result<Array<'a>> {
        let Some((map, dtype)) = typed(&op, args) else {
            let types: Vec<_> = args.iter().map(|arg| arg.dtype().name()).collect();
            return Err(Error::Type(format!("{op:?} does not take {}", types.join(", "))));
        };
        let from = args[0].dtype().scalar();
        match map {
            Map::Cast(_) if dtype == args[0].dtype() => Ok(args[0].clone()),
            // The IR has no casts between bools and floats.
            Map::Cast(Scalar::Bool) if from.is_float() => {
                let zero = Array::constant(ir::Literal::integer(from, 0));
                Array::apply(ir::Op::Binary(BinaryOp::Ne), &[args[0], &zero])
            }
            Map::Cast(to) if from == Scalar::Bool && to.is_float() => {
                let [one, zero] = [1, 0].map(|it| Array::constant(ir::Literal::integer(to, it)));
                Array::apply(ir::Op::Select, &[args[0], &one, &zero])
            }
            _ => Array::mapped(Op::Map(map), dtype, args),
        }
    }

    pub(crate) fn mapped(op: Op, dtype: DType, args: &[&Array<'a>]) -> Result<Array<'a>> {
        if let (Op::Map(map), true) = (&op, args.iter().all(|arg| arg.node.is_immediate()))
            && let Some(node) = immediate::mapped(*map, dtype, args)
        {
            return Ok(Array::of(node));
        }
        // Most operands have one shape, or no axes.
        let widest =
            &args.iter().fold(args[0], |it, arg| if it.ndim() == 0 { arg } else { it }).node;
        let is_plain = |arg: &&Array| {
            !matches!(arg.node.op, Op::Selected)
                && (arg.ndim() == 0 || arg.node.shape.iter().eq(&widest.shape))
        };
        if args.iter().all(is_plain) {
            let mut nodes = Args::new();
            args.iter().for_each(|arg| nodes.push(arg.node.clone()));
            return Ok(Array::of(Node::new(op, dtype, per_axis(&widest.shape), nodes)));
        }
        if args.iter().any(|arg| arg.known().is_none())
            && let Some(selected) = Array::map_selected(&op, dtype, args)?
        {
            return Ok(selected);
        }
        broadcast_node(op, dtype, sized_nodes(args.iter().copied())?).map(Array::of)
    }

    /// [`Self::call`] of a function from these arguments' types to a scalar, that never faults and
    /// so may also run on the rows that a mask leaves out.
    pub(crate) fn call_pure(fragment: &Fragment, args: &[&Array<'a>]) -> Result<Array<'a>> {
        let result = fragment.result_type().as_scalar().expect("it gives a scalar");
        Array::mapped(Op::Call(fragment.clone(), 0), result.into(), args)
    }

    /// The same bits as another number type of the same size. That is how a `float16` is made.
    pub fn retag(&self, dtype: DType) -> Result<Array<'a>> {
        let Some((map, _)) = typed(&ir::Op::Bitcast(dtype.scalar()), &[self]) else {
            return Err(Error::Type(format!("the bits of {} are no {dtype}", self.dtype())));
        };
        Array::mapped(Op::Map(map), dtype, &[self])
    }

    pub fn view(&self, view: &View) -> Result<Array<'a>> {
        let node = self.sized()?;
        view.expect_base(&node.shape)?;
        if view.is_whole() {
            return Ok(Array::of(node.clone()));
        }
        let shape = per_axis(view.shape());
        if let Some(raw) = node.value.get() {
            let (offset, strides) = view.strides(&raw.strides);
            let raw =
                Raw { address: raw.at(node.dtype, offset), strides, memory: raw.memory.clone() };
            return Ok(Array::of(node.part(shape, raw)));
        }
        if let Some(node) = immediate::spread(node, &shape) {
            return Ok(Array::of(node));
        }
        if let Some(part) = chains::part_of(node, view)? {
            return Ok(part);
        }
        if let Op::View(earlier) = &node.op
            && let Some(base) = node.args()
        {
            return Array::of(base[0].clone()).view(&earlier.then(view)?);
        }
        Ok(self.derived(Op::View(Arc::new(view.clone())), shape, smallvec![node.clone()]))
    }

    /// The same elements, in C order, with another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Array<'a>> {
        let node = self.sized()?;
        expect_size(node.size(), shape)?;
        if *node.shape == *shape {
            return Ok(Array::of(node.clone()));
        }
        if let Some(raw) = node.value.get()
            && let Some(strides) = reshaped(&node.shape, &raw.strides, shape)
        {
            let raw = Raw { strides, ..raw.clone() };
            return Ok(Array::of(node.part(shape.into(), raw)));
        }
        if let Some(node) = immediate::spread(node, shape) {
            return Ok(Array::of(node));
        }
        Ok(self.derived(Op::Reshape, shape.into(), smallvec![node.clone()]))
    }

    /// The same elements. If they come to be stored, it is in new memory with no gaps, with the axes
    /// in this order from the slowest to the fastest.
    pub fn copied(&self, order: &[usize]) -> Result<Array<'a>> {
        let node = self.sized()?;
        let ndim = node.shape.len();
        if order.len() != ndim || !(0..ndim).all(|axis| order.contains(&axis)) {
            return Err(Error::Value(format!("{order:?} is no order of {ndim} axes")));
        }
        if let Some(node) = immediate::copied(node, order) {
            return Ok(Array::of(node));
        }
        self.lazy_copy(order)
    }

    pub(crate) fn lazy_copy(&self, order: &[usize]) -> Result<Array<'a>> {
        let (node, order) = (self.sized()?, order.iter().map(|&axis| axis as u8).collect());
        Ok(self.derived(Op::Copy(order), per_axis(&node.shape), smallvec![node.clone()]))
    }

    /// This array, but with `value`, broadcast, in the elements of `view`.
    pub fn assign(&self, view: &View, value: &Array<'a>) -> Result<Array<'a>> {
        let args = sized_nodes([self, value])?;
        view.expect_base(&args[0].shape)?;
        self.expect_alike(value)?;
        let spread = (*args[1].shape != *view.shape())
            .then(|| View::whole(&args[1].shape).broadcast_to(view.shape()));
        let spread = spread.transpose()?;
        if !view.is_distinct() {
            return Err(Error::Unsupported("writing to a view that overlaps itself".into()));
        }
        if view.shape().contains(&0) {
            Ok(self.clone())
        } else if view.is_whole() {
            spread.map_or_else(|| Ok(value.clone()), |spread| value.view(&spread))
        } else if let Some(node) = immediate::assigned(&args[0], view, &args[1]) {
            Ok(Array::of(node))
        } else {
            Ok(self.derived(Op::Assign(Arc::new(view.clone())), per_axis(&args[0].shape), args))
        }
    }

    /// Joins arrays of one type, whose other extents are equal, along `axis`.
    pub fn concatenate(pieces: &[&Array<'a>], axis: usize) -> Result<Array<'a>> {
        let first = pieces.first();
        let first = first.ok_or(Error::Value("need at least one array to concatenate".into()))?;
        let (mut args, mut shape) =
            (sized_nodes(pieces.iter().copied())?, first.sized()?.shape.clone());
        first.expect_axis(axis)?;
        shape[axis] = 0;
        for (piece, node) in pieces.iter().zip(&args) {
            first.expect_alike(piece)?;
            let fits = |other: usize| other == axis || node.shape[other] == shape[other];
            if node.shape.len() != shape.len() || !(0..shape.len()).all(fits) {
                let (a, b) = (shown(&args[0].shape), shown(&node.shape));
                return Err(Error::Value(format!(
                    "shapes {a} and {b} cannot be joined along axis {axis}"
                )));
            }
            shape[axis] = shape[axis].saturating_add(node.shape[axis]);
        }
        check_shape(&shape)?;
        args.retain(|node| node.shape[axis] > 0);
        Ok(match &args[..] {
            [] => (*first).clone(),
            [only] => Array::of(only.clone()),
            _ if let Some(node) = immediate::concatenated(&args, axis, &shape) => Array::of(node),
            _ if args.len() > MAX_PIECES => {
                let zero =
                    Array::zero(first.dtype()).view(&View::whole(&[]).broadcast_to(&shape)?)?;
                let mut end = 0;
                args.iter().try_fold(zero, |whole, piece| {
                    let start = end;
                    end += piece.shape[axis];
                    let view = View::whole(&shape).slice(axis, start, 1, piece.shape[axis])?;
                    whole.assign(&view, &Array::of(piece.clone()))
                })?
            }
            _ => first.derived(Op::Concatenate(axis), shape, args),
        })
    }

    /// Combines the numbers along `axes`. Those axes go, or with `keeps_axes` stay with extent 1.
    pub fn fold(
        &self,
        fold: impl Into<Fold>,
        axes: &[usize],
        keeps_axes: bool,
    ) -> Result<Array<'a>> {
        let fold = fold.into();
        self.expect_number(fold.name())?;
        axes.iter().try_for_each(|&axis| self.expect_axis(axis))?;
        if self.known().is_none()
            && let Some(folded) = self.fold_selected(fold, axes, keeps_axes)?
        {
            return Ok(folded);
        }
        let (node, axes) = (self.sized()?, axes.iter().fold(0, |bits, axis| bits | 1u64 << axis));
        let mut shape = Shape::new();
        for (axis, &extent) in node.shape.iter().enumerate() {
            match axes >> axis & 1 == 1 {
                true if extent == 0 && !matches!(fold, Fold::Merge(_)) => {
                    let name = fold.name();
                    return Err(Error::Value(format!(
                        "attempt to get {name} of an empty sequence"
                    )));
                }
                true => shape.extend(keeps_axes.then_some(1)),
                false => shape.push(extent),
            }
        }
        if let Fold::Merge(op) = fold
            && let Some(node) = immediate::folded(node, op, axes, &shape)
        {
            return Ok(Array::of(node));
        }
        let dtype = if matches!(fold, Fold::Merge(_)) { node.dtype } else { DType::I64 };
        let op = Op::Fold { fold, axes, keeps_axes };
        Ok(Array::of(Node::new(op, dtype, shape, smallvec![node.clone()])))
    }

    /// Combines all elements, but only if `gate`, a bool with no axes, is true. Otherwise the pass
    /// may be left out, and the result means nothing.
    pub fn fold_only_if(&self, op: MergeOp, gate: &Array<'a>) -> Result<Array<'a>> {
        self.expect_number("a fold")?;
        if gate.dtype() != DType::Bool || gate.ndim() != 0 {
            return Err(Error::Type("a gate is one bool".into()));
        }
        let axes = (0..self.ndim()).fold(0, |bits, axis| bits | 1u64 << axis);
        let op = Op::Fold { fold: op.into(), axes, keeps_axes: false };
        Ok(self.derived(op, Shape::new(), sized_nodes([self, gate])?))
    }

    /// Each number combined with all before it along `axis`.
    pub fn running(&self, op: MergeOp, axis: usize) -> Result<Array<'a>> {
        self.expect_number("accumulate")?;
        self.expect_axis(axis)?;
        if let Some(narrow) = self.narrowed_for(op) {
            return Array::apply(ir::Op::Cast(Scalar::I64), &[&narrow?.running(op, axis)?]);
        }
        let node = self.sized()?;
        Ok(self.derived(Op::Running(op, axis), node.shape.clone(), smallvec![node.clone()]))
    }

    /// These `int64`s as `int32`s, if they are known to fit and `op` only picks among them. Positions
    /// mostly do, and twice as many then go through each step of a scan.
    fn narrowed_for(&self, op: MergeOp) -> Option<Result<Array<'a>>> {
        let picks = self.dtype() == DType::I64 && matches!(op, MergeOp::Min | MergeOp::Max);
        (picks && self.is_always_below(1 << 31))
            .then(|| Array::apply(ir::Op::Cast(Scalar::I32), &[self]))
    }

    /// The elements at `positions`, which are `int64`s that count in C order. A position that is out
    /// of range is a fault when it is evaluated.
    pub fn take(&self, positions: &Array<'a>) -> Result<Array<'a>> {
        positions.expect_type(DType::I64, "positions")?;
        let args = sized_nodes([self, positions])?;
        Ok(self.derived(Op::Take, args[1].shape.clone(), args))
    }

    /// This array after each of `values` whose `guard` is true has gone to its position, as for
    /// [`Self::take`]. The three are broadcast. With no `combine`, the last in C order wins.
    pub fn scatter(
        &self,
        positions: &Array<'a>,
        values: &Array<'a>,
        guard: Option<&Array<'a>>,
        combine: Option<MergeOp>,
    ) -> Result<Array<'a>> {
        positions.expect_type(DType::I64, "positions")?;
        guard.iter().try_for_each(|guard| guard.expect_type(DType::Bool, "a guard"))?;
        combine.iter().try_for_each(|_| self.expect_number("combining"))?;
        self.expect_alike(values)?;
        let args = sized_nodes([self, positions, values].into_iter().chain(guard))?;
        if broadcast_shapes(args[1..].iter().map(|arg| &arg.shape[..]))?.contains(&0) {
            return Ok(self.clone());
        }
        let is_checked = !positions.is_always_below(args[0].size());
        Ok(self.derived(Op::Scatter { combine, is_checked }, args[0].shape.clone(), args))
    }

    /// Calls a function that gives a scalar or a struct of scalars, for each element. The result is
    /// an array for each of those. It is lazy, and is fused like any element-wise operation.
    pub fn call(fragment: &Fragment, arguments: &[Argument<'_, 'a>]) -> Result<Vec<Array<'a>>> {
        let (mut args, mut whole) = (Args::new(), 0u64);
        if arguments.len() > MAX_ARGUMENTS {
            return Err(Error::Value(format!("a kernel may take at most {MAX_ARGUMENTS} values")));
        }
        for (position, argument) in arguments.iter().enumerate() {
            let (Argument::Each(array) | Argument::Whole(array)) = argument;
            whole |= u64::from(matches!(argument, Argument::Whole(_))) << position;
            args.push(array.sized()?.clone());
        }
        let is_whole = |position: usize| whole >> position & 1 == 1;
        let fits = |(position, (_, ty)): (usize, (_, &Type))| {
            let item = if is_whole(position) { ty.element() } else { Some(ty) };
            item.and_then(Type::as_scalar) == Some(args[position].dtype.scalar())
        };
        let result = fragment.result_type();
        let fields =
            if result.fields().is_empty() { std::slice::from_ref(result) } else { result.fields() };
        if fragment.signature().len() != args.len()
            || !fragment.signature().enumerate().all(fits)
            || fields.iter().any(|field| field.as_scalar().is_none())
        {
            let name = fragment.name();
            return Err(Error::Type(format!("`{name}` does not map these arguments to scalars")));
        }
        let each = args.iter().enumerate().filter(|&(position, _)| !is_whole(position));
        let shape = broadcast_shapes(each.map(|(_, arg)| &arg.shape[..]))?;
        let dtype = |field: &Type| DType::from(field.as_scalar().expect("it was checked"));
        let call = Node::new(Op::Call(fragment.clone(), whole), dtype(&fields[0]), shape, args);
        if result.as_scalar().is_some() {
            return Ok(vec![Array::of(call)]);
        }
        let field = |(index, field)| {
            let (op, shape) = (Op::Field(index), call.shape.clone());
            Array::of(Node::new(op, dtype(field), shape, smallvec![call.clone()]))
        };
        Ok((0..).zip(fields).map(field).collect())
    }

    pub(crate) fn zero(dtype: DType) -> Array<'a> {
        Array::of(Node::new(Op::Constant(0), dtype, Shape::new(), Args::new()))
    }

    fn derived(&self, op: Op, shape: Shape, args: Args) -> Array<'a> {
        Array::of(Node::new(op, self.dtype(), shape, args))
    }

    pub(crate) fn expect_type(&self, dtype: DType, what: &str) -> Result<()> {
        if self.dtype() == dtype {
            return Ok(());
        }
        Err(Error::Type(format!("{what} must be {dtype}, not {}", self.dtype())))
    }

    fn expect_alike(&self, other: &Array) -> Result<()> {
        other.expect_type(self.dtype(), "the values")
    }

    fn expect_number(&self, what: &str) -> Result<()> {
        if matches!(self.dtype(), DType::Bool | DType::F16) {
            return Err(Error::Type(format!("{what} does not take {}", self.dtype())));
        }
        Ok(())
    }

    fn expect_axis(&self, axis: usize) -> Result<()> {
        let ndim = self.ndim();
        if axis < ndim { Ok(()) } else { Err(Error::Axis { axis: axis as isize, ndim }) }
    }
}
