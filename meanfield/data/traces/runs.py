"""Which calls belong to one run: the agents' work on one question."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from meanfield.data.replies import listed_options
from meanfield.data.traces.messages import Call, Message
from meanfield.data.traces.quotes import Quotes, words
from meanfield.data.truths import Truths


@dataclass(eq=False)
class Run:
    question: str
    calls: list[Call]

    def is_quoted(self, messages: Sequence[Message]) -> bool:
        quotes = Quotes(self.calls[0].prompt, (call.text for call in self.calls))
        return bool(quotes.of(messages))


def runs_in(calls: Sequence[Call], truths: Truths | None) -> list[Run]:
    """A scope may hold several questions, even at once, and a run may span several scopes."""
    speakers = defaultdict(set)
    for call in calls:
        speakers[call.scope].add(call.agent or (call.text and id(call)))
    runs: list[Run] = []
    # The latest run by scope and question, where None is any.
    latest: dict[tuple[Hashable, str | None], Run] = {}

    def known(message: Message, call: Call, scopes: list[Hashable]) -> str | None:
        if message.role not in ("user", "system") or not (text := message.text.strip()):
            return None
        is_seen = any((scope, text) in latest for scope in scopes)
        # Truths that go by label are not looked for in prompts, where a label may be any word.
        by_text = truths and not truths.of(call.run, call.question) and truths.asked_in(text)
        return by_text or (text if is_seen else None)

    for call in calls:
        scopes = [call.scope] if call.is_whole else [call.scope, None]
        last = next(filter(None, (latest.get((scope, None)) for scope in scopes)), None)
        asked = [known(message, call, scopes) for message in call.prompt]
        question = _question(call, asked, last)
        run = latest.get((call.scope, question))
        is_unknown = last and truths and truths.of(question) and not truths.of(last.question)
        if run is None and last and is_unknown and _joins(call, last):
            run, last.question = last, question
        if run is None and not call.is_whole and (other := latest.get((None, question))):
            is_alone = len(speakers[call.scope] - {""}) < 2
            is_new = is_alone and call.agent not in {c.agent or "" for c in other.calls}
            is_new = is_new and not other.is_quoted(other.calls[-1].prompt)
            if is_new or other.is_quoted(call.prompt):
                run = other
        call = _without_earlier_questions(call, asked, question)
        if run is None or _begins_again(call, run):
            runs.append(run := Run(question, []))
        run.calls.append(call)
        latest |= {(s, q): run for s in scopes for q in (question, None)}
    return runs


def _joins(call: Call, run: Run) -> bool:
    """Whether the call is in the run's scope, and of an agent that has yet to speak in it."""
    spoken = {(own.agent, own.system) for own in run.calls}
    return call.scope == run.calls[-1].scope and (call.agent, call.system) not in spoken


def _begins_again(call: Call, run: Run) -> bool:
    """Whether the first speaker is back at its first prompt, having heard others since."""
    if (call.agent, call.prompt) != (run.calls[0].agent, run.calls[0].prompt):
        return False
    return any(run.is_quoted(own.prompt) for own in run.calls if own.agent == call.agent)


def _question(call: Call, asked: list[str | None], last: Run | None) -> str:
    """`asked` has the question in each message, where it is one that is known."""
    for message, known in zip(call.prompt[::-1], asked[::-1], strict=True):
        if known:
            return known
        lists_options = message.role == "user" and listed_options(message.text.partition("?")[2])
        if lists_options and last and message != _task(call) and not _repeats(message, last):
            return message.text.strip()
    if call.question:
        return call.question
    task = _task(call)
    if last is None:
        return task.text.strip()
    goes_on = _joins(call, last) or _repeats(task, last) or last.is_quoted(call.prompt)
    return last.question if goes_on else task.text.strip()


def _task(call: Call) -> Message:
    """The user's first message, past any worked examples, which have no name."""
    ends = [at for at, m in enumerate(call.prompt) if m.role == "assistant" and not m.name]
    after = call.prompt[ends[-1] :] if ends and call.is_recorded else ()
    asking = (m for m in (*after, *call.prompt) if m.role == "user")
    return next(asking, Message("user", call.system))


def _repeats(message: Message, run: Run) -> bool:
    text = f" {words(message.text)} ".replace("|", " ")
    return f" {words(run.question)} ".replace("|", " ") in text or run.is_quoted([message])


def _without_earlier_questions(call: Call, asked: list[str | None], question: str) -> Call:
    if not any(asked):
        return call
    start = asked.index(question) if question in asked else len(asked) - 1
    if not any(asked[:start]):
        return call
    system = (message for message in call.prompt[:start] if message.role == "system")
    return call._replace(prompt=(*system, *call.prompt[start:]))
