"""How agents come to an answer: they deliberate, choose, and give a reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from collect.engines.base import Reply, Request, Sample
from collect.protocols.choices import MISSING, Answers, Respondent, choose, written
from collect.protocols.network.prompts import Prompt, View, function_request
from collect.questions.question import Question
from collect.runner import chance
from collect.runner.dialogues import Call, Dialogue, status_of_text
from collect.study.conventions import Conventions
from collect.study.models import Source


@dataclass(frozen=True)
class PromptedRespondent(Respondent):
    """A respondent, and how it is prompted.

    Attributes:
        sorts_by_options: Whether sorted speakers, and a tally's lines, follow the listed options.
    """

    prompt: Prompt
    sorts_by_options: bool

    def request(self, question: Question, view: View) -> Request:
        if self.is_function:
            return function_request(question, view, self.prompt.framing)
        return self.prompt.request(question, view)


class AgentCase(NamedTuple):
    """A situation that any number of agents may be in."""

    respondent: PromptedRespondent
    view: View


@dataclass
class ConsideredAnswers(Answers):
    """Answers, with the case that `which` points to, and each step of any deliberation."""

    cases: Sequence[AgentCase]
    thoughts: Sequence[list[Reply]]


def prompted(
    source: Source, prompt: Prompt, conventions: Conventions, *, chat: bool = False
) -> PromptedRespondent:
    """How a model is asked, where its `prompt` leaves that to us. `chat` is for a chat model."""
    if source.engine.is_function:
        prompt = Prompt(neighbours=prompt.neighbours, framing=prompt.framing, answers="texts")
    # A template of the study's own may have no place for letters, or ask for the answer's words.
    form = source.engine.answer_form(prompt.answers, chat=chat and prompt.template is None)
    usual = conventions.letters_instruction if form == "letters" else None
    prompt = prompt.model_copy(update={"answers": form, "instruction": prompt.instruction or usual})
    by_options = prompt.lists_options and conventions.sort_by == "options"
    return PromptedRespondent(
        **vars(Respondent.of(source)), prompt=prompt, sorts_by_options=by_options
    )


def both_ways(respondent: PromptedRespondent, question: Question, view: View) -> list[AgentCase]:
    """A view with any listed options in one order and in the reverse, since places are favoured."""
    options = tuple(range(len(question.answers) - 1))
    orders = [options, options[::-1]] if respondent.prompt.lists_options else [()]
    return [AgentCase(respondent, view._replace(order=order)) for order in orders]


def answer(
    question: Question,
    cases: Sequence[AgentCase],
    which: Int[np.ndarray, " agent"],
    keys: chance.Keys,
    deliberation: int = 0,
) -> Dialogue[ConsideredAnswers]:
    """The answers of agents who are each in the case `which` points to, with a key of their own.

    A case is scored once, and its agents draw from that. A sampled reply is never shared.
    """
    thoughts: list[list[Reply]] = []
    status = np.full(len(cases), "answered", dtype=object)
    if deliberation:
        cases, which = [cases[i] for i in which], np.arange(len(which))
        thoughts = yield from _deliberate(question, cases, keys, deliberation)
        status = np.array([status_of_text(own[-1]) for own in thoughts], dtype=object)
        cases = [_after(case, own[-1:]) for case, own in zip(cases, thoughts, strict=True)]
    requests = [respondent.request(question, view) for respondent, view in cases]
    respondents = [case.respondent for case in cases]
    made = yield from choose(
        question.name, question.answers, respondents, requests, which, keys, status
    )
    return ConsideredAnswers(**vars(made), cases=cases, thoughts=thoughts)


def explain(
    question: Question,
    answers: ConsideredAnswers,
    keys: chance.Keys,
    wanted: Bool[np.ndarray, " agent"],
    tokens: int,
) -> Dialogue[dict[int, Reply]]:
    """A rationale of at most so many tokens from each wanted agent that answered, by its index."""
    agents = np.flatnonzero(wanted & (answers.choice != MISSING)).tolist()
    calls = []
    for agent, seed in zip(agents, chance.seeds(keys[agents], "rationale"), strict=True):
        respondent, view = answers.cases[answers.which[agent]]
        prompt = respondent.prompt.why(question, view, answers.choice[agent])
        calls.append(Call(respondent.engine, Sample(prompt, seed, tokens)))
    return dict(zip(agents, (yield calls), strict=True))


def _deliberate(
    question: Question, cases: Sequence[AgentCase], keys: chance.Keys, steps: int
) -> Dialogue[list[list[Reply]]]:
    """Reasoning, then for each further step a critique of it and new reasoning from both."""
    thoughts: list[list[Reply]] = [[] for _ in cases]
    going = list(range(len(cases)))
    for stage in range(2 * steps - 1):
        calls = []
        for agent, seed in zip(going, chance.seeds(keys[going], f"thought {stage}"), strict=True):
            respondent, view = _after(cases[agent], thoughts[agent][-1 if stage % 2 else -2 :])
            instruction = respondent.prompt.critique if stage % 2 else respondent.prompt.think
            prompt = respondent.prompt.aside(question, view, instruction)
            calls.append(
                Call(respondent.engine, Sample(prompt, seed, respondent.prompt.thought_tokens))
            )
        for agent, reply in zip(going, (yield calls), strict=True):
            thoughts[agent].append(reply)
        going = [agent for agent in going if status_of_text(thoughts[agent][-1]) == "answered"]
    return thoughts


def _after(case: AgentCase, thoughts: Sequence[Reply]) -> AgentCase:
    notes = " ".join(written(thought) or "" for thought in thoughts)
    return AgentCase(case.respondent, case.view._replace(thoughts=notes))
