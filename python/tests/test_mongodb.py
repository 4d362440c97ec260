"""What is particular to MongoDB. Another driver fills its collections and reads them back."""

import datetime
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest
from servers import module

import spelter


def filled(mongo, documents, **options):
    mongo.admin.own.drop()
    mongo.admin.own.insert_many(documents)
    return spelter.connect(mongo.url).table("own", **options)


def test_columns_are_the_fields_of_the_documents(mongo):
    documents = [
        {"n": 1, "x": 2, "mixed": 1, "deep": {"a": [1, "b"]}, "raw": b"\0"},
        {"x": 2.5, "n": 2**40, "mixed": "one", "late": True, "deep": None},
    ]
    table = filled(mongo, documents)
    assert table.columns == ["n", "x", "mixed", "deep", "raw", "late", "_id"]
    first, second = table.rows()
    assert first[:3] + first[4:] == (1, 2.0, "1", b"\0", None, str(documents[0]["_id"]))
    assert (json.loads(first[3]), second[:6]) == (
        documents[0]["deep"],
        (2**40, 2.5, "one", None, None, True),
    )
    found = spelter.sql(
        "SELECT n FROM t WHERE _id = ? AND late IS NULL AND mixed = '1'", [first[-1]], t=table
    )
    assert found.rows() == [(1,)]
    assert "$oid" in found.explain()
    assert filled(mongo, documents, types={"none": int, "n": str}).select("n", "none").rows()[
        0
    ] == ("1", None)


def test_a_stray_value_is_an_error_wherever_it_is_met(mongo):
    table = filled(mongo, [{"n": "n/a" if at == 1500 else at} for at in range(3000)])
    for query in ("FROM t", "SELECT count(*) FROM t WHERE n > 5", "SELECT sum(n) FROM t"):
        with pytest.raises(spelter.DataError, match="`n` is read as BIGINT, but holds"):
            spelter.sql(query, t=table).rows()


def test_a_filter_uses_an_index(mongo):
    table = filled(mongo, [{"n": at, "s": f"k{at:05}"} for at in range(5000)])
    mongo.admin.own.create_index("n")
    mongo.admin.own.create_index("s")
    mongo.admin.command("profile", 2)
    for test in (
        "n BETWEEN 10 AND 12",
        "s IN ('k00010', 'k00011', 'k00012')",
        "s >= 'k00010' AND s < 'k00013'",
    ):
        assert spelter.sql(f"SELECT sum(n) FROM t WHERE {test}", t=table).item() == 33
        last = mongo.admin.system.profile.find({"command.aggregate": "own"}).sort("$natural", -1)[0]
        assert last["docsExamined"] == 3
    mongo.admin.command("profile", 0)


def test_a_collation_is_not_ours(mongo):
    blind = mongo.admin.create_collection("blind", collation={"locale": "en", "strength": 2})
    blind.insert_many([{"s": it} for it in "aAa"])
    table = spelter.connect(mongo.url).table("blind", run="store")
    assert spelter.sql("SELECT count(*) FROM t WHERE s = 'a'", t=table).item() == 2


def test_values_are_written_as_their_own_kinds_or_refused(mongo):
    database, moment = spelter.connect(mongo.url), datetime.datetime(2020, 1, 2, 3, 4, 5, 6000)
    row = {"_id": 5, "at": moment, "day": moment.date(), "cents": Decimal("0.10"), "none": None}
    database.write("kinds", [row])
    exact = module("bson").Decimal128("0.10")
    assert mongo.admin.kinds.find_one() == row | {
        "day": datetime.datetime(2020, 1, 2),
        "cents": exact,
    }
    assert database.table("kinds", types={"day": datetime.date}).rows() == [tuple(row.values())]
    for values in ([moment.replace(microsecond=1)], [moment.time()], pa.array([Decimal("1" * 38)])):
        with pytest.raises(spelter.DataError, match="cannot hold"):
            database.write("kinds", {"x": values}, if_exists="replace")
    assert not any("draft" in it for it in mongo.admin.list_collection_names())
    database.write("empty", spelter.table([row]).head(0))
    with pytest.raises(spelter.QueryError, match="no documents"):
        database.table("empty")


def test_ids_stay_ids(mongo):
    table, before = filled(mongo, [{"n": 1}]), mongo.admin.own.find_one()
    database = spelter.connect(mongo.url)
    database.write("own", table, if_exists="replace")
    database.write("own", {"_id": [None, None], "n": [2, 3]}, if_exists="append")
    assert (mongo.admin.own.find_one(), len(mongo.admin.own.distinct("_id"))) == (before, 3)


def test_writers_append_to_a_collection_that_one_of_them_makes(mongo):
    database = spelter.connect(mongo.url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: database.write("race", {"n": [n]}, if_exists="append"), range(4)))
    assert sorted(mongo.admin.race.distinct("n")) == [0, 1, 2, 3]


def test_rows_are_appended_in_one_transaction(replica_set):
    database = spelter.connect(replica_set.url)
    database.write("t", {"_id": [25_000]})
    with pytest.raises(spelter.DataError, match="duplicate key"):
        database.write("t", {"_id": range(30_000)}, if_exists="append")
    assert database.write("t", {"_id": range(3)}, if_exists="append") == 3
    assert replica_set.admin.t.count_documents({}) == 4


def test_tls_is_not_dropped_for_a_server_that_lacks_it(mongo):
    with pytest.raises(spelter.DataError):
        spelter.connect(f"{mongo.url}&tls=true&serverSelectionTimeoutMS=300").tables()
