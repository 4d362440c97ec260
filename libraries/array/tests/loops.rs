//! Arrays as the state of a loop.

use spelter::{Failure, Loop, Settings};
use spelter_array::Array;

#[test]
fn only_what_reads_the_same_operands_is_kept() -> Result<(), Failure> {
    let base = Array::from_vec((0..100).map(f64::from).collect(), &[100])?;
    let (mut same, mut round) = (Vec::new(), 0.0);
    let step = |[x, y]: &[Array<'static>; 2]| {
        round += 1.0;
        same.push((&base * &base).array()?);
        Ok([(x + &same[same.len() - 1]).array()?, (y + &base * round).array()?])
    };
    let [x, y] =
        Loop::default().at_most(4).run([base.clone(), base.clone()], step, &Settings::default())?;
    assert_eq!((x.to_vec::<f64>()?[3], y.to_vec::<f64>()?[3]), (3.0 + 4.0 * 9.0, 3.0 + 3.0 * 10.0));
    let address = |array: &Array| array.raw().map(|raw| raw.address);
    assert!(same.iter().all(|it| address(it).is_some() && address(it) == address(&same[0])));
    Ok(())
}
