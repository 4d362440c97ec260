"""Tables to and from other libraries, Python's values, SQL's parameters, files and the screen."""

import datetime as dt
import decimal
import gc
import zoneinfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import sample

import spelter
from spelter import col

DATA = sample().drop_columns("g")
NESTED = pa.table(
    {
        "list": [[1, None], None, []],
        "struct": [{"a": "x", "b": [dt.date(2020, 1, 1)]}, None, {"a": None, "b": None}],
        "coded": pa.array(["p", None, "p"]).dictionary_encode(),
        "view": pa.array(["a long string, stored apart", "", None], pa.string_view()),
        "bytes": [b"\xff", None, b""],
        "nothing": [None] * 3,
    }
)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t,
        lambda t: t.combine_chunks().to_batches()[0],
        lambda t: t.to_reader(7),
        lambda t: t.to_struct_array(),
        pl.DataFrame,
        pl.LazyFrame,
        lambda t: t.to_pandas(types_mapper=pd.ArrowDtype),
        duckdb.from_arrow,
        lambda t: t.to_pydict(),
        lambda t: t.to_pylist(),
        lambda t: {name: t[name] for name in t.column_names},
    ],
)
@pytest.mark.parametrize("copy", [None, True])
def test_a_table_comes_in(convert, copy):
    t = spelter.table(convert(DATA.slice(3)), copy=copy)
    assert t.to_dicts() == t.to_dicts() == DATA.slice(3).to_pylist()


def test_a_table_goes_out():
    t = spelter.table(DATA).filter("b")
    expected = DATA.filter(DATA["b"])
    assert t.to_arrow() == pa.table(t) == expected
    assert t.to_polars().equals(pl.DataFrame(expected))
    pd.testing.assert_frame_equal(t.to_pandas(), expected.to_pandas())
    assert duckdb.sql("SELECT id, s FROM t").fetchall() == t.select("id", "s").rows()
    for name in ("id", "f", "d", "t", "s"):
        np.testing.assert_array_equal(t[name], expected[name].to_numpy(), strict=True)
    np.testing.assert_array_equal(t.select("id", "f"), expected.select(["id", "f"]).to_pandas())


def test_other_types_are_carried_along():
    t = spelter.table(NESTED).with_row_index().sort("index", descending=True).drop("index")
    assert t.to_dicts() == t.to_arrow().to_pylist() == NESTED.to_pylist()[::-1]
    assert "{a: x, b: [2020-01-01]}" in repr(t)


def test_arrows_memory_is_shared_and_outlives_its_maker():
    source = pa.table({"x": np.arange(100_000.0)})
    address, t = source["x"].chunk(0).buffers()[1].address, spelter.table(source)
    del source
    gc.collect()
    result = t.to_arrow()
    del t
    assert result["x"].chunk(0).buffers()[1].address == address
    assert result["x"][-1].as_py() == 99_999


def test_a_table_means_its_data_as_it_was():
    values = np.arange(5.0)
    frame = pd.DataFrame({"x": values, "c": pd.Categorical(list("ababa"))}, copy=False)
    tables = [
        spelter.table(frame),
        spelter.table({"x": values}),
        spelter.table({"x": frame["x"]}),
        spelter.table(pa.table({"x": values}), copy=True),
        spelter.sql("SELECT * FROM frame", frame=frame),
    ]
    shared = spelter.table({"x": values}, copy=False)
    values[:] = -1
    frame.loc[0, "c"] = "b"
    assert [t["x"].sum().item() for t in tables] == [10] * 5
    assert (tables[0]["c"][0], shared["x"].sum().item()) == ("a", -5)


def test_writing_to_shared_memory_gives_the_new_values():
    keys = np.arange(200_000) % 50
    t = spelter.table(pa.table({"k": keys}))
    query = t.join(t.unique(), on="k").group_by("k").len()
    assert len(query) == 50
    keys[::2] = np.arange(100_000) * 2**40 - 2**55
    assert len(query) == len(np.unique(keys))


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [4.0, np.nan, 6.0]})
    assert spelter.table(frame[frame.x > 1]).rows() == [(2, None), (3, 6.0)]
    assert spelter.table(frame.set_index("y")).columns == ["y", "x"]


def test_numpys_odd_arrays():
    columns = {
        "strided": np.arange(6)[::-2],
        "swapped": np.array([1, 2, 3], ">i4"),
        "half": np.array([1.5, 2, 3], np.float16),
        "masked": np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        "days": np.array(["2020-01-01", "NaT", "1960-05-06"], "M8[D]"),
        "hours": np.array([1, 2, 3], "m8[h]"),
        "text": np.array(["a", "bc", ""]),
        "objects": np.array([1, None, 2.5], object),
    }
    assert spelter.table(columns).to_dict() == {name: it.tolist() for name, it in columns.items()}


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -(2**63),
        2**64 - 1,
        -(10**30),
        1.5,
        "é'\0",
        b"\xff",
        decimal.Decimal("-0.0012"),
        decimal.Decimal("9" * 38),
        decimal.Decimal("1E+3"),
        dt.date(1, 1, 1),
        dt.time(23, 59, 59, 999_999),
        dt.datetime(1969, 12, 31, 23, 59, 59, 1),
        dt.datetime(2020, 6, 1, tzinfo=zoneinfo.ZoneInfo("Asia/Kolkata")),
        dt.timedelta(days=-1, microseconds=5),
        np.float32(0.5),
        np.datetime64("2020-01-01T10", "h"),
        pd.Timestamp("2020-01-01 10:00:00.5"),
    ],
)
def test_a_value_goes_in_and_comes_out(value):
    assert spelter.lit(value).item() == value
    assert spelter.sql("SELECT ?", [value]).item() == value
    assert spelter.table({"x": [None, value]})["x"].to_list() == [None, value]


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        (5, TypeError, "not int"),
        ({"a": [1], "b": [1, 2]}, spelter.DataError, "`a` has 1 rows, but `b` has 2"),
        ({"a": [1, "x"]}, TypeError, "no one type"),
        ({"a": [object()]}, TypeError, "type object"),
        ({"a": [2**200]}, OverflowError, "int"),
        ({"a": np.ones((2, 2, 2, 2))}, ValueError, "4 axes"),
        ({"a": np.ones(2, complex)}, TypeError, "complex"),
        ([(1, 2), (3,)], ValueError, "differ in length"),
    ],
)
def test_what_is_no_table(data, error, words):
    with pytest.raises(error, match=words):
        spelter.table(data)


