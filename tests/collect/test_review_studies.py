"""Reviews as studies: files, folders, budgets, lost replies and the report."""

import json
import re

import pandas as pd
import pytest
from scipy import stats

from collect import ScriptedEngine, StoppedError, estimate, read_study, run_review
from meanfield import InputError, Notice, read_log, review_measures
from meanfield.analyses.review.page import over_seeds
from meanfield.analyses.review.trail import trail
from meanfield.cli.main import main
from meanfield.data.reviews.folder import read_reviews
from meanfield.report.build import write_report
from tests.collect import mock_server as mock
from tests.collect.review_scripts import A, N, asked, engine, planted, reply, study, unsure

FILE = """\
protocol = "review"
model = "mock"
documents = "texts"
outcome = "relapse"
intervention = "drug"
comparator = "placebo"
"""
CHOOSING = {"engine": {}, "seeds": [0, 1], "designs": ["baseline", "hierarchical"]}


@pytest.fixture
def written(tmp_path):
    (tmp_path / "texts").mkdir()
    for report in study().documents:
        (tmp_path / "texts" / f"{report.name}.txt").write_text(report.text)
    pd.DataFrame(study().truth).T.rename_axis("document").to_csv(tmp_path / "truth.csv")

    def write(text):
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return write


def test_the_bundled_study_offers_every_true_value_as_an_answer():
    bundled = read_study("review", small=True)
    for trial in bundled.trials():
        for name, item in trial.items.items():
            options = [option for passage in item.passages for option in passage.options]
            assert bundled.truth[trial.name][name] in [option.value for option in options]
            assert all(trial.document.bears_out(o.value, o.quotation) for o in options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("", 'designs = ["comittee"]', 'Did you mean "committee"'),
        ("", "seeds = [1, 1]", "given twice"),
        ("", 'measure = "ratio"\ntruth = "truth.csv"', '"ratio" is unknown'),
        ("", 'measure = "mean-difference"\ntruth = "truth.csv"', 'no column "intervention_mean"'),
        ("", 'wording = {events = "How many?"}', 'the field "events" is unknown'),
        ("", "truth = {ash = {}}", 'the truth of "ash" has no value'),
        ('documents = "texts"', 'documents = "texts/ash.txt"', "at least two documents"),
        ('documents = "texts"', 'documents = "nowhere"', "no such file"),
        ('documents = "texts"', 'documents = ["texts", "texts/ash.txt"]', '"ash" is given twice'),
    ],
)
def test_a_faulty_study_is_explained(written, old, new, message):
    with pytest.raises(InputError, match=message):
        read_study(written(f"{FILE.replace(old, '')}{new}\n"))


def test_a_trial_that_will_not_be_read_is_named(written, tmp_path):
    (tmp_path / "texts" / "dale.txt").rename(tmp_path / "texts" / "dale.html")
    with pytest.warns(Notice) as said:
        assert len(read_study(written(f'{FILE}truth = "truth.csv"')).documents) == 3
    assert 'not "dale.html"' in str(said[0].message)
    assert 'No document is called "dale"' in str(said[1].message)


def test_a_reviewer_who_lost_the_telling_reply_does_not_object(tmp_path):
    def mumbling(prompt):
        if "colleague" in prompt:
            return {"Hm.": 1}
        return reply(12) if "12 people" in prompt else {'{"value": null}': 1}

    text = f"The drug was tried in 80 towns. {'It rained. ' * 20}On the drug, 12 people relapsed."
    documents = [{"name": name, "text": text} for name in "ab"]
    changes = {"truth": None, "piece_characters": 100, "designs": ["dyadic"], "max_missing": 0.5}
    settings = study(documents=documents, **changes)
    rows = trail(run_review(settings, tmp_path / "run", engine=engine(mumbling)))
    steps = {*rows.loc[rows["design"] == "dyadic", "steps"]}
    assert steps == {f"Agent {agent}'s critique was void." for agent in (1, 2)}


def test_choosing_agents_draw_from_the_models_chances(tmp_path):
    # Sending impossible records back would thin the decoys out.
    raw = {"mend_records": False}
    settings = study(engine={}, seeds=[*range(12)], designs=["gated"], threshold=0, conventions=raw)
    found = run_review(settings, tmp_path / "run", engine=(scripted := engine(unsure)))
    entries = [e for r in found.repeats for record in r.extracted.values() for e in record.values()]
    assert {(entry.value == 7, entry.confidence) for entry in entries} == {
        (False, 0.75),
        (True, 0.25),
    }
    assert stats.binomtest(sum(e.value == 7 for e in entries), len(entries), 0.25).pvalue > 0.01
    assert len(scripted.scored) == len({*scripted.scored})
    assert scripted.scored[0].answers == ("7", "10", "20", "100", "101", "unanswerable")
    # With no uncertain value, only an impossible record opens the gate.
    for made in found.repeats:
        sizes = {d: [e.value for e in record.values()] for d, record in made.extracted.items()}
        impossible = {d for d, (a, n, c, m) in sizes.items() if a > n or c > m}
        assert {message.document for message in made.reviews["gated"].messages} == impossible


