//! The passes that one body makes: its inner loops, in an order that their folds allow.
//!
//! Folds over one loop that do not wait for each other share a pass, and stores go in the last.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Expr, ExprId, Kernel, LoopId};

/// What a row computes in two passes is kept from the first, if it costs at least this.
const WORTH_KEEPING: u32 = 20;

pub(super) type Scope = Option<LoopId>;

/// One run through an inner loop.
#[derive(Default)]
pub(super) struct Pass {
    pub over: LoopId,
    pub folds: Vec<ExprId>,
    /// Those in this loop or within it.
    pub sinks: Vec<usize>,
    /// What it leaves in a vector for later passes, and what it takes from earlier ones.
    pub keeps: Vec<ExprId>,
    pub takes: Vec<ExprId>,
    /// What it needs from outside.
    pub inputs: Vec<ExprId>,
    /// The running totals that it carries.
    pub totals: Vec<ExprId>,
    pub has_inner_loops: bool,
}

pub(super) struct Nest<'k> {
    pub kernel: &'k Kernel,
    /// The innermost loop that each expression varies in.
    pub scopes: Vec<Scope>,
    /// Whether a row has memory to keep vectors in. A GPU's threads have none.
    may_keep: bool,
}

impl<'k> Nest<'k> {
    pub fn new(kernel: &'k Kernel, may_keep: bool) -> Nest<'k> {
        let mut scopes: Vec<Scope> = Vec::with_capacity(kernel.exprs.len());
        for expr in &kernel.exprs {
            // A loop's number is greater than those of the loops around it.
            scopes.push(match expr {
                Expr::Position(linear) | Expr::Load(_, linear) => {
                    linear.terms.last().map(|term| term.0)
                }
                Expr::Fold(_, over, _) => kernel.loops[*over as usize].parent,
                Expr::Running(_, over, _) => Some(*over),
                _ => expr.operands().iter().filter_map(|&operand| scopes[operand as usize]).max(),
            });
        }
        Nest { kernel, scopes, may_keep }
    }

    pub fn expr(&self, id: ExprId) -> &'k Expr {
        &self.kernel.exprs[id as usize]
    }

    /// Whether an expression is in `scope` or within it.
    fn is_within(&self, id: ExprId, scope: Scope) -> bool {
        let own = self.scopes[id as usize];
        own == scope || self.kernel.child_towards(scope, own).is_some()
    }

    /// All that `roots` need in `scope` and within it, in order; and what that reads from outside.
    /// The search does not go past what `is_known`.
    fn reach(
        &self,
        scope: Scope,
        roots: impl Iterator<Item = ExprId>,
        is_known: impl Fn(ExprId) -> bool,
    ) -> (Vec<ExprId>, Vec<ExprId>) {
        let (mut seen, mut inside, mut outside) = (FxHashSet::default(), Vec::new(), Vec::new());
        let mut pending: Vec<ExprId> = roots.collect();
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            if self.is_within(id, scope) && !is_known(id) {
                inside.push(id);
                pending.extend(self.expr(id).operands());
            } else {
                outside.push(id);
            }
        }
        inside.sort_unstable();
        outside.sort_unstable();
        (inside, outside)
    }

    fn roots(&self, pass: &Pass) -> impl Iterator<Item = ExprId> {
        let folded = pass.folds.iter().flat_map(|&fold| self.expr(fold).operands()).copied();
        folded.chain(pass.sinks.iter().flat_map(|&sink| self.kernel.sinks[sink].operands()))
    }

    /// The passes that the body of `outer` makes, given what it takes from an earlier pass.
    pub fn passes(&self, scope: Scope, outer: &Pass) -> Vec<Pass> {
        let (inside, _) = self.reach(scope, self.roots(outer), |id| outer.takes.contains(&id));
        // How many passes, one after another, each expression waits for.
        let (mut ranks, mut passes) =
            (FxHashMap::default(), BTreeMap::<(u32, LoopId), Pass>::new());
        let rank_of = |ranks: &FxHashMap<ExprId, u32>, id| ranks.get(&id).copied().unwrap_or(0);
        for &id in &inside {
            let mut rank =
                self.expr(id).operands().iter().map(|&it| rank_of(&ranks, it)).max().unwrap_or(0);
            if let (&Expr::Fold(_, over, _), true) =
                (self.expr(id), self.scopes[id as usize] == scope)
            {
                passes.entry((rank, over)).or_default().folds.push(id);
                rank += 1;
            }
            ranks.insert(id, rank);
        }
        let mut stores = BTreeMap::<LoopId, (u32, Vec<usize>)>::new();
        for &sink in &outer.sinks {
            if let Some(over) = self.kernel.child_towards(scope, self.kernel.sinks[sink].scope) {
                let (rank, sinks) = stores.entry(over).or_default();
                *rank = self.kernel.sinks[sink]
                    .operands()
                    .map(|it| rank_of(&ranks, it))
                    .fold(*rank, u32::max);
                sinks.push(sink);
            }
        }
        for (over, (rank, sinks)) in stores {
            let last =
                passes.keys().filter(|key| key.1 == over).map(|key| key.0).fold(rank, u32::max);
            passes.entry((last, over)).or_default().sinks = sinks;
        }
        let mut passes: Vec<Pass> =
            passes.into_iter().map(|((_, over), pass)| Pass { over, ..pass }).collect();
        self.complete(scope, &mut passes);
        passes
    }

    fn complete(&self, scope: Scope, passes: &mut [Pass]) {
        // What earlier passes compute: the first that does, and what it costs them.
        let mut computed = FxHashMap::<ExprId, (usize, u32)>::default();
        for at in 0..passes.len() {
            let over = Some(passes[at].over);
            // A row's vector is short, and stays in cache. The planner has seen to whole arrays.
            let is_kept = |id| {
                scope.is_some()
                    && self.may_keep
                    && self.scopes[id as usize] == over
                    && matches!(
                        self.expr(id),
                        Expr::Map(..) | Expr::Field(..) | Expr::Take(_) | Expr::Running(..)
                    )
                    && computed.get(&id).is_some_and(|&(_, cost)| cost >= WORTH_KEEPING)
            };
            let (inside, outside) = self.reach(over, self.roots(&passes[at]), is_kept);
            let (takes, inputs): (Vec<_>, Vec<_>) =
                outside.into_iter().partition(|&id| is_kept(id));
            for &id in &takes {
                let keeps = &mut passes[computed[&id].0].keeps;
                keeps.extend((!keeps.contains(&id)).then_some(id));
            }
            let pass = &mut passes[at];
            (pass.takes, pass.inputs) = (takes, inputs);
            pass.has_inner_loops =
                pass.sinks.iter().any(|&sink| self.kernel.sinks[sink].scope != over);
            let mut costs = FxHashMap::<ExprId, u32>::default();
            for id in inside {
                let own = match self.expr(id) {
                    Expr::Map(map, _) => map.cost(),
                    Expr::Fold(..) | Expr::Call(..) | Expr::Take(_) => WORTH_KEEPING,
                    _ => 1,
                };
                let operands = self.expr(id).operands().iter().filter_map(|it| costs.get(it));
                let cost = operands.fold(own, |cost, &more| cost.saturating_add(more));
                costs.insert(id, cost);
                pass.has_inner_loops |= matches!(self.expr(id), Expr::Fold(..));
                if self.scopes[id as usize] == over {
                    pass.totals.extend(matches!(self.expr(id), Expr::Running(..)).then_some(id));
                    computed.entry(id).or_insert((at, cost));
                }
            }
        }
    }
}
