"""Expressions give what Polars's do, and mistakes are errors where they are made."""

import datetime
import functools
import operator
from pathlib import Path

import pytest
from frames import agree, sample

import spelter
from spelter import col

TEXT = Path(__file__).with_suffix(".txt").read_text()
DATA = sample()


def lines(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


AGGREGATES, WINDOWS = map(lines, TEXT[TEXT.index("# Aggregates") :].split("\n\n"))


def made(line, library):
    return eval(line, {**vars(datetime), "c": library.col, "p": library})


@pytest.mark.parametrize("line", lines(TEXT))
def test_an_expression(line):
    agree(lambda p, t: t.select(made(line, p)), DATA)


@pytest.mark.parametrize("line", AGGREGATES)
def test_an_aggregate_of_each_group(line):
    agree(lambda p, t: t.group_by("k", "j").agg(x=made(line, p)), DATA, ordered=False)


@pytest.mark.parametrize("line", AGGREGATES)
def test_an_aggregate_of_no_rows(line):
    agree(lambda p, t: t.filter(p.col("id") < 0).select(made(line, p)), DATA)


@pytest.mark.parametrize("line", AGGREGATES + WINDOWS)
def test_over_groups(line):
    agree(lambda p, t: t.select("id", x=made(line, p).over("k")), DATA)


@pytest.mark.parametrize("line", ["c.i.cum_sum()", "c.s.shift()", "c.i.first()"])
def test_over_groups_in_an_order(line):
    agree(lambda p, t: t.select(made(line, p).over("k", order_by=["f", "id"])), DATA)


def test_sql_functions_are_at_hand():
    t = spelter.table({"s": ["ab", "ba", "ba"]})
    assert t.select(spelter.function("strpos", col("s"), "a")).rows() == [(1,), (2,), (2,)]
    assert t.select(spelter.function("mode", col("s"))).item() == "ba"


def test_a_column_may_be_sought_in_another_table():
    other = spelter.table({"n": [2.0, None, 9.0]})
    found = spelter.table({"x": [1, 2, None]}).select(col("x").is_in(other["n"]))
    assert found.rows() == [(False,), (True,), (None,)]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda t: t.select("ids"), "did you mean `id`"),
        (lambda t: t["www"], "the columns are id, k"),
        (lambda t: t.group_by("kk"), "did you mean `k`"),
        (lambda t: t.drop("ids"), "no column `ids`"),
        (lambda t: t.filter(col("i")), "expected a condition, but `i` is of type BIGINT"),
        (lambda t: t.select(col("s").sum()), "expected a number, but `s`"),
        (lambda t: t.select(col("i").str.len_chars()), "expected a string, but `i`"),
        (lambda t: t.select(col("s").dt.year()), "expected a date"),
        (lambda t: t.select(col("s") - 1), "VARCHAR"),
        (lambda t: t.select(col("s").str.contains("(")), "is not valid"),
        (lambda t: t.select("i", col("i") + 1), "two columns would be named `i`"),
        (lambda t: t.select("j", col("i").unique()), "just before an aggregate"),
        (lambda t: t.select(col("i").cast("itn")), "not a type"),
        (lambda t: t.select(col("i").rank("best")), "not `best`"),
        (lambda t: t.select(col("i").rolling_sum(0)), "a row or more"),
        (lambda t: t.select(col("t").dt.truncate("1 fortnight")), "not a period"),
        (lambda t: t.select(col("z").dt.convert_time_zone("Mars/Base")), "Mars/Base"),
        (lambda t: t.select("k").select(t["i"]), "column of another table"),
        (lambda t: t.select(col("i", "j") + col("f", "g")), "only one set of columns"),
        (lambda t: t.with_columns(x=[1, 2]), "2 values cannot be a column of 60 rows"),
    ],
)
def test_a_mistake_is_an_error_at_its_call(mistake, words):
    with pytest.raises(spelter.QueryError, match=words):
        mistake(spelter.table(DATA))


def test_a_column_is_no_condition_of_pythons():
    with pytest.raises(TypeError, match="use &"):
        _ = 0 < col("x") < 1


def test_overflow_is_an_error_only_where_it_is_reached():
    t = spelter.table({"x": [1, 2**62]})
    with pytest.raises(spelter.ComputeError, match="BIGINT"):
        t.select(col("x") * 4).rows()
    guarded = spelter.when(col("x") < 5).then(col("x") * 4)
    assert t.select(guarded).rows() == [(4,), (None,)]


def test_shared_parts_are_bound_once():
    x = col("x")
    for _ in range(200):
        x = (x + x) / 2
    assert spelter.table({"x": [3.0]}).select(x).item() == 3.0


def test_too_deep_an_expression_is_refused():
    deep = functools.reduce(operator.add, [col("x")] * 200_000)
    with pytest.raises(spelter.QueryError, match="at most 2000 deep"):
        spelter.table({"x": [1]}).select(deep)
