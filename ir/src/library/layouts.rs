//! Reads from a control vector's formula how it groups rows. Writes no nodes.

use super::origins::{Formula, Origin, Term};
use crate::{BinaryOp, Builder, Op, Value};

/// How a formula groups the rows `i`. The sizes are `i64` values, of either sign.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// `i / size`
    Batches { size: Value },
    /// `i % lanes`
    Lanes { lanes: Value },
    /// `i / size * lanes + i % lanes`
    LanesInBatches { size: Value, lanes: i64 },
    /// `i / size % hands`: whole batches, dealt round.
    Dealt { size: i64, hands: i64 },
}

/// The runs of some values, as a layout over a vector that has not been moved.
pub(super) struct Direct {
    pub source: Value,
    /// The length of the control vector.
    pub rows: Value,
    pub layout: Layout,
    /// Whether groups come in the order of their ids, rather than of their rows.
    pub sorted: bool,
}

/// With at most this many lanes, the ids of lanes within batches cannot overflow.
const MAX_LANES: i64 = 1 << 12;

impl Builder {
    pub(super) fn direct(&self, values: Value, ids: Value) -> Option<Direct> {
        let origins = &self.origins;
        if let Some(Formula { rows, term, .. }) = origins.formula(ids) {
            // Only batches are runs before they are partitioned.
            let layout = self.layout(term).filter(|it| matches!(it, Layout::Batches { .. }))?;
            let source = origins.original(values);
            return Some(Direct { source, rows: *rows, layout, sorted: false });
        }
        let scattered = |vector| match origins.of(vector)? {
            &Origin::Scatter { source, positions } => {
                Some([source, positions].map(|it| origins.original(it)))
            }
            _ => None,
        };
        let ([source, positions], [ids, by]) = (scattered(values)?, scattered(ids)?);
        let &Origin::Partition { ids: keys, .. } = origins.of(positions)? else { return None };
        let Formula { rows, term, .. } = origins.formula(ids)?;
        let layout =
            self.layout(term).filter(|_| by == positions && origins.original(keys) == ids)?;
        Some(Direct { source, rows: *rows, layout, sorted: true })
    }

    /// The value of a literal that is above zero.
    pub(super) fn positive(&self, value: Value) -> Option<i64> {
        self.function().literal(value).map(|it| it.as_integer() as i64).filter(|&it| it > 0)
    }

    fn layout(&self, term: &Term) -> Option<Layout> {
        if let Some(size) = of_position(term, BinaryOp::Div) {
            return Some(Layout::Batches { size });
        }
        if let Some(lanes) = of_position(term, BinaryOp::Rem) {
            return Some(Layout::Lanes { lanes });
        }
        if let Some([batch, &Term::Scalar(hands)]) = operands(term, BinaryOp::Rem) {
            let size = self.positive(of_position(batch, BinaryOp::Div)?)?;
            let hands = self.positive(hands)?;
            return size.checked_mul(hands).map(|_| Layout::Dealt { size, hands });
        }
        either_way(operands(term, BinaryOp::Add)?, |batch, lane| {
            let lanes = self.positive(of_position(lane, BinaryOp::Rem)?)?;
            let size = either_way(operands(batch, BinaryOp::Mul)?, |batch, factor| match factor {
                &Term::Scalar(factor) if self.positive(factor) == Some(lanes) => {
                    of_position(batch, BinaryOp::Div)
                }
                _ => None,
            })?;
            (lanes <= MAX_LANES).then_some(Layout::LanesInBatches { size, lanes })
        })
    }
}

fn operands(term: &Term, op: BinaryOp) -> Option<[&Term; 2]> {
    match term {
        Term::Apply(applied, terms) if *applied == Op::Binary(op) => Some([&terms[0], &terms[1]]),
        _ => None,
    }
}

/// The `x` of `i op x`.
fn of_position(term: &Term, op: BinaryOp) -> Option<Value> {
    if let [Term::Position, &Term::Scalar(x)] = operands(term, op)? { Some(x) } else { None }
}

fn either_way<T>([a, b]: [&Term; 2], test: impl Fn(&Term, &Term) -> Option<T>) -> Option<T> {
    test(a, b).or_else(|| test(b, a))
}
