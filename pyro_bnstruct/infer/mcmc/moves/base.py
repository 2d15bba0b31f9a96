"""What a move is given and what it returns. Moves propose; `accept` alone decides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..chains import Chains
from ..generator import Generator
from ..heated import Heated
from ..tuning import Tuning


@dataclass(frozen=True)
class Proposal:
    """New parent sets that a move proposes for each chain.

    `rows` has the new table rows of distinct `nodes`, and both are [chains, changes]. If `nodes` is
    None, `rows` covers all nodes.

    `log_hastings` is log q(old | new) - log q(new | old) for each chain, and -inf or NaN where
    there is nothing valid to propose. None marks Gibbs draws, which are always accepted. If a move
    made several of those in a row, `changed` is the share of them that changed each chain.
    """

    nodes: torch.Tensor | None
    rows: torch.Tensor
    log_hastings: torch.Tensor | None
    changed: torch.Tensor | None = None


Move = Callable[[Generator, Chains, Heated, Tuning], Proposal]


def accept(
    generator: Generator, chains: Chains, heated: Heated, proposal: Proposal
) -> tuple[Chains, torch.Tensor]:
    """Accept or reject a proposal in each chain, by the Metropolis-Hastings rule.

    Returns:
        The new chains, and the share of tries that changed each.
    """
    nodes, rows, changed = proposal.nodes, proposal.rows, proposal.changed
    old = chains.rows if nodes is None else chains.rows.gather(1, nodes)
    if proposal.log_hastings is not None:
        log_ratio = (heated.log_weights(rows) - heated.log_weights(old)).sum(1)
        taken = generator.uniform(len(chains)).log() < log_ratio + proposal.log_hastings
        rows = rows.where(taken[:, None], old)
    moved = Chains(chains.table, rows) if nodes is None else chains.moved(nodes, rows)
    return moved, (rows != old).any(1).double() if changed is None else changed


def on_device(array: np.ndarray | list[int], chains: Chains) -> torch.Tensor:
    return torch.from_numpy(np.asarray(array)).to(chains.rows.device, non_blocking=True)


def for_all_chains(nodes: np.ndarray | list[int], chains: Chains) -> torch.Tensor:
    """Repeat the same nodes for every chain, as [chains, len(nodes)]."""
    return on_device(nodes, chains).expand(len(chains), -1)
