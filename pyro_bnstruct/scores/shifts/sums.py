"""The sum over the sets of conditions that shift a node."""

from __future__ import annotations

import torch
from torch.nn.functional import softplus

from .evidence import Part

# Up to so many conditions in doubt, all their subsets are summed.
_ENUMERATED = 5


def summed(part: Part, log_odds: float, free: int, known: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The log of the summed odds times evidence, [parent sets], and the chance that each condition
    in doubt is shifted, [parent sets, free].

    Group 0 never shifts. It is followed by the `free` groups in doubt and the `known` shifted ones.
    """
    if part.plain is None:
        return _summed(
            part, log_odds, free, known, part.sums.new_zeros(len(part.sums), free).bool()
        )
    # Curves can mimic the gap between two conditions, so they may not talk a shift away.
    _, chances = summed(part.plain, log_odds, free, known)
    return _summed(part, log_odds, free, known, chances > 0.5)[0], chances


def _summed(
    part: Part, log_odds: float, free: int, known: int, forced: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    core, uncertain = part.sums[:, :1], part.sums[:, 1 : 1 + free]
    alone = part.evidence(part.sums[:, 1 : 1 + free + known]) if free + known else core[:, :0, 0]
    apart, certain = alone[:, :free] + log_odds, alone[:, free:].sum(1)
    if free <= _ENUMERATED:
        bits = torch.arange(free, device=core.device)
        subsets = (torch.arange(1 << free, device=core.device)[:, None] >> bits & 1).double()
        logs = part.evidence(core + (1 - subsets) @ uncertain) + apart @ subsets.T
        logs.masked_fill_(forced.double() @ (1 - subsets).T > 0, -torch.inf)
        return certain + logs.logsumexp(1), logs.softmax(1) @ subsets

    # Judge each condition against the rows that are taken not to shift, twice over. Then count each
    # as if it could change sides alone.
    shifted, rest = torch.ones_like(apart, dtype=torch.bool), core
    pooled = part.evidence(rest)
    for _ in range(2):
        sides = 2 * shifted.double() - 1
        moved = part.evidence(torch.addcmul(rest, sides[..., None], uncertain))
        margins = (apart - sides * (moved - pooled)).masked_fill(forced, torch.inf)
        shifted = margins > 0
        pooled = part.evidence(rest := core + (~shifted).double()[:, None] @ uncertain)
    best = certain + pooled[:, 0] + (apart * shifted).sum(1)
    return best + softplus(-margins.abs()).sum(1), margins.sigmoid()
