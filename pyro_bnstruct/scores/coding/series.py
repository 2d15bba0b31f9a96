"""How the default score codes a series, whose columns are judged by their innovations.

The histogram of a persistent series is a poor guide to its shape, and any function of it correlates
with other persistent series by chance. What its earlier values leave of it has neither fault.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from ...data.series.timeline import Timeline
from ...mechanisms.rows import Rows
from .scales import LogScale, RankScale, Scale

# A variable counts as persistent if its own lags explain this share of its variance.
_PERSISTENT = 0.25
# A scale replaces a plainer one if the variable's own lags gain this many nats by it, and this many
# for each row. Ranks always gain a little where the innovations have long tails.
_GAIN, _GAIN_PER_ROW = 3.0, 0.02
# Beside its own lags, an innovation is taken given this many columns that predict it best.
_PREDICTORS = 5


def scales_over_lags(
    rows: Rows, timeline: Timeline, scales: Mapping[int, Scale]
) -> dict[int, Scale]:
    """Give each variable one scale at all its lags, as two scales would bend their relation.

    A persistent variable takes the scale on which its own lags predict it best.
    """
    found = dict(scales)
    for node in (node for node in timeline.varying if node in scales):
        columns = [timeline.column(node, lag) for lag in range(timeline.lags + 1)]
        own, data = scales[node], scales[node].natural
        options = [Scale(own.variable, data), *[LogScale(own.variable, data)] * (data.low > 0)]
        options.append(RankScale(own.variable, data, torch.special.ndtri(data.ranks)))
        left = torch.stack([_unexplained(rows, columns, scale) for scale in options])
        if left.min() < 1 - _PERSISTENT:
            margins = (_GAIN / rows.total + _GAIN_PER_ROW) * torch.arange(len(options)).to(left)
            own = options[int((left.log() / 2 + margins).argmin())]
        found |= {v: replace(own, variable=rows.variables[v]) for v in columns if v in scales}
    return found


def _unexplained(rows: Rows, columns: Sequence[int], scale: Scale) -> torch.Tensor:
    """Give the share of the first column's variance that the others leave, on this scale."""
    scores = torch.stack([scale.score(rows.column(column)) for column in reversed(columns)])
    covariance = scores.cov(aweights=rows.counts, correction=0)
    covariance += 1e-9 * torch.eye(len(columns)).to(scores)
    return torch.linalg.cholesky_ex(covariance)[0][-1, -1] ** 2 / covariance[-1, -1]


def innovations(
    timeline: Timeline, owners: Sequence[int], columns: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Take out of each present column its own lags and its best predictors. Others become 0.

    `owners` names the variable of each of the [rows, columns] `columns`.
    """
    gram, found = (columns.T * (weights / weights.sum())) @ columns, torch.zeros_like(columns)
    of_variable = torch.tensor(owners, device=gram.device)
    for place, node in enumerate(owners):
        if node not in timeline.varying:
            continue
        lags = [timeline.column(node, lag) for lag in range(1, timeline.lags + 1)]
        own = [other for other, owner in enumerate(owners) if owner in lags]
        # This is forward selection by the Cholesky factor of the chosen columns.
        chosen: list[int] = []
        factor = gram[:0]
        for step in range(len(own) + _PREDICTORS):
            variances = gram.diagonal() - factor.square().sum(0)
            gains = (gram[place] - factor[:, place] @ factor).square() / variances
            gains = gains.where((variances > 1e-8) & (of_variable != node), 0)
            best = own[step] if step < len(own) else int(gains.argmax())
            if gains[best] > 0:
                row = (gram[best] - factor[:, best] @ factor) / variances[best].sqrt()
                factor, chosen = torch.cat([factor, row[None]]), [*chosen, best]
        slopes = torch.linalg.solve(gram[chosen][:, chosen], gram[chosen, place])
        found[:, place] = columns[:, place] - columns[:, chosen] @ slopes
    return found
