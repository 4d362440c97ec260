"""An expression by itself: evaluated, printed, or used as an array."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from spelter._native import Array, Frame, Node, is_fusing, plain
from spelter._table import types
from spelter._table.errors import QueryError

if TYPE_CHECKING:
    from spelter._table.frames import Table


class Column:
    """The part of `Expr` that runs it. A method whose `self` is `Any` uses the other part too."""

    __slots__ = ("_node",)
    _node: Node

    def _as_frame(self, *, is_aligned: bool = True) -> Frame:
        return self._node.to_frame(is_aligned)

    def to_table(self) -> "Table":
        from spelter._table.frames import Table

        return Table(self._as_frame())

    def to_list(self) -> list[Any]:
        (items,) = self._as_frame().lists()
        return items

    def item(self) -> Any:
        """Evaluates an aggregate, or a column of one row."""
        return self.to_table().item()

    def to_array(self) -> Array:
        """A column of numbers as a lazy array. With nulls it is of floats, and they are NaN."""
        return arrays_module().as_array(self)

    def to_numpy(self) -> np.ndarray:
        """In a fused function it is lazy, as all arrays are."""
        return arrays_module().as_array(self) if is_fusing() else self._evaluated()

    def _evaluated(self: Any) -> np.ndarray:
        if types.is_tensor(self._type()):
            stacked = tensors_module().stacked(self._as_frame())
            return stacked if self._node.is_per_row() else stacked[0]
        dtype = self.dtype
        if dtype.kind in "mM":
            counts = self.cast(types.Int64).fill_null(np.iinfo(np.int64).min)
            return counts._evaluated().view(dtype)
        if dtype.kind == "O":
            return np.fromiter(self.to_list(), object).reshape(-1 if self.ndim else ())
        return np.asarray(plain(self._node.to_stored_array()))

    def __repr__(self) -> str:
        from spelter._table.frames import Table

        try:
            table = Table(self._node.to_frame(False))
        except QueryError:
            if self._node.home() is not None:
                raise
            return f"<{self._node.describe()}>"
        return repr(table if self._node.is_per_row() else table.item())

    def _scalar(self) -> Any:
        if self._node.is_per_row():
            raise TypeError(
                "a column is not one value; for conditions use &, | and ~ in place of `and`, `or` "
                "and `not`, `is_between` for a chain, and `when` in place of `if`"
            )
        return self.item()

    def __bool__(self) -> bool:
        return bool(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __int__(self) -> int:
        return int(self._scalar())

    def __format__(self, spec: str) -> str:
        return format(self._scalar(), spec) if spec else repr(self)

    # As an array

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of `to_numpy()`, if there are no nulls."""
        return types.numpy_dtype(self._type().partition("[")[0] if self._sides() else self._type())

    def _type(self) -> str:
        return self._node.to_frame(False).fields()[0][1]

    def _sides(self) -> tuple[int | None, ...]:
        """The shape of each value, if it is a vector or a matrix of a table's."""
        try:
            name = "" if self._node.home() is None else self._type()
        except QueryError:
            return ()
        sides = name.split("[")[:0:-1] if types.is_tensor(name) else ()
        return tuple(int(side[:-1]) if side[:-1] else None for side in sides)

    @property
    def ndim(self) -> int:
        return self._node.is_per_row() + len(self._sides())

    @property
    def shape(self) -> tuple[int, ...]:
        sides: Any = self._sides()
        if None in sides:
            return self._evaluated().shape
        if not self._node.is_per_row():
            return sides
        return self._length() if is_fusing() else self.__len__(), *sides

    def __len__(self) -> int:
        if not self._node.is_per_row() or self._node.home() is None:
            raise TypeError("only a column of a table has a length; in a query, use `.len()`")
        return self._node.to_frame(False).height()

    def _length(self) -> Any:
        from spelter._table.frames import Table

        home = self._node.home()
        return Table(home)._length() if home and self._node.is_lazy_as_array() else self.__len__()

    def __iter__(self) -> Iterator[Any]:
        self.__len__()
        return iter(self.to_list())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer) and self._node.is_per_row():
            found = self._as_frame().slice(int(index), 1).lists()[0]
            if not found:
                raise IndexError(f"the column has no row {index}")
            return found[0]
        return arrays_module().part_of(self, index)

    def __matmul__(self, other: Any) -> Any:
        return (
            tensors_module().product(self, other)
            if self._multiplies_rows()
            else np.matmul(self, other)
        )

    def __rmatmul__(self, other: Any) -> Any:
        return (
            tensors_module().product(other, self)
            if self._multiplies_rows()
            else np.matmul(other, self)
        )

    def _multiplies_rows(self) -> bool:
        """Whether `@` is of each row's value, as against that of a whole column of numbers."""
        return self._node.home() is None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a column has to be evaluated to be a NumPy array")
        return np.asarray(self._evaluated(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and self._multiplies_rows():
            return tensors_module().product(*args, **keywords)
        return arrays_module().call_ufunc(ufunc, method, args, keywords)

    def __array_function__(self, function: Any, kinds: Any, args: Any, keywords: Any) -> Any:
        return arrays_module().call_function(function, args, keywords)

    def __getattr__(self, name: str) -> Any:
        """What only arrays have, such as `reshape`, is of the column as an array."""
        if not name.startswith("_") and hasattr(Array, name) and self._node.home() is not None:
            return getattr(arrays_module().as_array(self), name)
        raise AttributeError(f"'Expr' object has no attribute {name!r}", name=name, obj=self)


# These two import `Expr`, so they wait until they are needed.


def arrays_module() -> Any:
    from spelter._table import arrays

    return arrays


def tensors_module() -> Any:
    from spelter._table import tensors

    return tensors
