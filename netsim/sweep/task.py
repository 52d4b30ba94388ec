"""One run of a sweep: what is sent to a worker, and what comes back."""

import hashlib
import json
import re
import threading
import time
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import netsim
from netsim.api import prepare, run_plan
from netsim.arrays import Array
from netsim.blas import one_thread
from netsim.errors import ScenarioError, suggest
from netsim.method import parameters_of
from netsim.output.folder import strict_json
from netsim.output.metrics import no_metrics
from netsim.registry import users_traceback
from netsim.scenario.load import load_scenario
from netsim.scenario.store import stored_text
from netsim.sweep.paths import files_in
from netsim.sweep.schema import Table

_MULTIPLE = re.compile(r"(\d+\.?\d*(?:e-?\d+)?)\s*x", re.IGNORECASE)


class Record(NamedTuple):
    """What a run gave."""

    summary: Table
    metrics: Array
    #: The resolved scenario, as TOML.
    scenario: str = ""


def without_result(status: str, message: str) -> Record:
    return Record({"status": status, "message": message}, no_metrics())


@dataclass(frozen=True)
class Task:
    table: Table
    #: Factors on the values that some of the method's parameters take in `table`.
    multiples: dict[str, float]

    @classmethod
    def of(cls, table: Table, parameters: Table) -> Self:
        """The scenario with these parameters, each a value or a multiple such as "2x"."""
        matches = {key: _MULTIPLE.fullmatch(str(value)) for key, value in parameters.items()}
        values = {key: value for key, value in parameters.items() if not matches[key]}
        multiples = {key: float(match[1]) for key, match in matches.items() if match}
        return cls(table | {"method": table["method"] | values}, multiples)

    @cached_property
    def key(self) -> str:
        """Names the run's folder. It changes with the scenario, the files that it names and netsim."""
        contents = [_digest(file, file.stat().st_ctime_ns) for file in files_in(self.table)]
        text = json.dumps([netsim.__version__, self.table, self.multiples, contents], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def is_outdated(self) -> bool:
        """Whether a file that it names has changed since its key was first asked for."""
        return self.key != replace(self).key

    def check(self) -> None:
        """Refuse what is wrong with the scenario as written, without loading its data."""
        method = load_scenario(self.table).method.build()
        for key in self.multiples.keys() - (known := parameters_of(method)).keys():
            raise ScenarioError(f"tune.{key}: the method has no such parameter. {suggest(key, known)}")


@cache
def _digest(file: Path, changed: int) -> str:
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise ScenarioError(f"{file}: cannot be read: {error.strerror}.") from None


def perform(task: Task) -> Record:
    """Run a task. Whatever goes wrong is its result."""
    began, cpu_began = time.perf_counter(), time.process_time()
    try:
        with one_thread():
            plan = prepare(task.table, {"set": _scaled(task)})
            scenario = stored_text(plan.scenario, Path())
            result = run_plan(plan, None, threading.Event(), began, progress=False)
    except ScenarioError as error:
        return without_result("refused", str(error))
    except Exception as error:
        return without_result("failed", users_traceback(error))
    added = {
        # As summary.json will hold them, whatever the method's `configure` has made of them.
        "parameters": json.loads(json.dumps(strict_json(plan.scenario.method.model_extra), default=str)),
        "cpu_seconds": time.process_time() - cpu_began,
    }
    return Record(result.summary | added, result.metrics, scenario)


@lru_cache(maxsize=8)
def _unscaled_parameters(table: str, key: str) -> Table:
    """A setting's trials share these. The key makes an edit to one of its files count."""
    return prepare(json.loads(table), {}).scenario.method.model_extra or {}


def _scaled(task: Task) -> Table:
    scaled = {}
    for key, factor in task.multiples.items():
        parameters = _unscaled_parameters(json.dumps(task.table), Task(task.table, {}).key)
        if not isinstance(value := parameters.get(key), int | float):
            raise ScenarioError(
                f"tune.{key}: the method has no number of that name to multiply. List values."
            )
        scaled[f"method.{key}"] = max(1, round(value * factor)) if type(value) is int else value * factor
    return scaled
