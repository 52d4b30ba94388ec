"""Takes the method and the objective to the workers, as names, parameters and the text of users' files."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netsim import codec
from netsim.errors import ScenarioError
from netsim.method import parameters_of
from netsim.registry import load_reference

if TYPE_CHECKING:
    from netsim.plan import Plan


def files_of(file: Path) -> dict[str, bytes]:
    """A user's file that has been loaded, and the modules beside it that have been, by their paths."""
    files = {file.name: file.read_bytes()}
    for name, module in list(sys.modules.items()):
        home = file.parent.joinpath(*name.split("."))
        path = getattr(module, "__dict__", {}).get("__file__")
        ours = name.partition(".")[0] == "netsim"
        if path in (f"{home}.py", str(home / "__init__.py")) and not ours:
            files[Path(path).relative_to(file.parent).as_posix()] = Path(path).read_bytes()
    return files


def _describe(kind: type, named: Any, parameters: dict[str, Any], key: str) -> dict[str, Any]:
    try:
        codec.unpack(codec.pack(parameters))
    except (TypeError, ValueError, OverflowError) as error:
        raise ScenarioError(f"{key}: parameters cross the network as plain data, but {error}.") from None
    if not (isinstance(named, str) and ".py:" in named):
        return {"reference": f"{kind.__module__}:{kind.__name__}", "files": {}, "parameters": parameters}
    file, _, attribute = named.rpartition(":")
    return {
        "reference": f"{Path(file).name}:{attribute}",
        "files": files_of(Path(file)),
        "parameters": parameters,
    }


def describe_code(plan: "Plan") -> dict[str, Any]:
    scenario, problem = plan.scenario, plan.problem
    return {
        "method": _describe(type(plan.method), scenario.method.name, parameters_of(plan.method), "method"),
        "objective": _describe(
            problem.objective_class, scenario.problem.objective, problem.options, "problem"
        ),
    }


def write_files(files: dict[str, bytes], folder: Path) -> None:
    for name, text in files.items():
        if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{name} is outside the folder of its code")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)


def load_code(code: dict[str, Any], key: str, folder: Path) -> Callable[..., Any]:
    """What makes the "method" or the "objective". A user's files are written under `folder`."""
    reference, files = code[key]["reference"], code[key]["files"]
    write_files(files, folder / key)
    kind = load_reference(f"{folder / key / reference}" if files else reference, key)
    return partial(kind, **code[key]["parameters"])
