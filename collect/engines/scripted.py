"""An engine that follows a rule instead of a model, for tests and dry runs."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from collect.engines.base import Request, Scores


@dataclass
class ScriptedEngine:
    """Replies by `script`, which gives each reply to a prompt a weight. A word is one token.

    `scored` lists the requests that it has been asked to score.
    """

    script: Callable[[str], Mapping[str, float]]
    context_length: int = 4096
    name: str = "scripted"
    revision: str = "1"
    scored: list[Request] = field(default_factory=list)

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        for request in requests:
            weights = self.script(request.prompt)
            chances = [weights.get(answer, 0) / sum(weights.values()) for answer in request.answers]
            logs = [math.log(chance) if chance else -math.inf for chance in chances]
            lengths = [len(answer.split()) for answer in request.answers]
            self.scored.append(request)
            yield {request: Scores(logs, lengths, len(request.prompt.split()))}

    def generate(self, prompt: str, *, seed: int, max_tokens: int) -> str:
        weights = self.script(prompt)
        (reply,) = random.Random(seed).choices(list(weights), list(weights.values()))
        return " ".join(reply.split()[:max_tokens])

    def spare_tokens(self, request: Request) -> int:
        return self.context_length - len(request.prompt.split())
