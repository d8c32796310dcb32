"""What particular services do, as their documentation and bug reports give it, on a mock."""

import math

import pytest

from collect import Reply, Request, Sample, StoppedError
from collect.engines.settings import EngineSettings
from meanfield import Notice
from tests.collect.mock_server import MockServer, Raw, completion, error
from tests.collect.test_server import LETTERS, said, scored

pytest.importorskip("openai")

CHANCES = pytest.approx([0.5, 0.3, 0.2])
THOUGHT = "Secretly, I lean to A."
SWITCHES = {
    "vllm": lambda body: body["chat_template_kwargs"].get("enable_thinking", True),
    "llama.cpp": lambda body: body["chat_template_kwargs"].get("enable_thinking", True),
    "ollama": lambda body: body.get("reasoning_effort") != "none",
}
PLAIN_OLLAMA = {"parameters": "top_k 0", "capabilities": ["completion", "thinking"]}


def chances(engine):
    return list(map(math.exp, scored(engine).log_probabilities))


def thinker(whole, cut, is_on=lambda body: True):
    """A model that needs 300 tokens to think. `whole` and `cut` are its message's fields."""

    def fault(body):
        if not is_on(body):
            return None
        written = min(body["max_tokens"], 301)
        usage = {"prompt_tokens": 2, "completion_tokens": written}
        if written < 301:
            return completion(finish="length", usage=usage, **cut)
        return completion(usage=usage, **whole)

    return fault


THINKERS = {
    "tags": ({"content": f"<think>{THOUGHT}</think>\nB"}, {"content": f"<think>{THOUGHT}"}),
    "reasoning_content": (
        {"content": "B", "reasoning_content": THOUGHT},
        {"content": None, "reasoning_content": THOUGHT},
    ),
    "reasoning": (
        {"content": "B", "reasoning": THOUGHT, "reasoning_content": None},
        {"content": "", "reasoning": THOUGHT, "reasoning_content": None},
    ),
    "harmony": (
        {
            "content": f"<|channel|>analysis<|message|>{THOUGHT}<|end|>"
            "<|start|>assistant<|channel|>final<|message|>B"
        },
        {"content": f"<|channel|>analysis<|message|>{THOUGHT}"},
    ),
    "harmony without tags": (
        {"content": f"analysis{THOUGHT}assistantfinalB"},
        {"content": f"analysis{THOUGHT}"},
    ),
    "hidden": ({"content": "B"}, {"content": ""}),
}


@pytest.mark.parametrize("style", THINKERS)
def test_a_thinking_model_answers_with_no_options_and_its_thoughts_are_dropped(serve, style):
    server, engine = serve(MockServer(fault=thinker(*THINKERS[style])))
    with pytest.warns(Notice, match="reasons before it answers"):
        assert scored(engine).censored == (0, 1, 2)
    assert [said(engine), said(engine)] == [Reply("B", 301, 2)] * 2
    assert [body["max_tokens"] for body in server.calls] == [1, 8, 4104, 4104]


def test_one_stray_tag_does_not_make_a_thinking_model(serve):
    faults = [None] * 20 + [completion("</thought> A"), completion("It is", "length")]
    server, engine = serve(MockServer(faults=faults))
    assert [said(engine).text for _ in range(22)][-2:] == ["A", "It is"]
    assert {body["max_tokens"] for body in server.calls} == {8}


@pytest.mark.parametrize("kind", SWITCHES)
def test_thinking_is_switched_off_for_scores_where_a_request_can(serve, kind):
    fault = thinker(*THINKERS["reasoning"], SWITCHES[kind])
    pages = {"/api/show": PLAIN_OLLAMA | {"parameters": "top_k 0\nnum_ctx 1000"}}
    server, engine = serve(MockServer(kind=kind, fault=fault, pages=pages, context_length=1000))
    assert chances(engine) == CHANCES
    assert said(engine) == Reply("B", 301, 2)
    assert server.calls[-1]["max_tokens"] == 1000 - engine.count_tokens("Pick one.")


