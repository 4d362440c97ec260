"""Runs the files of `files/` in DuckDB, which has to give the same rows and refuse the same.

With --write, its rows replace those in the files. A record under `skipif duckdb` is left alone.
"""

import sys
from pathlib import Path

import duckdb

FOLDER = Path(__file__).parent / "files"


def checked(connection: duckdb.DuckDBPyConnection, record: str) -> str:
    """The record as DuckDB would have it."""
    question = record.split("\n----")[0]
    lines = [line for line in question.splitlines() if not line.startswith("#")]
    if not lines or lines[0] == "skipif duckdb":
        return record
    command, sql = lines[0].split(), "\n".join(lines[1:])
    try:
        result = connection.sql(sql)
        rows = [] if result is None else result.select("COLUMNS(*)::VARCHAR").fetchall()
    except duckdb.Error as error:
        return record if command[1] == "error" else f"{question}\n----\n{error}"
    if command[1] == "error":
        return f"{question}\n----\nDuckDB accepts this"
    if command[0] == "statement":
        return record
    cells = [["NULL" if cell is None else cell or "(empty)" for cell in row] for row in rows]
    ordered = sorted(cells) if "rowsort" in command else cells
    return "\n".join([question, "----", *(" ".join(row).strip() for row in ordered)])


def main() -> int:
    differences = 0
    for path in sorted(FOLDER.glob("*.slt")):
        connection = duckdb.connect()
        connection.execute("SET threads = 1; SET TimeZone = 'UTC'")
        connection.execute((FOLDER / "tables.sql").read_text())
        records = path.read_text().strip().split("\n\n")
        answers = [checked(connection, record) for record in records]
        if "--write" in sys.argv:
            path.write_text("\n\n".join(answers) + "\n")
            continue
        for record, answer in zip(records, answers, strict=True):
            if record != answer:
                print(f"{path.name}:\n{answer}\n")
                differences += 1
    return min(differences, 1)


if __name__ == "__main__":
    sys.exit(main())
