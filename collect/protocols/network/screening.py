"""A short check that a model can do a study's task, before much is spent on it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from collect.engines.base import StoppedError
from collect.protocols.choices import MISSING
from collect.protocols.network.answering import PromptedRespondent, answer, both_ways
from collect.protocols.network.dialogue import Setup
from collect.protocols.network.grid import Grid
from collect.protocols.network.prompts import View
from collect.questions.question import Question
from collect.runner import chance
from collect.runner.dialogues import Dialogue
from collect.runner.models import OpenModels
from collect.study.models import Source
from meanfield.data.errors import notice

_LONG = 1000
_QUESTIONS = 4
_SAMPLES = 32  # of each situation, over all the questions
_SPEAKERS = 3
_LEAST = {"right": 0.5, "moved": 0.2, "answered": 0.8}
_FAULTS = {
    "right": "given the passage that holds the answer, it is right with probability {:.2f}",
    "moved": f"{_SPEAKERS} neighbours who agree raise their answer's probability by {{:.2f}}",
    "answered": "{:.0%} of its replies give an answer",
}


def is_checked(grid: Grid) -> bool:
    """Whether a study begins with the check: by default, a long one that has a model does."""
    has_model = any(not one.is_function for setup in grid.setups for one in setup.respondents)
    return grid.decisions >= _LONG and has_model if grid.study.check is None else grid.study.check


def screen(setups: Sequence[Setup], models: OpenModels) -> pd.DataFrame:
    """Try each model on a few questions, without deliberation, and give notice of a poor one.

    The table is that of `check_study`. A model that the first run does not use is then released.
    """
    asked: dict[PromptedRespondent, dict[str, Question]] = {}
    for setup in setups:
        for respondent in setup.respondents:
            asked.setdefault(respondent, {}).setdefault(setup.question.name, setup.question)
    first = {respondent.engine for respondent in setups[0].respondents}
    rows = {}
    # The first run's models are tried last, so that they are the ones that stay loaded.
    for respondent in sorted(asked, key=lambda one: (one.engine in first, one.engine)):
        questions = list(asked[respondent].values())
        questions = questions[:: math.ceil(len(questions) / _QUESTIONS)]
        samples = math.ceil(_SAMPLES / len(questions))
        trials = [_trial(respondent, question, samples) for question in questions]
        rows[respondent] = pd.DataFrame(models.ask(trials)).mean()
        if respondent.engine not in first:
            models.release(respondent.engine)
    names = pd.Index([respondent.model for respondent in asked], name="model")
    table = pd.DataFrame([rows[respondent] for respondent in asked], index=names)
    for model, row in table.iterrows():
        if faults := [_FAULTS[key].format(row[key]) for key in _LEAST if row[key] < _LEAST[key]]:
            notice(
                f'The model "{model}" may give no signal on this task: {"; ".join(faults)}. Try '
                'another model, or another form of "answers", before paying for a long run.'
            )
    return table


def require_signal(checked: pd.DataFrame, sources: Mapping[str, Source]) -> None:
    """Stop before a server is paid for a model that cannot read the answer from its passage.

    One that its neighbours do not move is a finding, and a local one costs only time.
    """
    served = [source.label for source in sources.values() if source.engine.is_served]
    poor = checked.index[checked.index.isin(served) & (checked["right"] < _LEAST["right"])]
    if len(poor):
        raise StoppedError(
            f'Stopped: "{poor[0]}" is mostly wrong even with the passage that holds the answer. '
            "Check the questions and the prompt. To run it as it is, set check = false in the "
            "study and run the same command."
        )


def _trial(
    respondent: PromptedRespondent, question: Question, samples: int
) -> Dialogue[dict[str, float]]:
    tally = respondent.prompt.neighbours == "tally"
    helpful = [question.supporting] if question.supporting else question.passages
    views = [View("", None, [side] * _SPEAKERS, tally=tally) for side in (0, 1)]
    views += [View(" ".join(passage.split())) for passage in helpful if question.truth]
    cases = [case for view in views for case in both_ways(respondent, question, view)]
    orders = len(cases) // len(views)
    which = np.arange(len(cases)).repeat(math.ceil(samples / orders))
    keys = chance.fold(chance.named("check", question.name), np.arange(len(which)))
    answers = yield from answer(question, cases, which, keys)
    p = pd.DataFrame(answers.weights).groupby(which // orders).mean()
    return {
        "right": p[0].iloc[2:].max(),
        "moved": (p.iat[0, 0] - p.iat[1, 0] + p.iat[1, 1] - p.iat[0, 1]) / 2,
        "answered": (answers.choice != MISSING).mean(),
    }
