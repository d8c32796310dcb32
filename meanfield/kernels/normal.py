"""Averages over independent standard normal draws, by the trapezoidal rule.

A logistic curve of slope s in z has poles π/s off the real axis, so on a grid of step h the
rule's error falls as exp(−2π²/sh). Gauss-Hermite nodes would need to be s² in number, not s.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_LEAST_EXPONENT = 6.0


class Quadrature(NamedTuple):
    """Nodes z and their weights. At −z is a second rule, whose error has the opposite sign.

    Attributes:
        error: Roughly the largest, for a function between 0 and 1.
    """

    nodes: Float[np.ndarray, "node axis"]
    weights: Float[np.ndarray, " node"]
    error: float


def quadrature(slopes: Float[np.ndarray, " axis"], error: float, most: int) -> Quadrature:
    """A rule for functions as steep as logistic curves with these slopes, in `most` nodes."""
    varying = np.flatnonzero(slopes)
    if not len(varying):
        return Quadrature(np.zeros((1, len(slopes))), np.ones(1), 0.0)
    found, exponent = None, max(-math.log(error), _LEAST_EXPONENT)
    while found is None and exponent >= _LEAST_EXPONENT:
        found, exponent = _grid(slopes[varying], exponent, most), exponent - 0.5
    found = found or _scattered(len(varying), most)
    nodes = np.zeros((len(found.nodes), len(slopes)))
    nodes[:, varying] = found.nodes
    return found._replace(nodes=nodes)


def _grid(slopes: np.ndarray, exponent: float, most: int) -> Quadrature | None:
    """The grid whose error is exp(−exponent), if it is small enough."""
    radius = math.sqrt(2 * exponent + len(slopes) - 1)
    # The error is exp(d²/2 − 2πd/h) for any d short of the poles: the bell grows off the axis.
    strips = np.minimum(np.pi / np.maximum(slopes, 1e-9), radius)
    nodes = np.zeros((1, 0))
    for step in 2 * np.pi * strips / (exponent + strips**2 / 2):
        if (reach := math.ceil(radius / step)) > most:
            return None
        # A quarter of a step off centre, so that the mirror image falls midway between nodes.
        line = step * (np.arange(-reach, reach + 1) + 0.25)
        nodes = np.column_stack([nodes.repeat(len(line), 0), np.tile(line, len(nodes))])
        if len(nodes := nodes[(nodes**2).sum(1) <= radius**2]) > most:
            return None
    weights = np.exp(-(nodes**2).sum(1) / 2)
    return Quadrature(nodes, weights / weights.sum(), math.exp(-exponent))


def _scattered(axes: int, most: int) -> Quadrature:
    """Sobol's points, for more axes or steeper functions than a grid can serve."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    nodes = ndtri(Sobol(axes, seed=0).random_base2(most.bit_length() - 1))
    return Quadrature(nodes, np.full(len(nodes), 1 / len(nodes)), axes / len(nodes))
