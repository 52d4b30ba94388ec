"""Text files, compressed or not."""

import bz2
import gzip
import lzma
import zlib
from pathlib import Path
from typing import Any

from netsim.errors import ScenarioError

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_text(path: Path) -> str:
    """The whole file, with any line ending as \\n."""
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            return str(file.read())
    except UnicodeDecodeError as error:
        raise ScenarioError(f"{path} is not UTF-8 text. Save it as CSV or LIBSVM, in UTF-8.") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise ScenarioError(f"{path} cannot be read: {error}. Fetch or save it again.") from error
