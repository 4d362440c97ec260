"""Writes random tables, and random queries on them whose rows SQL fully defines.

Values are few, so that keys repeat and match. Each limit and each numbering of rows sorts by all
the columns there are, and floats are quarters, whose sums are exact.
"""

import datetime
import decimal
import itertools
import random

import pyarrow as pa

# `id` is unique, and `n` is never null.
COLUMNS = {"id": "int", "n": "int", "a": "int", "b": "int", "s": "text", "f": "float"}
COLUMNS |= {"m": "money", "d": "date"}
SIZES = {"t": [0, 1, 3, 5], "u": [4, 7, 9], "v": [10, 14], "w": [25, 40]}
KINDS = ["int"] * 7 + ["text", "text", "float", "money", "date"]
WORDS = ["", "a", "ab", "b", "é", "a string of some length"]
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]


def tables(rng):
    def table(rows):
        def column(ty, values):
            nulls = rng.choice([0, 0.2, 0.2, 0.6])
            return pa.array(
                [None if rng.random() < nulls else rng.choice(values) for _ in range(rows)], ty
            )

        ids = rng.sample(range(rows + 2), rows)
        return pa.table(
            {
                "id": pa.array(sorted(ids) if rng.random() < 0.5 else ids, pa.int32()),
                "n": pa.array([rng.randrange(5) for _ in range(rows)], pa.int64()),
                "a": column(pa.int32(), range(4)),
                "b": column(pa.int64(), range(-2, 7)),
                "s": column(pa.string(), WORDS),
                "f": column(pa.float64(), [i / 4 for i in range(-2, 9)]),
                "m": column(pa.decimal128(9, 2), [decimal.Decimal(i) / 2 for i in range(6)]),
                "d": column(pa.date32(), [datetime.date(2020, 2, 26 + i) for i in range(4)]),
            }
        )

    return {name: table(rng.choice(sizes)) for name, sizes in SIZES.items()}


