import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import meanfield as mf
from benchmarks import brute_force
from tests import reference


def test_classes_match_brute_force():
    graph = reference.directed()
    rows = mf.Population.from_graph(graph, by=["context"]).to_frame()
    expected = brute_force.classes(graph, ["context"])
    assert list(zip(rows["degree"], rows["context"], strict=True)) == [
        (c["degree"], c["traits"]["context"]) for c in expected
    ]
    np.testing.assert_allclose(rows["agent_share"], [c["nodes"] for c in expected])
    np.testing.assert_allclose(rows["edge_share"], [c["edges"] for c in expected])


def test_every_form_of_a_network_gives_one_population():
    graph = reference.directed()
    traits = pd.DataFrame([graph.nodes[node] for node in graph])
    joint = pd.DataFrame(
        {"in_degree": dict(graph.in_degree), "out_degree": dict(graph.out_degree), "share": 1 / 40}
    )
    expected = mf.Population.from_graph(graph, "context").to_frame()
    for population in (
        mf.Population.from_graph(nx.to_scipy_sparse_array(graph), "context", nodes=traits),
        mf.Population.from_table(joint.join(traits)),
    ):
        pd.testing.assert_frame_equal(population.to_frame(), expected)
    graph.remove_nodes_from(list(nx.isolates(graph)))
    by_edges = mf.Population.from_graph(nx.to_pandas_edgelist(graph)).to_frame()
    pd.testing.assert_frame_equal(by_edges, mf.Population.from_graph(graph).to_frame())


@pytest.mark.parametrize("joint", [{(0, 2): 0.5, (2, 0): 0.25, (2, 1): 0.25}, "array"])
def test_a_joint_table_weights_classes_by_the_edges_they_send(joint):
    joint = [[0, 0, 0.5], [0, 0, 0], [0.25, 0.25, 0]] if joint == "array" else joint
    population = mf.Population.from_table(joint)
    assert population.degrees == (0, 2)
    np.testing.assert_allclose(population.agent_share, [0.5, 0.5])
    np.testing.assert_allclose(population.edge_share, [0.8, 0.2])


def test_named_laws():
    poisson = mf.Population.from_law("poisson", mean=4, undirected=True)
    degrees = np.array(poisson.degrees)
    np.testing.assert_allclose(poisson.agent_share, stats.poisson.pmf(degrees, 4))
    np.testing.assert_allclose(poisson.edge_share, stats.poisson.pmf(degrees - 1, 4))
    power = mf.Population.from_law("power_law", exponent=2.7, max_degree=50)
    np.testing.assert_allclose(power.edge_share, stats.zipfian.pmf(power.degrees, 2.7, 50))


def test_a_law_with_traits_and_stubborn_agents():
    mix = {"context": {"a": 0.75, "b": 0.25}}
    rows = mf.Population.from_law("regular", degree=3, traits=mix, stubborn={"H": 0.2}).to_frame()
    shares = rows.fillna("").set_index(["context", "stubborn"])["agent_share"].to_dict()
    expected = {("a", ""): 0.6, ("a", "H"): 0.15, ("b", ""): 0.2, ("b", "H"): 0.05}
    assert shares == pytest.approx(expected)


def test_self_loops_and_repeats_are_dropped_with_a_notice():
    with pytest.warns(mf.Notice) as notices:
        population = mf.Population.from_graph(sparse.coo_array(([1] * 3, ([0, 0, 1], [1, 1, 1]))))
    assert population.degrees == (0, 1)
    assert [str(notice.message) for notice in notices] == [
        "the graph: dropped 1 self-loop.",
        "the graph: 1 repeated edge counted once.",
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: p.from_graph(reference.directed(), ["contxt"]), 'Did you mean "context"'),
        (lambda p: p.from_graph(nx.DiGraph()), "no nodes"),
        (lambda p: p.from_graph(reference.directed(), stubborn={99: "T"}), "not a node"),
        (lambda p: p.from_table({}), "sum to 0"),
        (lambda p: p.from_law("regular", degree=2, traits={"share": {1: 1}}), "name other than"),
        (lambda p: p.from_table({(1, 1): 0.7}), "sum to 0.7"),
        (lambda p: p.from_table({(1.5, 1): 1}), "whole number"),
        (lambda p: p.from_table(pd.DataFrame({"in_degree": [1]})), 'no column "out_degree"'),
        (lambda p: p.from_law("poison", mean=1), 'Did you mean "poisson"'),
        (lambda p: p.from_law("power_law", exponent=2), '"max_degree"'),
        (lambda p: p.from_law("regular", degree=2, stubborn={"T": 1.5}), "from 0 to 1"),
    ],
)
def test_faults_are_named(build, message):
    with pytest.raises(mf.InputError, match=message):
        build(mf.Population)
