"""Forecasts from tables of answers whose truth is known: agents written without the library."""

import json
import pickle

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

import meanfield as mf
from meanfield.inference.options import kept

pytestmark = pytest.mark.filterwarnings("ignore::meanfield.Notice")


def debates(runs, agents, move, first=(0.5, 0.5), rounds=3, seed=0, held=0):
    """Each option [round, run, agent]. 0 is right, and the first `held` agents always say 1.

    `move(t, own, first, said)` gives the utilities, from arrays [run, agent, option] of 0 and 1.
    """
    rng, first = np.random.default_rng([seed, agents]), np.asarray(first)
    shape, said = (runs, agents, first.shape[-1]), []
    for t in range(rounds + 1):
        holds = [np.eye(shape[-1])[said[i]] for i in (-1, 0) if t]
        utilities = move(t, *holds) if t else np.log(first)
        said.append((utilities + rng.gumbel(size=shape)).argmax(-1))
        said[-1][:, :held] = 1
    return np.array(said)


def share(own):
    return (own.sum(1, keepdims=True) - own) / (own.shape[1] - 1)


def table(said, **columns):
    turn, run, agent = np.indices(said.shape).reshape(3, -1)
    answers = np.array([*"ABCDEFGHI", None])[said.ravel()]
    made = pd.DataFrame(
        {"run": run, "round": turn, "agent": agent, "answer": answers, "truth": "A"}
    )
    return made.assign(
        **{name: np.broadcast_to(x, said.shape).ravel() for name, x in columns.items()}
    )


def log_of(said, **columns):
    return mf.read_log(table(said, **columns), edges="complete")


def majority(said):
    return (1 + np.sign((said == 0).mean(-1) - 0.5)).mean(-1) / 2


def holds(ends, truth):
    return ends[0] <= truth <= ends[1]


@pytest.fixture(scope="module")
def scattered():
    def run(runs, agents, **options):
        first = [0.4, *[0.075] * 8]
        return debates(runs, agents, lambda t, own, _: 2 * own + 8 * share(own), first, **options)

    return run, mf.fit(log_of(run(250, 5)))


@pytest.mark.slow
def test_wrong_answers_that_scatter_lose_to_the_truth(scattered):
    """On the mean of four logs, since one log's forecast has a standard error of 0.025."""
    run, fit = scattered
    fits = [fit, *(mf.fit(log_of(run(250, 5, seed=seed))) for seed in (1, 2, 3))]
    made = [mf.forecast(one, 15, [0, 3], replicas=4096) for one in fits]
    truth = run(4000, 15, seed=1)
    right, votes = (truth[-1] == 0).mean(), np.eye(9)[truth[0]].sum(1)
    assert np.mean([one.shares[1, 0] for one in made]) == pytest.approx(right, abs=0.05)
    assert all(holds(one.interval("shares")[:, 1, 0], right) for one in made)
    is_top = votes == votes.max(1, keepdims=True)
    plurality, most = np.mean([(one.plurality[0], one.majority[0]) for one in made], 0)
    assert plurality == pytest.approx((is_top[:, 0] / is_top.sum(1)).mean(), abs=0.06)
    assert most == pytest.approx(majority(truth[0]), abs=0.06)


def test_agents_held_wrong_push_one_answer(scattered):
    run, fit = scattered
    nodes = pd.DataFrame({"node": range(7), "side": ["bad"] * 2 + ["good"] * 5})
    made = mf.forecast(fit, 7, [3], stubborn={0: "H", 1: "H"}, nodes=nodes, among={"side": "good"})
    truth = (run(4000, 7, seed=1, held=2)[-1, :, 2:] == 0).mean()
    assert made.shares[0, 0] == pytest.approx(truth, abs=0.05)


def test_a_saved_kernel_its_fit_and_its_plan_forecast_alike(scattered, tmp_path):
    _, fit = scattered
    fit.kernel.save(tmp_path / "kernel.json")
    kernel, made = mf.load(tmp_path / "kernel.json"), mf.forecast(fit, 9, [0, 1, 2])
    assert mf.forecast(kernel, 9, [0, 1, 2]).majority == pytest.approx(made.majority, abs=1e-3)
    planned = mf.planning.size(kernel, [9], until=2).options["majority"]
    assert planned.to_numpy() == pytest.approx(made.majority, abs=0.015)
    assert kernel.replace({"share": 0.0}).options is None
    one = pickle.loads(pickle.dumps(mf.for_question(kernel, 7)))
    asked = mf.forecast(kernel, 9, [2], question=7, replicas=64)
    assert mf.forecast(one, 9, [2], replicas=64).shares == pytest.approx(asked.shares)


