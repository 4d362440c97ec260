"""RDF files in and out, typed results, and what bad input gives."""

import datetime
import re
from decimal import Decimal

import pyarrow as pa
import pyoxigraph as ox
import pytest
from sparql_oracle import PREFIXES, XSD

import spelter
from spelter import rdf

TURTLE = (
    PREFIXES
    + r"""
:a :n 01, 1, 1.50, 1e3, "x"^^xsd:integer ; :t "é \"q\" <&>\n\ttab", "b"@en-GB, "" ;
    :b [ :c (1 2) ] .
<http://e.org/é> :d "2020-01-01T00:00:00+01:00"^^xsd:dateTime, "?"^^:unit .
"""
)
LINE = '<urn:a> <urn:b> "é" .\n'


def canonical(quads):
    dataset = ox.Dataset(quads)
    dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
    return sorted(map(str, dataset))


@pytest.mark.parametrize("extension", ["ttl", "nt", "nq", "trig", "rdf"])
def test_a_graph_comes_back_whole(tmp_path, extension):
    text = TURTLE + ":g { :a :b [] }" * (extension in ("nq", "trig"))
    expected, path = canonical(ox.parse(text, ox.RdfFormat.TRIG)), tmp_path / f"g.{extension}"
    rdf.parse(text, "trig").write(path)
    assert canonical(ox.parse(path=path)) == expected
    rdf.read(path).write(packed := tmp_path / f"G.{extension.upper()}.gz")
    assert canonical(ox.parse(rdf.read(packed).serialize("nq"), ox.RdfFormat.N_QUADS)) == expected


@pytest.mark.parametrize("extension", ["ttl", "nt"])
@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + LINE.encode(),
        LINE.encode("utf-16"),
        ("# a title\r\n\r\n" + LINE.replace("\n", "\r\n") + "\r\n").encode(),
        LINE.strip().encode(),
        (LINE * 2).replace("\n", "\r").encode(),
    ],
)
def test_a_file_as_people_save_it(tmp_path, extension, saved):
    (path := tmp_path / f"g.{extension}").write_bytes(saved)
    assert rdf.read(path).to_table().rows() == [("urn:a", "urn:b", "é")]


