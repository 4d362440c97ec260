"""Readers against the files of pyarrow, DuckDB and Polars, and writers against their readers."""

import datetime as dt
import decimal
import json
import random

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.ipc
import pyarrow.parquet as pq
import pytest

import spelter

D = decimal.Decimal
WORDS = ["", " a", "NA", "x,y", 'say "hi"', "two\nlines", "cr\rlf\r\n", "Bjørn ✅", "long " * 40]


def sample(rows, null_share, seed=0):
    rng = random.Random(seed)
    moment = lambda: dt.datetime(2020, 1, 1) + dt.timedelta(microseconds=rng.randrange(10**14))  # noqa: E731
    makers = {
        "flag": (pa.bool_(), lambda: rng.random() < 0.5),
        "tiny": (pa.int8(), lambda: rng.randint(-128, 127)),
        "near": (pa.int64(), lambda: 10**15 + rng.randrange(200)),
        "runs": (pa.int32(), lambda: int(rng.random() < 0.02)),
        "full": (pa.int64(), lambda: rng.randint(-(2**63), 2**63 - 1)),
        "u32": (pa.uint32(), lambda: rng.randrange(2**32)),
        "u64": (pa.uint64(), lambda: rng.randrange(2**64)),
        "single": (pa.float32(), lambda: rng.randrange(1000) / 8),
        "double": (pa.float64(), lambda: rng.gauss(0, 1) * 10.0 ** rng.randint(-20, 20)),
        "cents": (pa.decimal128(9, 2), lambda: D(rng.randint(-99999, 99999)) / 100),
        "money": (pa.decimal128(18, 4), lambda: D(rng.randint(-(10**17), 10**17)) / 10000),
        "vast": (pa.decimal128(27, 3), lambda: D(rng.randint(-(10**26), 10**26)) / 1000),
        "day": (pa.date32(), lambda: moment().date()),
        "clock": (pa.time64("us"), lambda: moment().time()),
        "at": (pa.timestamp("us"), moment),
        "utc": (pa.timestamp("us", "UTC"), moment),
        "word": (pa.string(), lambda: rng.choice(WORDS)),
        "some": (pa.string(), lambda: f"k{rng.randrange(400)}"),
        "name": (pa.string(), lambda: f"é{rng.random()}"),
        "blob": (pa.binary(), lambda: rng.randbytes(rng.randrange(4))),
        "list": (pa.list_(pa.int32()), lambda: [1, None, 3][: rng.randrange(4)]),
    }
    columns = {
        name: pa.array([None if rng.random() < null_share else make() for _ in range(rows)], ty)
        for name, (ty, make) in makers.items()
    }
    return pa.table({"id": range(rows), **columns})


FULL, HOLEY = sample(3000, 0), sample(3000, 0.3)
TEXTUAL = [name for name in FULL.column_names if name not in ("blob", "list")]


def same(table, expected):
    found = table.to_arrow() if isinstance(table, spelter.Table) else table
    assert found.column_names == expected.column_names
    for name in expected.column_names:
        column = expected[name]
        assert found[name].cast(column.type).equals(column), name


def pyarrow_with(**options):
    return lambda table, path: pq.write_table(table, path, **options)


PARQUET_WRITERS = {
    "snappy": pyarrow_with(),
    "small pages": pyarrow_with(data_page_size=200, write_batch_size=37, row_group_size=1100),
    "outgrown dictionary": pyarrow_with(dictionary_pagesize_limit=300, write_batch_size=50),
    "plain": pyarrow_with(use_dictionary=False, compression="none", write_statistics=False),
    "second version": pyarrow_with(data_page_version="2.0", write_page_checksum=True),
    "brotli": pyarrow_with(compression="brotli"),
    "zstd": pyarrow_with(compression="zstd", store_decimal_as_integer=True, store_schema=False),
    "gzip": pyarrow_with(compression="gzip", data_page_version="2.0"),
    "lz4": pyarrow_with(compression="lz4"),
    "deltas": pyarrow_with(
        use_dictionary=False,
        column_encoding={
            "near": "DELTA_BINARY_PACKED",
            "double": "BYTE_STREAM_SPLIT",
            "name": "DELTA_BYTE_ARRAY",
            "word": "DELTA_LENGTH_BYTE_ARRAY",
        },
    ),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
}


