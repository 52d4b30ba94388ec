import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from netsim import ScenarioError
from netsim.problem import build_problem
from netsim.scenario.problem import ProblemSettings

NUMBERED = np.arange(1.0, 104.0)[:, None]
CLASSES = np.arange(103) % 4


def dealt(agents=10, seed=0, data=(NUMBERED, CLASSES), objective="softmax", **settings):
    settings = ProblemSettings(objective=objective, data=data, optimum="unknown", **settings)
    return build_problem(settings, agents, seed)


@pytest.mark.parametrize("split", ["contiguous", "shuffled", "by-label", "dirichlet"])
@pytest.mark.parametrize("agents", [1, 10, 103])
def test_every_row_goes_to_one_agent_with_its_label(split, agents):
    shards = dealt(agents, split=split, concentration=0.01).everyone
    assert sorted(shards.features[:, 0]) == list(NUMBERED[:, 0])
    assert ((shards.features[:, 0] - 1) % 4 == shards.labels).all()
    sizes = np.diff(shards.offsets)
    assert len(sizes) == agents and sizes.min() >= 1 and sizes.sum() == 103
    assert split == "dirichlet" or np.ptp(sizes) <= 1


def test_splits_differ_in_how_far_a_label_is_spread():
    def share_at_main_agent(**settings):
        shards = dealt(4, **settings).everyone
        counts = [np.bincount(part, minlength=4) for part in np.split(shards.labels, shards.offsets[1:-1])]
        return np.max(counts, axis=0).sum() / 103

    assert share_at_main_agent(split="by-label") == 1
    assert share_at_main_agent(split="dirichlet", concentration=0.02) > 0.8
    assert share_at_main_agent(split="dirichlet", concentration=100) < 0.45


def test_the_seed_alone_decides_the_shuffle():
    first, again, other = (dealt(seed=seed).everyone.features.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_the_rest_is_test_data_and_is_scaled_like_the_training_rows():
    problem = dealt(split="contiguous", rows_per_agent=8, test_data="rest", standardize=True, intercept=True)
    expected = np.c_[(NUMBERED - NUMBERED[:80].mean()) / NUMBERED[:80].std(), np.ones(103)]
    np.testing.assert_allclose(np.vstack([problem.everyone.features, problem.test.features]), expected)


def test_sparse_data_is_scaled_and_stays_sparse():
    dense = np.c_[NUMBERED * (CLASSES[:, None] == 0), np.full(103, 0.1), np.zeros(103)]
    problem = dealt(
        data=(sparse.coo_matrix(dense), CLASSES), split="contiguous", standardize=True, intercept=True
    )
    expected = np.c_[dense / [dense[:, 0].std(), 1, 1], np.ones(103)]
    np.testing.assert_allclose(problem.everyone.features.toarray(), expected)


def test_repeated_entries_of_a_sparse_matrix_are_one_cell_and_the_callers_matrix_is_left_alone():
    repeated = sparse.csr_array(([1.0, 3.0], [0, 0], [0, 2, 2]), (2, 1))
    problem = dealt(1, data=(repeated, [0, 1]), split="contiguous", standardize=True)
    assert problem.everyone.features.toarray().tolist() == [[2], [0]] and repeated.data.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [(np.array, sparse.csr_array, [[-1.5], [0.5]]), (sparse.csr_array, np.array, [[0], [2]])],
)
def test_test_rows_of_another_form_are_standardized_as_the_training_rows_were(train, test, expected):
    sets = {"data": (train([[1.0], [5.0]]), [0, 1]), "test_data": (test([[0.0], [4.0]]), [0, 1])}
    assert dealt(1, standardize=True, **sets).test.features.tolist() == expected


@pytest.mark.parametrize(
    ("labels", "positive", "signs"),
    [
        ([2, 4, 2], None, [-1, 1, -1]),
        ([True, False, True], None, [1, -1, 1]),
        (["yes", "no", "no"], None, [1, -1, -1]),
        ([0, 1, 2], 1, [-1, 1, -1]),
        (["a", "b", "c"], ["A", "c"], [1, -1, 1]),
    ],
)
def test_labels_become_signs(labels, positive, signs):
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0], "y": labels})
    problem = dealt(1, data=frame, objective="logistic", split="contiguous", positive_label=positive)
    assert problem.everyone.labels.tolist() == signs


def test_data_already_split_stays_so_even_where_an_agent_has_one_label():
    parts = [(np.ones((2, 2)), [0, 0]), (sparse.csr_array(np.eye(2)[:1]), [1])]
    shards = dealt(2, data=parts, objective="logistic").everyone
    assert (shards.offsets.tolist(), shards.labels.tolist()) == ([0, 2, 3], [-1, -1, 1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agents": 104}, r"more agents \(104\) than rows \(103\)"),
        ({"rows_per_agent": 11}, "rows_per_agent to 10 or less"),
        ({"objective": "logistic"}, "4 different labels.*positive_label"),
        ({"positive_label": 7}, "no label 7"),
        ({"data": (np.where(NUMBERED == 5, np.nan, NUMBERED), CLASSES)}, "row 5: column 1 is NaN"),
        ({"data": pd.DataFrame({"a": [1, 2], "b": ["x", "y"], "y": [0, 1]})}, "row 1: column 'b' is 'x'"),
        ({"data": pd.DataFrame({"a": [1, 2], "y": ["x", None]})}, "row 2: the label is missing"),
        ({"data": pd.DataFrame({"a": [1, 2], "kind": [0, 1]}), "label": "knid"}, "Did you mean 'kind'"),
        ({"data": (NUMBERED, CLASSES[1:])}, "one label a row"),
        ({"data": NUMBERED}, "has no labels"),
        ({"data": {"X": NUMBERED}}, "not a matrix"),
        ({"data": (NUMBERED, CLASSES / 3)}, "do not look like classes"),
        ({"data": [(NUMBERED, CLASSES)] * 3}, "3 parts"),
        ({"test_data": (NUMBERED, CLASSES + 1)}, "labels that .* lacks"),
        ({"test_data": (np.ones((103, 2)), CLASSES)}, "2 feature columns"),
        ({"test_data": "rest"}, "no row is left"),
        ({"dimension": 5}, "has 1 columns"),
        ({"data": None, "dimension": 10**8, "rows": 10**9}, "too much for this machine"),
    ],
)
def test_bad_data_is_refused_with_the_cause(settings, message):
    with pytest.raises(ScenarioError, match=message):
        dealt(**settings)
