import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import meanfield as mf
from benchmarks import workload
from meanfield.steady import discovery, roots
from tests import mean_field, reference

POPULATION = mf.Population.from_graph(reference.directed(9, 0.1), ["context"])
REGULAR = mf.Population.from_law("regular", degree=3)


def biased(share=4.0, linear=1.0, square=0.0, constant=0.0):
    """On REGULAR, a bias b towards T gives a fold where b = ±`fold_bias(share)`."""
    terms = {"share": share, "to=T*u": linear, "to=T*u*u": square, "to=T": constant}
    return mf.Logit(["T", "H"], terms)


def fold_bias(share):
    """Solves Φ = θ and Φ′ = 1 together, from the binomial sum written out."""

    def equations(x):
        theta, k = x[0], special.expit(x[1] + share * np.array([-1, -1 / 3, 1 / 3, 1]))
        ways = [special.comb(m, np.arange(m + 1)) for m in (3, 2)]
        three, two = (
            w * theta ** np.arange(len(w)) * (1 - theta) ** np.arange(len(w))[::-1] for w in ways
        )
        return three @ k - theta, 3 * two @ np.diff(k) - 1

    return optimize.fsolve(equations, [0.2, 0.3], xtol=1e-13)[1]


@pytest.mark.slow
def test_the_whole_grid_is_within_the_tolerance():
    population = mf.Population.from_graph(workload.network(100), ["context"])
    kernel, grid = mf.Logit(workload.STATES, workload.COEFFICIENTS), np.linspace(0, 2, 151)
    result = mean_field.sweep(kernel, population, u=grid)
    frame = result.to_frame()
    assert list(frame)[:4] == ["u", "branch", "stable", "theta_T"]
    np.testing.assert_array_equal(frame["u"], grid)
    worst = 0
    for u, theta, shares in zip(
        grid, reference.thetas(frame), frame.iloc[:, -3:].values, strict=True
    ):
        exact = reference.system(kernel, population, u)
        root = exact.root(theta)
        worst = max(worst, *abs(root - theta), *abs(exact.nodes @ exact.stationary(root) - shares))
    assert worst <= result.error <= 1e-6
    assert result.hysteresis.startswith("No hysteresis")


@pytest.mark.parametrize("clock", reference.CLOCKS)
@pytest.mark.parametrize("k", [2, 3])
def test_every_branch_matches_brute_force(k, clock):
    kernel, start, grid = reference.kernel(k, share=8), reference.even(k), np.linspace(-4, 4, 7)
    frame = mean_field.sweep(kernel, POPULATION, u=grid, clock=clock, start=start).to_frame()
    for u in grid:
        exact, rows = reference.system(kernel, POPULATION, u, clock, start), frame[frame["u"] == u]
        rows, expected = rows.sort_values("theta_T"), exact.equilibria(8)
        np.testing.assert_allclose(reference.thetas(rows), expected, atol=1e-6, rtol=0)
        assert rows["stable"].tolist() == [exact.stable(theta) for theta in expected]


@pytest.mark.parametrize("grid", [[-3, 3], np.linspace(-1, 1, 10_000), [50, 0, -70, 0]])
def test_tipping_points_do_not_depend_on_the_grid(grid):
    result, fold = mean_field.sweep(biased(), REGULAR, u=grid), fold_bias(4)
    np.testing.assert_allclose(result.tipping_points, [-fold, fold], atol=1e-8, rtol=0)
    np.testing.assert_allclose(result.multistable, [(-fold, fold)], atol=1e-8)
    assert f"Raising u past {fold:.6g} tips the network" in result.hysteresis
    assert not result.to_frame().duplicated(["u", "branch"]).any()


@pytest.mark.parametrize("width", [1e-3, 1e-6, 1e-8])
def test_zooming_in_on_a_fold(width):
    fold = fold_bias(4)
    result = mean_field.sweep(biased(), REGULAR, u=[fold - width, fold + width])
    np.testing.assert_allclose(result.tipping_points, [fold], atol=1e-10, rtol=0)
    assert result.to_frame().groupby("u").size().tolist() == [3, 1]


def test_rows_beside_a_fold_are_accurate():
    fold = fold_bias(4)
    frame = mean_field.sweep(
        biased(), REGULAR, u=[-1, fold - 1e-5, fold - 1e-8, fold + 1e-8]
    ).to_frame()
    assert frame.groupby("u").size().tolist() == [1, 3, 3, 1]
    for u, theta in zip(frame["u"], reference.thetas(frame), strict=True):
        np.testing.assert_allclose(
            reference.system(biased(), REGULAR, u).root(theta), theta, atol=1e-6
        )