def test_a_large_file_shares_its_blank_nodes_but_not_with_another(tmp_path):
    path, count = tmp_path / "g.nt", 100_000
    path.write_text("".join(f"_:n{at} <urn:to> _:n{(at + 1) % count} .\n" for at in range(count)))
    graph = rdf.read([path, path])
    assert graph.query("SELECT (COUNT(*) AS ?n) { ?a <urn:to>/<urn:to> ?b }").item() == 2 * count
    path.write_text(path.read_text() + "<urn:a> <urn:b> 'c' .\n")
    with pytest.raises(spelter.DataError, match=rf"g\.nt: line {count + 1}, column 17"):
        rdf.read(path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.ttl", "@prefix : <urn:> .\n:a :b :c :d .", "line 2, column 10"),
        ("g.ttl", "\n\n  x:a x:b x:c .", "line 3, column 3"),
        ("g.nt", "<urn:a> <urn:b> <a b> .", "line 1, column 17"),
        ("g.nt", LINE + "<urn:a> <urn:b>", "line 2"),
        ("g.rdf", "<r:RDF xmlns:r='urn:r'>\n<a></b>", "line 2"),
        ("g.csv", "", "unknown format"),
    ],
)
def test_a_syntax_error_is_placed(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(spelter.DataError, match=f"{name}: .*{message}"):
        rdf.read(tmp_path / name)


def test_entities_do_not_grow_without_end():
    entities = "".join(f"<!ENTITY e{at + 1} '{f'&e{at};' * 10}'>" for at in range(12))
    text = f"""<!DOCTYPE r [<!ENTITY e0 'ha'>{entities}]>
        <a xmlns='urn:x:'><b>&e12;</b></a>""".replace("'", '"')
    with pytest.raises(spelter.DataError, match="entit"):
        rdf.parse(text, "rdf")


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    for name, text, message in [
        ("g.ttl", "<urn:g> { <urn:a> <urn:b> 1 }", "named graphs"),
        ("g.rdf", r"<urn:a> <urn:b> '\u0001' .", "control character"),
        ("p.rdf", "<urn:a> <urn:p/12> 1 .", "does not end in a name"),
    ]:
        (tmp_path / name).write_text("old")
        with pytest.raises(ValueError, match=message):
            rdf.parse(text, "trig").write(tmp_path / name)
        assert (tmp_path / name).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize(
    ("objects", "kind", "values"),
    [
        ("-1, '7'^^xsd:byte", pa.int64(), [-1, 7]),
        ("1, 2.25", pa.decimal128(18, 2), [1, Decimal("2.25")]),
        ("1, 2.5, 3e0", pa.float64(), [1, 2.5, 3]),
        ("true, '0'^^xsd:boolean", pa.bool_(), [False, True]),
        ("'1960-02-03+05:00'^^xsd:date", pa.date32(), [datetime.date(1960, 2, 3)]),
        (
            "'2020-01-01T01:00:00+01:00'^^xsd:dateTime",
            pa.timestamp("us", "UTC"),
            [datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)],
        ),
        ("1, 'x'^^xsd:integer, :a, 'b'@en", None, ["1", "b", "http://e.org/a", "x"]),
    ],
)
def test_a_column_has_its_terms_type(copies, objects, kind, values):
    lines = [f":s{at} :p {objects} ." for at in range(copies)]
    graph = rdf.parse(PREFIXES + "\n".join(lines) + ":other :p 'text' ; :is :odd .")
    column = graph.query("SELECT DISTINCT ?o { ?s :p ?o MINUS { ?s :is :odd } }").to_arrow()["o"]
    assert sorted(column.to_pylist()) == values
    assert kind in (None, column.type)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * { SERVICE <urn:s> { ?s ?p ?o } }", "SERVICE is not supported"),
        ("INSERT DATA { <urn:a> <urn:b> 1 }", "INSERT is an update"),
        ("LOAD <urn:x>", "LOAD is an update"),
        ("SELECT * FROM <urn:x> {}", "no graph named <urn:x>"),
        ("SELECT * {\n  ?s x:p ?o }", ":2:6"),
        ("SELECT * { ?s ?p ?o FILTER(?o <) }", ":1:32"),
        ("SELECT * { ?s ?p 'o }", "never closed"),
        (f"SELECT (<{XSD}nothing>(1) AS ?x) {{}}", "there is no function"),
        ("SELECT (kernel:f(1) AS ?x) {}", "no kernel `f`"),
        ("SELECT * " + "{" * 100_000 + "}" * 100_000, "256 deep"),
    ],
    ids=lambda it: it[:30],
)
def test_a_query_is_refused_by_its_cause(query, message):
    with pytest.raises(spelter.QueryError, match=re.escape(message)):
        rdf.parse(LINE).query(query)


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT (COUNT(*) AS ?n) (?n + 1 AS ?m) (?m / COUNT(*) AS ?k) {?s ?p ?o}", [(1, 2, 2)]),
        ("SELECT (1 AS ?n) (BOUND(?n) AS ?m) { ?s ?p ?o } ORDER BY ?n", [(1, True)]),
        (
            r"PREFIX u: <urn:> \u0053ELECT ?\u006F { u:\u0061 ?p ?o FILTER('\\u0061' != 'a') }",
            [("é",)],
        ),
        ("PREFIX : <urn:> SELECT ?o {{?s ?p true.:a ?q ?o}UNION{:a ?p ?o}}", [("é",)]),
        ("SELECT (LANG('a'@service) AS ?l) { FILTERregex('a', 'a') }", [("service",)]),
        ("SELECT * { FILTER(<urn:a>!=<urn:a?x&&y#c>) }", [()]),
    ],
)
def test_unusual_spellings(query, rows):
    assert rdf.parse(LINE).query(query).rows() == rows


def test_long_queries_run():
    graph = rdf.parse("".join(f"<urn:n{at}> <urn:v> {at} ." for at in range(3000)))
    for body, count in [
        (" UNION ".join(f"{{ ?s <urn:v> {at} }}" for at in range(1000)), 1000),
        ("?s <urn:v> ?v FILTER(" + " || ".join(f"?v = {at}" for at in range(1000)) + ")", 1000),
        ("?s <urn:v> ?v VALUES ?v { " + " ".join(map(str, range(20_000))) + " }", 3000),
        ("".join(f"?s <urn:v> ?v{at} ." for at in range(60)), 3000),
        ("?s <urn:v> ?v " + "OPTIONAL { ?s <urn:v> ?w " * 30 + "}" * 30, 3000),
        ("{" * 250 + "?s <urn:v> ?v" + "}" * 250, 3000),
    ]:
        assert graph.query(f"SELECT (COUNT(*) AS ?n) {{ {body} }}").item() == count
