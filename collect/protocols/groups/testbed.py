"""Scoring groups that are made up as a search goes, on engines that stay open."""

import contextlib
from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np
import pandas as pd
from jaxtyping import Float

from collect.engines.base import StoppedError
from collect.protocols.groups.designs import seated
from collect.protocols.groups.dialogue import Attempt, Exam, GroupDesign, talk, verdict
from collect.protocols.groups.settings import GroupStudy
from collect.protocols.testbeds import Testbed, Utility
from collect.runner import chance
from collect.runner.engines import Given
from collect.runner.models import OpenModels, open_models
from collect.settings import require_whole
from collect.study.sizes import MOST_ROUNDS
from meanfield.data.errors import InputError, at_most, notice, suggestion
from meanfield.data.runs.spending import Spending


class Trials:
    """A study's models and tasks, ready for any group. `trying` makes one."""

    def __init__(self, study: GroupStudy, exams: Sequence[Exam], models: OpenModels) -> None:
        self._study, self._models = study, models
        self._exams = {exam.name: exam for exam in exams}
        self._keys = study.engine_keys

    @property
    def tasks(self) -> list[str]:
        """The tasks' names, in the study's order."""
        return list(self._exams)

    @property
    def spent(self) -> Spending:
        """What has reached a model so far. Replies from the cache are free."""
        return self._models.account.spent

    def scores(
        self,
        graphs: Sequence[nx.DiGraph],
        seed: int,
        *,
        rounds: int,
        tasks: Sequence[str] | None = None,
        items: int | None = None,
    ) -> Float[np.ndarray, "graph task"]:
        """Each graph's mean score on each task, or NaN if lost calls left it no answer on any item.

        All graphs get the same items and the same random numbers, so their differences are precise,
        and an agent's first answer is paid for once.

        Args:
            graphs: Each node has a `model`, by its name in the study. An edge runs from speaker
                to listener. Agents take their seats, and so their draws, in order of their labels.
            seed: Draws the items and the replies.
            rounds: The first answers count as one.
            tasks: Those to ask, by default all.
            items: How many of the study's items to ask in each task, by default all.
        """
        require_whole(0, seed=seed)
        require_whole(1, rounds=rounds, items=1 if items is None else items)
        at_most(rounds, MOST_ROUNDS, "Rounds", "Give fewer.")
        if isinstance(graphs, nx.Graph) or isinstance(tasks, str):
            raise InputError("graphs and tasks are lists. Put a single one in brackets.")
        exams = [self._exam(name) for name in (self.tasks if tasks is None else tasks)]
        groups = [self._group(number, graph, rounds) for number, graph in enumerate(graphs)]
        attempts = [
            Attempt(group, exam, item, int(seed), shares_draws=True)
            for exam in dict.fromkeys(exams)
            for item in chance.sample(exam.items, items, chance.named(int(seed), exam.name))
            for group in groups
        ]
        self._study.require_room(attempts, self._models.engines)
        talks = [talk(attempt, self._study.prompt, self._keys) for attempt in attempts]
        held = self._models.ask(talks)
        rows = [
            (attempt.group.name, attempt.exam.name, verdict(attempt, own[-1])[1])
            for attempt, own in zip(attempts, held, strict=True)
        ]
        means = pd.DataFrame(rows, columns=["group", "task", "score"]).groupby(["group", "task"])
        table = means["score"].mean().unstack()
        names = [group.name for group in groups], [exam.name for exam in exams]
        return table.reindex(index=names[0], columns=names[1]).to_numpy(dtype=float)

    def _exam(self, name: str) -> Exam:
        if name not in self._exams:
            raise InputError(f'The study has no task "{name}". {suggestion(name, self._exams)}')
        return self._exams[name]

    def _group(self, number: int, graph: nx.DiGraph, rounds: int) -> GroupDesign:
        if not graph:
            raise InputError(f"graphs[{number}] has no agents. Give it at least one.")
        models = dict(sorted(graph.nodes(data="model"), key=lambda node: str(node[0]).zfill(20)))
        for agent, model in models.items():
            if model not in self._keys:
                raise InputError(
                    f'graphs[{number}]: the "model" of agent {agent} is {model!r}, which the study '
                    f"lacks. {suggestion(model, self._keys)}"
                )
        numbered = nx.relabel_nodes(graph, {agent: seat for seat, agent in enumerate(models)})
        return GroupDesign(
            str(number), "custom", seated(numbered, list(models.values())), int(rounds)
        )


@contextlib.contextmanager
def trying(study: GroupStudy, *, run_code: bool = False, engine: Given = None) -> Iterator[Trials]:
    """Keep a study's engines open, behind its budget and the reply cache, to score any groups.

    The study's own groups and seeds play no part, and no folder is written.

    Args:
        study: A study of groups, which gives the models and the tasks.
        run_code: Consent to run code that models write, as in `run_groups`.
        engine: Answers in place of the study's models, as in `run_study`.

    Yields:
        What has `scores`, `tasks` and `spent`. Past the budget, `scores` raises a `StoppedError`.
    """
    if not isinstance(study, GroupStudy):
        raise InputError('Trying groups needs a study with protocol = "groups". Give one.')
    study.require_consent(run_code)
    exams = study.exams()
    with open_models(study.sources, engine, study.budget, study.max_missing) as models:
        yield Trials(study, exams, models)


@contextlib.contextmanager
def groups_testbed(
    study: GroupStudy,
    *,
    rounds: int = 2,
    items: int | None = None,
    run_code: bool = False,
    engine: Given = None,
) -> Iterator[Testbed]:
    """Keep a study's models open, to score graphs whose nodes name a `model`.

    Args:
        study: A study of groups, which gives the models and the tasks.
        rounds: The first answers count as one.
        items: How many of each task's items to ask in a trial, by default all.
        run_code: Consent to run code that models write, as in `run_groups`.
        engine: Answers in place of the study's models, as in `run_study`.

    Yields:
        A testbed, whose `utility` is for `meanfield.planning.wire` and `tasks` for `transfer`.
    """
    with trying(study, run_code=run_code, engine=engine) as scorer:

        def on(tasks: Sequence[str]) -> Utility:
            return lambda graphs, seed: _mean_score(
                scorer.scores(graphs, seed, rounds=rounds, tasks=tasks, items=items)
            )

        alone = {name: on([name]) for name in scorer.tasks}
        yield Testbed(on(scorer.tasks), alone, lambda: scorer.spent)


def _mean_score(scores: Float[np.ndarray, "graph task"]) -> Float[np.ndarray, " graph"]:
    if (is_lost := np.isnan(scores)).all(0).any():
        raise StoppedError(
            "Stopped: calls that failed or were too long left no graph a score on some task. Check "
            "the server, and run the same command to go on."
        )
    if is_lost.any():
        notice("Lost calls left some graphs no score on a task. They get the others' mean there.")
    return np.where(is_lost, np.nanmean(scores, 0), scores).mean(1)