@pytest.mark.parametrize("writer", PARQUET_WRITERS)
@pytest.mark.parametrize("table", [FULL, HOLEY, sample(50, 1), FULL[:0]], ids=range(4))
def test_parquet_of_every_writer(tmp_path, writer, table):
    PARQUET_WRITERS[writer](table, path := tmp_path / "t.parquet")
    same(spelter.read_parquet(path), table)


def test_a_row_group_of_several_batches(tmp_path):
    table = pa.concat_tables([HOLEY.select(["id", "word", "name", "cents", "flag"])] * 101)
    pq.write_table(table, path := tmp_path / "t.parquet", write_batch_size=999)
    same(spelter.read_parquet(path), table)


def test_types_that_only_some_writers_have(tmp_path):
    path = tmp_path / "t.parquet"
    far = pa.table({"at": [dt.datetime(9999, 12, 31), None, dt.datetime(1, 1, 1)]})
    pq.write_table(far, path, use_deprecated_int96_timestamps=True, store_schema=False)
    same(spelter.read_parquet(path), far)
    duckdb.sql("SELECT INTERVAL '14 months 3 days 2 seconds' AS span").write_parquet(str(path))
    found = spelter.read_parquet(path).to_arrow()["span"][0].as_py()
    assert tuple(found) == (14, 3, 2_000_000_000)
    coded = pa.table({"k": pa.DictionaryArray.from_arrays([2, None, 2], ["unused", "z", "a"])})
    pq.write_table(coded, path)
    assert spelter.read_parquet(path).rows() == [("a",), (None,), ("a",)]


@pytest.mark.parametrize(
    "condition",
    [
        "x > 50",
        "x >= 'nan'::DOUBLE",
        "x < 2",
        "x = 0",
        "u > 9223372036854775807",
        "u < 5",
        "d < -1.5",
        "d BETWEEN 0 AND 1",
        "s >= 'é'",
        "s < 'b'",
        "n = 1",
    ],
)
def test_pruning_drops_no_row(tmp_path, condition):
    nan = float("nan")
    table = pa.table(
        {
            "x": [1.0, nan, -0.0, -1.0, 100.0, 3.0, nan, nan],
            "u": pa.array([1, 2**63, 2, 3, 2**64 - 1, 2**63 + 1, 7, 8], pa.uint64()),
            "d": [D(it) for it in ["-2.5", "1.0", "0.5", "3.0", "-1.0", "-0.1", "9.9", "-9.9"]],
            "s": ["a", "é", "z", "b", "ü" * 3000, "ö", "", None],
            "n": [None, None, 1, None, 2, 3, None, 1],
        }
    )
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=2)
    duck = duckdb.connect()
    duck.from_arrow(table).create("t")
    duck.execute("SET disabled_optimizers = 'filter_pushdown,statistics_propagation'")
    query = f"SELECT u FROM t WHERE {condition} ORDER BY u"
    expected = duck.sql(query).fetchall()
    assert expected and spelter.sql(query, t=spelter.read_parquet(path)).rows() == expected


