//! The methods of expressions, by Polars's names. Each is defined once, for Rust and for hosts that
//! call it by its name.

use std::ops;

use spelter::ir::UnaryOp;

use super::aggregates as of_rows;
use super::expr::{AggregateMeaning, Kind, RowMeaning, WindowMeaning};
use super::meanings::{self, adapted, compare, float, float_function, maths, sql};
use super::strings::{self, Strings};
use super::times::{self, Times};
use super::{Expr, IntoColumn, when};
use crate::functions::call;
use crate::term::Term;
use crate::{DataType, Error, Result};

/// Defines methods whose arguments are all expressions, and a function that finds them by name.
macro_rules! methods {
    ($owner:ident, $by_name:ident; $($(#[$doc:meta])* $name:ident($this:ident $(, $arg:ident)*) => $body:expr;)*) => {
        impl $owner {$(
            $(#[$doc])*
            pub fn $name(&self $(, $arg: impl Into<Expr>)*) -> Expr {
                let $this: Expr = self.into();
                $(let $arg: Expr = $arg.into();)*
                $body
            }
        )*}

        pub(super) fn $by_name(owner: &$owner, name: &str, args: &[Expr]) -> Option<Expr> {
            match (name, args) {
                $((stringify!($name), [$($arg),*]) => Some($owner::$name(owner $(, $arg)*)),)*
                _ => None,
            }
        }
    };
}

pub(super) use methods;

pub(super) fn row<const N: usize>(args: [Expr; N], meaning: RowMeaning) -> Expr {
    Expr::new(Kind::Row(meaning), args)
}

pub(super) fn aggregate<const N: usize>(args: [Expr; N], meaning: AggregateMeaning) -> Expr {
    Expr::new(Kind::Aggregate(meaning), args)
}

fn window<const N: usize>(args: [Expr; N], meaning: WindowMeaning) -> Expr {
    Expr::new(Kind::Window(meaning), args)
}

methods! { Expr, by_name;
    /// `+`, which also joins strings.
    plus(x, y) => row([x, y], meanings::add);
    minus(x, y) => row([x, y], meanings::subtract);
    times(x, y) => row([x, y], meanings::multiply);
    /// `/`, which gives a float for integers too.
    true_div(x, y) => row([x, y], meanings::divide);
    /// Rounds down. An integer divided by zero is null.
    floor_div(x, y) => row([x, y], meanings::floor_divide);
    /// `%`, which has the sign of the divisor.
    modulo(x, y) => row([x, y], meanings::modulo);
    /// It is an integer only for an integer to a constant whole power.
    pow(x, exponent) => row([x, exponent], meanings::power);
    negated(x) => row([x], |x| sql("-", [&x[0]]));

    eq(x, y) => row([x, y], |args| compare("=", args));
    ne(x, y) => row([x, y], |args| compare("<>", args));
    lt(x, y) => row([x, y], |args| compare("<", args));
    le(x, y) => row([x, y], |args| compare("<=", args));
    gt(x, y) => row([x, y], |args| compare(">", args));
    ge(x, y) => row([x, y], |args| compare(">=", args));
    /// A null is equal to a null, and to nothing else.
    eq_missing(x, y) => !x.ne_missing(y);
    ne_missing(x, y) => row([x, y], |args| compare("is_distinct_from", args));
    /// Both bounds are included.
    is_between(x, least, greatest) => x.ge(least) & x.le(greatest);
    /// `&`, on conditions or on the bits of integers.
    and(x, y) => row([x, y], |args| meanings::logic("and", "&", args));
    or(x, y) => row([x, y], |args| meanings::logic("or", "|", args));
    xor(x, y) => row([x, y], |args| meanings::logic("<>", "xor", args));
    inverted(x) => row([x], |args| meanings::logic("not", "~", args));

    is_null(x) => row([x], |x| Ok(x[0].clone().is_null()));
    is_not_null(x) => !x.is_null();
    is_nan(x) => row([x], |x| sql("isnan", [&float(&x[0])?]));
    is_not_nan(x) => !x.is_nan();
    is_finite(x) => row([x], |x| sql("isfinite", [&float(&x[0])?]));
    is_infinite(x) => row([x], |x| sql("isinf", [&float(&x[0])?]));
    fill_null(x, value) => row([x, value], |args| call("coalesce", adapted(args)?));
    /// The other's values, under this one's name.
    replaced_by(x, other) => row([x, other], |args| Ok(args[1].clone()));
    fill_nan(x, value) => when(x.is_not_nan().fill_null(true)).then(x).otherwise(value);

    abs(x) => row([x], |x| sql("abs", [&x[0]]));
    sign(x) => row([x], |x| meanings::sign(&x[0]));
    floor(x) => row([x], |x| meanings::to_whole("floor", &x[0]));
    ceil(x) => row([x], |x| meanings::to_whole("ceil", &x[0]));
    /// Halves go to the even neighbour.
    round(x, decimals) => row([x, decimals], meanings::round);
    /// A null bound is no bound.
    clip(x, least, greatest) => row([x, least, greatest], meanings::clip);
    sqrt(x) => row([x], |x| maths(UnaryOp::Sqrt, &x[0]));
    cbrt(x) => row([x], |x| float_function("cbrt", &x[0]));
    exp(x) => row([x], |x| maths(UnaryOp::Exp, &x[0]));
    /// The natural logarithm.
    ln(x) => row([x], |x| maths(UnaryOp::Log, &x[0]));
    log(x, base) => x.ln() / base.ln();
    log10(x) => row([x], |x| float_function("log10", &x[0]));
    /// The rounding of `1 + x` is divided out again.
    log1p(x) => {
        let sum = &x + 1.0;
        when(sum.ne(1.0) & sum.is_finite()).then(&x / (&sum - 1.0) * sum.ln()).otherwise(
            when(x.lt(-1.0)).then(sum.ln()).otherwise(&x * 1.0),
        )
    };
    sin(x) => row([x], |x| maths(UnaryOp::Sin, &x[0]));
    cos(x) => row([x], |x| maths(UnaryOp::Cos, &x[0]));
    tan(x) => row([x], |x| maths(UnaryOp::Tan, &x[0]));
    arcsin(x) => row([x], |x| maths(UnaryOp::Asin, &x[0]));
    arccos(x) => row([x], |x| maths(UnaryOp::Acos, &x[0]));
    arctan(x) => row([x], |x| maths(UnaryOp::Atan, &x[0]));
    sinh(x) => row([x], |x| maths(UnaryOp::Sinh, &x[0]));
    cosh(x) => row([x], |x| maths(UnaryOp::Cosh, &x[0]));
    tanh(x) => row([x], |x| maths(UnaryOp::Tanh, &x[0]));
    arcsinh(x) => row([x], |x| float_function("asinh", &x[0]));
    arccosh(x) => row([x], |x| float_function("acosh", &x[0]));
    arctanh(x) => row([x], |x| float_function("atanh", &x[0]));
    cot(x) => x.tan().pow(-1.0);
    degrees(x) => x * (180.0 / std::f64::consts::PI);
    radians(x) => x * (std::f64::consts::PI / 180.0);

    /// Keeps these rows for the aggregate that follows.
    filter(x, condition) => Expr::new(Kind::Filtered, [x, condition]);
    /// Keeps one of each value for the aggregate that follows.
    unique(x) => Expr::new(Kind::Unique, [x]);
    drop_nulls(x) => x.filter(x.unmodified().is_not_null());

    /// The sum of nothing is zero.
    sum(x) => aggregate([x], of_rows::sum);
    product(x) => aggregate([x], of_rows::product);
    mean(x) => aggregate([x], of_rows::mean);
    /// It is NaN only if all values are. So is `max`.
    min(x) => aggregate([x], of_rows::min);
    max(x) => aggregate([x], of_rows::max);
    median(x) => aggregate([x], of_rows::median);
    /// Between two values it takes the `"nearest"`, `"lower"`, `"higher"`, `"midpoint"` or `"linear"`.
    quantile(x, fraction, interpolation) => aggregate([x, fraction, interpolation], of_rows::quantile);
    std(x, ddof) => aggregate([x, ddof], of_rows::std);
    var(x, ddof) => aggregate([x, ddof], of_rows::var);
    /// The values that are not null.
    count(x) => aggregate([x], of_rows::count);
    len(x) => aggregate([x], of_rows::len);
    null_count(x) => aggregate([x], of_rows::null_count);
    has_nulls(x) => x.null_count().gt(0);
    /// Its value in the row that has the least key. Null keys are passed over.
    min_by(x, key) => x.filter(key.is_not_null()).sort_by([key.asc()]).first();
    max_by(x, key) => x.filter(key.is_not_null()).sort_by([key.desc()]).first();
    /// Null counts as a value.
    n_unique(x) => x.unique().len();
    first(x) => aggregate([x], |folds, x| folds.call("first", [x[0].clone()]));
    last(x) => aggregate([x], |folds, x| folds.call("last", [x[0].clone()]));
    any(x) => aggregate([x], |folds, x| of_rows::logical(folds, "bool_or", &x[0], false));
    all(x) => aggregate([x], |folds, x| of_rows::logical(folds, "bool_and", &x[0], true));
    /// The values as one list.
    implode(x) => aggregate([x], |folds, x| folds.call("list", [x[0].clone()]));

    /// The value `n` rows earlier, or else `fill`.
    shift(x, n, fill) => window([x, n, fill], of_rows::shift);
    diff(x, n) => &x - x.shift(n, None);
    pct_change(x, n) => x.diff(&n) / x.shift(n, None);
    forward_fill(x) => window([x], |windows, x| of_rows::fill(windows, &x[0], true));
    backward_fill(x) => window([x], |windows, x| of_rows::fill(windows, &x[0], false));
    /// From 1. The method is `"average"`, `"min"`, `"max"`, `"dense"` or `"ordinal"`.
    rank(x, method, descending) => window([x, method, descending], of_rows::rank);
    cum_sum(x, reverse) => window([x, reverse], |w, args| of_rows::cumulative(w, of_rows::sum, args));
    cum_prod(x, reverse) => window([x, reverse], |w, args| of_rows::cumulative(w, of_rows::product, args));
    cum_min(x, reverse) => window([x, reverse], |w, args| of_rows::cumulative(w, of_rows::min, args));
    cum_max(x, reverse) => window([x, reverse], |w, args| of_rows::cumulative(w, of_rows::max, args));
    cum_count(x, reverse) => window([x, reverse], |w, args| of_rows::running(w, of_rows::count, args));
    /// Over `size` rows that end at this one, or have it at their center. With fewer values than
    /// `fewest`, which is `size` if it is null, the result is null.
    rolling_sum(x, size, fewest, center) => {
        window([x, size, fewest, center], |w, args| of_rows::rolling(w, of_rows::sum, args))
    };
    rolling_mean(x, size, fewest, center) => {
        window([x, size, fewest, center], |w, args| of_rows::rolling(w, of_rows::mean, args))
    };
    rolling_min(x, size, fewest, center) => {
        window([x, size, fewest, center], |w, args| of_rows::rolling(w, of_rows::min, args))
    };
    rolling_max(x, size, fewest, center) => {
        window([x, size, fewest, center], |w, args| of_rows::rolling(w, of_rows::max, args))
    };
    rolling_median(x, size, fewest, center) => {
        window([x, size, fewest, center], |w, args| of_rows::rolling(w, of_rows::median, args))
    };
    rolling_std(x, size, fewest, center, ddof) => {
        window([x, size, fewest, center, ddof], |w, args| of_rows::rolling(w, of_rows::std, args))
    };
    rolling_var(x, size, fewest, center, ddof) => {
        window([x, size, fewest, center, ddof], |w, args| of_rows::rolling(w, of_rows::var, args))
    };
    is_duplicated(x) => x.len().over([&x]).gt(1);
    is_unique(x) => !x.is_duplicated();
    is_first_distinct(x) => x.position().over([&x]).eq(0);
    is_last_distinct(x) => (x.len() - x.position()).over([&x]).eq(1);
    /// The number of rows before this one.
    position(x) => window([x], |windows, _| sql("-", [&windows.row_number(), &Term::integer(1)]));
}

impl Expr {
    /// Nulls among the items are ignored.
    pub fn is_in(&self, items: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
        let args = [self.clone()].into_iter().chain(items.into_iter().map(Into::into));
        Expr::new(Kind::Row(meanings::is_in), args)
    }

    pub fn str(&self) -> Strings {
        Strings(self.clone())
    }

    pub fn dt(&self) -> Times {
        Times(self.clone())
    }

    /// Calls a method whose arguments are all expressions, by a name such as `sum` or `str.slice`.
    pub fn method(&self, name: &str, args: &[Expr]) -> Result<Expr> {
        let found = match name.split_once('.') {
            Some(("str", name)) => strings::by_name(&self.str(), name, args),
            Some(("dt", name)) => times::by_name(&self.dt(), name, args),
            Some(("linalg", name)) => super::algebra::by_name(&self.linalg(), name, args),
            _ if name == "is_in" => Some(self.is_in(args)),
            _ => by_name(self, name, args),
        };
        found.ok_or_else(|| {
            Error::query(format!("there is no method `{name}` of {} arguments", args.len()))
        })
    }

    /// Without what only an aggregate can use.
    pub(super) fn unmodified(&self) -> &Expr {
        let mut expr = self;
        while let Kind::Filtered | Kind::Sorted(_) | Kind::Unique = expr.0.kind {
            expr = &expr.0.args[0];
        }
        expr
    }
}

/// Defines functions of any number of columns.
macro_rules! across {
    ($($(#[$doc:meta])* $name:ident => $meaning:expr;)*) => {
        $(
            $(#[$doc])*
            pub fn $name(columns: impl IntoIterator<Item = impl IntoColumn>) -> Expr {
                Expr::new(Kind::Across($meaning), columns.into_iter().map(IntoColumn::into_column))
            }
        )*

        /// Calls one of the functions of any number of columns, such as [`coalesce`], by its name.
        pub fn across(name: &str, columns: &[Expr]) -> Result<Expr> {
            match name {
                $(stringify!($name) => Ok($name(columns)),)*
                _ => Err(Error::query(format!("there is no function `{name}`"))),
            }
        }
    };
}

across! {
    /// The first that is not null.
    coalesce => |args| call("coalesce", adapted(args)?);
    /// Nulls are passed over, as in the next three.
    sum_horizontal => sum_of_present;
    mean_horizontal => |args| {
        let counts: Vec<Term> = args.iter().map(|x| x.clone().is_null().negated()).collect();
        let count = sql("nullif", [&sum_of_present(&counts)?, &Term::integer(0)])?;
        meanings::divide(&[sum_of_present(args)?, count])
    };
    min_horizontal => |args| call("least", adapted(args)?);
    max_horizontal => |args| call("greatest", adapted(args)?);
    all_horizontal => |args| Ok(Term::all(args.iter().map(meanings::condition).collect::<Result<Vec<_>>>()?));
    any_horizontal => |args| Ok(Term::any(args.iter().map(meanings::condition).collect::<Result<Vec<_>>>()?));
    /// The texts of all but the last, with that one between them. A null among them gives null.
    concat_str => |args| {
        let texts = args[..args.len().saturating_sub(1)].iter().map(|x| crate::functions::cast(x.clone(), &DataType::String));
        let joined = |pair: &[Term]| sql("||", [&sql("||", [&pair[0], &args[args.len() - 1]])?, &pair[1]]);
        meanings::across(&texts.collect::<Result<Vec<_>>>()?, joined)
    };
}

fn sum_of_present(args: &[Term]) -> Result<Term> {
    let or_zero = |x: &Term| {
        let x =
            if *x.ty() == DataType::Bool { x.clone().convert(DataType::I64) } else { x.clone() };
        call("coalesce", adapted(&[x, Term::integer(0)])?)
    };
    meanings::across(&args.iter().map(or_zero).collect::<Result<Vec<_>>>()?, meanings::add)
}

macro_rules! operators {
    ($($trait:ident $op:ident $method:ident),*) => {$(
        operators!(@one $trait $op $method Expr);
        operators!(@one $trait $op $method &Expr);
    )*};
    (@one $trait:ident $op:ident $method:ident $owner:ty) => {
        impl<T: Into<Expr>> ops::$trait<T> for $owner {
            type Output = Expr;

            fn $op(self, other: T) -> Expr {
                self.$method(other)
            }
        }
    };
}

operators!(Add add plus, Sub sub minus, Mul mul times, Div div true_div, Rem rem modulo);
operators!(BitAnd bitand and, BitOr bitor or, BitXor bitxor xor);

impl ops::Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        self.negated()
    }
}

impl ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        self.inverted()
    }
}
