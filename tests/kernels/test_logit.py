import json
import subprocess
import sys

import jax
import numpy as np
import pytest

import meanfield as mf
from benchmarks import brute_force
from tests import reference


def test_probabilities_match_the_definition():
    kernel = reference.kernel(3, count=0.3, **{"degree*stay": -0.1, "ease*to=T": 0.7})
    counts, traits = np.array([[0, 0, 0], [2, 1, 4], [0, 9, 0]]), {"context": "b", "ease": -1.5}
    expected = brute_force.kappa(reference.as_dict(kernel), counts, 0.4, traits)
    np.testing.assert_allclose(kernel.probabilities(counts, 0.4, traits), expected, atol=1e-15)


@pytest.mark.parametrize("u", [0.5, np.linspace(0, 1, 40)], ids=["one u", "a u for each row"])
def test_many_terms_compile_to_the_same_chances(u):
    kernel = mf.load("flan-t5-base").replace({"stay": [0.0, 1.0]})
    counts = np.random.default_rng(0).integers(4, size=(40, 3))
    traits = kernel.numeric_traits({"context": ["supporting", "misleading"] * 20})
    with jax.enable_x64():
        compiled = np.asarray(jax.jit(lambda u: kernel.probabilities(counts, u, traits))(u))
    np.testing.assert_allclose(compiled, kernel.probabilities(counts, u, traits), rtol=1e-11)


def test_attributes_of_states_and_availability():
    kernel = mf.Logit(["A", "B", "C"], {"cost": -1.0})
    traits = {"cost[A]": [1, 1], "cost[B]": [2, 2], "cost[C]": [0, 0], "available[C]": [1, 0]}
    chances = kernel.probabilities(np.zeros((2, 3)), 0, traits)[:, 0]
    weights = np.exp([[-1, -2, 0], [-1, -2, -np.inf]])
    np.testing.assert_allclose(chances, weights / weights.sum(1, keepdims=True))


def test_coefficients_with_an_axis_are_a_batch():
    batch = mf.Logit(["T", "H"], {"stay": 1.0, "share": [0.0, 2.0]})
    alone = mf.Logit(["T", "H"], {"stay": 1.0, "share": 2.0})
    np.testing.assert_allclose(batch.probabilities([[3, 1]])[1], alone.probabilities([[3, 1]]))
    assert batch.to_frame().to_dict("list") == {"stay": [1, 1], "share": [0, 2]}


def test_a_kernel_is_saved_whole(tmp_path):
    initial = mf.Logit(["Té", "H"], {"to=Té": 0.1})
    kernel = mf.Logit(
        ["Té", "H"],
        {"stay": 1 / 3, "share": 2},
        clock="edge",
        initial=initial,
        ranges={"u": [0, 1]},
    )
    kernel.save(tmp_path / "k.json")
    opened = mf.load(tmp_path / "k.json")
    assert list(opened.coefficients.items()) == [("stay", 1 / 3), ("share", 2)]
    assert (opened.states, opened.clock, opened.ranges) == (("Té", "H"), "edge", {"u": [0, 1]})
    assert opened.initial.coefficients == {"to=Té": 0.1}


FORMAT_1 = {"format": 1, "kind": "logit", "states": ["T", "H"], "coefficients": {"share": 3}}


def test_format_1_opens(tmp_path):
    content = FORMAT_1 | {"initial": {"coefficients": {"to=T": -1}}}
    (tmp_path / "k.json").write_text(json.dumps(content), encoding="utf-8-sig")
    opened = mf.load(tmp_path / "k.json")
    assert (opened.coefficients, opened.initial.coefficients) == ({"share": 3}, {"to=T": -1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "line 1: not valid JSON"),
        ("[]", "not a kernel"),
        (json.dumps(FORMAT_1 | {"format": 3}), "Upgrade"),
        (json.dumps(FORMAT_1 | {"clok": "node"}), 'Did you mean "clock"'),
        (json.dumps(FORMAT_1 | {"coefficients": {"to=X": 1}}), 'state "X" is unknown'),
        (json.dumps(FORMAT_1 | {"coefficients": {"share": None}}), "finite number"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, message):
    (tmp_path / "k.json").write_text(text)
    with pytest.raises(mf.InputError, match=rf"k\.json.*{message}"):
        mf.load(tmp_path / "k.json")


@pytest.mark.parametrize(
    ("states", "coefficients", "message"),
    [
        (["T"], {}, "at least two"),
        (["T", "T"], {}, "each once"),
        (["T", "H"], {"to": 1}, "needs a state"),
        (["T", "H"], {"share*": 1}, "empty factor"),
        (["T", "H"], {"u*stay": 1, "stay*u": 2}, "are the same"),
        (["T", "H"], {"stay": [1, 2], "share": [1, 2, 3]}, "common length"),
    ],
)
def test_a_faulty_kernel_is_refused(states, coefficients, message):
    with pytest.raises(mf.InputError, match=message):
        mf.Logit(states, coefficients)


def test_importing_loads_jax_late_and_leaves_it_alone():
    code = """
import sys, meanfield as mf
mf.read_log, mf.read_graph
assert "jax" not in sys.modules
[getattr(mf, name) for name in mf.__all__]
import jax
assert not jax.config.jax_enable_x64 and not jax.live_arrays()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
