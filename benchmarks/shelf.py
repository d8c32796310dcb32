"""Make a kernel of the shelf, and score it on runs that it never saw.

python -m benchmarks.shelf flan-t5-base
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import rel_entr

import meanfield as mf
from meanfield import for_question
from meanfield.data.files.json_files import read_json
from meanfield.data.logs import Log
from meanfield.data.notices import ignoring

_ROOT = Path(__file__).parents[1]
_WAYS = "named_terms", "default_fit"
_REPLICAS = 100
_DIGITS, _PLACES = 6, 4  # of a kernel's numbers, and of its scores


def _products(*choices: Sequence[str]) -> list[str]:
    """Every way to take one factor from each list. An empty factor is left out."""
    return ["*".join(filter(None, factors)) for factors in product(*choices)]


def _from_word(*words: int) -> list[str]:
    """Steps in u, at which an agent begins to see these of the supporting passage's 20 words."""
    return [f"context=supporting*u>={(word - 0.5) / 20:g}" for word in words]


_TO = ["to=T", "to=H"]
_PASSAGES = ["context=supporting", "context=misleading"]
_PLAIN = ["stay", "share", *_products(_TO, ["", "stay", "share", "log_degree", *_PASSAGES])]
# These models copy an answer that one speaker gives nearly as often as one that all give.
_COPYING = [
    *_PLAIN,
    "to=T*from=H",
    *_products(_TO, ["share"], ["stay", "log_degree", "share", "share*stay", *_PASSAGES]),
    *_products(_TO, ["stay*context=supporting"]),
]
_CROWDS = [
    *_products(_TO, ["log_degree"], ["stay", "share*stay"]),
    *_products(_TO, ["context=supporting"], ["log_degree"], ["", "stay", "share"]),
    *_products(_TO, ["context=supporting*share*stay"]),
]
_OF_EACH_MODEL = [*_PLAIN, *_products(_TO, ["share"], ["stay", "share", *_PASSAGES])]
_WORD_BY_WORD = [
    *_products(["to=T"], _from_word(*range(6, 21))),
    *_products(["to=H"], _from_word(6, 10, 15, 18, 20)),
    *_products(["to=T"], ["share", "stay"], _from_word(6, 10)),
]

TERMS = {
    "flan-t5-base": [*_COPYING, *_WORD_BY_WORD],
    "flan-t5-small": [*_COPYING, *_CROWDS, *_WORD_BY_WORD],
    "flan-t5-mixed": [*_COPYING, *_products(_OF_EACH_MODEL, ["model=flan-t5-base"])],
    "flan-t5-large": _COPYING,
    "SmolLM2-135M-Instruct": [*_COPYING, *_WORD_BY_WORD],
    "SmolLM2-1.7B-Instruct": _COPYING,
}


def make(name: str, runs: Path) -> dict[str, Any]:
    """Collect, fit with the named and the default terms, and save the better forecaster."""
    for command in _collecting(name, runs):
        _run(command)
    training, held_out = mf.read_log(runs / name), mf.read_log(runs / "held-out" / name)
    file, contents, kernels = _ROOT / "models" / f"{name}.json", {}, {}
    for way in _WAYS:
        _run(_fitting(name, runs, way))
        contents[way] = read_json(file)
        if way == "default_fit":
            # Its many terms would double the file, and forecasts read the copy in `effects`.
            del contents[way]["covariance"]
        _save(contents[way], file)
        kernels[way] = mf.load(file)
    scores = score(kernels, training, held_out)
    steps = [*_collecting(name, Path("runs")), _fitting(name, Path("runs"), scores["kept"])]
    contents[scores["kept"]]["provenance"] |= {
        "command": f"python -m benchmarks.shelf {name}",
        "steps": [shlex.join(["meanfield", *words]) for words in steps],
        "held_out": scores,
    }
    _save(contents[scores["kept"]], file)
    return scores


def _run(command: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "meanfield.cli", *command], check=True, cwd=_ROOT)


def _collecting(name: str, runs: Path) -> list[list[str]]:
    return [
        ["collect", f"models/studies/{name}.toml", "--out", str(runs / name)],
        ["collect", f"models/studies/held-out/{name}.toml", "--out", str(runs / "held-out" / name)],
    ]


