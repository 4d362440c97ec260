"""Each line of `test_pandas_calls.txt` gives what pandas gives, on frames of several shapes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas_oracle import check, function_of, lookup, sample

LINES = Path(__file__).with_suffix(".txt").read_text().splitlines()
CASES = [line for line in LINES if line and not line.startswith("#")]
USUAL, OTHER = sample(), lookup()
ODD = {
    "empty": sample(0),
    "whole": sample(9, seed=1, gaps=0),
    "all missing": sample(5, seed=2, gaps=1),
    "labelled": sample(20, seed=3).set_axis(
        pd.Index([f"r{7 * it % 20}" for it in range(20)], name="r")
    ),
    "extreme": sample(12, seed=5).assign(
        x=[np.inf, -0.0, 0.0, 1e100, -np.inf, 5e-324] * 2,
        xn=[np.nan, np.inf, -1e100, 0.5] * 3,
        u=[2**63 - 1, -(2**63), 2**53 + 1, 2**53] * 3,
        j=np.array([2**31 - 1, -(2**31), -1] * 4, np.int32),
    ),
    "repeated labels": sample(12, seed=4).set_axis([5, 3, 3, 9] * 3),
}


def program(line):
    return function_of(line.lstrip("~! ").replace("; ", "\n"))


@pytest.mark.parametrize("line", CASES)
def test_it_is_as_in_pandas(line):
    raised = check(program(line), USUAL, OTHER, strict=not line.startswith("~"))
    assert (raised is not None) == line.startswith("!"), raised


@pytest.mark.parametrize("shape", ODD)
def test_odd_frames_are_as_in_pandas(shape, request):
    """A part of the lines for each, unless all are asked for by `-k odd_frames`."""
    step = 1 if "odd_frames" in request.config.option.keyword else len(ODD)
    failures = []
    for line in CASES[list(ODD).index(shape) % step :: step]:
        try:
            check(program(line), ODD[shape], OTHER, strict=False)
        except Exception as error:
            failures.append(f"{line}\n    {' '.join(repr(error).split())[:300]}")
    assert not failures, "\n".join(failures)
