"""The coordinator's sockets. They are open from before the data is read until the results are written."""

import threading
import time

from netsim.cluster import checks
from netsim.cluster.addresses import Address
from netsim.cluster.exchange import Exchange, Link
from netsim.cluster.keys import Key
from netsim.cluster.rejoining import RejoiningSession
from netsim.cluster.session import RemoteSession, applicants
from netsim.engines.zmq.worker import HEARTBEAT_SECONDS
from netsim.errors import ScenarioError
from netsim.observer.observer import Observer
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.registry import users_traceback

#: How long a worker has to answer that it is dismissed.
_FAREWELL_SECONDS = 3


class Gathering:
    def __init__(self, key: Key, address: Address, wait: float) -> None:
        self._exchange, self._wait = Exchange(key, address, checks.WORKERS_NOTES), wait
        self.address = self._exchange.address
        self._over = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ticker.start()

    def _tick(self) -> None:
        while not self._over.wait(HEARTBEAT_SECONDS):
            self._exchange.tick()

    def run(self, plan: Plan, observer: Observer, trace: Trace | None) -> None:
        kind = RejoiningSession if plan.setup.deadline else RemoteSession
        session = kind(plan, observer, trace, self._exchange)
        try:
            if session.shake_hands(self._wait, self._wait):
                session.run()
        except ScenarioError as error:
            session.fail(str(error))
        except Exception as error:
            session.fail(f"The coordinator failed.\n{users_traceback(error)}")
        finally:
            session.sum_up()

    def dismiss(self, code: int, text: str) -> None:
        """Have the workers exit with this code, those that were never admitted too."""
        self._over.set()
        self._ticker.join()
        exchange = self._exchange
        exchange.gather(0)
        for worker, (incarnation, *address), _ in applicants(exchange):
            exchange.link(worker, incarnation, Address(*address))
        staying = list(exchange.links.values())
        for link in staying:
            link.say("dismissed", code, text[:2000])
        limit = time.monotonic() + _FAREWELL_SECONDS
        while staying and time.monotonic() < limit:
            exchange.tick()
            staying = [link for link in staying if not _has_left(link)]
            time.sleep(HEARTBEAT_SECONDS / 8)
        exchange.close()


def _has_left(link: Link) -> bool:
    return ["leaving"] in link.take_note() or link.stream.silence > _FAREWELL_SECONDS
