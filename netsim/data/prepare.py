"""From the [problem] table to every agent's rows: read, label, deal and scale."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.arrays import Array
from netsim.data.dataset import Dataset, align
from netsim.data.labels import encode_labels
from netsim.data.named import DATASETS
from netsim.data.sources import load
from netsim.data.split import deal
from netsim.data.synthetic import synthetic
from netsim.errors import ScenarioError
from netsim.objective import Objective

if TYPE_CHECKING:
    from netsim.scenario.problem import ProblemSettings

_MAX_DIRICHLET_CLASSES = 1000


def prepare(
    settings: "ProblemSettings", objective: type[Objective], agents: int, seed: int, is_average: bool
) -> tuple[Dataset, Dataset | None, list[str]]:
    """The training rows in the agents' order, with offsets; the test rows; and notes."""
    dtype = np.dtype(settings.dtype or objective.dtype)
    making, dealing = np.random.default_rng(seed).spawn(2)
    used = settings.rows or agents * (settings.rows_per_agent or 0)
    split = settings.split
    notes: list[str] = []
    if settings.data is None or _is(settings.data, "synthetic"):
        if settings.test_data is not None:
            raise ScenarioError("problem.test_data: synthetic data has no test data. Set problem.data too.")
        rows, columns = used or agents * (1 if is_average else 50), settings.dimension or 10
        require_memory(rows * columns * dtype.itemsize, f"synthetic data of {rows:,} x {columns:,}")
        train, test = synthetic(rows, columns, objective.label_kind, dtype, making), None
        train.labels = np.zeros(rows) if train.labels is None else train.labels
        split = "contiguous" if split == "shuffled" else split
    else:
        train, test, notes = _read(settings, objective)
    if is_average and split == "shuffled" and len(train) == agents:
        split = "contiguous"  # row i is agent i's value
    whole, rest = train, np.arange(0)
    if train.offsets is None:
        train, rest = _deal(train, used or len(train), agents, split, settings.concentration, dealing)
    else:
        _check_split_already(train, agents, used)
    if _is(settings.test_data, "rest"):
        if not len(rest):
            raise ScenarioError("problem.test_data: no row is left over for 'rest'. Set problem.rows lower.")
        test = whole.take(rest)
    del whole
    parts = [train] if test is None else [train, test]
    if train.features.ndim == 2 or not objective.takes_images:
        _scale(parts, settings, dtype)
    elif settings.standardize or settings.intercept:
        raise ScenarioError("problem: standardize and intercept do not apply to images. Remove them.")
    return _agents_means(train) if is_average else train, test, notes


def require_memory(size: int, what: str) -> None:
    """Refuse at once what could not fit."""
    if size > 2**28:
        import psutil

        if size > (total := psutil.virtual_memory().total) / 2:
            raise ScenarioError(
                f"problem: {what} would take {size / 1e9:,.1f} GB, too much for this machine's "
                f"{total / 1e9:,.0f} GB. Use fewer agents or rows, or a lower dimension."
            )


def _is(source: Any, name: str) -> bool:
    return isinstance(source, str) and source == name


def _read(
    settings: "ProblemSettings", objective: type[Objective]
) -> tuple[Dataset, Dataset | None, list[str]]:
    known = DATASETS.get(settings.data) if isinstance(settings.data, str) else None
    test_source = known.test if known and settings.test_data is None else settings.test_data
    reading = settings.reading()
    parts = [load(settings.data, reading, "problem.data")]
    if test_source is not None and not _is(test_source, "rest"):
        parts.append(load(test_source, reading, "problem.test_data"))
    train, *others = align(parts, settings.dimension or 0)
    test = others[0] if others else None
    if settings.dimension not in (None, columns := train.features[:1].shape[1]):
        raise ScenarioError(
            f"problem.dimension: {train.name} has {columns} columns, not {settings.dimension}. Remove it."
        )
    positive = settings.positive_label
    if positive is None and known and objective.label_kind == "signs":
        positive = known.positive_label
    notes = [note for part in parts for note in part.notes]
    return train, test, notes + encode_labels(train, test, objective.label_kind, positive)


