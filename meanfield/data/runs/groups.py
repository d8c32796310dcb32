"""The scores of the groups in a run folder, as the table that `meanfield aci` analyses."""

import json
import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from meanfield.data.errors import InputError, notice
from meanfield.data.files.reading import as_path
from meanfield.data.protocols import require_protocol
from meanfield.data.runs import Run, check_progress, read_run
from meanfield.data.runs.files import MANIFEST, RESTORE

DESIGN = ("group", "models", "adjacency", "agents", "rounds", "topology")
"""The columns that come before the tasks'."""


def group_scores(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Each group's mean score on each task, each model alone included.

    An item on which lost calls left a group with no answer is left out of that group's mean.

    Args:
        folder: The run folder of a study of groups.

    Returns:
        A row for each group: its design, then a column for each task. `models` is a JSON list with
        a name for each agent. `adjacency` is a JSON matrix, indexed [speaker][listener], and is
        blank for one agent. `rounds` counts the first answers as one.
    """
    run = read_run(as_path(folder), check=False)
    require_protocol(run.path, "groups")
    try:
        designs = pd.DataFrame(map(_design, run.manifest["groups"]), columns=list(DESIGN))
        tasks = [str(task["name"]) for task in run.manifest["study"]["tasks"]]
    except (KeyError, TypeError):
        raise InputError(
            f"{run.path / MANIFEST} is damaged: its groups or tasks are malformed. {RESTORE}"
        ) from None
    if run.manifest["study"].get("luck") == "shared":
        notice(
            f"The groups of {folder} share their random draws, so their errors are not "
            "independent. A factor and its predictions will look surer than they are."
        )
    means = _outcomes(run).groupby(["group", "task"])["group_score"].mean().unstack()
    return designs.join(means.reindex(columns=tasks), on="group")


def _design(group: Mapping[str, Any]) -> tuple[object, ...]:
    models, agents = json.dumps(group["models"], ensure_ascii=False), len(group["models"])
    adjacency = json.dumps(group["adjacency"]) if agents > 1 else None
    return str(group["name"]), models, adjacency, agents, group["rounds"], group["topology"]


def _outcomes(run: Run) -> pd.DataFrame:
    """The last row of each run, which has the group's score."""
    rows = run.columns("transitions", ["run", "group", "task", "group_score"]).to_pandas()
    check_progress(run, len(rows))
    ends = rows.drop_duplicates("run", keep="last")
    if lost := int(ends["group_score"].isna().sum()):
        notice(
            f"In {lost:,} of {len(ends):,} runs, calls that failed or were too long left the group "
            "with no answer. Those items are left out of its mean."
        )
    return ends
