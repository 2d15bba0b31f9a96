"""Uncertain evidence, which Jeffrey's rule turns into a mixture of certain cases."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch

from ..variables.actions import Drawn, encode_actions
from ..variables.base import Variable, by_position

Case = tuple[float, dict[int, float]]
"""A probability, and the codes that are seen with it."""

# A distribution with up to this many values has a case for each.
_MOST_VALUES = 32
# A mean over any other is taken by Gauss-Hermite quadrature at this many of its quantiles.
_POINTS = 9
# Each case is a question of its own, so more are refused.
MAX_CASES = 1024


def cases_of(
    variables: Sequence[Variable], given: Mapping[str, Any] | None, slices: int | None = None
) -> list[Case]:
    """List the cases that `given` allows. Distributions of several variables are independent.

    With `slices`, a distribution of many values is cut into about so many cases of equal
    probability in all, which suits draws better than means.
    """
    options, values = {}, by_position(variables, given, "given")
    laws = [v for v, own in values.items() if isinstance(own, torch.distributions.Distribution)]
    for node, value in values.items():
        if node in laws:
            (drawn,) = encode_actions(variables, {variables[node].name: value}, "given").values()
            assert isinstance(drawn, Drawn)
            options[node] = _points(drawn, slices and round(slices ** (1 / len(laws))))
        else:
            options[node] = [(1.0, variables[node].code(value, "given"))]
    if (count := math.prod(map(len, options.values()))) > MAX_CASES:
        raise ValueError(
            f"The distributions in given make {count:,} cases together, and the limit is "
            f"{MAX_CASES:,}. Give some of these variables one value."
        )
    return [
        (
            math.prod(chance for chance, _ in own),
            {v: code for v, (_, code) in zip(options, own, strict=True)},
        )
        for own in product(*options.values())
    ]


def _points(drawn: Drawn, slices: int | None) -> list[tuple[float, float]]:
    """List the probabilities and the codes that stand for a distribution."""
    codes, inverse = drawn.support[0].unique(return_inverse=True)
    chances = torch.bincount(inverse, drawn.support[1])
    if len(codes) > _MOST_VALUES and not drawn.distribution.has_enumerate_support:
        deviates, weights = map(torch.from_numpy, np.polynomial.hermite_e.hermegauss(_POINTS))
        levels, chances = torch.special.ndtr(deviates), weights / weights.sum()
        if slices:
            levels = (torch.arange(slices, dtype=torch.float64) + 0.5) / slices
            chances = torch.full_like(levels, 1 / slices)
        codes = drawn.quantile(levels)
    return [pair for pair in zip(chances.tolist(), codes.tolist(), strict=True) if pair[0] > 1e-6]
