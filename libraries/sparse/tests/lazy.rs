//! Random programs on handles, against maps from places to values.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use spelter::{Literal, Scalar, Settings};
use spelter_sparse::{Compressed, Index, Masking, Matrix, Monoid, Operator, Semiring, Vector};

type Model = BTreeMap<(usize, usize), i64>;
type Both = (Matrix, Model);

fn model_of(matrix: &Matrix) -> Model {
    let [rows, columns, values] = matrix.to_entries(&Settings::default()).unwrap();
    let place = |at| (rows.get(at).bits() as usize, columns.get(at).bits() as usize);
    (0..rows.len()).map(|at| (place(at), values.get(at).bits() as i64)).collect()
}

/// One of a single row may be dense, with gaps or none.
fn drawn(random: &mut Rng, (rows, columns): (usize, usize)) -> Both {
    let (share, most) = ([0.0, 0.03, 0.3, 0.3, 1.0][random.usize(..5)], random.i64(0..5));
    let places = (0..rows * columns).map(|at| (at / columns, at % columns));
    let places: Vec<_> = places.filter(|_| random.f64() < share).collect();
    let model: Model = places.into_iter().map(|it| (it, 1 + random.i64(-most..=most))).collect();
    if rows == 1 && random.bool() {
        let values: Vec<i64> = (0..columns).map(|c| *model.get(&(0, c)).unwrap_or(&77)).collect();
        let present: Vec<bool> = (0..columns).map(|c| model.contains_key(&(0, c))).collect();
        let partial = Vector::partial(values.clone().into(), present.into()).unwrap();
        return (if share < 1.0 { partial } else { values.into() }.as_row().clone(), model);
    }
    let turns = random.bool();
    let (r, c): (Vec<_>, Vec<_>) = model.keys().map(|&(r, c)| (r as i64, c as i64)).unzip();
    let (shape, r, c) = if turns { ((columns, rows), c, r) } else { ((rows, columns), r, c) };
    let values: Vec<i64> = model.values().copied().collect();
    let made = Compressed::from_entries(shape, r, c, values, &Monoid::PLUS, &Settings::default());
    let made = Matrix::from(made.unwrap());
    (if turns { made.transpose() } else { made }, model)
}

fn index(random: &mut Rng, extent: usize) -> (Index, Vec<usize>) {
    match random.usize(..4) {
        _ if extent == 0 => (Index::All, vec![]),
        0 => (Index::All, (0..extent).collect()),
        1 => {
            let list: Vec<usize> =
                (0..random.usize(..2 * extent)).map(|_| random.usize(..extent)).collect();
            (list.iter().map(|&it| it as u16).collect::<Vec<_>>().into(), list)
        }
        2 => {
            let flags: Vec<bool> = (0..extent).map(|_| random.bool()).collect();
            (flags.clone().into(), (0..extent).filter(|&it| flags[it]).collect())
        }
        _ => {
            let (start, step) = (random.usize(..extent), [1, 1, 3, -1, -2][random.usize(..5)]);
            let all = (0..).map(|k| start.wrapping_add_signed(k * step));
            let list: Vec<_> =
                all.take_while(|&it| it < extent).take(random.usize(1..40)).collect();
            (Index::Range { start, len: list.len(), step }, list)
        }
    }
}

fn summed(terms: impl Iterator<Item = ((usize, usize), i64)>, add: fn(i64, i64) -> i64) -> Model {
    let mut model = Model::new();
    terms
        .for_each(|(at, x)| _ = model.entry(at).and_modify(|sum| *sum = add(*sum, x)).or_insert(x));
    model
}

