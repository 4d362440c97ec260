"""Lines another series, array or scalar up with a plan's rows, as pandas would.

Where both have one index and were chosen from the same rows, that is known without looking. Other
series are evaluated, and line up only if their indexes are equal.
"""

from typing import Any

import numpy as np
import pandas as pd

from spelter import _native
from spelter._fuse.proxies import Refused
from spelter._pandas.columns import Column, Moved, kind_of
from spelter._pandas.constants import constant
from spelter._pandas.lazy import Lazy, Tabular, plain, tabular
from spelter._pandas.plans import Plan, plan_of_real
from spelter._pandas.rows import Filtered, Source, looked_up
from spelter._pandas.storage import Held, held
from spelter._pandas.terms import NULL, Term, case, every, owners_of, slots_of


class Positional(Lazy):
    """An array that lines up by position."""

    __slots__ = ()

    def _on(self, plan: Plan) -> Column | None:
        """Its column, if it is on just these rows."""
        raise NotImplementedError


def is_same(plan: Plan, other: Plan) -> bool:
    return plan.rows is other.rows and plan.order is other.order


def attached(plan: Plan, make: Any, length: int) -> list[Column]:
    """Columns in memory, by position. `make` gives them for a source."""
    if length != plan.rows.count():
        raise Refused("the lengths differ")
    if plan.is_stored:
        return make(plan.rows)
    source, position = Source(length), plan.rows.position(plan.order)

    def move(term: Term) -> Term:
        return looked_up(position, source, source.row, term)

    return [Moved(column, move, None) for column in make(source)]


def membership(plan: Plan, other: Plan) -> Term | None:
    """Whether each of the plan's rows is one of the other's, if masks alone chose those."""
    line = other.rows.lineage()
    steps = line[line.index(plan.rows) + 1 :] if plan.rows in line else []
    conditions = [it.condition for it in steps if type(it) is Filtered]
    if not steps or len(conditions) < len(steps) or any(it.origin for it in other.columns):
        return None
    windows = owners_of(slots_of([*conditions, *(it.term for it in other.columns)]))
    return every(conditions).filled(False) if windows.isdisjoint(it.id for it in steps) else None


def _of_subset(plan: Plan, other: Plan) -> list[Column] | None:
    """The columns of some of the plan's rows, with gaps in the others."""
    if (is_chosen := membership(plan, other)) is None:
        return None
    rows = plan.rows

    def move(term: Term) -> Term:
        return case(is_chosen, term, NULL)

    return [Moved(it, move, lambda: rows.has_any(~is_chosen)) for it in other.columns]


def columns_of(plan: Plan, proxy: Tabular, reindexes: bool = False, pads: bool = False) -> Any:
    """With `reindexes` the other may have more rows or another order, and with `pads` fewer."""
    other = proxy._plan()
    if other.index is plan.index:
        if is_same(plan, other):
            return other.columns
        if reindexes and plan.index.is_unique:
            if other.rows in plan.rows.lineage():
                return other.columns
            if pads and (columns := _of_subset(plan, other)):
                return columns
    real = proxy._real()
    index = plan.real_index()
    if not real.index.equals(index) or real.index.dtype != index.dtype:
        raise Refused("the indexes differ, and have to be aligned")
    if not reindexes and real.index.names != index.names:
        raise Refused("the indexes have other names")
    stored: list[Any] = plan_of_real(real).columns

    def make(source: Source) -> list[Column]:
        return [Held(it.name, it.dtype, source.row, it._find) for it in stored]

    return attached(plan, make, len(index))


def operand(plan: Plan, thing: Any, reindexes: bool = False, pads: bool = False) -> Any:
    """A column on the plan's rows, or else a scalar."""
    if type(thing) in (int, float, str, bool):
        return thing
    if (proxy := tabular(thing)) is not None:
        if proxy.ndim != 1:
            raise Refused("it is not compiled for a frame")
        return columns_of(plan, proxy, reindexes, pads)[0]
    if issubclass(type(thing), Positional) and (column := thing._on(plan)):
        return column
    thing = plain(thing) if _native.is_proxy(thing) or type(thing) is _native.Array else thing
    if type(thing) is np.ndarray and thing.ndim == 0:
        thing = thing[()]
    if pd.api.types.is_scalar(thing):
        return thing
    arrays = np.ndarray, list, range, pd.Index, pd.api.extensions.ExtensionArray
    if not isinstance(thing, arrays) or isinstance(thing, np.ma.MaskedArray | pd.MultiIndex):
        raise Refused(f"it is not compiled for a `{type(thing).__name__}`")
    array = pd.Series(plain(thing), copy=True)._values
    if type(thing) is np.ndarray and kind_of(thing.dtype) == "o" and thing.dtype.kind not in "UO":
        raise Refused(f"it is not compiled for the dtype {thing.dtype}")
    return attached(plan, lambda source: [held("array", array, source)], len(array))[0]


def as_column(value: Any) -> Column:
    return value if isinstance(value, Column) else constant(value)


def assigned(plan: Plan, thing: Any) -> Column:
    """What becomes a column of a frame."""
    if not plan.columns or (plan.rows.length == 0 and not pd.api.types.is_scalar(thing)):
        raise Refused("an empty frame takes the index of what is put in it")
    return as_column(operand(plan, thing, reindexes=True, pads=True))


def condition(plan: Plan, mask: Any) -> Term:
    """A mask for the rows. It is never null."""
    column = operand(plan, mask, reindexes=True)
    if not isinstance(column, Column) or column.kind != "b":
        raise Refused("it is compiled only for a mask of bools")
    return column.term.filled(False) if column.is_masked else column.term


def common_name(plan: Plan, thing: Any) -> Any:
    """That of what is made of a series and something else."""
    if tabular(thing) is None and not isinstance(thing, pd.Index):
        return plan.name
    return plan.name if thing.name == plan.name else None
