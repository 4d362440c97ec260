//! Untyped handles: fragments that fuse with each other and with typed handles.

use spelter::{AnyLazy, Data, Dict, Error, Fragment, Lazy, Settings, Type};

fn apply<'a>(name: &str, text: &str, dependencies: &[&AnyLazy<'a>]) -> AnyLazy<'a> {
    AnyLazy::apply(&Fragment::parse(name, text).unwrap(), dependencies).unwrap()
}

#[test]
fn fragments_fuse_with_typed_handles() {
    let numbers: Vec<i64> = (0..1000).collect();
    let shifted = (Lazy::from(&numbers) + 1).into();
    let odd = apply("odd", "|v: vec[i64]| filter(v, |x| x % 2L == 1L)", &[&shifted]);
    let squares = Fragment::parse("squares", "|v: vec[i64]| map(v, |x| x * x)").unwrap();
    let once = AnyLazy::apply(&squares, &[&odd]).unwrap();
    let twice = AnyLazy::apply(&squares, &[&once]).unwrap();
    assert_eq!(*twice.ty(), Type::vector(Type::I64));
    let total = twice.typed::<Vec<i64>>().unwrap().sum();
    assert!(total.explain().unwrap().contains("After fusion: 1 loop\n"));
    assert_eq!(total.evaluate().unwrap(), (1..=1000i64).step_by(2).map(|n| n.pow(4)).sum::<i64>());
}

#[test]
fn a_fragment_keeps_every_kind_of_region_and_its_hints() {
    let text = "|v: vec[i64]|
        let sorted = sort(v, |a, b| compare(b, a));
        let halved = iterate(lookup(sorted, 0L), |n| {n / 2L, n > 9L});
        let joined = @(grain: 4096, lanes: 1) for(v, merger[i64, |a, b| a | b, 0L],
            |b, i, x| if(x > 1L, merge(b, x), b));
        {sorted, halved, result(joined)}";
    let all = apply("regions", text, &[&Lazy::from(vec![8i64, 1, 80, 2]).into()]);
    let all = all.typed::<(Vec<i64>, i64, i64)>().unwrap();
    let (sorted, halved, joined) = all.evaluate().unwrap();
    assert_eq!((&*sorted, halved, joined), (&[80, 8, 2, 1][..], 2, 90));
    let plan = all.explain().unwrap();
    assert!(plan.contains("(regions:4)") && plan.contains("pieces of 4096"), "{plan}");
}

#[test]
fn a_fragment_may_be_applied_within_a_closure() {
    let cube = Fragment::parse("cube", "|x: f64| x * x * x").unwrap();
    let cubes = Lazy::from(vec![2.0, -3.0])
        .map(|x| AnyLazy::apply(&cube, &[&x.into()]).unwrap().typed::<f64>().unwrap());
    assert_eq!(*cubes.evaluate().unwrap(), [8.0, -27.0]);
}

#[test]
fn a_fault_names_its_own_fragment() {
    let fault = |numbers: Vec<i64>| {
        let first =
            apply("first", "|v: vec[i64]| map(v, |x| 6L / x)", &[&Lazy::from(numbers).into()]);
        let second = apply("second", "|v: vec[i64]|\n  map(v, |x| lookup([0L, 1L], x))", &[&first]);
        let text = "|v: vec[i64]| result(for(v,\n\n merger[i64, |a, b| a / b, 1L], |b, i, x| merge(b, x)))";
        Settings::default()
            .evaluate_any(&[&apply("third", text, &[&second])])
            .unwrap_err()
            .to_string()
    };
    for (number, place) in [(0, "first:1:26"), (3, "second:2:14"), (7, "third:3:21")] {
        let message = fault(vec![number]);
        assert!(message.contains(place), "{message}");
    }
}

#[test]
fn a_wrong_type_is_refused_at_once() {
    let total = Fragment::parse("total", "|v: vec[f64]| sum(v)").unwrap();
    let number = AnyLazy::from_data(Data::from(1i32)).unwrap();
    let errors = [
        (
            AnyLazy::apply(&total, &[&number]).unwrap_err(),
            "`v` of `total` must be vec[f64], not i32",
        ),
        (AnyLazy::apply(&total, &[]).unwrap_err(), "takes 1 argument, not 0"),
        (number.typed::<i64>().unwrap_err(), "of type i64, found i32"),
        (Lazy::<f32>::from_data(Data::from(1i32)).unwrap_err(), "of type f32, found i32"),
    ];
    for (error, words) in errors {
        assert!(matches!(&error, Error::WrongType(why) if why.contains(words)), "{error}");
    }
}

#[test]
fn results_are_data_of_the_same_type() {
    let text = "|v: vec[i64]| result(for(v, groupmerger[i64, i64], |b, i, x| merge(b, {x, i})))";
    let groups = apply("groups", text, &[&Lazy::from(vec![5i64, 7, 5]).into()]);
    let wide = Lazy::from(vec![-1i128 << 100]).into();
    let results = Settings::default().evaluate_any(&[&groups, &wide]).unwrap();
    assert!(groups.data().is_none() && results[0].data().is_some());
    let groups = results[0].typed::<Dict<i64, Vec<i64>>>().unwrap();
    assert_eq!(*groups.lookup(5i64).evaluate().unwrap(), [0, 2]);
    assert_eq!(results[1].typed::<Vec<i128>>().unwrap().sum().evaluate().unwrap(), -1 << 100);
}
