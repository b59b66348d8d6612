"""Real scenes, which the repository does not hold. Tests that need them skip when they are absent."""

import os
from pathlib import Path

import pytest


def real(relative):
    root = os.environ.get("LANGSPLAT_ST_DATA")
    if not root or not (Path(root) / relative).exists():
        pytest.skip(f"needs {relative} under $LANGSPLAT_ST_DATA")
    return Path(root) / relative
