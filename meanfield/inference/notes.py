"""What a fitted kernel records of its log, so that one can plan from the file alone."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from meanfield.data.logs import Log
from meanfield.data.logs.decisions import TOKENS
from meanfield.data.tables import origin
from meanfield.data.tables.cells import label
from meanfield.data.tables.codes import factorize, groups
from meanfield.data.version import VERSION

# Of JSON, for each list of questions in a study.
_MOST_CHARACTERS = 40_000
_MOST_LEVELS = 100
_FURTHER_TOKENS = ("reread_tokens", "thought_tokens", "message_tokens")


def ranges(log: Log, rows: pd.DataFrame, traits: Iterable[str]) -> dict[str, Any]:
    """The span of u and of the degree in the fitted `rows`, and the mix of categorical `traits`."""
    seen = {"u": rows["u"].to_numpy()} if "u" in rows else {}
    if f"n_{log.states[0]}" in rows:
        seen["degree"] = _degrees(rows, log.states)
    found: dict[str, Any] = {name: [v.min().item(), v.max().item()] for name, v in seen.items()}
    mixes = _mixes(log, list(dict.fromkeys(traits)))
    return found | ({"traits": mixes} if mixes else {})


def provenance(log: Log, rows: pd.DataFrame, prompts: int | None) -> dict[str, Any]:
    """Where a kernel that is fitted to these `rows` came from, and what its decisions cost."""
    manifest = log.manifest or {}
    # A probe's weight says how common its situation is, not how many decisions were made.
    is_counted = "weight" in rows and "probed" not in manifest
    about = {
        "log": PurePath(origin(rows)).name,
        "model": manifest.get("model"),
        "control": manifest.get("control"),
        "runs": len(log.runs),
        "transitions": float(rows["weight"].sum()) if is_counted else len(rows),
        "prompts": prompts,
        "version": VERSION,
        "tokens": _tokens(log),
        "study": _abridged(manifest["study"]) if manifest else None,
    }
    return {key: value for key, value in about.items() if value is not None}


def _degrees(rows: pd.DataFrame, states: Sequence[str]) -> np.ndarray:
    return sum((rows[f"n_{s}"].to_numpy() for s in states), np.zeros(1, dtype=int))


def _mixes(log: Log, traits: list[str]) -> dict[str, dict[str, float]]:
    """Each level's share of the agents. Probes are chosen, so their study's agents count."""
    if not traits:
        return {}
    if kinds := (log.manifest or {}).get("probed", {}).get("agents"):
        agents = pd.DataFrame(kinds).rename(columns={"agents": "weight"})
    else:
        moves, firsts = log.compact(["run", "agent", "weight", *traits])
        agents = pd.concat([firsts, moves]) if len(firsts) else moves
        if "agent" in agents:
            each = groups(agents[name] for name in ("run", "agent", *traits) if name in agents)[1]
            agents = agents.take(each).drop(columns="weight", errors="ignore")
    mixes = {}
    for name in (name for name in traits if name in agents):
        known = agents.dropna(subset=name) if agents[name].hasnans else agents
        codes, levels = factorize(known[name])
        if 0 < len(levels) <= _MOST_LEVELS:
            counts = np.bincount(codes, known.get("weight"), len(levels))
            shares = zip(map(label, levels), (counts / counts.sum()).tolist(), strict=True)
            mixes[name] = dict(sorted(shares))
    return mixes


def _tokens(log: Log) -> dict[str, float] | None:
    """Least squares for a decision's tokens, as a + b × speakers heard + c × u."""
    counts = [f"n_{state}" for state in log.states]
    if not set(TOKENS) <= set(log.compact(TOKENS)[0]):
        return None
    rows = log.compact([*TOKENS, *_FURTHER_TOKENS, *counts, "u", "weight"])[0]
    spent = rows.filter([*TOKENS, *_FURTHER_TOKENS]).apply(pd.to_numeric, errors="coerce")
    tokens = spent.sum(axis=1).to_numpy(float)
    weight = rows["weight"].to_numpy(float) if "weight" in rows else np.ones(len(rows))
    weight = weight * (tokens > 0) * spent[list(TOKENS)].notna().all(axis=1).to_numpy()
    if not weight.any() or not np.isfinite(tokens).all():
        return None
    x = np.zeros((len(rows), 2))
    x[:, 0] = _degrees(rows, log.states) if counts[0] in rows else 0
    x[:, 1] = rows.get("u", 0)
    mean = np.average(x, axis=0, weights=weight)
    # What never varies has no slope, and is part of the constant.
    centred = (x - mean) * (np.ptp(x[weight > 0], axis=0) > 0)
    weighted = centred.T * weight
    slopes = np.linalg.lstsq(weighted @ centred, weighted @ tokens)[0]
    constant = np.average(tokens, weights=weight) - slopes @ mean
    return {"decision": float(constant), "speaker": float(slopes[0]), "u": float(slopes[1])}


def _abridged(study: Mapping[str, Any]) -> dict[str, Any]:
    """A study with only the first of very many questions. `questions_left_out` counts the rest."""

    def shortened(table: Mapping[str, Any]) -> dict[str, Any]:
        return (
            {**table, "questions": _first(table["questions"])}
            if "questions" in table
            else {**table}
        )

    short = shortened(study)
    if left_out := len(study.get("questions", ())) - len(short.get("questions", ())):
        short["questions_left_out"] = left_out
    if study.get("arms"):
        short["arms"] = list(map(shortened, study["arms"]))
    if "questions" in (study.get("grid") or {}):
        short["grid"] = study["grid"] | {"questions": list(map(_first, study["grid"]["questions"]))}
    return short


def _first(questions: list[Any]) -> list[Any]:
    sizes = np.cumsum([len(json.dumps(question)) for question in questions])
    return questions[: max(int((sizes <= _MOST_CHARACTERS).sum()), 1)]
