"""Pairs and SYRql, against the SPARQL queries that say the same in Oxigraph."""

import doctest
import math
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from sparql_oracle import PREFIXES, Both, plain

import spelter
from spelter import rdf

BOOKS = "?book :by ?who ; :pages ?pages"


@pytest.fixture(scope="module", params=[12, 3000])
def both(request):
    count = request.param
    books = [
        f":b{at} :by :w{at * at % (count // 3)} ; :pages {at * 37 % 500} ." for at in range(count)
    ]
    return Both("\n".join(books + [f":w{at} :name 'w{at}' ." for at in range(0, count // 3, 2)]))


def same_rows(both, pair, query):
    solutions = both.store.query(PREFIXES + query)
    assert sorted(pair.variables) == sorted(it.value for it in solutions.variables)
    expected = [[row[name] and str(row[name]) for name in pair.variables] for row in solutions]
    ours, theirs = (
        Counter(tuple(map(plain, it)) for it in rows) for rows in (pair.terms.rows(), expected)
    )
    assert ours == theirs
    assert ours


def same_graph(both, pair, template, pattern):
    triples = both.store.query(f"{PREFIXES} CONSTRUCT {{ {template} }} {{ {pattern} }}")
    expected = {tuple(map(str, it)) for it in triples}
    assert sorted(pair.graph.to_table(terms=True).rows()) == sorted(expected)


def test_steps_on_one_pair(both):
    long = both.graph.match(BOOKS).filter("?pages > 100")
    pattern = BOOKS + " FILTER(?pages > 100)"
    for pair, head, tail in [
        (long, "*", ""),
        (long.load(), "*", ""),
        (long.extend("(?pages / 2 AS ?half)"), "?book ?who ?pages (?pages / 2 AS ?half)", ""),
        (long.project("?who").distinct(), "DISTINCT ?who", ""),
        (
            long.aggregate("(MAX(?pages) AS ?m)", by="?who"),
            "?who (MAX(?pages) AS ?m)",
            "GROUP BY ?who",
        ),
        (long.aggregate("(COUNT(*) AS ?n)"), "(COUNT(*) AS ?n)", ""),
    ]:
        same_rows(both, pair, f"SELECT {head} {{ {pattern} }} {tail}")
        same_graph(both, pair, BOOKS, pattern)
    top, query = long.order("?pages ?book").limit(3, 1), "ORDER BY ?pages ?book LIMIT 3 OFFSET 1"
    same_rows(both, top, f"SELECT * {{ {pattern} }} {query}")
    same_graph(both, top, BOOKS, f"SELECT * {{ {pattern} }} {query}")


@pytest.mark.parametrize("how", ["join", "optional", "union", "minus"])
def test_steps_on_two(both, how):
    pair = getattr(both.graph.match(BOOKS), how)(both.graph.match("?who :name ?name"))
    pattern = f"{{ {BOOKS} }} {how.replace('join', '')} {{ ?who :name ?name }}"
    same_rows(both, pair, f"SELECT * {{ {pattern} }}")
    same_graph(both, pair, BOOKS + ". ?who :name ?name", pattern)


def test_a_product_shares_no_variable(both):
    first, names = both.graph.match(":b1 :pages ?n"), both.graph.match("?who :name ?name")
    same_rows(both, first.cross(names), "SELECT * { :b1 :pages ?n . ?who :name ?name }")
    with pytest.raises(spelter.QueryError, match=r"\?who"):
        names.cross(names)


def test_a_pattern_matches_what_was_constructed(both):
    totals = both.graph.match(BOOKS).aggregate("(SUM(?pages) + 0.5 AS ?n)", by="?who")
    again = totals.construct("?who :wrote [ :pages ?n ]").match("?who :wrote/:pages ?n")
    inner = f"SELECT ?who (SUM(?pages) + 0.5 AS ?n) {{ {BOOKS} }} GROUP BY ?who"
    named = again.join(both.graph.match("?who :name ?name"))
    same_rows(both, named, f"SELECT * {{ {{ {inner} }} ?who :name ?name }}")


def test_a_plain_table_joins_by_text_and_by_value(both):
    loans = pd.DataFrame(
        {"book": ["http://e.org/b1", "http://e.org/b2", "x"], "on loan": [1, 2, 3]}
    )
    rows = both.graph.match(BOOKS).join(loans).order("?on_loan").project("?on_loan ?pages")
    assert rows.table.rows() == [(1, 37), (2, 74)]
    by_value = rdf.pair({"pages": [37.0, 37.5]}).join(both.graph.match(":b1 :pages ?pages"))
    assert by_value.table.rows() == [(37,)]
    made = rdf.pair(loans[:2], iris="book").construct("?book <urn:lent> ?on_loan").graph
    assert made.query("SELECT (SUM(?n) AS ?all) { ?b <urn:lent> ?n FILTER isIRI(?b) }").item() == 3


def test_a_date_joins_its_midnight_and_an_iri_is_checked():
    days = rdf.parse(PREFIXES + ":e :on '2020-01-02'^^xsd:date .").match("?e :on ?day")
    assert len(days.join(pd.DataFrame({"day": pd.to_datetime(["2020-01-02"])})).table) == 1
    with pytest.raises(spelter.ComputeError, match="`a b` is no IRI"):
        _ = rdf.pair({"id": ["a b"]}, iris="id").construct("?id <urn:p> 1").graph


def test_a_subsumed_pattern_reuses_a_result(both):
    general = both.graph.match(BOOKS).load()
    pattern = "?x :pages ?n ; :by ?y . ?y :name ?name"
    special = both.graph.match(pattern)
    assert ("reuses the result of" in special.explain()) == (len(both.graph) > 1000)
    same_rows(both, special, f"SELECT * {{ {pattern} }}")
    del general, special
    assert "reuses" not in both.graph.match("?x :pages ?n ; :by ?y").explain()


def test_kernels(both):
    @spelter.kernel
    def size(pages):
        return math.sqrt(pages) if pages > 50 else 0.0

    expected = sum(size(at * 37 % 500) for at in range(len(both.graph.match(BOOKS).table)))
    query = "SELECT (SUM(kernel:size(?pages)) AS ?n) { [] :pages ?pages }"
    assert both.graph.query(query, size=size).item() == pytest.approx(expected)
    script = f"$g -> match {{ {BOOKS} }} -> aggregate (SUM(kernel:size(?pages)) AS ?n)"
    assert rdf.run(script, g=both.graph, size=size).table.item() == pytest.approx(expected)


def test_a_script_reads_and_writes(both, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both.graph.write("g.nt")
    script = f"""{PREFIXES}
        $books = READ "g.nt" -> match {{ {BOOKS} }} -> filter ?pages<200->load;  # short ones
        $books -> write "short.ttl" -> project ?book -> write "short.csv";
        table "short.csv" iris ?book -> join (read "short.ttl" -> match {{ ?book :by ?who }})"""
    same_rows(both, rdf.run(script), f"SELECT ?book ?who {{ {BOOKS} FILTER(?pages < 200) }}")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("$g -> mach { ?s ?p ?o }", "did you mean `match`"),
        ("$h -> distinct", "$h has not been assigned"),
        ("$g -> match { ?s ?p ?one }\n -> filter ?onr > 1", "did you mean ?one"),
        ("$g -> match { ?s ?p }\n -> distinct", ":1:21"),
        ("$g -> match { ?s ?p ?o } -> extend (SUM(?o) AS ?n)", "cannot aggregate"),
        ("$g -> limit many", "expected a number"),
        ("(" * 1000, "256 deep"),
    ],
    ids=lambda it: it[:30],
)
def test_a_slip_in_a_script_is_named(script, message):
    with pytest.raises(spelter.QueryError, match=re.escape(message)):
        rdf.run(script, g=rdf.parse(""))


@pytest.mark.parametrize("page", ["sparql.md", "syrql.md"])
def test_the_manual(page):
    manual = (Path(__file__).parents[2] / "docs" / page).read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.S)
    exec(example, {})
    assert doctest.testmod(rdf) == (0, 2)
