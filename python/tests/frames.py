"""Tables with nulls, NaN and ties, and the comparison of a query with Polars's."""

import datetime as dt
import decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import spelter

WORDS = ["", "a", "héllo wörld", " padded\t", "-12", "a,b,,c", "Ünï", "lull", "2020-02-29", "a.b"]


def sample(rows=60, seed=0):
    rng = np.random.default_rng(seed)

    def column(values, kind=None):
        return pa.array([None if rng.random() < 0.15 else it for it in values], kind)

    def pick(choices):
        return [choices[at] for at in rng.integers(0, len(choices), rows)]

    start, seconds = dt.datetime(1969, 6, 1), rng.uniform(0, 1.7e9, rows)
    times = [start + dt.timedelta(seconds=it) for it in seconds]
    table = pa.table(
        {
            "id": np.arange(rows),
            "k": column(pick(["x", "y", "z"]), pa.string()),
            "i": column(rng.integers(-9, 10, rows).tolist(), pa.int64()),
            "j": column(rng.integers(-3, 4, rows).tolist(), pa.int32()),
            "f": column(rng.normal(0, 3, rows).tolist(), pa.float64()),
            "g": column(pick([-2.5, -0.5, 0.0, 0.5, 1.5, 3.25, np.nan, np.inf]), pa.float64()),
            "h": column(pick([-1.5, 0.25, 2.0, 7.0]), pa.float32()),
            "b": column(pick([True, False]), pa.bool_()),
            "s": column(pick(WORDS), pa.string()),
            "d": column([it.date() for it in times], pa.date32()),
            "t": column(times, pa.timestamp("us")),
            "z": column(times, pa.timestamp("us", "America/New_York")),
            "m": column(pick([decimal.Decimal(it) for it in ("0.05", "-1.25", "7.50")]), MONEY),
        }
    )
    return pa.concat_tables([table.slice(0, rows // 3), table.slice(rows // 3)])


MONEY = pa.decimal128(9, 2)


def approximately(value, tolerance):
    if isinstance(value, list | tuple):
        return type(value)(approximately(it, tolerance) for it in value)
    if isinstance(value, float):
        return pytest.approx(value, rel=tolerance, abs=tolerance, nan_ok=True)
    return value


def in_any_order(rows):
    def key(value):
        return f"{value + 0.0:.6g}" if isinstance(value, float) else str(value)

    return sorted(rows, key=lambda row: [key(value) for value in row])


def kind_of(dtype):
    """We count in BIGINT where Polars does in narrower integers."""
    return "integer" if dtype.is_integer() else "decimal" if dtype.is_decimal() else dtype


def agree(query, *tables, ordered=True):
    """`query(library, *tables)` gives the same with Polars, on Arrow's memory and when loaded."""
    expected = query(pl, *map(pl.DataFrame, tables))
    tolerance = 1e-5 if pl.Float32 in expected.dtypes else 1e-9
    arranged = list if ordered else in_any_order
    for prepare in (spelter.table, lambda table: spelter.table(table).load()):
        actual = query(spelter, *map(prepare, tables))
        assert actual.columns == expected.columns
        assert arranged(actual.rows()) == approximately(arranged(expected.rows()), tolerance)
    assert [*map(kind_of, actual.to_polars().dtypes)] == [*map(kind_of, expected.dtypes)]
