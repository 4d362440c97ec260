"""A user's semiring beside the same one built in, and how soon it is ready beside GraphBLAS's.

*Ready* is from the Python functions to the first product of a small matrix, after each engine has
already multiplied once over another such semiring. Run `python -m peers.semirings`.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import graphblas as gb
import numpy as np

import spelter
from peers.graph_data import kronecker, load_graphblas, load_spelter

Function = Callable[[float, float], float]
# A built-in semiring's name, and the same as functions with an identity.
CASES: list[tuple[str, Function, Function, float]] = [
    ("plus_times", lambda a, b: a + b, lambda a, b: a * b, 0.0),
    ("min_plus", lambda a, b: b if b < a else a, lambda a, b: a + b, np.inf),
    ("max_min", lambda a, b: a if a > b else b, lambda a, b: a if a < b else b, -np.inf),
]
ROUNDS = 9


def milliseconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def in_turns(*runs: Callable[[], Any]) -> list[float]:
    turns = [[milliseconds(run) for run in runs] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def with_graphblas(a: Any, x: Any, add: Function, multiply: Function, identity: float) -> Any:
    monoid = gb.core.operator.Monoid.register_anonymous(
        gb.binary.register_anonymous(add), {float: identity}
    )
    ring = gb.semiring.register_anonymous(monoid, gb.binary.register_anonymous(multiply))
    return a.mxv(x, ring).new().to_dense(fill_value=identity)


def with_spelter(a: Any, x: Any, add: Function, multiply: Function, identity: float) -> Any:
    return a.dot(x, spelter.sparse.Semiring(add, multiply, identity))


def readiness() -> None:
    data = kronecker(6)
    engines = [
        partial(with_graphblas, load_graphblas(data), gb.Vector.from_dense(data["x"])),
        partial(with_spelter, load_spelter(data), data["x"]),
    ]
    for engine in engines:
        engine(lambda a, b: a * b, lambda a, b: a - b, 1.0)
    for name, *ring in CASES:
        theirs, ours = (milliseconds(partial(engine, *ring)) for engine in engines)
        times = f"GraphBLAS {theirs:7.1f} ms, Spelter {ours:5.1f}"
        print(f"{name:12} ready: {times}, {theirs / ours:.0f}x")


def square(a: Any, semiring: Any) -> Any:
    return a.dot(a, semiring).to_scipy()


def speed() -> None:
    large, small = kronecker(18), load_spelter(kronecker(13))
    products = {
        "SpMV": partial(load_spelter(large).dot, large["x"]),
        "SpGEMM": partial(square, small),
    }
    for name, add, multiply, identity in CASES:
        own = spelter.sparse.Semiring(add, multiply, identity)
        np.testing.assert_array_equal(products["SpMV"](own), products["SpMV"](name))
        for kind, product in products.items():
            built_in, users = in_turns(partial(product, name), partial(product, own))
            times = f"built in {built_in:6.2f} ms, a user's {users / built_in:.2f} of that"
            print(f"{name:12} {kind:6} {times}")


if __name__ == "__main__":
    readiness()
    speed()
