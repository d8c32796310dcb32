"""Groups on scripted engines: who hears whom, what is scored, and what is paid."""

import json
import shutil
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import meanfield as mf
from collect import Reply, ScriptedEngine, StoppedError, estimate, run_groups, trying
from meanfield import InputError, Notice, group_scores
from meanfield.cli.main import main
from meanfield.data.logs.panel import panel_of
from tests.collect import groups as scripts
from tests.collect.groups import always, cargo, chatty, coding, follower, group_study, only, pair
from tests.collect.scripts import answer_with

CHAIN = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
LED = {"models": ["strong", "weak", "weak"], "adjacency": CHAIN}


class Unreachable(ScriptedEngine):
    """Its calls about the first item fail."""

    def _generate(self, sample):
        return (
            Reply("", 0, 0, "failed") if "cargo 0" in sample.prompt else super()._generate(sample)
        )


def calls(given):
    return sum(len(engine.sampled) for engine in given.values())


def replies(run):
    return run.transitions.assign(**run.messages[["prompt", "reply"]])


def graph(models, edges=()):
    made = nx.DiGraph()
    made.add_nodes_from((seat, {"model": model}) for seat, model in enumerate(models))
    made.add_edges_from(edges)
    return made


def test_each_agent_reads_exactly_its_speakers_last_replies_in_every_topology(tmp_path):
    listed = [{"name": "one-way", "rounds": 3} | LED]
    study = group_study(tmp_path, 1, grid={"agents": [5], "rounds": [3]}, groups=listed)
    given = pair()
    rows = replies(run_groups(study, tmp_path / "run", engine=given))
    designs = group_scores(tmp_path / "run").set_index("group")
    assert designs["topology"].nunique() == 6
    earlier = rows.set_index(["group", "step", "agent"]).to_dict("index")
    for row in rows.itertuples():
        design, seat = designs.loc[row.group], int(row.agent)
        assert row.model == json.loads(design["models"])[seat]
        if row.step == 0:
            assert row.prompt == study.exams()[0].items[0].prompt
            continue
        speakers = np.flatnonzero(np.array(json.loads(design["adjacency"]))[:, seat])
        assert sorted(map(int, row.heard)) == speakers.tolist()
        read = [earlier[row.group, row.step - 1, agent] for agent in (row.agent, *row.heard)]
        assert scripts.quoted(row.prompt) == [one["reply"] for one in read]
        assert row.n_T == sum(one["reply"].endswith("B") for one in read[1:])
        assert row.n_T + row.n_H == len(speakers)
    assert any(list(heard) != sorted(heard) for heard in rows["heard"])
    assert (rows.groupby("group")["step"].max() + 1).to_dict() == designs["rounds"].to_dict()
    seeds = [sample.seed for engine in given.values() for sample in engine.sampled]
    assert len(set(seeds)) == len(rows)
    assert len(given["weak"].sampled) == (rows["model"] == "weak").sum()


def test_the_truth_moves_one_link_a_round(tmp_path):
    study = only(tmp_path, *(LED | {"rounds": rounds} for rounds in (1, 2, 3)))
    given = {"strong": always("Answer: B"), "weak": follower()}
    rows = run_groups(study, tmp_path / "run", engine=given).transitions
    assert "".join(rows.query("group == 'g2'")["to"][:9]) == "THH" + "TTH" + "TTT"
    assert group_scores(tmp_path / "run")["cargo"].tolist() == [0, 1, 1]
    assert panel_of(mf.read_log(tmp_path / "run")).options[:2] == ("T", "H")


def test_a_score_is_the_majoritys_and_the_folder_gives_a_kernel_by_task(tmp_path):
    study = group_study(tmp_path, tasks=[cargo(tmp_path, 4), cargo(tmp_path, 3, "hold")])
    rows = replies(run_groups(study, tmp_path / "run", engine=pair()))
    ends, ties = rows[rows["chosen"].notna()], []
    for _, own in ends.groupby("run"):
        votes = Counter(reply[-1] for reply in own["reply"])
        (chosen,) = own["reply"][own["chosen"].astype(bool)]
        assert votes[chosen[-1]] == max(votes.values())
        assert set(own["group_score"]) == {chosen[-1] == "B"}
        ties += [chosen[-1]] * (len(votes) == 3)
    assert len(set(ties)) > 1
    right = ends.query("chosen == True").assign(right=lambda t: t["reply"].str.endswith("B"))
    expected = right.pivot_table("right", "group", "task")
    table = group_scores(tmp_path / "run").set_index("group")
    np.testing.assert_allclose(table.loc[expected.index, ["cargo", "hold"]], expected)
    assert table.loc["weak", ["models", "agents", "rounds"]].tolist() == ['["weak"]', 1, 1]
    assert (table["adjacency"].isna() == (table["agents"] == 1)).all()

    log = mf.read_log(tmp_path / "run")
    assert (log.states, log.traits) == (("T", "H"), ["task", "group", "model"])
    terms = ["to=T", "stay", "share", "to=T*model=strong", "to=T*task=hold"]
    fitted = mf.fit(log, terms=terms).kernel.coefficients
    assert min(fitted["share"], fitted["to=T*model=strong"]) > 0


