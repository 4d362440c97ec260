//! Variances, correlations and regressions, in one pass.
//!
//! Each monoid keeps a count, means, and sums of products of the distances from those means, and
//! joins two by the formulas of Chan and Pébay. No large squares are taken from each other.

use spelter::Scalar;
use spelter::ir::{BinaryOp, UnaryOp};

use super::aggregates::{Aggregate, Folder, entry, monoid};
use super::formula::{Num, num};
use super::signature::Takes::Double;
use crate::DataType;
use crate::plan::Monoid;
use crate::term::Term;

pub(super) const AGGREGATES: &[Aggregate] = &[
    entry("var_samp variance var", &[Double], |x, f| Ok(variance(x, f, 1.0).0)),
    entry("var_pop", &[Double], |x, f| Ok(variance(x, f, 0.0).0)),
    entry("stddev_samp stddev std", &[Double], |x, f| Ok(root(variance(x, f, 1.0)).0)),
    entry("stddev_pop", &[Double], |x, f| Ok(root(variance(x, f, 0.0)).0)),
    entry("sem", &[Double], |x, f| {
        let [count, squares] = SPREAD.fields(x, f, [0, 2]);
        Ok((root(squares) / count).0)
    }),
    entry("skewness", &[Double], |x, f| {
        let [n, squares, cubes] = SHAPE.fields(x, f, [0, 2, 3]);
        let skewness =
            &n * root(&n - 1.0) / (&n - 2.0) * cubes / (&squares * root(squares.clone()));
        Ok(only_if(n.is(BinaryOp::Gt, 2.0), skewness))
    }),
    entry("kurtosis", &[Double], |x, f| {
        let [n, squares, fourths] = SHAPE.fields(x, f, [0, 2, 4]);
        let plain = &n * fourths / (&squares * &squares);
        let excess =
            (&n - 1.0) * ((&n + 1.0) * plain - (&n - 1.0) * 3.0) / ((&n - 2.0) * (&n - 3.0));
        Ok(only_if(Term::all([n.is(BinaryOp::Gt, 3.0), is_not_zero(&squares)]), excess))
    }),
    entry("kurtosis_pop", &[Double], |x, f| {
        let [n, squares, fourths] = SHAPE.fields(x, f, [0, 2, 4]);
        Ok(only_if(is_not_zero(&squares), n * fourths / (&squares * &squares) - 3.0))
    }),
    // The first argument of each of these is y.
    entry("covar_samp", &[Double, Double], |x, f| Ok(mean(PAIR.fields(x, f, [0, XY]), 1.0).0)),
    entry("covar_pop", &[Double, Double], |x, f| Ok(mean(PAIR.fields(x, f, [0, XY]), 0.0).0)),
    entry("corr", &[Double, Double], |x, f| {
        let [yy, xx, xy] = PAIR.fields(x, f, [YY, XX, XY]);
        Ok((xy / (root(xx) * root(yy))).0)
    }),
    entry("regr_slope", &[Double, Double], |x, f| {
        let [xx, xy] = PAIR.fields(x, f, [XX, XY]);
        Ok((xy / xx).0)
    }),
    entry("regr_intercept", &[Double, Double], |x, f| {
        let [y, x, xx, xy] = PAIR.fields(x, f, [MEAN_Y, MEAN_X, XX, XY]);
        Ok(only_if(is_not_zero(&xx), y - xy / &xx * x))
    }),
    entry("regr_r2", &[Double, Double], |x, f| {
        let [yy, xx, xy] = PAIR.fields(x, f, [YY, XX, XY]);
        let explained = Num::choose(is_not_zero(&yy), &xy / &xx * (&xy / &yy), 1.0);
        Ok(only_if(is_not_zero(&xx), explained))
    }),
    entry("regr_count", &[Double, Double], |x, f| {
        Ok(f.count(x).to(&DataType::Integer(Scalar::U32)))
    }),
    entry("regr_avgy", &[Double, Double], |x, f| Ok(PAIR.field(x, f, MEAN_Y).0)),
    entry("regr_avgx", &[Double, Double], |x, f| Ok(PAIR.field(x, f, MEAN_X).0)),
    entry("regr_syy", &[Double, Double], |x, f| Ok(PAIR.field(x, f, YY).0)),
    entry("regr_sxx", &[Double, Double], |x, f| Ok(PAIR.field(x, f, XX).0)),
    entry("regr_sxy", &[Double, Double], |x, f| Ok(PAIR.field(x, f, XY).0)),
];

