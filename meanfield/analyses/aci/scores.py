"""A table of scores: its groups, their designs, and the models that were tested alone."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from meanfield.analyses.aci.columns import DESIGN, as_names, task_columns, with_our_names
from meanfield.analyses.aci.designs import GroupStructure, pairs_of, read_designs, read_members
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.runs import is_run_folder
from meanfield.data.tables import Table, numbers, origin, read_table, require
from meanfield.data.tables.cells import label, refuse_sums
from meanfield.data.tables.checks import counts
from meanfield.data.tables.headings import as_mapping
from meanfield.stats.correlation import varies

_LARGEST = 1e100


@dataclass(frozen=True)
class ScoreTable:
    """What a table holds. Its frames are indexed by the table's row numbers.

    Attributes:
        origin: What messages call the table.
        about: Each row's `group`, and whichever of `agents`, `rounds` and `topology` it has.
        groups: Each group's score on each task.
        alone: The same for each model alone, and indexed by the model.
        designs: One for each group, if the table describes them.
        pairs: A number for each group, shared by those that differ only in rounds.
    """

    origin: str
    about: pd.DataFrame
    groups: pd.DataFrame
    alone: pd.DataFrame
    designs: list[GroupStructure] | None
    pairs: np.ndarray

    @property
    def tasks(self) -> list[str]:
        return list(self.groups.columns)

    def on(self, tasks: list[str]) -> "ScoreTable":
        """These tasks only."""
        return replace(self, groups=self.groups[tasks], alone=self.alone[tasks])

    def among(self, kept: np.ndarray) -> "ScoreTable":
        """The groups that a mask marks."""
        return replace(
            self,
            about=self.about[kept],
            groups=self.groups[kept],
            designs=self.designs and [self.designs[i] for i in np.flatnonzero(kept)],
            pairs=pd.factorize(self.pairs[kept])[0],
        )

    def to_frame(self) -> pd.DataFrame:
        """Each group, with its scores."""
        return self.about.join(self.groups)

    def by_task(self) -> pd.DataFrame:
        """The range of each task's scores, which shows a floor, and what members score alone."""
        groups, lowest = self.groups, self.groups.min()
        columns = {
            "lowest": lowest,
            "mean": groups.mean(),
            "highest": groups.max(),
            "at_lowest": (groups == lowest).sum() / groups.count(),
        }
        if self.designs and len(self.alone):
            own = [self.alone.reindex(design.models).to_numpy() for design in self.designs]
            for name, sum_up in {"mean_member": "mean", "best_member": "max"}.items():
                rows = [getattr(members, sum_up)(0) for members in own]
                members = pd.DataFrame(rows, groups.index, self.tasks)
                columns[name] = members.where(groups.notna()).mean()
        return pd.DataFrame(columns).rename_axis("task")

    def usable(self) -> "ScoreTable":
        """Without the groups that lack a score, or the tasks on which all score alike."""
        if blank := [task for task in self.tasks if self.groups[task].isna().all()]:
            notice(f"No group has a score on {listing(blank)}, so the analysis leaves it out.")
        scores = self.on([task for task in self.tasks if task not in blank])
        if scores.groups.isna().any(axis=None):
            scores = scores._complete()
        if (lacking := scores.alone.isna().any(axis=1)).any():
            notice(
                f"A score is missing for {listing(lacking.index[lacking])} alone, whose "
                "intelligence is therefore unknown. Fill it in."
            )
        if len(scores.groups) < 2:
            return scores
        constant = scores.groups.columns[~varies(scores.groups.to_numpy())]
        for task in constant:
            notice(
                f'Every group scores {scores.groups[task].iloc[0]:g} on "{task}". A constant task '
                "cannot tell groups apart, so the analysis leaves it out."
            )
        return scores.on([task for task in scores.tasks if task not in constant])

    def _complete(self) -> "ScoreTable":
        lacking = self.groups.isna()
        kept, (row, task) = ~lacking.any(axis=1).to_numpy(), np.argwhere(lacking)[0]
        others = int((~kept).sum()) - 1
        notice(
            f'{self.origin}, row {lacking.index[row]}: the score on "{self.tasks[task]}" is '
            f"missing, so the group {listing([self.about['group'].iloc[row]])} is left out"
            + (f", with {others} more that lack{'s' * (others == 1)} a score" if others else "")
            + ". Fill it in, or name the other tasks with tasks= or --tasks."
        )
        return self.among(kept)


