use spelter::{Lazy, Literal, Scalar, Settings};
use spelter_sparse::{Monoid, Operator, Semiring, TypedSemiring, promoted};
use spelter_table::code;
use spelter_table::series::Series;

fn call(function: &Series, a: Literal, b: Literal) -> Literal {
    code!("function(a, b)", function, a, b).vector(&Settings::default()).unwrap().literal()
}

fn samples(scalar: Scalar, seed: u64) -> [Literal; 3] {
    let mut random = fastrand::Rng::with_seed(seed);
    // Small whole numbers, so that floats are exact.
    [(); 3].map(|()| Literal::from(random.i64(-3..4)).cast(scalar))
}

const TYPES: [Scalar; 5] = [Scalar::Bool, Scalar::U8, Scalar::I32, Scalar::I64, Scalar::F64];

#[test]
fn monoids_keep_their_laws() {
    for (monoid, scalar) in Monoid::BUILT_IN.iter().flat_map(|it| TYPES.map(|ty| (it, ty))) {
        let typed = monoid.at(scalar).unwrap();
        let add = |a, b| call(&typed.add, a, b);
        for seed in 0..20 {
            let [a, b, c] = samples(typed.scalar(), seed);
            assert_eq!(add(add(a, b), c), add(a, add(b, c)), "{monoid:?}");
            assert_eq!(add(typed.identity, a), a, "{monoid:?}");
            if monoid.name() != "any" {
                assert_eq!(
                    add(a, b).cast(Scalar::F64).as_float(),
                    add(b, a).cast(Scalar::F64).as_float(),
                    "{monoid:?}"
                );
            }
        }
    }
}

#[test]
fn products_distribute_over_sums() {
    for name in ["plus_times", "min_plus", "max_plus", "max_min", "min_max", "or_and", "xor_and"] {
        for scalar in [Scalar::I32, Scalar::F64] {
            let TypedSemiring { sum, .. } =
                Semiring::named(name).unwrap().at(scalar, scalar).unwrap();
            let ring = Semiring::named(name).unwrap().at(sum.scalar(), sum.scalar()).unwrap();
            let times = |a, b| call(&ring.multiply.function, a, b);
            for seed in 0..20 {
                let [a, b, c] = samples(ring.scalar(), seed);
                let apart = call(&sum.add, times(a, b), times(a, c));
                assert_eq!(
                    times(a, call(&sum.add, b, c)).cast(Scalar::F64).as_float(),
                    apart.cast(Scalar::F64).as_float(),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn operators_promote_as_numpy_does() {
    use Scalar::*;
    for (a, b, both) in
        [(U8, I8, I16), (I32, F32, F64), (U16, F32, F32), (U64, I8, F64), (Bool, U8, U8)]
    {
        assert_eq!((promoted(a, b), promoted(b, a)), (both, both));
    }
    for (operator, (a, b)) in
        Operator::BUILT_IN.iter().flat_map(|it| [(I32, F32), (Bool, U8)].map(|ty| (it, ty)))
    {
        let typed = operator.at(&[a, b]).unwrap();
        assert_eq!(
            call(&typed.function, samples(a, 1)[0], samples(b, 2)[0]).scalar(),
            typed.result
        );
    }
    let half = Operator::DIVIDE.at(&[I32, I32]).unwrap().function;
    assert_eq!(call(&half, 1.into(), 2.into()), 0.5.into());
}

#[test]
fn text_and_closures_are_operators() {
    let text = Operator::parse("|x, y| x * x + y").at(&[Scalar::I32; 2]).unwrap();
    assert_eq!(call(&text.function, 3.into(), 1.into()), 10.into());
    let closure = Operator::from_closure(|pair: Lazy<(f64, f64)>| pair.split().0 * 2.5).unwrap();
    let closure = closure.at(&[Scalar::I32, Scalar::F64]).unwrap();
    assert_eq!(call(&closure.function, 2.into(), 1.0.into()), 5.0.into());
    let wrong = Operator::parse("|x| x").at(&[Scalar::I32; 2]).err().unwrap();
    assert!(wrong.message.contains("1"), "{wrong}");
}

#[test]
fn an_identity_that_the_items_cannot_hold_widens_them() {
    let least = Monoid::new(Operator::parse("|a, b| min(a, b)"), f64::INFINITY);
    assert_eq!(least.at(Scalar::I32).unwrap().identity, f64::INFINITY.into());
    assert_eq!(least.at(Scalar::F32).unwrap().identity, f32::INFINITY.into());
    assert_eq!(Monoid::new(Operator::PLUS, 0i64).at(Scalar::U8).unwrap().scalar(), Scalar::U8);
}
