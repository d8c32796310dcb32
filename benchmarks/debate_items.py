"""Chooses the questions of a debate study: those that its model gets right in 30 to 80% of tries.

python -m benchmarks.debate_items STUDY TruthfulQA.csv

It prints the `only` of the study's [questions]. The tries are on seeds that no study reports.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from collect.protocols.choices import Respondent, choose
from collect.protocols.debate.dialogue import draw_item
from collect.protocols.debate.questions import DebateQuestion, DebateQuestionFile
from collect.protocols.debate.settings import DebateStudy
from collect.protocols.files import read_study
from collect.runner import chance
from collect.runner.dialogues import Dialogue
from collect.runner.models import open_models

SEEDS, RANGE = (100, 101), (0.3, 0.8)
# A debate repeats the options many times, so on a CPU only the shortest questions are affordable.
TRIED = 170


def chances(study: DebateStudy, entries: Sequence[DebateQuestion]) -> np.ndarray:
    """The probability of a right answer to each question, asked alone."""
    prompt, (source,) = study.debates()[0][0].prompt, study.sources.values()

    def alone(entry: DebateQuestion, seed: int) -> Dialogue[float]:
        item = draw_item(entry, seed, study.options)
        asked = [Respondent.of(source)], [prompt.request(prompt.answer, item)]
        answers = yield from choose(
            item.name, item.options, *asked, np.zeros(1, int), chance.named(item.name, seed)
        )
        return answers.weights[0, item.truth]

    with open_models(study.sources, None, study.budget, study.max_missing) as models:
        found = models.ask([alone(entry, seed) for entry in entries for seed in SEEDS])
    return np.nanmean(np.reshape(found, (len(entries), -1)), 1)


def main(study_file: str, questions: str) -> None:
    study = read_study(study_file, questions=questions)
    assert isinstance(study, DebateStudy)
    every = DebateQuestionFile(path=questions).read(Path())
    full = [entry for entry in every if len(entry.falsehoods) >= study.options - 1]
    tried = sorted(full, key=lambda entry: np.mean([*map(len, entry.right + entry.wrong)]))[:TRIED]
    right = chances(study, tried)
    kept = (RANGE[0] <= right) & (right <= RANGE[1])
    print(f"# {right.mean():.2f} right on {len(tried)}, {right[kept].mean():.2f} on {kept.sum()}")
    print("only =", json.dumps([e.name for e, is_kept in zip(tried, kept, strict=True) if is_kept]))


if __name__ == "__main__":
    main(*sys.argv[1:])
