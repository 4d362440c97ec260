"""The 22 TPC-H queries with the validation parameters. Size is the scale factor.

Six queries also have a pandas reference and a Polars lazy version; for the rest, DuckDB is the
reference. DuckDB and Spelter keep money as DECIMAL, while the other engines load it as doubles.
"""

from datetime import date
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
from numba import prange

from peers import rust
from peers.array_engines import Array, Kernel, share
from peers.core import Data, Run, Workload
from peers.engines import THREADS, add_polars_sql, add_sql, float_tables, with_pandas, with_polars
from peers.tpch_data import SQL, parquet_files

col = pl.col
Frame: TypeAlias = pd.DataFrame
Lazy: TypeAlias = pl.LazyFrame
REVENUE = col("l_extendedprice") * (1 - col("l_discount"))


@lru_cache(maxsize=1)
def generate(scale: float) -> Data:
    paths = parquet_files(scale)
    data = Data(**{name: pq.read_table(path) for name, path in paths.items()})
    data.folder = paths["lineitem"].parent
    return data


Q = {n: Workload(f"q{n:02}", "tpch", generate, (1,), rtol=1e-7) for n in SQL}
Q[1].traffic, Q[6].traffic = (38 * 6e6, 0), (28 * 6e6, 0)  # uncompressed columns, read in full


def revenue(rows: Frame) -> pd.Series:
    return rows.l_extendedprice * (1 - rows.l_discount)


@with_pandas(Q[1])
def _(lineitem: Frame, **_: Frame) -> Frame:
    keys = ["l_returnflag", "l_linestatus"]
    values = ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]
    rows = lineitem[keys + values][lineitem.l_shipdate <= "1998-09-02"]
    rows = rows.assign(net=revenue(rows), charge=lambda r: r.net * (1 + r.l_tax))
    return rows.groupby(keys, as_index=False).agg(
        sum_qty=("l_quantity", "sum"),
        sum_base_price=("l_extendedprice", "sum"),
        sum_disc_price=("net", "sum"),
        sum_charge=("charge", "sum"),
        avg_qty=("l_quantity", "mean"),
        avg_price=("l_extendedprice", "mean"),
        avg_disc=("l_discount", "mean"),
        count_order=("net", "size"),
    )


@with_polars(Q[1])
def _(lineitem: Lazy, **_: Lazy) -> Lazy:
    return (
        lineitem.filter(col("l_shipdate") <= date(1998, 9, 2))
        .group_by("l_returnflag", "l_linestatus")
        .agg(
            sum_qty=col("l_quantity").sum(),
            sum_base_price=col("l_extendedprice").sum(),
            sum_disc_price=REVENUE.sum(),
            sum_charge=(REVENUE * (1 + col("l_tax"))).sum(),
            avg_qty=col("l_quantity").mean(),
            avg_price=col("l_extendedprice").mean(),
            avg_disc=col("l_discount").mean(),
            count_order=pl.len(),
        )
        .sort("l_returnflag", "l_linestatus")
    )


@with_pandas(Q[3])
def _(customer: Frame, orders: Frame, lineitem: Frame, **_: Frame) -> Frame:
    buyers = customer[["c_custkey"]][customer.c_mktsegment == "BUILDING"]
    early = orders[["o_orderkey", "o_custkey", "o_orderdate", "o_shippriority"]]
    early = early[early.o_orderdate < "1995-03-15"]
    late = lineitem[["l_orderkey", "l_extendedprice", "l_discount"]]
    late = late[lineitem.l_shipdate > "1995-03-15"]
    rows = buyers.merge(early, left_on="c_custkey", right_on="o_custkey")
    rows = rows.merge(late, left_on="o_orderkey", right_on="l_orderkey").assign(revenue=revenue)
    keys = ["l_orderkey", "o_orderdate", "o_shippriority"]
    totals = rows.groupby(keys, as_index=False).revenue.sum()
    top = totals.sort_values(["revenue", "o_orderdate"], ascending=[False, True]).head(10)
    return top[["l_orderkey", "revenue", "o_orderdate", "o_shippriority"]]


@with_polars(Q[3])
def _(customer: Lazy, orders: Lazy, lineitem: Lazy, **_: Lazy) -> Lazy:
    day = date(1995, 3, 15)
    return (
        customer.filter(col("c_mktsegment") == "BUILDING")
        .join(orders.filter(col("o_orderdate") < day), left_on="c_custkey", right_on="o_custkey")
        .join(lineitem.filter(col("l_shipdate") > day), left_on="o_orderkey", right_on="l_orderkey")
        .group_by("o_orderkey", "o_orderdate", "o_shippriority")
        .agg(revenue=REVENUE.sum())
        .select("o_orderkey", "revenue", "o_orderdate", "o_shippriority")
        .sort("revenue", "o_orderdate", descending=[True, False])
        .head(10)
    )


