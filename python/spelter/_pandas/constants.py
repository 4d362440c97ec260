"""Python's and pandas's scalars as terms."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.dtypes.cast import infer_dtype_from_scalar

from spelter._fuse.proxies import Refused
from spelter._pandas.columns import OBJECT, Column, Opaque, kind_of, numpy_dtype, sql_type
from spelter._pandas.terms import NULL, Term, literal

TIMES = {
    "M": (datetime.datetime, np.datetime64, str),
    "m": (datetime.timedelta, np.timedelta64, str),
}


def is_number(value: Any) -> bool:
    return type(value) in (int, float, bool) or (
        isinstance(value, np.bool_ | np.number) and kind_of(value.dtype) in "bif"
    )


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or value is pd.NA or value is pd.NaT


def unit_of(dtype: Any) -> str:
    return getattr(dtype, "unit", None) or np.datetime_data(dtype)[0]


def time_of(column: Column, value: Any) -> Any:
    """The `Timestamp` or `Timedelta` that pandas takes it for beside this column."""
    if not isinstance(value, TIMES[column.kind]):
        raise Refused(f"a {type(value).__name__} is no {column.dtype}")
    if column.kind == "m":
        return pd.Timedelta(value)
    time, zone = pd.Timestamp(value), getattr(column.dtype, "tz", None)
    if isinstance(value, str) and zone is not None and time.tz is None:
        time = time.tz_localize(zone)
    if time is not pd.NaT and (time.tz is None) != (zone is None):
        raise Refused("only one of the times has a zone")
    return time


def stored_value(column: Column, value: Any) -> Any:
    """The number or the string that holds exactly this value, which is not missing."""
    kind, dtype = column.kind, column.dtype
    if kind in "Mm":
        return time_of(column, value).as_unit(unit_of(dtype), round_ok=False)._value
    if kind == "c" and type(at := dtype.categories.get_loc(value)) is int:
        return at
    if kind == "p" and isinstance(value, pd.Period | str):
        period = pd.Period(value, dtype.freq) if isinstance(value, str) else value
        if period.freq == dtype.freq:
            return period.ordinal
    if (kind, type(value)) in (("s", str), ("s", np.str_), ("d", datetime.date)):
        return str(value) if kind == "s" else value
    if kind in "bif" and is_number(value) and isinstance(value, bool | np.bool_) == (kind == "b"):
        value = value.item() if isinstance(value, np.generic) else value
        with np.errstate(all="ignore"):
            exact = numpy_dtype(dtype).type(value).item()
        if exact == value:
            return exact
    raise Refused(f"the dtype {dtype} cannot hold {value!r}")


def term_for(column: Column, value: Any) -> Term:
    """A scalar that is put into this column."""
    if not is_missing(value):
        return literal(stored_value(column, value)).cast(sql_type(column.dtype, column.kind))
    is_foreign = value is pd.NaT and column.kind not in "Mmp"
    if not column.can_be_missing or column.dtype == OBJECT or is_foreign:
        raise Refused(f"the dtype {column.dtype} cannot hold {value!r}")
    return column.blank()


def constant(value: Any) -> Column:
    """A column of one scalar, with the dtype that pandas infers."""
    dtype, _ = infer_dtype_from_scalar(value)
    if kind_of(dtype) == "o":
        return Opaque(pd.Series([value], dtype=dtype)._values, literal(0))
    column = Column(dtype, NULL)
    column = column.like(term_for(column, value), not is_missing(value))
    if column.kind in "Mm" and column.is_whole:
        column.reach = abs(stored_value(column, value))
    return column
