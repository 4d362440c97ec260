//! The methods of [`Expr::str`]. Positions and lengths are in characters, from 0.

use super::meanings::{is_null, is_true, sql, text, text_constant, unless_null, wrong_type};
use super::methods::{aggregate, methods, row};
use super::times::sql_format;
use super::{Expr, function, when};
use crate::term::Term;
use crate::{DataType, Result, functions};

/// The option that makes `\w`, `\d`, `\s` and `\b` those of Unicode, as in Polars.
const UNICODE: &str = "u";

/// The string methods of an expression.
pub struct Strings(pub(super) Expr);

/// Any method first checks that it has a string.
impl From<&Strings> for Expr {
    fn from(strings: &Strings) -> Expr {
        row([strings.0.clone()], |x| string(&x[0]))
    }
}

methods! { Strings, by_name;
    len_chars(s) => function("length", [s]);
    len_bytes(s) => function("strlen", [s]);
    to_lowercase(s) => function("full_lower", [s]);
    to_uppercase(s) => function("full_upper", [s]);
    to_titlecase(s) => function("initcap", [s]);
    reverse(s) => function("reverse", [s]);
    starts_with(s, prefix) => function("starts_with", [s, prefix]);
    ends_with(s, suffix) => function("ends_with", [s, suffix]);
    /// Whether a regular expression matches some part of it.
    contains(s, pattern) => function("regexp_matches", [s, pattern, UNICODE.into()]);
    contains_literal(s, part) => function("contains", [s, part]);
    count_matches(s, pattern) => function("regexp_count", [s, pattern, UNICODE.into()]);
    /// The text of a group in the first match, or null if there is none, or the group is not in it.
    extract(s, pattern, group) => function("regexp_group", [s, pattern, group, UNICODE.into()]);
    /// Replaces the first match. `$1` stands for a group, unless the pattern is `literal`.
    replace(s, pattern, value, literal) => row([s, pattern, value, literal], |args| replace(args, ""));
    replace_all(s, pattern, value, literal) => row([s, pattern, value, literal], |args| replace(args, "g"));
    /// Removes these characters from both ends, or white space if they are null.
    strip_chars(s, characters) => row([s, characters], |args| strip("trim", args));
    strip_chars_start(s, characters) => row([s, characters], |args| strip("ltrim", args));
    strip_chars_end(s, characters) => row([s, characters], |args| strip("rtrim", args));
    strip_prefix(s, prefix) => {
        let rest = s.str().slice(prefix.str().len_chars(), None);
        when(s.str().starts_with(prefix)).then(rest).otherwise(s)
    };
    strip_suffix(s, suffix) => {
        let rest = s.str().head(s.str().len_chars() - suffix.str().len_chars());
        when(s.str().ends_with(suffix)).then(rest).otherwise(s)
    };
    /// A negative offset is from the end, and a null length is all the rest.
    slice(s, offset, length) => row([s, offset, length], slice);
    /// The first `n`, or all but the last `-n`.
    head(s, n) => function("left", [s, n]);
    tail(s, n) => function("right", [s, n]);
    /// A string that is longer stays as it is.
    pad_start(s, length, fill) => padded("lpad", s, length, fill);
    pad_end(s, length, fill) => padded("rpad", s, length, fill);
    /// Pads with zeros, after any sign.
    zfill(s, length) => {
        let signed = s.str().head(1) + s.str().slice(1, None).str().pad_start(&length - 1, "0");
        when(s.str().head(1).is_in(["-", "+"])).then(signed).otherwise(s.str().pad_start(length, "0"))
    };
    /// By a format of `strptime`, or as ISO 8601 if that is null. Unless it is `strict`, what cannot
    /// be read gives null.
    to_date(s, format, strict) => row([s, format, strict], |args| parsed(args, DataType::Date));
    to_datetime(s, format, strict) => row([s, format, strict], |args| parsed(args, DataType::TIMESTAMP));
    /// An aggregate of the strings that are not null.
    join(s, separator) => {
        // What comes before an aggregate has to come just before it, so the check goes within.
        aggregate([s.0.args[0].clone(), separator], |folds, args| {
            sql("coalesce", [&folds.call("string_agg", [string(&args[0])?, args[1].clone()])?, &text("")])
        })
    };
}

fn string(x: &Term) -> Result<Term> {
    match x.ty() {
        DataType::String | DataType::Null => functions::cast(x.clone(), &DataType::String),
        _ => Err(wrong_type("a string", x)),
    }
}

fn padded(name: &str, s: Expr, length: Expr, fill: Expr) -> Expr {
    when(s.str().len_chars().ge(&length))
        .then(&s)
        .otherwise(function(name, [s.clone(), length, fill]))
}

fn strip(name: &str, args: &[Term]) -> Result<Term> {
    let spaces = || text(&('\0'..='\u{3000}').filter(|it| it.is_whitespace()).collect::<String>());
    sql(name, [&args[0], &if is_null(&args[1]) { spaces() } else { args[1].clone() }])
}

fn slice(args: &[Term]) -> Result<Term> {
    let [s, offset, length] = args else { unreachable!("it has three arguments") };
    let length = &sql("coalesce", [length, &Term::integer(u32::MAX.into())])?;
    let [zero, one] = [0, 1].map(Term::integer);
    let (start, length) = match offset.as_literal().and_then(|it| it.as_integer()) {
        Some(0..) => (offset.clone(), length.clone()),
        // What lies before the string's start counts towards the length.
        _ => {
            let from_end = sql("+", [&sql("length", [s])?, offset])?;
            let start = sql("case", [&sql("<", [offset, &zero])?, &from_end, offset])?;
            let within = sql("+", [length, &sql("least", [&start, &zero])?])?;
            (
                unless_null(offset, sql("greatest", [&start, &zero])?),
                sql("greatest", [&within, &zero])?,
            )
        }
    };
    let first = sql("+", [&start, &one])?;
    if is_null(&args[2]) {
        sql("substring", [s, &first])
    } else {
        sql("substring", [s, &first, &length])
    }
}

fn replace(args: &[Term], options: &str) -> Result<Term> {
    let is_literal = is_true(&args[3]);
    if is_literal && options == "g" {
        return sql("replace", [&args[0], &args[1], &args[2]]);
    }
    let pattern = text_constant("the pattern", &args[1])?;
    let mut value = text_constant("the replacement", &args[2])?.replace('\\', r"\\");
    let is_plain = is_literal || regex::escape(pattern) == pattern;
    if !is_plain {
        let group = regex::Regex::new(r"\$(?:(\$)|(\d)|\{(\d)\})").expect("it is valid");
        let in_sql = |found: &regex::Captures| match found.get(2).or(found.get(3)) {
            Some(number) => format!(r"\{}", number.as_str()),
            None => "$".into(),
        };
        value = group.replace_all(&value, in_sql).into_owned();
    }
    let pattern = if is_literal { regex::escape(pattern) } else { pattern.into() };
    sql(
        "regexp_replace",
        [&args[0], &text(&pattern), &text(&value), &text(&[options, UNICODE].concat())],
    )
}

fn parsed(args: &[Term], ty: DataType) -> Result<Term> {
    match (is_null(&args[1]), is_true(&args[2])) {
        (true, true) => functions::cast(args[0].clone(), &ty),
        (true, false) => functions::try_cast(args[0].clone(), &ty),
        (false, is_strict) => {
            let time = sql(
                if is_strict { "strptime" } else { "try_strptime" },
                [&args[0], &sql_format(&args[1])?],
            )?;
            if ty == DataType::Date { functions::cast(time, &ty) } else { Ok(time) }
        }
    }
}
