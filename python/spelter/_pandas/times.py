"""`.dt`, and the functions that make times and durations."""

import re
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from spelter._pandas import overflow
from spelter._pandas.columns import (
    FLOAT64,
    INT32,
    INT64,
    OBJECT,
    Column,
    of_nullable,
    truth,
    with_gaps,
)
from spelter._pandas.constants import unit_of
from spelter._pandas.labels import Labels, text_dtype
from spelter._pandas.lazy import Part, Series, Tabular, attribute, method, plan_of, require
from spelter._pandas.operators import PER_SECOND, time_dtype
from spelter._pandas.plans import Plan
from spelter._pandas.terms import TRUE, Term, every, function
from spelter._table import types

_DAY = 86_400
_PARTS = {
    **{name: name for name in ("year", "month", "day", "hour", "minute", "second", "quarter")},
    "dayofyear day_of_year": "ordinal_day",
    "days_in_month daysinmonth": "days_in_month",
    "microsecond": "microsecond",
}
_FORMAT = re.compile(r"(?:%[YmdHMS]|[-/:. T_])+")
_WRITTEN = re.compile(r"(?:%[YmdHMSyjAaBb]|[^%\0])+")


class Times(Part):
    __slots__ = ()


@attribute("dt", Series, takes_proxy=True)
def times(own: Tabular) -> Times:
    own._plan().column.expect("Mmp")
    return Times(own, lambda real: real.dt)


def _zone_name(zone: Any) -> str | None:
    name = zone.key if isinstance(zone, zoneinfo.ZoneInfo) else zone and str(zone)
    require(isinstance(zone, zoneinfo.ZoneInfo | None) or name == "UTC", "this zone")
    return name


def clock_of(column: Column) -> Term:
    """What the clocks of its zone show, as a timestamp."""
    unit, zone = unit_of(column.expect("M").dtype), _zone_name(getattr(column.dtype, "tz", None))
    counts = column.term if column.is_whole else column.nullable()
    instant = counts.cast(types.Datetime(unit, zone))
    return instant.cast(types.Datetime(unit)) if zone else instant


def _numbers(plan: Plan, term: Term, dtype: Any = INT32) -> Plan:
    column, rows = plan.column, plan.rows
    return plan.holding(with_gaps(dtype, term, lambda: column.has_missing(rows)))


def _part(name: str) -> Callable[[Plan], Plan]:
    return lambda plan: _numbers(plan, clock_of(plan.column).call(f"dt.{name}"))


for _names, _name in _PARTS.items():
    attribute(_names, Times)(_part(_name))


@attribute("dayofweek day_of_week weekday", Times)
def weekday(plan: Plan) -> Plan:
    return _numbers(plan, clock_of(plan.column).call("dt.weekday") - 1)


def _flag(test: Callable[[Term], Term]) -> Callable[[Plan], Plan]:
    return lambda plan: plan.holding(truth(test(clock_of(plan.column)).filled(False)))


attribute("is_month_start", Times)(_flag(lambda it: it.call("dt.day").eq(1)))
attribute("is_month_end", Times)(
    _flag(lambda it: it.call("dt.day").eq(it.call("dt.days_in_month")))
)
attribute("is_leap_year", Times)(_flag(lambda it: it.call("dt.is_leap_year")))
attribute("tz", Times)(lambda plan: getattr(plan.column.expect("M").dtype, "tz", None))
attribute("unit", Times)(lambda plan: unit_of(plan.column.expect("Mm").dtype))


@attribute("date", Times)
def date(plan: Plan) -> Plan:
    require(plan.rows.has_any(plan.column.present()), "this with no times")
    return plan.holding(Column(OBJECT, clock_of(plan.column).cast(types.Date), "d"))


