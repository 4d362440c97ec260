"""TPC-H's queries and files. This imports no engine.

Files are generated on first use under `$WORKLOADS_DATA` (default: `data`).
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")


def sections(file: str) -> dict[str, str]:
    """The queries of a file beside this one, each of which follows a comment of one word."""
    parts = re.split(r"^-- (\w+)\n", Path(__file__).with_name(file).read_text(), flags=re.M)[1:]
    return {name: text.strip(" \n;") for name, text in zip(parts[::2], parts[1::2], strict=True)}


SQL = {int(name[1:]): text for name, text in sections("tpch.sql").items()}


def parquet_files(scale: float) -> dict[str, Path]:
    folder = Path(os.environ.get("WORKLOADS_DATA", "data")) / f"sf{scale:g}"
    paths = {name: folder / f"{name}.parquet" for name in TABLES}
    if not all(path.exists() for path in paths.values()):
        tool = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or "tpchgen-cli"
        subprocess.run([tool, "parquet", "-s", str(scale), f"--output-dir={folder}"], check=True)
    return paths
