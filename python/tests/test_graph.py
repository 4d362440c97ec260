"""Graph algorithms beside SciPy and NetworkX."""

import doctest

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import csgraph
from test_install import examples, run_elsewhere

import spelter
from spelter import graph
from spelter.sparse import matrix


def skewed(vertices, edges, seed=0):
    rng = np.random.default_rng(seed)
    ends = rng.permutation(vertices)[(rng.random((2, edges)) ** 3 * vertices).astype(int)]
    return sp.csr_array((rng.random(edges), tuple(ends)), shape=(vertices, vertices))


def weighted(a, draw):
    a = sp.csr_array(a)
    a.data = draw(np.random.default_rng(1), a.nnz)
    return a


def path(vertices):
    return sp.eye_array(vertices, k=1, format="csr")


def grid(side):
    line = path(side) + path(side).T
    return weighted(sp.kronsum(line, line), lambda rng, n: rng.random(n))


def shuffled(a):
    order = np.random.default_rng(2).permutation(a.shape[0])
    return sp.csr_array(a)[order][:, order]


GRAPHS = {
    "lone": lambda: sp.csr_array((1, 1)),
    "no edges": lambda: sp.csr_array((5, 5)),
    "loops": lambda: sp.eye_array(4, format="csr"),
    "few": lambda: skewed(40, 60),
    "islands": lambda: skewed(5000, 3000),
    "directed": lambda: skewed(4000, 60_000),
    "symmetric": lambda: skewed(4000, 30_000) + skewed(4000, 30_000).T,
    "symmetric pattern": lambda: weighted(GRAPHS["symmetric"](), lambda rng, n: rng.random(n)),
    "wide weights": lambda: weighted(grid(40), lambda rng, n: 10 ** rng.uniform(-9, 9, n)),
    "integers with zeros": lambda: weighted(
        skewed(900, 9000), lambda rng, n: rng.integers(0, 3, n)
    ),
    "float32": lambda: skewed(300, 2000).astype(np.float32),
    "bools": lambda: skewed(300, 2000).astype(bool),
    "same weights": lambda: skewed(300, 2000).astype(bool) * 0.1,
    "one hub": lambda: sp.random_array((9000, 9000), density=0.002, rng=0) + GRAPHS["star"]() * 9,
    "grid": lambda: grid(60),
    "path": lambda: shuffled(path(3000)),
    "star": lambda: sp.csr_array(
        (np.ones(9000), (np.full(9000, 7), np.arange(9000))), (9000, 9000)
    ),
}
each_graph = pytest.mark.parametrize("make", GRAPHS.values(), ids=GRAPHS)