@pytest.mark.parametrize("radius", [0.5, 0.01])
def test_a_loop_that_touches_neither_end(radius):
    """The bias dips below the fold's only within `radius` of u = 0.37, between any two slices."""
    kernel = biased(linear=-0.74, square=1, constant=fold_bias(4) + 0.37**2 - radius**2)
    result = mean_field.sweep(kernel, REGULAR, u=[-1, 0.37, 2])
    np.testing.assert_allclose(result.tipping_points, [0.37 - radius, 0.37 + radius], atol=1e-7)
    assert result.to_frame().groupby("u").size().tolist() == [1, 3, 1]


def test_sweeping_a_coefficient_through_a_pitchfork():
    def slope(share):
        return 0.75 * np.diff(special.expit(share * np.array([-1, -1 / 3, 1 / 3, 1]))) @ [1, 2, 1]

    critical = optimize.brentq(lambda share: slope(share) - 1, 1, 6)
    result = mean_field.sweep(biased(), REGULAR, over={"share": np.linspace(0, 6, 61)})
    assert result.bifurcations["kind"].tolist() == ["pitchfork"]
    np.testing.assert_allclose(result.tipping_points, [critical], atol=1e-6)
    counts = result.to_frame().groupby("share")["stable"].agg(["size", "sum"])
    assert counts.to_numpy().tolist() == [[3, 2] if s > critical else [1, 1] for s in counts.index]


def test_three_symmetric_states():
    kernel = mf.Logit(list("THD"), {"share": 0})
    result = mean_field.sweep(kernel, REGULAR, over={"share": np.linspace(1, 8, 8)})
    for share, rows in result.to_frame().groupby("share"):
        exact = reference.system(kernel.replace({"share": share}), REGULAR)
        expected = exact.equilibria()
        assert (len(rows), rows["stable"].sum()) == (
            len(expected),
            sum(map(exact.stable, expected)),
        )


@pytest.mark.parametrize("spontaneous", [-12.0, -20.0, -25.0, -60.0])
def test_an_epidemic_threshold(spontaneous):
    """Recovery has the chance 1/4 and infection expit(u) θ, so the threshold is at −log 3."""
    terms = {"from=S*to=I": spontaneous, "from=S*to=I*share": -spontaneous}
    terms |= {"from=S*to=I*share*u": 1, "from=I*to=S": -np.log(3)}
    kernel = mf.Logit(["I", "S"], terms)
    frame = mean_field.sweep(kernel, REGULAR, u=np.linspace(-3, 2, 11), clock="edge").to_frame()
    stable = frame[frame["stable"]].sort_values("u")
    expected = np.maximum(1 - 0.25 / special.expit(stable["u"]), 0)
    assert len(stable) == 11
    np.testing.assert_allclose(stable["theta_I"], expected, atol=1e-6 + 100 * np.exp(spontaneous))


@pytest.mark.parametrize(
    ("kind", "clock", "terms"),
    [
        ("period doubling", "rounds", {"share*u": -1, "to=T*kind=slow": 0.3}),
        (
            "oscillation",
            "node",
            {"share*u*kind=quick": 1, "share*kind=slow": -2.5, "stay*kind=slow": 5},
        ),
    ],
)
def test_stability_is_lost_without_a_fold(kind, clock, terms):
    kernel, mix = mf.Logit(["T", "H"], terms), {"kind": {"quick": 0.55, "slow": 0.45}}
    population = mf.Population.from_law("regular", degree=12, traits=mix)
    result = mean_field.sweep(kernel, population, u=[0, 8], clock=clock)
    (event,) = result.bifurcations.to_dict("records")
    assert event["kind"] == kind
    assert not len(result.tipping_points)
    assert "no state is stable" in result.hysteresis
    for offset in (-1e-5, 1e-5):
        exact = reference.system(kernel, population, event["u"] + offset, clock)
        assert exact.stable(exact.root(reference.even(2))) == (offset < 0)


def test_a_phase_diagram():
    shares = [1.0, 3.5, 4.0, 6.0]
    result = mean_field.sweep(biased(), REGULAR, u=np.linspace(-2, 2, 5), over={"share": shares})
    assert not len(result.tipping_points[0])
    for share, points in zip(shares[1:], result.tipping_points[1:], strict=True):
        np.testing.assert_allclose(points, [-fold_bias(share), fold_bias(share)], atol=1e-8)
    assert result.to_frame().query("u == 0").groupby("share").size().tolist() == [1, 3, 3, 3]
    assert result.plot().axes[0].get_ylabel() == "share"


def test_one_failure_in_a_batch_spoils_no_other_member():
    kernel = mf.Logit(["T", "H"], {"share": [4, 4, 5], "to=T*u": 1, "count": [0, 1e308, 0]})
    with pytest.warns(mf.Notice, match="failed for 1 of 3"):
        result = mean_field.sweep(kernel, REGULAR, u=[-2, 2])
    assert result[2].tipping_points[1] == pytest.approx(fold_bias(5), abs=1e-8)
    assert set(result.to_frame()["draw"]) == {0, 2}
    assert "1 failed" in repr(result)
    assert result.plot().axes[0].lines
    with pytest.raises(mf.SolverError, match="member 1"):
        result[1]


