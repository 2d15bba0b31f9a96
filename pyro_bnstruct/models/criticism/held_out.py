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

# More rows than these show no misfit that is large enough to matter, and fewer show none at all.
_MOST_ROWS, FEWEST_ROWS = 5000, 20
_FOLDS, _DRAWS = 5, 32
# One slip, such as -999, counts for no more deviations than this.
_FENCE = 5.0


@dataclass(frozen=True, eq=False)
class HeldOut:
    """For each of the [rows, nodes] `table`: the log probability of the node's value, the
    predictive probabilities of `below` it and `up_to` it, and [draws, rows] `simulated` values.
    `variances` are those of its `residuals` under the model.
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
        """The mechanism is chosen on all these rows, and its parameters on the other folds."""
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
        """Uniform if the model is right: a tie is broken at random."""
        return self.below.lerp(self.up_to, uniform(generator, len(self.below)))

    @property
    def residuals(self) -> torch.Tensor:
        return _residuals(self.below, self.up_to)


def _residuals(below: torch.Tensor, up_to: torch.Tensor) -> torch.Tensor:
    """The expected normal score of a rank between these. Its mean is 0 if the model is right."""
    low, high, width = deviate(below), deviate(up_to), up_to - below
    means = (log_normal_density(low).exp() - log_normal_density(high).exp()) / width
    return means.where(width > 1e-9, low).clamp(-_FENCE, _FENCE)


def normal_scores(ranks: torch.Tensor) -> torch.Tensor:
    return deviate(ranks).clamp(-_FENCE, _FENCE)


def rows_to_check(data: Dataset, local_model: LocalModel, generator: torch.Generator) -> Dataset:
    """The local model's rows that show its whole parent set, one for each repeat, in a random
    order.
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
