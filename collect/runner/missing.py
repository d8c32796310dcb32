"""Counting missing replies as they come, and stopping before they bias a log.

Replies do not go missing at random: those that are cut off are the long ones, and those that are
unclear are the uncertain ones. So what remains is not a fair sample.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from collect.engines.base import Reply, Request, Sample, Scores, StoppedError
from collect.runner.budget import Account
from collect.runner.dialogues import FREE_TEXT, Call
from collect.runner.folders import Rows
from collect.study.models import Source
from meanfield.data.errors import listing, notice
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.runs import Run, by_status

# A portion is a quarter of the replies seen so far, and at least this many.
_LEAST_PORTION = 32
# A stop needs this many missing replies, and so many standard errors more than the share allows.
_TELLING, _ERRORS = 8, 2
# About this many of the latest replies are judged apart, for trouble that begins late.
_LATEST = 100
_MOST_HELD = 200_000
_SHOWN = 120


@dataclass
class _LossCount:
    asked: int = 0
    missing: Counter[str] = field(default_factory=Counter)

    def add(self, statuses: Counter[str]) -> None:
        self.asked += statuses.total()
        self.missing.update({status: n for status, n in statuses.items() if status != "answered"})

    def exceeds(self, share: float) -> bool:
        return self.missing.total() > share * self.asked

    def clearly_exceeds(self, share: float) -> bool:
        """By more than chance would often give, so that a run with a few missing goes on."""
        error = math.sqrt(self.asked * share * (1 - share))
        lost = self.missing.total()
        return lost >= _TELLING and lost > share * self.asked + _ERRORS * error


class Missing:
    """The `Watch` that raises a `StoppedError` when clearly more than the share `most` is missing.

    Each model and each kind of reply is counted apart. Where there is no study to change,
    set `mend` to other advice.
    """

    def __init__(self, most: float, sources: Mapping[str, Source]) -> None:
        self._most, self._sources, self.mend = most, sources, ""
        # The latest replies are few, so chance is given more room there: 32% for a limit of 10%.
        self._most_lately = math.sqrt(most)
        self._all: dict[tuple[str, str], _LossCount] = defaultdict(_LossCount)
        self._latest: dict[tuple[str, str], _LossCount] = defaultdict(_LossCount)
        self._scored: set[tuple[str, str]] = set()
        self._examples: dict[tuple[str, ...], tuple[Call, Reply | Scores]] = {}

    def portions(self, calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
        """Drawn at random, so that no one question decides. A local model's scores go whole."""
        is_local = not self._sources[calls[0].engine].engine.is_served
        if self._most == 1 or (is_local and isinstance(calls[0].asked, Request)):
            yield calls
            return
        order, start = random.Random(0).sample(range(len(calls)), len(calls)), 0
        while start < len(calls):
            size = max(_LEAST_PORTION, self._all[self._kind(calls[0])].asked // 4)
            yield [calls[index] for index in sorted(order[start : start + size])]
            start += size

    def see(self, replies: Sequence[tuple[Call, Reply | Scores]]) -> None:
        seen: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for call, reply in replies:
            if status := call.expected.status(reply):
                seen[kind := self._kind(call)][status] += call.agents
                self._examples[*kind, status] = call, reply
        are_scores = isinstance(replies[0][0].asked, Request)
        for kind, statuses in seen.items():
            # Replies that are sampled where scores fail come last, and are no fair sample alone.
            self.count(*kind, statuses, joins=kind in self._scored and not are_scores)
            self._scored |= {kind} if are_scores else set()
            if not statuses.keys() - {"answered"}:
                continue
            if self._all[kind].clearly_exceeds(self._most):
                raise self._stop(kind, self._all[kind], "")
            if self._latest[kind].clearly_exceeds(self._most_lately):
                raise self._stop(kind, self._latest[kind], "the latest ")

    def count(self, model: str, what: str, statuses: Counter[str], joins: bool = False) -> None:
        """Add replies by their status, without judging. `joins` keeps them with the latest."""
        if self._latest[model, what].asked >= _LATEST and not joins:
            del self._latest[model, what]
        self._all[model, what].add(statuses)
        self._latest[model, what].add(statuses)

    def fit_to_log(self, collected: Iterable[Rows], account: Account) -> Iterator[Rows]:
        """The batches, less any that may be the start of a stop, so that resuming asks them again.

        A batch is held back while too large a share is missing, of too few replies to tell. One
        with failed calls is held until a later call is answered, since an outage may have begun.
        """
        held: list[Rows] = []
        replies = failed = 0
        is_down = False
        for batch in collected:
            failed, before = sum(tally.missing["failed"] for tally in self._all.values()), failed
            if account.replies > replies and is_down and not self._is_undecided():
                yield from held
                held = []
            is_down = failed > before or (is_down and account.replies == replies)
            replies = account.replies
            held.append(batch)
            if not (is_down or self._is_undecided()) or sum(map(len, held)) > _MOST_HELD:
                yield from held
                held = []
        yield from held

    def _is_undecided(self) -> bool:
        return any(tally.exceeds(self._most) for tally in self._all.values()) or any(
            tally.exceeds(self._most_lately) for tally in self._latest.values()
        )

    def _kind(self, call: Call) -> tuple[str, str]:
        return self._sources[call.engine].label, call.expected.what

    def _stop(self, kind: tuple[str, str], tally: _LossCount, which: str) -> StoppedError:
        model, what = kind
        status = next(s for s, _ in tally.missing.most_common() if (*kind, s) in self._examples)
        call, reply = self._examples[*kind, status]
        is_function = self._sources[call.engine].engine.is_function
        lines = [
            f'Stopped: {tally.missing.total():,} of {which}{tally.asked:,} {what} from "{model}" '
            f"are missing ({by_status(tally.missing)})."
        ]
        if isinstance(reply, Reply) and isinstance(call.asked, Sample) and status != "failed":
            lines.append(f"  One reply, {status}: {_excerpt(reply.text)}")
            limit = f", within {call.asked.max_tokens} tokens" * (not is_function)
            lines.append(f"  Expected: {call.expected.form}{limit}")
        if status == "failed":
            lines.append("Check the server, and run the same command to go on.")
        elif is_function:
            lines.append('Have it return an option or "I don\'t know", and use another folder.')
        else:
            lines.append(self.mend or self._mend(status, call))
        if not self.mend:
            lines.append('To log them as missing, which can bias the results, raise "max_missing".')
        return StoppedError("\n".join(lines))

    def _mend(self, status: str, call: Call) -> str:
        if status != "cut off":
            return "Try another model or prompt, in another folder."
        settings = self._sources[call.engine].engine
        if call.expected is not FREE_TEXT and not settings.longest_reply(0):
            return 'Raise "reply_tokens", and run the same command to go on.'
        if not settings.is_served:
            return 'Raise "rationale", "thought_tokens" or "argument", in another folder.'
        room = max(4 * settings.longest_reply(0), 16_000)
        name = (
            "max_completion_tokens" if "max_completion_tokens" in settings.options else "max_tokens"
        )
        return (
            f"Give the model more room, as with options = {{ {name} = {room} }} under [engine], "
            'raise "reply_tokens" if its answers are long, and run the same command to go on.'
        )


def point_out_lost_questions(run: Run) -> None:
    """Among many questions, one can lose every reply and leave the whole within `max_missing`.

    That is no cause to stop, since the study allows so many and the rest may be sound.
    """
    rows = run.columns("transitions", ["question", "status", "role"])
    counts = rows.group_by(rows.column_names, use_threads=False).aggregate([([], "count_all")])
    tallies: dict[str, _LossCount] = defaultdict(_LossCount)
    for question, status, role, count in map(dict.values, counts.to_pylist()):
        if role != STUBBORN:
            tallies[question].add(Counter({status: count}))
    lost = {question: tally for question, tally in tallies.items() if tally.exceeds(0.5)}
    if 0 < len(lost) < len(tallies):
        missing = sum((tally.missing for tally in lost.values()), Counter[str]())
        notice(
            f"Most replies are missing on {len(lost):,} of the {len(tallies):,} questions: "
            f"{listing(lost)} ({by_status(missing)}). Those may be the hardest, so the rest is no "
            'fair sample. Read their prompts, and raise "reply_tokens" if they are cut off.'
        )


def _excerpt(text: str) -> str:
    if not text.strip():
        return "no text"
    return repr(text if len(text) <= 2 * _SHOWN else f"{text[:_SHOWN]} … {text[-_SHOWN:]}")