@method("isocalendar", Times)
def iso_calendar(plan: Plan) -> Plan:
    clock, names = clock_of(plan.column), {"year": "iso_year", "week": "week", "day": "weekday"}
    dtypes = pd.DatetimeIndex(["2000"]).isocalendar().dtypes
    columns = [of_nullable(dtypes[name], clock.call(f"dt.{it}")) for name, it in names.items()]
    return plan.frame(columns, Labels(names))


def _written(plan: Plan, term: Term) -> Plan:
    require(text_dtype() != OBJECT, "this with objects for strings")
    return plan.holding(Column(text_dtype(), term, "s"))


method("day_name", Times)(lambda plan: _written(plan, function("dayname", clock_of(plan.column))))
method("month_name", Times)(
    lambda plan: _written(plan, function("monthname", clock_of(plan.column)))
)


@method("strftime", Times)
def strftime(plan: Plan, date_format: str) -> Plan:
    require(_WRITTEN.fullmatch(date_format), "this format")
    clock = clock_of(plan.column)
    year = clock.call("dt.year")
    require(not plan.rows.has_any((year < 1000) | (year > 9999)), "this for these years")
    return _written(plan, function("strftime", clock, date_format))


def _rounder(name: str) -> Callable[..., Plan]:
    def rounded(plan: Plan, freq: Any) -> Plan:
        column = plan.column.expect("Mm")
        require(_zone_name(getattr(column.dtype, "tz", None)) in (None, "UTC"), "this in a zone")
        nanoseconds = pd.tseries.frequencies.to_offset(freq).nanos
        step, rest = divmod(nanoseconds, 10**9 // PER_SECOND[unit_of(column.dtype)])
        require(step > 0 and not rest, "this frequency")
        counts = column.nullable()
        reach = overflow.expect_room(plan.rows, column, step)
        past = counts % step
        floor = counts - past
        if name == "ceil":
            floor = floor + (past > 0).cast(types.Int64) * step
        elif name == "round":
            is_up = (past * 2 > step) | ((past * 2).eq(step) & ((counts // step) % 2).eq(1))
            floor = floor + is_up.cast(types.Int64) * step
        result = of_nullable(column.dtype, floor)
        result.reach = reach
        return plan.holding(result)

    return rounded


for _name in ("floor", "ceil", "round"):
    method(_name, Times)(_rounder(_name))
method("normalize", Times)(
    lambda plan: _rounder("floor")(plan.holding(plan.column.expect("M")), "D")
)


@method("to_period", Times)
def to_period(plan: Plan, freq: str) -> Plan:
    require(isinstance(plan.column.dtype, np.dtype) and freq in ("D", "M", "Q", "Y"), "this period")
    clock = clock_of(plan.column)
    years = clock.call("dt.year") - 1970
    ordinal = {
        "D": lambda: clock.call("dt.epoch", "d"),
        "M": lambda: years * 12 + clock.call("dt.month") - 1,
        "Q": lambda: years * 4 + clock.call("dt.quarter") - 1,
        "Y": lambda: years,
    }[freq]()
    return plan.holding(of_nullable(pd.PeriodDtype(freq), ordinal))


@method("tz_convert", Times)
def convert_zone(plan: Plan, tz: Any) -> Plan:
    column = plan.column
    require(isinstance(column.dtype, pd.DatetimeTZDtype))
    return plan.holding(Column(time_dtype(unit_of(column.dtype), tz), column.term))


@method("tz_localize", Times)
def localize(plan: Plan, tz: Any) -> Plan:
    column = plan.column.expect("M")
    dtype = time_dtype(unit_of(column.dtype), tz)
    if tz is None:
        return plan.holding(of_nullable(dtype, clock_of(column).cast(types.Int64)))
    require(tz == "UTC" and isinstance(column.dtype, np.dtype), "this zone")
    return plan.holding(Column(dtype, column.term))


def _in_units(plan: Plan) -> tuple[Term, int]:
    return plan.column.expect("m").nullable(), PER_SECOND[unit_of(plan.column.dtype)]


@attribute("days", Times)
def days(plan: Plan) -> Plan:
    counts, second = _in_units(plan)
    return _numbers(plan, counts // (second * _DAY), INT64)


@attribute("seconds", Times)
def seconds(plan: Plan) -> Plan:
    counts, second = _in_units(plan)
    return _numbers(plan, counts // second % _DAY)


@method("total_seconds", Times)
def total_seconds(plan: Plan) -> Plan:
    counts, second = _in_units(plan)
    return plan.holding(of_nullable(FLOAT64, counts.cast(types.Float64) / float(second)))


def _scaled(plan: Plan, one: Any) -> Plan:
    """Integers as times or durations. `one` is the series that pandas makes of a 1."""
    column, factor = plan.column, int(one.array.asi8[0])
    require(column.dtype in (np.int32, np.int64) and factor > 0, "this dtype")
    limit = 2**62 // factor
    require(not plan.rows.has_any((column.term > limit) | (column.term < -limit)), "this far")
    return plan.holding(Column(one.dtype, column.as_type(INT64) * factor))


def _of_parts(plan: Plan) -> Plan:
    seconds_in = {"hour": 3600, "minute": 60, "second": 1}
    require({"year", "month", "day"} <= set(plan.names) <= {"year", "month", "day", *seconds_in})
    require(all(it.dtype in (np.int32, np.int64) for it in plan.columns), "this dtype")
    year, month, day = (plan[name].as_type(INT64) for name in ("year", "month", "day"))
    limits = [(year, 1700, 2200), (month, 1, 12), (day, 1, 31)]
    limits += [(plan[it].term, 0, 10**6) for it in seconds_in if it in plan.header]
    is_fit = every([(term >= least) & (term <= most) for term, least, most in limits])
    require(not plan.rows.has_any(~is_fit) and plan.rows.has_any(TRUE), "this for these dates")
    first = function("make_date", year, month, 1)
    require(not plan.rows.has_any(day > first.call("dt.days_in_month")))
    whole = (first.cast(types.Int64) + day - 1) * _DAY
    for name in seconds_in.keys() & plan.names:
        whole = whole + plan[name].as_type(INT64) * seconds_in[name]
    return plan.series(Column(np.dtype("M8[us]"), whole * 10**6, "M", is_whole=True), None)


def _parsed(plan: Plan, written: str | None) -> Plan:
    """Only strings that are just as the format would write them are read here."""
    column = plan.column
    first = plan.where(column.present()).sliced(0, 1).evaluated().iloc[0]
    written = written or guess_datetime_format(first)
    require(written and _FORMAT.fullmatch(written) and "%Y" in written, "this format")
    time = function("try_strptime", column.term, written)
    is_read = function("strftime", time, written).eq(column.term) & (time.call("dt.year") >= 1000)
    require(
        not plan.rows.has_any(column.present() & ~is_read.filled(False)), "reading these strings"
    )
    return plan.holding(of_nullable(np.dtype("M8[us]"), time.cast(types.Int64)))


def to_datetime(
    arg: Any, errors: str = "raise", *, format: Any = None, unit: Any = None, utc: bool = False
) -> Plan:
    plan = plan_of(arg)
    require(errors in ("raise", "coerce") and (format is None or unit is None))
    if plan.labels is not None:
        require(format is None and unit is None)
        plan = _of_parts(plan)
    elif unit is not None:
        plan = _scaled(plan, pd.to_datetime(pd.Series([1]), unit=unit))
    elif plan.column.kind != "M":
        plan = _parsed(plan.holding(plan.column.expect("s")), format)
    if not utc:
        return plan
    return plan.holding(Column(time_dtype(unit_of(plan.column.dtype), "UTC"), plan.column.term))


def to_timedelta(arg: Any, unit: Any = None) -> Plan:
    plan = plan_of(arg)
    if plan.column.kind == "m" and unit is None:
        return plan
    one = pd.to_timedelta(pd.Series([1]), unit=unit)
    return _scaled(plan, one)
