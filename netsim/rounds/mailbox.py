"""The inbox of a method without rounds: letters are handed over in order of arrival."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush

from netsim.network.tally import Tally
from netsim.rounds.inbox import Inbox
from netsim.rounds.letter import COPY, Letter

#: For each link: past this many letters the oldest unread one goes, which bounds a slow agent's memory.
MOST_UNREAD = 256
#: Past this many, counting those under way or parked, a new one goes.
MOST_LETTERS = 4096


class Mailbox(Inbox):
    def __init__(self, links: int, wake: Callable[[int], None], tally: Tally) -> None:
        super().__init__(links, wake)
        self._tally = tally
        self._letters: list[tuple[int, int, int, int, Letter]] = []
        self._accepted = 0

    def accept(self, link: int, letter: Letter, due: int) -> None:
        letters = self._letters
        if len(letters) >= MOST_UNREAD * self.links:
            if letters[0][0] <= letter.sent:
                self._discard(heappop(letters)[-1])
            elif len(letters) >= MOST_LETTERS * self.links:
                self._discard(letter)
                return
        self._accepted += 1
        heappush(letters, (due, link, letter.key, self._accepted, letter))

    def take(self, now: int) -> list[tuple[int, Letter]]:
        letters, taken, copies = self._letters, [], 0
        while letters and letters[0][0] <= now:
            _, link, _, _, letter = heappop(letters)
            taken.append((link, letter))
            copies += letter.marks is COPY
        self._tally.delivered += len(taken) - copies
        self.rejected += copies
        return taken

    def discard_due(self, now: int) -> None:
        """What reaches an agent that is down is gone."""
        while self._letters and self._letters[0][0] < now:
            self._discard(heappop(self._letters)[-1])

    def _discard(self, letter: Letter) -> None:
        self._tally.discarded += letter.marks is not COPY
        self.rejected += 1

    def held(self) -> int:
        return len(self._letters)

    def revise(self, now: int, new_due: Callable[[int, Letter, int], int]) -> None:
        revised = [
            (due if due <= now else new_due(link, letter, due), link, key, order, letter)
            for due, link, key, order, letter in self._letters
        ]
        self._letters = [entry for entry in revised if entry[0] >= 0]
        self.rejected += len(revised) - len(self._letters)
        heapify(self._letters)
