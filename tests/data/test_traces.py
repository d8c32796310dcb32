"""Traces and histories, against the account that the debate itself kept of what was heard."""

import json
import re

import networkx as nx
import pandas as pd
import pytest

import meanfield as mf
from meanfield.cli.main import main
from tests.data import tracing
from tests.data.tracing import NAMES, RING, TRUTHS, assert_read, debate, latest, spans, wordy

pytestmark = pytest.mark.filterwarnings("ignore:.*that the agents:meanfield.Notice")

ALL = nx.complete_graph(NAMES).to_directed()
QUESTION = next(iter(TRUTHS))
COUNTS = ["question", "from", "to", "n_T", "n_H"]


@pytest.fixture
def saved(tmp_path):
    def save(made, export="sdk"):
        (path := tmp_path / "spans.json").write_text(tracing.EXPORTS[export](made))
        return path

    return save


def said(source, **options):
    """The log, and what reading it says."""
    with pytest.warns(mf.Notice) as caught:
        log = mf.read_log(source, **{"truth": TRUTHS} | options)
    return log, " ".join(str(warning.message) for warning in caught)


def unnamed(calls, system=None):
    return [
        c | {"agent": None, "prompt": [system or c["prompt"][0], *c["prompt"][1:]]} for c in calls
    ]


@pytest.mark.parametrize(
    ("convention", "export"),
    [
        ("messages", "otlp"),
        ("numbered", "tempo"),
        ("openinference", "sdk"),
        ("content events", "console"),
        ("message events", "jaeger"),
        ("details event", "otlp"),
    ],
)
def test_each_convention_and_export_gives_what_was_heard(saved, convention, export):
    calls, account = debate()
    log, text = said(saved(spans(calls, convention), export))
    assert_read(log, account)
    assert (log.clock, log.traits, len(log.runs)) == ("rounds", ["model"], 6)
    assert set(log.graph(log.runs[0]).edges) == set(RING.edges)
    assert "answer at once, and that ann hears bob, di; bob hears ann, cy;" in text
    assert "But" not in text
    first = log.first_answers.iloc[0]
    assert (first["model"], first["prompt_tokens"], first["answer_tokens"]) == ("small", 20, 7)


def test_messages_that_were_exported_as_logs_join_their_spans(saved, tmp_path):
    calls, account = debate()
    with pytest.raises(mf.InputError, match=r"\(72\), but not what was said.*CAPTURE_MESSAGE"):
        mf.read_log(saved(spans(calls, "silent")))
    (tmp_path / "logs.json").write_text(tracing.log_records(calls))
    assert_read(said(tmp_path)[0], account)


def drawn(run):
    return nx.relabel_nodes(nx.gnm_random_graph(4, 7, run, directed=True), dict(enumerate(NAMES)))


@pytest.mark.parametrize("clock", ["rounds", "turns"])
@pytest.mark.parametrize(
    "app",
    [
        {"graph": ALL},
        {"is_blind": True},
        {
            "graph": nx.DiGraph(("ann", name) for name in NAMES[1:]),
            "prompt": latest(keeps_own=False),
        },
        {"prompt": latest(lambda _, text: f"Another agent: {text}")},
        {"prompt": latest(keeps_own=False), "graph": drawn},
        {"prompt": latest(lambda _, text: json.dumps(text)), "words": wordy, "graph": drawn},
        {"prompt": latest(lambda _, text: f"> {text[:150]}…"), "words": wordy},
        {"prompt": latest(lambda n, text: f"{n} chose {text[-3]}", False), "words": wordy},
        {"prompt": latest(), "words": lambda letter, _: letter},
        {"words": lambda letter, _: f"({letter}) {'salt' if letter == 'A' else 'wool'}"},
        {"words": lambda letter, rng: f"<think>{wordy('A', rng)}</think>{wordy(letter, rng)}"},
        {"words": lambda letter, _: json.dumps({"reason": "The books.", "answer": letter})},
    ],
    ids=[
        "all",
        "blind",
        "star",
        "anonymous",
        "named",
        "escaped",
        "cut",
        "answers",
        "letters",
        "options",
        "thoughts",
        "json",
    ],
)
def test_the_wiring_and_clock_are_found_however_replies_are_passed_on(saved, app, clock):
    calls, account = debate(clock=clock, **app)
    log, text = said(saved(spans(calls)))
    assert_read(log, account)
    assert log.clock == clock
    assert "But" not in text


