import networkx as nx
import numpy as np
import pandas as pd
import pytest

import meanfield as mf
from meanfield import Notice
from meanfield.inference.curves.errors import spread
from meanfield.inference.curves.models import PredictedShares
from meanfield.inference.curves.observed import Observed, read_observed
from meanfield.inference.curves.search import Deviance
from tests import mean_field, reference
from tests.mean_field import fit_curves

# One population, one list of terms and one number of times, so that each clock compiles once.
LAW = {"to=T": -0.6, "stay": 0.7, "share": 3.5, "to=T*u": 0.8}
KERNEL = mf.Logit(["T", "H"], LAW)
POPULATION = mf.Population.from_table({(1, 2): 0.3, (3, 2): 0.3, (5, 5): 0.4})
TIMES = np.arange(9.0)


def curves(clock="rounds", cases=((0.0, 0.9), (1.0, 0.1), (2.0, 0.0))):
    runs = []
    for u, first in cases:
        shares = reference.system(KERNEL, POPULATION, u, clock).solve([first, 1 - first], TIMES)
        runs.append(pd.DataFrame(shares, columns=["T", "H"]).assign(time=TIMES, u=u))
    return pd.concat(runs, ignore_index=True)


def end_states(kernel, grid):
    rows = []
    for u in grid:
        system = reference.system(kernel, POPULATION, u)
        stable = filter(system.stable, system.equilibria(6))
        rows += [(u, *system.nodes @ system.stationary(theta)) for theta in stable]
    return pd.DataFrame(rows, columns=["u", "T", "H"])


def estimates(fit):
    return fit.summary()["estimate"].to_dict()


# The node clock runs the code of the edge clock, with all rates equal.
@pytest.mark.parametrize("clock", ["edge", "rounds"])
def test_exact_curves_give_the_law_back_from_a_poor_guess(clock):
    guess = mf.Logit(["T", "H"], {"to=T": 9.0, "stay": 25.0, "share": -12.0, "to=T*u": -6.0})
    fit = fit_curves(curves(clock), POPULATION, kernel=guess, clock=clock)
    assert estimates(fit) == pytest.approx(LAW, abs=1e-4)
    assert fit.summary()["determined"].all()
    assert fit.undetermined.empty
    assert (fit.kernel.clock, fit.kernel.ranges["u"]) == (clock, [0, 2])


def test_the_units_of_u_change_nothing():
    noisy = curves()
    noisy["T"] = np.random.default_rng(0).binomial(20_000, noisy["T"])
    noisy["H"] = 20_000 - noisy["T"]
    plain = fit_curves(noisy, POPULATION, clock="rounds").summary()
    scaled = fit_curves(noisy.assign(u=noisy["u"] * 1e6), POPULATION, clock="rounds").summary()
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(scaled[column] * [1, 1, 1, 1e6], plain[column], rtol=1e-4)


def test_a_forecast_saved_to_a_file_fits_with_a_known_start_and_a_fixed_term(tmp_path):
    start = [[1, 0], [0.5, 0.5], [0, 1]]
    path = mean_field.solve(KERNEL, POPULATION, start, TIMES, u=1.0, clock="rounds")
    path.to_frame().to_csv(tmp_path / "path.csv", index=False)
    known = {"fixed": {"to=T*u": 0.8}, "u": 1.0, "start": start, "clock": "rounds"}
    fit = fit_curves(tmp_path / "path.csv", POPULATION, **known)
    assert list(fit.summary().index) == ["to=T", "stay", "share"]
    assert dict(fit.kernel.coefficients) == pytest.approx(LAW, abs=1e-4)
    np.testing.assert_allclose(fit.curves()["fitted_T"], path.shares[:, 0], atol=1e-7)
    fit.kernel.save(tmp_path / "kernel.json")
    assert mf.load(tmp_path / "kernel.json").covariance["terms"] == ["to=T", "stay", "share"]


