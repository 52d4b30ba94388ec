"""Reading TOML, with the mend for a line that it refuses."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from netsim.errors import ScenarioError

MAX_FILE_BYTES = 32 * 2**20
#: Of tables and lists within each other.
MOST_DEPTH = 32

#: What a line that TOML refuses looks like, and the mend. The first that fits is given.
_MISTAKES = (
    ("[\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb]", 'It has typographic quotes. Use plain ones: "'),
    ("[\u00a0\u202f\u2009\u200b\ufeff]", "It has a no-break or invisible space. Type the line again."),
    ("[\u2212\u2013\u2014]", "It has a typographic dash. Use a plain one: -"),
    ("\r", "Its lines end in CR alone. Save it with LF or CRLF line ends."),
    (r'"[^"]*\\', 'A backslash between "" starts an escape. Write paths with /.'),
    ("^```", "It is a Markdown fence. Remove it, and the one at the end."),
    (r"^\s*(//|;|%)", "Comments start with #."),
    (r"^\s*[\w.-]+\s*:", "A scenario is TOML: write key = value, not key: value."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r"=\s*(None|null)?\s*(#|$)", "It has no value. Give one, or leave the key out."),
    (r"=\s*-?\d+(,\d+)+\s*(#|$)", "Write numbers with a decimal point and no commas, as in 0.5 or 10000."),
    (r"=\s*-?(\.\d|\d+\.(\D|$))", "A number needs a digit on both sides of its point, as in 0.5."),
    (r"^\s*([\w.-]+)\s*=\s*([^\s\"'\[{#][^\"'#]{0,80}?)\s*(#|$)", r'Text needs quotes: \1 = "\2"'),
    (r"^[^=\[\]]*$", "Write key = value, or start the line with # to make it a comment."),
)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ScenarioError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise ScenarioError(f"{path}: is past the limit of {MAX_FILE_BYTES >> 20} MB. Is it a data file?")
    try:
        text = content.decode("utf-8-sig")
        return parse_toml(text)
    except UnicodeDecodeError:
        raise ScenarioError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ScenarioError(f"{path}{_syntax_message(str(error), text)}") from None
    except (RecursionError, ValueError):
        raise ScenarioError(f"{path}: has a value that is nested too deeply or too long.") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError or RecursionError, also for what Python could read but not work with or print."""

    def check(values: Iterable[Any], depth: int) -> None:
        for value in values:
            if depth > MOST_DEPTH or (isinstance(value, int) and value.bit_length() > 1000):
                raise ValueError
            if isinstance(value, dict | list):
                check(value.values() if isinstance(value, dict) else value, depth + 1)

    check([table := tomllib.loads(text)], 0)
    return table


def _syntax_message(complaint: str, text: str) -> str:
    place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", complaint)
    lines = text.replace("\r\n", "\n").rstrip().split("\n")
    number = min(int(place[1]), len(lines)) if place and place[1] else len(lines)
    line = lines[number - 1][:200]
    cause = complaint[: place.start()] if place else complaint
    if "twice" in cause or "overwrite" in cause:
        mend = "It is given twice. Keep one, or write [[events]] for each of several events."
    else:
        code = re.sub(r"\s#.*", "", line)
        hints = (match.expand(hint) for shape, hint in _MISTAKES if (match := re.search(shape, code)))
        mend = next(hints, f"{cause}. Look for a quote or bracket left open, here or just above.")
    shown = "".join(c if c.isprintable() else " " for c in line.strip())
    return f", line {number}: cannot read `{shown}`. {mend}"