def test_a_run_that_stops_at_its_budget_resumes_to_the_same_folder(tmp_path, monkeypatch):
    whole = run_review(study(**CHOOSING), tmp_path / "whole", engine=(first := engine(unsure)))
    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "another"))
    out, second, calls = tmp_path / "run", engine(unsure), len(first.scored)
    assert estimate(study(**CHOOSING), out, engine=second)["calls"].item() > 16
    assert not second.scored
    with pytest.raises(StoppedError, match="budget"):
        run_review(study(**CHOOSING, budget={"calls": calls - 1}), out, engine=second)
    assert len(read_reviews(out).repeats) == 1
    assert run_review(study(**CHOOSING), out, engine=second).repeats == whole.repeats
    assert len(second.scored) == calls
    assert estimate(study(**CHOOSING), out, engine=second)["calls"].item() == 0
    alone = study(**CHOOSING | {"designs": ["hierarchical"], "seeds": [1]})
    (made,) = run_review(alone, tmp_path / "alone", engine=second).repeats
    assert made.reviews["hierarchical"] == whole.repeats[1].reviews["hierarchical"]


def test_nothing_is_overwritten_and_damage_is_named(tmp_path):
    settings, out = study(designs=["dyadic"]), tmp_path / "run"
    with pytest.raises(InputError, match='Lower "piece_characters"'):
        run_review(settings, out, engine=engine(context_length=20))
    assert not out.exists()
    run_review(settings, out, engine=engine())
    with pytest.raises(InputError, match="quorum"):
        run_review(study(designs=["dyadic"], quorum=0.9), out, engine=engine())
    with pytest.raises(InputError, match="not a run folder"):
        run_review(settings, out / "seeds", engine=engine())
    file = out / "seeds" / "0.json"
    file.write_text(file.read_text().replace('"agree"', '"maybe"'))
    with pytest.raises(InputError, match=r"0\.json is damaged.*Move it away"):
        read_reviews(out)
    manifest = out / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        read_reviews(out)


def test_a_record_with_no_true_quotation_is_left_out_and_named(tmp_path):
    def inventing(prompt):
        name, field, truth = asked(prompt)
        is_first = "answered" not in prompt
        if (name, field) == ("ash", A) or ((name, field) == ("cedar", A) and is_first):
            return reply(truth, quotation=f"exactly {truth} relapsed")
        return {"No idea.": 1} if (name, field) == ("dale", N) else planted(prompt)

    found = run_review(study(designs=["role-coded"]), tmp_path / "run", engine=engine(inventing))
    rows = trail(found).set_index(["design", "document", "field"])
    before, after = (
        rows.loc[d, "left_out"].groupby("document").first() for d in review_measures(found).design
    )
    assert [*before[before != ""].index] == ["ash", "cedar", "dale"]
    assert after[after != ""].to_dict() == {
        "ash": f"no quoted value for {A}",
        "dale": f"no quoted value for {N}",
    }
    mended = rows.loc["role-coded", "cedar", A]
    assert (mended["value"], mended["quotation"], mended["backers"]) == (15, "15 people", "1, 2, 4")
    assert "(EVIDENCE)" in mended["steps"]
    assert found.missing == {"unparseable": 4}
    assert review_measures(found)["pooled"].tolist() == [1, 2]


def test_a_review_is_not_taken_for_a_damaged_log(tmp_path):
    run_review(study(designs=["dyadic"]), tmp_path / "out", engine=engine())
    with pytest.raises(InputError, match="holds a review"):
        read_log(tmp_path / "out")


def test_mostly_lost_replies_stop_the_run(tmp_path):
    with pytest.raises(StoppedError, match="unparseable"):
        run_review(study(), tmp_path / "run", engine=engine(lambda prompt: {"Hello.": 1}))
    assert not read_reviews(tmp_path / "run").repeats


def test_means_are_extracted_and_pooled(tmp_path):
    text = "The drug gave −1.5 (SD 2.0) in 40 people, and placebo 0.5 (SD 3.0) in 60."
    answers = iter(["−1.5", "2.0", "40", "0.5", "3.0", "60"])
    plain = {"engine": {}, "measure": "mean-difference", "truth": None, "designs": ["dyadic"]}
    settings = study(**plain, wording={}, documents=[{"name": n, "text": text} for n in "ab"])
    by_question = {item.question: next(answers) for item in settings.trials()[0].items.values()}
    scripted = ScriptedEngine(lambda prompt: {by_question[prompt.rpartition("Question: ")[2]]: 1})
    row = review_measures(run_review(settings, tmp_path / "run", engine=scripted)).iloc[-1]
    assert row["estimate"] == pytest.approx(-2)
    assert row["high"] == pytest.approx(-2 + 1.959964 * ((4 / 40 + 9 / 60) / 2) ** 0.5)


