"""Whatever a name holds, every figure shows it as text."""

import warnings
from functools import partial
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure

from meanfield import Notice
from meanfield.analyses.aci.figures import plot_scores
from meanfield.analyses.pooling import figures as forest
from meanfield.plots import bifurcation, checks, coefficients, curves, plans, shares
from meanfield.plots.files import write_figure
from meanfield.plots.style import literal

NAMES = ["_a", "$x^$ \\$ \\frac{", "<b>&-->", "\x1b[2J\0\ud83d\u202e\nb", "long " * 2000]
SHOWN = ["_a", "$x^$ \\$ \\frac{", "<b>&-->", r"\x1b[2J\x00\ud83d\u202e b", "long long"]
TIMES = np.arange(4.0)
SHARES = np.random.default_rng(0).dirichlet(np.ones(5), 4)
BAND = np.array([SHARES / 2, SHARES * 1.5])
ENDS = {"estimate": 1.0, "low": 0.5, "high": 2.0, "weight": 20.0}
NAMED = pd.Index(NAMES, object)
DRAWINGS = {
    "band": partial(shares.plot_band, TIMES, SHARES, BAND, NAMES, clock="rounds"),
    "both": partial(shares.plot_both, TIMES, SHARES, BAND, SHARES, NAMES, clock="node"),
    "branches": partial(
        bifurcation.plot_branches,
        *([(TIMES, SHARES, True)], None, NAMES, range(5), "u", (0, 3)),
        closures=["pair"],
    ),
    "end states": partial(curves.plot_end_states, TIMES, SHARES, SHARES, NAMES),
    "coefficients": partial(coefficients.plot_coefficients, NAMES, SHARES[0], *BAND[:, 0]),
    "forest": partial(
        forest.plot_forest,
        pd.DataFrame({"study": pd.Series(NAMES, dtype=object), **ENDS}),
        *("Pooled", (1, 0.5, 2), "Ratio"),
        is_ratio=True,
    ),
    "scores": partial(plot_scores, pd.DataFrame(SHARES, columns=NAMED), pd.DataFrame()),
}


def texts(draw, path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        write_figure(lambda ax: draw(ax=ax), path)
    return [node.text for node in ElementTree.parse(path).iterfind(".//{*}text")]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", DRAWINGS)
def test_names_are_shown_as_they_are_but_short(kind, tmp_path):
    found = texts(DRAWINGS[kind], tmp_path / "figure.svg")
    assert all(any(name in text for text in found) for name in SHOWN)
    assert max(map(len, found)) < 50


def test_so_are_those_of_checks_and_networks(tmp_path):
    numbers = {"observed": 1, "expected": 1, "low": 0, "high": 2, "fails": [False]}
    table = pd.DataFrame(dict.fromkeys(["measure", "by", "group"], SHOWN[1]) | numbers)
    assert texts(lambda ax: checks.plot_checks(table), tmp_path / "a.svg").count(SHOWN[1]) == 3
    numbers = dict.fromkeys(["agents", "edges", "cost", "share", "share_low", "share_high"], 1)
    options = pd.DataFrame({"network": NAMES[:2], "chosen": True} | numbers)
    found = texts(partial(plans.plot_options, options, "share", "calls"), tmp_path / "b.svg")
    assert {f"{name}: 1 agent, 1 edge" for name in SHOWN[:2]} <= set(map(str.strip, found))


def test_a_legend_names_the_band_and_fits_the_figure():
    ax = Figure((6.4, 4), layout="constrained").subplots()
    DRAWINGS["both"](ax=ax).draw_without_rendering()
    assert ax.get_legend().get_texts()[-1].get_text() == "90% of runs"
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1
    assert ax.get_position().width > 0.8


def test_another_font_is_found_or_else_one_notice_given(tmp_path, monkeypatch):
    bundled = [f for f in font_manager.fontManager.ttflist if "mpl-data" in f.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    # matplotlib's STIX has the circled letter, and none of its fonts has Japanese.
    draw = partial(coefficients.plot_coefficients, ["Ⓐ", "日本"], *np.ones((3, 2)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        write_figure(lambda ax: draw(ax=ax), tmp_path / "figure.pdf")
    assert [warning.category for warning in caught] == [Notice]
    assert 'No installed font has "日", "本", so' in str(caught[0].message)
    assert b"STIX" in (tmp_path / "figure.pdf").read_bytes()


def test_wide_characters_are_cut_sooner():
    assert (len(literal("a" * 99, 20)), len(literal("日" * 99, 20))) == (20, 10)
