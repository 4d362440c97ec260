//! Selection by a mask. Its length is not known until it is evaluated, so for as long as possible
//! work goes on over all rows, with the mask beside them.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use spelter::{MergeOp, Scalar, ir};

use crate::error::shown;
use crate::memory::c_strides;
use crate::node::{Args, Node, Op};
use crate::numpy::chains;
use crate::primitives::{broadcast_node, sized_nodes};
use crate::{Array, DType, Error, Fold, Raw, Result, Shape, View};

impl<'a> Array<'a> {
    /// The rows where `mask`, which has the shape of the first axes, is true. Those axes become one.
    ///
    /// Element-wise work with the same mask, or with arrays of fewer axes, keeps it lazy. So does a
    /// merging fold. Anything else that needs its shape evaluates it.
    pub fn select(&self, mask: &Array<'a>) -> Result<Array<'a>> {
        let args = self.with_mask(mask)?;
        let rows = chains::rows_of_product(&args[0], mask)?;
        Ok(rows.unwrap_or_else(|| Array::selected(args[0].clone(), args[1].clone())))
    }

    /// This array, but with `value`, broadcast, in the rows that [`Self::select`] would give.
    pub fn assign_selected(&self, mask: &Array<'a>, value: &Array<'a>) -> Result<Array<'a>> {
        let args = self.with_mask(mask)?;
        value.expect_type(self.dtype(), "the values")?;
        let (base, mask) = (Array::of(args[0].clone()), Array::of(args[1].clone()));
        let row = &args[0].shape[mask.ndim()..];
        let spread = match value.pending().filter(|parts| Arc::ptr_eq(&parts[1], &args[1])) {
            Some(parts) if value.ndim() == row.len() + 1 => Array::of(parts[0].clone()),
            _ if value.ndim() <= row.len() => value.clone(),
            _ => value.spread_over(&mask, row)?,
        };
        View::whole(spread.shape()?).broadcast_to(&args[0].shape)?;
        Array::apply(ir::Op::Select, &[&mask.padded(row.len())?, &spread, &base])
    }

