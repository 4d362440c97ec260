"""`Expr`: a column, or what is computed from columns. Its methods do as Polars's do."""

import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from spelter._native import Array, Node, offer_calls_on
from spelter._table import inputs, types
from spelter._table.columns import Column, arrays_module, tensors_module
from spelter._table.namespaces import Names, Strings, Times
from spelter._table.operands import (
    Flags,
    column_node,
    column_nodes,
    condition_of,
    node_of,
    sort_keys,
)

if TYPE_CHECKING:
    from spelter._table.tensors import Linalg

_ON_ARRAYS = {
    **{"plus": operator.add, "minus": operator.sub, "times": operator.mul, "pow": operator.pow},
    **{"true_div": operator.truediv, "floor_div": operator.floordiv, "modulo": operator.mod},
    **{name: getattr(operator, f"__{name}__") for name in ("and", "or", "xor")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}


def lit(value: Any, dtype: Any = None) -> "Expr":
    """A constant; or an array, a list or a series, as a column for a table of as many rows."""
    expr = Expr(node_of(value))
    return expr if dtype is None else expr.cast(dtype)


def _operator(name: str, *, is_reflected: bool = False) -> Callable[["Expr", Any], "Expr"]:
    def apply(self: "Expr", other: Any) -> "Expr":
        if isinstance(other, np.ndarray | Array) and other.ndim > 0:
            if name in _ON_ARRAYS and arrays_module().gives_array([self], [other]):
                operands = (other, self) if is_reflected else (self, other)
                return arrays_module().operate(_ON_ARRAYS[name], *operands)
            if other.ndim > 1:
                raise TypeError("a column has one axis; use its `to_array()` with an array of more")
        a, b = (node_of(other), self._node) if is_reflected else (self._node, node_of(other))
        return Expr(a.method(name, [b]))

    return apply


def _operators(
    name: str,
) -> tuple[Callable[["Expr", Any], "Expr"], Callable[["Expr", Any], "Expr"]]:
    return _operator(name), _operator(name, is_reflected=True)


def _plain(name: str, doc: str | None = None) -> Callable[["Expr"], "Expr"]:
    def apply(self: "Expr") -> "Expr":
        return Expr(self._node.method(name, []))

    apply.__name__, apply.__doc__ = name, doc
    return apply


def _running(name: str) -> Callable[..., "Expr"]:
    def apply(self: "Expr", *, reverse: bool = False) -> "Expr":
        """Over the rows up to this one, or with `reverse` from it on."""
        return self._call(name, reverse)

    apply.__name__ = name
    return apply


def _rolling(name: str) -> Callable[..., "Expr"]:
    def apply(
        self: "Expr", window_size: int, *, min_samples: int | None = None, center: bool = False
    ) -> "Expr":
        """Over the last `window_size` rows. With fewer values than `min_samples`, it is null."""
        return self._call(name, window_size, min_samples, center)

    apply.__name__ = name
    return apply


@offer_calls_on
class Expr(Column):
    """A value for each row of a table, or for each group of rows.

    `spelter.col("x")` is a column of whichever table it is used with. `t["x"]` is one of `t`, so
    what is made from it can also be printed or evaluated by itself, and used as an array.
    """

    __module__ = "spelter"
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000

    def __init__(self, node: Node) -> None:
        self._node = node

    def _call(self, name: str, *args: Any) -> "Expr":
        return Expr(self._node.method(name, [node_of(arg) for arg in args]))

    __add__, __radd__ = _operators("plus")
    __sub__, __rsub__ = _operators("minus")
    __mul__, __rmul__ = _operators("times")
    __truediv__, __rtruediv__ = _operators("true_div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("modulo")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __eq__ = _operator("eq")  # type: ignore[assignment]
    __ne__ = _operator("ne")  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = (_operator(it) for it in ("lt", "le", "gt", "ge"))
    eq, ne, lt, le, gt, ge = (_operator(it) for it in ("eq", "ne", "lt", "le", "gt", "ge"))
    add, sub, mul, truediv = __add__, __sub__, __mul__, __truediv__
    floordiv, mod, pow, and_, or_, xor = __floordiv__, __mod__, __pow__, __and__, __or__, __xor__
    eq_missing, ne_missing = _operator("eq_missing"), _operator("ne_missing")
    __neg__ = neg = _plain("negated")
    __invert__ = not_ = _plain("inverted")
    __abs__ = abs = _plain("abs")

    def __pos__(self) -> "Expr":
        return self

    def alias(self, name: str) -> "Expr":
        return Expr(self._node.alias(name))

    def cast(self, dtype: Any, *, strict: bool = True) -> "Expr":
        """A value that the type cannot hold is an error, or without `strict` a null."""
        return Expr(self._node.cast(types.name_of(dtype), strict))

    def is_in(self, items: Any) -> "Expr":
        """Whether it is among some values, or in a column of any table."""
        if isinstance(items, str | bytes):
            raise TypeError("`is_in` takes a collection of values, not one string")
        if hasattr(type(items), "_as_frame"):
            return Expr(self._node.is_in_frame(items._as_frame(is_aligned=False)))
        if inputs.is_column(items) and not isinstance(items, list | tuple):
            items = inputs.column_of(items).lists()[0]
        return self._call("is_in", *items)

    def is_between(
        self,
        lower_bound: Any,
        upper_bound: Any,
        closed: Literal["both", "left", "right", "none"] = "both",
    ) -> "Expr":
        """A string as a bound names a column."""
        if closed not in ("both", "left", "right", "none"):
            raise ValueError(f"`closed` is both, left, right or none, not {closed!r}")
        above = "ge" if closed in ("both", "left") else "gt"
        below = "le" if closed in ("both", "right") else "lt"
        lower, upper = Expr(column_node(lower_bound)), Expr(column_node(upper_bound))
        return self._call(above, lower) & self._call(below, upper)

    is_null, is_not_null = _plain("is_null"), _plain("is_not_null")
    is_nan, is_not_nan = _plain("is_nan"), _plain("is_not_nan")
    is_finite, is_infinite = _plain("is_finite"), _plain("is_infinite")
    is_unique, is_duplicated = _plain("is_unique"), _plain("is_duplicated")
    is_first_distinct, is_last_distinct = _plain("is_first_distinct"), _plain("is_last_distinct")
    forward_fill, backward_fill = _plain("forward_fill"), _plain("backward_fill")

    def fill_null(self, value: Any = None, strategy: str | None = None) -> "Expr":
        """With a value, or by a strategy: forward, backward, min, max, mean, zero or one."""
        if (value is None) == (strategy is None):
            raise ValueError("`fill_null` takes either a value or a strategy")
        if strategy in ("forward", "backward"):
            return self._call(f"{strategy}_fill")
        if strategy in ("min", "max", "mean"):
            value = self._call(strategy)
        elif strategy in ("zero", "one"):
            value = int(strategy == "one")
        elif strategy is not None:
            raise ValueError(f"`fill_null` has no strategy {strategy!r}")
        return self._call("fill_null", value)

    def fill_nan(self, value: Any) -> "Expr":
        return self._call("fill_nan", value)

    def replace(self, old: Any, new: Any = None) -> "Expr":
        """Takes a dict, or old values and new ones. Other values stay."""
        return self._mapped(old, new, self)

    def replace_strict(self, old: Any, new: Any = None, *, default: Any = ...) -> "Expr":
        """As `replace`, but other values become `default`. Without that, they are an error."""
        if default is ...:
            message = lit("`replace_strict` has nothing for ") + self.cast(str)
            default = Expr(Node.function("error", [message._node]))
        return self._mapped(old, new, default)

    def _mapped(self, old: Any, new: Any, default: Any) -> "Expr":
        if not isinstance(old, Mapping):
            olds = old if isinstance(old, list | tuple) else [old]
            news = new if isinstance(new, list | tuple) else [new] * len(olds)
            old = dict(zip(olds, news, strict=True))
        arms = [(self.eq_missing(key)._node, node_of(it)) for key, it in old.items()]
        return self._call("replaced_by", Expr(Node.case(arms, node_of(default))))

    sign, floor, ceil = _plain("sign"), _plain("floor"), _plain("ceil")
    sqrt, cbrt, exp = _plain("sqrt"), _plain("cbrt"), _plain("exp")
    log10, log1p = _plain("log10"), _plain("log1p")
    sin, cos, tan = _plain("sin"), _plain("cos"), _plain("tan")
    arcsin, arccos, arctan = _plain("arcsin"), _plain("arccos"), _plain("arctan")
    sinh, cosh, tanh = _plain("sinh"), _plain("cosh"), _plain("tanh")
    arcsinh, arccosh, arctanh = _plain("arcsinh"), _plain("arccosh"), _plain("arctanh")
    cot = _plain("cot")
    degrees, radians = _plain("degrees"), _plain("radians")

    def log(self, base: Any = None) -> "Expr":
        return self._call("ln") if base is None else self._call("log", base)

    def round(self, decimals: int = 0) -> "Expr":
        """Halves go to the even neighbour."""
        return self._call("round", decimals)

    __round__ = round

    def clip(self, lower_bound: Any = None, upper_bound: Any = None) -> "Expr":
        return Expr(self._node.method("clip", [column_node(lower_bound), column_node(upper_bound)]))

    def filter(self, *conditions: Any, **equalities: Any) -> "Expr":
        """Keeps these rows for the aggregate that follows."""
        return Expr(self._node.method("filter", [condition_of(conditions, equalities)]))

    def sort_by(self, *by: Any, descending: Flags = False, nulls_last: Flags = False) -> "Expr":
        """Gives the aggregate that follows its rows in this order."""
        return Expr(self._node.sort_by(sort_keys(by, descending, nulls_last)))

    def sort(self, *, descending: bool = False, nulls_last: bool = False) -> "Expr":
        return self.sort_by(self, descending=descending, nulls_last=nulls_last)

    unique = _plain("unique", "Keeps one of each value for the aggregate that follows.")
    drop_nulls = _plain("drop_nulls", "Leaves out nulls for the aggregate that follows.")

    sum = _plain("sum", "The sum of nothing is zero.")
    product, mean, median = _plain("product"), _plain("mean"), _plain("median")
    min, max, first, last = _plain("min"), _plain("max"), _plain("first"), _plain("last")
    count = _plain("count", "The number of values that are not null.")
    len, null_count, n_unique = _plain("len"), _plain("null_count"), _plain("n_unique")
    any, all, implode = _plain("any"), _plain("all"), _plain("implode")

    has_nulls, approx_n_unique = _plain("has_nulls"), n_unique

    def min_by(self, by: Any) -> "Expr":
        return self._call("min_by", Expr(column_node(by)))

    def max_by(self, by: Any) -> "Expr":
        return self._call("max_by", Expr(column_node(by)))

    def dot(self, other: Any) -> "Expr":
        return (self * Expr(column_node(other))).sum()

    def std(self, ddof: int = 1) -> "Expr":
        return self._call("std", ddof)

    def var(self, ddof: int = 1) -> "Expr":
        return self._call("var", ddof)

    def quantile(self, quantile: float, interpolation: str = "nearest") -> "Expr":
        """`interpolation` is nearest, lower, higher, midpoint or linear."""
        return self._call("quantile", quantile, interpolation)

    def over(
        self,
        partition_by: Any = (),
        *more: Any,
        order_by: Any = (),
        descending: Flags = False,
        nulls_last: Flags = False,
    ) -> "Expr":
        """Computes its aggregates and windows within each group of rows with equal keys."""
        order = sort_keys([order_by], descending, nulls_last)
        return Expr(self._node.over(column_nodes([partition_by, *more]), order))

    def rank(self, method: str = "average", *, descending: bool = False) -> "Expr":
        """From 1. `method` is average, min, max, dense or ordinal."""
        return self._call("rank", method, descending)

    def shift(self, n: int = 1, *, fill_value: Any = None) -> "Expr":
        return self._call("shift", n, fill_value)

    def diff(self, n: int = 1) -> "Expr":
        return self._call("diff", n)

    def pct_change(self, n: int = 1) -> "Expr":
        return self._call("pct_change", n)

    cum_sum, cum_prod, cum_count = _running("cum_sum"), _running("cum_prod"), _running("cum_count")
    cum_min, cum_max = _running("cum_min"), _running("cum_max")
    rolling_sum, rolling_mean = _rolling("rolling_sum"), _rolling("rolling_mean")
    rolling_min, rolling_max = _rolling("rolling_min"), _rolling("rolling_max")
    rolling_median = _rolling("rolling_median")

    def rolling_std(
        self,
        window_size: int,
        *,
        min_samples: int | None = None,
        center: bool = False,
        ddof: int = 1,
    ) -> "Expr":
        return self._call("rolling_std", window_size, min_samples, center, ddof)

    def rolling_var(
        self,
        window_size: int,
        *,
        min_samples: int | None = None,
        center: bool = False,
        ddof: int = 1,
    ) -> "Expr":
        return self._call("rolling_var", window_size, min_samples, center, ddof)

    def pipe(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        return function(self, *args, **keywords)

    def astype(self, dtype: Any) -> "Expr":
        """As NumPy converts, which wraps where `cast` refuses."""
        return Expr(Node.mapped(lambda array: array.astype(dtype), [self._node]))

    def __copy__(self) -> "Expr":
        return self

    def __deepcopy__(self, memo: Any) -> "Expr":
        return self

    # These come last, as one of them hides the builtin of its name.

    @property
    def name(self) -> Names:
        return Names(self)

    @property
    def linalg(self) -> "Linalg":
        return tensors_module().Linalg(self._node)

    @property
    def dt(self) -> Times:
        return Times(self)

    @property
    def str(self) -> Strings:
        return Strings(self)
