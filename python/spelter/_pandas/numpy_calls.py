"""NumPy's functions and kernels, on series and on the arrays of their values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse.proxies import Refused, within
from spelter._pandas import alignment, arrays, operators
from spelter._pandas.arrays import Values, by_position, elementwise, values_of
from spelter._pandas.columns import OBJECT, Column
from spelter._pandas.labels import text_dtype
from spelter._pandas.lazy import Frame, Lazy, Series, attempted, lazily, plain, require
from spelter._pandas.plans import Plan
from spelter._pandas.terms import case

# pandas takes these for its operators.
_OPERATORS = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "power": "pow"},
    **{"floor_divide": "floordiv", "remainder": "mod", "equal": "eq", "not_equal": "ne"},
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"},
}
# NumPy calls the method of this name.
_METHODS = {
    **{it: it.__name__ for it in (np.sum, np.mean, np.min, np.max, np.std, np.var, np.prod)},
    **{it: it.__name__ for it in (np.any, np.all, np.cumsum, np.clip, np.round)},
    **{np.amin: "min", np.amax: "max", np.around: "round"},
}
_ELEMENTWISE = {np.where, np.select, np.isclose, np.nan_to_num, np.isin, np.digitize, np.interp}
# These take a series for the array of its values.
_OF_VALUES = _ELEMENTWISE | {
    *(np.percentile, np.quantile, np.median, np.average, np.corrcoef, np.cov, np.dot, np.unique),
    *(np.histogram, np.bincount, np.count_nonzero, np.searchsorted, np.sort, np.diff, np.allclose),
    *(np.column_stack, np.stack, np.vstack, np.hstack, np.concatenate, np.linalg.norm, np.outer),
    *(np.nanpercentile, np.nanquantile, np.nanmedian, np.convolve, np.array_equal, np.gradient),
    *(np.zeros_like, np.ones_like, np.full_like, np.flatnonzero, np.trapezoid),
}


def _on_series(ufunc: np.ufunc, args: Any) -> Any:
    series = [it for it in map(lazily, args) if type(it) is Series]
    plan = series[0]._plan()
    name = plan.name if all(it.name == plan.name for it in series) else None
    operands = [plan.column if it is series[0] else alignment.operand(plan, it) for it in args]
    if ufunc.__name__ in _OPERATORS:
        return plan.series(operators.binary(plan.rows, _OPERATORS[ufunc.__name__], *operands), name)
    require(ufunc.nout == 1)
    return plan.series(operators.by_numpy(ufunc, *operands), name)


def _on_frame(ufunc: np.ufunc, args: Any) -> Plan:
    plan, rest = args[0]._plan(), plain(args[1:])
    require(ufunc.nout == 1 and ufunc.__name__ not in _OPERATORS and all(map(np.isscalar, rest)))
    return plan.each(lambda column: operators.by_numpy(ufunc, column, *rest))


def _strings(conditions: list[Any], choices: list[Any]) -> Values:
    """`np.where` and `np.select` of strings. The last choice is for all other rows."""
    plan, column_for = by_position(conditions)
    masks: list[Any] = [column_for(it) for it in conditions]
    require(all(it.dtype == bool for it in masks) and text_dtype() != OBJECT)
    columns: list[Any] = [column_for(it) for it in choices]
    require(all(it is None or (it.dtype == "str" and it.is_whole) for it in columns))
    require(
        all(
            it or (type(text) is str and "\0" not in text)
            for it, text in zip(columns, choices, strict=True)
        )
    )
    terms = [text if it is None else it.term for it, text in zip(columns, choices, strict=True)]
    arms = [
        part for mask, term in zip(masks, terms[:-1], strict=True) for part in (mask.term, term)
    ]
    dtype = OBJECT if any(columns) else np.array(choices).dtype
    return Values(plan.holding(Column(text_dtype(), case(*arms, terms[-1]), "s")), dtype=dtype)


def _is_text(thing: Any) -> bool:
    return type(thing) is str or (type(thing) is Series and thing.dtype == "str")


def _compiled(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    kinds = {type(it) for it in map(lazily, args)}
    if isinstance(function, np.ufunc) and kinds & {Series, Frame}:
        require(not keywords and function.signature is None and len(args) == function.nin)
        return _on_frame(function, args) if Frame in kinds else _on_series(function, args)
    if function is np.where and len(args) == 3 and _is_text(args[1]):
        return _strings([args[0]], list(args[1:]))
    if function is np.select and len(args) > 1 and _is_text(args[1][0]):
        return _strings(list(args[0]), [*args[1], *args[2:], *keywords.values()])
    if function in (np.asarray, np.array) and type(args[0]) in (Series, Values):
        copies = keywords.get("copy", function is np.array)
        require(keywords.keys() <= {"dtype", "copy"} and len(args) < 3)
        require(keywords.get("copy") is not False)
        dtype = args[1] if len(args) > 1 else keywords.get("dtype")
        if type(args[0]) is Values and not copies and dtype in (None, args[0].dtype):
            return args[0]
        return values_of(args[0]._plan(), dtype, copies)
    is_elementwise = function in _ELEMENTWISE or (
        function in (np.clip, np.round) and Values in kinds
    )
    require(is_elementwise or (isinstance(function, np.ufunc) and len(args) == function.nin))
    return elementwise(function, args, keywords)


def _as_array(thing: Any) -> Any:
    if type(thing) in (list, tuple):
        return type(thing)(map(_as_array, thing))
    return thing.to_numpy() if type(thing) in (Series, Frame) else thing


def _is_numeric(thing: Any) -> bool:
    columns = thing._plan().columns
    return all(it.kind in "bif" and not it.is_masked for it in columns)


def answer(function: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    own = args[0] if args else None
    if function in _METHODS and type(own) in (Series, Values) and not keywords:
        name = _METHODS[function]
        if len(args) == 1 or name in ("clip", "round"):
            options = {"ddof": 0} if name in ("std", "var") and type(own) is Series else {}
            return getattr(own, name)(*args[1:], **options)
    try:
        return attempted(_compiled, function, args, keywords)
    except Refused as refusal:
        why = str(refusal)
    tables = [it for it in within((args, keywords)) if type(it) in (Series, Frame)]
    if tables:
        takes_values = function in _OF_VALUES or function in (np.asarray, np.array)
        if not takes_values or not all(attempted(_is_numeric, it) for it in tables):
            raise Refused(why)
        args, keywords = _as_array(args), {key: _as_array(it) for key, it in keywords.items()}
    args, keywords = arrays.evaluated((args, keywords))
    if any(issubclass(type(it), Lazy) for it in within((args, keywords))):
        raise Refused(why)
    return _native.call(function, *args, **keywords)
