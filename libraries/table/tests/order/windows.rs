use spelter::Fragment;
use spelter::ir::BinaryOp;
use spelter_table::plan::{Custom, Fold, Frame, FrameBound, FrameUnit, WindowFunction};
use spelter_table::term::Column;
use spelter_table::{Class, ErrorKind};

use super::*;

/// The columns of a window's sample.
const PART: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;
const FILTER: usize = 3;
const OFFSET: usize = 4;
const ROW: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Edge {
    Unbounded,
    Current,
    By(i64),
    /// By the row's number modulo 7, less 3.
    Varying,
}

#[derive(Clone, Copy, Debug)]
struct Span(FrameUnit, Edge, Edge);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Folded {
    Rows,
    Count,
    Sum,
    Min,
    Max,
    /// A monoid that does not commute: the composition of `x -> a * x + 1`.
    Affine,
    Listing,
    SortedListing,
}

#[derive(Clone, Copy, Debug)]
enum Call {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(i64),
    /// With no offset, that is a column.
    Lead {
        offset: Option<i64>,
        has_default: bool,
        ignores_nulls: bool,
    },
    Nth {
        n: Option<i64>,
        from_last: bool,
        ignores_nulls: bool,
        span: Span,
    },
    Fold {
        what: Folded,
        has_filter: bool,
        distinct: bool,
        span: Span,
    },
}

struct Case {
    sample: Sample,
    partition: Vec<usize>,
    order: Vec<By>,
}

/// One partition's rows in order, and the number of each one's group of peers.
struct Partition {
    rows: Vec<usize>,
    peers: Vec<i64>,
}

impl Case {
    fn random(rng: &mut Rng, rows: usize, [part, key, value]: [Kind; 3]) -> Case {
        let sample = Sample::random(rng, rows, &[part, key, value, Kind::Truths, Kind::Few(4)]);
        Case { sample, partition: vec![PART], order: vec![By::random(rng, KEY)] }
    }

    fn frame(&self, Span(unit, start, end): Span) -> Frame {
        let bound = |edge| {
            let offset = match edge {
                Edge::Unbounded => return FrameBound::Unbounded,
                Edge::Current => return FrameBound::Current,
                Edge::By(offset) => Term::integer(offset),
                Edge::Varying => (self.sample.term(ROW))
                    .arithmetic(BinaryOp::Rem, Term::integer(7), DataType::I64)
                    .arithmetic(BinaryOp::Sub, Term::integer(3), DataType::I64),
            };
            if unit != FrameUnit::Range {
                return FrameBound::At(offset);
            }
            let key = self.sample.term(KEY);
            let ty =
                if key.ty().class() == Class::Integer { DataType::HugeInt } else { DataType::F64 };
            let op = if self.order[0].descending { BinaryOp::Sub } else { BinaryOp::Add };
            FrameBound::At(key.convert(ty.clone()).arithmetic(op, offset.convert(ty.clone()), ty))
        };
        Frame { unit, start: bound(start), end: bound(end) }
    }

    fn function(&self, call: Call) -> (Column, WindowFunction) {
        let value = self.sample.term(VALUE);
        let number = |it: Option<i64>| {
            it.map_or(self.sample.term(OFFSET).convert(DataType::I64), Term::integer)
        };
        let own = value.ty().clone();
        let (ty, function) = match call {
            Call::RowNumber => (DataType::I64, WindowFunction::RowNumber),
            Call::Rank => (DataType::I64, WindowFunction::Rank),
            Call::DenseRank => (DataType::I64, WindowFunction::DenseRank),
            Call::PercentRank => (DataType::F64, WindowFunction::PercentRank),
            Call::CumeDist => (DataType::F64, WindowFunction::CumeDist),
            Call::Ntile(tiles) => (DataType::I64, WindowFunction::Ntile(Term::integer(tiles))),
            Call::Lead { offset, has_default, ignores_nulls } => {
                let default = if has_default { value.clone() } else { Term::null(own.clone()) };
                (
                    own,
                    WindowFunction::Lead { value, offset: number(offset), default, ignores_nulls },
                )
            }
            Call::Nth { n, from_last, ignores_nulls, span } => {
                let (n, frame) = (number(n), self.frame(span));
                (own, WindowFunction::Nth { value, n, from_last, ignores_nulls, frame })
            }
            Call::Fold { what, has_filter, distinct, span } => {
                let (ty, monoid, args) = match what {
                    Folded::Rows => (DataType::I64, Monoid::Count, vec![]),
                    Folded::Count => (DataType::I64, Monoid::Count, vec![value]),
                    Folded::Sum if own == DataType::F64 => (own, Monoid::Sum, vec![value]),
                    Folded::Sum => (DataType::HugeInt, Monoid::Sum, vec![value]),
                    Folded::Min => (own, Monoid::Min, vec![value]),
                    Folded::Max => (own, Monoid::Max, vec![value]),
                    Folded::Affine => (
                        DataType::I64,
                        affine(),
                        vec![value.convert(DataType::I64), Term::integer(1)],
                    ),
                    Folded::Listing => (DataType::String, listing(Vec::new()), vec![value]),
                    Folded::SortedListing => (
                        DataType::String,
                        listing(self.sample.sort_keys(&[By::rising(VALUE)])),
                        vec![value],
                    ),
                };
                let filter = has_filter.then(|| self.sample.term(FILTER));
                (
                    ty,
                    WindowFunction::Fold(Fold { monoid, args, filter, distinct }, self.frame(span)),
                )
            }
        };
        (Column::new("result", ty), function)
    }

