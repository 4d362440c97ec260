"""The examples of `docs/kernels.md` and of the docstrings run."""

import doctest
import re
from pathlib import Path

import numpy as np

from spelter import _kernel


def test_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "kernels.md").read_text()
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.S):
        exec(example, namespace)
    assert namespace["image"].shape == (800, 1000)
    assert namespace["ewma"](np.array([3.0, 5.0, 4.0]), 0.5).tolist() == [3, 4, 4]


def test_the_docstrings():
    failed, attempted = doctest.testmod(_kernel)
    assert attempted and not failed
