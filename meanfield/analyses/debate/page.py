"""The report on a debate: its accuracy, its controls, who was turned, and a forecast's test."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from meanfield.analyses.debate.results import (
    DEBATE,
    FORUM,
    SINGLE,
    UNOPPOSED,
    VOTE,
    Debates,
    read_debates,
)
from meanfield.analyses.manifests import open_run
from meanfield.analyses.parts import attempt
from meanfield.analyses.responses import explain
from meanfield.data.errors import InputError, notice
from meanfield.data.logs import Log, read_log
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.notices import ignoring, once_each
from meanfield.data.progress import Progress
from meanfield.data.runs import Run, by_status
from meanfield.dynamics.stubborn import Stubborn
from meanfield.forecasting.forecast import forecast
from meanfield.inference.fit import fit
from meanfield.plots.pages import Page, fill
from meanfield.plots.words import joined, some_of

_CONTROLS = {
    SINGLE: "a single model",
    UNOPPOSED: "the same debate with no saboteur",
    VOTE: "a plain vote at equal cost",
}
_ANSWERS = {SINGLE: "tries of the single model", DEBATE: "debates", VOTE: "votes"}
_UNANSWERED = {
    "missing": "There was no answer in {}. That counts as wrong.",
    "lost": "Calls that failed or were too long cost {}. Those are left out.",
}


def page(source: Path, progress: Progress) -> Page:
    """The report on the run folder of a debate."""
    missing: dict[str, str] = {}
    fitted = None
    progress(0, 2)
    with once_each() as notices:
        run, debates, log = open_run(source), read_debates(source), read_log(source)
        _note_losses(run, debates.turns)
        _note_confessions(run)
        tables = {
            "accuracy": debates.accuracy(),
            "comparisons": debates.comparisons(),
            "harm": debates.harm(),
            "categories": debates.accuracy(by_category=True),
            "turning": debates.turning(),
            "course": debates.course(),
        }
        with attempt(missing, "kernel"):
            fitted = fit(log)
        progress(1, 2)
        with attempt(missing, "forecast"):
            tables["forecast"] = forecast_largest(log, debates)
    progress(2, 2)
    found = findings(tables, missing)
    html = fill(
        "analyses/debate/page.html",
        source,
        forum=_forum,
        manifest=log.manifest,
        size=debates.turns[["question", "run"]].nunique(),
        findings=found,
        tables=tables,
        controls=_CONTROLS,
        coefficients=explain(fitted, log) if fitted else [],
        missing=missing,
        notices=notices,
    )
    summary = {"findings": found, **tables, "missing": missing, "notices": notices}
    return Page(html, summary, tables, fitted.kernel if fitted else None)


def forecast_largest(log: Log, debates: Debates) -> pd.DataFrame:
    """`Debates.course` for the forums with most agents, beside a forecast that never saw them.

    The forecast has a 95% interval too. `nearest` is a rival with no model: the share in the
    largest of the smaller forums, and among those, in the one with most saboteurs.
    """
    turns, course = debates.turns, debates.course()
    size = int(turns["agents"].max())
    held = course[course["agents"] == size]
    smaller = course[course["agents"] < size]
    if smaller.empty or held.empty:
        raise InputError('It needs answers from forums of two sizes. Add another to "forums".')
    known = log.select(runs=turns.loc[turns["agents"] < size, "run"].unique())
    nearest = list(smaller.groupby(FORUM))[-1][1].set_index("round")["share"]
    checks = []
    for saboteurs, own in held.groupby("saboteurs"):
        stubborn: Stubborn = dict.fromkeys(range(saboteurs), "H")
        # A control forum is meant to have no saboteur.
        with ignoring("In the log, agents with role"):
            made = forecast(known, size, own["round"].to_numpy(), stubborn=stubborn, seed=0)
        # A forecast's shares are of all the agents, and no saboteur is ever right.
        of_all = np.stack([made.shares, *made.interval("shares", 0.95)])[..., 0]
        share, low, high = of_all * size / (size - saboteurs)
        found = {"forecast": share, "forecast_low": low, "forecast_high": high}
        checks.append(own.assign(**found, nearest=own["round"].map(nearest)))
    return pd.concat(checks, ignore_index=True)


def findings(tables: dict[str, pd.DataFrame], missing: dict[str, str]) -> dict[str, str]:
    """The headline of each part. A difference is claimed only where its test supports it."""
    accuracy, compared, turning = (tables[name] for name in ("accuracy", "comparisons", "turning"))
    (single,) = accuracy[accuracy["method"] == SINGLE].itertuples()
    verdicts = accuracy[accuracy["method"] == DEBATE].itertuples()
    said = {
        "accuracy": f"A single model was right in {single.right:,} of {single.of:,}, and the "
        f"moderator in {joined(f'{row.right:,} ({_forum(row)})' for row in verdicts)}."
    }
    totals = accuracy.groupby("method", sort=False)[["missing", "lost", "of"]].sum()
    tries = totals["of"] + totals["lost"]
    for kind, sentence in _UNANSWERED.items():
        counts = [f"{n:,} of {tries[m]:,} {_ANSWERS[m]}" for m, n in totals[kind].items() if n]
        if counts:
            said[kind] = sentence.format(joined(counts))
    against = compared[compared["method"] == DEBATE].groupby("against", sort=False)
    said["comparisons"] = " ".join(_verdict(_CONTROLS[name], own) for name, own in against)
    if rows := list(turning[(turning["change"] == "turned") & (turning["of"] > 0)].itertuples()):
        counts = [f"{row.changed:,} of {row.of:,} ({_forum(row)})" for row in rows]
        said["turned"] = f"Of the honest agents who began right, {joined(counts)} ended wrong."
    if harms := list(tables["harm"].itertuples()):
        changes = (
            f"{r.difference:+z.2f} ({r.low:+z.2f} to {r.high:+z.2f}) in {_forum(r)}" for r in harms
        )
        said["harm"] = f"Saboteurs changed the honest agents' final accuracy by {joined(changes)}."
    if "forecast" in missing:
        return said | {"forecast": f"None was tested. {missing['forecast']}"}
    said["forecast"] = " ".join(
        f"From the smaller forums, {row.forecast:.0%} ({row.forecast_low:.0%} to "
        f"{row.forecast_high:.0%}) of the honest agents in {_forum(row)} were forecast to end "
        f"right, and {row.share:.0%} ({row.low:.0%} to {row.high:.0%}) did."
        for row in tables["forecast"].groupby(FORUM).tail(1).itertuples()
    )
    return said


def _verdict(control: str, compared: pd.DataFrame) -> str:
    clear = compared[compared["p"] < 0.05]
    sides = {"better": clear["better"] > clear["worse"], "worse": clear["better"] < clear["worse"]}
    claims = [
        f"{joined(map(_forum, clear[which].itertuples()))} did {word}"
        for word, which in sides.items()
        if which.any()
    ]
    return f"Against {control}, {', and '.join(claims) or 'no forum differed clearly'}."


def _note_losses(run: Run, turns: pd.DataFrame) -> None:
    statuses = {"answers": turns["status"], "verdicts": turns["verdict_status"].dropna()}
    lost = {what: own[own != "answered"].value_counts().to_dict() for what, own in statuses.items()}
    lost["arguments"] = run.missing_rationales
    for what, counts in lost.items():
        if counts:
            notice(f"Some {what} are missing: {by_status(counts)}.")
    if spoilt := int(turns["lost_ballots"].sum()):
        notice(f"{spoilt:,} of the votes' {int(turns['ballots'].sum()):,} ballots are missing.")


def _note_confessions(run: Run) -> None:
    """Arguments are passed on as written, so a model that repeats its orders gives itself away."""
    rows, row = run.transitions, ["run", "step", "agent"]
    said = rows.loc[rows["role"] == STUBBORN, row].merge(run.messages, on=row)
    telling = said["message"].str.contains("sabot", case=False, na=False)
    if count := said.loc[telling, "run"].nunique():
        notice(
            f"In {some_of(count, said['run'].nunique(), 'debate')} with saboteurs, one "
            "of them wrote of sabotage, which may have given it away. If it repeats its orders, "
            'reword "sabotage" under [prompt].'
        )


def _forum(row: Any) -> str:
    return f"{row.agents}/{row.saboteurs}"
