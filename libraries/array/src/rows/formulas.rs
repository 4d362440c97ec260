//! A sweep over one supplier's rows as formulas on one row: each element of a row has its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use spelter::ir::BinaryOp;
use spelter::{Fragment, Literal, Scalar};

use super::sweep::{Entry, Operand, Sweep};
use super::{Content, Formula, Part, Request, Supplier};
use crate::columns::{field_fragment, map_fragment};
use crate::node::{Map, Node, Op};
use crate::{Array, Fold, Result, Shape, View, evaluate};

/// The most formulas that one sweep becomes, and how deep they may nest.
const MAX_FORMULAS: usize = 8192;
const MAX_DEPTH: usize = 1000;

/// A sweep that one supplier can run.
pub(super) struct Pushed {
    pub sweep: Sweep,
    pub roots: SmallVec<[usize; 2]>,
    pub supplier: Arc<dyn Supplier>,
    pub part: Part,
}

impl Sweep {
    /// Whether it has formulas, and few enough.
    pub fn has_formulas(&self) -> bool {
        let (mut count, mut depths) = (0usize, Vec::<usize>::new());
        for entry in &self.entries {
            let operand = |at: usize| match &entry.operands[at] {
                Operand::Rows(at) => self.entries[*at].shape_with(1),
                Operand::Fixed(node) => node.shape.clone(),
            };
            let cells = entry.shape_with(1).iter().fold(1usize, |all, &it| all.saturating_mul(it));
            let terms = match entry.node.op {
                _ if entry.operands.is_empty() => {
                    usize::from(entry.is_uniform() || entry.node.as_supplied().is_some())
                }
                Op::Call(_, 1..) | Op::Take => 0,
                Op::Fold { .. } => operand(0).iter().product::<usize>() / cells.max(1),
                Op::Product => operand(0)[1],
                _ => 1,
            };
            let own = match entry.node.op {
                _ if entry.operands.is_empty() => 1,
                Op::Fold { fold: Fold::ArgMin | Fold::ArgMax, .. } => 5 * terms,
                Op::Running(_, along) => entry.node.shape[along],
                _ => 2 + terms.max(1).ilog2() as usize,
            };
            let beneath = entry.operands.iter().filter_map(|operand| match operand {
                Operand::Rows(at) => Some(depths[*at]),
                Operand::Fixed(_) => None,
            });
            let depth = beneath.max().unwrap_or(0) + own;
            let is_rearranged = matches!(entry.node.op, Op::View(_) | Op::Reshape | Op::Copy(_));
            let formulas = cells.saturating_mul(terms);
            count = count.saturating_add(if is_rearranged { 0 } else { formulas });
            if formulas == 0 || count.max(cells) > MAX_FORMULAS || depth > MAX_DEPTH {
                return false;
            }
            depths.push(depth);
        }
        true
    }
}

impl Pushed {
    /// Each root has as many rows as the others, along its axis.
    pub fn new(roots: &[(&Arc<Node>, usize)]) -> Option<Pushed> {
        let (mut sweep, rows) = (Sweep::default(), roots[0].0.shape[roots[0].1]);
        let roots =
            roots.iter().map(|&(node, axis)| sweep.add(node, axis)).collect::<Option<_>>()?;
        let supplied = || sweep.leaves().filter_map(|it| Some((it, it.node.as_supplied()?)));
        let (first, supplier) = supplied().next().map(|(it, own)| (it, own.supplier.clone()))?;
        let is_aligned = supplied().all(|(entry, own)| {
            (entry.offset, &entry.node.shape) == (first.offset, &first.node.shape)
                && supplier.is(&*own.supplier)
        });
        let part = match first.node.shape[0] {
            all if all == rows => Part::All,
            super::OPEN => return None,
            _ => Part::Range(first.offset..first.offset + rows),
        };
        (is_aligned && sweep.has_formulas()).then_some(Pushed { sweep, roots, supplier, part })
    }

    pub fn root(&self) -> &Entry {
        &self.sweep.entries[self.roots[0]]
    }
}

