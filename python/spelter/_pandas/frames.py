"""Gives the lazy frame and series all of pandas's methods: compiled, or else handed over."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter import _native
from spelter._fuse.proxies import Refused
from spelter._pandas import (  # noqa: F401 (each adds its methods)
    expressions,
    functions,
    group_by,
    indexes,
    repeats,
    selection,
    strings,
)
from spelter._pandas.labels import Labels
from spelter._pandas.lazy import (
    BOTH,
    Frame,
    Lazy,
    Method,
    Series,
    Tabular,
    call_or_hand_over,
    method,
    reads,
    require,
)
from spelter._pandas.plans import Plan

_READS = """__iter__ __contains__ __bool__ __float__ __int__ __array__ __sizeof__ __deepcopy__ item
    items iterrows itertuples tolist to_list to_dict to_string to_html _repr_html_ keys equals"""
# Given `inplace=True`, these return the object, and the others nothing.
_RETURN_THEMSELVES = ("fillna", "replace", "where", "mask", "clip", "ffill", "bfill")
_RETURN_NOTHING = (
    *("dropna", "drop", "rename", "sort_values", "sort_index", "reset_index", "set_index"),
    *("drop_duplicates", "query", "rename_axis"),
)
_UNTOUCHED = {*dir(Tabular), "__dict__", "__class_getitem__", "__setstate__"} - {
    *("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__sizeof__")
}

method(_READS, *BOTH, takes_proxy=True)(reads)
method("query", Frame)(expressions.query)
method("eval", Frame)(expressions.evaluate)


def _from_twin(name: str, compiled: Callable[[Plan], Any]) -> property:
    """It costs nothing to read of a real object."""

    def read(own: Tabular) -> Any:
        return compiled(own._plan()) if own._twin is None else getattr(own._twin, name)

    return property(read)


def _columns(own: Tabular) -> pd.Index:
    if own._twin is not None:
        return own._twin.columns
    # It may be given a name, which is then this frame's alone.
    plan = own._plan()
    labels = Labels.of(plan.header.index)
    own._set(plan.frame(plan.columns, labels), None)
    return labels.index


def _index(own: Tabular) -> Any:
    return functions.Index(own) if own._twin is None else own._twin.index


def _has_column(own: Tabular, name: str) -> bool:
    return name in (own._plan().header if own._twin is None else own._twin.columns)


def _getattr(own: Tabular, name: str) -> Any:
    if name in own._properties:
        return own._attribute(name)
    if not hasattr(own.__class__, name):
        is_own = own._twin is not None and name in vars(own._twin)
        if own.ndim == 2 and not is_own and _has_column(own, name):
            return own[name]  # type: ignore[index]
        if is_own or (own.ndim == 1 and not name.startswith("_")):
            return getattr(own._real(), name)
        if name not in ("_mgr", "_attrs", "_flags", "_name"):
            raise AttributeError(f"'{own.__class__.__name__}' object has no attribute '{name}'")
    if name.startswith("_") or name in ("attrs", "flags", "axes"):
        return getattr(own._real(), name)
    return own._attribute(name)


def _setattr(own: Tabular, name: str, value: Any) -> None:
    def compiled(own: Tabular, name: str, value: Any) -> None:
        if own.ndim == 2 and not hasattr(pd.DataFrame, name) and _has_column(own, name):
            own[name] = value  # type: ignore[index]
        elif own._twin is not None or name not in ("name", "columns"):
            raise Refused
        elif name == "columns":
            own._become(indexes.relabelled(own._plan(), value))
        else:
            own._become(indexes.rename(own._plan(), value))

    call_or_hand_over(name, compiled, setattr, (own, name, value), {})


def _pipe(own: Tabular, func: Any, /, *args: Any, **keywords: Any) -> Any:
    if type(func) is not tuple:
        return _native.CALLEE[func](own.copy(deep=False), *args, **keywords)
    return _native.CALLEE[func[0]](*args, **{func[1]: own.copy(deep=False)}, **keywords)


def _assign(own: Tabular, /, **columns: Any) -> Any:
    result = own.copy(deep=False)
    for label, value in columns.items():
        result[label] = selection.applied_to(result, value)
    return result


def _in_place(name: str, compiled: Method) -> Method:
    def change(own: Tabular, /, *args: Any, inplace: Any = False, **keywords: Any) -> Any:
        require(type(inplace) is bool)
        plan = compiled(own, *args, **keywords)
        if not inplace:
            return plan
        require((plan.labels is None) == (own.ndim == 1))
        (own._overwrite if name in _RETURN_THEMSELVES else own._become)(plan)
        return own if name in _RETURN_THEMSELVES else None

    return change


def _dispatcher(kind: type[Lazy], real: type, name: str) -> Method:
    compiled, title = kind._methods.get(name), name.strip("_")
    if compiled and name in _RETURN_THEMSELVES + _RETURN_NOTHING:
        compiled = _in_place(name, compiled)
    if name in ("query", "eval"):
        return lambda own, expr, **keywords: call_or_hand_over(
            name, compiled, getattr(real, name), (own, expr), expressions.variables(expr, keywords)
        )

    def call(own: Tabular, /, *args: Any, **keywords: Any) -> Any:
        if name in ("where", "mask"):
            args = tuple(selection.resolved(own, it) for it in args)
        return call_or_hand_over(title, compiled, getattr(real, name), (own, *args), keywords)

    call.__name__ = name
    return call


def _ufunc(own: Tabular, ufunc: np.ufunc, how: str, *args: Any, **keywords: Any) -> Any:
    return _native.call(ufunc if how == "__call__" else getattr(ufunc, how), *args, **keywords)


def _length(own: Tabular) -> int:
    return own._plan().rows.count() if own._twin is None else len(own._twin)


_OF_BOTH: dict[str, Any] = {
    "__getattr__": _getattr,
    "__setattr__": _setattr,
    "__array_ufunc__": _ufunc,
    "__len__": _length,
    "__hash__": None,
    "_has_column": _has_column,
    "pipe": _pipe,
    "index": property(_index),
    "shape": _from_twin(
        "shape", lambda it: (it.rows.count(), len(it.columns))[: 1 + bool(it.labels)]
    ),
    "size": _from_twin("size", lambda it: it.rows.count() * len(it.columns)),
    "empty": _from_twin("empty", lambda it: not it.columns or not it.rows.count()),
}
_OF_FRAMES: dict[str, Any] = {
    "columns": property(_columns),
    "assign": _assign,
    "keys": _columns,
    "__iter__": lambda own: iter(_columns(own)),
    "__contains__": lambda own, label: label in _columns(own),
}
_OF_SERIES: dict[str, Any] = {
    "name": _from_twin("name", lambda it: it.name),
    "dtype": _from_twin("dtype", lambda it: it.column.dtype),
    "dtypes": _from_twin("dtypes", lambda it: it.column.dtype),
}

for _kind, _real, _own in ((Frame, pd.DataFrame, _OF_FRAMES), (Series, pd.Series, _OF_SERIES)):
    for _name, _value in (_OF_BOTH | _own).items():
        setattr(_kind, _name, _value)
    for _name in set(dir(_real)) - _UNTOUCHED - vars(_kind).keys():
        _is_public = _name[0] != "_" or _name.endswith("__") or _name in _kind._methods
        if _is_public and inspect.isfunction(inspect.getattr_static(_real, _name)):
            setattr(_kind, _name, _dispatcher(_kind, _real, _name))
