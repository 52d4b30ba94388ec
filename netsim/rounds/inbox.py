"""When a round ends, and which letters it may use.

A letter is accepted as soon as its host has it, with the time at which it is due; nothing reads it
before then. An inbox asks for its agent to be woken through `wake`, and may revise that time.

    NeighbourBarrier   when the last neighbour's letter is due
    Slots              `deadline` after the earliest start of the round that the agent knows of
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from netsim.arrays import Array
from netsim.rounds.channels import Channel
from netsim.rounds.letter import Letter
from netsim.setup import ROUND_BITS
from netsim.units import NEVER

#: How many rounds' letters an agent that has fallen behind its slots keeps.
MOST_EARLY_ROUNDS = 64


class Box:
    """One round's letters, by link."""

    __slots__ = ("count", "dues", "earliest", "letters", "wanted")

    def __init__(self, links: int, earliest: int) -> None:
        self.letters: list[Any] = [None] * links
        self.dues = [0] * links
        self.count = 0
        #: With slots: a deadline before the end that this round's letters point to.
        self.earliest = earliest
        #: With a barrier: the count at which the agent can go on.
        self.wanted = -1


class Inbox:
    """What every kind of inbox keeps, so that no letter goes uncounted."""

    def __init__(self, links: int, wake: Callable[[int], None]) -> None:
        self.links = links
        self.wake = wake
        #: Letters thrown away: late ones, duplicates, and those for rounds that were skipped.
        self.rejected = 0

    def accept(self, link: int, letter: Letter, due: int) -> None:
        raise NotImplementedError

    def held(self) -> int:
        """How many letters it has that are neither used nor thrown away."""
        raise NotImplementedError

    def revise(self, now: int, new_due: Callable[[int, Letter, int], int]) -> None:
        """Give each letter that is not yet due a new time; a negative one destroys it."""
        raise NotImplementedError


class RoundInbox(Inbox):
    def __init__(self, links: int, wake: Callable[[int], None]) -> None:
        super().__init__(links, wake)
        self.boxes: dict[int, Box] = {}
        self.closed = -1
        #: The key of the round that the agent waits in, if any.
        self.waiting = -1
        self.started = 0
        self.absent: Collection[int] = ()
        #: With slots: when the round that the agent waits in ends.
        self._end = -1

    def accept(self, link: int, letter: Letter, due: int) -> None:
        key = letter.key
        box = self.boxes.get(key) or self._open(key)
        if box is None or box.letters[link]:
            self._reject(letter, due)
            return
        box.letters[link] = letter
        box.dues[link] = due
        box.count += 1
        # Most letters change nothing, and this is the emulator's innermost loop.
        if box.count == box.wanted or letter.sent < box.earliest or (key > self.waiting and due < self._end):
            self._reconsider(box, letter, due)

    def _open(self, key: int) -> Box | None:
        if key <= self.closed:
            return None
        box = self.boxes[key] = Box(self.links, -NEVER)
        return box

    def _reject(self, letter: Letter, due: int) -> None:
        self.rejected += 1

    def _reconsider(self, box: Box, letter: Letter, due: int) -> None:
        """This letter may bring the round's end."""
        self.review()

    def _wake_when_full(self, box: Box, absent: Collection[int]) -> None:
        box.wanted = self.links - len(absent)
        if box.count >= box.wanted:
            self.wake(max([self.started, *box.dues]))

    def wait(self, key: int, now: int, absent: Collection[int]) -> None:
        """Start a round, in which the `absent` links bring nothing."""
        if key not in self.boxes:
            self._open(key)
        self.waiting, self.started, self.absent = key, now, absent
        self.review()

    def review(self) -> None:
        """Work out afresh when the round ends."""
        raise NotImplementedError

    def finish(self, channel: Channel, own: int, mine: bytes, now: int) -> tuple[Array, int]:
        """End the round: its mixed value, and how many letters that took."""
        key = self.closed = self.waiting
        self.waiting = -1
        box = self.boxes.pop(key)
        letters, layout = box.letters, channel.layout.text
        if letters and (first := letters[0]) and first.layout != layout:
            raise ValueError(f"it sent ({layout}) in a round in which a neighbour sent ({first.layout})")
        return channel.combine(own, key, mine, letters, self.absent), box.count

    def skip_through(self, key: int) -> None:
        """Give up all the rounds up to this one."""
        self.closed = max(self.closed, key)
        for passed in [passed for passed in self.boxes if passed <= key]:
            self.rejected += self.boxes.pop(passed).count

    def awaited(self) -> list[int]:
        """The links that hold the agent up."""
        return self._lacking(self.boxes[self.waiting], self.absent) if self.waiting >= 0 else []

    def _lacking(self, box: Box, absent: Collection[int]) -> list[int]:
        return [
            link
            for link, letter in enumerate(box.letters)
            if link not in absent and (not letter or box.dues[link] >= NEVER)
        ]

    def held(self) -> int:
        return sum(box.count for box in self.boxes.values())

    def _letters(self) -> Iterator[tuple[Box, int]]:
        return ((box, link) for box in self.boxes.values() for link in range(self.links) if box.letters[link])

    def revise(self, now: int, new_due: Callable[[int, Letter, int], int]) -> None:
        for box, link in self._letters():
            if box.dues[link] > now:
                box.dues[link] = new_due(link, box.letters[link], box.dues[link])
                if box.dues[link] < 0:
                    box.letters[link], box.dues[link] = None, 0
                    box.count -= 1
                    self.rejected += 1
        if self.waiting >= 0:
            self.review()


