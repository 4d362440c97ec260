//! The workloads that are text programs: grouping and sorting.

use spelter::{Array, Column, Data, Error, Program, Settings};

use crate::{Answer, Inputs};

pub const WORKLOADS: [&str; 6] = [
    "groupby_int",
    "groupby_scattered",
    "groupby_string",
    "groupby_distinct",
    "sort_i64",
    "sort_f64",
];

/// Compiles one of [`WORKLOADS`] for the type of its keys, which are the first input.
pub fn compile(workload: &str, inputs: Inputs, settings: &Settings) -> Result<Program, Error> {
    let text = match workload {
        "groupby_string" => include_str!("../programs/groupby_string.weld"),
        "sort_i64" | "sort_f64" => include_str!("../programs/sort.weld"),
        _ => include_str!("../programs/groupby.weld"),
    };
    Program::compile(workload, &format!("type key = {}; {text}", inputs[0].scalar()), settings)
}

pub fn run(program: &Program, inputs: Inputs) -> Result<Data<'static>, Error> {
    program.run(&inputs.iter().cloned().map(Data::from).collect::<Vec<_>>())
}

/// Seeded inputs with the distributions of `peers/`.
pub fn generate(workload: &str, rows: usize) -> Vec<Column<'static>> {
    let mut random = fastrand::Rng::with_seed(1);
    let values = (0..rows).map(|_| random.f64()).collect::<Vec<_>>().into();
    let mut ids = |count: usize| (0..rows).map(|_| random.usize(..count)).collect::<Vec<_>>();
    let scattered = |ids: Vec<usize>| {
        let scatter = |id| (id as i64).wrapping_mul(0x2545_f491_4f6c_dd1d) & (i64::MAX >> 1);
        ids.into_iter().map(scatter).collect::<Vec<_>>().into()
    };
    match workload {
        "groupby_int" => {
            vec![ids(rows / 100).iter().map(|&id| id as i32).collect::<Vec<_>>().into(), values]
        }
        "groupby_scattered" => vec![scattered(ids(rows / 100)), values],
        "groupby_distinct" => {
            let mut ids: Vec<_> = (0..rows).collect();
            random.shuffle(&mut ids);
            vec![scattered(ids), values]
        }
        "groupby_string" => {
            let names = ids(100).into_iter().flat_map(|id| format!("id{id:03}").into_bytes());
            let offsets: Vec<_> = (0..=rows as i32).map(|row| 5 * row).collect();
            vec![offsets.into(), names.map(u8::cast_signed).collect::<Vec<_>>().into(), values]
        }
        "sort_i64" => vec![(0..rows).map(|_| random.i64(..)).collect::<Vec<_>>().into()],
        _ => {
            let normal = |_| {
                let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
                radius * (std::f64::consts::TAU * random.f64()).cos()
            };
            vec![(0..rows).map(normal).collect::<Vec<_>>().into()]
        }
    }
}

/// One column per field. A field of strings gives two: its offsets, and its bytes.
impl Answer for Data<'_> {
    fn columns(&self) -> Vec<Column<'_>> {
        fn of<'a>(array: &'a Array) -> Vec<Column<'a>> {
            match array {
                Array::Scalars(column) => vec![column.clone()],
                Array::Structs(fields) => fields.iter().flat_map(of).collect(),
                Array::Vectors { offsets, items } => {
                    [vec![bytemuck::cast_slice::<_, i64>(offsets).into()], of(items)].concat()
                }
            }
        }
        if let Data::Vector(array) = self { of(array) } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use spelter::{Datum, Literal};

    use super::*;

    fn numbers(column: &Column) -> Vec<Literal> {
        (0..column.len()).map(|row| column.get(row)).collect()
    }

    fn answer(workload: &str, inputs: Inputs) -> Data<'static> {
        run(&compile(workload, inputs, &Settings::default()).unwrap(), inputs).unwrap()
    }

    #[test]
    fn the_sorts_agree_with_the_standard_one() {
        for workload in WORKLOADS.into_iter().filter(|name| name.starts_with("sort")) {
            let inputs = generate(workload, 50_001);
            let mut expected = numbers(&inputs[0]);
            if inputs[0].scalar().is_float() {
                expected.sort_by(|a, b| a.as_float().total_cmp(&b.as_float()));
            } else {
                expected.sort_by_key(|key| key.as_integer());
            }
            assert!(numbers(&answer(workload, &inputs).columns()[0]) == expected, "{workload}");
        }
    }

    #[test]
    fn the_groups_agree_with_a_hash_map() {
        let number = |datum: &Datum| match datum {
            Datum::Scalar(number) => *number,
            other => panic!("{other:?} is not a number"),
        };
        for workload in WORKLOADS.into_iter().filter(|name| name.starts_with("groupby")) {
            let inputs = generate(workload, 50_001);
            let [.., keys, values] = &inputs[..] else { panic!("there are keys and values") };
            let mut expected = HashMap::<Vec<Literal>, (f64, i128)>::new();
            let (keys, values) = (numbers(keys), numbers(values));
            for (key, value) in keys.chunks(keys.len() / values.len()).zip(values) {
                let (sum, count) = expected.entry(key.to_vec()).or_default();
                (*sum, *count) = (*sum + value.as_float(), *count + 1);
            }
            for group in answer(workload, &inputs).to_datum().parts() {
                let key = match &group.parts()[0] {
                    Datum::Vector(bytes) => bytes.iter().map(number).collect(),
                    key => vec![number(key)],
                };
                let (sum, count) = expected.remove(&key).expect("each key comes once");
                let found: Vec<_> = group.parts()[1].parts().iter().map(number).collect();
                assert!((found[0].as_float() - sum).abs() < 1e-9, "{workload}");
                assert_eq!(found[1].as_integer(), count, "{workload}");
            }
            assert!(expected.is_empty(), "{workload}");
        }
    }
}
