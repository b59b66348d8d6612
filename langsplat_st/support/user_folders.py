"""Where the user's own files for this program are."""

from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """For what can be computed again."""
    return platformdirs.user_cache_path("langsplat_st")