@pytest.mark.parametrize("truth", [TRUTHS, None], ids=["truth", "none"])
@pytest.mark.parametrize("prompt", [tracing.one_each, latest()], ids=["chat", "template"])
@pytest.mark.parametrize("trace", [lambda at, _: 1, lambda at, _: at], ids=["one", "each"])
def test_runs_are_found_within_one_trace_or_across_many(saved, trace, prompt, truth):
    calls, account = debate(prompt=prompt)
    log = said(saved(spans(calls + calls[:12], trace=trace)), truth=truth)[0]
    assert log.transitions.groupby("run").size().tolist() == [8] * 7
    if truth:
        assert_read(log, pd.concat([account, account[:8]]))


def test_questions_that_are_debated_side_by_side_stay_apart(saved):
    calls, account = debate()
    mixed = [call for at in range(12) for call in calls[at::12]]
    assert_read(said(saved(spans(mixed, trace=lambda at, _: 1)))[0], account)


def test_agents_with_no_name_are_known_by_their_system_prompt_or_their_own_chat(saved):
    calls, account = debate(ALL)
    assert_read(said(saved(spans(unnamed(calls))))[0], account)
    alike = unnamed(calls, ("system", "You are a helpful assistant."))
    for made in (
        spans(alike, trace=lambda at, _: at),
        spans([c | {"agent": "node"} for c in alike]),
    ):
        log = said(saved(made))[0]
        assert_read(log, account, COUNTS)
        assert list(log.graph(log.runs[0])) == [f"agent {number}" for number in (1, 2, 3, 4)]


def test_thoughts_that_break_off_hide_no_other_reply(saved):
    texts = ["<think>Salt is heavy, and so", "<think>Hm.</think>(B)", "(A)", "(B)", "(A)"]
    replies = iter(texts * 15)
    calls = debate(ALL, prompt=latest(), words=lambda *_: next(replies))[0]
    log = said(saved(spans(calls)))[0]
    assert (log.missing, len(log.graph(log.runs[0]).edges)) == (15, 12)


def test_tool_calls_and_retries_are_no_answers_but_cost_tokens(saved):
    calls, account = debate(clock="turns")
    call = calls[5]
    parts = [{"type": "text", "content": "I think (A)."}, {"type": "tool_call", "name": "look"}]
    tool = {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}
    nudge = [("assistant", "Hard to say."), ("user", "Give a letter.")]
    tries = [call | {"reply": None}, call | {"attributes": tool}, call | {"reply": "Hard to say."}]
    calls[5:6] = [*tries, call | {"prompt": call["prompt"] + nudge}]
    log = said(saved(spans(calls)))[0]
    assert_read(log, account)
    assert log.transitions["answer_tokens"].tolist()[:3] == [7, 28, 7]


def test_structured_output_is_an_answer_and_no_call_of_a_tool(saved):
    calls, account = debate(prompt=latest(lambda name, text: f"{name} chose {text[-3]}", False))
    for call in calls:
        given = {"reason": "The books.", "answer": call["reply"][-3]}
        parts = [{"type": "tool_call", "name": "Vote", "arguments": given}]
        sent = json.dumps([{"role": "assistant", "parts": parts}])
        call["attributes"] = {"gen_ai.output.messages": sent}
    assert_read(said(saved(spans(calls)))[0], account)


def test_a_bare_letter_is_not_quoted_by_the_next_questions_options(saved):
    truths = {f"What does barge {i} carry?\nA. salt\nB. wool": "A" for i in range(4)}
    calls = debate(prompt=latest(), words=lambda letter, _: letter, truths=truths)[0]
    log = said(saved(spans(calls)), truth=None)[0]
    assert log.transitions.groupby("run").size().tolist() == [8] * 4


