"""A comparison of conditions, in the sentences, tables and figures that the page shows."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from meanfield.data.errors import listing
from meanfield.plots.conditions import COLOURS, plot_conditions
from meanfield.plots.panels import Panel, image
from meanfield.plots.style import state_colours
from meanfield.plots.words import counted, some_of, state_labels, state_words
from meanfield.report.comparison import LEAD, METHODS, Comparison

MOST_QUESTIONS = 10
MOST_PANELS = 24
# With fewer questions or seeds, how much they differ is itself hardly known.
_FEW = 5
_FAR = 0.05


@dataclass(frozen=True)
class ConditionSet:
    """Conditions that differ in the last factor alone.

    Attributes:
        title: What they have in common.
        names: What tells them apart, by their numbers.
        key: Their names and colours, if each panel shows them all. Otherwise each has its own.
    """

    title: str
    names: dict[int, str]
    key: list[tuple[str, str]]
    panels: list[Panel]


def share_of(found: Comparison, state: str | None = None) -> str:
    """What follows "the share of" for a state, by default the first."""
    return state_words(found.states)[state or found.states[0]].many


def headings(found: Comparison) -> list[str]:
    """One for each of a condition's `final_cells`."""
    labels = dict(zip(found.states, state_labels(found.states), strict=True))
    if {"T", "H"} <= set(labels):
        labels[LEAD] = f"{labels['T']} less {labels['H']}"
    return list(labels.values())


def finding(found: Comparison) -> str:
    """The highest and lowest conditions, how many differences are settled, and the predictions."""
    answers, name = share_of(found), found.conditions.name
    final = _of_first_state(found, found.final).set_index("condition")
    differences = _of_first_state(found, found.differences)
    best, worst = final["share"].idxmax(), final["share"].idxmin()
    said = (
        f"Of {len(final)} conditions, the final share of {answers} was highest at "
        f"{final.at[best, 'share']:.0%} ({name(best)}) and lowest at "
        f"{final.at[worst, 'share']:.0%} ({name(worst)})."
    )
    if best == worst:
        said = f"In every condition, the final share of {answers} was {final['share'].max():.0%}."
    said += f" {_settled(differences.dropna(subset='low'))}"
    if (errors := _errors(final)).notna().all():
        said += (
            f" The simulator missed a condition's final share by {errors['simulator']:.3f} on "
            f"average, and the equations by {errors['mean_field']:.3f}"
            f"{', from a fit that saw the runs' * bool(found.predictions.seen)}."
        )
    return said


def cautions(found: Comparison) -> list[str]:
    """What the intervals cannot say, and where predictions are off or left out."""
    final, said = _of_first_state(found, found.final), []
    name, predictions = found.conditions.name, found.predictions
    fewest = {noun: final[f"n_{noun}s"].min() for noun in ("question", "seed")}
    said += [
        f"With one {noun}, an interval says nothing of other {noun}s."
        for noun, count in fewest.items()
        if count == 1
    ]
    if few := [counted(count, noun) for noun, count in fewest.items() if 1 < count < _FEW]:
        said.append(
            f"With only {' and '.join(few)} the intervals are rough. One that includes 0 does not "
            "show that there is no effect."
        )
    differences = _of_first_state(found, found.differences)
    if ((differences["high"] - differences["low"] < 1e-9) & (differences["difference"] != 0)).any():
        said.append(
            "A difference that is the same in every run has an interval of no width. Among few "
            "runs or agents that can happen by chance."
        )
    if len(found.runs["run"].unique()) < len(found.conditions.runs):
        said.append("Runs with no answers to follow are left out, which can cost an interval.")
    if predictions.seen:
        said.append(
            "With one seed nothing can be held out, so the fit saw the runs that it predicts in "
            f"{some_of(len(predictions.seen), len(final), 'condition')}."
        )
    for reason in dict.fromkeys(predictions.failed.values()):
        which = [name(number) for number, own in predictions.failed.items() if own == reason]
        said.append(f"There is no prediction for {listing(which)}: {reason}")
    if ((final["measured"] - final["share"]).abs() > 1e-9).any():
        said.append(
            f"Only {len(predictions.forecasts):,} of the runs were predicted, so the predictions "
            "stand beside the mean of those same runs."
        )
    for method, misses in zip(METHODS, ("equations miss", "simulator misses"), strict=True):
        if (far := (miss := (final[method] - final["measured"]).abs()) > _FAR).any():
            said.append(
                f"The {misses} the final share of {share_of(found)} by "
                f"more than {_FAR} in {some_of(far.sum(), len(final), 'condition')}, and at worst "
                f"by {miss.max():.2f} ({name(final.at[miss.idxmax(), 'condition'])})."
            )
    return said


