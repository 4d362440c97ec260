//! NumPy 2's rules and functions, in terms of the primitives.
//!
//! Functions have NumPy's names, and give its values, types, shapes and kinds of error. What NumPy
//! can do and they cannot is an [`Error::Unsupported`](crate::Error::Unsupported). They are lazy,
//! but for sorts, and what a result's shape or an error depends on.
//!
//! ```
//! use spelter_array::numpy::keep;
//! use spelter_array::{Array, s};
//!
//! let x = Array::from_slice(&[1.0, 3.0, 2.0, 6.0], &[2, 2])?;
//! let shares = (&x / x.sum(keep(1))).array()?;
//! assert_eq!(shares.at(s![.., 0]).to_vec::<f64>()?, [0.25, 0.25]);
//! # Ok::<(), spelter_array::Error>(())
//! ```

pub(crate) mod chains;
mod conversion;
mod counting;
mod creation;
pub(crate) mod direct;
mod einsum;
mod elementwise;
mod expr;
mod formula;
mod index;
mod indexing;
mod joining;
mod one_hot;
mod operand;
mod plain;
mod power;
mod products;
mod promotion;
mod reduction;
mod searching;
mod shapes;
mod sorting;
mod statistics;
mod stencils;
mod ufunc;
mod ufuncs;
pub mod views;

pub use conversion::{asarray, assigned, astype, cast};
pub use counting::{Bins, bincount, histogram};
pub use creation::{arange, eye, full, linspace, meshgrid, ones, tril, triu, zeros};
pub use einsum::{einsum, einsum_view};
pub use elementwise::{clip, divmod, isclose, modf, nan_to_num, round, where_};
pub use expr::{Axes, Expr, Term, keep};
pub use index::{Index, basic_view};
pub use indexing::{
    argwhere, assign, compress, flatnonzero, index, nonzero, take, take_along_axis,
};
pub use joining::{
    Pad, column_stack, concatenate, dstack, hstack, pad, repeat, roll, stack, tile, vstack,
};
pub use operand::{Number, Operand};
pub use plain::normalize_axis;
pub use power::power_operator;
pub use products::{dot, inner, matmul, outer, tensordot, trace};
pub use promotion::{Casting, can_cast, promote_types, result_type};
pub use reduction::{
    Reduce, all, any, argmax, argmin, count_nonzero, cumprod, cumsum, max, min, nanargmax,
    nanargmin, nanmax, nanmin, nanprod, nansum, prod, ptp, sum,
};
pub use searching::{digitize, interp, isin, searchsorted};
pub use shapes::{
    broadcast_shapes, broadcast_to, diagonal, expand_dims, flip, moveaxis, ravel, reshape,
    resolve_shape, sliding_window_view, split, squeeze, swapaxes, transpose,
};
pub use sorting::{Unique, argsort, sort, unique};
pub use statistics::{mean, median, nanmean, nanstd, nanvar, norm, quantile, std, var};
pub use stencils::{Overlap, convolve, correlate, diff, gradient};
pub use ufunc::Ufunc;
pub use ufuncs::*;
pub use views::Sections;
