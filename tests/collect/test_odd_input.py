"""Whatever a file, a model or a server holds, it is read as it is meant or refused in words."""

import contextlib
import copy
import csv
import json
import tomllib

import networkx as nx
import pandas as pd
import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from collect import Sample, probe_study, read_study, read_task, run_review, write_trial
from collect.protocols.debate.prompts import DebatePrompt, Statement
from collect.protocols.debate.questions import MultipleChoice
from collect.protocols.groups.prompts import GroupPrompt
from collect.protocols.network.grid import Grid
from collect.protocols.network.prompts import Prompt, View
from collect.protocols.review.prompts import entry_in
from collect.questions.files import QuestionFile
from meanfield import InputError
from meanfield.data.replies import chosen
from tests.collect import review_scripts
from tests.collect.mock_server import MockServer, Raw, completion, server_engine
from tests.collect.scripts import STUDY, engine, small_study

QUICK = settings(derandomize=True, max_examples=100, deadline=None, database=None)
CONTENT = tomllib.loads(STUDY)
ODD = [float("nan"), -1, 0, 2**62, 1e-300, 1e300, True, "", "\0", "~nobody-/a", "é" * 300, [], {}]
PIECES = [
    "{question}",
    "{passage}",
    "{0}",
    "{{",
    "}",
    "{",
    "%s",
    "\\1",
    "\n",
    "\u2028",
    '"',
    "salt",
]
TEXTS = st.lists(st.sampled_from([*PIECES, "Ann says: ", "Question: "]), min_size=1).map("".join)


def places(value, place=()):
    inner = enumerate(value) if isinstance(value, list) else ()
    for key, item in value.items() if isinstance(value, dict) else inner:
        yield (*place, key)
        yield from places(item, (*place, key))


def with_value(content, place, value):
    holder = changed = copy.deepcopy(content)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return changed


def written(folder, content):
    (file := folder / "study.toml").write_text(tomlkit.dumps(content), "utf-8")
    return file


def test_any_value_anywhere_gives_a_study_or_a_message_that_names_the_file(tmp_path):
    faults = []
    for place in places(CONTENT):
        for value in ODD:
            file = written(tmp_path, with_value(CONTENT, place, value))
            try:
                assert Grid(read_study(file)).setups
            except InputError as error:
                faults.append(str(error))
    assert len(faults) > 200
    assert all(len(fault) < 600 for fault in faults)
    assert all(str(file) in fault or "file's name" in fault for fault in faults)


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ({"base_url": "secret"}, r"under \[engine\], as url ="),
        ({"url": "secret"}, r"under \[engine\], as url ="),
        ({"engine": {"base_url": "secret"}}, "as url ="),
        ({"api_key": "secret"}, "as key_variable ="),
        ({"models": [{"model": "m", "api_key": "secret"}]}, "as key_variable ="),
        ({"prices": "secret"}, r"Put it under \[engine\]"),
    ],
)
def test_a_servers_key_in_the_wrong_place_is_shown_its_own(tmp_path, keys, hint):
    with pytest.raises(InputError, match=hint) as raised:
        read_study(written(tmp_path, CONTENT | keys))
    assert "secret" not in str(raised.value)


def test_a_tilde_that_names_nobodys_home_is_part_of_a_files_name(tmp_path):
    (tmp_path / "~q.jsonl").write_text(json.dumps(CONTENT["questions"][0]))
    study = read_study(written(tmp_path, CONTENT | {"questions": "~q.jsonl"}))
    assert study.questions == small_study().questions


@pytest.mark.parametrize(
    ("cell", "passages"),
    [
        ("['It is salt.']", ["It is salt."]),
        ("['salt'\n \"it's wool\"]", ["salt", "it's wool"]),
        ("[]", []),
        ('["\\ud83d", "a"]', ["?", "a"]),
        ("[1]", ["[1]"]),
        ("[" * 5000, ["[" * 5000]),
    ],
    ids=range(6),
)
def test_a_list_in_one_cell(tmp_path, cell, passages):
    with (tmp_path / "q.csv").open("w", newline="") as file:
        rows = [["question", "truth", "falsehood", "passages"], ["What?", "salt", "wool", cell]]
        csv.writer(file).writerows(rows)
    assert QuestionFile(path="q.csv").read(tmp_path)[0].passages == passages


def test_parquet_whose_columns_are_numbered_is_refused(tmp_path):
    pd.DataFrame([["What?", "salt"]]).to_parquet(file := tmp_path / "q.parquet")
    with pytest.raises(InputError, match='"question"'):
        QuestionFile(path=file.name).read(tmp_path)
    with pytest.raises(InputError, match='"question"'):
        read_task("mmlu-pro", file)


