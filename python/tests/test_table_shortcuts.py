"""Quicker ways that the data may allow give what the usual ways do, up to where they end."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import spelter


@pytest.mark.parametrize("twin", [None, 1, 2047, 2048, 19_999])
def test_groups_of_keys_that_all_differ_or_nearly(twin):
    keys = np.random.default_rng(0).permutation(20_000) * 0x2545F4914F6CDD1D
    if twin is not None:
        keys[twin] = keys[0]
    t = spelter.table({"k": keys, "side": keys % 2})
    for source in (t, t.load()):
        for others in ("", ", side"):
            found = spelter.sql(f"SELECT k, count(*) FROM t GROUP BY k{others}", t=source)
            assert sorted(found.rows()) == sorted(Counter(keys.tolist()).items())


def test_a_group_of_one_row_has_the_totals_of_that_row():
    rng = np.random.default_rng(0)
    k, v = rng.permutation(50_000) * 7919, rng.integers(-9, 9, 50_000)
    t = spelter.table(pa.table({"k": k, "v": pa.array(v, mask=v == 0)})).load()
    query = "SELECT k, sum(v), count(v), min(v / 2) FROM t WHERE k % 3 > 0 GROUP BY k ORDER BY k"
    rows = sorted(zip(k[k % 3 > 0].tolist(), v[k % 3 > 0].tolist(), strict=True))
    expected = [(k, v, 1, v / 2) if v else (k, None, 0, None) for k, v in rows]
    assert spelter.sql(query, t=t).rows() == expected


@pytest.mark.parametrize("longest", [1, 32, 33])
def test_a_few_strings_that_repeat_are_exported(longest):
    rng = np.random.default_rng(0)
    codes = pa.array(rng.integers(0, 4, 40_000), mask=rng.random(40_000) < 0.1)
    coded = pa.DictionaryArray.from_arrays(codes, ["x" * longest, "", None, "é"])[3:]
    found = spelter.table(pa.table({"s": coded})).to_arrow()["s"]
    found.validate(full=True)
    assert found.to_pylist() == coded.to_pylist()


def ends(rows):
    yield rows[0], rows[-1], len(rows)


@pytest.mark.parametrize("spacing", [3, 10**6])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_rows_are_dealt_into_partitions(spacing, is_sorted):
    rng = np.random.default_rng(0)
    keys, times = spacing * rng.integers(0, 200, 300_000), rng.permutation(300_000)
    t = pa.table({"k": pa.array(keys, mask=keys == spacing), "time": times})
    t = t.sort_by([("k", "ascending"), ("time", "ascending")]) if is_sorted else t
    outputs = {"first": int, "last": int, "rows": int}
    operator = spelter.transducer(ends, inputs={"time": int}, outputs=outputs)
    found = operator(spelter.table(t), partition_by="k", order_by="time").rows()
    expected = t.group_by("k").aggregate([("time", it) for it in ("min", "max", "count")])
    assert Counter(found) == Counter(tuple(row.values()) for row in expected.to_pylist())
