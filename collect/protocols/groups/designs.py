"""The groups that a study can ask for: a grid of them, or each written out."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice, product
from typing import Annotated, Literal, Self, get_args

import networkx as nx
import numpy as np
from pydantic import Field, model_validator

from collect.protocols.groups.dialogue import GroupDesign
from collect.runner import chance
from collect.settings import AbstractSettings, Seed, Several, Share, Text
from collect.study.sizes import MOST_POINTS, MOST_SEATS, SPLIT, Rounds, Seats
from meanfield.data.errors import at_most

Topology = Literal["complete", "star", "erdos-renyi", "small-world"]
Composition = Literal["same", "mixed"]

_MOST_DRAWS = 1000


class RandomWiring(AbstractSettings):
    """How random graphs are drawn. Every link runs both ways, and every graph is connected."""

    probability: Annotated[float, Field(gt=0, le=1)] = 0.5
    degree: Annotated[int, Field(ge=2, multiple_of=2)] = 4
    rewiring: Share = 0.3
    seed: Seed = 0

    def wired(self, topology: Topology, models: Sequence[str]) -> nx.DiGraph:
        """Agents with these models. The first is a star's centre."""
        key = chance.named(self.seed, topology, list(models))
        rng = np.random.default_rng(chance.seeds(key, "graph"))
        for _ in range(_MOST_DRAWS):
            if nx.is_connected(graph := self._draw(topology, len(models), rng)):
                return seated(graph, models)
        raise ValueError(
            f"no connected {topology} graph of {len(models)} agents came up in {_MOST_DRAWS:,} "
            'draws. Raise "probability" or "degree".'
        )

    def _draw(self, topology: Topology, agents: int, rng: np.random.Generator) -> nx.Graph:
        if topology == "complete" or agents < 3:
            return nx.complete_graph(agents)
        if topology == "star":
            return nx.star_graph(agents - 1)
        if topology == "erdos-renyi":
            return nx.gnp_random_graph(agents, self.probability, rng)
        # A ring that linked everyone would leave nothing to rewire.
        degree = max(min(self.degree, agents - 2), 2)
        return nx.watts_strogatz_graph(agents, degree, self.rewiring, rng)


class GroupGrid(RandomWiring):
    """Every combination of its lists, which by default are the paper's."""

    agents: Several[Seats] = Field(default=[3, 5, 8])
    rounds: Several[Annotated[Rounds, Field(ge=2)]] = Field(default=[2, 3])
    topologies: Several[Topology] = Field(default=list(get_args(Topology)))
    compositions: Several[Composition] = Field(default=["same", "mixed"])

    def groups(self, models: Sequence[str]) -> list[GroupDesign]:
        """Of designs that differ only in how their agents are numbered, the first is kept."""
        if len(models) < 2 and "same" not in self.compositions:
            raise ValueError('a "mixed" group needs two models or more. Add one under [[models]].')
        casts = sum(1 for _ in self._casts(min(self.agents), models))
        at_most(len(self.agents) * casts * len(self.rounds), MOST_POINTS, "Groups", SPLIT)
        groups: list[GroupDesign] = []
        for agents in self.agents:
            kept: list[nx.DiGraph] = []
            for topology, name, seats in self._casts(agents, models):
                graph = self.wired(topology, seats)
                if not any(nx.vf2pp_is_isomorphic(graph, other, "model") for other in kept):
                    kept.append(graph)
                    stem = f"{topology}-{agents}-{name}"
                    groups += [GroupDesign(f"{stem}-r{n}", topology, graph, n) for n in self.rounds]
        return groups

    def _casts(
        self, agents: int, models: Sequence[str]
    ) -> Iterator[tuple[Topology, str, list[str]]]:
        """Each topology with each way to fill its seats, and a name for that way."""
        order = chance.permutations(chance.named(self.seed, agents), len(models), "mix")[0]
        mix = [models[i] for i in islice(cycle(order), agents)]
        for topology, composition in product(self.topologies, self.compositions):
            if composition == "same":
                yield from ((topology, model, [model] * agents) for model in models)
            elif len(models) > 1 and topology != "star":
                yield topology, "mixed", mix
            elif len(models) > 1:
                for seat, centre in enumerate(mix[: len(models)]):
                    yield topology, f"mixed-{centre}", mix[seat:] + mix[:seat]


class ListedGroup(RandomWiring):
    """One group: a model for each agent, and a topology or else a matrix [speaker][listener]."""

    name: Text
    models: list[Text] = Field(min_length=1)
    rounds: Rounds = 2
    topology: Topology | None = None
    adjacency: list[list[Annotated[int, Field(ge=0, le=1)]]] | None = None

    def group(self) -> GroupDesign:
        at_most(len(self.models), MOST_SEATS, f'Agents in the group "{self.name}"', "Give fewer.")
        if self.adjacency is None:
            topology = self.topology or "complete"
            return GroupDesign(self.name, topology, self.wired(topology, self.models), self.rounds)
        graph = nx.from_numpy_array(np.array(self.adjacency), create_using=nx.DiGraph)
        return GroupDesign(self.name, "custom", seated(graph, self.models), self.rounds)

    @model_validator(mode="after")
    def _has_one_graph(self) -> Self:
        if (matrix := self.adjacency) is None:
            return self
        if self.topology:
            raise ValueError('it has both a "topology" and an "adjacency". Give one of them.')
        if {len(matrix), *map(len, matrix)} != {size := len(self.models)}:
            raise ValueError(f'"adjacency" should be {size} by {size}, since "models" has {size}.')
        if any(matrix[seat][seat] for seat in range(size)):
            raise ValueError(
                'an agent always reads its own reply. Put 0 on the diagonal of "adjacency".'
            )
        return self


def alone(model: str) -> GroupDesign:
    """A model's one independent answer."""
    return GroupDesign(model, "alone", seated(nx.empty_graph(1), [model]), 1)


def seated(graph: nx.Graph, models: Sequence[str]) -> nx.DiGraph:
    """A graph on the nodes 0, 1…, as a group holds it: directed, in order, and with its models."""
    seats = nx.DiGraph()
    seats.add_nodes_from((seat, {"model": model}) for seat, model in enumerate(models))
    seats.add_edges_from(sorted((a, b) for a, b in graph.to_directed().edges() if a != b))
    return seats
