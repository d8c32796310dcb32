"""Probing a Python function, for which there is no study to say what is worth asking."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from collect.engines.function import AgentFunction, checked, name_of
from collect.engines.settings import FUNCTION
from collect.probing.folders import BATCHES
from collect.probing.protocol import ProbeProtocol
from collect.probing.records import Row, probe_in
from collect.probing.situations import COUNTS, FIRST, OWN, READER, Situation
from collect.protocols.network.settings import Study
from collect.questions.files import questions_in
from collect.runner import chance
from collect.runner.folders import Manifest
from collect.runner.printouts import spent_in
from collect.runner.running import run
from collect.settings import explaining, require_whole
from collect.study.toml_files import Content
from meanfield.data.errors import at_most, listing, notice
from meanfield.data.logs import Log, read_log
from meanfield.data.progress import Progress, unwatched

# Each question is asked in turn, for a first answer one time in three. With fewer than two such
# cycles, how hard a question is could not be told from chance.
_CYCLE, _CYCLES = 3, 2
_LEAST_BATCH, _MOST_SPEAKERS = 32, 1000


class FunctionProbe(ProbeProtocol):
    """What the agent held and heard is drawn at random, so a hard question is not conformity.

    Each option is a state. Were the wrong ones merged, agents who disagree would seem allies.
    """

    def layout(self) -> Manifest:
        layout: Manifest = super().layout() | {"states": self._states}
        layout["columns"]["transitions"] |= dict.fromkeys(self._offers, "integer")
        return layout

    def rows(self, batch: list[Row]) -> list[Row]:
        states, rows = self._states, []
        for row in batch:
            situation, _, _, chances, _ = probe_in(row)
            slots = self._evidence.readers.slots(situation[READER])
            own = {"from": None if situation[OWN] == FIRST else states[situation[OWN]]}
            own["to"] = states[slots[chances.index(1)]] if chances else None
            counts = {f"n_{state}": n for state, n in zip(states, situation[COUNTS], strict=True)}
            offers = {column: int(slot in slots) for column, slot in self._offers.items()}
            rows.append(row | own | counts | offers)
        return rows

    @property
    def _states(self) -> list[str]:
        widest = max(self.study.questions, key=lambda question: len(question.answers))
        return [f"H{i}" if i > 1 and s == "H" else s for i, s in enumerate(widest.grades)]

    @property
    def _offers(self) -> dict[str, int]:
        """A column for each slot that only some questions have."""
        least = min(len(question.answers) for question in self.study.questions) - 1
        return {f"available[{s}]": i for i, s in enumerate(self._states[:-1]) if i >= least}

    def _next_situations(self, step: int, calls: int, rng: np.random.Generator) -> list[Situation]:
        readers, probes = self._evidence.readers, self._evidence.probes
        is_ever_unsure = any(probe.chances and probe.chances[-1] for probe in probes)
        speakers, made, situations = readers.hub()[1], len(probes), []
        for call in range(made, made + min(max(_LEAST_BATCH, made // 4), calls)):
            turn, reader = divmod(call, len(readers.all))
            if turn % _CYCLE == 0:
                situations.append(readers.first(reader))
                continue
            slots = readers.slots(reader)[: None if is_ever_unsure else -1]
            usual = np.ones(len(slots))
            if readers.all[reader].setup.question.truth:
                usual[0] = len(slots) - 1
            usual /= usual.sum()
            # With two options, every split of those heard is as likely as any other.
            counts = np.zeros(readers.width, dtype=int)
            counts[slots] = rng.multinomial(1 + rng.integers(speakers), rng.dirichlet(2 * usual))
            situations.append((reader, int(rng.choice(slots, p=usual)), *counts.tolist()))
        return situations


def probe(
    agent: AgentFunction,
    questions: object,
    calls: int = 300,
    out: str | os.PathLike[str] | None = None,
    revision: str | None = None,
    *,
    speakers: int = 6,
    concurrency: int | None = None,
    max_missing: float = 0.1,
    seed: int = 0,
    progress: Progress = unwatched,
) -> Log:
    """Measure how a Python function responds to the answers that it hears.

    Args:
        agent: `agent(question, own, heard)`, plain or async, returns an option or a reply that
            names one. `question` is the text, with the attribute `options`. `own` is the agent's
            last answer, or None at first, and `heard` is a list of others' answers.
        questions: A table, its path or a list of dicts, with `question`, `options` and any `truth`.
        calls: How many times to call it.
        out: A new or empty folder to keep the log in, or one with this same probe to resume.
        revision: Names this version of the agent, whose replies later calls may then reuse.
            Give a new one whenever its behaviour changes.
        speakers: The most answers that it hears at once.
        concurrency: Calls at a time. By default 8 if it is async, and else 1.
        max_missing: The share of replies that may name no option.
        seed: Decides what it is asked.
        progress: Is told the number of calls made and the most.

    Returns:
        A log for `meanfield.fit` and `meanfield.forecast`, with a state for each option.

    Raises:
        StoppedError: Too many replies name no option.
    """
    name = name_of(checked(agent))
    require_whole(2, calls=calls)
    require_whole(1, speakers=speakers)
    require_whole(0, seed=seed)
    at_most(speakers, _MOST_SPEAKERS, "Speakers", "Give fewer.")
    given = questions_in(questions)
    asked = chance.sample(given, max(calls // _CYCLE // _CYCLES, 1), chance.named(int(seed)))
    content: Content = {
        "model": name,
        "revision": revision,
        "questions": asked,
        "max_missing": max_missing,
    }
    content["engine"] = {"kind": FUNCTION} | (
        {} if concurrency is None else {"concurrency": concurrency}
    )
    content |= {"graph": {"family": "complete", "agents": int(speakers) + 1}, "rounds": 1}
    with explaining("probe"):
        study = Study.model_validate(content)

    with _scratch_folder() if out is None else contextlib.nullcontext(out) as folder:
        made = run(FunctionProbe(study, calls, "random", seed), folder, agent, progress).read()
        log = read_log(made.path)
    _point_out(log, made.transitions, len(given) - len(asked))
    return log


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """One that is removed afterwards, unless an error leaves replies in it."""
    folder = Path(tempfile.mkdtemp(prefix="meanfield-probe-"))
    try:
        yield folder
    except BaseException as error:
        if paid := spent_in(folder / BATCHES).calls:
            error.add_note(f'{paid:,} replies are saved. To go on from them, give out="{folder}".')
        else:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def _point_out(log: Log, rows: pd.DataFrame, unasked: int) -> None:
    if unasked:
        notice(
            f"{unasked:,} of the questions, picked at random, were not asked. Each needs "
            f"{_CYCLE * _CYCLES} calls."
        )
    if len(lost := rows["answer"][rows["to"].isna()].fillna("None")):
        notice(
            f"{len(lost):,} of {len(rows):,} replies name no option, and count as missing: "
            f'{listing(lost.value_counts().index, 3)}. To abstain, return "I don\'t know".'
        )
    if any(trait.startswith("available[") for trait in log.traits):
        notice(
            "The questions differ in their number of options. The fit allows for that, and "
            "forecasts are for a question with the most. Probe each number apart to forecast it."
        )
