"""Where results that can be recomputed are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`MEANFIELD_CACHE` if it is set, else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("MEANFIELD_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("meanfield")
