import contextlib
import os

import pytest

from collect.engines import server_link
from tests.collect.mock_server import MockServer, server_engine


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """An empty reply cache, no keys, and no trace of the variables that the command sets."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    monkeypatch.setattr(os, "environ", own)
    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(server_link, "_FIRST_PAUSE", 0.001)


@pytest.fixture
def serve():
    """Starts a mock, and gives it with an engine that asks it."""
    with contextlib.ExitStack() as stack:

        def start(server=None, name="mock", **arguments):
            server = stack.enter_context(server or MockServer())
            engine = server_engine(name, **{"url": server.url, "retries": 0, **arguments})
            stack.callback(engine.close)
            return server, engine

        yield start