class NeighbourBarrier(RoundInbox):
    def review(self) -> None:
        self._wake_when_full(self.boxes[self.waiting], self.absent)


class Slots(RoundInbox):
    """A letter from a later round, once it is due, also shows that this one has passed."""

    def __init__(self, links: int, wake: Callable[[int], None], deadline: int) -> None:
        super().__init__(links, wake)
        self.deadline = deadline
        #: The newest round known to have started, besides those in `boxes`.
        self.overheard = -1
        #: The newest round that has had a box, whether or not its letters are due.
        self.newest = -1
        #: Late letters whose injected delay alone would have left them in time.
        self.narrowly_late = 0

    def _open(self, key: int) -> Box | None:
        if key <= self.closed:
            return None
        if len(self.boxes) >= MOST_EARLY_ROUNDS:
            self.rejected += self.boxes.pop(min(self.boxes.keys() - {self.waiting})).count
        if key > self.newest:
            self.newest = key
        box = self.boxes[key] = Box(self.links, NEVER)
        return box

    def _reject(self, letter: Letter, due: int) -> None:
        self.rejected += 1
        self.narrowly_late += letter.key <= self.closed and due - letter.sent <= self.deadline

    def _reconsider(self, box: Box, letter: Letter, due: int) -> None:
        box.earliest = min(box.earliest, max(letter.sent, due - self.deadline))
        end = due if letter.key > self.waiting else box.earliest + self.deadline
        if letter.key >= self.waiting and (end := max(self.started, end)) < self._end:
            self._end = end
            self.wake(end)

    def review(self) -> None:
        box = self.boxes[self.waiting]
        if self.started < box.earliest:
            box.earliest = self.started
        end = self.started if self.waiting < self.overheard else box.earliest + self.deadline
        if len(self.boxes) > 1:
            later = [box for key, box in self.boxes.items() if key > self.waiting]
            end = min([end, *(due for box in later for letter, due in zip(box.letters, box.dues) if letter)])
        self._end = end if end > self.started else self.started
        self.wake(self._end)

    def finish(self, channel: Channel, own: int, mine: bytes, now: int) -> tuple[Array, int]:
        """In real time `now` is past the slot's end. That saves no letter whose own delay is too long."""
        box, end, self._end = self.boxes[self.waiting], self._end, -1
        if box.count and max(box.dues) > end:
            for link, due in enumerate(box.dues):
                if due > end:
                    quick = due - box.letters[link].sent <= self.deadline
                    if due > now or not quick:
                        self.narrowly_late += quick
                        box.letters[link] = None
                        box.count -= 1
                        self.rejected += 1
        return super().finish(channel, own, mine, now)

    def abandon(self, now: int) -> bool:
        """After a crash, throw away the rounds that have begun. Returns whether the agent was in one."""
        begun = [
            key
            for key, box in self.boxes.items()
            if any(x and due < now for x, due in zip(box.letters, box.dues))
        ]
        self.overheard = max([self.overheard, *begun])
        was_waiting = self.waiting >= 0
        for key in {*begun, self.waiting} - {-1}:
            self.rejected += self.boxes.pop(key).count
        self.closed, self.waiting, self._end = max(self.closed, self.waiting), -1, -1
        return was_waiting

    def newest_iteration(self, now: int, beyond: int) -> int:
        """The latest iteration that a neighbour is known to have started, if it is past `beyond`."""
        newest = max(beyond, self.overheard >> ROUND_BITS)
        for key, box in self.boxes.items():
            if key >> ROUND_BITS > newest and any(x and due <= now for x, due in zip(box.letters, box.dues)):
                newest = key >> ROUND_BITS
        return newest
