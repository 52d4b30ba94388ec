import io
import math
import sys

import pytest

from netsim.output.progress import _live, share_done
from netsim.scenario.schema import Stop


@pytest.mark.parametrize(
    ("iteration", "error", "share"),
    [(10, 1e-4, 0.5), (90, 1e-4, 0.9), (10, -1e-17, 1), (10, 50, 0.1), (10, math.nan, 0.1)],
)
def test_progress_is_the_way_gone_to_the_nearest_end(iteration, error, share):
    stop, row = Stop(iterations=100, suboptimality=1e-8), {"iteration": iteration, "suboptimality": error}
    assert share_done(stop, {"iteration": 0, "suboptimality": 1.0}, row) == pytest.approx(share)


def test_the_live_display_leaves_redirected_output_where_it_was_sent(monkeypatch):
    terminal, file = io.StringIO(), io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(sys, "stdout", file)
    with _live(Stop(iterations=10)):
        print("a method's own words")
    assert file.getvalue() == "a method's own words\n"