def test_a_branch_that_took_two_tries_still_gets_the_index_tests_notice(monkeypatch):
    trace = discovery.trace

    def lost_in_long_steps(problem, seeds, longest, marks):
        return trace(problem, seeds, longest, marks)[0], seeds.member[: longest > 0.1]

    monkeypatch.setattr(discovery, "trace", lost_in_long_steps)
    monkeypatch.setattr(discovery, "_passes_index_test", lambda points: False)
    monkeypatch.setattr(roots, "is_complete", lambda found, rows: np.zeros(rows, bool))
    with pytest.warns(mf.Notice, match="fail the index test"):
        mean_field.sweep(biased(), REGULAR, u=[-2, 2])


def test_a_single_value():
    frame = mean_field.sweep(biased(), REGULAR, u=[0.1]).to_frame()
    expected = reference.system(biased(), REGULAR, 0.1).equilibria()
    np.testing.assert_allclose(reference.thetas(frame), expected, atol=1e-6)


@reference.quick
@given(st.floats(-2, 2), st.floats(0, 9), st.floats(0.1, 2))
def test_theta_rises_with_u_under_the_theorems_assumptions(stay, share, incentive):
    kernel = reference.kernel(2, stay=stay, share=share, **{"to=T*u": incentive})
    assert not mf.contraction(kernel, POPULATION).failed
    frame = mean_field.sweep(kernel, POPULATION, u=np.linspace(-2, 2, 21)).to_frame()
    for _, rows in frame.groupby("branch"):
        u, theta, step = rows["u"].iloc[0], reference.thetas(rows)[0], np.array([1e-7, -1e-7])
        exact = reference.system(kernel, POPULATION, u)
        slope = (exact.phi(theta + step) - exact.phi(theta - step))[0] / 2e-7
        assert (np.sign(rows["theta_T"].diff().iloc[1:]) == np.sign(1 - slope)).all()


def test_the_diagram_dashes_what_is_unstable():
    ax = mean_field.sweep(biased(), REGULAR, u=[-1, 1]).plot(state="T", measured=(0, 0.5)).axes[0]
    assert [line.get_linestyle() for line in ax.lines].count("--") == 1
    assert [text.get_text() for text in ax.get_legend().texts][-1] == "measured"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"u": 0.5}, "given 0 grids"),
        ({"u": [0, 1], "over": {"share": [0, 1], "to=T": [0, 1]}}, "given 3 grids"),
        ({"over": {"shar": [0, 1]}}, 'Did you mean "share"'),
        ({"u": [0, np.inf]}, "finite numbers"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(mf.InputError, match=message):
        mean_field.sweep(biased(), REGULAR, **options)


FIVE = mf.Population.from_law("regular", degree=5)


@pytest.mark.parametrize("grid", [[-50, 0, 68.5], [-200, 0, 274]])
def test_a_narrow_change_in_a_wide_range(grid):
    kernel = mf.Logit(["T", "H"], {"stay": 1, "share": 3, "to=T": -0.518, "to=T*u*u": -1})
    rows = mean_field.sweep(kernel, FIVE, u=grid).to_frame().query("u == 0").sort_values("theta_T")
    np.testing.assert_allclose(
        reference.thetas(rows), reference.system(kernel, FIVE).equilibria(), atol=1e-6
    )


@pytest.mark.slow
def test_curves_that_cross_are_reported_once():
    population = mf.Population.from_graph(nx.barabasi_albert_graph(12, 2, seed=0))
    kernel = mf.Logit(list("THD"), {"stay": -1.58, "share": 8.49, "to=T*u": 1})
    result = mean_field.sweep(kernel, population, u=np.linspace(-3, 3, 7))
    for u, rows in result.to_frame().groupby("u"):
        assert len(rows) == len(reference.system(kernel, population, u).equilibria(30))
    assert not result.bifurcations.round(5).duplicated().any()


def test_the_folds_of_a_very_steep_kernel_mirror_each_other():
    kernel = mf.Logit(["T", "H"], {"stay": 1, "share": 40, "to=T*u": 1})
    points = mean_field.sweep(kernel, FIVE, u=[-80, 80]).tipping_points
    assert len(points) >= 2
    np.testing.assert_allclose(points, -points[::-1], atol=1e-6, rtol=0)


@pytest.mark.parametrize("clock", ["node", "rounds"])
def test_agents_who_hardly_ever_change(clock):
    kernel = mf.Logit(["T", "H"], {"stay": [1, 40], "share": 0.3, "to=T*u": 1})
    frame = mean_field.sweep(kernel, FIVE, u=[0, 1], clock=clock).to_frame()
    assert frame["stable"].tolist() == [True] * 4
    np.testing.assert_allclose(frame.query("u == 0")["theta_T"], 0.5, atol=1e-6)
