"""The two steps that change a chain's cells."""

from __future__ import annotations

import numpy as np
import torch

from ..chains import Chains
from ..generator import Generator
from ..moves.base import Proposal
from ..thresholds import BRIDGE_SWEEPS
from .completions import Completions
from .heated import Completed


def cells_redrawn(
    generator: Generator, chains: Chains, heated: Completed, settling: bool
) -> tuple[Completions, torch.Tensor]:
    """One sweep under the present graphs. Also gives the share of draws that were accepted."""
    rows, once = chains.rows.numpy(), np.ones(len(chains), np.int64)
    completions, _, accepted = heated.model.redrawn(
        heated.completions, rows, rows, once, generator.shared, settling
    )
    return completions, torch.from_numpy(accepted)


def bridged(
    generator: Generator, chains: Chains, heated: Completed, proposal: Proposal
) -> tuple[Chains, Completions, torch.Tensor]:
    """Accept or refuse proposed graphs together with cells that are drawn on the way to them."""
    assert proposal.nodes is None and proposal.log_hastings is not None
    possible, table = proposal.log_hastings > -torch.inf, chains.table
    old, new = chains.rows, proposal.rows.where(possible[:, None], chains.rows)
    completions, work, _ = heated.model.redrawn(
        heated.completions,
        old.numpy(),
        new.numpy(),
        BRIDGE_SWEEPS * possible.numpy(),
        generator.shared,
    )
    log_ratio = torch.from_numpy(work) + (table.log_priors(new) - table.log_priors(old)).sum(1)
    taken = generator.uniform(len(chains)).log() < log_ratio + proposal.log_hastings
    moved = Chains(table, new.where(taken[:, None], old))
    return moved, completions.where(taken.numpy(), heated.completions), taken.double()
