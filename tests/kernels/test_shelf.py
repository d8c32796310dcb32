"""The kernels that come with the package."""

import re
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import meanfield as mf
from benchmarks.public_shelf import KERNELS
from collect import read_study, write_trial
from collect.protocols.network.grid import Grid
from collect.protocols.network.settings import Study
from meanfield import for_question
from meanfield.kernels import shelf

MODELS = Path(__file__).parents[2] / "models"
NAMES = [file.stem for file in sorted((MODELS / "studies").glob("*.toml"))]
each_kernel = pytest.mark.parametrize("name", NAMES)


def test_a_name_is_found_in_a_checkout_and_in_a_wheel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(shelf.shelf()) == sorted([*NAMES, *KERNELS])
    expected = mf.load("flan-t5-base").coefficients
    (inside := tmp_path / "meanfield" / "models").mkdir(parents=True)
    shutil.copy(MODELS / "flan-t5-base.json", inside / "only.json")
    monkeypatch.setattr(shelf, "_PACKAGE", inside.parent)
    assert mf.load("only").coefficients == expected
    with pytest.raises(mf.InputError, match='on the shelf, which has "only"'):
        mf.load("flan-t5-base")


def test_a_file_comes_before_the_shelf_and_a_folder_after(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mf.Logit(["A", "B"], {"stay": 1.0}).save("flan-t5-base")
    Path("flan-t5-small").mkdir()
    assert list(mf.load("flan-t5-base").states) == ["A", "B"]
    assert list(mf.load("flan-t5-small").states) == ["T", "H", "D"]


@each_kernel
def test_a_kernel_is_small_and_is_of_its_study_file(name):
    text, about = (MODELS / f"{name}.json").read_text("utf-8"), mf.load(name).provenance
    assert len(text) < 150_000
    assert not re.search(r"""["' ](/|[A-Z]:\\)\w""", text)
    study = read_study(MODELS / "studies" / f"{name}.toml")
    stored, free = Study.model_validate(about["study"]), {"max_missing"}
    assert stored.model_dump(exclude=free) == study.model_dump(exclude=free)
    assert not {*study.seeds} & {*read_study(MODELS / "studies/held-out" / f"{name}.toml").seeds}
    assert about["tokens"]["speaker"] > 0


@each_kernel
def test_a_trial_can_be_written_from_a_kernel_alone(name, tmp_path):
    kernel = mf.load(name)
    shares = kernel.ranges["traits"]
    arm = {"graph": nx.path_graph(50), "u": 1, "rounds": 1, "clock": "rounds", "shares": shares}
    file = write_trial({"a": arm}, tmp_path / "t.toml", like=kernel.provenance["study"], seeds=1)
    agents = Grid(read_study(file)).agents()
    assert set(shares) == ({"context", "model"} if name == "flan-t5-mixed" else {"context"})
    for trait, mix in shares.items():
        assert agents[trait].value_counts(normalize=True).to_dict() == pytest.approx(mix, abs=0.03)


@each_kernel
def test_the_readme_gives_each_kernels_own_scores(name):
    scores = mf.load(name).provenance["held_out"]
    errors = [scores["errors"].get(way) for way in ("named_terms", "default_fit", "average")]
    cells = [
        " / ".join(f"{own[key]:.3f}" if own else "n/a" for own in errors)
        for key in ("kl", "run", "worst_design")
    ]
    assert scores["errors"][scores["kept"]]["run"] == min(own["run"] for own in errors if own)
    terms = f"{len(mf.load(name).coefficients)} {scores['kept'].partition('_')[0]}"
    row = " | ".join([f"`{name}`", terms, str(scores["runs"]), *cells])
    assert f"| {row} |" in (MODELS / "README.md").read_text("utf-8")


def test_first_answers_are_those_measured_in_the_bundled_study():
    # The model's own probabilities, from the table in docs/studies.md.
    u, measured = np.array([0.25, 0.5, 0.75, 1]), [0.0, 0.38, 0.72, 0.99]
    kernel, traits = mf.load("flan-t5-base"), {"context": "supporting"}
    found = [
        for_question(kernel, name).initial.probabilities(np.zeros((4, 3)), u, traits)[:, 0, 0]
        for name in kernel.effects["questions"]
    ]
    np.testing.assert_allclose(np.mean(found, axis=0), measured, atol=0.01)


@pytest.mark.parametrize("name", KERNELS)
def test_a_public_logs_kernel_has_its_credit_and_its_score(name):
    about = mf.load(name).provenance
    runs, error, naive = about["held_out"].values()
    row = rf"`{name}` \|.*\| {about['source']} \| {runs} \| {error:.3f} \| {naive:.3f} \|"
    assert re.search(row, (MODELS / "README.md").read_text("utf-8"))


def test_gpt_4o_mini_under_attack_ends_near_its_log():
    """The log's honest agents were right in 0.70 and 0.53 of cases, on sparser graphs too."""
    kernel, rng = mf.load("gpt-4o-mini"), np.random.default_rng(0)
    graphs = [nx.gnp_random_graph(8, p, rng, directed=True) for p in np.linspace(0.2, 1, 20)]
    for attackers, logged in ((1, 0.704), (4, 0.529)):
        held = dict.fromkeys(range(attackers), "H")
        made = mf.forecast(kernel, graphs, [3], stubborn=held, among={"stubborn": False})
        assert made.shares[0, 0] == pytest.approx(logged, abs=0.05)
