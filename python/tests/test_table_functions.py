"""Each line of test_table_functions.txt gives DuckDB's types, values and errors on edge values."""

import itertools
import math
import re
from pathlib import Path

import pytest

import spelter

duckdb = pytest.importorskip("duckdb")
pa = pytest.importorskip("pyarrow")

# Each column has these values, as its type reads them, and then nulls.
COLUMNS = {
    "i8 TINYINT": "0|1|-1|127|-128|5|-15|25|100|2|3|-7",
    "i16 SMALLINT": "7|0|-32768|32767|-1|150|-250|1|12|-2|31|60",
    "i32 INTEGER": "3|-1|0|2147483647|-2147483648|1250|-1350|64|2|-9|100000|4",
    "i64 BIGINT": "-2|9223372036854775807|5|0|-9223372036854775808|1|-1|3000000000|7|-45|12|2",
    "h HUGEINT": f"1|0|-3|{10**37}|{-(10**37)}|{2**64}|{-(2**63) - 1}|15|25|-35|6|9",
    "u8 UTINYINT": "0|255|1|2|128|7|15|25|3|4|100|9",
    "u32 UINTEGER": "4294967295|0|1|2|2147483648|7|15|25|3|4|100|9",
    "u64 UBIGINT": "1|18446744073709551615|0|9223372036854775808|2|7|15|25|3|4|100|9",
    "k INTEGER": "0|1|2|-1|-2|3|7|-7|20|-20|4|5",
    "f FLOAT": "0|1.5|-2.5|nan|inf|-inf|0.1|16777216|1e-5|3e38|-0.75|100",
    "d DOUBLE": "2.5|0|-0.0|3.5|nan|inf|-inf|1e300|0.49999999999999994|-1234.5678|1000|1e-7",
    "r DOUBLE": "0.5|-0.25|1|2|8|-3.75|0.05|1000|12.345|0.07|-1|24",
    "m DECIMAL(15,2)": "0.05|-0.05|0|1.25|-1.25|9999999999999.99|2.5|-3.5|24|0.07|150|0.06",
    "m4 DECIMAL(4,1)": "999.9|-999.9|0.5|-0.5|0|1.5|2.5|-2.5|10|3|0.1|45",
    "m38 DECIMAL(38,10)": f"1|0|-1.00000000005|{10**27}|{-(10**27)}|0.5|2.5|1e-10|7|-8.125|3|15",
    "b BOOLEAN": "true|false|true|true|false|false|true|false|true|false|true|true",
    "day DATE": "1970-01-01|1969-12-31|2000-02-29|1900-03-01|2020-12-31|2021-01-03|2024-01-31|"
    "0001-01-01|9990-12-31|1995-03-15|2100-02-28|1600-12-31",
    "ts TIMESTAMP": "1970-01-01|1969-12-31 23:59:59.5|2000-02-29 12:00:00.000001|"
    "1900-03-01 01:02:03|2020-12-31 23:59:59.999999|"
    "2021-03-14 02:30:00|2021-11-07 01:30:00|2024-01-31 10:11:12.25|"
    "1995-03-15|2016-01-03 13:00:00|2100-02-28 06:00:00|2001-01-01",
    "tz TIMESTAMPTZ": "2021-03-14 06:59:59Z|2021-03-14 07:00:00Z|2021-11-07 05:30:00Z|"
    "2021-11-07 06:30:00Z|2021-01-01 03:00:00Z|1969-12-31 23:59:59.5Z|2021-03-13 07:30:00Z|"
    "2021-11-06 05:30:00Z|2024-01-31 23:00:00Z|2030-07-01 12:00:00Z|1995-03-15|"
    "2000-02-29 04:00:00Z",
    "tn TIMESTAMP_NS": "2020-01-31 10:11:12.123456189|1969-12-31 23:59:59.000000001|1970-01-01",
    "tsec TIMESTAMP_S": "2020-01-31 10:11:12|1969-12-31 23:59:59|1970-01-01",
    "tm TIME": "00:00:00|23:59:59.999999|12:00:00|01:02:03.5|10:30:00",
    "iv INTERVAL": "1 month|30 days|-1 day|0 days|14 months 3 days 04:00:05.5|-13 months|100 hours|"
    "1 microsecond|-90 minutes|1 year -1 day|1 day|25 years",
    "s VARCHAR": "|a|hello|héllo wörld|  padded  |日本語のテキスト|a,b,,c|100%_\\|HELLO Straße|"
    "aaa|special deposits and requests|x1 y22\nz333",
    "p VARCHAR": "|a|l|ö| |本|,|%|L%|aa|%e%_s|_",
    "n VARCHAR": "12| -7 |2.5|1e2|abc||300|0x1F|1_000|-1.005|99999999999999999999|+.5",
    "w VARCHAR": "2020-01-02|2020-1-2 3:04|2020-02-30|1999/12/31|2020-01-02T10:00:00.123456789Z|"
    "2020-06-01 10:00:00+05:30|soon|2020-01-02 24:00:00|10:11:12|1 day 2 hours|"
    "2020-06-01 10:00:00 Europe/Paris|0044-03-15 (BC)",
    "bl BLOB": r"|a|\x00\xFF|it's|hello",
}
ROWS = 14
REFUSALS = (spelter.QueryError, spelter.ComputeError, spelter.DataError)


