"""Studies that are killed at random moments and started again, beside one that never was."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import Row
from benchmarks.runner import mentions
from collect import Engine, LocalEngine, ScriptedEngine, read_study, run_study
from collect.engines.base import Wrapper
from collect.protocols.network.settings import Study
from meanfield import read_run

_TABLES = ("agents", "edges", "transitions", "messages")


class Trial(NamedTuple):
    """`parts` is how many the folder had at the kill, and `repaid` the calls made twice."""

    identical: bool
    parts: int
    repaid: int


def real_model(kills: int = 20) -> list[Row]:
    """On flan-t5-base, each trial with an empty cache of its own."""
    content = read_study().model_dump(include={"model", "questions"})
    content |= {"questions": content["questions"][:1], "rounds": 4}
    study = Study.model_validate(content | {"graph": {"family": "power-law", "agents": 20}})
    found, largest = trials(study, kills)
    same, repaid = sum(trial.identical for trial in found), max(trial.repaid for trial in found)
    parts = [trial.parts for trial in found]
    spread = f"killed with {min(parts)} to {max(parts)} of the {study.rounds + 1} parts written"
    return [
        Row(f"{kills} kills: identical logs", str(same), str(kills), same == kills, spread),
        Row("Most calls paid twice", str(repaid), f"≤ {largest}, one batch", repaid <= largest),
    ]


def trials(study: Study, kills: int) -> tuple[list[Trial], int]:
    """Each kill's outcome, and the most calls that one batch of the unbroken run made."""
    context = multiprocessing.get_context("forkserver")
    heavy = [] if study.model == "scripted" else ["collect.engines.torch_model"]
    context.set_forkserver_preload([__name__, *heavy])

    def collect(folder: Path, life: float | None = None) -> float:
        started = context.Event()
        child = context.Process(target=_collect, args=(study, folder, started))
        child.start()
        started.wait(120)
        began = time.perf_counter()
        child.join(life)
        child.kill()
        child.join()
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "whole")
        span, found = collect(whole), []
        unbroken = read_run(whole / "run")
        for number, life in enumerate(np.random.default_rng(0).uniform(0, span, kills)):
            folder = Path(scratch, str(number))
            collect(folder, life)
            parts = len(list(folder.glob("run/transitions/part-*")))
            collect(folder)
            run = read_run(folder / "run")
            same = all(getattr(run, table).equals(getattr(unbroken, table)) for table in _TABLES)
            found.append(Trial(same, parts, sum(_calls(folder)) - sum(_calls(whole))))
        return found, max(_calls(whole))


def _collect(study: Study, folder: Path, started: Event) -> None:
    folder.mkdir(exist_ok=True)
    os.environ["MEANFIELD_CACHE"] = str(folder / "cache")
    model = ScriptedEngine(mentions) if study.model == "scripted" else LocalEngine(str(study.model))
    started.set()
    run_study(study, folder / "run", engine=_Billed(model, folder / "bill"))


def _calls(folder: Path) -> list[int]:
    return [len(batch) for batch in (folder / "bill").read_text().split()]


class _Billed(Wrapper):
    """Marks each call in a file before its reply is passed on, a line for each batch."""

    def __init__(self, engine: Engine, bill: Path) -> None:
        super().__init__(engine)
        self._bill = bill

    def score(self, requests: Sequence[Any]) -> Iterator[Any]:
        return self._marked(self.engine.score(requests))

    def generate(self, samples: Sequence[Any]) -> Iterator[Any]:
        return self._marked(self.engine.generate(samples))

    def _marked(self, pieces: Iterator[Any]) -> Iterator[Any]:
        with self._bill.open("ab", buffering=0) as bill:
            for piece in pieces:
                bill.write(b"x" * len(piece))
                yield piece
            bill.write(b"\n")