def test_one_value_of_u_cannot_be_told_from_the_intercept():
    data = curves(cases=[(2.0, 0.0), (2.0, 0.9)]).assign(run=np.repeat(["a", "b"], len(TIMES)))
    with pytest.warns(Notice, match='cannot determine "to=T", "to=T\\*u"\\.'):
        fit = fit_curves(data, POPULATION, list(LAW), clock="rounds")
    assert fit.summary()["determined"].tolist() == [False, True, True, False]
    ((intercept, stay, share, slope),) = fit.undetermined.to_numpy()
    assert (intercept + 2 * slope, stay, share) == pytest.approx((0, 0, 0), abs=1e-6)
    assert estimates(fit)["to=T"] + 2 * estimates(fit)["to=T*u"] == pytest.approx(1.0, abs=1e-4)


def test_simulated_runs_on_a_graph_give_intervals_round_the_law():
    rng = np.random.default_rng(0)
    edges = ((int(j + i + 1) % 2000, i) for i in range(2000) for j in rng.choice(1999, 5, False))
    graph, runs = nx.DiGraph(edges), []
    for seed, (u, first) in enumerate([(0.0, 0.9), (1.0, 0.1), (2.0, 0.0)]):
        options = {"u": u, "clock": "rounds", "replicas": 3, "seed": seed}
        run = mf.simulate(KERNEL, graph, [first, 1 - first], TIMES, **options)
        runs.append(run.to_frame().assign(u=u))
    fit = fit_curves(pd.concat(runs), graph, fixed={"stay": 0.7}, clock="rounds")
    table = fit.summary()
    truth = pd.Series(LAW)[table.index]
    assert (abs(table["estimate"] - truth) < 3 * table["std_error"]).all()
    assert (table["std_error"] < 0.2).all()
    assert "9 curves" in repr(fit)
    assert [ax.get_title() for ax in fit.plot().axes] == ["u = 0", "u = 1", "u = 2"]


@pytest.mark.slow
def test_end_states_on_both_branches_give_the_law_back():
    law = LAW | {"share": 5.0}
    data = end_states(KERNEL.replace(law), [-1, 0.4, 0.75, 1.1, 2])
    assert data["u"].duplicated().any()
    fit = fit_curves(data, POPULATION)
    assert estimates(fit) == pytest.approx(law, abs=1e-3)
    np.testing.assert_allclose(fit.curves()["fitted_T"], data["T"], atol=1e-6)
    assert fit.plot().axes[0].get_xlabel() == "u"


@pytest.mark.slow
def test_exact_end_states_are_not_left_at_a_nearby_minimum():
    law = LAW | {"share": 4.0}
    data = end_states(KERNEL.replace(law), np.linspace(-1, 2, 5))
    assert estimates(fit_curves(data, POPULATION)) == pytest.approx(law, abs=0.01)


def test_end_states_cannot_tell_how_fast_agents_switch():
    # Agents who ignore each other rest at the ratio of two rates, whatever their sum.
    data = pd.DataFrame({"T": [70, 71, 69, 70], "H": [30, 29, 31, 30], "u": 0.0})
    with pytest.warns(Notice, match='end states cannot determine "to=T", "stay"'):
        fit = fit_curves(data, POPULATION, fixed={"share": 0.0, "to=T*u": 0.0})
    assert len(fit.undetermined) == 1
    np.testing.assert_allclose(fit.curves()["fitted_T"], 0.7, atol=1e-3)


def test_the_order_of_the_averages_is_checked_at_the_fitted_kernel():
    hubs = mf.Population.from_law("regular", degree=30)
    shares = reference.system(KERNEL, hubs, 1.0, "rounds").solve([0.4, 0.6], TIMES)
    data = pd.DataFrame(shares, columns=["T", "H"]).assign(time=TIMES, u=1.0)
    known = {"to=T*u": 0.8, "stay": 0.7}
    with pytest.warns(Notice, match="averages of order 4"):
        fit_curves(data, hubs, fixed=known, clock="rounds", order=4)


