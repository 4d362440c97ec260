//! Expressions as data. One that needs a column of its own, as `EXISTS` does, gets that first.

use spargebra::algebra::{Expression, Function};
use spelter::ir::BinaryOp::{Add, Div, Ge, Gt, Le, Lt, Mul, Sub};
use spelter::ir::{UnaryOp, deeper};
use spelter_table::term::Term;
use spelter_table::{Arguments, DataType, Error, Result, nearest_name};

use super::Planner;
use super::parse::{KERNELS, RESPELT};
use super::scope::{conjuncts, is_plain_expression, operands, visit};
use crate::relation::{Name, Relation, Variables};
use crate::terms::{Kind, Kinds, Spelt};
use crate::values::formula::{self, all, any, not};
use crate::values::numbers::Rounding;
use crate::values::{Datum, casts, columns, compare, nodes, numbers, regexes, strings, times};

/// What the names of those columns' variables start with.
const OWN: &str = "value of ";
/// The variable that tells apart the blank nodes that different rows make from one name.
const LABEL: &str = "value of the row";

/// Whether it cannot be written out wherever it is used.
pub fn needs_column(expression: &Expression) -> bool {
    use Function::*;
    matches!(
        expression,
        Expression::Exists(_) | Expression::FunctionCall(Rand | Uuid | StrUuid | BNode, _)
    )
}

fn own_name(expression: &Expression) -> Name {
    format!("{OWN}{expression:p}").into()
}

