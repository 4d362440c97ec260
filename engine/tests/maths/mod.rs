//! The maths functions: their errors against a more precise reference, their special values, and
//! that a row's bits depend neither on the instruction set nor on the rows around it.
//!
//! `SPELTER_MATHS_ROWS` sets the length of each sweep, and `--nocapture` shows the worst errors.

mod arguments;
mod precise;

use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Array, Column, Data, Isa, Literal, Program, Scalar};

use self::arguments::{Arguments, limits, special_values};
use self::precise::{Pair, Scaled, times_two_to};
use crate::gpu;
use crate::ways::settings;

const PRECISIONS: [Scalar; 2] = [Scalar::F32, Scalar::F64];
const BATCH_ROWS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Unary(UnaryOp),
    Binary(BinaryOp),
}

impl Function {
    fn all() -> impl Iterator<Item = Function> {
        use UnaryOp::*;
        let unary = [Exp, Log, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Erf];
        let binary = [BinaryOp::Pow, BinaryOp::Rem];
        unary.map(Function::Unary).into_iter().chain(binary.map(Function::Binary))
    }

    fn text(self, [x, y]: [&str; 2]) -> String {
        match self {
            Function::Unary(op) => format!("{op}({x})"),
            Function::Binary(BinaryOp::Rem) => format!("{x} % {y}"),
            Function::Binary(op) => format!("{op}({x}, {y})"),
        }
    }

    fn allowed_ulp(self) -> f64 {
        match self {
            Function::Binary(BinaryOp::Rem) => 0.0,
            Function::Unary(UnaryOp::Exp | UnaryOp::Log) => 1.0,
            _ => 2.0,
        }
    }

    /// The result of a scalar maths library, which has the right special values.
    fn expected(self, scalar: Scalar, operands: [f64; 2]) -> f64 {
        let [x, y] = operands.map(|x| Literal::float(scalar, x));
        match self {
            Function::Unary(op) => op.apply([x]).unwrap().as_float(),
            // The interpreter's is off by hundreds of ulp for exponents past 2^31.
            Function::Binary(BinaryOp::Pow) => {
                Literal::float(scalar, x.as_float().powf(y.as_float())).as_float()
            }
            Function::Binary(op) => op.apply([x, y]).unwrap().as_float(),
        }
    }

    /// How far `result` is from the true value, in units of that value's last place. A wrong
    /// special value is infinitely far.
    fn error(self, scalar: Scalar, operands @ [x, y]: [f64; 2], result: f64) -> f64 {
        let expected = self.expected(scalar, operands);
        let rough = self.expected(Scalar::F64, operands);
        let is_special = |x: f64| x == 0.0 || !x.is_finite();
        let y_is_special = matches!(self, Function::Binary(_)) && is_special(y);
        // On the very edge of overflow or underflow, a result may round either way.
        let [least, _, greatest] = limits(scalar);
        let on_edge = self.allowed_ulp() > 0.0 && [least, greatest].contains(&result.abs());
        let exact = is_special(x) || y_is_special || (is_special(expected) && !on_edge);
        if exact || expected.signum() != result.signum() {
            return if same(result, expected) { 0.0 } else { f64::INFINITY };
        }
        let precise = match self {
            _ if scalar == Scalar::F32 => None,
            Function::Unary(op) => precise::unary(op, x),
            Function::Binary(BinaryOp::Pow) => Some(precise::pow(x, y)),
            Function::Binary(_) => None,
        };
        let Scaled(truth, power) = precise.unwrap_or(Scaled(rough.into(), 0));
        let exponent = (truth.0.abs().to_bits() >> 52) as i32 - 1023;
        let is_under = truth.0.to_bits() << 12 == 0 && truth.0 * truth.1 < 0.0;
        let last_place = exponent - i32::from(is_under) + 1 - digits(scalar);
        let last_place = last_place.max(least.log2() as i32 - power);
        let finite = Pair::from(times_two_to(result.clamp(-greatest, greatest), -power));
        let overflow = if result.is_infinite() { result.signum() } else { 0.0 };
        (times_two_to((finite - truth).0, -last_place) + overflow).abs()
    }
}

fn digits(scalar: Scalar) -> i32 {
    (if scalar == Scalar::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }) as i32
}

/// A NaN's sign and payload are unspecified.
fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// One function of one precision, compiled for every level.
struct Kernels {
    function: Function,
    scalar: Scalar,
    programs: Vec<(Isa, Program)>,
}

impl Kernels {
    fn new(function: Function, scalar: Scalar) -> Kernels {
        Kernels::with_operands(function, scalar, ["row.$0", "row.$1"])
    }

