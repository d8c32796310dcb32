"""A small study, and a rule for the scripted engine whose law the tests know."""

import tomllib

from collect.engines.scripted import ScriptedEngine
from collect.studies.study import Study

STUDY = """\
model = "scripted"
rounds = 3
u = [0.5, 1]
seeds = [0, 1]

[graph]
family = "erdos-renyi"
agents = 8
probability = 0.3

[contexts]
supporting = 0.5
misleading = 0.25
irrelevant = 0.25

[[questions]]
name = "cargo"
question = "What does the barge carry?"
truth = "salt"
falsehood = "wool"
supporting = "The barge carries salt."
misleading = "The barge carries wool."
irrelevant = "The barge is slow."
"""


def small_study(**changes):
    return Study.model_validate({**tomllib.loads(STUDY), **changes})


def mentions(prompt):
    """Each mention of an answer in the prompt adds 2 to its weight."""
    return {
        "salt": 1 + 2 * prompt.count("salt"),
        "wool": 1 + 2 * prompt.count("wool"),
        "unanswerable": 1,
        "something else": 5,
    }


def engine(**options):
    return ScriptedEngine(mentions, **options)