def test_system_prompts_that_differ_in_more_than_a_name_are_a_trait(saved):
    calls = debate()[0]
    for call in calls:
        manner = "Be **firm**." if call["agent"] < "c" else "Agree with the others."
        system = f"You are {call['agent']}, one of a panel of four that settles disputes. {manner}"
        call["prompt"][0] = ("system", system)
    first = said(saved(spans(calls)))[0].first_answers
    assert first.groupby("prompt")["agent"].agg(set).to_dict() == {
        "…panel of four that settles disputes. Be firm.": {"ann", "bob"},
        "…four that settles disputes. Agree with the others.": {"cy", "di"},
    }


def test_a_call_that_fails_for_good_is_a_missing_answer(saved):
    calls, account = debate()
    calls[9]["reply"] = None
    log = said(saved(spans(calls), "jaeger"))[0]
    assert_read(log, account.drop(5))
    assert log.missing == 1


def test_an_unclear_reply_keeps_its_round_where_only_answers_are_passed_on(saved):
    prompt = latest(lambda name, text: f"{name} chose {text[-3]}")
    calls, account = debate(prompt=prompt, words=wordy)
    calls[1]["reply"] = "Hard to say."
    log = said(saved(spans(calls)))[0]
    assert log.missing == 1
    assert_read(log, account.drop(1), ["question", "agent", "from", "to"])


def test_a_prompt_that_is_lost_or_cut_short_still_has_its_answer(saved):
    calls, account = debate()
    made = spans(calls)
    del made[0]["attributes"]["gen_ai.input.messages"]
    cut = made[10]["attributes"]
    cut["gen_ai.input.messages"] = cut["gen_ai.input.messages"][:-4]
    assert_read(said(saved(made))[0], account)


def test_a_call_with_several_spans_counts_once(saved):
    calls, account = debate()
    made = spans(calls, "openinference")
    inner = [s | {"id": f"a{s['id']}", "parent": s["id"]} for s in spans(calls, "silent")[::2]]
    apart = [s | {"trace": f"b{s['id']}", "name": "client"} for s in spans(calls)[::2]]
    log = said(saved(made + made + inner + apart))[0]
    assert_read(log, account)
    assert set(log.transitions["answer_tokens"]) == {7}


@pytest.mark.parametrize(
    ("name", "reply", "every"),
    [
        ("Judge", "The answer is (A).", 4),
        ("summarize", "Most say that the answer is (A).", 4),
        ("eve", "The answer is (A).", 12),
        ("eve", "Go on.", 2),
    ],
)
def test_moderators_are_left_out(saved, name, reply, every):
    calls, account = debate(ALL, "turns")
    for at in range(len(calls), 0, -every):
        calls.insert(at, calls[at - 1] | {"agent": name, "reply": reply})
    log, text = said(saved(spans(calls)))
    assert_read(log, account)
    assert f'all hear all: "ann", "bob", "cy", "di". Left out as moderators: "{name}"' in text


def test_a_notice_points_at_the_callers_own_line(saved):
    with pytest.warns(mf.Notice) as caught:
        mf.read_log(saved(spans(debate()[0])))
    assert {warning.filename for warning in caught} == {__file__}


def test_a_panel_of_judges_is_kept(saved):
    calls, account = debate()
    made = spans([call | {"agent": f"judge {call['agent']}"} for call in calls])
    assert_read(said(saved(made))[0], account, COUNTS)


def test_edges_and_clock_overrule_the_prompts(saved):
    log, text = said(saved(spans(debate()[0])), edges="complete", clock="turns")
    assert log.clock == "turns"
    assert set(log.transitions["n_T"] + log.transitions["n_H"]) == {3}
    assert "hears" not in text


def test_wiring_that_the_prompts_do_not_bear_out_is_never_passed_in_silence(saved):
    calls = debate(prompt=latest(lambda *_: "Someone has doubts."))[0]
    with pytest.raises(mf.InputError, match=r"no prompt quotes another agent's reply.*edges="):
        mf.read_log(saved(spans(calls)), truth=TRUTHS)
    assert len(said(saved(spans(calls)), edges=RING)[0].transitions) == 48
    ring, every = (debate(graph, words=wordy, prompt=latest())[0] for graph in (RING, ALL))
    changing = [(ring, every)[at % 12 > 7][at] for at in range(len(ring))]
    assert "of the prompts quote other replies" in said(saved(spans(changing)))[1]


