"""Each way to call a transducer in SQL gives what the plain generator gives on each partition."""

import numpy as np
import pytest

import spelter

RNG = np.random.default_rng(2)
STOCK = spelter.table(
    {"symbol": list("ABC") * 30, "day": RNG.permutation(90), "price": RNG.integers(1, 9, 90) / 2}
)


@spelter.transducer(inputs={"day": int, "price": float}, outputs={"peak": int, "top": float})
def records(rows, margin=0.0):
    top = None
    for day, price in rows:
        if top is None or price > top + margin:
            top = price
            yield day, price


@spelter.transducer(outputs={"n": int})
def evens(count):
    for n in range(count):
        yield 2 * n


def run(query, *params):
    return spelter.sql(query, params, stock=STOCK, records=records, evens=evens)


def expected(margin):
    rows = sorted(STOCK.rows())
    partitions = {key: [row[1:] for row in rows if row[0] == key] for key in "ABC"}
    return [(key, *it) for key in "ABC" for it in records.__wrapped__(partitions[key], margin)]


@pytest.mark.parametrize(
    "source",
    [
        "records(TABLE stock PARTITION BY symbol ORDER BY day, margin => 0.5)",
        "records(TABLE(stock) PARTITION BY (symbol) ORDER BY (day, price DESC), 0.5)",
        "records(stock PARTITION BY stock.symbol ORDER BY -day DESC, price, margin = 1 / 2)",
        "RECORDS(margin := 0.5, rows => TABLE stock PARTITION BY symbol ORDER BY day)",
        "records((FROM stock) PARTITION BY symbol ORDER BY day, 0.5)",
        "records((SELECT price p, symbol, day FROM stock) PARTITION BY symbol ORDER BY day, 0.5)",
        "records(TABLE(FROM stock s(symbol, d, p)) PARTITION BY symbol ORDER BY d, 0.5)",
        "TABLE(records((SELECT * FROM stock) PARTITION BY symbol ORDER BY day, 0.5))",
        "(SELECT 1), records((SELECT * FROM stock) PARTITION BY symbol ORDER BY day, 0.5)",
        "stock s, TABLE(records(s.day, price, 0.5) OVER (PARTITION BY symbol ORDER BY day)) r",
    ],
)
def test_each_form(source):
    assert run(f"SELECT symbol, peak, top FROM {source} ORDER BY ALL").rows() == expected(0.5)


def test_within_a_query():
    query = """
    WITH cheap AS (FROM stock WHERE price < 99)
    SELECT r.s, count(*) FROM records(TABLE cheap PARTITION BY symbol ORDER BY day, ?) AS r(s)
    JOIN stock ON peak = day WHERE top > 1 GROUP BY 1 ORDER BY 1"""
    counts = [sum(it[0] == key and it[2] > 1 for it in expected(0)) for key in "ABC"]
    assert run(query, 0).rows() == list(zip("ABC", counts, strict=True))
    query = "SELECT s.symbol, r.peak, r.top FROM stock s, TABLE(records(day, price) OVER "
    assert run(query + "(PARTITION BY s.symbol ORDER BY day)) r").rows() == expected(0)


def test_with_no_keys_or_no_table():
    rows = sorted(row[1:] for row in STOCK.rows())
    query = "FROM records((SELECT day, price FROM stock) ORDER BY day)"
    assert run(query).rows() == list(records.__wrapped__(rows))
    assert run("FROM records(stock)").rows() == records(STOCK).rows()
    assert run("FROM evens(3)").rows() == run("FROM TABLE(evens(count => 3))").rows()
    assert run("SELECT sum(a.n * b.n) FROM evens(3) a, TABLE(evens(2)) b").item() == 12
    assert "records" in run("EXPLAIN ANALYZE FROM records(stock)").row(0)[-1]


def test_an_aggregate_of_a_subquery_keeps_its_order():
    assert run(
        "SELECT 1, string_agg((SELECT 'a') ORDER BY day) FROM stock WHERE day < 2"
    ).rows() == [(1, "a,a")]


@pytest.mark.parametrize(
    ("query", "words", "shown"),
    [
        ("FROM recrods(TABLE stock)", "did you mean `records`", "recrods"),
        ("FROM records(TABLE stok)", "did you mean `stock`", "stok"),
        ("FROM records(TABLE stock PARTITION BY symbl)", "did you mean `symbol`", "symbl"),
        ("FROM records(TABLE stock ORDER BY 2)", "cannot be a constant", "2"),
        ("FROM records(1)", "needs a table", "records"),
        ("FROM records((SELECT day, 1 prize, 2 FROM stock))", "did you mean `prize`", "(SELECT"),
        ("FROM records((SELECT day, symbol FROM stock))", "VARCHAR", "records"),
        ("FROM records(TABLE stock, TABLE stock)", "only one table", "stock)"),
        ("FROM stock, records(TABLE stock, price)", "needs a constant", "price"),
        ("FROM stock s, records((SELECT s.day, 1.0))", "depend on the query around it", "(SELECT"),
        ("FROM records(TABLE stock ORDER BY sum(day))", "an aggregate cannot", "sum"),
        ("FROM stock, TABLE(records(day) OVER ())", r"takes 2 columns \(day, price\)", "records"),
        ("SELECT records(day, price) FROM stock", "called in FROM", "records"),
        ("SELECT abs(TABLE stock)", "only a transducer", "stock"),
        ("FROM records(TABLE stock PARTITION symbol)", "syntax error", "PARTITION"),
    ],
)
def test_a_mistake_is_shown_in_the_query(query, words, shown):
    with pytest.raises(spelter.QueryError, match=words) as raised:
        run(query)
    *_, text, marks = str(raised.value).splitlines()
    assert text[marks.index("^") :].startswith(shown)
