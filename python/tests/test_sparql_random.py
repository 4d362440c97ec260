"""Random patterns against Oxigraph, on a graph that is looked up and on one that is scanned."""

import os
import random

import pytest
from sparql_oracle import Both

SEEDS = int(os.environ.get("SPARQL_SEEDS", "120"))


def dataset(nodes):
    rng = random.Random(nodes)

    def triples(count):
        def node():
            return f":n{rng.randrange(nodes)}"

        def near(at):
            return f":n{at // 8 * 8 + rng.randrange(8)}"

        starts = [rng.randrange(nodes) for _ in range(count)]
        lines = [f":n{at} :{rng.choice('pq')} {near(at)} ." for at in starts]
        lines += [f"{node()} :v {rng.randrange(nodes)} ." for _ in range(count // 2)]
        lines += [
            f"{node()} :w {rng.choice(['1.5', '2', repr('s'), node()])} ." for _ in starts[::3]
        ]
        return "\n".join(lines)

    return Both(f"{triples(2 * nodes)} :g {{ {triples(nodes)} }} :n1 {{ {triples(nodes)} }}")


GRAPHS = {}


class Writer:
    """Each part of a pattern shares a variable with an earlier one, so answers stay small."""

    def __init__(self, seed):
        self.rng, self.names = random.Random(seed), 0

    def fresh(self):
        self.names += 1
        return f"?x{self.names}"

    def path(self, depth=2):
        rng = self.rng
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([":p", ":q", "^:p"])
        # Oxigraph drops an alternative's repeats, which only a closure should.
        forms = "({}/{}) ({}|{})+ (:q|:v) ({})* ({})+ ({})? (^({})) !(:p|:w|:v)"
        form = rng.choice(forms.split())
        return form.format(self.path(depth - 1), self.path(depth - 1))

    def triple(self, start, known):
        rng = self.rng
        end = rng.choices([self.fresh(), rng.choice(known), f":n{rng.randrange(8)}"], [12, 1, 1])[0]
        known += [end] * end.startswith("?")
        verb = rng.choices([":p", ":q", ":v", ":w", self.fresh(), self.path()], [4, 3, 3, 1, 1, 2])
        is_turned = rng.random() < 0.3 and verb[0] in (":p", ":q")
        return f"{end} {verb[0]} {start} ." if is_turned else f"{start} {verb[0]} {end} ."

    def test(self, known, depth):
        a, b = self.rng.choices(known, k=2)
        form = self.rng.choice(
            [
                "BOUND(A)",
                "!BOUND(A)",
                "A != B",
                "A < 5 || isIRI(A)",
                "!sameTerm(A, :n2)",
                "E",
                "NOT E",
            ]
        )
        if form.endswith("E"):
            return (
                form[:-1] + "EXISTS " + self.group(known[0], list(known), depth - 1, is_plain=True)
            )
        return form.replace("(A", "(" + a).replace("A ", a + " ").replace(" B", " " + b)

    def group(self, start, known, depth, is_plain=False):
        rng = self.rng
        parts = [self.triple(start, known)]
        for _ in range(rng.randrange(3) if depth > 0 else 0):
            kinds = "triple triple OPTIONAL UNION FILTER" + " MINUS BIND VALUES SELECT GRAPH" * (
                not is_plain
            )
            kind = rng.choice(kinds.split())

            def inner(known=known):
                return self.group(start, known, depth - 1, is_plain)

            if kind == "triple":
                parts.append(self.triple(start, known))
            elif kind in ("OPTIONAL", "MINUS"):
                parts.append(f"{kind} {inner()}")
            elif kind == "UNION":
                parts.append(f"{inner()} UNION {inner()}")
            elif kind == "FILTER":
                parts.append(f"FILTER({self.test(known, depth)})")
            elif kind == "BIND":
                a, b = rng.choices(known, k=2)
                value = rng.choice([f"{a} + 1", f"COALESCE({a}, {b})", ":n3", f"STR({a})"])
                known.append(self.fresh())
                parts.append(f"BIND({value} AS {known[-1]})")
            elif kind == "VALUES":
                parts.append(
                    f"VALUES {rng.choice(known)} {{ :n1 :n2 :n5 2 {rng.choice(['UNDEF', ''])} }}"
                )
            elif kind == "GRAPH":
                parts.append(
                    f"GRAPH {rng.choice([':g', '?g'])} {self.group(start, known, 1, True)}"
                )
            else:
                own, total = [start], self.fresh()
                body = inner(own)
                head, tail = rng.choice(
                    [
                        (f"DISTINCT {start}", ""),
                        (f"{start} (COUNT({own[-1]}) AS {total})", f"GROUP BY {start}"),
                        (start, f"ORDER BY DESC({start}) LIMIT 7"),
                    ]
                )
                parts.append(f"{{ SELECT {head} {body} {tail} }}")
        return "{ " + " ".join(parts) + " }"


@pytest.mark.parametrize("nodes", [16, 800])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_patterns(seed, nodes):
    if nodes not in GRAPHS:
        GRAPHS[nodes] = dataset(nodes)
    GRAPHS[nodes].check("SELECT * " + Writer(seed).group("?s", ["?s"], 2))
