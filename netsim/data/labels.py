"""Turns labels as they were read into what a loss takes."""

from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.data.dataset import Dataset
from netsim.errors import ScenarioError, name_some
from netsim.objective import LabelKind
from netsim.text.numbers import is_float

MAX_CLASSES = 100_000


def encode_labels(train: Dataset, test: Dataset | None, kind: LabelKind, positive: Any) -> list[str]:
    """Replace both sets' labels, by the same rule. Returns notes on what was decided."""
    parts = [train] if test is None else [train, test]
    if kind == "none" or (kind == "auto" and train.labels is None):
        for part in parts:
            part.labels = np.zeros(len(part)) if part.labels is None else part.labels
        return []
    values = _distinct(train)
    is_text = values.dtype.kind == "U"
    if kind == "auto":
        kind = "signs" if len(values) == 2 else "classes" if is_text else "values"
    if positive is None and kind == "values":
        if is_text:
            raise ScenarioError(
                f"{train.name}: the labels are text ({_show(values)}), but this objective fits numbers. "
                "Name a numeric column in problem.label, or set problem.positive_label."
            )
        return []
    if test is not None and (positive is None or is_text != (_distinct(test).dtype.kind == "U")):
        unseen = set(_distinct(test).tolist()) - set(values.tolist())
        if unseen:
            raise ScenarioError(
                f"{test.name} has labels that {train.name} lacks ({_show(np.array(sorted(unseen)))}). "
                "Label both the same way."
            )
    if positive is None and kind == "classes":
        if len(values) > MAX_CLASSES or not (is_text or (values == values.round()).all()):
            raise ScenarioError(
                f"{train.name}: its {len(values):,} different labels ({_show(values)}) do not look like "
                "classes. Check problem.label, or use least-squares."
            )
        for part in parts:
            part.labels = np.searchsorted(values, np.asarray(part.labels))
        return []
    chosen = _positives(train.name, values, positive)
    for part in parts:
        is_positive = np.isin(np.asarray(part.labels), chosen)
        part.labels = is_positive.astype(np.intp) if kind == "classes" else np.where(is_positive, 1.0, -1.0)
    if values.tolist() == [-1, 1] and chosen.tolist() == [1]:
        return []
    return [f"Label {_show(chosen)} is the positive class, against {_show(np.setdiff1d(values, chosen))}."]


def _distinct(data: Dataset) -> Array:
    if data.labels is None:
        raise ScenarioError(
            f"{data.name} has no labels. Give a tuple (features, labels), or an npz file with both."
        )
    return np.unique(data.labels)


def _positives(name: str, values: Array, positive: Any) -> Array:
    if positive is None:
        if len(values) == 1:
            raise ScenarioError(f"{name}: every label is {_show(values)}. Check problem.label.")
        if len(values) > 2:
            raise ScenarioError(
                f"{name} has {len(values):,} different labels ({_show(values)}), but this loss takes two. "
                "Set problem.positive_label to put some against the rest, or use softmax or least-squares."
            )
        return values[1:]
    wanted = positive if isinstance(positive, list) else [positive]
    if values.dtype.kind == "U":
        known = {value.casefold(): value for value in values.tolist()} | {v: v for v in values.tolist()}
        found = [known.get(str(label), known.get(str(label).casefold())) for label in wanted]
    else:
        found = [float(label) if is_float(label) and float(label) in values else None for label in wanted]
    if None in found or not found:
        raise ScenarioError(
            f"problem.positive_label: {name} has no label {wanted[found.index(None)] if found else []!r}. "
            f"Choose from: {_show(values)}."
        )
    return np.array(found)


def _show(values: Array) -> str:
    return name_some(repr(value) if isinstance(value, str) else f"{value:g}" for value in values.tolist())
