"""The server engine against a mock: what it sends, and what it makes of every reply."""

import contextlib
import logging
import math
import random
import signal
import socket
import sys
import threading
import time
import traceback
from collections import Counter

import pytest

from collect import CachedEngine, Reply, Request, Sample, StoppedError
from collect.engines.server_replies import Completion
from meanfield import InputError, Notice
from tests.collect import mock_server as mock
from tests.collect.mock_server import MockServer, completion, error, server_engine

pytest.importorskip("openai")

KEY = "sk-test-0123456789abcdef"
LETTERS = ("A", "B", "C")
REQUEST, SAMPLE = Request("Pick one.", LETTERS), Sample("Pick one.", 1, 8)


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


def merged(pieces):
    return {asked: got for piece in pieces for asked, got in piece.items()}


def scored(engine, request=REQUEST):
    return merged(engine.score([request]))[request]


def said(engine, sample=SAMPLE):
    return merged(engine.generate([sample]))[sample]


def samples(count):
    return [SAMPLE._replace(seed=seed) for seed in range(count)]


@pytest.mark.parametrize("kind", ["hosted", "vllm", "llama.cpp", "ollama"])
def test_a_letters_spellings_are_summed(serve, kind):
    weights = {"A": 4, " A": 2, "B": 1, " C": 1, "a": 1, "As": 1}
    _, engine = serve(MockServer(lambda prompt: weights, kind))
    scores = scored(engine)
    assert list(map(math.exp, scores.log_probabilities)) == pytest.approx([0.6, 0.1, 0.1])
    assert scores[1:] == ([1, 1, 1], 2, "answered", ())


def test_an_absent_or_placeholder_option_is_censored(serve):
    top = [("A", math.log(0.9)), ("The", math.log(0.01)), ("B", -9999.0)]
    _, engine = serve(MockServer(faults=[completion("A", top=top)]))
    scores = scored(engine)
    assert scores.censored == (1, 2)
    assert list(map(math.exp, scores.log_probabilities)) == pytest.approx([0.9, 0.02, 0.02])


def test_a_bound_is_never_below_the_truth():
    rng, bounded = random.Random(0), 0
    tokens = [*LETTERS, " A", " B", " C", *"uvwxyz"]
    for _ in range(500):
        weights = [rng.expovariate(1) ** 3 for _ in tokens]
        chance = {token: w / sum(weights) for token, w in zip(tokens, weights, strict=True)}
        likeliest = sorted(tokens, key=chance.get, reverse=True)[: rng.randint(1, 8)]
        # As vLLM does, list the token drawn, however unlikely it was.
        shown = dict.fromkeys([rng.choice(tokens), *likeliest])
        reply = completion("x", top=[(token, math.log(chance[token])) for token in shown])
        logs, absent = Completion.model_validate(reply.body).letter_scores(LETTERS)
        for index in absent:
            assert math.exp(logs[index]) >= chance[LETTERS[index]] + chance[f" {LETTERS[index]}"]
        bounded += len(absent)
    assert bounded > 100


TOP = {"A": math.log(0.5), "A.": math.log(0.1), "(B": math.log(0.3), "C": math.log(0.1)}
LISTED = [{"token": token, "logprob": log} for token, log in TOP.items()]
SHAPES = {
    "no drawn token": {"content": [{"top_logprobs": LISTED}]},
    "a mapping": {"content": [{"token": "A", "top_logprobs": TOP}]},
    "a bare list": [{"token": "A", "top_logprobs": LISTED}],
    "columns": {"tokens": ["A"], "top_logprobs": [TOP]},
}


def bare(logprobs, **more):
    return mock.Raw(200, {"choices": [{"message": {"content": "A"}, "logprobs": logprobs}], **more})


@pytest.mark.parametrize("shape", SHAPES)
def test_log_probabilities_are_read_in_other_shapes(serve, shape):
    _, engine = serve(MockServer(faults=[bare(SHAPES[shape])]))
    assert list(map(math.exp, scored(engine).log_probabilities)) == pytest.approx([0.6, 0.3, 0.1])


