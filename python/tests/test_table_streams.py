"""Groups of rows that come in pieces, which are held, merged or taken in runs."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spelter

ROWS = 400_000
FOLDS = "count(*), count(x), sum(x), min(s), max(x) filter (where wide % 3 = 0)"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    columns = {
        "id": np.arange(ROWS),
        "run": np.cumsum(rng.random(ROWS) < 0.3),
        "wide": rng.integers(0, 100_000, ROWS),
        "x": pa.array(rng.integers(-99, 99, ROWS), mask=rng.random(ROWS) < 0.3),
        "s": pa.array(rng.integers(0, 999, ROWS)).cast(pa.string()),
    }
    return pa.Table.from_batches(pa.table(columns).to_batches(30_000))


@pytest.fixture(scope="module")
def file(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("streams") / "rows.parquet"
    pq.write_table(rows, path, row_group_size=30_000)
    return spelter.read_parquet(path)


@pytest.mark.parametrize("memory", ["1GB", "80MB"])
@pytest.mark.parametrize("keys", ["run", "wide", "id, s", "s"])
def test_groups_of_chunks_and_of_files(rows, file, keys, memory):
    query = f"select {keys}, {FOLDS} from rows group by all order by {keys}"
    expected = duckdb.sql(query).to_arrow_table()
    for source in (rows, file):
        with spelter.settings(memory_limit=memory):
            found = spelter.sql(query, rows=source).to_arrow()
        assert found.cast(expected.schema).equals(expected)


def test_the_kept_rows_of_a_file_count_against_the_limit(file):
    with spelter.settings(memory_limit="4MB"):
        assert spelter.sql("select max(id) from t", t=file).item() == ROWS - 1
        with pytest.raises(MemoryError):
            file.to_arrow()


def test_a_streamed_left_join_with_a_condition_keeps_its_pairs(tmp_path):
    rows = pa.table({"id": np.arange(150_000), "k": np.arange(150_000) // 2})
    query = "select a.id, b.id as other from rows a left join rows b on a.k = b.k and a.id < b.id"
    spelter.sql(query, rows=rows).write_parquet(tmp_path / "pairs.parquet")
    expected = [(at, None if at % 2 else at + 1) for at in range(len(rows))]
    assert spelter.read_parquet(tmp_path / "pairs.parquet").rows() == expected
