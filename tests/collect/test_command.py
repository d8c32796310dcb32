import json

import pandas as pd
import pytest

from meanfield.cli.main import main
from meanfield.data.runs.notes import NOTES, read_notes
from tests.collect.scripts import STUDY, answer_with, engine


@pytest.fixture
def collect(tmp_path, capsys):
    def command(study, *options):
        (tmp_path / "study.toml").write_text(study)
        with pytest.raises(SystemExit) as end:
            main(["collect", f"{tmp_path}/study.toml", "--out", f"{tmp_path}/run", *options])
        return end.value.code, *capsys.readouterr()

    return command


def test_the_summary_agrees_with_the_tables(collect, tmp_path, monkeypatch):
    answer_with(monkeypatch, lambda source: engine())
    status, out, err = collect(STUDY, "--json")
    assert status == 0
    assert err.endswith("Collecting: 100%\n")
    summary = json.loads(out)
    assert (summary["runs"], summary["decisions"]) == (4, 128)
    last = pd.read_parquet(tmp_path / "run/transitions").query("step == 3 and u == 1")["to"]
    assert summary["final_shares"][1] == {"u": 1, **{s: (last == s).mean() for s in "THD"}}
    assert "4 runs, 128 decisions" in collect(STUDY)[1]


def test_a_dry_run_then_a_budget_then_the_rest(collect, tmp_path, monkeypatch):
    model = engine()
    answer_with(monkeypatch, lambda source: model)
    priced = f"{STUDY}[engine]\nprices = {{input = 2, output = 8}}"
    assert json.loads(collect(STUDY, "--dry-run", "--json")[1])["cost"] is None
    guess = json.loads(collect(priced, "--dry-run", "--json")[1])
    tokens = guess["prompt_tokens"], guess["answer_tokens"]
    assert guess["cost"] == pytest.approx((2 * tokens[0] + 8 * tokens[1]) / 1e6)
    assert (model.scored, (tmp_path / "run").exists()) == ([], False)

    status, out, err = collect(priced, "--max-calls", "20")
    assert (status, out, len(model.scored)) == (3, "", 20)
    assert "20 of 20 (calls) is spent" in err
    status, out, _ = collect(priced, "--json")
    assert (status, json.loads(out)["spent"]["calls"]) == (0, len(model.scored))
    assert json.loads(collect(STUDY, "--check", "--json")[1])["models"][0]["answered"] == 1


def test_a_dry_run_says_what_a_larger_study_could_detect(collect, tmp_path, monkeypatch):
    answer_with(monkeypatch, lambda source: engine())
    collect(STUDY)
    pilot = "--pilot", str((tmp_path / "run").rename(tmp_path / "pilot"))
    larger = STUDY.replace("seeds = [0, 1]", f"seeds = {[*range(50)]}")
    (few,), (many,) = (
        json.loads(collect(study, "--dry-run", *pilot, "--json")[1])["power"]
        for study in (STUDY, larger)
    )
    assert many["detectable"] < few["detectable"] / 5
    assert "u=1.0 − u=0.5" in collect(larger, "--dry-run", *pilot)[1]
    assert "Add --dry-run" in collect(larger, *pilot)[2]


def test_a_prediction_cannot_be_changed_or_added_after_its_test(collect, tmp_path, monkeypatch):
    answer_with(monkeypatch, lambda source: engine())
    study = STUDY + '[[arms]]\n{}name = "one"\n'
    assert collect(study.format("# It wins.\n"), "--max-calls", "20")[0] == 3
    assert collect(study.format("# It loses.\n"))[0] == 0
    assert read_notes(tmp_path / "run") == {"one": "It wins."}
    (tmp_path / "run" / NOTES).unlink()
    assert collect(study.format("# It loses.\n"))[0] == 0
    assert read_notes(tmp_path / "run") == {}


@pytest.mark.parametrize("model", ["weights", "not a/valid/name"])
def test_a_model_that_cannot_be_loaded_is_one_message_and_no_folder(collect, tmp_path, model):
    pytest.importorskip("transformers")
    (tmp_path / "weights").mkdir()
    status, out, err = collect(STUDY.replace("scripted", model))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f'{model}" cannot be loaded' in err
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_files_is_refused_before_the_model_is_sought(collect, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    status, _, err = collect(STUDY)
    assert status == 2
    assert "is not a run folder" in err
    assert [file.name for file in (tmp_path / "run").iterdir()] == ["notes.txt"]
