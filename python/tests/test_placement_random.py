"""Random queries give the rows that they do in memory, when they are cut into a cluster's stages
and when their steps are sent to a database. `SPELTER_SEEDS` is the number of sets of tables."""

import os
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from random_queries import Writer, tables

import spelter
from spelter._native import Executors

SEEDS = int(os.environ.get("SPELTER_SEEDS", "3"))
QUERIES = 40


def messages(stage):
    """What Spark does, in this process. Messages arrive in any order."""
    program, tasks, senders, _ = stage
    sent = [it for sender in senders for it in messages(sender)][::-1]
    received = [[message for to, message in sent if to == task] for task in range(tasks)]
    return [it for task in enumerate(received) for it in Executors.run_task(program, *task, None)]


def in_stages(arrow, folder, seed):
    cluster = Executors(lambda stage, _: [message for _, message in messages(stage)], 2)
    cluster, placed = cluster.placed("store", 1 + seed % 4), dict(arrow)
    for name in list(arrow)[seed % 2 :]:
        pq.write_table(arrow[name], folder / f"{name}.parquet", row_group_size=3)
        rows = spelter.read_parquet(folder / f"{name}.parquet")
        placed[name] = spelter.Table(cluster.reaching(rows._frame))
    return placed


def in_database(arrow, url):
    database, placed = spelter.connect(url), {}
    for name, rows in arrow.items():
        database.write(f"random_{name}", rows, if_exists="replace")
        # MongoDB has fewer types, and finds a column's from its values.
        pairs = zip(rows.schema, rows.columns, strict=True)
        types = {
            it.name: it.type for it, own in pairs if it.name == "d" or own.null_count == len(own)
        }
        table = database.table(f"random_{name}", types=types, run="store")
        placed[name] = table.select(spelter.col(it.name).cast(it.type) for it in rows.schema)
    return placed


def outcome(text, is_ordered, named):
    rows = spelter.sql(text, **named).to_arrow()
    values = list(zip(*(it.to_pylist() for it in rows.columns), strict=True))
    values = [[round(it, 9) + 0.0 if type(it) is float else it for it in row] for row in values]
    return rows.schema, (list if is_ordered else sorted)(map(repr, values))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("place", ["stages", "sqlite", "postgres", "mongo"])
def test_a_random_query_means_the_same_wherever_it_runs(request, tmp_path, place, seed):
    arrow, sent = tables(random.Random(seed)), 0
    if place == "stages":
        placed = in_stages(arrow, tmp_path, seed)
    elif place == "sqlite":
        placed = in_database(arrow, f"sqlite:{tmp_path}/random.db")
    else:
        placed = in_database(arrow, request.getfixturevalue(place).url)
    for number in range(QUERIES):
        text, is_ordered = Writer(seed * QUERIES + number).statement()
        try:
            expected = outcome(text, is_ordered, arrow)
        except (spelter.QueryError, spelter.ComputeError, pa.ArrowException):
            continue
        try:
            assert outcome(text, is_ordered, placed) == expected
        except BaseException as error:
            error.add_note(text)
            raise
        sent += bool(re.search("tasks on Spark|sent: ", spelter.sql(text, **placed).explain()))
    assert sent > QUERIES // 2
