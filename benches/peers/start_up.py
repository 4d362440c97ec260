"""First calls and imports, each in a fresh process: `python -m peers.start_up --help`."""

import argparse
import importlib
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, TypeVar

from peers.run import choose, set_threads

if TYPE_CHECKING:
    from peers.core import Run, Workload

T = TypeVar("T")
FAMILIES = ("arrays", "everyday")
FUNCTIONS = ("peers.arrays", "peers.everyday_functions")
IMPORTS = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
import spelter
print(middle - start, time.perf_counter() - middle)
"""


def in_fresh_process(function: Callable[..., T], *args: object) -> T:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def load(name: str) -> "Workload":
    for family in FAMILIES:
        importlib.import_module(f"peers.{family}")
    return importlib.import_module("peers.core").WORKLOADS[name]


def milliseconds(run: "Run") -> float:
    start = time.perf_counter()
    run()
    return 1e3 * (time.perf_counter() - start)


def first_call_of_jax(name: str, size: int) -> float:
    workload = load(name)
    return milliseconds(workload.engines["jax"](workload.generate(size)))


def change_coefficients() -> None:
    for module in map(importlib.import_module, FUNCTIONS):
        for name, value in vars(module).items():
            if isinstance(value, float):
                setattr(module, name, value * 1.001)
            elif isinstance(value, FunctionType) and value.__module__ == module.__name__:
                defaults = value.__defaults__ or ()
                value.__defaults__ = tuple(d * 1.001 if type(d) is float else d for d in defaults)


def calls_of_spelter(name: str, size: int) -> list[tuple[float, int]]:
    """The time and the plans compiled: at first, warm, at a new length and with new constants."""
    workload = load(name)
    compiled_so_far = importlib.import_module("spelter._native").compilations

    def measure(run: "Run") -> tuple[float, int]:
        before = compiled_so_far()
        return milliseconds(run), compiled_so_far() - before

    prepare = workload.engines["spelter-fuse"]
    run = prepare(workload.generate(size))
    first, warm = measure(run), min(measure(run) for _ in range(5))
    longer = measure(prepare(workload.generate(size + size // 10 + 1)))
    change_coefficients()
    return [first, warm, longer, measure(run)]


def show_imports(rounds: int) -> None:
    runs = [subprocess.check_output([sys.executable, "-c", IMPORTS]) for _ in range(rounds)]
    numpy, spelter = (
        1e3 * statistics.median(float(run.split()[column]) for run in runs) for column in (0, 1)
    )
    print(f"import numpy: {numpy:.1f} ms; then spelter: {spelter:.1f} ms, {spelter / numpy:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["arrays"], help="workloads, families or globs")
    parser.add_argument("--size", type=lambda text: int(float(text)), default=10_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=1, help="processes for each first call")
    args = parser.parse_args()
    set_threads(args.threads)

    print("Milliseconds, with the number of plans compiled in brackets.")
    titles = ("spelter", "warm", "new length", "new coefficient")
    print(f"{'workload':<20}{'jax':>8}{''.join(f'{t:>17}' for t in titles)}  jax / spelter")
    ratios = []
    for name, workload in choose(parser, args.names, FAMILIES).items():
        ours = [in_fresh_process(calls_of_spelter, name, args.size) for _ in range(args.rounds)]
        calls = [statistics.median_low(column) for column in zip(*ours, strict=True)]
        cells = "".join(f"{f'{took:.2f} ({plans})':>17}" for took, plans in calls)
        if "jax" in workload.engines:
            jax = statistics.median(
                in_fresh_process(first_call_of_jax, name, args.size) for _ in range(args.rounds)
            )
            ratios.append(jax / calls[0][0])
            print(f"{name:<20}{jax:>8.1f}{cells}{ratios[-1]:>15.1f}", flush=True)
        else:
            print(f"{name:<28}{cells}", flush=True)
    if ratios:
        print(f"jax / spelter, geometric mean: {statistics.geometric_mean(ratios):.1f}")
    show_imports(rounds=9)


if __name__ == "__main__":
    main()
