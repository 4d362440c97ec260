"""RDF graphs, SPARQL, and an algebra on pairs of a graph and a table.

>>> shop = parse("@prefix : <http://example.org/> . :tea :price 3 . :cake :price 5 .")
>>> shop.query("SELECT (SUM(?price) AS ?total) { ?item :price ?price }").item()
8
"""

from spelter.rdf._graphs import Graph, parse, read
from spelter.rdf._pairs import Pair, pair, run

__all__ = ["Graph", "Pair", "pair", "parse", "read", "run"]