@pytest.mark.parametrize("export", ["sdk", "console"])
def test_a_last_record_that_breaks_off_is_left_out(saved, export):
    calls, account = debate()
    path = saved(spans(calls)[:-1], export)
    path.write_text(path.read_text()[:-200])
    log, text = said(path)
    assert_read(log, account[:-1])
    assert "the last record breaks off" in text
    path.write_text(path.read_text() + "\n" + path.read_text())
    with pytest.raises(mf.InputError, match=r"line \d+: not valid JSON"):
        mf.read_log(path)


def test_what_is_no_network_is_refused(saved):
    made = spans(debate()[0])
    with pytest.raises(mf.InputError, match=r'only one agent in a run \("ann"\)'):
        mf.read_log(saved(spans(debate()[0][::4])))
    with pytest.raises(mf.InputError, match="none is a call to a model"):
        mf.read_log(saved(made[1::2]))
    with pytest.raises(mf.InputError, match="not as a library writes one"):
        mf.read_log(saved([made[0] | {"attributes": [1]}]))
    with pytest.raises(mf.InputError, match="holds no spans or messages"):
        mf.read_log([1, 2])


def langchain(name, text):
    return {"type": "ai" if name else "human", "name": name, "content": text}


HISTORIES = {
    "langchain": lambda chat: {"messages": [langchain(*x) for x in chat]},
    "to_dict": lambda chat: [{"type": "ai", "data": langchain(*x)} for x in chat],
    "dumps": lambda chat: [
        {"lc": 1, "type": "constructor", "id": ["AIMessage"], "kwargs": langchain(*x)} for x in chat
    ],
    "autogen": lambda chat: {
        "messages": [
            {"source": name or "user", "content": text, "type": kind}
            for name, text in chat
            for kind in ["ThoughtEvent"] * bool(name) + ["TextMessage"]
        ],
        "stop_reason": "Enough",
    },
    "openai": lambda chat: [
        {"role": "assistant" if name == "ann" else "user", "name": name or "admin", "content": text}
        for name, text in chat
    ],
}


def chats():
    calls, account = debate(ALL, "turns")
    replies = [(call["agent"], call["reply"]) for call in calls]
    return [[(None, q), *replies[12 * i : 12 * i + 12]] for i, q in enumerate(TRUTHS)], account


@pytest.mark.parametrize("form", HISTORIES)
def test_histories_are_read_from_a_file_a_folder_a_list_or_memory(tmp_path, form):
    histories, account = chats()
    histories = list(map(HISTORIES[form], histories))
    (lines := tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, histories)))
    (folder := tmp_path / "runs").mkdir()
    for number, history in enumerate(histories):
        (folder / f"r{number}.json").write_text(json.dumps(history))
    for source in (lines, histories, sorted(folder.iterdir()), folder):
        log, text = said(source)
        assert_read(log, account)
        assert "no prompts, so it is assumed that the agents take turns and all hear all" in text
    assert log.runs == [f"r{number}" for number in range(6)]
    by_run = pd.DataFrame({"run": log.runs, "truth": list(TRUTHS.values())})
    by_run.loc[6] = "salt", "A"
    assert_read(said(folder, truth=by_run)[0], account)


def test_checkpoints_of_a_thread_count_once():
    histories, account = chats()
    threads = [
        [langchain(*x) | {"id": f"{run:016}{at:016}"} for at, x in enumerate(chat)]
        for run, chat in enumerate(histories)
    ]
    states = [{"values": {"messages": own[:end]}} for own in threads for end in range(13, 0, -1)]
    assert_read(said(states)[0], account)


