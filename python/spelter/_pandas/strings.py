"""The methods of `.str`, and the few of `.cat`.

pandas has Arrow work on its own strings, and Python on objects. Where the two differ, as they do
for some letters and for regular expressions, only the case that is known to agree is compiled.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas import alignment
from spelter._pandas.columns import (
    INT64,
    OBJECT,
    Column,
    Opaque,
    numpy_dtype,
    once,
    truth,
    with_gaps,
)
from spelter._pandas.labels import Labels
from spelter._pandas.lazy import Part, Series, Tabular, attribute, forward, method, require
from spelter._pandas.operators import for_categories
from spelter._pandas.plans import Plan
from spelter._pandas.scalars import Reduction
from spelter._pandas.storage import fetch
from spelter._pandas.terms import NULL, Term, case, function, some

_SPACES = "".join(it for it in map(chr, range(0x3001)) if it.isspace())
# What RE2, Python and our engine all read alike, given that the text is of ASCII.
_PLAIN_PATTERN = re.compile(
    r"(?:[^\\\[\]{}(]|\\[dDwWsSb.\\()\[\]{}|*+?^$/-]|\[\^?(?:[\w .,;:$%#@!/_]|\w-\w|\\[dws.])+-?\]"
    r"|\{\d{1,2}(?:,\d{0,2})?\}|\((?!\?)|\(\?:)*",
    re.ASCII,
)


class _Decoded(Column):
    """The strings of a categorical."""


class Strings(Part):
    __slots__ = ()

    def _plan(self) -> Plan:
        plan: Plan = self._owner._plan()
        column = plan.column
        if column.kind != "c":
            return plan
        categories = column.dtype.categories
        require(
            categories.dtype == "str" and not column.has_missing(plan.rows),
            "this on these categories",
        )
        return plan.holding(_Decoded(OBJECT, for_categories(column, categories), "s", True))


class Lists(Part):
    """The `.str` of what `split` gives."""

    __slots__ = ()


forward(Strings, ["__getitem__"])
forward(Lists, ["__getitem__"])


@attribute("str", Series, takes_proxy=True)
def strings(own: Tabular) -> Part:
    column = own._plan().column
    if type(column) is Pieces:
        return Lists(own, lambda real: real.str)
    require(column.kind == "s" or (column.kind == "c" and column.dtype.categories.dtype == "str"))
    return Strings(own, lambda real: real.str)


def _require_whole(plan: Plan) -> None:
    """pandas passes on whichever object stands for a missing one."""
    column = plan.column
    is_whole = column.dtype != OBJECT or not column.has_missing(plan.rows)
    require(is_whole, "this on objects that are missing")


def _text(plan: Plan, term: Term) -> Plan:
    require(type(plan.column) is not _Decoded, "making strings of categories")
    _require_whole(plan)
    return plan.holding(plan.column.like(term, plan.column.dtype == OBJECT))


def _test(plan: Plan, term: Term, na: Any = ...) -> Plan:
    require(na is ... or type(na) is bool, "this `na`")
    has_na = plan.column.has_na
    if na is ...:
        _require_whole(plan)
    if na is ... and has_na:
        return plan.holding(truth(term, has_na))
    return plan.holding(
        truth(term.filled(True) if na is True else term & plan.column.present(), has_na)
    )


def _count(plan: Plan, term: Term) -> Plan:
    _require_whole(plan)
    column, rows = plan.column, plan.rows
    dtype = pd.Int64Dtype() if column.has_na else INT64
    return plan.holding(with_gaps(dtype, term, lambda: column.has_missing(rows)))


def _require_ascii(plan: Plan) -> None:
    term = plan.column.term
    is_other = function("strlen", term).ne(function("length", term))
    require(not plan.rows.has_any(is_other), "this on other than ASCII")


def _is_arrow(plan: Plan) -> bool:
    return getattr(plan.column.dtype, "storage", None) == "pyarrow"


def _case_change(name: str) -> Callable[[Plan], Plan]:
    def change(plan: Plan) -> Plan:
        # Arrow changes each letter by itself, and Python may change the length.
        return _text(plan, function(name if _is_arrow(plan) else f"full_{name}", plan.column.term))

    return change


method("lower", Strings)(_case_change("lower"))
method("upper", Strings)(_case_change("upper"))


@method("capitalize", Strings)
def capitalize(plan: Plan) -> Plan:
    _require_ascii(plan)
    term = plan.column.term
    first, rest = function("left", term, 1), function("substring", term, 2)
    return _text(plan, function("||", function("upper", first), function("lower", rest)))


@method("title", Strings)
def title(plan: Plan) -> Plan:
    is_odd = function("regexp_matches", plan.column.term, "[^A-Za-z ]")
    require(not plan.rows.has_any(is_odd), "this on other than letters and spaces")
    return _text(plan, function("initcap", plan.column.term))


def _stripper(name: str) -> Callable[..., Plan]:
    def strip(plan: Plan, to_strip: str | None = None) -> Plan:
        require(to_strip is None or type(to_strip) is str)
        characters = _SPACES if to_strip is None else to_strip
        return _text(plan, function(name, plan.column.term, characters))

    return strip


for _name, _sql in (("strip", "trim"), ("lstrip", "ltrim"), ("rstrip", "rtrim")):
    method(_name, Strings)(_stripper(_sql))


@method("len", Strings)
def length(plan: Plan) -> Plan:
    return _count(plan, function("length", plan.column.term))


def _affix_test(name: str) -> Callable[..., Plan]:
    def test(plan: Plan, pat: Any, na: Any = ...) -> Plan:
        affixes = pat if type(pat) is tuple else (pat,)
        require(affixes and all(type(it) is str for it in affixes))
        return _test(plan, some([function(name, plan.column.term, it) for it in affixes]), na)

    return test


method("startswith", Strings)(_affix_test("starts_with"))
method("endswith", Strings)(_affix_test("ends_with"))


def _pattern(plan: Plan, pat: Any) -> str:
    require(type(pat) is str and pat and _PLAIN_PATTERN.fullmatch(pat), "this pattern")
    require(not re.search(r"[*+?}]\+", pat) and re.compile(pat), "this pattern")
    if re.search(r"\\[dDwWb]", pat):
        _require_ascii(plan)
    if re.search(r"\\[sS]", pat):
        is_odd = function("regexp_matches", plan.column.term, r"[^\t\n\f\r -~]")
        require(not plan.rows.has_any(is_odd), "this on other than printable ASCII")
    if "$" in pat:
        require(not plan.rows.has_any(function("ends_with", plan.column.term, "\n")), "`$` here")
    return pat


def _options(plan: Plan, is_cased: bool) -> str:
    if not is_cased:
        _require_ascii(plan)
    return "" if is_cased else "i"


@method("contains", Strings)
def contains(plan: Plan, pat: Any, case: bool = True, *, na: Any = ..., regex: bool = True) -> Plan:
    require(type(pat) is str and (case or pat.isascii()))
    term, is_plain = plan.column.term, not regex or not re.search(r"[][\\.^$*+?{}|()]", pat)
    if is_plain and case:
        return _test(plan, function("contains", term, pat), na)
    options = _options(plan, case) + ("l" if is_plain else "")
    return _test(
        plan,
        function("regexp_matches", term, pat if is_plain else _pattern(plan, pat), options),
        na,
    )


def _anchored(form: str) -> Callable[..., Plan]:
    def test(plan: Plan, pat: Any, case: bool = True, *, na: Any = ...) -> Plan:
        pattern = _pattern(plan, pat)
        require(case or pat.isascii())
        require("|" not in pat or not ({"^", "$"} & set(pat)), "this pattern")
        options = _options(plan, case)
        return _test(
            plan, function("regexp_matches", plan.column.term, form % pattern, options), na
        )

    return test


method("match", Strings)(_anchored("^(?:%s)"))
method("fullmatch", Strings)(_anchored("^(?:%s)$"))


@method("replace", Strings)
def replace(plan: Plan, pat: Any, repl: Any, *, regex: bool = False) -> Plan:
    require(type(pat) is str and type(repl) is str and pat)
    if not regex:
        return _text(plan, function("replace", plan.column.term, pat, repl))
    pattern = _pattern(plan, pat)
    may_match_nothing = re._parser.parse(pat).getwidth()[0] == 0  # type: ignore[attr-defined]
    require("\\" not in repl and not may_match_nothing, "this pattern")
    return _text(plan, function("regexp_replace", plan.column.term, pattern, repl, "g"))


@method("extract", Strings)
def extract(plan: Plan, pat: Any, *, expand: bool = True) -> Plan:
    pattern, term = _pattern(plan, pat), plan.column.term
    count = re.compile(pat).groups
    require(count and "|" not in pat and not re.search(r"\)[*?{]", pat), "this pattern")
    require(plan.column.dtype != OBJECT and (expand or count == 1))
    matches = function("regexp_matches", term, pattern)
    parts = [
        case(matches, function("regexp_extract", term, pattern, it + 1), NULL)
        for it in range(count)
    ]
    if not expand:
        return _text(plan, parts[0])
    return plan.frame([plan.column.like(it) for it in parts], Labels.of(pd.RangeIndex(count)))


@method("count", Strings)
def count(plan: Plan, pat: Any) -> Plan:
    require(
        type(pat) is str and re.fullmatch(r"[\w ,;:]+|\\[d.]|\[[a-zA-Z0-9]+\]", pat), "this pattern"
    )
    return _count(plan, function("regexp_count", plan.column.term, _pattern(plan, pat)))


@method("find", Strings)
def find(plan: Plan, sub: str) -> Plan:
    require(type(sub) is str and sub)
    _require_ascii(plan)
    return _count(plan, function("strpos", plan.column.term, sub) - 1)


@method("slice", Strings)
def sliced(plan: Plan, start: Any = None, stop: Any = None) -> Plan:
    require(all(it is None or (type(it) is int and abs(it) < 2**30) for it in (start, stop)))
    term, start = plan.column.term, start or 0
    if start < 0 and stop is not None:
        require(stop < 0, "this slice")
        return _text(plan, function("left", function("right", term, -start), stop))
    term = term if stop is None else function("left", term, stop)
    if start:
        term = (
            function("right", term, -start) if start < 0 else function("substring", term, start + 1)
        )
    return _text(plan, term)


@method("get", Strings)
def get(plan: Plan, i: int) -> Plan:
    require(type(i) is int and plan.column.dtype != OBJECT)
    letter = sliced(plan, i, i + 1 or None).column.term
    return _text(plan, case(function("strlen", letter) > 0, letter, NULL))


@method("__getitem__", Strings)
def item(plan: Plan, key: Any) -> Plan:
    if type(key) is not slice:
        return get(plan, key)
    require(key.step is None, "a step")
    return sliced(plan, key.start, key.stop)


def _padder(name: str) -> Callable[..., Plan]:
    def pad(plan: Plan, width: int, fillchar: str = " ") -> Plan:
        require(
            type(width) is int
            and 0 <= width < 1024
            and type(fillchar) is str
            and len(fillchar) == 1
        )
        return _text(plan, plan.column.term.call(name, width, fillchar))

    return pad


method("rjust", Strings)(_padder("str.pad_start"))
method("ljust", Strings)(_padder("str.pad_end"))


@method("zfill", Strings)
def zfill(plan: Plan, width: int) -> Plan:
    require(type(width) is int and 0 < width < 1024)
    return _text(plan, plan.column.term.call("str.zfill", width))


def _remover(name: str) -> Callable[..., Plan]:
    def remove(plan: Plan, affix: str, /) -> Plan:
        require(type(affix) is str and affix)
        return _text(plan, plan.column.term.call(name, affix))

    return remove


method("removeprefix", Strings)(_remover("str.strip_prefix"))
method("removesuffix", Strings)(_remover("str.strip_suffix"))


def _class_test(pattern: str) -> Callable[[Plan], Plan]:
    def test(plan: Plan) -> Plan:
        _require_ascii(plan)
        return _test(plan, function("regexp_full_match", plan.column.term, pattern, "s"))

    return test


for _names, _class in (
    ("isdigit isnumeric isdecimal", "[0-9]+"),
    ("isalpha", "[a-zA-Z]+"),
    ("isalnum", "[a-zA-Z0-9]+"),
    ("isupper", "[^a-z]*[A-Z][^a-z]*"),
    ("islower", "[^A-Z]*[a-z][^A-Z]*"),
):
    method(_names, Strings)(_class_test(_class))


@method("cat", Strings)
def joined(plan: Plan, others: Any, sep: str | None = None) -> Plan:
    require(isinstance(others, pd.Series) and (sep is None or type(sep) is str))
    other = alignment.operand(plan, others)
    require(other.dtype == plan.column.dtype and (other.dtype != OBJECT or other.is_whole))
    return _text(plan, function("||", function("||", plan.column.term, sep or ""), other.term))


class Pieces(Opaque):
    """What `split` gives. Python's lists are made only if they are themselves the result."""

    def __init__(self, plan: Plan, separator: str | None) -> None:
        self.plan, self.separator = plan, separator
        self.dtype, self.kind = OBJECT, "o"

    @once
    def origin(self) -> tuple[Any, Term]:  # type: ignore[override]
        plan, separator = self.plan, self.separator
        texts = np.asarray(fetch(plan.rows, plan.order, plan.columns)[0], object)
        lists = (it.split(separator) if type(it) is str else it for it in texts)
        return np.fromiter(lists, object, len(texts)), plan.rows.position(plan.order)

    @once
    def _text(self) -> Term:
        """With no separator, it has one space between words and none around them."""
        term = self.plan.column.term
        if self.separator is not None:
            return term
        return function(
            "regexp_replace", function("trim", term, _SPACES), f"[{_SPACES}]+", " ", "g"
        )

    def piece(self, at: int) -> Term:
        piece = function("split_item", self._text, self.separator or " ", at + (at >= 0))
        return piece if self.separator else case(piece.ne(""), piece, NULL)

    def count(self) -> Term:
        text, separator = self._text, self.separator or " "
        cut = function("length", text) - function(
            "length", function("replace", text, separator, "")
        )
        count = cut // len(separator) + 1
        return count if self.separator else case(text.eq(""), 0, count)