def _fitting(name: str, runs: Path, way: str) -> list[str]:
    terms = ["--terms", ",".join(TERMS[name])] if way == "named_terms" else []
    return ["fit", str(runs / name), *terms, "--effects", "fixed", "--out", f"models/{name}.json"]


def _save(content: dict[str, Any], file: Path) -> None:
    """With short numbers and each list of them on one line, which saves two thirds."""
    short = json.loads(json.dumps(content), parse_float=lambda x: float(f"{float(x):.{_DIGITS}g}"))
    text = json.dumps(short, indent=1, ensure_ascii=False)
    text = re.sub(r"\[\n[-+.,e\d\s]+\]", lambda row: "".join(row[0].split()), text)
    file.write_text(text + "\n", encoding="utf-8")


def score(kernels: dict[str, Any], training: Log, held_out: Log) -> dict[str, Any]:
    """The errors of each kernel and of each question's average, and which kernel to keep."""
    rows, runs = held_out.transitions, _ends(held_out)
    usual = training.transitions.filter(regex="^p_").groupby(training.transitions["question"])
    methods = {
        **{way: (_chances(k, rows), _forecasts(k, held_out, runs)) for way, k in kernels.items()},
        "average": (
            usual.mean().loc[rows["question"]].to_numpy(),
            runs["question"].map(_ends(training).groupby("question")["T"].mean()).astype(float),
        ),
    }
    runs["design"] = runs["arm"].astype(str) + runs["u"].map(", u = {:g}".format)
    errors = {}
    for method, (chances, forecasts) in methods.items():
        error = forecasts - runs["T"]
        of_designs = error.groupby(runs["design"]).mean().abs()
        errors[method] = {
            "kl": rel_entr(rows.filter(regex="^p_").to_numpy(), chances).sum(1).mean(),
            "run": error.abs().mean(),
            "design": of_designs.mean(),
            "worst_design": of_designs.max(),
        }
    kept = min(kernels, key=lambda way: errors[way]["run"])
    designs = pd.DataFrame({"forecast": methods[kept][1], "measured": runs["T"]})
    return {
        "runs": len(runs),
        "kept": kept,
        "errors": pd.DataFrame(errors).round(_PLACES).to_dict(),
        "designs": designs.groupby(runs["design"]).mean().T.round(_PLACES).to_dict(),
    }


def _chances(kernel: mf.Logit, rows: pd.DataFrame) -> np.ndarray:
    found = np.empty((len(rows), len(kernel.states)))
    for question, places in rows.groupby("question").indices.items():
        own = rows.iloc[places]
        traits = {name: own[name].to_numpy() for name in ("context", "model")}
        counts = own[[f"n_{state}" for state in kernel.states]].to_numpy(float)
        every = for_question(kernel, question).probabilities(counts, own["u"].to_numpy(), traits)
        found[places] = every[np.arange(len(own)), pd.Index(kernel.states).get_indexer(own["from"])]
    return found


def _ends(log: Log) -> pd.DataFrame:
    runs = log.transitions.groupby("run")[["question", "arm", "u", "seed", "time"]].last()
    return runs.join(log.shares().groupby("run").last()["T"])


def _forecasts(kernel: mf.Logit, log: Log, runs: pd.DataFrame) -> pd.Series:
    """Each run's final share of T, from its network and placement alone."""
    found, courses = [], log.transitions.groupby(["run", "time"])["u"].first()
    for (question, *_, end), own in runs.groupby(["question", "arm", "seed", "time"]):
        law, graph = for_question(kernel, question), log.graph(own.index[0])
        course = courses[own.index[0]].to_numpy()
        u = _by_round(course) if np.ptp(course) else own["u"].to_numpy()
        with ignoring("This is extrapolation"):
            made = mf.simulate(law, graph, None, [end], u=u, replicas=_REPLICAS)
        found.append(pd.Series(np.ravel(made.shares[..., 0, 0].mean(-1)), own.index))
    return pd.concat(found).loc[runs.index]


def _by_round(course: np.ndarray) -> Callable[[Any], Any]:
    return lambda t: jnp.asarray(course)[jnp.asarray(t, int)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Make a kernel of the shelf, and score it.")
    parser.add_argument("name", choices=TERMS)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where to keep the logs")
    given = parser.parse_args()
    scores = make(given.name, given.runs.absolute())
    print(pd.DataFrame(scores["errors"]).T, pd.DataFrame(scores["designs"]).T, sep="\n\n")
