"""New studies get the best defaults, and a folder goes on with those that it ran with."""

import shutil

import pytest

from collect import ScriptedEngine, StoppedError, run_study
from meanfield import InputError, read_run
from tests.collect.scripts import answer_with, small_study
from tests.promises.studies import STORED, chat_network

FIRST_RELEASE = {
    "detect_chat": False,
    "always_think": True,
    "letters_instruction": "Read and answer.",
    "sort_by": "states",
    "edges": "ends only",
    "debate_letters": False,
    "retrieval": "pieces",
    "mend_records": False,
}


def lettered(**changes):
    return small_study(prompt={"answers": "letters"}, u=[1], seeds=[0], **changes)


def guesser():
    return ScriptedEngine(lambda prompt: dict.fromkeys("ABC", 1))


def test_a_new_folder_says_what_it_runs_with(tmp_path):
    stored = run_study(lettered(), tmp_path / "run", engine=guesser()).manifest["study"]
    assert stored["conventions"].keys() == FIRST_RELEASE.keys()
    assert all(stored["conventions"][key] != value for key, value in FIRST_RELEASE.items())


def test_a_study_that_states_the_first_releases_conventions_has_its_log(tmp_path):
    stored, new = read_run(STORED / "network-1"), tmp_path / "new"
    assert chat_network(new, conventions=FIRST_RELEASE).messages.equals(stored.messages)


def test_the_first_releases_folder_is_one_that_states_them(tmp_path):
    old = shutil.copytree(STORED / "network-1", tmp_path / "old")
    assert chat_network(old, conventions=FIRST_RELEASE).complete
    with pytest.raises(InputError, match='sort_by: "states" in the folder, "options" now'):
        chat_network(old, conventions=FIRST_RELEASE | {"sort_by": "options"})
    assert read_run(old).manifest == read_run(STORED / "network-1").manifest


def test_a_folder_resumes_with_its_own_conventions(tmp_path):
    own = {"letters_instruction": "Pick one."}
    with pytest.raises(StoppedError):
        run_study(
            lettered(conventions=own, budget={"calls": 9}), tmp_path / "run", engine=guesser()
        )
    run = run_study(lettered(), tmp_path / "run", engine=guesser())
    assert run.messages["prompt"].str.startswith("Pick one.\n").all()


@pytest.mark.parametrize(("table", "thinks"), [({}, True), ({"kind": "openai"}, False)])
def test_only_a_local_model_is_made_to_think(tmp_path, monkeypatch, table, thinks):
    made = []
    answer_with(monkeypatch, lambda source: made.append(source.engine) or guesser())
    run_study(lettered(engine=table, conventions={"always_think": True}), tmp_path / "run")
    assert [settings.thinking for settings in made] == [thinks]


def test_conventions_are_of_the_whole_study():
    with pytest.raises(ValueError, match="cannot be in the grid"):
        small_study(grid={"conventions.sort_by": ["options", "states"]})
