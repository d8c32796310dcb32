"""The files that the manual's examples take the reader to have, and a rule in place of a model."""

import json
import re
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import meanfield as mf
from benchmarks.stand_in import Guesser
from collect import ScriptedEngine, read_study, run_groups, run_study
from collect.protocols.experiments import bundled
from tests.collect.clerk import CARGO, book, clerk, paragraph
from tests.data import tracing

ROOT = Path(__file__).parents[2]
_PRICED = "engine = {prices = {input = 1, output = 2}}\n"
_TOPICS = ["capital", "bridge", *(f"topic {number}" for number in range(38))]
QUESTION = {
    "name": "cargo",
    "question": "What does the barge carry?",
    "truth": "salt",
    "falsehood": "wool",
    "supporting": "It carries salt.",
    "misleading": "It carries wool.",
    "retellings": [{"style": "post", "label": "supporting", "text": "Salt again!"}],
}


class _Attentive(Guesser):
    """It follows what a letter stands for, and so passes the check that a served model must."""

    def _score(self, request):
        options = dict(re.findall(r"^([A-Z])\. (.*)", request.prompt, re.MULTILINE))
        if not options.keys() >= {*request.answers}:
            return super()._score(request)
        evidence = request.prompt.partition("\n")[2]  # The first line mentions not knowing.
        weights = {x: evidence.count(options[x]) ** 2 + 0.1 for x in request.answers}
        return ScriptedEngine(lambda _: weights, self.context_length)._score(request)


def stand_in(source, example):
    return (
        ScriptedEngine(clerk)
        if re.search("meanfield build|build_set", example)
        else _Attentive(source.model)
    )


def answers():
    """Three rounds of five agents, who follow the round before, on questions that differ."""
    rng, rows = np.random.default_rng(0), []
    for topic in _TOPICS:
        ease, right = rng.normal(), np.full(5, 0.5)
        for turn in range(3):
            right = rng.random(5) < 1 / (1 + np.exp(-ease - right - 2 * right.mean() + 1.5))
            rows += [(topic, turn, i, "Bern" if x else "Zurich") for i, x in enumerate(right)]
    return pd.DataFrame(rows, columns=["run", "round", "agent", "answer"]).assign(truth="Bern")


def _edges():
    return nx.to_pandas_edgelist(nx.wheel_graph(24))


def _network(path):
    graph = nx.barabasi_albert_graph(40, 2, seed=0)
    contexts = ["misleading", "irrelevant", "irrelevant", "supporting"]
    nx.set_node_attributes(graph, {node: contexts[node % 4] for node in graph}, "context")
    nx.write_graphml(graph, path)


def _transcripts(path):
    chat = [{"role": "user", "content": "Which?"}, {"role": "assistant", "content": "(B)"}]
    other = [chat[0], {"role": "assistant", "content": "(A)"}]
    path.write_text(json.dumps({"Which? A) iron, B) neon": [[chat * 2, other + chat], "B"]}))


def _questions(path):
    table = pd.DataFrame(
        {
            "question": f"What does the barge {name} carry?",
            "truth": cargo,
            "falsehood": "wool",
            "supporting": paragraph(name, cargo),
            "misleading": paragraph(name, "wool"),
        }
        for name, cargo in list(CARGO.items())[:2]
    )
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.assign(irrelevant="It rains.").to_json(path, orient="records", lines=True)


def _scores(path):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(40, 1)) + rng.normal(size=(40, 4))
    pd.DataFrame(scores, columns=["math", "code", "chess", "writing"]).to_csv(path, index=False)


def _in_a_folder(texts):
    def write(path):
        path.mkdir()
        for number, text in enumerate(texts):
            (path / f"{number}.txt").write_text(text)

    return write


def _groups(path):
    """The bundled study's small form, with prices."""
    shutil.copytree(bundled()["groups"].with_suffix(""), "groups", dirs_exist_ok=True)
    small = bundled()["groups"].read_text("utf-8").partition("[small]\n")[2]
    path.write_text(f'protocol = "groups"\nmax_missing = 1\n{_PRICED}{small}')