    fn source(function: Function, scalar: Scalar, operands: [&str; 2]) -> String {
        format!(
            "|xs: vec[{scalar}], ys: vec[{scalar}], x: {scalar}, y: {scalar}|
               map(zip(xs, ys), |row| {})",
            function.text(operands)
        )
    }

    fn with_operands(function: Function, scalar: Scalar, operands: [&str; 2]) -> Kernels {
        let source = Kernels::source(function, scalar, operands);
        let compile = |isa| (isa, Program::compile("maths", &source, &settings(isa, 1)).unwrap());
        Kernels { function, scalar, programs: Isa::supported().map(compile).collect() }
    }

    /// The results, which all levels agree on. The scalar level has no neighbours to depend on.
    fn run(&self, rows: &[[f64; 2]]) -> Vec<f64> {
        let [xs, ys] = [0, 1].map(|operand| {
            let values = rows.iter().map(|row| row[operand]);
            Data::from(match self.scalar {
                Scalar::F32 => Column::from(values.map(|x| x as f32).collect::<Vec<_>>()),
                _ => Column::from(values.collect::<Vec<_>>()),
            })
        });
        let [x, y] = rows[0].map(|x| Data::Scalar(Literal::float(self.scalar, x)));
        let args = [xs, ys, x, y];
        let mut outcomes = self.programs.iter().map(|(isa, program)| {
            let Data::Vector(Array::Scalars(column)) = program.run(&args).unwrap() else {
                panic!("the result is not a vector of scalars")
            };
            (isa, (0..rows.len()).map(|row| column.get(row).as_float()).collect::<Vec<_>>())
        });
        let (_, first) = outcomes.next().unwrap();
        for (isa, results) in outcomes {
            for ((&row, &a), b) in rows.iter().zip(&first).zip(results) {
                assert!(same(a, b), "{} is {a:e}, but {b:e} with {isa}", self.describe(row));
            }
        }
        first
    }

    fn describe(&self, [x, y]: [f64; 2]) -> String {
        format!("{} {}", self.scalar, self.function.text([&format!("{x:e}"), &format!("{y:e}")]))
    }

    /// Asserts that the worst error is allowed, and describes it.
    fn check(&self, rows: impl Iterator<Item = [f64; 2]>) -> String {
        let (mut rows, mut worst) = (rows.peekable(), (-1.0, [0.0; 2], 0.0));
        while rows.peek().is_some() {
            let batch: Vec<_> = rows.by_ref().take(BATCH_ROWS).collect();
            for (&row, result) in batch.iter().zip(self.run(&batch)) {
                let error = self.function.error(self.scalar, row, result);
                if error.total_cmp(&worst.0).is_gt() {
                    worst = (error, row, result);
                }
            }
        }
        let (error, row, result) = worst;
        let report = format!("{error:.3} ulp: {} gave {result:e}", self.describe(row));
        assert!((0.0..=self.function.allowed_ulp()).contains(&error), "{report}");
        report
    }
}

fn sweep_rows() -> usize {
    std::env::var("SPELTER_MATHS_ROWS").map_or(BATCH_ROWS, |rows| rows.parse().unwrap())
}

fn sweep(function: Function) {
    for scalar in PRECISIONS {
        let kernels = Kernels::new(function, scalar);
        let mut arguments = Arguments { rng: fastrand::Rng::with_seed(1), scalar };
        println!("{}", kernels.check((0..sweep_rows()).map(|_| arguments.next(function))));
        if let (Function::Unary(_), Scalar::F32) = (function, scalar) {
            // Neighbours are alike here, so whole rounds stay on the hot path.
            let patterns = (0..=u32::MAX).step_by((u32::MAX as usize / sweep_rows()) | 1);
            println!("{}", kernels.check(patterns.map(|bits| [f32::from_bits(bits).into(), 0.0])));
        }
    }
}

macro_rules! sweeps {
    ($($name:ident $arity:ident $op:path),*) => {$(
        #[test]
        fn $name() {
            sweep(Function::$arity($op));
        }
    )*};
}

mod is_accurate {
    use super::BinaryOp::{Pow, Rem};
    use super::UnaryOp::*;
    use super::{Function, sweep};

    sweeps!(exp Unary Exp, log Unary Log, sin Unary Sin, cos Unary Cos, tan Unary Tan);
    sweeps!(asin Unary Asin, acos Unary Acos, atan Unary Atan, erf Unary Erf);
    sweeps!(sinh Unary Sinh, cosh Unary Cosh, tanh Unary Tanh, pow Binary Pow, fmod Binary Rem);
}

