"""The quantiles of a distribution that has only a `log_prob`, from its masses on a grid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ..cpd import Bounds

Density = Callable[[torch.Tensor], torch.Tensor]

# A grid has this many cells. For counts, the lowest `_SINGLES` of them hold one count each.
CELLS, _SINGLES = 192, 48
# A continuous grid is uniform in the asinh of the standardised value, and ends sinh(6), or 200,
# standard deviations from the mean. Its quantiles are off by a thousandth of a deviation. A grid of
# counts ends `_COUNT_REACH` deviations away.
_REACH, _COUNT_REACH = 6.0, 15


def grid(
    law: Any,
    log_prob: Density,
    like: torch.Tensor,
    usual: tuple[float, float],
) -> torch.Tensor:
    """Tabulate the CDF as [2, rows, cells + 1]: ascending edges, and the probability below each.

    If the distribution has no finite moments, location or scale, the grid is placed by the `usual`
    mean and standard deviation.
    """
    mean, deviation = (
        _first_finite(law, names, like, fallback)
        for names, fallback in zip((("mean", "loc"), ("stddev", "scale")), usual, strict=True)
    )
    edges, masses = (_of_counts if law.support.is_discrete else _of_amounts)(
        law, log_prob, mean, deviation
    )
    return torch.stack([edges, torch.cat([torch.zeros_like(masses[:1]), masses.cumsum(0)])]).mT


def _of_counts(law: Any, log_prob: Density, mean: torch.Tensor, deviation: torch.Tensor) -> Bounds:
    """Compute the edges and the masses of a grid of counts.

    The lowest counts, where zeros may pile up, have a cell each. One wide cell spans the gap from
    those to the bulk of the distribution.
    """
    reach, steps = _COUNT_REACH * (deviation + 1), torch.arange(CELLS).to(mean)[:, None]
    bound = torch.as_tensor(getattr(law.support, "lower_bound", -torch.inf)).to(mean)
    first = bound.where(bound.isfinite(), (mean - reach).floor()).expand_as(mean)
    start = (mean - reach).floor().maximum(first + _SINGLES)
    stride = ((mean + reach - start) / (CELLS - _SINGLES - 1)).ceil().clamp(min=1)
    edges = torch.cat([first + steps[: _SINGLES + 1], start + stride * steps[: CELLS - _SINGLES]])
    widths = edges.diff(dim=0)
    logs = _tidied(log_prob(edges[:-1] + (widths / 2).floor()) + widths.log())
    singles = logs[:_SINGLES].exp()
    rest = logs[_SINGLES:].softmax(0).nan_to_num(0) * (1 - singles.sum(0)).clamp(min=0)
    return edges - 0.5, torch.cat([singles, rest])


def _of_amounts(law: Any, log_prob: Density, mean: torch.Tensor, deviation: torch.Tensor) -> Bounds:
    bounding = torch.distributions.biject_to(law.support)
    center = bounding.inv(mean)
    width = deviation / bounding.log_abs_det_jacobian(center, mean).exp()
    along = (2 * torch.arange(CELLS + 1).to(mean)[:, None] / CELLS - 1) * _REACH
    edges, middles = bounding(center + width * along.sinh()), along[:-1] + _REACH / CELLS
    inner = bounding(free := center + width * middles.sinh())
    logs = log_prob(inner) + bounding.log_abs_det_jacobian(free, inner) + middles.cosh().log()
    return edges, _tidied(logs).softmax(0)


def _tidied(logs: torch.Tensor) -> torch.Tensor:
    return logs.nan_to_num(-torch.inf, -torch.inf, -torch.inf)


def _first_finite(
    law: Any, names: tuple[str, ...], like: torch.Tensor, fallback: float
) -> torch.Tensor:
    found = torch.full_like(like, fallback)
    for name in reversed(names):
        try:
            value = getattr(law, name).to(like)
        except (AttributeError, NotImplementedError):
            continue
        found = value.where(value.isfinite(), found)
    return found


def looked_up(knots: torch.Tensor, heights: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Interpolate linearly at [...] `values`, given [..., knots] `knots` and `heights`."""
    after = (knots <= values[..., None]).sum(-1, keepdim=True).clamp(1, CELLS)
    ends = torch.cat([after - 1, after], -1)
    (x0, x1), (y0, y1) = knots.gather(-1, ends).unbind(-1), heights.gather(-1, ends).unbind(-1)
    return y0 + (y1 - y0) * ((values - x0) / (x1 - x0).clamp(min=1e-300)).clamp(0, 1)