fn step(random: &mut Rng, (matrix, model): Both) -> spelter_sparse::Result<Both> {
    let (shape, own) = (matrix.shape(), model.iter().map(|(&at, &x)| (at, x)));
    let (other, second) = drawn(random, shape);
    let k = random.i64(-3..4);
    let pairs = |f: &dyn Fn(Option<i64>, Option<i64>) -> Option<i64>| {
        let at =
            |at: &(usize, usize)| Some((*at, f(model.get(at).copied(), second.get(at).copied())?));
        model.keys().chain(second.keys()).filter_map(at).collect()
    };
    Ok(match random.usize(..15) {
        0 => (matrix.transpose(), own.map(|((r, c), x)| ((c, r), x)).collect()),
        1 => {
            (matrix.combine(&Operator::MINUS, k.into())?, own.map(|(at, x)| (at, x - k)).collect())
        }
        2 => (
            matrix.apply_at(&Operator::parse("|x, r, c| x + r - 2L * c"))?,
            own.map(|((r, c), x)| ((r, c), x + r as i64 - 2 * c as i64)).collect(),
        ),
        // It would fault at a place with no entry.
        3 => (
            matrix.without_zeros().apply(&Operator::parse("|x| 12L / x"))?,
            own.filter(|it| it.1 != 0).map(|(at, x)| (at, 12 / x)).collect(),
        ),
        4 => (matrix.tril(k), own.filter(|((r, c), _)| *c as i64 - *r as i64 <= k).collect()),
        5 => (
            matrix.union(&other, &Operator::MINUS)?,
            pairs(&|a, b| a.zip(b).map(|(a, b)| a - b).or(a).or(b)),
        ),
        6 => (
            other.union_with_zeros(&matrix, &Operator::MINUS)?,
            pairs(&|a, b| Some(b.unwrap_or(0) - a.unwrap_or(0))),
        ),
        7 => (matrix.intersection(&other, &Operator::MINUS)?, pairs(&|a, b| Some(a? - b?))),
        8 => (other.intersection(&matrix, &Operator::TIMES)?, pairs(&|a, b| Some(a? * b?))),
        9 => {
            use Masking::*;
            let how = [Structure, Values, NotStructure, NotValues][random.usize(..4)];
            let is_set = |b: Option<i64>| {
                b.is_some_and(|b| b != 0 || matches!(how, Structure | NotStructure))
            };
            let passes = |b| is_set(b) == matches!(how, Structure | Values);
            (matrix.mask(&other, how)?, pairs(&|a, b| a.filter(|_| passes(b))))
        }
        10 => {
            let ((r, rows), (c, columns)) = (index(random, shape.0), index(random, shape.1));
            let all = (0..rows.len()).flat_map(|r| (0..columns.len()).map(move |c| (r, c)));
            let chosen =
                all.filter_map(|(r, c)| Some(((r, c), *model.get(&(rows[r], columns[c]))?)));
            (matrix.extract(&r, &c)?, chosen.collect())
        }
        11 if shape.0 * shape.1 < 200 => {
            let (other, second) = drawn(random, (2, 3));
            let block = |((r, c), x): ((usize, usize), i64)| {
                second.iter().map(move |(&(p, q), y)| ((2 * r + p, 3 * c + q), x - y))
            };
            (matrix.kronecker(&other, &Operator::MINUS)?, own.flat_map(block).collect())
        }
        12 => (
            matrix.reduce_rows(&Monoid::MAX)?.as_row().clone(),
            summed(own.map(|((r, _), x)| ((0, r), x)), i64::max),
        ),
        _ => {
            let width = random.usize(1..35);
            let (other, second) = drawn(random, (shape.1, width));
            let terms = own.flat_map(|((r, inner), x)| {
                second.range((inner, 0)..(inner + 1, 0)).map(move |(&(_, c), y)| ((r, c), x - y))
            });
            let ring = Semiring::new(Monoid::PLUS, Operator::MINUS);
            (matrix.product(&other, &ring)?, summed(terms, |a, b| a + b))
        }
    })
}