def _deal(
    data: Dataset, used: int, agents: int, split: str, concentration: float, rng: np.random.Generator
) -> tuple[Dataset, Array]:
    assert data.labels is not None
    if min(used, len(data)) < agents:
        raise ScenarioError(
            f"problem.data: there are more agents ({agents:,}) than rows ({min(used, len(data)):,}) of "
            f"{data.name}, and each needs one. Lower topology.agents, or use more rows."
        )
    if used > len(data):
        raise ScenarioError(
            f"problem: {used:,} rows are asked for, but {data.name} has {len(data):,}. Lower problem.rows, "
            f"or problem.rows_per_agent to {len(data) // agents:,} or less."
        )
    if split == "dirichlet" and len(np.unique(data.labels)) > _MAX_DIRICHLET_CLASSES:
        raise ScenarioError(
            f"problem.split: dirichlet needs at most {_MAX_DIRICHLET_CLASSES:,} classes. Use by-label."
        )
    order, offsets, rest = deal(data.labels, used, agents, split, concentration, rng)
    dealt = data.take(slice(used) if split == "contiguous" else order)
    return replace(dealt, offsets=offsets), rest


def _check_split_already(data: Dataset, agents: int, used: int) -> None:
    assert data.offsets is not None
    if (parts := len(data.offsets) - 1) != agents:
        raise ScenarioError(
            f"{data.name} comes in {parts} parts, one an agent, but there are {agents} agents. Make them "
            "agree; or, for data to be dealt out, give one file or a tuple (features, labels)."
        )
    if used:
        raise ScenarioError(f"problem: {data.name} is already split. Remove rows and rows_per_agent.")


def _scale(parts: list[Dataset], settings: "ProblemSettings", dtype: np.dtype[Any]) -> None:
    """Give each part a float matrix. Only the first part's rows decide the standardisation."""
    for part in parts:
        if part.features.ndim > 2:
            require_memory(part.features.size * dtype.itemsize, f"{part.name} as rows of numbers")
            part.features = np.divide(part.features.reshape(len(part), -1), 255, dtype=dtype)
    moments = _moments(parts[0]) if settings.standardize else None
    for part in parts:
        if part.is_sparse and moments and moments[0].any():  # Test rows follow dense training rows.
            size = len(part) * part.features.shape[1] * dtype.itemsize
            require_memory(size, f"{part.name}, centred as the training rows are,")
            part.features = part.features.toarray()
        scaled = _scaled_sparse if part.is_sparse else _scaled_dense
        part.features = scaled(part.features, moments, settings.intercept, dtype)


def _moments(data: Dataset) -> tuple[Array, Array]:
    """What to take from each column, which is nothing if it is sparse, and what to divide it by."""
    features = data.features.astype(np.float64, copy=False)
    if data.is_sparse:
        mean, square = (
            np.bincount(features.indices, values, features.shape[1]) / len(data)
            for values in (features.data, features.data**2)
        )
        centre, variance, rounding = np.zeros(len(mean)), square - mean**2, 1e-12
    else:
        centre = mean = features.mean(axis=0)
        variance, rounding = features.var(axis=0, mean=mean[None]), 1e-24
    return centre, np.sqrt(np.where(variance > rounding * mean**2, variance, 1.0))


def _scaled_dense(features: Array, moments: tuple[Array, Array] | None, intercept: bool, dtype: Any) -> Array:
    if moments:
        features = features - moments[0]
        features /= moments[1]
    if intercept:
        features = np.hstack([features, np.ones((len(features), 1), dtype)])
    return np.ascontiguousarray(features, dtype)


def _scaled_sparse(features: Any, moments: tuple[Array, Array] | None, intercept: bool, dtype: Any) -> Any:
    from scipy.sparse import csr_array, hstack

    if moments:
        values = features.data / moments[1][features.indices]
        features = csr_array((values, features.indices, features.indptr), features.shape)
    if intercept:
        features = hstack([features, csr_array(np.ones((features.shape[0], 1)))], format="csr")
    return features.astype(dtype, copy=False)


def _agents_means(data: Dataset) -> Dataset:
    """One row an agent: the mean of its rows."""
    assert data.offsets is not None
    counts, values = np.diff(data.offsets), data.features
    agents = len(counts)
    if data.is_sparse:
        from scipy.sparse import csr_array

        require_memory(8 * agents * values.shape[1], "the agents' values")
        shares = csr_array((np.repeat(1 / counts, counts), np.arange(len(data)), data.offsets))
        values = (shares @ values).toarray()
    elif len(data) > agents:
        values = np.add.reduceat(values, data.offsets[:-1], dtype=np.float64) / counts[:, None]
    return Dataset(
        data.name, values.astype(data.features.dtype, copy=False), np.zeros(agents), np.arange(agents + 1)
    )
