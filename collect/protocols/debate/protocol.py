"""A study of a debate, as work for the runner."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd

from collect.protocols.debate import records
from collect.protocols.debate.dialogue import Debate, DebateResult, hold
from collect.protocols.debate.settings import DebateStudy
from collect.protocols.lengths import require_room
from collect.runner.engines import Given
from collect.runner.folders import Manifest, Rows, StoredParts, Tables
from collect.runner.models import OpenModels
from collect.runner.printouts import Printout, if_any, unanswered
from collect.runner.protocol import AbstractProtocol, in_parts
from collect.runner.running import run
from meanfield.data.progress import Progress, unwatched
from meanfield.data.runs import Run, read_run

Held = list[tuple[Debate, DebateResult]]

# A part of the folder holds every debate on so many questions and seeds.
_ITEMS_IN_A_PART = 20


class DebateProtocol(AbstractProtocol[DebateStudy, Held]):
    """A batch is every forum's whole debate on some questions."""

    study_type = DebateStudy
    no_questions = ""

    @cached_property
    def tables(self) -> Tables:
        debates = list(chain(*self._items))
        return {"agents": records.agents(debates), "edges": records.edges(debates)}

    def layout(self) -> Manifest:
        decisions = len(self.tables["agents"]) * (self.study.rounds + 1)
        return records.LAYOUT | {"decisions": decisions, "seeds": self.study.seeds}

    def prepare(self, models: OpenModels) -> None:
        if any(map(models.is_chat, models.sources)):
            self._items = self.study.debates(chat=True)
        study, (engine,) = self.study, models.engines.values()
        largest = {debates[-1].item: debates[-1] for debates in self._items}
        rooms = (debate.room(engine) for debate in largest.values())
        last = ', set transcript = "last" under [prompt]' * (study.prompt.transcript == "whole")
        require_room(rooms, "question", study.overflow, f'Lower "argument"{last}')

    def batches(
        self, models: OpenModels, stored: StoredParts, progress: Progress
    ) -> Iterator[Held]:
        debates, size = list(chain(*self._items)), _ITEMS_IN_A_PART * len(self._items[0])
        # Each round has answers and then arguments, and after them come the verdict and the vote.
        exchanges = 2 * (self.study.rounds + 2)
        return in_parts(debates, hold, models, stored, progress, size=size, exchanges=exchanges)

    def rows(self, batch: Held) -> Rows:
        return [row for debate, result in batch for row in records.rows(debate, result)]

    def decisions(self, batch: Held) -> Mapping[str, int]:
        turns = sum(debate.agents * (debate.rounds + 1) for debate, _ in batch)
        return dict.fromkeys(self.sources, turns)

    def differences(self, pilot: Path) -> pd.DataFrame:
        from meanfield.analyses.debate.results import read_debates

        pairs = read_debates(pilot).pairs().items()
        names = "{2} {0}/{1} − {3}"
        return pd.DataFrame({names.format(*case): one - other for case, (one, other) in pairs})

    def printout(self, out: Path) -> Printout:
        folder = read_run(out, check=False)
        rows, lost_arguments = folder.transitions, folder.missing_rationales
        ends = rows[rows["verdict_status"].notna()]
        methods = ["single", "verdict", *["vote"] * ("vote" in self.study.controls)]
        right = (ends[methods] == "T").groupby(ends["forum"], sort=False).sum()
        right.insert(0, "debates", ends["forum"].value_counts())
        missing = unanswered(pd.concat([rows["status"], ends["verdict_status"]]))
        no_single = ends["single"].isna().groupby([ends["question"], ends["seed"]]).any()
        alone = {"single model": int(no_single.sum()), "ballots": int(ends["lost_ballots"].sum())}

        lines = [*if_any("Missing", missing), *if_any("Missing arguments", lost_arguments)]
        if counts := [f"{count:,} of the {what}" for what, count in alone.items() if count]:
            lines.append(f"Missing lone answers: {', '.join(counts)}.")
        data = {"runs": len(ends), "decisions": len(rows), "right": right, "missing": missing}
        data |= {"missing_rationales": lost_arguments, "missing_lone_answers": alone}
        size = f"{len(ends):,} debates, {len(rows):,} decisions"
        return Printout(data, size, lines, {"Right answers, by forum (agents/saboteurs):": right})

    @cached_property
    def _items(self) -> list[list[Debate]]:
        return self.study.debates()


PROTOCOL = DebateProtocol


def run_debates(
    study: DebateStudy,
    out: str | os.PathLike[str],
    *,
    engine: Given = None,
    progress: Progress = unwatched,
) -> Run:
    """Hold every debate of `study` that the folder `out` lacks.

    Args:
        study: A study with protocol = "debate", as `read_study` gives it.
        out: A new or empty folder, or one that holds this same study.
        engine: Answers in place of the study's models, as in `run_study`.
        progress: Is told how many of the folder's parts are done, and of how many.

    Returns:
        The folder's content. `meanfield.read_debates` reads its outcomes.
    """
    return run(DebateProtocol(study), out, engine, progress).read()
