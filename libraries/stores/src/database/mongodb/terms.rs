//! Terms as an aggregation's expressions, where those mean the same. Each value is a `$literal`.
//!
//! The server has two-valued logic, puts null and NaN below all numbers, and makes a double of an
//! integer that overflows. So nulls are tested for, a NaN is compared as a text, which is above all
//! numbers, and nothing that can fault is sent. No expression gives "missing".

use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, DateTime, Document, bson, doc};
use spelter::ir::BinaryOp::{self, *};
use spelter_table::functions::display;
use spelter_table::term::{Column, Op, Term};
use spelter_table::{DataType, Field, Value};

use super::catalog::{Kind, MOMENT, Stored};
use crate::database::gather::misfit;
use crate::database::numbers::{are_alike, is_word};
use crate::database::query::Refusal;

/// The server takes 200 levels of nesting, and a term makes several.
const MOST_DEPTH: u32 = 12;
const MOST_TERMS: usize = 300;
/// Around the words of an error that a stray value raises.
const MARK: &str = "~spelter~";

pub fn misfit_in(message: &str) -> Option<String> {
    Some(message.split_once(MARK)?.1.rsplit_once(MARK)?.0.to_owned())
}

/// Whether a name can stand in a path.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && !name.contains(['.', '\0'])
}

/// It is "missing" where a document lacks it.
pub fn field_named(name: &str) -> Bson {
    if is_plain(name) {
        format!("${name}").into()
    } else {
        bson!({"$getField": {"$literal": name}})
    }
}

/// A value of another kind is the same error as it is when it is read.
pub fn checked(Field { name, ty }: &Field, kind: Kind) -> Bson {
    let own = field_named(name);
    let (kinds, value): (&[&str], _) = match kind {
        Kind::Bool => (&["bool"], own.clone()),
        Kind::Integer => (&["int", "long"], own.clone()),
        Kind::Double => (&["double", "int", "long"], bson!({"$toDouble": &own})),
        Kind::Decimal(_) => (&["decimal", "int", "long"], own.clone()),
        Kind::Moment => (&["date"], own.clone()),
        Kind::Id => (&["objectId"], bson!({"$toString": &own})),
        _ => (&["string"], own.clone()),
    };
    let words = format!("{MARK}{}{MARK}", misfit(name, ty, "a value of another type"));
    let failure = bson!({"$toInt": {"$concat": [{"$literal": words}, {"$type": &own}]}});
    let otherwise = bson!({"$cond": [{"$lte": [&own, null]}, null, failure]});
    bson!({"$cond": [{"$in": [{"$type": own}, kinds]}, value, otherwise]})
}

pub fn constant(value: &Value, ty: &DataType) -> Result<Bson, Refusal> {
    let bson = match (value, ty) {
        (Value::Null, _) if *ty != DataType::Binary => Some(Bson::Null),
        (Value::Bool(truth), _) => Some((*truth).into()),
        (Value::Integer(it), DataType::Integer(_) | DataType::HugeInt) => {
            i64::try_from(*it).ok().map(Into::into)
        }
        (Value::Integer(_), DataType::Decimal { .. }) => {
            display(value, ty).parse().ok().map(Bson::Decimal128)
        }
        (Value::Integer(it), &MOMENT) => {
            i64::try_from(*it).ok().map(|it| DateTime::from_millis(it).into())
        }
        (Value::Float(float), &DataType::F64) => Some((*float).into()),
        (_, DataType::String) => value.as_text().map(Into::into),
        _ => None,
    };
    bson.ok_or_else(|| format!("MongoDB has no such {ty}"))
}

/// What is in our order, if it is not null.
pub fn ordered(expression: Bson, ty: &DataType) -> Bson {
    if *ty != DataType::F64 {
        return expression;
    }
    let key = bson!({"$cond": [{"$eq": ["$$x", f64::NAN]}, "NaN", "$$x"]});
    bson!({"$let": {"vars": {"x": expression}, "in": key}})
}

