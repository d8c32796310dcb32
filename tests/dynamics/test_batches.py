import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import meanfield as mf
from meanfield.dynamics.batches import Batched
from meanfield.kernels.devices import is_on_cpu
from tests import mean_field, reference
from tests.dynamics import sharded

ROOT = Path(__file__).parents[2]


def launch(devices, *arguments):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", "tests.dynamics.sharded", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)


def finish(processes):
    try:
        outputs = [process.communicate(timeout=400)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def assert_same_answers(answers):
    for name, expected in sharded.answers().items():
        np.testing.assert_allclose(answers[name], expected, atol=1e-9, err_msg=name)


@pytest.mark.slow
def test_a_batch_is_spread_over_several_devices():
    (answers,) = finish([launch(3)])
    assert answers["devices"] == [0, 1, 2, 0, 1, 2, 0]
    assert_same_answers(answers)


@pytest.mark.slow
def test_a_batch_is_spread_over_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    for answers in finish([launch(2, f"127.0.0.1:{port}", rank) for rank in (0, 1)]):
        assert answers["devices"] == [0, 1, 2, 3, 0, 1, 2]
        assert_same_answers(answers)


@pytest.mark.slow
def test_the_accelerators_side_by_side_route_gives_the_same_answers(monkeypatch):
    expected, original = sharded.answers(), Batched.__init__
    monkeypatch.setattr(
        Batched, "__init__", lambda *given, **named: original(*given, **named | {"vectorise": True})
    )
    answers = sharded.answers()
    # Side by side, the simulator draws other random numbers.
    means = [np.mean(found.pop("simulate"), axis=0) for found in (answers, expected)]
    np.testing.assert_allclose(*means, atol=0.04)
    for name in expected:
        np.testing.assert_allclose(answers[name], expected[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize(("clock", "is_kept"), [("node", True), ("edge", True), ("rounds", False)])
def test_beside_a_gpu_updates_one_by_one_stay_on_the_cpu(monkeypatch, clock, is_kept):
    seen, original = [], Batched._run

    def run(batched, *given):
        seen.append(batched._chosen)
        return original(batched, *given)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr("meanfield.dynamics.batches._NUMBERS_PER_ACCELERATOR", 2**10)
    monkeypatch.setattr(Batched, "_run", run)
    mf.simulate(reference.kernel(2), reference.directed(17), "T", [1], clock=clock, replicas=2)
    assert set(seen) == {jax.devices("cpu")[0] if is_kept else None}


def test_the_callers_choice_of_device_holds_in_every_thread(monkeypatch):
    def where(shared, member):
        return member + is_on_cpu()

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with jax.default_device("cpu"):
        found = Batched(where, (), size=1, shard=True)(np.arange(40))
    assert found.tolist() == [*range(1, 41)]


@pytest.fixture
def compilations():
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def test_new_coefficients_or_controls_recompile_nothing(compilations):
    graph = reference.directed(17)
    population = mf.Population.from_graph(graph, ["context"])

    def everything(share, u, size):
        kernel = reference.kernel(2, share=share)
        kernel = mf.Logit(kernel.states, kernel.coefficients, provenance={"size": size})
        batch, grid = kernel.replace({"stay": np.linspace(0, 1, size)}), np.linspace(u, 3, size)
        for one in (kernel, batch):
            mean_field.solve(one, population, [0.5, 0.5], [1, size], u=u, order=26)
            mf.simulate(one, graph, [0.5, 0.5], [1, size], u=u, replicas=size, seed=size)
            mean_field.sweep(one, population, u=grid, order=26)
        mean_field.solve(kernel, population, "T", [1, size], u=lambda t: u * (t > 1), order=26)
        mean_field.equilibria(kernel, population, u=u, order=26)
        mf.contraction(kernel, population, u=grid)

    everything(1.0, 0.0, 3)
    assert compilations
    compilations.clear()
    everything(6, -2, 20)
    assert not compilations


def test_like_networks_share_the_simulators_code(compilations):
    kernel = reference.kernel(2)
    graphs = [reference.directed(hub, 0.06) for hub in (20, 21)]
    mf.simulate(kernel, graphs[0], "T", [1], clock="edge", replicas=2)
    compilations.clear()
    mf.simulate(kernel, graphs[1], "T", [1], clock="edge", replicas=2)
    assert graphs[0].number_of_edges() != graphs[1].number_of_edges()
    assert not compilations
