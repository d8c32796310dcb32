"""Where a review's errors come from: retrieval, or the model with the right piece in hand.

python -m benchmarks.review_reading STUDY

The study needs a `truth`. Each value that is offered is read from the first piece that offers it.
"""

import sys

import numpy as np

from collect.protocols.files import read_study
from collect.protocols.review.agents import Agents
from collect.protocols.review.settings import ReviewStudy
from collect.runner.models import open_models


def main(study_file: str) -> None:
    study = read_study(study_file)
    assert isinstance(study, ReviewStudy)
    assert study.truth
    cases = []
    for trial in study.trials():
        for name, item in trial.items.items():
            truth = study.truth[trial.name][name]
            fitting = [p for p in item.passages if truth in [option.value for option in p.options]]
            if fitting:
                alone = trial._replace(items={name: item._replace(passages=fitting[:1])})
                cases.append((alone, name, truth, 1 / len(fitting[0].options)))
    print(f"Offered: {len(cases)} of {len(study.documents) * len(study.fields)}")
    with open_models(study.sources, None, study.budget, 1) as models:
        (key,) = models.sources
        how = study.written(models.is_chat(key)), study.engine.reply_tokens, True
        agents = [Agents(study.model, key, seed, *how) for seed in study.seeds]
        tries = [(one, *case[:3]) for case in cases for one in agents]
        read = models.ask([one.extract(1, trial, name) for one, trial, name, _ in tries])
    right = [t.usable(e, name) == truth for e, (_, t, name, truth) in zip(read, tries, strict=True)]
    guess = np.mean([case[-1] for case in cases])
    print(f"Right with the piece in hand: {sum(right)} of {len(right)}. A guess: {guess:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
