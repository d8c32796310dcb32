import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import meanfield as mf
from meanfield.data.runs.writer import write_run
from tests.inference.agents import LAW, transitions

MODEL = {"name": "formula", "revision": None}


def test_the_default_fit_finds_what_context_and_u_do(tmp_path):
    rows = transitions(600).assign(run="r", question="q", clock="rounds", step=1, time=1.0)
    rows = rows.assign(agent=rows.index.astype(str), context=np.resize(["plain", "rich"], 600))
    pull = np.outer(1.5 * (rows["context"] == "rich") * rows["u"], [1, 0, 0])
    chances = ["p_T", "p_H", "p_D"]
    rows[chances] = softmax(np.log(rows[chances]) + pull, axis=1)
    firsts = rows.assign(step=0, time=0.0, n_T=0, n_H=0, n_D=0, **{"from": None})
    firsts[chances] = softmax(2 * pull, axis=1)
    manifest = {"states": ["T", "H", "D"], "traits": ["context"], "clock": "rounds"}
    manifest |= {"decisions": 1200, "model": MODEL, "study": {"agents": 600}}
    edges = pd.DataFrame({"run": ["r"], "source": ["0"], "target": ["1"]})
    with write_run(tmp_path, manifest, rows[["run", "agent", "context"]], edges) as writer:
        writer.append(firsts.to_dict("records"))
        writer.append(rows.to_dict("records"))

    kernel = mf.fit(mf.read_log(tmp_path)).kernel

    def active(logit):
        return {term: value for term, value in logit.coefficients.items() if abs(value) > 1e-6}

    assert active(kernel) == pytest.approx(LAW | {"to=T*context=rich*u": 1.5})
    assert active(kernel.initial) == pytest.approx({"to=T*context=rich*u": 3.0})
    assert len(kernel.coefficients) == 10  # the main terms, since the log demands no others
    assert (kernel.clock, kernel.provenance["model"]) == ("rounds", MODEL)
