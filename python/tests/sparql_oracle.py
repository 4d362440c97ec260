"""One graph in Spelter and in Oxigraph, and their answers in a form that can be compared."""

from collections import Counter

import pyoxigraph as ox

import spelter

XSD = "http://www.w3.org/2001/XMLSchema#"
PREFIXES = f"PREFIX : <http://e.org/> PREFIX xsd: <{XSD}>\n"
DIGITS = {XSD + "decimal": 14, XSD + "double": 12, XSD + "float": 5}


def plain(text):
    """A term in N-Triples, but a number is rounded, and blank nodes are all alike."""
    if text is None or text.startswith("_:"):
        return text and "[]"
    value, _, datatype = text.rpartition("^^")
    if digits := DIGITS.get(datatype.strip("<>")):
        try:
            return f"{float(value[1:-1]) + 0:.{digits}g}^^{datatype[len(XSD) + 1 : -1]}"
        except ValueError:
            pass
    return text.replace(XSD, "")


class Both:
    def __init__(self, trig):
        self.graph, self.store = spelter.rdf.parse(PREFIXES + trig, "trig"), ox.Store()
        self.store.load(PREFIXES + trig, ox.RdfFormat.TRIG)

    def rows(self, query):
        """Ours, and Oxigraph's."""
        table = self.graph.query(PREFIXES + query, terms=True)
        solutions = self.store.query(PREFIXES + query)
        assert sorted(table.columns) == sorted(it.value for it in solutions.variables)
        theirs = [[it[name] and str(it[name]) for name in table.columns] for it in solutions]
        return ([tuple(map(plain, row)) for row in rows] for rows in (table.rows(), theirs))

    def check(self, query, is_ordered=False, skips=lambda row: False):
        ours, theirs = ([row for row in rows if not skips(row)] for rows in self.rows(query))
        only_ours, only_theirs = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
        differences = [sorted(it, key=str)[:6] for it in (only_ours, only_theirs)]
        assert differences == [[], []], f"{query} gives, and should give, {differences}"
        assert not is_ordered or ours == theirs, query
        return ours
