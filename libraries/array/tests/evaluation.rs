//! Long graphs, updates in place, writes to given memory, failures and threads.

use spelter::Settings;
use spelter_array::numpy::Expr;
use spelter_array::{
    Array, Cause, DType, Error, evaluate_into, replace_recording, s, with_settings,
};

use crate::{Outcome, check, counted, list};

#[test]
fn a_deep_graph_is_evaluated_and_dropped() -> Outcome {
    let x = list(&[2i64; 20]);
    let chain = || (0..10_000).try_fold(x.clone(), |total, _| (&total + &x).array());
    drop(chain()?);
    check(chain(), &[20], &[20_002i64; 20]);
    Ok(())
}

#[test]
fn a_long_loop_is_cut_at_one_place_in_its_body() -> Outcome {
    let (mut x, mut expected) = (counted(&[20]), std::array::from_fn::<i64, 20, _>(|at| at as i64));
    replace_recording(Some(Vec::new()));
    for step in 0..5000i64 {
        let steps: [fn(&Array<'static>, i64) -> Expr<'static>; 3] =
            [|x, _| x * 3, |x, step| x ^ step, |x, _| x - x.gt(7)];
        for next in steps {
            x = next(&x, step).array()?;
            x.cut_if_large()?;
        }
        expected =
            expected.map(|x| x.wrapping_mul(3) ^ step).map(|x| x.wrapping_sub(i64::from(x > 7)));
    }
    let cuts = replace_recording(None).unwrap();
    assert!(cuts.len() > 10 && cuts.iter().all(|cut| cut.cause == Cause::Budget));
    assert!(cuts[1..].iter().all(|cut| cut.steps[0].calls == cuts[1].steps[0].calls));
    check(Ok(x), &[20], &expected);
    Ok(())
}

#[test]
fn a_held_intermediate_is_remembered() -> Outcome {
    let doubled = (counted(&[100]) * 2).array()?;
    check(doubled.sum(..), &[], &[9900i64]);
    assert!(doubled.raw().is_some());
    Ok(())
}

#[test]
fn an_update_leaves_every_other_reader_its_value() -> Outcome {
    let column = |x: &Array<'static>| x.at(s![.., 0]).array();
    let x = counted(&[40, 40]);
    let (view, lazy) = (column(&x)?, (column(&x)? + counted(&[400, 1])).array()?);
    let updated = x.set(s![0, 0], -1).array()?;
    drop(x);
    check(updated.at(s![0, ..2]), &[2], &[-1i64, 1]);
    check(view.at(s![0]), &[], &[0i64]);
    check(lazy.at(s![0, 0]), &[], &[0i64]);
    Ok(())
}

#[test]
fn threads_may_evaluate_one_update_together() -> Outcome {
    for _ in 0..50 {
        let x = counted(&[2000]);
        let updated = x.set(s![5..8], x.at(s![5..8]) + 1000).array()?;
        drop(x);
        std::thread::scope(|scope| {
            for offset in 0..3i64 {
                let updated = &updated;
                scope.spawn(move || {
                    check((updated + offset).sum(..), &[], &[1_999_000 + 3000 + 2000 * offset])
                });
            }
        });
    }
    Ok(())
}

#[test]
fn a_failed_update_never_gives_half_a_value() -> Outcome {
    let scattered =
        counted(&[100]).scatter(&list(&[3i64, 100]), &Array::scalar(7i64), None, None)?;
    assert!(matches!(scattered.stored(), Err(Error::Engine(fault)) if fault.is_fault()));
    assert!(scattered.stored().is_err());
    Ok(())
}

#[test]
fn the_memory_limit_is_a_fault_that_loses_nothing() -> Outcome {
    let (table, mut settings) =
        ((counted(&[300, 1]) * counted(&[300])).array()?, Settings::default());
    settings.memory_limit = 100_000;
    let refused = with_settings(&settings, || table.stored().map(drop));
    assert!(refused.unwrap_err().to_string().contains("out of memory"));
    check(table.at(s![299, 299]), &[], &[299 * 299i64]);
    Ok(())
}

/// What `memory` holds after each value that `writes` makes of it has been written to its view.
fn written(
    mut memory: Vec<i64>,
    writes: impl Fn(&Array<'static>) -> Vec<(Expr<'static>, Expr<'static>)>,
) -> Vec<i64> {
    // SAFETY: the vector outlives the handles, and nothing else uses it.
    let whole = unsafe {
        Array::from_raw(memory.as_mut_ptr().cast(), DType::I64, &[memory.len()], &[1], (), false)
    };
    let writes: Vec<_> =
        writes(&whole).into_iter().map(|(a, b)| (a.array().unwrap(), b.array().unwrap())).collect();
    // SAFETY: as above.
    unsafe { evaluate_into(&[], &writes.iter().map(|(a, b)| (a, b)).collect::<Vec<_>>()) }.unwrap();
    memory
}

#[test]
fn values_are_written_as_they_were_before_any_write() {
    let start = || (0..100).collect::<Vec<i64>>();
    let each = |element: fn(i64) -> i64| (0..100).map(element).collect::<Vec<_>>();
    assert_eq!(written(start(), |a| vec![(a + 10, a.at(s![..]))]), each(|at| at + 10));
    assert_eq!(written(start(), |a| vec![(a.at(s![..;-1]), a.at(s![..]))]), each(|at| 99 - at));
    assert_eq!(written(start(), |a| vec![(a - a.sum(..), a.at(s![..]))]), each(|at| at - 4950));
    let shifted =
        written(start(), |a| vec![(a.set(s![1..], a.at(s![1..]) + a.at(s![..-1])), a.at(s![..]))]);
    assert_eq!(shifted, each(|at| (2 * at - 1).max(0)));
    let swapped = written(start(), |a| {
        vec![(a.at(s![50..]), a.at(s![..50])), (a.at(s![..50]), a.at(s![50..]))]
    });
    assert_eq!(swapped, each(|at| (at + 50) % 100));
    let overlapping = written(start(), |a| {
        vec![(-a.at(s![..60]), a.at(s![..60])), (a.at(s![40..]) * 2, a.at(s![40..]))]
    });
    assert_eq!(overlapping, each(|at| if at < 40 { -at } else { 2 * at }));
}
