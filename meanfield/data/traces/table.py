"""From calls to an answers table, its edges and its clock."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import pandas as pd

from meanfield.data.clocks import ClockName
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.replies import Grader, answer_in, grader_for, listed_options
from meanfield.data.tables import read_table
from meanfield.data.traces.agents import Turn, are_named, moderators, turns_in
from meanfield.data.traces.messages import Call
from meanfield.data.traces.prompts import prompt_labels
from meanfield.data.traces.runs import Run, runs_in
from meanfield.data.traces.sources import name_of
from meanfield.data.traces.speakers import Speakers, speakers_in
from meanfield.data.truths import Truths

_OPTIONAL = ["question", "truth", "prompt", "model", "prompt_tokens", "answer_tokens"]
_LABELS = ("run", "question", "agent", "answer", "truth", "prompt", "model")
# So many replies show what form the answers take; and so many agents' speakers are spelt out.
_SAMPLE, _SHOWN = 200, 8
_TOLERATED = 0.05


class Trace(NamedTuple):
    """What a trace or history holds.

    Attributes:
        answers: An answers table in the order spoken, with each `reply` and whom its agent `hears`.
        edges: `run`, `source` and `target`, or None if all hear all.
    """

    answers: pd.DataFrame
    edges: pd.DataFrame | None
    clock: ClockName


def read_trace(
    calls: Sequence[Call],
    source: object,
    truths: Truths | None,
    clock: str | None,
    *,
    needs_edges: bool,
) -> Trace:
    """A notice says what was worked out, and the edges too if they are needed."""
    name = name_of(source)
    # A selector replies with who speaks next, and AutoGen's agents end a chat with one word.
    cues = {call.agent for call in calls if len(call.agent or "") > 1} | {"TERMINATE"}
    runs = dict(_labelled(runs_in([c for c in calls if c.text.strip() not in cues], truths)))
    graders = _graders(runs, truths)
    answer = {label: cache(partial(_answer, grader)) for label, grader in graders.items()}
    named = are_named([(run.calls, answer[label]) for label, run in runs.items()])
    talks = {x: turns_in(run.calls, answer[x], trusts_names=named) for x, run in runs.items()}
    left_out = moderators(list(talks.values()))
    rows = (
        (x, t.round, t.agent, t.answer, t.call.text, run.question, graders[x].truth, *_about(t))
        for x, run in runs.items()
        for t in talks[x]
        if t.agent not in left_out
    )
    table = pd.DataFrame(rows, columns=["run", "round", "agent", "answer", "reply", *_OPTIONAL])
    table = _of_several(table, calls, name)
    if truths or table["truth"].notna().any():
        table = (truths or Truths({}, name)).keep_known(table, "question", name)
    table["prompt"] = prompt_labels(table)
    casts = {run: tuple(own.unique()) for run, own in table.groupby("run", sort=False)["agent"]}

    asked: ClockName | None = "turns" if clock == "turns" else "rounds" if clock else None
    if is_recorded := any(call.is_recorded for call in calls):
        found = speakers_in([talks[run] for run in casts], left_out, asked)
    else:
        found = Speakers(asked or _clock_of_history(table), None)
    if found is None and table["round"].any() and needs_edges:
        raise InputError(
            f"{name}: no prompt quotes another agent's reply, so who hears whom is unknown. If "
            'replies are passed on in other words, give edges= (--edges): "complete", or a graph.'
        )
    found = found or Speakers(asked or "rounds", [dict.fromkeys(c, ()) for c in casts.values()])
    everyone = ({a: tuple(b for b in cast if b != a) for a in cast} for cast in casts.values())
    hears = dict(zip(casts, found.edges or everyone, strict=True))
    basis = "the prompts show" if is_recorded else "a history has no prompts, so it is assumed"
    notice(f"{name}: {basis} {_described(found, [*hears.values()] * needs_edges, left_out)}")

    table = table.drop(columns=[c for c in _OPTIONAL if not table[c].dropna().astype(bool).any()])
    table["hears"] = [hears[run][agent] for run, agent in table[["run", "agent"]].to_numpy()]
    table["clock"] = found.clock
    if found.clock == "turns":
        table["step"] = table.groupby("run").cumcount()
    table = read_table(table.set_axis(range(1, len(table) + 1)), name=name, labels=_LABELS)
    links = ((run, b, a) for run, own in hears.items() for a in own for b in own[a])
    edges = pd.DataFrame(links, columns=["run", "source", "target"], dtype=str)
    return Trace(table, edges if found.edges else None, found.clock)


def _labelled(runs: Sequence[Run]) -> Iterator[tuple[str, Run]]:
    times = Counter[str]()
    for run in runs:
        times[name := run.calls[0].run] += 1
        yield name if times[name] == 1 else f"{name} ({times[name]})", run


def _graders(runs: Mapping[str, Run], truths: Truths | None) -> dict[str, Grader]:
    replies = sorted({call.text for run in runs.values() for call in run.calls if call.text})
    sample, graders = tuple(replies[:: len(replies) // _SAMPLE + 1]), {}
    for label, run in runs.items():
        opening = run.calls[0]
        truth = truths.of(run.question, opening.question, label) if truths else opening.truth
        texts = (*(m.text for m in opening.prompt[::-1] if m.role == "user"), run.question)
        listed = next(filter(None, map(listed_options, texts)), None)
        graders[label] = grader_for(truth, listed, () if truth or listed else sample)
    return graders


def _answer(grader: Grader, reply: str) -> str | None:
    # With no truth, the grader would take any short remark for an answer of its own.
    is_plain = grader.truth or grader.is_of_words
    return (grader.read(reply) if is_plain else answer_in(reply, grader.form)) if reply else None


def _about(turn: Turn) -> tuple[str, str | None, float, float]:
    return turn.call.system, turn.call.model, *turn.call.tokens


def _of_several(table: pd.DataFrame, calls: Sequence[Call], name: str) -> pd.DataFrame:
    """The runs that have more than one agent."""
    if table.empty:
        raise InputError(f"{name} has no reply of a model, apart from calls of tools.")
    is_alone = table.groupby("run")["agent"].transform("nunique") < 2
    if is_alone.all():
        agents = sorted({call.agent or "unnamed" for call in calls})
        raise InputError(
            f"{name} has only one agent in a run ({listing(agents, 3)}), and a "
            "network needs two or more. If there are several, name each: with `name` on its "
            "messages, with gen_ai.agent.name on a span around its calls, or in its system prompt."
        )
    if len(alone := table.loc[is_alone, "run"].unique()):
        notice(f"{name}: runs with one agent ({len(alone):,}) are left out: {listing(alone, 3)}.")
    return table[~is_alone]


def _clock_of_history(table: pd.DataFrame) -> ClockName:
    """Turns, unless the prompts grow from round to round and not from speaker to speaker."""
    growth, steps = (table.groupby("run")[c].diff() for c in ("prompt_tokens", "round"))
    within, across = (growth[steps == step].dropna() for step in (0, 1))
    reply = table["answer_tokens"].dropna()
    if within.empty or across.empty or reply.empty:
        return "turns"
    return "rounds" if 2 * within.median() < reply.median() < across.median() else "turns"


def _described(
    found: Speakers, hears: list[dict[str, tuple[str, ...]]], left_out: Collection[str]
) -> str:
    text = f"that the agents {'take turns' if found.clock == 'turns' else 'answer at once'}"
    if hears and found.edges is None:
        text += f" and all hear all: {listing(dict.fromkeys(a for own in hears for a in own))}"
    elif hears:
        usual, runs = Counter(tuple(sorted(own.items())) for own in hears).most_common(1)[0]
        each = [f"{agent} hears {', '.join(own) or 'nobody'}" for agent, own in usual[:_SHOWN]]
        among = f"in {runs:,} of {len(hears):,} runs " * (runs < len(hears))
        text += f", and that {among}{'; '.join(each)}{'; …' * (len(usual) > _SHOWN)}"
    if left_out:
        text += f". Left out as moderators: {listing(sorted(left_out))}"
    if hears and found.astray > _TOLERATED:
        text += (
            f". But {found.astray:.0%} of the prompts quote other replies than that would give: "
            "the wiring may change within a run, or prompts may have been cut short"
        )
    elif hears and found.unsure > _TOLERATED:
        text += ". But the replies are too alike to be sure whose were heard"
    return f"{text}. To overrule this, give edges= or clock= (--edges or --log-clock)."
