"""Example networks with known graphs and tables. CREDITS.md names their sources."""

from __future__ import annotations

import json
from importlib.resources import files

import torch

from ..mechanisms.table import fixed_table
from ..models.compiled import CompiledModel
from ..variables.base import Variable
from ..variables.labels import Labels


def sachs() -> CompiledModel:
    """Load the protein signalling network of Sachs et al. (2005).

    It has 17 edges among 11 variables, whose states are LOW, AVG and HIGH.

    Example:
        >>> bns.datasets.sachs().simulate(100, seed=0).shape
        (100, 11)
    """
    return _network("sachs")


def asia() -> CompiledModel:
    """Load the chest clinic network of Lauritzen and Spiegelhalter (1988).

    It has 8 edges among 8 variables, whose states are yes and no.

    Example:
        >>> network = bns.datasets.asia()
        >>> len(network.dag.edges), network.simulate(100, seed=0).shape
        (8, (100, 8))
    """
    return _network("asia")


def _network(name: str) -> CompiledModel:
    """Read a network whose tables have one row for each configuration of the parents.

    The files are JSON, because pgmpy takes seconds to import and to read even a small BIF file.
    """
    nodes = json.loads((files(__name__) / f"{name}.json").read_text(encoding="utf-8"))
    names = list(nodes)
    variables: list[Variable] = [
        Labels(name, "categorical", states=tuple(node["states"]), declared=True)
        for name, node in nodes.items()
    ]
    cpds = []
    for position, node in enumerate(nodes.values()):
        parents = tuple(map(names.index, node["parents"]))
        shape = [len(variables[member].states) for member in (*parents, position)]
        probs = torch.tensor(node["rows"], dtype=torch.float64, device="cpu").view(shape)
        cpds.append(fixed_table(variables, position, parents, probs))
    return CompiledModel(variables, cpds)
