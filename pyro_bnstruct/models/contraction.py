"""Exact probabilities in a network of tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import opt_einsum
import torch

from ..mechanisms.cpd import CPD
from ..variables.actions import Drawn
from ..variables.base import Variable
from .worlds import Codes

_LARGEST_TABLE = 1 << 25


class NotSummable(Exception):
    """Exact summation would meet a number, or need a table that memory does not hold."""


def joint_probs(
    cpds: Sequence[CPD],
    tables: Sequence[torch.Tensor],
    node: int,
    variables: Sequence[Variable],
    do: Codes,
    given: Codes,
) -> torch.Tensor:
    """[worlds, states]: P(node, given | do), from each CPD's [worlds, ...] tables.

    The CPDs must include those of all ancestors of the node and of the evidence.
    """
    fixed = {v: int(code) for v, code in {**do, **given}.items() if isinstance(code, float | int)}
    worlds, states = len(tables[0]) if tables else 1, len(variables[node].states)
    symbol = {member: opt_einsum.get_symbol(member + 1) for cpd in cpds for member in cpd.parents}
    symbol |= {
        member: opt_einsum.get_symbol(member + 1) for member in (node, *(c.node for c in cpds))
    }
    start = np.eye(states)[fixed[node]] if node in fixed else np.ones(states)
    terms, operands = ["a" + symbol[node]], [np.broadcast_to(start, (worlds, states))]
    for cpd, table in zip(cpds, tables, strict=True):
        if cpd.node not in do:
            members = (*cpd.parents, cpd.node)
            index = tuple(fixed[m] if m in fixed else slice(None) for m in members)
            terms.append("a" + "".join(symbol[m] for m in members if m not in fixed))
            operands.append(table.cpu().numpy()[(slice(None), *index)])
    for member, action in do.items():
        if isinstance(action, Drawn) and member in symbol:
            (codes, chances), count = action.support, len(variables[member].states)
            law = np.bincount(codes.long(), chances, count)[:count]
            terms.append("a" + symbol[member])
            operands.append(np.broadcast_to(law, (worlds, count)))
    equation = ",".join(terms) + "->" + terms[0]
    path, plan = opt_einsum.contract_path(equation, *operands, optimize="greedy")
    per_world = int(plan.largest_intermediate) // worlds + 1
    if per_world > _LARGEST_TABLE:
        raise NotSummable
    size = _LARGEST_TABLE // per_world
    parts = [
        opt_einsum.contract(equation, *(o[first : first + size] for o in operands), optimize=path)
        for first in range(0, worlds, size)
    ]
    return torch.from_numpy(np.concatenate(parts))