class Scope:
    """The columns that a term may read, as pairs of a name and a kind."""

    def __init__(self, own=(), outer=()):
        self.own, self.outer = list(own), list(outer)

    def inner(self, own=()):
        return Scope(own, self.own * 2 + self.outer)

    def alone(self):
        return Scope(self.own)


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.names = itertools.count()
        self.shared = {}
        # How many more subqueries, joins and the like it may write.
        self.budget = self.rng.choice([1, 2, 2, 3, 4, 6])

    def chance(self, share):
        return self.rng.random() < share

    def spend(self, share):
        if self.budget <= 0 or not self.chance(share):
            return False
        self.budget -= 1
        return True

    def pick(self, *choices):
        return self.rng.choice(choices)

    def kinds(self):
        return self.rng.choices(KINDS, k=self.rng.randint(1, 3))

    def statement(self):
        """Its text, and whether its rows have an order."""
        prefix = ""
        if self.spend(0.15):
            kinds = ["int", *self.kinds()]
            prefix = f"with kept as ({self.query(Scope(), kinds)}) "
            self.shared["kept"] = kinds
            self.budget += 1
        kinds = self.kinds()
        query = self.query(Scope(), kinds)
        if self.chance(0.15):
            return f"{prefix}select * from ({query}) {self.order_by_all(kinds)}", True
        return prefix + query, False

    def query(self, scope, kinds):
        if self.spend(0.12):
            operation = self.pick("union", "union", "intersect", "except") + self.pick("", " all")
            text = f"({self.query(scope, kinds)}) {operation} ({self.query(scope, kinds)})"
        else:
            text = self.select(scope, kinds)
        if self.chance(0.12):
            text += f" {self.order_by_all(kinds)} limit {self.pick(0, 1, 2, 3, 5)}"
            text += self.pick("", "", " offset 1")
        return text

    def direction(self):
        return self.pick("", " desc") + self.pick("", "", " nulls first")

    def order_by_all(self, kinds):
        positions = self.rng.sample(range(1, len(kinds) + 1), len(kinds))
        return "order by " + ", ".join(f"{position}{self.direction()}" for position in positions)

    def select(self, around, kinds, is_total=False):
        source, columns = self.joins(around)
        scope = Scope(columns, around.outer)
        tests = [self.test(scope) for _ in range(self.pick(0, 0, 1, 1, 2))]
        if scope.outer and self.chance(0.8):
            tests += [self.link(scope.own, scope.outer) for _ in range(self.pick(1, 1, 1, 2))]
        self.rng.shuffle(tests)
        rest = f" where {' and '.join(tests)}" if tests else ""
        if is_total or self.chance(0.3):
            items, grouping = self.grouped(scope, kinds, is_total)
            rest += grouping
        else:
            items = [self.item(scope, kind) for kind in kinds]
        items = ", ".join(f"{item} as c{position}" for position, item in enumerate(items))
        return f"select {'distinct ' * self.chance(0.1)}{items} from {source}{rest}"

    def item(self, scope, kind):
        return self.window(scope, kind) if self.chance(0.08) else self.term(scope, kind)

    def grouped(self, scope, kinds, is_total):
        count = 0 if is_total else self.pick(0, 1, 1, 2, 3)
        keys = self.rng.sample(scope.own, min(count, len(scope.own)))
        if keys and self.chance(0.3):
            keys += [column for column in scope.own if column[0].endswith(".id")][:1]
        folds = [(self.fold(scope, kind), kind) for kind in [*kinds, "int"]]
        # A subquery may read the keys, but an aggregate within it would be its own.
        keyed = Scope(keys, scope.outer)
        items = [
            self.term(keyed, kind) if keys and self.chance(0.4) else fold
            for fold, kind in folds[: 1 if is_total else -1]
        ]
        if kinds[0] == "int" and self.chance(0.2):
            items[0] = f"({items[0]} + {self.term(keyed, 'int')})"
        text = ", ".join(name for name, _ in keys)
        if keys:
            text = f" group by rollup({text})" if self.chance(0.1) else f" group by {text}"
        if self.chance(0.25):
            text += f" having {folds[-1][0]} {self.pick(*COMPARISONS)} {self.term(keyed, 'int')}"
        return items, text

    def fold(self, scope, kind, may_sort=True):
        own = scope.alone()
        # One that read only outer columns would be the outer query's.
        value = self.column(own.own, kind) or self.literal(kind)
        if kind == "int" and self.chance(0.2) and "." in value:
            value = f"({value} + {self.term(scope, kind, 1)})"
        names = ["min", "max"] + ["sum"] * 2 * (kind in ("int", "float", "money"))
        name, distinct = self.pick(*names), "distinct " * self.chance(0.2)
        if kind == "int" and self.chance(0.5):
            counted = self.pick(*own.own)[0]
            text = self.pick("count(*)", f"count({counted})", f"count(distinct {counted})")
        elif kind == "text" and may_sort and "." in value and self.chance(0.4):
            text = f"string_agg({distinct}{value}, ',' order by {value}{self.pick('', ' desc')})"
        else:
            text = f"{name}({distinct}{value})"
        if self.chance(0.12):
            text += f" filter (where {self.comparison(own, 0)})"
        return f"cast({text} as bigint)" if kind == "int" and self.chance(0.5) else text

    def window(self, scope, kind):
        own = [name for name, _ in scope.own]
        parts = self.rng.sample(own, min(self.pick(0, 1, 1, 2), len(own)))
        partition = f"partition by {', '.join(parts)} " if parts else ""
        some = f"order by {self.pick(*own)}{self.direction()}"
        whole = "order by " + ", ".join(name + self.direction() for name in own)
        value, fold = self.term(scope.alone(), kind, 0), self.fold(scope.alone(), kind, False)
        fold = fold.removeprefix("cast(").removesuffix(" as bigint)")
        choices = [(fold, ""), (fold, some), (f"lag({value})", whole)]
        choices += [(fold, f"{whole} rows between 1 preceding and 2 following")]
        if kind == "int":
            choices += [("row_number()", whole), ("rank()", some), ("dense_rank()", some)]
        function, order = self.pick(*choices)
        return f"{function} over ({partition}{order})"

    def relation(self, scope):
        name = f"r{next(self.names)}"
        if self.shared and self.chance(0.5):
            text, kinds = "kept", self.shared["kept"]
        elif self.spend(0.2):
            kinds = ["int", *self.kinds()]
            text = f"({self.query(scope, kinds)})"
        else:
            columns = [(f"{name}.{column}", kind) for column, kind in COLUMNS.items()]
            return f"{self.pick(*SIZES)} {name}", columns
        return f"{text} {name}", [(f"{name}.c{at}", kind) for at, kind in enumerate(kinds)]

    def joins(self, around):
        text, columns = self.relation(Scope((), around.outer))
        while self.spend(0.4):
            kind = self.pick(*["inner"] * 4, *["left"] * 3, "right", "full", "semi", "anti")
            if kind in ("inner", "left") and self.chance(0.25):
                name, kinds = f"r{next(self.names)}", self.kinds()
                query = self.query(Scope(columns, around.outer).inner(), kinds)
                text += f" {kind} join lateral ({query}) {name} on true"
                columns += [(f"{name}.c{at}", kind) for at, kind in enumerate(kinds)]
                continue
            right, more = self.relation(Scope((), around.outer))
            tests = [self.link(columns, more) for _ in range(self.pick(1, 1, 1, 2))]
            if self.chance(0.1):
                sides = [self.comparison(Scope(side), 0) for side in (columns, more) * 2]
                tests.append("({} and {} or {} and {})".format(*sides))
            while self.chance(0.3):
                tests.append(self.test(Scope(columns + more, around.outer)))
            self.rng.shuffle(tests)
            text += f" {kind} join {right} on {' and '.join(tests)}"
            columns += [] if kind in ("semi", "anti") else more
        return text, columns

    def link(self, these, those):
        """A test of a column of each, and mostly an equality."""
        kind = self.pick(*KINDS)
        sides = [self.column(side, kind) for side in (these, those)]
        if None in sides:
            kind, sides = "int", [self.column(side, "int") or "1" for side in (these, those)]
        if kind == "int" and self.chance(0.1):
            sides[0] += " + 1"
        self.rng.shuffle(sides)
        operator = self.pick(*["="] * 12, *COMPARISONS, "is not distinct from")
        return f"({sides[0]} {operator} {sides[1]})"

    def column(self, columns, kind):
        names = [name for name, own in columns if own == kind]
        return self.pick(*names) if names else None

    def literal(self, kind):
        number = self.rng.randrange(5)
        return {
            "int": str(number),
            "text": f"'{self.pick(*WORDS)}'",
            "float": f"{number / 4}::double",
            "money": f"{number / 2:.2f}",
            "date": f"date '2020-02-{25 + number}'",
        }[kind]

    def term(self, scope, kind, depth=2):
        if depth and self.spend(0.12):
            return self.scalar(scope.inner(), kind)
        if depth == 0 or self.chance(0.7):
            columns = scope.outer if self.chance(0.1) else scope.own
            return (self.chance(0.92) and self.column(columns, kind)) or self.literal(kind)
        a, b = (self.term(scope, kind, depth - 1) for _ in range(2))
        choices = [f"coalesce({a}, {b})", f"nullif({a}, {b})", "case", "case"]
        if kind == "int":
            choices += [f"({a} + {b})", f"({a} - {b})", f"({a} * 2)", f"({a} % 3)", "truth"]
        elif kind == "text":
            choices += [f"({a} || {b})", f"upper({a})"]
        text = self.pick(*choices)
        if text == "case":
            otherwise = self.pick("", f" else {b}")
            return f"case when {self.test(scope, depth - 1)} then {a}{otherwise} end"
        return f"cast({self.test(scope, depth - 1)} as integer)" if text == "truth" else text

    def scalar(self, scope, kind):
        if self.chance(0.6):
            return f"({self.select(scope, [kind], is_total=True)})"
        if self.chance(0.6):
            return f"({self.select(scope, [kind])} order by 1{self.direction()} limit 1)"
        name = f"r{next(self.names)}"
        own = [(f"{name}.{column}", own) for column, own in COLUMNS.items()]
        key = self.column(scope.outer, "int") or "1"
        value = self.term(Scope(own, scope.outer), kind)
        return f"(select {value} from {self.pick(*SIZES)} {name} where {name}.id = {key})"

    def test(self, scope, depth=2):
        if self.spend(0.4):
            return self.quantified(scope)
        if depth == 0 or self.chance(0.7):
            return self.comparison(scope, depth)
        a, b, c = (self.test(scope, depth - 1) for _ in range(3))
        return self.pick(
            f"({a} or {b})",
            f"({a} or {b})",
            f"(not {a})",
            f"(not ({a} and {b}))",
            f"({a} and {b} or {c} and {a})",
            f"({a} is not true)",
            f"({a} is null)",
        )

    def quantified(self, scope):
        inner = scope.inner() if self.chance(0.7) else Scope()
        if self.chance(0.35):
            return f"({self.pick('', 'not ')}exists ({self.query(inner, self.kinds())}))"
        kind = self.pick(*KINDS)
        any_or_all = f"{self.pick(*COMPARISONS)} {self.pick('any', 'all')}"
        operator = self.pick("in", "not in", any_or_all)
        return f"({self.term(scope, kind, 1)} {operator} ({self.query(inner, [kind])}))"

    def comparison(self, scope, depth):
        kind = self.pick(*KINDS)
        a, b = self.term(scope, kind, depth), self.term(scope, kind, depth)
        if kind == "int" and self.chance(0.1):
            # It faults if it is moved past its guard.
            return f"({a} <> 0 and 6 // {a} {self.pick('=', '>=')} {b})"
        first, second = self.literal(kind), self.literal(kind)
        return self.pick(
            f"({a} {self.pick(*COMPARISONS)} {b})",
            f"({a} {self.pick(*COMPARISONS)} {first})",
            f"({a} {self.pick('<>', '>=', '<=')} {first})",
            f"({a} is {self.pick('', 'not ')}null)",
            f"({a} is {self.pick('', 'not ')}distinct from {b})",
            f"({a} {self.pick('', 'not ')}in ({first}, {second}{self.pick('', '', ', null')}))",
            f"({a} like '%a%')" if kind == "text" else f"({a} between {first} and {b})",
        )
