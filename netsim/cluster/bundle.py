"""Copies what containers need out of this machine: a scenario with its files, and netsim's own source."""

import hashlib
import shutil
import sys
import tomllib
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import tomli_w

import netsim
from netsim.cluster.code import files_of, write_files
from netsim.data.named import DATASETS
from netsim.data.npz import write_npz
from netsim.plan import Plan
from netsim.scenario.store import stored_text

#: The keys whose values may name a file, at any depth, besides those that name code.
_FILE_KEYS = ("file", "matrix", "data", "test_data", "x0", "trace", "round_trips")
_PACKAGES = ("netsim", "netsim_agents", "netsim_scenarios")


def copy_scenario(plan: Plan, file: Path) -> None:
    """Write the scenario to `file`, with all that it reads beside it."""
    folder = file.parent
    table = tomllib.loads(stored_text(plan.scenario, folder))
    problem = table["problem"]
    if isinstance(problem["data"], str) and (known := DATASETS.get(problem["data"])):
        # It becomes a file, which has no such defaults.
        if known.test:
            problem.setdefault("test_data", known.test)
        if known.positive_label is not None and plan.problem.objective_class.label_kind == "signs":
            problem.setdefault("positive_label", known.positive_label)
    homes: dict[Path, Path] = {}

    def home_of(source: Path) -> Path:
        """A folder for each of the user's, since names may repeat and modules import their neighbours."""
        home = homes.setdefault(source.parent, folder / f"files-{len(homes) + 1}")
        home.mkdir(exist_ok=True)
        return home

    def copy(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: held if name == "parameters" else copy(held, name) for name, held in value.items()}
        if isinstance(value, list):
            return [copy(item, key) for item in value]
        if key in ("data", "test_data") and value in DATASETS:
            write_npz(folder / f"{value}.npz", DATASETS[value].read())
            return f"{value}.npz"
        if key in _FILE_KEYS and isinstance(value, str) and (source := Path(value)).is_absolute():
            target = home_of(source) / source.name
            if not target.exists():
                (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
            return str(target.relative_to(folder))
        return value

    table |= {
        key: copy(table[key], key) for key in ("topology", "problem", "network", "events") if key in table
    }
    for holder, key in ((table, "script"), (table["method"], "name"), (table["problem"], "objective")):
        if ".py:" in holder.get(key, ""):
            path, _, attribute = holder[key].rpartition(":")
            write_files(files_of(source := Path(path)), home := home_of(source))
            holder[key] = f"{home.name}/{source.name}:{attribute}"
    file.write_text(tomli_w.dumps(table), "utf-8")


def copy_source(folder: Path) -> str:
    """Make a build context of the installed netsim. Returns a tag that depends on its contents."""
    unwanted = shutil.ignore_patterns("__pycache__", "runs", "*.key")
    for package in _PACKAGES:
        shutil.copytree(str(resources.files(package)), folder / package, ignore=unwanted)
    shutil.copyfile(folder / "netsim" / "cluster" / "Dockerfile", folder / "Dockerfile")
    requirements = [line.partition(";") for line in metadata.requires("netsim-opt") or []]
    needs_torch = "torch" in sys.modules
    project = {
        "name": "netsim-opt",
        "version": netsim.__version__,
        "dependencies": [
            name for name, _, extra in requirements if not extra or (needs_torch and "torch" in extra)
        ],
        "scripts": {"netsim": "netsim.cli:main"},
    }
    setuptools = {"packages": {"find": {"include": ["netsim*"]}}, "package-data": {"*": ["**/*"]}}
    build = {"requires": ["setuptools>=77"], "build-backend": "setuptools.build_meta"}
    table = {"build-system": build, "project": project, "tool": {"setuptools": setuptools}}
    (folder / "pyproject.toml").write_text(tomli_w.dumps(table))
    contents = (path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())
    return f"netsim:{netsim.__version__}-{hashlib.sha256(b''.join(contents)).hexdigest()[:12]}"
