//! Runs the programs in `programs/*.weld` every way, and those examples that have checks.
//! `SPELTER_PROGRAMS=voodoo` picks the files whose names have that word.
//!
//! A file holds any number of programs, each followed by its checks:
//!
//! ```text
//! # run: ARGS => ANSWER          JSON values; floats must match bit for bit
//! # run: ARGS => about ANSWER    floats may differ in their last bits
//! # run: ARGS => unordered ANSWER    the outermost vector may be in any order
//! # run: ARGS => fault WORDS
//! # error: WORDS                 the program does not compile
//! # shape: loops=1 appenders=0   node counts once optimized; also `ifs`, `lookups`,
//!                                `iterates`, `sorts` and `vecmergers`
//! ```
//!
//! Vectors and structs are arrays, and the other floats are `"NaN"`, `"inf"` and `"-inf"`.
//! A dictionary is an array of entries in any order, and an `i128` is `[low, high]`.

use std::fs;
use std::path::Path;

use serde_json::Value as Json;
use spelter::ir::{BuilderType, Function, Op, text};
use spelter::{Datum, Literal, Scalar, Type};

use crate::answers::{close, in_order, same, show_outcome};
use crate::ways::run_every_way;

const SHAPE_KEYS: &[&str] =
    &["loops", "appenders", "ifs", "lookups", "iterates", "sorts", "vecmergers"];

