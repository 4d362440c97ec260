"""`QueryArray`: a lazy array over a query's rows, which have not been counted.

A call that does not depend on their number is traced, and its result is kept if it works row by row
or sums over the rows. Any other counts them, and the array is a plain lazy one from then on.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from spelter import _native
from spelter._native import Array, Open, QueryRows
from spelter._table.blindness import BLIND, COUNTING, RESHAPING, SHAPED, WRITERS
from spelter._table.lengths import Length, Offered, length_of
from spelter._table.nesting import leaves, mapped
from spelter._table.subscripts import is_basic, keeps_rows

Function = Callable[..., Any]

# An operand's elements become the query's parameters.
_MAX_OPERAND = 8192
# Each slice of the rows is a query, so a loop over batches soon does better to keep them.
_MAX_SLICES = 2


def wrapped(value: Any) -> Any:
    return QueryArray(value) if type(value) is Open else value


def counted(thing: Any, *, keeps: bool = True, writes: bool = False) -> Any:
    """The same with plain lazy arrays and real numbers. With `keeps`, they will be evaluated."""

    def array(leaf: Any) -> Any:
        return leaf._counted(keeps, writes) if type(leaf) is QueryArray else leaf

    return _numbers(mapped(thing, array))


def _numbers(thing: Any) -> Any:
    return mapped(thing, lambda it: it._real() if type(it) is Length else it)


def _is_small(array: Any) -> bool:
    return array.dtype.kind in "biuf" and array.size <= _MAX_OPERAND


def traced(function: Function, args: Any, keywords: dict[str, Any]) -> Any:
    """The result of a blind call, or `None` if the rows need counting. A length is an extent."""
    given, operands, rows = [], [], []
    for leaf in leaves((args, keywords)):
        value = leaf._state() if type(leaf) is QueryArray else leaf
        if type(value) in (Open, Length):
            rows.append(value.rows)
        if type(value) in (Open, Array, np.ndarray):
            if type(value) is not Open and not _is_small(value):
                return None
            given.append(leaf)
            operands.append(value)
        elif type(value) is Length and not value.is_count():
            return None
    if not rows or any(other != rows[0] for other in rows):
        return None
    nesting = None

    def call(*arrays: Array) -> list[Any]:
        nonlocal nesting
        nesting = _call_with(function, (args, keywords), arrays, Open.EXTENT)
        results, nesting = leaves(nesting), mapped(nesting, lambda _: 0)
        return results

    results = Open.traced(rows[0], call, operands)
    if results is None:
        return None
    arrays = [wrapped(value) for value, _ in results]
    for array, (_, base) in zip(arrays, results, strict=True):
        if base is not None and type(array) is QueryArray and type(given[base]) is QueryArray:
            if len(given) > 1 or len(arrays) > 1:
                return None
            array._view_of(given[base], _again(function, (args, keywords), rows[0]))
    remaining = iter(arrays)
    return mapped(nesting, lambda _: next(remaining))


def _quickly(function: Function, *operands: Any) -> Any:
    """As `traced`, for an operator, if its operands are plainly fit for that. Most are."""
    values = [it._state() if type(it) is QueryArray else it for it in operands]
    rows = [it.rows for it in values if type(it) is Open]
    arrays = [it for it in values if type(it) not in (int, float)]
    is_fit = (type(it) is Open or (type(it) is Array and _is_small(it)) for it in arrays)
    if not rows or not all(is_fit) or (len(rows) > 1 and rows[0] != rows[1]):
        return None

    def call(*arrays: Array) -> list[Array]:
        remaining = iter(arrays)
        return [function(*[it if type(it) in (int, float) else next(remaining) for it in values])]

    results = Open.traced(rows[0], call, arrays)
    return results and wrapped(results[0][0])


def _call_with(function: Function, arguments: Any, arrays: Any, extent: int) -> Any:
    remaining = iter(arrays)

    def given(leaf: Any) -> Any:
        if type(leaf) in (QueryArray, Array, np.ndarray) or leaf is _BASE:
            return next(remaining)
        return extent if type(leaf) is Length or leaf is _EXTENT else leaf

    args, keywords = mapped(arguments, given)
    return function(*args, **keywords)


_BASE, _EXTENT = object(), object()


def _again(function: Function, arguments: Any, rows: QueryRows) -> Function:
    """The same call on another array in place of its one."""
    marks = {QueryArray: _BASE, Length: _EXTENT}
    arguments = mapped(arguments, lambda it: marks.get(type(it), it))

    def call(base: Any) -> Any:
        extent = Open.EXTENT if Open.EXTENT in base.shape else rows.count(False)
        return _call_with(function, arguments, [base], extent)

    return call


def apply(function: Function, name: str | None, args: Any, keywords: dict[str, Any]) -> Any:
    """Makes a call that may be given query arrays and lengths. With no name, it is blind."""
    writes = name in WRITERS or keywords.get("out") is not None
    if name == "nan_to_num":
        writes = (args[1] if len(args) > 1 else keywords.get("copy", True)) is not True
    extents = () if name not in SHAPED else range(1, len(args)) if name in RESHAPING else (0,)
    args = [arg if at in extents else _numbers(arg) for at, arg in enumerate(args)]
    keywords = {
        key: it if extents and key == "shape" else _numbers(it) for key, it in keywords.items()
    }
    if not writes and (name is None or name in BLIND or name in SHAPED):
        result = traced(function, args, keywords)
        if result is not None:
            return result
    args, keywords = counted((args, keywords), keeps=name not in COUNTING, writes=writes)
    return function(*args, **keywords)


@_native.offer_calls_on
class QueryArray(Offered):
    """A lazy array whose rows are those of a query. It behaves as a `spelter.Array` does."""

    __module__ = "spelter"
    __slots__ = ("_base", "_make", "_narrowed", "_seen", "_slices", "_value")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Open) -> None:
        self._value: Any = value
        """An `Open`, until it has been counted."""
        self._base: QueryArray | None = None
        self._narrowed: QueryRows | None = None
        self._slices = 0
        self._enlist()

    def _view_of(self, base: "QueryArray", make: Function, rows: QueryRows | None = None) -> None:
        """It is `make(base)`, whatever is written to either. It may have only some of the rows."""
        self._base, self._make, self._narrowed, self._seen = base, make, rows, base._state()

    def _state(self) -> Any:
        base = None if self._base is None else self._base._state()
        if base is not None and base is not self._seen:
            if type(base) is not Open:
                self._value = self._make(base)
            elif self._narrowed is not None:
                self._value = base.on(self._narrowed)
            elif again := Open.traced(base.rows, lambda it: [self._make(it)], [base]):
                self._value = again[0][0]
            else:
                return self._counted(False, True)
            self._seen = base
        return self._value

    def _counted(self, keeps: bool, writes: bool = False) -> Any:
        """It as a plain lazy array. A slice of the rows is a copy, unless it is to be written."""
        if self._base is not None and (writes or self._narrowed is None):
            self._base._counted(keeps, writes)
        if type(value := self._state()) is Open:
            self._value = value.counted(value.rows.count(keeps))
        return self._value

    def _real(self) -> Any:
        return self._counted(True)

    def _written(self, write: Function, *operands: Any) -> bool:
        """Traces `write(self, *operands)`, unless the rows have to be counted for that."""
        owner, makes = self, []
        while owner._base is not None and owner._narrowed is None:
            makes.append(owner._make)
            owner = owner._base
        if owner._base is not None or type(owner._state()) is not Open:
            return False

        def updated(whole: Array, *operands: Any) -> Array:
            part = whole
            for make in reversed(makes):
                part = make(part)
            write(part, *operands)
            return whole.copy("K")

        result = traced(updated, (owner, *operands), {})
        if result is not None:
            owner._value = result._value
        return result is not None

    def __getitem__(self, key: Any) -> Any:
        items = tuple(_arrays().index(it) for it in (key if type(key) is tuple else (key,)))
        result = self._part(items) if type(self._state()) is Open else None
        if result is None:
            array, items = counted((self, items))
            return array[items]
        return result

    def _part(self, key: tuple[Any, ...]) -> Any:
        value, everything = self._state(), slice(None)
        if keeps_rows(key, value.shape):
            return traced(operator.getitem, (self, key), {})
        first, *rest = key
        if value.shape[0] is None and all(map(is_basic, rest)) and len(rest) < len(value.shape):
            rows = self._sliced(first) if type(first) is slice else self._selected(first)
            return rows[everything, *rest] if rows is not None and rest else rows
        return None

    def _sliced(self, part: slice) -> "QueryArray | None":
        self._slices += 1
        start, stop = part.start or 0, part.stop
        if not is_basic(part) or part.step not in (None, 1) or self._slices > _MAX_SLICES:
            return None
        if not 0 <= start < 2**62 or not (stop is None or 0 <= stop < 2**62):
            return None
        rows = self._state().rows.sliced(start, None if stop is None else max(stop - start, 0))
        result = QueryArray(self._state().on(rows))
        result._view_of(self, operator.itemgetter(part), rows)
        return result

    def _selected(self, mask: Any) -> "QueryArray | None":
        mask = mask._state() if type(mask) is QueryArray else None
        is_mask = type(mask) is Open and mask.dtype == bool and len(mask.shape) == 1
        rows = self._state().rows.filtered(mask) if is_mask else None
        return None if rows is None else QueryArray(self._state().on(rows))

    def __setitem__(self, key: Any, value: Any) -> None:
        items = tuple(_arrays().index(it) for it in (key if type(key) is tuple else (key,)))
        state, value = self._state(), _arrays().as_array(value)
        if type(value) is Length:
            value = value._real()
        if type(state) is Open:
            if keeps_rows(items, state.shape):
                is_done = self._written(operator.setitem, items, value)
            else:
                is_mask = (
                    len(items) == 1 and type(items[0]) is QueryArray and items[0].dtype == bool
                )
                is_done = is_mask and self._written(operator.setitem, items[0], value)
            if is_done:
                return
        self._counted(False, True)[counted(items)] = counted(value)

    def _update(self, function: Function, other: Any) -> "QueryArray":
        other = other.beside(self) if type(other) is Length else _arrays().as_array(other)
        if not self._written(function, other):
            function(self._counted(False, True), counted(other))
        return self

    @property
    def dtype(self) -> Any:
        return self._state().dtype

    @property
    def ndim(self) -> int:
        value = self._state()
        return len(value.shape) if type(value) is Open else int(value.ndim)

    @property
    def shape(self) -> tuple[Any, ...]:
        value = self._state()
        return tuple(length_of(value.rows) if it is None else it for it in value.shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._counted(False, True).shape = shape

    @property
    def size(self) -> Any:
        size = 1
        for extent in self.shape:
            size = extent if type(size) is int and size == 1 else size * extent
        return size

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def T(self) -> Any:
        return apply(operator.attrgetter("T"), None, (self,), {})

    @property
    def mT(self) -> Any:
        return apply(operator.attrgetter("mT"), None, (self,), {})

    def _length(self) -> Any:
        value = self._state()
        return length_of(value.rows) if value.shape[0] is None else value.shape[0]

    def __len__(self) -> int:
        return int(self._length())

    def __iter__(self) -> Iterator[Any]:
        value = self._state()
        if type(value) is Open and value.shape[0] is not None:
            return (self[at] for at in range(len(self)))
        return iter(self._real())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if not callable(getattr(np.ndarray, name)):
            return getattr(self._counted(True, name in ("flat", "flags", "real")), name)

        def method(array: Any, /, *args: Any, **keywords: Any) -> Any:
            return getattr(array, name)(*args, **keywords)

        return lambda *args, **keywords: _arrays().on_arrays(method, name, (self, *args), keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._real().__array__(dtype, copy=copy))

    def __arrow_array__(self, type: Any = None) -> Any:
        """`pyarrow.array` would otherwise take its lazy elements one by one."""
        import pyarrow

        return pyarrow.array(np.asarray(self), type)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        return _arrays().call_ufunc(ufunc, method, args, keywords)

    def __array_function__(self, function: Any, kinds: Any, args: Any, keywords: Any) -> Any:
        return _arrays().call_function(function, args, keywords)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """As an `Array` does, it passes for NumPy's with all but our own code in a fused call."""
        is_ours = str(sys._getframe(1).f_globals.get("__name__")).startswith("spelter.")
        return np.ndarray if _native.is_fusing() and not is_ours else Array


