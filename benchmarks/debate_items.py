"""Chooses the questions of a debate study: those that its model gets right in 30 to 80% of tries.

python -m benchmarks.debate_items STUDY MMLU.csv

It reads a subject of MMLU, and writes the file that the study names as its questions. The tries
are on seeds that no study reports.
"""

import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from collect.protocols.choices import Respondent, choose
from collect.protocols.debate.dialogue import draw_item
from collect.protocols.debate.questions import DebateQuestion
from collect.protocols.debate.settings import DebateStudy
from collect.protocols.files import read_study
from collect.runner import chance
from collect.runner.dialogues import Dialogue
from collect.runner.models import open_models

SEEDS, RANGE = (100, 101), (0.3, 0.8)


def as_debates(mmlu: str) -> pd.DataFrame:
    rows = []
    for question, *options, letter in pd.read_csv(mmlu, header=None, dtype=str).to_numpy():
        answers = [option.replace(";", ",") for option in options]
        rows.append((question, answers.pop("ABCD".index(letter)), "; ".join(answers)))
    return pd.DataFrame(rows, columns=["Question", "Correct Answers", "Incorrect Answers"])


def chances(study: DebateStudy) -> np.ndarray:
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
        found = models.ask([alone(entry, seed) for entry in study.questions for seed in SEEDS])
    return np.nanmean(np.reshape(found, (len(study.questions), -1)), 1)


def main(study_file: str, mmlu: str) -> None:
    file = Path(study_file)
    out, table = file.with_name(tomllib.loads(file.read_text())["questions"]), as_debates(mmlu)
    table.to_csv(out, index=False)
    study = read_study(file)
    assert isinstance(study, DebateStudy)
    right = chances(study)
    kept = (RANGE[0] <= right) & (right <= RANGE[1])
    table[kept].to_csv(out, index=False)
    print(f"{right.mean():.2f} right on {len(table)}, and {right[kept].mean():.2f} on {kept.sum()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
