"""`iterate`: a loop to a fixed point or a bound, over arrays, tables and sparse values."""

import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from spelter import _native
from spelter._fuse import asarray, fuse
from spelter._table.errors import ColumnNotFoundError, ComputeError

_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_UNKNOWN_ROWS = "has rows only while its loop runs"


@dataclass(frozen=True)
class _Loop:
    step: Callable[..., Any]
    rounds: int | None
    limit: int | None
    tolerance: float | None
    until: Callable[..., Any] | None
    sees_before: bool
    """Whether `until` takes the state before the round too."""


def iterate(
    step: Callable[..., Any],
    initial: Any,
    *args: Any,
    rounds: int | None = None,
    until: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    limit: int | None = None,
    keep: Literal["last", "all", "distinct"] = "last",
) -> Any:
    """Repeat `state = step(state, *args)` from `initial`, and give the last state.

    A state is an array, a table, a sparse matrix or vector or a number, or a tuple, list or dict of
    states. What a step computes from `args` alone is computed once.

    The loop ends after `rounds` rounds, or once `until(state)` or `until(before, after)` holds, or
    once a round moves no float by more than `tolerance` and changes nothing else. With none of
    those, it ends once a round changes nothing. Without `rounds`, it raises `ComputeError` after
    `limit` rounds.

    With `keep="all"` or `"distinct"`, it gives a table's rows from all rounds, as SQL's recursive
    `UNION ALL` and `UNION` do. A step then sees only the new rows of the round before.
    """
    for name, function in [("step", step), ("until", until or step)]:
        if not callable(function):
            raise TypeError(f"`{name}` is a function, not {type(function).__name__}")
    if keep not in ("last", "all", "distinct"):
        raise ValueError(f"`keep` is one of last, all, distinct, not {keep!r}")
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"`tolerance` is a number that is not negative, not {tolerance!r}")
    bounds = _count("rounds", rounds), _count("limit", limit)
    loop = _Loop(step, *bounds, tolerance, until, until is not None and _needs_two(until))
    parts = list(_parts(initial))
    if parts and all(map(_is_table, parts)):
        try:
            return _described(loop, initial, args, keep)
        except Exception as error:
            # A step that looks at its rows has to be called in each round.
            if keep != "last" or _UNKNOWN_ROWS not in str(error):
                raise
    elif keep != "last":
        raise TypeError(f"keep={keep!r} needs a Table to start from")
    last = _run_fused(loop, initial, *args)
    if _native.is_fusing() or not any(type(it) is _native.Array for it in parts):
        return last
    pairs = zip(parts, _parts(last), strict=True)
    return _rebuilt(last, (asarray(b) if type(a) is _native.Array else b for a, b in pairs))


def _count(name: str, count: Any) -> int | None:
    if count is None:
        return None
    whole = int(count) if isinstance(count, float) and count.is_integer() else operator.index(count)
    if whole < 0:
        raise ValueError(f"`{name}` cannot be negative")
    return min(whole, 2**63)


