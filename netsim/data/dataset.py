"""Rows and labels as they were read, and the checks that all sources share."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.data import MAX_DIMENSION
from netsim.errors import ScenarioError, suggest

#: Larger values are stand-ins for missing ones, and would overflow.
_LARGEST = 1e30


class Reading(NamedTuple):
    """How to read a table."""

    label: str | int | None = None  # the label column's name, or its place from 1
    header: bool | None = None
    labelled: bool = True

    def label_column(self, columns: list[str]) -> int:
        """Its place, from 0."""
        label = self.label
        if isinstance(label, str):
            for spell in (str, str.casefold):
                if spell(label) in (names := [spell(column) for column in columns]):
                    return names.index(spell(label))
            raise ScenarioError(f"problem.label {label!r} is not a column. {suggest(label, columns[:50])}")
        if label is not None and label > len(columns):
            raise ScenarioError(f"problem.label is {label}, but there are only {len(columns)} columns.")
        return (label or len(columns)) - 1


@dataclass
class Dataset:
    """Features and labels, a row a sample."""

    name: str
    features: Any  # a matrix, a CSR array, or uint8 images of shape (rows, channels, height, width)
    labels: Array | None  # numbers or text
    offsets: Array | None = None  # where each agent's rows start, if it came already split
    columns: list[str] | None = None  # a table's column names
    #: A LIBSVM file's first column number: 0 if it has a column 0, and otherwise 1.
    base: int | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return int(self.features.shape[0])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.features, np.ndarray)

    def take(self, rows: Array | slice) -> "Dataset":
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, features=self.features[rows], labels=labels, offsets=None)

    def checked(self) -> "Dataset":
        """Itself, if it is usable."""
        if 0 in self.features.shape:
            raise ScenarioError(f"{self.name} has no {'rows' if len(self) == 0 else 'feature columns'}.")
        if self.features.shape[1] > MAX_DIMENSION:
            raise ScenarioError(
                f"{self.name} has {self.features.shape[1]:,} columns, and the limit is {MAX_DIMENSION:,}. "
                "Renumber or hash the features."
            )
        if self.labels is not None and self.labels.shape != (len(self),):
            raise ScenarioError(
                f"{self.name} has {len(self)} rows but labels of shape {self.labels.shape}. "
                "Give one label a row."
            )
        values = self.features.data if self.is_sparse else self.features
        if (place := _first_unusable(values)) is not None:
            if self.is_sparse:
                row = int(np.searchsorted(self.features.indptr, place, side="right")) - 1
                column = self.features.indices[place] + (self.base != 0)
            else:
                row, column = divmod(place, values[0].size)
                column = repr(self.columns[column]) if self.columns else column + 1
            raise self._unusable(row, f"column {column}", values.flat[place])
        if self.labels is not None and (place := _first_unusable(self.labels)) is not None:
            raise self._unusable(place, "the label", self.labels[place])
        return self

    def _unusable(self, row: int, column: str, value: float) -> ScenarioError:
        return ScenarioError(
            f"{self.name}, row {row + 1}: {column} is {'NaN' if np.isnan(value) else value}. "
            f"Fill in a finite number within {_LARGEST:g} of 0, or remove the row."
        )


def _first_unusable(values: Array) -> int | None:
    if (
        values.dtype.kind != "f"
        or max(-float(values.min(initial=0)), float(values.max(initial=0))) < _LARGEST
    ):
        return None
    return int((np.abs(values.astype(np.float64)) < _LARGEST).argmin())


def align(parts: list[Dataset], width: int = 0) -> list[Dataset]:
    """The same data with columns that agree. Sparse data is widened, to `width` at least."""
    if any(part.base == 0 for part in parts):
        parts = [_zero_based(part) if part.base == 1 else part for part in parts]
    width = max(width, *(part.features.shape[1] for part in parts))
    parts = [_with_columns(part, part.features.indices, width) if part.is_sparse else part for part in parts]
    first = parts[0]
    for number, part in enumerate(parts):
        if part.features.shape[1:] != first.features.shape[1:]:
            sizes = [" x ".join(map(str, each.features.shape[1:])) for each in (part, first)]
            raise ScenarioError(
                f"{part.name} has {sizes[0]} feature columns but {first.name} has {sizes[1]}. "
                "Give both the same columns."
            )
        if first.columns and part.columns and part.columns != first.columns:
            if sorted(part.columns) != sorted(first.columns):
                odd = sorted(set(part.columns) ^ set(first.columns))
                raise ScenarioError(
                    f"{part.name} and {first.name} name their columns differently ({odd[:4]}). "
                    "Give both the same header."
                )
            order = [part.columns.index(name) for name in first.columns]
            parts[number] = replace(part, features=part.features[:, order], columns=first.columns)
    return parts


def _zero_based(data: Dataset) -> Dataset:
    return replace(_with_columns(data, data.features.indices + 1, data.features.shape[1] + 1), base=0)


def _with_columns(data: Dataset, indices: Array, width: int) -> Dataset:
    old = data.features
    return replace(data, features=type(old)((old.data, indices, old.indptr), shape=(len(data), width)))


def join(name: str, parts: list[Dataset]) -> Dataset:
    """The parts one after another, with their offsets."""
    parts = align(parts)
    if any(part.is_sparse for part in parts):
        from scipy import sparse

        features = sparse.vstack([sparse.csr_array(part.features) for part in parts], format="csr")
    else:
        features = np.concatenate([part.features for part in parts])
    labels = [part.labels for part in parts if part.labels is not None]
    if 0 < len(labels) < len(parts) or len({each.dtype.kind == "U" for each in labels}) > 1:
        raise ScenarioError(f"{name}: the parts' labels differ in kind. Give all numbers, or all text.")
    offsets = np.cumsum([0, *map(len, parts)])
    joined = np.concatenate(labels) if labels else None
    notes = [note for part in parts for note in part.notes][:5]
    return Dataset(name, features, joined, offsets, parts[0].columns, parts[0].base, notes)
