import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    return blocks, names


def test_the_readmes_example_runs(capsys):
    (example,), _ = run_examples("README.md")
    assert len(example.splitlines()) <= 10
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("Trajectory(", "Simulation(", "unstable", "Hysteresis"))


def test_the_forecasting_examples_run():
    _, names = run_examples("docs/forecasting.md")
    assert names["runs"].shares.shape == (200, *names["path"].shares.shape)


def test_the_kernels_examples_run():
    _, names = run_examples("docs/kernels.md")
    assert names["test"].rejected


def test_the_equilibria_examples_run():
    _, names = run_examples("docs/equilibria.md")
    assert [point.stable for point in names["found"]] == [True, False, True]
    assert names["check"].proved


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target
        assert linked.exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower()
