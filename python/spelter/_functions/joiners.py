"""`np.r_` and `np.c_`."""

import operator
from typing import Any

import numpy as np

from spelter import _native

from .registry import xp


def _is_plain(item: Any) -> bool:
    if type(item) is slice:
        return item.stop is not None and not np.iscomplexobj(item.step)
    return type(item) in (bool, int, float, list, np.ndarray, _native.Array) or isinstance(
        item, np.number
    )


def _spelt_out(item: Any) -> Any:
    if type(item) is slice:
        return xp.arange(item.start or 0, item.stop, 1 if item.step is None else item.step)
    return item if type(item) in (bool, int, float) else xp.asarray(item)


def join(joiner: Any, key: Any) -> Any:
    """`joiner[key]`. Directives, such as `"r"`, are left to NumPy."""
    items = key if type(key) is tuple else (key,)
    if not items or not all(map(_is_plain, items)) or not _native.is_fusing():
        return _native.call(operator.getitem, joiner, key)
    parts = [_spelt_out(item) for item in items]
    dtype = xp.result_type(*parts)
    parts = [xp.atleast_1d(xp.asarray(part, dtype)) for part in parts]
    if joiner is np.r_:
        return xp.concatenate(parts)
    return xp.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], -1)