def groups(found: Comparison) -> list[ConditionSet]:
    """The conditions by all their factors but the last, with the figures of the first few."""
    conditions, made, drawn = found.conditions, [], 0
    *outer, inner = conditions.levels.columns
    every = conditions.alike_but_for(inner)
    levels = conditions.levels[inner].unique().tolist()
    for numbers in every:
        names = {number: conditions.name(number, [inner]) for number in numbers}
        key, panels = [], []
        if drawn < MOST_PANELS and len(levels) <= len(COLOURS):
            colours = [COLOURS[levels.index(conditions.levels.at[n, inner])] for n in names]
            key = list(zip(names.values(), colours, strict=True))
            panels = [
                _panel(
                    found,
                    f"Share of {share_of(found, state)}",
                    [(n, state) for n in names],
                    colours,
                )
                for state in found.states[:3]
            ]
        elif drawn < MOST_PANELS:
            panels = [
                _panel(found, name, [(n, s) for s in found.states], state_colours(found.states))
                for n, name in list(names.items())[: MOST_PANELS - drawn]
            ]
        drawn += len(panels)
        made.append(ConditionSet(conditions.name(numbers[0], outer), names, key, panels))
    return made


def final_cells(found: Comparison) -> dict[int, list[dict[str, object]]]:
    """Each condition's rows of the final table, one for each state."""
    return {number: rows.to_dict("records") for number, rows in found.final.groupby("condition")}


def contrast_rows(found: Comparison) -> list[dict[str, object]]:
    """The differences in the first state, each with what it compares and what it holds fixed."""
    name, factors, rows = found.conditions.name, list(found.conditions.levels), []
    for row in _of_first_state(found, found.differences).to_dict("records"):
        changed = factors if pd.isna(row["factor"]) else [row["factor"]]
        held = [factor for factor in factors if factor not in changed]
        names = {
            "name": name(row["condition"], changed),
            "against": name(row["reference"], changed),
            "held": name(row["condition"], held),
        }
        rows.append(row | names)
    return rows


def by_question(found: Comparison) -> pd.DataFrame:
    """The `mean` and `std` over seeds of the first state's last share, by condition."""
    runs = _of_first_state(found, found.runs)
    shown = runs["question"].unique()[:MOST_QUESTIONS]
    table = runs.groupby(["condition", "question"])["share"].agg(["mean", "std"]).unstack()
    return table.reindex(columns=shown, level="question")


def _settled(differences: pd.DataFrame) -> str:
    settled = ((differences["low"] > 0) | (differences["high"] < 0)).sum()
    if differences.empty:
        return "There are too few runs for an interval, so no difference is settled."
    if len(differences) == 1:
        verdict, verb = ("is", "excludes") if settled else ("is not", "includes")
        return f"The difference {verdict} settled: its 95% interval {verb} 0."
    which = some_of(settled, len(differences), "difference")
    return f"The 95% interval excludes 0 for {which} from a reference condition."


def _panel(
    found: Comparison, title: str, lines: list[tuple[int, str]], colours: list[str]
) -> Panel:
    rows = found.course.groupby(["condition", "state"])
    runs = found.conditions.runs
    clock = runs.loc[runs["condition"] == lines[0][0], "clock"].iloc[0]
    draw = partial(plot_conditions, [rows.get_group(line) for line in lines], colours, clock=clock)
    return Panel(image(draw, 3.3, 2.6), title)


def _of_first_state(found: Comparison, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["state"] == found.states[0]]


def _errors(final: pd.DataFrame) -> pd.Series:
    return final[list(METHODS)].sub(final["measured"], axis=0).abs().mean()
