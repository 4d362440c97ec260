"""Python's dates, datetimes and timedeltas, as counts of days or of microseconds since 1970."""

import datetime
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from spelter._kernel.arithmetic import binary, compare, convert, unary
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.values import (
    FLOAT,
    INT,
    ZERO,
    Scalar,
    Thing,
    Time,
    Value,
    constant,
    describe,
)
from spelter._kernel.writer import Writer
from spelter._table.values import held

SECOND = 1_000_000
DAY = 86_400 * SECOND
_UNITS = {"days": DAY, "seconds": SECOND, "microseconds": 1, "milliseconds": 1000}
_UNITS |= {"minutes": 60 * SECOND, "hours": 3600 * SECOND, "weeks": 7 * DAY}
_CLOCK = {"hour": (3600 * SECOND, 24), "minute": (60 * SECOND, 60), "second": (SECOND, 60)}
_CLOCK |= {"microsecond": (1, SECOND)}
_KINDS = {"DATE": "date", "TIMESTAMP": "datetime", "DURATION": "timedelta"}
_FIRST_DAY, _LAST_DAY = (constant(held(it)[0]) for it in (datetime.date.min, datetime.date.max))
_AWARE = "datetime with a zone"


def of_type(name: str, count: Scalar) -> Time | None:
    """The value of a table's type, if Python has one that is as exact."""
    word, _, zone = name.removesuffix(")").partition("(")
    if word not in _KINDS:
        return None
    return Time(_AWARE if zone else _KINDS[word], count, zone in ("", "UTC"))


class _Number(NamedTuple):
    """A Python integer with operators, in which the calendar's formulas read as they are known."""

    w: Writer
    scalar: Scalar

    def _with(self, symbol: str, other: "_Number | int") -> "_Number":
        operand = constant(other) if isinstance(other, int) else other.scalar
        return _Number(self.w, binary(self.w, symbol, self.scalar, operand))

    def __add__(self, other: Any) -> Any:
        return self._with("+", other)

    def __sub__(self, other: Any) -> Any:
        return self._with("-", other)

    def __mul__(self, other: Any) -> Any:
        return self._with("*", other)

    def __floordiv__(self, other: int) -> Any:
        return self._with("//", other)

    def __mod__(self, other: int) -> Any:
        return self._with("%", other)


def _civil(days: _Number) -> dict[str, _Number]:
    """Years are counted from March, in eras of 400, so that a leap day comes last."""
    era, of_era = (days + 719_468) // 146_097, (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (year * 365 + year // 4 - year // 100)
    month = (of_year * 5 + 2) // 153
    return {
        "year": era * 400 + year + month // 10,
        "month": (month + 2) % 12 + 1,
        "day": of_year - (month * 153 + 2) // 5 + 1,
    }


class Method(NamedTuple):
    """A method of no arguments, whose result has been written already."""

    result: Value

    def __call__(self, w: Writer) -> Value:
        return self.result