@pytest.mark.parametrize("kind", ["vllm", "llama.cpp"])
@pytest.mark.parametrize(("options", "text"), [({}, "B"), ({"max_tokens": 100}, "")])
def test_thoughts_that_the_template_opens_are_neither_scored_nor_passed_on(
    serve, kind, options, text
):
    tokens = ["<｜User｜>", "Hi", "<｜Assistant｜>", "<think>", "Ċ"]
    pages = {
        "/tokenize": {"count": 5, "tokens": [0] * 5, "token_strs": tokens},
        "/apply-template": {"prompt": "<｜User｜>Hi<｜Assistant｜><think>\n"},
    }
    fault = thinker({"content": f"{THOUGHT}</think>B"}, {"content": THOUGHT})
    server, engine = serve(MockServer(kind=kind, fault=fault, pages=pages), options=options)
    with pytest.warns(Notice, match="reasons before it answers"):
        assert scored(engine).censored == (0, 1, 2)
    assert (said(engine).text, len(server.calls)) == (text, 1)


@pytest.mark.parametrize("kind", ["vllm", "llama.cpp"])
def test_the_templates_date_is_fixed_and_the_users_arguments_are_added(serve, kind):
    own = {"chat_template_kwargs": {"enable_thinking": True}}
    server, engine = serve(MockServer(kind=kind), options=own)
    said(engine), scored(engine)
    for body in server.calls:
        arguments = body["chat_template_kwargs"]
        assert (arguments["date_string"], arguments["enable_thinking"]) == ("26 Jul 2024", True)


@pytest.mark.parametrize(
    "details",
    [{}, {"completion_tokens_details": {"reasoning_tokens": 386}}],
    ids=["Gemini", "Grok"],
)
def test_thinking_tokens_that_only_the_total_holds_are_counted(serve, details):
    usage = {"prompt_tokens": 12, "completion_tokens": 1, "total_tokens": 399, **details}
    _, engine = serve(MockServer(faults=[completion("B", usage=usage)]))
    assert said(engine) == Reply("B", 387, 12)


def finished(reason, **choice):
    return Raw(200, {"choices": [{"index": 0, "finish_reason": reason, **choice}]})


REFUSALS = {
    "Gemini": finished("content_filter: PROHIBITED_CONTENT"),
    "Gemini, midway": finished("content_filter: RECITATION", message={"content": "A"}),
    "Gemini's own word": finished("SAFETY", message=None),
    "Azure, the reply": finished("content_filter", message={"role": "assistant"}),
    "Azure, the prompt": error(400, "The response was filtered", code="content_filter"),
    "OpenRouter": error(403, "The model requires moderation. Your input was flagged", code=403),
    "DeepSeek": error(400, "Content Exists Risk"),
}


@pytest.mark.parametrize("ask", [scored, said])
@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_is_seen_and_not_retried(serve, name, ask):
    server, engine = serve(MockServer(faults=[REFUSALS[name]]), retries=3)
    got = ask(engine)
    assert (got.status, len(got[0]), len(server.calls)) == ("refused", 0, 1)


def through_openrouter(message):
    return error(400, "Provider returned error", code=400, metadata={"raw": message})


@pytest.mark.parametrize(
    ("rejected", "fault"),
    [
        ("top_p", error(400, "`temperature` and `top_p` cannot both be specified for this model.")),
        ("top_p", error(400, "`top_p` is deprecated for this model.")),
        ("temperature", through_openrouter("`temperature` is deprecated for this model.")),
        ("seed", Raw(400, [{"error": {"message": 'Unknown name "seed": Cannot find field.'}}])),
        ("seed", Raw(422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]})),
    ],
)
def test_a_field_that_is_rejected_in_any_words_is_left_out(serve, rejected, fault):
    server, engine = serve(MockServer(fault=lambda body: fault if rejected in body else None))
    with pytest.warns(Notice, match=f'does not take "{rejected}"'):
        assert [said(engine).status for _ in range(2)] == ["answered"] * 2
    assert len(server.calls) == 3
    assert {"top_p", "temperature", "seed"} - server.calls[-1].keys() == {rejected}


@pytest.mark.parametrize("kind", ["hosted", "vllm", "llama.cpp"])
def test_any_sampling_field_can_be_omitted(serve, kind):
    server, engine = serve(MockServer(kind=kind))
    said(engine)
    fields = server.calls[0].keys() - {"model", "messages", "max_tokens"}
    server, other = serve(MockServer(kind=kind), omit=list(fields))
    said(other)
    assert server.calls[0].keys() == {"model", "messages", "max_tokens"}
    assert other.settings.keys() - engine.settings.keys() == {"omit"}