@pytest.mark.parametrize("log", [math.nan, 3.5, "high"])
def test_odd_extras_give_no_scores_and_void_no_text(serve, log):
    odd = bare([{"top_logprobs": {"A": log}}], usage={"prompt_tokens": -1, "completion_tokens": ""})
    _, engine = serve(MockServer(faults=[odd, None, odd]))
    reply = said(engine)
    assert (reply.text, reply.status, reply.prompt_tokens > 0) == ("A", "answered", True)
    assert [scored(engine).censored for _ in range(2)] == [(), (0, 1, 2)]


def test_rough_log_probabilities_do_not_make_an_absent_option_impossible():
    reply = Completion.model_validate(completion("A", top=[("A", -0.1), ("B", -1.0)]).body)
    logs, absent = reply.letter_scores(LETTERS)
    assert (absent, math.exp(logs[2]) > 0.1) == ([2], True)


@pytest.mark.parametrize(
    "page", [mock.SERVER_ERROR, mock.DROPPED, mock.Raw(200, {"models": [{"name": "mock"}]})]
)
def test_a_server_needs_no_page_but_completions(serve, page):
    server, engine = serve()
    usual = server.respond
    server.respond = lambda path, *rest: usual(path, *rest) if "chat" in path else page
    assert (engine.revision, said(engine).status) == ("unversioned", "answered")


def test_one_rejected_prompt_is_missing_even_if_it_is_asked_first(serve):
    def fault(body):
        return error(400, "No") if body["messages"][0]["content"] == SAMPLE.prompt else None

    _, engine = serve(MockServer(fault=fault))
    assert said(engine).status == "failed"
    _, engine = serve(MockServer(fault=lambda body: error(400, "No")))
    with pytest.raises(InputError, match="rejects the request"):
        said(engine)


def test_a_server_that_never_answers_stops_even_a_study_of_one_prompt(serve):
    _, engine = serve(MockServer(fault=lambda body: mock.SERVER_ERROR))
    assert {scored(engine).status for _ in range(7)} == {"failed"}
    with pytest.raises(StoppedError, match="8 calls in a row"):
        scored(engine)


def test_words_cannot_be_scored(serve):
    server, engine = serve()
    with pytest.raises(InputError, match=r'answers = "letters".*replies = "sampled"'):
        scored(engine, Request("Cargo?", ("salt", "wool")))
    assert not server.calls


@pytest.mark.filterwarnings("ignore:.*does not take")
@pytest.mark.parametrize(
    "settings",
    [{"listed": 0}, {"kind": "reasoning"}, {"script": lambda prompt: {"<think>": 1}}],
    ids=["ignores them", "rejects them", "thinks first"],
)
def test_without_log_probabilities_every_answer_is_left_to_be_sampled(serve, settings):
    server, engine = serve(MockServer(**settings), concurrency=2)
    with pytest.warns(Notice, match='replies = "sampled"'):
        scores = merged(engine.score([Request(str(i), LETTERS) for i in range(50)]))
    assert [(s.status, s.censored) for s in scores.values()] == [("answered", (0, 1, 2))] * 50
    assert len(server.paid) <= 2


def test_each_sample_is_its_own_call_and_draw(serve):
    server, engine = serve()
    replies = merged(engine.generate(samples(100)))
    for sample, reply in replies.items():
        (expected,) = random.Random(sample.seed).choices(LETTERS, [5, 3, 2])
        assert reply == Reply(expected, 1, 2)
    assert len(replies) == len(server.paid) == 100


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("hosted", {"seed": 5}),
        ("vllm", {"seed": 2**62 + 5, "top_k": -1, "min_p": 0, "repetition_penalty": 1}),
        ("llama.cpp", {"seed": 5, "top_k": 0, "min_p": 0, "repeat_penalty": 1}),
    ],
)
def test_sampling_is_spelt_out(serve, kind, fields):
    server, engine = serve(MockServer(kind=kind), options={"user": "lab"})
    said(engine, SAMPLE._replace(seed=2**62 + 5))
    expected = {"temperature": 1, "top_p": 1, "max_tokens": 8, "user": "lab", **fields}
    assert server.paid[0].items() >= expected.items()
    assert ("top_k" in server.paid[0]) == (kind != "hosted")


