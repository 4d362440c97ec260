"""Scores rows with a scikit-learn model, a batch at a time, in the middle of a query."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import spelter
from spelter import col

FEATURES = ["tenure", "spend", "calls"]


@spelter.transducer(
    inputs={"id": int} | dict.fromkeys(FEATURES, float),
    outputs={"id": int, "risk": float},
    batches=True,
    batch_size=10_000,
)
def score(batches: Iterator[Any], model: Any) -> Iterator[dict[str, Any]]:
    for batch in batches:  # each is a pyarrow RecordBatch
        features = np.column_stack([batch[name] for name in FEATURES])
        yield {"id": batch["id"], "risk": model.predict_proba(features)[:, 1]}


rng, rows = np.random.default_rng(1), 100_000
tenure, spend, calls = rng.uniform(0, 10, rows), rng.gamma(4, 10, rows), rng.poisson(2, rows)
has_left = rng.random(rows) < 1 / (1 + np.exp(0.5 * tenure - 0.8 * calls + 1))
customers = spelter.table(
    {
        "id": np.arange(rows),
        "region": rng.choice(["north", "south", "west"], rows),
        "tenure": tenure,
        "spend": spend,
        "calls": calls,
        "has_left": has_left,
    }
)

model = LogisticRegression().fit(customers.select(FEATURES).to_numpy(), has_left)
risks = score(customers.filter(~col("has_left")), model)
at_risk = risks.filter(col("risk") > 0.5).join(customers, on="id")
print(at_risk.group_by("region").agg(spelter.len(), col("spend").sum()).sort("region"))
print(at_risk.explain())
