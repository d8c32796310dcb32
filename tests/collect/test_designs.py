"""Arms, fixed placements, a changing u and stubborn agents."""

import re
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import meanfield as mf
from collect import ScriptedEngine, estimate, run_study
from collect.probing.readers import require_probeable
from collect.protocols.network.grid import Grid
from collect.protocols.network.summary import printout
from meanfield import InputError, Notice
from meanfield.data.clocks import CLOCKS
from meanfield.forecasting.methods import paper_table
from meanfield.forecasting.past import cases
from tests.collect.scripts import PROMPT, engine, small_study, talker

MODELS = [{"model": "a", "share": 0.75}, {"model": "b"}]


def from_file(tmp_path, nodes, attributes, **changes):
    graph = nx.cycle_graph(10, nx.DiGraph)
    nx.set_node_attributes(graph, nodes)
    nx.write_graphml(graph, path := tmp_path / "ring.graphml")
    table = {"family": "file", "path": str(path), "attributes": attributes}
    return small_study(graph=table, **{"u": [1]} | changes)


def test_arms_replace_keys_and_are_crossed_with_the_grid(tmp_path):
    arms = [
        {"name": "as it is"},
        {"name": "chain", "graph": {"family": "chain"}, "u": [0.25], "model": "other"},
        {"name": "few", "graph.agents": 4, "contexts": {"misleading": 1.0}},
    ]
    study = small_study(arms=arms, grid={"rounds": [1, 2]}, seeds=[0], u=[1])
    run = run_study(study, tmp_path / "out", engine=engine())
    rows = run.transitions.groupby(["arm", "rounds"]).agg(
        size=("to", "size"), u=("u", "max"), model=("model", "max"), kinds=("context", "nunique")
    )
    assert rows.loc["as it is"].to_numpy().tolist() == [[n, 1, "scripted", 3] for n in (16, 24)]
    assert rows.loc["chain"].to_numpy().tolist() == [[n, 0.25, "other", 3] for n in (16, 24)]
    assert rows.loc["few"].to_numpy().tolist() == [[n, 1, "scripted", 1] for n in (8, 12)]
    chain = run.agents.query("arm == 'chain'")["run"].iloc[0]
    assert (run.edges["run"] == chain).sum() == 7
    assert run.manifest["traits"] == ["context", "model"]
    assert printout(run.path).data["final_shares"].index.names == ["arm", "rounds", "u"]


def test_arms_that_ask_differently_are_a_trait():
    arms = [{"name": "list"}, {"name": "counts", "prompt": {"neighbours": "tally"}}]
    assert Grid(small_study(arms=arms)).traits == ["context", "arm"]


