"""A column is a pandas dtype and a term that holds its values as pandas does.

| Kind | Dtypes | A missing value is |
|---|---|---|
| `b`, `i` | NumPy's bools and integers | |
| `f` | `float32`, `float64` | NaN |
| `b`, `i`, `f`, masked | `boolean`, `Int64`, `Float64` and the like | Null |
| `M`, `m`, `p` | Times, durations and periods, as counts | The least `int64` |
| `c` | Categoricals, as codes | -1 |
| `s`, `d` | Strings, and objects that are strings or dates | Null |
| `o` | All else. It is carried by the numbers of its rows, and cannot be looked into | |

So no pass is made to find missing values, and they match as keys. What depends on the data, as a
dtype may, is worked out only when something asks.
"""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from pandas.core.dtypes.dtypes import BaseMaskedDtype

from spelter._fuse.proxies import Refused
from spelter._pandas.rows import Rows
from spelter._pandas.terms import FALSE, NULL, Term, case, literal, traced
from spelter._table import types

T = TypeVar("T")

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
FLOAT64, OBJECT = np.dtype(np.float64), np.dtype(object)
NAT = -(2**63)
_SENTINELS = {"f": float("nan"), "M": NAT, "m": NAT, "p": NAT, "c": -1}
_KINDS = {
    pd.StringDtype: "s",
    pd.CategoricalDtype: "c",
    pd.DatetimeTZDtype: "M",
    pd.PeriodDtype: "p",
}


class once(Generic[T]):
    """As `functools.cached_property`, with no lock for a query to hold."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self.make, self.name = make, make.__name__

    def __get__(self, owner: Any, kind: Any = None) -> T:
        value = owner.__dict__[self.name] = self.make(owner)
        return value


def kind_of(dtype: Any) -> str:
    if isinstance(dtype, BaseMaskedDtype):
        dtype = dtype.numpy_dtype
    if not isinstance(dtype, np.dtype):
        return _KINDS.get(type(dtype), "o")
    is_held = dtype.kind in "biufmM" and dtype.isnative and dtype.char not in "eg"
    return dtype.kind.replace("u", "i") if is_held else "o"


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """That of the numbers that hold its values."""
    if isinstance(dtype, BaseMaskedDtype):
        return dtype.numpy_dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return np.min_scalar_type(-len(dtype.categories) - 2)
    return dtype if kind_of(dtype) in "bif" else INT64


def masked_dtype(dtype: np.dtype[Any]) -> Any:
    return BaseMaskedDtype.from_numpy_dtype(dtype)


def sql_type(dtype: Any, kind: str) -> str:
    return {"s": types.String, "d": types.Date}.get(kind) or types.name_of(numpy_dtype(dtype))


class Column:
    dtype: Any
    kind: str
    term: Term
    is_whole: bool
    """Whether it is certain that nothing is missing."""
    origin: "tuple[Any, Term] | None" = None
    """If it is of objects or opaque: their array, and each row's place in it or null."""
    reach: float = math.inf
    """No integer of it, or count of time, is further than this from zero."""

    def __init__(self, dtype: Any, term: Term, kind: str = "", is_whole: bool = False) -> None:
        self.dtype, self.term, self.kind = dtype, term, kind or kind_of(dtype)
        self.is_whole = is_whole or (self.kind in "bi" and isinstance(dtype, np.dtype))

    @property
    def is_masked(self) -> bool:
        return isinstance(self.dtype, BaseMaskedDtype)

    @property
    def has_na(self) -> bool:
        """Whether a missing value is `pd.NA`, which comparisons pass on."""
        return getattr(self.dtype, "na_value", None) is pd.NA

    @property
    def uses_null(self) -> bool:
        return self.kind in "sd" or self.is_masked

    @property
    def can_be_missing(self) -> bool:
        return self.kind not in "bi" or self.is_masked

    @property
    def numbers(self) -> tuple[Term, np.dtype[Any]]:
        return self.expect("bif").term, numpy_dtype(self.dtype)

    @property
    def depth(self) -> int:
        """Of its term, if that has been made."""
        return self.__dict__["term"].depth if "term" in self.__dict__ else 0

    def expect(self, kinds: str) -> "Column":
        if self.kind not in kinds:
            raise Refused(f"it is not compiled for the dtype {self.dtype}")
        return self

    def expect_finite(self, rows: Rows) -> None:
        if self.kind == "f" and rows.has_any(self.term.call("is_infinite")):
            raise Refused("it is not compiled for infinities")

    def like(self, term: Term, is_whole: bool = False) -> "Column":
        return Column(self.dtype, term, self.kind, is_whole)

    def missing(self) -> Term:
        if self.uses_null:
            return self.term.is_null()
        if self.kind == "f":
            return self.term.call("is_nan")
        return FALSE if self.kind in "bi" else self.term.eq(_SENTINELS[self.expect("Mmpc").kind])

    def present(self) -> Term:
        return self.term > NAT if self.kind in "Mmp" else ~self.missing()

    def nullable(self) -> Term:
        """Its term, with nulls for missing values."""
        if self.uses_null or self.kind in "bi":
            return self.term
        return case(self.missing(), NULL, self.term)

    def blank(self) -> Term:
        """A missing value of its dtype."""
        value = None if self.uses_null else _SENTINELS[self.kind]
        return literal(value).cast(sql_type(self.dtype, self.kind))

    def has_missing(self, rows: Rows) -> bool:
        return not self.is_whole and rows.has_any(self.missing())

    def as_type(self, dtype: np.dtype[Any]) -> Term:
        """Its numbers as NumPy would convert them."""
        term, own = self.numbers
        if own == dtype:
            return term
        if np.can_cast(own, dtype) or (dtype.kind == "f" and own.kind != "f"):
            return term.cast(types.name_of(dtype))
        return traced(lambda array: array.astype(dtype), (term, own), key=dtype)[0][0]


