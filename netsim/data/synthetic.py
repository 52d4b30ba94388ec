"""Seeded random data."""

from typing import Any

import numpy as np

from netsim.data.dataset import Dataset
from netsim.objective import LabelKind

_CLASSES = 3


def synthetic(rows: int, columns: int, kind: LabelKind, dtype: Any, rng: np.random.Generator) -> Dataset:
    """Standard normal features, and labels from a random linear model with noise."""
    features = rng.standard_normal((rows, columns), dtype)
    if kind == "none":
        return Dataset("synthetic", features, None)
    model = rng.standard_normal((columns, _CLASSES if kind == "classes" else 1)) * 2 / np.sqrt(columns)
    scores = np.einsum("rc,ck->rk", features, model)  # not BLAS, whose rounding varies with its threads
    if kind == "classes":
        labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    elif kind == "signs":
        labels = np.where(scores[:, 0] + rng.logistic(size=rows) > 0, 1.0, -1.0)
    else:
        labels = scores[:, 0] + 0.1 * rng.standard_normal(rows)
    return Dataset("synthetic", features, labels)
