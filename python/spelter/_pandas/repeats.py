"""Methods that count or drop repeated values."""

from typing import Any

from spelter._pandas.columns import INT64, OBJECT, Column, truth
from spelter._pandas.groups import Grouping, counted
from spelter._pandas.labels import Keyed, as_level
from spelter._pandas.lazy import BOTH, Frame, Series, listed, method, require
from spelter._pandas.plans import Plan
from spelter._pandas.rows import Source, looked_up
from spelter._pandas.storage import fetch
from spelter._pandas.terms import HEIGHT, Term


@method("value_counts", Series)
def value_counts(
    plan: Plan,
    normalize: bool = False,
    sort: bool = True,
    ascending: bool = False,
    *,
    dropna: bool = True,
) -> Plan:
    column = plan.column
    require(column.is_masked or not column.has_na, "this dtype")
    require(dropna or not (column.is_masked or column.kind == "c" or column.dtype == OBJECT))
    grouping = Grouping(plan, [column], [plan.name], False, dropna)
    counts = grouping.total("size", column)
    result = grouping.result([counts], None)
    if column.kind == "c":
        # All categories are counted, in their own order.
        source, groups = Source(len(column.dtype.categories)), grouping.groups
        found = looked_up(source.row, groups.rows, groups.columns[0].term, counts.term)
        counts, index = Column(INT64, found.filled(0)), [column.like(source.row)]
        result = Plan(source, source.order, Keyed(index, [plan.name], None), [counts], None)
    return counted(result, counts, sort, ascending, normalize)


@method("value_counts", Frame)
def row_counts(
    plan: Plan,
    subset: Any = None,
    normalize: bool = False,
    sort: bool = True,
    ascending: bool = False,
    dropna: bool = True,
) -> Plan:
    names = plan.names if subset is None else listed(subset)
    keys = [as_level(plan[name], plan.rows).expect("bifMms") for name in names]
    grouping = Grouping(plan, keys, names, False, dropna)
    counts = grouping.size()
    index = Keyed(grouping.groups.columns, names, None, subset is None or type(subset) is list)
    return counted(
        grouping.result([counts], None).indexed(index), counts, sort, ascending, normalize
    )


@method("mode", Series)
def mode(plan: Plan, dropna: bool = True) -> Plan:
    column = plan.column
    require(dropna is True and (column.dtype != OBJECT or column.kind == "s"))
    grouping = Grouping(plan, [column], [None])
    counts, groups = grouping.size().term, grouping.groups
    is_commonest = counts.eq(groups.rows.window(counts.call("max")))
    return grouping.result(groups.columns, None, plan.name).where(is_commonest).renumbered()


@method("unique", Series)
def unique(plan: Plan) -> Any:
    column = plan.column
    require(column.dtype != OBJECT or column.is_whole, "this on objects that are missing")
    groups = Grouping(plan, [column], [None], sort=False, dropna=False).groups
    return fetch(groups.rows, groups.order, groups.columns)[0]


def _is_repeat(plan: Plan, subset: Any, keep: Any) -> Term:
    columns = plan.columns if subset is None else [plan[name] for name in listed(subset)]
    require(columns and all(it.dtype != OBJECT or it.is_whole for it in columns))
    rows, keys = plan.rows, [it.term for it in columns]
    if keep is False:
        return rows.window(HEIGHT, keys) > 1
    rank = rows.rank(plan.order)
    return rank.ne(rows.window(rank.call({"first": "min", "last": "max"}[keep]), keys))


@method("duplicated", Frame)
def duplicated(plan: Plan, subset: Any = None, keep: Any = "first") -> Plan:
    return plan.series(truth(_is_repeat(plan, subset, keep)), plan.name)


@method("duplicated", Series)
def duplicated_values(plan: Plan, keep: Any = "first") -> Plan:
    return duplicated(plan, None, keep)


@method("drop_duplicates", *BOTH)
def drop_duplicates(
    plan: Plan, subset: Any = None, *, keep: Any = "first", ignore_index: bool = False
) -> Plan:
    result = plan.where(~_is_repeat(plan, subset, keep))
    return result.renumbered() if ignore_index else result