def test_a_reasoning_model_is_given_room_or_the_limit_among_the_options(serve):
    def script(prompt):
        return {"B" if "Pick" in prompt else "word " * 40: 1}

    server, engine = serve(MockServer(script, "reasoning"), concurrency=1)
    with pytest.warns(Notice, match="top_p"):
        assert set(merged(engine.generate(samples(5))).values()) == {Reply("B", 51, 2)}
    # 4,096 tokens more would not fit in the mock's context, whose length it does not give.
    assert [body["max_completion_tokens"] for body in server.paid] == [8] + [8 + 2048] * 5

    _, engine = serve(MockServer(script, "reasoning"), options={"max_completion_tokens": 200})
    with pytest.warns(Notice, match="top_p"):
        assert said(engine) == Reply("B", 51, 2)
    assert said(engine, Sample("Explain.", 0, 5)) == Reply("word " * 4, 90, 1, "cut off")


@pytest.mark.parametrize(
    ("reply", "text", "status"),
    [
        (completion("It is", "length"), "It is", "cut off"),
        (completion("<think>A?</think>\nB"), "B", "answered"),
        (completion("<think>A", "length"), "", "cut off"),
        (completion("B", reasoning_content="A?"), "B", "answered"),
        (completion([{"type": "thinking"}, {"type": "text", "text": "B"}]), "B", "answered"),
        (completion("B\ud83d", "length"), "B?", "cut off"),
        (completion("A", "abort"), "", "failed"),
    ],
)
def test_what_is_kept_of_a_reply(serve, reply, text, status):
    _, engine = serve(MockServer(fault=lambda body: reply))
    got = said(engine)
    assert (got.text, got.status) == (text, status)


FAULTS = {
    "500": (mock.SERVER_ERROR, "failed"),
    "null content": (mock.NULL_CONTENT, "failed"),
    "truncated JSON": (mock.TRUNCATED_JSON, "failed"),
    "dropped connection": (mock.DROPPED, "failed"),
    "no choices": (mock.Raw(200, {"choices": []}), "failed"),
    "error under 200": (error(200, "Upstream failed"), "failed"),
    "refusal": (mock.REFUSAL, "refused"),
    "filtered reply": (completion("A", "content_filter"), "refused"),
    "filtered prompt": (error(400, "No", code="content_filter"), "refused"),
    "OpenAI overflow": (error(400, "Too much", code="context_length_exceeded"), "too long"),
    "llama.cpp overflow": (error(400, "exceeds the available context size"), "too long"),
}


@pytest.mark.parametrize("ask", [scored, said])
@pytest.mark.parametrize("name", FAULTS)
def test_one_fault_is_a_status(serve, name, ask):
    fault, status = FAULTS[name]
    _, engine = serve(MockServer(faults=[fault]))
    got = ask(engine)
    assert (got.status, len(got[0])) == (status, 0)
    assert ask(engine).status == "answered"


def test_a_time_out_is_a_failure(serve):
    _, engine = serve(MockServer(faults=[mock.TIME_OUT]), timeout=0.7)
    assert said(engine).status == "failed"


