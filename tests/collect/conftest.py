import os

import pytest


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """An empty reply cache, and no trace of the variables that the command sets."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "cache"))
