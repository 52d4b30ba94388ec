import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cluster_support import wait_for_rows, write_scenario

ROOT = Path(__file__).parents[2]


def call(*command, check=True, timeout=600, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert not (check and done.returncode), f"{command}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done


class Engine:
    """Docker, and the base image that lets it build with no registry."""

    call = staticmethod(call)

    def __init__(self):
        if not shutil.which("docker") or call("docker", "info", check=False).returncode:
            pytest.skip("needs a Docker engine")
        plugin = not call("docker", "compose", "version", check=False).returncode
        self.compose = ["docker", "compose"] if plugin else ["docker-compose"]
        if not shutil.which(self.compose[0]):
            pytest.skip("needs Docker Compose")
        if os.getuid() or not shutil.which("debootstrap"):
            pytest.skip("needs root and debootstrap, to make a base image")
        self.base = call(
            ROOT / "docker/offline-base.sh", env=os.environ | {"PYTHON": sys.executable}
        ).stdout.strip()

    def docker(self, *arguments, **options):
        return call("docker", *arguments, **options).stdout.strip()

    def inspect(self, thing):
        return json.loads(self.docker("inspect", thing))[0]


class Project:
    """A Compose project of one test."""

    def __init__(self, engine, folder):
        self.engine, self.name = engine, f"netsim-test-{secrets.token_hex(4)}"
        self.folder, self.scenario = folder / "a $PROJECT", folder / "scenario.toml"
        self.network = f"{self.name}_default"
        self._extras = []

    @property
    def runs(self):
        return self.folder / "runs"

    def write(self, tables, *options):
        write_scenario(self.scenario, *tables)
        call(sys.executable, "-m", "netsim", "compose", self.scenario, "--out", self.folder, *options)

    def compose(self, *arguments, **options):
        return call(*self.engine.compose, "--project-name", self.name, *arguments, cwd=self.folder, **options)

    def start(self):
        self.compose("up", "--detach", "--no-build")
        self.wait_for_rows(3)

    def wait_for_rows(self, more):
        wait_for_rows(self.runs, more)

    def containers(self):
        """By service."""
        label = '{{.Label "com.docker.compose.service"}} {{.ID}}'
        chosen = f"label=com.docker.compose.project={self.name}"
        lines = self.engine.docker("ps", "--all", "--filter", chosen, "--format", label).splitlines()
        return dict(line.split() for line in lines)

    def exit_codes(self):
        """It waits for every container."""
        containers = self.containers()
        codes = self.engine.docker("wait", *containers.values(), timeout=120).split()
        return dict(zip(containers, map(int, codes)))

    def log(self, service):
        done = call("docker", "logs", self.containers()[service])
        return done.stdout + done.stderr

    def run_inside(self, service, *command, **options):
        return call("docker", "exec", self.containers()[service], *command, **options)

    def run_beside(self, *arguments):
        """Another container on the project's own network."""
        self._extras.append(self.engine.docker("run", "--detach", "--network", self.network, *arguments))
        return self._extras[-1]

    def remove(self):
        if self._extras:
            self.engine.docker("rm", "--force", *self._extras)
        if (self.folder / "compose.yaml").exists():
            print(self.compose("logs", "--no-color", check=False).stdout)
            self.compose("down", "--volumes", "--timeout", 0)


@pytest.fixture(scope="session")
def engine():
    return Engine()


@pytest.fixture(scope="session")
def image(engine):
    """It stays, as the base image does, so that the next build finds the layer of libraries."""
    tag = "netsim:test"
    engine.docker(
        "build", "-f", ROOT / "docker/Dockerfile", "--build-arg", f"BASE={engine.base}", "-t", tag, ROOT
    )
    return tag


@pytest.fixture
def project(engine, tmp_path):
    yield (project := Project(engine, tmp_path))
    project.remove()
