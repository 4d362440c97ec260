"""The package as a user meets it. `.ci/python` runs these on the installed wheel."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import spelter

ROOT = Path(__file__).parents[2]


def run_elsewhere(source, folder):
    """What `source` prints, when it is run as a script outside the checkout."""
    script = folder / "script.py"
    script.write_text(source)
    environment = os.environ | {"PYTHONPATH": str(Path(spelter.__file__).parents[1])}
    return subprocess.check_output([sys.executable, script], cwd=folder, env=environment, text=True)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_first_example_of_the_readme_runs(tmp_path):
    first = examples("README.md")[0]
    assert "spelter.fuse" in first
    run_elsewhere(first, tmp_path)


def test_the_example_script_runs(tmp_path):
    assert "1 pass" in run_elsewhere((ROOT / "examples/options.py").read_text(), tmp_path)


def test_the_examples_of_the_manual_run(tmp_path):
    assert run_elsewhere("\n".join(examples("docs/python.md")), tmp_path)


@pytest.mark.parametrize("use", ["", "spelter.fuse(lambda x: np.sum(2 * x[1:]))(np.ones(3))"])
def test_nothing_rare_is_imported(tmp_path, use):
    source = f"""
import sys, numpy as np
before = set(sys.modules)
import spelter
{use}
print(*set(sys.modules) - before)
"""
    loaded = set(run_elsewhere(source, tmp_path).split())
    assert "spelter._native" in loaded
    parts = {name.split(".")[1] for name in loaded if name.startswith("spelter.")}
    assert parts == {"_native", "_fuse"}
    assert {name.partition(".")[0] for name in loaded} <= {"spelter", *sys.stdlib_module_names}