    /// The number of elements, as an `int64` with no axes. It evaluates nothing.
    pub fn count(&self) -> Result<Array<'a>> {
        let Some(parts) = self.pending() else {
            return self.count_along(&(0..self.ndim()).collect::<Shape>());
        };
        let row = Array::scalar(self.node.shape[1..].iter().product::<usize>() as i64);
        let rows = Array::of(parts[1].clone()).count_true()?;
        Array::apply(ir::Op::Binary(ir::BinaryOp::Mul), &[&rows, &row])
    }

    pub(crate) fn count_true(&self) -> Result<Array<'a>> {
        let ones = Array::apply(ir::Op::Cast(Scalar::I64), &[self])?;
        ones.fold(MergeOp::Add, &(0..self.ndim()).collect::<Shape>(), false)
    }

    /// An element-wise operation as a selection, if its operands allow that.
    pub(crate) fn map_selected(
        op: &Op,
        dtype: DType,
        args: &[&Array<'a>],
    ) -> Result<Option<Array<'a>>> {
        let pending: SmallVec<[_; 3]> = args.iter().map(|arg| arg.pending()).collect();
        let Some(first) = pending.iter().position(Option::is_some) else { return Ok(None) };
        let mask = pending[first].as_ref().expect("it was found")[1].clone();
        let (ndim, mut operands) = (args[first].ndim(), Args::new());
        for (arg, parts) in args.iter().zip(&pending) {
            operands.push(match parts {
                Some(parts) if Arc::ptr_eq(&parts[1], &mask) && arg.ndim() == ndim => {
                    parts[0].clone()
                }
                None if arg.ndim() < ndim => arg.sized()?.clone(),
                _ => return Ok(None),
            });
        }
        // If the shapes do not fit, the message is to name the selection's own.
        let values = broadcast_node(op.clone(), dtype, operands).ok();
        Ok(values.map(|values| Array::selected(values, mask)))
    }

    /// A fold with no need for the selection's length, if there is one.
    pub(crate) fn fold_selected(
        &self,
        fold: Fold,
        axes: &[usize],
        keeps_axes: bool,
    ) -> Result<Option<Array<'a>>> {
        let Some(parts) = self.pending() else { return Ok(None) };
        let (values, mask) = (Array::of(parts[0].clone()), Array::of(parts[1].clone()));
        let within_row = axes.iter().filter(|&&axis| axis > 0).map(|axis| axis + mask.ndim() - 1);
        let mut all: Shape = within_row.collect();
        if !axes.contains(&0) {
            let rows = values.fold(fold, &all, keeps_axes)?;
            return Ok(Some(Array::selected(rows.node, mask.node)));
        }
        let Fold::Merge(op) = fold else { return Ok(None) };
        all.extend(0..mask.ndim());
        let identity = Array::constant(op.identity(self.dtype().scalar()));
        let kept =
            Array::apply(ir::Op::Select, &[&mask.padded(self.ndim() - 1)?, &values, &identity])?;
        let folded = kept.fold(fold, &all, keeps_axes)?;
        Ok(Some(match keeps_axes {
            true => folded.reshape(&[&[1], &folded.shape()?[mask.ndim()..]].concat())?,
            false => folded,
        }))
    }

    /// Gives a selection from an array with no elements its value, and says whether it is one.
    pub(crate) fn resolve_if_empty(&self) -> Result<bool> {
        let Some(parts) = self.pending().filter(|parts| parts[0].size() == 0) else {
            return Ok(false);
        };
        let mut shape = self.node.shape.clone();
        shape[0] = Array::of(parts[1].clone()).count_true()?.item()?.as_integer() as usize;
        let raw = Raw::allocate(self.dtype(), 0, c_strides(&shape), 0)?;
        _ = self.node.resolved.set(Node::given(self.dtype(), shape, raw, 0));
        self.node.forget_args();
        Ok(true)
    }

    /// The values and the mask of a selection that has not been evaluated.
    pub(crate) fn pending(&self) -> Option<Args> {
        if self.known().is_some() { None } else { self.node.args() }
    }

    fn selected(values: Arc<Node>, mask: Arc<Node>) -> Array<'a> {
        let mut shape: Shape = smallvec![0];
        shape.extend_from_slice(&values.shape[mask.shape.len()..]);
        Array::of(Node::new(Op::Selected, values.dtype, shape, smallvec![values, mask]))
    }

    fn with_mask(&self, mask: &Array<'a>) -> Result<Args> {
        mask.expect_type(DType::Bool, "a mask")?;
        let args = sized_nodes([self, mask])?;
        if !args[0].shape.starts_with(&args[1].shape) {
            let (own, masks) = (shown(&args[0].shape), shown(&args[1].shape));
            let why = format!("boolean index of shape {masks} did not match array of shape {own}");
            return Err(Error::Index(why));
        }
        Ok(args)
    }

    /// With more axes of extent 1 at the end.
    fn padded(&self, axes: usize) -> Result<Array<'a>> {
        let mut shape = Shape::from_slice(self.shape()?);
        shape.resize(shape.len() + axes, 1);
        self.reshape(&shape)
    }

    /// Has these rows, in order, where `mask` is true.
    fn spread_over(&self, mask: &Array<'a>, row: &[usize]) -> Result<Array<'a>> {
        let count = mask.count_true()?.item()?.as_integer() as usize;
        let rows =
            self.view(&View::whole(self.shape()?).broadcast_to(&[&[count], row].concat())?)?;
        if count == 0 {
            return Ok(Array::zero(self.dtype()));
        }
        let binary = |op, a: &Array<'a>, b: &Array<'a>| Array::apply(ir::Op::Binary(op), &[a, b]);
        let ones = Array::apply(ir::Op::Cast(Scalar::I64), &[mask])?;
        let seen = ones.reshape(&[mask.node.size()])?.running(MergeOp::Add, 0)?;
        let latest = binary(ir::BinaryOp::Sub, &seen, &Array::constant(1i64))?;
        let latest = binary(ir::BinaryOp::Max, &latest, &Array::constant(0i64))?;
        let width: usize = row.iter().product();
        let starts = binary(ir::BinaryOp::Mul, &latest, &Array::scalar(width as i64))?;
        let starts = starts.reshape(mask.shape()?)?.padded(row.len())?;
        rows.take(&binary(ir::BinaryOp::Add, &starts, &Array::iota(width)?.reshape(row)?)?)
    }
}