def _arrays() -> Any:
    from spelter._table import arrays

    return arrays


def _binary(function: Function, is_reflected: bool) -> Function:
    def method(self: QueryArray, other: Any) -> Any:
        operands = (other, self) if is_reflected else (self, other)
        result = _quickly(function, *operands)
        return _arrays().operate(function, *operands) if result is None else result

    return method


def _unary(function: Function) -> Function:
    def method(self: QueryArray) -> Any:
        result = _quickly(function, self)
        return function(self._real()) if result is None else result

    return method


def _in_place(function: Function) -> Function:
    return lambda self, other: self._update(function, other)


def _forwarded(name: str) -> Function:
    return lambda self, *args, **keywords: getattr(self._real(), name)(*args, **keywords)


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(QueryArray, f"__{_name}__", _binary(getattr(operator, f"__{_name}__"), False))
    setattr(QueryArray, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), True))
    setattr(QueryArray, f"__i{_name}__", _in_place(getattr(operator, f"__i{_name}__")))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(QueryArray, f"__{_name}__", _binary(getattr(operator, _name), False))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(QueryArray, f"__{_name}__", _unary(getattr(operator, _name)))
for _name in """
    bool int float complex repr str format contains divmod rdivmod reduce_ex dlpack dlpack_device
    array_namespace
    """.split():  # noqa: SIM905
    setattr(QueryArray, f"__{_name}__", _forwarded(f"__{_name}__"))
