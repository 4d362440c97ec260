//! Casts between any two types. They round as DuckDB does: a double to the even integer, and all
//! else away from zero.

use spelter::Scalar;
use spelter::ir::{BinaryOp, UnaryOp};

use super::calendar::DAY_SECONDS;
use super::coercion::{holds, is_number, one, per_second};
use super::formula::{Num, evaluated, faulting, folded, native, num, text, unless};
use super::writer::{Writer, quoted};
use super::zones::{self, Zone};
use super::{intervals, parse, tensors};
use crate::native::{Cell, Row};
use crate::term::{Op, Term};
use crate::wire::Maker;
use crate::{Class, DataType, Error, ErrorKind, Interval, Result, bounds};

/// What becomes of a value that the type cannot hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Misfit {
    Fault,
    Null,
}

impl Misfit {
    pub fn cell(self, error: impl FnOnce() -> Error) -> Result<Cell<'static>> {
        if self == Misfit::Null { Ok(Cell::Null) } else { Err(error()) }
    }

    /// `body` gives an error only through [`Self::cell`].
    pub fn native(
        self,
        name: String,
        arg: &Term,
        ty: DataType,
        body: impl for<'a> Fn(Row<'a>, &mut Vec<u8>) -> Result<Cell<'a>> + Send + Sync + 'static,
    ) -> Term {
        match self {
            Misfit::Fault => faulting(&name, std::slice::from_ref(arg), ty, body),
            Misfit::Null => native(&format!("try {name}"), std::slice::from_ref(arg), ty, body),
        }
    }
}

pub fn cast(term: Term, to: &DataType) -> Result<Term> {
    explicit(&term, to, Misfit::Fault)
}

/// Gives null where [`cast`] would fault.
pub fn try_cast(term: Term, to: &DataType) -> Result<Term> {
    explicit(&term, to, Misfit::Null)
}

fn explicit(term: &Term, to: &DataType, misfit: Misfit) -> Result<Term> {
    let result = converted(term, to, misfit)?;
    Ok(if term.as_literal().is_some() { folded(result).typed() } else { result })
}

/// A cast that the query does not spell out. A literal that does not fit is a mistake in it.
pub(super) fn coerce(term: &Term, to: &DataType) -> Result<Term> {
    let result = converted(term, to, Misfit::Fault)?;
    match term.as_literal() {
        Some(_) => evaluated(&result).map_err(|why| Error { kind: ErrorKind::Query, ..why }),
        None => Ok(result),
    }
}