    fn run(&self, functions: Vec<(Column, WindowFunction)>) -> Result<Vec<Vec<Value>>> {
        let partition = self.partition.iter().map(|&column| self.sample.term(column)).collect();
        let window =
            Operation::Window { partition, order: self.sample.sort_keys(&self.order), functions };
        Ok(self.sample.run(window, &Settings::default())?.split_off(self.sample.columns.len()))
    }

    /// Of many rows, only some are checked, as each takes a walk over its partition.
    fn check(&self, calls: &[Call], seed: u64) {
        let found = self.run(calls.iter().map(|&call| self.function(call)).collect()).unwrap();
        let (mut turn, every) = (0, 1 + self.sample.rows() / 1000 * 5);
        for rows in self.sample.groups(&self.partition, &self.order) {
            let groups = rows.chunk_by(|&a, &b| self.sample.compare(&self.order, a, b).is_eq());
            let peers = groups.zip(0..).flat_map(|(group, id)| vec![id; group.len()]).collect();
            let partition = Partition { rows, peers };
            for (place, &row) in partition.rows.iter().enumerate() {
                turn += 1;
                for (&call, found) in calls.iter().zip(&found).filter(|_| turn % every == 0) {
                    let wanted = self.wanted(call, &partition, place);
                    assert_same(&found[row..=row], &[wanted], &(seed, row, call, &self.order));
                }
            }
        }
    }

    /// The rows of the frame of `place`.
    fn members(
        &self,
        Span(unit, start, end): Span,
        partition: &Partition,
        place: usize,
    ) -> Vec<usize> {
        let Partition { rows, peers } = partition;
        let side = |edge, other: usize| {
            let offset = match edge {
                Edge::Unbounded => return Ordering::Equal,
                Edge::Current => 0,
                Edge::By(offset) => i128::from(offset),
                Edge::Varying => rows[place] as i128 % 7 - 3,
            };
            match (unit, edge) {
                (FrameUnit::Rows, _) => (other as i128 - place as i128).cmp(&offset),
                (FrameUnit::Groups, _) | (_, Edge::Current) => {
                    i128::from(peers[other] - peers[place]).cmp(&offset)
                }
                _ => {
                    let (by, keys) = (self.order[0], &self.sample.columns[KEY]);
                    let offset = if by.descending { -offset } else { offset };
                    let bound = match keys[rows[place]] {
                        Value::Integer(key) => Value::Integer(key + offset),
                        Value::Float(key) => Value::Float(key + offset as f64),
                        _ => Value::Null,
                    };
                    by.compare(&keys[rows[other]], &bound)
                }
            }
        };
        let inside =
            (0..rows.len()).filter(|&other| side(start, other).is_ge() && side(end, other).is_le());
        inside.map(|other| rows[other]).collect()
    }

