//! Many different plans hold memory and mapped code steady. `SPELTER_SOAK=100000` makes it a long one.

use spelter::{Lazy, Program, Settings};

fn resident_bytes() -> u64 {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap() * 4096
}

fn mappings() -> usize {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

/// Each is new to the cache, by a literal. One in eight faults, and one in eight groups.
fn run_plan(number: i64, values: &[i64], settings: &Settings) {
    let source = match number % 8 {
        0 => format!("|v: vec[i64]| sum(map(v, |x| lookup(v, x + {number}L + len(v))))"),
        1 => format!(
            "|v: vec[i64]| len(tovec(result(for(v, dictmerger[i64, i64, +], |b, i, x| merge(b, {{x, {number}L}})))))"
        ),
        _ => format!("|v: vec[i64]| len(filter(map(v, |x| x + {number}L), |x| x >= {number}L))"),
    };
    if number % 2 == 0 {
        let outcome = Program::compile("soak", &source, settings).unwrap().run(&[values.into()]);
        return assert_eq!(outcome.is_err(), number % 8 == 0);
    }
    let fragment = spelter::Fragment::parse("soak", &source).unwrap();
    let count = spelter::AnyLazy::apply(&fragment, &[&Lazy::from(values).into()]).unwrap();
    assert_eq!(settings.evaluate(count.typed::<i64>().unwrap()).unwrap(), values.len() as i64);
}

/// Other tests would use memory meanwhile, so it has a process of its own.
#[test]
fn memory_stays_level() {
    let Ok(plans) = std::env::var("SPELTER_SOAK") else {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let done = alone
            .args(["--exact", "soak::memory_stays_level"])
            .env("SPELTER_SOAK", "3000")
            .output()
            .unwrap();
        return assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stdout));
    };
    let (values, settings) = (Vec::from_iter(0..20_000), Settings::default());
    let after = |plans: std::ops::Range<i64>| {
        plans.for_each(|number| run_plan(number, &values, &settings));
        (resident_bytes(), spelter::mapped_code_bytes(), mappings())
    };
    // By then the cache is full.
    let (first, last) = (after(0..1500), after(1500..plans.parse().unwrap()));
    println!("resident bytes, bytes of code, and mappings: {first:?}, and then {last:?}");
    assert!(last.0 < first.0 + (4 << 20) && last.1 <= first.1 * 11 / 10 && last.2 < first.2 + 600);
}
