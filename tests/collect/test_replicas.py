"""Replicas on a real local cluster, beside the plain engine."""

import contextlib
import os
import signal
import socket
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
import pytest

from collect import RayEngine, Request, Sample, ScriptedEngine, StoppedError
from collect.engines.cluster import connection
from meanfield import InputError, Notice
from meanfield.data.errors import notice
from tests.collect.processes import descendants, survivors

REQUESTS = [Request(f"prompt {n:04}", ("salt", "wool")) for n in range(1200)]
# Two replicas fit even on one core.
SMALL = {"cpus": 0.25, "gpus": 0}


@dataclass
class Script:
    """Notes who was asked what, and acts out some prompts."""

    folder: Path
    kill_once_at: str = ""

    def __call__(self, prompt):
        with (self.folder / f"{os.getpid()}.asked").open("a") as file:
            print(prompt, file=file)
        killed = self.folder / "killed"
        if prompt == "poison" or (prompt == self.kill_once_at and not killed.exists()):
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if prompt == "notice":
            notice("Something was assumed.")
        if error := {"input": InputError, "stopped": StoppedError}.get(prompt):
            raise error("Mend it so.")
        return weights(prompt)


def weights(prompt):
    return {"salt": 1 + sum(prompt.encode()) % 7, "wool": 2}


def merged(pieces):
    pairs = [pair for piece in pieces for pair in piece.items()]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def replicas(script, count=1, **options):
    make = partial(ScriptedEngine, script)
    return contextlib.closing(RayEngine(make, replicas=count, **SMALL | options))


def test_ray_is_not_needed_until_something_is_asked(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    make = partial(ScriptedEngine, weights, 10, "model", "7", {"dtype": "half"})
    with contextlib.closing(RayEngine(make, replicas=2)) as engine:
        assert (engine.name, engine.revision, engine.settings) == ("model", "7", {"dtype": "half"})
        assert (engine.count_tokens("a b c"), engine.spare_tokens(REQUESTS[0])) == (3, 8)
        assert not list(engine.score([]))
        with pytest.raises(InputError, match=r'needs ray.*pip install "\.\[ray\]"'):
            list(engine.score(REQUESTS))


@pytest.mark.parametrize(
    ("key", "value"), [("replicas", 0), ("cpus", -1), ("gpus", 1.5), ("gpus", float("nan"))]
)
def test_impossible_amounts_are_refused(key, value):
    with pytest.raises(InputError, match=f'"{key}" is {value}'):
        RayEngine(partial(ScriptedEngine, weights), **{"replicas": 1, key: value})


@pytest.mark.parametrize("address", ["localhost", "localhost:port", "ray://localhost:10001"])
def test_a_malformed_address_is_refused(address):
    pytest.importorskip("ray")
    with replicas(weights, address=address) as engine, pytest.raises(InputError, match="host:port"):
        list(engine.score(REQUESTS))


def test_an_address_with_no_cluster_stops_at_once():
    pytest.importorskip("ray")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            replicas(weights, address=f"127.0.0.1:{deaf.getsockname()[1]}") as engine,
            pytest.raises(StoppedError, match="No Ray cluster answers"),
        ):
            list(engine.score(REQUESTS))


@pytest.fixture(scope="module")
def cluster():
    """The processes of a local cluster, which all the engines below then share."""
    pytest.importorskip("ray")
    before = descendants()
    with connection(None):
        yield descendants() - before
        started = descendants() - before
    assert not survivors(started)


def test_it_listens_on_loopback_alone_and_has_no_dashboard(cluster):
    commands, hosts = [], set()
    for process in cluster:
        with contextlib.suppress(psutil.NoSuchProcess):  # Ray ends idle workers when it likes.
            commands.append(" ".join(process.cmdline()[:3]))
            hosts |= {each.laddr.ip for each in process.net_connections()}
    assert any("raylet" in command for command in commands)
    assert not any("dashboard.py" in command for command in commands)
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_a_worker_killed_in_mid_run_changes_no_reply(cluster, tmp_path, capfd):
    samples = [Sample("prompt", seed, 5) for seed in range(100)]
    plain = ScriptedEngine(weights)
    with replicas(Script(tmp_path, kill_once_at="prompt 0550"), 2) as engine:
        with pytest.warns(Notice, match=r"died\. It is restarted"):
            assert merged(engine.score(REQUESTS)) == merged(plain.score(REQUESTS))
        asked = [file.read_text().splitlines() for file in tmp_path.glob("*.asked")]
        assert merged(engine.generate(samples)) == merged(plain.generate(samples))
    assert len(asked) > 1
    assert len(REQUESTS) < sum(map(len, asked)) <= len(REQUESTS) + 551
    assert not capfd.readouterr().out


def test_a_replicas_notices_and_errors_arrive_as_themselves(cluster, tmp_path):
    with replicas(Script(tmp_path)) as engine:
        with pytest.warns(Notice, match=r"^Something was assumed\.$"):
            merged(engine.generate([Sample("notice", 0, 1)]))
        for prompt, kind in {"input": InputError, "stopped": StoppedError}.items():
            with pytest.raises(kind, match=r"^Mend it so\.$") as raised:
                merged(engine.generate([Sample(prompt, 0, 1)]))
            assert raised.type is kind


def test_a_prompt_that_kills_every_replica_stops_the_run(cluster, tmp_path):
    with (
        replicas(Script(tmp_path)) as engine,
        pytest.warns(Notice, match="died"),
        pytest.raises(StoppedError, match=r"3 replicas.*died on the same 1 prompts"),
    ):
        merged(engine.generate([Sample("poison", 0, 1)]))
    assert len(list(tmp_path.glob("*.asked"))) == 3


def test_a_replica_too_large_for_the_machine_is_refused(cluster):
    with (
        replicas(weights, gpus=1000) as engine,
        pytest.raises(InputError, match=r"no room.*1000 GPUs"),
    ):
        merged(engine.score(REQUESTS))


@pytest.mark.external
def test_a_cluster_that_stays_full_stops_the_run(cluster):
    import ray

    cpus = ray.cluster_resources()["CPU"]
    with replicas(weights, 2, cpus=cpus) as first, replicas(weights, patience=0.2) as second:
        with pytest.warns(Notice, match="room for 1 of 2"):
            assert len(merged(first.score(REQUESTS))) == len(REQUESTS)
        with pytest.raises(StoppedError, match=r"no room.*after 0\.2 s"):
            merged(second.score(REQUESTS))