    fn wanted(&self, call: Call, partition: &Partition, place: usize) -> Value {
        let (Partition { rows, peers }, columns) = (partition, &self.sample.columns);
        let (values, size) = (&columns[VALUE], rows.len());
        let count = |count: usize| Value::Integer(count as i128);
        let before = peers.partition_point(|&id| id < peers[place]);
        let number =
            |it: Option<i64>| it.map(i128::from).or(columns[OFFSET][rows[place]].as_integer());
        let nth = |rows: &[usize], n: i128, backwards: bool, ignores_nulls: bool| {
            let mut found: Vec<_> = rows.iter().map(|&row| &values[row]).collect();
            found.retain(|value| !(ignores_nulls && value.is_null()));
            if backwards {
                found.reverse();
            }
            found.get(usize::try_from(n - 1).ok()?).copied().cloned()
        };
        match call {
            Call::RowNumber => count(place + 1),
            Call::Rank => count(before + 1),
            Call::DenseRank => count(peers[place] as usize + 1),
            Call::PercentRank if size == 1 => Value::Float(0.0),
            Call::PercentRank => Value::Float(before as f64 / (size - 1) as f64),
            Call::CumeDist => {
                Value::Float(peers.partition_point(|&id| id <= peers[place]) as f64 / size as f64)
            }
            Call::Ntile(tiles) => {
                let mut dealt: Vec<usize> = (0..size).map(|place| place % tiles as usize).collect();
                dealt.sort_unstable();
                count(dealt[place] + 1)
            }
            Call::Lead { offset, has_default, ignores_nulls } => {
                let own = values[rows[place]].clone();
                let found = match number(offset) {
                    None => Some(Value::Null),
                    Some(0) => Some(own.clone()),
                    Some(step @ 1..) => nth(&rows[place + 1..], step, false, ignores_nulls),
                    Some(step) => nth(&rows[..place], -step, true, ignores_nulls),
                };
                found.unwrap_or(if has_default { own } else { Value::Null })
            }
            Call::Nth { n, from_last, ignores_nulls, span } => {
                let members = self.members(span, partition, place);
                number(n)
                    .and_then(|n| nth(&members, n, from_last, ignores_nulls))
                    .unwrap_or(Value::Null)
            }
            Call::Fold { what, has_filter, distinct, span } => {
                let mut members = self.members(span, partition, place);
                members.retain(|&row| !has_filter || columns[FILTER][row] == Value::Bool(true));
                if what == Folded::SortedListing {
                    members = self.sample.sorted(&[By::rising(VALUE)], members);
                }
                let members = if distinct { without_repeats(members, values) } else { members };
                folded(what, members.iter().map(|&row| &values[row]).collect())
            }
        }
    }
}

fn affine() -> Monoid {
    let combine = "|f: {i64, i64}, g: {i64, i64}| {f.$0 * g.$0, f.$1 * g.$0 + g.$1}";
    let [combine, identity] =
        [combine, "|| {1L, 0L}"].map(|text| Fragment::parse("affine", text).unwrap());
    Monoid::Custom(Arc::new(Custom { combine, identity, commutes: false }), 1)
}

fn folded(what: Folded, values: Vec<&Value>) -> Value {
    let present = values.iter().copied().filter(|value| !value.is_null()).cloned();
    let add = |a, b| match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => Value::Integer(a + b),
        (Value::Float(a), Value::Float(b)) => Value::Float(a + b),
        other => panic!("{other:?} have no sum"),
    };
    let step = |x: Option<i64>, a: Value| {
        Some(x.unwrap_or(0).wrapping_mul(a.as_integer()? as i64).wrapping_add(1))
    };
    let result = match what {
        Folded::Rows => Some(Value::Integer(values.len() as i128)),
        Folded::Count => Some(Value::Integer(present.count() as i128)),
        Folded::Sum => present.reduce(add),
        Folded::Min => present.min_by(Value::order),
        Folded::Max => present.max_by(Value::order),
        Folded::Affine => present.fold(None, step).map(|x| Value::Integer(x.into())),
        Folded::Listing | Folded::SortedListing => Some(listed(values)),
    };
    result.unwrap_or(Value::Null)
}

fn any_span(rng: &mut Rng) -> Span {
    let mut edge = |sign: i64| match rng.u8(..10) {
        0..3 => Edge::Unbounded,
        3..5 => Edge::Current,
        5 => Edge::Varying,
        6 => Edge::By(sign * [150, i64::MAX][rng.usize(..2)]),
        _ => Edge::By(sign * rng.i64(-2..6)),
    };
    let (start, end) = (edge(-1), edge(1));
    Span(
        [FrameUnit::Rows, FrameUnit::Rows, FrameUnit::Groups, FrameUnit::Range][rng.usize(..4)],
        start,
        end,
    )
}

