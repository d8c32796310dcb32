import base64
import html
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import jinja2
import networkx as nx
import pandas as pd
import pytest

from meanfield import InputError, Notice
from meanfield.plots.network import MOST_AGENTS, around_hub
from meanfield.plots.pages import fill
from meanfield.report import networks
from meanfield.report.build import write_report
from tests.inference.agents import transitions
from tests.report.logs import collected, followers, reported

HOSTILE = '<script>alert("$\\x{")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.attributes = path.read_text(encoding="utf-8"), [], []
        self.text = " ".join(html.unescape(re.sub("<[^>]*>", " ", self.source)).split())
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    @property
    def images(self):
        sources = [value for name, value in self.attributes if name == "src"]
        return [base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources]


def report_on(table, folder, edges):
    table.to_csv(folder / "log.csv", index=False)
    options = ["--edges", edges] if edges else []
    summary = reported(folder / "log.csv", "--out", folder / "report.html", *options)
    return summary, Page(folder / "report.html")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    table = followers(push=1, states=(HOSTILE, "_{{ 7 + 7 }}"))
    table["run"] = HOSTILE + table["run"].astype(str)
    return report_on(table, tmp_path_factory.mktemp("hostile"), edges="complete")


@pytest.fixture
def unassessed(monkeypatch):
    """Assessing a run folder compiles several simulators."""
    monkeypatch.setattr(networks, "_assess", lambda found, progress: ({}, {}))


def test_every_part_is_made_and_the_findings_lead(hostile):
    summary, page = hostile
    assert list(summary["missing"]) == ["backtest"]
    assert list(summary["findings"]) == [
        *("vote", "stopping", "saboteurs", "conformity"),
        "outcome",
        "forecast",
        "how agents respond",
        "equilibria",
    ]
    places = [page.text.index(finding) for finding in summary["findings"].values()]
    assert places == sorted(places)
    assert places[-1] < page.text.index("What happened")
    assert "needs the right answers" in summary["findings"]["vote"]
    assert not re.search("90%|Backtest|The network ", page.text)
    assert "measured from -1 to 1; anything beyond that is extrapolation" in page.text
    assert len(page.images) == 1 + 2 + 1


@pytest.mark.filterwarnings("ignore::meanfield.Notice")
def test_progress_is_complete_only_once_the_page_is_drawn(tmp_path, monkeypatch):
    parts, at_drawing = [], []
    monkeypatch.setattr(networks, "_render", lambda *_: at_drawing.extend(parts) or "")
    followers().to_csv(log := tmp_path / "log.csv", index=False)
    out = tmp_path / "page.html"
    write_report(log, out, edges="complete", progress=lambda done, of: parts.append(done / of))
    assert parts == sorted(parts)
    assert 0.5 < at_drawing[-1] < parts[-1] == 1


def test_users_text_stays_text(hostile):
    _, page = hostile
    assert "script" not in page.tags
    assert HOSTILE in page.text
    assert "_{{ 7 + 7 }}" in page.text
    assert not any(b"script" in image for image in page.images)


def test_nothing_is_fetched(hostile):
    _, page = hostile
    links = [value for name, value in page.attributes if name in ("src", "href")]
    for image in page.images:
        for element in ElementTree.fromstring(image).iter():
            links += [value for name, value in element.items() if name.endswith("href")]
    assert links
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not re.search(r"https?:|url\(|@import", page.source)


@pytest.mark.parametrize(
    ("table", "edges", "part", "reason", "images"),
    [
        (followers(1, share=0), "complete", "forecast", "only one run", 2),
        (transitions(300), None, "network", "does not follow named agents", 0),
        (followers(2).assign(answer="yes"), "complete", "kernel", "no choice to fit", 2),
        (followers(2).query("round == 0"), "complete", "forecast", "beyond its first answers", 0),
        (pd.DataFrame({"to": list("aab")}), None, "equilibria", "no control u", 0),
    ],
)
def test_a_part_that_cannot_be_made_is_left_out_and_the_summary_says_why(
    tmp_path, table, edges, part, reason, images
):
    summary, page = report_on(table, tmp_path, edges=edges)
    assert reason in summary["missing"][part]
    assert "flips and settles" not in page.text
    assert summary["scores"] is None
    assert len(page.images) == images


def test_an_unfinished_folder_is_reported_as_such(tmp_path, unassessed):
    folder = collected(tmp_path / "run", u=[1], seeds=[0])
    max(folder.glob("transitions/*")).unlink()
    reported(folder)
    text = Page(folder / "report.html").text
    assert "is unfinished: it holds 24 of 32 decisions" in text
    assert "Model scripted, revision 1 Seeds 0" in text


def test_grades_are_put_in_words_and_other_states_keep_their_names(tmp_path):
    summary, page = report_on(followers(1, share=0, states=[*"THD"]), tmp_path, "complete")
    assert summary["findings"]["outcome"].startswith("The share of right answers was")
    assert "follow the share of right answers" in page.text
    assert not re.search(r"(?<!=)\b[THD]\b", page.text)
    summary, _ = report_on(followers(1, share=0, states=[*"DEF"]), tmp_path, "complete")
    assert summary["findings"]["outcome"].startswith("The share of “D” was")


def test_a_protocol_with_no_page_of_its_own_gets_the_networks(tmp_path, monkeypatch, unassessed):
    folder = collected(tmp_path / "run", u=[1], seeds=[0])
    monkeypatch.setattr("meanfield.report.build.protocol_at", lambda source: "auction")
    assert "outcome" in reported(folder)["findings"]


def test_a_large_network_is_drawn_from_its_hub_outwards():
    graph = nx.disjoint_union(nx.path_graph(500, nx.DiGraph), nx.DiGraph(nx.star_graph(20)))
    drawn = around_hub(graph)
    assert len(drawn) == MOST_AGENTS
    assert drawn.out_degree(500) == 20


def test_a_grid_over_clocks_is_reported_on_its_first(tmp_path):
    folder = collected(tmp_path / "run", grid={"clock": ["node", "rounds"]}, u=[1])
    with pytest.warns(Notice, match='its runs on "node" alone'):
        log, other = networks._read(folder).values()
    assert other.clock == "rounds"
    assert (log.clock, len(log.runs), set(log.transitions["clock"])) == ("node", 2, {"node"})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b\0\u202eb\ud83d", r"a\x1b\x00\u202eb\ud83d"),
        ("אב גד, 2 a אב", "אב גד\u200e, 2 a אב\u200e"),
        ("x" * 10_000 + " won", f"{'x' * 59}…{'x' * 60} won"),
        ("日" * 500, "日" * 500),
        ("ab " * 10_000, f"{'ab ' * 333}… {'ab ' * 333}"),
    ],
    ids=["controls", "right to left", "a word", "no spaces", "many words"],
)
def test_text_neither_swamps_nor_reorders_the_page(tmp_path, monkeypatch, text, shown):
    loader = jinja2.DictLoader({"page": "{{ text }}"})
    monkeypatch.setattr(jinja2, "PackageLoader", lambda *place: loader)
    assert fill("page", tmp_path, text=text) == shown


def test_a_damaged_manifest_is_named(tmp_path):
    file = collected(tmp_path / "run", u=[1], seeds=[0]) / "manifest.json"
    sound = json.loads(file.read_text())
    damage = [{"seeds": 7}, {"versions": [7]}, {"probed": {}}]
    damage += [{"study": {key: 7}} for key in ("grid", "arms", "u")]
    for change in damage:
        file.write_text(json.dumps(sound | change))
        with pytest.raises(InputError, match=r"manifest\.json is damaged"):
            write_report(file.parent, tmp_path / "report.html")
