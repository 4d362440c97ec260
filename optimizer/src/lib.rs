//! The loop optimizer, and the choice of a schedule.
//!
//! Every pass copies the function through a `Rewriter`, which drops dead code and folds, shares
//! and hoists what it can on the way. A pass may drop a fault whose value is unused, but not an
//! `assert`, and it never adds one.

#![forbid(unsafe_code)]

mod blocks;
mod compaction;
mod facts;
mod folding;
mod fusion;
mod hoisting;
mod legalize;
mod manner;
mod parallel;
mod predication;
mod rewriter;
mod schedule;
mod settling;
mod sizes;
mod streams;

use spelter_ir::{CompileError, Function, verify};

pub use legalize::legalize;
pub use schedule::{Machine, schedule};

type Built<T = spelter_ir::Value> = Result<T, CompileError>;
/// Gives `None` if it found nothing to do.
type Pass = fn(&Function) -> Built<Option<Function>>;

/// One pass opens the way for another, so they go round until none applies or this many times.
const MAX_ROUNDS: usize = 8;

/// Optimizes a function that is verified and [legal](legalize).
pub fn optimize(f: &Function) -> Function {
    optimize_for(f, false)
}

/// As [`optimize`], and then with the loops reshaped for the threads and lanes of a processor, unless
/// some are to run on a GPU.
pub fn prepare(f: &Function, machine: Machine) -> Function {
    match machine.gpu || f.asks_for_gpu() {
        true => optimize_for(f, true),
        false => parallel::parallelize(optimize(f), machine),
    }
}

fn optimize_for(f: &Function, gpu: bool) -> Function {
    let mut f = run("simplification", rewriter::simplify, f).unwrap_or_else(|| f.clone());
    // What is written in place may also be read by another name, so loops have to keep their order.
    let keeps_order = f.writes_in_place() || f.is_cut_by_hand();
    for round in 0..MAX_ROUNDS {
        let passes: [(&str, Pass); 6] = [
            ("predication", predication::predicate),
            ("hoisting", hoisting::hoist_loops),
            ("sizes", sizes::infer_lengths),
            // Again and again, it would copy ever longer chains.
            ("recomputation", if round == 0 { fusion::recompute } else { |_| Ok(None) }),
            ("fusion", fusion::fuse),
            ("nested fusion", fusion::fuse_nested),
        ];
        let mut changed = false;
        for &(name, pass) in if keeps_order { &passes[..2] } else { &passes } {
            if let Some(next) = run(name, pass, &f) {
                (f, changed) = (next, true);
            }
        }
        if !changed {
            break;
        }
    }
    if !keeps_order && !gpu {
        f = run("compaction", compaction::compact, &f).unwrap_or(f);
    }
    run("settling", settling::stop_when_settled, &f).unwrap_or(f)
}

/// A pass that would take the function past a limit of size or nesting is left out.
fn run(
    name: &str,
    pass: impl Fn(&Function) -> Built<Option<Function>>,
    f: &Function,
) -> Option<Function> {
    let outcome = pass(f).and_then(|next| next.map(without_dead_code).transpose());
    if cfg!(debug_assertions) {
        match &outcome {
            Ok(Some(next)) => {
                verify(next).unwrap_or_else(|why| panic!("`{name}` left invalid IR: {why}\n{f}"))
            }
            Ok(None) => {}
            Err(why) => assert!(why.message.contains("at most"), "`{name}` failed: {why}\n{f}"),
        }
    }
    outcome.ok().flatten()
}

/// Folding can leave nodes unread, and no pass should have to look past them.
fn without_dead_code(mut f: Function) -> Built<Function> {
    loop {
        let (live, mut is_clean) = (facts::Liveness::of(&f), true);
        f.walk(f.body(), &mut |value| is_clean &= live.is_live(value));
        if is_clean {
            return Ok(f);
        }
        f = rewriter::simplify(&f)?.expect("it always applies");
    }
}