def test_an_arm_can_limit_a_file_of_questions_and_a_change_to_the_file_is_seen(tmp_path):
    file = tmp_path / "questions.csv"
    file.write_text("question,truth,falsehood\nWhat?,salt,wool\nWhich?,wool,salt\n")
    arms = [{"name": "all", "questions": {"limit": 2}}]
    keys = {"questions": {"path": str(file), "limit": 1}, "contexts": None, "u": None, "rounds": 1}
    run = run_study(small_study(arms=arms, **keys), tmp_path / "out", engine=engine())
    assert set(run.transitions["question"]) == {"q1", "q2"}
    run_study(small_study(arms=arms, **keys), tmp_path / "out", engine=engine())
    file.write_text(file.read_text().replace("Which", "Whose"))
    with pytest.raises(InputError, match='differs in "arms"'):
        run_study(small_study(arms=arms, **keys), tmp_path / "out", engine=engine())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"arms": [{"u": [1]}]}, 'arm 1 needs a "name"'),
        ({"arms": [{"name": "a"}, {"name": "a"}]}, 'the arm "a" is given twice'),
        ({"arms": [{"name": "a", "control": "rationale"}]}, '"control" cannot be in the arm'),
        ({"arms": [{"name": "a", "round": 2}]}, 'in the arm "a": the key "round" is unknown'),
        ({"arms": [{"name": "a", "rounds": 2}], "grid": {"rounds": [1]}}, "in the grid and in"),
        ({"u": [[1, 0.5]]}, "has 2 values, and there are 3 rounds"),
        ({"u": [[1, 0.5, 2]]}, "2 will not do"),
        ({"stubborn": {"X": 0.1}}, 'names the state "X"'),
        ({"stubborn": {"T": 0.6, "H": 0.6}}, "sum to 1.2"),
        ({"at_random": {"agents": 2}}, "say what they are given"),
        ({"at_random": {"agents": 5, "context": "supporting"}}, "only 4 lack"),
        ({"at_random": {"agents": 1, "context": "incomplete"}}, 'context "incomplete", which'),
        ({"at_random": {"agents": 1, "model": "big"}}, 'model "big", which the study lacks'),
        ({"prompt": {"framing": "lexical"}}, 'has no framing "lexical"'),
        ({"contexts": {"incomplete": 1.0}}, "has no incomplete passage"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_design_that_cannot_be_run_is_refused(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Grid(small_study(**changes))


def test_a_files_attributes_are_used_when_asked_for_and_blanks_are_dealt(tmp_path):
    nodes = {0: {"context": "misleading", "model": "b"}, 1: {"context": "misleading", "model": "b"}}
    nodes |= {2: {"context": " ", "stubborn": "T"}}
    keys = {"model": None, "models": MODELS, "seeds": [0, 1, 2]}
    asked = Grid(from_file(tmp_path, nodes, ["context", "model", "stubborn"], **keys)).agents()
    for _, own in asked.groupby("run"):
        assert own[["context", "model"]][:2].to_numpy().tolist() == [["misleading", "b"]] * 2
        assert Counter(own["context"][2:]) == {"supporting": 4, "misleading": 2, "irrelevant": 2}
        assert Counter(own["model"][2:]) == {"a": 6, "b": 2}
        assert own.dropna()[["agent", "stubborn"]].to_numpy().tolist() == [["2", "T"]]
    ignored, bare = (Grid(from_file(tmp_path, given, [], **keys)).agents() for given in (nodes, {}))
    pd.testing.assert_frame_equal(ignored, bare)
    with pytest.raises(InputError, match='has the attribute "model"'):
        Grid(from_file(tmp_path, {}, ["model"]))


def test_at_random_adds_exactly_so_many_and_others_for_each_seed(tmp_path):
    nodes = {i: {"context": "supporting" if i < 3 else "irrelevant"} for i in range(10)}
    extra = {"context": "supporting", "agents": 2}
    agents = Grid(
        from_file(tmp_path, nodes, ["context"], at_random=extra, seeds=[*range(6)])
    ).agents()
    given = agents.query("context == 'supporting'").groupby("run")["agent"].agg(frozenset)
    assert all(len(own) == 5 and own > {"0", "1", "2"} for own in given)
    assert given.nunique() > 3


@pytest.mark.parametrize("clock", CLOCKS)
def test_each_decision_has_the_u_of_its_round_and_hears_the_latest_states(tmp_path, clock):
    by_round = [0.25, 1, 0.5]
    study = small_study(u=[by_round], clock=clock, stubborn={"H": 0.25}, seeds=[0])
    run = run_study(study, tmp_path / "out", engine=engine())
    held = {}
    for _, rows in run.transitions.assign(prompt=run.messages["prompt"]).groupby("step"):
        for row in rows.sort_values("agent").to_dict("records"):
            u = by_round[max(int(np.ceil(row["time"])) - 1, 0)]
            assert row["u"] == u
            heard = Counter(held[other] for other in row["heard"])
            assert [row[f"n_{state}"] for state in "THD"] == [heard[state] for state in "THD"]
            if row["context"] == "supporting" and row["role"] == "peer":
                words = ["The", "barge", "carries", "salt."][: int(4 * u)]
                assert f"Fact: {' '.join(words)}\n" in row["prompt"]
            if clock == "turns":
                held[row["agent"]] = row["to"]
        held |= dict(zip(rows["agent"], rows["to"], strict=True))
    assert printout(run.path).data["final_shares"].index.tolist() == ["0.25 → 1 → 0.5"]


def test_a_rounds_u_is_the_length_of_the_rationales_heard_in_it(tmp_path):
    study = small_study(control="rationale", u=[[2, 0, 3]], seeds=[0], stubborn={"T": 0.125})
    run = run_study(study, tmp_path / "out", engine=ScriptedEngine(talker))
    for step, prompts in run.messages.dropna(subset="prompt").groupby("step")["prompt"]:
        reasons = re.findall('Reason: "(.*)"', "\n".join(prompts))
        assert {len(reason.split()) for reason in reasons} == [set(), {2}, set(), {3}][step]


def test_deliberation_follows_u_and_every_token_read_is_logged(tmp_path):
    model = ScriptedEngine(talker)
    study = small_study(control="deliberation", u=[[0, 2, 1]], seeds=[0], clock="node")
    rows = run_study(study, tmp_path / "out", engine=model).transitions
    assert sum(sample.prompt.endswith(PROMPT.critique) for sample in model.sampled) == 8
    assert len(model.sampled) == 8 * (0 + 3 + 1)
    assert (rows["thought_tokens"] > 0).tolist() == (rows["u"] > 0).tolist()
    assert rows["reread_tokens"].sum() == sum(len(s.prompt.split()) for s in model.sampled)


@pytest.mark.parametrize("clock", ["rounds", "node"])
def test_such_a_run_resumes_and_its_dry_run_counts_what_is_left(tmp_path, clock):
    keys = {"control": "rationale", "u": [[2, 0, 3]], "stubborn": {"H": 0.5}, "seeds": [0]}
    study = small_study(arms=[{"name": "one", "clock": clock}], **keys)
    whole = run_study(study, tmp_path / "out", engine=ScriptedEngine(talker))
    first = whole.columns("transitions", ["role"])["role"].to_pylist()
    kept = sum(len(part) for part in list(whole.each_part(["role"]))[:2])
    for file in whole.path.glob("*/part-*.parquet"):
        if file.stem > "part-000001":
            file.unlink()
    left = estimate(study, whole.path, engine=ScriptedEngine(talker))
    assert left["decisions"].item() == first[kept:].count("peer")
    resumed = run_study(study, tmp_path / "out", engine=ScriptedEngine(talker))
    pd.testing.assert_frame_equal(resumed.transitions, whole.transitions)
    assert resumed.manifest["clock"] == clock


def test_a_grid_of_stubborn_shares_leaves_each_agents_state():
    agents = Grid(small_study(grid={"stubborn": [{}, {"H": 0.5}]})).agents()
    held = agents["stubborn"].isin(["H"]).groupby(agents["stubborn_settings"], observed=True).mean()
    assert sorted(held) == [0, 0.5]


def test_a_network_of_stubborn_agents_asks_nothing(tmp_path):
    model = engine()
    rows = run_study(small_study(stubborn={"D": 1.0}), tmp_path / "out", engine=model).transitions
    assert (len(rows), set(rows["to"]), model.scored) == (4 * 8 * 4, {"D"}, [])


def test_stubborn_agents_are_counted_and_not_learnt_from(tmp_path):
    def sure(prompt):
        return {"salt": 1, "wool": 1e-9, "unanswerable": 1e-9}

    study = small_study(stubborn={"H": 0.25, "D": 0.125}, u=[1], seeds=[0])
    run = run_study(study, tmp_path / "out", engine=ScriptedEngine(sure))
    log = mf.read_log(run.path)
    np.testing.assert_allclose(log.shares(), [[5 / 8, 2 / 8, 1 / 8]] * 4)
    assert (len(log.transitions), len(log.first_answers)) == (15, 5)
    assert set(log.to_frame()["to"]) == {"T"}
    assert log.transitions["n_H"].sum() > 0
    held = dict(log.graph(log.runs[0]).nodes(data="stubborn"))
    assert held == run.agents.set_index("agent")["stubborn"].fillna("").to_dict()

    (case,) = cases(log, 5)
    np.testing.assert_allclose(paper_table(case, 0).shares, case.observed, atol=1e-3)
    with pytest.raises(InputError, match="has stubborn agents"):
        mf.fit_curves(log, ["stay"])

    table = run.transitions.drop(columns="heard")
    with pytest.warns(Notice, match="not learnt from"):
        assert len(mf.read_log(table, states=["T", "H", "D"]).transitions) == 15
    table.loc[table["role"] == "stubborn", "to"] = "T"
    assert len(mf.read_log(table, states=["T", "H", "D"]).transitions) == 24


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"u": [[1, 0.5, 1]]}, "no rounds for u"), ({"stubborn": {"H": 0.5}}, "never ask")],
    ids=["schedule", "stubborn"],
)
def test_a_probe_refuses_what_only_a_run_can_do(changes, message):
    with pytest.raises(InputError, match=message):
        require_probeable(Grid(small_study(**changes)))
