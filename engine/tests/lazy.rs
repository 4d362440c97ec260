//! The Rust API of lazy handles, against plain Rust.

use spelter::{
    Array, Column, Data, FaultKind, Isa, Lazy, MergeOp, appender, constant, evaluate, explain,
    if_else, iterate, merger, range, vecmerger, zip,
};

use crate::ways::settings;

#[test]
fn operators_mix_vectors_scalars_and_numbers() {
    let (a, b) = (vec![1f32, 4.0, 9.0], vec![2f32, 2.0, 0.5]);
    let (x, y) = (Lazy::from(&a), Lazy::from(&b));
    let scaled = (1.0 - &x.sqrt() * &y) / x.sum() * 14.0;
    assert_eq!(*scaled.evaluate().unwrap(), [-1.0, -3.0, -0.5]);
    let chosen = (x.gt(&y) & !x.eq(9.0)).select(-&x, y.max());
    assert_eq!(*chosen.evaluate().unwrap(), [2.0, -4.0, 2.0]);
    assert_eq!(*(x.cast::<u8>() % 4).maximum(1).evaluate().unwrap(), [1, 1, 1]);
}

#[test]
fn several_outputs_share_one_loop() {
    let numbers: Vec<i64> = (0..1000).collect();
    // Wrapped twice, as two libraries would.
    let (even, squares) =
        (Lazy::from(&numbers).filter(|n| (n % 2).eq(0)), Lazy::from(&numbers).map(|n| &n * &n));
    let outputs = (&even, even.len(), squares.sum(), squares.max());
    assert!(explain(outputs.clone()).unwrap().contains("After fusion: 1 loop\n"));
    let (even, count, total, greatest) = evaluate(outputs).unwrap();
    assert!(even.iter().copied().eq((0..1000).step_by(2)));
    assert_eq!((count, total, greatest), (500, numbers.iter().map(|n| n * n).sum(), 999 * 999));
}

#[test]
fn raw_loops_take_tuples_of_builders() {
    let (keys, weights) = (vec![2i64, 0, 2, 1], vec![1.5, 2.0, 4.0, -1.0]);
    let builders = (
        appender::<(i64, f64)>(),
        merger::<f64>(MergeOp::Min),
        vecmerger(MergeOp::Add, &Lazy::from(vec![0.0; 3])),
    );
    let filled = zip((&Lazy::from(&keys), &Lazy::from(&weights))).for_each(
        builders,
        |builders, index, (key, weight)| {
            let (heavy, least, totals) = builders.split();
            (
                heavy.merge_if(weight.gt(1.5), (index, &weight)),
                least.merge(&weight),
                totals.merge((key, weight)),
            )
        },
    );
    let (heavy, least, totals) = filled.split();
    let ((rows, heavy), least, totals) =
        evaluate((heavy.result(), least.result(), totals.result())).unwrap();
    assert_eq!(
        (&*rows, &*heavy, least, &*totals),
        (&[1, 2][..], &[2.0, 4.0][..], -1.0, &[2.0, -1.0, 5.5][..])
    );
}

#[test]
fn branches_loops_and_nested_vectors() {
    let collatz = range(1i64, 8i64, 1).map(|start| {
        let steps = iterate((start, 0), |state| {
            let (n, steps) = state.split();
            let next = if_else((&n % 2).eq(0), || &n / 2, || &n * 3 + 1);
            ((next.clone(), steps + 1), next.ne(1))
        });
        steps.split().1
    });
    assert_eq!(*collatz.evaluate().unwrap(), [3, 1, 7, 2, 5, 8, 16]);
    let items = Box::new(Array::Scalars(Column::from(vec![1, 2, 3, 4])));
    let rows = Lazy::<Vec<Vec<i32>>>::from_data(Data::Vector(Array::Vectors {
        offsets: vec![0, 3, 3, 4],
        items,
    }))
    .unwrap();
    let reversed = rows
        .map(|row| row.strided(row.len() - 1, -1i64, -1).map(|item| item + row.sum()))
        .evaluate()
        .unwrap();
    assert_eq!((reversed.offsets, &*reversed.items), (vec![0, 3, 3, 4], &[9, 8, 7, 8][..]));
}

#[test]
fn errors_name_the_call() {
    let (short, long) = (Lazy::from(vec![1, 2]), Lazy::from(vec![1, 2, 3]));
    let fine = &short + &short * 2;
    let (unequal, line) = (&fine + &long, line!());
    let error = (unequal * &short).sum().evaluate().unwrap_err();
    assert_eq!(error.fault_kind(), Some(FaultKind::UnequalLengths { first: 2, other: 3 }));
    assert!(error.to_string().contains(&format!("lazy.rs:{line}:")), "{error}");

    let builder = appender::<i32>();
    let (first, line) = (builder.merge(1), line!());
    let error = evaluate((first.result(), builder.merge(2).result())).unwrap_err().to_string();
    assert!(
        error.contains("already used") && error.contains(&format!("lazy.rs:{line}:")),
        "{error}"
    );

    let mut escaped = None;
    let _ = short.map(|element| escaped.insert(element).clone());
    assert!(escaped.unwrap().evaluate().unwrap_err().to_string().contains("outside"));

    let ragged =
        Array::Structs(vec![Array::Scalars(vec![1].into()), Array::Scalars(vec![1, 2].into())]);
    let error = Lazy::<Vec<(i32, i32)>>::from_data(Data::Vector(ragged)).unwrap_err();
    assert!(error.to_string().contains("column 1 has 2 rows, but column 0 has 1"), "{error}");
}