@pytest.mark.parametrize("compression", [None, "zstd", "lz4"])
@pytest.mark.parametrize("opener", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_files_and_streams(tmp_path, opener, compression):
    table = HOLEY.append_column("view", HOLEY["word"].cast(pa.string_view()))
    table = table.append_column("coded", HOLEY["some"].dictionary_encode())
    table = table.append_column("last", HOLEY["id"])
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with opener(path := tmp_path / "t.arrow", table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=700)
    expected = table.set_column(table.num_columns - 2, "coded", HOLEY["some"])
    same(spelter.read_arrow(path), expected)
    for names in (["last", "flag"], ["coded"], ["view", "list"]):
        same(spelter.read_arrow(path).select(*names), expected.select(names))


def test_a_stream_may_replace_its_dictionary(tmp_path):
    batches = [pa.record_batch({"k": pa.array(it).dictionary_encode()}) for it in ("ab", "cca")]
    with pa.ipc.new_stream(path := tmp_path / "t.arrows", batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    assert spelter.read_arrow(path).rows() == [(it,) for it in "abcca"]


CSV_WRITERS = {
    "pyarrow": pa.csv.write_csv,
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_csv(str(path)),
    "polars": lambda table, path: pl.from_arrow(table).write_csv(path, separator=";"),
}
EXACT = {"money": "DECIMAL(18,4)"}


@pytest.mark.parametrize("writer", CSV_WRITERS)
@pytest.mark.parametrize("table", [FULL, HOLEY], ids=range(2))
def test_csv_of_every_writer(tmp_path, writer, table):
    table = table.select([name for name in TEXTUAL if name != "cents"])
    CSV_WRITERS[writer](table, path := tmp_path / "t.csv")
    same(spelter.read_csv(path, types=EXACT), table)


@pytest.mark.parametrize("as_array", [False, True])
def test_json_of_duckdb(tmp_path, as_array):
    table = HOLEY.select([name for name in TEXTUAL if name not in ("cents", "money", "vast")])
    path = tmp_path / "t.json"
    duckdb.from_arrow(table).query("t", f"COPY t TO '{path}' (ARRAY {as_array})")
    same(spelter.read_json(path), table)


def test_a_partitioned_dataset(tmp_path):
    table = pa.table({"v": [1, 2, 3], "year": [2023, 2024, None], "city": ["a/b", "São", "a/b"]})
    partitions = {"partitioning": ["year", "city"], "partitioning_flavor": "hive"}
    pa.dataset.write_dataset(table, tmp_path, format="parquet", **partitions)
    same(spelter.read_parquet(tmp_path).sort("v"), table)
    query = f"SELECT v FROM '{tmp_path}/*/*/*.parquet' WHERE year > 2023"
    assert spelter.sql(query).rows() == [(2,)]


def test_others_read_what_is_written(tmp_path):
    table = spelter.table(HOLEY)
    table.write_parquet(tmp_path / "t.parquet")
    same(pq.read_table(tmp_path / "t.parquet"), HOLEY)
    same(duckdb.read_parquet(str(tmp_path / "t.parquet")).to_arrow_table(), HOLEY)
    table.write_arrow(tmp_path / "t.arrow")
    same(pa.ipc.open_file(tmp_path / "t.arrow").read_all(), HOLEY)

    table.select(*TEXTUAL).write_csv(tmp_path / "t.csv")
    options = pa.csv.ConvertOptions(
        column_types=HOLEY.schema,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    lines = pa.csv.ParseOptions(newlines_in_values=True)
    found = pa.csv.read_csv(tmp_path / "t.csv", parse_options=lines, convert_options=options)
    same(found, HOLEY.select(TEXTUAL))

    names = ["id", "flag", "u64", "double", "vast", "word", "list"]
    table.select(*names).write_json(tmp_path / "t.jsonl")
    with open(tmp_path / "t.jsonl", encoding="utf-8") as file:
        rows = [json.loads(line, parse_float=D) for line in file]
    rows = [{**it, "double": None if it["double"] is None else float(it["double"])} for it in rows]
    assert rows == HOLEY.select(names).to_pylist()


def test_copy_refuses_partitions_by_name(tmp_path):
    with pytest.raises(spelter.QueryError, match="PARTITION_BY, which would write many files"):
        spelter.sql(f"COPY (SELECT 1 AS a) TO '{tmp_path}/out' (FORMAT parquet, PARTITION_BY (a))")