def test_a_stream_that_fails_is_no_short_table():
    def batches():
        yield pa.record_batch({"x": [1]})
        raise RuntimeError("the source broke")

    stream = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches())
    with pytest.raises(spelter.DataError, match="the source broke"):
        spelter.sql("SELECT * FROM s", s=stream)


def test_sql_and_methods_mix():
    t = spelter.table(DATA)
    query = "SELECT k, sum(i) AS n FROM a JOIN b USING (id) WHERE j IN $js GROUP BY k"
    ours = spelter.sql(query, {"js": [1, 2]}, a=t.select("id", "k"), b=DATA.drop("k"), unused=5)
    expected = duckdb.sql("SELECT k, sum(i) FROM DATA WHERE j IN (1, 2) AND k > 'x' GROUP BY k")
    assert ours.filter(col("k") > "x").sort("k").rows() == sorted(expected.fetchall())
    once = DATA.to_reader()
    assert spelter.sql("SELECT count(*) FROM s a JOIN s b USING (id)", s=once).item() == 60
    assert spelter.sql("CREATE VIEW v AS SELECT 1") is None


def test_sqls_errors():
    with pytest.raises(spelter.QueryError, match=r"(?s)idd.*\^\^\^"):
        spelter.sql("SELECT idd FROM t", t=DATA)
    with pytest.raises(TypeError, match="not int"):
        spelter.sql("SELECT * FROM t", t=5)
    with pytest.raises(spelter.ComputeError):
        spelter.sql("SELECT s::INTEGER FROM t", t=DATA).to_arrow()


@pytest.mark.parametrize("format", ["parquet", "csv", "arrow", "json"])
def test_a_file_is_written_and_read(tmp_path, format):
    t = spelter.table(DATA).select("id", "k", "f", "b", "d")
    write, read = (f"{verb}_{format}" for verb in ("write", "read"))
    getattr(t.head(20), write)(tmp_path / f"a.{format}")
    getattr(t.slice(20), write)(str(tmp_path / f"b.{format}"))
    assert getattr(spelter, read)(tmp_path / f"*.{format}").rows() == t.rows()
    assert spelter.sql("SELECT count(*) FROM '" + f"{tmp_path}/a.{format}'").item() == 20
    with pytest.raises(FileNotFoundError, match="absent"):
        getattr(spelter, read)(tmp_path / "absent")


def test_a_file_takes_options(tmp_path):
    (path := tmp_path / "t.csv").write_text("1;007\n2;010\n")
    t = spelter.read_csv([path], separator=";", header=False, names=["a", "b"], types={"b": str})
    assert t.rows() == [(1, "007"), (2, "010")]
    with pytest.raises(spelter.QueryError, match="did you mean"):
        spelter.read_csv(path, heder=True)


def test_printing(monkeypatch):
    t = spelter.table({"n": [1, 20, None], "<b>": ["日本", "<script>\x1b\n", None]})
    assert repr(t).splitlines() == [
        "┌────────┬──────────────────┐",
        "│      n │ <b>              │",
        "│ bigint │ varchar          │",
        "├────────┼──────────────────┤",
        "│      1 │ 日本             │",
        r"│     20 │ <script>\u{1b}\n │",
        "│   NULL │ NULL             │",
        "└────────┴──────────────────┘",
        "3 rows, 2 columns",
    ]
    page = t._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    monkeypatch.setenv("COLUMNS", "60")
    lines = repr(spelter.table(DATA)).splitlines()
    assert max(map(len, lines)) <= 60 and lines[-1].startswith("60 rows (10 shown), 12 columns (")


def test_printing_runs_only_a_limited_query():
    doubled = spelter.table({"x": np.arange(4_000_000)}).filter(col("x") > 5).select(col("x") * 2)
    with spelter.settings(memory_limit="8MB"):
        assert repr(doubled).endswith("first 10 rows, 1 column")


def test_a_polars_column_of_nothing_but_nulls():
    frame = pl.DataFrame({"none": [None, None], "n": [1, 2]})
    assert spelter.table(frame).rows() == frame.rows()


def test_a_series_keeps_its_name():
    for series in (pl.Series("a", [1, 2]), pd.Series([1, 2], name="a")):
        assert spelter.table(series).to_dict() == {"a": [1, 2]}


def test_a_period_is_its_start():
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")})
    assert spelter.table(frame).to_dict() == {"month": [it.start_time for it in frame["month"]]}


@pytest.mark.parametrize("items", [np.array([1, 3]), pd.Series([1, 3]), {1, 3}, range(1, 4, 2)])
def test_any_collection_is_a_list_parameter(items):
    assert spelter.sql("FROM range(5) t(n) WHERE n IN ?", [items]).rows() == [(1,), (3,)]
