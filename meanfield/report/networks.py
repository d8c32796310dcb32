"""The report on a network's log."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from meanfield.analyses.parts import attempt
from meanfield.analyses.responses import Coefficient, explain
from meanfield.assessment.result import Assessment
from meanfield.assessment.wording import Finding, by_model
from meanfield.data.clocks import Clock
from meanfield.data.errors import notice
from meanfield.data.logs import Log, read_log
from meanfield.data.notices import once_each
from meanfield.data.progress import Progress
from meanfield.data.runs import by_status, is_run_folder, read_run
from meanfield.forecasting.backtest import by_method
from meanfield.plots.network import MOST_AGENTS
from meanfield.plots.pages import Page, fill
from meanfield.plots.style import state_colours
from meanfield.plots.words import state_labels
from meanfield.report import answers, comparison_page, figures, wording
from meanfield.report.analysis import Analysis, analyse
from meanfield.report.backtests import METHODS, TRAIN, intervals
from meanfield.report.comparison import Comparison, compare
from meanfield.report.forecasts import REPLICAS
from meanfield.report.runs import logs_by_clock
from meanfield.report.scores import score


@dataclass(frozen=True)
class NetworkPage(Page):
    """With the comparison of the conditions, if there are several."""

    comparison: Comparison | None = None


def page(source: Path, progress: Progress, **reading: Any) -> NetworkPage:
    """The report on any log. `reading` holds further arguments of `read_log`."""

    def second_half(done: float, total: float) -> None:
        """Conditions are compared or else the log is assessed, and then the page is drawn."""
        progress(5 + 4 * done / total, 10)

    with once_each() as notices:
        logs = _read(source, **reading)
        found = analyse(next(iter(logs.values())), lambda done, total: progress(done, 2 * total))
        if is_run_folder(source):
            with attempt(found.missing, "conditions"):
                found.comparison = compare(source, logs, second_half)
        said, assessed = _assess(found, second_half)
    coefficients = explain(found.fit, found.log) if found.fit else []
    if "conformity" in assessed:
        coefficients = [replace(one, conformity=None) for one in coefficients]
    scores = None
    if found.held_out:
        by_run = score(found.held_out.forecasts)
        scores = {"runs": len(by_run), **by_run.mean().to_dict()}
    tables = found.comparison.tables() if found.comparison else None
    summary = {
        "findings": {topic: f"{one.question} {one}" for topic, one in said.items()}
        | wording.findings(found, coefficients),
        "scores": scores,
        "backtest": _backtest(found),
        "conditions": tables,
        "arm_notes": found.comparison.conditions.notes if found.comparison else {},
        "missing": found.missing,
        "missing_answers": found.log.why_missing,
        "notices": notices,
    }
    html = _render(source, found, coefficients, said, assessed, summary)
    progress(1, 1)
    kernel = found.fit.kernel if found.fit else None
    return NetworkPage(html, summary, tables or assessed, kernel, found.comparison)


def _render(
    source: Path,
    found: Analysis,
    coefficients: list[Coefficient],
    said: dict[str, Finding],
    assessed: dict[str, pd.DataFrame],
    summary: dict[str, Any],
) -> str:
    log, held_out, outlook, network = found.log, found.held_out, found.outlook, found.network
    unit = Clock.of(log.clock).unit
    is_complete = network is not None and nx.density(network.graph) == 1
    return fill(
        "report/networks.html",
        source,
        found=found,
        answers=said,
        tables=assessed,
        answer_panels=answers.panels(assessed),
        by_model=by_model,
        findings={topic: text for topic, text in summary["findings"].items() if topic not in said},
        followed=figures.followed(log.states),
        notices=summary["notices"],
        manifest=log.manifest or {},
        wording=wording,
        states=list(zip(state_labels(log.states), state_colours(log.states), strict=True)),
        coefficients=coefficients,
        scores=score(held_out.forecasts) if held_out else None,
        replicas=REPLICAS,
        backtest=summary["backtest"],
        backtest_panels=figures.backtest_panels(found),
        compared=comparison_page,
        methods=METHODS,
        train=TRAIN,
        run_panels=figures.run_panels(found),
        diagram_panels=figures.diagram_panels(outlook) if outlook else [],
        network_panels=figures.network_panels(network, log.states, unit)
        if network and not is_complete
        else [],
        most_agents=MOST_AGENTS,
    )


def _assess(
    found: Analysis, progress: Progress
) -> tuple[dict[str, Finding], dict[str, pd.DataFrame]]:
    """The four answers and their tables. A study's conditions are compared instead of pooled."""
    if found.observed and not found.comparison:
        with attempt(found.missing, "assessment"):
            assessment = Assessment(found.log, kernel=found.fit.kernel if found.fit else None)
            tables = assessment.tables(progress=progress)
            return assessment.findings(), tables
    return {}, {}


def _read(source: Path, **reading: Any) -> dict[str, Log]:
    """A run folder's log on each clock, or the one log that anything else is."""
    if not is_run_folder(source):
        return {"": read_log(source, **reading)}
    if lost := read_run(source, check=False).missing_rationales:
        notice(f"Some answers were passed on without their rationale: {by_status(lost)}.")
    if len(logs := logs_by_clock(source, **reading)) > 1:
        notice(
            "The study has several clocks. Apart from the comparison of conditions, this report is "
            f'of its runs on "{next(iter(logs))}" alone.'
        )
    return logs


def _backtest(found: Analysis) -> dict[str, Any] | None:
    """Each method's mean scores, with their intervals where they have them."""
    if found.backtest is None:
        return None
    means, ends = by_method(found.backtest).T.to_dict(), intervals(found.backtest, found.runs)
    return {
        method: means[method] | ({"intervals": ends[method]} if ends else {}) for method in means
    }