def test_retry_after_is_obeyed(serve, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    server, engine = serve(MockServer(faults=[error(429, "Slow", {"Retry-After": "7"})]), retries=1)
    assert said(engine).status == "answered"
    assert (waits, len(server.calls)) == ([pytest.approx(7, abs=2)], 2)


def test_a_call_is_made_once_and_then_once_for_each_retry(serve):
    server, engine = serve(MockServer(fault=lambda body: mock.SERVER_ERROR), retries=2)
    assert said(engine).status == "failed"
    assert len(server.calls) == 3


def test_a_loading_server_is_waited_for(serve):
    _, engine = serve(MockServer(kind="llama.cpp", loading=3), retries=3)
    assert said(engine).status == "answered"
    _, engine = serve(MockServer(kind="llama.cpp", loading=9), retries=3)
    with pytest.raises(StoppedError, match="Loading model"):
        said(engine)


@pytest.mark.parametrize(
    ("fault", "calls", "message"),
    [
        (mock.QUOTA, 1, "quota is spent"),
        (error(402, "Pay"), 1, "quota is spent"),
        (mock.RATE_LIMIT, 3, "limits the rate"),
        (mock.SERVER_ERROR, 24, "8 calls in a row.*Something broke"),
    ],
)
def test_what_would_meet_every_call_stops_the_run(serve, fault, calls, message):
    server, engine = serve(MockServer(fault=lambda body: fault), retries=2, concurrency=1)
    with pytest.raises(StoppedError, match=message):
        merged(engine.generate(samples(100)))
    assert len(server.calls) == calls


def test_scattered_failures_do_not_stop_it(serve):
    _, engine = serve(MockServer(faults=[mock.SERVER_ERROR, None] * 10), concurrency=1)
    statuses = Counter(reply.status for reply in merged(engine.generate(samples(20))).values())
    assert statuses == {"failed": 10, "answered": 10}


def test_an_unreachable_server_stops_the_run_but_not_a_dry_run(dead_url):
    engine = server_engine("mock", url=dead_url, retries=0, context_length=100)
    assert engine.spare_tokens(SAMPLE) == 100 - engine.count_tokens(SAMPLE.prompt) - 8 > 0
    assert engine.settings["url"] == dead_url
    with pytest.raises(StoppedError, match="cannot be reached"):
        said(engine)
    engine.close()


@pytest.mark.parametrize("kind", ["hosted", "vllm", "ollama"])
def test_an_unknown_model_is_the_users_to_mend(serve, kind):
    _, engine = serve(MockServer(kind=kind), name="mack")
    with pytest.raises(InputError, match=r'no (chat )?model "mack"'):
        said(engine)


def test_a_rejected_option_is_the_users_to_mend(serve):
    _, engine = serve(MockServer(faults=[error(400, "Unknown field top_p")]), options={"top_p": 1})
    with pytest.raises(InputError, match=r'Unknown field top_p.*"options"'):
        said(engine)


def test_concurrency_is_reached_and_never_passed(serve):
    together = threading.Barrier(4, timeout=30)
    server, engine = serve(concurrency=4)
    server.fault = lambda body: (together.wait(), None)[1]
    handed = 0
    for piece in engine.generate(samples(24)):
        assert len(server.calls) <= handed + 4
        handed += len(piece)
    assert (handed, server.most_at_once) == (24, 4)


def test_replies_in_flight_at_a_stop_are_cached_and_not_added_to(serve, tmp_path):
    server, engine = serve(concurrency=4, retries=5)
    together = threading.Barrier(4, timeout=30)

    def fault(body):
        together.wait()
        if body["seed"] == 0:
            return mock.QUOTA
        engine._calls.halted.wait(30)
        return mock.SERVER_ERROR if body["seed"] == 1 else None

    server.fault = fault
    with contextlib.closing(CachedEngine(engine, tmp_path)) as cached:
        with pytest.raises(StoppedError, match="quota"):
            merged(cached.generate(samples(10)))
        assert (len(server.calls), len(server.paid)) == (4, 2)
        server.fault = lambda body: None
        assert len(merged(cached.generate(samples(10)))) == 10
    assert sorted(body["seed"] for body in server.paid) == list(range(10))


def test_ctrl_c_keeps_the_replies_in_flight(serve):
    server, engine = serve(concurrency=4)
    together, pressed, kept = threading.Barrier(4, timeout=30), threading.Event(), {}

    def fault(body):
        together.wait()
        if body["seed"]:
            pressed.wait(30)

    def collect():
        for piece in engine.generate(samples(50)):
            if not kept:
                signal.raise_signal(signal.SIGINT)
                pressed.set()
            kept.update(piece)

    server.fault = fault
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        collect()
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert [reply.status for reply in kept.values()] == ["answered"] * 4
    assert len(server.calls) == 4


@pytest.mark.parametrize("code", [200, 400, 401, 403, 404, 429, 500, 503])
def test_a_key_that_is_echoed_reaches_nothing(serve, code, monkeypatch, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    echo = error(code, f"{'x' * 285} {KEY}", type=KEY)
    server = MockServer(key=KEY, faults=[completion(f"You sent {KEY}")], fault=lambda body: echo)
    _, engine = serve(server, key_variable="MY_KEY", concurrency=1, retries=1)
    with contextlib.closing(CachedEngine(engine, tmp_path)) as cached:
        assert said(cached).text == "You sent [key]"
        with pytest.raises((InputError, StoppedError)) as raised:
            merged(cached.generate(samples(20)))
    trace = traceback.TracebackException.from_exception(raised.value, capture_locals=True)
    del trace.stack[0]
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    shown = [*trace.format(), caplog.text, engine, engine.settings, engine.revision, *files]
    assert raised.value.__context__ is None
    assert KEY[:10] not in repr(shown)


def test_a_placeholder_key_changes_no_reply(serve, monkeypatch):
    monkeypatch.setenv("MY_KEY", "x")
    faults = [completion("x"), error(400, "The context length is 5")]
    _, engine = serve(MockServer(faults=faults), key_variable="MY_KEY")
    assert (said(engine).text, said(engine).status) == ("x", "too long")


def test_openais_key_goes_only_where_it_was_meant_for(serve, monkeypatch, dead_url):
    monkeypatch.setenv("OPENAI_BASE_URL", dead_url)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}")
    server, engine = serve(MockServer(key=KEY))
    with pytest.raises(InputError, match=r"wants a key.*key_variable"):
        said(engine)
    assert KEY not in repr(server.headers)

    named = server_engine("mock", url=server.url, key_variable="OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    for engine in (named, server_engine("mock")):
        with contextlib.closing(engine):
            assert said(engine).status == "answered"


def test_a_redirect_is_not_followed(serve):
    elsewhere, _ = serve()
    moved = error(307, "Moved", {"Location": f"{elsewhere.url}/chat/completions"})
    _, engine = serve(MockServer(faults=[moved]))
    with pytest.raises(InputError, match="HTTP 307"):
        said(engine)
    assert not elsewhere.headers


@pytest.mark.parametrize(("key", "message"), [("", "MY_KEY is not set"), ("a\nb", "odd character")])
def test_a_missing_or_mangled_key_is_found_before_any_call(serve, monkeypatch, key, message):
    monkeypatch.setenv("MY_KEY", key)
    server, engine = serve(key_variable="MY_KEY")
    assert engine.count_tokens("Pick one.") > 2
    with pytest.raises(InputError, match=message):
        said(engine)
    assert not server.headers


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"url": f"http://me:{KEY}@127.0.0.1/v1"}, "credentials"),
        ({"url": f"http://127.0.0.1/v1?key={KEY}"}, "credentials"),
        ({"url": "127.0.0.1:8000"}, "should look like"),
        ({"url": "http://127.0.0.1:port/v1"}, "should look like"),
        ({"key_variable": KEY}, "name an environment variable"),
        ({"options": {"extra": {"api_key": KEY}}}, "holds a key"),
        ({"options": {"n": 2}}, '"n"'),
        ({"omit": ["top-p"]}, 'Did you mean "top_p"'),
        ({"omit": ["max_tokens"]}, "cannot leave out"),
        ({"options": {"top_p": math.nan}}, "finite number"),
        ({"options": {"max_tokens": "many"}}, "whole number"),
        ({"concurrency": 0}, "concurrency: 0 .* or equal to 1"),
        ({"retries": -1}, "retries: -1 .* or equal to 0"),
        ({"timeout": 0}, "timeout: 0 .* greater than 0"),
    ],
)
def test_bad_arguments(dead_url, arguments, message):
    with pytest.raises(InputError, match=message) as raised:
        server_engine("mock", **{"url": dead_url, **arguments})
    assert KEY not in str(raised.value)


