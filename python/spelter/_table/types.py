"""Types of columns. Each is its name in SQL, and has Polars's name here."""

import datetime
import re
from typing import Any

import numpy as np

Boolean = "BOOLEAN"
Int8, Int16, Int32, Int64 = "TINYINT", "SMALLINT", "INTEGER", "BIGINT"
UInt8, UInt16, UInt32, UInt64 = "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"
Float32, Float64 = "FLOAT", "DOUBLE"
String, Binary, Date, Time = "VARCHAR", "BLOB", "DATE", "TIME"
Utf8 = String


def Decimal(precision: int | None = None, scale: int = 0) -> str:
    return f"DECIMAL({precision or 38},{scale})"


def Datetime(time_unit: str = "us", time_zone: str | None = None) -> str:
    return "TIMESTAMP" + _suffix(time_unit) + (f"({time_zone})" if time_zone else "")


def Duration(time_unit: str = "us") -> str:
    return "DURATION" + _suffix(time_unit)


def _suffix(unit: str) -> str:
    return "" if unit == "us" else f"_{unit.upper()}"


_OF_PYTHON = {
    bool: Boolean,
    int: Int64,
    float: Float64,
    str: String,
    bytes: Binary,
    datetime.date: Date,
    datetime.time: Time,
    datetime.datetime: Datetime(),
    datetime.timedelta: Duration(),
}
_CODES = {
    **{"?": Boolean, "f4": Float32, "f8": Float64, "M8[D]": Date},
    **{"i1": Int8, "i2": Int16, "i4": Int32, "i8": Int64},
    **{"u1": UInt8, "u2": UInt16, "u4": UInt32, "u8": UInt64},
    **{f"M8[{unit}]": Datetime(unit) for unit in ("s", "ms", "us", "ns")},
    **{f"m8[{unit}]": Duration(unit) for unit in ("s", "ms", "us", "ns")},
}
_OF_NUMPY = {np.dtype(code): name for code, name in _CODES.items()}
_TO_NUMPY = {name: dtype for dtype, name in _OF_NUMPY.items()}


def name_of(kind: Any) -> str:
    """The name for one of our types, or of Python's, NumPy's, Polars's or Arrow's."""
    if isinstance(kind, str):
        return kind
    if isinstance(kind, np.dtype) or (isinstance(kind, type) and issubclass(kind, np.generic)):
        return _OF_NUMPY.get(np.dtype(kind), np.dtype(kind).name)
    if isinstance(kind, type) and kind in _OF_PYTHON:
        return _OF_PYTHON[kind]
    if callable(kind):
        kind = kind()
    word = re.split(r"[\[(<]", str(kind))[0].lower()
    if word in ("datetime", "timestamp", "duration") and not isinstance(kind, str):
        unit = getattr(kind, "time_unit", None) or kind.unit
        zone = getattr(kind, "time_zone", None) or getattr(kind, "tz", None)
        return Duration(unit) if word == "duration" else Datetime(unit, zone)
    if word in ("list", "large_list", "fixed_size_list", "array"):
        item = getattr(kind, "inner", None) or kind.value_type
        return f"{name_of(item)}[{getattr(kind, 'size', getattr(kind, 'list_size', ''))}]"
    if hasattr(kind, "scale"):
        return Decimal(kind.precision, kind.scale)
    arrows = {"date32": Date, "time64": Time, "large_string": String, "string_view": String}
    return arrows.get(word, str(kind))


def is_tensor(name: str) -> bool:
    """Whether it is the type of a vector or a matrix."""
    return name.startswith(("FLOAT[", "DOUBLE["))


def kind_of(name: str) -> str:
    """The same for types whose values mix, such as all numbers."""
    if numpy_dtype(name).kind in "iuf":
        return "number"
    return re.split(r"[_(]", name)[0]


def numpy_dtype(name: str) -> np.dtype[Any]:
    """What holds a column of this type that has no nulls."""
    word = name.partition("(")[0]
    if word in ("DECIMAL", "HUGEINT", "NULL"):
        return np.dtype(float)
    return _TO_NUMPY.get(word, np.dtype(object))