/// The value that [`ordered`] made this of.
pub fn restored(expression: Bson, ty: &DataType) -> Bson {
    if *ty == DataType::F64 { bson!({"$toDouble": expression}) } else { expression }
}

fn operator(op: BinaryOp) -> Option<&'static str> {
    let all = [(Eq, "$eq"), (Ne, "$ne"), (Lt, "$lt"), (Le, "$lte"), (Gt, "$gt"), (Ge, "$gte")];
    all.into_iter().find(|it| it.0 == op).map(|it| it.1)
}

pub fn among(expression: Bson, ty: &DataType, values: &[Value]) -> Result<Bson, Refusal> {
    let values = values.iter().map(|it| constant(it, ty)).collect::<Result<Vec<_>, _>>()?;
    let test =
        bson!({"$cond": [{"$eq": ["$$x", null]}, null, {"$in": ["$$x", {"$literal": values}]}]});
    Ok(bson!({"$let": {"vars": {"x": expression}, "in": test}}))
}

/// `column` gives the expression of each column that the server can work on.
pub fn translated(
    term: &Term,
    column: &dyn Fn(&Column) -> Result<Bson, Refusal>,
) -> Result<Bson, Refusal> {
    let terms_left = if term.depth() > MOST_DEPTH { 0 } else { MOST_TERMS };
    Translator { column, terms_left }.term(term)
}

struct Translator<'a> {
    column: &'a dyn Fn(&Column) -> Result<Bson, Refusal>,
    terms_left: usize,
}

impl Translator<'_> {
    /// For a term that stands where one of this type does.
    fn like(&mut self, term: &Term, ty: &DataType) -> Result<Bson, Refusal> {
        match term.as_literal() {
            Some(value) if ty.holds(value) => Ok(bson!({"$literal": constant(value, ty)?})),
            _ if are_alike(term.ty(), ty) => self.term(term),
            _ => Err(format!("MongoDB would not take a {} for a {ty} as we do", term.ty())),
        }
    }

    fn pair(&mut self, args: &[Term]) -> Result<[Bson; 2], Refusal> {
        let ty = args[usize::from(args[0].as_literal().is_some())].ty();
        Ok([self.like(&args[0], ty)?, self.like(&args[1], ty)?].map(|it| ordered(it, ty)))
    }

    fn term(&mut self, term: &Term) -> Result<Bson, Refusal> {
        self.terms_left = self.terms_left.checked_sub(1).ok_or("it is too long")?;
        let (args, ty) = (term.args(), term.ty());
        let mut all = || args.iter().map(|it| self.term(it)).collect::<Result<Vec<_>, _>>();
        let is_sure = args.iter().all(is_word) && is_word(term) || *ty == DataType::F64;
        Ok(match term.op() {
            Op::Column(column) => (self.column)(column)?,
            Op::Literal(value) => bson!({"$literal": constant(value, ty)?}),
            Op::Compare(op) if let Some(name) = operator(*op) => {
                let [a, b] = self.pair(args)?;
                let has_null = bson!({"$or": [{"$eq": ["$$a", null]}, {"$eq": ["$$b", null]}]});
                let test = bson!({"$cond": [has_null, null, {name: ["$$a", "$$b"]}]});
                bson!({"$let": {"vars": {"a": a, "b": b}, "in": test}})
            }
            Op::Same => bson!({"$eq": self.pair(args)?.to_vec()}),
            Op::And | Op::Or => {
                let decisive = *term.op() == Op::Or;
                let rest = bson!({"$cond": [{"$in": [null, "$$all"]}, null, !decisive]});
                let result = bson!({"$cond": [{"$in": [decisive, "$$all"]}, decisive, rest]});
                bson!({"$let": {"vars": {"all": all()?}, "in": result}})
            }
            Op::Not => {
                let result = bson!({"$cond": [{"$eq": ["$$x", null]}, null, {"$not": "$$x"}]});
                bson!({"$let": {"vars": {"x": all()?.remove(0)}, "in": result}})
            }
            Op::IsNull => bson!({"$eq": [all()?.remove(0), null]}),
            Op::In(values) => among(all()?.remove(0), args[0].ty(), values)?,
            Op::Case if let (arms @ [_, ..], [otherwise]) = args.as_chunks() => {
                let mut branches = Vec::new();
                for [when, then] in arms {
                    branches.push(bson!({"case": self.term(when)?, "then": self.like(then, ty)?}));
                }
                bson!({"$switch": {"branches": branches, "default": self.like(otherwise, ty)?}})
            }
            Op::Convert if is_word(term) && is_word(&args[0]) => all()?.remove(0),
            Op::Convert if *ty == DataType::F64 && is_word(&args[0]) => {
                bson!({"$toDouble": all()?})
            }
            Op::Arithmetic(Mul) if is_sure => bson!({"$multiply": all()?}),
            Op::Arithmetic(Sub) if is_sure => bson!({"$subtract": all()?}),
            // Its `$add` begins with a zero, which changes the sign of two that are negative.
            Op::Arithmetic(Add) if is_sure && let [a, b] = &all()?[..] => {
                match *ty == DataType::F64 {
                    true => bson!({"$subtract": [a, {"$multiply": [b, -1.0]}]}),
                    false => bson!({"$add": [a, b]}),
                }
            }
            Op::Arithmetic(_) if term.may_fault() => return Err("it could overflow".into()),
            _ => return Err("MongoDB has no such function with our meaning".into()),
        })
    }
}

