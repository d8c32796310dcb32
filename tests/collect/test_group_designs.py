"""The grid of groups, and what a study of groups may say."""

import re
from collections import Counter
from itertools import combinations, permutations

import networkx as nx
import pytest

from collect import read_study
from collect.protocols.groups.designs import GroupGrid
from meanfield import InputError
from tests.collect.groups import group_study

STUDY = """\
protocol = "groups"
models = [{model = "a"}, {model = "b"}]
tasks = [{kind = "chess", path = "games.json"}]
"""


def shape(group):
    """The same for two small groups if and only if they differ in no more than their numbering."""
    return min(
        (
            [model for _, model in sorted(zip(seats, group.models, strict=True))],
            sorted((seats[a], seats[b]) for a, b in group.graph.edges),
        )
        for seats in permutations(range(len(group.models)))
    )


def test_the_default_grid_is_the_papers(tmp_path):
    groups = group_study(tmp_path, grid=None).designs()
    assert [(g.name, g.models, g.rounds) for g in groups[:2]] == [
        ("weak", ["weak"], 1),
        ("strong", ["strong"], 1),
    ]
    groups = groups[2:]
    assert {(len(g.models), g.rounds) for g in groups} == {
        (n, r) for n in (3, 5, 8) for r in (2, 3)
    }
    for two, three in zip(groups[::2], groups[1::2], strict=True):
        assert (two.rounds, three.rounds, two.models) == (2, 3, three.models)
        assert list(two.graph.edges) == list(three.graph.edges)
    for group in groups:
        graph, n = group.graph, len(group.models)
        assert nx.is_strongly_connected(graph)
        assert nx.reciprocity(graph) == 1
        links = {"complete": n * (n - 1) // 2, "star": n - 1, "small-world": {5: 5, 8: 16}.get(n)}
        assert links.get(group.topology, graph.size() // 2) == graph.size() // 2
    eights = Counter(g.topology for g in groups if len(g.models) == 8 and g.rounds == 2)
    assert eights == {"complete": 3, "star": 4, "erdos-renyi": 3, "small-world": 3}


def test_designs_that_coincide_are_dropped_and_no_others():
    groups = GroupGrid(agents=[2, 3, 4], rounds=[2]).groups(["a", "b", "c"])
    assert all(shape(one) != shape(other) for one, other in combinations(groups, 2))
    threes = Counter(group.topology for group in groups if len(group.models) == 3)
    assert threes == {"complete": 4, "star": 6}


def test_each_model_of_a_mix_takes_the_centre_of_a_star_with_the_same_company():
    grid = GroupGrid(
        agents=[5], rounds=[2], topologies=["complete", "star"], compositions=["mixed"]
    )
    complete, *stars = grid.groups(["a", "b", "c"])
    assert sorted(Counter(complete.models).values()) == [1, 2, 2]
    assert all(Counter(star.models) == Counter(complete.models) for star in stars)
    centres = [star.models[max(star.graph, key=star.graph.degree)] for star in stars]
    assert sorted(centres) == ["a", "b", "c"]
    assert [star.name for star in stars] == [f"star-5-mixed-{centre}-r2" for centre in centres]


def test_random_graphs_go_by_the_seed_and_not_by_the_rest_of_the_grid():
    def edges(**keys):
        groups = GroupGrid(**keys).groups(["a"])
        return [list(g.graph.edges) for g in groups if g.name == "erdos-renyi-8-a-r2"]

    assert edges() == edges(agents=[8], topologies=["erdos-renyi"]) != edges(seed=1)


def test_the_bundled_study_needs_consent_to_run_code_and_its_small_form_does_not():
    with pytest.raises(InputError, match="--run-code"):
        read_study("groups").require_consent(run_code=False)
    small = read_study("groups", small=True)
    small.require_consent(run_code=False)
    assert [len(exam.items) for exam in small.exams()] == [3] * 4
    assert len(small.designs()) == 2 + 2 * (3 + 4)


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("run_code = true", "cannot allow code to run"),
        ("grid.agents = [1]", "grid, agents, entry 1: 1 will not do"),
        ("grid.rounds = [2, 2]", "2 is given twice"),
        ('grid.topologies = ["stra"]', 'Did you mean "star"'),
        ("grid = {agents = [8], probability = 0.001}", "no connected erdos-renyi graph"),
        ('groups = [{name = "g", models = ["a", "c"]}]', 'has the model "c"'),
        ('groups = [{name = "a", models = ["a", "b"]}]', 'the group "a" is given twice'),
        ('groups = [{name = "g", models = ["a", "b"], adjacency = [[0, 1]]}]', "2 by 2"),
        ('groups = [{name = "g", models = ["a"], adjacency = [[1]]}]', "diagonal"),
        ('groups = [{name="g", models=["a"], adjacency=[[0]], topology="star"}]', "both"),
        ('model = "c"', "in each of its entries"),
        ("seeds = [1, 1]", "seeds: 1 is given twice"),
        ("engine.reply_tokens = 9", "outside the engine"),
        ('prompt.template = "{task}"', "lacks the slot {replies}"),
        ('[small]\nmodels = [{model = "a", share = 1}]', 'no "share"'),
        ('[small]\nmodels = [{model = "a"}]\ngrid.compositions = ["mixed"]', "two models or more"),
        ('[small]\ntasks = [{kind = "mmlu", path = "x"}]', 'Did you mean "mmlu-pro"'),
        ('[small]\ntasks = [{kind = "math", path = "x", name = "rounds"}]', "cannot name a task"),
        ('[small]\ntasks = [{kind="math", path="x"}, {kind="math", path="y"}]', "given twice"),
    ],
)
def test_a_bad_study_is_explained(tmp_path, ending, words):
    (file := tmp_path / "study.toml").write_text(STUDY + ending)
    with pytest.raises(InputError, match=re.escape(words)):
        read_study(file, small="[small]" in ending)
