"""Graph algorithms in Numba, on the rows of a symmetric matrix."""

import numba
import numpy as np
from numba import prange, uint32, uint64

from peers.array_engines import Array, Kernel
from peers.engines import THREADS

serial = numba.njit(error_model="numpy")
parallel = numba.njit(error_model="numpy", parallel=True)
STRIPE = 256
"""Threads take turns at runs of so many vertices, which evens out a skewed graph."""


@parallel
def pull(starts: Array, targets: Array, hops: Array, depth: int) -> None:
    for v in prange(hops.size):
        if hops[v] < 0:
            for p in range(starts[v], starts[v + 1]):
                if hops[targets[p]] == depth:
                    hops[v] = depth + 1
                    break


@serial
def bfs(starts: Array, targets: Array, source: int) -> Array:
    """Beamer's search, which pulls while the frontier has many of the edges that are left."""
    n = starts.size - 1
    hops, queue = np.full(n, -1, np.int32), np.empty(n + 1, np.uint32)
    hops[source], queue[0] = 0, source
    head, tail, depth, left = 0, 1, 0, targets.size
    while head < tail:
        edges, end = 0, tail
        if tail - head > n // 256:
            for k in range(head, end):
                edges += starts[queue[k] + 1] - starts[queue[k]]
        if edges > left // 16 + n // 2:
            pull(starts, targets, hops, depth)
            for v in range(n):
                queue[uint64(tail)] = v
                tail += hops[v] == depth + 1
        else:
            for k in range(head, end):
                v = queue[uint64(k)]
                for p in range(starts[v], starts[v + uint32(1)]):
                    if hops[targets[p]] < 0:
                        hops[targets[p]], queue[uint64(tail)] = depth + 1, targets[p]
                        tail += 1
        head, depth, left = end, depth + 1, left - edges
    return hops


@serial
def delta_stepping(
    starts: Array, targets: Array, weights: Array, source: int, delta: float, heaviest: float
) -> Array:
    """Buckets are lists in a ring, and an entry that has been bettered is skipped."""
    distance = np.full(starts.size - 1, np.inf)
    scale = 1 / delta
    mask = (1 << int(np.log2(heaviest * scale + 2) + 1)) - 1
    heads, room = np.zeros(mask + 1, np.uint32), 2 * targets.size + 2
    vertex, link, key = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room)
    distance[source], heads[0], vertex[1], link[1], key[1] = 0.0, 1, source, 0, 0.0
    used, waiting, bucket = 2, 1, 0
    while waiting:
        entry, heads[bucket] = heads[bucket], 0
        if not entry:
            bucket = (bucket + 1) & mask
        while entry:
            v, own, entry, waiting = vertex[entry], key[entry], link[entry], waiting - 1
            if own == distance[v]:
                for p in range(starts[v], starts[v + uint32(1)]):
                    offer = own + weights[p]
                    if offer < distance[targets[p]]:
                        assert used < room
                        at, into = uint64(used), uint64(int(offer * scale) & mask)
                        distance[targets[p]] = key[at] = offer
                        vertex[at], link[at], heads[into] = targets[p], heads[into], used
                        used, waiting = used + 1, waiting + 1
    return distance


@Kernel
def rank_step(starts: Array, targets: Array, sent: Array, jump: float, rank: Array) -> None:
    for i in prange(rank.size):
        total = jump
        for p in range(starts[i], starts[i + 1]):
            total += sent[targets[p]]
        rank[i] = total


@numba.njit(inline="always")
def link(parent: Array, a: int, b: int) -> None:
    while parent[a] != parent[b]:
        if parent[a] < parent[b]:
            a, b = b, a
        above, parent[a] = parent[a], parent[b]
        a = above


@serial
def afforest(starts: Array, targets: Array) -> Array:
    """Two edges of each vertex, and then all of those that are outside the largest tree."""
    n = starts.size - 1
    parent = np.arange(n, dtype=np.uint32)
    for v in range(uint32(n)):
        for p in range(starts[v], min(starts[v] + uint32(2), starts[v + 1])):
            link(parent, uint32(v), targets[p])
    for v in range(uint32(n)):
        parent[v] = parent[parent[v]]
    largest = np.sort(parent[targets[:: targets.size // 255 + 1]])[127]
    for v in range(uint32(n)):
        if parent[v] != largest:
            for p in range(starts[v], starts[v + 1]):
                link(parent, uint32(v), targets[p])
    labels, count = np.empty(n, np.int32), 0
    for v in range(uint32(n)):
        labels[v] = count
        labels[v] = labels[parent[v]]
        count += parent[v] == v
    return labels


@parallel
def triangles(starts: Array, targets: Array) -> int:
    """Each vertex marks its neighbours of greater degree, and looks for the marks among theirs."""
    n = starts.size - 1
    rank = (starts[1:] - starts[:-1]).astype(np.int64) << 32 | np.arange(n)
    rising, ends, total = np.empty_like(targets), np.empty_like(starts), 0
    for v in prange(n):
        end = uint64(starts[v])
        for p in range(starts[v], starts[v + 1]):
            rising[end] = targets[p]
            end += uint64(rank[targets[p]] > rank[v])
        ends[v] = end
    for thread in prange(THREADS):
        marks = np.zeros(n, np.uint8)
        for first in range(thread * STRIPE, n, THREADS * STRIPE):
            for v in range(uint64(first), uint64(min(first + STRIPE, n))):
                for p in range(starts[v], ends[v]):
                    marks[rising[p]] = 1
                for p in range(starts[v], ends[v]):
                    for q in range(starts[rising[p]], ends[rising[p]]):
                        total += marks[rising[q]]
                for p in range(starts[v], ends[v]):
                    marks[rising[p]] = 0
    return total
