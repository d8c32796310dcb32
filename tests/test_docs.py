import re
from pathlib import Path

import pytest

from docs.make_reference import pages

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    page for x in ("*.md", "docs/**/*.md", "models/*.md", "notebooks/*.md") for page in ROOT.glob(x)
)


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    return blocks, names


@pytest.mark.filterwarnings("ignore::meanfield.Notice")
def test_the_readmes_examples_run(capsys):
    examples, _ = run_examples("README.md")
    assert max(len(example.splitlines()) for example in examples) <= 10
    probed, equations, rest = capsys.readouterr().out.partition("Trajectory")
    assert "Chance of a majority" in probed
    printed = equations + rest
    solved, simulated, at_rest = map(float, re.findall(r"\(.*?T (0\.\d+)", printed)[:3])
    assert solved == pytest.approx(simulated, abs=0.01) == at_rest
    assert "Hysteresis" in printed


@pytest.mark.slow
def test_the_equilibria_examples_run():
    _, names = run_examples("docs/equilibria.md")
    assert [point.stable for point in names["found"]] == [True, False, True]
    assert names["check"].proved
    assert [times.down for times in names["tipped"].flip_times] == [26, 38]


def test_the_reference_is_up_to_date():
    stale = [page.name for page, text in pages().items() if page.read_text("utf-8") != text]
    assert not stale, "Run: make reference"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []
