"""What a fused function sees for `np.r_` and `np.c_`."""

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


class Joiner:
    """Joins arrays, numbers and ranges lazily. Directives, such as `"r"`, are left to NumPy."""

    def __init__(self, real: Any, makes_columns: bool) -> None:
        self._real, self._makes_columns = real, makes_columns

    def __getitem__(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if not items or not all(map(_is_plain, items)) or not _native.is_fusing():
            return _native.call(operator.getitem, self._real, key)
        parts = [_spelt_out(item) for item in items]
        dtype = xp.result_type(*parts)
        parts = [xp.atleast_1d(xp.asarray(part, dtype)) for part in parts]
        if not self._makes_columns:
            return xp.concatenate(parts)
        return xp.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], -1)


r_, c_ = Joiner(np.r_, makes_columns=False), Joiner(np.c_, makes_columns=True)