fn converted(term: &Term, to: &DataType, misfit: Misfit) -> Result<Term> {
    use DataType as T;
    let (from, x) = (term.ty(), num(term));
    let refusal = || Error::query(format!("cannot cast {from} to {to}"));
    if from == to {
        return Ok(term.clone());
    }
    let maker = Maker::Cast { to: to.clone(), is_lenient: misfit == Misfit::Null };
    let _making = maker.making(std::slice::from_ref(term));
    Ok(match (from, to) {
        // A call of `error` has no value, so it may have any type, but has to stay.
        (T::Null, _) if matches!(term.op(), Op::Native(_)) => {
            Term::new(term.op().clone(), term.args().to_vec(), to.clone())
        }
        (T::Null, _) => Term::null(to.clone()),
        (T::String, T::Tensor(to)) => tensors::from_text(term, *to, misfit),
        (_, T::Tensor(to)) => tensors::cast(term, *to, misfit)?.ok_or_else(refusal)?,
        (T::Other(_), _) | (_, T::Other(_) | T::Null) => return Err(refusal()),
        (_, T::String) => to_text(term),
        (T::String, _) => from_text(term, to, misfit)?,
        (T::Float(_), T::Bool) => x.double().is(BinaryOp::Ne, 0.0),
        (_, T::Bool) if is_number(from) => x.is(BinaryOp::Ne, 0),
        (T::Bool, _) if is_number(to) => converted(&x.to(&T::I32), to, misfit)?,
        (T::Float(_), T::Float(Scalar::F32)) => narrowed(&x, misfit),
        (_, T::Float(_)) if is_number(from) => match one(from) {
            1 => x.to(to),
            one => (x.double() / one as f64).to(to),
        },
        (T::Float(_), T::Decimal { .. }) => {
            from_double((x.double() * one(to) as f64).round_away(), to, misfit)
        }
        (T::Float(_), _) if is_number(to) => {
            from_double(x.double().unary(UnaryOp::Round), to, misfit)
        }
        _ if is_number(from) && is_number(to) => rescaled(&x, one(from), one(to), to, misfit),
        (T::Date, T::Timestamp { unit, zone }) => {
            let per_day = DAY_SECONDS * per_second(*unit);
            let naive = T::Timestamp { unit: *unit, zone: None };
            zones::instant(&rescaled(&x, 1, per_day.into(), &naive, misfit), zone, misfit)?
        }
        (T::Timestamp { unit, .. }, T::Date) => {
            let days = Num(zones::wall(term, misfit)?).floor_div(DAY_SECONDS * per_second(*unit));
            rescaled(&days, 1, 1, to, misfit)
        }
        (T::Timestamp { unit, .. }, T::Time) => {
            let ticks = Num(zones::wall(term, misfit)?).floor_mod(DAY_SECONDS * per_second(*unit));
            ticks.floor_rescale(per_second(*unit), 1_000_000).to(to)
        }
        (T::Timestamp { unit, zone }, T::Timestamp { unit: to_unit, zone: to_zone }) => {
            let (per, to_per) = (per_second(*unit).into(), per_second(*to_unit).into());
            let naive = T::Timestamp { unit: *to_unit, zone: None };
            match (zone, to_zone) {
                (None, _) => {
                    zones::instant(&rescaled(&x, per, to_per, &naive, misfit), to_zone, misfit)?
                }
                (Some(_), None) => {
                    rescaled(&Num(zones::wall(term, misfit)?), per, to_per, to, misfit)
                }
                (Some(_), Some(_)) => rescaled(&x, per, to_per, to, misfit),
            }
        }
        (T::Duration(unit), T::Duration(to_unit)) => {
            rescaled(&x, per_second(*unit).into(), per_second(*to_unit).into(), to, misfit)
        }
        (T::Duration(unit), T::Interval) => {
            let micros = rescaled(&x, per_second(*unit).into(), 1_000_000, &T::I64, misfit);
            // The length is the high half, and there are no months or days.
            Num(micros).binary_as(BinaryOp::Mul, 1i128 << 64, to)
        }
        (T::Interval, T::Duration(unit)) => {
            rescaled(&intervals::length(term), 1_000_000, per_second(*unit).into(), to, misfit)
        }
        (T::Duration(_), T::Integer(_)) | (T::Integer(_), T::Duration(_)) => {
            rescaled(&x, 1, 1, to, misfit)
        }
        _ => return Err(refusal()),
    })
}

/// From `from` steps to the unit to `to` steps. One is a multiple of the other.
fn rescaled(x: &Num, from: i128, to: i128, ty: &DataType, misfit: Misfit) -> Term {
    let (x, factor) = if from > to { (x.round_div(from / to), 1) } else { (x.clone(), to / from) };
    let result = x.binary_as(BinaryOp::Mul, factor, ty);
    let (least, greatest) = (ty.bounds().0 / factor, ty.bounds().1 / factor);
    if misfit == Misfit::Fault || bounds::contains((least, greatest), x.0.bounds()) {
        return result;
    }
    let fits = Term::all([x.is(BinaryOp::Ge, least), x.is(BinaryOp::Le, greatest)]);
    fits.choose(result, Term::null(ty.clone()))
}