#[test]
fn random_programs_agree_with_a_model() {
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let shape = [(1, 40), (1, 70), (9, 9), (23, 6), (0, 3), (4, 1)][random.usize(..6)];
        let mut both = drawn(&mut random, shape);
        for _ in 0..random.usize(1..6) {
            both = step(&mut random, both).unwrap();
        }
        let total = both.0.reduce(&Monoid::PLUS, &Settings::default()).unwrap();
        assert_eq!(total, both.1.values().sum::<i64>().into(), "seed {seed}");
        assert_eq!(model_of(&both.0), both.1, "seed {seed}");
    }
}

#[test]
fn graphs_may_be_deep() {
    let settings = Settings::default();
    let (start, model) = drawn(&mut Rng::with_seed(3), (5, 5));
    let grown = |mut matrix: Matrix| {
        for _ in 0..10_000 {
            let next = matrix.transpose().combine(&Operator::PLUS, 1i64.into()).unwrap();
            matrix = next.union(&next, &Operator::MAX).unwrap();
        }
        matrix
    };
    drop(grown(start.clone()));
    let deep = grown(start.clone());
    assert_eq!(deep.explain().lines().count(), 20_002);
    assert_eq!(model_of(&deep), model.iter().map(|(&at, x)| (at, x + 10_000)).collect());

    let mut vector = Vector::from(vec![1i64, -1, 2]);
    for _ in 0..2_000 {
        let more = vector.select_by(&Operator::GT, 0i64.into()).unwrap();
        vector = more.union(&vec![1i64, -1, 0].into(), &Operator::PLUS).unwrap();
    }
    let last = vector.to_dense(0i64.into(), &settings).unwrap();
    assert_eq!(last.as_slice::<i64>().unwrap(), [2001, -1, 2]);
}

#[test]
fn a_handle_is_computed_once_and_only_when_needed() {
    let (runs, settings) = (Arc::new(AtomicUsize::new(0)), Settings::default());
    let counter = runs.clone();
    let source = Matrix::deferred("ones", (1, 2), Scalar::I64, move |settings| {
        counter.fetch_add(1, Relaxed);
        let one = Literal::from(1i64);
        Compressed::from_rows((1, 2), vec![0, 2], vec![0, 1], one, &Monoid::PLUS, settings)
    });
    let source = source.unwrap();
    let gram = source.product(&source.transpose(), &Semiring::PLUS_TIMES).unwrap();
    assert_eq!(runs.load(Relaxed), 0);
    assert_eq!(gram.get(0, 0, &settings).unwrap(), Some(2i64.into()));
    assert_eq!((source.count(&settings).unwrap(), runs.load(Relaxed)), (2, 1));
}

#[test]
fn a_mask_moves_into_a_product_that_nothing_else_reads() {
    let (a, _) = drawn(&mut Rng::with_seed(5), (6, 6));
    let product = a.product(&a, &Semiring::MIN_PLUS).unwrap();
    let masked = product.cast(Scalar::F64).mask(&a, Masking::NotStructure).unwrap();
    assert!(masked.explain().contains("product min_plus outside a mask"), "{}", masked.explain());
    let _other_reader = product.triu(0);
    assert!(masked.explain().contains("complemented mask"), "{}", masked.explain());
}

#[test]
fn wrong_shapes_and_indices_are_refused_at_once() {
    let ((a, _), ring) = (drawn(&mut Rng::with_seed(1), (2, 3)), &Semiring::PLUS_TIMES);
    let refusals = [
        (a.product(&a, ring).err(), "2 x 3 by one of 2 x 3"),
        (a.union(&a.transpose(), &Operator::PLUS).err(), "2 x 3 and 3 x 2"),
        (a.times(&vec![1.0; 2].into(), ring).err(), "a vector of 2: it needs 3"),
        (a.extract(&vec![0, 2].into(), &Index::All).err(), "row 2 is out of range"),
        (a.extract(&Index::All, &vec![true].into()).err(), "among 3 columns"),
        (a.spread((2, 2), &Index::All, &Index::All).err(), "in 2 rows and 2 columns"),
    ];
    for (error, words) in refusals {
        assert!(error.as_ref().unwrap().message.contains(words), "{error:?}");
    }
}
