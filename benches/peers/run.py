"""Time workloads on several engines: `python -m peers.run --help`."""

import argparse
import fnmatch
import importlib
import json
import os
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from peers.core import Run, Workload

FAMILIES = (
    "arrays",
    "everyday",
    "tables",
    "tpch",
    "queries",
    "algebra",
    "sparse_products",
    "sparse_steps",
    "graphs",
    "graph_queries",
    "assoc",
    "transducers",
    "mixing",
    "recursion",
    "sparql",
    "untuned",
)
INPUTS = ("loaded", "arrow", "parquet")
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "SPELTER_THREADS",
)
TUNING = {  # settings an expert would know about; none is a default
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "POLARS_THP": "1",
    "XLA_FLAGS": "--xla_cpu_prefer_vector_width=512",
}
TURN_SECONDS = 0.04  # an engine repeats its call for this long before the next one's turn
SETTLE_SECONDS = 0.02  # lets the previous engine's worker threads stop spinning
NOT_PEERS = ("spelter*", "rust", "c", "c-*")
ROUNDING = ("polars", "datafusion")  # their quotients of decimals are decimals, not doubles
CACHE_BYTES = 64e6  # below this much traffic, main memory is not the limit


@dataclass
class Timing:
    """One engine on one workload at one size. Times are in milliseconds."""

    workload: str
    size: int
    engine: str
    first: float | None = None
    median: float | None = None
    fastest: float | None = None
    floor: float | None = None
    error: str | None = None
    calls: int = 0
    turns: list[float] = field(default_factory=list)


def input_of(engine: str) -> str:
    """What an engine reads. It is compared only with those that read the same."""
    return next((kind for kind in INPUTS if engine.endswith(f"-{kind}")), "loaded")


def is_peer(engine: str) -> bool:
    return not any(fnmatch.fnmatch(engine, pattern) for pattern in NOT_PEERS)


def parse_size(text: str) -> float:
    """Only a scale factor may be a fraction."""
    size = float(text)
    return int(size) if size >= 1 else size


def memory_floor(workload: "Workload", units: int, limits: dict[str, float]) -> float | None:
    """Time to stream the inputs once and write the outputs once, from `limits.c`."""
    if not limits or not workload.traffic or sum(workload.traffic) * units < CACHE_BYTES:
        return None
    read, written = (units * per_unit for per_unit in workload.traffic)
    read_rate = max(value for key, value in limits.items() if key.startswith("read_"))
    fill = min(value for key, value in limits.items() if key.startswith("fill_80mb_reused"))
    return read / read_rate / 1e6 + written / 80e6 * fill


def take_turn(run: "Run") -> list[float]:
    """Call repeatedly; each time includes allocating and releasing the result."""
    time.sleep(SETTLE_SECONDS)
    samples: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while not samples or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        samples.append(1e3 * (time.perf_counter() - start))
    return samples


def measure(
    workload: "Workload", size: int, limits: dict[str, float], args: argparse.Namespace
) -> list[Timing]:
    """Check every engine against the reference, then time them in interleaved turns."""
    data = workload.generate(size)
    floor = memory_floor(workload, workload.units(data) if workload.units else size, limits)
    reference = next(iter(workload.engines))
    expected = None
    timings: list[Timing] = []
    ready: list[tuple[Timing, Run]] = []
    for name, prepare in workload.engines.items():
        wanted = name in args.engines if args.engines else input_of(name) in args.inputs
        if not wanted and name != reference:
            continue
        timing = Timing(workload.name, size, name, floor=floor)
        try:
            run = prepare(data)
            start = time.perf_counter()
            result = run()
            timing.first = 1e3 * (time.perf_counter() - start)
            if expected is None:
                expected = workload.canonical(result)
            else:
                workload.check(result, expected, may_round=name.startswith(ROUNDING))
            del result
        except Exception as error:
            if name == reference:
                raise
            timing.error = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if wanted:
            timings.append(timing)
            if timing.error is None:
                ready.append((timing, run))
    for _ in range(args.rounds):
        for timing, run in ready:
            if sum(timing.turns) < 1e3 * args.budget:
                samples = take_turn(run)
                timing.calls += len(samples)
                timing.turns.append(statistics.median(samples))
                timing.median = statistics.median(timing.turns)
                timing.fastest = min(*samples, timing.fastest or samples[0])
    return timings


