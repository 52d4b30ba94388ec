"""What `discrete` does with things that are due at the same instant."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest
from support import AVERAGING, averaging, run, scenario

import netsim

CROWD = 300
SLOTS = {"network": {"latency": "1ms"}, "sync": {"deadline": "2ms"}}


@pytest.mark.parametrize("agents", [5, CROWD])
@pytest.mark.parametrize("tables", [{}, SLOTS], ids=["no delay", "slots"])
def test_agents_go_by_their_round_and_then_by_their_number(agents, tables):
    turns = []

    @dataclass
    class Recorder(netsim.Method):
        async def iterate(self, agent):
            for stage, name in enumerate("ab"):
                await agent.mix(**{name: self.x})
                turns.append((agent.iteration, stage, int(agent.ids[0])))

    run(scenario(agents, 3, method={"name": Recorder}, **tables))
    assert turns == [(k, stage, agent) for k in (1, 2, 3) for stage in (0, 1) for agent in range(agents)]


@pytest.mark.parametrize("tables", [{"network": {"latency": "1ms"}}, SLOTS], ids=["barrier", "slots"])
@pytest.mark.parametrize("leaver", [0, CROWD // 2, CROWD - 1])
def test_nothing_is_sent_to_an_agent_that_leaves_whatever_its_number(leaver, tables):
    messages = averaging(CROWD, 6, events=[{"leave": [leaver], "at_iteration": 3}], **tables)["messages"]
    assert messages["sent"] == messages["delivered"] == 3 * 2 * CROWD + 3 * 2 * (CROWD - 2)


def test_a_scripts_new_latency_holds_for_all_of_the_next_round():
    async def slow_down(script):
        await script.until(lambda metrics: metrics["iteration"] == 2)
        script.network(latency="5ms")

    tables = AVERAGING | {"network": {"latency": "1ms"}, "sync": {"deadline": "2ms"}, "measure": {"every": 1}}
    messages = run(scenario(CROWD, 6, script=slow_down, **tables)).summary["messages"]
    assert messages["delivered"] == 2 * 2 * CROWD


def test_a_method_that_catches_the_error_for_a_foreign_awaitable_goes_on():
    @dataclass
    class Forgiving(netsim.Method):
        async def iterate(self, agent):
            with suppress(TypeError):
                await asyncio.sleep(0)
            self.x = await agent.mix(x=self.x)

    forgiving = run(scenario(problem=AVERAGING["problem"], method={"name": Forgiving}))
    np.testing.assert_allclose(forgiving.x, run(scenario(**AVERAGING)).x, atol=1e-12, rtol=0)


@pytest.mark.parametrize("latency", ["0ms", "2ms"])
def test_a_crowd_in_step_agrees_with_array(latency):
    source = scenario(CROWD, 8, network={"latency": latency, "loss": "20%"}, sync={"deadline": "2ms"})
    discrete, array = (run(source, engine=engine) for engine in ("discrete", "array"))
    assert discrete.summary["messages"] == array.summary["messages"]
    np.testing.assert_allclose(discrete.x, array.x, atol=1e-12, rtol=0)
