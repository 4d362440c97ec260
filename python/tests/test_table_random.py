"""Random queries give DuckDB's rows, on tables that are plain Arrow, in chunks, or loaded.

`SPELTER_SEEDS` is the number of sets of tables, each of which gets some dozens of queries.
"""

import itertools
import os
import random

import pyarrow as pa
import pytest
from random_queries import Writer, tables

import spelter

duckdb = pytest.importorskip("duckdb")

SEEDS = int(os.environ.get("SPELTER_SEEDS", "9"))
QUERIES = 40


def in_chunks(table):
    cuts = [0, len(table) // 3, len(table) // 3, len(table) - len(table) // 4, len(table)]
    return pa.concat_tables(table[start:end] for start, end in itertools.pairwise(cuts))


FORMS = [
    spelter.table,
    lambda it: spelter.table(in_chunks(it)),
    lambda it: spelter.table(it).load(),
]


def rows_of(table, is_ordered):
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    return rows if is_ordered else sorted(rows, key=lambda row: [(it is None, it) for it in row])


def answers(connection, text, is_ordered):
    """DuckDB's rows, and then those without its optimizer, which has faults of its own."""
    for pragma in ("enable_optimizer", "disable_optimizer"):
        connection.execute(f"pragma {pragma}")
        yield rows_of(connection.sql(text).to_arrow_table(), is_ordered)


def disagreements(seed):
    """For each query that DuckDB takes: its text, and what went wrong, if anything did."""
    arrow = tables(random.Random(seed))
    ours = {name: FORMS[seed % len(FORMS)](table) for name, table in arrow.items()}
    connection = duckdb.connect(config={"threads": 1})
    for name, table in arrow.items():
        connection.from_arrow(table).create(name)
    for number in range(QUERIES):
        text, is_ordered = Writer(seed * QUERIES + number).statement()
        theirs = answers(connection, text, is_ordered)
        try:
            expected = next(theirs)
        except duckdb.Error:
            continue
        try:
            actual = rows_of(spelter.sql(text, **ours).to_arrow(), is_ordered)
        except (spelter.QueryError, spelter.ComputeError) as error:
            yield text, str(error)
            continue
        agrees = actual == expected or actual in theirs
        yield text, None if agrees else f"gave {actual}, not {expected}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_queries_give_duckdbs_rows(seed):
    outcomes = list(disagreements(seed))
    wrong = sorted((it for it in outcomes if it[1]), key=lambda it: len(it[0]))
    assert not wrong, "\n".join(wrong[0])
    assert len(outcomes) > QUERIES // 2
