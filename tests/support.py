"""Helpers that tests share."""

import os
from pathlib import Path

import pytest


def data_file(name):
    """A file under $NETSIM_DATA. Without it the test is skipped."""
    root = os.environ.get("NETSIM_DATA")
    found = next(Path(root).resolve().rglob(name), None) if root else None
    if found is None:
        pytest.skip(f"needs {name} under $NETSIM_DATA")
    return found
