"""Associative arrays against a plain dict, `{(row, col): value}`, and against pandas."""

import functools
import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import examples

import spelter
from spelter import Assoc

STEM = "a stem that is longer than two words/"
TEXTS = st.sampled_from(["", "a", "a\0", "ab", "b", "B", "é", "😀", STEM, STEM + "a", STEM + "b"])
INTEGERS = st.integers(-3, 3) | st.sampled_from([-(2**63), 2**63 - 1, 1000])
FLOATS = st.sampled_from([-np.inf, -1.5, -0.0, 0.0, 1.0, 2.5, 1e300])
KEYS = st.sampled_from([TEXTS, TEXTS, INTEGERS, FLOATS])
NUMBERS = st.integers(-2, 3)
WORDS = st.sampled_from(["", "x", "xy", "y", "z"])
TESTS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def triples(rows, cols, values):
    return st.lists(st.tuples(rows, cols, values), max_size=25)


def cleaned(entries):
    return {place: value for place, value in entries.items() if value not in (0, "")}


def modelled(listed, fold):
    groups = {}
    for row, col, value in listed:
        groups.setdefault((row, col), []).append(value)
    return cleaned({place: fold(values) for place, values in groups.items()})


def made(listed, *args, **options):
    return Assoc(*([it[at] for it in listed] for at in range(3)), *args, **options)


def drawn(data, rows, cols, values):
    """An array and its model. Some have keys whose entries have gone."""
    listed = data.draw(triples(rows, cols, values))
    return made(listed, "last"), modelled(listed, lambda it: it[-1])


def assert_holds(array, entries):
    assert array.triples() == sorted((*place, value) for place, value in entries.items())
    assert array.rows == sorted({row for row, _ in entries})
    assert array.cols == sorted({col for _, col in entries})
    assert (array.shape, array.nnz) == ((len(array.rows), len(array.cols)), len(entries))
    assert array.to_dict() == entries


def united(a, b, op):
    return cleaned(a | b | {place: op(a[place], b[place]) for place in a.keys() & b.keys()})


def shared(a, b, op):
    return cleaned({place: op(a[place], b[place]) for place in a.keys() & b.keys()})


def product(a, b, fold, multiply):
    pairs = [(r, c, multiply(a[r, k], b[j, c])) for r, k in sorted(a) for j, c in b if k == j]
    return modelled(pairs, fold)


FOLDS = {
    "sum": lambda it: functools.reduce(operator.add, it),
    "min": min,
    "max": max,
    "first": lambda it: it[0],
    "last": lambda it: it[-1],
    "count": len,
}


@examples(120)
@given(st.data(), KEYS, KEYS, st.sampled_from([NUMBERS, WORDS]), st.sampled_from([None, *FOLDS]))
def test_duplicates_combine_and_zeros_go(data, rows, cols, values, how):
    listed = data.draw(triples(rows, cols, values))
    assert_holds(
        made(listed, how), modelled(listed, FOLDS[how or ("min" if values is WORDS else "sum")])
    )


@examples(80)
@given(st.data(), KEYS, KEYS)
def test_numbers_align_on_keys(data, rows, cols):
    (a, x), (b, y) = drawn(data, rows, cols, NUMBERS), drawn(data, rows, cols, NUMBERS)
    assert_holds(a + b, united(x, y, operator.add))
    assert_holds(a - b, united(x, {place: -it for place, it in y.items()}, operator.add))
    assert_holds(a * b, shared(x, y, operator.mul))
    assert_holds(a / b, shared(x, y, operator.truediv))
    assert_holds(a & b, dict.fromkeys(x.keys() & y.keys(), 1))
    assert_holds(a | b, dict.fromkeys(x.keys() | y.keys(), 1))
    assert_holds(a ^ b, dict.fromkeys(x.keys() ^ y.keys(), 1))
    assert_holds(a.maximum(b), united(x, y, max))
    assert_holds(a[b], shared(x, y, lambda own, _: own))
    assert_holds(a.mask(b, complement=True), {it: x[it] for it in x.keys() - y.keys()})
    assert_holds((2 - a).T, cleaned({(c, r): 2 - it for (r, c), it in x.items()}))
    assert a.equals(b) == (x == y)
    assert (a + b - b).equals(a)


