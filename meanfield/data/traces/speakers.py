"""Who hears whom, and on which clock, from the replies that each prompt quotes.

Agents often reply in the same few words, so a quotation need not say whose it is. But how often a
prompt quotes a text is linear in the listener's edges:

    count = Σ over speakers of a × [its latest reply is the text] + b × [its older ones that are]

where a is 1 for an edge, and b is 1 if the prompt also keeps the past. Least squares gives both.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from meanfield.data.clocks import ClockName
from meanfield.data.traces.agents import Turn
from meanfield.data.traces.quotes import Quote, Quotes, words

# What a run's own prompts leave open is as in the other runs, and failing that, alike for all.
_PULL = 1e-3
_YOURS = re.compile(r" (you( said| answered)?|your( \w+)? (answer|reply|response)( was| is)?) $")


class Speakers(NamedTuple):
    """What the prompts show.

    Attributes:
        edges: For each run, the speakers of each agent. None if all hear all.
        unsure: The share of listeners whose speakers the replies are too alike to settle.
        astray: The share of prompts that quote other replies than these edges would have them.
    """

    clock: ClockName
    edges: list[dict[str, tuple[str, ...]]] | None
    unsure: float = 0
    astray: float = 0


class _Talk(NamedTuple):
    """A run, with each turn's reply and what it quotes: replies, with the speaker if it is named.

    `telling` has the turns that show each listener's edges: first answers are often given alone.
    """

    turns: Sequence[Turn]
    keys: list[str]
    quoted: list[Counter[tuple[str, str | None]]]
    telling: dict[str, list[int]]
    agents: tuple[str, ...]

    def said(self, at: int, clock: ClockName) -> dict[str, list[str]]:
        """Each agent's replies that a turn could hear."""
        said = defaultdict(list)
        for turn, key in zip(self.turns[:at], self.keys, strict=False):
            if clock == "turns" or turn.round < self.turns[at].round:
                said[turn.agent].append(key)
        return said


def speakers_in(
    runs: Sequence[Sequence[Turn]], moderators: Collection[str], clock: ClockName | None
) -> Speakers | None:
    """None if no prompt holds another agent's reply, or even its bare answer."""
    for shown in (lambda turn: turn.call.text, lambda turn: turn.answer or ""):
        talks = [_talk(turns, moderators, shown) for turns in runs]
        clocks: list[ClockName] = [clock] if clock else ["rounds", "turns"]
        fits = {own: _fit(talks, own) for own in clocks}
        # Where both explain the later rounds, it is turns if the first answers heard others.
        firsts = [
            bool(q) for t in talks for x, q in zip(t.turns, t.quoted, strict=True) if not x.round
        ]
        usual = "turns" if np.mean(firsts) > 0.25 else "rounds"
        best = min(fits, key=lambda own: (fits[own][0] + 1) * (1 if own == usual else 1.2))
        if any(sum(told.values()) > 0.5 for run in fits[best][1] for told in run.values()):
            return _rounded(talks, fits[best][1], best)
    return None


def _talk(
    turns: Sequence[Turn], moderators: Collection[str], shown: Callable[[Turn], str]
) -> _Talk:
    quotes = Quotes(turns[0].call.prompt, map(shown, turns))
    keys, quoted = [quotes.keys[shown(turn)] for turn in turns], []
    found = [quotes.of(turn.call.prompt) for turn in turns]
    # In a chat that all share, every reply is the assistant's.
    is_shared = any(sum(q.is_own for q in x) > t.round for t, x in zip(turns, found, strict=True))
    own: dict[str, list[int]] = defaultdict(list)
    sayers: dict[str, dict[str, str]] = defaultdict(dict)

    def whose(quote: Quote, listener: str) -> str | None:
        names = sayers[quote.key]
        text = f" {' '.join(quote.lead.replace('|', ' ').lower().split()[-5:])} "
        if listener in names and ((quote.is_own and not is_shared) or _YOURS.search(text)):
            return listener
        ends = [(text.rfind(n) + len(n), len(n), agent) for agent, n in names.items() if n in text]
        return max(ends)[2] if ends else None

    for at, turn in enumerate(turns):
        quoted.append(Counter((q.key, whose(q, turn.agent)) for q in found[at] if q.key in sayers))
        sayers[keys[at]][turn.agent] = f" {words(turn.agent).replace('|', ' ').lower()} "
        own[turn.agent].append(at)
    telling = {agent: own[agent][1:] or own[agent] for agent in own if agent not in moderators}
    return _Talk(turns, keys, quoted, telling, tuple(sorted(own)))


