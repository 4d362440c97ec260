"""Comprehensions: a join, a sum over two lists, a filter, groups and an outer join.

The first three follow Luong, Habich and Lehner, "Design of a Portable Programming Abstraction for
Data Transformations" (2018): its Figures 1 and 2, and its Listing 3.
"""

from collections.abc import Callable
from typing import Any

import spelter
from spelter import comprehension, each

customer = spelter.table(
    {"name": ["Ada", "Ben", "Cy"], "phone": ["555-0101", "555-0102", None], "nationkey": [1, 0, 1]}
)
nation = spelter.table({"key": [0, 1, 2], "name": ["Kenya", "Peru", "Laos"]})

# A join: the bag of each customer with their nation. The equality becomes a hash join.
c, n = each(customer), each(nation)
entry = {"name": c.name, "phone": c.phone, "nation": n.name}
directory = comprehension("bag", entry, c, n, c.nationkey == n.key)
print(directory)
print(directory.explain())

# Another monoid gives another kind of result: the sum of all the quotients that are whole.
number, divisor = each(range(1, 9)), each([2, 3, 4])
total = comprehension("sum", number / divisor, number, divisor, number % divisor == 0)
print(total)


def keep(relation: spelter.Table, predicate: Callable[[Any], spelter.Expr]) -> spelter.Table:
    """A relational operation is a small comprehension. Its plan still says `Filter`."""
    row = each(relation)
    return comprehension("bag", row, row, predicate(row))


lineitem = spelter.table({"quantity": [120, 150, 3], "price": [30.0, 9.5, 80.0]})
large = keep(lineitem, lambda row: (row.quantity > 100) & (row.price > 25.0))
print(large.explain())

# Nested comprehensions read the variables around them. That makes groups, and outer joins.
citizens = (c, c.nationkey == n.key)
print(comprehension("list", (n.name, comprehension("count", c, *citizens)), n))
citizen = each(comprehension("list", c.name, *citizens), or_null=True)
print(comprehension("list", {"nation": n.name, "customer": citizen}, n, citizen))
