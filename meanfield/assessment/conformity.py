"""How much likelier agents are to switch when all whom they hear disagree than when none does.

It comes from kernels in which questions differ, since right neighbours also mark an easy question.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import softmax

from meanfield.analyses.conformity import conformity as over_states
from meanfield.assessment.intervals import Change
from meanfield.data.errors import InputError
from meanfield.data.logs import Log
from meanfield.data.logs.panel import MISSING
from meanfield.data.logs.profiles import MOST_VALUES
from meanfield.data.logs.talks import Talks
from meanfield.data.tables.cells import label
from meanfield.dynamics.process.options import picked
from meanfield.inference.fit import fit
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.ensemble import Ensemble, bootstrap
from meanfield.kernels.option_terms import SATURATION, Turn
from meanfield.kernels.options import DRAWS, OptionLogit

EVERYONE = "all"
_TRIALS, _STRATA = 8192, 16

Draws = Float[np.ndarray, " draw"]
_Measure = Callable[[pd.Series], Draws]


def conformities(talks: Talks, kernel: AbstractKernel, seed: int) -> pd.DataFrame:
    """For each model, and within it for each value of a trait, with each pair's difference."""
    heard = talks.log.transitions.filter([f"n_{state}" for state in talks.log.states])
    if not heard.to_numpy().any():
        raise InputError("No agent answers again after hearing another, so none could conform.")
    if kernel.options is None:
        kinds, measure = _by_fits(talks, kernel, seed)
    else:
        kinds, measure = _by_options(kernel.options, np.random.default_rng(seed))
    kinds = kinds.astype(object).map(label, "ignore")
    kinds = kinds[[c for c in kinds if 1 < kinds[c].nunique() <= MOST_VALUES + 18 * (c == "model")]]
    models = kinds.pop("model") if "model" in kinds else pd.Series("", kinds.index)
    whole = "model" if models.nunique() > 1 else EVERYONE
    rows = [
        {"model": row["value"], "trait": whole, **row, "value": row["value"] or EVERYONE}
        for row in _compared(models, measure)
    ]
    for model, own in kinds.groupby(models):
        for trait in (trait for trait in own if own[trait].nunique() > 1):
            found = _compared(own[trait].reindex(kinds.index), measure)
            rows += [{"model": model, "trait": trait, **row} for row in found]
    return pd.DataFrame(rows).drop(columns=["model"] * (whole == EVERYONE))


def _compared(values: pd.Series, measure: _Measure) -> Iterator[dict[str, object]]:
    draws = {value: measure(values == value) for value in sorted(values.dropna().unique())}
    for value, own in draws.items():
        yield {"value": value, "against": None, **Change.drawn(own)._asdict()}
    for one, other in combinations(sorted(draws, key=lambda value: -draws[value].mean()), 2):
        yield {"value": one, "against": other, **Change.drawn(draws[one] - draws[other])._asdict()}


def _by_options(kernel: OptionLogit, rng: np.random.Generator) -> tuple[pd.DataFrame, _Measure]:
    """Trials of the first exchange: an agent answers, and hears as many as is usual in the log.

    They all give its own answer, or all one other option, drawn at random.
    """
    terms, questions = kernel.terms, kernel.questions.assign(row=range(len(kernel.questions)))
    kinds = questions.merge(kernel.agents, how="cross")
    size = max(_TRIALS, len(questions))
    kinds = kinds.iloc[np.resize(rng.permutation(len(kinds)), size)].reset_index(drop=True)
    row, traits, u = kinds["row"].to_numpy(), kernel.factors(kinds), np.full(size, np.nan)
    is_answer = (np.array(kernel.options) != MISSING)[:, None]
    degree, options = max(round(terms.units[SATURATION][0]), 1), np.arange(len(is_answer))[:, None]

    def chances(draw: int, own: np.ndarray, said: np.ndarray) -> np.ndarray:
        kinds = [np.ones(size), *(traits.get(speaker, 0 * row) > 0 for speaker in terms.speakers)]
        heard = degree * np.array(kinds, np.float32)[:, None] * (options == said)
        features = terms.features(
            Turn(1 * (own >= 0), own, own, heard, u, terms.tallied(own)), traits
        )
        found = kernel.utilities(draw, row, features)
        return softmax(np.where(is_answer, found, -np.inf), axis=0)

    rises, nobody, each = [], np.full(size, -1), np.arange(size)
    for draw, stream in enumerate([rng.integers(2**32)] * DRAWS):
        # The draws share their random numbers, so that they differ by uncertainty alone.
        same = np.random.default_rng(stream)
        own = picked(chances(draw, nobody, nobody), same)
        other = picked((kernel.offered[row].T + 1e-9) * is_answer * (options != own), same)
        rises.append((chances(draw, own, own) - chances(draw, own, other))[own, each])
    asked = pd.factorize(kinds["question"])[0]
    weights = bootstrap((DRAWS, asked.max() + 1), rng)[:, asked]
    weights *= (kinds["runs"] * kinds["share"]).to_numpy()
    table = kinds[[name for name in kernel.traits if name != "seed"]]
    weighted = weights * rises
    return table, lambda among: weighted @ among.to_numpy(float) / (weights @ among.to_numpy(float))


def _by_fits(talks: Talks, whole: AbstractKernel, seed: int) -> tuple[pd.DataFrame, _Measure]:
    """Where a log has only states, each kind of agent is fitted apart."""
    log, moves = talks.log, talks.log.transitions
    table = moves.filter(["model", *talks.traits])
    seeds = iter(range(seed, seed + 10**6))

    def measure(among: pd.Series) -> Draws:
        own: Log = log
        if not among.all():
            own = log.select(runs=moves["run"][among].unique()) if "run" in moves else log
            for model in set(table.get("model", ())) - set(table[among].get("model", ())):
                own = own.holding({"model": model})
        ensemble = Ensemble.of(whole if own is log else fit(own).kernel, seed=next(seeds))
        ranks = np.tile((np.arange(_STRATA) + 0.5) / _STRATA, (DRAWS, 1))
        return over_states(ensemble.at(ranks), own).reshape(ranks.shape).mean(1) / 100

    return table, measure
