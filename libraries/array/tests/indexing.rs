//! Reading and writing by indices.

use spelter_array::numpy::Index::{Ellipsis, NewAxis};
use spelter_array::numpy::{self as np, Index};
use spelter_array::{Array, s};

use crate::{Outcome, check, counted, fails, list};

#[test]
fn slices_are_pythons() -> Outcome {
    let ends = || (-7..8).map(Some).chain([None, Some(isize::MIN), Some(isize::MAX)]);
    for (start, stop) in ends().flat_map(|start| ends().map(move |stop| (start, stop))) {
        for step in [1isize, 2, -1, -3, isize::MAX, isize::MIN] {
            let counted_from_front = |end: isize| if end < 0 { end + 5 } else { end };
            let (first, end) = (start.map(counted_from_front), stop.map(counted_from_front));
            let sign = step.signum() as i128;
            let is_before = |a: isize, b: isize| sign * (a as i128) < sign * (b as i128);
            let expected: Vec<isize> = (0..5)
                .map(|at| if step > 0 { at } else { 4 - at })
                .filter(|&at| first.is_none_or(|first| !is_before(at, first)))
                .filter(|&at| end.is_none_or(|end| is_before(at, end)))
                .step_by(step.unsigned_abs())
                .collect();
            let view =
                np::basic_view(&[5], &[Index::Slice { start, stop, step: Some(step) }])?.unwrap();
            let found =
                (0..view.shape()[0] as isize).map(|at| view.start()[0] + at * view.step(0)[0]);
            assert_eq!(found.collect::<Vec<_>>(), expected, "{start:?}:{stop:?}:{step}");
        }
    }
    Ok(())
}

#[test]
fn basic_indices() {
    let a = counted(&[2, 3, 4]);
    check(a.at(s![-1, ..;-2, 1..-1]), &[2, 2], &[21i64, 22, 13, 14]);
    check((&a + 1).at(s![Ellipsis, NewAxis, 0]), &[2, 3, 1], &[1i64, 5, 9, 13, 17, 21]);
    fails!(a.at(s![2]).array(), Index);
    fails!(a.at(s![0, 0, 0, 0]).array(), Index);
    fails!(a.at(s![Ellipsis, Ellipsis]).array(), Index);
    fails!(a.at(s![..;0]).array(), Value);
}

#[test]
fn arrays_keep_their_place_unless_parted() -> Outcome {
    let (a, two) = (counted(&[2, 3, 4]), list(&[-1i8, 0]));
    check(a.at(s![.., &two, 1]), &[2, 2], &[9i64, 1, 21, 13]);
    check(a.at(s![1, .., &two]), &[2, 3], &[15i64, 19, 23, 12, 16, 20]);
    check(a.at(s![1.., &two, &two]), &[1, 2], &[23i64, 12]);
    check(
        a.at(s![two.reshape(&[2, 1])?, &two, ..;-3]),
        &[2, 2, 2],
        &[23i64, 20, 15, 12, 11, 8, 3, 0],
    );
    check(a.at(s![.., list::<i64>(&[])]), &[2, 0, 4], &[0i64; 0]);
    Ok(())
}

#[test]
fn masks_pick_along_any_axes() -> Outcome {
    let (a, ends) = (counted(&[2, 3]), list(&[true, false, true]));
    check(a.at(s![(&a % 2).equal(1).array()?]), &[3], &[1i64, 3, 5]);
    check(a.at(s![list(&[false, true]), 1..]), &[1, 2], &[4i64, 5]);
    check(a.at(s![.., &ends]), &[2, 2], &[0i64, 2, 3, 5]);
    check(a.at(s![list(&[1, 0]), &ends]), &[2], &[3i64, 2]);
    check(a.at(s![Array::scalar(true), 1]), &[1, 3], &[3i64, 4, 5]);
    check(np::argwhere(&a.gt(3).array()?), &[2, 2], &[1i64, 1, 1, 2]);
    check(np::compress(&list(&[0, 7]), &a, Some(1)), &[2, 1], &[1i64, 4]);
    fails!(a.at(s![&ends]).array(), Index);
    Ok(())
}

#[test]
fn positions_are_checked_at_the_call() -> Outcome {
    let a = counted(&[2, 3]);
    // Each of these is within the six elements, though not within its axis.
    fails!(a.at(s![0, list(&[0, 3])]).array(), Index);
    fails!(a.at(s![1, (list(&[0, 1]) - 4).array()?]).array(), Index);
    fails!(a.set(s![0, list(&[3])], 1).array(), Index);
    fails!(a.at(s![list(&[0.0])]).array(), Index);
    fails!(a.at(s![list(&[0, 1]), list(&[0, 1, 2])]).array(), Index);
    Ok(())
}

#[test]
fn writes_give_a_new_array() -> Outcome {
    let a = counted(&[2, 3]);
    let odd = (&a % 2).equal(1).array()?;
    check(a.set(s![.., 1..], a.at(s![.., ..-1]) + 0.5), &[2, 3], &[0i64, 0, 1, 3, 3, 4]);
    check(a.set(s![&odd], -1), &[2, 3], &[0i64, -1, 2, -1, 4, -1]);
    check(a.set(s![&odd], a.at(s![&odd]) * 10), &[2, 3], &[0i64, 10, 2, 30, 4, 50]);
    check(a.set(s![&odd], list(&[7, 8, 9])), &[2, 3], &[0i64, 7, 2, 8, 4, 9]);
    check(a.set(s![1, list(&[2, 0, 2])], list(&[7, 8, 9])), &[2, 3], &[0i64, 1, 2, 8, 4, 9]);
    check(np::ADD.at(&a, s![list(&[1, 1])], &list(&[1, 2, 3])), &[2, 3], &[0i64, 1, 2, 5, 8, 11]);
    check(Ok(a.clone()), &[2, 3], &[0i64, 1, 2, 3, 4, 5]);
    fails!(a.set(s![&odd], list(&[7, 8])).array(), Value);
    fails!(a.set(s![0], list(&[7, 8])).array(), Value);
    Ok(())
}

#[test]
fn takes() -> Outcome {
    let a = Array::from_vec(vec![5, 9, 7, 8, 2, 3], &[2, 3])?;
    check(np::take(&a, &list(&[-1, 1]), None), &[2], &[3, 9]);
    check(np::take(&a, &list(&[2]), Some(1)), &[2, 1], &[7, 3]);
    check(np::take_along_axis(&a, &a.argmax(np::keep(1)).array()?, Some(1)), &[2, 1], &[9, 8]);
    Ok(())
}
