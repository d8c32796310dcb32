"""What the closures over classes share: their averages, and how the order of those is chosen."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np

from meanfield.data.errors import at_most, notice
from meanfield.dynamics.averaging.averager import Averager, Order, averager
from meanfield.dynamics.averaging.lattice import lattice_size
from meanfield.dynamics.averaging.listed import table_averager
from meanfield.dynamics.averaging.orders import averaging_error, ladder
from meanfield.dynamics.closures.base import AbstractClosure
from meanfield.dynamics.draws import redrawn
from meanfield.dynamics.setting import BatchMember, extremes
from meanfield.kernels.logit import Logit
from meanfield.kernels.table import Table
from meanfield.kernels.terms import Traits

_MOST_CLASSES = 10**6
_SMALL, _FEW_MEMBERS = 50_000, 32


@dataclass(frozen=True)
class AbstractClassClosure(AbstractClosure):
    """Agents of one in-degree and the same traits are alike."""

    most_states: ClassVar[int]

    def __post_init__(self) -> None:
        mend = "Merge some, or use simulate."
        at_most(self.setting.k, self.most_states, "States in the equations", mend)
        mend = "Round the agents' numeric traits, or use solve_agents or simulate."
        at_most(len(self.setting.population), _MOST_CLASSES, "Classes in the equations", mend)

    def choose_order(
        self, members: BatchMember, target: float, fixed: Order | None, above: int = 0
    ) -> tuple[Order, float]:
        setting, population = self.setting, self.setting.population
        if isinstance(setting.kernel, Table):
            return "exact", 0.0
        cases = [
            jax.tree.map(lambda x, i=i: x[i], (members.kernel, members.u))
            for i in extremes(members)
        ]
        weights = np.maximum(population.agent_share, population.edge_share) * (setting.rate > 0)
        arguments = cases, setting.heard, setting.traits, weights
        *lower, highest = [fixed] if fixed else ladder(setting.heard, setting.k, self._is_logit)
        # Where the exact sum costs so little, all coefficients share its compiled code.
        terms = sum(lattice_size(degree, setting.k) for degree in setting.heard)
        is_small = terms * setting.k**2 * (1 if len(members.u) <= _FEW_MEMBERS else 8) <= _SMALL
        if is_small and not fixed and int(highest) >= max(setting.heard):
            lower = []
        for order in (order for order in lower if int(order) > above):
            if (error := averaging_error(*arguments, order, target)) <= target:
                return order, error + setting.draws_error
        return highest, averaging_error(*arguments, highest) + setting.draws_error

    def traced_order(self, fixed: Order | None) -> Order:
        heard, k = self.setting.heard, self.setting.k
        if isinstance(self.setting.kernel, Table):
            return "exact"
        if fixed is not None:
            return fixed
        if sum(lattice_size(degree, k) for degree in heard) * k**2 <= 1e6:
            return "exact"
        order = 24 if k <= 3 else 16
        if k > 3 and not self._is_logit:
            order = ladder(heard, k, logit=False)[:2][-1]
        notice(
            f"Under jit, vmap or grad the order of the averages cannot be chosen from the kernel, "
            f"so order={order} is used. Check .error, or pass the .order of an ordinary call."
        )
        return order

    @property
    def _is_logit(self) -> bool:
        return isinstance(self.setting.kernel, Logit)

    def _classes(self, other_draws: bool) -> tuple[Traits, np.ndarray, np.ndarray]:
        """Each class's traits, and its shares of the agents and of the edges sent."""
        setting, population = self.setting, self.setting.population
        traits, agents, edges = setting.traits, population.agent_share, population.edge_share
        if not other_draws or setting.draws is None:
            return traits, agents, edges
        drawn, scale = redrawn(setting.draws, setting.drawn, len(population))
        return {**traits, **drawn}, agents * scale, edges * scale

    def _averager(
        self, degrees: tuple[int, ...], traits: Traits, order: Order, rough: bool, known: int = 0
    ) -> Averager:
        if isinstance(self.setting.kernel, Table):
            return table_averager(self.setting.kernel, degrees, traits, known)
        return averager(degrees, self.setting.k, traits, order, rough, self._is_logit)