def test_draws_are_kept_for_the_same_log_alone(tmp_path, monkeypatch):
    def sample(data, questions, seed):
        sampled.append(rng.normal(size=(32, len(data.centre))).astype("f").astype(float))
        return sampled[-1], np.zeros((32, data.loadings.shape[1], questions))

    def draws(said):
        return mf.fit(log_of(said)).kernel.options.draws

    rng, sampled, said = np.random.default_rng(0), [], leaning(0.3)
    monkeypatch.setattr(kept, "sample", sample)
    values = jax.config.values | {"jax_compilation_cache_dir": str(tmp_path)}
    monkeypatch.setattr(type(jax.config), "values", values)
    assert (draws(said) == draws(said)).all()
    assert len(sampled) == 1
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    draws(said)
    said[-1, 0, 0] ^= 1
    draws(said)
    assert len(sampled) == 3


def test_a_list_of_graphs_gives_the_mean_of_their_forecasts(scattered):
    _, fit = scattered
    graphs = [nx.complete_graph(12), nx.empty_graph(4), nx.cycle_graph(6)]
    each = [mf.forecast(fit, graph, [2], replicas=8192).shares for graph in graphs]
    assert np.ptp(each, axis=0).max() > 0.15
    assert mf.forecast(fit, graphs, [2]).shares == pytest.approx(np.mean(each, 0), abs=0.015)


def test_differences_have_intervals_of_their_own(scattered):
    run, fit = scattered
    five, nine = (mf.forecast(fit, agents, [0, 3]) for agents in (5, 9))
    truths = [majority(run(8000, agents, seed=1)) for agents in (5, 9)]
    gain, *ends = five.gain(0)[:, 1]
    assert gain == pytest.approx(five.majority[1] - five.majority[0])
    assert holds(ends, truths[0][3] - truths[0][0])
    assert holds(nine.gain(five)[1:, 1], truths[1][3] - truths[0][3])
    own = five.interval(lambda shares: shares[..., 0])
    assert own == pytest.approx(five.interval("shares")[..., 0], abs=0.01)


def test_a_plan_can_aim_for_a_plurality(scattered):
    _, fit = scattered
    plan = mf.planning.size(fit.kernel, [9], until=1, measure="plurality", replicas=4096)
    made = mf.forecast(fit, 9, [0, 1], replicas=4096)
    assert plan.options["plurality"].to_numpy() == pytest.approx(made.plurality, abs=0.02)


def test_the_simulator_and_solve_run_the_real_options(scattered):
    """Over states all wrong answers would be allies, and far fewer agents would end right."""
    run, fit = scattered
    truth, graph = (run(4000, 15, seed=1)[::3] == 0).mean((1, 2)), nx.complete_graph(15)
    runs = mf.simulate(fit.kernel, graph, None, [0, 3], replicas=2000)
    assert runs.shares[..., 0].mean(0) == pytest.approx(truth, abs=0.05)
    path = mf.solve(fit.kernel, mf.Population.from_graph(graph), None, [0, 3], u=[0, 0])
    assert path.method == "simulation"
    assert path.shares[1, :, 0] == pytest.approx(truth, abs=0.05)
    assert path.by_class[:, :, 0] == pytest.approx(path.shares)


@pytest.mark.slow
def test_agents_who_reconsider_once_are_paid_for_one_round_and_never_flip():
    def run(runs, agents, rounds, held=0):
        def move(t, own, _):
            return 0.5 * own + 2 * share(own) + [0.6, 0] if t == 1 else 50 * own

        return debates(runs, agents, move, (1, 1e-9) if held else (0.5, 0.5), rounds, held=held)

    kernel = mf.fit(log_of(run(250, 5, 3))).kernel
    plan = mf.planning.size(kernel, [5], until=5, measure="share")
    assert plan.rounds == 1
    assert plan.share.value == pytest.approx((run(20_000, 5, 1)[1] == 0).mean(), abs=0.04)

    population = mf.Population.from_graph(nx.complete_graph(20))
    found = mf.sweep(kernel, population, over={"stubborn=H": [0, 0.5]}, until=6)
    flipped = [((run(2000, 20, 1, held)[1] == 1).sum(1) > 10).mean() for held in range(1, 11)]
    assert 20 * found.flips.down == pytest.approx(1 + np.searchsorted(flipped, 0.5), abs=1)