@examples(60)
@given(st.data(), KEYS)
def test_strings_follow_d4m(data, keys):
    (a, x), (b, y) = drawn(data, keys, TEXTS, WORDS), drawn(data, keys, TEXTS, WORDS)
    n, z = drawn(data, keys, TEXTS, NUMBERS)
    assert_holds(a + b, united(x, y, operator.add))
    assert_holds(a * b, shared(x, y, min))
    assert_holds(a.maximum(b), united(x, y, max))
    assert_holds(a * n, shared(x, z, lambda own, _: own))
    assert_holds(n * a, shared(z, x, lambda own, _: own))
    assert_holds(a + n, united(dict.fromkeys(x, 1), z, operator.add) if z else x)
    assert a.equals(b) == (x == y)
    assert_holds(a.explode().implode(), {it: x[it] for it in x})


@examples(60)
@given(st.data(), KEYS, KEYS, st.sampled_from([NUMBERS, WORDS]))
def test_products(data, outer, inner, values):
    (a, x), (b, y) = drawn(data, outer, inner, values), drawn(data, inner, TEXTS, NUMBERS)
    x = x if values is NUMBERS else dict.fromkeys(x, 1)
    assert_holds(a @ b, product(x, y, sum, operator.mul))
    assert_holds(a.matmul(b, "min_plus"), product(x, y, min, operator.add))
    assert_holds(b.sqin(), product({(c, r): it for (r, c), it in y.items()}, y, sum, operator.mul))
    assert (b.T @ a.T).T.equals(a @ b)


@examples(30)
@given(st.data())
def test_products_that_list_their_terms(data):
    (a, x), (b, y) = drawn(data, INTEGERS, TEXTS, WORDS), drawn(data, TEXTS, TEXTS, NUMBERS)
    inner = {place: place[1] for place in x}
    assert_holds(a.catkeymul(b), product(inner, y, "".join, lambda key, _: key + ";"))
    assert_holds(a.catvalmul(b), product(x, y, "".join, lambda p, q: f"{p},{q},;"))


@examples(80)
@given(st.data(), st.sampled_from([(NUMBERS, 0), (WORDS, "")]), st.sampled_from(TESTS))
def test_comparisons(data, kind, test):
    values, zero = kind
    (a, x), (b, y) = drawn(data, TEXTS, INTEGERS, values), drawn(data, TEXTS, INTEGERS, values)
    other = data.draw(values | st.just("xa" if zero == "" else 0.5))
    assert_holds(test(a, other), {place: it for place, it in x.items() if test(it, other)})
    places = [it for it in x | y if test(x.get(it, zero), y.get(it, zero))]
    assert_holds(test(a, b), dict.fromkeys(places, 1))


@examples(60)
@given(st.data(), KEYS, st.sampled_from([NUMBERS, WORDS]), st.sampled_from([0, 1]))
def test_reductions(data, keys, values, axis):
    a, x = drawn(data, keys, TEXTS, values)
    total = sum if values is NUMBERS else len
    folds = {
        "sum": total,
        "min": min,
        "max": max,
        "count": len,
        "mean": lambda it: total(it) / len(it),
    }
    for name, fold in folds.items():
        listed = [(r, 0, it) if axis else (0, c, it) for (r, c), it in x.items()]
        assert_holds(getattr(a, name)(axis), modelled(listed, fold))
        whole = fold(list(x.values())) if x or name in ("sum", "count") else None
        assert getattr(a, name)() == whole


