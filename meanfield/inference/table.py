"""Fitting the plug-in table: counting what agents did in each situation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri, xlogy

from meanfield.data.errors import notice
from meanfield.data.logs import Log
from meanfield.data.tables import require
from meanfield.inference.cells import Cells
from meanfield.inference.columns import check_values
from meanfield.inference.default_terms import first_answer_terms, intercepts, written
from meanfield.inference.design import CollapsedLog, cells_of, decisions
from meanfield.inference.identification import identified
from meanfield.inference.pooled import fit_initial
from meanfield.inference.result import Fit
from meanfield.kernels.entries import as_traits, labels
from meanfield.kernels.table import Table
from meanfield.kernels.terms import Factor

# A trait with more values, such as a name, would give first answers a term for every few rows.
_MOST_LEVELS = 100


def fit_table(log: Log, *, by: str | Sequence[str] | None = (), probabilities: bool = True) -> Fit:
    """The frequency of each answer, by current state, neighbours heard, u and the traits in `by`.

    Args:
        log: From `read_log`.
        by: The traits that tell situations apart.
        probabilities: Average the model's own probabilities where the log has them. If false,
            count the answers that were drawn.
    """
    moves, firsts = decisions(log)
    states, by = log.states, as_traits(by, log.states)
    counts, chances = ([f"{kind}_{state}" for state in states] for kind in "np")
    require(moves, ["from", *counts, *by], "The table tells situations apart by it.")
    for name in by:
        check_values(moves, name, "by")
        check_values(firsts, name, "by")
    parts = [cells_of(moves, intercepts(states), states, [], probabilities)]
    parts += _first_answers(firsts, states, by, probabilities)
    is_soft = parts[0].prompts is not None
    drawn = {f"p_{state}": (moves["to"] == state) * 1.0 for state in states}
    rows = moves if is_soft else moves.assign(**drawn)
    table, notes = Table(states, rows, by=by), CollapsedLog.of(log, moves, parts, []).notes(by)
    entries = table.to_frame()
    evidence = entries["weight"]
    if is_soft:
        # Repeats of one prompt are no new evidence.
        asked = rows.filter(dict.fromkeys([*by, "question", "u", "from", *counts, *chances]))
        prompts = asked[~asked.round(dict.fromkeys(chances, 6)).duplicated().to_numpy()]
        evidence = Table(states, prompts, by=by).to_frame()["weight"]
        notes["provenance"]["prompts"] = len(prompts)
    elif (thin := evidence[evidence < 2].sum() / evidence.sum()) > 0.5:
        notice(
            f"{thin:.0%} of the transitions are alone in their situation, so the table mostly "
            "repeats single answers. Use fewer traits or values of u, or fit a logit."
        )
    kernel = Table(states, table, initial=fit_initial(states, parts), **notes)
    p = entries[chances].to_numpy()
    loglik = float(entries["weight"] @ xlogy(p, p).sum(1))
    return Fit(kernel, loglik, _summary(entries, evidence.to_numpy(), kernel))


def _first_answers(
    rows: pd.DataFrame, states: Sequence[str], by: Sequence[str], probabilities: bool
) -> list[Cells]:
    """Their cells, for a logit on u and on each value of the traits, if there are any."""
    if rows.empty:
        return []
    factors = ["u"] if "u" in rows else []
    for name in by:
        if len(values := sorted(set(labels(rows[name])))) > _MOST_LEVELS:
            notice(f'"{name}" has over {_MOST_LEVELS} values, so first answers ignore it.')
        else:
            factors += written([Factor(name, value) for value in values[1:]])
    wanted = [f"{to}*{factor}" for factor in factors for to in intercepts(states)]
    terms = first_answer_terms(wanted, states, rows)
    cells = identified(cells_of(rows, terms, states, [], probabilities), required=[])
    return [cells] if cells.terms else []


def _summary(entries: pd.DataFrame, evidence: np.ndarray, kernel: Table) -> pd.DataFrame:
    """A row for each chance, with Wilson's interval, which stays honest at 0 and 1."""
    states, z = kernel.states, ndtri(0.975)
    varying = ["u"] if entries["u"].nunique() > 1 else []
    situation = entries[[*kernel.by, *varying, "from", *(f"n_{state}" for state in states)]]
    names = [" ".join(f"{k}={v}" for k, v in row.items()) for row in situation.to_dict("records")]
    p = entries[[f"p_{state}" for state in states]].to_numpy().ravel()
    n = evidence.repeat(len(states))
    error = np.sqrt((p * (1 - p)).clip(0) / n)
    centre, half = p + z**2 / (2 * n), z * np.hypot(error, z / (2 * n))
    low, high = (((centre + sign * half) / (1 + z**2 / n)).clip(0, 1) for sign in (-1, 1))
    return pd.DataFrame(
        {"estimate": p, "std_error": error, "low": low, "high": high, "count": n},
        index=pd.Index([f"{name} to={state}" for name in names for state in states], name="term"),
    )
