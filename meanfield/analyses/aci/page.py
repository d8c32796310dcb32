"""The page of a study of groups, or of any table of their scores."""

from functools import partial
from pathlib import Path

import pandas as pd

from meanfield.analyses.aci.analysis import AciOptions, Examined, examine
from meanfield.analyses.aci.figures import COLOURS, plot_new_groups, plot_scores
from meanfield.analyses.aci.result import Intelligence, findings
from meanfield.data.progress import Progress
from meanfield.data.tables.cells import label
from meanfield.plots.pages import Page, fill
from meanfield.plots.panels import image
from meanfield.plots.words import some_of

_MOST_ROWS = 500
_image = partial(image, text=True)


def page(source: Path, progress: Progress) -> Page:
    """The report on a study of groups, with the defaults of `aci`."""
    return render(source, examine(source, AciOptions(), progress))


def render(source: Path, examined: Examined) -> Page:
    """The page on the table at `source`."""
    scores, found, notices = examined
    groups, tasks = scores.to_frame(), scores.by_task()
    tables = {"scores": groups, "alone": scores.alone, "tasks": tasks}
    draw = partial(plot_scores, scores.groups, scores.alone)
    figures = {"scores": _image(draw, 4.4, 0.8 + 0.42 * len(tasks))}
    summary: dict[str, object]
    if isinstance(found, Intelligence):
        said, summary = findings(found), found.to_dict()
        tables |= found.tables()
        figures |= _figures(found)
        aci = found.to_frame()["aci"].reindex(groups.index)
    else:
        said, summary = {"factor": f"None can be fitted. {found}"}, {}
        summary["missing"], aci = {"factor": str(found)}, pd.Series(None, groups.index, float)
    if gains := _gains(tasks):
        said["members"] = gains
    html = fill(
        "analyses/aci/page.html",
        source,
        scores=scores,
        tables=tables,
        figures=figures,
        findings=said,
        aci=aci.sort_values(ascending=False, kind="stable").head(_MOST_ROWS),
        notices=notices,
        key=lambda *names: zip(names, COLOURS, strict=True),
        label=label,
    )
    summary = {"findings": said, **summary, "scores": groups, "notices": notices}
    flat = {name: table.reset_index(allow_duplicates=True) for name, table in tables.items()}
    return Page(html, summary, flat)


def _gains(tasks: pd.DataFrame) -> str | None:
    known = tasks.reindex(columns=["mean", "mean_member", "best_member"]).dropna()
    if known.empty:
        return None
    wins = known.rsub(known["mean"], axis=0).gt(1e-9).sum()
    return (
        f"On average, groups outscore their mean member alone on "
        f"{some_of(wins['mean_member'], len(known), 'task')}, and their best member on "
        f"{some_of(wins['best_member'], len(known), 'task')}."
    )


def _figures(found: Intelligence) -> dict[str, str]:
    tasks, figures = len(found.tasks), {}
    heights = {"groups": 2.8, "components": 2.8, "correlations": max(2.8, 0.9 + 0.2 * tasks)}
    heights |= {"importances": 2.9, "regression": 2.9, "new_groups": 1.1 + 0.3 * tasks}
    heights["new_tasks"] = 0.8 + 0.36 * tasks
    for name, table in found.tables().items():
        if name != "statistics":
            height = heights.get(name, 0.9 + 0.22 * len(table))
            figures[name] = _image(partial(found.plot, name), 4.4, height)
    if found.new_groups is not None:
        draw = partial(plot_new_groups, found.new_groups, measure="mrr")
        figures["ranks"] = _image(draw, 4.4, heights["new_groups"])
    return figures
