"""The gist of a network's run folder, from the few columns that it needs."""

from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from collect.protocols.network.dialogue import design_of
from collect.runner.printouts import Printout, if_any, unanswered
from collect.runner.protocol import against_the_first
from collect.study.arms import ARM
from collect.study.dotted import column
from meanfield.data.runs import read_run


def printout(out: Path) -> Printout:
    """Its counts, and the final shares among the agents whose answer is known."""
    run = read_run(out, check=False)
    study = run.manifest["study"]
    by = [*[ARM] * bool(study.get("arms")), *map(column, study.get("grid", {})), "u"]
    rows = run.columns("transitions", ["run", "agent", "to", "status", *by]).to_pandas()
    shares = _final_shares(rows, by).reindex(columns=run.manifest["states"], fill_value=0.0)
    prompts: set[int] = set()
    for part in run.each_part(["prompt"]):
        prompts.update(map(hash, pc.unique(part["prompt"]).drop_null().to_pylist()))

    runs = rows["run"].nunique()
    missing, rationales = unanswered(rows["status"]), run.missing_rationales
    data = {"runs": runs, "decisions": len(rows), "distinct_prompts": len(prompts)}
    data |= {"missing": missing, "missing_rationales": rationales, "final_shares": shares}
    size = f"{runs} run{'s' * (runs > 1)}, {len(rows)} decisions, {len(prompts)} distinct prompts"
    lines = [*if_any("Missing", missing), *if_any("Missing rationales", rationales)]
    title = "Final share of each state, over all questions and seeds:"
    return Printout(data, size, lines, {title: shares})


def differences(pilot: Path) -> pd.DataFrame:
    """In the final share of the first state, which is the truth where there is one."""
    run = read_run(pilot, check=False)
    rows = run.columns("transitions", ["run", "question", "seed", "agent", "to"]).to_pandas()
    last = rows.drop_duplicates(["run", "agent"], keep="last").dropna()
    designs = [*map(design_of, last["run"], last["question"], last["seed"])]
    is_first = last["to"] == run.manifest["states"][0]
    by = [pd.Series(designs, last.index), last["question"], last["seed"]]
    return against_the_first(is_first.groupby(by, sort=False).mean())


def _final_shares(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    last = rows.drop_duplicates(["run", "agent"], keep="last")
    if (rows.groupby("run")["u"].nunique() > 1).any():
        last = last.assign(u=last["run"].map(rows.groupby("run")["u"].agg(_in_order)))
    shares = last.groupby(by)["to"].value_counts(normalize=True).unstack(fill_value=0.0)
    return shares.rename_axis(columns=None)


def _in_order(u: pd.Series) -> str:
    """A run's values of u, in the order that they came."""
    return " → ".join(f"{value:g}" for value in u[u != u.shift()])