def attribute(w: Writer, time: Time, name: str) -> Value:
    count, is_date = _Number(w, time.count), time.kind == "date"
    if (time.kind, name) in (("timedelta", "total_seconds"), (_AWARE, "timestamp")):
        return Thing(Method(binary(w, "/", time.count, constant(SECOND))))
    if not time.is_utc:
        raise UnsupportedError(f"use `.{name}` of a datetime whose zone is not UTC")
    days = count if is_date else count // DAY
    match name, time.kind == "timedelta":
        case "days", True:
            return days.scalar
        case "seconds", True:
            return (count % DAY // SECOND).scalar
        case "microseconds", True:
            return (count % SECOND).scalar
        case "year" | "month" | "day", False:
            return _civil(days)[name].scalar
        case "weekday" | "isoweekday", False:
            return Thing(Method(((days + 3) % 7 + int(name == "isoweekday")).scalar))
        case "toordinal", False:
            return Thing(Method((days + 719_163).scalar))
        case "date", False if not is_date:
            return Thing(Method(Time("date", days.scalar)))
        case _, False if name in _CLOCK and not is_date:
            return (count // _CLOCK[name][0] % _CLOCK[name][1]).scalar
    raise UnsupportedError(f"use `.{name}` of {describe(time)}")


def _span(w: Writer, micros: Scalar) -> Time:
    """A fraction of a microsecond is rounded."""
    if micros.type.kind != "f":
        return Time("timedelta", convert(w, micros, INT))
    micros = convert(w, micros, FLOAT)
    w.check(w.test(f"abs({micros}) < {constant(2.0**63)}"), OverflowError, "no such timedelta")
    return Time("timedelta", w.let(f"i64(round({micros}))", INT))


def _plain(w: Writer, number: Scalar) -> Scalar:
    return convert(w, number, FLOAT if number.type.kind == "f" else INT)


def operate(w: Writer, symbol: str, a: Value, b: Value) -> Value:
    kinds = tuple(it.kind if isinstance(it, Time) else describe(it) for it in (a, b))
    match symbol, *kinds:
        case "<" | "<=" | ">" | ">=" | "==" | "!=", first, second if first == second:
            return compare(w, symbol, a.count, b.count)
        case "==" | "!=", _, _:
            return constant(symbol == "!=")
        case "-", "date", "date":
            return _span(w, binary(w, "*", binary(w, "-", a.count, b.count), constant(DAY)))
        case "-", first, second if first == second:
            return _span(w, binary(w, "-", a.count, b.count))
        case "+" | "-", "date", "timedelta":
            days = binary(w, symbol, a.count, binary(w, "//", b.count, constant(DAY)))
            is_held = w.test(f"{days} >= {_FIRST_DAY} & {days} <= {_LAST_DAY}")
            w.check(is_held, OverflowError, "date value out of range")
            return Time("date", days)
        case "+" | "-", _, "timedelta" if isinstance(a, Time):
            return a._replace(count=binary(w, symbol, a.count, b.count))
        case "/" | "//", "timedelta", "timedelta":
            return binary(w, symbol, a.count, b.count)
        case "%", "timedelta", "timedelta":
            return _span(w, binary(w, symbol, a.count, b.count))
        case "*" | "/" | "//", "timedelta", "a number" if symbol != "//" or b.type.kind != "f":
            return _span(w, binary(w, symbol, a.count, _plain(w, b)))
        case "+", "timedelta", _ if isinstance(b, Time):
            return operate(w, symbol, b, a)
        case "*", "a number", "timedelta":
            return operate(w, symbol, b, a)
    raise TypeError(f"unsupported operand type(s) for {symbol}: {describe(a)} and {describe(b)}")


def signed(w: Writer, symbol: str, time: Time) -> Time:
    if time.kind != "timedelta" or symbol == "~":
        raise TypeError(f"bad operand type for {symbol}: {describe(time)}")
    return time._replace(count=unary(w, symbol, time.count))


def _timedelta(w: Writer, *args: Value, **keywords: Value) -> Time:
    parts = dict(zip(_UNITS, args, strict=False)) | keywords
    if not all(name in _UNITS and isinstance(it, Scalar) for name, it in parts.items()):
        raise TypeError(f"timedelta() takes numbers of {', '.join(_UNITS)}")
    micros = [binary(w, "*", _plain(w, it), constant(_UNITS[name])) for name, it in parts.items()]
    return _span(w, reduce(lambda a, b: binary(w, "+", a, b), micros, ZERO))


def _written(kind: type) -> Callable[..., Value]:
    def make(w: Writer, *args: Value, **keywords: Value) -> Value:
        if any(getattr(it, "known", None) is None for it in (*args, *keywords.values())):
            raise UnsupportedError(f"make a {kind.__name__} of anything but written numbers")
        known = {name: it.known for name, it in keywords.items()}
        count, name = held(kind(*(it.known for it in args), **known))
        return of_type(name, constant(count))

    return make


CONSTRUCTORS: dict[Any, Callable[..., Value]] = {
    datetime.timedelta: _timedelta,
    datetime.date: _written(datetime.date),
    datetime.datetime: _written(datetime.datetime),
}