@with_pandas(Q[6])
def _(lineitem: Frame, **_: Frame) -> float:
    rows = lineitem[["l_extendedprice", "l_discount"]][
        lineitem.l_shipdate.between("1994-01-01", "1994-12-31")
        & lineitem.l_discount.between(0.05, 0.07)
        & (lineitem.l_quantity < 24)
    ]
    return (rows.l_extendedprice * rows.l_discount).sum()


@with_polars(Q[6])
def _(lineitem: Lazy, **_: Lazy) -> Lazy:
    return lineitem.filter(
        col("l_shipdate").is_between(date(1994, 1, 1), date(1994, 12, 31)),
        col("l_discount").is_between(0.05, 0.07),
        col("l_quantity") < 24,
    ).select((col("l_extendedprice") * col("l_discount")).sum())


@with_pandas(Q[12])
def _(orders: Frame, lineitem: Frame, **_: Frame) -> Frame:
    rows = lineitem[["l_orderkey", "l_shipmode"]][
        lineitem.l_shipmode.isin(["MAIL", "SHIP"])
        & (lineitem.l_commitdate < lineitem.l_receiptdate)
        & (lineitem.l_shipdate < lineitem.l_commitdate)
        & lineitem.l_receiptdate.between("1994-01-01", "1994-12-31")
    ].merge(orders[["o_orderkey", "o_orderpriority"]], left_on="l_orderkey", right_on="o_orderkey")
    high = rows.o_orderpriority.isin(["1-URGENT", "2-HIGH"])
    groups = rows.assign(high=high, low=~high).groupby("l_shipmode", as_index=False)
    return groups[["high", "low"]].sum()


@with_polars(Q[12])
def _(orders: Lazy, lineitem: Lazy, **_: Lazy) -> Lazy:
    high = col("o_orderpriority").is_in(["1-URGENT", "2-HIGH"])
    return (
        lineitem.filter(
            col("l_commitdate") < col("l_receiptdate"),
            col("l_shipdate") < col("l_commitdate"),
            col("l_receiptdate").is_between(date(1994, 1, 1), date(1994, 12, 31)),
            (col("l_shipmode") == "MAIL") | (col("l_shipmode") == "SHIP"),
        )
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .group_by("l_shipmode")
        .agg(high=high.sum(), low=(~high).sum())
        .sort("l_shipmode")
    )


@with_pandas(Q[14])
def _(lineitem: Frame, part: Frame, **_: Frame) -> float:
    rows = lineitem[["l_partkey", "l_extendedprice", "l_discount"]][
        lineitem.l_shipdate.between("1995-09-01", "1995-09-30")
    ].merge(part[["p_partkey", "p_type"]], left_on="l_partkey", right_on="p_partkey")
    net = revenue(rows)
    return 100 * net[rows.p_type.str.startswith("PROMO")].sum() / net.sum()


@with_polars(Q[14])
def _(lineitem: Lazy, part: Lazy, **_: Lazy) -> Lazy:
    promoted = pl.when(col("p_type").str.starts_with("PROMO")).then(REVENUE).otherwise(0)
    return (
        lineitem.filter(col("l_shipdate").is_between(date(1995, 9, 1), date(1995, 9, 30)))
        .join(part, left_on="l_partkey", right_on="p_partkey")
        .select(100 * promoted.sum() / REVENUE.sum())
    )


Q19_CASES = (  # brand, containers, least quantity, largest size
    ("Brand#12", ["SM CASE", "SM BOX", "SM PACK", "SM PKG"], 1, 5),
    ("Brand#23", ["MED BAG", "MED BOX", "MED PKG", "MED PACK"], 10, 10),
    ("Brand#34", ["LG CASE", "LG BOX", "LG PACK", "LG PKG"], 20, 15),
)


