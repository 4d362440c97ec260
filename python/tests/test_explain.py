"""`explain` says which lines became which loops, in text and in a well-formed picture."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import spelter

X = np.random.default_rng(0).random((400, 250))


@spelter.fuse
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@spelter.fuse
def mixed(x, rounds):
    x = np.fft.fftshift(np.linalg.inv(x + 1))  # <script>&
    for _ in range(rounds):
        for _ in range(3):
            x = x * 0.5
            if x.sum() < -1e9:
                break
        x = np.unwrap(x)
    return x + 1


def shown_text(explanation):
    return " ".join(ElementTree.fromstring(explanation._repr_html_()).itertext())


def test_lines_calls_and_loops():
    line = softmax.__wrapped__.__code__.co_firstlineno + 2
    with spelter.settings(threads=1):
        explanation = softmax.explain(X)
    assert explanation.startswith("softmax: 1 pass in ")
    assert repr(explanation) == str(explanation)
    for text in (explanation, shown_text(explanation)):
        assert "test_explain.py" in text
        assert re.search(rf"\b{line} +e = np.exp\(x - x.max\(axis=1, keepdims=True\)\)", text)
        assert "max, subtract, exp" in text
        assert "400 rows" in text
        assert "250 rows" in text
        assert "writes 800.0 kB" in text
        assert "thread" not in text


def test_hand_overs_are_in_order_and_rounds_are_folded():
    explanation = mixed.explain(X[:9, :9], 50)
    headings = re.findall(
        r"^[| ]*(Pass|\w+ was handed over|\d+ times|Evaluated)", explanation, re.M
    )
    assert headings[:2] == ["Pass", "inv was handed over"]
    assert "50 times" in headings or "49 times" in headings
    assert len(headings) < 24
    assert len(explanation) == pytest.approx(len(mixed.explain(X[:9, :9], 500)), rel=0.1)


def test_users_text_is_escaped():
    explanation = mixed.explain(X[:9, :9], 1)
    assert "<script>" not in explanation.svg()
    assert "# <script>&" in shown_text(explanation)


def test_a_cut_is_shown():
    @spelter.fuse
    def long(x):
        for _ in range(5000):
            x = np.sqrt(x + 1)
        return x

    explanation = long.explain(X[0])
    assert "The graph was cut" in explanation
    assert len(explanation.splitlines()) < 60


def test_explaining_is_a_real_call():
    @spelter.fuse
    def bump(x, by):
        x += by

    x = np.zeros(100)
    assert "+=" in bump.explain(x, by=2)
    assert (x == 2).all()
    with pytest.raises(ValueError, match="broadcast"):
        bump.explain(x, by=X)
    assert "1 pass" in bump.explain(x, by=2)


def test_lazy_arrays():
    x = spelter.asarray(X)
    total = np.exp(x).sum()
    explanation = spelter.explain(total)
    assert "1 pass" in explanation
    assert "100,000 rows" in explanation
    assert float(total) == pytest.approx(np.exp(X).sum())
    assert "0 passes" in spelter.explain(total)
    with pytest.raises(TypeError, match=r"function\.explain"):
        spelter.explain(softmax)


def test_each_query_is_a_step_with_its_plan():
    @spelter.fuse
    def counts(t, x):
        for least in (1.5, 2.5, -3.5):
            x = x + len(t.filter(spelter.col("a") > least).to_dict()["a"])
        return x

    explanation = counts.explain(spelter.table({"a": [1.0, 2.0, 3.0]}), X)
    assert re.match(r"counts: 3 queries in .*, 1 pass in .*, nothing handed over", explanation)
    for text in (explanation, shown_text(explanation)):
        assert "3 times" in text
        assert "gives 6 rows" in text
        assert "Filter a > 1.5" in text
        assert "x = x + len(t.filter" in text