@examples(80)
@given(st.data(), KEYS, st.booleans())
def test_selections(data, keys, is_lazy):
    listed = data.draw(triples(keys, TEXTS, NUMBERS).filter(len))
    a, x = made(listed), modelled(listed, sum)
    if is_lazy:
        columns = {name: [it[at] for it in listed] for at, name in enumerate("rcv")}
        a = Assoc.from_table(columns, lazy=True)
    first, last, some = data.draw(st.tuples(keys, keys, st.lists(keys, max_size=4)))
    text = data.draw(TEXTS)

    def where(test):
        return {place: it for place, it in x.items() if test(*place)}

    assert_holds(a[first:last, :], where(lambda r, c: first <= r <= last))
    assert_holds(a[first:, :text], where(lambda r, c: first <= r and c <= text))
    assert_holds(a[some, text], where(lambda r, c: r in some and c == text))
    assert_holds(a.T[spelter.startswith(text), :].T, where(lambda r, c: c.startswith(text)))
    assert_holds(a[[first, slice(last, None)], :], where(lambda r, c: r == first or r >= last))
    assert_holds(a[:, spelter.contains(text)], where(lambda r, c: text in c))
    assert (a[first, text], a.get(first, text)) == (x.get((first, text), 0), x.get((first, text)))
    part = data.draw(st.slices(4))
    assert_holds(a.iloc[part, 1:], where(lambda r, c: r in a.rows[part] and c in a.cols[1:]))


def frame(rng, count, distinct, stem):
    """Many keys, of several lengths, that share a stem."""
    names = np.array([f"{stem}{it:x}" for it in rng.integers(0, 8 * distinct, distinct)], object)
    rows, cols = names[rng.integers(0, distinct, (2, count))]
    return pd.DataFrame({"row": rows, "col": cols, "value": rng.integers(-2, 5, count)})


def summed(entries):
    sums = entries.groupby(["row", "col"], as_index=False)["value"].sum()
    return sums[sums["value"] != 0].reset_index(drop=True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("distinct, stem", [(3000, ""), (400_000, ""), (60_000, STEM)])
def test_many_entries_against_pandas(distinct, stem, threads):
    rng = np.random.default_rng(distinct)
    x, y = frame(rng, 90_000, distinct, stem), frame(rng, 70_000, distinct, stem)
    terms = x.merge(y, left_on="col", right_on="row", suffixes=("", "2"))
    terms = terms.assign(col=terms["col2"], value=terms["value"] * terms["value2"])
    with spelter.settings(threads=threads):
        a, b = Assoc(x["row"], x["col"], x["value"]), Assoc.from_table(y)
        for array, entries in [(a, x), (a + b, pd.concat([x, y])), (a @ b, terms)]:
            expected = summed(entries)
            pd.testing.assert_frame_equal(array.load().to_table().to_pandas(), expected)
            assert array.cols == sorted(set(expected["col"]))


@pytest.mark.parametrize("spread", [50_000, 2**62])
def test_many_integer_keys_against_pandas(spread):
    rng = np.random.default_rng(1)
    keys = rng.integers(-spread, spread, 30_000)
    x, y = (pd.DataFrame(rng.choice(keys, (50_000, 2)), columns=["row", "col"]) for _ in "xy")
    total = Assoc(x["row"], x["col"], 2) + Assoc.from_table(y)
    expected = summed(pd.concat([x.assign(value=2), y.assign(value=1)]))
    pd.testing.assert_frame_equal(total.to_table().to_pandas(), expected)


def test_strings_at_one_place_are_joined_in_order():
    rng = np.random.default_rng(2)
    entries = pd.DataFrame({"row": rng.integers(0, 5000, 200_000), "col": 1})
    entries["value"] = rng.choice(list("abcdefg"), len(entries))
    joined = Assoc.from_table(entries, duplicates="sum")
    assert joined.values == entries.groupby("row")["value"].sum().tolist()


def test_a_long_chain_of_steps():
    one = total = Assoc(["a", "b"], "x", [1, 2])
    for step in range(1500):
        total = total + (one if step % 100 else Assoc(f"k{step}", "x", 1))
    assert (total["b", "x"], total.nnz) == (2 * 1486, 17)
