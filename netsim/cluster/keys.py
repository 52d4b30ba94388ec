"""A run's CURVE keys. Each member's file holds its own secret key and everyone's public key."""

import json
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils import z85

from netsim.errors import ScenarioError

FORMAT = 1
#: The coordinator among the members. Workers count from 0.
COORDINATOR = -1
_MOST_BYTES = 2**20
#: ZeroMQ promises to ask for authentication only on a socket that has a domain.
_DOMAIN = "netsim"


@dataclass
class Key:
    member: int
    secret: str = field(repr=False)
    #: The workers' in order, and last the coordinator's.
    public: list[str]

    def checked(self) -> "Key":
        """Raises ValueError if it is damaged."""
        if not (
            self.member in range(COORDINATOR, self.workers)
            and all(len(_binary(key)) == 32 for key in [self.secret, *self.public])
            and zmq.curve_public(self.secret.encode()).decode() == self.public[self.member]
        ):
            raise ValueError("the key is damaged")
        return self

    @property
    def workers(self) -> int:
        return len(self.public) - 1

    def guard(self, socket: "zmq.Socket[bytes]") -> ThreadAuthenticator:
        """Let only this run's members connect. Each frame's User-Id is then its sender's public key."""
        authenticator = ThreadAuthenticator(socket.context)
        authenticator.start()
        authenticator.configure_curve_callback(_DOMAIN, self)
        socket.zap_domain = _DOMAIN.encode()
        socket.curve_secretkey, socket.curve_server = _binary(self.secret), True
        return authenticator

    def callback(self, domain: str, public: bytes) -> bool:
        """The allow-list, under the name that pyzmq calls."""
        return public.decode() in self.public

    def present(self, socket: "zmq.Socket[bytes]", member: int) -> None:
        """Make a socket prove this key, and talk only to that member."""
        socket.curve_secretkey = _binary(self.secret)
        socket.curve_publickey = _binary(self.public[self.member])
        socket.curve_serverkey = _binary(self.public[member])


def _binary(key: str) -> bytes:
    """ZeroMQ deprecates the 40 characters as an option's value."""
    try:
        return bytes(z85.decode(key.encode()))
    except (KeyError, struct.error):
        raise ValueError("the key is damaged") from None


def name_of(member: int) -> str:
    return "coordinator" if member == COORDINATOR else f"worker-{member}"


def make_keys(workers: int) -> list[Key]:
    """The workers' in order, and last the coordinator's."""
    pairs = [zmq.curve_keypair() for _ in range(workers + 1)]
    public = [pair[0].decode() for pair in pairs]
    return [Key(member, pairs[member][1].decode(), public) for member in (*range(workers), COORDINATOR)]


def write_keys(folder: Path, workers: int) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if taken := next(folder.glob("*.key"), None):
        raise ScenarioError(
            f"{folder} already holds {taken.name}. Name a new folder: each run has its own keys."
        )
    for key in make_keys(workers):
        descriptor = os.open(
            folder / f"{name_of(key.member)}.key", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600
        )
        with open(descriptor, "w") as file:
            json.dump({"format": FORMAT, **vars(key)}, file, indent=1)


def read_key(path: Path, coordinator: bool) -> Key:
    try:
        with path.open("rb") as file:
            contents = json.loads(file.read(_MOST_BYTES))
        if (version := contents.pop("format")) != FORMAT:
            raise ScenarioError(f"{path} is in format {version}. Use the netsim that made it.")
        key = Key(**contents).checked()
    except ScenarioError:
        raise
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}. `netsim keys` makes keys.") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError, zmq.ZMQError):
        raise ScenarioError(f"{path} is not a key, or is damaged. `netsim keys` makes keys.") from None
    if coordinator != (key.member == COORDINATOR):
        needed = "coordinator.key" if coordinator else "one of the worker-N.key files"
        raise ScenarioError(f"{path} is the key of {name_of(key.member)}. Give {needed}.")
    return key