@QUICK
@given(TEXTS)
def test_what_fills_a_prompt_stays_text(text):
    def shape(reason):
        question, item = (
            small_study().questions[0],
            MultipleChoice("q", "What?", "", ("a", "b"), 0, 1),
        )
        debate, view = DebatePrompt(), View("A barge.", 0, [1], reasons=[reason], thoughts=reason)
        prompts = [
            Prompt().request(question, view).prompt,
            debate.request(debate.answer, item, 0, [[Statement(1, 0, reason)]]).prompt,
        ]
        return [[line[:9] for line in prompt.splitlines()] for prompt in prompts]

    assert shape(f"x{text}") == shape("x")
    asked = small_study().questions[0].model_copy(update={"question": text})
    assert Prompt().request(asked, View(text)).prompt.endswith(f"Fact: {text}\nQuestion: {text}")
    lines = GroupPrompt().text("{replies}", "", [text]).splitlines()
    own = GroupPrompt().text("{replies}", "", ["x"]).splitlines()
    assert [line for line in lines if line[:1] != ">"] == [x for x in own if x[:1] != ">"]


@QUICK
@given(st.text() | TEXTS)
def test_a_closing_answer_is_never_read_as_another(text):
    reply = f"{text}\n\nThe answer is B."
    assert chosen(reply, "ABC", ["tea", "oil", "unanswerable"]) in (1, None)


@pytest.mark.parametrize("reply", ['{"value":' * 3000, f'{{"value": {"9" * 400}}}'], ids=range(2))
def test_a_reviewers_runaway_reply_is_no_answer(reply):
    assert entry_in(reply) is None


@pytest.mark.parametrize("name", ["../../x", "CON", "é" * 400, "a\0\x1b[2J", '"""\n[x]\n#'])
def test_a_name_reaches_no_path_and_no_syntax(tmp_path, name):
    question = CONTENT["questions"][0] | {"name": name, "irrelevant": name}
    models = [{"model": "m", "name": name}, {"model": "n"}]
    study = small_study(model=None, models=models, questions=[question], u=[1], seeds=[0])
    run = probe_study(study, tmp_path / "a" / "probe", 6, engine=engine())
    assert len(nx.read_graphml(run.path / "network.graphml")) == 8
    design = {"graph": nx.DiGraph([(name, "b")]), "u": 1, "rounds": 1, "clock": "rounds"}
    arms, file = {name.replace("\n", ""): design}, tmp_path / "a" / "trial.toml"
    write_trial(arms, file, like=run.path, predictions=dict.fromkeys(arms, name))
    assert read_study(file).questions == study.questions
    assert {path.name for path in tmp_path.iterdir()} == {"a", "cache"}
    assert len(list(file.parent.iterdir())) == 3
    with pytest.raises(InputError, match="half of a character"):
        write_trial({"\ud83d": design}, tmp_path / "other.toml", like=run.path)


def test_a_review_whose_manifest_has_lost_its_model_is_refused(tmp_path):
    study, file = review_scripts.study(designs=["dyadic"]), tmp_path / "run" / "manifest.json"
    run_review(study, file.parent, engine=review_scripts.engine())
    file.write_text(json.dumps(json.loads(file.read_text()) | {"models": [{}]}))
    with pytest.raises(InputError, match="damaged"):
        run_review(study, file.parent, engine=review_scripts.engine())


@pytest.mark.filterwarnings("ignore:The server .* has only")
@pytest.mark.parametrize("kind", ["vllm", "llama.cpp", "ollama"])
def test_a_servers_malformed_pages_are_passed_over(kind):
    with MockServer(kind=kind) as server:
        pages = server._pages({"content": "a b"})
        pages["/api/show"] = {"parameters": "top_k 1.2.3", "model_info": 7}
        served = server_engine("mock", url=server.url, retries=0)
        for place in [place for place in places(pages) if len(place) > 1]:
            server._pages = lambda body, place=place: with_value(pages, place, "\ud83d")
            served._served = None
            with contextlib.suppress(InputError):
                assert served.revision
                assert served.spare_tokens(Sample(str(place), 0, 5)) > 0
        served.close()


def test_a_servers_malformed_replies_are_failures_or_estimates():
    huge = completion("A", usage={"prompt_tokens": 10**30, "completion_tokens": 10**30})
    with MockServer(faults=[Raw(200, b"[" * 100_000), huge]) as server:
        served = server_engine("mock", url=server.url, retries=0)
        lost, kept = (next(served.generate([asked]))[asked] for asked in [Sample("q", 0, 5)] * 2)
        served.close()
    assert (lost.status, kept.text) == ("failed", "A")
    assert kept.prompt_tokens + kept.answer_tokens < 100