#[test]
fn the_cache_tells_literals_apart() {
    fn times<T: spelter::Number>(x: T, factor: T) -> T {
        (Lazy::from(vec![x]) * constant(factor)).evaluate().unwrap()[0]
    }
    assert_eq!((times(3i64, 1), times(3.0, 1.0)), (3, 3.0));
    assert_eq!([0.0, -0.0].map(|zero| 1.0 / times(3.0, zero)), [f64::INFINITY, f64::NEG_INFINITY]);
    let sum = |a: &[i32], b: &[i32]| (Lazy::from(a) + Lazy::from(b)).evaluate().unwrap()[0];
    let one = [1];
    assert_eq!((sum(&one, &one), sum(&one, &[5])), (2, 6));
}

#[test]
fn a_deep_graph_needs_no_deep_stack() {
    let work = || {
        let x = Lazy::from(vec![2i64]);
        let total = (0..10_000).fold(x.clone(), |total, _| total + &x);
        assert!(format!("{total:?}").contains("Vec<i64>"));
        assert!(total.explain().unwrap().contains("As written: 10000 loops"));
        assert_eq!(*total.evaluate().unwrap(), [20_002]);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn an_empty_input_is_never_read() {
    for isa in Isa::supported() {
        let x = Lazy::from(&[0f64; 0][..]);
        let (squares, total, count) =
            settings(isa, 2).evaluate((&x * &x, x.sum(), x.len())).unwrap();
        assert_eq!((squares.len(), total, count), (0, 0.0, 0));
    }
}

fn parallel_sum(rows: i64) -> (i64, usize) {
    let (total, stats) = settings(Isa::best(), 2)
        .evaluate_measured(range(0i64, rows, 1).reduce(MergeOp::Add))
        .unwrap();
    (total, stats.threads)
}

#[test]
fn callers_may_evaluate_at_once() {
    std::thread::scope(|scope| {
        for caller in 0..4 {
            scope.spawn(move || {
                for rows in (0..100).map(|round| 1_000_000 + 7 * round + caller) {
                    assert_eq!(parallel_sum(rows).0, rows * (rows - 1) / 2);
                }
            });
        }
    });
}

#[test]
fn a_forked_child_has_its_own_workers() {
    let (expected, _) = parallel_sum(20_000_000);
    // SAFETY: the child only evaluates, and then exits without running the parent's destructors.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let works = std::panic::catch_unwind(|| {
            (0..500).any(|_| parallel_sum(20_000_000) == (expected, 2))
        });
        // SAFETY: as above.
        unsafe { libc::_exit(i32::from(works.ok() != Some(true))) };
    }
    let mut status = -1;
    // SAFETY: `status` is valid for the write.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
}

/// The cache is the whole process's, so this runs in one of its own.
#[test]
fn the_cache_is_bounded_and_frees_its_code() {
    if std::env::var_os("SPELTER_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone
            .args(["--exact", "lazy::the_cache_is_bounded_and_frees_its_code"])
            .env("SPELTER_TEST_ALONE", "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }
    let scaled = |rows: i64, factor: i64| {
        range(0i64, rows, 1).map(|row| row * factor).sum().evaluate().unwrap()
    };
    assert_eq!((scaled(3, 2), scaled(100, 5)), (6, 24_750));
    assert_eq!(spelter::cached_plans(), 1, "a new length or coefficient compiles nothing");
    let fill = |plans: std::ops::Range<i64>| {
        plans.for_each(|plan| assert_eq!(constant(plan).evaluate().unwrap(), plan));
        (spelter::cached_plans(), spelter::mapped_code_bytes())
    };
    assert_eq!(fill(1000..1600), fill(2000..2600));
    spelter::clear_caches();
    assert_eq!((spelter::cached_plans(), spelter::mapped_code_bytes()), (0, 0));

    for rows in [3i64, 5] {
        let text =
            spelter::Fragment::parse("odd", "|v: vec[i64]| map(v, |x| 2L * x + 1L)").unwrap();
        let odd =
            spelter::AnyLazy::apply(&text, &[&range(0i64, rows, 1).collect().into()]).unwrap();
        let added = spelter::Monoid::new(0i64, |a, b| (a + b) & 1023);
        assert_eq!(
            odd.typed::<Vec<i64>>().unwrap().rows().reduce(added).evaluate().unwrap(),
            rows * rows
        );
        assert_eq!(spelter::cached_plans(), 1, "a fragment or monoid made anew is found");
    }
}