def _fit(talks: list[_Talk], clock: ClockName) -> tuple[float, list[dict[str, dict[str, float]]]]:
    """The squared error, and in each run each listener's a for those that it could have heard."""
    alike = defaultdict(list)
    for run, talk in enumerate(talks):
        for listener in talk.telling:
            alike[talk.agents, listener].append(run)
    error, weights = 0.0, [dict[str, dict[str, float]]() for _ in talks]
    for (agents, listener), runs in alike.items():
        each = [_equations(talks[run], listener, clock) for run in runs]
        x, y = (np.concatenate(part) for part in zip(*each, strict=True))
        is_own = np.array(agents) == listener
        kinds = np.kron(np.eye(2), np.column_stack([is_own, ~is_own]))
        usual = _solved(x, y, kinds @ _solved(x @ kinds, y, np.ones(4)))
        is_told = x[:, : len(agents)].any(0) & ~is_own
        for run, (x, y) in zip(runs, each, strict=True):
            found = _solved(x, y, usual)
            error += ((x @ usual - y) ** 2 + (x @ found - y) ** 2).sum()
            told = ((agents[at], found[at]) for at in np.flatnonzero(is_told))
            weights[run][listener] = {name: a for name, a in told if name in talks[run].telling}
    return error, weights


def _equations(talk: _Talk, listener: str, clock: ClockName) -> tuple[np.ndarray, np.ndarray]:
    """For each text in each prompt, the factors of every a and then every b, and the count."""
    size = len(talk.agents)
    rows: dict[object, np.ndarray] = defaultdict(lambda: np.zeros(2 * size + 1))
    for at in talk.telling[listener]:
        for quote, count in talk.quoted[at].items():
            rows[at, quote][-1] = count
        said = talk.said(at, clock)
        for column, agent in enumerate(talk.agents):
            for age, key in enumerate(reversed(said[agent])):
                named = agent if (key, agent) in talk.quoted[at] else None
                rows[at, (key, named)][column + size * (age > 0)] += bool(key)
    table = np.reshape(list(rows.values()), (-1, 2 * size + 1))
    return table[:, :-1], table[:, -1]


def _solved(x: np.ndarray, y: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The least squares between 0 and 1 that is nearest to `usual`."""
    if np.abs(x @ usual - y).max(initial=0) < 0.05:
        return usual
    # It takes a fifth of a second to import, which a table is spared.
    from scipy.optimize import lsq_linear

    root = np.linalg.cholesky(x.T @ x + _PULL * np.eye(len(usual)))
    return lsq_linear(root.T, np.linalg.solve(root, x.T @ y + _PULL * usual), (0, 1), "bvls").x


def _rounded(
    talks: list[_Talk], weights: list[dict[str, dict[str, float]]], clock: ClockName
) -> Speakers:
    """Of speakers who cannot be told apart, as many are taken as were heard."""
    edges, unsure, astray, is_complete = [], [], [], True
    for talk, run in zip(talks, weights, strict=True):
        edges.append(dict[str, tuple[str, ...]]())
        for listener, told in run.items():
            ranked = sorted(told, key=lambda agent: -told[agent])
            edges[-1][listener] = heard = tuple(sorted(ranked[: round(sum(told.values()))]))
            is_complete &= len(heard) == len(told)
            unsure.append(sum(min(a, 1 - a) for a in told.values()) > 0.3)
            astray += [_strays(talk, at, heard, clock) for at in talk.telling[listener]]
    doubts = float(np.mean(unsure)), float(np.mean(astray))
    return Speakers(clock, None if is_complete else edges, *doubts)


def _strays(talk: _Talk, at: int, heard: tuple[str, ...], clock: ClockName) -> bool:
    """Whether a prompt lacks a speaker's latest reply, or has one of an agent that is none."""
    said, quoted = talk.said(at, clock), Counter(key for key, _ in talk.quoted[at].elements())
    latest = Counter(key for agent in heard for key in said[agent][-1:] if key)
    allowed = {*heard, talk.turns[at].agent} | (said.keys() - talk.telling.keys())
    return not (latest <= quoted and quoted.keys() <= {k for own in allowed for k in said[own]})
