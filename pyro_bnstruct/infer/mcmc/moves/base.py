"""What a move is given and what it returns. Moves propose; `accept` alone decides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ....seeds import child_seed, pick, torch_generator, uniform
from ..chains import Chains
from ..scan import Scan
from ..target import Target


class Noise:
    """A run's randomness: `shared` picks what all chains do alike, on the host."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.shared = np.random.default_rng(child_seed(seed, 0))
        self._generator = torch_generator(child_seed(seed, 1), device)

    def uniform(self, *shape: int) -> torch.Tensor:
        return uniform(self._generator, *shape)

    def choose(self, log_probs: torch.Tensor) -> torch.Tensor:
        """One column for each row, [chains, 1]. A row of NaN gets the first."""
        return pick(log_probs.exp().nan_to_num(0), self.uniform(len(log_probs), 1))


@dataclass(frozen=True)
class Proposal:
    """New table `rows` for distinct `nodes`, both [chains, changes].

    `log_hastings` is log q(old | new) - log q(new | old) for each chain: -inf or NaN where there
    is nothing valid to propose. None marks a Gibbs draw, which is always accepted.
    """

    nodes: torch.Tensor
    rows: torch.Tensor
    log_hastings: torch.Tensor | None


Move = Callable[[Target, Chains, Scan, Noise], Proposal]


def accept(
    target: Target, chains: Chains, proposal: Proposal, noise: Noise
) -> tuple[Chains, torch.Tensor]:
    """The chains after a Metropolis-Hastings decision, and a mask of those that changed."""
    table, rows = target.table, proposal.rows
    old = chains.rows.gather(1, proposal.nodes)
    if proposal.log_hastings is not None:
        gain = (table.log_weights[rows] - table.log_weights[old]).sum(1)
        log_ratio = target.chain_betas * gain + proposal.log_hastings
        rows = rows.where((noise.uniform(len(chains)).log() < log_ratio)[:, None], old)
    return chains.moved(table, proposal.nodes, rows), (rows != old).any(1)


def for_all_chains(nodes: list[int], chains: Chains) -> torch.Tensor:
    """The same nodes for every chain, [chains, len(nodes)]."""
    on_device = torch.tensor(nodes).to(chains.rows.device, non_blocking=True)
    return on_device.expand(len(chains), -1)