@with_pandas(Q[19])
def _(lineitem: Frame, part: Frame, **_: Frame) -> float:
    rows = lineitem[["l_partkey", "l_quantity", "l_extendedprice", "l_discount"]][
        lineitem.l_shipmode.isin(["AIR", "AIR REG"])
        & (lineitem.l_shipinstruct == "DELIVER IN PERSON")
    ].merge(
        part[["p_partkey", "p_brand", "p_container", "p_size"]],
        left_on="l_partkey",
        right_on="p_partkey",
    )
    wanted = pd.Series(False, rows.index)
    for brand, containers, quantity, size in Q19_CASES:
        wanted |= (
            (rows.p_brand == brand)
            & rows.p_container.isin(containers)
            & rows.l_quantity.between(quantity, quantity + 10)
            & rows.p_size.between(1, size)
        )
    return revenue(rows)[wanted].sum()


@with_polars(Q[19])
def _(lineitem: Lazy, part: Lazy, **_: Lazy) -> Lazy:
    parts = [
        (col("p_brand") == brand) & col("p_container").is_in(boxes) & (col("p_size") <= size)
        for brand, boxes, _, size in Q19_CASES
    ]
    amounts = [
        (col("p_brand") == brand) & col("l_quantity").is_between(least, least + 10)
        for brand, _, least, _ in Q19_CASES
    ]
    wanted = part.filter(pl.any_horizontal(parts), col("p_size") >= 1)
    return (
        lineitem.filter(
            (col("l_shipmode") == "AIR") | (col("l_shipmode") == "AIR REG"),
            col("l_shipinstruct") == "DELIVER IN PERSON",
        )
        .join(wanted, left_on="l_partkey", right_on="p_partkey")
        .filter(pl.any_horizontal(amounts))
        .select(REVENUE.sum())
    )


# Queries 1 and 6 compiled by hand, to show what a query compiler could reach.


def lineitem_columns(data: Data, *names: str) -> list[Array]:
    """Numbers as doubles, dates as days since 1970 and one-letter flags as bytes."""
    table = data.load(float_tables)["lineitem"]
    columns = [table[f"l_{name}"].to_numpy() for name in names]
    forms = {"M": lambda c: c.astype(np.int32), "O": lambda c: c.astype("S1").view(np.uint8)}
    return [forms.get(column.dtype.kind, np.asarray)(column) for column in columns]


def days(text: str) -> int:
    return int(np.datetime64(text).astype(int))


Q1_LAST, Q6_FIRST, Q6_END = days("1998-09-02"), days("1994-01-01"), days("1995-01-01")


@Kernel
def q1_kernel(ship: Array, flag: Array, status: Array, values: Array, totals: Array) -> None:
    quantity, price, discount, tax = values
    for part in prange(THREADS):
        lo, hi = share(ship.size, part)
        mine = totals[part]
        for row in range(lo, hi):
            i = np.uint64(row)
            if ship[i] <= Q1_LAST:
                group = np.uint64((flag[i] & 31) * 32 + (status[i] & 31))
                q, p, d, t = quantity[i], price[i], discount[i], tax[i]
                mine[group, 0] += q
                mine[group, 1] += p
                mine[group, 2] += p * (1 - d)
                mine[group, 3] += p * (1 - d) * (1 + t)
                mine[group, 4] += d
                mine[group, 5] += 1


@Q[1].engine("numba")
def _(data: Data) -> Run:
    keys = lineitem_columns(data, "shipdate", "returnflag", "linestatus")
    values = tuple(lineitem_columns(data, "quantity", "extendedprice", "discount", "tax"))

    def run() -> tuple[Array, ...]:
        q1_kernel(*keys, values, totals := np.zeros((THREADS, 1024, 6)))
        total = totals.sum(axis=0)
        groups = np.flatnonzero(total[:, 5])
        q, p, net, charge, d, n = total[groups].T
        flags = ([chr(64 + code) for code in codes] for codes in divmod(groups, 32))
        return *flags, q, p, net, charge, q / n, p / n, d / n, n

    return run


@Kernel
def q6_kernel(ship: Array, quantity: Array, price: Array, discount: Array) -> float:
    total = 0.0
    for i in prange(ship.size):
        d, amount = discount[i], price[i] * discount[i]
        shipped = (ship[i] >= Q6_FIRST) & (ship[i] < Q6_END)
        total += amount * (shipped & (d >= 0.05) & (d <= 0.07) & (quantity[i] < 24))
    return total


def q6_columns(data: Data) -> list[Array]:
    return lineitem_columns(data, "shipdate", "quantity", "extendedprice", "discount")


@Q[6].engine("numba")
def _(data: Data) -> Run:
    columns = q6_columns(data)
    return lambda: q6_kernel(*columns)


rust.add_spelter(Q[6], q6_columns, ours="spelter-lazy")


for _number, _text in SQL.items():
    add_sql(Q[_number], _text)
    add_polars_sql(Q[_number], _text)