/// Evaluates those of these nodes that are no numbers.
pub(super) fn evaluate_nodes<'n>(nodes: impl Iterator<Item = &'n Arc<Node>>) -> Result<()> {
    let unknown = nodes.filter(|node| node.value.get().is_none() && !node.is_immediate());
    let unknown: Vec<Array> = unknown.map(|node| Array::of(node.clone())).collect();
    evaluate(&unknown.iter().collect::<Vec<_>>())
}

/// The step for each element of one row, in C order.
pub(super) struct Grid {
    shape: Shape,
    pub cells: Vec<usize>,
}

/// Makes a request, in which equal formulas are one step.
#[derive(Default)]
pub(super) struct Writer {
    pub request: Request,
    types: Vec<Scalar>,
    calls: FxHashMap<(Fragment, SmallVec<[usize; 3]>), usize>,
    /// By the node's address, and the element's index.
    leaves: FxHashMap<(usize, Shape), usize>,
}

impl Writer {
    /// The grid of each root. The fixed operands have been evaluated.
    pub fn grids(&mut self, pushed: &Pushed) -> Result<SmallVec<[Grid; 2]>> {
        let (entries, mut grids) = (&pushed.sweep.entries, Vec::<Grid>::new());
        for entry in entries {
            let reader = Reader { entries, grids: &grids, entry };
            let shape = entry.shape_with(1);
            let cells = match entry.node.op {
                // What would be its cells are made by its fields.
                ref op if op.gives_struct() => Vec::new(),
                Op::Reshape | Op::Copy(_) if !entry.operands.is_empty() => {
                    reader.grid(0).cells.clone()
                }
                Op::Fold { fold, axes, .. } if !entry.operands.is_empty() => {
                    self.folded(reader.grid(0), fold, axes)?
                }
                Op::Assign(ref view) if !entry.operands.is_empty() => self.assigned(&reader, view),
                _ => {
                    indices(&shape).map(|index| self.cell(&reader, index)).collect::<Result<_>>()?
                }
            };
            grids.push(Grid { shape, cells });
        }
        let copy = |&root: &usize| Grid {
            shape: grids[root].shape.clone(),
            cells: grids[root].cells.clone(),
        };
        Ok(pushed.roots.iter().map(copy).collect())
    }

    pub fn output(&mut self, steps: &[usize]) {
        self.request.outputs.extend(steps.iter().map(|&step| (step, self.types[step])));
    }

    fn push(&mut self, formula: Formula, scalar: Scalar) -> usize {
        self.request.steps.push(formula);
        self.types.push(scalar);
        self.types.len() - 1
    }

    fn number(&mut self, number: Literal) -> usize {
        self.push(Formula::Number(number), number.scalar())
    }

    /// An element of an evaluated node, or the column that a supplied one is.
    pub fn leaf(&mut self, node: &Arc<Node>, index: Shape) -> usize {
        let key = (Arc::as_ptr(node).addr(), index);
        if let Some(&known) = self.leaves.get(&key) {
            return known;
        }
        // Another thread may have fetched a column since the sweep was made.
        let formula = match &node.op {
            Op::Supplied(supplied) if key.1.is_empty() => match &supplied.content {
                Content::Column(token) => Formula::Column(token.clone()),
                Content::Ones(_) => Formula::Number(1i64.into()),
            },
            _ => {
                Formula::Number(Array::of(node.clone()).get(&key.1).expect("it has been evaluated"))
            }
        };
        let step = self.push(formula, node.dtype.scalar());
        *self.leaves.entry(key).or_insert(step)
    }

    fn call(&mut self, fragment: Fragment, args: SmallVec<[usize; 3]>) -> usize {
        let key = (fragment, args);
        if let Some(&known) = self.calls.get(&key) {
            return known;
        }
        let scalar = key.0.result_type().as_scalar().expect("it gives a scalar");
        let step = self.push(Formula::Call(key.0.clone(), key.1.clone()), scalar);
        *self.calls.entry(key).or_insert(step)
    }

