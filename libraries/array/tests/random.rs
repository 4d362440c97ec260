//! Random graphs of primitives against plain loops, at every instruction set. Integers keep it exact.
//!
//! `SPELTER_SEEDS` says how many to run.

use fastrand::Rng;
use spelter::ir::{BinaryOp, Op};
use spelter::{Isa, MergeOp, Settings};
use spelter_array::{Array, Fold, View, broadcast_shapes, evaluate, with_settings};

/// An array, and its elements in C order.
#[derive(Clone)]
struct Pair {
    lazy: Array<'static>,
    shape: Vec<usize>,
    plain: Vec<i64>,
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut position: usize| {
        let mut index = vec![0; shape.len()];
        for (at, extent) in index.iter_mut().zip(shape).rev() {
            (*at, position) = (position % extent, position / extent);
        }
        index
    })
}

fn in_base(view: &View, index: &[usize]) -> Vec<usize> {
    let moved = |base: usize| {
        (0..index.len()).map(|axis| view.step(axis)[base] * index[axis] as isize).sum::<isize>()
    };
    (0..view.base_shape().len()).map(|base| (view.start()[base] + moved(base)) as usize).collect()
}

impl Pair {
    fn new(
        lazy: spelter_array::Result<Array<'static>>,
        shape: &[usize],
        element: impl FnMut(Vec<usize>) -> i64,
    ) -> Pair {
        Pair {
            lazy: lazy.unwrap(),
            shape: shape.to_vec(),
            plain: indices(shape).map(element).collect(),
        }
    }

    fn given(rng: &mut Rng, shape: &[usize]) -> Pair {
        let plain: Vec<i64> = indices(shape).map(|_| rng.i64(-9..10)).collect();
        Pair { lazy: Array::from_vec(plain.clone(), shape).unwrap(), shape: shape.to_vec(), plain }
    }

    /// With broadcasting.
    fn position(&self, index: &[usize]) -> usize {
        let own = &index[index.len() - self.shape.len()..];
        own.iter()
            .zip(&self.shape)
            .fold(0, |position, (at, extent)| position * extent + at % extent)
    }

    fn at(&self, index: &[usize]) -> i64 {
        self.plain[self.position(index)]
    }

    fn viewed(&self, view: &View) -> Pair {
        Pair::new(self.lazy.view(view), view.shape(), |index| self.at(&in_base(view, &index)))
    }
}

fn apply(op: BinaryOp, a: i64, b: i64) -> i64 {
    op.apply([a.into(), b.into()]).unwrap().as_integer() as i64
}

struct Generator {
    rng: Rng,
    pool: Vec<Pair>,
}

impl Generator {
    fn part(&mut self, shape: &[usize]) -> View {
        (0..shape.len()).fold(View::whole(shape), |view, axis| {
            let (extent, rng) = (shape[axis], &mut self.rng);
            match rng.u8(..8) {
                0..=2 if extent > 2 => view.slice(axis, rng.usize(..3), 1, extent - 2),
                3 if extent > 0 => view.slice(axis, extent - 1, -1, extent),
                4 => view.slice(axis, 0, 2, extent.div_ceil(2)),
                5 if extent > 0 => view.slice(axis, rng.usize(..extent), 1, 1),
                _ => Ok(view),
            }
            .unwrap()
        })
    }

    /// Something that can be broadcast to `shape`: an earlier array or a part of one, if there is any.
    fn fitting(&mut self, shape: &[usize]) -> Pair {
        for _ in 0..30 {
            let candidate = self.pool[self.rng.usize(..self.pool.len())].clone();
            let view = if self.rng.bool() {
                View::whole(&candidate.shape)
            } else {
                self.part(&candidate.shape)
            };
            if view.clone().broadcast_to(shape).is_ok() {
                return candidate.viewed(&view);
            }
        }
        Pair::given(&mut self.rng, shape)
    }

