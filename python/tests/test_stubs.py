"""The stubs describe the extension that was built, and let a user's code be checked."""

import subprocess
import sys


def run(module, *arguments, directory):
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=directory)
    return (done.stdout + done.stderr).splitlines()


def test_stubs_match_the_extension(tmp_path):
    complaints = run("mypy.stubtest", "spelter._native", "--concise", directory=tmp_path)
    # NumPy's methods are callable descriptors, which stubtest does not take for functions.
    harmless = ("is not a function", "__all__ is not present in stub")
    assert [line for line in complaints if not line.endswith(harmless)] == []


def test_a_users_mistake_is_found(tmp_path):
    program = """
import numpy as np, spelter
x = spelter.asarray(np.ones((2, 3)))
y: spelter.Array = (2 * x - x.mean(axis=0)).sum(axis=1, keepdims=True).reshape(-1)
x.sum(axes=0)
"""
    errors = [line for line in run("mypy", "-c", program, directory=tmp_path) if "error:" in line]
    assert len(errors) == 1
    assert "axes" in errors[0]
