"""Whose each call is, and which calls are the agents' answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from meanfield.data.traces.messages import Call, names_moderator
from meanfield.data.traces.quotes import Quotes

Answer: TypeAlias = Callable[[str], str | None]
"""Finds the answer in a reply."""

_PERSONA = re.compile(r"\b(?:You are|You're|Your name is) (?:the |an? )?([\w-]+(?: [\w-]+){0,3})")


class Turn(NamedTuple):
    """An agent's calls for one answer: the last of them, with the tokens of all."""

    agent: str
    round: int
    call: Call
    answer: str | None


def are_named(runs: Sequence[tuple[Sequence[Call], Answer]]) -> bool:
    """Whether names tell agents apart. They do not if one node or function speaks for several."""

    def is_shared(calls: Sequence[Call], answer: Answer) -> bool:
        own = [c for c in calls if answer(c.text) and not names_moderator(c.agent)]
        if len({call.agent for call in own}) < 2:
            return len(own) > 1
        is_apart = not Quotes(own[0].prompt, [own[0].text]).of(own[1].prompt)
        return own[0].agent == own[1].agent and is_apart

    return 2 * sum(run[0][0].is_recorded and is_shared(*run) for run in runs) <= len(runs)


def turns_in(calls: Sequence[Call], answer: Answer, *, trusts_names: bool) -> list[Turn]:
    """A run's turns, in the order begun."""
    quotes = Quotes(calls[0].prompt, (call.text for call in calls))
    quoted = {quote.key for call in calls for quote in quotes.of(call.prompt)}

    def is_open(call: Call) -> bool:
        """Whether it failed, called a tool, or gave a reply that the app threw away."""
        is_used = answer(call.text) or quotes.keys[call.text] in quoted
        return not (call.reply and is_used) or call.reply.calls

    if not trusts_names:
        calls = [
            c if names_moderator(c.agent) else c._replace(agent=None, turn=None) for c in calls
        ]
    calls = _named(calls, quotes, is_open)
    own = {(call.agent, quotes.keys[call.text]) for call in calls}
    quotes_others = any((c.agent, q.key) not in own for c in calls for q in quotes.of(c.prompt))

    def is_same_turn(call: Call, before: Call, is_next: bool) -> bool:
        if not _hears_no_more(call, before, quotes):
            return False
        if (call.turn and call.turn == before.turn) or (before.reply and before.reply.calls):
            return True
        is_prodded = _continues(call, before) and not answer(before.text)
        # Where replies are not quoted, a new round brings no new quotation either.
        is_soon = quotes_others or is_next or call.prompt == before.prompt
        is_second_thought = is_next and call.turn is None and _continues(call, before)
        return is_second_thought or (is_soon and (is_open(before) or is_prodded))

    kept: list[Call] = []
    last: dict[str | None, int] = {}
    for call in calls:
        at = last.get(call.agent)
        if at is None or not is_same_turn(call, before := kept[at], at == len(kept) - 1):
            last[call.agent] = len(kept)
            kept.append(call)
            continue
        both = np.array([before.tokens, call.tokens])
        spent = np.where(np.isnan(both).all(0), np.nan, np.nansum(both, 0))
        # What follows an answer, such as a handover, does not undo it.
        stands = answer(before.text) and not (answer(call.text) or is_open(before))
        kept[at] = (before if stands else call)._replace(tokens=tuple(spent))
    turns, rounds = [], Counter[str]()
    for call in kept:
        agent, said = call.agent or "", answer(call.text)
        if said or not (call.reply and call.reply.calls):
            turns.append(Turn(agent, rounds[agent], call, said))
            rounds[agent] += 1
    return turns


def moderators(runs: Sequence[Sequence[Turn]]) -> set[str]:
    """Those who hardly ever answer, are named so, or only have the last word of a discussion."""
    clear, closes = defaultdict(list), defaultdict(list)
    for turns in runs:
        for turn in turns:
            clear[turn.agent].append(turn.answer is not None)
            is_late = turn.round == 0 and any(other.round for other in turns)
            closes[turn.agent].append(turn is turns[-1] and is_late)
    shares = {agent: float(np.mean(own)) for agent, own in clear.items()}
    found = {agent for agent, share in shares.items() if share < max(shares.values()) / 4}
    for rule in (names_moderator, lambda agent: all(closes[agent])):
        # A panel of judges has no one else.
        if len(clear) - len(more := found | set(filter(rule, clear))) > 1:
            found = more
    return found


def _hears_no_more(call: Call, before: Call, quotes: Quotes) -> bool:
    now, then = (Counter(quote.key for quote in quotes.of(own.prompt)) for own in (call, before))
    return then <= now <= then + Counter([quotes.keys[before.text]])


def _continues(call: Call, before: Call) -> bool:
    """Whether a prompt adds to an earlier one, with the reply to that as the agent's own."""
    old, new = call.prompt[: len(before.prompt)], call.prompt[len(before.prompt) :]
    own = [message.text.strip() for message in new if message.role == "assistant"]
    return old == before.prompt and own[:1] == [before.text.strip()]


def _named(calls: Sequence[Call], quotes: Quotes, is_open: Callable[[Call], bool]) -> list[Call]:
    """Calls with no name are told apart by their system prompt, and by the chat they continue."""
    personas = [(found := _PERSONA.search(call.system)) and found[1] for call in calls]
    differ = len({name for name in personas if name and not names_moderator(name)}) > 1
    keys = [(differ and name) or call.system for name, call in zip(personas, calls, strict=True)]
    chats: list[list[int]] = []
    for at, call in enumerate(calls):
        if call.agent:
            continue
        alike = [chat for chat in chats if keys[chat[0]] == keys[at]]
        # Of agents that cannot be told apart, it is the turn of whoever has waited longest.
        alike.sort(key=lambda chat: (calls[chat[-1]].model != call.model, chat[-1]))
        ends = [(chat, calls[chat[-1]]) for chat in alike]
        own = [chat for chat, end in ends if is_open(end) and end.prompt == call.prompt]
        own += [chat for chat, end in ends if _continues(call, end)]
        is_twin = not call.system or any(calls[chat[0]].prompt == call.prompt for chat in alike)
        if own or (alike and (quotes.of(call.prompt) or not is_twin)):
            (own or alike)[0].append(at)
        else:
            chats.append([at])
    stems = [personas[chat[0]] for chat in chats]
    stems = [stem if stem and (differ or names_moderator(stem)) else "agent" for stem in stems]
    named = list(calls)
    for number, (chat, stem) in enumerate(zip(chats, stems, strict=True)):
        is_unique = stems.count(stem) == 1 and stem != "agent"
        name = stem if is_unique else f"{stem} {stems[: number + 1].count(stem)}"
        for at in chat:
            named[at] = calls[at]._replace(agent=name)
    return named