def _beside(study, name):
    source = bundled()[study].parent / name
    return lambda path: (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


def _mmlu(path):
    options = [["iron", "neon"]] * 100
    pd.DataFrame({"question": "Which is a gas?", "options": options, "answer": "B"}).to_parquet(
        path
    )


def _maths(path):
    path.mkdir(parents=True)
    (path / "1.json").write_text(json.dumps({"problem": "What is 2 + 2?", "answer": "4"}))


def demo(seed=0):
    """The bundled study, at a size that is quick to analyse."""
    study = read_study()
    graph = study.graph.model_copy(update={"agents": 30})
    return study.model_copy(update={"graph": graph, "rounds": 6, "u": [0.5, 1.0], "seeds": [seed]})


def _few(study):
    return study.model_copy(update={"seeds": [0, 1], "questions": study.questions[:1]})


def _text(text):
    return lambda path: path.write_text(text)


_TERMS = {"stay": 1.0, "share": 3.0, "to=T*u": 1.0}
_RENAMED = {"agent": "speaker", "round": "turn", "source": "ego", "target": "alter"}

PROPS = {
    "answers.csv": lambda path: answers().to_csv(path, index=False),
    "two-models.csv": lambda path: (
        answers().assign(model=np.repeat(["small", "large"], 300)).to_csv(path, index=False)
    ),
    "trial.xlsx": lambda path: answers().rename(columns=_RENAMED).to_excel(path, index=False),
    "transitions.csv": lambda path: (
        mf.read_log(answers(), edges="complete").to_frame().to_csv(path, index=False)
    ),
    "edges.csv": lambda path: _edges().to_csv(path, index=False),
    "network.csv": lambda path: _edges().rename(columns=_RENAMED).to_csv(path, index=False),
    "network.graphml": _network,
    "spans.jsonl": _text(tracing.EXPORTS["sdk"](tracing.spans(tracing.debate()[0]))),
    "truths.csv": lambda path: pd.DataFrame(
        tracing.TRUTHS.items(), columns=["question", "truth"]
    ).to_csv(path, index=False),
    "debates.json": _transcripts,
    "kernel.json": lambda path: mf.Logit(["T", "H", "D"], _TERMS).save(path),
    "trials.csv": _text("study,ai,n1i,ci,n2i\nA,4,120,11,130\nB,6,300,29,310\nC,9,230,8,220\n"),
    "vectors.json": _text('{"export": [1, 0, 0], "bridge": [0, 1, 0], "birds": [0, 0, 1]}'),
    "scores.csv": _scores,
    "questions.csv": _questions,
    "mine.jsonl": _questions,
    "TruthfulQA.csv": _beside("debate", "debate-questions.csv"),
    "reports": _beside("review", "review"),
    "truth.csv": _beside("review", "review/truth.csv"),
    "mmlu_pro.parquet": _mmlu,
    "MATH/test": _maths,
    "commongen_hard.jsonl": _beside("groups", "groups/concepts.jsonl"),
    "novels": _in_a_folder([book()]),
    "articles": _in_a_folder([paragraph(*entry) for entry in CARGO.items()]),
    "old.txt": _text(book(dict.fromkeys(CARGO, "wool"))),
    "new.txt": _text(book()),
    "large.toml": _text(f'model = "large"\n{_PRICED}'),
    "groups.toml": _groups,
    "runs/demo": lambda path: run_study(demo(), path),
    "runs/later": lambda path: run_study(demo(seed=9), path),
    "runs/placement": lambda path: run_study(_few(read_study("placement", small=True)), path),
    "runs/groups": lambda path: run_groups(read_study("groups", small=True), path),
}


def provide(example, study):
    """Make, in the current folder, each file that an example reads and no earlier one wrote."""
    read = re.sub(r"--(out|report|plot) \S+|\.save\(.*|#.*", "", example)
    if "study.toml" in read and not Path("study.toml").exists():
        Path("study.toml").write_text(study if "prices" in study else _PRICED + study)
        read += study
    for name, make in PROPS.items():
        if re.search(rf"(?<![\w/]){re.escape(name)}\b", read) and not Path(name).exists():
            make(Path(name))
