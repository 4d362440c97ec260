"""Each operator, function and aggregate on terms of every kind, against Oxigraph.

Terms come from the dictionary or from `VALUES`, in few rows, which are looked up, or in many, which
are compiled. Their kinds are mixed, or all alike, since code is written for the kinds that occur.
"""

import re

import pytest
from sparql_oracle import PREFIXES, Both, plain

KINDS = {
    "iri": [":a", ":b"],
    "integer": ["0", "1", "-7", "3", "4000000000"],
    "decimal": ["0.5", "-2.5", "1.25", "100.001"],
    "double": ["1e0", "-1.5e0", "2.5e10", "'NaN'^^xsd:double", "'INF'^^xsd:double", "0e0"],
    "float": ["'0.25'^^xsd:float", "'3'^^xsd:float"],
    "boolean": ["true", "false"],
    "string": ["''", "'abc'", "'b'", "'Straße é'", "'12'", "'1.5'", "'true'", "'en'"],
    "tagged": ["'abc'@en", "'b'@en", "'b'@de-at"],
    "time": [
        "'2020-02-29T10:20:30Z'^^xsd:dateTime",
        "'2020-02-29T05:20:30-05:00'^^xsd:dateTime",
        "'1969-12-31T23:59:58.25'^^xsd:dateTime",
        "'2020-02-29T11:00:00'^^xsd:dateTime",
    ],
    "date": ["'2020-02-29'^^xsd:date", "'1901-01-01'^^xsd:date"],
    "other": ["'x'^^:unit", "'y'^^:unit"],
}
TERMS = [term for terms in KINDS.values() for term in terms]
UNARY = """+?a -?a !?a BOUND(?a) STR(?a) LANG(?a) DATATYPE(?a) isIRI(?a) isBlank(?a) isLiteral(?a)
isNumeric(?a) ABS(?a) CEIL(?a) FLOOR(?a) ROUND(?a) STRLEN(?a) UCASE(?a) LCASE(?a) ENCODE_FOR_URI(?a)
MD5(?a) SHA1(?a) SHA256(?a) SHA384(?a) SHA512(?a) YEAR(?a) MONTH(?a) DAY(?a) HOURS(?a) MINUTES(?a)
SECONDS(?a) TIMEZONE(?a) TZ(?a) xsd:integer(?a) xsd:decimal(?a) xsd:double(?a) xsd:float(?a)
xsd:boolean(?a) xsd:dateTime(?a) STRLANG(?a,'en') STRDT(?a,:unit) IRI(CONCAT('urn:',?a))
SUBSTR(?a,2) SUBSTR(?a,2,3) REGEX(?a,'^A|É','i') REPLACE(?a,'(.)b','[$1]') ?a+1 ?a*0.5 1/?a ?a<1
?a>='b' ?a=1.0 ?a!='abc' ?a<=1.25e0 ?a>'2020-02-29T10:20:29Z'^^xsd:dateTime IF(?a,?a,'no')
(?a)IN(1,:a,'b') COALESCE(?a/2,LANG(?a),:none) STR(?a+1)='2'"""
BINARY = """?a=?b ?a!=?b ?a<?b ?a>=?b sameTerm(?a,?b) ?a+?b ?a-?b ?a*?b ?a/?b ?a&&?b ?a||?b
CONCAT(?a,?b) CONTAINS(?a,?b) STRSTARTS(?a,?b) STRENDS(?a,?b) STRBEFORE(?a,?b) STRAFTER(?a,?b)
langMatches(LANG(?a),?b) IF(?a,?b,?a) (?a)IN(?b,1) (?a+?b)*?a>?b"""


@pytest.fixture(scope="module")
def both():
    numbered = [(kind, term) for kind, terms in KINDS.items() for term in terms]
    triples = [f":t{at} :any {it} ; :{kind} {it} ." for at, (kind, it) in enumerate(numbered)]
    return Both("\n".join(triples + [f":copies :is {at} ." for at in range(600)]))


def listed(name):
    return f"VALUES ?{name} {{ {' '.join(TERMS)} UNDEF }}"


