"""Errors that are the user's to mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class ScenarioError(ValueError):
    """Bad input, found before any agent starts. The message names the key or line, and the mend."""

    def __init__(self, message: str) -> None:
        # A line stays readable, whatever value it quotes.
        lines = (
            line if len(line) <= 700 else f"{line[:250]} ... {line[-400:]}" for line in message.split("\n")
        )
        super().__init__("\n".join(lines))


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or all of them if none is near."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."


def name_some(items: Iterable[object], most: int = 8) -> str:
    """A list short enough for one line of a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
