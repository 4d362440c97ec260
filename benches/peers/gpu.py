"""The array family on a GPU, with its data resident: `python -m peers.gpu --help`.

Each engine runs the same function of `xp`, and leaves its arrays on the device. A peer that is not
installed, or has no GPU, is left out and named.
"""

import argparse
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import numpy as np

import spelter
from peers.arrays import REFERENCES
from peers.core import WORKLOADS

Function = Callable[..., Any]

BANDWIDTH_TARGET = 0.85
BOUND_BY_MEMORY = ("polynomial", "filter_sum", "standardize")


class Engine(NamedTuple):
    send: Function
    compile: Callable[[Function], Function]
    wait: Callable[[Any], object]
    fetch: Function


def ours() -> Engine:
    def compiled(reference: Function) -> Function:
        return spelter.fuse(partial(reference, np), device="gpu", strict=True)

    return Engine(partial(spelter.asarray, device="gpu"), compiled, lambda _: None, np.asarray)


def cupy() -> Engine:
    cp = importlib.import_module("cupy")
    device = cp.cuda.Device()
    return Engine(cp.asarray, lambda f: partial(f, cp), lambda _: device.synchronize(), cp.asnumpy)


def jax() -> Engine:
    module = importlib.import_module("jax")
    send = partial(module.device_put, device=module.devices("gpu")[0])
    return Engine(
        send, lambda f: module.jit(partial(f, module.numpy)), module.block_until_ready, np.asarray
    )


def torch() -> Engine:
    module = importlib.import_module("torch")
    module.set_default_device(module.device("cuda", module.cuda.current_device()))
    module.set_default_dtype(module.float64)
    return Engine(
        module.as_tensor,
        lambda f: module.compile(partial(f, module)),
        lambda _: module.cuda.synchronize(),
        lambda result: result.cpu().numpy(),
    )


def median_seconds(engine: Engine, run: Callable[[], object], budget: float) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        began = time.perf_counter()
        engine.wait(run())
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def copy_rate(engine: Engine, size: int, budget: float) -> float:
    """Bytes read and written in a second."""
    # Spelter would see that a copy needs no work.
    copy = engine.compile(lambda xp, x: -x if xp is np else x.copy())
    data = engine.send(np.ones(size))
    return 16 * size / median_seconds(engine, partial(copy, data), budget)


def measure(name: str, size: int, engines: dict[str, Engine], budget: float) -> dict[str, float]:
    """The seconds of each engine that gives NumPy's answer."""
    workload, reference, times = WORKLOADS[name], REFERENCES[name], {}
    data = workload.generate(size)
    expected = workload.canonical(reference(np, **data))
    for label, engine in engines.items():
        try:
            inputs = [engine.send(v) if isinstance(v, np.ndarray) else v for v in data.values()]
            run = partial(engine.compile(reference), *inputs)
            result = run()
            parts = result if isinstance(result, tuple) else (result,)
            workload.check(tuple(map(engine.fetch, parts)), expected)
            times[label] = median_seconds(engine, run, budget)
        except Exception as error:
            print(f"{name} on {label}: {error!r:.200}", file=sys.stderr)
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(REFERENCES), help="workloads")
    parser.add_argument("--size", type=float, default=1e7, help="of most workloads")
    parser.add_argument("--large", type=float, default=1e8, help="of those bound by memory")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    options, engines = parser.parse_args(), {"spelter": ours()}
    for peer in (cupy, jax, torch):
        try:
            engines[peer.__name__] = peer()
        except Exception as error:
            print(f"{peer.__name__} is left out: {error!r:.100}", file=sys.stderr)
    copier = "cupy" if "cupy" in engines else "spelter"
    rate = copy_rate(engines[copier], int(options.large), options.seconds)
    print(f"A copy by {copier} moves {rate / 1e9:.0f} GB/s. Times are in ms.")
    gains: dict[str, list[float]] = {label: [] for label in engines if label != "spelter"}
    has_failed = False
    for name in options.names:
        size = int(options.large if name in BOUND_BY_MEMORY else options.size)
        times = measure(name, size, engines, options.seconds)
        row = [f"{name:20}", *(f"{label} {1e3 * it:8.3f}" for label, it in times.items())]
        if (own := times.pop("spelter", None)) is None:
            has_failed = True
            continue
        if name in BOUND_BY_MEMORY and (traffic := WORKLOADS[name].traffic):
            share = sum(traffic) * size / own / rate
            row.append(f"{share:.0%} of a copy's rate (target {BANDWIDTH_TARGET:.0%})")
        print("  ".join(row), flush=True)
        for label, seconds in times.items():
            gains[label].append(seconds / own)
    for label, each in gains.items():
        if each:
            mean = statistics.geometric_mean(each)
            print(f"{mean:.2f}x {label} at the geometric mean, and {min(each):.2f}x at worst")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
