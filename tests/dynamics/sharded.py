"""Batches whose answers must not depend on the devices. As a script, it prints them."""

import json
import sys

import jax
import networkx as nx
import numpy as np

import meanfield as mf
from meanfield.dynamics.batches import Batched


def answers():
    graph = nx.circulant_graph(30, [1, 2])
    population = mf.Population.from_graph(graph)
    one = mf.Logit(["T", "H"], {"share": 1.0, "to=T*u": 1.0})
    batch = one.replace({"share": np.linspace(4, 5, 5)})
    controls = np.linspace(0, 1, 70)
    return {
        "solve": mf.solve(one, population, "H", [1, 2], u=controls).shares.tolist(),
        "simulate": mf.simulate(one, graph, "H", [1, 2], replicas=150).shares.tolist(),
        "sweep": np.array(mf.sweep(batch, population, u=[-3, 3]).tipping_points).tolist(),
        "contraction": mf.contraction(one, population, u=controls).slope.tolist(),
    }


def which_device(shared, member):
    return jax.lax.axis_index("batch")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        jax.distributed.initialize(
            sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1]
        )
    devices = Batched(which_device, (), size=1, shard=True)(np.arange(7)).tolist()
    print(json.dumps(answers() | {"devices": devices}))
