//! On any bytes, compiled `deserialize` agrees with the interpreter, within a small memory limit,
//! and what it accepts serializes to the same bytes.

#![no_main]

use spelter::ir::{FaultKind, Function, Requirement, interpret, text};
use spelter::{Data, Datum, Isa, Program, Scalar, Settings, Type};

const TYPES: &[&str] = &[
    "{bool, i16, f32, i128}",
    "vec[{bool, u8}]",
    "vec[f64]",
    "vec[vec[vec[i8]]]",
    "{vec[{vec[bool], u8}], vec[u16]}",
    "dict[u8, vec[u8]]",
    "vec[dict[{vec[i8], bool}, u8]]",
];

struct Target {
    function: Function,
    /// One for each instruction set.
    programs: Vec<Program>,
}

fn target(ty: &str) -> Target {
    // A dictionary may lose repeated keys and reorder the rest, so only its size is compared.
    let result = if ty.contains("dict") { "len(again)" } else { "assert(again == bytes)" };
    let source =
        format!("|bytes: vec[u8]| let again = serialize(deserialize[{ty}](bytes)); {result}");
    let compile = |isa| {
        let mut settings = Settings::default();
        (settings.isa, settings.threads, settings.memory_limit) = (isa, 1, 16 << 20);
        // Optimization may drop the check of a bool that nothing reads.
        settings.optimize = !ty.contains("dict[{");
        Program::compile("target", &source, &settings).unwrap()
    };
    let programs = Isa::supported().map(compile).collect();
    Target { function: text::parse(&source).unwrap(), programs }
}

thread_local! {
    static TARGETS: Vec<Target> = TYPES.iter().copied().map(target).collect();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let args = [Datum::Vector(bytes.iter().map(|&byte| Datum::Scalar(byte.into())).collect())];
    let data = [Data::from_datum(&Type::vector(Scalar::U8.into()), &args[0]).unwrap()];
    TARGETS.with(|targets| {
        for Target { function, programs } in targets {
            let expected = interpret(function, &args).map_err(|fault| Some(fault.kind));
            let refusal = Err(Some(FaultKind::Unmet(Requirement::Deserializes)));
            assert!(expected.is_ok() || expected == refusal, "{expected:?}");
            for program in programs {
                let found = program.run(&data).map(|data| data.to_datum());
                assert_eq!(found.map_err(|error| error.fault_kind()), expected);
            }
        }
    });
});
