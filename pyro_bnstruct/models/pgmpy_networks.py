"""Conversion of discrete networks to and from pgmpy, whose writer also makes BIF text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..checks import listing
from ..graph.dag import DAG
from ..mechanisms.cpd import CPD
from ..mechanisms.table import fixed_table
from ..variables.base import Variable, plain
from ..variables.labels import Labels

_BIF_WORD = re.compile(r"[\w.+<>=-]+")
_BIF_KEYWORDS = ("variable", "probability", "property", "table", "default", "network")


def read_network(network: Any) -> tuple[list[Variable], list[CPD]]:
    """Read the variables of a `DiscreteBayesianNetwork`, and its tables as fixed CPDs."""
    from pgmpy.models import DiscreteBayesianNetwork

    if not isinstance(network, DiscreteBayesianNetwork) or len(network) == 0:
        raise ValueError("Expected a pgmpy DiscreteBayesianNetwork with at least one variable.")
    network.check_model()
    names = DAG.from_pgmpy(network).nodes
    tables = [network.get_cpds(name) for name in names]
    variables: list[Variable] = [
        Labels(
            name, "categorical", states=tuple(map(plain, table.state_names[name])), declared=True
        )
        for name, table in zip(names, tables, strict=True)
    ]
    cpds: list[CPD] = []
    for node, table in enumerate(tables):
        parents = tuple(sorted(names.index(name) for name in table.variables[1:]))
        axes = [table.variables.index(names[member]) for member in (*parents, node)]
        probs = torch.tensor(np.transpose(np.asarray(table.values, float), axes).copy())
        cpds.append(fixed_table(variables, node, parents, probs))
    return variables, cpds


def write_network(variables: Sequence[Variable], cpds: Sequence[CPD], dag: DAG) -> Any:
    """Build a `DiscreteBayesianNetwork` from the mean tables of the CPDs."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    if numbers := [variable.name for variable in variables if not variable.labelled]:
        raise ValueError(
            f"pgmpy's networks hold tables, which the numbers {listing(numbers, 10)} do not fit. "
            "Use `.dag`."
        )
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(dag.nodes)
    network.add_edges_from(dag.edges)
    for cpd in cpds:
        child, parents = variables[cpd.node], [variables[parent] for parent in cpd.parents]
        table = TabularCPD(
            child.name,
            len(child.states),
            cpd.mean_table().reshape(-1, len(child.states)).T.cpu().numpy().copy(),
            evidence=[parent.name for parent in parents],
            evidence_card=[len(parent.states) for parent in parents],
            state_names={member.name: list(member.states) for member in (child, *parents)},
        )
        network.add_cpds(table)
    return network


def to_bif(network: Any) -> str:
    """Write a pgmpy network as BIF text, and refuse labels that would not be read back.

    BIF has no quoting, so pgmpy would write such labels and then read them as different ones.
    """
    from pgmpy.readwrite import BIFWriter

    for name, states in network.states.items():
        texts = list(map(str, states))
        for label in (name, *texts):
            if not _BIF_WORD.fullmatch(label) or label in _BIF_KEYWORDS or texts.count(label) > 1:
                where = "" if label is name else f", a state of {name!r}"
                raise ValueError(
                    f"BIF cannot hold the label {label!r}{where}. Rename it with letters, digits "
                    "and underscores, or keep the posterior with `save`."
                )
    return str(BIFWriter(network))
