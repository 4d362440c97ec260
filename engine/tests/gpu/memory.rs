//! What stays on the device, and what is copied.

use spelter::{Array, Column, Data, DeviceEvent, Lazy, record_device_events};

use super::{check, compile, numbers, strict, vector};

fn transfers(events: &[DeviceEvent]) -> Vec<&DeviceEvent> {
    events
        .iter()
        .filter(|it| matches!(it, DeviceEvent::Upload(_) | DeviceEvent::Download(_)))
        .collect()
}

fn column(data: Data<'static>) -> Column<'static> {
    let Data::Vector(Array::Scalars(column)) = data else { panic!("it is a column") };
    column
}

#[test]
fn an_argument_is_copied_once_and_an_intermediate_never() {
    needs_gpu!();
    let source = "|v: vec[i64]| let m = sum(v) / len(v); let w = filter(v, |x| x > m); sum(gather(w, map(w, |x| x % 9L)))";
    let events = check(source, &[vector(numbers(10_000))], &strict());
    assert_eq!(transfers(&events), [&DeviceEvent::Upload(80_000)]);
}

#[test]
fn columns_stay_between_evaluations() {
    needs_gpu!();
    let (values, mut settings) = (numbers(10_000), strict());
    settings.keep_on_device = true;
    let double = compile("|v: vec[i64]| map(v, |x| x * 2L)", &settings);
    let given = Column::from(&values[..]).to_device(&settings).unwrap();
    let ((eightfold, total), events) = record_device_events(|| {
        let last = (0..3).fold(given, |v, _| column(double.run(&[v.into()]).unwrap()));
        let handle = Lazy::<Vec<i64>>::from_data(last.clone().into()).unwrap();
        (last, settings.evaluate(handle.sum()).unwrap())
    });
    assert!(transfers(&events).is_empty() && eightfold.is_on_device(), "{events:?}");
    assert_eq!((eightfold.len(), total), (10_000, 8 * values.iter().sum::<i64>()));
    // The CPU's code fetches it too.
    let handle = Lazy::<Vec<i64>>::from_data(eightfold.clone().into()).unwrap();
    let (again, events) =
        record_device_events(|| spelter::Settings::default().evaluate(handle.sum()).unwrap());
    assert_eq!((again, events), (total, vec![DeviceEvent::Download(80_000)]));
    assert!(eightfold.as_slice::<i64>().unwrap().iter().zip(&values).all(|(a, b)| *a == 8 * b));
}

#[test]
fn a_full_device_gives_back_what_was_used_longest_ago() {
    needs_gpu!();
    let (values, mut settings) = (numbers(10_000), strict());
    (settings.keep_on_device, settings.device_memory) = (true, Some(400_000));
    let add = compile("|v: vec[i64], k: i64| map(v, |x| x + k)", &settings);
    let results: Vec<_> =
        (0..8i64).map(|k| column(add.run(&[values[..].into(), k.into()]).unwrap())).collect();
    assert!(!results[0].is_on_device());
    for (k, result) in (0..).zip(results) {
        assert!(result.as_slice::<i64>().unwrap().iter().zip(&values).all(|(a, b)| *a == b + k));
    }
}

#[test]
fn a_gather_from_more_than_the_device_holds_runs_on_the_cpu() {
    needs_gpu!();
    let mut settings = strict();
    (settings.device_memory, settings.strict) = (Some(100_000), false);
    let events = check("|v: vec[i64]| gather(v, v)", &[vector(numbers(40_000))], &settings);
    assert!(
        matches!(&events[..], [DeviceEvent::Stayed { why, .. }] if why.contains("more memory")),
        "{events:?}"
    );
}