/// A monoid on doubles. One row is a count of 1, the arguments, and then zeros.
struct Moments {
    name: &'static str,
    width: usize,
    /// It has the joint count `n`, the share `w` of that which is `b`'s, and the step `d` between
    /// the first means. Products are so ordered that an empty side gives 0, however large `d` is.
    combine: &'static str,
}

const SPREAD: Moments = Moments {
    name: "spread",
    width: 3,
    combine: "{n, a.$1 + d * w, a.$2 + (b.$2 + (d * a.$0) * (d * w))}",
};

const SHAPE: Moments = Moments {
    name: "shape",
    width: 5,
    combine: "let v = a.$0 / max(n, 1.0); let s = (d * a.$0) * (d * w);
        {n, a.$1 + d * w, a.$2 + b.$2 + s,
         a.$3 + b.$3 + s * d * (v - w) + 3.0 * d * (v * b.$2 - w * a.$2),
         a.$4 + b.$4 + s * d * d * (v * v - v * w + w * w)
           + 6.0 * d * (d * (v * v * b.$2 + w * w * a.$2)) + 4.0 * d * (v * b.$3 - w * a.$3)}",
};

const PAIR: Moments = Moments {
    name: "pair",
    width: 6,
    combine: "let e = b.$2 - a.$2;
        {n, a.$1 + d * w, a.$2 + e * w, a.$3 + (b.$3 + (d * a.$0) * (d * w)),
         a.$4 + (b.$4 + (e * a.$0) * (e * w)), a.$5 + (b.$5 + (d * a.$0) * (e * w))}",
};

const MEAN_Y: usize = 1;
const MEAN_X: usize = 2;
const YY: usize = 3;
const XX: usize = 4;
const XY: usize = 5;

impl Moments {
    fn field(&self, args: &[Term], folder: &mut Folder, field: usize) -> Num {
        let all = |field: &str| format!("{{{}}}", vec![field; self.width].join(", "));
        let prelude = "let n = a.$0 + b.$0; let w = b.$0 / max(n, 1.0); let d = b.$1 - a.$1;";
        let combine = format!("{prelude} {}", self.combine);
        let custom = monoid(self.name, &all("f64"), &all("0.0"), &combine, true);
        let mut item = [&[num(1.0).0], args].concat();
        item.resize(self.width, num(0.0).0);
        Num(folder.fold(Monoid::Custom(custom, field), &item, DataType::F64))
    }

    fn fields<const N: usize>(
        &self,
        args: &[Term],
        folder: &mut Folder,
        fields: [usize; N],
    ) -> [Num; N] {
        fields.map(|field| self.field(args, folder, field))
    }
}

fn variance(args: &[Term], folder: &mut Folder, lost: f64) -> Num {
    mean(SPREAD.fields(args, folder, [0, 2]), lost)
}

/// `lost` is the degrees of freedom that the sample's own mean takes.
fn mean([count, total]: [Num; 2], lost: f64) -> Num {
    Num(only_if(count.is(BinaryOp::Gt, lost), total / (&count - lost)))
}

fn root(x: Num) -> Num {
    x.unary(UnaryOp::Sqrt)
}

fn is_not_zero(x: &Num) -> Term {
    x.is(BinaryOp::Ne, 0.0)
}

fn only_if(is_defined: Term, result: Num) -> Term {
    is_defined.choose(result.0, Term::null(DataType::F64))
}
