"""The class `Assoc`: its algebra, comparisons, reductions and selections."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from spelter._assoc import selectors
from spelter._assoc.forms import Forms
from spelter._assoc.items import is_scalar, items, rules, scalar
from spelter._native import Keyed

_Method = Callable[["Assoc", Any], "Assoc"]
_ABSENT: Any = object()


def _number(given: Any) -> Any:
    """`None` if it is not one."""
    given = scalar(given) if is_scalar(given) else None
    return given if isinstance(given, int | float) else None


def _arithmetic(name: Any, how: str | None, *, is_reflected: bool = False) -> _Method:
    def method(self: "Assoc", other: Any) -> "Assoc":
        if isinstance(other, Assoc) and how is not None:
            return self._of(self._handle.paired(how, other._handle, name))
        if (number := _number(other)) is None:
            return NotImplemented
        if name == "plus" and number == 0 and isinstance(number, int):
            return self  # `sum` starts so, also for strings
        return self._of(self._handle.combine(name, number, is_reflected))

    return method


def _logical(name: str, how: str) -> _Method:
    def method(self: "Assoc", other: Any) -> "Assoc":
        if not isinstance(other, Assoc):
            return NotImplemented
        return self._of(self._handle.logical().paired(how, other._handle.logical(), name))

    return method


def _comparison(name: str) -> Any:
    def method(self: "Assoc", other: Any) -> "Assoc":
        if isinstance(other, Assoc):
            return self._of(self._handle.paired("compare", other._handle, name))
        is_value = isinstance(other, str | bytes | np.generic) or hasattr(other, "isoformat")
        if not is_value and _number(other) is None:
            return NotImplemented
        return self._of(self._handle.filter_by(name, scalar(other)))

    return method


def _reduction(name: str, doc: str) -> Callable[..., Any]:
    def method(self: "Assoc", axis: int | None = None, *, key: Any = 0, **numpys: None) -> Any:
        for option, given in numpys.items():
            if option not in ("dtype", "out") or given is not None:
                raise TypeError(f"a reduction of an Assoc takes `axis` and `key`, not `{option}`")
        return self.reduce(name, axis, key=key)

    method.__doc__ = doc
    return method


def _power(base: Any, exponent: Any) -> Any:
    return base**exponent


def _handle_of(other: Any) -> Keyed:
    if not isinstance(other, Assoc):
        raise TypeError(f"expected an Assoc, not {type(other).__name__}")
    return other._handle


class Indexer:
    """Selects by keys alone, or by positions alone."""

    def __init__(self, owner: "Assoc", choose: Callable[..., tuple[Any, bool]]) -> None:
        self._owner, self._choose = owner, choose

    def __getitem__(self, index: Any) -> Any:
        return self._owner._selected(index, self._choose)


def _by_key(handle: Keyed, axis: int, given: Any) -> tuple[Any, bool]:
    return selectors.by_key(handle, axis, given, may_count=False)


def _by_either(handle: Keyed, axis: int, given: Any) -> tuple[Any, bool]:
    return selectors.by_key(handle, axis, given, may_count=True)


class Assoc(Forms):
    """D4M's associative array: a sparse matrix with keys for its rows and columns.

    Keys and values are strings, numbers or times, in lists, arrays or columns; a scalar stands for
    all. Numbers at one place are summed, and of strings the least is kept, unless `duplicates` is
    sum, prod, min, max, first, last, count, mean, error, or a function of two numbers. A zero, an
    empty string, a null and NaN are no entry, and a null or NaN key is an error. It never changes.

    >>> seen = Assoc(["ann", "ann", "bob"], ["Alien", "Brazil", "Alien"], 1)
    >>> seen @ seen.T
         ann  bob
    ann    2    1
    bob    1    1
    Assoc: 2 rows, 2 columns, 4 entries
    """

    __module__ = "spelter"
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None

    def __init__(
        self,
        rows: Any = (),
        cols: Any = _ABSENT,
        values: Any = 1,
        duplicates: Any = None,
        *,
        keep_zeros: bool = False,
        aggregate: Any = None,
    ) -> None:
        if cols is _ABSENT and isinstance(rows, Mapping):
            self._handle = self.from_dict(rows, keep_zeros=keep_zeros)._handle
            return
        if cols is _ABSENT and not (isinstance(rows, tuple) and not rows):
            raise TypeError("an Assoc takes rows, columns and values; see also `Assoc.from_table`")
        parts = [items(it) for it in (rows, () if cols is _ABSENT else cols, values)]
        how = rules(aggregate if duplicates is None else duplicates, keep_zeros)
        self._handle = Keyed.of_triples(parts, how)

    # Element by element

    __add__, __radd__ = _arithmetic("plus", "union"), _arithmetic("plus", None)
    __sub__ = _arithmetic("minus", "union_with_zeros")
    __rsub__ = _arithmetic("minus", None, is_reflected=True)
    __mul__, __rmul__ = _arithmetic("times", "intersection"), _arithmetic("times", None)
    __truediv__ = _arithmetic("divide", "intersection")
    __rtruediv__ = _arithmetic("divide", None, is_reflected=True)
    __pow__ = _arithmetic(_power, None)
    __and__, __or__ = _logical("times", "intersection"), _logical("max", "union")
    __xor__ = _logical("ne", "union_with_zeros")
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")

    def __neg__(self) -> "Assoc":
        return self * -1

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self.apply(np.absolute)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an Assoc is not one truth; use `a.equals(b)`, or `a.nnz` to see if it is empty"
        )

    def multiply(self, other: Any) -> "Assoc":
        return self * other

    def divide(self, other: Any) -> "Assoc":
        return self / other

    def union(self, other: "Assoc", op: Any = "plus") -> Self:
        """An entry wherever either has one: `op` of the two, or else the one as it is."""
        return self._of(self._handle.paired("union", _handle_of(other), _operator(op)))

    def intersection(self, other: "Assoc", op: Any = "times") -> Self:
        """`op` of the two entries, wherever both have one."""
        return self._of(self._handle.paired("intersection", _handle_of(other), _operator(op)))

    combine = union

    def minimum(self, other: "Assoc") -> Self:
        """The union, with the lesser where both have an entry."""
        return self.union(other, "min")

    def maximum(self, other: "Assoc") -> Self:
        return self.union(other, "max")

    def mask(self, mask: "Assoc", *, complement: bool = False) -> Self:
        """Its entries where `mask` has one, or with `complement` where that has none."""
        return self._of(self._handle.mask(_handle_of(mask), complement))

    def diag(self) -> Self:
        """The entries whose row and column have one key."""
        keys = self._handle.keys(0)
        return self._of(self._handle.mask(Keyed.of_triples([keys, keys, 1], (None, False)), False))

    def apply(self, function: Callable[[Any], Any]) -> Self:
        """`function(value)` for each entry. It is compiled as a kernel."""
        return self._of(self._handle.entrywise(function, False))

    def filter(self, test: Callable[[Any], Any]) -> Self:
        """The entries for which `test(value)` is true."""
        return self._of(self._handle.entrywise(test, True))

    def logical(self) -> Self:
        """A 1 for each entry that is not zero."""
        return self._of(self._handle.logical())

    def dropzeros(self) -> Self:
        """Undoes `keep_zeros`."""
        return self._of(self._handle.without_zeros())

    def equals(self, other: Any) -> bool:
        """Whether both have the same entries, with equal values."""
        return isinstance(other, Assoc) and self._handle.equals(other._handle)

    # Products

    def transpose(self) -> Self:
        return self._of(self._handle.transpose())

    T = property(transpose)

    def matmul(self, other: "Assoc", semiring: Any = "plus_times") -> Self:
        """The product over the keys that are a column of this and a row of the other.

        The semiring is a name such as `min_plus`, or a `spelter.sparse.Semiring`.
        """
        return self._of(self._handle.product(_handle_of(other), semiring))

    dot = mxm = matmul

    def __matmul__(self, other: Any) -> Self:
        return self.matmul(other) if isinstance(other, Assoc) else NotImplemented

    def sqin(self) -> Self:
        """`a.T @ a`"""
        return self.transpose() @ self

    def sqout(self) -> Self:
        """`a @ a.T`"""
        return self @ self.transpose()

    def catkeymul(self, other: "Assoc", delimiter: str = ";") -> Self:
        """A product whose values list the keys that made their terms, as `k1;k2;`."""
        return self._of(self._handle.listing_product(_handle_of(other), None, delimiter))

    def catvalmul(self, other: "Assoc", pair_delimiter: str = ",", delimiter: str = ";") -> Self:
        """A product whose values list the values that made their terms, as `a1,b1,;a2,b2,;`."""
        return self._of(self._handle.listing_product(_handle_of(other), pair_delimiter, delimiter))

    # Reductions

    def reduce(
        self, op: Any, axis: int | None = None, *, identity: Any = None, key: Any = 0
    ) -> Any:
        """One value for all the entries; along axis 0 a row, and along axis 1 a column.

        That row or column has the `key`. `op` is a name, or a function with its `identity`.
        """
        op = op if identity is None else (op, identity)
        if axis is None:
            return self._handle.reduce(op)
        if axis not in (0, 1, -1, -2):
            raise ValueError(f"`axis` is 0, for a result for each column, or 1, not {axis!r}")
        return self._of(self._handle.reduce_along(op, axis % 2, scalar(key)))

    sum = _reduction("plus", "As `reduce`. A string counts as 1.")
    prod = _reduction("times", "As `reduce`, over the entries that there are.")
    min = _reduction("min", "As `reduce`. Of no entries it is `None`.")
    max = _reduction("max", "As `reduce`. Of no entries it is `None`.")
    mean = _reduction("mean", "As `reduce`, over the entries that there are.")
    count = _reduction("count", "As `reduce`: the number of entries.")

    def nocol(self) -> Any:
        """A 1 for each row, in one column."""
        return self.count(1).logical()

    def norow(self) -> Any:
        return self.count(0).logical()

    # Selections

    startswith = staticmethod(selectors.startswith)
    contains = staticmethod(selectors.contains)

    def __getitem__(self, index: Any) -> Any:
        """`a[rows, cols]`: each is a key, a list, a range with both ends, or `startswith(...)`.

        Two single keys give a value, which is 0 or "" if there is no entry. Integers are positions
        where the keys are not numbers. `a[mask]` has the entries where another `Assoc` has one.
        """
        return self.mask(index) if isinstance(index, Assoc) else self._selected(index, _by_either)

    @property
    def loc(self) -> Indexer:
        """As `a[rows, cols]`, but integers are always keys."""
        return Indexer(self, _by_key)

    @property
    def iloc(self) -> Indexer:
        """As `a[rows, cols]`, by positions among `rows` and `cols`."""
        return Indexer(self, selectors.by_position)

    def _selected(self, index: Any, choose: Callable[..., tuple[Any, bool]]) -> Any:
        parts = index if isinstance(index, tuple) else (index, slice(None))
        if len(parts) != 2:
            raise IndexError(f"an Assoc has 2 axes, not {len(parts)}")
        if any(isinstance(it, Assoc) for it in parts):
            raise TypeError("to select by the keys of an Assoc, give its `rows` or its `cols`")
        (rows, is_one_row), (cols, is_one_col) = (
            choose(self._handle, axis, it) for axis, it in enumerate(parts)
        )
        chosen = self._handle.select(rows, cols)
        if not (is_one_row and is_one_col):
            return self._of(chosen)
        if (value := chosen.first_value()) is not None:
            return value
        return {"VARCHAR": "", "BLOB": b"", "DOUBLE": 0.0, "BIGINT": 0}.get(chosen.types()[2])

    def get(self, row: Any, col: Any, default: Any = None) -> Any:
        """The value at exactly these keys, or else `default`."""
        if not (is_scalar(row) and is_scalar(col)):
            raise TypeError("`get` takes one row key and one column key")
        value = self._handle.select(("keys", scalar(row)), ("keys", scalar(col))).first_value()
        return default if value is None else value

    def __contains__(self, place: Any) -> bool:
        if not isinstance(place, tuple) or len(place) != 2:
            raise TypeError("write `(row, col) in a`, or `key in a.rows`")
        return self.get(*place) is not None

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError('an Assoc never changes; use `a.union(Assoc(row, col, value), "last")`')


def _operator(op: Any) -> Any:
    return "second" if isinstance(op, str) and op == "last" else op
