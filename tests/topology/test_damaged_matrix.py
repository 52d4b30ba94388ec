import pytest

from netsim import ScenarioError
from netsim.topology.files import read_graph


def test_a_matrix_that_has_lost_its_last_column_is_not_taken_for_an_edge_list(tmp_path):
    (tmp_path / "ring.csv").write_text("0,1,0,\n1,0,1,\n0,1,0,\n1,0,1,\n")
    with pytest.raises(ScenarioError, match=r"square|columns|numbers"):
        read_graph(tmp_path / "ring.csv", None, None)
