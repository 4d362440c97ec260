"""Products, offers and reviews as RDF, shaped like the data of the Berlin SPARQL Benchmark."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from peers.core import Data

SHOP = "http://example.org/shop/"
XSD = "http://www.w3.org/2001/XMLSchema#"
TRIPLES_PER_PRODUCT = 280
COUNTRIES = ["US", "GB", "JP", "CN", "DE", "FR", "ES", "RU", "KR", "AT"]
COUNTRY_SHARES = [0.4, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05]
FIRST_DAY = 17_900


@dataclass
class Property:
    """One predicate's triples."""

    name: str
    subjects: pa.Array
    objects: pa.Array
    """IRIs or lexical forms."""
    suffix: str | None = None
    """What follows a literal's quotes. There is none for IRIs."""
    integers: np.ndarray | None = None
    """The values of numbers and dates: cents for a price, and days since 1970."""

    def lines(self) -> pa.Array:
        opening, closing = ("<", ">") if self.suffix is None else ('"', '"' + self.suffix)
        return joined(
            "<", self.subjects, f"> <{SHOP}{self.name}> {opening}", self.objects, f"{closing} .\n"
        )


def joined(*parts: Any) -> pa.Array:
    texts = [pc.cast(it if isinstance(it, str) else pa.array(it), pa.string()) for it in parts]
    return pc.binary_join_element_wise(*texts, "")


def iris(kind: str, numbers: np.ndarray) -> pa.Array:
    return joined(SHOP + kind, numbers)


def properties(products: int) -> Iterator[Property]:
    rng = np.random.default_rng(1)
    letters = rng.integers(97, 123, (5000, 9), np.uint8)
    letters[np.arange(9) >= rng.integers(4, 10, (5000, 1))] = 0
    words = pa.array(letters.view("S9").ravel().astype(str)).slice(1)
    words = pa.concat_arrays([pa.array(["excellent"]), words])

    def link(name: str, of: pa.Array, kind: str, numbers: Any) -> Property:
        return Property(name, of, iris(kind, numbers))

    def text(name: str, of: pa.Array, length: int, language: str = "") -> Property:
        chosen = (words.take(skewed(len(words), len(of))) for _ in range(length))
        return Property(name, of, pc.binary_join_element_wise(*chosen, " "), language)

    def number(name: str, of: pa.Array, most: int, share: float = 1) -> Property:
        of = of.filter(rng.random(len(of)) < share)
        values = rng.integers(1, most + 1, len(of))
        return Property(name, of, joined(values), f"^^<{XSD}integer>", values)

    def date(name: str, of: pa.Array, days: np.ndarray) -> Property:
        return Property(name, of, joined(days.astype("M8[D]")), f"^^<{XSD}date>", days)

    def skewed(most: int, count: int) -> np.ndarray:
        return (rng.random(count) ** 2 * most).astype(np.int64)

    counts = {
        "Type": 1 + 8 + 64,
        "Feature": 100 + products // 3,
        "Producer": 1 + products // 50,
        "Vendor": 1 + products // 100,
        "Person": 1 + products // 2,
        "Product": products,
        "Offer": 20 * products,
        "Review": 10 * products,
    }
    each = {kind: iris(kind, np.arange(count)) for kind, count in counts.items()}
    for kind, all in each.items():
        yield Property("kind", all, pa.repeat(SHOP + kind, len(all)))
        if kind not in ("Offer", "Review"):
            yield text("label", all, 3)
        if kind in ("Producer", "Vendor", "Person"):
            yield link("country", all, "", rng.choice(COUNTRIES, len(all), p=COUNTRY_SHARES))
    yield link("parent", each["Type"][1:], "Type", np.arange(72) // 8)

    product, offer, review = each["Product"], each["Offer"], each["Review"]
    yield link("type", product, "Type", rng.integers(9, 73, products))
    yield link("producer", product, "Producer", rng.integers(0, counts["Producer"], products))
    yield text("comment", product, 30)
    yield from (number(f"numeric{at + 1}", product, 2000, 1 - at / 4) for at in range(3))
    owners = np.repeat(np.arange(products), 20)
    pairs = np.unique(owners << 32 | skewed(counts["Feature"], len(owners)))
    yield link("feature", product.take(pairs >> 32), "Feature", pairs & 0xFFFFFFFF)

    cents, start = rng.integers(500, 1_000_000, len(offer)), rng.integers(0, 700, len(offer))
    prices = joined(cents // 100, ".", cents // 10 % 10, cents % 10)
    yield Property("price", offer, prices, f"^^<{XSD}decimal>", cents)
    yield link("product", offer, "Product", rng.integers(0, products, len(offer)))
    yield link("vendor", offer, "Vendor", skewed(counts["Vendor"], len(offer)))
    yield link("page", offer, "page/", rng.permutation(len(offer)))
    yield date("validFrom", offer, FIRST_DAY + start)
    yield date("validTo", offer, FIRST_DAY + start + rng.integers(1, 180, len(offer)))
    yield number("deliveryDays", offer, 21)

    yield link("reviewFor", review, "Product", rng.integers(0, products, len(review)))
    yield link("reviewer", review, "Person", skewed(counts["Person"], len(review)))
    yield date("date", review, FIRST_DAY + rng.integers(0, 700, len(review)))
    yield text("title", review, 5)
    yield text("text", review, 25, "@en")
    yield from (number(f"rating{at + 1}", review, 10, 1 - at / 4) for at in range(4))


@lru_cache(maxsize=1)
def shop(triples: int) -> Data:
    """About that many triples, in memory and as a file in which each subject's stand together."""
    all = list(properties(triples // TRIPLES_PER_PRODUCT))
    path = Path(os.environ.get("WORKLOADS_DATA", "data")) / f"shop-{triples}.nt"
    if not path.exists():
        lines = pa.chunked_array([it.lines().cast(pa.large_string()) for it in all])
        lines = lines.take(pc.sort_indices(pa.chunked_array([it.subjects for it in all])))
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("w") as out:
            for start in range(0, len(lines), 100_000):
                out.writelines(lines.slice(start, 100_000).to_pylist())
        path.with_suffix(".part").rename(path)
    return Data(properties=all, path=path)
