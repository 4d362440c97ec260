//! Every way to run a program. All must agree, and the interpreter, which comes first, is right.

use spelter::ir::{Function, interpret, text};
use spelter::{Data, Datum, Isa, Program, Settings};

/// The name of each way, with the value that it gave or the message of its fault.
pub fn run_every_way(source: &str, args: &[Datum]) -> Vec<(String, Result<Datum, String>)> {
    let function = parse(source);
    let interpreted = |f: &Function| interpret(f, args).map_err(|fault| fault.to_string());
    let mut outcomes = vec![
        ("interpreter".into(), interpreted(&function)),
        (
            "interpreter, optimized".into(),
            interpreted(&spelter_optimizer::optimize(
                &spelter_optimizer::legalize(&function).unwrap(),
            )),
        ),
    ];
    let data =
        function.signature().zip(args).map(|((_, ty), arg)| Data::from_datum(ty, arg).unwrap());
    let data: Vec<_> = data.collect();
    for isa in Isa::supported() {
        for (optimize, label) in [(true, "optimized"), (false, "unoptimized")] {
            // The smallest pieces put a partition's edge wherever there can be one.
            let mut settings = settings(isa, 1);
            (settings.optimize, settings.grain) = (optimize, Some(1));
            let mut program = Program::compile("program", source, &settings)
                .unwrap_or_else(|error| panic!("{isa}, {label}: {error}\n{source}"));
            for threads in [1, 3] {
                program.set_threads(threads);
                let outcome = program
                    .run(&data)
                    .map(|data| data.to_datum())
                    .map_err(|error| error.to_string());
                outcomes.push((format!("{isa}, {label}, {threads} threads"), outcome));
            }
        }
    }
    outcomes
}

pub fn settings(isa: Isa, threads: usize) -> Settings {
    let mut settings = Settings::default();
    (settings.isa, settings.threads) = (isa, threads);
    settings
}

/// Parses a program that is meant to be valid.
pub fn parse(source: &str) -> Function {
    text::parse(source).unwrap_or_else(|error| {
        panic!("{}", text::report("program", source, &error.message, error.span, error.related))
    })
}
