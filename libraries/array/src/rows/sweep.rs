//! The part of a graph that works row by row: row `i` of each of its nodes needs only one row of
//! some operands, and all of others that are the same for every row.
//!
//! Any axis may be that of the rows. A node that has its value, or that mixes rows, is a leaf.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use spelter::ir::deeper;

use crate::node::{Args, Node, Op};
use crate::{Array, Result, Shape, View, numpy as np};

/// Stencils of many steps would have a node at very many offsets.
const MAX_ENTRIES: usize = 1024;

/// Entries come after their operands.
#[derive(Default)]
pub(super) struct Sweep {
    pub entries: Vec<Entry>,
    places: FxHashMap<(usize, usize, usize), usize>,
}

pub(super) struct Entry {
    pub node: Arc<Node>,
    pub axis: usize,
    /// Its row for the first row of the roots.
    pub offset: usize,
    /// A leaf has none.
    pub operands: SmallVec<[Operand; 3]>,
}

pub(super) enum Operand {
    Rows(usize),
    Fixed(Arc<Node>),
}

/// Along which axis of an argument the rows lie, and how many of them come first; unless it is fixed.
type Flow = Option<(usize, usize)>;

impl Sweep {
    /// Of stored nodes, whose first axes are the rows.
    pub fn of_leaves(nodes: &[&Arc<Node>]) -> Sweep {
        let leaf = |&node: &&Arc<Node>| Entry {
            node: node.clone(),
            axis: 0,
            offset: 0,
            operands: SmallVec::new(),
        };
        Sweep { entries: nodes.iter().map(leaf).collect(), ..Sweep::default() }
    }

    /// The entry of a root, unless the sweep grows too large.
    pub fn add(&mut self, node: &Arc<Node>, axis: usize) -> Option<usize> {
        self.visit(node, axis, 0, 0)
    }

    fn visit(
        &mut self,
        node: &Arc<Node>,
        axis: usize,
        offset: usize,
        depth: usize,
    ) -> Option<usize> {
        let key = (Arc::as_ptr(node).addr(), axis, offset);
        if let Some(&known) = self.places.get(&key) {
            return Some(known);
        }
        if self.entries.len() + depth >= MAX_ENTRIES {
            return None;
        }
        let (args, mut operands) = (node.args().unwrap_or_default(), SmallVec::new());
        for (arg, flow) in args.iter().zip(flows(node, &args, axis).unwrap_or_default()) {
            operands.push(match flow {
                Some((own, skipped)) => {
                    Operand::Rows(deeper(|| self.visit(arg, own, offset + skipped, depth + 1))?)
                }
                None => Operand::Fixed(arg.clone()),
            });
        }
        self.entries.push(Entry { node: node.clone(), axis, offset, operands });
        self.places.insert(key, self.entries.len() - 1);
        Some(self.entries.len() - 1)
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.operands.is_empty())
    }

    pub fn fixed(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.entries.iter().flat_map(|entry| &entry.operands).filter_map(|operand| match operand {
            Operand::Fixed(node) => Some(node),
            Operand::Rows(_) => None,
        })
    }

    /// Each entry anew, with this many rows. `leaf` gives the leaves with as many.
    pub fn rebuilt<'a>(
        &self,
        rows: usize,
        mut leaf: impl FnMut(&Entry) -> Result<Array<'a>>,
    ) -> Result<Vec<Array<'a>>> {
        let mut made: Vec<Array> = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            let operand = |operand: &Operand| match operand {
                Operand::Rows(at) => made[*at].clone(),
                Operand::Fixed(node) => Array::of(node.clone()),
            };
            let args: SmallVec<[Array; 3]> = entry.operands.iter().map(operand).collect();
            let (Entry { node, axis, .. }, shape) = (entry, entry.shape_with(rows));
            made.push(match (&node.op, &args[..]) {
                (_, []) => leaf(entry)?,
                (Op::View(view), [base]) => {
                    base.view(&resized(view, *axis, rows, base.shape()?))?
                }
                (Op::Assign(view), [base, value]) => {
                    let own = axis_along(view, *axis).expect("the rows flow through it");
                    base.assign(&resized(view, own, rows, &shape), value)?
                }
                (Op::Product, [a, b]) => np::matmul(a, b)?,
                (op, args) => {
                    let args = args.iter().map(|arg| arg.node.clone()).collect();
                    Array::of(Node::new(op.clone(), node.dtype, shape, args))
                }
            });
        }
        Ok(made)
    }
}

