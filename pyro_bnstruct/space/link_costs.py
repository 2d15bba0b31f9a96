"""What a link pays for the dependence between rows, beyond the factor that all links share.

Dividing each link's evidence by a factor of its own would make indirect dependence look direct,
since the evidence along a path would no longer cancel that of its ends. So a link with a larger
design effect pays a fixed cost. It is then sure at just the correlation at which it would be sure
among its effective rows.
"""

from __future__ import annotations

import math

import torch

from ..data.dataset import Dataset
from ..scores.base import Score

# The prior variance of a partial correlation, as in the default score.
_EFFECT_VARIANCE = 0.1
# A sure link has the odds 9 to 1.
_SURE_NATS = math.log(9)


def link_costs(data: Dataset, score: Score) -> torch.Tensor:
    """Give the nats that each edge costs, as a symmetric [nodes, nodes] matrix."""
    effects = data.design_effects
    assert effects is not None
    nodes = len(data.nodes)
    widths = score.coding(data, data.all_rows).widths[:nodes].double().cpu()
    coefficients = widths.outer(widths)

    def weight_and_hurdle(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Give a link's nats for each nat of information in a row, and the nats that it needs."""
        g = rows * _EFFECT_VARIANCE
        # The structure prior gives a first parent the odds 1 to the number of nodes.
        hurdle = coefficients / 2 * g.log1p() + math.log(nodes) + _SURE_NATS
        return g / (1 + g) * (rows - 3).clamp(min=1), hurdle

    pairs = torch.from_numpy(effects.pairs).clamp(min=effects.common)
    weight, hurdle = weight_and_hurdle(data.total / torch.full_like(pairs, effects.common))
    own_weight, own_hurdle = weight_and_hurdle(data.total / pairs)
    return (weight / own_weight * own_hurdle - hurdle).clamp(min=0)