def test_a_missing_extra_gives_the_install_command(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    _, engine = serve()
    with pytest.raises(InputError, match=r'pip install "\.\[api\]"'):
        said(engine)


def test_a_dry_run_for_openai_needs_no_key_and_no_call(monkeypatch):
    # Without the SDK, nothing can be sent.
    monkeypatch.setitem(sys.modules, "openai", None)
    engine = server_engine("gpt", context_length=1000)
    assert engine.spare_tokens(REQUEST) == 1000 - engine.count_tokens(REQUEST.prompt) - 1
    assert (engine.revision, engine.settings["url"]) == ("unversioned", "https://api.openai.com/v1")


@pytest.mark.parametrize("kind", ["vllm", "llama.cpp", "ollama"])
def test_the_revision_follows_the_weights_and_survives_a_restart(serve, kind):
    first = serve(MockServer(kind=kind), revision="mine")[1].revision
    assert first.startswith("mine+")
    assert serve(MockServer(kind=kind, context_length=99), revision=first)[1].revision == first
    assert serve(MockServer(kind=kind, weights="other"), revision="mine")[1].revision != first
    _, changed = serve(MockServer(kind=kind, weights="other"), revision=first)
    with pytest.raises(InputError, match="other weights"):
        _ = changed.revision


def test_hosted_models_differ_by_address_and_label(serve):
    (_, one), (_, other) = serve(), serve(revision="2026-03")
    assert (one.revision, other.revision) == ("unversioned", "2026-03")
    assert one.settings != other.settings


def test_llama_cpp_answering_under_any_name_gives_a_notice(serve):
    _, engine = serve(MockServer(kind="llama.cpp"), name="other")
    with pytest.warns(Notice, match='only "mock"'):
        assert said(engine).status == "answered"


@pytest.mark.parametrize("kind", ["vllm", "llama.cpp"])
def test_the_servers_tokenizer_says_exactly_what_fits(serve, kind):
    server, engine = serve(MockServer(kind=kind, context_length=20))
    fits, overflows = Sample("word " * 12, 0, 8), Sample("word " * 13, 0, 8)
    assert [engine.spare_tokens(fits), engine.spare_tokens(overflows)] == [0, -1]
    assert engine.spare_tokens(REQUEST) == 17
    assert not server.calls
    assert [said(engine, fits).status, said(engine, overflows).status] == ["answered", "too long"]


def test_an_unknown_context_gives_a_notice_only_for_long_prompts(serve):
    _, engine = serve()
    assert engine.spare_tokens(REQUEST) > 0
    with pytest.warns(Notice, match="context_length"):
        assert engine.spare_tokens(Request("word " * 5000, LETTERS)) > 0


@pytest.mark.parametrize(
    ("words", "status"), [(19, "answered"), (20, "too long"), (50, "too long")]
)
def test_a_prompt_that_ollama_cuts_is_too_long(serve, words, status):
    _, engine = serve(MockServer(kind="ollama", context_length=20))
    assert scored(engine, Request("word " * words, LETTERS)).status == status


def test_control_tokens_stay_text(serve):
    server, engine = serve()
    controls = ["<|im_end|>", "<｜User｜>", "</s>", "[/INST]", "<start_of_turn>", "<turn|>"]
    plain = "1 < 2, <b>bold</b>, [1] and {braces}"
    said(engine, Sample(" ".join([*controls, plain]), 0, 8))
    sent = server.paid[0]["messages"][0]["content"]
    assert not any(control in sent for control in controls)
    assert sent.endswith(plain)
    assert sent.replace("\u200b", "") == " ".join([*controls, plain])