def read_scores(
    source: Table,
    tasks: str | Iterable[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> ScoreTable:
    """Read a table, or the run folder of a study of groups. Only `tasks` are read, if named."""
    table, named = _open(source, None if tasks is None else as_names(tasks), as_mapping(columns))
    names = task_columns(table, named)
    values = pd.DataFrame(
        {name: numbers(table, name, blank=True) for name in names}, table.index
    ).rename_axis("row")
    if (huge := (values.abs() > _LARGEST).any()).any():
        raise InputError(f'{origin(table)}: "{huge.idxmax()}" is too large. Use another unit.')
    about = pd.DataFrame({"group": _group_names(table, names)}, values.index)
    members = read_members(table) if "models" in table and _counts_agents(table) else None
    if members is not None:
        about["agents"] = [len(models) for models in members]
    elif "agents" in table:
        about["agents"] = counts(table, "agents", low=1)
    for name in ("rounds", "topology"):
        if name in table:
            about[name] = table[name].to_numpy()
    single = (about["agents"] == 1).to_numpy() if "agents" in about else np.zeros(len(table), bool)
    if single.all():
        # A table of individuals has a factor too.
        single, members = ~single, None
    models = np.array([own[0] for own in members]) if members else about["group"].to_numpy()
    unaided = _fewest_rounds(about, models, single)
    alone = values[unaided].groupby(models[unaided], sort=False).mean().rename_axis("model")
    designs, pairs = None, pd.factorize(about["group"][~single])[0]
    if members and {"adjacency", "rounds"} <= set(table):
        designs = read_designs(table[~single], [members[i] for i in np.flatnonzero(~single)])
        pairs = pairs_of(designs)
    if "pair" in table:
        require(table[~single], ["pair"], "")
        pairs = pd.factorize(table["pair"][~single].astype(str))[0]
    elif designs is None:
        _report_unpaired(about[~single], origin(table))
    return ScoreTable(origin(table), about[~single], values[~single], alone, designs, pairs)


def _fewest_rounds(about: pd.DataFrame, models: np.ndarray, single: np.ndarray) -> np.ndarray:
    """The rows that show each model alone. Revising its own answer is no part of that."""
    if "rounds" not in about:
        return single
    rounds = pd.to_numeric(about["rounds"], errors="coerce").fillna(1).where(single)
    return (rounds == rounds.groupby(models).transform("min")).to_numpy()


def _open(
    source: Table, tasks: list[str] | None, columns: dict[str, str]
) -> tuple[pd.DataFrame, list[str] | None]:
    name = "the table"
    if isinstance(source, str | os.PathLike) and is_run_folder(Path(source).expanduser()):
        from meanfield.data.runs.groups import group_scores

        name, source = str(source), group_scores(Path(source).expanduser())
        tasks = tasks or [column for column in source if column not in DESIGN]
    known = [*(tasks or ()), *DESIGN, *(other for others in DESIGN.values() for other in others)]
    table = read_table(source, name=name, known=known, columns=columns)
    if table.empty:
        raise InputError(f"{origin(table)} has no rows. Give one for each group.")
    if not table.index.is_unique or table.index.nlevels > 1:
        table = table.reset_index(drop=True)
    return with_our_names(table, tasks or ()), tasks


def _report_unpaired(about: pd.DataFrame, name: str) -> None:
    rounds = about["rounds"].astype(str).nunique() if "rounds" in about else 1
    if rounds > 1 and about["group"].is_unique:
        notice(
            f"The rows of {name} count as independent. If some differ only in rounds, "
            'the intervals are too narrow: give those one label in a column "pair".'
        )


def _counts_agents(table: pd.DataFrame) -> bool:
    """Whether `models` lists agents. With nothing else of a design, it may just be a label."""
    listed = (not isinstance(cell, str) or "[" in cell for cell in table["models"].dropna())
    return "adjacency" in table or "agents" in table or any(listed)


def _group_names(table: pd.DataFrame, tasks: list[str]) -> list[str]:
    """From `group`, or else from a first column that tells the rows apart."""
    cells = table.get("group", table.iloc[:, 0])
    if cells.name != "group" and (cells.name in tasks or not cells.astype(str).is_unique):
        cells = [None] * len(table)
    names = [
        f"row {row}" if pd.isna(cell) is True else label(cell)
        for row, cell in zip(table.index, cells, strict=True)
    ]
    refuse_sums(names, origin(table), "group")
    return names
