"""Comprehensions give what Python's own loops do."""

import functools
import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from frames import in_any_order

import spelter
from spelter import Monoid, col, comprehension, each

RNG = np.random.default_rng(0)
PEOPLE = [{"id": int(at), "town": int(RNG.integers(4))} for at in RNG.permutation(25)]
ORDERS = [{"who": int(RNG.integers(20)), "cost": int(RNG.integers(1, 99))} for _ in range(80)]
PAIRS = [(p, o) for p in PEOPLE for o in ORDERS if p["id"] == o["who"]]


def costs_of(person):
    return [o["cost"] for o in ORDERS if o["who"] == person["id"]]


@pytest.mark.parametrize(
    ("monoid", "expected"),
    [("sum", sum), ("min", min), ("max", max), ("count", len), ("product", math.prod)],
)
def test_a_monoid_of_numbers(monoid, expected):
    a, b = each([5, 3, 8, 2]), each(np.arange(1, 4))
    heads = [x - y for x in [5, 3, 8, 2] for y in range(1, 4) if x % y == 0 and x != y]
    assert comprehension(monoid, a - b, a, b, a % b == 0, a != b).item() == expected(heads)


def test_no_heads_give_the_identity():
    x = each([1, 2])
    none = [comprehension(it, x, x, x > 5).item() for it in ("sum", "product", "count", "max")]
    assert none == [0, 1, 0, None]
    assert not comprehension("any", x > 0, x, x > 5) and comprehension("all", x < 0, x, x > 5)
    assert comprehension(Monoid(max, -math.inf), x, x, x > 5).item() == -math.inf


def test_an_equality_becomes_a_hash_join():
    p, o = each(PEOPLE), each(ORDERS)
    bag = comprehension("bag", (p.town, o.cost), p, o, p.id == o.who)
    assert sorted(bag.rows()) == sorted((p["town"], o["cost"]) for p, o in PAIRS)
    assert (
        re.search("[Jj]oin on (id = who|who = id)", bag.explain()) and "Cross" not in bag.explain()
    )


def test_a_list_keeps_the_order_of_its_bindings_and_a_set_has_no_repeats():
    p, o = each(PEOPLE), each(ORDERS)
    listed = comprehension("list", o, p, o, p.id == o.who)
    assert listed.rows(named=True) == [o for _, o in PAIRS]
    other_way = comprehension("list", p.town * o.cost, o, p, p.id == o.who)["value"].to_list()
    assert other_way == [p["town"] * o["cost"] for o in ORDERS for p in PEOPLE if (p, o) in PAIRS]
    towns = comprehension("set", p.town, p, o, p.id == o.who, o.cost > 90)
    assert sorted(towns["value"]) == sorted({p["town"] for p, o in PAIRS if o["cost"] > 90})


def test_nesting_makes_groups():
    p, o = each(PEOPLE), each(ORDERS)
    own = (o, o.who == p.id)
    head = {
        "id": p.id,
        "total": comprehension("sum", o.cost, *own),
        "orders": comprehension("count", o, *own),
        "costs": comprehension("list", o.cost, *own),
    }
    groups = comprehension("list", head, p)
    expected = [(p["id"], sum(c := costs_of(p)), len(c), c or None) for p in PEOPLE]
    assert groups.rows() == expected
    assert "join on id = who" in groups.explain() and "Cross" not in groups.explain()


def test_nesting_makes_quantifiers_and_outer_joins():
    p, o = each(PEOPLE), each(ORDERS)
    cheap = comprehension("list", p.id, p, comprehension("all", o.cost < 70, o, o.who == p.id))
    assert list(cheap["value"]) == [p["id"] for p in PEOPLE if max(costs_of(p), default=0) < 70]
    cost = each(comprehension("list", o.cost, o, o.who == p.id), or_null=True)
    outer = comprehension("list", (p.id, cost), p, cost)
    assert outer.rows() == [(p["id"], cost) for p in PEOPLE for cost in costs_of(p) or [None]]


def test_three_levels():
    p, q, o = each(PEOPLE), each(PEOPLE), each(ORDERS)
    town = each(comprehension("set", q.town, q))
    spent = comprehension("sum", o.cost, o, o.who == p.id)
    most = comprehension("bag", (town, comprehension("max", spent, p, p.town == town)), town)
    expected = [(t, max(sum(costs_of(p)) for p in PEOPLE if p["town"] == t)) for t in range(4)]
    assert sorted(most.rows()) == expected


def test_a_comprehension_may_read_a_tables_column():
    people, o = spelter.table(PEOPLE), each(ORDERS)
    spent = people.select("id", n=comprehension("sum", o.cost, o, o.who == people["id"]))
    assert in_any_order(spent.rows()) == in_any_order([(p["id"], sum(costs_of(p))) for p in PEOPLE])


def compose(f, g):
    """Of maps `x -> a * x + b` modulo a prime, which is associative but does not commute."""
    return f[0] * g[0] % 1009, (f[1] * g[0] + g[1]) % 1009


def test_a_users_monoid_takes_its_items_in_order():
    affine, p, o = Monoid(compose, (1, 0)), each(PEOPLE), each(ORDERS)
    total = comprehension(affine, (o.cost, p.town), p, o, p.id == o.who)
    expected = functools.reduce(compose, [(o["cost"], p["town"]) for p, o in PAIRS])
    assert tuple(map(int, total)) == expected

    rows = 200_000
    a, b, k = RNG.integers(1, 1009, (3, rows)) % [[1009], [1009], [3]]
    groups = spelter.table({"a": a, "b": b, "k": k}).group_by("k").agg(affine.reduce("a", "b"))
    for key, *total in groups.rows():
        items = zip(a[k == key].tolist(), b[k == key].tolist(), strict=True)
        assert tuple(total) == functools.reduce(compose, items)


def test_a_users_monoid_suits_its_column():
    t = spelter.table({"n": np.array([12, 18, 30], np.int16), "x": [0.5, None, -2.5]})
    largest = Monoid(lambda a, b: b if abs(b) > abs(a) else a, 0)
    gcd = Monoid(np.gcd, 0, commutes=True)
    assert t.select(gcd.reduce("n"), largest.reduce("x")).rows() == [(6, -2.5)]
    assert t.select(col("n") // gcd.reduce("n"))["n"].to_list() == [2, 3, 5]


def test_mistakes():
    a, b = each([1]), each(ORDERS)
    with pytest.raises(spelter.QueryError, match="did you mean `cost`"):
        _ = b.costs
    with pytest.raises(spelter.QueryError, match="bound twice"):
        comprehension("bag", a, a, a)
    with pytest.raises(spelter.QueryError, match="after its use"):
        comprehension("bag", a, a, b.cost > a, b)
    with pytest.raises(spelter.QueryError, match="another table or comprehension"):
        comprehension("sum", b.cost, a).item()
    with pytest.raises(ValueError, match="a monoid is"):
        comprehension("average", a, a)


def test_the_examples():
    made = runpy.run_path(str(Path(__file__).parents[2] / "examples/comprehensions.py"))
    assert sorted(made["directory"].rows())[0] == ("Ada", "555-0101", "Peru")
    assert made["total"].item() == sum(n / d for n in range(1, 9) for d in (2, 3, 4) if n % d == 0)
    assert made["large"].rows() == [(120, 30.0)]
