"""What a plan leaves: its advice, its files, and a study that tests it."""

import json
import shlex
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meanfield.cli import scenario, searches
from meanfield.cli.output import print_check, print_json, print_table, spinner
from meanfield.cli.plan_options import Shared
from meanfield.data.errors import InputError, notice
from meanfield.data.notices import ignoring, once_each

if TYPE_CHECKING:
    import pandas as pd

    from meanfield.kernels.base import AbstractKernel
    from meanfield.planning.plans import AbstractPlan

# `meanfield` never imports `collect`, which offers its writer of studies under this name.
_TRIALS = "meanfield.trials"
_MOST_ROUNDS = 10


def deliver(shared: Shared, kernel: Path, make: Callable[[Any, Any], "AbstractPlan"]) -> None:
    """Check the outputs, call `make` with the module `planning` and the kernel, and report."""
    _check(shared)
    with spinner("Planning"), once_each():
        from meanfield import planning

        with ignoring("Questions differ"):  # the planner says what that means for a plan
            opened = scenario.open_kernel(kernel, shared.question, whole=True)
        like = _like(shared, kernel, opened)
        plan = make(planning, opened)
    table = plan.to_frame()
    # The advice comes first, so that a file that cannot be written does not cost it.
    if shared.json:
        print_json(_content(plan) | {"designs": table})
    else:
        print(plan, end="\n\n")
        print_table(_readable(plan, table))
        if hasattr(plan, "options"):
            _print_options(plan)
        if hasattr(plan, "outcomes"):
            _print_outcomes(plan.outcomes)
        print_check(plan.check)
    scenario.write_outputs(_to_save(plan, table), plan.plot, shared.out, shared.plot)
    if shared.save_graph:
        searches.save_graph(next(iter(plan.settings().values()))["graph"], shared.save_graph)
    if shared.study:
        _write_study(plan, shared, like)
    if not shared.json:
        run = f"meanfield run {shlex.quote(str(shared.study))} --out runs/trial"
        hint = "add --study trial.toml" + " --like YOUR_STUDY.toml" * (not like)
        print(f"\nTo test it on the real model: {run if shared.study else hint}")
        if "edges" in plan.decision() and not shared.save_graph:
            print("To get the edges: add --save-graph plan.graphml")


def _readable(plan: "AbstractPlan", table: "pd.DataFrame") -> "pd.DataFrame":
    """Each interval beside its value, so that the table fits a terminal."""
    from meanfield.planning.plans import amount

    text = table[[*next(iter(plan.arms.values())).figures]].map(amount)
    for name in ("share", "chance"):
        estimates = table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        text[name] = ["{:.3f} [{:.3f}, {:.3f}]".format(*row) for row in estimates]
    ends = table[["run_low", "run_high"]].to_numpy()
    return text.assign(**{"90% of runs": [f"{low:.2f} to {high:.2f}" for low, high in ends]})


def _to_save(plan: "AbstractPlan", table: "pd.DataFrame") -> "pd.DataFrame":
    """Every option, or else the designs, with the agents that each picks as a JSON list."""
    if hasattr(plan, "options"):
        return plan.options
    if not any(len(one.design.picked) for one in plan.arms.values()):
        return table.reset_index()
    picked = [[str(d.wiring.agents[i]) for i in d.picked] for _, d, *_ in plan.arms.values()]
    texts = [json.dumps(names, ensure_ascii=False) if names else None for names in picked]
    return table.reset_index().assign(chosen=texts)


def _print_options(plan: Any) -> None:
    """What each further round, and each larger network, would bring."""
    from meanfield.data.measures import VOTES

    table = plan.options.pivot(index=["network", "agents"], columns="rounds", values=plan.measure)
    step = -(-(table.columns.size - 1) // _MOST_ROUNDS)
    shown = sorted({*table.columns[::step], table.columns[-1], plan.rounds})
    title = f"\n{VOTES[plan.measure].capitalize()} after each round (--out adds intervals):"
    print_table(table[shown].map("{:.3f}".format).rename_axis(columns=None), title)


def _print_outcomes(outcomes: "pd.DataFrame") -> None:
    """What each further saboteur does."""
    table = outcomes.pivot(index="agents", columns="attack", values="chance")
    title = "\nThe chance of reaching the target, for each number of agents that was tried:"
    print_table(table[outcomes["attack"].unique()].round(3).rename_axis(columns=None), title)


def _check(shared: Shared) -> None:
    scenario.check_outputs(shared.out, shared.plot, shared.study, shared.save_graph)
    searches.check_suffix(shared.study, ".toml")
    searches.check_suffix(shared.save_graph, ".graphml")
    if shared.like and not shared.study:
        raise InputError("--like describes the study to write. Name that with --study.")
    if shared.like and not shared.like.expanduser().exists():
        raise InputError(f"--like is {shared.like}, which does not exist. Check the path.")


def _like(shared: Shared, path: Path, opened: "AbstractKernel") -> Any:
    like = shared.like or (opened.provenance or {}).get("study")
    if not shared.study:
        return like
    if not like:
        raise InputError(
            f"{path} does not say which model and questions it was learnt from. For --study, name "
            "a study file or a run folder with --like."
        )
    with ignoring():  # said when the study is written
        _offered("check_like")(like, shared.question)
    if shared.start:
        notice(
            "A study begins from the model's own first answers, so it tests this plan only if they "
            "are like --start."
        )
    return like


def _content(plan: "AbstractPlan") -> dict[str, Any]:
    estimates = {name: getattr(plan, name)._asdict() for name in ("share", "chance", "gain")}
    about = {name: getattr(plan, name) for name in ("reached", "target", "probability", "gain_in")}
    outcomes = {"outcomes": plan.outcomes} if hasattr(plan, "outcomes") else {}
    return plan.decision() | estimates | about | outcomes


def _write_study(plan: "AbstractPlan", shared: Shared, like: Any) -> None:
    from meanfield.planning.estimates import estimate

    predictions = {
        name: f"Predicted final share, with its 90% interval: {estimate(one.forecast)}"
        for name, one in plan.arms.items()
    }
    options = {"seeds": shared.seeds, "question": shared.question, "predictions": predictions}
    _offered("write_trial")(plan.settings(), shared.study, like=like, **options)


def _offered(name: str) -> Any:
    if not (found := metadata.entry_points(group=_TRIALS, name=name)):
        raise InputError("The writer of studies cannot be found. Reinstall llm-meanfield.")
    return found[name].load()
