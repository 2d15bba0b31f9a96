"""The sum over the sets of conditions that shift a node."""

from __future__ import annotations

import torch
from torch.nn.functional import softplus

from .evidence import Part

# Up to this many uncertain conditions, all their subsets are summed. Each more doubles the cost.
_ENUMERATED = 5


def summed(part: Part, log_odds: float, free: int, known: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Sum the prior odds times the marginal likelihood over all sets of shifts.

    Group 0 of `part` never shifts. It is followed by `free` groups that may shift, and by `known`
    groups that do.

    Returns:
        The log of the sum, of shape [parent sets], and the probability that each free group is
        shifted, of shape [parent sets, free].
    """
    if part.plain is None:
        return _summed(
            part, log_odds, free, known, part.sums.new_zeros(len(part.sums), free).bool()
        )
    # Curves can mimic the gap between two conditions. So a shift that is likely for the node's
    # value alone is forced, and its curves cannot explain it away.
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

    # Approximate the sum around the best set of shifts. In two passes, test each condition against
    # the rows that are taken not to shift. Then count each as if it could change sides
    # independently.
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
