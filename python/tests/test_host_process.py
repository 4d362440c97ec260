"""Threads, fork and Ctrl-C."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spelter

N = 1_000_000
SQUARES = (N - 1) * N * (2 * N - 1) // 6


@spelter.fuse(strict=True)
def sum_of_squares(x):
    return (x * x).sum()


def test_threads_share_an_argument():
    x = np.arange(N)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(sum_of_squares, [x] * 40)) == {SQUARES}
    assert x.flags.writeable


def test_a_fused_function_may_use_threads(agrees):
    def f(x):
        def work(part):
            x[part::4] *= part
            return x[part::4] + 1

        with ThreadPoolExecutor(4) as pool:
            parts = list(pool.map(work, range(4)))
        total = x.sum()
        x[:] = 0
        return parts, total

    agrees(f, np.arange(400_000))


def test_threads_share_a_dictionary_of_arrays():
    x = np.arange(N)
    shared = {"x": x}
    fused = spelter.fuse(lambda p: (p["x"] * p["x"]).sum())
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fused, [shared] * 40)) == {SQUARES}
    assert shared["x"] is x and x.flags.writeable


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works():
    assert sum_of_squares(np.arange(N)) == SQUARES
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(sum_of_squares, [np.arange(N)] * 2).get(60) == [SQUARES] * 2


def test_other_threads_run_during_a_kernel():
    started, order = threading.Event(), []
    other = threading.Thread(target=lambda: started.wait() and order.append("other"))
    x = spelter.asarray(np.arange(8000.0))
    total = np.sin(x[:, None] * x).sum()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets the other thread in
    try:
        other.start()
        started.set()
        float(total)
        order.append("kernel")
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert order == ["other", "kernel"]


# The run would take hours. The child's thread can only speak once the run has let go of the GIL.
ENDLESS = """
import signal, sys, threading, numpy as np, spelter
signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.arange(3e6)
sys.setswitchinterval(1000)
try:
    threading.Timer(0.3, print, ["running"], {"flush": True}).start()
    spelter.fuse(lambda x: np.sin(x[:, None] * x).sum())(x)
except KeyboardInterrupt:
    print("stopped", x.flags.writeable, spelter.fuse(lambda x: x.max())(x))
"""


def test_ctrl_c_stops_a_long_run():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == b"stopped True 2999999.0\n"
        finally:
            child.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="the setting is Linux's")
def test_importing_leaves_the_process_its_huge_pages():
    code = """
import ctypes
prctl, set_disabled, get_disabled = ctypes.CDLL(None).prctl, 41, 42
prctl(set_disabled, 0, 0, 0, 0)
before = prctl(get_disabled, 0, 0, 0, 0)
import spelter
assert prctl(get_disabled, 0, 0, 0, 0) == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)
