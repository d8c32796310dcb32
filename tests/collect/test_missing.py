"""Every way of collecting stops early when replies go missing, and goes on once that is mended."""

import pytest

import collect
from collect import Member, ScriptedEngine, StoppedError
from meanfield import Notice, read_run
from tests.collect import debates, groups, review_scripts
from tests.collect.clerk import book
from tests.collect.scripts import small_study

LONG = "Let me think. " * 50


def half_right(prompt):
    """Right half the time, and 35% of the replies, all wrong, need 154 tokens."""
    return {"salt": 50, "wool": 15, f"{LONG}The answer is wool.": 35}


def rambling(prompt):
    return {LONG * 10: 1}


def network(agents, rounds=10, reply_tokens=128, **changes):
    graph = {"family": "erdos-renyi", "agents": agents, "probability": 2 / agents}
    engine = {"replies": "sampled", "reply_tokens": reply_tokens}
    fixed = {"graph": graph, "rounds": rounds, "u": [1], "seeds": [0], "check": False}
    return small_study(**fixed | {"engine": engine} | changes)


@pytest.mark.parametrize(("agents", "rounds", "clock"), [(400, 1, "rounds"), (4, 50, "node")])
def test_a_third_cut_off_stops_early_and_a_higher_limit_gives_the_true_share(
    tmp_path, agents, rounds, clock
):
    model, out = ScriptedEngine(half_right), tmp_path / "run"
    for _ in range(3):  # Running it again neither pays more nor creeps on.
        with pytest.raises(StoppedError) as stop:
            collect.run_study(network(agents, rounds, clock=clock), out, engine=model)
    assert len(model.sampled) <= 64
    assert "One reply, cut off: 'Let me think." in str(stop.value)
    assert all(part in str(stop.value) for part in ('one of "salt"', 'Raise "reply_tokens"'))

    log = collect.run_study(
        network(agents, rounds, 200, clock=clock), out, engine=model
    ).transitions
    assert (log["status"] != "answered").mean() < 0.01
    assert (log["to"] == "T").sum() / log["to"].count() == pytest.approx(0.5, abs=0.08)


def test_fifteen_agents_who_are_always_cut_off_pay_for_one_round(tmp_path):
    model = ScriptedEngine(rambling)
    with pytest.raises(StoppedError, match=r"15 of 15 answers .* \(15 cut off\)"):
        collect.run_study(network(15), tmp_path / "run", engine=model)
    assert (len(model.sampled), read_run(tmp_path / "run").decisions) == (15, 0)


def test_one_model_that_is_always_cut_off_is_not_hidden_among_others(tmp_path):
    models = [{"model": "good", "share": 14 / 15}, {"model": "wordy", "share": 1 / 15}]
    pair = {
        "good": ScriptedEngine(lambda _: {"salt": 1}),
        "wordy": ScriptedEngine(rambling, name="w"),
    }
    with pytest.raises(StoppedError, match='8 of 8 answers from "wordy"'):
        collect.run_study(network(15, model=None, models=models), tmp_path / "run", engine=pair)


def test_a_question_that_loses_every_reply_is_not_hidden_among_others(tmp_path):
    (one,) = small_study().model_dump()["questions"]
    questions = [one | {"name": f"q{i}", "question": f"What is in hold {i}?"} for i in range(12)]
    model = ScriptedEngine(lambda prompt: rambling(prompt) if "hold 5?" in prompt else {"salt": 1})
    # The stubborn always answer, and here they are the greater part.
    study = network(10, 2, questions=questions, stubborn={"H": 0.6})
    with pytest.warns(Notice, match=r'on 1 of the 12 questions: "q5" \(12 cut off\)'):
        assert collect.run_study(study, tmp_path / "run", engine=model).complete


def test_unclear_replies_stop_one_large_batch_early(tmp_path):
    model = ScriptedEngine(lambda prompt: {"Who can say?\x1b[2J": 1})
    with pytest.raises(StoppedError, match=r"unparseable: 'Who can say\?\\x1b"):
        collect.run_study(network(500, 1), tmp_path / "run", engine=model)
    assert len(model.sampled) == 32


def test_trouble_that_begins_late_is_not_diluted_by_what_came_before(tmp_path):
    model = ScriptedEngine(lambda p: rambling(p) if len(model.sampled) > 600 else {"salt": 1})
    with pytest.raises(StoppedError, match="of the latest"):
        collect.run_study(network(30, 21), tmp_path / "run", engine=model)


def test_a_few_missing_replies_are_logged_and_so_are_many_if_the_study_allows(tmp_path):
    few = ScriptedEngine(lambda prompt: {"salt": 97, LONG: 3}, name="few")
    log = collect.run_study(network(100, 2), tmp_path / "few", engine=few).transitions
    assert 0 < log["to"].isna().sum() < 20
    many = ScriptedEngine(half_right)
    with pytest.raises(StoppedError, match='raise "max_missing"'):
        collect.run_study(network(100, 2), tmp_path / "many", engine=many)
    run = collect.run_study(network(100, 2, max_missing=0.5), tmp_path / "many", engine=many)
    assert (run.complete, len(many.sampled)) == (True, 300)


def test_a_folder_begun_on_the_default_of_a_half_resumes_on_todays(tmp_path):
    model, out = ScriptedEngine(lambda prompt: {"salt": 1}), tmp_path / "run"
    with pytest.raises(StoppedError, match="budget"):
        collect.run_study(network(9, 2, max_missing=0.5, budget={"calls": 12}), out, engine=model)
    assert collect.run_study(network(9, 2), out, engine=model).complete


def debate(folder, model):
    study = debates.debate_study(20, engine={"replies": "sampled"})
    collect.run_debates(study, folder / "run", engine=model)


def review(folder, model):
    collect.run_review(review_scripts.study(), folder / "run", engine=model)


def group(folder, model):
    study = groups.only(folder, {"models": ["weak"] * 20, "rounds": 3}, count=10)
    collect.run_groups(study, folder / "run", engine=model)


def probe(folder, model):
    collect.probe_study(network(8), folder / "run", 300, strategy="random", engine=model)


def search(folder, model):
    with collect.network_testbed(network(20), engine=model) as bed:
        bed.utility([collect.agents_of(network(20))], 0)


def build(folder, model):
    (folder / "book.txt").write_text(book())
    order = collect.Order(recipe="books", words=20, tries=100)
    writer = Member(model="writer")
    collect.build_set(order, [folder / "book.txt"], folder / "set.jsonl", writer, engine=model)


@pytest.mark.parametrize("way", [debate, review, group, probe, search, build])
def test_every_way_of_collecting_stops_early_and_shows_a_reply(tmp_path, way):
    model = ScriptedEngine(rambling, context_length=10**5)
    with pytest.raises(StoppedError, match=r"cut off: 'Let me think.*\n  Expected: .* tokens"):
        way(tmp_path, model)
    # A build only drops the attempt, so it is more patient.
    assert len(model.sampled) <= (100 if way is build else 32)


def test_groups_go_on_with_a_higher_limit(tmp_path):
    model = ScriptedEngine(lambda prompt: {f"{LONG}\nAnswer: B": 1})
    with pytest.raises(StoppedError, match='Raise "reply_tokens"'):
        collect.run_groups(groups.group_study(tmp_path), tmp_path / "run", engine=model)
    study = groups.group_study(tmp_path, reply_tokens=160)
    assert set(collect.run_groups(study, tmp_path / "run", engine=model).transitions["to"]) == {"T"}