def test_an_open_task_takes_the_most_typical_text_and_keeps_its_part_score(tmp_path):
    file = scripts.lines(tmp_path / "words.jsonl", [{"concepts": ["dog", "ball", "park", "sun"]}])
    texts = {"a": "The dog has a ball.", "b": "The dog has a ball today.", "c": "Dog ball park sun"}
    models, task = [{"model": name} for name in texts], {"kind": "commongen", "path": file}
    group = {"models": list(texts), "rounds": 1}
    study = only(tmp_path, group, models=models, tasks=[task | {"pass_mark": 0.75}])
    run = run_groups(study, tmp_path / "run", engine={n: always(t) for n, t in texts.items()})
    assert run.transitions[["score", "to"]].to_numpy().tolist() == [[0.5, "H"]] * 2 + [[1, "T"]]
    assert group_scores(tmp_path / "run")["commongen"].tolist() == [0.5]


def test_shared_draws_pay_once_for_what_groups_have_in_common(tmp_path):
    three = {"models": ["weak"] * 3}
    groups = three, three | {"rounds": 3}, three | {"topology": "star"}
    given = pair()
    run = run_groups(only(tmp_path, *groups, count=1, luck="shared"), tmp_path / "r", engine=given)
    said = replies(run).groupby("group")["reply"].agg(list)
    assert said["g0"] == said["g1"][:6]
    assert said["g0"][:4] == said["g2"][:4]  # the centre hears everyone too
    assert calls(given) == 9 + 2
    assert len({sample.seed for sample in given["weak"].sampled}) == 9


@pytest.mark.parametrize(
    ("reply", "cut_off", "status", "score"),
    [
        ("Who can say?", "graded", "unparseable", 0),
        ("Answer: B. " + "And so on. " * 5, "unanswered", "cut off", 0),
        ("Answer: B. " + "And so on. " * 5, "graded", "answered", 1),
    ],
    ids=["unparseable", "cut off", "graded"],
)
def test_a_reply_with_no_answer_is_heard_and_never_right(tmp_path, reply, cut_off, status, score):
    study = only(tmp_path, {"models": ["weak"] * 2}, count=1, cut_off=cut_off)
    rows = replies(run_groups(study, tmp_path / "run", engine=always(reply)))
    assert set(rows["status"]) == {status}
    assert set(rows["to"]) == {"HT"[score]}
    assert set(rows["cut_off"]) == {reply.startswith("Answer")}
    assert scripts.quoted(rows["prompt"][3]) == list(rows["reply"][:2])
    assert group_scores(tmp_path / "run")["cargo"].tolist() == [score]


def test_a_failed_call_is_not_a_wrong_answer(tmp_path):
    groups = {"models": ["weak"] * 2}, {"models": ["weak", "weak", "strong"]}
    study = only(tmp_path, *groups, max_missing=0.5)
    given = {"weak": Unreachable(lambda prompt: {"Answer: B": 1}), "strong": always("Answer: C")}
    with pytest.warns(Notice, match=r'1 of the 3 questions: "cargo/1" \(8 failed\)'):
        rows = run_groups(study, tmp_path / "run", engine=given).transitions
    assert (rows["to"].isna() == (rows["status"] == "failed")).all()
    first = rows[rows["question"] == rows["question"][0]]
    assert not any(map(len, first["heard"][first["model"] == "strong"]))
    with pytest.warns(Notice, match="In 1 of 6 runs"):
        assert group_scores(tmp_path / "run")["cargo"].tolist() == [1, 2 / 3]


def test_a_prompt_that_could_be_too_long_is_refused_before_any_call(tmp_path):
    star, engine = {"models": ["weak"] * 8, "topology": "star"}, chatty(context_length=60)
    with pytest.raises(InputError, match='too long for "weak", in an agent that reads 8 replies'):
        run_groups(only(tmp_path, star), tmp_path / "run", engine=engine)
    assert not engine.sampled
    assert not (tmp_path / "run").exists()
    with pytest.warns(Notice, match="3 of the items"):
        run = run_groups(only(tmp_path, star, overflow="missing"), tmp_path / "run", engine=engine)
    lost = run.transitions.query("status == 'too long'")
    assert lost[["agent", "step"]].to_numpy().tolist() == [["0", 1]] * 3


def test_a_stopped_run_resumes_to_the_same_log_and_the_dry_run_counts_the_rest(tmp_path):
    def study(**changes):
        return only(tmp_path, LED, count=7, **changes)

    out, given = tmp_path / "run", pair()
    bill = estimate(study(), out, engine=given)
    assert bill["calls"].to_dict() == bill["decisions"].to_dict() == {"weak": 28, "strong": 14}
    assert (calls(given), out.exists()) == (0, False)
    with pytest.raises(StoppedError, match="budget"):
        run_groups(study(budget={"calls": 33}), out, engine=given)
    assert calls(given) == 33
    with pytest.warns(Notice, match="unfinished: it holds 30 of 42"):
        group_scores(out)
    assert estimate(study(), out, engine=given)["calls"].sum() == 9
    resumed = replies(run_groups(study(), out, engine=given))
    assert calls(given) == 42
    shutil.rmtree(tmp_path / "cache")
    unbroken = replies(run_groups(study(), tmp_path / "other", engine=pair()))
    pd.testing.assert_frame_equal(resumed, unbroken)


