"""The graph algorithms on tables of edges, against NetworkX."""

import math
from datetime import date, timedelta
from decimal import Decimal

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from test_install import ROOT, examples, run_elsewhere

import spelter
from spelter import col

IDS = {
    "dense": lambda n: n,
    "huge": lambda n: (n - 30) * 2**57,
    "unsigned": lambda n: 2**64 - 1 - n * 2**57,
    "wide": lambda n: Decimal((n - 30) * 10**30),
    "floats": lambda n: n / 4,
    "strings": lambda n: "é" * (n % 20) + str(n),
    "dates": lambda n: date(1960, 1, 1) + timedelta(n * n),
}
T = spelter.table({"a": ["x", "y", "z", "x"], "b": ["y", "z", "x", "z"], "km": [1, 1, 4, 7]})


def random_edges(name, seed):
    """With loops, repeats and nulls."""
    rng = np.random.default_rng(seed)
    ends = [[None if n >= 60 else name(int(n)) for n in rng.integers(0, 63, 130)] for _ in "ab"]
    weights = [None if it > 9 else float(it) for it in rng.integers(0, 11, 130)]
    rows = list(zip(*ends, weights, strict=True))
    return [*rows, *((a, b, 2.5) for a, b, _ in rows[:20]), (name(1), name(1), 1.0)]


def graph_of(rows, directed, combine=None):
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from(end for row in rows for end in row[:2] if end is not None)
    for a, b, weight in rows:
        if a is not None and b is not None and not combine:
            graph.add_edge(a, b)
        elif None not in (a, b, weight):
            known = [graph[a][b]["weight"]] if graph.has_edge(a, b) else []
            graph.add_edge(a, b, weight=combine([*known, weight]))
    return graph


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("ids", IDS)
def test_against_networkx(ids, directed):
    rows = random_edges(IDS[ids], len(ids))
    edges, plain = spelter.table(rows), graph_of(rows, directed)
    vertices, source = sorted(plain), max(plain, key=plain.degree)

    hops = nx.single_source_shortest_path_length(plain, source)
    assert edges.bfs(source, directed=directed).rows() == [(v, hops.get(v)) for v in vertices]
    far = nx.single_source_dijkstra_path_length(graph_of(rows, directed, min), source)
    assert edges.sssp(source, directed=directed).rows() == [(v, far.get(v)) for v in vertices]
    for weight, graph in ((None, plain), ("column_2", graph_of(rows, directed, sum))):
        found = dict(edges.pagerank(0.8, weight=weight, directed=directed).rows())
        assert found == pytest.approx(nx.pagerank(graph, 0.8, tol=1e-13, max_iter=999), abs=1e-7)
    parts = sorted(nx.connected_components(plain.to_undirected()), key=min)
    expected = sorted((v, number) for number, part in enumerate(parts) for v in part)
    assert edges.components(directed=directed).rows() == expected
    assert edges.triangles().item() == sum(nx.triangles(plain.to_undirected()).values()) // 3


def test_many_edges():
    rng = np.random.default_rng(1)
    src, dst = rng.integers(0, 150_000, (2, 300_000))
    ids, numbers = np.unique([src, dst], return_inverse=True)
    matrix = spelter.sparse.matrix((np.ones(len(src)), tuple(numbers)), shape=(len(ids),) * 2)
    expected = spelter.graph.components(matrix)
    for scale in (1, 2**40):
        found = spelter.table({"a": src * scale, "b": dst * scale}).load().components()
        np.testing.assert_array_equal(found["vertex"].to_numpy(), ids * scale)
        np.testing.assert_array_equal(found["component"].to_numpy(), expected)


@pytest.mark.parametrize(
    "call",
    [
        "sssp(TABLE t, source => 'x')",
        "SSSP(t, 'x')",
        "sssp('t', source := 'x')",
        "sssp(main.t, start = 'x')",
        "sssp(TABLE(t), 'x', weight => km)",
        "TABLE(shortest_paths(TABLE t, (SELECT min(a) FROM t), weight => 'KM'))",
        "sssp((SELECT * FROM t), 'x', directed => true) AS s(vertex, distance)",
        "sssp((SELECT 1 AS id, b AS dst, km AS weight, a AS src FROM t), 'x')",
        "sssp((SELECT km, b, a FROM t), 'x', src => a, dst => 'b')",
        "sssp((SELECT km AS weight, a, b FROM t), source => 'x')",
        "sssp('{folder}/t.csv', 'x')",
        "sssp((SELECT a, b, km::DECIMAL(4, 1) FROM '{folder}/t.csv'), source => 'x')",
    ],
)
def test_the_spellings(call, tmp_path):
    T.write_csv(tmp_path / "t.csv")
    found = spelter.sql(f"SELECT vertex, distance FROM {call.format(folder=tmp_path)}", t=T)
    assert found.rows() == [("x", 0.0), ("y", 1.0), ("z", 2.0)]


