//! Random operations for builders. Each gives the same bits in any association.

use spelter::Type;
use spelter::ir::MergeOp;

use super::generator::Generator;
use super::generator_scalars::number;

#[derive(Clone, Copy)]
pub enum Combine {
    Basic(MergeOp),
    /// On an integer. It commutes, and may say so.
    Xor {
        commutes: bool,
    },
    /// On two integers, composing `x * $0 + $1`. It does not commute.
    Affine,
    /// On an integer and anything: the first item whose integer is greatest.
    Argmax,
    /// On numbers, in a vecmerger.
    Last,
}

impl Combine {
    /// `kind[types, operation]`, for items of type `item`.
    pub fn builder(self, kind: &str, types: &str, item: &Type) -> String {
        let leaves: Vec<_> = item.leaves().iter().filter_map(|leaf| leaf.as_scalar()).collect();
        let operation = match self {
            Combine::Basic(op) => op.to_string(),
            Combine::Last => "last".into(),
            Combine::Xor { .. } => format!("|l, r| l ^ r, {}", number(leaves[0], 0)),
            Combine::Affine => format!(
                "|l, r| {{l.$0 * r.$0, l.$1 * r.$0 + r.$1}}, {{{}, {}}}",
                number(leaves[0], 1),
                number(leaves[0], 0)
            ),
            Combine::Argmax => {
                format!("|l, r| if(r.$0 > l.$0, r, l), {{-1000, {}}}", number(leaves[1], 0))
            }
        };
        let commutes = matches!(self, Combine::Xor { commutes: true });
        format!("{}{kind}[{types}, {operation}]", if commutes { "@(commutes: true) " } else { "" })
    }
}

impl Generator {
    pub fn monoid(&self, depth: usize) -> (Type, Combine) {
        let integer = Type::from(self.integer_type());
        match self.between(0..=11) {
            0 => (integer, Combine::Xor { commutes: self.chance(50) }),
            1 => (Type::structure([integer.clone(), integer]), Combine::Affine),
            2 => {
                let fields = [spelter::Scalar::I32, self.scalar_type()];
                (Type::structure(fields.map(Type::from)), Combine::Argmax)
            }
            _ => (self.numbers_type(depth), Combine::Basic(self.pick(MergeOp::ALL))),
        }
    }

    pub fn item_for(&mut self, ty: &Type, op: Combine, depth: usize) -> String {
        let depth = depth.min(2);
        let first = match op {
            Combine::Basic(op) => return self.combinable(ty, op, depth),
            Combine::Last => return self.combinable(ty, MergeOp::Max, depth),
            Combine::Xor { .. } => return self.row_value(ty, depth),
            Combine::Affine => self.combinable(&ty.fields()[0], MergeOp::Mul, depth),
            // The identity must lose to every item.
            Combine::Argmax => format!("{} % 5", self.row_value(&ty.fields()[0], depth)),
        };
        format!("{{{first}, {}}}", self.row_value(&ty.fields()[1], depth))
    }
}
