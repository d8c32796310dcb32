"""A debate in plain Python that keeps its own account, and each way to write its calls down."""

import json
import zipfile
from collections import Counter
from datetime import UTC, datetime

import networkx as nx
import numpy as np
import pandas as pd

NAMES = ("ann", "bob", "cy", "di")
RING = nx.cycle_graph(NAMES).to_directed()
TRUTHS = {f"What does barge {i} carry? (A) salt (B) wool": "AB"[i % 2] for i in range(6)}
COLUMNS = ["question", "agent", "from", "to", "n_T", "n_H"]


def terse(letter, _):
    return f"The answer is ({letter})."


def wordy(letter, rng):
    reasons = (f'Page {page} of the "harbour\'s" books says so.\n' for page in rng.choice(999, 6))
    return f"{''.join(reasons)}The answer is ({letter})."


def one_each(question, own, heard):
    """The whole past, a message for each reply."""
    said = sorted([(*x, "assistant") for x in own] + [(*x, "user") for x in heard])
    return [("user", question), *((role, text) for _, _, text, role in said)]


def latest(show=lambda name, text: f"{name}: {text}", keeps_own=True):
    """One message, with the latest reply of each speaker."""

    def prompt(question, own, heard):
        lines = [show(name, text) for name, text in {n: t for _, n, t in heard}.items()]
        lines += [f"You said: {own[-1][2]}"] if own and keeps_own else []
        return [("user", "\n".join([f"Question: {question}", *lines, "Give your answer."]))]

    return prompt


def debate(graph=RING, clock="rounds", prompt=one_each, words=terse, is_blind=False, truths=TRUTHS):
    """The calls of three rounds on each question, and a table of what each agent heard."""
    rng, calls, rows = np.random.default_rng(1), [], []
    for run, (question, truth) in enumerate(truths.items()):
        wiring, said = graph(run) if callable(graph) else graph, []
        for turn in range(3):
            before = list(said)
            for name in NAMES:
                known = before if clock == "rounds" or (is_blind and not turn) else said
                own = [x for x in known if x[1] == name]
                heard = [x for x in known if wiring.has_edge(x[1], name)]
                letter = str(rng.choice(["A", "B"]))
                state = "HT"[letter == truth]
                messages = prompt(question, [x[:3] for x in own], [x[:3] for x in heard])
                said.append((len(said), name, words(letter, rng), state))
                messages = [("system", f"You are {name}."), *messages]
                calls.append({"run": run, "agent": name, "prompt": messages, "reply": said[-1][2]})
                counts = Counter({x[1]: x[3] for x in heard}.values())
                if own:
                    rows.append((question, name, own[-1][3], state, counts["T"], counts["H"]))
    return calls, pd.DataFrame(rows, columns=COLUMNS)


def assert_read(log, account, columns=COLUMNS):
    found, wanted = (sorted(t[columns].to_numpy().tolist()) for t in (log.transitions, account))
    assert found == wanted


def _parts(messages):
    return [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in messages]


def _flat(prefix, middle, messages):
    pairs = (
        (i, x) for i, m in enumerate(messages) for x in zip(("role", "content"), m, strict=True)
    )
    return {f"{prefix}.{i}.{middle}{key}": value for i, (key, value) in pairs}


def _chat(messages):
    return [{"role": role, "content": text} for role, text in messages]


def _each(prompt, reply):
    events = [(f"gen_ai.{role}.message", {"content": text}) for role, text in prompt]
    return events + [("gen_ai.choice", {"message": body}) for body in _chat(reply)]


# Each gives a span's attributes and events, from the messages of a prompt and of its reply.
CONVENTIONS = {
    "messages": lambda prompt, reply: (
        {
            "gen_ai.system_instructions": json.dumps(_parts(prompt[:1])[0]["parts"]),
            "gen_ai.input.messages": json.dumps(_parts(prompt[1:])),
            "gen_ai.output.messages": json.dumps(_parts(reply)),
        },
        [],
    ),
    "numbered": lambda prompt, reply: (
        _flat("gen_ai.prompt", "", prompt) | _flat("gen_ai.completion", "", reply),
        [],
    ),
    "openinference": lambda prompt, reply: (
        {"openinference.span.kind": "LLM"}
        | _flat("llm.input_messages", "message.", prompt)
        | _flat("llm.output_messages", "message.", reply),
        [],
    ),
    "content events": lambda prompt, reply: (
        {},
        [
            ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps(_chat(prompt))}),
            ("gen_ai.content.completion", {"gen_ai.completion": reply[0][1]}),
        ],
    ),
    "message events": lambda prompt, reply: (
        {},
        [(name, {"gen_ai.event.content": json.dumps(body)}) for name, body in _each(prompt, reply)],
    ),
    "details event": lambda prompt, reply: (
        {},
        [
            (
                "gen_ai.client.inference.operation.details",
                {"gen_ai.input.messages": _parts(prompt), "gen_ai.output.messages": _parts(reply)},
            )
        ],
    ),
    "silent": lambda prompt, reply: ({}, []),
}


