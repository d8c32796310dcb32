"""R0 to R2: extraction, then verification and revision as a design's three settings direct."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from collect.protocols.review.agents import Agents, at_once
from collect.protocols.review.designs import DESIGNS, ReviewDesign, Rules, reviewers, seating
from collect.protocols.review.prompts import Trial
from collect.runner.dialogues import Dialogue
from meanfield.data.reviews.records import (
    Change,
    Entry,
    Finding,
    Kind,
    Message,
    Record,
    Repeat,
    Review,
    body,
    fault,
    usable_values,
)

Key = TypeVar("Key")
Result = TypeVar("Result")
Sent = TypeVar("Sent", bound=Entry)
Critique = dict[str, Finding]

_REREAD = "Read again, since the record was impossible."


def repeat(
    trials: Sequence[Trial],
    agents: Agents,
    designs: Sequence[str],
    rules: Rules,
    count_tokens: Callable[[str], int],
    start: dict[str, Record] | None,
) -> Dialogue[Repeat]:
    """One seed: a single R0, unless the `start` is given, and its review under each design."""

    def extract(owner: int, trial: Trial) -> Dialogue[Record]:
        record = yield from _each({n: agents.extract(owner, trial, n) for n in trial.items})
        return (yield from agents.made_possible(owner, trial, record))

    owners = list(enumerate(trials, 1))
    extracted = start or (yield from _each({t.name: extract(owner, t) for owner, t in owners}))
    seats = seating(len(trials), agents.seed)

    def review(design: ReviewDesign) -> Dialogue[Review]:
        cases = [_Case(trial, n, seats, design, rules, agents, count_tokens) for n, trial in owners]
        records = yield from _each({c.trial.name: c.review(extracted[c.trial.name]) for c in cases})
        return Review(messages=[sent for case in cases for sent in case.messages], records=records)

    reviews = yield from _each({name: review(DESIGNS[name]) for name in designs})
    exchanges = list(agents.exchanges.values())
    return Repeat(seed=agents.seed, extracted=extracted, reviews=reviews, exchanges=exchanges)


@dataclass
class _Case:
    """The review of one record under one design."""

    trial: Trial
    owner: int
    seats: list[int]
    design: ReviewDesign
    rules: Rules
    agents: Agents
    count_tokens: Callable[[str], int]
    messages: list[Message] = field(default_factory=list)
    level: int = 0

    def review(self, record: Record) -> Dialogue[Record]:
        for peers in reviewers(self.design.topology, self.owner, self.seats, self.rules):
            self.level += 1
            critiques = yield from self._verify(record, peers)
            record = yield from self._revise(record, critiques)
        return record

    def _verify(self, record: Record, peers: list[int]) -> Dialogue[dict[int, Critique]]:
        """R1: each reviewer's critique, as the owner gets it."""
        values = usable_values(record, self.trial.document)
        uncertain = {
            name: entry
            for name, entry in record.items()
            if values[name] is None or (entry.confidence or 0) < self.rules.threshold
        }
        if self.design.interaction == "gated" and not (uncertain or fault(values)):
            return {}
        pulls = self.design.interaction == "request-response"
        self._send("request" if pulls else "record", peers, uncertain if pulls else record)
        checked = uncertain if pulls or self.design.messages == "confidence-weighted" else record
        if self.design.interaction != "broadcast":
            return (yield from self._judge("critique", peers, checked))
        critiques: dict[int, Critique] = {}
        for peer in peers:
            critiques |= yield from self._judge("critique", [peer], checked, critiques)
            issues = {name: f for name, f in critiques[peer].items() if f.verdict == "dispute"}
            self._send(
                "alert", [a for a in self.seats if a not in (peer, self.owner)], issues, peer
            )
        return critiques

    def _judge(
        self, kind: Kind, peers: list[int], entries: Record, heard: Mapping[int, Critique] = {}
    ) -> Dialogue[dict[int, Critique]]:
        """Each peer verifies `entries`, knowing the objections in `heard`, and tells the owner."""

        def verify(peer: int, name: str) -> Dialogue[Finding]:
            alerts, who = list(_objections(heard, name).values()), (peer, kind, self.level)
            return self.agents.verify(self.trial, name, entries[name], alerts, *who)

        found = yield from _each({p: _each({n: verify(p, n) for n in entries}) for p in peers})
        return {peer: self._send(kind, [self.owner], found[peer], peer) for peer in peers}

    def _revise(self, record: Record, critiques: Mapping[int, Critique]) -> Dialogue[Record]:
        """R2: the owner reconsiders each disputed field, and answers its reviewers."""
        disputed = {name: found for name in record if (found := _objections(critiques, name))}
        if not disputed:
            return record
        who, peers = (self.owner, "revise", self.level), list(critiques)
        chosen = yield from _each(
            {
                name: self.agents.reconsider(self.trial, name, record[name], [*by.values()], *who)
                for name, by in disputed.items()
            }
        )
        revised = yield from self.agents.made_possible(self.owner, self.trial, record | chosen)
        changed = {name: entry for name, entry in revised.items() if entry != record[name]}
        reasons = {n: _reason(e, disputed[n]) for n, e in chosen.items() if e == revised[n]}
        changes = {n: Change(**dict(e), reason=reasons.get(n, _REREAD)) for n, e in changed.items()}
        unchanged = {} if self.design.messages == "diff-only" else record
        self._send("revision", peers, {**unchanged, **changes})
        if self.design.interaction == "consensus-gated":
            votes = yield from self._judge("vote", peers, changed)
            for name in changes:
                approvals = sum(vote[name].verdict == "agree" for vote in votes.values())
                if approvals <= self.rules.quorum * len(peers):
                    del changed[name]
        return record | changed

    def _send(
        self, kind: Kind, to: Sequence[int], entries: Mapping[str, Sent], sender: int | None = None
    ) -> dict[str, Sent]:
        """Send the entries, if there are any, with what the design allows. Returns what arrives."""
        kept = {"confidence": "confidence-weighted", "role": "role-coded"}
        withheld = {key: None for key, form in kept.items() if form != self.design.messages}
        fields = {
            name: entry.model_copy(update={k: None for k in withheld if hasattr(entry, k)})
            for name, entry in entries.items()
        }
        tokens = self.count_tokens(body(kind, self.trial.name, fields)) if fields and to else 0
        for recipient in to if fields else ():
            message = Message(
                kind=kind,
                level=self.level,
                sender=sender or self.owner,
                recipient=recipient,
                document=self.trial.name,
                fields=dict(fields),
                tokens=tokens,
            )
            self.messages.append(message)
        return fields


def _each(dialogues: Mapping[Key, Dialogue[Result]]) -> Dialogue[dict[Key, Result]]:
    return dict(zip(dialogues, (yield from at_once(list(dialogues.values()))), strict=True))


def _objections(critiques: Mapping[int, Critique], name: str) -> dict[int, Finding]:
    found = {peer: critique[name] for peer, critique in critiques.items() if name in critique}
    return {peer: finding for peer, finding in found.items() if finding.verdict == "dispute"}


def _reason(entry: Entry, objections: Mapping[int, Finding]) -> str:
    alike = [peer for peer, finding in objections.items() if finding.value == entry.value]
    peers = sorted(alike or objections)
    what = "Withdrawn when disputed" if entry.value is None else "Proposed"
    return f"{what} by agent{'s' * (len(peers) > 1)} {', '.join(map(str, peers))}."