# The expressions, and the operands, on which Oxigraph departs from the standard or adds to it.
DEPARTURES = [
    (r"^!|^IF|&&|\|\|", "@"),
    (r"^STR\(\?a\)", "double"),
    (r"[<>]", r"nan|@|inf"),
    (r"^\?a[<>]=?\?b", r"^(\S+) \1$"),
    (r"=\?b|IN", r'11:00:00"'),
    (r"-\?b", "date"),
    (r"/\?b", r'^"0"\S+ \S+decimal'),
]


def check(both, expression, pattern):
    def skips(row):
        operands = f"{row[0]} {row[1]}"
        return any(re.search(a, expression) and re.search(b, operands) for a, b in DEPARTURES)

    both.check(f"SELECT DISTINCT ?a ?b ({expression} AS ?c) {{ {pattern} }}", skips=skips)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("!'a'@en", '"false"^^<boolean>'),
        ("STR(1.50e0)", '"1.50e0"'),
        ("'NaN'^^xsd:double < 1", '"false"^^<boolean>'),
        ("'a'@en < 'b'@en", None),
        ("0 / 0.5", "0^^decimal"),
        ("1 / 0", None),
        ("9223372036854775807 + 1", None),
        ("'2020-01-01'^^xsd:date != '2020-01-01Z'^^xsd:date", None),
        ("'one'^^xsd:integer + 1", None),
        ("!'one'^^xsd:integer", '"true"^^<boolean>'),
        ("isNumeric('300'^^xsd:byte)", '"false"^^<boolean>'),
        ("sameTerm(01, 1) || 01 != 1", '"false"^^<boolean>'),
        ("CONCAT ( 'a'@en , 'b'@EN )", '"ab"@en'),
        ("TRUE", '"true"^^<boolean>'),
    ],
)
def test_as_the_standard_says(both, expression, expected):
    query = f"{PREFIXES} SELECT ({expression} AS ?c) {{}}"
    assert plain(both.graph.query(query, terms=True).item()) == expected


@pytest.mark.parametrize("expression", UNARY.split())
def test_of_one(both, expression):
    for pattern in ["[] :any ?a", listed("a")]:
        check(both, expression, pattern)
        check(both, expression, pattern + " . :copies :is []")
    for kind in KINDS:
        check(both, expression, f"[] :{kind} ?a . :copies :is []")


@pytest.mark.parametrize("expression", BINARY.split())
def test_of_two(both, expression):
    for pattern in ["[] :any ?a . [] :any ?b", "[] :any ?a " + listed("b")]:
        check(both, expression, pattern)
    for a, b in [*zip(KINDS, KINDS, strict=True), ("integer", "decimal"), ("tagged", "string")]:
        check(both, expression, f"[] :{a} ?a . [] :{b} ?b")
        check(both, expression, f"[] :{a} ?a . [] :{b} ?b . :copies :is []")


@pytest.mark.parametrize("name", ["COUNT", "SUM", "AVG", "MIN", "MAX"])
@pytest.mark.parametrize("distinct", ["", "DISTINCT"])
def test_aggregates(both, name, distinct):
    numbers = ":integer|:decimal|:float"
    for path in [":integer", ":decimal", ":string", ":date", ":none", numbers, ":integer|:iri"]:
        total = f"({name}({distinct} ?a) AS ?total)"
        both.check(f"SELECT {total} {{ [] {path} ?a }}")
        both.check(f"SELECT ?b {total} {{ [] {path} ?a ; :any [] . [] :boolean ?b }} GROUP BY ?b")


@pytest.mark.parametrize("key", ["?a", "DESC(?a)", "DESC(STRLEN(STR(?a))) ?a"])
@pytest.mark.parametrize("path", [":integer|:decimal|:float|:iri", ":string", ":date"])
def test_order(both, key, path):
    path = path.replace("|:float", "") if "STR" in key else path
    for more in ["", ". :copies :is []"]:
        query = f"SELECT DISTINCT ?a {{ [] {path} ?a FILTER(!sameTerm(?a, 3)) {more} }}"
        both.check(f"{query} ORDER BY {key}", is_ordered=True)
