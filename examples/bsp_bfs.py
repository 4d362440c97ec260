"""Breadth-first search as a bulk-synchronous transducer: the paper's, and one for each vertex."""

from collections import defaultdict
from collections.abc import Generator
from typing import Any

import numpy as np

import spelter


@spelter.transducer(
    inputs={"i": int, "j": int},
    outputs={"id": int, "depth": int},
    messages={"i": int, "j": int},
    peers=2,
    compile=False,
)
def paper_bfs(rows: Any, bsp: Any, start: int) -> Generator[Any, bool, None]:
    """Listing 4 of "Scripting Relational Database Engine Using Transducer"."""
    for i, j in rows:  # each end of an edge goes to the peer that owns it
        bsp.send(i % bsp.peers, i, j)
        bsp.send(j % bsp.peers, j, i)
    yield bsp.sync()

    graph = defaultdict(list)
    for i, j in bsp.receive():
        graph[i].append(j)
    depth = dict.fromkeys(graph, -1)
    if start in graph:
        bsp.send(start % bsp.peers, start, start)
    yield bsp.sync()

    level, done = 0, False
    while not done:
        marked = False
        for node, _ in bsp.receive():
            if depth[node] == -1:
                depth[node], marked = level, True
                for neighbour in graph[node]:
                    bsp.send(neighbour % bsp.peers, neighbour, node)
        done = yield bsp.sync(halt=not marked)
        level += 1

    yield from depth.items()


@spelter.transducer(inputs={"j": int}, outputs={"depth": int}, messages={})
def vertex_bfs(neighbours: Any, bsp: Any, start: int) -> Generator[Any, bool, None]:
    """It is compiled. A vertex sleeps until its first message, and then passes that on."""
    if bsp.id != start and (yield bsp.sync(halt=True)):
        yield -1
        return
    yield bsp.superstep
    for neighbour in neighbours:
        bsp.send(neighbour)


rng = np.random.default_rng(1)
graph = spelter.table({"i": rng.integers(0, 5000, 8000), "j": rng.integers(0, 5000, 8000)})
start = graph["i"].first().item()

query = "SELECT depth, count(*) AS nodes FROM {} GROUP BY depth ORDER BY depth"
by_peers = spelter.sql(query.format(f"bfs(TABLE graph, {start})"), graph=graph, bfs=paper_bfs)
print(by_peers)
print(by_peers.explain(analyze=True))

both_ways = "(SELECT i, j FROM graph UNION ALL SELECT j, i FROM graph)"
call = f"bfs({both_ways} PARTITION BY i, start => {start})"
by_vertices = spelter.sql(query.format(call), graph=graph, bfs=vertex_bfs)
assert by_vertices.rows() == by_peers.rows()