def sources(a):
    return [int(np.diff(a.indptr).argmax()), 0, a.shape[0] // 2]


def as_networkx(a):
    return nx.from_scipy_sparse_array(a.astype(float), create_using=nx.DiGraph)


def ranks_of(a, **options):
    return [*nx.pagerank(as_networkx(a), **options).values()]


@each_graph
def test_searches(make):
    m = matrix(a := make())
    for source in sources(a) * 2:
        hops = csgraph.dijkstra(a, indices=source, unweighted=True)
        np.testing.assert_array_equal(graph.bfs(m, source), np.where(np.isinf(hops), -1, hops))
        np.testing.assert_array_equal(graph.sssp(m, source), csgraph.dijkstra(a, indices=source))


@each_graph
def test_components_and_triangles(make):
    m = matrix(a := make())
    for given in [a, m, m, m.T]:
        np.testing.assert_array_equal(
            graph.components(given), csgraph.connected_components(a, False)[1]
        )
    assert graph.triangles(m) == sum(nx.triangles(nx.Graph(as_networkx(a))).values()) // 3


@each_graph
def test_pagerank(make):
    m = matrix(a := make())
    np.testing.assert_allclose(
        graph.pagerank(m), ranks_of(a, tol=1e-14, max_iter=999), rtol=0, atol=1e-7
    )
    np.testing.assert_allclose(graph.pagerank(m, tolerance=1e-6), ranks_of(a), rtol=1e-10)


def test_the_options_of_pagerank():
    a, some, all_ = skewed(200, 500), {3: 2, 50: 1.0}, np.arange(200)
    for ours, theirs in [
        ({"damping": 0.5, "weighted": False}, {"alpha": 0.5, "weight": None}),
        ({"personalization": some}, {"personalization": some}),
        (
            {"personalization": all_, "dangling": some},
            {"personalization": dict(enumerate(all_)), "dangling": some},
        ),
        ({"start": some}, {"nstart": some}),
    ]:
        np.testing.assert_allclose(
            graph.pagerank(a, tolerance=1e-6, **ours), ranks_of(a, **theirs), rtol=1e-10
        )
    rank, pattern = np.full(200, 1 / 200), a.astype(bool)
    for iterations in range(4):
        found = graph.pagerank(a, weighted=False, dangling="drop", iterations=iterations)
        np.testing.assert_allclose(found, rank, rtol=1e-12)
        rank = 0.15 / 200 + 0.85 * (rank / np.maximum(np.diff(a.indptr), 1)) @ pattern


def test_rows_that_are_not_sorted():
    a = skewed(3000, 4000)
    a = a + a.T
    m, squared = matrix(a) @ matrix(a), a @ a
    for _ in range(2):
        np.testing.assert_array_equal(
            graph.bfs(m, sources(a)[0]), graph.bfs(squared, sources(a)[0])
        )
        np.testing.assert_array_equal(graph.components(m), graph.components(squared))
    assert graph.triangles(m) == graph.triangles(squared)


@pytest.mark.parametrize("make", [lambda: grid(25), lambda: skewed(600, 5000)])
def test_negative_weights(make):
    a = weighted(make(), lambda rng, n: rng.integers(1, 9, n)).tocoo()
    height = np.random.default_rng(3).integers(0, 30, a.shape[0])
    a.data = a.data + height[a.row] - height[a.col]
    source = sources(a.tocsr())[0]
    np.testing.assert_array_equal(graph.sssp(a, source), csgraph.bellman_ford(a, indices=source))


def test_only_a_negative_cycle_that_is_reached_is_an_error():
    a = sp.block_diag([path(200_000), [[0, 1], [-2, 0]]], format="lil")
    assert np.isinf(graph.sssp(a, 0)[-1])
    a[0, 200_000] = 1
    a[200_001, 1] = -1
    with pytest.raises(spelter.ComputeError, match=r"negative cycle through vertex 20000[01]"):
        graph.sssp(a, 0)
    with pytest.raises(ValueError, match="negative cycle through vertex 0"):
        graph.sssp([[-1]], 0)


def test_a_path_of_a_million():
    m, steps = matrix(path(1_000_000) * 0.5), np.arange(1_000_000)
    np.testing.assert_array_equal(graph.bfs(m, 0), steps)
    np.testing.assert_array_equal(graph.sssp(m, 0), steps / 2)
    np.testing.assert_array_equal(graph.sssp(-m, 0), -steps / 2)
    assert not graph.components(m).any()


def test_no_vertices():
    m = sp.csr_array((0, 0))
    assert (len(graph.components(m)), len(graph.pagerank(m)), graph.triangles(m)) == (0, 0, 0)


def test_results_are_the_callers_own():
    m, start = matrix(skewed(50, 200)), np.ones(50)
    for run in [
        lambda: graph.bfs(m, 0),
        lambda: graph.components(m),
        lambda: graph.pagerank(m, start=start, iterations=0),
    ]:
        first = run()
        expected = first.copy()
        first[:] = 99
        np.testing.assert_array_equal(run(), expected)


TWO = np.array([[0, 1.0], [1, 0]])


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: graph.bfs(np.ones((2, 3)), 0), ValueError, "square, but this one is 2 x 3"),
        (lambda: graph.triangles(np.ones((2, 3))), ValueError, "square"),
        (lambda: graph.bfs(TWO, 2), IndexError, "source 2 is out of range"),
        (lambda: graph.sssp(TWO, -1), ValueError, "source -1 is out of range"),
        (lambda: graph.bfs(TWO, 0.5), TypeError, "integer"),
        (
            lambda: graph.sssp([[0, 1], [np.nan, 0]], 0),
            ValueError,
            "from vertex 1 to vertex 0 has weight NaN",
        ),
        (lambda: graph.sssp([[0, -np.inf], [0, 0]], 0), ValueError, "weight -inf"),
        (lambda: graph.pagerank(-TWO), ValueError, "from vertex 0 to vertex 1 has weight -1"),
        (
            lambda: graph.pagerank([[1e308, 1.5e308], [1, 1]]),
            ValueError,
            "vertex 0 are too extreme",
        ),
        (lambda: graph.pagerank(TWO, 1.5), ValueError, "damping is from 0 to 1"),
        (lambda: graph.pagerank(TWO, iterations=-1), ValueError, "at least 0"),
        (lambda: graph.pagerank(TWO, tolerance=np.nan), ValueError, "at least 0"),
        (lambda: graph.pagerank(TWO, dangling="keep"), ValueError, "'drop'"),
        (lambda: graph.pagerank(TWO, personalization=[0, 0]), ValueError, "sum above 0"),
        (lambda: graph.pagerank(TWO, personalization=[1, -1]), ValueError, "at vertex 1"),
        (lambda: graph.pagerank(TWO, personalization={2: 1}), IndexError, "vertex 2"),
        (lambda: graph.pagerank(TWO, start=[1, 2, 3]), ValueError, "has 3 numbers"),
        (lambda: graph.pagerank(TWO, 1, start=[1, 0]), ArithmeticError, "not settle in 1000"),
    ],
)
def test_bad_input(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_the_manual_and_the_docstrings(tmp_path):
    run_elsewhere("\n".join(examples("docs/graphs.md")), tmp_path)
    for module in [graph, graph._algorithms]:
        failed, attempted = doctest.testmod(module)
        assert attempted and not failed
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(graph.VertexProgram, globs=vars(graph).copy()):
        assert not runner.run(test).failed
