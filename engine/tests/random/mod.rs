//! Random programs, run every way and compared with the interpreter.
//!
//! `SPELTER_SEEDS=5000..9000` picks other seeds than the usual ones.

mod generator;
mod generator_builders;
mod generator_collections;
mod generator_data;
mod generator_monoids;
mod generator_scalars;
mod generator_vectors;

use std::ops::Range;

use spelter::ir::interpret;

use crate::answers::{same, show_all, show_outcome};
use crate::ways::{parse, run_every_way};
use generator::{Case, generate};

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SPELTER_SEEDS") else { return 0..400 };
    let (start, end) = range.split_once("..").expect("SPELTER_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_way_agrees_with_the_interpreter() {
    let mut faults = 0;
    for seed in seeds() {
        let Case { source, args } = generate(seed);
        let outcomes = run_every_way(&source, &args);
        let Ok(expected) = &outcomes[0].1 else {
            // Optimization may drop any fault but an `assert`, and any way may report another.
            let is_kept = outcomes[0].1.as_ref().is_err_and(|fault| fault.contains("assert"));
            for (way, outcome) in
                outcomes.iter().filter(|(way, _)| is_kept || way.contains("unoptimized"))
            {
                assert!(outcome.is_err(), "seed {seed}:\n{source}\n{way} does not fault");
            }
            faults += 1;
            continue;
        };
        for (way, outcome) in &outcomes[1..] {
            assert!(
                outcome.as_ref().is_ok_and(|value| same(value, expected)),
                "seed {seed}:\n{source}\n# run: {} => {}\n{way} gave {}",
                show_all(&args),
                show_outcome(&outcomes[0].1),
                show_outcome(outcome),
            );
        }
    }
    let cases = seeds().count();
    println!("{faults} of {cases} cases fault");
    assert!(cases < 400 || (cases / 100..cases / 10).contains(&faults));
}

#[test]
fn printing_keeps_values_and_faults() {
    for seed in seeds() {
        let Case { source, args } = generate(seed);
        let function = parse(&source);
        let printed = function.to_string();
        let agree = match [function, parse(&printed)].map(|it| interpret(&it, &args)) {
            [Ok(before), Ok(after)] => same(&before, &after),
            [Err(before), Err(after)] => before.kind == after.kind,
            _ => false,
        };
        assert!(agree, "seed {seed}:\n{source}\nprinted as\n{printed}");
    }
}
