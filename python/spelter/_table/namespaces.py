"""An expression's `.str`, `.dt` and `.name`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from spelter._table import types

if TYPE_CHECKING:
    from spelter._table.expressions import Expr


class _Namespace:
    __slots__ = ("_expr",)
    _prefix: str

    def __init__(self, expr: "Expr") -> None:
        self._expr = expr

    def _call(self, name: str, *args: Any) -> "Expr":
        return self._expr._call(self._prefix + name, *args)


def _plain(name: str) -> Callable[[Any], "Expr"]:
    def apply(self: _Namespace) -> "Expr":
        return self._call(name)

    apply.__name__ = name
    return apply


class Names(_Namespace):
    """Names made from a column's own, which tell apart what is made from `spelter.all()`."""

    def prefix(self, prefix: str) -> "Expr":
        return self._affixed(prefix, "")

    def suffix(self, suffix: str) -> "Expr":
        return self._affixed("", suffix)

    def _affixed(self, prefix: str, suffix: str) -> "Expr":
        from spelter._table.expressions import Expr

        return Expr(self._expr._node.affixed(prefix, suffix))


class Strings(_Namespace):
    """Positions and lengths are in characters, from 0. A pattern is a regular expression."""

    _prefix = "str."

    len_chars, len_bytes, reverse = _plain("len_chars"), _plain("len_bytes"), _plain("reverse")
    to_lowercase, to_uppercase = _plain("to_lowercase"), _plain("to_uppercase")
    to_titlecase = _plain("to_titlecase")

    def starts_with(self, prefix: Any) -> "Expr":
        return self._call("starts_with", prefix)

    def ends_with(self, suffix: Any) -> "Expr":
        return self._call("ends_with", suffix)

    def contains(self, pattern: Any, *, literal: bool = False) -> "Expr":
        return self._call("contains_literal" if literal else "contains", pattern)

    def count_matches(self, pattern: Any) -> "Expr":
        return self._call("count_matches", pattern)

    def extract(self, pattern: Any, group_index: int = 1) -> "Expr":
        """A group of the first match, or null if there is no match."""
        return self._call("extract", pattern, group_index)

    def replace(self, pattern: str, value: str, *, literal: bool = False) -> "Expr":
        """Replaces the first match. `$1` stands for a group."""
        return self._call("replace", pattern, value, literal)

    def replace_all(self, pattern: Any, value: Any, *, literal: bool = False) -> "Expr":
        return self._call("replace_all", pattern, value, literal)

    def strip_chars(self, characters: Any = None) -> "Expr":
        """By default, white space."""
        return self._call("strip_chars", characters)

    def strip_chars_start(self, characters: Any = None) -> "Expr":
        return self._call("strip_chars_start", characters)

    def strip_chars_end(self, characters: Any = None) -> "Expr":
        return self._call("strip_chars_end", characters)

    def strip_prefix(self, prefix: Any) -> "Expr":
        return self._call("strip_prefix", prefix)

    def strip_suffix(self, suffix: Any) -> "Expr":
        return self._call("strip_suffix", suffix)

    def slice(self, offset: Any, length: Any = None) -> "Expr":
        return self._call("slice", offset, length)

    def head(self, n: Any) -> "Expr":
        return self._call("head", n)

    def tail(self, n: Any) -> "Expr":
        return self._call("tail", n)

    def pad_start(self, length: Any, fill_char: str = " ") -> "Expr":
        return self._call("pad_start", length, fill_char)

    def pad_end(self, length: Any, fill_char: str = " ") -> "Expr":
        return self._call("pad_end", length, fill_char)

    def zfill(self, length: Any) -> "Expr":
        return self._call("zfill", length)

    def to_integer(self, *, strict: bool = True) -> "Expr":
        return self._expr.cast(int, strict=strict)

    def to_date(self, format: str | None = None, *, strict: bool = True) -> "Expr":
        """By a format of `strptime`, or else as ISO 8601."""
        return self._call("to_date", format, strict)

    def to_datetime(self, format: str | None = None, *, strict: bool = True) -> "Expr":
        return self._call("to_datetime", format, strict)

    def strptime(self, dtype: Any, format: str | None = None, *, strict: bool = True) -> "Expr":
        parsed = self.to_datetime(format, strict=strict)
        return parsed if types.name_of(dtype) == types.Datetime() else parsed.cast(dtype)

    def join(self, delimiter: str = "") -> "Expr":
        """An aggregate of the strings that are not null."""
        return self._call("join", delimiter)


class Times(_Namespace):
    """Dates, timestamps and durations. A period is written as `"1y2mo"`, `"3d"` or `"15m"`."""

    _prefix = "dt."

    year, iso_year, quarter = _plain("year"), _plain("iso_year"), _plain("quarter")
    month, week, weekday = _plain("month"), _plain("week"), _plain("weekday")
    day, ordinal_day = _plain("day"), _plain("ordinal_day")
    hour, minute, second = _plain("hour"), _plain("minute"), _plain("second")
    millisecond, microsecond = _plain("millisecond"), _plain("microsecond")
    date, time = _plain("date"), _plain("time")
    nanosecond, days_in_month = _plain("nanosecond"), _plain("days_in_month")
    month_start, month_end = _plain("month_start"), _plain("month_end")
    is_leap_year = _plain("is_leap_year")
    total_days, total_hours = _plain("total_days"), _plain("total_hours")
    total_minutes, total_seconds = _plain("total_minutes"), _plain("total_seconds")
    total_milliseconds = _plain("total_milliseconds")
    total_microseconds = _plain("total_microseconds")

    def strftime(self, format: str) -> "Expr":
        return self._call("strftime", format)

    to_string = strftime

    def epoch(self, time_unit: str = "us") -> "Expr":
        """Since 1970, in d, s, ms, us or ns."""
        return self._call("epoch", time_unit)

    timestamp = epoch

    def replace_time_zone(self, time_zone: str | None) -> "Expr":
        return self._call("replace_time_zone", time_zone)

    def truncate(self, every: str) -> "Expr":
        return self._call("truncate", every)

    def offset_by(self, by: str) -> "Expr":
        return self._call("offset_by", by)

    def convert_time_zone(self, time_zone: str) -> "Expr":
        return self._call("convert_time_zone", time_zone)
