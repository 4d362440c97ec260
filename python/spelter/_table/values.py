"""Dates, times, decimals and NumPy's scalars, to and from the integers that hold them."""

import datetime
import decimal
import re
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np

from spelter._table import types

_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_EXACT = decimal.Context(prec=100)


def held(value: Any) -> tuple[Any, str]:
    """A plain Python value, and the type that it holds `value` as."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return None, "NULL"
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(storable(value.dtype))
        return None if np.isnat(value) else int(value.astype(np.int64)), types.name_of(value.dtype)
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return value.item(), types.name_of(storable(value.dtype))
    if isinstance(value, float):
        return float(value), types.Float64
    if isinstance(value, datetime.datetime):
        is_aware = value.utcoffset() is not None
        zone = getattr(value.tzinfo, "key", "UTC") if is_aware else None
        micros = (value - (_UTC_EPOCH if is_aware else _EPOCH)) // _MICROSECOND
        if nanos := getattr(value, "nanosecond", 0):
            return 1000 * micros + nanos, types.Datetime("ns", zone)
        return micros, types.Datetime("us", zone)
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).days, types.Date
    if isinstance(value, datetime.time):
        since_midnight = datetime.datetime.combine(_EPOCH, value, None) - _EPOCH
        return since_midnight // _MICROSECOND, types.Time
    if isinstance(value, datetime.timedelta):
        return value // _MICROSECOND, types.Duration()
    if isinstance(value, decimal.Decimal):
        _, digits, exponent = value.as_tuple()
        if not isinstance(exponent, int):
            return float(value), types.Float64
        scale = max(-exponent, 0)
        precision = max(len(digits) + max(exponent, 0), scale)
        if precision > 38:
            raise OverflowError(f"a DECIMAL has at most 38 digits, and {value} has {precision}")
        return int(value.scaleb(scale, _EXACT)), types.Decimal(precision, scale)
    if isinstance(value, np.ndarray | list | tuple):
        from spelter._table import tensors

        return tensors.held(value)
    raise TypeError(f"a table cannot hold a value of type {type(value).__name__}")


def storable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest dtype that a column can have."""
    if dtype.kind not in "mM":
        return np.dtype(np.float32) if dtype.char == "e" else dtype.newbyteorder("=")
    unit = np.datetime_data(dtype)[0]
    if dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return np.dtype("M8[D]")
    unit = "s" if unit in ("W", "D", "h", "m", "generic") else unit
    if unit not in ("s", "ms", "us", "ns"):
        raise TypeError(f"a table cannot hold a {dtype}")
    return np.dtype(f"{dtype.kind}8[{unit}]")


def maker(kind: str, digits: int, zone: str | None) -> Callable[[int], Any]:
    """What makes a value of an integer that has this many digits after the point."""
    per_second = 10**digits

    def duration(count: int) -> datetime.timedelta:
        return _MICROSECOND * (count * 1_000_000 // per_second)

    if kind == "decimal":
        return lambda count: decimal.Decimal(count).scaleb(-digits, _EXACT)
    if kind == "date":
        return lambda days: datetime.date.fromordinal(days + _EPOCH.toordinal())
    if kind == "time":
        return lambda count: (_EPOCH + duration(count)).time()
    if kind == "duration":
        return duration
    if zone is None:
        return lambda count: _EPOCH + duration(count)
    local = _zone(zone)
    return lambda count: (_UTC_EPOCH + duration(count)).astimezone(local)


def _zone(name: str) -> datetime.tzinfo:
    if found := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", name):
        offset = datetime.timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return datetime.timezone(-offset if found[1] == "-" else offset)
    return datetime.UTC if name == "UTC" else zoneinfo.ZoneInfo(name)