#[test]
fn special_values_are_exact_among_ordinary_rows() {
    for (function, scalar) in Function::all().flat_map(|f| PRECISIONS.map(|scalar| (f, scalar))) {
        let values = special_values(scalar);
        let seconds = if let Function::Unary(_) = function { &[0.0] } else { &values[..] };
        let specials = values.iter().flat_map(|&x| seconds.iter().map(move |&y| [x, y]));
        // Each is alone in its round, and in another lane than the last.
        let ordinary = (1..=66).map(|k| [f64::from(k) / 128.0, 0.375]);
        let rows = specials.flat_map(|special| ordinary.clone().chain([special]));
        Kernels::new(function, scalar).check(rows);
    }
}

#[test]
fn a_gpu_is_as_accurate() {
    needs_gpu!();
    for (function, scalar) in Function::all().flat_map(|f| PRECISIONS.map(|scalar| (f, scalar))) {
        let source = Kernels::source(function, scalar, ["row.$0", "row.$1"]);
        let mut kernels = Kernels::new(function, scalar);
        // Huge arguments of these take another path there.
        if matches!(function, Function::Unary(UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tan)) {
            kernels.programs.clear();
        }
        kernels.programs.push((Isa::Scalar, gpu::compile(&source, &gpu::strict())));
        let (values, mut arguments) =
            (special_values(scalar), Arguments { rng: fastrand::Rng::with_seed(2), scalar });
        let specials = values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y]));
        kernels.check(specials.chain((0..sweep_rows()).map(|_| arguments.next(function))));
    }
}

#[test]
fn an_operand_may_be_the_same_for_every_row() {
    for (function, scalar) in Function::all().flat_map(|f| PRECISIONS.map(|scalar| (f, scalar))) {
        let values = special_values(scalar);
        let kernels = Kernels::with_operands(function, scalar, ["x", "row.$1"]);
        for &x in &values {
            kernels.check(values.iter().map(|&y| [x, y]));
        }
        if let Function::Binary(_) = function {
            let kernels = Kernels::with_operands(function, scalar, ["row.$0", "y"]);
            for &y in &values {
                kernels.check(values.iter().map(|&x| [x, y]));
            }
        }
    }
}

#[test]
fn log_asin_and_acos_are_correctly_rounded_at_one() {
    use UnaryOp::*;
    for scalar in PRECISIONS {
        for op in [Log, Asin, Acos] {
            let (function, rows) = (Function::Unary(op), [[1.0, 0.0], [-1.0, 0.0]]);
            for (row, result) in rows.into_iter().zip(Kernels::new(function, scalar).run(&rows)) {
                assert!(same(result, function.expected(scalar, row)), "{scalar} {op} {row:?}");
            }
        }
    }
}

#[test]
fn powers_that_a_float_can_hold_are_exact() {
    for scalar in PRECISIONS {
        let mut cases = vec![([2.0, -140.0], 2f64.powi(-140)), ([0.25, -1.5], 8.0)];
        for base in (2..200).map(f64::from) {
            let exponents = (0..).take_while(|&n| base.powi(n) < 2f64.powi(digits(scalar)));
            for n in exponents {
                cases.push(([-base, n.into()], (-base).powi(n)));
                cases.push(([base * base, f64::from(n) / 2.0], base.powi(n)));
            }
        }
        let (rows, powers): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        let kernels = Kernels::new(Function::Binary(BinaryOp::Pow), scalar);
        for ((&row, power), result) in rows.iter().zip(powers).zip(kernels.run(&rows)) {
            assert_eq!(result, power, "{}", kernels.describe(row));
        }
    }
}

#[test]
fn erf_and_tanh_level_off_at_one() {
    let rows: Vec<_> = (0..100).map(|k| [20.0 + f64::from(k).powi(3), 0.0]).collect();
    for (op, scalar) in [UnaryOp::Erf, UnaryOp::Tanh]
        .into_iter()
        .flat_map(|op| PRECISIONS.map(|scalar| (op, scalar)))
    {
        let results = Kernels::new(Function::Unary(op), scalar).run(&rows);
        assert!(results.into_iter().all(|result| result == 1.0), "{scalar} {op}");
    }
}

/// Else `acos(cos(x))` could be a NaN.
#[test]
fn sines_and_cosines_never_pass_one() {
    for scalar in PRECISIONS {
        let step = 2f64.powi(-digits(scalar) / 2 - 10);
        let offsets = (-10_000..10_000).map(|k| f64::from(k) * step);
        for (op, peak) in [(UnaryOp::Sin, std::f64::consts::FRAC_PI_2), (UnaryOp::Cos, 0.0)] {
            let rows: Vec<_> = offsets.clone().map(|offset| [peak + offset, 0.0]).collect();
            let results = Kernels::new(Function::Unary(op), scalar).run(&rows);
            assert_eq!(results[rows.len() / 2], 1.0, "{scalar} {op}");
            assert_eq!(results.into_iter().fold(0.0, f64::max), 1.0, "{scalar} {op}");
        }
    }
}