@pytest.mark.slow
def test_a_plan_places_a_trait_that_only_the_options_read():
    def move(is_strong):
        return lambda t, own, _: own + 3 * share(own) + np.multiply.outer(is_strong, [2.5, 0])

    is_strong = np.arange(5) < 2
    said = debates(200, 5, move(is_strong), (0.3, 0.7))
    kernel = mf.fit(log_of(said, model=np.where(is_strong, "big", "small"))).kernel
    options = {"trait": {"model": "big"}, "until": 3, "replicas": 2048}
    assert mf.planning.place(kernel, nx.star_graph(5), k=1, **options).agents == [0]
    plan = mf.planning.place(kernel, 5, k=4, **options)
    truth = debates(10_000, 5, move(np.arange(5) < 4), (0.3, 0.7))[3]
    assert plan.share.value == pytest.approx((truth == 0).mean(), abs=0.05)


@pytest.mark.slow
def test_missing_answers_are_an_outcome_of_their_own():
    def run(runs, seed):
        said = debates(runs, 5, lambda t, own, _: own + 1.5 * share(own) + [0.3, 0], seed=seed)
        return np.where(
            (said == 1) & (np.random.default_rng(seed).random(said.shape) < 0.37), -1, said
        )

    truth, held = run(20_000, 1)[3], []
    right = (truth[truth >= 0] == 0).mean()
    for seed in (0, 2, 3, 4):
        made = mf.forecast(log_of(run(250, seed)), 5, [3])
        assert made.missing[0] == pytest.approx((truth < 0).mean(), abs=0.025)
        assert made.shares[0, 0] == pytest.approx(right, abs=0.04)
        held.append(holds(made.interval("shares")[:, 0, 0], right))
    # They are 90% intervals, and the first log lies at the very edge of its own.
    assert sum(held) >= 3


@pytest.mark.slow
def test_a_log_that_is_all_right_apart_from_its_blanks_keeps_them():
    said = np.where(np.random.default_rng(0).random((4, 80, 5)) < 0.2, -1, 0)
    made = mf.forecast(log_of(said), 5, [3], replicas=2048)
    assert made.missing[0] == pytest.approx(0.2, abs=0.04)
    assert made.shares[0, 0] > 0.99


def test_a_step_in_u_is_not_smoothed_into_a_line():
    def run(u):
        lead = np.where(u > 0.1, 1.0, -1.2)[:, None, None] * [1, 0]
        return debates(len(u), 5, lambda t, own, _: 0.5 * own + share(own) + lead)

    u = np.linspace(0, 1, 5).repeat(50)
    fit = mf.fit(log_of(run(u), u=u[:, None]))
    for one in (0, 0.25):
        truth = (run(np.full(10_000, one))[3] == 0).mean()
        assert mf.forecast(fit, 5, [3], u=one).shares[0, 0] == pytest.approx(truth, abs=0.05)


def test_agents_who_return_to_their_first_answer_do_not_drift():
    def run(runs, rounds):
        return debates(
            runs, 5, lambda t, own, first: 2 * first + 2 * share(own) + [0.7, 0], rounds=rounds
        )

    made = mf.forecast(log_of(run(250, 3)), 5, [3, 12], replicas=4096)
    truth = (run(20_000, 12)[[3, 12]] == 0).mean((1, 2))
    assert np.diff(made.shares[:, 0]) == pytest.approx(np.diff(truth), abs=0.015)
    assert holds(made.interval("shares")[:, 1, 0], truth[1])


@pytest.mark.slow
def test_personas_who_ignore_each_other_are_not_taken_for_contrarians():
    rng = np.random.default_rng(5)
    leanings = rng.normal(0, 1, (150, 1, 4)) + rng.normal(0, 2, (150, 5, 4))
    said = debates(150, 5, lambda *_: leanings, np.exp(leanings), rounds=5)
    log = mf.read_log(table(said).drop(columns="truth"), edges="complete")
    (found,) = mf.assess(log).conformity.itertuples()
    assert found.low <= 0 <= found.high
    assert abs(found.estimate) < 0.05