/// A query that an index can answer, which each document that passes the test also does. A range
/// is what is not outside it, so that NaNs and stray values are left for the test itself.
pub fn sieve<'a>(test: &Term, stored: &dyn Fn(&Column) -> Option<&'a Stored>) -> Option<Document> {
    let of = |term: &Term| stored(term.as_column()?);
    match (test.op(), test.args()) {
        (Op::Column(_), _) => sieve_among(of(test)?, &[true.into()]),
        (Op::In(values), [x]) => sieve_among(of(x)?, values),
        (Op::Compare(op), [a, b]) => {
            let is_turned = a.as_literal().is_some();
            let (own, value) =
                if is_turned { (of(b)?, a.as_literal()?) } else { (of(a)?, b.as_literal()?) };
            let outside = match (op, is_turned) {
                (Eq, _) => return sieve_among(own, std::slice::from_ref(value)),
                (Lt, false) | (Gt, true) => "$gte",
                (Le, false) | (Ge, true) => "$gt",
                (Gt, false) | (Lt, true) => "$lte",
                (Ge, false) | (Le, true) => "$lt",
                _ => return None,
            };
            Some(doc! {&*own.field.name: {"$not": {outside: sought(own, value)?}}})
        }
        (Op::And, all) => {
            let some: Vec<_> = all.iter().filter_map(|it| sieve(it, stored)).collect();
            (!some.is_empty()).then(|| doc! {"$and": some})
        }
        (Op::Or, all) => {
            Some(doc! {"$or": all.iter().map(|it| sieve(it, stored)).collect::<Option<Vec<_>>>()?})
        }
        _ => None,
    }
}

pub fn sieve_among(stored: &Stored, values: &[Value]) -> Option<Document> {
    let values = values.iter().map(|it| sought(stored, it)).collect::<Option<Vec<_>>>()?;
    is_plain(&stored.field.name).then(|| doc! {&*stored.field.name: {"$in": values}})
}

/// The one that is read as this text.
pub fn object_id(text: &str) -> Option<Bson> {
    ObjectId::parse_str(text).ok().filter(|it| it.to_hex() == text).map(Into::into)
}

/// As the documents have it.
fn sought(Stored { field, kind }: &Stored, value: &Value) -> Option<Bson> {
    match (kind.filter(|_| is_plain(&field.name))?, value) {
        (_, Value::Null) => None,
        // A larger integer is equal to a double here, and not there.
        (_, Value::Float(float)) if float.is_nan() || float.abs() >= 2f64.powi(53) => None,
        (Kind::Id, _) => object_id(value.as_text()?),
        _ => constant(value, &field.ty).ok(),
    }
}
