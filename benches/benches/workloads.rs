//! Each workload through lazy handles, beside hand-fused and unfused Rust; the text programs;
//! and the time to compile.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use spelter::{Isa, Program, Settings};
use spelter_benches::{BLACK_SCHOLES, WORKLOADS, by_hand, generate, lazy, programs, unfused};

const SIZES: [usize; 3] = [1_000, 100_000, 10_000_000];

/// The environment's settings first, then with one thread, and with each other instruction set.
fn variants() -> Vec<(String, Settings)> {
    let settings = Settings::from_env().expect("the settings are valid");
    let mut variants = vec![
        ("spelter".to_owned(), settings.clone()),
        ("spelter-1-thread".to_owned(), settings.clone()),
    ];
    variants[1].1.threads = 1;
    for isa in Isa::supported().filter(|&isa| isa != settings.isa) {
        let mut narrower = settings.clone();
        narrower.isa = isa;
        variants.push((format!("spelter-{isa}"), narrower));
    }
    variants
}

fn workloads(criterion: &mut Criterion) {
    let variants = variants();
    for workload in WORKLOADS {
        let mut group = criterion.benchmark_group(workload);
        for rows in SIZES {
            let (inputs, mut runner) =
                (generate(workload, rows), by_hand::Runner::new(variants[0].1.threads));
            let id = |name: &str| BenchmarkId::new(name, rows);
            for (name, settings) in &variants {
                group.bench_function(id(name), |bencher| {
                    bencher.iter(|| lazy::run(workload, &inputs, settings).unwrap())
                });
            }
            group.bench_function(id("hand-fused"), |bencher| {
                bencher.iter(|| runner.run(workload, &inputs).len())
            });
            group.bench_function(id("unfused"), |bencher| {
                bencher.iter(|| unfused::run(workload, &inputs))
            });
        }
    }
}

fn text_programs(criterion: &mut Criterion) {
    for workload in programs::WORKLOADS {
        let mut group = criterion.benchmark_group(workload);
        for rows in SIZES {
            let inputs = programs::generate(workload, rows);
            for (name, settings) in variants() {
                let program = programs::compile(workload, &inputs, &settings).unwrap();
                group.bench_function(BenchmarkId::new(name, rows), |bencher| {
                    bencher.iter(|| programs::run(&program, &inputs).unwrap())
                });
            }
        }
    }
}

fn compile(criterion: &mut Criterion) {
    for isa in Isa::supported() {
        let mut settings = Settings::default();
        settings.isa = isa;
        criterion.bench_function(&format!("compile/black_scholes/{isa}"), |bencher| {
            bencher.iter(|| Program::compile("black_scholes", BLACK_SCHOLES, &settings).unwrap());
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    targets = workloads, text_programs, compile
}
criterion_main!(benches);