@pytest.mark.parametrize("kept", [0.0, 0.9])
def test_errors_allow_for_residuals_that_are_correlated_in_time(kept):
    rng, times = np.random.default_rng(0), np.arange(41.0)
    basis = np.column_stack([1 - np.exp(-times / 4), times / 40])
    jacobian = basis[:, None] * [[1], [-1]]
    data = Observed("", ("T", "H"), pd.DataFrame(), 0 * times.astype(int), times, times, times)
    prediction = PredictedShares(np.full((41, 2), 0.5), jacobian, np.zeros((41, 2, 2)))
    scores = []
    for _ in range(150):
        noise = np.zeros(41)
        for t in range(1, 41):
            noise[t] = kept * noise[t - 1] + rng.normal(0, 0.01)
        miss = np.linalg.lstsq(basis, noise)[0]
        deviance = Deviance(np.outer(noise - basis @ miss, [1, -1]), jacobian, prediction)
        scores.append(miss / np.sqrt(np.diag(spread(data, deviance, 1e-9).covariance)))
    assert 0.9 < (np.abs(scores) < 2).mean() < 0.99
    assert 0.7 < np.std(scores) < 1.3


def test_a_log_gives_its_shares_with_each_runs_u():
    answers = pd.DataFrame(
        {"run": list("aaaabbbb"), "round": [0, 0, 1, 1] * 2, "agent": [0, 1] * 4}
    )
    answers = answers.assign(answer=list("THTTHHHT"), u=[1] * 4 + [2] * 4)
    log = mf.read_log(answers, edges="complete")
    for data in (
        read_observed(log, None, None),
        read_observed(log.shares(), None, {"a": 1, "b": 2}),
    ):
        assert data.states == ("T", "H")
        assert data.shares[:, 0].tolist() == [0.5, 1, 0, 0.5]
        assert (data.run.tolist(), data.u.tolist()) == ([0, 0, 1, 1], [1, 1, 2, 2])


def test_a_sweep_gives_its_stable_equilibria_as_end_states():
    frame = pd.DataFrame({"u": 0.0, "branch": 0, "stable": [True, False, True], "theta_T": 0.5})
    frame = frame.assign(share_T=[0.1, 0.5, 0.9], share_H=[0.9, 0.5, 0.1])
    with pytest.warns(Notice, match="1 unstable"):
        data = read_observed(frame, None, None)
    assert (data.times, data.shares[:, 0].tolist()) == (None, [0.1, 0.9])


def test_shares_are_read_as_people_type_them(tmp_path):
    (tmp_path / "ends.csv").write_text("Stable;Share_T;Share_H\nyes;12,5%;87,5%\nno;50%;50%\n")
    with pytest.warns(Notice, match="1 unstable"):
        data = read_observed(tmp_path / "ends.csv", None, None)
    assert (data.states, data.shares.tolist()) == (("T", "H"), [[0.125, 0.875]])
    with pytest.raises(mf.InputError, match='"Total" would become a run'):
        read_observed(COUNTS.assign(run=["a", "b", "Total"]), None, None)


GOOD = pd.DataFrame({"time": [0, 1, 2], "T": [0.2, 0.3, 0.4], "H": [0.8, 0.7, 0.6]})
COUNTS = GOOD.assign(T=[2, 3, 4], H=[8, 7, 6])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (GOOD.assign(H=0.1), {}, 'row 0: "T", "H" sum to 0.3'),
        (GOOD.assign(model="a"), {}, "name them in states="),
        (GOOD.assign(time=[0, 1, 1]), {}, "time 1 occurs twice"),
        (GOOD.assign(u=[0, 0, 1]), {}, '"u" changes during a run'),
        (GOOD.assign(time=[0, 0.5, 1]), {"clock": "rounds"}, "whole rounds"),
        (GOOD.drop(columns="H"), {}, "at least two states"),
        (COUNTS.assign(Total=10), {}, '"Total" looks like a total or a time'),
        (COUNTS.rename(columns={"time": "t"}), {}, '"t" looks like a total or a time'),
        (GOOD.assign(stable="maybe"), {}, '"stable" is neither true nor false'),
        (GOOD.head(1), {}, "has one time"),
        (GOOD.head(0), {}, "no rows"),
        (GOOD, {"states": ["T", "D"]}, 'no column "D"'),
        (GOOD, {"terms": ["to=T*u"]}, "needs u"),
        (GOOD, {"terms": ["to=T*context=a"]}, "by="),
        (GOOD, {"terms": ["stay"], "fixed": {"stay": 1}}, "every term is fixed"),
        (GOOD, {"kernel": {"stay": 1}}, "one Logit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(table, options, message):
    with pytest.raises(mf.InputError, match=message):
        fit_curves(table, POPULATION, **options)
