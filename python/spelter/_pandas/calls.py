"""Calls of libraries that are given a frame, a series or a part of one."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from spelter import _native
from spelter._fuse.proxies import Refused, within
from spelter._kernel import Kernel
from spelter._pandas import expressions, frames, memory, numpy_calls  # noqa: F401 (`frames` adds methods)
from spelter._pandas.arrays import Values, elementwise
from spelter._pandas.functions import FUNCTIONS
from spelter._pandas.lazy import (
    BOTH,
    LEAST_LAZY,
    NOT_COMPILED,
    Method,
    attempted,
    before_write,
    directly,
    lazily,
)

__all__ = ["before_write", "lazily", "offered"]

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _is_hashable(function: Any) -> bool:
    return type(function).__hash__ is not None and not _native.is_proxy(function)


def _operate(name: str, args: tuple[Any, ...]) -> Any:
    """One of Python's operators, whose first operand is real."""
    own = lazily(args[0])
    if type(own) in BOTH:
        result = getattr(operator, f"__{name}__")(own, *args[1:])
        return args[0] if result is own else result
    if len(args) == 2 and type(args[1]) in (*BOTH, Values) and name not in ("getitem", "contains"):
        name = name[1:] if name[0] == "i" and not hasattr(own, "__setitem__") else name
        reflected = getattr(type(args[1]), f"__{_MIRRORED.get(name, 'r' + name)}__", None)
        if reflected and (result := reflected(args[1], own)) is not NotImplemented:
            return result
    raise Refused(NOT_COMPILED)


def offered(function: Method, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The result, if the call can be made lazily."""
    module, name = str(getattr(function, "__module__", "")), getattr(function, "__name__", "")
    if keywords.get("copy") is False and function in (pd.Series, pd.DataFrame):
        result = _native.on_real_objects(name, function, args, keywords, NOT_COMPILED)
        memory.note_shared(result._twin)
        return result
    proxies = [it for it in within((args, keywords)) if _native.is_proxy(it)]
    if args and type(args[0]) in (pd.Series, pd.DataFrame):
        if name == "update" or keywords.get("inplace"):
            before_write(args[0])
        if not proxies and len(args[0]) < LEAST_LAZY and name not in ("query", "eval"):
            return directly(name, function, args, keywords)
    own: Any = lazily(args[0]) if args else None
    is_method = type(own) in BOTH and getattr(own.__class__, name, None) is function
    # A frame that was captured is lazy from here on, if its method is compiled.
    is_compiled = is_method and (name in own._methods or name in ("assign", "pipe"))
    if is_method and (proxies or (is_compiled and len(own) >= LEAST_LAZY)):
        result = getattr(own, name)(*args[1:], **keywords)
        return args[0] if result is own else result
    if function is pd.eval:
        keywords = expressions.variables(args[0] if args else None, keywords)
        return _native.on_real_objects(name, function, args, keywords, NOT_COMPILED)
    if not proxies or not _is_hashable(function):
        raise Refused(NOT_COMPILED)
    if isinstance(function, Kernel):
        return attempted(elementwise, function, args, keywords)
    if function in FUNCTIONS:
        return attempted(FUNCTIONS[function], *args, **keywords)
    if module == "_operator" and hasattr(operator, f"__{name.rstrip('_')}__"):
        try:
            return _operate(name.rstrip("_"), args)
        except Refused:
            pass
    if isinstance(function, np.ufunc) or module.startswith("numpy"):
        return numpy_calls.answer(function, args, keywords)
    raise Refused(NOT_COMPILED)
