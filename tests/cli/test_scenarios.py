import json
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import meanfield as mf
from collect import run_study
from meanfield.cli.main import main
from tests import reference
from tests.collect.scripts import engine, small_study

GRAPH = reference.directed(9, 0.1)
POPULATION = mf.Population.from_graph(GRAPH, ["context"])
KERNEL = reference.kernel(2, share=8)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    KERNEL.save("k.json")
    nx.write_graphml(GRAPH, "g.graphml")

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        return stopped.value.code, *capsys.readouterr()

    return run


def test_sweep_gives_the_equilibria_and_tipping_points(command):
    line = "sweep k.json g.graphml --closure mean-field --u -4:4"
    code, out, _ = command(f"{line}:5 --json --out t.csv --plot b.png")
    content = json.loads(out)
    table = pd.DataFrame(content["equilibria"])
    expected = reference.system(KERNEL, POPULATION, 0).equilibria()
    assert (code, len(expected), len(content["tipping_points"])) == (0, 3, 2)
    np.testing.assert_allclose(reference.thetas(table[table["u"] == 0]), expected, atol=1e-6)
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), table, check_dtype=False)
    assert Path("b.png").read_bytes().startswith(b"\x89PNG")
    assert content["hysteresis"] in command(line)[1]
    assert [flip["flip"] for flip in content["flips"]] == ["up", "down"]


def test_a_sweep_says_which_equations_it_shows_and_when_u_changes_nothing(command):
    line = "g.graphml --closure mean-field --u 0:1:3"
    mf.Logit(KERNEL.states, KERNEL.coefficients, ranges={"degree": [1, 9]}).save("no_u.json")
    assert "u changes nothing" in command(f"sweep no_u.json {line}")[2]
    assert "u changes nothing" not in command(f"sweep k.json {line} --plot b.svg")[2]
    assert "by mean-field equations" in Path("b.svg").read_text()


@pytest.mark.slow
def test_sweep_gives_the_minority_that_tips_groups_of_several_sizes(command):
    mf.Logit(["T", "H"], {"to=T": 0.5, "stay": 1.0, "share": 2.5}, clock="rounds").save("m.json")
    line = "sweep m.json 24 200 --over stubborn=H=0:0.5 --until 50 --closure mean-field"
    flips = pd.DataFrame(json.loads(command(f"{line} --json")[1])["flips"]).query("flip == 'down'")
    assert flips[["agents", "estimate", "time"]].to_numpy().tolist() == [
        [24, 0.25, 26],
        [200, 0.265, 38],
    ]
    assert "by round 38" in command(f"{line} --flips --plot sizes.svg")[1]
    assert "several graphs take one grid" in command(f"{line} --u 0:1")[2]


@pytest.mark.slow
def test_sweep_over_two_parameters_with_traits_from_a_table(command):
    nx.to_pandas_edgelist(GRAPH).to_csv("edges.csv", index=False)
    pd.DataFrame(GRAPH.nodes(data="context"), columns=["node", "context"]).to_csv(
        "n.csv", index=False
    )
    _, out, _ = command("sweep k.json edges.csv --nodes n.csv --u 0,1 --over share=1,8 --json")
    assert "probability_unique" not in out
    table = pd.DataFrame(json.loads(out)["equilibria"]).query("u == 0")
    assert table.groupby("share").size().to_dict() == {1: 1, 8: 3}


@pytest.mark.parametrize(("name", "value"), [("Context", "supporting"), ("context", "Supporting")])
def test_a_trait_that_is_spelt_unlike_the_kernels_is_refused(command, name, value):
    pd.DataFrame({"node": range(3), name: value}).to_csv("n.csv", index=False)
    code, _, err = command("sweep flan-t5-base 3 --nodes n.csv")
    assert code == 2
    assert re.search('have "(Context|Supporting)" where "(context|supporting)" is expected', err)


def _path_of_three():
    """Its edges, each listed once, and a log of its agents."""
    Path("e.csv").write_text("source,target,weight\n0,1,1\n1,2,5\n")
    rng = np.random.default_rng(0)
    rows = [(r, t, i, rng.choice(["T", "H"])) for r in range(9) for t in range(4) for i in range(3)]
    pd.DataFrame(rows, columns=["run", "round", "agent", "answer"]).to_csv("a.csv", index=False)


@pytest.mark.parametrize(
    "line",
    [
        *(f"{verb} a.csv --edges e.csv" for verb in ("fit", "posterior", "backtest", "report")),
        "forecast a.csv 3 --edges e.csv",
        "forecast k.json e.csv",
        "sweep k.json e.csv",
        "plan least-u k.json e.csv --target 0.5",
        "plan schedule k.json e.csv --target 0.5",
        "plan place k.json e.csv --trait context=supporting -k 1",
        "plan wire k.json e.csv",
        "plan size k.json e.csv",
        "plan tolerance k.json e.csv --trait stubborn=H",
    ],
)
def test_each_command_refuses_ambiguous_edges_and_takes_the_options_that_it_names(command, line):
    _path_of_three()
    code, _, err = command(line)
    assert code == 2
    assert "--weights ignore" in err
    assert re.search("--undirected.*--directed", command(f"{line} --weights ignore")[2])
    assert "both directed and undirected" in command(f"{line} --directed --undirected")[2]


@pytest.mark.parametrize(("flag", "kind"), [("--directed", nx.DiGraph), ("--undirected", nx.Graph)])
def test_fit_reads_edges_as_it_is_told(command, flag, kind):
    _path_of_three()
    out = command(f"fit a.csv --edges e.csv {flag} --weights ignore --effects none --json")[1]
    meant = mf.fit(mf.read_log("a.csv", edges=nx.path_graph(3, kind)), effects=None)
    assert json.loads(out)["loglik"] == pytest.approx(meant.loglik)


