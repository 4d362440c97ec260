"""SPARQL on `shop_data`, beside Oxigraph and beside DuckDB on a table of integer triples.

Oxigraph has its store in memory, and its solutions are listed but not converted. DuckDB's triples
are sorted by predicate and subject, numbers and dates stand in them as they are, and constants are
looked up before timing. It joins with the table of terms only for the text that it needs.
"""

import re
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyoxigraph as ox

from peers.core import Data, Run, Workload
from peers.engines import THREADS
from peers.fused import package
from peers.shop_data import SHOP, XSD, shop

SIZES = (1_000_000, 10_000_000)
PREFIXES = f"PREFIX : <{SHOP}> PREFIX xsd: <{XSD}>\n"
VALUES: dict[str, Callable[[str], object]] = {
    XSD + "integer": int,
    XSD + "decimal": float,
    XSD + "date": date.fromisoformat,
}


def load_oxigraph(data: Data) -> ox.Store:
    store = ox.Store()
    store.bulk_load(path=data["path"])
    return store


def load_spelter(data: Data) -> Any:
    return package().rdf.read(data["path"])


def load_duckdb(data: Data) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": THREADS})
    db.execute("CREATE TABLE raw (s TEXT, p TEXT, o TEXT, n INTEGER)")
    for it in data["properties"]:
        is_text, count = it.integers is None, len(it.subjects)
        objects = [it.objects, pa.nulls(count)] if is_text else [pa.nulls(count), it.integers]
        columns = [it.subjects, pa.repeat(SHOP + it.name, count), *objects]
        db.from_arrow(pa.table(columns, names=[*"spon"])).insert_into("raw")
    return db.execute(
        """CREATE TABLE terms AS SELECT (row_number() OVER (ORDER BY s))::INTEGER AS id, s AS text
        FROM (SELECT s FROM raw UNION SELECT p FROM raw UNION SELECT o FROM raw WHERE n IS NULL)
        ORDER BY id;
        CREATE TABLE triples AS SELECT a.id AS s, b.id AS p, coalesce(n, c.id) AS o
        FROM raw JOIN terms a ON a.text = s JOIN terms b ON b.text = p
        LEFT JOIN terms c ON c.text = o ORDER BY 2, 1;
        DROP TABLE raw"""
    )


def as_table(solutions: list[Any], width: int) -> pa.Table:
    def value(term: Any) -> object:
        is_literal = isinstance(term, ox.Literal)
        return term and VALUES.get(term.datatype.value if is_literal else "", str)(term.value)

    columns = [pa.array([value(row[at]) for row in solutions]) for at in range(width)]
    return pa.table(columns, names=[str(at) for at in range(width)])


def in_oxigraph(query: str, data: Data) -> Run:
    store: Any = data.load(load_oxigraph)
    width = len(store.query(query).variables)
    return lambda: partial(as_table, list(store.query(query)), width)


def in_duckdb(sql: str, data: Data) -> Run:
    """`:name` is the triples of a predicate, and `$name` is a term's id."""
    db = data.load(load_duckdb)

    def id_of(name: str) -> int:
        return db.execute("SELECT id FROM terms WHERE text = ?", [SHOP + name]).fetchall()[0][0]

    sql = re.sub(r" :(\w+)", lambda it: f" (SELECT s, o FROM triples WHERE p = ${it[1]})", sql)
    sql = re.sub(r"\$(\w+)", lambda it: str(id_of(it[1])), sql)
    return lambda: db.sql(sql).to_arrow_table()


def in_spelter(query: str, data: Data) -> Run:
    graph = data.load(load_spelter)
    return lambda: graph.query(query).to_arrow()


for case in Path(__file__).with_suffix(".txt").read_text().split("== ")[1:]:
    name, _, texts = case.partition("\n")
    query, _, sql = texts.partition("--\n")
    w = Workload(name, "sparql" if sql else "sparql_lookups", shop, SIZES)
    if sql:
        w.engine("duckdb")(partial(in_duckdb, sql))
    w.engine("oxigraph")(partial(in_oxigraph, PREFIXES + query))
    w.engine("spelter")(partial(in_spelter, PREFIXES + query))

w = Workload("shop_load", "sparql_loading", shop, SIZES)
w.engine("oxigraph")(lambda data: lambda: partial(len, load_oxigraph(data)))
w.engine("spelter")(lambda data: lambda: partial(len, load_spelter(data)))
