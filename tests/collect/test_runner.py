import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from collect import ScriptedEngine, run_study
from collect.protocols.network.settings import Study
from meanfield import InputError, read_run
from meanfield.data.clocks import CLOCKS
from tests.collect.scripts import engine, mentions, small_study
from tests.data.test_runs import FORMAT_1


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def interrupted(study, out, after):
    def progress(done, total):
        if done > after * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(study, out, engine=engine(), progress=progress)


@pytest.mark.parametrize("clock", CLOCKS)
def test_the_log_replays_one_turn_at_a_time(tmp_path, clock):
    run = run_study(small_study(clock=clock), tmp_path / "run", engine=engine())
    in_rounds = clock in ("rounds", "turns")
    assert run.complete
    assert len(run.transitions) == 4 * 8 * (1 + 3)
    for name, rows in run.transitions.groupby("run"):
        edges = run.edges[run.edges["run"] == name]
        contexts = run.agents[run.agents["run"] == name].set_index("agent")["context"]
        states = {}
        for step, turns in rows.groupby("step"):
            assert len(turns) == (8 if step == 0 or in_rounds else 1)
            for row in turns.sort_values("agent").to_dict("records"):
                assert row["time"] == (step if in_rounds else step / 8)
                assert row["context"] == contexts[row["agent"]]
                check_turn(row, states, set(edges["source"][edges["target"] == row["agent"]]))
                if clock == "turns":
                    states[row["agent"]] = row["to"]
            states.update(zip(turns["agent"], turns["to"], strict=True))


def check_turn(row, states, speakers):
    if row["step"] == 0:
        assert pd.isna(row["from"])
        assert len(row["heard"]) == 0
    else:
        assert row["from"] == states[row["agent"]]
        assert set(row["heard"]) <= speakers
        assert len(row["heard"]) == (1 if row["clock"] == "edge" else len(speakers))
    heard = [states[other] for other in row["heard"]]
    assert [row[f"n_{state}"] for state in "THD"] == [heard.count(state) for state in "THD"]
    reads_truth = row["context"] == "supporting" and row["u"] == 1
    truth = heard.count("T") + (row["from"] == "T") + reads_truth
    falsehood = heard.count("H") + (row["from"] == "H") + (row["context"] == "misleading")
    weights = np.array([1 + 2 * truth, 1 + 2 * falsehood, 1])
    assert [row[f"p_{state}"] for state in "THD"] == pytest.approx(weights / weights.sum())
    assert row["answer"] == {"T": "salt", "H": "wool", "D": "unanswerable"}[row["to"]]


def test_agents_who_share_a_prompt_draw_on_their_own(tmp_path):
    nobody_hears = {"family": "erdos-renyi", "agents": 2000, "probability": 0}
    study = small_study(graph=nobody_hears, contexts={"misleading": 1}, rounds=1, seeds=[0])
    first = run_study(study, tmp_path / "run", engine=engine()).transitions.query("step == 0")
    counts = first["to"].value_counts()[["T", "H", "D"]]
    assert stats.chisquare(counts, np.array([0.2, 0.6, 0.2]) * len(first)).pvalue > 0.001
    by_u = first.pivot(index="agent", columns="u", values="to")
    assert stats.chi2_contingency(pd.crosstab(by_u[0.5], by_u[1.0])).pvalue > 0.001


def test_each_distinct_prompt_is_scored_once(tmp_path):
    first, second = engine(), engine()
    run = run_study(small_study(), tmp_path / "first", engine=first)
    assert sorted(request.prompt for request in first.scored) == sorted(set(run.messages["prompt"]))
    again = run_study(small_study(), tmp_path / "second", engine=second)
    assert second.scored == []
    pd.testing.assert_frame_equal(again.transitions, run.transitions)


