"""A panel's decisions, collapsed to cells and padded to one of a few shapes."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Int

from meanfield.data.logs.panel import MISSING, AnswerPanel
from meanfield.data.tables.codes import groups
from meanfield.inference.options.coordinates import AT_ONCE
from meanfield.inference.options.model import CellBlocks, OptionData
from meanfield.kernels.option_terms import PULLS, RULED_OUT, OptionTerms, Tables, Turn
from meanfield.kernels.tracing import Numbers

_BLOCK, _MANY_BLOCKS = 8, 1024
_MOST_CELLS = 50_000
# Where each loading's prior is centred, and its scale: for `stay` and `share`, and then for an
# option as a first answer, for the same number in a move, and for a move's own.
_OF_PULLS, _OF_FIRST, _SHARED, _OF_MOVES = (0.4, 0.4), (2.0, 1.5), (0.5, 1.0), (0.5, 0.5)
_KNOWN = 1e-3


def collapse(
    panel: AnswerPanel,
    terms: OptionTerms,
    traits: Mapping[str, np.ndarray],
    question: Int[np.ndarray, " agent"],
    offered: Bool[np.ndarray, "question option"],
    rng: np.random.Generator,
) -> CellBlocks:
    """The decisions of the agents whose `question` is not −1. Of too many cells, a sample."""
    (latest, first), turns, agents = np.full((2, len(question)), -1), [], []
    given = terms.tallied(latest)
    for t, who in panel.steps():
        now, u = panel.said[t, who], np.zeros(len(who)) if panel.u is None else panel.u[t, who]
        heard = terms.heard(panel.networks, latest, traits)[..., who]
        turn = Turn(np.minimum(t, 2), latest[who], first[who], heard, u, given[:, who])
        is_free = (now >= 0) & (question[who] >= 0)
        turns.append([x[..., is_free] for x in turn])
        agents.append(np.stack([who, now])[:, is_free])
        latest[who], first[who] = now, np.where(first[who] < 0, now, first[who])
        given[:, who] += terms.tallied(now)
    turn = Turn(*(np.concatenate(x, -1) for x in zip(*turns, strict=True)))
    who, chose = np.concatenate(agents, -1)
    counts = turn.heard.reshape(-1, len(who)).astype(np.int32)
    read = [
        *turn[:3],
        np.nan_to_num(turn.u, nan=np.inf),
        *counts,
        *turn.given[turn.given.any(1)],
        *(x[who] for x in traits.values()),
    ]
    kept = np.arange(len(who))
    cell, examples = groups([question[who], *read])
    while len(examples) > _MOST_CELLS:
        kept = np.sort(rng.choice(kept, int(0.9 * len(kept) * _MOST_CELLS / len(examples)), False))
        cell, examples = groups(x[kept] for x in [question[who], *read])
    chosen = np.zeros((len(terms.options), len(examples)), np.float32)
    np.add.at(chosen, (chose[kept], cell), 1)
    rows = kept[examples]
    own = {name: values[who[rows]] for name, values in traits.items()}
    features = terms.features(Turn(*(x[..., rows] for x in turn)), own)
    return _in_blocks([*map(np.asarray, features[1:]), chosen], question[who[rows]], offered)


def option_data(
    blocks: CellBlocks, terms: OptionTerms, scales: np.ndarray, ties: np.ndarray, *, are_few: bool
) -> OptionData:
    """With the loadings after the terms. With few questions those are taken as known."""
    (pulls, options), conditions = blocks.pulls.shape[:2], len(blocks.conditions)
    loadings, priors = _loadings(terms.options, options)
    size = rounded_up(len(scales) + len(priors), 48)
    spare = size - len(scales) - len(priors)
    shapes = (options, conditions, size), (pulls, conditions, size), (3, options, size)
    centre = np.concatenate([0 * scales, priors[:, 0], np.zeros(spare)])
    scale = np.concatenate([scales, priors[:, 1] * (_KNOWN if are_few else 1), np.ones(spare)])
    loadings = np.pad(loadings, ((0, 0), (0, 0), (len(scales), spare)))
    arrays = (x.astype(np.float32) for x in (loadings, centre, scale))
    places = (table @ ties for table in terms.places)
    tables = Tables(*map(_padded, places, (*shapes, (1, size))))
    return OptionData(blocks, _padded(terms.is_share, (pulls,)) > 0, tables, *arrays)


def rounded_up(size: int, least: int, ratio: float = 2.0) -> int:
    """One of a few sizes, so that most logs find their code compiled."""
    return least * math.ceil(
        ratio ** math.ceil(math.log(max(size / least, 1), ratio) - 1e-9) - 1e-9
    )


def _in_blocks(arrays: list[np.ndarray], question: np.ndarray, offered: np.ndarray) -> CellBlocks:
    order, sizes = (
        np.argsort(question, kind="stable"),
        np.bincount(question, minlength=len(offered)),
    )
    lengths = -(-sizes // _BLOCK)
    shift = _BLOCK * (lengths.cumsum() - lengths) - (sizes.cumsum() - sizes)
    block, slot = np.divmod(np.arange(len(order)) + shift[question[order]], _BLOCK)
    # A long log takes longer to sample than to compile, so it gets less padding.
    count = rounded_up(lengths.sum(), AT_ONCE, 2 ** (0.5 if lengths.sum() < _MANY_BLOCKS else 0.1))
    options = rounded_up(offered.shape[1], 3)
    pulls = len(PULLS) if len(arrays[0]) == len(PULLS) else rounded_up(len(arrays[0]), 11)
    conditions = rounded_up(len(arrays[1]), 8)
    leads = (pulls, options), (conditions,), (2,), (options,)
    placed = []
    for values, lead in zip(arrays, leads, strict=True):
        placed.append(np.zeros((*lead, _BLOCK, count), np.float32))
        placed[-1][..., slot, block] = _padded(values[..., order], (*lead, len(order)))
    of_block = _padded(np.arange(len(offered)).repeat(lengths), (count,)).astype(np.int32)
    barred = RULED_OUT * (1 - _padded(offered, (len(offered), options))[of_block].T[:, None])
    return CellBlocks(placed[0], placed[1], placed[2].clip(1), barred, placed[3], of_block)


def _loadings(options: tuple[str, ...], room: int) -> tuple[np.ndarray, np.ndarray]:
    """`OptionData.loadings` for the loadings alone, and the centre and scale of each one's prior.

    Wrong answers share theirs, as do all answers if none is right. Only differences matter, so
    of two answers one needs none.
    """
    names = np.array(options)
    is_graded = options[0] == "T"
    kinds = np.where((names == MISSING) | (is_graded & np.isin(names, ["T", "D"])), names, "")
    is_moved = np.ones(len(names), bool)
    if (names != MISSING).sum() == 2:
        is_moved[1] = False
    found = [(0, np.array([pull]), _OF_PULLS) for pull in range(2)]
    for kind in dict.fromkeys(kinds[is_moved]):
        first = 2 + np.flatnonzero((kinds == kind) & is_moved)
        found += [(0, first, _OF_FIRST), (1, first + room, _SHARED), (0, first + room, _OF_MOVES)]
    loadings = np.zeros((2, 2 + 2 * room, len(found)))
    for i, (way, effects, _) in enumerate(found):
        loadings[way, effects, i] = 1
    return loadings, np.array([prior for _, _, prior in found])


def _padded(array: Numbers, shape: tuple[int, ...]) -> np.ndarray:
    room = [(0, size - own) for size, own in zip(shape, array.shape, strict=True)]
    return np.pad(np.asarray(array, np.float32), room)