enum Check<'a> {
    Run { args: &'a str, answer: &'a str },
    Error(&'a str),
    Shape(Vec<(&'a str, usize)>),
}

#[derive(Default)]
struct Program<'a> {
    source: String,
    /// With the line number of each.
    checks: Vec<(usize, Check<'a>)>,
}

#[test]
fn programs_give_their_answers() {
    let (root, word) = (Path::new(env!("CARGO_MANIFEST_DIR")), std::env::var("SPELTER_PROGRAMS"));
    let folders = ["tests/programs", "../examples"].map(|it| fs::read_dir(root.join(it)).unwrap());
    let (mut checked, mut failures) = (0, Vec::new());
    for path in folders.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let name = path.display().to_string();
        if !name.ends_with(".weld") || word.as_ref().is_ok_and(|word| !name.contains(word)) {
            continue;
        }
        let file = fs::read_to_string(&path).unwrap();
        if name.contains("../examples") && !file.contains("# run:") {
            continue;
        }
        for program in read(&file).unwrap_or_else(|(line, why)| panic!("{name}:{line}: {why}")) {
            for (line, check) in &program.checks {
                let failure = apply(check, &program.source).err();
                failures.extend(failure.map(|why| format!("{name}:{line}: {why}")));
                checked += 1;
            }
        }
    }
    assert!(checked > 0, "no programs were found");
    assert!(
        failures.is_empty(),
        "{} of {checked} failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

/// The programs of a file, or the line that is wrong and why.
fn read(file: &str) -> Result<Vec<Program<'_>>, (usize, String)> {
    let mut programs = Vec::new();
    let mut program = Program::default();
    for (number, line) in (1..).zip(file.lines()) {
        if let Some(check) = read_check(line).map_err(|why| (number, why))? {
            program.checks.push((number, check));
        } else if !line.is_empty() {
            if !program.checks.is_empty() {
                programs.push(std::mem::take(&mut program));
            }
            program.source.extend([line, "\n"]);
        }
    }
    if program.checks.is_empty() {
        return Err((file.lines().count(), "the last program has no checks".into()));
    }
    programs.push(program);
    Ok(programs)
}

fn read_check(line: &str) -> Result<Option<Check<'_>>, String> {
    let Some((kind, rest)) = line.split_once(':') else { return Ok(None) };
    Ok(Some(match kind {
        "# run" => {
            let (args, answer) = rest.split_once("=>").ok_or("expected `=>`")?;
            Check::Run { args, answer: answer.trim() }
        }
        "# error" => Check::Error(rest.trim()),
        "# shape" => {
            let counts = rest.split_whitespace().map(|pair| {
                let (key, count) =
                    pair.split_once('=').filter(|(key, _)| SHAPE_KEYS.contains(key))?;
                Some((key, count.parse().ok()?))
            });
            let why = || format!("expected KEY=COUNT, with a key among {SHAPE_KEYS:?}");
            Check::Shape(counts.collect::<Option<_>>().ok_or_else(why)?)
        }
        _ => return Ok(None),
    }))
}

fn apply(check: &Check, source: &str) -> Result<(), String> {
    match (check, text::parse(source)) {
        (Check::Error(words), Err(error)) if error.message.contains(words) => Ok(()),
        (Check::Error(_), Ok(_)) => Err("the program compiles".into()),
        (_, Err(error)) => {
            Err(text::report("program", source, &error.message, error.span, error.related))
        }
        (Check::Run { args, answer }, Ok(function)) => {
            let params = Type::structure(function.signature().map(|(_, ty)| ty.clone()));
            let args = read_datum(&format!("[{args}]"), &params)?;
            for (way, outcome) in run_every_way(source, args.parts()) {
                if !is_answer(&outcome, answer, function.result_type())? {
                    return Err(format!("{way} gave {}", show_outcome(&outcome)));
                }
            }
            Ok(())
        }
        (Check::Shape(counts), Ok(function)) => {
            let optimized =
                spelter_optimizer::optimize(&spelter_optimizer::legalize(&function).unwrap());
            match counts.iter().find(|&&(key, count)| count_nodes(&optimized, key) != count) {
                Some((key, _)) => {
                    Err(format!("{key}={} in\n{optimized}", count_nodes(&optimized, key)))
                }
                None => Ok(()),
            }
        }
    }
}

fn count_nodes(f: &Function, key: &str) -> usize {
    let mut count = 0;
    f.walk(f.body(), &mut |value| {
        let kind = match f.op(value) {
            Op::For(_) => "loops",
            Op::New(BuilderType::Appender(_)) => "appenders",
            Op::If { .. } => "ifs",
            Op::Lookup => "lookups",
            Op::Iterate(_) => "iterates",
            Op::Sort(_) | Op::Order { .. } | Op::Sorted { .. } => "sorts",
            Op::New(BuilderType::VecMerger(..)) => "vecmergers",
            _ => return,
        };
        count += usize::from(kind == key);
    });
    count
}

fn is_answer(outcome: &Result<Datum, String>, answer: &str, ty: &Type) -> Result<bool, String> {
    Ok(match (answer.split_once(' '), outcome) {
        (Some(("fault", words)), _) => outcome.as_ref().is_err_and(|fault| fault.contains(words)),
        (_, Err(_)) => false,
        (Some(("about", answer)), Ok(value)) => {
            close(&in_order(value, ty), &read_datum(answer, ty)?)
        }
        (Some(("unordered", answer)), Ok(value)) => {
            let set = Type::Dict(ty.element().ok_or("only a vector has an order")?.clone().into());
            same(&in_order(value, &set), &read_datum(answer, &set)?)
        }
        (_, Ok(value)) => same(&in_order(value, ty), &read_datum(answer, ty)?),
    })
}

fn read_datum(text: &str, ty: &Type) -> Result<Datum, String> {
    let json = serde_json::from_str(text).map_err(|error| format!("bad JSON: {error}"))?;
    let value = datum(&json, &ty.hosted()).map(|value| in_order(&value, ty));
    value.ok_or_else(|| format!("{text} is not a value of type {ty}"))
}

fn datum(json: &Json, ty: &Type) -> Option<Datum> {
    Some(match ty {
        Type::Scalar(scalar) => Datum::Scalar(literal(json, *scalar)?),
        Type::Vector(element) => Datum::Vector(
            json.as_array()?.iter().map(|x| datum(x, element)).collect::<Option<_>>()?,
        ),
        _ => {
            let fields = json.as_array().filter(|fields| fields.len() == ty.fields().len())?;
            let fields = fields.iter().zip(ty.fields()).map(|(field, ty)| datum(field, ty));
            Datum::Struct(fields.collect::<Option<_>>()?)
        }
    })
}

fn literal(json: &Json, scalar: Scalar) -> Option<Literal> {
    if scalar.is_float() {
        let value = json.as_f64().or_else(|| json.as_str()?.parse().ok())?;
        Some(Literal::float(scalar, value))
    } else if scalar.is_integer() {
        let value = json.as_number()?.as_i128()?;
        Some(Literal::integer(scalar, value)).filter(|literal| literal.as_integer() == value)
    } else {
        json.as_bool().map(Literal::from)
    }
}

#[test]
fn a_check_that_does_not_hold_fails() {
    let file = "|x: i8| 6c / x
# run: 2 => 4
# run: 2 => about 4
# run: 2 => 259
# run: 2, 2 => 3
# run: 0 => 0
# run: 2 => fault division
# run: 0 => fault assertion
# error: anything";
    let [Program { source, checks }] = &read(file).unwrap()[..] else { panic!("one program") };
    assert_eq!(checks.iter().filter(|(_, check)| apply(check, source).is_err()).count(), 8);
    assert!(read("|| 1\n# shape: knots=1").is_err() && read("|| 1\n# run: => 1\n|| 2").is_err());
}
