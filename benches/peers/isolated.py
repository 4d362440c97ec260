"""TPC-H with each engine in a process of its own: the time to load, first runs with their
compiling, warm runs, and peak memory. `python -m peers.isolated --help`."""

import argparse
import importlib
import multiprocessing
import os
import pickle
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from peers.run import TUNING, parse_size, set_threads
from peers.tpch_data import SQL, parquet_files

T = TypeVar("T")
Sources = dict[str, Any]
"""Each table's Parquet file, or its Arrow table."""
Query = Callable[[str], Any]


def load_duckdb(duckdb: Any, sources: Sources, threads: int) -> Query:
    db = duckdb.connect(config={"threads": threads})
    for name, source in sources.items():
        is_file = isinstance(source, Path)
        (db.read_parquet(str(source)) if is_file else db.from_arrow(source)).create(name)
    return lambda sql: db.sql(sql).to_arrow_table()


def load_polars(pl: Any, sources: Sources, _: int) -> Query:
    def frame(source: Any) -> Any:
        lazy = pl.scan_parquet(source) if isinstance(source, Path) else pl.DataFrame(source).lazy()
        return lazy.with_columns(pl.selectors.decimal().cast(pl.Float64)).collect().lazy()

    context = pl.SQLContext({name: frame(source) for name, source in sources.items()})
    return lambda sql: context.execute(sql).collect(engine="streaming")


def load_datafusion(datafusion: Any, sources: Sources, threads: int) -> Query:
    config = datafusion.SessionConfig().with_target_partitions(threads).with_batch_size(32_768)
    context = datafusion.SessionContext(config)
    for name, source in sources.items():
        is_file = isinstance(source, Path)
        frame = context.read_parquet(source) if is_file else context.from_arrow(source)
        money = [it.name for it in frame.schema() if str(it.type).startswith("decimal")]
        context.register_view(name, frame.cast(dict.fromkeys(money, float)).cache())
    return lambda sql: context.sql(sql).to_arrow_table()


def load_spelter(spelter: Any, sources: Sources, _: int) -> Query:
    def load(source: Any) -> Any:
        return (spelter.read_parquet if isinstance(source, Path) else spelter.table)(source).load()

    tables = {name: load(source) for name, source in sources.items()}
    return lambda sql: spelter.sql(sql, **tables).to_arrow()


LOADERS = {
    "duckdb": load_duckdb,
    "polars": load_polars,
    "datafusion": load_datafusion,
    "spelter": load_spelter,
}


@dataclass
class Report:
    """One engine's process. Times are in milliseconds, and each list has an item for each query."""

    load: float
    first: list[float] = field(default_factory=list)
    warm: list[float] = field(default_factory=list)
    answers: list[bytes] = field(default_factory=list)
    """Pickled, so that the parent imports no engine: a child's peak memory starts from its."""
    peak_after_load: float = 0
    peak: float = 0


def timed(call: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = call()
    return 1e3 * (time.perf_counter() - start), result


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(engine: str, args: argparse.Namespace) -> Report:
    module, parquet = importlib.import_module(engine), importlib.import_module("pyarrow.parquet")
    sources: Sources = parquet_files(args.scale)
    if args.source == "arrow":
        sources = {name: parquet.read_table(path) for name, path in sources.items()}
    took, query = timed(partial(LOADERS[engine], module, sources, args.threads))
    report = Report(load=took, peak_after_load=peak_megabytes())
    del sources

    # Query 11's fraction goes with the scale factor, and at 10 two of its values tie.
    eleven = SQL[11].replace("* 0.0001 ", f"* {1e-4 / args.scale:.9f} ") + ", ps_partkey"
    texts = [eleven if number == 11 else SQL[number] for number in args.queries]
    runs = [partial(query, text) for text in texts]
    for took, answer in map(timed, runs):
        report.first.append(took)
        report.answers.append(pickle.dumps(answer))
    report.warm = [statistics.median(timed(run)[0] for _ in range(args.rounds)) for run in runs]
    report.peak = peak_megabytes()
    return report


def wrong_answers(reports: dict[str, Report], queries: list[int]) -> list[str]:
    """Where the other engines differ from the first."""
    core = importlib.import_module("peers.core")
    workload = core.Workload("isolated", "tpch", None, (), rtol=1e-7)
    (_, reference), *others = reports.items()
    wrong = []
    for engine, report in others:
        for number, answer, expected in zip(
            queries, report.answers, reference.answers, strict=True
        ):
            try:
                workload.check(pickle.loads(answer), workload.canonical(pickle.loads(expected)))
            except AssertionError as error:
                wrong.append(f"{engine} q{number:02}: {' '.join(str(error).split())[:300]}")
    return wrong


def show(reports: dict[str, Report], queries: list[int]) -> None:
    def line(label: str, cells: Callable[[Report], tuple[float, ...]]) -> None:
        each = ("".join(f"{cell:>10.1f}" for cell in cells(it)) for it in reports.values())
        print(f"{label:<24}{''.join(f'{text:>22}' for text in each)}")

    print(f"{'':<24}{''.join(f'{engine:>22}' for engine in reports)}")
    print(f"{'milliseconds':<24}{'first      warm'.rjust(22) * len(reports)}")
    for index, number in enumerate(queries):
        line(f"q{number:02}", partial(lambda i, it: (it.first[i], it.warm[i]), index))
    line("all queries", lambda it: (sum(it.first), sum(it.warm)))
    line("load", lambda it: (it.load,))
    line("peak MB after loading", lambda it: (it.peak_after_load,))
    line("peak MB", lambda it: (it.peak,))
    if ours := reports.get("spelter"):
        for engine in (engine for engine in reports if engine != "spelter"):
            ratios = [a / b for a, b in zip(reports[engine].warm, ours.warm, strict=True)]
            mean, worst = statistics.geometric_mean(ratios), min(ratios)
            where = f"q{queries[ratios.index(worst)]:02}"
            print(
                f"{engine} / ours, warm, geometric mean: {mean:.2f} (worst: {where}, {worst:.2f})"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=parse_size, default=1)
    parser.add_argument("--engines", nargs="+", choices=LOADERS, default=list(LOADERS))
    parser.add_argument("--source", choices=("parquet", "arrow"), default="parquet")
    parser.add_argument("--queries", nargs="+", type=int, choices=SQL, default=list(SQL))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="warm runs of each query")
    parser.add_argument("--untuned", action="store_true", help=f"do not set {', '.join(TUNING)}")
    args = parser.parse_args()
    set_threads(args.threads)
    if not args.untuned:
        os.environ.update(TUNING | os.environ)
    for path in parquet_files(args.scale).values():
        with path.open("rb") as file:  # so that the first engine does not pay for the disk
            while file.read(1 << 20):
                pass

    reports, failures = {}, []
    for engine in args.engines:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                reports[engine] = pool.submit(measure, engine, args).result()
            except Exception as error:
                failures.append(f"{engine}: {type(error).__name__}: {error}")
    if reports:
        show(reports, args.queries)
        failures += wrong_answers(reports, args.queries)
    for failure in failures:
        print(failure, file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