impl Planner<'_> {
    fn prepared(&self, mut rows: Relation, expression: &Expression) -> Result<Relation> {
        let mut parts = Vec::new();
        visit(expression, &mut |part| parts.extend(needs_column(part).then_some(part)));
        for part in parts {
            let label = || Datum::plain(Kind::String, nodes::new_label()).certain(true);
            let (name, datum) = match part {
                Expression::Exists(pattern) => {
                    rows = self.exists(rows, own_name(part), pattern)?;
                    continue;
                }
                Expression::FunctionCall(Function::Rand, _) => (
                    own_name(part),
                    Datum::plain(Kind::Double, formula::call("random", [])?).certain(true),
                ),
                Expression::FunctionCall(Function::Uuid, _) => {
                    (own_name(part), nodes::uuid(Kind::Iri))
                }
                Expression::FunctionCall(Function::StrUuid, _) => {
                    (own_name(part), nodes::uuid(Kind::String))
                }
                Expression::FunctionCall(_, args) if args.is_empty() => {
                    (own_name(part), nodes::blank(&nodes::new_label(), None))
                }
                _ if rows.variables.find(LABEL).is_some() => continue,
                _ => (LABEL.into(), label()),
            };
            rows = rows.bind(&name, datum)?;
        }
        Ok(rows)
    }

    /// Gives `next` the rows, and the value of each expression in them.
    pub(super) fn with_data<'e>(
        &self,
        rows: Relation,
        expressions: impl Iterator<Item = &'e Expression> + Clone,
        next: impl FnOnce(Relation, Vec<Datum>) -> Result<Relation>,
    ) -> Result<Relation> {
        let rows = expressions.clone().try_fold(rows, |rows, it| self.prepared(rows, it))?;
        let data = expressions.map(|it| self.datum(it, &rows.variables)).collect::<Result<_>>()?;
        Ok(next(rows, data)?.retain(|name| !name.starts_with(OWN)))
    }

    pub fn filtered(&self, rows: Relation, test: &Expression) -> Result<Relation> {
        let (plain, others): (Vec<_>, Vec<_>) =
            conjuncts(test).into_iter().partition(|it| is_plain_expression(it));
        let tests = plain
            .into_iter()
            .map(|it| self.truth(it, &rows.variables))
            .collect::<Result<Vec<_>>>()?;
        others.into_iter().try_fold(rows.filter(all(tests))?, |rows, test| {
            self.with_data(rows, [test].into_iter(), |rows, data| {
                rows.filter(compare::effective_truth(&data[0]))
            })
        })
    }

    /// Each binding sees those before it.
    pub(super) fn extended<'e>(
        &self,
        mut rows: Relation,
        bindings: impl Iterator<Item = (Name, &'e Expression)>,
    ) -> Result<Relation> {
        for (name, expression) in bindings {
            rows = self.prepared(rows, expression)?;
            let datum = self.datum(expression, &rows.variables)?.settled_in(self.scene.dictionary);
            rows = rows.bind(&name, datum)?;
        }
        Ok(rows.retain(|name| !name.starts_with(OWN)))
    }

    /// Its effective boolean value, which is null for an error.
    pub(super) fn truth(&self, expression: &Expression, variables: &Variables) -> Result<Term> {
        use Expression::*;
        let datum = |it: &Expression| self.datum(it, variables);
        let each = |all: Vec<&Expression>| {
            all.into_iter().map(|it| self.truth(it, variables)).collect::<Result<Vec<_>>>()
        };
        deeper(|| {
            Ok(match expression {
                Or(..) => any(each(operands(expression, |it| {
                    if let Or(a, b) = it { Some([a, b]) } else { None }
                }))?),
                And(..) => all(each(conjuncts(expression))?),
                Not(a) => not(self.truth(a, variables)?),
                Bound(variable) => variables.get(variable.as_str()).is_bound(),
                Equal(a, b) => compare::equal(&datum(a)?, &datum(b)?),
                SameTerm(a, b) => compare::same_term(&datum(a)?, &datum(b)?),
                Greater(a, b) => compare::order(&datum(a)?, Gt, &datum(b)?),
                GreaterOrEqual(a, b) => compare::order(&datum(a)?, Ge, &datum(b)?),
                Less(a, b) => compare::order(&datum(a)?, Lt, &datum(b)?),
                LessOrEqual(a, b) => compare::order(&datum(a)?, Le, &datum(b)?),
                In(a, list) => compare::is_among(
                    &datum(a)?,
                    &list.iter().map(datum).collect::<Result<Vec<_>>>()?,
                ),
                _ => compare::effective_truth(&datum(expression)?),
            })
        })
    }

    fn datum(&self, expression: &Expression, variables: &Variables) -> Result<Datum> {
        use Expression::*;
        let datum = |it: &Expression| self.datum(it, variables);
        let each = |all: &[Expression]| all.iter().map(datum).collect::<Result<Vec<_>>>();
        let result = deeper(|| {
            Ok::<_, Error>(match expression {
                NamedNode(iri) => Datum::constant(Spelt::iri(iri)),
                Literal(literal) => Datum::constant(Spelt::literal(literal)),
                Variable(variable) => variables.get(variable.as_str()),
                FunctionCall(Function::BNode, args) if !args.is_empty() => {
                    let name = datum(&args[0])?;
                    variables
                        .get(LABEL)
                        .text()
                        .map_or_else(Datum::default, |label| nodes::blank(&label, Some(&name)))
                }
                _ if needs_column(expression) => variables.get(&own_name(expression)),
                Add(a, b) => numbers::arithmetic(&datum(a)?, self::Add, &datum(b)?),
                Subtract(a, b) => numbers::arithmetic(&datum(a)?, Sub, &datum(b)?),
                Multiply(a, b) => numbers::arithmetic(&datum(a)?, Mul, &datum(b)?),
                Divide(a, b) => numbers::arithmetic(&datum(a)?, Div, &datum(b)?),
                UnaryPlus(a) => numbers::unchanged(&datum(a)?),
                UnaryMinus(a) => numbers::signed(UnaryOp::Neg, &datum(a)?),
                If(test, then, otherwise) => {
                    let test = self.truth(test, variables)?;
                    let arms = [datum(then)?, datum(otherwise)?]
                        .map(|it| it.settled_in(self.scene.dictionary));
                    let arms = [arms[0].when(&test), arms[1].when(&not(test))];
                    Datum::of(arms.iter().flat_map(Datum::parts).cloned())
                }
                Coalesce(list) => each(list)?.into_iter().fold(Datum::default(), |first, next| {
                    first.or(&next.settled_in(self.scene.dictionary))
                }),
                FunctionCall(function, args) => self.call(function, &each(args)?)?,
                _ => Datum::plain(Kind::Boolean, self.truth(expression, variables)?),
            })
        })?;
        if result.parts().iter().any(|part| part.term.depth() > Term::MAX_DEPTH) {
            return Err(Error::query("an expression has too many operations one upon another"));
        }
        Ok(result)
    }

    fn call(&self, function: &Function, args: &[Datum]) -> Result<Datum> {
        use Function::*;
        let is = |kinds: Kinds| Datum::plain(Kind::Boolean, args[0].is(kinds));
        Ok(match (function, args) {
            (Str, [x]) => nodes::string(x),
            (Lang, [x]) => nodes::language(x),
            (Datatype, [x]) => nodes::datatype(x),
            (Iri, [x]) => nodes::iri(x, self.context.base),
            (StrLang, [text, language]) => nodes::with_language(text, language),
            (StrDt, [text, datatype]) => nodes::with_datatype(text, datatype),
            (IsIri, _) => is(Kind::Iri.into()),
            (IsBlank, _) => is(Kind::Blank.into()),
            (IsLiteral, _) => is(Kinds::LITERALS),
            (IsNumeric, _) => is(Kinds::NUMBERS),
            (Abs, [x]) => numbers::signed(UnaryOp::Abs, x),
            (Ceil, [x]) => numbers::rounded(Rounding::Up, x),
            (Floor, [x]) => numbers::rounded(Rounding::Down, x),
            (Round, [x]) => numbers::rounded(Rounding::Nearest, x),
            (Concat, _) => strings::concat(args)?,
            (StrLen, [x]) => strings::length(x)?,
            (UCase, [x]) => strings::recased("ucase", str::to_uppercase, x),
            (LCase, [x]) => strings::recased("lcase", str::to_lowercase, x),
            (EncodeForUri, [x]) => strings::encoded_for_uri(x),
            (Contains, [whole, part]) => strings::search("contains", whole, part)?,
            (StrStarts, [whole, part]) => strings::search("starts_with", whole, part)?,
            (StrEnds, [whole, part]) => strings::search("ends_with", whole, part)?,
            (StrBefore | StrAfter, [whole, part]) => {
                strings::beside(*function == StrAfter, whole, part)?
            }
            (LangMatches, [tag, range]) => strings::language_matches(tag, range),
            (Md5, [x]) => strings::md5(x)?,
            (Sha1, [x]) => strings::digest::<sha1::Sha1>("sha1", x),
            (Sha256, [x]) => strings::digest::<sha2::Sha256>("sha256", x),
            (Sha384, [x]) => strings::digest::<sha2::Sha384>("sha384", x),
            (Sha512, [x]) => strings::digest::<sha2::Sha512>("sha512", x),
            (Year, [x]) => times::part("year", Kinds::MOMENTS, x)?,
            (Month, [x]) => times::part("month", Kinds::MOMENTS, x)?,
            (Day, [x]) => times::part("day", Kinds::MOMENTS, x)?,
            (Hours, [x]) => times::part("hour", Kinds::DATE_TIMES, x)?,
            (Minutes, [x]) => times::part("minute", Kinds::DATE_TIMES, x)?,
            (Seconds, [x]) => times::seconds(x),
            (Timezone, [x]) => times::offset(x),
            (Tz, [x]) => times::zone(x),
            (Now, _) => self.context.now.get_or_init(times::now).clone(),
            (Regex, _) => self.named_call(RESPELT[0].1.trim_matches(['<', '>']), args)?,
            (Custom(iri), _) => self.named_call(iri.as_str(), args)?,
            _ => {
                return Err(Error::query(format!(
                    "{function} cannot take {} arguments",
                    args.len()
                )));
            }
        })
    }

    fn named_call(&self, iri: &str, args: &[Datum]) -> Result<Datum> {
        let text = self.context.text;
        if let Some((word, _)) = RESPELT.iter().find(|it| it.1.trim_matches(['<', '>']) == iri) {
            let result = match (*word, args) {
                ("REGEX", [whole, pattern, flags @ ..]) if flags.len() < 2 => {
                    regexes::matches(whole, pattern, flags.first())
                }
                ("SUBSTR", [whole, start, length @ ..]) if length.len() < 2 => {
                    strings::substring(whole, start, length.first())
                }
                ("REPLACE", _)
                    if let Some((three, flags @ ([] | [_]))) = args.split_first_chunk() =>
                {
                    regexes::replace(three, flags.first())
                }
                _ => Err(Error::query(format!("{word} cannot take {} arguments", args.len()))),
            };
            return result.map_err(|error| text.error_at(error.message, |it| it.is(word)));
        }
        let refusal = |why: String| text.error_at(why, |it| it.names(iri));
        let Some(name) = iri.strip_prefix(KERNELS) else {
            let cast = casts::cast(iri, args.first().unwrap_or(&Datum::default()));
            let cast = cast.ok_or_else(|| refusal(format!("there is no function <{iri}>")))?;
            return if args.len() == 1 {
                Ok(cast)
            } else {
                Err(refusal(format!("<{iri}> takes one argument")))
            };
        };
        let known = &self.context.options.functions;
        let (_, function) = known.iter().rfind(|it| it.0 == name).ok_or_else(|| {
            let hint = nearest_name(name, known.iter().map(|it| &*it.0))
                .map(|it| format!("; did you mean `{it}`?"));
            refusal(format!("no kernel `{name}` was given{}", hint.unwrap_or_default()))
        })?;
        let terms: Vec<Term> = args.iter().map(columns::as_argument).collect();
        if terms.iter().any(|it| *it.ty() == DataType::Null) {
            return Ok(Datum::default());
        }
        let result = function.bind(Arguments { name, terms: &terms, keywords: &[] });
        let place = refusal(String::new()).place;
        let result = result.map_err(|error| error.at(place.as_ref()))?;
        Ok(columns::imported(place.iter().fold(result, Term::at), false).map(columns::plain))
    }
}
