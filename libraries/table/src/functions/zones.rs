//! Time zones, and the way between an instant and what a wall clock shows.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use spelter::ir::BinaryOp;

use super::casts::Misfit;
use super::coercion::per_second;
use super::formula::num;
use super::parse;
use crate::native::Cell;
use crate::term::Term;
use crate::{DataType, Error, Result};

#[derive(Clone, Debug)]
pub struct Zone(pub(super) TimeZone);

impl Zone {
    /// By its IANA name, or an offset such as `+05:30`.
    pub fn named(name: &str) -> Result<Zone> {
        let offset = if name == "Etc/UTC" { Some(0) } else { parse::offset(name.as_bytes()) };
        let zone = match offset {
            Some(seconds) => Offset::from_seconds(seconds as i32).map(TimeZone::fixed),
            None => TimeZone::get(name),
        };
        zone.map(Zone).map_err(|_| Error::query(format!("there is no time zone `{name}`")))
    }

    /// That of a timestamp which has one.
    pub fn of(ty: &DataType) -> Result<Option<Zone>> {
        match ty {
            DataType::Timestamp { zone: Some(name), .. } => Zone::named(name).map(Some),
            _ => Ok(None),
        }
    }

    /// The seconds that its clocks are ahead of UTC, if that never changes.
    pub(super) fn fixed_offset(&self) -> Option<i64> {
        self.0.to_fixed_offset().ok().map(|offset| offset.seconds().into())
    }

    /// The seconds that its clocks are ahead of UTC, at these seconds since 1970.
    pub fn offset_at(&self, instant: i64) -> i64 {
        self.0.to_offset(clamped(instant)).seconds().into()
    }

    /// The same, when its clocks show these seconds since 1970. A time that they skip or repeat is
    /// taken as the later instant.
    pub fn offset_showing(&self, wall: i64) -> i64 {
        use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
        let shown = Offset::UTC.to_datetime(clamped(wall));
        match self.0.to_ambiguous_timestamp(shown).offset() {
            Unambiguous { offset } | Gap { before: offset, .. } | Fold { after: offset, .. } => {
                offset.seconds().into()
            }
        }
    }
}

/// No rules are known beyond the year 9999.
fn clamped(seconds: i64) -> Timestamp {
    let nearest = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_second(seconds).unwrap_or(nearest)
}

/// What the clocks of its zone show at a timestamp. One with no zone is that already.
pub(super) fn wall(instant: &Term, misfit: Misfit) -> Result<Term> {
    match instant.ty() {
        DataType::Timestamp { zone: Some(name), .. } => shifted(instant, name, None, misfit),
        _ => Ok(instant.clone()),
    }
}

/// When the clocks of `zone` show a timestamp that has none.
pub(super) fn instant(wall: &Term, zone: &Option<Arc<str>>, misfit: Misfit) -> Result<Term> {
    zone.as_ref().map_or(Ok(wall.clone()), |name| shifted(wall, name, zone.clone(), misfit))
}

fn shifted(term: &Term, name: &str, to_zone: Option<Arc<str>>, misfit: Misfit) -> Result<Term> {
    let &DataType::Timestamp { unit, .. } = term.ty() else { unreachable!("it is a timestamp") };
    let (zone, per_second, to_wall) = (Zone::named(name)?, per_second(unit), to_zone.is_none());
    let to = DataType::Timestamp { unit, zone: to_zone };
    if let Some(offset) = zone.fixed_offset().filter(|it| *it == 0 || misfit == Misfit::Fault) {
        let op = if to_wall { BinaryOp::Add } else { BinaryOp::Sub };
        return Ok(num(term).binary_as(op, offset * per_second, &to));
    }
    Ok(misfit.native(format!("{} to {to}", term.ty()), term, to, move |row, _| {
        let seconds = row.integer(0).div_euclid(per_second);
        let offset = if to_wall { zone.offset_at(seconds) } else { -zone.offset_showing(seconds) };
        timestamp_cell(row.wide(0) + i128::from(offset * per_second), misfit)
    }))
}

pub(super) fn timestamp_cell(ticks: i128, misfit: Misfit) -> Result<Cell<'static>> {
    match i64::try_from(ticks) {
        Ok(_) => Ok(Cell::Integer(ticks)),
        Err(_) => misfit.cell(|| Error::fault("a timestamp is out of range")),
    }
}
