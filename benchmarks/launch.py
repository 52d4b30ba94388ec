"""Runs the `netsim` command as a user does."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

import tomli_w

NETSIM = Path(sysconfig.get_path("scripts")) / "netsim"
MEGABYTE = 10**6


def launch(scenario: dict[str, Any], folder: Path) -> subprocess.Popen[bytes]:
    """Start a run whose results go to `folder`/run."""
    file = folder / "scenario.toml"
    file.write_text(tomli_w.dumps(scenario))
    with (folder / "output.txt").open("wb") as output:
        return subprocess.Popen([NETSIM, "run", file, "--out", folder / "run"], stdout=output, stderr=output)


def finish(process: subprocess.Popen[bytes], folder: Path) -> dict[str, Any]:
    """Wait for a run, and return its summary."""
    if process.wait():
        sys.exit(f"netsim exited with {process.returncode}:\n{(folder / 'output.txt').read_text()}")
    summary: dict[str, Any] = json.loads((folder / "run" / "summary.json").read_text())
    return summary