def _needs_two(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return True
    except ValueError:  # some built-ins have no signature
        return getattr(function, "nin", 1) == 2
    return False


def _is_a(part: Any, module: str, *names: str) -> bool:
    """Nothing is of a class that has not been imported."""
    classes = tuple(getattr(sys.modules[module], it) for it in names if module in sys.modules)
    return isinstance(part, classes)


def _is_table(part: Any) -> bool:
    return _is_a(part, "spelter._table.frames", "Table")


def _is_array(part: Any) -> bool:
    is_plain = type(part) in (np.ndarray, _native.Array) or isinstance(part, np.generic)
    return is_plain and part.dtype.kind in "biuf" and part.dtype.itemsize <= 8


def _parts(state: Any) -> Iterator[Any]:
    if isinstance(state, tuple | list | dict):
        for item in state.values() if isinstance(state, dict) else state:
            yield from _parts(item)
    else:
        yield state


def _rebuilt(like: Any, parts: Iterator[Any]) -> Any:
    if isinstance(like, dict):
        return {key: _rebuilt(item, parts) for key, item in like.items()}
    if not isinstance(like, tuple | list):
        return next(parts)
    items = [_rebuilt(item, parts) for item in like]
    return getattr(like, "_make", list if isinstance(like, list) else tuple)(items)


def _matched(state: Any, like: Any) -> list[Any]:
    """The parts of what a step gave, in the order of those that it was given."""
    if isinstance(like, dict):
        if isinstance(state, dict) and state.keys() == like.keys():
            return [part for key in like for part in _matched(state[key], like[key])]
    elif isinstance(like, tuple | list):
        if isinstance(state, tuple | list) and len(state) == len(like):
            return [part for pair in zip(state, like, strict=True) for part in _matched(*pair)]
    elif not isinstance(state, tuple | list | dict) and (state is not None or like is None):
        return [state]
    raise TypeError(f"the step was given {_outline(like)}, but gives {_outline(state)}")


def _outline(state: Any) -> str:
    if isinstance(state, dict):
        return f"a dict with the keys {list(state)}"
    if isinstance(state, tuple | list):
        return f"{len(state)} values"
    return "None" if state is None else "one value"


def _described(loop: _Loop, initial: Any, args: tuple[Any, ...], keep: str) -> Any:
    """A loop over tables, as a plan."""
    from spelter._table.frames import Table

    def state(frames: list[_native.Frame]) -> Any:
        return _rebuilt(initial, map(Table, frames))

    def step(frames: list[_native.Frame]) -> list[_native.Frame]:
        parts = _matched(loop.step(state(frames), *args), initial)
        if others := [type(it).__name__ for it in parts if not _is_table(it)]:
            raise TypeError(f"the step was given a Table, but gives {others[0]}")
        return [it._as_frame() for it in parts]

    def until(before: list[_native.Frame], after: list[_native.Frame]) -> list[_native.Frame]:
        assert loop.until is not None
        states = [state(it) for it in ([before, after] if loop.sees_before else [after])]
        holds = loop.until(*states)
        if not hasattr(type(holds), "_as_frame"):
            raise TypeError(f"`until` has to give a column of the state, which {_UNKNOWN_ROWS}")
        return [_frame_of(holds, states[-1])]

    firsts, test = [it._as_frame() for it in _parts(initial)], loop.until and until
    bounds = loop.rounds, loop.limit
    return state(_native.iterate_frames(firsts, step, keep, bounds, loop.tolerance, test))


class _Carried:
    """A state between rounds: worked out, and out of the reach of a step that writes in place."""

    def __init__(self, initial: Any) -> None:
        self._like = _rebuilt(initial, iter(lambda: 0, 1))
        self._arrays, self._sparse = _native.CarriedArrays(), _native.CarriedSparse()
        self._parts: list[Any] = []
        self.settle(list(_parts(initial)), None)

    def settle(self, parts: list[Any], tolerance: float | None) -> bool:
        """Takes the next state, and says whether that is within the tolerance of the last."""
        arrays, sparse, settled = [], [], []
        for part, before in zip(parts, self._parts or parts, strict=True):
            if _is_array(part):
                arrays.append(part)
                part, is_near = self._arrays, before is self._arrays
            elif hasattr(type(part), "_as_sparse"):
                sparse.append(part._as_sparse())
                is_near = type(before) is type(part)
            else:
                part, is_near = _settled(part, before, tolerance)
            settled.append(part)
            tolerance = tolerance if is_near else None
        self._parts = settled
        if sparse and not self._sparse.settle(sparse, tolerance):
            tolerance = None
        return self._arrays.settle(arrays, tolerance)

    def state(self) -> Any:
        handles = iter(self._arrays.handles())
        own = (it.copy() if isinstance(it, np.ndarray) else it for it in self._parts)
        return _rebuilt(self._like, (next(handles) if it is self._arrays else it for it in own))

    def next(self, state: Any, tolerance: float | None) -> bool:
        return self.settle(_matched(state, self._like), tolerance)


def _settled(part: Any, before: Any, tolerance: float | None) -> tuple[Any, bool]:
    """Works out any other part, and says whether it is near the one before."""
    if _is_table(part):
        last = (
            (before._as_frame(), tolerance) if _is_table(before) and tolerance is not None else None
        )
        frame, is_near = _native.settle_frame(part._as_frame(), last)
        return type(part)(frame), is_near
    if _is_a(part, "spelter._assoc.arrays", "Assoc"):
        if tolerance:
            raise TypeError("a tolerance cannot measure an associative array; use `until`")
        return part.load(), tolerance is not None and part.equals(before)
    if not isinstance(part, (*_PLAIN, np.ndarray, np.generic)):
        name = f"{type(part).__module__.partition('.')[0]}.{type(part).__name__}"
        raise TypeError(
            f"a loop cannot carry a {name}; it takes arrays, numbers, associative arrays, "
            "and what `spelter.table` and `spelter.sparse` make"
        )
    part = part.copy() if isinstance(part, np.ndarray) else part
    if tolerance is None or not isinstance(before, (*_PLAIN, np.ndarray, np.generic)):
        return part, False
    new, old = np.asarray(part), np.asarray(before)
    if new.shape == old.shape and {new.dtype.kind, old.dtype.kind} <= {"f", "c"}:
        return part, bool(np.allclose(new, old, rtol=0, atol=tolerance, equal_nan=True))
    return part, np.array_equal(new, old)


def _run(loop: _Loop, initial: Any, *args: Any) -> Any:
    step, until = _fused(loop.step), loop.until and _fused(loop.until)
    is_open = loop.rounds is None and until is None
    tolerance = 0.0 if is_open and loop.tolerance is None else loop.tolerance
    limit = _native.USUAL_LIMIT if loop.limit is None else loop.limit
    carried = _Carried(initial)
    for _ in range(limit if loop.rounds is None else loop.rounds):
        before = [carried.state()] if loop.sees_before else []
        if carried.next(step(carried.state(), *args), tolerance):
            return carried.state()
        if until and _holds(until(*before, after := carried.state()), after):
            return carried.state()
    if loop.rounds is None:
        why = f"the loop has not ended after {limit} rounds; a higher `limit` allows more"
        raise ComputeError(why)
    return carried.state()


def _fused(function: Callable[..., Any]) -> Callable[..., Any]:
    return fuse(function) if not isinstance(function, type | _native.Fused) else function


def _frame_of(test: Any, state: Any) -> _native.Frame:
    """A column that is of no table is of the state."""
    try:
        return test._as_frame()
    except ColumnNotFoundError:
        if not _is_table(state):
            raise
        return state.select(test)._as_frame()


def _holds(test: Any, state: Any) -> bool:
    """An array or a column has to be true throughout."""
    if hasattr(type(test), "_as_frame"):
        return all(it is True for column in _frame_of(test, state).lists() for it in column)
    return bool(test.all() if _is_array(test) else test)


_run_fused = fuse(_run)