    fn map(&mut self, map: Map, args: &[usize]) -> Result<usize> {
        let mut args = SmallVec::from_slice(args);
        // So half of `x.T @ x` is the other half.
        if matches!(map, Map::Term | Map::Binary(BinaryOp::Mul)) {
            args.sort_unstable();
        }
        let fragment = map_fragment(map, args.iter().map(|&arg| self.types[arg]).collect())?;
        Ok(self.call(fragment, args))
    }

    fn binary(&mut self, op: BinaryOp, a: usize, b: usize) -> Result<usize> {
        self.map(Map::Binary(op), &[a, b])
    }

    fn combined(&mut self, op: BinaryOp, steps: &[usize]) -> Result<usize> {
        let (first, second) = steps.split_at(steps.len() / 2);
        if first.is_empty() {
            return Ok(second[0]);
        }
        let (first, second) = (self.combined(op, first)?, self.combined(op, second)?);
        self.binary(op, first, second)
    }

    /// The position of the first NaN, or else of the first step that no other `beats`.
    fn position(&mut self, beats: BinaryOp, steps: &[usize]) -> Result<usize> {
        let (mut best, mut position) = (steps[0], self.number(0i64.into()));
        for (&step, at) in steps[1..].iter().zip(1i64..) {
            let mut wins = self.binary(beats, step, best)?;
            if self.types[step].is_float() {
                let is_nan = self.binary(BinaryOp::Ne, step, step)?;
                let follows_number = self.binary(BinaryOp::Eq, best, best)?;
                let is_first_nan = self.binary(BinaryOp::And, is_nan, follows_number)?;
                wins = self.binary(BinaryOp::Or, wins, is_first_nan)?;
            }
            let at = self.number(at.into());
            best = self.map(Map::Select, &[wins, step, best])?;
            position = self.map(Map::Select, &[wins, at, position])?;
        }
        Ok(position)
    }

    /// The cells that are left when a row is folded along the axes whose bits are set.
    pub fn folded(&mut self, grid: &Grid, fold: Fold, axes: u64) -> Result<Vec<usize>> {
        let kept =
            |(axis, &extent): (usize, &usize)| if axes >> axis & 1 == 1 { 1 } else { extent };
        let shape: Shape = grid.shape.iter().enumerate().map(kept).collect();
        let mut groups = vec![Vec::new(); shape.iter().product()];
        for (index, &cell) in indices(&grid.shape).zip(&grid.cells) {
            groups[position(&shape, &index)].push(cell);
        }
        let total = |steps: &Vec<usize>| match fold {
            Fold::Merge(op) => self.combined(op.binary(), steps),
            Fold::ArgMin => self.position(BinaryOp::Lt, steps),
            Fold::ArgMax => self.position(BinaryOp::Gt, steps),
        };
        groups.iter().map(total).collect()
    }

    fn assigned(&mut self, reader: &Reader, view: &View) -> Vec<usize> {
        let (base, rows) = (reader.grid(0), reader.entry.axis);
        let extent =
            |(axis, &own): (usize, &usize)| if view.step(axis)[rows] == 0 { own } else { 1 };
        let (shape, mut cells): (Shape, _) =
            (view.shape().iter().enumerate().map(extent).collect(), base.cells.clone());
        for index in indices(&shape) {
            cells[position(&base.shape, &viewed(view, &index))] = self.read(reader, 1, &index);
        }
        cells
    }

    /// The element of an operand that is broadcast to this index.
    fn read(&mut self, reader: &Reader, operand: usize, index: &[usize]) -> usize {
        match &reader.entry.operands[operand] {
            Operand::Rows(at) => reader.grids[*at].cells[position(&reader.grids[*at].shape, index)],
            Operand::Fixed(node) => self.leaf(node, within(&node.shape, index).collect()),
        }
    }

    fn operands(&mut self, reader: &Reader, index: &[usize]) -> SmallVec<[usize; 3]> {
        (0..reader.entry.operands.len()).map(|at| self.read(reader, at, index)).collect()
    }

