"""Which memory pandas would share, and who else can see it.

Copy-on-write protects lazy work from pandas's own writes, but does not know of arrays. A view such
as `.values` has to show a write to its frame, and lazy work must not see a write through an array.
"""

import sys
import weakref
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs.internals import BlockPlacement
from pandas.core.internals.blocks import maybe_coerce_values, new_block

from spelter import _native
from spelter._fuse import reach
from spelter._fuse.proxies import Session
from spelter._pandas.columns import Column, once


class Memory:
    """What has been evaluated of a frame, and of all that pandas would make of it with no copy."""

    index: tuple[Any, pd.Index] | None = None
    """The labels that were last evaluated, and the result."""
    _objects: "weakref.WeakKeyDictionary[Column, Any] | None" = None

    def __init__(self, is_copy: bool = False) -> None:
        """A copy must not give out the memory of the columns that it has borrowed."""
        self.is_copy = is_copy

    @once
    def blocks(self) -> "weakref.WeakKeyDictionary[Column, Any]":
        return weakref.WeakKeyDictionary()

    def shallow(self) -> "Memory":
        """That of a new frame."""
        other = Memory(self.is_copy)
        other.__dict__["blocks"], other._objects = self.blocks, weakref.WeakKeyDictionary()
        return other

    def own(self, column: Column, block: Any) -> Any:
        """A write to Arrow's strings changes their holder, and each frame has its own."""
        if self._objects is None or not block.is_extension:
            return block
        return self._objects.setdefault(column, block.copy(deep=False))

    def keep(self, column: Column, array: Any) -> Any:
        place = BlockPlacement(slice(0, len(array)))
        self.blocks[column] = block = new_block(maybe_coerce_values(array), place, ndim=1)
        return block


def _numbers(values: Any) -> np.ndarray | None:
    """The NumPy array that holds a block's values, if one does."""
    array = getattr(values, "_data", None) if isinstance(values, _MASKED) else values
    array = getattr(array, "_ndarray", array)
    return array if type(array) is np.ndarray else None


_MASKED = pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray


def _root(array: np.ndarray) -> np.ndarray:
    return array.base if isinstance(array.base, np.ndarray) else array


def _holders(block: Any, root: np.ndarray) -> int:
    """How many references the blocks that share its memory make to the array that owns that."""
    holders = set()
    block.refs.has_reference()  # it forgets the blocks that are gone, which may be hundreds
    for reference in block.refs.referenced_blocks:
        other = reference()
        values = getattr(other, "_data" if isinstance(other, pd.Index) else "values", None)
        array = _numbers(values)
        if array is root:
            holders.add(id(other if values is root else values))
        elif array is not None and array.base is root:
            holders.add(id(array))
    return len(holders)


def is_exposed(block: Any) -> bool:
    """Whether an array outside pandas may share its memory. In doubt, it does."""
    if (root := _numbers(block.values)) is None:
        return False
    root = _root(root)
    holders = _holders(block, root)
    return sys.getrefcount(root) > holders + 2


def _may_be_named(block: Any) -> bool:
    """A series that was made with no copy holds the very array that it was given."""
    return is_exposed(block) or (block.ndim == 1 and sys.getrefcount(block.values) > 2)


def is_viewed(block: Any, session: Session) -> bool:
    is_extension = type(block.values) is not np.ndarray
    return (is_extension and "extension arrays" in session.notes) or is_exposed(block)


def note_writable(array: Any) -> None:
    """The call may write through this array from now on, whenever its flag allows."""
    if (session := _native.session()) is not None:
        session.notes.setdefault("writable", []).append(weakref.ref(array))


def note_shared(real: Any) -> None:
    """The call may write to this frame or series through an array."""
    for block in real._mgr.blocks:
        if (array := _numbers(block.values)) is not None:
            note_writable(_root(array))


def may_be_written(blocks: Any) -> bool:
    """Whether the call can write to these behind the back of pandas."""
    if _native.may_be_written([block.values for block in blocks]):
        return True
    if (session := _native.session()) is None:
        return False
    notes = session.notes
    if "reached" not in notes and any(map(_may_be_named, blocks)):
        notes["reached"] = True
        for array in reach.writable_arrays():
            note_writable(array)
    if "writable" not in notes:
        return False
    arrays = [it for it in (ref() for ref in notes["writable"]) if it is not None]
    roots = {id(_root(it)) for it in arrays if it.flags.writeable}
    own = (_numbers(block.values) for block in blocks)
    return any(it is not None and id(_root(it)) in roots for it in own)


def view_of(block: Any, array: np.ndarray) -> Any:
    """An array of a block's values that cannot be written to. It is lazy if it is of numbers."""
    view, session = array.view(), _native.session()
    view.flags.writeable = False
    if session is None:
        return view
    # Until the call has settled, the block has pandas copy what it changes.
    guards, key = session.guards, id(view)
    guards[key] = weakref.ref(view, lambda _: guards.pop(key, None)), block.copy(deep=False)
    return _native.view_of(view)
