"""`explain`: which calls became which loops, as text and as a picture."""

from collections.abc import Callable
from typing import Any

from spelter import _native
from spelter._explain import picture, story, words


class Explanation(str):
    """The text, which a notebook shows as a picture."""

    __module__ = "spelter"
    _parts: tuple[str, tuple[story.Event, ...], float]

    def __repr__(self) -> str:
        return str(self)

    def svg(self) -> str:
        return picture.svg(*self._parts)

    def _repr_html_(self) -> str:
        # Unlike an image, an SVG within the page can take the theme's colour.
        return f"<div>{self.svg()}</div>"


def _explained(title: str, run: Callable[[], object]) -> Explanation:
    reports, labels, hand_overs, queries = _native.record(run)
    compiling = sum(seconds for _, _, seconds, _ in reports)
    parts = title, story.events_of(reports, labels, hand_overs, queries), compiling
    explanation = Explanation(words.text(*parts))
    explanation._parts = parts
    return explanation


def explain(*arrays: Any) -> Any:
    """Evaluate lazy arrays in one plan, and say which loops that took.

    For a fused function, use `function.explain(*args)`, which also names each call's line.
    Given a table, a column or a sparse matrix, it runs nothing, and gives the plan.
    """
    if len(arrays) == 1 and any(hasattr(type(arrays[0]), it) for it in ("_as_sparse", "_as_keyed")):
        return arrays[0].explain()
    if len(arrays) == 1 and hasattr(type(arrays[0]), "_as_frame"):
        from spelter._table.frames import Table

        return Table(arrays[0]._as_frame(is_aligned=False)).explain()
    for array in arrays:
        if not isinstance(array, _native.Array):
            hint = "; use `function.explain(*args)`" if isinstance(array, _native.Fused) else ""
            raise TypeError(f"explain takes lazy arrays, not {type(array).__name__}{hint}")
    title = ", ".join(f"{array.ndim}-d {array.dtype}" for array in arrays)
    return _explained(title, lambda: _native.evaluate(*arrays))


def explain_call(fused: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Explanation:
    """Calls `fused` once, with all its side effects, and drops the result."""
    return _explained(getattr(fused, "__name__", "function"), lambda: fused(*args, **keywords))
