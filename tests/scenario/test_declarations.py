"""A fault, a law of delay and a profile are each added by one declaration, in one file."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import netsim

FAULT = '''
from typing import Annotated

from netsim.network.timeline import Outage
from netsim.scenario.actions import Agents, When, action
from netsim.scenario.timeline import TimelineBuilder

Deaf = Annotated[bool, "They hear nothing either."]


@action()
def mute(build: TimelineBuilder, when: When, agents: Agents, deaf: Deaf = False) -> None:
    """Agents whose messages vanish."""
    muted = build.select.agents(agents, build.key)
    links = muted[build.graph.source] | (deaf & muted[build.graph.target])
    build.add_outage(Outage(build.window(when, "muted"), links, "mute"))
'''
LAW = '"coin": Law(lambda mean, spread, u: mean + spread * np.sign(u - 0.5)),'
PROFILE = '"moon": {"description": "far", "latency": "1s", "jitter": "500ms", "distribution": "coin"},'
USE = """
import json, runpy, sys

import netsim
from netsim.catalogue import GROUPS
from netsim.scenario.reference import json_schema
from support import AVERAGING, scenario

def outcome(iterations=10, **tables):
    try:
        return netsim.run(scenario(3, iterations, **AVERAGING, **tables), out=False).summary
    except netsim.ScenarioError as error:
        return str(error)

async def script(run):
    run.mute(0, deaf=True)

slots = {"network": {"latency": "1ms"}, "sync": {"deadline": "10ms"}}
found = {
    "event": outcome(events=[{"mute": 0, "at_iteration": 2, "until_iteration": 5}], **slots),
    "script": outcome(script=script, **slots),
    "stall": outcome(events=[{"mute": 0}]),
    "no agent": outcome(events=[{"mute": 7}]),
    "stray modifier": outcome(events=[{"crash": 0, "deaf": True}]),
    "profile": outcome(2000, engine="array", network={"profile": "moon"}, sync={"deadline": "1s"}),
    "no spread": outcome(network={"latency": "1s", "distribution": "coin"}),
    "listed": GROUPS["profiles"](),
    "schema": json_schema()["$defs"],
    "page": runpy.run_path(sys.argv[1])["scenario_reference"](),
}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """What a copy of netsim does once the three declarations are typed into it."""
    folder, tests = tmp_path_factory.mktemp("declared"), Path(__file__).parents[1]
    copy = Path(shutil.copytree(Path(netsim.__file__).parent, folder / "netsim"))
    (copy / "scenario/faults/muting.py").write_text(FAULT)
    for file, entry, before in (("laws.py", LAW, '"pareto": '), ("profiles.py", PROFILE, '"lora": ')):
        path = copy / "network" / file
        path.write_text(path.read_text().replace(before, entry + before))
    paths = os.pathsep.join([str(folder), str(tests), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", USE, tests.parent / "docs/generate.py"]
    return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}))


def test_a_new_fault_acts_from_a_file_and_from_a_script(found):
    # An agent of a ring has two links out and two in.
    assert found["event"]["messages"]["cut"] == 2 * 3
    assert found["script"]["messages"]["cut"] == 4 * 10
    assert found["script"]["faults"][0]["label"] == "muted"
    assert "outage never ends" in found["stall"]["diagnosis"][0]


def test_a_new_fault_is_checked_and_documented(found):
    assert "events[0].mute: there is no agent 7" in found["no agent"]
    assert "deaf applies to mute, and not to crash" in found["stray modifier"]
    assert found["schema"]["Event"]["properties"]["mute"]["description"] == "Agents whose messages vanish."
    assert "| `mute` | [integer, ...] |  | Agents whose messages vanish. |" in found["page"]
    assert "| `deaf` | boolean | `false` | They hear nothing either. It applies to `mute`. |" in found["page"]


def test_a_new_profile_draws_from_a_new_law(found):
    # Half of the delays are 1.5 s, which misses the deadline.
    messages = found["profile"]["messages"]
    assert messages["late"] / messages["sent"] == pytest.approx(0.5, abs=0.02)
    assert "a coin delay needs its standard deviation" in found["no spread"]
    assert found["listed"]["moon"].startswith("far: latency 1s")
    for key, name in (("profile", "moon"), ("distribution", "coin")):
        assert name in found["schema"]["Network"]["properties"][key]["enum"]
        assert f'`"{name}"`' in found["page"]
