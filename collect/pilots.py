"""What a study could detect, judged from a pilot that was run or that a kernel simulates."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from collect.protocols.catalogue import protocol_for
from collect.protocols.choices import MISSING
from collect.protocols.network.dialogue import Setup
from collect.protocols.network.protocol import NetworkProtocol
from collect.runner.protocol import against_the_first
from collect.settings import expanded
from collect.study.base import AbstractStudy
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.notices import once_each
from meanfield.data.protocols import protocol_of, require_protocol
from meanfield.stats.power import detectable, needed

if TYPE_CHECKING:
    from meanfield.kernels.base import AbstractKernel

SMALL = 0.05
# A simulated pilot has so many questions, and at most so many of the study's seeds.
_QUESTIONS, _SEEDS = 16, 4


def power(study: AbstractStudy, pilot: str | os.PathLike[str]) -> pd.DataFrame:
    """The smallest differences that a study would detect four times in five, at the 5% level.

    Args:
        study: A study of any protocol.
        pilot: The folder of a smaller study like it. For a network it may be a kernel's file, or
            its name on the shelf, which then answers in place of the model.

    Returns:
        A row for each comparison: its `difference` in the pilot, the `detectable` one, and the
        `questions` and `seeds` that would detect 0.05. NaN where the pilot shows no variation.
    """
    protocol = protocol_for(study)
    if (folder := expanded(pilot)).is_dir():
        require_protocol(folder, protocol_of(dict(study)))
        differences = protocol.differences(folder)
    elif isinstance(protocol, NetworkProtocol):
        differences = against_the_first(_simulated(protocol, Path(pilot)))
    else:
        raise InputError(f"The pilot {pilot} is no folder. Collect a small study like this one.")
    if differences.columns.empty:
        raise InputError("The pilot has a single design, so nothing is compared. Give it another.")
    if protocol.questions > 1 == len(differences.index.unique(0)):
        raise InputError("A pilot of one question cannot show how questions differ. Give it more.")
    rows, size = {}, (protocol.questions, len(dict(study)["seeds"]))
    for name, own in differences.items():
        whole = own.dropna().unstack().dropna().to_numpy(float)
        rows[name] = own.mean(), float(detectable(whole, *size)), *needed(whole, *size, SMALL)
    columns = ["difference", "detectable", "questions", "seeds"]
    table = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("comparison")
    if unknown := [*table.index[table["detectable"].isna()]]:
        notice(
            f"Nothing can be said of {listing(unknown)}. Both sides need the same questions and "
            "seeds, several of them in the pilot and in the study, and differences that vary."
        )
    return table.astype({"questions": "Int64", "seeds": "Int64"})


def _simulated(protocol: NetworkProtocol, name: Path) -> pd.Series:
    """The study's own networks, on the kernel's questions. No two runs share their luck."""
    from meanfield import for_question, load

    kernel, seeds = load(name), protocol.study.seeds[:_SEEDS]
    ends: dict[tuple[str, int, int], float] = {}
    if protocol.study.questions[0].states[0] not in kernel.states or kernel.initial is None:
        raise InputError(
            f"The kernel {name} cannot stand in for this study: it needs the study's states, and "
            "first answers. Give one that was fitted on a run folder, or a pilot's folder."
        )
    known = [*(getattr(kernel, "effects", None) or {}).get("questions", ())][:_QUESTIONS]
    laws = [for_question(kernel, question) for question in known] or [kernel] * _QUESTIONS
    setups = {(one.design, one.seed): one for one in protocol.grid.setups if one.seed in seeds}
    with once_each():
        for (design, seed), setup in setups.items():
            graph = _graph(setup)
            for question, law in enumerate(laws):
                ends[design, question, seed] = _final_share(law, setup, graph, len(ends))
    return pd.Series(ends)


def _graph(setup: Setup) -> nx.DiGraph:
    graph, contexts = nx.DiGraph(), list(setup.passages)
    for agent, (context, model) in enumerate(zip(setup.context, setup.respondent, strict=True)):
        graph.add_node(agent, context=contexts[context], model=setup.respondents[model].model)
    graph.add_edges_from(np.transpose([setup.network.source, setup.network.target]).tolist())
    return graph


def _final_share(kernel: "AbstractKernel", setup: Setup, graph: nx.DiGraph, seed: int) -> float:
    from meanfield import simulate

    held = {i: setup.question.grades[x] for i, x in enumerate(setup.stubborn) if x != MISSING}
    u = np.mean([level.u for level in setup.levels])
    made = simulate(
        kernel,
        graph,
        None,
        [setup.rounds],
        u=u,
        clock=setup.clock,
        replicas=1,
        seed=seed,
        stubborn=held or None,
    )
    return float(np.ravel(made.shares)[kernel.states.index(setup.question.states[0])])
