"""What a node's mechanism expects of rows that it was not fitted on."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch

from ...data.dataset import Dataset
from ...effort import allowed, approximated
from ...mechanisms.cpd import CPD
from ...mechanisms.deviates import deviate, log_normal_density
from ...scores.shifts.local_models import LocalModel
from ...seeds import pick, uniform
from ..fitting import Fit

# More rows than the first number reveal no further misfit that is large enough to matter. Fewer
# than the second reveal none at all.
_MOST_ROWS, FEWEST_ROWS = 5000, 20
# The cross-validation has this many folds, and each prediction averages this many parameter draws.
# The work grows with both.
_FOLDS, _DRAWS = 5, 32
# Normal scores are clamped at this many standard deviations, so that one wrong entry, such as -999,
# cannot dominate the figures.
_FENCE = 5.0


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The cross-validated predictions of one node, for each row of a [rows, nodes] `table`.

    Attributes:
        cpd: the mechanism, as chosen on all the rows.
        log_probs: the log predictive probability of each row's value.
        below, up_to: the predictive probabilities of a smaller value, and of one that is no larger.
        simulated: [draws, rows] values from the predictive distribution.
        variances: the variance of each row's residual under the model.
    """

    cpd: CPD
    table: torch.Tensor
    log_probs: torch.Tensor
    below: torch.Tensor
    up_to: torch.Tensor
    simulated: torch.Tensor
    variances: torch.Tensor

    @classmethod
    def of(
        cls,
        rows: Dataset,
        node: int,
        parents: tuple[int, ...],
        fit: Fit,
        generator: torch.Generator,
    ) -> HeldOut:
        """Choose the mechanism on all rows, and predict each fold from a fit on the others."""
        cpd, folds, parts = fit(rows, node, parents), torch.arange(len(rows)) % _FOLDS, []
        for fold in range(_FOLDS):
            others = replace(rows, counts=(folds != fold).double(), is_merged=True)
            own, columns = cpd.refitted(others.own_rows(node)), rows.values[folds == fold].T
            draws = own.draw(_DRAWS, generator)
            values, *causes = (columns[member].expand(_DRAWS, -1) for member in (node, *parents))
            log_probs = own.log_prob(draws, causes, values).logsumexp(0) - math.log(_DRAWS)
            below, up_to = (bound.mean(0) for bound in own.noise(draws, causes, values))
            simulated = own.quantile(draws, causes, uniform(generator, *values.shape))
            variances = _residuals(*own.noise(draws, causes, simulated)).square().mean(0)
            parts.append((columns, log_probs, below, up_to, simulated, variances))
        columns, *rest = (torch.cat(own, -1) for own in zip(*parts, strict=True))
        return cls(cpd, columns.T, *rest)

    @property
    def values(self) -> torch.Tensor:
        return self.table[:, self.cpd.node]

    def ranks(self, generator: torch.Generator) -> torch.Tensor:
        """Draw the randomised probability integral transform, uniform if the model is right."""
        return self.below.lerp(self.up_to, uniform(generator, len(self.below)))

    @property
    def residuals(self) -> torch.Tensor:
        return _residuals(self.below, self.up_to)


def _residuals(below: torch.Tensor, up_to: torch.Tensor) -> torch.Tensor:
    """Compute the expected normal score of a rank that is uniform between these bounds.

    Its mean is 0 if the model is right.
    """
    low, high, width = deviate(below), deviate(up_to), up_to - below
    means = (log_normal_density(low).exp() - log_normal_density(high).exp()) / width
    return means.where(width > 1e-9, low).clamp(-_FENCE, _FENCE)


def normal_scores(ranks: torch.Tensor) -> torch.Tensor:
    return deviate(ranks).clamp(-_FENCE, _FENCE)


def rows_to_check(data: Dataset, local_model: LocalModel, generator: torch.Generator) -> Dataset:
    """Select the rows to check a local model on, in random order and with one row for each repeat.

    They are the local model's rows that show the node and all its parents, and in which the node
    was not set. If they are too many, a systematic sample is taken.
    """
    rows = local_model.rows(data)
    shown = ~rows.missing[:, [local_model.node, *local_model.parents]].any(1)
    counts = rows.counts * (shown & ~rows.intervened[:, local_model.node])
    total, most = round(float(counts.sum())), max(FEWEST_ROWS, round(allowed(_MOST_ROWS)))
    if (count := min(most, total)) < total:
        approximated(f"Each variable was judged on a sample of at most {most:,} rows")
    steps = (torch.arange(count) + 0.5).double() / max(1, count)
    order = torch.randperm(count, generator=generator)
    rows = rows.take(pick(counts, steps)[order])
    return replace(rows, counts=torch.ones_like(rows.counts), is_merged=True)
