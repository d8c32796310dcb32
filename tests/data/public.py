"""Other people's data sets, which are kept beside the repository and not in it."""

from pathlib import Path

import pytest


def public(name):
    path = Path(__file__).parents[2].parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside the repository")
    return path
