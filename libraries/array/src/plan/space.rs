//! Loops, and indices in terms of their variables.
//!
//! A loop is known by its level, the loop around it and its extent. So whatever is asked for over
//! the same extents falls into the same loops, and is computed there once.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::ItemId;
use super::domain::Run;
use crate::View;

/// Kernels run from the highest level down to zero. Jobs have the even ones, and the copies that
/// prepare for a job the odd one above it.
pub(super) type Level = u32;

/// A loop, and its variable. It is greater than those around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Symbol(pub u32);

/// Outside all loops.
pub(super) const TOP: Symbol = Symbol(0);

/// What sets a loop apart from others of its extent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Manner {
    Any,
    /// It takes the lanes, though there are loops within it.
    HasLanes,
    /// Asked of a nest whose innermost loop carries totals: the loop around that has the lanes.
    CarriesWithin,
    OneThread,
    /// It has no rows unless this item is true.
    Gated(ItemId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Loop {
    pub level: Level,
    pub parent: Symbol,
    pub extent: usize,
    pub manner: Manner,
}

/// A constant plus multiples of the variables of nested loops, outermost first.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Affine {
    pub constant: isize,
    pub terms: SmallVec<[(Symbol, isize); 2]>,
}

/// One position for each axis.
pub(super) type Index = SmallVec<[Affine; 2]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct IndexId(u32);

impl Affine {
    pub fn of(constant: isize) -> Affine {
        Affine { constant, terms: SmallVec::new() }
    }

    /// The sum of each position times its factor.
    pub fn weighed(index: &[Affine], factors: impl IntoIterator<Item = isize>) -> Affine {
        let mut sum = Affine::default();
        for (position, factor) in index.iter().zip(factors).filter(|&(_, factor)| factor != 0) {
            sum.constant += position.constant * factor;
            for &(symbol, own) in &position.terms {
                match sum.terms.binary_search_by_key(&symbol, |term| term.0) {
                    Ok(at) => sum.terms[at].1 += own * factor,
                    Err(at) => sum.terms.insert(at, (symbol, own * factor)),
                }
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        sum
    }

    pub fn plus(mut self, constant: isize) -> Affine {
        self.constant += constant;
        self
    }

    /// The innermost loop that it depends on.
    pub fn scope(&self) -> Symbol {
        self.terms.last().map_or(TOP, |term| term.0)
    }
}

/// The index in a view's base.
pub(super) fn through(view: &View, index: &[Affine]) -> Index {
    let position = |(base_axis, &start): (usize, &isize)| {
        let steps = (0..index.len()).map(|axis| view.step(axis)[base_axis]);
        Affine::weighed(index, steps).plus(start)
    };
    view.start().iter().enumerate().map(position).collect()
}

pub(super) fn origin(axes: usize) -> Index {
    smallvec![Affine::default(); axes]
}

pub(super) struct Space {
    /// Each loop, and how often its body runs.
    loops: Vec<(Loop, f64)>,
    symbols: FxHashMap<Loop, Symbol>,
    indices: Vec<(Index, Symbol)>,
    index_ids: FxHashMap<Index, IndexId>,
}

impl Space {
    pub fn new() -> Space {
        let top = Loop { level: 0, parent: TOP, extent: 1, manner: Manner::Any };
        let (symbols, index_ids) = Default::default();
        Space { loops: vec![(top, 1.0)], symbols, indices: Vec::new(), index_ids }
    }

    pub fn get(&self, symbol: Symbol) -> &Loop {
        &self.loops[symbol.0 as usize].0
    }

    pub fn repeats(&self, symbol: Symbol) -> f64 {
        self.loops[symbol.0 as usize].1
    }

    /// The loop within `outer` that is or holds `inner`.
    pub fn child_towards(&self, outer: Symbol, mut inner: Symbol) -> Symbol {
        while inner != outer && self.get(inner).parent != outer {
            inner = self.get(inner).parent;
        }
        inner
    }

    fn symbol(&mut self, wanted: Loop) -> Symbol {
        let repeats = self.repeats(wanted.parent) * wanted.extent as f64;
        *self.symbols.entry(wanted).or_insert_with(|| {
            self.loops.push((wanted, repeats));
            Symbol(self.loops.len() as u32 - 1)
        })
    }

    pub fn intern(&mut self, index: Index) -> IndexId {
        *self.index_ids.entry(index).or_insert_with_key(|index| {
            self.indices
                .push((index.clone(), index.iter().map(Affine::scope).max().unwrap_or(TOP)));
            IndexId(self.indices.len() as u32 - 1)
        })
    }

    pub fn index(&self, id: IndexId) -> &Index {
        &self.indices[id.0 as usize].0
    }

    /// The innermost loop that an index depends on.
    pub fn scope(&self, id: IndexId) -> Symbol {
        self.indices[id.0 as usize].1
    }

    /// The least and the greatest value.
    pub fn range(&self, position: &Affine) -> (isize, isize) {
        position.terms.iter().fold((position.constant, position.constant), |(low, high), term| {
            let far = term.1 * (self.get(term.0).extent as isize - 1);
            (low + far.min(0), high + far.max(0))
        })
    }

    /// Indices that together cover `runs` once, in loops within `parent`, each with its innermost
    /// loop. Their other positions are those of `start`.
    pub fn cover(
        &mut self,
        runs: &[Run],
        start: Index,
        (level, parent): (Level, Symbol),
        manner: Manner,
    ) -> Vec<(Index, Symbol)> {
        let mut points = vec![(start, parent)];
        let mut loops = (0..runs.len()).rev().filter(|&depth| !runs[depth].is_unrolled);
        let (has_lanes, outermost) = match manner {
            Manner::HasLanes => (loops.next(), Manner::Any),
            Manner::CarriesWithin => (loops.nth(1), Manner::Any),
            _ => (None, manner),
        };
        for (depth, run) in runs.iter().enumerate() {
            let bounds: SmallVec<[usize; 17]> = match run.is_unrolled {
                true => (0..=run.extent).collect(),
                false => {
                    [0].into_iter().chain(run.cuts.iter().copied()).chain([run.extent]).collect()
                }
            };
            for (index, outer) in std::mem::take(&mut points) {
                let manner = match outer {
                    _ if Some(depth) == has_lanes => Manner::HasLanes,
                    TOP => outermost,
                    _ => Manner::Any,
                };
                for part in bounds.windows(2) {
                    let (mut index, mut scope, extent) = (index.clone(), outer, part[1] - part[0]);
                    index[run.axis] = Affine::of(part[0] as isize);
                    if extent > 1 {
                        scope = self.symbol(Loop { level, parent: outer, extent, manner });
                        index[run.axis].terms.push((scope, 1));
                    }
                    points.push((index, scope));
                }
            }
        }
        points
    }
}