    fn step(&mut self, a: Pair) -> Pair {
        let (shape, axes) = (&a.shape[..], a.shape.len());
        let (axis, op) =
            (self.rng.usize(..axes.max(1)), self.rng.choice(MergeOp::ALL.to_vec()).unwrap());
        match self.rng.u8(..14) {
            0 => a.viewed(&self.part(shape)),
            1 => {
                let mut order: Vec<_> = (0..axes).collect();
                self.rng.shuffle(&mut order);
                a.viewed(&View::whole(shape).permute(&order).unwrap())
            }
            2 if axes > 0 => {
                let (mut shape, extent) = (shape.to_vec(), shape[axis]);
                match (2..extent)
                    .find(|factor| extent % factor == 0)
                    .filter(|_| self.rng.bool() && axes < 4)
                {
                    Some(factor) => drop(shape.splice(axis..=axis, [factor, extent / factor])),
                    None if axis > 0 => shape[axis - 1] *= shape.remove(axis),
                    None => shape.push(1),
                }
                Pair { lazy: a.lazy.reshape(&shape).unwrap(), shape, plain: a.plain }
            }
            3 | 4 => {
                let view = self.part(shape);
                let (value, mut plain) = (self.fitting(view.shape()), a.plain.clone());
                indices(view.shape()).for_each(|index| {
                    plain[a.position(&in_base(&view, &index))] = value.at(&index)
                });
                Pair { lazy: a.lazy.assign(&view, &value.lazy).unwrap(), shape: a.shape, plain }
            }
            5 if axes > 0 && shape[axis] > 1 => {
                let (extent, shift) = (shape[axis], self.rng.choice([1, shape[axis] - 1]).unwrap());
                let piece = |first, length| {
                    a.lazy.view(&View::whole(shape).slice(axis, first, 1, length).unwrap()).unwrap()
                };
                let rolled =
                    Array::concatenate(&[&piece(shift, extent - shift), &piece(0, shift)], axis);
                Pair::new(rolled, shape, |mut index| {
                    index[axis] += shift;
                    a.at(&index)
                })
            }
            6 | 7 if !shape.contains(&0) => {
                let folded: Vec<_> =
                    (0..axes).filter(|&other| other == axis || self.rng.u8(..3) == 0).collect();
                let kept: Vec<_> =
                    (0..axes).map(|it| if folded.contains(&it) { 1 } else { shape[it] }).collect();
                let fold = if self.rng.u8(..4) == 0 { Fold::ArgMax } else { op.into() };
                let mut lines = vec![Vec::new(); kept.iter().product()];
                let result = Pair::new(a.lazy.fold(fold, &folded, true), &kept, |_| 0);
                indices(shape).for_each(|index| lines[result.position(&index)].push(a.at(&index)));
                let total = |line: Vec<i64>| match fold {
                    Fold::Merge(op) => {
                        line.into_iter().reduce(|x, y| apply(op.binary(), x, y)).unwrap()
                    }
                    _ => line
                        .iter()
                        .max()
                        .and_then(|top| line.iter().position(|it| it == top))
                        .unwrap() as i64,
                };
                Pair { plain: lines.into_iter().map(total).collect(), ..result }
            }
            8 if axes > 0 => {
                let (mut plain, stride) =
                    (a.plain.clone(), shape[axis + 1..].iter().product::<usize>());
                for (position, _) in indices(shape).enumerate().filter(|(_, index)| index[axis] > 0)
                {
                    plain[position] = apply(op.binary(), plain[position - stride], plain[position]);
                }
                Pair { lazy: a.lazy.running(op, axis).unwrap(), shape: a.shape, plain }
            }
            9 if !a.plain.is_empty() => {
                let places: Vec<i64> =
                    (0..40).map(|_| self.rng.usize(..a.plain.len()) as i64).collect();
                let positions = Array::from_vec(places.clone(), &[40]).unwrap();
                if self.rng.bool() {
                    return Pair::new(a.lazy.take(&positions), &[40], |index| {
                        a.plain[places[index[0]] as usize]
                    });
                }
                let (values, combine, mut plain) =
                    (self.fitting(&[40]), self.rng.bool().then_some(op), a.plain);
                for (row, &place) in places.iter().enumerate() {
                    let (old, new) = (plain[place as usize], values.at(&[row]));
                    plain[place as usize] = combine.map_or(new, |op| apply(op.binary(), old, new));
                }
                Pair {
                    lazy: a.lazy.scatter(&positions, &values.lazy, None, combine).unwrap(),
                    shape: a.shape,
                    plain,
                }
            }
            10 if axes > 0 && self.rng.bool() => {
                let mask = Array::apply(Op::Binary(BinaryOp::Gt), &[&a.lazy, &Array::scalar(0i64)])
                    .unwrap();
                let plain: Vec<_> = a.plain.into_iter().filter(|&it| it > 0).collect();
                Pair { lazy: a.lazy.select(&mask).unwrap(), shape: vec![plain.len()], plain }
            }
            _ => {
                let b = self.fitting(shape);
                let op = self
                    .rng
                    .choice([BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Xor])
                    .unwrap();
                let shape = broadcast_shapes([shape, &b.shape[..]].into_iter()).unwrap();
                let lazy = Array::apply(Op::Binary(op), &[&a.lazy, &b.lazy]);
                Pair::new(lazy, &shape, |index| apply(op, a.at(&index), b.at(&index)))
            }
        }
    }
}

fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut shape: Vec<usize> = (0..rng.usize(1..4))
        .map(|_| rng.choice([1, 2, 3, 6, 16, 18, 35, 70, 300]).unwrap())
        .collect();
    while shape.iter().product::<usize>() > 12_000 {
        shape.remove(0);
    }
    let pool = vec![Pair::given(&mut rng, &shape), Pair::given(&mut rng, &shape)];
    let mut generator = Generator { rng, pool };
    for _ in 0..generator.rng.usize(2..12) {
        let (count, rng) = (generator.pool.len(), &mut generator.rng);
        let (chosen, is_replaced) =
            (if rng.bool() { count - 1 } else { rng.usize(..count) }, rng.bool());
        let next = generator.step(generator.pool[chosen].clone());
        if is_replaced {
            generator.pool.remove(chosen);
        }
        generator.pool.push(next);
    }
    let Generator { mut rng, mut pool } = generator;
    let first = rng.usize(..pool.len());
    let mut wanted = pool.split_off(first);
    wanted.reverse();
    pool.retain(|_| rng.u8(..4) == 0);
    evaluate(&wanted.iter().map(|pair| &pair.lazy).collect::<Vec<_>>()).unwrap();
    for pair in wanted.iter().chain(&pool) {
        assert_eq!(pair.lazy.shape().unwrap(), pair.shape, "seed {seed}");
        assert!(pair.lazy.to_vec::<i64>().unwrap() == pair.plain, "seed {seed}");
    }
}

#[test]
fn random_graphs_agree_with_plain_loops() {
    let seeds = std::env::var("SPELTER_SEEDS").map_or(600, |count| count.parse().unwrap());
    let levels: Vec<Isa> = Isa::supported().collect();
    let fails = |&seed: &u64| {
        let mut settings = Settings::default();
        (settings.isa, settings.threads) = (levels[seed as usize % levels.len()], 3);
        settings.grain = (seed % 5 == 0).then_some(8);
        std::panic::catch_unwind(|| with_settings(&settings, || run(seed))).is_err()
    };
    assert_eq!((0..seeds).filter(fails).take(10).collect::<Vec<_>>(), [], "these seeds fail");
}