def test_gpt_5_4_and_azure_are_scored_within_their_caps(serve):
    def fault(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if body["top_logprobs"] > 5:
            return error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
        if body["max_completion_tokens"] < 2:
            return error(400, "Could not finish the message because max_tokens was reached.")
        return None

    server, engine = serve(MockServer(fault=fault))
    assert [chances(engine), chances(engine)] == [CHANCES, CHANCES]
    assert len(server.calls) == 3 + 2


def test_a_reply_that_openai_could_not_finish_is_given_room(serve):
    unfinished = error(400, "Could not finish the message because max_tokens was reached.")
    _, engine = serve(MockServer(faults=[unfinished], context_length=9000))
    assert said(engine, Sample("Pick one.", 1, 128)).status == "answered"


def test_a_number_of_log_probabilities_goes_only_with_scores(serve):
    server, engine = serve(options={"top_logprobs": 3})
    scored(engine), said(engine)
    assert [body.get("top_logprobs") for body in server.calls] == [3, None]


def test_azures_older_address_is_told_the_current_one():
    with pytest.raises(ValueError, match="/openai/v1"):
        EngineSettings(url="http://127.0.0.1/openai/deployments/mine?api-version=2024-10-21")


@pytest.mark.parametrize(
    ("parameters", "stated", "length"),
    [("", 32_000, 32_000), ("", None, 40_960), ("num_ctx 8192", 32_000, 8192)],
)
def test_ollama_is_not_held_to_4096_before_it_has_loaded(serve, parameters, stated, length):
    info = {"general.architecture": "qwen3", "qwen3.context_length": 40_960}
    pages = {"/api/show": {"parameters": parameters, "model_info": info}}
    server = MockServer(kind="ollama", pages=pages, context_length=32_768)
    _, engine = serve(server, context_length=stated)
    request = Request("word " * 6000, LETTERS)
    assert engine.spare_tokens(request) == length - engine.count_tokens(request.prompt) - 1
    assert scored(engine, request).status == "answered"


@pytest.mark.parametrize(
    ("parameters", "mend"),
    [("", "top_k 0"), ("top_k 0\nrepeat_penalty 1.05", "repeat_penalty 1"), ("top_k 0", None)],
)
def test_ollamas_notice_names_only_what_is_in_force(serve, parameters, mend, recwarn):
    _, engine = serve(MockServer(kind="ollama", pages={"/api/show": {"parameters": parameters}}))
    said(engine)
    told = [str(each.message).partition('with "')[2] for each in recwarn if each.category is Notice]
    assert told == [f'PARAMETER {mend}".'] * bool(mend)


@pytest.mark.parametrize(("kind", "owner"), [("ollama", None), ("hosted", "deepseek")])
def test_a_limit_is_sent_under_the_only_name_that_a_server_reads(serve, kind, owner):
    pages = {"/v1/models": {"data": [{"id": "mock", "owned_by": owner}]}} if owner else {}
    server = MockServer(kind=kind, pages=pages | {"/api/show": PLAIN_OLLAMA})
    said(serve(server, options={"max_completion_tokens": 200})[1])
    assert (server.calls[0]["max_tokens"], "max_completion_tokens" in server.calls[0]) == (
        200,
        False,
    )


def test_deepseeks_zero_among_placeholders_is_not_taken_for_certainty(serve):
    reply = completion("A", top=[("A", 0.0), ("B", -9999.0), ("C", -9999.0)])
    _, engine = serve(MockServer(faults=[reply]))
    with pytest.warns(Notice, match="no log-probabilities"):
        assert scored(engine).censored == (0, 1, 2)


def test_openrouter_may_not_shorten_a_prompt_and_its_late_errors_keep_their_meaning(serve):
    pages = {"/v1/models": {"data": [{"id": "mock", "canonical_slug": "mock"}]}}
    faults = [None, error(200, "No credits", code=402), error(403, "Key limit exceeded", code=403)]
    server, engine = serve(MockServer(pages=pages, faults=faults), retries=3)
    said(engine)
    assert server.calls[0]["plugins"] == [{"id": "context-compression", "enabled": False}]
    for _ in range(2):
        with pytest.raises(StoppedError, match="quota is spent"):
            said(engine)
    assert len(server.calls) == 3
