"""netsim as a stranger gets it: from a wheel or a git URL, in a new environment, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]


def call(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NETSIM_DATA")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def installed_names(root, pattern):
    """The packages' files, under the names that they have once installed."""
    return {
        Path(package, file.relative_to(root / folder))
        for package, folder in SETUPTOOLS["package-dir"].items()
        for file in (root / folder).rglob(pattern)
        if file.is_file()
    }


def test_pyproject_lists_every_package():
    packages = {".".join(file.parent.parts) for file in installed_names(ROOT, "*.py")}
    # The scenarios' folders, scripts included, are package data.
    packages = {name for name in packages if not name.startswith("netsim_scenarios.")}
    assert packages == set(SETUPTOOLS["packages"])


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new repository that holds the checkout as it stands, committed or not."""
    copy = tmp_path_factory.mktemp("repository")
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], [*settings, "commit", "--message", "Copy"]):
        call("git", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ".", cwd=repository)
    (built,) = folder.iterdir()
    return built


@pytest.mark.install
def test_the_wheel_holds_every_file_and_building_it_leaves_git_clean(wheel, repository):
    with zipfile.ZipFile(wheel) as archive:
        held = {Path(name) for name in archive.namelist() if ".dist-info/" not in name}
    assert held == installed_names(repository, "*")
    assert call("git", "status", "--porcelain", cwd=repository) == ""


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_quickstart_and_the_tutorial(source, wheel, repository, tmp_path):
    empty, programs = tmp_path / "empty", tmp_path / "venv" / "bin"
    empty.mkdir()
    call(sys.executable, "-m", "venv", programs.parent, cwd=empty)
    install = (programs / "pip", "install", "--no-compile")
    call(*install, wheel if source == "wheel" else f"git+{repository.as_uri()}", cwd=empty)

    summary = json.loads(call(programs / "netsim", "run", "quickstart", "--json", cwd=empty))
    assert (summary["status"], summary["engine"]) == ("converged", "zmq")
    assert "Converged after" in Path(summary["folder"], "report.html").read_text("utf-8")

    # The page and its runner are copied out, so that none of the source is within reach.
    pages = tmp_path / "pages"
    for name in ("tests/test_docs.py", "docs/tutorial.md", "README.md"):
        (pages / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(repository / name, pages / name)
    call(*install, "pytest", cwd=empty)
    tutorial = "tests/test_docs.py::test_the_examples_work[tutorial.md]"
    assert "1 passed" in call(programs / "pytest", "--basetemp", tmp_path / "tutorial", tutorial, cwd=pages)