def lines():
    """`{a,b}` stands for each of its items, and `ours => theirs` gives DuckDB another spelling."""
    section = ""
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            yield pytest.param(section, line, id=line[:60])


def expanded(line):
    parts = re.split(r"\{([^{}]*[,;][^{}]*)\}", line)
    choices = [
        part.split(";" if ";" in part else ",") if at % 2 else [part]
        for at, part in enumerate(parts)
    ]
    return ["".join(choice) for choice in itertools.product(*choices)]


@pytest.fixture(scope="module")
def duck():
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    texts = {"id": list(range(ROWS))}
    for column, values in COLUMNS.items():
        texts[column.split()[0]] = (values.split("|") + [None] * ROWS)[:ROWS]
    # The last row has some values, so that a null meets one.
    for name, value in [("i32", "0"), ("k", "2"), ("p", "a"), ("m", "0"), ("iv", "1 day")]:
        texts[name][-1] = value
    connection.register("texts", pa.table(texts))
    casts = ", ".join("{0}::{1} AS {0}".format(*column.split()) for column in COLUMNS)
    connection.execute(f"CREATE TABLE t AS SELECT id, {casts} FROM texts")
    return connection


def our_table(duck):
    table = duck.sql("FROM t").to_arrow_table()
    # Arrow has no HUGEINT.
    return spelter.sql("SELECT * REPLACE (h::HUGEINT AS h) FROM t", t=table).load()


@pytest.fixture(scope="module")
def tables(duck):
    tables = {}
    for zone in ["America/New_York", "UTC"]:
        duck.execute(f"SET TimeZone = '{zone}'")
        tables[zone] = our_table(duck)
    return tables


def plain(column):
    if pa.types.is_temporal(column.type) and not pa.types.is_interval(column.type):
        column = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return column.to_pylist()


def kind(arrow_type):
    return re.sub(r"Etc/|(?<=list<)\w+", "", str(arrow_type))


def are_close(ours, theirs, tolerance):
    if isinstance(ours, float) and isinstance(theirs, float):
        both_nan = math.isnan(ours) and math.isnan(theirs)
        return both_nan or math.isclose(ours, theirs, rel_tol=tolerance)
    return ours == theirs


def difference(ours, theirs, tolerance):
    if kind(ours.type) != kind(theirs.type) and not pa.types.is_null(theirs.type):
        return f"the type is {ours.type}, not {theirs.type}"
    tolerance = 1e-6 if ours.type == pa.float32() else tolerance
    pairs = enumerate(zip(plain(ours), plain(theirs), strict=True))
    wrong = [(row, *pair) for row, pair in pairs if not are_close(*pair, tolerance)]
    return f"(row, ours, theirs): {wrong}" if wrong else None


def attempt(run, refusal):
    try:
        return run().column(0)
    except refusal as error:
        return str(error).splitlines()[0]


def check(duck, table, section, expression):
    mine, _, other = expression.partition(" => ")
    query = {
        "aggregates": "SELECT {} FROM t WHERE id IN ({}) GROUP BY id % 3 ORDER BY id % 3",
        "totals": "SELECT {} FROM t WHERE id IN ({})",
    }.get(section, "SELECT {} FROM t WHERE id IN ({}) ORDER BY id")

    def ours(rows):
        text = query.format(mine, ", ".join(map(str, rows)))
        return attempt(lambda: spelter.sql(text, t=table).to_arrow(), REFUSALS)

    def theirs(rows):
        text = query.format(other or mine, ", ".join(map(str, rows)))
        return attempt(lambda: duck.sql(text).to_arrow_table(), (duckdb.Error, OSError))

    rows = list(range(ROWS))
    expected = theirs(rows)
    if isinstance(expected, str):
        failing = [row for row in rows if isinstance(theirs([row]), str)]
        for row in failing[:3]:
            if not isinstance(found := ours([row]), str):
                return f"row {row} gives {plain(found)}, not the error: {theirs([row])}"
        rows = [row for row in rows if row not in failing]
        # DuckDB lets nulls through some calls that we refuse whatever the rows.
        if not rows or (expected := theirs(rows)).null_count == len(expected):
            return None
    found = ours(rows)
    if isinstance(found, str):
        return found
    return difference(found, expected, 1e-9 if section in ("aggregates", "totals") else 1e-14)


@pytest.mark.parametrize(("section", "line"), list(lines()))
def test_agrees_with_duckdb(duck, tables, section, line):
    zone = section if section in tables else "UTC"
    duck.execute(f"SET TimeZone = '{zone}'")
    outcomes = ((it, check(duck, tables[zone], section, it)) for it in expanded(line))
    wrong = [f"{expression}: {why}" for expression, why in outcomes if why]
    assert not wrong, "\n".join(wrong)