impl Entry {
    pub fn shape_with(&self, rows: usize) -> Shape {
        let mut shape = self.node.shape.clone();
        shape[self.axis] = rows;
        shape
    }

    /// Whether it is stored, and all its rows are one.
    pub fn is_uniform(&self) -> bool {
        let (extent, raw) = (self.node.shape[self.axis], self.node.value.get());
        raw.is_some_and(|raw| extent == 1 || extent > 1 && raw.strides[self.axis] == 0)
    }
}

/// The same view with `rows` along `axis`, of a base that has just those rows.
fn resized(view: &View, axis: usize, rows: usize, base: &[usize]) -> View {
    let mut shape = Shape::from_slice(view.shape());
    shape[axis] = rows;
    let start = view.start().iter().zip(view.step(axis));
    let start: Vec<isize> =
        start.map(|(&start, &step)| if step == 0 { start } else { 0 }).collect();
    let steps = (0..shape.len()).flat_map(|axis| view.step(axis).iter().copied());
    View::affine(base, &shape, &start, steps)
}

/// The axis of the view that alone runs along this one of its base, a row at a time.
fn axis_along(view: &View, base_axis: usize) -> Option<usize> {
    let mut moving = (0..view.shape().len()).filter(|&axis| view.step(axis)[base_axis] != 0);
    let axis = moving.next().filter(|_| moving.next().is_none())?;
    let is_unit = |(other, &step): (usize, &isize)| step == isize::from(other == base_axis);
    view.step(axis).iter().enumerate().all(is_unit).then_some(axis)
}

/// How the rows of `shape` along `axis` lie in an operand that is broadcast to it.
fn broadcast(shape: &[usize], axis: usize, operand: &Node) -> Flow {
    let own = (axis + operand.shape.len()).checked_sub(shape.len())?;
    (operand.shape[own] == shape[axis]).then_some((own, 0))
}

/// There are none if the node mixes rows.
fn flows(node: &Node, args: &Args, axis: usize) -> Option<SmallVec<[Flow; 3]>> {
    let (shape, same) = (&node.shape[..], Some((axis, 0)));
    let first = args.first()?;
    Some(match node.op {
        Op::Map(_) | Op::Field(_) | Op::Copy(_) => {
            args.iter().map(|arg| broadcast(shape, axis, arg)).collect()
        }
        Op::Call(_, whole) => (args.iter().enumerate())
            .map(|(at, arg)| broadcast(shape, axis, arg).filter(|_| whole >> at & 1 == 0))
            .collect(),
        Op::View(ref view) => match view.step(axis).iter().position(|&step| step != 0) {
            Some(base) if axis_along(view, base) == Some(axis) => {
                smallvec![Some((base, view.start()[base] as usize))]
            }
            Some(_) => return None,
            None => smallvec![None],
        },
        Op::Reshape => {
            let before = |shape: &[usize], axis: usize| shape[..axis].iter().product::<usize>();
            let is_it = |&own: &usize| {
                first.shape[own] == shape[axis] && before(&first.shape, own) == before(shape, axis)
            };
            smallvec![Some(((0..first.shape.len()).find(is_it)?, 0))]
        }
        Op::Assign(ref view) => {
            let own = axis_along(view, axis).filter(|&own| view.shape()[own] == shape[axis])?;
            smallvec![same, broadcast(view.shape(), own, &args[1])]
        }
        Op::Concatenate(along) | Op::Running(_, along) if along != axis => {
            smallvec![same; args.len()]
        }
        Op::Fold { axes, keeps_axes, .. } if args.len() == 1 => {
            let is_kept = |own: &usize| axes >> own & 1 == 0;
            let own = match keeps_axes {
                true => Some(axis).filter(is_kept),
                false => (0..first.shape.len()).filter(is_kept).nth(axis),
            };
            smallvec![Some((own?, 0))]
        }
        Op::Product if shape.len() == 2 && axis == 0 => smallvec![same, None],
        Op::Product if shape.len() == 2 => smallvec![None, same],
        Op::Take => smallvec![None, same],
        _ => return None,
    })
}