@method("split", Strings)
def split(plan: Plan, pat: Any = None, *, expand: bool = False) -> Plan:
    require(pat is None or (type(pat) is str and re.fullmatch(r"(?s).|[\w ,;:/-]+", pat)))
    _require_whole(plan)
    require(plan.rows.has_any(plan.column.present()), "this with no strings")
    pieces = Pieces(plan, pat)
    if not expand:
        return plan.holding(pieces)
    require(plan.column.dtype != OBJECT, "this with `expand`")
    most = Reduction(plan.rows, plan.column, lambda *_: (INT64, pieces.count().call("max"))).value()
    require(0 < most <= 64, "this many columns")
    columns = [plan.column.like(pieces.piece(at)) for at in range(most)]
    return plan.frame(columns, Labels.of(pd.RangeIndex(most)))


@method("len", Lists)
def number_of_pieces(plan: Plan) -> Plan:
    pieces: Any = plan.column
    texts = plan.holding(pieces.plan.column)
    require(not texts.column.has_na and plan.rows.has_any(texts.column.present()), "this dtype")
    return _count(texts, pieces.count())


@method("get __getitem__", Lists)
def piece(plan: Plan, i: int) -> Plan:
    pieces: Any = plan.column
    require(type(i) is int and abs(i) < 2**30 and not pieces.plan.column.has_na)
    column = Column(OBJECT, pieces.piece(i), "s")
    require(plan.rows.has_any(column.present()), "this with no such piece")
    column.is_whole = not column.has_missing(plan.rows)
    return plan.holding(column)


class Categories(Part):
    __slots__ = ()


@attribute("cat", Series, takes_proxy=True)
def categorical(own: Tabular) -> Categories:
    own._plan().column.expect("c")
    return Categories(own, lambda real: real.cat)


@attribute("codes", Categories)
def codes(plan: Plan) -> Plan:
    return plan.series(Column(numpy_dtype(plan.column.dtype), plan.column.term), None)


attribute("categories", Categories)(lambda plan: plan.column.dtype.categories)
attribute("ordered", Categories)(lambda plan: plan.column.dtype.ordered)
