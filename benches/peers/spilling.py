"""A grouping, a join and a sort of four times the memory limit, beside DuckDB under that limit.

Each run is a fresh process that reads Parquet. Its memory is its peak, less what it held before the
query. Run `python -m peers.spilling [MEGABYTES]`.
"""

import os
import subprocess
import sys
import time
from operator import methodcaller
from pathlib import Path
from tempfile import gettempdir
from typing import Any

ROW_BYTES = 56  # as Arrow holds them
QUERIES = {
    "group": """SELECT count(*), sum(n), max(b), max(name) FROM (
        SELECT k, name, count(*) AS n, sum(a) AS b FROM 'FILE' GROUP BY k, name)""",
    "join": """SELECT count(*), sum(l.a + r.b), max(r.name), min(l.name)
        FROM 'FILE' AS l JOIN 'FILE' AS r ON l.k = r.id""",
    "sort": "COPY (FROM 'FILE' ORDER BY k, id) TO 'FILE.sorted' (FORMAT parquet)",
}
CHECK = "SELECT sum(id * (file_row_number % 1009)) FROM read_parquet('FILE.sorted')"


def generated(megabytes: int) -> Path:
    import duckdb

    rows = 4 * megabytes * 10**6 // ROW_BYTES
    path = Path(os.environ.get("WORKLOADS_DATA", "data")) / f"spilling-{rows}.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        duckdb.sql(
            f"""COPY (SELECT i AS id, (hash(i) % {rows})::BIGINT AS k,
                (hash(i + 1) >> 30)::BIGINT AS a, (hash(i + 2) >> 30)::BIGINT AS b,
                'customer' || (hash(k) % 900000000000 + 100000000000) AS name
            FROM range({rows}) AS r(i)) TO '{path}'"""
        )
    return path


def status(name: str) -> float:
    """In megabytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(it.split()[1]) for it in lines if it.startswith(name)) * 1024 / 1e6


def measure(engine: str, query: str, limit: str) -> None:
    if engine == "duckdb":
        import duckdb

        config: Any = {
            "threads": 2,
            "memory_limit": limit,
            "temp_directory": f"{gettempdir()}/duckdb",
        }
        run, rows = duckdb.connect(config=config).execute, methodcaller("fetchall")
    else:
        os.environ.update(SPELTER_THREADS="2", SPELTER_MEMORY_LIMIT=limit)
        import spelter

        run, rows = spelter.sql, methodcaller("rows")
    rows(run("SELECT 1"))
    before, start = status("VmRSS"), time.perf_counter()
    result = run(query)
    answer = [] if query.startswith("COPY") else [str(it) for it in rows(result)[0]]
    print(time.perf_counter() - start, status("VmHWM") - before, answer)


def main(megabytes: int = 250) -> int:
    import duckdb

    path, has_failed = generated(megabytes), False
    for name, query in QUERIES.items():
        answers = set()
        for engine in ("duckdb", "spelter"):
            arguments = [engine, query.replace("FILE", str(path)), f"{megabytes}MB"]
            command = [sys.executable, "-m", "peers.spilling", *arguments]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                print(f"{name:6} {engine:8} {done.stderr.strip().splitlines()[-1][:100]}")
                has_failed |= engine == "spelter"
                continue
            seconds, memory, answer = done.stdout.split(maxsplit=2)
            if name == "sort":
                answer = str(duckdb.sql(CHECK.replace("FILE", str(path))).fetchall())
                Path(f"{path}.sorted").unlink()
            answers.add(answer)
            share = float(memory) / megabytes
            print(f"{name:6} {engine:8} {float(seconds):6.2f} s, {share:.2f} of the limit")
        if len(answers) > 1:
            print(f"{name:6} the answers differ: {answers}")
            has_failed = True
    return has_failed


if __name__ == "__main__":
    if len(sys.argv) > 2:
        measure(*sys.argv[1:])
    else:
        sys.exit(main(*map(int, sys.argv[1:])))