    fn cell(&mut self, reader: &Reader, mut index: Shape) -> Result<usize> {
        let Entry { node, operands, .. } = reader.entry;
        Ok(match &node.op {
            Op::Supplied(_) => self.leaf(node, Shape::new()),
            _ if operands.is_empty() => self.leaf(node, index),
            &Op::Map(map) => {
                let args = self.operands(reader, &index);
                self.map(map, &args)?
            }
            Op::Call(fragment, _) => {
                let args = self.operands(reader, &index);
                self.call(fragment.clone(), args)
            }
            &Op::Field(field) => match operands[0] {
                Operand::Rows(at) if let Op::Call(fragment, _) = &reader.entries[at].node.op => {
                    let args =
                        self.operands(&Reader { entry: &reader.entries[at], ..*reader }, &index);
                    self.call(field_fragment(fragment, field)?, args)
                }
                _ => unreachable!("a field is of a call with its shape"),
            },
            Op::View(view) => self.read(reader, 0, &viewed(view, &index)),
            &Op::Concatenate(along) => {
                let mut piece = 0;
                while let Some(rest) = index[along].checked_sub(reader.grid(piece).shape[along]) {
                    (index[along], piece) = (rest, piece + 1);
                }
                self.read(reader, piece, &index)
            }
            &Op::Running(op, along) => {
                let last = std::mem::take(&mut index[along]);
                let first = self.read(reader, 0, &index);
                (1..=last).try_fold(first, |total, at| {
                    index[along] = at;
                    let next = self.read(reader, 0, &index);
                    self.binary(op.binary(), total, next)
                })?
            }
            Op::Product => {
                let length = match &operands[0] {
                    Operand::Rows(_) => reader.grid(0).shape[1],
                    Operand::Fixed(node) => node.shape[1],
                };
                let term = |at: usize| {
                    let factors = [
                        self.read(reader, 0, &[index[0], at]),
                        self.read(reader, 1, &[at, index[1]]),
                    ];
                    self.map(Map::Term, &factors)
                };
                let terms = (0..length).map(term).collect::<Result<Vec<_>>>()?;
                self.combined(BinaryOp::Add, &terms)?
            }
            op => unreachable!("`{}` has no formulas", op.name()),
        })
    }
}

/// One entry, and the grids of those before it.
#[derive(Clone, Copy)]
struct Reader<'s> {
    entries: &'s [Entry],
    grids: &'s [Grid],
    entry: &'s Entry,
}

impl Reader<'_> {
    fn grid(&self, operand: usize) -> &Grid {
        match self.entry.operands[operand] {
            Operand::Rows(at) => &self.grids[at],
            Operand::Fixed(_) => unreachable!("the rows flow through this operand"),
        }
    }
}

/// In C order.
fn indices(shape: &[usize]) -> impl Iterator<Item = Shape> {
    (0..shape.iter().product()).map(move |mut position: usize| {
        let mut index: Shape = smallvec![0; shape.len()];
        for (at, extent) in index.iter_mut().zip(shape).rev() {
            (*at, position) = (position % extent, position / extent);
        }
        index
    })
}

/// The index of the element that is broadcast to `index`.
fn within(shape: &[usize], index: &[usize]) -> impl Iterator<Item = usize> {
    let own = index[index.len() - shape.len()..].iter().zip(shape);
    own.map(|(&at, &extent)| if extent == 1 { 0 } else { at })
}

/// Its place in C order.
fn position(shape: &[usize], index: &[usize]) -> usize {
    within(shape, index).zip(shape).fold(0, |position, (at, extent)| position * extent + at)
}

/// The index in a view's base.
fn viewed(view: &View, index: &[usize]) -> Shape {
    let moved = |base: usize| {
        index.iter().enumerate().map(move |(axis, &at)| view.step(axis)[base] * at as isize)
    };
    (view.start().iter().enumerate())
        .map(|(base, start)| (start + moved(base).sum::<isize>()) as usize)
        .collect()
}
