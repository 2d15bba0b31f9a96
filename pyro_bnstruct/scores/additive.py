"""Scores in which each node is a generalised linear model of its parents."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from .. import progress
from ..checks import real_number
from ..data.dataset import Dataset
from ..mechanisms.cpd import CPD
from ..mechanisms.linear import ABN_SCALE, fit_linear, linear_mechanism, linear_term
from ..mechanisms.regression import Regression
from ..tensors import groups, spans
from .base import Score
from .change import CPDChange, LazyCPDs, ScoreChanges

# Every parent set needs a fit of its own, so larger regressions would take too long. A label has
# one output for each state but the first, so it may have 100 states.
MAX_COEFFICIENTS, MAX_OUTPUTS = 1000, 99

Fits = Callable[[Regression, torch.Tensor, list[torch.Tensor]], Iterator[torch.Tensor]]
"""A function that scores batches of regressions, from a mechanism, a design matrix and the columns
that each regression uses. `Regression.linear_evidence` describes the last two."""


def linear_scores(
    score: Score, data: Dataset, children: torch.Tensor, parents: torch.Tensor, fits: Fits
) -> torch.Tensor:
    """Score each parent set by a regression on the rows in which its child was not set."""
    scores, widths = data.values.new_zeros(len(children)), design_widths(data)
    # The intercept counts as a first member of every set, with one column.
    sizes = torch.cat([widths.new_ones(1), widths])
    for child, positions in groups(children):
        rows = data.own_rows(child)
        mechanism = linear_mechanism(rows, child, score.table_prior)
        certain = not mechanism.variable.labelled and mechanism.marginal.constant
        if certain or rows.total == 0 or mechanism.outputs == 0:
            continue
        members = torch.nn.functional.pad(parents[positions].long() + 1, (1, 0))
        by_width = [places for _, places in groups(sizes[members].sum(1))]
        batches = [spans(sizes.cumsum(0) - sizes, sizes, members[places]) for places in by_width]
        _check_size(mechanism, batches[-1].shape[1])
        matrix = mechanism.design([linear_term(rows, node) for node in range(len(data.nodes))])
        for places, own in zip(by_width, fits(mechanism, matrix, batches), strict=True):
            scores[positions[places]] = own
            progress.advance(len(places))
    return scores


def design_widths(data: Dataset) -> torch.Tensor:
    """Count the design columns that each variable adds as a parent, and 0 for the padding."""
    widths = [len(v.states) - 1 if v.labelled else 1 for v in data.variables]
    return torch.tensor([*widths, 0], device=data.device)


def linear_work(score: Score, data: Dataset) -> float:
    """Count the mean work of fitting one parent set."""
    nodes = range(len(data.nodes))
    kinds = [linear_mechanism(data.own_rows(node), node, score.table_prior) for node in nodes]
    return sum(kind.linear_work() for kind in kinds) / len(kinds)


def _check_size(mechanism: Regression, columns: int) -> None:
    size = mechanism.outputs * columns
    if size > MAX_COEFFICIENTS or mechanism.outputs > MAX_OUTPUTS:
        raise ValueError(
            f"A model of {mechanism.variable.name!r} has {size:,} coefficients, too many to fit "
            "for every parent set. Use the default score, merge states of it or of its parents, "
            "or lower max_parents."
        )


@dataclass(frozen=True)
class MLik(Score):
    """The Laplace approximation of the marginal likelihood of generalised linear models.

    The default priors are those of the R package abn. Coefficients are normal with mean 0, a
    Gaussian precision is Gamma(shape 1, rate 5e-5), and Gaussian columns are standardised.

    Args:
        scale: the prior standard deviation of each coefficient.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.MLik(scale=2.5), method="exact", seed=0)
    """

    scale: float = ABN_SCALE

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", real_number("scale", self.scale))

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        def fits(
            mechanism: Regression, matrix: torch.Tensor, batches: list[torch.Tensor]
        ) -> Iterator[torch.Tensor]:
            return mechanism.linear_evidence(matrix, batches, self.scale)

        return linear_scores(self, data, children, parents, fits)

    def changes(self, data: Dataset, cpds: LazyCPDs) -> ScoreChanges:
        def linear(node: int, parents: tuple[int, ...]) -> CPD:
            mechanism = linear_mechanism(data.own_rows(node), node, self.table_prior)
            return fit_linear(mechanism, parents, self.scale)

        return CPDChange([linear(*family) for family in cpds.families])

    def work(self, data: Dataset) -> float:
        return linear_work(self, data)
