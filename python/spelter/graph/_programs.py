"""Vertex programs from Python's functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spelter.graph._arguments import count, each_vertex, graph_of
from spelter.sparse._operators import monoid, operands_of, with_identity

Function = Callable[..., Any]


def _with_weight(scatter: Function) -> Function:
    """One that takes only a state is given no weight."""
    if scatter in (min, max) or operands_of(scatter) > 1:
        return scatter
    return lambda state, weight: scatter(state)


def _step(function: Function | None, arrange: Function) -> Any:
    """`arrange` makes its arguments from the numbers of each."""
    if function is None:
        return None
    from spelter._kernel import Kernel

    kernel = function if isinstance(function, Kernel) else Kernel(function)
    return getattr(kernel, "__name__", "function"), kernel._variants, kernel.__wrapped__, arrange


class VertexProgram:
    """Gather, apply and scatter, in rounds that all vertices take in step. Functions are kernels.

    - `scatter(state, weight)`, or `scatter(state)`, is the number that goes along an edge.
    - `gather` sums what comes to a vertex: a name such as "min", or a function with its `identity`.
    - `apply(state, total)` is the vertex's next state. By default it is `gather` of the two.
    - `activate(old, new)` says whether the vertex is then active. By default, if they differ.

    >>> widest = VertexProgram(lambda flow, width: min(flow, width), "max")
    >>> widest.run([[0, 4, 1], [0, 0, 3], [0, 0, 0]], [9, 0, 0], active=[0])
    array([9, 4, 3])
    """

    __module__ = "spelter.graph"

    def __init__(
        self,
        scatter: Function,
        gather: Any,
        apply: Function | None = None,
        activate: Function | None = None,
        *,
        identity: Any = None,
    ) -> None:
        for name, function in {"scatter": scatter, "apply": apply, "activate": activate}.items():
            if not callable(function) and (function is not None or name == "scatter"):
                raise TypeError(f"`{name}` has to be a function, not {type(function).__name__}")
        self._scatter, self._gather = _with_weight(scatter), monoid(with_identity(gather, identity))
        self._apply, self._activate = apply, activate

    def run(
        self,
        m: Any,
        /,
        state: Any,
        active: Any = None,
        *,
        rounds: int | None = None,
        max_rounds: int | None = None,
    ) -> Any:
        """The state once no vertex is active, or after at most `rounds`.

        `state` is an array, or a tuple of them, in which case the functions take and give tuples.

        Without `active`, every vertex sends and applies in every round. With it, only the active
        ones send, and only those that get a message apply, so a round costs only their edges. It
        gives those of the first round: vertices, a mask, or `True` for all.

        It raises `ComputeError` if it has not settled in `max_rounds`. By default that is 10,000
        more than there are vertices, or about the work of 10,000 rounds over the whole graph.
        """
        if rounds is not None and max_rounds is not None:
            raise TypeError(
                "give `rounds` to stop after so many, or `max_rounds` to fail, not both"
            )
        graph, vertices = graph_of(m)
        is_tuple = isinstance(state, tuple)
        parts = [each_vertex(it, vertices, "the state") for it in (state if is_tuple else [state])]

        def like_state(numbers: Any) -> Any:
            return getattr(type(state), "_make", tuple)(numbers) if is_tuple else numbers[0]

        steps = (
            _step(self._scatter, lambda own, weight: (like_state(own), *weight)),
            self._gather,
            _step(self._apply, lambda own, total: (like_state(own), *total)),
            _step(self._activate, lambda old, new: (like_state(old), like_state(new))),
        )
        limits = (count(rounds, "rounds"), count(max_rounds, "max_rounds"))
        return like_state(graph.run(steps, parts, _first_active(active), limits))

    __call__ = run


def _first_active(active: Any) -> Any:
    if active is None:
        return None
    if isinstance(active, bool | np.bool_):
        return True if active else np.array([], np.int64)
    array = np.atleast_1d([*active] if isinstance(active, set | frozenset) else active)
    if array.ndim > 1 or array.dtype.kind not in "biuf":
        raise TypeError("`active` is a list of vertices, a mask, or True")
    return array
