import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import meanfield as mf
from benchmarks import brute_force
from tests import reference

POPULATION = mf.Population.from_graph(reference.directed(9), ["context"])
LINE = np.linspace([0, 1], [1, 0], 2001)


def slopes_by_differences(exact):
    return np.abs(np.gradient([exact.phi(theta)[0] for theta in LINE], LINE[:, 0], edge_order=2))


@pytest.mark.parametrize("clock", ["node", "edge"])
def test_the_theorems_quantities_match_brute_force(clock):
    kernel = reference.kernel(2, share=1.5)
    exact = reference.system(kernel, POPULATION, 0.3, clock, [0.5, 0.5])
    result = mf.contraction(kernel, POPULATION, u=0.3, clock=clock, start=[0.5, 0.5])
    moves = np.array([exact.transitions(theta)[exact.rate > 0] for theta in LINE])
    eta = (moves[..., 0, 1] + moves[..., 1, 0]).min()
    assert (result.s_h, result.s_t) == pytest.approx((3.5, 3))
    assert result.eta == pytest.approx(eta, abs=1e-6)
    assert result.bound == pytest.approx(3.5 / (4 * eta), rel=1e-5)
    assert result.slope == pytest.approx(slopes_by_differences(exact).max(), abs=1e-6)
    assert result.slope <= result.ceiling < result.slope + 1e-4


def test_the_slope_proves_what_the_bound_cannot():
    result = mf.contraction(reference.kernel(2, share=1.5), POPULATION)
    assert result.slope < 1 < result.bound
    assert result.unique is result.proved is True
    assert "One equilibrium, proved" in repr(result)


@reference.quick
@given(st.floats(-3, 3), st.floats(-6, 6), st.floats(-0.5, 0.5), st.floats(-2, 2))
def test_the_slope_never_exceeds_the_bound(stay, share, count, u):
    kernel = reference.kernel(2, stay=stay, share=share, count=count)
    result = mf.contraction(kernel, POPULATION, u=u)
    assert result.slope <= min(result.bound, result.ceiling)
    if result.unique:
        assert len(reference.system(kernel, POPULATION, u).equilibria()) == 1


def test_a_proof_holds_for_a_hub():
    population = mf.Population.from_table({(1, 1): 0.9999, (10_000, 10_000): 0.0001})
    kernel = mf.Logit(["T", "H"], {"share": 1.9, "to=T": 0.3})
    result = mf.contraction(kernel, population)
    slope = slopes_by_differences(reference.system(kernel, population)).max()
    assert result.proved
    assert result.slope == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "failed"),
    [({}, []), ({"share": -1}, ["A1"]), ({"stay": 900}, ["A3"]), ({"to=T*u": -1}, ["A4"])],
)
def test_the_assumption_that_fails_is_named(changes, failed):
    result = mf.contraction(reference.kernel(2, **changes), POPULATION)
    assert result.failed == failed
    assert all(f"{name} fails" in repr(result) for name in failed)
    if failed == ["A3"]:
        assert result.bound == np.inf
        assert not result.proved


def test_a_grid_is_its_points():
    kernel, grid = reference.kernel(2), np.linspace(-3, 3, 40)
    result = mf.contraction(kernel, POPULATION, u=grid)
    for i in (0, 21, 39):
        one = mf.contraction(kernel, POPULATION, u=grid[i])
        assert (result.slope[i], result.bound[i]) == pytest.approx((one.slope, one.bound))
    assert result.to_frame()["unique"].tolist() == (result.slope < 1).tolist()
    assert len(result.plot().axes[0].lines) == 3


def test_more_states_are_sampled():
    kernel = reference.kernel(3, share=1.5)
    exact, h = reference.system(kernel, POPULATION), 1e-6
    steps = h * np.array([[1, -1, 0], [1, 0, -1], [0, 1, -1]])
    inside = (brute_force.lattice(40, 3) + 1e-4) / (40 + 3e-4)
    gaps = [np.abs(exact.phi(t + s) - exact.phi(t - s)).sum() for t in inside for s in steps]
    result = mf.contraction(kernel, POPULATION)
    assert result.slope == pytest.approx(max(gaps) / (4 * h), abs=2e-4)
    assert (result.unique, result.proved, result.bound) == (True, False, None)
    assert "not proved" in repr(result)