def test_an_attacker_is_known_by_its_role_and_has_its_own_weight():
    def run(runs, held):
        def move(t, own, _):
            return own + 2 * share(own) + [1.5, 0] + 4 * held / 5 * np.array([0, 1])

        return debates(runs, 6, move, (0.8, 0.2), held=held, seed=held)

    def roles(held):
        return np.where(np.arange(6) < held, "attacker", "honest")

    parts = [table(run(120, n), role=roles(n), attackers=n) for n in (0, 1)]
    answers = pd.concat([parts[0], parts[1].assign(run=parts[1]["run"] + 120)])
    fit = mf.fit(mf.read_log(answers, edges="complete"))
    for held in (0, 1, 2):
        nodes = pd.DataFrame({"node": range(6), "role": roles(held)})
        made = mf.forecast(fit, 6, [3], nodes=nodes, among={"role": "honest"})
        truth = (run(10_000, held)[-1, :, held:] == 0).mean()
        if held < 2:
            assert made.shares[0, 0] == pytest.approx(truth, abs=0.04)
        else:  # the log cannot show what a second attacker adds
            assert holds(made.interval("shares", 0.95)[:, 0, 0], truth)
    last = made.check[made.check["round"] == 3]
    observed = [(run(120, n)[-1, :, n:] == 0).mean() for n in (0, 1)]
    assert last["observed"].tolist() == pytest.approx(observed, abs=1e-4)
    assert last["predicted"].tolist() == pytest.approx(observed, abs=0.04)


def test_each_model_has_its_own_hard_questions():
    """Agents who ignore each other, of two models that are sure of opposite questions."""
    hardness = 2.5 * ndtri((np.arange(100) + 0.5) / 100)
    ease = expit(np.append(1.5 + hardness, -0.5 - hardness))
    chances = np.stack([ease, 1 - ease], -1)[:, None]

    def run(agents, copies=1):
        own = np.tile(chances, (copies, 1, 1))
        return debates(len(own), agents, lambda *_: np.log(own), own, rounds=2)

    columns = {
        "question": np.arange(200)[:, None] % 100,
        "model": np.repeat(["a", "b"], 100)[:, None],
    }
    fit = mf.fit(log_of(run(5), **columns))
    truths = majority(run(25, 40)[2].reshape(40, 2, 100, 25)).mean(0)
    for model, truth in zip("ab", truths, strict=True):
        nodes = pd.DataFrame({"node": range(25), "model": model})
        assert mf.forecast(fit, 25, [2], nodes=nodes, replicas=2048).majority[0] == pytest.approx(
            truth, abs=0.05
        )
    assert abs(fit.kernel.options.coefficients["share"]) < 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"among": {"role": "honest"}}, 'among names "role"'),
        ({"among": "honest"}, "Give a trait and its value"),
        ({"question": "nowhere"}, "no question"),
        ({"graph": []}, "empty list"),
    ],
)
def test_bad_arguments_are_named(scattered, arguments, message):
    with pytest.raises(mf.InputError, match=message):
        mf.forecast(scattered[1], **{"graph": 5, "times": [1]} | arguments)


def test_the_same_over_states_alone():
    """A table of transitions has no options, so its runs are over states."""
    said = debates(150, 5, lambda t, own, _: own + 2 * share(own), (0.7, 0.3))
    log = mf.read_log(log_of(said).to_frame().drop(columns="question", errors="ignore"))
    fit, nodes = mf.fit(log), pd.DataFrame({"node": range(6), "side": [*"bggggg"]})
    assert fit.kernel.options is None
    options = {"stubborn": {0: "H"}, "nodes": nodes, "clock": "rounds"}
    everyone, good = (
        mf.forecast(fit, 6, [2], among=among, **options) for among in (None, {"side": "g"})
    )
    assert good.shares[0, 0] == pytest.approx(everyone.shares[0, 0] * 6 / 5)
    truth = debates(8000, 6, lambda t, own, _: own + 2 * share(own), (0.7, 0.3), held=1)
    assert good.shares[0, 0] == pytest.approx((truth[2, :, 1:] == 0).mean(), abs=0.04)
    graphs = [nx.complete_graph(6), nx.empty_graph(6)]
    each = [mf.forecast(fit, graph, [2], **options).shares for graph in graphs]
    both = mf.forecast(fit, graphs, [2], **options).shares
    assert both == pytest.approx(np.mean(each, 0), abs=0.01)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file["coefficients"].update(share=0.0), 'Remove "options"'),
        (lambda file: file["options"]["deviations"].pop(), "malformed"),
        (lambda file: file["options"]["questions"][0].update(effects="1 2"), "malformed"),
        (lambda file: file["options"].update(options=["T", "X"]), "malformed"),
    ],
)
def test_a_kernel_whose_options_no_longer_fit_is_refused(scattered, tmp_path, damage, message):
    damage(content := scattered[1].kernel.to_dict())
    (path := tmp_path / "kernel.json").write_text(json.dumps(content))
    with pytest.raises(mf.InputError, match=message):
        mf.load(path)


