"""Where the processes of a run listen, as users type it."""

import re
from typing import NamedTuple

from netsim.errors import ScenarioError

COORDINATOR_PORT = 7400
#: How long the coordinator and the workers wait for each other to start.
WAIT_SECONDS = 300


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return bool(re.fullmatch(r"localhost|127(\.\d+){3}", self.host))

    @property
    def interface(self) -> str:
        """What to listen on, to be reached here. A name may stand for another address tomorrow."""
        return self.host.replace("localhost", "127.0.0.1") if self.is_loopback else "0.0.0.0"


def parse_address(text: str, option: str, port: int) -> Address:
    """`port` is the default."""
    match = re.fullmatch(r"(?:tcp://)?([\w.-]{1,253})(?::(\d{1,5}))?/?", text.strip().lower(), re.ASCII)
    if not match or int(match[2] or 0) > 65535:
        raise ScenarioError(
            f"{option}: {text!r} is not an address. Give a name or an IPv4 address, with or without a port, "
            f"as in node1:{COORDINATOR_PORT}."
        )
    return Address(match[1], int(match[2] or port))