fn from_double(whole: Num, ty: &DataType, misfit: Misfit) -> Term {
    if misfit == Misfit::Fault {
        return whole.to(ty);
    }
    let (least, greatest) = ty.bounds();
    let inward = |bound: i128| match bound as f64 {
        near if holds(ty, near as i128) && near < i128::MAX as f64 => near,
        near if near > 0.0 => near.next_down(),
        near => near.next_up(),
    };
    let fits = [whole.is(BinaryOp::Ge, inward(least)), whole.is(BinaryOp::Le, inward(greatest))];
    Term::all(fits).choose(whole.to(ty), Term::null(ty.clone()))
}

fn narrowed(double: &Num, misfit: Misfit) -> Term {
    let ty = DataType::Float(Scalar::F32);
    let single = double.to(&ty);
    let overflows = Term::all([double.is_finite(), num(&single).is_finite().negated()]);
    match misfit {
        Misfit::Null => overflows.choose(Term::null(ty), single),
        Misfit::Fault => {
            let operands = std::slice::from_ref(&double.0);
            unless(overflows, operands, "a value is too large for FLOAT", single)
        }
    }
}

fn to_text(term: &Term) -> Term {
    let (writer, args) = (Writer::new(term.ty()), std::slice::from_ref(term));
    let (name, class) = (format!("{} to VARCHAR", term.ty()), term.ty().class());
    if class == Class::Bool {
        let arms = [term.clone(), text("true"), term.clone().negated(), text("false")];
        let otherwise = Term::null(DataType::String);
        return Term::new(Op::Case, arms.into_iter().chain([otherwise]), DataType::String);
    }
    native(&name, args, DataType::String, move |row, out| {
        match class {
            Class::Float(_) => writer.float(row.float(0), out),
            Class::Bytes => writer.bytes(row.bytes(0), out),
            _ => writer.integer(row.wide(0), out),
        }
        Ok(Cell::Written)
    })
}

fn from_text(term: &Term, to: &DataType, misfit: Misfit) -> Result<Term> {
    let zone = Zone::of(to)?;
    let (ty, (least, greatest)) = (to.clone(), to.bounds());
    Ok(misfit.native(format!("VARCHAR to {to}"), term, to.clone(), move |row, out| {
        let text = row.bytes(0);
        let integer = |parsed: Option<i128>| {
            parsed.filter(|integer| (least..=greatest).contains(integer)).map(Cell::Integer)
        };
        let cell = match ty {
            DataType::Bool => parse::boolean(text).map(Cell::Bool),
            DataType::Float(Scalar::F32) => parse::single(text).map(|it| Cell::Float(it.into())),
            DataType::Float(_) => parse::float(text).map(Cell::Float),
            DataType::Decimal { scale, .. } => integer(parse::decimal(text, scale)),
            DataType::Date => integer(parse::date(text).map(i128::from)),
            DataType::Time => integer(parse::time(text).map(i128::from)),
            DataType::Timestamp { unit, .. } => {
                integer(parse::timestamp(text, unit, zone.as_ref()).map(i128::from))
            }
            DataType::Interval => integer(parse::interval(text).and_then(Interval::packed)),
            DataType::Duration(unit) => {
                let micros = parse::interval(text).and_then(Interval::packed).map(|it| it >> 64);
                integer(micros.map(|micros| micros * i128::from(per_second(unit)) / 1_000_000))
            }
            DataType::Binary => parse::blob(text, out).map(|()| Cell::Written),
            _ => integer(parse::integer(text)),
        };
        cell.map_or_else(|| misfit.cell(|| unreadable(text, &ty)), Ok)
    }))
}

fn unreadable(text: &[u8], ty: &DataType) -> Error {
    let form = match ty {
        DataType::Date => "; the form is YYYY-MM-DD",
        DataType::Time => "; the form is HH:MM[:SS]",
        DataType::Timestamp { .. } => "; the form is YYYY-MM-DD HH:MM[:SS][+HH:MM]",
        _ => "",
    };
    Error::fault(format!("cannot convert {} to {ty}{form}", quoted(text)))
}
