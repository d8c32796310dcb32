"""A chat model begins its reply with a capital, however the answer is spelt in the study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from collect.engines.base import Reply, Request, Sample, Scores, Wrapper


class WithCapitals(Wrapper):
    """Scores an answer as it is written and with a capital, and adds the two chances."""

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        asked = defaultdict(list)
        for request in requests:
            asked[_both_ways(request)].append(request)
        for piece in self.engine.score(list(asked)):
            yield {
                request: _added(request.answers, wide.answers, scores)
                for wide, scores in piece.items()
                for request in asked[wide]
            }

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        return self.engine.generate(samples)

    def spare_tokens(self, asked: Request | Sample) -> int:
        return self.engine.spare_tokens(_both_ways(asked) if isinstance(asked, Request) else asked)


def _capitalised(answer: str) -> str:
    return answer[:1].upper() + answer[1:]


def _both_ways(request: Request) -> Request:
    more = dict.fromkeys(text for text in map(_capitalised, request.answers))
    return Request(
        request.prompt, (*request.answers, *(text for text in more if text not in request.answers))
    )


def _added(answers: Sequence[str], spellings: Sequence[str], scores: Scores) -> Scores:
    count = len(answers)
    if scores.status != "answered":
        return scores
    more = dict(zip(spellings[count:], scores.log_probabilities[count:], strict=True))
    twins = [more.get(_capitalised(answer), -np.inf) for answer in answers]
    logs = np.logaddexp(scores.log_probabilities[:count], twins).tolist()
    return scores._replace(log_probabilities=logs, answer_tokens=scores.answer_tokens[:count])