def spans(calls, convention="messages", trace=lambda at, call: call["run"]):
    """A span for each call, within one for its agent if that has a name."""
    made = []
    for at, call in enumerate(calls):
        reply = [] if call["reply"] is None else [("assistant", call["reply"])]
        attributes, events = CONVENTIONS[convention](call["prompt"], reply)
        attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "small",
            "gen_ai.usage.input_tokens": 10 * len(call["prompt"]),
            "gen_ai.usage.output_tokens": 7,
        } | call.get("attributes", {})
        span = {"trace": f"{trace(at, call):032x}", "start": at, "failed": call["reply"] is None}
        own, parent = f"{2 * at + 1:016x}", f"{2 * at + 2:016x}"
        made.append(span | {"id": own, "parent": parent, "name": "chat", "attributes": attributes})
        made[-1]["events"] = events
        if call["agent"]:
            about = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": call["agent"]}
            span |= {"id": parent, "parent": None, "name": "invoke_agent", "events": []}
            made.append(span | {"attributes": about})
    return made


def _typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_typed, value))}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def _pairs(attributes):
    return [{"key": key, "value": _typed(value)} for key, value in attributes.items()]


def _otlp(span):
    return {
        "traceId": span["trace"],
        "spanId": span["id"],
        "parentSpanId": span["parent"] or "",
        "name": span["name"],
        "startTimeUnixNano": str((10**9 + span["start"]) * 10**9),
        "endTimeUnixNano": str((10**9 + span["start"] + 1) * 10**9),
        "attributes": _pairs(span["attributes"]),
        "events": [{"name": name, "attributes": _pairs(own)} for name, own in span["events"]],
        "status": {"code": 2 * span["failed"]},
    }


def _jaeger(span):
    def tags(fields):
        return [{"key": key, "type": "string", "value": value} for key, value in fields.items()]

    status = {"otel.status_code": "ERROR"} if span["failed"] else {}
    return {
        "traceID": span["trace"],
        "spanID": span["id"],
        "operationName": span["name"],
        "references": [{"refType": "CHILD_OF", "spanID": span["parent"]}] * bool(span["parent"]),
        "startTime": (10**9 + span["start"]) * 10**6,
        "duration": 10**6,
        "tags": tags(span["attributes"] | status),
        "logs": [{"fields": tags({"event": name} | own)} for name, own in span["events"]],
    }


def _sdk(span):
    start, end = (datetime.fromtimestamp(10**9 + span["start"] + s, UTC) for s in (0, 1))
    return {
        "name": span["name"],
        "context": {"trace_id": f"0x{span['trace']}", "span_id": f"0x{span['id']}"},
        "parent_id": span["parent"] and f"0x{span['parent']}",
        "start_time": start.isoformat(),
        "end_time": end.isoformat(),
        "status": {"status_code": "ERROR" if span["failed"] else "UNSET"},
        "attributes": span["attributes"],
        "events": [{"name": name, "attributes": own} for name, own in span["events"]],
    }


EXPORTS = {
    "otlp": lambda made: json.dumps(
        {"resourceSpans": [{"scopeSpans": [{"spans": list(map(_otlp, made))}]}]}
    ),
    "tempo": lambda made: json.dumps(
        {"batches": [{"instrumentationLibrarySpans": [{"spans": [_otlp(s)]}]} for s in made]}
    ),
    "jaeger": lambda made: json.dumps({"data": [{"spans": list(map(_jaeger, made[::-1]))}]}),
    "sdk": lambda made: "".join(json.dumps(_sdk(span)) + "\n" for span in made),
    "console": lambda made: "".join(json.dumps(_sdk(span), indent=4) + "\n" for span in made),
}


def log_records(calls):
    """The messages of `spans(calls, "silent")`, as OTLP's logs."""
    records = [
        {"traceId": f"{call['run']:032x}", "spanId": f"{2 * at + 1:016x}", "eventName": name}
        | {"body": _typed(body)}
        for at, call in enumerate(calls)
        for name, body in _each(call["prompt"], [("assistant", call["reply"])])
    ]
    return json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})


def inspect_sample(number, question, calls):
    """With messages in a pool, and the question as an attachment."""
    pool, events, key = [], [], "0" * 32
    for at, call in enumerate([*calls, calls[0] | {"agent": None}]):
        kind = "agent" if call["agent"] else "scorers"
        events.append({"event": "span_begin", "id": str(at), "type": kind, "name": call["agent"]})
        output = {"choices": [{"message": {"role": "assistant", "content": call["reply"]}}]}
        refs = [[len(pool), len(pool) + len(call["prompt"])]]
        pool += _chat((r, f"attachment://{key}" if t == question else t) for r, t in call["prompt"])
        about = {"event": "model", "span_id": str(at), "model": "small", "output": output}
        events.append(about | {"input": [], "input_refs": refs})
    about = {"id": number, "epoch": 1, "input": question, "target": TRUTHS[question]}
    return about | {
        "events": events,
        "events_data": {"messages": pool},
        "attachments": {key: question},
    }


def write_eval(path, samples):
    """As Inspect packs it, in Zstandard, which zipfile cannot write."""
    import pyarrow as pa

    with zipfile.ZipFile(path, "w") as archive:
        for sample in samples:
            content, name = json.dumps(sample).encode(), f"samples/{sample['id']}_epoch_1.json"
            archive.writestr(name, pa.compress(content, "zstd", asbytes=True))
            archive.getinfo(name).compress_type, archive.getinfo(name).file_size = 93, len(content)