def show(timings: list[Timing]) -> None:
    for t in sorted(timings, key=lambda t: INPUTS.index(input_of(t.engine))):
        rivals = [other for other in timings if input_of(other.engine) == input_of(t.engine)]
        best = min((other.median for other in rivals if other.median), default=1.0)
        label = f"{t.workload:<20}{t.size:>10} {t.engine:<23}"
        if t.median is None:
            print(label, t.error)
        else:
            floor = f"{t.median / t.floor:>9.1f}" if t.floor else ""
            print(f"{label}{t.median:>11.4f}{t.first:>10.1f}{t.median / best:>9.1f}{floor}")
    sys.stdout.flush()


def show_means(results: list[Timing], family_of: dict[str, str]) -> None:
    """For each family and size, how many times faster than each workload's best peer we are."""
    medians: dict[tuple[str, int, str], dict[str, float]] = defaultdict(dict)
    for t in results:
        if t.median:
            medians[t.workload, t.size, input_of(t.engine)][t.engine] = t.median
    ratios: dict[tuple[str, int, str], dict[str, float]] = defaultdict(dict)
    for (workload, size, _), times in medians.items():
        peers = [times[e] for e in times if is_peer(e)]
        for engine in fnmatch.filter(times, "spelter*") if peers else ():
            ratios[family_of[workload], size, engine][workload] = min(peers) / times[engine]
    if ratios:
        print(f"\n{'family':<26}size {'engine':<23} workloads  best peer / ours, geometric mean")
    for (family, size, engine), each in sorted(ratios.items()):
        mean, worst = statistics.geometric_mean(each.values()), min(each, key=each.__getitem__)
        label = f"{family:<20}{size:>10} {engine:<23}"
        print(f"{label}{len(each):>10}{mean:>8.2f}   (worst: {worst}, {each[worst]:.2f})")


def set_threads(threads: int) -> None:
    """Thread pools read these on import."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")  # stop spinning within SETTLE_SECONDS


def choose(
    parser: argparse.ArgumentParser, patterns: list[str], families: tuple[str, ...]
) -> dict[str, "Workload"]:
    """Load `families`, and find the workloads that the patterns name."""
    for family in families:
        importlib.import_module(f"peers.{family}")
    known: dict[str, Workload] = importlib.import_module("peers.core").WORKLOADS

    chosen: dict[str, Workload] = {}
    for pattern in patterns:
        found = {
            k: w for k, w in known.items() if w.family == pattern or fnmatch.fnmatch(k, pattern)
        }
        if not found:
            parser.error(f"no workload matches {pattern!r}")
        chosen |= found
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="workloads, families or globs")
    parser.add_argument("--sizes", nargs="+", type=parse_size)
    parser.add_argument("--engines", nargs="+", help="default: all that read the inputs")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS, help="default: all")
    parser.add_argument("--threads", type=int, default=2, help="JAX follows CPU affinity instead")
    parser.add_argument("--rounds", type=int, default=7, help="turns per engine")
    parser.add_argument("--budget", type=float, default=2, help="seconds before an engine stops")
    parser.add_argument("--limits", type=Path, help="output of limits.c, to report floors")
    parser.add_argument("--json", type=Path, help="also write the timings here")
    parser.add_argument("--list", action="store_true", help="list workloads and their engines")
    parser.add_argument("--untuned", action="store_true", help=f"do not set {', '.join(TUNING)}")
    args = parser.parse_args()

    if not args.untuned and not TUNING.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, TUNING | os.environ)  # glibc reads at start-up

    set_threads(args.threads)
    chosen = choose(parser, args.names, FAMILIES)
    if unknown := set(args.engines or ()) - {e for w in chosen.values() for e in w.engines}:
        parser.error(f"no chosen workload has engine {', '.join(sorted(unknown))}")
    if args.list:
        for workload in chosen.values():
            print(f"{workload.family:<10}{workload.name:<20}{' '.join(workload.engines)}")
        return 0

    limits = json.loads(args.limits.read_text()) if args.limits else {}
    results: list[Timing] = []
    print(f"{'workload':<26}size {'engine':<27}warm ms  first ms   / best  / floor")
    for workload in chosen.values():
        for size in args.sizes or workload.sizes:
            timings = measure(workload, size, limits, args)
            show(timings)
            results += timings
            if args.json:
                args.json.write_text(json.dumps([asdict(t) for t in results], indent=1) + "\n")
    show_means(results, {name: workload.family for name, workload in chosen.items()})
    return int(any(t.error for t in results))


if __name__ == "__main__":
    sys.exit(main())
