"""`query` and `eval`, whose texts are run on lazy series."""

import ast
import functools
import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.computation.expr import _preparse
from pandas.core.computation.parsing import clean_column_name

from spelter._fuse import callers
from spelter._pandas import alignment, elements, operators
from spelter._pandas.columns import Column, truth
from spelter._pandas.lazy import BOTH, plain, require
from spelter._pandas.plans import Plan

_LOCAL = "__pd_eval_local_"
_NAMES: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.Mod: "mod", ast.FloorDiv: "floordiv", ast.And: "and", ast.Or: "or"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}


def variables(text: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, with what the text may name of the caller's, whose frame pandas would miss."""
    frame = callers.caller()
    if frame is None or type(text) is not str or keywords.get("level"):
        return keywords
    words = set(re.findall(r"\w+", text))
    scopes = {"global_dict": frame.f_globals, "local_dict": frame.f_locals}
    found = {key: {it: scope[it] for it in words if it in scope} for key, scope in scopes.items()}
    return found | {key: it for key, it in keywords.items() if it is not None or key not in found}


class _Reader:
    def __init__(self, plan: Plan, scope: Mapping[str, Any]) -> None:
        self.plan, self.scope = plan, scope
        self.labels = {clean_column_name(it): it for it in plan.names if type(it) is str}

    def value(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name) if name.startswith(_LOCAL):
                thing = self.scope[name.removeprefix(_LOCAL)]
                return alignment.operand(self.plan, thing) if type(thing) in BOTH else plain(thing)
            case ast.Name(id=name):
                return self.plan.key(self.labels.get(name, name))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return list(map(self.value, items))
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                column = self.value(operand).expect("b")
                return column.like(~column.term)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                value = self.value(operand)
                is_column = isinstance(value, Column)
                return (
                    operators.negated(self.plan.series(value, None)).column if is_column else -value
                )
            case ast.BinOp(left=left, op=op, right=right):
                return self.binary(_NAMES[type(op)], self.value(left), self.value(right))
            case ast.BoolOp(op=op, values=values):
                combine = functools.partial(self.binary, _NAMES[type(op)])
                return functools.reduce(combine, map(self.value, values))
            case ast.Compare(left=left, ops=ops, comparators=rest):
                values = list(map(self.value, [left, *rest]))
                tests = map(self.compare, ops, values, values[1:])
                return functools.reduce(functools.partial(self.binary, "and"), tests)
        require(False, "this expression")

    def binary(self, name: str, a: Any, b: Any) -> Any:
        columns = [it for it in (a, b) if isinstance(it, Column)]
        if not columns:
            return getattr(operator, name)(a, b)
        # numexpr, which pandas uses if it is there, has other rules for narrow numbers.
        is_wide = all(it.kind not in "if" or it.dtype in (np.int64, np.float64) for it in columns)
        is_arithmetic = name in operators.ARITHMETIC
        require(is_wide or (not is_arithmetic and all(it.dtype == np.int32 for it in columns)))
        require(not is_arithmetic or all(it.kind in "if" for it in columns), "this expression")
        require(name not in ("mod", "floordiv", "pow") or (type(b) in (int, float) and b > 0))
        require(all(isinstance(it, Column) or pd.api.types.is_scalar(it) for it in (a, b)))
        return operators.binary(self.plan.rows, name, a, b)

    def compare(self, op: ast.cmpop, a: Any, b: Any) -> Any:
        is_among = isinstance(op, ast.In | ast.NotIn)
        if not is_among and not (isinstance(op, ast.Eq | ast.NotEq) and type(b) is list):
            return self.binary(_NAMES[type(op)], a, b)
        require(isinstance(a, Column) and not isinstance(b, Column | str), "this expression")
        found = elements.is_in(self.plan.series(a, None), b).column
        return found if isinstance(op, ast.In | ast.Eq) else truth(~found.term, found.is_masked)


def _read(plan: Plan, text: str, scope: Mapping[str, Any]) -> Column:
    require(not re.search(r"(?<![=!<>])=(?!=)", text), "this assignment")
    column = _Reader(plan, scope).value(ast.parse(_preparse(text).strip(), mode="eval").body)
    require(isinstance(column, Column), "this expression")
    return column


def query(plan: Plan, expr: str, *, global_dict: Any, local_dict: Any) -> Plan:
    column = _read(plan, expr, global_dict | local_dict)
    require(not column.expect("b").is_masked, "this on a nullable dtype")
    return plan.where(column.term)


def evaluate(plan: Plan, expr: str, *, global_dict: Any, local_dict: Any) -> Plan:
    if found := re.fullmatch(r"\s*([A-Za-z_]\w*)\s*=(?!=)(.*)", expr):
        return plan.with_column(found[1], _read(plan, found[2], global_dict | local_dict))
    column = _read(plan, expr, global_dict | local_dict)
    require(len(set(re.findall(r"\w+", expr)) & set(plan.names)) > 1, "the name of this result")
    return plan.series(column, None)