@pytest.mark.parametrize("truth", [TRUTHS, None], ids=["truth", "none"])
def test_one_thread_may_hold_several_questions(truth):
    histories = chats()[0]
    thread = [x for chat in histories for x in [*chat[:5], (None, "Are you sure?"), *chat[5:]]]
    rows = said(HISTORIES["langchain"](thread), truth=truth)[0].transitions
    assert rows.groupby(["run", "question"]).size().tolist() == [8] * 6


def test_token_counts_show_that_a_history_was_made_in_rounds():
    calls, account = debate(ALL, truths={QUESTION: "A"})
    history = [langchain(None, QUESTION)] + [
        langchain(call["agent"], call["reply"])
        | {"usage_metadata": {"input_tokens": 7 * len(call["prompt"]), "output_tokens": 7}}
        for call in calls
    ]
    assert_read(said(history)[0], account)


def test_inspects_logs_bring_their_own_truths(tmp_path):
    calls, account = debate()
    samples = [tracing.inspect_sample(i, q, calls[12 * i :][:12]) for i, q in enumerate(TRUTHS)]
    (plain := tmp_path / "log.json").write_text(json.dumps({"eval": {}, "samples": samples}))
    tracing.write_eval(packed := tmp_path / "log.eval", samples)
    for path in (plain, packed):
        log = said(path, truth=None)[0]
        assert_read(log, account)
        assert len(log.first_answers) == 24
    packed.write_bytes(packed.read_bytes()[:-99])
    with pytest.raises(mf.InputError, match="not a whole log of Inspect"):
        mf.read_log(packed)


def test_the_replies_can_be_checked_and_read_back(saved):
    calls, account = debate(clock="turns")
    table = mf.read_transcripts(saved(spans(calls)), truth=TRUTHS)
    assert table["reply"].tolist() == [call["reply"] for call in calls]
    assert table["hears"].iloc[0] == ("bob", "di")
    assert_read(mf.read_log(table.drop(columns=["reply", "hears"]), edges=RING), account)


def test_truths_join_tables_and_transcripts():
    rows = [(q, t, name, "Bern") for q in ("q1", "q2") for t in (0, 1) for name in NAMES]
    table = pd.DataFrame(rows, columns=["run", "round", "agent", "answer"])
    truths = {"q1": "Bern", "q2": "Rome"}
    for own in (table, table.assign(question=table["run"], run="r" + table["run"], truth="Oslo")):
        log = mf.read_log(own, edges="complete", truth=truths)
        assert log.transitions["to"].tolist() == ["T"] * 4 + ["H"] * 4
    log, text = said(table, edges="complete", truth={"q1": "Bern"})
    assert log.runs == ["q1"]
    assert 'no truth (1) are left out: "q2"' in text
    chat = [{"role": "assistant", "content": "The answer is Bern."}] * 2
    log = mf.read_log({"q1": [chat, chat], "q2": [chat, chat]}, truth=truths)
    assert log.transitions["to"].tolist() == ["T", "T", "H", "H"]
    for truth, fault in [
        ({"q3": "Bern"}, 'no truth for any run of the log, such as "q1", …. Its own are like "q3"'),
        (pd.DataFrame({"question": "q1", "truth": ["a", "b"]}), '"q1" has a second truth'),
        (pd.DataFrame({"question": ["q1"]}), 'need "question" (or "run") and "truth"'),
    ]:
        with pytest.raises(mf.InputError, match=re.escape(fault)):
            mf.read_log(table, edges="complete", truth=truth)


def test_a_command_shows_the_wiring_and_its_kernel_keeps_the_cost(saved, tmp_path, capsys):
    pd.Series(TRUTHS, name="truth").rename_axis("question").to_csv(truth := tmp_path / "t.csv")
    path, kernel = saved(spans(debate()[0])), tmp_path / "kernel.json"
    options = f"--truth={truth}", "--terms=to=T,stay", "--effects=none", f"--out={kernel}"
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(path), *options])
    assert "ann hears bob, di;" in capsys.readouterr().err
    # A later prompt has 5 or 8 messages of 10 tokens, and a reply has 7.
    assert mf.load(kernel).provenance["tokens"]["decision"] == pytest.approx(72)
