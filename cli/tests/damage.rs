//! Damaged files of every format: the command names the file, or the damage was harmless to the
//! format. It never panics or dies of a signal.

use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, DictionaryArray, Float64Array, RecordBatch};

use crate::files::{every_encoding, npy};
use crate::folder::{Folder, Outcome};
use crate::tables::lists;

const ROWS: usize = 30;

/// A whole file, and how to read all of it.
struct Sample {
    name: &'static str,
    bytes: Vec<u8>,
    program: &'static str,
    arguments: Vec<&'static str>,
}

impl Sample {
    fn run_on(&self, bytes: &[u8]) -> Outcome {
        Folder::with(self.name, bytes).run(self.program, &self.arguments)
    }

    #[track_caller]
    fn check_refusal(&self, outcome: &Outcome, damage: &str) {
        let named = outcome.stderr.starts_with(&format!("error: {}: ", self.name));
        assert!(outcome.code == Some(2) && named, "{}, {damage}: {outcome:?}", self.name);
    }
}

fn binary_samples() -> Vec<Sample> {
    let numbers = Float64Array::from_iter_values((0..ROWS).map(|row| row as f64));
    let words = DictionaryArray::<Int8Type>::from_iter(["north", "east"].repeat(ROWS / 2));
    let items = lists(&[&[Some(1), Some(2)][..], &[]].repeat(ROWS / 2));
    let columns: [(&str, ArrayRef); 3] =
        [("a", Arc::new(numbers)), ("b", Arc::new(words)), ("c", Arc::new(items))];
    let table = RecordBatch::try_from_iter(columns).unwrap();
    let program = "|a: vec[f64], b: vec[vec[i8]], c: vec[vec[i32]]| {a, b, c}";
    let sample = |(name, bytes)| Sample { name, bytes, program, arguments: vec!["--table", name] };
    let matrix = Sample {
        name: "x.npy",
        bytes: npy("<f4", true, "(2, 3)", &[0; 24]),
        program: "|x: vec[vec[f32]]| x",
        arguments: vec!["x=x.npy"],
    };
    every_encoding(&table, ROWS / 2).into_iter().map(sample).chain([matrix]).collect()
}

fn text_samples() -> [Sample; 2] {
    let program = "|a: vec[f64], b: vec[vec[i8]]| {a, b}";
    let sample = |name, text: &str, flag| Sample {
        name,
        bytes: text.into(),
        program,
        arguments: vec![flag, name],
    };
    [
        sample("t.csv", "Title\na;b\r\n1,5;\"x\ny\"\r\n\r\n-2.000,25;é\r\n", "--table"),
        sample("a.json", r#"[[1.5, "NaN", -2e3], ["é", [1, 2]]]"#, "--args"),
    ]
}

#[test]
fn a_cut_file_is_refused() {
    let mut random = fastrand::Rng::with_seed(2);
    for sample in binary_samples() {
        let all = sample.bytes.len();
        // Eight bytes short, a stream lacks only its end marker.
        let lengths =
            [0, 4, all - 8, all - 1].into_iter().chain((0..8).map(|_| random.usize(..all)));
        for length in lengths {
            sample.check_refusal(
                &sample.run_on(&sample.bytes[..length]),
                &format!("cut at {length}"),
            );
        }
    }
}

#[test]
fn a_file_of_another_format_is_refused() {
    let samples = binary_samples();
    let csv = &text_samples()[0];
    for sample in &samples {
        sample.check_refusal(&sample.run_on(&csv.bytes), "holding CSV");
        csv.check_refusal(&csv.run_on(&sample.bytes), sample.name);
    }
}

/// `SPELTER_DAMAGE_SEEDS` asks for a longer search.
#[test]
fn overwritten_bytes_never_crash() {
    let seeds = std::env::var("SPELTER_DAMAGE_SEEDS").map_or(60, |count| count.parse().unwrap());
    for sample in binary_samples().into_iter().chain(text_samples()) {
        assert_eq!(sample.run_on(&sample.bytes).code, Some(0), "{}", sample.name);
        for seed in 0..seeds {
            let outcome = sample.run_on(&overwritten(&sample.bytes, seed));
            if outcome.code != Some(0) {
                sample.check_refusal(&outcome, &format!("seed {seed}"));
            }
        }
    }
}

/// Favours the bytes that make a length huge or negative.
fn overwritten(bytes: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), bytes.to_vec());
    for _ in 0..random.usize(1..=3) {
        let (start, run) = (random.usize(..bytes.len()), [1, 1, 4, 8][random.usize(..4)]);
        let value = [0, 0x7f, 0xff, random.u8(..), random.u8(..)][random.usize(..5)];
        bytes.iter_mut().skip(start).take(run).for_each(|byte| *byte = value);
    }
    bytes
}
