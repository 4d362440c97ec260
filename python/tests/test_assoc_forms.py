"""What an associative array is made from and turned into, how it is shown, and what it refuses."""

import datetime
import doctest
import operator
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from test_install import ROOT, examples, run_elsewhere

import spelter
from spelter import Assoc

ROWS, COLS, VALUES = ["b", "a", "b", "c"], ["x", "y", "x", "z"], [1, 2, 3, 0]
TRIPLES = [("a", "y", 2), ("b", "x", 4)]
A = Assoc(["ann", "ann", "bob", "cy"], ["x", "y", "y", "z"], [1, 2, 3, 4])
WORDS = Assoc(["ann", "bob"], "city", ["Oslo", "Rome"])
PEOPLE = {"id": ["p2", "p1", "p3"], "city": ["Oslo", "A|B", None], "age": [30, None, 0]}

KINDS = {
    "tuple": tuple,
    "iterator": iter,
    "numpy": np.array,
    "objects": lambda it: np.array(it, object),
    "scalars": lambda it: list(np.array(it)),
    "strided": lambda it: np.repeat(np.array(it), 2)[::2],
    "series": lambda it: pd.Series(it, index=[9, 8, 7, 6]),
    "object series": lambda it: pd.Series(it, dtype=object),
    "nullable": lambda it: pd.Series(it).convert_dtypes(),
    "index": pd.Index,
    "categorical": lambda it: pd.Categorical(it, sorted({*it, it[0] * 9}, reverse=True)),
    "arrow": pa.array,
    "sliced": lambda it: pa.array(it + it)[4:],
    "chunked": lambda it: pa.chunked_array([it[:1], it[1:]]),
    "dictionary": lambda it: pa.array(it).dictionary_encode(),
    "polars": pl.Series,
    "column": lambda it: spelter.table({"k": it})["k"],
    "loaded": lambda it: spelter.table({"k": it}).load()["k"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column(kind):
    made = Assoc(*map(KINDS[kind], (ROWS, COLS, VALUES)))
    assert (made.triples(), made.shape) == (TRIPLES, (2, 2))


def test_other_spellings():
    assert Assoc("b,a,b,c,", "x;y;x;z;", VALUES).triples() == TRIPLES
    assert Assoc("r,", "c1,c2,", "v,w,").triples() == [("r", "c1", "v"), ("r", "c2", "w")]
    assert Assoc("r", 7, True).triples() == [("r", 7, 1)]
    assert Assoc({("b", "x"): 4, ("a", "y"): 2}).triples() == TRIPLES
    assert Assoc(A.to_dict(nested=True)).equals(A)
    assert Assoc(*A.find()).equals(A)
    assert (A.nnz(), A.size(), len(A), A.row.tolist()) == (4, (3, 3), 4, A.rows)
    for how, value in [
        (min, 1),
        (sum, 4),
        (operator.mul, 3),
        ("mean", 2),
        (lambda a, b: a - b, -2),
    ]:
        assert Assoc(ROWS, COLS, VALUES, how)["b", "x"] == value
    assert sum([WORDS, Assoc()]).equals(WORDS)
    instants = Assoc(np.array([1, 2], "M8[ns]"), "x", [np.inf, 1])
    for array in WORDS, Assoc(), instants - instants / 2:
        assert pickle.loads(pickle.dumps(array)).equals(array)


def test_d4m_selections():
    assert A["ann,cy,", :].rows == A[["cy", "nobody", "ann"], ":"].rows == ["ann", "cy"]
    assert A["b,:,d,", :].rows == A[["b", ":", "d"], :].rows == A[1:, :].rows == ["bob", "cy"]
    assert A["a*,", :].rows == A[Assoc.startswith("an,q,"), :].rows == A["ann"].rows == ["ann"]
    assert A[lambda key: len(key) == 2].rows == A[[False, False, True]].rows == ["cy"]
    assert A[spelter.col("key").str.ends_with("b"), :].rows == A[-2, :].rows == ["bob"]
    assert (A[0, 1], A["ann", "z"], WORDS["cy", "city"], ("bob", "y") in A) == (2, 0, "", True)
    odd = Assoc(["a", "a,", ":"], "x", [1, 2, 3])
    assert (odd["a,", "x"], odd[":", "x"]) == (2, 3)
    numbered = Assoc([10, 20, 30], [0.5, 1.5, 2], [1, 2, 3])
    assert (numbered[10:20].rows, numbered[10.5:].rows) == ([10, 20], [20, 30])
    assert (numbered[30, 2], numbered.iloc[0, 0]) == (3, 1)


def test_scalars_and_functions():
    assert (A * 2).values == (np.float64(2) * A).values == [2, 4, 6, 8]
    assert ((A - 1).values, (12 / A).values) == ([1, 2, 3], [12, 6, 4, 3])
    assert (A**2).values == A.apply(lambda it: it * it).values == [1, 4, 9, 16]
    assert abs(-A).equals(A)
    assert (np.sum(A), A.sqout().diag().values) == (10, [5, 9, 16])
    assert A.filter(lambda it: it % 2 == 0).values == [2, 4]
    assert A.union(A, lambda a, b: a * b + 1).values == [2, 5, 10, 17]
    assert A.reduce(lambda a, b: a | b, 0, identity=0, key="or").triples()[1] == ("or", "y", 3)
    widest = spelter.sparse.Semiring("max", lambda a, b: min(a, b))
    assert A.matmul(A.T, widest)["ann", "bob"] == 2
    assert Assoc(["a"] * 2, "x", np.array([100, 100], np.int8)).values == [200]


def test_zeros_can_be_kept():
    roads = Assoc(["s", "a"], ["a", "b"], [0, 2], keep_zeros=True)
    start = Assoc("d", "s", 0, keep_zeros=True)
    near = start.minimum(start.matmul(roads, "min_plus"))
    assert near.triples() == [("d", "a", 0), ("d", "s", 0)]
    assert (near.dropzeros().shape, near.logical().nnz) == ((0, 0), 0)


def test_keys_of_other_types():
    days = [datetime.date(2024, 1, day) for day in (3, 1, 2)]
    dated = Assoc(days, "x", [1, 2, 3])
    assert dated["2024-01-02":].rows == dated[days[2] :].rows == [days[2], days[0]]
    assert Assoc("abc,def,ghi,", "x", days).max() == days[0]
    mixed = Assoc(np.array([1, 2], np.int8), "x", 1) + Assoc([2.0, 2.5], "x", 1)
    assert mixed.triples() == [(1, "x", 1), (2, "x", 2), (2.5, "x", 1)]
    hashes = Assoc(np.array([2**64 - 1, 5], np.uint64), "x", 1) + Assoc(5, "x", 1)
    assert hashes.triples() == [(5, "x", 2), (2**64 - 1, "x", 1)]


def test_missing_values_are_no_entries():
    for values in [1.5, None, np.nan], pd.array([1.5, None, None]), ["v", None, np.nan]:
        assert Assoc([1, 2, 3], "x", values).rows == [1]
    assert Assoc([1, 2], "x", None).shape == Assoc([1, 2], "x", [None, None]).shape == (0, 0)


def test_it_keeps_what_it_was_given():
    keys, values = np.arange(3), np.array([1.0, 2.0, 3.0])
    made = Assoc(keys, keys, values)
    keys[:], values[:] = 7, 9
    for array in (*made.find(), made.row):
        if array.flags.writeable:
            array[:] = 5
    assert made.triples() == [(0, 0, 1), (1, 1, 2), (2, 2, 3)]


REFUSED = {
    "row key at position 1 is null": lambda: Assoc(["a", None], "x", 1),
    "column key at position 2 is NaN": lambda: Assoc("a", [1, 2, np.nan], 1),
    "2 row keys, 1 column keys and 2 values": lambda: Assoc(["a", "b"], ["x"], [1, 2]),
    "2 values at row 'b', column 'x'": lambda: Assoc(ROWS, COLS, VALUES, "error"),
    "cannot be mixed": lambda: Assoc(["a", 1], "x", 1),
    "one axis, not 2": lambda: Assoc(np.ones((2, 2)), "x", 1),
    "not `median`": lambda: Assoc(ROWS, COLS, VALUES, "median"),
    "VARCHAR combine by": lambda: Assoc(ROWS, COLS, ROWS, "mean"),
    "row keys of type VARCHAR cannot be matched": lambda: A + Assoc(1, "x", 1),
    "inner keys of type": lambda: A @ Assoc(1, "x", 1),
    "would become equal": lambda: Assoc([2**60, 2**60 + 1], "x", 1) + Assoc(0.5, "x", 1),
    "cannot be compared": lambda: WORDS > 1,
    "needs numbers": lambda: WORDS * 2,
    "row 3 is out of range": lambda: A[3, :],
    "a prefix selects strings": lambda: Assoc(1, 1, 1)[spelter.startswith("1")],
    "`axis` is 0": lambda: A.sum(2),
    "not one truth": lambda: bool(A == A),
    "never changes": lambda: operator.setitem(A, ("a", "x"), 1),
    "'x' has no": lambda: A.implode(),
    "is in the column name": lambda: Assoc.exploded({"a|b": [1]}),
    "no column": lambda: Assoc.exploded(PEOPLE, "name"),
    "cannot have 1 row keys": lambda: Assoc.from_matrix(np.eye(2), ["a"], ["x", "y"]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input(message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        REFUSED[message]()


def test_tables_and_matrices():
    table = A.to_table("who", "what", "n")
    assert Assoc.from_table(table).equals(A)
    assert Assoc.from_table(table, "what", "who", spelter.col("n") * 2).equals(2 * A.T)
    assert spelter.sql("SELECT sum(value) FROM a WHERE col = 'y'", a=A).item() == 5
    assert A.to_scipy().toarray().tolist() == [[1, 2, 0], [0, 3, 0], [0, 0, 4]]
    assert Assoc.from_matrix(A.to_matrix(), A.rows, A.cols).equals(A)
    shuffled = Assoc.from_matrix(scipy.sparse.csr_array([[0, 1], [2, 0]]), ["b", "a"], "x,y,")
    assert shuffled.triples() == [("a", "x", 2), ("b", "y", 1)]
    pivoted = table.to_pandas().pivot(index="who", columns="what", values="n")
    pd.testing.assert_frame_equal(A.to_pandas(), pivoted, check_names=False, check_dtype=False)
    assert Assoc.from_wide(pivoted).equals(A)


def test_a_lazy_table_is_read_only_where_it_is_selected():
    table = spelter.table({"r": ["a", "b", None], "c": ["x", "y", "z"], "v": [1, 2, 3]})
    bound = Assoc.from_table(table, lazy=True)
    assert bound["b":"c", :].triples() == [("b", "y", 2)]
    with pytest.raises(spelter.DataError, match="is null"):
        bound.load()


def test_the_exploded_schema():
    exploded = Assoc.exploded(PEOPLE, "id")
    places = [("p1", "city|A|B"), ("p2", "age|30"), ("p2", "city|Oslo"), ("p3", "age|0")]
    assert exploded.to_dict() == dict.fromkeys(places, 1)
    assert Assoc.from_wide(PEOPLE, "id").val2col().equals(exploded)
    back = exploded.col2type().to_wide("id")
    assert back.rows() == [("p1", None, "A|B"), ("p2", "30", "Oslo"), ("p3", "0", None)]
    assert Assoc.exploded({"n": [1.5, np.nan], "b": [True, False]}, sep="::").triples() == [
        (0, "b::true", 1),
        (0, "n::1.5", 1),
        (1, "b::false", 1),
    ]
    tags = Assoc.exploded({"id": [1, 1, 1], "tag": ["a", "b", "a"]}, "id")
    assert (tags.values, tags.implode(duplicates="max").values) == ([1, 1], ["b"])
    with pytest.raises(spelter.DataError, match="2 values at row 1, column 'tag'"):
        tags.implode()


def test_a_large_table_explodes_as_pandas_melts_it():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.integers(0, 900, (40_000, 3)), columns=["b", "a", "ab"])
    table["s"] = rng.choice(["é", "x y", None], len(table))
    melted = table.astype(object).melt(ignore_index=False).dropna()
    keys = melted["variable"] + "|" + melted["value"].astype(str)
    assert Assoc.exploded(table).to_dict() == dict.fromkeys(keys.items(), 1)


def test_csv_files(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text('id,zip,price,note\n10,007,1.50,"a,b"\n2,,2,\n')
    exploded = Assoc.read_csv(path, explode=True)
    assert exploded.rows == [2, 10]
    assert exploded.cols == ["note|a,b", "price|1.50", "price|2", "zip|007"]
    for array in A, WORDS:
        array.write_csv(path)
        assert Assoc.read_csv(path).equals(array)
        array.to_table().write_csv(path)
        assert Assoc.read_csv(path, triples=True).equals(array)
    path.write_text(",x,y\nr1,1,\nr2,,2\n")
    assert Assoc.read_csv(path).triples() == [("r1", "x", 1), ("r2", "y", 2)]


def test_printing(capsys):
    assert repr(A / 3).splitlines() == [
        "            x         y        z",
        "ann  0.333333  0.666667",
        "bob                 1.0",
        "cy                       1.33333",
        "Assoc: 3 rows, 3 columns, 4 entries",
    ]
    assert repr(Assoc()) == "Assoc: 0 rows, 0 columns, 0 entries"
    lines = repr(Assoc(range(5000), range(5000), "v")).splitlines()
    assert [it.split() for it in (lines[1], lines[11], lines[-2])] == [
        ["0", "0", "v"],
        ["…", "…", "…"],
        ["4999", "4999", "v"],
    ]
    assert (len(lines), lines[-1]) == (23, "Assoc: 5,000 rows, 5,000 columns, 5,000 entries")
    Assoc(range(50), "x", 1).printfull()
    assert len(capsys.readouterr().out.splitlines()) == 52


def test_keys_stay_text():
    odd = ["<script>a</script>", '"&', "\x1b[2J\uffff"]
    array = Assoc(odd, odd, odd)
    assert "\x1b" not in repr(array) + array.spy()
    for markup in array._repr_html_(), array.spy().svg():
        root = ElementTree.fromstring(markup)
        assert set(odd[:2]) <= {it.text for it in root.iter()}
        assert not any(it.tag.endswith("script") for it in root.iter())


def test_spy_plots(tmp_path):
    assert A.spy().splitlines()[2:5] == ["ann │██ │", "bob │ █ │", " cy │  █│"]
    assert ElementTree.fromstring(Assoc().spy().svg()).tag.endswith("svg")
    diagonal = Assoc(np.arange(300_000), np.arange(300_000), 1)
    marks = [line.split("│")[1] for line in diagonal.spy(3).splitlines()[2:5]]
    assert marks == ["█  ", " █ ", "  █"]
    scattered = Assoc(*np.random.default_rng(4).integers(0, 10**6, (2, 100_000)))
    scattered.spy().save(tmp_path / "spy.svg")
    assert ElementTree.parse(tmp_path / "spy.svg").getroot().tag.endswith("svg")
    assert (tmp_path / "spy.svg").stat().st_size < 250_000


def test_the_memory_limit_holds():
    keys = np.arange(300_000)
    with spelter.settings(memory_limit=500_000), pytest.raises(MemoryError):
        Assoc(keys[::-1], keys, 1).load()


def test_the_examples_run(tmp_path):
    assert run_elsewhere("\n".join(examples("docs/associative-arrays.md")), tmp_path)
    assert "city|" in run_elsewhere((ROOT / "examples/associative_arrays.py").read_text(), tmp_path)
    for module in spelter._assoc.arrays, spelter._assoc.forms:
        assert doctest.testmod(module).failed == 0


@pytest.mark.parametrize("triples", [False, True])
@pytest.mark.parametrize(
    "entries",
    [
        [("1.1", "x", 1), ("1.10", "x", 2)],
        [("a", "X", 1), ("a", "x", 2), ("a", "y_1", 3)],
        [("100000000000000000001", "v", 5), ("100000000000000000002", "v", 7)],
        [("a", "n", "0"), ("a", "s", "p"), ("b", "n", "1.50")],
    ],
)
def test_a_file_keeps_keys_apart_and_texts_as_they_are(tmp_path, entries, triples):
    Assoc(*map(list, zip(*entries, strict=True))).write_csv(tmp_path / "a.csv", triples=triples)
    assert Assoc.read_csv(tmp_path / "a.csv", triples=triples).triples() == entries


def test_a_first_line_that_may_be_an_entry_is_not_dropped(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,x,p\nb,y,q\n")
    with pytest.raises(spelter.DataError, match="give `header`"):
        Assoc.read_csv(path, triples=True)
    assert len(Assoc.read_csv(path, triples=True, header=False)) == 2
