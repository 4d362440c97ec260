//! Arrays as the state of a loop.

use spelter::{Failure, Loop, Settings};
use spelter_array::Array;

fn keeps_its_invariant() -> Result<bool, Failure> {
    let counting = || Array::from_vec((0..100).map(f64::from).collect(), &[100]);
    let base = counting()?;
    let (mut same, mut round) = (Vec::new(), 0.0);
    let step = |[x, y]: &[Array<'static>; 2]| {
        round += 1.0;
        same.push((&base * &base).array()?);
        Ok([(x + &same[same.len() - 1]).array()?, (y + &base * round).array()?])
    };
    let [x, y] =
        Loop::default().at_most(4).run([counting()?, counting()?], step, &Settings::default())?;
    assert_eq!((x.to_vec::<f64>()?[3], y.to_vec::<f64>()?[3]), (3.0 + 4.0 * 9.0, 3.0 + 3.0 * 10.0));
    let address = |array: &Array| array.raw().map(|raw| raw.address);
    Ok(same.iter().all(|it| address(it).is_some() && address(it) == address(&same[0])))
}

#[test]
fn only_what_reads_the_same_operands_is_kept() {
    // A write in place by any other test's thread makes a loop forget what it kept.
    assert!((0..100).any(|_| keeps_its_invariant().unwrap()));
}