def test_intervals_are_students_over_the_seeds_that_define_a_measure():
    names = ["aggregate_error", "correction_rate", "introduced", "cost", "attribution", "pooled"]
    by_seed = pd.DataFrame(dict.fromkeys(names, (0.5, 0.7, None, 0.9))).assign(design="gated")
    row = over_seeds(by_seed, 4).loc["gated"]
    ends = stats.ttest_1samp([0.5, 0.7, 0.9], 0).confidence_interval()
    assert [row["cost_low"], row["cost_high"], row["cost_seeds"]] == pytest.approx([*ends, 3])
    assert row["attribution_high"] == 1


def test_a_review_on_a_server_is_collected_and_reported(written, tmp_path, capsys):
    def command(*words):
        with pytest.raises(SystemExit) as end:
            main([*map(str, words), "--json"])
        assert end.value.code == 0
        return json.loads(capsys.readouterr().out)

    out, wording = tmp_path / "run", "".join(f'{f} = "{f}"\n' for f in study().fields)
    keys = 'truth = "truth.csv"\nseeds = [0]\ndesigns = ["dyadic"]\n'
    with mock.MockServer(planted, faults=[mock.SERVER_ERROR]) as server:
        tables = f'[engine]\nurl = "{server.url}"\nretries = 0\n[wording]\n{wording}'
        file = written(FILE.replace("relapse", "<b>relapse</b>") + keys + tables)
        assert command("collect", file, "--dry-run")["calls"] >= 32
        assert command("collect", file, "--out", out)["missing"] == {}
    summary = command("report", out, "--tables", tmp_path / "tables")
    assert [row["correction_rate"] for row in summary["designs"]] == [0, 1]
    page = (out / "report.html").read_text("utf-8")
    assert "<b>relapse" not in page
    assert len(re.findall('alt="Forest plot', page)) == 3
    assert "aggregate error against its communication cost" in page
    assert "<q>45 people</q>" in page
    assert "Agent 1 read 45. Agent 3 revised it to 45. Proposed by agent 1." in page
    assert len(pd.read_csv(tmp_path / "tables" / "trail.csv")) == 32


def test_a_report_says_so_when_nothing_could_be_extracted(tmp_path):
    settings = study(engine={}, truth=None, designs=["baseline"])
    run_review(settings, tmp_path / "run", engine=engine(lambda prompt: {"unanswerable": 1}))
    with pytest.warns(Notice, match='no "truth"'):
        summary = write_report(tmp_path / "run", tmp_path / "page.html").summary
    assert summary["findings"]["left out"] == (
        "Of 1 review, the pool lacks ash in 1, birch in 1, cedar in 1, dale in 1. "
        "In 1, no record could be pooled."
    )
    assert "Left out: ash, no quoted value" in (tmp_path / "page.html").read_text("utf-8")


def test_a_report_names_what_the_true_pool_lacks(tmp_path):
    truth = study().truth
    truth["ash"] |= {A: 0, "comparator_events": 0}
    settings = study(engine={}, truth=truth, designs=["dyadic"])
    run_review(settings, tmp_path / "run", engine=engine(lambda prompt: {"unanswerable": 1}))
    with pytest.warns(Notice, match="true meta-analysis leaves out ash"):
        write_report(tmp_path / "run", tmp_path / "page.html")


def test_answers_from_different_pieces_are_compared(tmp_path):
    def hasty(prompt):
        """It takes any number, but knows the right one when it sees both."""
        return {"12": 9, "80": 1} if "12 " in prompt and "80 " in prompt else {"12": 1, "80": 1}

    text = f"The drug was tried in 80 towns. {'It rained. ' * 20}On the drug, 12 relapsed."
    documents = [{"name": name, "text": text} for name in "ab"]
    changes = {"engine": {}, "truth": None, "piece_characters": 100, "designs": ["dyadic"]}
    found = run_review(
        study(**changes, documents=documents), tmp_path / "run", engine=engine(hasty)
    )
    entries = [e for record in found.repeats[0].extracted.values() for e in record.values()]
    assert {(entry.value, entry.confidence) for entry in entries} <= {(12, 0.9), (80, 0.1)}
    assert found.manifest["pieces"]["a"] == {"pieces": 3, "read": 2}
