"""D4M's way with a table: explode it, and ask questions with sums and products."""

import spelter
from spelter import Assoc, startswith

visits = {
    "visit": ["v1", "v2", "v3", "v4", "v5", "v6", "v7"],
    "patient": ["ann", "bob", "ann", "cy", "dee", "bob", "cy"],
    "drug": ["lisinopril", "aspirin", "aspirin", "lisinopril", None, "insulin", "aspirin"],
    "city": ["Oslo", "Rome", "Oslo", "Oslo", "Lima", "Rome", "Rome"],
}

# A 1 for each cell, in the column `name|value`. For a file: `Assoc.read_csv(path, explode=True)`.
facts = Assoc.exploded(visits, key="visit")
print(facts.spy(), end="\n\n")

print("How often each value occurs:")
print(facts.sum(0, key="count").T, end="\n\n")

print("Which drugs are given in which city:")
drugs, cities = facts[:, startswith("drug|")], facts[:, startswith("city|")]
print(drugs.T @ cities, end="\n\n")

print("Every visit by a patient who has taken lisinopril:")
patients = facts[:, startswith("patient|")]
takers = facts[:, "drug|lisinopril"].T @ patients
print(facts[facts[:, takers.cols].rows, :].implode(), end="\n\n")

print("Patients who share two drugs or more, by SQL on the triples:")
shared = (patients.T @ drugs).logical().sqout() >= 2
print(spelter.sql("SELECT * FROM shared WHERE row < col", shared=shared))
