"""Budgets, dry runs, and everything that can stop a run."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from collect import Reply, Scores, ScriptedEngine, StoppedError, estimate, run_study
from collect.protocols.network.summary import printout
from meanfield import InputError, Notice, read_run
from meanfield.data.runs.spending import Ledger
from meanfield.report import build, networks
from meanfield.report.analysis import Analysis
from tests.collect.scripts import engine, small_study, talker

PRICED = {"prices": {"input": 1000, "output": 3000}}


def assert_same(run, other):
    pd.testing.assert_frame_equal(run.transitions, other.transitions)
    pd.testing.assert_frame_equal(run.messages, other.messages)


def bill(model):
    """What a scripted model that only scored has been asked, at the prices above."""
    read = sum(len(request.prompt.split()) for request in model.scored)
    calls = len(model.scored)
    return {"calls": calls, "tokens": read + calls, "cost": (read + 3 * calls) / 1000}


@pytest.mark.parametrize(("what", "limit"), [("calls", 25), ("tokens", 900), ("cost", 0.9)])
def test_a_budget_holds_over_restarts_and_a_higher_one_pays_for_nothing_twice(
    tmp_path, monkeypatch, what, limit
):
    model, out = engine(), tmp_path / "run"
    for _ in range(2):
        with pytest.raises(StoppedError, match=f"--max-{what}"):
            run_study(small_study(engine=PRICED, budget={what: limit}), out, engine=model)
    assert 0.9 * limit < bill(model)[what] <= limit
    assert 0 < read_run(out).decisions < 128
    resumed = run_study(small_study(engine=PRICED), out, engine=model)
    assert len(model.scored) == len(set(model.scored))
    assert getattr(Ledger(out).read()["scripted"], what) == pytest.approx(bill(model)[what])
    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "other"))
    assert_same(resumed, run_study(small_study(), tmp_path / "whole", engine=engine()))


def test_a_budget_of_cost_needs_prices(tmp_path):
    with pytest.raises(InputError, match='needs the prices of "scripted"'):
        run_study(small_study(budget={"cost": 5}), tmp_path / "run", engine=engine())


@pytest.mark.parametrize(
    "changes",
    [{}, {"engine": PRICED | {"replies": "sampled"}}, {"rationale": 4, "deliberation": 2}],
    ids=["scored", "sampled", "talking"],
)
def test_a_dry_run_asks_and_writes_nothing_and_is_near_the_real_bill(tmp_path, changes):
    study = small_study(
        **{"engine": PRICED, "prompt": {"thought_tokens": 4}, "check": True} | changes
    )
    model, out = ScriptedEngine(talker), tmp_path / "run"
    guess = estimate(study, out, engine=model).loc["scripted"]
    assert (model.scored, model.sampled, list(tmp_path.iterdir())) == ([], [], [])
    run_study(study, out, engine=model)
    paid = Ledger(out).read()["scripted"]
    assert paid.calls == len(model.scored) + len(model.sampled) <= guess["unshared_calls"]
    assert guess["decisions"] == 128
    assert guess["calls"] == pytest.approx(paid.calls, rel=0.2)
    assert guess["cost"] == pytest.approx(paid.cost, rel=0.2)
    assert guess["cost"] <= guess["unshared_cost"]
    assert estimate(study, engine=model)["calls"].sum() == 0
    assert estimate(study, out, engine=model)["decisions"].sum() == 0


def test_an_outage_stops_the_run_and_is_not_counted_as_done(tmp_path):
    class Down(ScriptedEngine):
        def score(self, requests):
            if self.scored:
                yield dict.fromkeys(requests, Scores([], [], 0, "failed"))
            else:
                yield from super().score(requests)

    with pytest.raises(StoppedError, match=r"\d+ failed\).\nCheck the server"):
        run_study(small_study(), tmp_path / "run", engine=Down(talker))
    run = run_study(small_study(), tmp_path / "run", engine=ScriptedEngine(talker))
    assert run.complete
    assert (run.transitions["status"] == "answered").all()


def test_calls_that_failed_as_an_outage_began_are_made_again(tmp_path, monkeypatch):
    class Failing(ScriptedEngine):
        failures = 0

        def _generate(self, sample):
            if len(self.sampled) < 12:
                return super()._generate(sample)
            self.failures += 1
            if self.failures > 5:
                raise StoppedError("The server is down.")
            return Reply("", 0, 0, "failed")

    study = small_study(clock="node", u=[1], seeds=[0], engine={"replies": "sampled"})
    with pytest.raises(StoppedError):
        run_study(study, tmp_path / "run", engine=Failing(talker))
    model = ScriptedEngine(talker)
    resumed = run_study(study, tmp_path / "run", engine=model)
    assert len(model.sampled) == 32 - 12
    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "other"))
    assert_same(resumed, run_study(study, tmp_path / "whole", engine=model))


def test_rationales_that_are_lost_stop_a_run_or_are_counted(tmp_path, monkeypatch):
    class Silent(ScriptedEngine):
        def _generate(self, sample):
            return Reply("", 3, 9, "cut off")

    with pytest.raises(StoppedError, match=r"rationales .* missing \(\d+ cut off\)"):
        run_study(small_study(rationale=3), tmp_path / "run", engine=Silent(talker))
    study = small_study(rationale=3, max_missing=1)
    run = run_study(study, tmp_path / "run", engine=Silent(talker))
    speakers = len(run.edges.drop_duplicates(["run", "source"]))
    assert printout(run.path).data["missing_rationales"] == {"cut off": 3 * speakers}
    monkeypatch.setattr(networks, "analyse", lambda log, progress: Analysis(log, pd.DataFrame()))
    monkeypatch.setattr(networks.wording, "findings", lambda found, law: {})
    monkeypatch.setattr(networks, "_render", lambda *given: "".join(given[-1]["notices"]))
    with pytest.warns(Notice):
        build.write_report(run.path, tmp_path / "report.html")
    assert f"rationale: {3 * speakers} cut off" in (tmp_path / "report.html").read_text()


def test_a_dry_run_prices_each_engine_of_one_model_by_itself():
    prices = [{"input": 1, "output": 1}, {"input": 100, "output": 100}]
    table = estimate(small_study(grid={"engine.prices": prices}, rounds=1), engine=engine())
    assert table["decisions"].tolist() == table["unshared_calls"].tolist() == [64, 64]
    assert table["unshared_cost"].iloc[1] == pytest.approx(
        100 * table["unshared_cost"].iloc[0], 0.1
    )


def test_resuming_on_another_device_is_pointed_out(tmp_path):
    with pytest.raises(StoppedError):
        run_study(small_study(budget={"calls": 20}), tmp_path / "run", engine=engine())
    with pytest.warns(Notice, match='device: not set in the folder, "cuda" now'):
        run_study(small_study(), tmp_path / "run", engine=engine(settings={"device": "cuda"}))


@pytest.mark.parametrize("writes", range(9))
def test_a_full_disk_is_one_message_and_the_run_goes_on_once_there_is_room(
    tmp_path, monkeypatch, writes
):
    study, out, model = small_study(rationale=3), tmp_path / "run", ScriptedEngine(talker)
    left = iter(range(writes))

    def full(descriptor):
        if next(left, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(InputError, match="No space left on device"):
            run_study(study, out, engine=model)
    assert not list(tmp_path.rglob("*.draft"))
    resumed = run_study(study, out, engine=model)
    assert len(model.sampled) == len(set(model.sampled))
    assert_same(resumed, run_study(study, tmp_path / "whole", engine=model))


@pytest.mark.parametrize("table", ["transitions", "messages"])
def test_a_torn_last_part_or_payment_is_set_aside_and_a_torn_earlier_part_is_named(tmp_path, table):
    out = tmp_path / "run"
    whole = run_study(small_study(), tmp_path / "whole", engine=engine(name="other"))
    run_study(small_study(), out, engine=engine())
    paid = Ledger(out).read()
    with next(out.glob("spending/*")).open("a") as ledger:
        ledger.write('{"model": "scripted", "cal')
    os.truncate(out / table / "part-000003.parquet", 100)
    with pytest.raises(InputError, match="collect` again, which mends a last part"):
        read_run(out)
    assert estimate(small_study(), out, engine=engine())["decisions"].sum() == 32
    with pytest.warns(Notice, match="last part .* was damaged"):
        assert_same(run_study(small_study(), out, engine=engine()), whole)
    assert (out / table / ".part-000003.parquet.damaged").stat().st_size == 100
    assert Ledger(out).read() == paid
    os.truncate(out / table / "part-000001.parquet", 100)
    with pytest.raises(InputError, match=r"part-000001\.parquet is damaged"):
        run_study(small_study(), out, engine=engine())


def test_rationales_and_options_are_replayed_from_the_folder_with_no_cache(tmp_path, monkeypatch):
    (question,) = small_study().model_dump()["questions"]
    question |= {"falsehood": None, "options": ["tea", "salt", "wool"]}
    study = small_study(questions=[question], rationale=3, clock="node")
    model = ScriptedEngine(lambda prompt: talker(prompt) | {"tea": 2})
    with pytest.raises(StoppedError):
        run_study(
            study.model_copy(update={"budget": small_study(budget={"calls": 120}).budget}),
            tmp_path / "run",
            engine=model,
        )
    monkeypatch.setenv("MEANFIELD_CACHE", str(tmp_path / "other"))
    resumed = run_study(study, tmp_path / "run", engine=model)
    assert_same(resumed, run_study(study, tmp_path / "whole", engine=model))


@pytest.mark.slow
def test_twenty_kills_give_twenty_identical_logs():
    code = """if True:
        import json
        from benchmarks.kills import trials
        from tests.collect.scripts import small_study
        print(json.dumps(trials(small_study(rationale=2), 20)))
    """
    root = Path(__file__).parents[2]
    # A kill loses nothing that was written, so its folders may be in memory, which is quicker.
    options = {"cwd": root, "env": {**os.environ, "TMPDIR": "/dev/shm"}, "capture_output": True}
    done = subprocess.run([sys.executable, "-c", code], **options, check=True)
    found, batch = json.loads(done.stdout)
    identical, parts, repaid = zip(*found, strict=True)
    assert identical == (True,) * 20
    assert min(parts) < 4
    assert max(repaid) <= batch
