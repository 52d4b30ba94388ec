import re
from dataclasses import dataclass

import numpy as np
import pytest

import netsim
from netsim import registry
from netsim.testing import assert_run, check_method

SCENARIO = {
    "engine": "sim",
    "topology": {"kind": "ring", "agents": 4},
    "problem": {"l2": 0.1},
    "method": {"name": "nids"},
    "stop": {"suboptimality": 1e-9},
}


def test_a_run_that_meets_its_expectations_is_returned_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = assert_run(SCENARIO, {"status": "converged", "messages.lost": 0, "iterations": {"max": 500}})
    assert result.summary["suboptimality"] < 1e-9
    assert not list(tmp_path.iterdir())


def test_a_failure_gives_the_figure_and_the_diagnosis():
    with pytest.raises(AssertionError, match=r"(?s)suboptimality is .*< 1e-09 was expected.*wrong point"):
        assert_run(SCENARIO, {"suboptimality": "< 1e-9"}, set={"method.name": "dgd", "stop.iterations": 500})


def test_divergence_fails_unless_it_is_expected():
    with pytest.raises(AssertionError, match=r"(?s)Diverged.*Lower method\.step"):
        assert_run(SCENARIO, set={"method.step": 100.0})
    assert assert_run(SCENARIO, {"status": "diverged"}, set={"method.step": 100.0}).exit_code == 0


def test_the_scenarios_own_expectations_hold_unless_replaced():
    scenario = SCENARIO | {"expect": {"iterations": 1}}
    with pytest.raises(AssertionError, match="iterations is"):
        assert_run(scenario, {"status": "converged"})
    assert assert_run(scenario, {"iterations": "> 1"}).exit_code == 0


def test_a_misspelt_figure_is_refused():
    with pytest.raises(netsim.ScenarioError, match="Did you mean 'suboptimality'"):
        assert_run(SCENARIO, {"suboptimalty": "< 1"})


@pytest.mark.parametrize("name", registry.known("methods"))
def test_every_bundled_method_conforms(name):
    assert {"runs", "repeatable", "state"} < set(check_method(name, zmq=False))


@dataclass
class Sound(netsim.Method):
    rowwise = True
    step: float = 0.3

    async def start(self, agent):
        self.x = agent.x0
        self.s = self.g = agent.gradient(self.x)

    async def iterate(self, agent):
        wx, ws = await agent.mix(x=self.x, s=self.s)
        self.x = wx - self.move(agent)
        g = agent.gradient(self.x)
        self.s, self.g = ws + g - self.g, g

    def move(self, agent):
        return self.step * self.s

    def conserved(self, agent):
        return self.s - self.g


def test_a_sound_method_passes_every_check_that_applies():
    passed = "runs repeatable state rowwise zmq conserved retransmission exact policies"
    assert check_method(Sound) == passed.split()


class Raises(Sound):
    def move(self, agent):
        return 1 / 0


class DrawsItsOwnNumbers(Sound):
    def move(self, agent):
        return np.random.default_rng().uniform(0.1, 0.3) * self.s


class KeepsAList(Sound):
    def move(self, agent):
        self.history = [self.x]
        return super().move(agent)


class NormOverAllRows(Sound):
    def move(self, agent):
        return self.step * self.s / (1 + np.linalg.norm(self.s))


class ConservesTheWrongThing(Sound):
    def conserved(self, agent):
        return self.s


class Biased(Sound):
    policies = ()

    def move(self, agent):
        return self.step * self.g


class ForgetsTheProx(Sound):
    proximal = True


class NeedsEveryMessage(netsim.Method):
    """Tracking that mixes each round under a new name, so that no flow is ever taken back."""

    start, move, step = Sound.start, Sound.move, 0.3

    async def iterate(self, agent):
        wx, ws = await agent.mix(**{f"x{agent.iteration}": self.x, f"s{agent.iteration}": self.s})
        self.x = wx - self.move(agent)
        g = agent.gradient(self.x)
        self.s, self.g = ws + g - self.g, g


class PlainPushSum(netsim.Method):
    uses_rounds, needs_weights = False, "uniform"

    def configure(self, constants):
        if constants.L_local != constants.mu_local:
            raise netsim.ScenarioError("It only averages.")

    async def start(self, agent):
        self.x = agent.x0
        self.u = np.append(self.x, [[1.0]], axis=1)

    async def iterate(self, agent):
        self.u = (self.u + sum(message.values["u"] for message in agent.receive())) / (1 + agent.out_degree)
        agent.send(u=self.u)
        self.x = self.u[:, :-1] / self.u[:, -1]


def complaints(method, **options):
    with pytest.raises(AssertionError) as caught:
        check_method(method, **{"zmq": False, "iterations": 400} | options)
    return dict(re.findall(r"(?ms)^\[(\w+)\] (.*?)(?=^\[|\Z)", str(caught.value)))


@pytest.mark.parametrize(
    ("method", "check", "words"),
    [
        (Raises, "runs", "return 1 / 0"),
        (DrawsItsOwnNumbers, "repeatable", "agent.random"),
        (KeepsAList, "state", "self.history is a list"),
        (NormOverAllRows, "rowwise", "differ from iteration 1,"),
        (ConservesTheWrongThing, "conserved", "at iteration 0"),
        (ForgetsTheProx, "proximal", "apply agent.prox"),
        (NeedsEveryMessage, "policies", 'take "reconcile" out'),
        (PlainPushSum, "policies", "set policies = ()"),
    ],
)
def test_a_broken_method_fails_just_the_check_that_names_its_fault(method, check, words):
    found = complaints(method)
    assert list(found) == [check]
    assert words in found[check]


def test_a_bias_is_a_fault_only_in_a_method_that_claims_to_be_exact():
    assert "set exact = False" in complaints(Biased)["exact"]
    assert "stable" in check_method(type("Honest", (Biased,), {"exact": False}), zmq=False)


def test_agents_that_share_memory_are_caught():
    board = {}

    class Peeks(Sound):
        rowwise, policies = False, ()

        async def start(self, agent):
            board.clear()
            await super().start(agent)

        def move(self, agent):
            board[agent.ids[0]] = agent.iteration
            return (self.step - sum(k == agent.iteration for k in board.values()) / 50) * self.s

    assert list(complaints(Peeks, zmq=True)) == ["zmq", "retransmission"]


def test_parameters_can_be_set():
    hasty = type("Hasty", (Sound,), {"policies": ()})(step=50.0)
    assert "diverged" in complaints(hasty)["exact"]
    assert "exact" in check_method(hasty, set={"method.step": 0.3}, zmq=False)
