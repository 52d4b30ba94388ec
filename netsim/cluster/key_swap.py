"""Keys that last one run: each member makes its own, and only the public halves pass between them.

Each member has a folder, named for it, that is empty when the run starts and that only it can write to:

    coordinator/   secret, public, members    every worker can read it
    worker-0/      secret, public             the coordinator can read it
"""

import re
import time
from collections.abc import Callable
from pathlib import Path

import zmq

from netsim.cluster.keys import COORDINATOR, Key, name_of
from netsim.errors import ScenarioError, name_some
from netsim.output.atomic import replacing, write_text

_POLL_SECONDS = 0.05


def swap_keys(folder: Path, coordinator: bool, wait: float) -> Key:
    """`folder` is this member's. Raises TimeoutError after `wait` seconds."""
    folder = folder.absolute()
    if not (named := re.fullmatch("coordinator" if coordinator else r"worker-(0|[1-9][0-9]*)", folder.name)):
        needed = "coordinator" if coordinator else "worker-N"
        raise ScenarioError(f"{folder} is a folder. Give {needed}.key, or a folder named {needed}.")
    try:
        if coordinator:
            return _gather(folder, wait)
        return _join(folder, int(named[1]), wait)
    except ScenarioError:
        raise
    except ValueError:
        raise ScenarioError(f"A key in {folder.parent} is damaged. Start with empty folders.") from None


def _gather(folder: Path, wait: float) -> Key:
    count = max(1, len(list(folder.parent.glob("worker-*/"))))
    files = [folder.with_name(name_of(worker)) / "public" for worker in range(count)]
    secret, public = _own_pair(folder)
    _await(lambda: [file.parent.name for file in files if not file.exists()], wait)
    key = Key(COORDINATOR, secret, [*(file.read_text("ascii") for file in files), public]).checked()
    write_text(folder / "members", "\n".join(key.public))
    return key


def _join(folder: Path, worker: int, wait: float) -> Key:
    secret, public = _own_pair(folder)
    file = folder.with_name(name_of(COORDINATOR)) / "members"

    def members() -> list[str]:
        return file.read_text("ascii").split() if file.exists() else []

    # A list without this key is an earlier run's.
    _await(lambda: [] if public in members() else ["the coordinator"], wait)
    return Key(worker, secret, members()).checked()


def _own_pair(folder: Path) -> tuple[str, str]:
    """A member that is restarted during the run finds the one that the others know."""
    if not (folder / "public").exists():
        public, secret = zmq.curve_keypair()
        with replacing(folder / "secret") as file:
            file.touch(0o600)
            file.write_bytes(secret)
        write_text(folder / "public", public.decode())
    return (folder / "secret").read_text("ascii"), (folder / "public").read_text("ascii")


def _await(missing: Callable[[], list[str]], seconds: float) -> None:
    limit = time.monotonic() + seconds
    while names := missing():
        if time.monotonic() > limit:
            raise TimeoutError(f"Within {seconds:g} s, no keys came from {name_some(names)}.")
        time.sleep(_POLL_SECONDS)
