"""How agents choose among options: by the model's scores, or else by replies of their own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from collect.engines.base import Reply, Request, Sample, Scores, storable
from collect.questions.question import DONT_KNOW, one_line
from collect.runner import chance
from collect.runner.dialogues import Call, Dialogue, Expected, status_of_text
from collect.study.models import Source
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.replies import chosen, without_thoughts

MISSING = -1
# Answers that a server left out may hold this much of the answers' probability.
_NEGLIGIBLE = 1e-3
# The least probability that answers of one token must hold together. It halves with each further
# token, down to a floor, because a model has many ways to word and spell the same answer.
_LEAST_HELD, _FLOOR = 0.25, 0.003


@dataclass(frozen=True)
class Respondent:
    """One model, and how its answers are read.

    Attributes:
        model: What the log calls it.
        engine: Its key among the engines.
        sampled: Whether each agent gets a reply of its own, in place of a draw from shared scores.
        is_function: Whether it is a user's Python function.
    """

    model: str
    engine: str
    sampled: bool
    reply_tokens: int
    is_function: bool = field(default=False, kw_only=True)

    @staticmethod
    def of(source: Source) -> "Respondent":
        settings = source.engine
        sampled = settings.replies == "sampled"
        known = source.label, source.key, sampled, settings.reply_tokens
        return Respondent(*known, is_function=settings.is_function)

    def put(self, request: Request) -> Request | Sample:
        """A request as this model is first asked it, for measuring."""
        return Sample(request.prompt, 0, self.reply_tokens) if self.sampled else request


@dataclass
class Answers:
    """What some agents answered. Each has the prompt that `which` points to.

    Attributes:
        choice: An index of the question's answers, or `MISSING`.
        chances: The model's probability of each answer, or NaN where it gave none.
        text: The reply as it was given.
    """

    prompts: list[str]
    which: Int[np.ndarray, " agent"]
    choice: Int[np.ndarray, " agent"]
    chances: Float[np.ndarray, "agent answer"]
    status: Shaped[np.ndarray, " agent"]
    text: Shaped[np.ndarray, " agent"]
    prompt_tokens: Int[np.ndarray, " agent"]
    answer_tokens: Int[np.ndarray, " agent"]

    @property
    def weights(self) -> Float[np.ndarray, "agent answer"]:
        """The chances, or where a reply was sampled, 1 for the answer given. NaN if it is lost."""
        drawn = np.eye(self.chances.shape[1])[self.choice]
        drawn[self.choice == MISSING] = np.nan
        return np.where(np.isnan(self.chances), drawn, self.chances)


def choose(
    name: str,
    options: Sequence[str],
    respondents: Sequence[Respondent],
    requests: Sequence[Request],
    which: Int[np.ndarray, " agent"],
    keys: chance.Keys,
    status: Shaped[np.ndarray, " request"] | None = None,
    what: str = "answers",
) -> Dialogue[Answers]:
    """Each agent's choice among the `options` of the question `name`, by the request it points to.

    A request whose `status` is already another than "answered" is not put. `what` is the kind
    of reply, under which missing ones are counted.
    """
    status = np.full(len(requests), "answered", dtype=object) if status is None else status
    chances = np.full((len(requests), len(options)), np.nan)
    lengths, read = np.zeros(chances.shape, dtype=int), np.zeros(len(requests), dtype=int)
    put = [
        i
        for i, respondent in enumerate(respondents)
        if status[i] == "answered" and not respondent.sampled
    ]
    if put:
        expected, agents = scored(what), np.bincount(which, minlength=len(requests)).tolist()
        replies = yield [Call(respondents[i].engine, requests[i], expected, agents[i]) for i in put]
        for i, scores in zip(put, replies, strict=True):
            status[i], read[i] = scores.status, scores.prompt_tokens
            if scores.status == "answered":
                chances[i] = chances_of(scores, respondents[i].model, name) or np.nan
                lengths[i] = scores.answer_tokens

    drawn = ~np.isnan(chances[which, 0])
    choice = np.where(drawn, _draw(chances[which], keys), MISSING)
    texts = np.array([request.answers for request in requests], dtype=object)
    answers = Answers(
        prompts=[request.prompt for request in requests],
        which=which,
        choice=choice,
        chances=chances[which],
        status=status[which],
        text=np.where(drawn, texts[which, choice], np.array(None)),
        prompt_tokens=read[which],
        answer_tokens=lengths[which, choice],
    )
    wanted = ~drawn & (status == "answered")[which]
    yield from _sample(options, respondents, answers, requests, keys, wanted, what)
    return answers


def written(reply: Reply) -> str | None:
    """A note or a rationale, which is meant to stop at its limit. None if it is lost."""
    return storable(spoken(reply.text)) if status_of_text(reply) == "answered" else None


def spoken(text: str) -> str:
    """What may go into a later prompt: a thinking model's thoughts are its own."""
    return without_thoughts(text).lstrip()