def test_undirected_is_for_whichever_of_a_forecasts_networks_states_no_direction(command):
    _path_of_three()
    nx.write_graphml(nx.path_graph(3, nx.DiGraph), "one-way.graphml")
    nx.write_graphml(nx.path_graph(3), "two-way.graphml")
    line = "forecast a.csv one-way.graphml --times 2 --replicas 50 --json --edges"
    _, out, err = command(f"{line} e.csv --undirected --weights ignore")
    assert "one-way.graphml states which way its edges run" in err
    assert json.loads(out) == json.loads(command(f"{line} two-way.graphml")[1])


@pytest.mark.slow
def test_sweep_of_saved_draws_gives_intervals_and_says_whose_they_are(command):
    shares = {**KERNEL.coefficients, "share": np.array([1.0, 8.0])}
    mf.Logit(KERNEL.states, shares, provenance={"question": None}).save("d.json")
    _, out, err = command("sweep d.json g.graphml --u -4:4:3 --closure mean-field --json")
    content = json.loads(out)
    assert "draws of the median question" in err
    assert content["probability_unique"][1] == {"u": 0, "probability_unique": 0.5}
    folds = pd.DataFrame(content["tipping_intervals"])
    np.testing.assert_allclose(folds["median"], content["tipping_points"][1])
    out = command("sweep d.json g.graphml --u -4:4:3 --closure mean-field")[1]
    assert "tipping point with probability 0.5" in out
    assert "probability_unique" in out
    for verb in ("sweep", "forecast"):
        code, _, err = command(f"{verb} d.json g.graphml --question a")
        assert (code, "meanfield posterior --question" in err) == (2, True)
    assert "changes nothing" in command("sweep k.json g.graphml --question a --until 2")[2]


def test_forecast_runs_each_question_and_then_averages(command):
    shifts = {name: {"coefficients": {"to=T": shift}} for name, shift in (("a", -2), ("b", 3))}
    notes = {"effects": {"kind": "shifts", "questions": shifts}, "ranges": {"u": [0, 1]}}
    mf.Logit(KERNEL.states, KERNEL.coefficients, clock="rounds", **notes).save("q.json")
    code, out, err = command(
        "forecast q.json g.graphml --u 2 --times 4 --start T=.3,H=.7 --json --plot f.svg "
        "--closure mean-field"
    )
    table = pd.DataFrame(json.loads(out)["forecast"])
    each = [KERNEL.replace({"to=T": -0.4 + shift}) for shift in (-2, 3)]
    paths = [reference.system(k, POPULATION, 2, "rounds").solve([0.3, 0.7], range(5)) for k in each]
    assert code == 0
    assert "extrapolation" in err
    np.testing.assert_allclose(table[["equations_T", "equations_H"]], np.mean(paths, 0), atol=1e-6)
    np.testing.assert_allclose(table["share_T"], table["equations_T"], atol=0.08)
    assert table["simulated_T"].equals(table["share_T"])
    assert table["low_T"].iloc[-1] < 0.3 < 0.9 < table["high_T"].iloc[-1]
    assert "<svg" in Path("f.svg").read_text()


@pytest.mark.slow
def test_the_network_may_come_from_a_run_folder(command):
    run_study(small_study(), "demo", engine=engine())
    log = mf.read_log("demo")
    kernel = mf.Logit(
        log.states, {"share": 2, "to=T*context=supporting": 1, "to=T*u": 1}, ranges={"u": [0, 1]}
    )
    kernel.save("three.json")
    with pytest.raises(SystemExit):
        main(
            [
                "forecast",
                "three.json",
                "demo",
                "--run",
                log.runs[-1],
                "--start",
                "D",
                "--closure=mean-field",
                "--replicas",
                "0",
                "--out",
                "t.csv",
            ]
        )
    population = mf.Population.from_graph(log.graph(log.runs[-1]), ["context"])
    exact = reference.system(kernel, population, 0.5).solve([0, 0, 1], range(11))
    np.testing.assert_allclose(pd.read_csv("t.csv").iloc[:, 1:], exact, atol=1e-6)
    code, _, err = command("sweep three.json demo")
    assert (code, "Choose another with --run" in err) == (0, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep missing.json g.graphml", "missing.json: no such file"),
        ("sweep k.json missing.graphml", "missing.graphml"),
        ("sweep g.graphml k.json", "not valid JSON"),
        ("sweep k.json g.graphml --u 0:x", '--u is "0:x"'),
        ("sweep k.json g.graphml --over shar=0:1", 'Did you mean "share"'),
        ("sweep k.json g.graphml --over 0:1", "--over needs a term"),
        ("sweep k.json g.graphml --out k.json", "k.json exists"),
        ("sweep k.json g.graphml --clock edge", "depends on their start"),
        ("forecast k.json g.graphml", "as in --start T=1"),
        ("forecast k.json g.graphml --start T=0.5,H=0.4", "sum to 0.9"),
        ("forecast k.json g.graphml --start T=0.5,X=0.5", 'state "X" is unknown'),
        ("forecast k.json g.graphml --start T=0.5,T=0.5", "each state's share once"),
        ("forecast k.json g.graphml --start T --closure pairs", 'Did you mean "pair"'),
        ("forecast k.json g.graphml --start T --times -3", "--times is -3"),
        ("forecast k.json g.graphml --start T --plot f.doc", ".png, .svg or .pdf"),
    ],
)
def test_a_fault_gives_one_message_and_exit_2(command, line, message):
    code, out, err = command(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