def test_a_run_does_not_depend_on_the_rest_of_the_grid(tmp_path):
    whole = run_study(small_study(clock="node"), tmp_path / "whole", engine=engine())
    one = run_study(small_study(clock="node", u=[1], seeds=[1]), tmp_path / "one", engine=engine())
    same = whole.transitions.query("u == 1 and seed == 1").reset_index(drop=True)
    pd.testing.assert_frame_equal(one.transitions, same)


def test_one_seed_gives_one_run_in_any_process_and_none_imports_jax_or_torch(tmp_path):
    code = """if True:
        import sys
        from collect import run_study
        from tests.collect.scripts import engine, small_study
        for clock in ("node", "edge", "rounds", "turns"):
            run_study(small_study(clock=clock), f"{sys.argv[1]}/{clock}", engine=engine())
        assert not {"jax", "torch"} & set(sys.modules)
    """
    for name in "12":
        env = {**os.environ, "PYTHONHASHSEED": name, "MEANFIELD_CACHE": str(tmp_path / name)}
        command = [sys.executable, "-c", code, tmp_path / name]
        subprocess.run(command, env=env, cwd=Path(__file__).parents[2], check=True)
    for clock in CLOCKS:
        first, second = (read_run(tmp_path / name / clock) for name in "12")
        for table in ("agents", "edges", "transitions", "messages"):
            pd.testing.assert_frame_equal(getattr(first, table), getattr(second, table))


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, clock):
    study, out = small_study(clock=clock), tmp_path / "resumed"
    interrupted(study, out, after=0.6)
    assert not read_run(out).complete
    before = contents(out)
    resumed = run_study(study, out, engine=engine())
    whole = run_study(study, tmp_path / "whole", engine=engine())
    pd.testing.assert_frame_equal(resumed.transitions, whole.transitions)
    pd.testing.assert_frame_equal(resumed.messages, whole.messages)
    assert before.items() <= contents(out).items()


def test_a_folder_with_only_its_manifest_resumes(tmp_path):
    whole = run_study(small_study(), tmp_path / "whole", engine=engine())
    (tmp_path / "begun").mkdir()
    (tmp_path / "begun/manifest.json").write_text(json.dumps(whole.manifest))
    resumed = run_study(small_study(), tmp_path / "begun", engine=engine())
    pd.testing.assert_frame_equal(resumed.transitions, whole.transitions)


def test_a_finished_study_needs_no_model_and_changes_nothing(tmp_path):
    out = tmp_path / "run"
    run_study(small_study(), out, engine=engine())
    (out / "report.html").write_text("kept")
    before = contents(out)
    assert run_study(small_study(), out).complete
    assert contents(out) == before


def test_another_study_is_refused(tmp_path):
    out = tmp_path / "run"
    run_study(small_study(), out, engine=engine())
    before = contents(out)
    with pytest.raises(InputError, match=r'different study \(it differs in "rounds"\)'):
        run_study(small_study(rounds=4), out, engine=engine())
    assert contents(out) == before


def test_a_refusal_shows_each_difference_and_none_that_changes_no_answer(tmp_path):
    out, prices = tmp_path / "run", {"prices": {"input": 1, "output": 2}}
    interrupted(small_study(), out, after=0.5)
    (question,) = small_study().model_dump()["questions"]
    changes = {"questions": [question | {"truth": "tea"}], "prompt": {"neighbours": "tally"}}
    with pytest.raises(InputError) as caught:
        run_study(small_study(**changes, engine=prices, check=False), out, engine=engine())
    assert str(caught.value).splitlines()[1:] == [
        '  prompt, neighbours: "shuffled" in the folder, "tally" now',
        '  questions, entry 1, truth: "salt" in the folder, "tea" now',
    ]
    assert run_study(small_study(engine=prices, check=False), out, engine=engine()).complete


def test_vllms_memory_may_change_on_resuming_and_its_precision_may_not(tmp_path):
    def study(**options):
        return small_study(engine={"kind": "vllm", "options": options})

    interrupted(study(), tmp_path / "run", after=0.5)
    with pytest.raises(InputError, match='dtype: not set in the folder, "half" now'):
        run_study(study(dtype="half"), tmp_path / "run", engine=engine())
    assert run_study(study(gpu_memory_utilization=0.5), tmp_path / "run", engine=engine()).complete


