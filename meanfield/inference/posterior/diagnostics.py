"""Whether the chains can be trusted, and what to try if not.

R-hat and the effective sample size are the rank-normalised ones of Vehtari and others,
"Rank-normalization, folding, and localization".
"""

import numpy as np
from jaxtyping import Float
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri
from scipy.stats import rankdata

MOST_R_HAT = 1.01
LEAST_ESS = 400


def r_hat(draws: Float[np.ndarray, "chain draw quantity"]) -> Float[np.ndarray, " quantity"]:
    """How far the chains' halves disagree in location or in width. It is 1 if they agree."""
    folded = np.abs(draws - np.median(draws, axis=(0, 1)))
    with np.errstate(all="ignore"):
        both = np.maximum(gelman_rubin(_scores(draws)), gelman_rubin(_scores(folded)))
    return np.where(np.isnan(both), np.inf, both)


def ess(draws: Float[np.ndarray, "chain draw quantity"]) -> Float[np.ndarray, " quantity"]:
    """How many independent draws would locate the bulk of each quantity as well."""
    total = draws.shape[0] * draws.shape[1]
    with np.errstate(all="ignore"):
        time = total / effective_sample_size(_scores(draws))
    # Draws that alternate about the mean can put the estimate of their correlation time below 0.
    return np.nan_to_num(total / np.maximum(time, 1 / np.log10(total)), nan=1.0)


def divergences(diverging: np.ndarray) -> list[str]:
    """A sentence if any step of the chains diverged."""
    if not diverging.any():
        return []
    return [
        f"{diverging.sum():,} of the sampler's {diverging.size:,} moves were divergences: it met a "
        "region too sharp for its steps, so the intervals may be too narrow. Try more warmup, a "
        "higher acceptance such as 0.99, or fewer terms."
    ]


def slow_mixing(names: list[str], draws: Float[np.ndarray, "chain draw quantity"]) -> list[str]:
    """A sentence if R-hat is too high, and one if the effective sample size is too low."""
    said, disagreement, worth = [], r_hat(draws), ess(draws)
    if disagreement.max() > MOST_R_HAT:
        said.append(
            f"The chains disagree about {names[disagreement.argmax()]} (R-hat is "
            f"{disagreement.max():.3f}, and should be at most {MOST_R_HAT}), so the draws may not "
            "be from the posterior yet. Try more warmup and more draws."
        )
    if worth.min() < LEAST_ESS:
        said.append(
            f"The draws of {names[worth.argmin()]} are worth only {worth.min():.0f} independent "
            f"ones (the effective sample size, which should be at least {LEAST_ESS}), so its "
            "interval is rough. Try more draws."
        )
    return said


def _scores(draws: np.ndarray) -> np.ndarray:
    """Each half of each chain, with values replaced by the normal scores of their ranks."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    ranks = rankdata(halves.reshape(-1, draws.shape[-1]), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape)
