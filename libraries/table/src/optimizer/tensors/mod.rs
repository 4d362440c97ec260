//! The passes for vectors and matrices. A plan that has none is passed over.
//!
//! | Module | Does |
//! |---|---|
//! | `keys` | Has them grouped, compared and sorted by their elements. It runs on the plan as written |
//! | `stacks` | Makes a sum over rows of a product of matrices that were cast from those rows |
//! | `spread`, `formulas` | Puts a term for each element in the place of a small one |

mod formulas;
mod keys;
mod spread;
mod stacks;

pub(super) use keys::with_plain_keys;

use crate::Result;
use crate::plan::Plan;

/// For a plan without subqueries. What it gives has the same columns.
pub(super) fn lowered(plan: &Plan) -> Result<Plan> {
    if !plan.has_tensor() {
        return Ok(plan.clone());
    }
    Ok(spread::spread(&stacks::fused(plan)?))
}
