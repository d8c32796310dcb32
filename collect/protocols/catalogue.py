"""Finding a study's protocol, and the public calls that take a study of any.

`meanfield.data.protocols` lists their names. Each is a folder here, whose `protocol.py` sets
`PROTOCOL` to its subclass of `AbstractProtocol`.
"""

import os
from importlib import import_module
from typing import Any

import pandas as pd

from collect.runner.dry_run import dry_run
from collect.runner.engines import Given
from collect.runner.protocol import AbstractProtocol
from collect.runner.running import run
from collect.study.base import AbstractStudy
from meanfield.data.progress import Progress, unwatched
from meanfield.data.protocols import protocol_of
from meanfield.data.runs import Run


def protocol_named(name: str) -> type[AbstractProtocol[Any, Any]]:
    return import_module(f"collect.protocols.{name}.protocol").PROTOCOL


def protocol_for(study: AbstractStudy) -> AbstractProtocol[Any, Any]:
    return protocol_named(protocol_of(dict(study)))(study)


def run_study(
    study: AbstractStudy,
    out: str | os.PathLike[str],
    *,
    engine: Given = None,
    run_code: bool = False,
    progress: Progress = unwatched,
) -> Run:
    """Make every decision of `study` that the folder `out` does not hold yet.

    Args:
        study: What to run, as `read_study` gives it. For a review, see `run_review`.
        out: A new or empty folder, or one that holds this same study.
        engine: Answers in place of the study's models: one for them all, or one for each name.
            It is closed afterwards. In a network it may be a function, as in `probe`.
        run_code: Consent to import a function that the study names, and to run code that models
            write.
        progress: Is told how much is done, and of how much: in a network, of its decisions.

    Returns:
        The folder's content. Past 200,000 decisions, a table is read only when it is first used.

    Raises:
        StoppedError: The budget is spent, too many replies are missing, or a server or the reply
            cache is out of service. Call again to resume.
    """
    return run(protocol_for(study), out, engine, progress, run_code=run_code).read()


def estimate(
    study: AbstractStudy,
    out: str | os.PathLike[str] | None = None,
    *,
    engine: Given = None,
    progress: Progress = unwatched,
) -> pd.DataFrame:
    """What a study would still ask of each model. No model is asked, and nothing is written.

    Args:
        study: A study of any protocol.
        out: A folder that holds some of it already, which is then not counted.
        engine: Counts tokens in place of the study's models, as in `run_study`.
        progress: Is told how much is done, and of how much.

    Returns:
        A row for each model: its `decisions`, and the `calls`, `prompt_tokens`, `answer_tokens`
        and `cost` if agents answer at random and what the cache holds is free. `unshared_calls`
        and `unshared_cost` are for nothing being shared or cached, and every reply running to
        its limit.
    """
    return dry_run(protocol_for(study), out, engine, progress)