def test_a_tasks_file_may_move_but_not_change(tmp_path):
    study, out = only(tmp_path, LED), tmp_path / "run"
    run_groups(study, out, engine=pair())
    moved = Path(study.tasks[0].path).rename(tmp_path / "moved.jsonl")
    study = only(tmp_path, LED, tasks=[cargo(tmp_path) | {"path": str(moved)}])
    assert run_groups(study, out, engine={}).complete
    moved.write_text(moved.read_text().replace('"B"', '"A"', 1))
    with pytest.raises(InputError, match='differs in "tasks"'):
        run_groups(study, out, engine=pair())


def test_the_command_runs_code_only_when_told_to(tmp_path, monkeypatch, capsys):
    mark, out, file = tmp_path / "ran", tmp_path / "run", tmp_path / "study.toml"
    engine = always(
        f"```python\ndef total(a, b):\n    open({str(mark)!r}, 'w')\n    return a + b\n```"
    )
    answer_with(monkeypatch, lambda source: engine)
    tasks = f'tasks = [{{kind = "humaneval", path = "{Path(coding(tmp_path)["path"]).name}"}}]'
    file.write_text(f'protocol = "groups"\nmodel = "m"\ngrid.agents = [2]\n{tasks}')

    def command(*flags):
        with pytest.raises(SystemExit) as end:
            main(["collect", str(file), "--out", str(out), "--json", *flags])
        return end.value.code, capsys.readouterr()

    status, said = command()
    assert (status, "--run-code" in said.err) == (2, True)
    assert json.loads(command("--dry-run")[1].out)["calls"] == 1 + 2 * (2 + 3)
    assert (engine.sampled, mark.exists(), out.exists()) == ([], False, False)
    status, said = command("--run-code")
    assert (status, mark.exists(), json.loads(said.out)["missing"]) == (0, True, {})
    assert group_scores(out)["humaneval"].tolist() == [1, 1, 1]
    assert command()[0] == 0  # nothing is left to run


def test_trials_score_as_a_folder_with_shared_draws_does(tmp_path):
    ring = {"models": LED["models"], "adjacency": [[0, 1, 0], [0, 0, 1], [1, 0, 0]]}
    tasks = [cargo(tmp_path, 6), cargo(tmp_path, 5, "hold")]
    study, given = only(tmp_path, LED, ring, tasks=tasks, luck="shared", seeds=[4]), pair()
    chain = graph(LED["models"], [(0, 1), (1, 2)])
    backwards = nx.DiGraph([(2, 0), (1, 2), (0, 1)])
    backwards.add_nodes_from(chain.nodes(data=True))
    with trying(study, engine=given) as trials:
        scores = trials.scores([chain, backwards], 4, rounds=2)
        assert trials.spent.calls == calls(given) == 11 * (3 + 3 + 1)
        assert (trials.scores([chain], 4, rounds=2, tasks=["hold"]) == scores[0, 1]).all()
        trials.scores([chain, backwards], 5, rounds=1, items=2)
        assert (trials.tasks, trials.spent.calls) == (["cargo", "hold"], 77 + 2 * 2 * 3)
    run_groups(study, tmp_path / "run", engine=given)
    assert calls(given) == 89
    with pytest.warns(Notice, match="not independent"):
        np.testing.assert_allclose(scores, group_scores(tmp_path / "run")[["cargo", "hold"]])


def test_trials_follow_one_way_edges_and_keep_to_the_budget(tmp_path):
    given = {"strong": always("Answer: B"), "weak": follower()}
    graphs = [graph(LED["models"], edges) for edges in ([(0, 1)], [(1, 0)], [])]
    with trying(group_study(tmp_path, budget={"calls": 30}), engine=given) as trials:
        assert trials.scores(graphs, 0, rounds=2).tolist() == [[1], [0], [0]]
        with pytest.raises(StoppedError, match="budget"):
            trials.scores(graphs, 1, rounds=2)
        for bad, options, words in [
            ([graph(["stron"])], {}, 'Did you mean "strong"'),
            ([graph([])], {}, "no agents"),
            (graphs, {"tasks": ["carg"]}, 'Did you mean "cargo"'),
            (graphs, {"items": 0}, "items is 0"),
        ]:
            with pytest.raises(InputError, match=words):
                trials.scores(bad, 0, rounds=2, **options)
    study = group_study(tmp_path, tasks=[coding(tmp_path)])
    with pytest.raises(InputError, match="run_code=True"), trying(study, engine=given):
        pass
