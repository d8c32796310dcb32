"""Real apps under their real instrumentation: each format must give what the model was told."""

import json
import os
from pkgutil import resolve_name

import pytest

import meanfield as mf
from tests.data import apps
from tests.data.tracing import assert_read

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*that the agents")]

ROUNDS, TRUTHS = 4, apps.questions(50)
INSTRUMENTS = {
    "openinference langchain": "openinference.instrumentation.langchain:LangChainInstrumentor",
    "openinference autogen": "openinference.instrumentation.autogen_agentchat:"
    "AutogenAgentChatInstrumentor",
    "genai langchain": "opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor",
    "genai openai": "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor",
}


@pytest.fixture(scope="module")
def memory():
    """Where spans go. AutoGen makes its own, through the one provider that a process may have."""
    own = ("OTEL_", "LANGSMITH_", "LANGCHAIN_", "OPENINFERENCE_")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(own)]:
            patch.delenv(name)
        patch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        yield exporter


def assert_recovered(source, script, clock):
    log = mf.read_log(source, truth=TRUTHS)
    assert log.clock == clock
    assert_read(log, script.account().dropna())
    assert (log.transitions["answer_tokens"] >= 7).all()
    found = mf.fit(log, list(apps.KERNEL), effects=None).summary()
    for term, value in apps.KERNEL.items():
        estimate, error = found.loc[term, ["estimate", "std_error"]]
        assert abs(estimate - value) < 3 * error < 0.75


def selector_chat(script, rounds):
    apps.autogen_chat(script, rounds, selector=True)


@pytest.mark.parametrize(
    ("app", "instruments", "clock"),
    [
        (apps.langgraph_ring, ["openinference langchain"], "rounds"),
        (apps.langgraph_chat, ["openinference langchain"], "turns"),
        (apps.langgraph_chat, ["genai langchain"], "turns"),
        (apps.autogen_chat, ["openinference autogen", "genai openai"], "turns"),
        (selector_chat, ["genai openai"], "turns"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else None,
)
def test_the_kernel_is_recovered_from_spans(memory, tmp_path, app, instruments, clock):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    script, instruments = apps.Script(TRUTHS), [resolve_name(INSTRUMENTS[x])() for x in instruments]
    memory.clear()
    for instrument in instruments:
        instrument.instrument()
    try:
        app(script, ROUNDS)
    finally:
        for instrument in instruments:
            instrument.uninstrument()
    spans = memory.get_finished_spans()
    (lines := tmp_path / "sdk.jsonl").write_text("\n".join(s.to_json(indent=None) for s in spans))
    (otlp := tmp_path / "otlp.json").write_text(MessageToJson(encode_spans(spans), indent=None))
    for source in (lines, otlp, *[spans] * (clock == "rounds")):
        assert_recovered(source, script, clock)


def saved(path, values):
    path.write_text("\n".join(json.dumps(value, default=str) for value in values))
    return path


def test_the_kernel_is_recovered_from_langgraphs_histories(memory, tmp_path):
    from langchain_core.load import dumpd
    from langchain_core.messages import convert_to_openai_messages, messages_to_dict

    states, checkpoints = apps.langgraph_chat(script := apps.Script(TRUTHS), ROUNDS)
    chats = [state["messages"] for state in states]
    for source in (
        states,
        checkpoints,
        saved(tmp_path / "dumped.jsonl", map(dumpd, states)),
        saved(tmp_path / "dicts.jsonl", map(messages_to_dict, chats)),
    ):
        assert_recovered(source, script, "turns")
    log = mf.read_log(list(map(convert_to_openai_messages, chats)), truth=TRUTHS)
    assert_read(log, script.account().dropna())


def test_the_kernel_is_recovered_from_autogens_histories(memory, tmp_path):
    results, states = apps.autogen_chat(script := apps.Script(TRUTHS), ROUNDS, selector=True)
    for source in (
        results,
        saved(tmp_path / "results.jsonl", (result.model_dump() for result in results)),
        saved(tmp_path / "teams.jsonl", states),
    ):
        assert_recovered(source, script, "turns")