fn fold(what: Folded, span: Span) -> Call {
    Call::Fold { what, has_filter: false, distinct: false, span }
}

fn any_case(rng: &mut Rng, key: Kind, value: Kind) -> Case {
    let part =
        [Kind::Few(3), Kind::Few(50), Kind::Constant, Kind::Words, Kind::Doubles][rng.usize(..5)];
    let rows = [0, 1, 30, 200, 200, 200][rng.usize(..6)];
    let mut case = Case::random(rng, rows, [part, key, value]);
    case.partition.truncate(rng.usize(..4));
    case
}

fn any_number(rng: &mut Rng) -> Kind {
    [
        Kind::Few(50),
        Kind::Few(3),
        Kind::Rising,
        Kind::Quarters,
        Kind::Doubles,
        Kind::Huge,
        Kind::Singles,
    ][rng.usize(..7)]
}

#[test]
fn ranks_and_neighbours_follow_any_keys() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (key, value) = (any_kind(rng), any_kind(rng));
        let mut case = any_case(rng, key, value);
        case.order.push(By::random(rng, FILTER));
        case.order.truncate(rng.usize(..4));
        let offset = rng.bool().then(|| [-1, 1, 0, -3, 2, i64::MIN, i64::MAX][rng.usize(..7)]);
        let lead = Call::Lead { offset, has_default: rng.bool(), ignores_nulls: rng.bool() };
        case.check(&[Call::RowNumber, Call::Ntile(rng.i64(1..12)), lead], seed);
        case.check(&[Call::Rank, Call::DenseRank, Call::PercentRank, Call::CumeDist], seed);
    }
}

#[test]
fn a_value_is_picked_from_any_frame() {
    for seed in 0..50 {
        let rng = &mut Rng::with_seed(seed);
        let (key, value) = (any_number(rng), any_kind(rng));
        let n = [None, Some(1), Some(1), Some(3), Some(i64::MIN)][rng.usize(..5)];
        let call =
            Call::Nth { n, from_last: rng.bool(), ignores_nulls: rng.bool(), span: any_span(rng) };
        any_case(rng, key, value).check(&[call], seed);
    }
}

#[test]
fn each_monoid_folds_any_frame() {
    use Folded::*;
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let what = [Rows, Count, Sum, Sum, Sum, Min, Max, Affine, Listing, SortedListing]
            [seed as usize % 10];
        let value = match what {
            Sum => [
                Kind::Few(50),
                Kind::Quarters,
                Kind::Quarters,
                Kind::Longs,
                Kind::Huge,
                Kind::Money,
            ][rng.usize(..6)],
            Affine => Kind::Few(50),
            _ => any_kind(rng),
        };
        let (has_filter, distinct) = (rng.u8(..3) == 0, what != Rows && rng.u8(..4) == 0);
        let (key, call) =
            (any_number(rng), Call::Fold { what, has_filter, distinct, span: any_span(rng) });
        any_case(rng, key, value).check(&[call], seed);
    }
}

#[test]
fn repeats_count_once_in_any_frame() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (has_filter, span) = (rng.bool(), any_span(rng));
        let calls = [Folded::Count, Folded::Sum].map(|what| Call::Fold {
            what,
            has_filter,
            distinct: true,
            span,
        });
        let value = [Kind::Few(3), Kind::Few(50), Kind::Longs][rng.usize(..3)];
        any_case(rng, Kind::Few(50), value).check(&calls, seed);
    }
}

#[test]
fn whole_partitions_are_folded_with_no_order() {
    let span = Span(FrameUnit::Range, Edge::Unbounded, Edge::Current);
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        let case = Case { order: Vec::new(), ..any_case(rng, Kind::Constant, Kind::Few(50)) };
        case.check(
            &[Folded::Rows, Folded::Sum, Folded::Max, Folded::Affine].map(|it| fold(it, span)),
            seed,
        );
        case.check(
            &[Call::Fold { what: Folded::Count, has_filter: true, distinct: true, span }],
            seed,
        );
    }
}

