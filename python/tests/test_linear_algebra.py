"""Vectors and matrices in SQL and the table API, against NumPy and DuckDB."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_install import examples, run_elsewhere

import spelter
from spelter import ComputeError, QueryError, col, sql, vector


def rng():
    return np.random.default_rng(6)


def close(actual, expected, digits=9):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=10.0**-digits, atol=10.0**-digits)


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


# `a` and `b` are vectors, `m` is a square matrix, `w` has one more row, and `s` is a number.
FORMULAS = {
    "a + b * s - 1 / (2 + abs(a))": lambda a, b, s, **_: a + b * s - 1 / (2 + abs(a)),
    "-sqrt(exp(a)) ^ 2 + ln(b ^ 2) * tanh(a)": lambda a, b, **_: (
        np.exp(a) + np.log(b**2) * np.tanh(a)
    ),
    "w - a": lambda w, a, **_: w - a,
    "[dot(a, b), a <-> b, a <=> b, norm(a - b), a @ b]": lambda a, b, **_: [
        *(a @ b, np.linalg.norm(a - b), 1 - cosine(a, b), np.linalg.norm(a - b), a @ b)
    ],
    "[norm(a, 1), norm(a, 'inf'), norm(a, 3), norm(w), trace(m)]": lambda a, w, m, **_: [
        *(np.linalg.norm(a, order) for order in (1, np.inf, 3)),
        *(np.linalg.norm(w), np.trace(m)),
    ],
    "[array_sum(w), array_avg(w), array_min(a), array_max(a)]": lambda a, w, **_: [
        *(w.sum(), w.mean(), a.min(), a.max())
    ],
    "normalize(a) || [s] || b[2:] || w[-1]": lambda a, b, s, w, **_: np.r_[
        a / np.linalg.norm(a), s, b[1:], w[-1]
    ],
    "[a[1], a[-1], w[2][1], len(w), array_length(w, 2)]": lambda a, w, **_: [
        *(a[0], a[-1], w[1, 0], *w.shape)
    ],
    "[a, b] || m[:2]": lambda a, b, m, **_: np.vstack([a, b, m[:2]]),
    "outer_product(a, b) + diagonal(diagonal(w))": lambda a, b, w, **_: (
        np.outer(a, b) + np.diag(np.diag(w))
    ),
    "outer_product(a, a) + identity(len(a))": lambda a, **_: np.outer(a, a) + np.eye(len(a)),
    "transpose(w)": lambda w, **_: w.T,
    "reshape(flatten(w), len(a), -1)": lambda a, w, **_: w.reshape(len(a), -1),
    "w @ m @ transpose(w)": lambda w, m, **_: w @ m @ w.T,
    "a @ transpose(w @ m)": lambda a, w, m, **_: a @ (w @ m).T,
    "matmul(m @ a, transpose(w)) * (a @ m @ b)": lambda a, b, m, w, **_: (
        (m @ a) @ w.T * (a @ m @ b)
    ),
    "w @ (a @ m)": lambda a, m, w, **_: w @ (a @ m),
    "solve(m, a)": lambda a, m, **_: np.linalg.solve(m, a),
    "solve(m, transpose(w))": lambda m, w, **_: np.linalg.solve(m, w.T),
    "inverse(m) * ln(abs(determinant(m)))": lambda m, **_: (
        np.linalg.inv(m) * np.linalg.slogdet(m)[1]
    ),
    "lstsq(w, a || [s])": lambda a, s, w, **_: np.linalg.lstsq(w, np.r_[a, s])[0],
    "CASE WHEN s > 0 THEN a + b ELSE a END * 2": lambda a, b, s, **_: 2 * (a + b if s > 0 else a),
}


@pytest.mark.parametrize("side", [2, 5, 21, 70])
@pytest.mark.parametrize("types", ["known", "unknown", "single"])
def test_functions_agree_with_numpy(side, types):
    shapes = {"a": (side,), "b": (side,), "m": (side, side), "w": (side + 1, side), "s": ()}
    random, dtype = rng(), np.float32 if types == "single" else np.float64
    data = {name: random.standard_normal((9, *it)).astype(dtype) for name, it in shapes.items()}
    data["m"] += np.eye(side, dtype=dtype) * 3 * side**0.5 / 2
    t = spelter.table(data)
    if types == "unknown":
        loose = "a::DOUBLE[] a, b::DOUBLE[] b, m::DOUBLE[][] m, w::DOUBLE[][] w, s"
        t = sql(f"SELECT {loose} FROM t", t=t).collect()
    rows = [{name: it[row].astype(float) for name, it in data.items()} for row in range(9)]
    for text, function in FORMULAS.items():
        actual, expected = (
            sql(f"SELECT {text} FROM t", t=t).to_numpy(),
            [function(**it) for it in rows],
        )
        scale = max(1.0, np.abs(expected).max())
        close(actual / scale, np.array(expected) / scale, 4 if types == "single" else 9)


@pytest.mark.parametrize("shape", [(1, 300, 40), (40, 300, 1), (9, 20_000, 30), (210, 140, 101)])
@pytest.mark.parametrize("isa", ["128", None])
def test_large_products(shape, isa):
    a, b = rng().standard_normal(shape[:2]), rng().standard_normal(shape[1:])
    t = {"a": a[None], "b": b[None], "at": a.T[None], "bt": b.T[None]}
    forms = 'a @ b, transpose("at") @ b, a @ transpose(bt), transpose(bt @ "at")'
    with spelter.settings(**({"isa": isa} if isa else {})):
        for product in sql(f"SELECT {forms} FROM t", t=t).collect():
            close(product.to_numpy()[0], a @ b)


@pytest.fixture(scope="module")
def homes():
    random = rng()
    x, k = random.standard_normal((20_000, 3)), random.integers(0, 4, 20_000)
    y = 1 + x @ [2, 3, 4] + k * x[:, 0] + random.standard_normal(len(x))
    data = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "v": x, "k": k, "y": y}
    return spelter.table(data), np.c_[np.ones(len(x)), x], y, k


SUMS = "solve(sum(outer_product(x, x)), sum(x * y))"
CAST = "WITH m AS (SELECT k, matrix_agg(x) AS X, vector_agg(y) AS y FROM d GROUP BY k)"


@pytest.mark.parametrize("x", ["[1, a, b, c]", "[1] || v", "array_prepend(1, v::DOUBLE[])"])
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT {SUMS} FROM d GROUP BY k ORDER BY k",
        f"SELECT {SUMS} FROM d JOIN range(4) r(k) USING (k) GROUP BY k ORDER BY k",
        f"SELECT (SELECT {SUMS} FROM d WHERE k = r.k) FROM range(4) r(k) ORDER BY k",
        "SELECT lstsq(matrix_agg(x), vector_agg(y)) FROM d GROUP BY k ORDER BY k",
        f"{CAST} SELECT inverse(transpose(X) @ X) @ transpose(X) @ y FROM m ORDER BY k",
        f"{CAST} SELECT solve(T @ X, y @ X) FROM (SELECT *, transpose(X) T FROM m) ORDER BY k",
    ],
)
def test_least_squares(homes, x, query):
    t, design, y, k = homes
    d = sql(f"SELECT {x} AS x, y, k FROM t", t=t)
    expected = [np.linalg.lstsq(design[k == it], y[k == it])[0] for it in range(4)]
    close(sql(query, d=d).to_numpy(), expected)


@pytest.mark.parametrize(
    "query",
    [
        f"WITH d AS (SELECT [1, a, b, c] AS x, y FROM t) SELECT {SUMS} FROM d",
        "WITH m AS (SELECT matrix_agg([1, a, b, c]) X, vector_agg(y) y FROM t) "
        "SELECT inverse(transpose(X) @ X) @ transpose(X) @ y FROM m",
    ],
)
def test_least_squares_makes_no_value_for_a_row(homes, query):
    t, design, y, _ = homes
    fit = sql(query, t=t)
    close(fit.item(), np.linalg.lstsq(design, y)[0])
    plan = str(fit.explain())
    below = plan[plan.index("Group") :]
    assert "stack" not in below
    assert "array_value" not in below


def test_a_chain_is_not_quadratic_in_the_rows(homes):
    t, design, y, _ = homes
    m = sql("SELECT matrix_agg([1] || v) X, vector_agg(y) y FROM t", t=t).collect()
    with spelter.settings(memory_limit=50 << 20):
        fitted = sql("SELECT X @ inverse(transpose(X) @ X) @ transpose(X) @ y FROM m", m=m).item()
    close(fitted, design @ np.linalg.lstsq(design, y)[0])


def test_residuals_of_a_fit_in_the_same_statement(homes):
    t, design, y, _ = homes
    query = f"""WITH d AS (SELECT [1, a, b, c] AS x, y FROM t WHERE a < 9)
        SELECT avg((y - dot(x, beta)) ^ 2) FROM d, (SELECT {SUMS} AS beta FROM d)"""
    close(sql(query, t=t).item(), np.linalg.lstsq(design, y)[1][0] / len(y))


def test_qr_keeps_the_digits_that_sums_lose():
    x = np.linspace(1, 2, 9000)
    design = np.vander(x, 8)
    fit = sql(
        "SELECT lstsq(matrix_agg(x), vector_agg(y)) FROM t", t={"x": design, "y": design.sum(1)}
    )
    close(fit.item(), np.ones(8), 6)


@pytest.mark.parametrize("width", [3, 40])
def test_sums_pass_over_nulls(width):
    random = rng()
    v, s = random.standard_normal((9000, width)).astype(np.float32), random.standard_normal(9000)
    k, is_null = random.integers(0, 3, 9000), random.random(9000) < 0.1
    lists = pa.FixedSizeListArray.from_arrays(v.reshape(-1), width, mask=pa.array(is_null))
    t = pa.table({"v": lists, "s": s, "k": k})
    t = pa.concat_tables([t[:4000], t[4000:]])
    query = """SELECT sum(v), avg(v), sum(v * s), avg(outer_product(v, v)),
        sum(outer_product(v, [s, 1])), sum(v) FILTER (s > 0) FROM t GROUP BY k ORDER BY k"""
    columns = [column.to_numpy() for column in sql(query, t=t).collect()]
    for key in range(3):
        own, weights = v[(k == key) & ~is_null].astype(float), s[(k == key) & ~is_null]
        expected = [own.sum(0), own.mean(0), weights @ own, own.T @ own / len(own)]
        expected += [np.c_[weights @ own, own.sum(0)], own[weights > 0].sum(0)]
        for column, total in zip(columns, expected, strict=True):
            close(column[key], total, 6)
    assert sql("SELECT sum(v), matrix_agg(v) FROM t WHERE k > 5", t=t).rows() == [(None, None)]


@pytest.mark.parametrize("width", [2, 30])
def test_sums_in_windows(width):
    v = rng().standard_normal((50, width))
    running = sql("SELECT sum(v) OVER (ORDER BY i) FROM t ORDER BY i", t={"i": range(50), "v": v})
    close(running.to_numpy(), v.cumsum(0))


@pytest.mark.parametrize("width", [3, 128, 131])
@pytest.mark.parametrize(
    "function", ["array_distance", "array_cosine_distance", "array_dot_product"]
)
def test_nearest_neighbours_agree_with_duckdb(width, function):
    v, query = (
        rng().standard_normal((10_001, width)).astype(np.float32)[it] for it in (np.s_[1:], 0)
    )
    t = pa.table(
        {"id": range(len(v)), "v": pa.FixedSizeListArray.from_arrays(v.reshape(-1), width)}
    )
    text = (
        f"SELECT id, {function}(v, ?::FLOAT[{width}]) d FROM t WHERE id % 3 > 0 ORDER BY d LIMIT 9"
    )
    expected = duckdb.sql(text, params=[query.tolist()]).to_arrow_table()
    for parameter in (query, query.astype(float), query.tolist()):
        actual = sql(text, [parameter], t=t).to_arrow()
        assert actual.schema.types == expected.schema.types
        assert actual["id"] == expected["id"]
        close(actual["d"].to_numpy(), expected["d"].to_numpy(), 5)
    widened = sql(f"SELECT {function}(?, v) d FROM t ORDER BY d", [query.tolist()], t=t)
    assert widened.to_arrow().schema.types == [pa.float64()]


LISTS = pa.table(
    {
        "id": range(7),
        "v": [[1.0, 2.0], None, [], [-0.0, 5.0, None], [0.0, 5.0, None], [-3.0], [1.0, 2.0, 0.5]],
        "n": [[1, 2], [3, 4], None, [5, 6], [7, 8], [9, 10], [1, 2]],
    }
)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, v, v[1], v[-1], v[3], v[0], v[id], v[2:], v[:-2], len(v) FROM t ORDER BY id",
        "SELECT id, v::VARCHAR, v::VARCHAR::DOUBLE[], TRY_CAST(v AS FLOAT[2]) FROM t ORDER BY id",
        "SELECT id FROM t ORDER BY v DESC, id",
        "SELECT count(*), min(id) FROM t GROUP BY v ORDER BY 2",
        "SELECT count(DISTINCT v), min(v), max(v), arg_min(id, v) FROM t",
        "SELECT a.id, b.id FROM t a JOIN t b ON a.v = b.v ORDER BY ALL",
        "SELECT id FROM t WHERE v IN ([1, 2], [-3]) OR v > [1, 2] ORDER BY id",
        "SELECT count(*) FROM (SELECT v FROM t INTERSECT SELECT v FROM t WHERE id > 3)",
        "SELECT id, count(*) OVER (PARTITION BY v), rank() OVER (ORDER BY v) FROM t ORDER BY id",
        "SELECT id, unnest(v), generate_subscripts(v, 1) FROM t",
        "SELECT id, unnest(v), unnest(n) FROM t",
        "SELECT id, x, i FROM t, unnest(v) WITH ORDINALITY u(x, i) WHERE i > 1 ORDER BY id, i",
        "SELECT id, x FROM t LEFT JOIN unnest(v) u(x) ON x > 1 ORDER BY id, x",
        "SELECT id, (SELECT sum(x) FROM unnest(v) u(x)) FROM t ORDER BY id",
        "SELECT id, x FROM t, unnest([id, id * 2]) u(x) ORDER BY ALL",
        "SELECT unnest([[1, 2], [3, 4]]), [1, 2] <-> [4, 6], list_distance([1, 2], [1, 2])",
        "SELECT list_dot_product(n, n), n <-> [1, 1], list_sum(n), n[2] FROM t ORDER BY id",
        "SELECT list_sum(list(id / 2)), list_max(list(id)) FROM t",
        "SELECT array_cross_product([1, id, 3]::DOUBLE[3], [4, 5, 6]::DOUBLE[3]) FROM t",
        "SELECT typeof([[1, 2], [3, 4], [5, 6]]::FLOAT[2][3]), '[[1], [2]]'::DOUBLE[][]",
        """SELECT a.id, (SELECT b.id FROM t b WHERE b.id <> a.id
           ORDER BY a.n::DOUBLE[] <-> b.n::DOUBLE[], b.id LIMIT 1)
           FROM (SELECT id, n::DOUBLE[] n FROM t) a ORDER BY 1""",
    ],
)
def test_lists_agree_with_duckdb(query):
    t = LISTS
    expected = duckdb.sql(query).to_arrow_table()
    expected = [
        tuple(row) for row in zip(*(it.to_pylist() for it in expected.columns), strict=True)
    ]
    assert sql(query, t=t).rows() == expected


def test_a_vector_with_a_null_is_null():
    t = {"a": [1.0, None, 3.0], "b": [4, 5, 6]}
    rows = sql("SELECT v, v[2], v IS NULL, norm(v) > 0 FROM (SELECT [a, b] v FROM t)", t=t).rows()
    assert rows == [([1, 4], 4, False, True), (None, None, True, None), ([3, 6], 6, False, True)]
    joined = """SELECT v[1], v IS NULL FROM range(2) LEFT JOIN (SELECT [7, b] v, b FROM t)
        ON b = range * 4 ORDER BY range"""
    assert sql(joined, t=t).rows() == [(None, True), (7, False)]


def test_casts_to_matrices_and_back():
    m = rng().standard_normal((70, 90))
    entries = sql("FROM matrix_entries(?)", [m])
    assert_array_equal(
        entries.to_numpy(), [(i + 1, j + 1, m[i, j]) for i, j in np.ndindex(m.shape)]
    )
    assert_array_equal(sql("SELECT matrix_agg(j, i, value) FROM e", e=entries).item(), m.T)
    rows = "SELECT matrix_agg(vector ORDER BY i DESC) FROM matrix_rows((SELECT m FROM t))"
    assert_array_equal(sql(rows, t={"m": m[None]}).item(), m[::-1])
    sparse = {"i": [3, 1, 3], "x": [1, 2, 4]}
    assert sql("SELECT vector_agg(i, x) FROM t", t=sparse).rows() == [([2, 0, 5],)]
    assert sql("SELECT unnest(vector_agg(x) * 2) FROM t", t=sparse).rows() == [(2,), (4,), (8,)]


@pytest.mark.parametrize(
    ("query", "kind", "message"),
    [
        ("[1, 2] + [1, 2, 3]", QueryError, "a vector of 2 and a vector of 3"),
        ("[[1, 2]] @ [[1, 2]]", QueryError, "a matrix of 1 x 2 and a matrix of 1 x 2"),
        ("[[1, 2], [3]]", QueryError, "vectors of one length"),
        ("inverse([[1, 2]])", QueryError, "a square matrix"),
        ("[1, 2]::DOUBLE[3]", QueryError, "cannot cast a vector of 2 to a vector of 3"),
        ("[1]::INT[]", QueryError, "of FLOAT or DOUBLE"),
        ("[[[1]]]", QueryError, "numbers, or vectors"),
        ("['a']", QueryError, "a list of VARCHAR"),
        ("[1, NULL]", QueryError, "cannot be NULL"),
        ("norm(3)", QueryError, "takes a vector or a matrix"),
        ("reshape([1, 2, 3], 2, -1)", QueryError, "just its elements"),
        ("identity(100000)", QueryError, "at most 2\\^31"),
        ("unnest(unnest([v])) FROM t", QueryError, "within another"),
        ("rank() OVER (ORDER BY unnest(v)) FROM t", QueryError, "only from a subquery"),
        ("median(v) FROM t", QueryError, "cannot take"),
        ("v <-> [1, 2] FROM t", ComputeError, "a vector of 0 and a vector of 2"),
        ("sum(v) FROM t", ComputeError, "cannot add a vector of 0 to a vector of 2"),
        ("matrix_agg(v) FROM t", ComputeError, "a NULL cannot be cast"),
        ("transpose(matrix_agg([v[1]])) @ vector_agg(id) FROM t", ComputeError, "a NULL cannot"),
        ("matrix_agg(v) FROM t WHERE id > 1", ComputeError, "rows of one matrix"),
        ("matrix_agg(id, id, 1) FROM t", ComputeError, "counted from 1"),
        ("matrix_agg(id + 9e8::INT, 9e8::INT, 1) FROM t", ComputeError, "at most 2\\^31"),
        ("inverse([[1, 2, 3], [4, 5, 6], [7, 8, 9]])", ComputeError, "singular"),
        ("solve([[0, 0], [0, id]], [1, 2]) FROM t", ComputeError, "singular"),
        ("lstsq([[1, 0.1], [3, 0.3], [7, 0.7]], [1, 2, 3])", ComputeError, "column 2 follows"),
        ("lstsq([[1, 2]], [1])", ComputeError, "as many rows as columns"),
        ("'[1, x]'::DOUBLE[2]", ComputeError, "cannot convert"),
        ("identity(20000)", MemoryError, "limit"),
    ],
)
def test_errors_name_their_cause(query, kind, message):
    with spelter.settings(memory_limit=100 << 20), pytest.raises(kind, match=message):
        sql(f"SELECT {query}", t=LISTS).rows()


def test_scale_does_not_make_a_matrix_singular():
    close(sql("SELECT solve([[2, 1e15], [1e15, 1e30]], [3, 2e15])").item() * [1, 1e15], [1, 1])
    guarded = "SELECT CASE WHEN determinant(m) <> 0 THEN inverse(m) * 2 END FROM t"
    assert sql(guarded, t={"m": np.array([[[0.0]], [[4.0]]])}).rows() == [(None,), ([[0.5]],)]


def test_arrow_columns_are_shared_and_come_back(tmp_path):
    v = rng().standard_normal((5000, 6)).astype(np.float32)
    fixed = pa.FixedSizeListArray.from_arrays(v.reshape(-1), 6)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(v.reshape(-1, 2, 3))
    t = pa.table({"v": fixed, "l": fixed.cast(pa.list_(pa.float32())), "m": tensors})[7:]
    back = spelter.table(t).to_arrow()
    assert back.select(["v", "l"]) == t.select(["v", "l"])
    for name in "vl":
        assert np.shares_memory(back[name].chunk(0).values.to_numpy(), v)
    pq.write_table(t, tmp_path / "t.parquet", row_group_size=2000)
    spelter.table(t).write_csv(tmp_path / "t.csv")
    sources = [t, spelter.table(t).load(), spelter.read_parquet(tmp_path / "t.parquet")]
    sources += [pl.DataFrame(back), f"(SELECT v, l, m::FLOAT[3][2] m FROM '{tmp_path}/t.csv')"]
    for source in sources:
        name = source if isinstance(source, str) else "t"
        found = sql(f"SELECT v::FLOAT[6] + l::FLOAT[] + flatten(m) FROM {name}", t=source)
        assert_array_equal(found.to_numpy(), v[7:] + v[7:] + v[7:])


def test_nulls_within_lists_are_kept():
    rows = [[[1.0, None], None], None, [[None, None], [float("inf"), 4.0]]]
    t = pa.table({"m": pa.array(rows, pa.list_(pa.list_(pa.float32(), 2), 2))})
    assert sql("FROM t WHERE random() < 2", t=t).load().to_arrow() == t
    assert sql("SELECT m[1][2], m[2][2] FROM t", t=t).rows() == [
        (None, None),
        (None, None),
        (None, 4),
    ]
    assert np.isnan(spelter.table(t).to_numpy()[1]).all()


def test_casts_take_the_types_of_arrow_and_polars():
    kinds = [pa.list_(pa.float32(), 2), pl.Array(pl.Float32, 2), pl.List(pl.Float64), "FLOAT[]"]
    casts = [col("v").cast(kind).alias(str(at)) for at, kind in enumerate(kinds)]
    found = spelter.table({"v": np.eye(2)}).select(casts).schema
    assert list(found.values()) == ["FLOAT[2]", "FLOAT[2]", "DOUBLE[]", "FLOAT[]"]


def test_a_long_chain_of_small_products_stays_small():
    turn = np.linalg.qr(rng().standard_normal((3, 8, 8)))[0]
    steps = ", ".join(f"m{at} @ m0 + 0 AS m{at + 1}" for at in range(60))
    first = "diagonal(ones(8) + 0 * m[1][1]) @ m AS m0"
    found = sql(f"SELECT m60 FROM (SELECT {first}, {steps} FROM t)", t={"m": turn})
    close(found.to_numpy(), np.linalg.matrix_power(turn, 61))


def test_large_values_are_made_for_few_rows_at_a_time():
    v = rng().standard_normal((2000, 100))
    with spelter.settings(memory_limit=30 << 20):
        found = sql("SELECT trace(outer_product(v, v)) FROM t", t={"v": v}).to_numpy()
    close(found[:, 0], (v * v).sum(1))


def test_printing_is_short():
    text = repr(sql("SELECT ones(1000) / 3 AS v, identity(2) AS m"))
    assert "double[1000]" in text
    assert "[0.333333, 0.333333, 0.333333, …, 0.333333," in text
    assert "[[1.0, 0.0], [0.0, 1.0]]" in text


def test_the_table_api(homes):
    t, design, y, k = homes
    v, q, m = design[:, 1:], np.array([1.0, -2.0, 0.5]), rng().standard_normal((3, 3))
    x, own = vector(1, "a", "b", "c"), col("v").linalg
    outer = own.outer(q).linalg
    expected = [
        (own.distance(q), np.linalg.norm(v - q, axis=1)),
        (own.cosine_similarity("v"), np.ones(len(v))),
        ((col("v") - vector(q)).linalg.norm(1), abs(v - q).sum(1)),
        ((col("v") / 2 + col("v") ** 2).exp(), np.exp(v / 2 + v**2)),
        (m @ col("v") @ m, v @ m.T @ m),
        (own[-1] + own[0] + own[1:].linalg.sum() + own[:-2].linalg.len(), v @ [1, 1, 2] + 1),
        (outer[2, 1] * outer[:, 2], v[:, 2:] * q[1] * v * q[2]),
        (own.cross(["c", 1, 2]), np.cross(v, np.c_[v[:, 2], np.ones((len(v), 2)) * [1, 2]])),
    ]
    for expr, array in expected:
        close(t.select(expr).to_series().to_numpy(), array)
    means = t.group_by("k").agg(col("v").mean()).sort("k")
    close(means["v"].to_numpy(), [v[k == it].mean(0) for it in range(4)])
    fit = x.linalg.to_matrix().linalg.lstsq(col("y").linalg.to_vector())
    close(t.select(fit).item(), np.linalg.lstsq(design, y)[0])
    close(t.select("k", "v").explode("v").to_numpy(), np.c_[k.repeat(3), v.reshape(-1)])
    assert spelter.table({"v": [[1, 2], None, np.ones(1)]}).rows() == [([1, 2],), (None,), ([1],)]


def test_the_examples_of_the_manual_run(tmp_path):
    source = "\n".join(examples("docs/linear-algebra.md"))
    assert run_elsewhere(source + "print('done')", tmp_path) == "done\n"


def test_unnests_of_two_lengths_go_side_by_side():
    query = "SELECT unnest([1, 2]), unnest([1, 2, 3])"
    assert sql(query).rows() == duckdb.sql(query).fetchall()


def test_the_items_of_a_list_of_integers_stay_exact():
    t, query = pa.table({"l": [[3, None, 5], None]}), "SELECT unnest(l) // 2, l[1]::VARCHAR FROM t"
    assert sql(query, t=t).rows() == duckdb.sql(query).fetchall()
    with pytest.raises(spelter.ComputeError, match="9007199254740993"):
        sql(query, t=pa.table({"l": [[2**53 + 1]]})).rows()


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (0, 2, 1), (1, 2, 0), (2, 0, 1)])
def test_a_tensor_with_permuted_axes_is_read_as_it_is_meant(tmp_path, axes, kind):
    sides = [2, 3, 4][: len(axes)]
    stored = np.arange(9 * np.prod(sides), dtype=kind).reshape(9, *sides)
    lists = pa.FixedSizeListArray.from_arrays(stored.reshape(-1), stored[0].size)
    tensor = pa.fixed_shape_tensor(lists.type.value_type, sides, permutation=axes)
    t = pa.table({"x": pa.ExtensionArray.from_storage(tensor, lists)})[2:]
    meant = stored.transpose(0, *(axis + 1 for axis in axes))[2:]
    if len(axes) == 2:
        assert_array_equal(t["x"].chunk(0).to_numpy_ndarray(), meant)
    if len(axes) > 2 or kind is np.int64:
        meant = meant.reshape(7, -1)
    pq.write_table(t, tmp_path / "t.parquet", row_group_size=4)
    with pa.ipc.new_file(tmp_path / "t.arrow", t.schema) as file:
        file.write_table(t)
    for source in ("t", f"'{tmp_path}/t.parquet'", f"'{tmp_path}/t.arrow'"):
        assert sql(f"SELECT x FROM {source}", t=t)["x"].to_list() == meant.tolist()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT [id, 1] FROM t",
        "SELECT [0.5e0, -id] FROM t",
        "SELECT list_append([1], id) FROM t",
        "SELECT vector_agg(id) FROM t",
        "SELECT sum([id, 1]) FROM t",
        "SELECT [9007199254740993]",
    ],
)
def test_an_integer_is_not_rounded_to_be_an_element(query):
    with pytest.raises((ComputeError, QueryError), match=r"beyond 2\^53.*cast it to DOUBLE"):
        sql(query, t={"id": [1, None, 2**53 + 1][:: 2 if "agg" in query else 1]}).rows()


def test_an_integer_may_be_an_element_up_to_the_limit_or_if_it_is_cast():
    t = {"id": [2**53, -(2**53), None, 2**53 + 1]}
    exact = sql("SELECT [id] FROM t WHERE id IS NULL OR id % 2 = 0", t=t)
    assert exact.rows() == [([2**53],), ([-(2**53)],), (None,)]
    assert sql("SELECT [id::DOUBLE] FROM t", t=t).rows()[3] == ([2.0**53],)


def test_a_product_with_a_parameter_needs_no_spaces():
    a, b = np.arange(6.0).reshape(2, 3), np.array([1.0, 2.0, 4.0])
    close(sql("SELECT ?@?", [a, b]).item(), a @ b)
    close(sql("SELECT ?2@?1", [b, a]).item(), a @ b)


@pytest.mark.parametrize("order", [1, 2, 17, 48, 49, 130])
def test_factorizations_agree_with_numpy(order):
    a, b = rng().standard_normal((2, order, order))
    close(sql("SELECT solve(?, ?)", [a, b]).item(), np.linalg.solve(a, b), 8)
    assert_allclose(sql("SELECT determinant(?)", [a]).item(), np.linalg.det(a), rtol=1e-9)
    tall, sides = np.hsplit(rng().standard_normal((9000, order + 2)), [order])
    tall[:5000, 0] = 0  # so the first rows by themselves are singular
    close(sql("SELECT lstsq(?, ?)", [tall, sides]).item(), np.linalg.lstsq(tall, sides)[0])
    tall[7, 0] = np.nan
    assert np.isnan(sql("SELECT lstsq(?, ?)", [tall, sides]).item()).all()
    a[:, order // 2] = 0
    assert sql("SELECT determinant(?)", [a]).item() == 0
    for name in ("solve", "lstsq"):
        with pytest.raises((ComputeError, QueryError), match="singular"):
            sql(f"SELECT {name}(?, ?)", [a, b]).item()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT unnest([1, 2, 7]) // 2, unnest([3, 4])::VARCHAR",
        "SELECT [7, n][n] // 2, [7, 8][1]::VARCHAR FROM range(1, 4) t(n)",
        "SELECT u // 2 FROM range(1, 4) t(n), unnest([n, 7]) s(u) ORDER BY 1",
    ],
)
def test_the_items_of_a_list_that_is_written_as_integers_are_integers(query):
    assert sql(query).rows() == duckdb.sql(query).fetchall()


@pytest.mark.parametrize("make", [list, np.array])
def test_a_column_of_vectors_does_not_round_integers(make):
    with pytest.raises(ValueError, match=r"beyond 2\^53"):
        spelter.table({"v": make([[2**53 + 1, 1]])})
    assert spelter.table({"v": make([[2**53, 1]])}).rows() == [([2**53, 1],)]
