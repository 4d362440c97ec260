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
use spelter::{DeviceError, DeviceEvent, Error};

use crate::answers::{same, show_all, show_outcome};
use crate::gpu;
use crate::ways::{parse, run_every_way};
use generator::{Case, generate};

fn seeds(usual: u64) -> Range<u64> {
    let Ok(range) = std::env::var("SPELTER_SEEDS") else { return 0..usual };
    let (start, end) = range.split_once("..").expect("SPELTER_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_way_agrees_with_the_interpreter() {
    let mut faults = 0;
    for seed in seeds(400) {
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
    let cases = seeds(400).count();
    println!("{faults} of {cases} cases fault");
    assert!(cases < 400 || (cases / 100..cases / 10).contains(&faults));
}

/// A program that strict mode refuses is run again, with its other loops on the device.
#[test]
fn a_gpu_agrees_with_the_interpreter() {
    needs_gpu!();
    let (mut wholly_there, mut launches) = (0, 0);
    for seed in seeds(40) {
        let Case { source, args } = generate(seed);
        let (expected, mut settings) = (interpret(&parse(&source), &args), gpu::strict());
        (settings.optimize, settings.grain) = (seed % 4 != 0, (seed % 3 == 0).then_some(5));
        let (mut outcome, mut events) = gpu::run(&source, &args, &settings);
        if let Err(Error::Device { error: DeviceError::Refused(..), .. }) = outcome {
            settings.strict = false;
            (outcome, events) = gpu::run(&source, &args, &settings);
        }
        let own = events.iter().filter(|it| matches!(it, DeviceEvent::Ran { .. })).count();
        (wholly_there, launches) =
            (wholly_there + usize::from(settings.strict && own > 0), launches + own);
        let agrees = match (&outcome, &expected) {
            (Ok(value), Ok(expected)) => same(value, expected),
            (Ok(_), Err(fault)) => settings.optimize && !fault.to_string().contains("assert"),
            (Err(error), expected) => expected.is_err() && error.fault_kind().is_some(),
        };
        let [outcome, expected] =
            [outcome.map_err(|it| it.to_string()), expected.map_err(|it| it.to_string())];
        assert!(
            agrees,
            "seed {seed}:\n{source}\n# run: {} => {}\nthe GPU gave {}",
            show_all(&args),
            show_outcome(&expected),
            show_outcome(&outcome),
        );
    }
    let cases = seeds(40).count();
    println!(
        "{wholly_there} of {cases} cases ran in strict mode, and there were {launches} launches"
    );
    assert!(cases < 40 || wholly_there > cases / 5 && launches > cases);
}

#[test]
fn printing_keeps_values_and_faults() {
    for seed in seeds(400) {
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