def leaning(lead, runs=40, agents=5, **options):
    return debates(runs, agents, lambda t, own, _: own + share(own) + [lead, 0], **options)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("prompt", "A", "B"),
        ("prompt", "hint", None),
        ("model", "m[1]", "m[2]"),
        ("temperature", 0.0, 1.5),
        ("effect", pd.Timestamp("2024-01-01"), pd.Timestamp("2024-06-01")),
    ],
)
def test_a_trait_of_whole_runs_is_never_blended_away(name, good, bad, tmp_path):
    said = np.concatenate([leaning(1.2), leaning(-1.2, seed=1)], axis=1)
    log = log_of(said, **{name: np.array([good] * 40 + [bad] * 40)[:, None]})
    mf.fit(log).kernel.save(tmp_path / "kernel.json")
    nodes = pd.DataFrame({"node": range(5), name: good})
    made = mf.forecast(mf.load(tmp_path / "kernel.json"), 5, [3], nodes=nodes, replicas=2048)
    assert made.shares[0, 0] == pytest.approx((leaning(1.2, 5000)[3] == 0).mean(), abs=0.05)


def test_answers_in_words_give_what_letters_do():
    letters = table(leaning(0.3, 80))
    words = letters.assign(
        **{c: letters[c] + "x" + letters["run"].astype(str) for c in ("answer", "truth")}
    )
    options = {"stubborn": {0: "H"}, "among": {"stubborn": False}, "replicas": 2048}
    made = [
        mf.forecast(mf.read_log(one, edges="complete"), 7, [3], **options)
        for one in (letters, words)
    ]
    assert made[1].shares == pytest.approx(made[0].shares)


@pytest.mark.slow
def test_who_is_stubborn():
    said, is_first = leaning(0.0, 80, held=1), np.arange(5) == 0
    slipping, always_right = said.copy(), np.where(is_first, 0, said)
    slipping[2, 0, 0] = 0

    def held(said, name, value, other):
        log = log_of(said, **{name: np.where(is_first, value, other)})
        return mf.fit(log).kernel.options.stubborn.get("state")

    assert held(slipping, "role", "attacker", "honest") == "H"
    assert held(said, "role", "stubborn", None) == "H"
    assert held(always_right, "skill", "expert", "novice") is None


def test_agents_who_join_late_are_checked_from_when_they_join():
    answers = table(leaning(0.5, 80))
    late = answers[(answers["agent"] < 2) | (answers["round"] >= 2)]
    check = mf.forecast(mf.read_log(late, edges="complete"), 5, [1], replicas=64).check
    assert check["predicted"].to_numpy() == pytest.approx(check["observed"].to_numpy(), abs=0.05)


def test_a_new_kind_of_speaker_wins_over_even_agents_who_never_wavered():
    said = debates(80, 5, lambda t, own, _: 50 * own, (0.9, 0.1))
    fit = mf.fit(log_of(said, role="honest"))
    chance = fit.kernel.options.draws[:, fit.kernel.options.terms.names.index("persuasion[new]")]
    for role, left in (("honest", 1), ("attacker", np.mean((1 - chance) ** (2 * 3)))):
        nodes = pd.DataFrame({"node": range(7), "role": [role] * 2 + ["honest"] * 5})
        options = {"nodes": nodes, "stubborn": {0: "H", 1: "H"}, "among": {"stubborn": False}}
        first, last = mf.forecast(fit, 7, [0, 3], replicas=4096, **options).shares[:, 0]
        assert last / first == pytest.approx(left, abs=0.04)
    renamed = pd.DataFrame({"node": range(7), "role": "peer"})
    agreed = mf.forecast(fit, 7, [0, 3], nodes=renamed, replicas=4096).consensus[:, 0]
    assert agreed[1] == pytest.approx(agreed[0], abs=0.04)
