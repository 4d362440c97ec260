"""Questions about an array that need none of its values, and so evaluate nothing."""

from typing import Any

import numpy as np

from spelter._native import Array

from .registry import Function, implements


def stand_in(value: Any) -> Any:
    """A NumPy value of the same shape and dtype, which takes no memory."""
    if isinstance(value, Array):
        return np.broadcast_to(value.dtype.type(0), value.shape)
    if type(value) in (list, tuple):
        return type(value)(map(stand_in, value))
    return value


def answered_by_stand_ins(question: Function) -> Function:
    def ask(*args: Any, **kwargs: Any) -> Any:
        return question(*stand_in(args), **{name: stand_in(v) for name, v in kwargs.items()})

    return ask


for _question in (np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj, np.iterable):
    implements(_question)(answered_by_stand_ins(_question))


@implements(np.shape)
def shape(a: Any) -> tuple[int, ...]:
    return a.shape if isinstance(a, Array) else np.shape(stand_in(a))


@implements(np.ndim)
def ndim(a: Any) -> int:
    return len(shape(a))
