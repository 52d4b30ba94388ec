"""netsim: what does a real network do to a decentralized optimization method?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netsim.agent import Agent as Agent
    from netsim.agent import Batch as Batch
    from netsim.agent import Message as Message
    from netsim.api import Result as Result
    from netsim.api import run as run
    from netsim.api import run_async as run_async
    from netsim.arrays import Array as Array
    from netsim.errors import ScenarioError as ScenarioError
    from netsim.method import Constants as Constants
    from netsim.method import Method as Method
    from netsim.objective import Curvature as Curvature
    from netsim.objective import Evaluation as Evaluation
    from netsim.objective import Objective as Objective
    from netsim.objective import Shards as Shards
    from netsim.resuming import resume as resume
    from netsim.scenario.schema import Scenario as Scenario
    from netsim.script import Script as Script

__version__ = "0.1.0"

# Loaded on first use, so that `netsim --help` and worker processes import only what they run.
_HOMES = {
    "Agent": "agent",
    "Array": "arrays",
    "Batch": "agent",
    "Constants": "method",
    "Curvature": "objective",
    "Evaluation": "objective",
    "Message": "agent",
    "Method": "method",
    "Objective": "objective",
    "Result": "api",
    "Scenario": "scenario.schema",
    "ScenarioError": "errors",
    "Script": "script",
    "Shards": "objective",
    "resume": "resuming",
    "run": "api",
    "run_async": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netsim' has no attribute {name!r}")
    return getattr(import_module(f"netsim.{_HOMES[name]}"), name)