def _sample(
    options: Sequence[str],
    respondents: Sequence[Respondent],
    answers: Answers,
    requests: Sequence[Request],
    keys: chance.Keys,
    wanted: Bool[np.ndarray, " agent"],
    what: str,
) -> Dialogue[None]:
    """Fill in the answers of the wanted agents from replies of their own."""
    agents = np.flatnonzero(wanted)
    if not len(agents):
        return

    def read(case: int, reply: Reply) -> tuple[int, str]:
        # An option that a function returns is never prose, however like another it looks.
        if respondents[case].is_function and (text := one_line(reply.text)) in options:
            return options.index(text), "answered"
        return _read(options, requests[case].answers, reply)

    def status(case: int, reply: Reply) -> str:
        return read(case, reply)[1]

    calls = []
    for case, seed in zip(answers.which[agents], chance.seeds(keys[agents], "reply"), strict=True):
        respondent, (prompt, allowed) = respondents[case], requests[case]
        form = f"one of {listing(sorted(options[:-1] if respondent.is_function else allowed))}"
        expected = Expected(what, form, partial(status, case), allowed)
        sample = Sample(prompt, seed, respondent.reply_tokens)
        calls.append(Call(respondent.engine, sample, expected))
    for agent, reply in zip(agents, (yield calls), strict=True):
        answers.choice[agent], answers.status[agent] = read(answers.which[agent], reply)
        answers.text[agent] = storable(reply.text) or None
        answers.prompt_tokens[agent] = reply.prompt_tokens
        answers.answer_tokens[agent] = reply.answer_tokens


def _read(options: Sequence[str], allowed: Sequence[str], reply: Reply) -> tuple[int, str]:
    """A reply's choice and its status. `allowed` are the replies that stand for the `options`."""
    if reply.status != "answered":
        return MISSING, reply.status
    # Where not knowing is no option, a reply that says so has given no answer.
    unsure = () if options[-1] == DONT_KNOW else (DONT_KNOW,)
    choice = chosen(reply.text, (*allowed, *unsure), (*options, *unsure))
    if choice is None or choice == len(options):
        return MISSING, "unparseable"
    return choice, "answered"


def _draw(chances: Float[np.ndarray, "agent answer"], keys: chance.Keys) -> np.ndarray:
    edges = chances.cumsum(axis=1)
    return (edges[:, :-1] <= chance.uniform(keys, "answer")[:, None] * edges[:, -1:]).sum(axis=1)


def scored(what: str) -> Expected:
    """What is expected of a call for scores. `what` is the kind of reply."""

    def status(scores: Scores) -> str | None:
        is_sampled = scores.status == "answered" and (_is_censored(scores) or _is_slight(scores))
        return None if is_sampled else scores.status

    return Expected(what, "the probabilities of the answers", status)


def chances_of(scores: Scores, model: str, question: str) -> list[float] | None:
    """The answers' probabilities, scaled to sum to 1, or None if replies must be sampled."""
    weights = _weights(scores)
    if not math.isfinite(sum(weights)):
        raise InputError(
            f'The model "{model}" gives no probability to any answer of the question '
            f'"{question}". Choose another model, or other answers.'
        )
    if _is_censored(scores):
        return None
    if _is_slight(scores):
        notice(
            f'After some prompts, the answers hold too little of the probability of "{model}" to '
            "be scored. There each agent's reply is sampled and read, which takes more calls."
        )
        return None
    for answer in scores.censored:
        weights[answer] /= 2  # midway between nothing and the bound
    total = sum(weights)
    return [weight / total for weight in weights]


def _is_censored(scores: Scores) -> bool:
    weights = _weights(scores)
    return sum(weights[answer] for answer in scores.censored) > _NEGLIGIBLE * sum(weights)


def _is_slight(scores: Scores) -> bool:
    """If the model nearly always writes something else, the ratios say nothing of what it means."""
    least = max(_LEAST_HELD / 2 ** (max(scores.answer_tokens) - 1), _FLOOR)
    return max(scores.log_probabilities) + math.log(sum(_weights(scores))) < math.log(least)


def _weights(scores: Scores) -> list[float]:
    # Plain floats, which are several times faster than an array of three.
    top = max(scores.log_probabilities)
    return [math.exp(log - top) for log in scores.log_probabilities]
