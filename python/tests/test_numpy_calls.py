"""Every function and method that is translated gives NumPy's answer, over its keywords.

The calls are in `test_numpy_calls.txt`. There, `;` is a comma within `{...}`.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from oracle import Raised, agree, outcome
from programs.inputs import array

import spelter
from spelter import _functions, _methods, _native

TEXT = Path(__file__).with_suffix(".txt").read_text()
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]
SHAPES = {"v": 7, "w": 7, "m": (4, 6), "n": (4, 6), "q": (6, 6), "t": (2, 4, 6)}
SHAPES |= {"s": (), "e": (0, 3), "p": (5, 3), "holes": (4, 6), "rough": 40, "i": 5, "k": (4, 6)}
KINDS = [("float64", "c"), ("float32", "fortran"), ("int32", "stepped"), ("uint8", "c")]
KINDS += [("bool", "c")]


def argument(name, dtype, layout):
    shape, seed = np.broadcast_shapes(SHAPES[name]), list(SHAPES).index(name)
    dtype = {"holes": "f8", "rough": "f8", "i": "i8", "k": "bool"}.get(name, dtype)
    value = array(shape, dtype, layout, "rough" if name == "rough" else "small", seed)
    if name == "holes":
        value[[0, 0, 2], [0, 3, 3]] = np.nan
    if name == "i":
        value %= 4
    return value


def expansions(line):
    choice = re.search(r"\{([^{}]*)\}", line)
    if not choice:
        return [line.replace(";", ",")]
    start, end = line[: choice.start()], line[choice.end() :]
    return [call for option in choice[1].split(",") for call in expansions(start + option + end)]


def scribble(result):
    """Writes to a result, so that the arguments afterwards show whether it was a view."""
    for item in result if isinstance(result, tuple | list) else [result]:
        if isinstance(item, np.ndarray) and item.flags.writeable:
            item[...] = 1


def check(call, marks, dtype, layout):
    names = [name for name in SHAPES if re.search(rf"(?<![\w.']){name}\b(?![=\w'])", call)]

    def define(body):
        return eval(f"lambda {', '.join(names)}: {body}", {"np": np, "scribble": scribble})

    def arguments():
        return [argument(name, dtype, layout) for name in names]

    function = define(f"({call})")
    strict = "!" not in marks and getattr(outcome(function, arguments()), "dtype", 0) != "float16"
    expected = agree(function, arguments, 16 * ("~" in marks), strict)
    if isinstance(expected, Raised):
        return False
    if "!" in marks:
        refusal = outcome(spelter.fuse(function, strict=True), arguments())
        assert isinstance(getattr(refusal, "error", None), spelter.StrictError)
    agree(define(f"scribble(({call}))"), arguments, strict=strict)
    return True


@pytest.mark.parametrize("line", LINES)
def test_call_agrees_with_numpy(line):
    calls, answered, failures = line.lstrip("~!"), 0, []
    for call in expansions(calls):
        for dtype, layout in KINDS:
            try:
                answered += check(call, line.removesuffix(calls), dtype, layout)
            except AssertionError as error:
                reason = " ".join(f"{error} {error.__cause__ or ''}".split())
                failures.append(f"{call} on {dtype}, {layout}: {reason[:300]}")
                break
    assert not failures, "\n".join(failures)
    assert answered, "NumPy refuses every call on this line"


def test_every_translation_is_in_the_table():
    calls = " ".join(call for line in LINES for call in expansions(line))
    called = set(re.findall(r"\.(\w+)\(", calls))
    registered = {function.__name__ for function in _functions.registry.IMPLEMENTATIONS}
    registered |= {*_native.functions.__all__, *_native.methods.__all__, *_methods.METHODS}
    assert registered - called == {"gradient_along"}
