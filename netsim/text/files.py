"""Files, compressed or not, as lines."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from netsim.errors import ScenarioError

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MOST_BYTES = 2**30


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Puts the key or the file before the message of any `ScenarioError`."""
    try:
        yield
    except ScenarioError as error:
        raise ScenarioError(f"{where}: {error}") from None


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise ScenarioError(f"the file is past the limit of {MOST_BYTES // 2**30} GiB")


def open_file(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    file: IO[Any] = OPENERS.get(path.suffix.lower(), open)(path, mode, encoding=encoding)
    return file


def read_lines(path: Path, any_size: bool = False) -> Iterator[str]:
    """Of a UTF-8 file, with any line ending as \\n."""
    try:
        if not any_size:
            check_file_size(path)
        with open_file(path, "rt", "utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise ScenarioError("the file is not UTF-8 text. Save it as UTF-8, or as CSV UTF-8") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise ScenarioError(f"the file cannot be read: {error}. Fetch or save it again") from None
