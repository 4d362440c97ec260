"""The methods of tables give what Polars's do, or DuckDB where Polars has none."""

import duckdb
import polars as pl
import pytest
from frames import agree, in_any_order, sample

import spelter
from spelter import col

DATA = sample()
LEFT = sample(30, seed=1).select(["id", "k", "i", "j"])
RIGHT = sample(20, seed=2).select(["f", "j", "k", "id"])

IN_ORDER = {
    "filter": lambda p, t: t.filter(p.col("i") > 0, k="x"),
    "filter by an aggregate": lambda p, t: t.filter(p.col("f") > p.col("f").mean().over("k")),
    "filter by a column": lambda p, t: t.filter("b"),
    "filter by a mask": lambda p, t: t.head(3).filter([True, False, True]),
    "constants": lambda p, t: t.select(a=1, b=p.lit("x")),
    "broadcast": lambda p, t: t.select("id", n=p.len(), one=1),
    "replace": lambda p, t: t.with_columns(p.col("i") + 1, j=p.col("i"), new=p.col("j")),
    "many": lambda p, t: t.select(p.col("i", "f").max().name.suffix("_max"), p.sum("j")),
    "all": lambda p, t: t.select(p.all().exclude("g", "s").null_count()),
    "shares": lambda p, t: t.select("id", "f").select(p.all() / p.sum_horizontal(p.all())),
    "drop": lambda p, t: t.drop("i", ["f", "g"]),
    "swap names": lambda p, t: t.rename({"i": "j", "j": "i"}),
    "cast": lambda p, t: t.cast({"i": p.Float64}),
    "index": lambda p, t: t.filter("b").with_row_index("n", 3),
    "drop_nulls": lambda p, t: t.drop_nulls(),
    "drop some nulls": lambda p, t: t.drop_nulls(["i", "s"]),
    "sort": lambda p, t: t.sort("g", "id"),
    "sort down": lambda p, t: t.sort("k", p.col("i").abs(), "id", descending=[True, False, True]),
    "stable sort": lambda p, t: t.sort("s", nulls_last=True, maintain_order=True),
    "top_k": lambda p, t: t.top_k(7, by=["i", "id"]).sort("id"),
    "bottom_k": lambda p, t: t.bottom_k(57, by=["i", "id"], reverse=[False, True]).sort("id"),
    "groups in order": lambda p, t: t.group_by("j", maintain_order=True).agg(p.len(), "s"),
    "concat": lambda p, t: p.concat([t, t.head(3), t.filter("b")]),
    "diagonal": lambda p, t: p.concat([t.select("i", "s"), t.select("f", "i")], how="diagonal"),
    "widened": lambda p, t: p.concat([t.select("i"), t.select(i="f")], how="vertical_relaxed"),
    "one column, rearranged": lambda p, t: t.select(p.col("k").unique().sort().alias("x")),
    "one column, filtered": lambda p, t: t.select((p.col("f") - p.mean("f")).filter(p.col("b"))),
    "remove": lambda p, t: t.remove(p.col("i") > 0),
    "drop what is not there": lambda p, t: t.drop("i", "none", strict=False),
    "sort by keyword": lambda p, t: t.sort(by=["k", "id"], descending=True),
    "reverse": lambda p, t: t.reverse().shift(2),
    "vstack": lambda p, t: t.vstack(t.head(2)),
    "fill numbers": lambda p, t: t.fill_null(0).fill_nan(1.5),
    "fill strings": lambda p, t: t.fill_null("?"),
    "fill forward": lambda p, t: t.fill_null(strategy="forward"),
    "null_count": lambda p, t: t.null_count(),
    "means": lambda p, t: t.select("i", "f").mean(),
    "unpivot": lambda p, t: t.unpivot(["i", "j"], index="id"),
    "pivot": lambda p, t: t.pivot("k", index="b", values=["i", "f"], aggregate_function="sum"),
    "pivot single": lambda p, t: t.head(9).pivot("k", index="id", values="s"),
    "join in order": lambda p, t: t.join(t.tail(9), on="id", how="left", maintain_order="left"),
    **{
        f"asof {way} {exact}": lambda p, t, way=way, exact=exact: t.join_asof(
            t.select("k", "f", id=p.col("id") // 7 * 7).drop_nulls("k"),
            on="id",
            by="k",
            strategy=way,
            **({"check_sortedness": False} if p is pl else {}),
            allow_exact_matches=exact,
        )
        for way in ("backward", "forward")
        for exact in (True, False)
    },
    **{f"head {n}": lambda p, t, n=n: t.head(n) for n in (0, 4, 99, -4, -99)},
    **{f"tail {n}": lambda p, t, n=n: t.tail(n) for n in (0, 4, 99, -4, -99)},
    **{f"slice {s}": lambda p, t, s=s: t.slice(*s) for s in [(5,), (25, 3), (-9, 4), (-70, 15)]},
    **{f"rows {s}": lambda p, t, s=s: t[slice(*s)] for s in [(2, 5), (-5, -1), (9, 3), (None,)]},
    **{
        f"unique {keep}": lambda p, t, k=keep: t.unique(["k", "j"], keep=k, maintain_order=True)
        for keep in ("first", "last", "none")
    },
}

IN_ANY_ORDER = {
    "unique": lambda p, t: t.select("k", "g").unique(),
    "unique keys": lambda p, t: t.unique("k").select("k"),
    "computed keys": lambda p, t: t.group_by(p.col("i") % 2, year=p.col("d").dt.year() // 20).len(),
    "each column": lambda p, t: t.select("k", "i", "f").group_by("k").mean(),
    "a key's sum": lambda p, t: t.group_by("j").agg(total=p.col("j").sum(), one=1),
    "heads": lambda p, t: t.group_by("k").head(2),
    "tails": lambda p, t: t.group_by("k", "b").tail(2),
    "max_by": lambda p, t: t.group_by("k").agg(p.col("s").max_by("f"), p.corr("i", "f")),
    "no aggregate": lambda p, t: t.group_by("b").agg(),
    "with itself": lambda p, t: t.select("id", "i").pipe(lambda it: it.join(it, on="i")),
    "with its totals": lambda p, t: t.join(t.group_by("k").agg(n=p.len()), on="k"),
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_rows_in_order(name):
    agree(IN_ORDER[name], DATA)


@pytest.mark.parametrize("name", IN_ANY_ORDER)
def test_rows_in_any_order(name):
    agree(IN_ANY_ORDER[name], DATA, ordered=False)


@pytest.mark.parametrize("how", ["inner", "left", "right", "full", "semi", "anti"])
@pytest.mark.parametrize(
    "options",
    [
        lambda p: {"on": "k"},
        lambda p: {"on": ["k", "j"], "nulls_equal": True, "suffix": "2"},
        lambda p: {"left_on": "i", "right_on": "id"},
        lambda p: {"left_on": p.col("i") + 1, "right_on": p.col("id") * 2},
        lambda p: {"on": "j", "coalesce": True},
        lambda p: {"on": "j", "coalesce": False},
    ],
)
def test_a_join(how, options):
    agree(lambda p, a, b: a.join(b, how=how, **options(p)), LEFT, RIGHT, ordered=False)


def test_joins_with_no_keys():
    def near(p, a, b):
        return a.join_where(b, p.col("j") < p.col("j_right"), p.col("k") == p.col("k_right"))

    agree(lambda p, a, b: a.join(b, how="cross"), LEFT, RIGHT, ordered=False)
    agree(near, LEFT, RIGHT, ordered=False)


def test_a_table_joins_its_loaded_self():
    t = spelter.table({"a": [1, 2], "b": [2, 1]})
    joined = t.join(t.load(), left_on="a", right_on="b").sort("a")
    assert joined.rows() == [(1, 2, 2), (2, 1, 1)]


@pytest.mark.parametrize(
    "operation", ["UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]
)
def test_a_set_operation(operation):
    a, b = spelter.table(LEFT).select("k", "j"), spelter.table(RIGHT).select("j", "k")
    name, *more = operation.lower().replace("except", "except_").split()
    actual = getattr(a, name)(b, **dict.fromkeys(more, True))
    with duckdb.connect() as peer:
        peer.register("a", LEFT).register("b", RIGHT)
        expected = peer.sql(f"SELECT k, j FROM a {operation} SELECT k, j FROM b").fetchall()
    assert in_any_order(actual.rows()) == in_any_order(expected)


def test_what_a_table_says_of_itself():
    t = spelter.table(DATA).select("k", "j", "m", "z").filter(col("j") > 0)
    assert t.schema == {
        "k": spelter.String,
        "j": spelter.Int32,
        "m": spelter.Decimal(9, 2),
        "z": spelter.Datetime("us", "America/New_York"),
    }
    assert t.shape == (pl.DataFrame(DATA).filter(pl.col("j") > 0).height, 4)
    assert "j" in t and "i" not in t
    assert "j > 0" in t.explain() and spelter.explain(t) == t.explain()
    assert f"{len(t)} rows" in t.explain(analyze=True)


def test_a_column_follows_its_rows_into_derived_tables():
    t = spelter.table({"x": [3, 1, 2], "y": [30, 10, 20]})
    derived = t.filter(t["x"] > 1).sort("x").load().with_columns(z=t["y"] + col("x"))
    assert derived["z"].to_list() == [22, 33]
    assert (float(t["x"].mean()), t["y"][-1], len(t["y"]), list(t["x"] * 2)) == (
        2,
        20,
        3,
        [6, 2, 4],
    )


def test_an_aggregate_of_a_tables_column_is_of_that_table():
    t = spelter.table({"k": [0, 0, 1], "x": [1, 2, 6]})
    mean, total = t["x"].mean(), t["x"].sum()
    assert t.filter(k=0).select(t["x"] - mean).rows() == [(-2,), (-1,)]
    assert spelter.table({"y": [2, 4]}).filter(col("y") > mean).rows() == [(4,)]
    groups = t.group_by("k").agg(total, share=col("x").sum() / total).sort("k")
    assert groups.rows() == [(0, 3, 1 / 3), (1, 6, 2 / 3)]
    assert t.select(total.over("k"), y=(col("x") / total).max().over("k")).rows()[0] == (3, 2 / 9)


def test_many_steps_work_and_too_many_are_refused():
    t = one = spelter.table({"x": [1]})
    for _ in range(300):
        t = spelter.concat([t, one])
    for _ in range(300):
        t = t.with_columns(col("x") + 1)
    assert t["x"].sum().item() == 301 * 301
    with pytest.raises(spelter.QueryError, match="at most 2000 steps"):
        for _ in range(2000):
            t = t.head(5)
    with pytest.raises(spelter.QueryError, match="at most 100000 operations"):
        for _ in range(40):
            one = one.join(one, on="x")


@pytest.mark.parametrize("limit", [0, 2, 30, 100])
def test_a_filter_keeps_the_columns_of_a_wide_table_together(limit):
    row = pl.int_range(30_011)
    kinds = [row, row / 7, row.cast(pl.String), pl.when(row % 3 > 0).then(row), row % 2 == 0]
    columns = {f"c{at}": kinds[at % 5] for at in range(14)}
    wide = pl.select(key=row * 7919 % 100, **columns)
    for table in (spelter.table(wide), spelter.table(wide).load()):
        kept = pl.DataFrame(table.filter(col("key") < limit).to_arrow())
        assert kept.equals(wide.filter(pl.col("key") < limit))
