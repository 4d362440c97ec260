"""Random programs give NumPy's answers in strict mode, and again on other extents and values.

Answers are compared exactly, apart from a few statistics. A failure prints the program.
"""

import contextlib

import pytest
from hypothesis import given, note
from hypothesis import strategies as st
from oracle import DTYPES, FLOATS, Raised, assert_same, assert_same_arguments, examples, outcome
from programs import inputs
from programs.moves import CONTROL, ELEMENTWISE, FOLDS, INDEXING, SHIFTS, VIEWS, WRITES, make
from programs.writer import Ended, Writer, define, without_assertions

import spelter

EVERYTHING = ELEMENTWISE + VIEWS + FOLDS + SHIFTS + INDEXING + WRITES + CONTROL
PLAIN = (*FLOATS, "int64", "int32")
FAMILIES = {
    "elementwise": (ELEMENTWISE + VIEWS, DTYPES),
    "reductions": (ELEMENTWISE[:3] + VIEWS + 2 * FOLDS, PLAIN),
    "stencils": (ELEMENTWISE[:3] + VIEWS[:3] + FOLDS[:2] + 3 * SHIFTS + WRITES[:3], PLAIN),
    "indexing": (ELEMENTWISE[:3] + VIEWS[:4] + FOLDS[:2] + 2 * INDEXING + WRITES[4:], PLAIN),
    "writes": (ELEMENTWISE[:3] + VIEWS + FOLDS[:2] + 2 * WRITES + CONTROL, PLAIN),
    "iterations": (ELEMENTWISE[:3] + VIEWS[:3] + FOLDS + SHIFTS + 2 * CONTROL, PLAIN),
    "everything": (EVERYTHING, DTYPES),
}
SETTINGS = [{"threads": 3}, {"threads": 1}, {"threads": 2, "isa": "128"}, {"isa": "scalar"}]
# NumPy's own sum along an outer axis is naive, and the guards allow it thousands of terms.
STATISTIC_ULPS = 20_000


def arguments(text):
    return eval(text, {"array": inputs.array})


def check(source, text):
    theirs, ours = arguments(text), arguments(text)
    expected = outcome(define(source), theirs)
    if isinstance(expected, Raised) and isinstance(expected.error, AssertionError):
        return  # on these arguments the program has no single right answer
    source = without_assertions(source)
    note(f"{source}program(*{text})")
    actual = outcome(spelter.fuse(define(source), strict=True), ours)
    if isinstance(actual, Raised) or isinstance(expected, Raised):
        assert_same(actual, expected)
    else:
        assert_same(actual[0], expected[0])
        assert_same(actual[1], expected[1], STATISTIC_ULPS, "the statistics")
    assert_same_arguments(ours, theirs)


@st.composite
def programs(draw, moves, dtypes):
    """A program's source, and the text of some lists of arguments."""
    rank = draw(st.sampled_from([2, 1, 2, 3, 1, 2, 3, 2, 3, 4, 0]))
    specs, extents = draw(inputs.inputs(rank, dtypes)), draw(inputs.extents(rank))
    texts = [inputs.arguments_text(specs, extents, seed) for seed in (0, 10)]
    salt = draw(st.randoms(use_true_random=True)).random()
    writer = Writer(salt, lambda: arguments(texts[0]))
    writer.may_raise = writer.one_in(4)
    with contextlib.suppress(Ended):
        # Each move has a seed of its own, so that Hypothesis shrinks by leaving moves out.
        for seed in draw(st.lists(st.integers(0, 2**16), min_size=2, max_size=24)):
            writer.random.seed(f"{salt} {seed}")
            make(writer, moves, 1 + seed % 2)
    # Nearby extents, which share a cached plan unless it was specialised on them.
    nearby = [n + writer.pick([0, 1, 2, 16]) if n > 4 else writer.integer(0, 6) for n in extents]
    return writer.source(), [*texts, inputs.arguments_text(specs, nearby, 20)]


@pytest.mark.parametrize("family", FAMILIES)
@examples(100)
@given(data=st.data())
def test_programs_agree_with_numpy(family, data):
    source, texts = data.draw(programs(*FAMILIES[family]))
    with spelter.settings(**data.draw(st.sampled_from(SETTINGS))):
        for text in texts:
            check(source, text)
