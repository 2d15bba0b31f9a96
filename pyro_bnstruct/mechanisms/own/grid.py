"""The quantiles of a distribution that has only a `log_prob`, from its masses on a grid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

CELLS = 192
# A continuous grid is even in the asinh of deviations from the mean, and ends 200 of them away. It
# leaves a quantile an error of a thousandth of a deviation. One of counts ends so many away.
_REACH, _COUNT_REACH = 6.0, 15


def grid(
    law: Any,
    log_prob: Callable[[torch.Tensor], torch.Tensor],
    like: torch.Tensor,
    usual: tuple[float, float],
) -> torch.Tensor:
    """[2, rows, cells + 1]: rising edges, and the probability below each. Without moments of its
    own, a distribution is looked for around the `usual` mean and deviation.
    """
    mean, deviation = (
        _first_finite(law, names, like, fallback)
        for names, fallback in zip((("mean", "loc"), ("stddev", "scale")), usual, strict=True)
    )
    steps = torch.arange(CELLS + 1).to(like)[:, None]
    if law.support.is_discrete:
        reach = _COUNT_REACH * (deviation + 1)
        first = (
            (mean - reach)
            .floor()
            .maximum(torch.as_tensor(getattr(law.support, "lower_bound", -torch.inf)).to(like))
        )
        stride = ((mean + reach - first) / CELLS).ceil()
        edges = first - 0.5 + stride * steps
        logs = log_prob((edges[:-1] + stride / 2).round())
    else:
        bounding = torch.distributions.biject_to(law.support)
        center = bounding.inv(mean)
        width = deviation / bounding.log_abs_det_jacobian(center, mean).exp()
        along = (2 * steps / CELLS - 1) * _REACH
        edges, middles = bounding(center + width * along.sinh()), along[:-1] + _REACH / CELLS
        inner = bounding(free := center + width * middles.sinh())
        logs = log_prob(inner) + bounding.log_abs_det_jacobian(free, inner) + middles.cosh().log()
    below = logs.nan_to_num(-torch.inf, -torch.inf, -torch.inf).softmax(0).cumsum(0)
    return torch.stack([edges, torch.cat([torch.zeros_like(below[:1]), below])]).mT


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
    """Along broken lines, [..., knots], at [...] values."""
    after = (knots <= values[..., None]).sum(-1, keepdim=True).clamp(1, CELLS)
    ends = torch.cat([after - 1, after], -1)
    (x0, x1), (y0, y1) = knots.gather(-1, ends).unbind(-1), heights.gather(-1, ends).unbind(-1)
    return y0 + (y1 - y0) * ((values - x0) / (x1 - x0).clamp(min=1e-300)).clamp(0, 1)
