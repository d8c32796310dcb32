"""A batch of kernels as draws: bands, tipping intervals and the chance of one equilibrium."""

import numpy as np
import pytest
from matplotlib import pyplot

import meanfield as mf
from meanfield.steady.hysteresis import matched_folds
from tests import mean_field
from tests.steady.test_sweep import REGULAR, fold_bias

# The first two never tip, and the last tips only beyond the range when u is raised.
SHARES, BIASES = np.array([1.0, 1.5, 4.0, 4.2, 4.4]), np.array([0, 0, 0, 0, -1.0])
DRAWS = mf.Logit(["T", "H"], {"share": SHARES, "to=T*u": 1.0, "to=T": BIASES})


def test_tipping_points_get_intervals_and_probabilities():
    result = mean_field.sweep(DRAWS, REGULAR, u=[-1.2, 0, 1.2])
    folds = np.array([fold_bias(share) for share in SHARES[2:]])
    table = result.tipping_intervals(0.5).set_index("direction")
    assert table["probability"].to_dict() == {"lowering": 0.6, "raising": 0.4}
    for direction, values in {"lowering": -folds - BIASES[2:], "raising": folds[:2]}.items():
        found = table.loc[direction, ["low", "median", "high"]].tolist()
        assert found == pytest.approx(np.quantile(values, [0.25, 0.5, 0.75]), abs=1e-6)
    assert result.probability_unique.to_dict() == {-1.2: 1.0, 0.0: 0.6, 1.2: 0.8}
    assert "Raising u meets a tipping point with probability 0.4" in repr(result)
    assert len(result.plot().axes[0].patches) == 2
    pyplot.close("all")


def test_folds_are_counted_in_the_order_that_they_are_met():
    both = np.array([1.0, 2.0, 3.0, 4.0]), np.array([False, True, False, True])
    table = matched_folds([both, (np.array([]), np.array([], dtype=bool))], 0.9)
    assert table["order"].tolist() == [2, 1, 1, 2]
    assert table["probability"].tolist() == [0.5] * 4
    assert matched_folds([], 0.9).empty


def test_contraction_gives_a_lower_bound_on_the_chance_of_one_equilibrium():
    result = mf.contraction(DRAWS, REGULAR, u=0.0)
    assert result.probability_unique == 0.4
    assert "at least 0.4" in repr(result)
    assert sum(bar.get_height() for bar in result.plot().axes[0].patches) == 5
    pyplot.close("all")
    with pytest.raises(mf.InputError, match="grid of u"):
        _ = mf.contraction(DRAWS, REGULAR, u=np.arange(5)).probability_unique


def test_a_band_holds_the_middle_of_the_draws():
    chances = np.linspace(0.1, 0.9, 11)
    kernel = mf.Logit(["T", "H"], {"to=T": np.log(chances / (1 - chances))})
    path = mean_field.solve(kernel, REGULAR, "H", [0, 1], clock="rounds")
    np.testing.assert_allclose(path.band(0.8)[..., 0], [[0, 0.18], [0, 0.82]], atol=1e-9)
    with pytest.raises(mf.InputError, match="level is 90"):
        path.band(90)
