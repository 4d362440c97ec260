"""Runs the query tests of the W3C's SPARQL suite through the command line.

    python .ci/w3c_sparql.py SPELTER FOLDER [NAME...]

Each runs twice: as users run it, where so few rows are looked up, and with `--no-optimize`, where
each pattern is a compiled plan. Oxigraph's parsers read the manifests and both sides' results.
"""

import math
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyoxigraph as ox

XSD = "http://www.w3.org/2001/XMLSchema#"
NUMBERS = {XSD + name for name in ("integer", "decimal", "float", "double")}
Row = dict[str, Any]


def local(term: Any) -> str:
    return str(term.value.rpartition("#")[2])


def path_of(iri: Any) -> Path:
    return Path(unquote(urlsplit(iri.value).path))


class Described:
    """An RDF file, by subject and by the last part of each predicate."""

    def __init__(self, path: Path) -> None:
        self.triples = list(ox.parse(path=path, base_iri=path.resolve().as_uri()))
        self.values: dict[tuple[Any, str], list[Any]] = defaultdict(list)
        for it in self.triples:
            self.values[it.subject, local(it.predicate)].append(it.object)

    def one(self, subject: Any, name: str) -> Any:
        return next(iter(self.values[subject, name]), None)

    def of_type(self, name: str) -> list[Any]:
        typed = (it for it in self.triples if local(it.predicate) == "type")
        return [it.subject for it in typed if local(it.object) == name]

    def items(self, node: Any) -> Iterator[Any]:
        while first := self.one(node, "first"):
            yield first
            node = self.one(node, "rest")


def rows_of(results: Any) -> bool | list[Row]:
    if isinstance(results, ox.QueryBoolean):
        return bool(results)
    names = [it.value for it in results.variables]
    return [{name: row[name] for name in names if row[name] is not None} for row in results]


def triple_rows(triples: Iterable[Any]) -> list[Row]:
    return [{"s": it.subject, "p": it.predicate, "o": it.object} for it in set(triples)]


def expected_of(path: Path) -> tuple[bool | list[Row], str]:
    """The answer, and the format that it is to be asked for in."""
    if path.suffix in (".srx", ".srj", ".tsv"):
        return rows_of(ox.parse_query_results(path=path)), "json"
    file = Described(path)
    if not file.of_type("ResultSet"):
        return triple_rows(file.triples), "nt"
    [results] = file.of_type("ResultSet")
    if truth := file.one(results, "boolean"):
        return truth.value == "true", "xml"
    place = {it: file.one(it, "index") for it in file.values[results, "solution"]}
    solutions = sorted(place, key=lambda it: int(place[it].value) if place[it] else 0)
    bindings = (file.values[it, "binding"] for it in solutions)
    rows = [
        {file.one(it, "variable").value: file.one(it, "value") for it in all} for all in bindings
    ]
    return rows, "xml"


def is_same(a: Any, b: Any, blanks: dict[Any, Any]) -> bool:
    """The standard leaves open how a computed number is spelt."""
    if isinstance(a, ox.BlankNode) and isinstance(b, ox.BlankNode):
        return bool(blanks.setdefault((0, a), b) == b and blanks.setdefault((1, b), a) == a)
    are_literals = isinstance(a, ox.Literal) and isinstance(b, ox.Literal)
    if a != b and are_literals and a.datatype == b.datatype and a.datatype.value in NUMBERS:
        return math.isclose(float(a.value), float(b.value), rel_tol=1e-14)
    return bool(a == b)


def match(ours: list[Row], theirs: list[Row], is_ordered: bool, blanks: dict[Any, Any]) -> bool:
    if not ours or len(ours) != len(theirs):
        return len(ours) == len(theirs)
    tried = []
    for at, other in enumerate(theirs[:1] if is_ordered else theirs):
        more, row = dict(blanks), ours[0]
        if other not in tried and row.keys() == other.keys():
            tried.append(other)
            if all(is_same(row[name], other[name], more) for name in row):
                if match(ours[1:], theirs[:at] + theirs[at + 1 :], is_ordered, more):
                    return True
                if more == blanks:
                    return False
    return False


def flaw(spelter: str, manifest: Described, test: Any, flags: list[str]) -> str | None:
    kind, action = local(manifest.one(test, "type")), manifest.one(test, "action")
    query = path_of(action if "Syntax" in kind else manifest.one(action, "query"))
    command = [spelter, "sparql", str(query), *flags]
    if "Syntax" in kind:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        is_right = done.returncode == (2 if "Negative" in kind else 0)
        return None if is_right else f"exit code {done.returncode}: {done.stderr}"
    for option, name in (("--data", "data"), ("--named", "graphData")):
        command += [f"{option}={path_of(it)}" for it in manifest.values[action, name]]
    expected, format = expected_of(path_of(manifest.one(test, "result")))
    done = subprocess.run(
        [*command, "--format", format], capture_output=True, text=True, timeout=60
    )
    if done.returncode:
        return done.stderr or f"exit code {done.returncode}"
    if format == "nt":
        found: Any = triple_rows(ox.parse(done.stdout, ox.RdfFormat.N_TRIPLES))
    else:
        found = rows_of(
            ox.parse_query_results(done.stdout, ox.QueryResultsFormat.from_extension(format))
        )
    if isinstance(expected, bool) or isinstance(found, bool):
        return None if found == expected else f"{found}, not {expected}"
    is_ordered = format != "nt" and "ORDER BY" in query.read_text().upper().rpartition("}")[2]
    if match(found, expected, is_ordered, {}):
        return None
    shown = (
        "\n".join(" ".join(f"?{name}={it}" for name, it in sorted(row.items())) for row in rows)
        for rows in (found, expected)
    )
    return f"{' '.join(command)}\n" + "\n-- but expected --\n".join(shown)


def main(spelter: str, folder: str, *names: str) -> int:
    runs = []
    for path in sorted(Path(folder).rglob("manifest.ttl")):
        manifest = Described(path)
        for test in manifest.items(manifest.one(manifest.of_type("Manifest")[0], "entries")):
            kind = local(manifest.one(test, "type"))
            is_query = kind.startswith(("QueryEvaluation", "PositiveSyntax", "NegativeSyntax"))
            if is_query and (not names or local(test) in names):
                runs += [(manifest, test, flags) for flags in ([], ["--no-optimize"])]
    with ThreadPoolExecutor(2) as pool:
        flaws = list(pool.map(lambda run: flaw(spelter, *run), runs))
    for (_, test, flags), found in zip(runs, flaws, strict=True):
        if found:
            print(f"FAILED {local(test)} {' '.join(flags)}\n{found}\n")
    print(f"W3C SPARQL: {flaws.count(None)} of {len(runs)} runs of {len(runs) // 2} tests passed")
    return int(any(flaws) or not runs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
