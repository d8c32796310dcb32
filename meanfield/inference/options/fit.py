"""From a log's answers to an `OptionLogit`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from meanfield.data.logs import Log
from meanfield.data.logs.panel import AnswerPanel, panel_of
from meanfield.data.logs.profiles import profile_shares
from meanfield.data.tables.codes import groups
from meanfield.inference.newton import threads_for
from meanfield.inference.options.check import self_check
from meanfield.inference.options.terms import default_terms, expected_ties, with_open_terms
from meanfield.inference.options.traits import LoggedTraits
from meanfield.kernels.options import OptionLogit, trait_factors

# The errors of rounding many questions' effects cancel, and their file is a fifth shorter.
_FEW_QUESTIONS, _MANY_QUESTIONS, _MOST_QUESTIONS = 8, 64, 2048


@dataclass(eq=False)
class OptionFit:
    """An `OptionLogit` that is yet to be sampled. That takes seconds, so it is done only once."""

    panel: AnswerPanel
    traits: LoggedTraits
    seed: int
    _found: OptionLogit | None = None

    @classmethod
    def of(cls, log: Log, seed: int = 0) -> Self | None:
        """None if the log does not say what each agent answered in each round."""
        panel = panel_of(log)
        return None if panel is None else cls(panel, LoggedTraits.of(panel), seed)

    def sampled(self) -> OptionLogit:
        if self._found is None:
            with threads_for(0):
                self._found = _fitted(self.panel, self.traits, self.seed)
        return self._found


def _fitted(panel: AnswerPanel, traits: LoggedTraits, seed: int) -> OptionLogit:
    # Here, since they import numpyro, and many commands never sample.
    from meanfield.inference.options.cells import collapse, option_data, rounded_up
    from meanfield.inference.options.kept import kept_sample

    rng = np.random.default_rng(seed)
    terms, scales = default_terms(panel, traits)
    question, questions = _questions(panel, traits, rng)
    offered = panel.offered[questions["question"]]
    factors = trait_factors(terms, panel.agents) | {"stubborn": traits.is_held}
    blocks = collapse(panel, terms, factors, np.where(traits.is_held, -1, question), offered, rng)

    ties = expected_ties(terms, rounds := max(len(panel.said) - 1, 1))
    data = option_data(blocks, terms, scales, ties, are_few=len(questions) < _FEW_QUESTIONS)
    draws, effects = kept_sample(data, rounded_up(len(questions), 32), seed)
    draws = draws[:, : len(scales)] @ ties.T
    terms, draws = with_open_terms(terms, draws, rng)
    own, room = np.arange(len(panel.options)), len(blocks.barred)
    effects = effects[:, np.concatenate([[0, 1], 2 + own, 2 + room + own]), : len(questions)]
    kernel = OptionLogit(
        terms,
        draws.round(3),
        questions.assign(question=np.array(panel.questions, object)[questions["question"]]),
        offered,
        effects.mT.round(1 if len(questions) > _MANY_QUESTIONS else 2),
        _profiles(panel.agents[~traits.is_held], traits),
        traits.stubborn,
        traits.unread,
        rounds,
        pd.DataFrame(),
        {},
    )
    check, excess = self_check(kernel, panel, traits, factors, question, rng)
    return replace(kernel, check=check, excess=excess)


def _questions(
    panel: AnswerPanel, traits: LoggedTraits, rng: np.random.Generator
) -> tuple[np.ndarray, pd.DataFrame]:
    """A question has its own effects in each kind of run. Of too many, −1 marks those left out."""
    agents = panel.agents
    # A run's traits are those of its free agents.
    kinds = agents[~traits.is_held].groupby("run")[traits.of_runs].first().reindex(agents["run"])
    keys = kinds.reset_index(drop=True).assign(question=agents["question"])
    has_free = agents["run"].isin(agents["run"][~traits.is_held]).to_numpy()
    group, firsts = groups([has_free, *(keys[name] for name in keys)])
    kept = np.sort(rng.permutation(np.flatnonzero(has_free[firsts]))[:_MOST_QUESTIONS])
    runs = agents["run"].groupby(group).nunique().to_numpy()[kept]
    table = keys.take(firsts[kept]).assign(runs=runs).reset_index(drop=True)
    return pd.Index(kept).get_indexer(group), table


def _profiles(free: pd.DataFrame, traits: LoggedTraits) -> pd.DataFrame:
    names = [*traits.of_agents, *traits.alike]
    if not names:
        return pd.DataFrame({"share": [1.0]})
    return profile_shares(free[names]).reset_index(name="share")