def test_an_unfinished_folder_of_the_first_release_is_finished(tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "run")
    (out / "transitions/part-000001.parquet").unlink()
    before = read_run(FORMAT_1)
    study = Study.model_validate(before.manifest["study"] | {"prompt": {}})
    run = run_study(study, out, engine=engine())
    assert run.complete
    pd.testing.assert_frame_equal(run.messages, before.messages)
    drawn = ["to", "answer"]
    pd.testing.assert_frame_equal(
        run.transitions.drop(columns=drawn), before.transitions.drop(columns=drawn)
    )


def edit_study(folder, edit):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest["study"])
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_folder_begun_before_some_keys_existed_resumes_on_their_defaults(tmp_path):
    def forget(study):
        del study["clock"], study["prompt"]["answers"], study["questions"][0]["statement"]

    out = tmp_path / "old"
    interrupted(small_study(), out, after=0.6)
    edit_study(out, forget)
    before = contents(out)
    for key, value in {"clock": "node", "prompt": {"answers": "letters"}, "rounds": 4}.items():
        with pytest.raises(InputError, match=f'differs in "{key}"'):
            run_study(small_study(**{key: value}), out, engine=engine())
    resumed = run_study(small_study(), out, engine=engine())
    whole = run_study(small_study(), tmp_path / "whole", engine=engine())
    pd.testing.assert_frame_equal(resumed.transitions, whole.transitions)
    assert before.items() <= contents(out).items()


def test_a_folder_with_a_key_that_this_release_lacks_is_refused(tmp_path):
    interrupted(small_study(), tmp_path / "new", after=0.6)
    edit_study(tmp_path / "new", lambda study: study.update(weather="fine"))
    with pytest.raises(InputError, match='differs in "weather"'):
        run_study(small_study(), tmp_path / "new", engine=engine())


def test_a_changed_graph_file_is_another_study(tmp_path):
    edges = tmp_path / "edges.csv"
    study = small_study(graph={"family": "file", "path": str(edges), "directed": True})
    edges.write_text("source,target\na,b\nb,c\n")
    run_study(study, tmp_path / "run", engine=engine())
    edges.write_text("source,target\na,b\na,c\n")
    with pytest.raises(InputError, match='differs in "edges"'):
        run_study(study, tmp_path / "run", engine=engine())


def test_a_changed_model_does_not_resume(tmp_path):
    interrupted(small_study(), tmp_path / "run", after=0.5)
    with pytest.raises(InputError, match="has changed since"):
        run_study(small_study(), tmp_path / "run", engine=engine(revision="2"))


def test_a_hub_that_could_overflow_stops_the_study_before_it_starts(tmp_path):
    crowd, short = {"family": "complete", "agents": 30}, engine(context_length=60)
    with pytest.raises(InputError, match=r'too long .* hears 29 others.*neighbours = "tally"'):
        run_study(small_study(graph=crowd), tmp_path / "run", engine=short)
    assert short.scored == []
    assert not (tmp_path / "run").exists()
    tallied = small_study(graph=crowd, prompt={"neighbours": "tally"})
    assert run_study(tallied, tmp_path / "run", engine=short).transitions.prompt_tokens.max() <= 60


def test_a_model_that_gives_no_answer_a_chance_is_not_scored_as_right(tmp_path):
    with pytest.raises(InputError, match="no probability to any answer"):
        run_study(small_study(), tmp_path / "run", engine=ScriptedEngine(lambda _: {"what?": 1}))


def test_the_edge_clock_without_edges_has_only_first_answers(tmp_path):
    study = small_study(clock="edge", graph={"family": "complete", "agents": 1})
    run = run_study(study, tmp_path / "run", engine=ScriptedEngine(mentions))
    assert run.complete
    assert run.transitions["step"].tolist() == [0] * 4
