"""The one dry run: what any protocol would cost, found by running it on stand-ins."""

import contextlib
import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from collect.engines.base import (
    Asked,
    Engine,
    Got,
    Reply,
    Request,
    Sample,
    Scores,
    StoppedError,
    Wrapper,
)
from collect.runner import chance
from collect.runner.budget import priced, tokens_written
from collect.runner.dialogues import Call
from collect.runner.engines import Given
from collect.runner.folders import StoredParts
from collect.runner.models import open_models
from collect.runner.protocol import AbstractProtocol
from collect.runner.resuming import resume
from collect.settings import expanded
from collect.study.models import Budget, Source
from meanfield.data.errors import InputError, notice
from meanfield.data.notices import ignoring
from meanfield.data.progress import Progress, unwatched
from meanfield.data.runs.spending import Spending

# Tokens are counted in this many prompts of a batch. The others go by their characters.
_COUNTED = 30


def dry_run(
    protocol: AbstractProtocol[Any, Any],
    out: str | os.PathLike[str] | None = None,
    engine: Given = None,
    progress: Progress = unwatched,
) -> pd.DataFrame:
    """What `run` would still ask of each model. No model is asked, and nothing is written."""
    if out is None:
        sources, stored = protocol.sources, StoredParts()
    else:
        protocol, folder, sources, _ = resume(protocol, expanded(out))
        stored = folder.stored()
    decisions: Counter[str] = Counter()
    with open_models(
        sources, engine, Budget(), 1, stand_in=_StandIn, takes_functions=protocol.takes_functions
    ) as models:
        stand_ins = cast(Mapping[str, _StandIn], models.bare)
        models.watch = _Prompter(stand_ins)
        protocol.prepare(models)
        if not stored.numbers:
            with ignoring(), contextlib.suppress(StoppedError):  # A stand-in fails any check.
                protocol.screen(models)
        for batch in protocol.batches(models, stored, progress):
            decisions.update(protocol.decisions(batch))
    rows = []
    for key, source in sources.items():
        paid, most = stand_ins[key].spent, stand_ins[key].unshared
        row = {"model": source.label, "decisions": decisions[key], **dataclasses.asdict(paid)}
        row |= {"unshared_calls": most.calls, "unshared_cost": most.cost}
        unknown = {} if source.engine.prices else {"cost": np.nan, "unshared_cost": np.nan}
        rows.append(row | unknown)
    return pd.DataFrame(rows).set_index("model")


class _StandIn(Wrapper):
    """Counts tokens as `engine` does, but scores all answers alike and writes by a rule.

    Attributes:
        examples: Good replies to what it is about to be asked.
        spent: What all that it has been asked would cost.
        unshared: The same with a call for every agent, and every reply at its limit.
    """

    def __init__(self, engine: Engine, source: Source) -> None:
        super().__init__(engine)
        self.source = source
        self.examples: Mapping[Request | Sample, Sequence[str]] = {}
        self.spent = self.unshared = Spending()

    @cached_property
    def revision(self) -> str:
        try:
            return self.engine.revision
        except (InputError, StoppedError):
            if not self.source.engine.is_served:
                raise
        notice(f'The server of "{self.source.label}" cannot be asked, so nothing counts as cached.')
        return "unknown"

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        piece = {}
        for request, read in zip(requests, self._lengths(requests), strict=True):
            lengths = [len(answer.split()) for answer in request.answers]
            piece[request] = Scores([0.0] * len(lengths), lengths, read)
        yield self._counted(piece)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        piece = {}
        for sample, read in zip(samples, self._lengths(samples), strict=True):
            good = self.examples.get(sample)
            text = good[sample.seed % len(good)] if good else self._filler(sample)
            piece[sample] = Reply(
                text, 0 if self.source.engine.is_function else len(text.split()), read
            )
        yield self._counted(piece)

    def close(self) -> None:
        self.engine.close()

    def _counted(self, piece: dict[Asked, Got]) -> dict[Asked, Got]:
        prices = self.source.engine.prices
        for reply in piece.values():
            self.spent += priced(1, reply.prompt_tokens, tokens_written(reply), prices)
        return piece

    def _lengths(self, asked: Sequence[Request] | Sequence[Sample]) -> list[int]:
        characters = np.array([len(one.prompt) for one in asked])
        some = np.argsort(characters)[np.linspace(0, len(asked) - 1, _COUNTED).astype(int)]
        counted = {i: self.count_tokens(asked[i].prompt) for i in dict.fromkeys(some.tolist())}
        known = characters[list(counted)]
        return np.interp(characters, known, list(counted.values())).round().astype(int).tolist()

    def _filler(self, sample: Sample) -> str:
        """Free text to the limit. Real texts all differ, and so do the prompts that quote them."""
        (seed,) = chance.seeds(chance.named(self.source.key, *sample), "filler")
        bits = f"{seed:063b}"[::-1].ljust(sample.max_tokens, "0")[: sample.max_tokens]
        return " ".join("word" if bit == "0" else "text" for bit in bits)


class _Prompter(NamedTuple):
    """The `Watch` that tells stand-ins what is expected of them, and how many agents wait."""

    stand_ins: Mapping[str, _StandIn]

    def portions(self, calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
        self.stand_ins[calls[0].engine].examples = {c.asked: c.expected.examples for c in calls}
        yield calls

    def see(self, replies: Sequence[tuple[Call, Reply | Scores]]) -> None:
        for (key, asked, _, agents), reply in replies:
            settings, most = self.stand_ins[key].source.engine, tokens_written(reply)
            most = settings.longest_reply(asked.max_tokens) if isinstance(asked, Sample) else most
            read, written = agents * reply.prompt_tokens, agents * most
            self.stand_ins[key].unshared += priced(agents, read, written, settings.prices)