def test_it_is_a_lazy_node_that_filters_do_not_enter():
    lazy = spelter.sql("FROM bfs(t, 'nobody')", t=T)
    assert lazy.schema == {"vertex": "VARCHAR", "hops": "BIGINT"}
    assert "Transducer bfs(" in lazy.explain()
    with pytest.raises(spelter.ComputeError, match="'nobody', is no vertex"):
        lazy.rows()
    query = "SELECT a, hops FROM t JOIN bfs(t, 'y') ON a = vertex WHERE vertex = 'x' AND km = 7"
    assert spelter.sql(query, t=T).rows() == [("x", 2)]


def test_a_graph_for_each_partition():
    query = "FROM components((SELECT km > 1 AS far, a, b FROM t WHERE km <> 4) PARTITION BY far)"
    near = [(False, vertex, 0) for vertex in "xyz"]
    assert spelter.sql(query, t=T).rows() == [*near, (True, "x", 0), (True, "z", 0)]


def test_users_names_come_first():
    @spelter.transducer(inputs={"km": int}, outputs={"n": int})
    def own(rows):
        yield len(rows)

    assert spelter.sql("FROM bfs(t)", t=T, bfs=own).item() == 4
    assert len(spelter.sql("FROM pagerank", pagerank=T)) == 4
    assert spelter.sql("WITH triangles AS (FROM t) FROM triangles(triangles)", t=T).item() == 1
    with pytest.raises(spelter.QueryError, match="gives values, not rows"):
        spelter.sql("FROM components(t)", t=T, components=lambda x: x)


def test_strings_that_a_filter_left_out_are_no_vertices():
    names = pa.array(["a", "b", "c", "d"] * 50).dictionary_encode()
    for edges in (
        spelter.table({"s": names, "t": names}),
        spelter.table({"s": names, "t": names}).load(),
    ):
        assert edges.filter(col("s") > "b").pagerank().rows() == [("c", 0.5), ("d", 0.5)]


def test_types_of_ids():
    mixed = spelter.table({"a": np.array([-1], "i1"), "b": np.array([2**64 - 1], "u8")})
    assert mixed.bfs(-1).rows() == [(-1, 0), (2**64 - 1, 1)]
    days = "(SELECT DATE '2025-01-01', DATE '2025-01-02')"
    assert spelter.sql(f"FROM bfs({days}, '2025-01-02')").rows()[1] == (date(2025, 1, 2), 0)
    gaps = spelter.table({"a": [1.0, math.nan], "b": [2.0, 3.0]})
    assert gaps.components().rows() == [(1.0, 0), (2.0, 0), (3.0, 1)]


def test_no_edges():
    for edges in (T.head(0), spelter.sql("SELECT NULL AS a, NULL AS b")):
        assert edges.pagerank().rows() == edges.components().rows() == []
        assert edges.triangles().rows() == [(0,)]
    assert spelter.sql("FROM sssp((SELECT 5, NULL), 5)").rows() == [(5, 0.0)]


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("bfs(t)", "needs a `source`"),
        ("bfs()", "needs a table of edges"),
        ("bfs(1, 2)", "needs a table of edges"),
        ("bfs(t, NULL)", "takes a vertex"),
        ("bfs(t, 3)", "takes `source` as VARCHAR"),
        ("bfs(t, 'x', source => 'y')", "twice"),
        ("bfs(t, 'x', true)", "options by name"),
        ("bfs(t, 'x', directd => true)", "did you mean `directed`"),
        ("bfs(t, 'x', directed => 1)", "true or false"),
        ("bfs(t, 'x', target => 'b')", "no option `target`"),
        ("bfs((SELECT km, km FROM t), 1.5)", "takes `source` as BIGINT"),
        ("bfs((SELECT km::TINYINT, 2::TINYINT FROM t), 1000)", "1000, is no vertex"),
        ("components((SELECT a FROM t))", "needs two columns"),
        ("components((SELECT km, a FROM t))", "differ in kind"),
        ("sssp(t, 'x', weight => kms)", "did you mean `km`"),
        ("sssp(t, 'x', weight => a, src => a)", "takes `weight` as DOUBLE"),
        ("sssp((SELECT *, 2 AS toll FROM t), 'x')", "`km` or `toll`"),
        ("sssp((SELECT a, b, -km FROM t), 'x')", "negative cycle through vertex '[xyz]'"),
        ("pagerank((SELECT a, b, 2 - km AS weight FROM t))", "from 'z' to 'x' has -2"),
        ("pagerank(t, damping => 2)", "damping"),
        ("pagerank(t, iterations => -1)", "whole number"),
        ("pagerank(t, max_iterations => 1)", "settle"),
        ("pagernk(t)", "pagerank"),
    ],
)
def test_errors(call, why):
    with pytest.raises(ValueError, match=why):
        spelter.sql(f"FROM {call}", t=T).rows()


def test_the_manual_and_the_example(tmp_path):
    run_elsewhere("\n".join(examples("docs/graph-queries.md")), tmp_path)
    printed = run_elsewhere((ROOT / "examples/pagerank.py").read_text(), tmp_path)
    assert printed.index("Central") < printed.index("Harbour") < printed.index("Market")