def of_nullable(dtype: Any, term: Term, kind: str = "") -> Column:
    """Nulls become missing values, unless the dtype has none. Then there must be none."""
    column = Column(dtype, term, kind)
    if column.kind == "f" and numpy_dtype(dtype) == np.float32:
        # SQL's cast would refuse what overflows.
        term = Column(FLOAT64, term.cast(types.Float64)).as_type(numpy_dtype(dtype))
    column.term = term.cast(sql_type(dtype, column.kind))
    if column.kind == "f" and column.is_masked:
        column.term = case(column.term.call("is_nan"), NULL, column.term)
    elif column.can_be_missing and not column.uses_null:
        column.term = column.term.filled(column.blank())
    return column


def of_numbers(term: Term, dtype: np.dtype[Any], is_masked: bool) -> Column:
    return of_nullable(masked_dtype(dtype), term) if is_masked else Column(dtype, term)


def truth(term: Term, has_na: bool = False) -> Column:
    return Column(pd.BooleanDtype() if has_na else BOOL, term, "b")


def with_gaps(dtype: Any, term: Term, has_gaps: Callable[[], bool], kind: str = "") -> Column:
    """As `of_nullable`, but with any null NumPy's integers become floats, and its bools objects."""
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biu":
        return of_nullable(dtype, term, kind)

    def make() -> Column:
        if not has_gaps():
            return of_nullable(dtype, term)
        return _as_objects(term) if dtype.kind == "b" else of_nullable(FLOAT64, term)

    return Later(make)


class Opaque(Column):
    """The items of an array at some places."""

    is_whole = False

    def __init__(self, array: Any, places: Term) -> None:
        self.dtype, self.kind, self.origin = array.dtype, "o", (array, places)

    @property
    def term(self) -> Term:  # type: ignore[override]
        raise Refused(f"it is not compiled for the dtype {self.dtype}")


def _as_objects(truths: Term) -> Column:
    """Bools that may be null, as objects."""
    return Opaque(np.array([False, True], object), truths.cast(types.Int64))


def _delegated(name: str) -> Any:
    def read(self: "Later") -> Any:
        return getattr(self.column, name)

    read.__name__ = name
    return once(read)


class Later(Column):
    """A column that is made when anything is asked of it."""

    def __init__(self, make: Callable[[], Column]) -> None:
        self._make = make

    @once
    def column(self) -> Column:
        return self._make()

    dtype, kind, term, is_whole, origin = map(
        _delegated, ("dtype", "kind", "term", "is_whole", "origin")
    )


class Moved(Column):
    """A column on other rows. `move` takes a term there, and gives null in any gap."""

    def __init__(
        self, inner: Column, move: Callable[[Term], Term], has_gaps: Callable[[], bool] | None
    ) -> None:
        self.inner, self.move, self.has_gaps = inner, move, has_gaps

    @once
    def _padded(self) -> Column | None:
        """What it becomes, if gaps change its dtype."""
        dtype = self.inner.dtype
        if self.has_gaps and isinstance(dtype, np.dtype) and dtype.kind in "biu":
            return with_gaps(dtype, self.move(self.inner.term), self.has_gaps)
        return None

    @once
    def dtype(self) -> Any:  # type: ignore[override]
        return (self._padded or self.inner).dtype

    @once
    def kind(self) -> str:  # type: ignore[override]
        return (self._padded or self.inner).kind

    @once
    def term(self) -> Term:  # type: ignore[override]
        if self._padded:
            return self._padded.term
        moved = self.move(self.inner.term)
        return moved.filled(self.blank()) if self.has_gaps and not self.uses_null else moved

    @once
    def is_whole(self) -> bool:  # type: ignore[override]
        return not self.can_be_missing or (not self.has_gaps and self.inner.is_whole)

    @once
    def reach(self) -> float:  # type: ignore[override]
        return self.inner.reach

    @once
    def origin(self) -> tuple[Any, Term] | None:  # type: ignore[override]
        if self._padded:
            return self._padded.origin
        origin = self.inner.origin
        return origin and (origin[0], self.move(origin[1]))