#[test]
fn threads_share_one_partition_or_many() {
    use FrameUnit::*;
    let calls = [
        Call::RowNumber,
        Call::Rank,
        Call::Lead { offset: Some(-1), has_default: false, ignores_nulls: true },
        fold(Folded::Sum, Span(Range, Edge::Unbounded, Edge::Current)),
        fold(Folded::Sum, Span(Rows, Edge::By(-6), Edge::Current)),
        fold(Folded::Min, Span(Range, Edge::By(-2), Edge::By(1))),
        fold(Folded::Count, Span(Groups, Edge::By(-1), Edge::Unbounded)),
        Call::Fold {
            what: Folded::Count,
            has_filter: true,
            distinct: true,
            span: Span(Rows, Edge::By(-40), Edge::By(2)),
        },
        fold(Folded::Listing, Span(Rows, Edge::By(-9), Edge::By(9))),
    ];
    let kinds = [
        [Kind::Constant, Kind::Rising, Kind::Quarters],
        [Kind::Few(20_000), Kind::Doubles, Kind::Few(50)],
        [Kind::Words, Kind::Doubles, Kind::Quarters],
    ];
    for (seed, kinds) in (0..).zip(kinds) {
        Case::random(&mut Rng::with_seed(seed), MANY_ROWS, kinds).check(&calls, seed);
    }
}

fn in_order(ty: DataType, values: Vec<Value>) -> Case {
    let rows = || integers(0..values.len() as i64);
    let sample = Sample::new(vec![rows(), rows(), (ty, values.clone())], 2);
    Case { sample, partition: Vec::new(), order: vec![By::rising(KEY)] }
}

#[test]
fn a_float_outside_the_frame_leaves_no_trace() {
    let value = |row| [f64::INFINITY, 1e300, f64::NAN, -1e300].get(row).copied().unwrap_or(0.25);
    let case = in_order(DataType::F64, (0..400).map(|row| Value::Float(value(row))).collect());
    for width in [3, 200] {
        let sum = fold(Folded::Sum, Span(FrameUnit::Rows, Edge::By(1 - width), Edge::Current));
        let found = &case.run(vec![case.function(sum)]).unwrap()[0][3 + width as usize..];
        assert_eq!(found, vec![Value::Float(width as f64 / 4.0); found.len()]);
    }
}

#[test]
fn only_a_frame_whose_sum_does_not_fit_overflows() {
    let huge = |values: [i128; 4]| in_order(DataType::HugeInt, values.map(Value::Integer).into());
    let pairs = fold(Folded::Sum, Span(FrameUnit::Rows, Edge::By(-1), Edge::Current));
    huge([i128::MAX, 0, i128::MAX, i128::MIN]).check(&[pairs], 0);
    let case = huge([0, i128::MAX, 1, 0]);
    assert_eq!(case.run(vec![case.function(pairs)]).unwrap_err().kind, ErrorKind::Fault);

    let case = huge([0, 600, 400, 0]);
    let narrow = Column::new("sum", DataType::Decimal { precision: 3, scale: 0 });
    assert_eq!(
        case.run(vec![(narrow, case.function(pairs).1)]).unwrap_err().kind,
        ErrorKind::Fault
    );
}

#[test]
fn a_filter_guards_the_argument() {
    let case = in_order(DataType::I64, integers([1, i64::MAX, 2]).1);
    let value = case.sample.term(VALUE);
    let doubled = value.clone().arithmetic(BinaryOp::Mul, Term::integer(2), DataType::I64);
    let filter = Some(value.compare(BinaryOp::Lt, Term::integer(5)));
    let sum = Fold { monoid: Monoid::Sum, args: vec![doubled], filter, distinct: false };
    let running = case.frame(Span(FrameUnit::Rows, Edge::Unbounded, Edge::Current));
    let found =
        case.run(vec![(Column::new("sum", DataType::HugeInt), WindowFunction::Fold(sum, running))]);
    assert_eq!(found.unwrap(), [integers([2, 2, 6]).1]);
}

#[test]
fn ntile_of_none_is_an_error() {
    let case = in_order(DataType::I64, integers([1, 2]).1);
    let error = case.run(vec![case.function(Call::Ntile(0))]).unwrap_err();
    assert_eq!(error.message, "ntile takes a number above zero, not 0");
}
