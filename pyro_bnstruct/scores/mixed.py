"""The default score, for any mix of columns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial, reduce

import torch

from ..checks import real_number
from ..data.dataset import Dataset
from ..graph.parent_sets import member_sums, pair_sums
from ..mechanisms.rows import Rows
from .coding.absorbed import CovariateRegression, absorbs
from .coding.choice import ChosenBlocks
from .coding.coding import Block, Coding, Corrections
from .coding.labels import LabelBlock
from .second_look.look import second_look
from .sets import Coefficients, SetScore
from .statistics import RIDGE, CodedRows, Statistics
from .zeros import zero_penalties

# The prior variance of a partial correlation: most are within 0.3 of zero.
_EFFECT_VARIANCE = 0.1
# Curves correct a nonlinear relation only in part, and the remaining misfit grows with the rows, as
# evidence does. So a link with curves pays a penalty per row: this many nats for each extra
# parameter, or this share of the pair's mutual information if that is less. The second bound keeps
# a weak link that nothing else explains.
_MISFIT_PER_ROW, _MISFIT_SHARE = 1e-3, 0.07


@dataclass(frozen=True)
class Mixed(SetScore):
    """The default score, which takes any mix of columns. Markov equivalent graphs tie under it.

    A node scores F(node and parents) - F(parents). F of a set is the BDeu score of its categorical
    variables, plus the log Bayes factor that its numeric variables depend on those and on each
    other. A numeric variable enters by its value, its logarithm or its rank, and by nonlinear terms
    where the data show any. A second look at the rows corrects the pairs whose dependence is only
    misfit, and the triples in which two variables act as a product.

    Args:
        ess: the equivalent sample size of the BDeu prior on the categorical variables.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.Mixed(ess=10), method="exact", seed=0)
    """

    ess: float = 5.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", real_number("ess", self.ess))

    def ties(self, data: Dataset) -> bool:
        return True

    def coding(self, data: Dataset, rows: Rows, missing: torch.Tensor | None = None) -> Coding:
        chosen = ChosenBlocks.of(data, rows, len(data.nodes if absorbs(data) else data.variables))
        coding = Coding(
            chosen.labels,
            chosen.numbers,
            data.device,
            shrinkage=1 / _EFFECT_VARIANCE,
            corrections=partial(second_look, data, rows, missing, _link_charge),
            worth=1 / data.design_effects.common if data.design_effects else 1.0,
        )
        if not absorbs(data):
            shares = {v: s for v, b in chosen.labels.items() if (s := b.uneven_shares) is not None}
            return replace(coding, shares=shares, covariates=len(data.covariates))
        # The residuals of a label are not categorical, so its indicators count as numbers.
        blocks: dict[int, Block] = dict(enumerate(coding.blocks))
        regression = CovariateRegression(data, rows, blocks, missing)
        return replace(
            coding,
            labels={v: LabelBlock.single(data.device) for v, b in blocks.items() if not b.width},
            numbers={node: block for node, block in blocks.items() if block.width},
            offsets=regression,
            worth=coding.worth * regression.worth,
        )

    def table_mass(self, coding: Coding, families: torch.Tensor) -> torch.Tensor:
        return coding.is_label[families[:, 0].int()].double() * self.ess

    def cell_prior(self, states: int, configurations: int) -> float:
        return self.ess / (states * configurations)

    def table_prior(self, rows: Rows, members: tuple[int, ...]) -> torch.Tensor | float:
        blocks = [LabelBlock.of_states(rows, member) for member in members]
        shares = [block.uneven_shares for block in blocks]
        if all(own is None for own in shares):
            return self.ess / math.prod(len(block.counts) for block in blocks)
        even = (torch.ones_like(block.counts) / len(block.counts) for block in blocks)
        axes = [flat if own is None else own for own, flat in zip(shares, even, strict=True)]
        return self.ess * reduce(lambda table, axis: table[..., None] * axis, axes)

    def table_penalties(self, rows: CodedRows) -> torch.Tensor | None:
        return rows.once(("zeros", self.ess), partial(zero_penalties, rows, self.ess))

    def prior(self, rows: CodedRows) -> Statistics:
        return Statistics(RIDGE * rows.counts.sum() * torch.eye(rows.coding.width).to(rows.counts))

    def marginal_coefficient(self, rows: CodedRows) -> float:
        """Give the coefficient of a number's own normal density, which this score leaves out.

        The score is a Bayes factor against independent normal blocks.
        """
        return -(rows.total - 1) / 2

    def coefficients(self, rows: CodedRows, sets: torch.Tensor, more: int = 0) -> Coefficients:
        """Give the coefficients of a Bayes factor for dependence within a set.

        It is that of Zellner's g-prior. With n rows, l columns, p coefficients and a mutual
        information of I per row, its log is

            g / (1 + g) * (n - l - 1) * I - p / 2 * log(1 + g), where g = n * _EFFECT_VARIANCE.
        """
        coding, count = rows.coding, round((rows.total + more) * rows.coding.worth)
        g = count * _EFFECT_VARIANCE
        fit = g / (1 + g) * (count - 1 - member_sums(coding.widths, sets)).clamp(min=0).double()
        fit *= (member_sums(coding.is_number, sets)) & ((sets < coding.padding).sum(1) > 1)
        costs = rows.once(("pair costs", more), partial(self._pair_costs, rows, count, more))
        return Coefficients(-fit / 2, fit / 2, _product_gains(rows, sets) - pair_sums(costs, sets))

    def _pair_costs(self, rows: CodedRows, count: int, more: int) -> torch.Tensor:
        """Give the penalty in nats for each pair of variables in a set, as a matrix."""
        coding, whole = rows.coding, rows.chosen_on or rows
        costs = _charge(coding.widths[:, None], coding.widths, count)
        costs *= ~coding.is_label.outer(coding.is_label)
        misfits = whole.once("misfits", partial(self._misfits, whole))
        return (costs + (rows.seen_together + more) * coding.worth * misfits).fill_diagonal_(0)

    def _misfits(self, rows: CodedRows) -> torch.Tensor:
        """Give the penalty in nats per row that each pair pays for misfit.

        It is an allowance for the pair's curves, and the misfit that the second look has found.
        """
        coding, statistics = rows.coding, rows.statistics + self.prior(rows)
        widths = coding.widths.double()
        curves = widths.where(coding.is_number, 1)
        extra = widths.outer(widths) * (1 - 1 / curves.outer(curves).clamp(min=1))
        pairs, misfits = extra.triu(1).nonzero(), torch.zeros_like(extra)
        together = statistics.log_determinants(coding, pairs)
        information = (statistics.each_alone(coding)[pairs].sum(1) - together) / 2
        misfits[pairs.unbind(1)] = _MISFIT_SHARE * information
        misfits = misfits.minimum(_MISFIT_PER_ROW * extra)
        for pair, found in _corrections(rows).misfits.items():
            misfits[pair] += found
        return misfits + misfits.T


def _charge(first: torch.Tensor | int, second: torch.Tensor | int, rows: float) -> torch.Tensor:
    """Give the nats that the coefficients between blocks of these widths cost.

    The squared correlations with a label's columns cannot sum to more than 1. So with more than ten
    columns, each has a smaller g: the number of rows in one level, as for a random effect.
    """
    first, second = torch.as_tensor(first).double(), torch.as_tensor(second).double()
    g = (rows / first.maximum(second).clamp(min=1)).clamp(max=rows * _EFFECT_VARIANCE)
    return first * second / 2 * g.log1p()


def _link_charge(first: int, second: int, rows: float) -> float:
    return float(_charge(first, second, rows))


def _corrections(rows: CodedRows) -> Corrections:
    assert rows.coding.corrections is not None
    return rows.once("corrections", rows.coding.corrections)


def _product_gains(rows: CodedRows, sets: torch.Tensor) -> torch.Tensor:
    """Give the nats that each padded set gains from the products among its members."""
    corrections, gains = _corrections(rows), rows.counts.new_zeros(len(sets))

    def counted(members: tuple[int, ...]) -> torch.Tensor:
        unseen = corrections.intervened[:, members]
        unseen = unseen if rows.missing is None else unseen | rows.missing[:, members]
        return rows.coding.worth * rows.counts[~unseen.any(1)].sum()

    for members, gain in corrections.products.items():
        holders = (sets == members[0]).any(1).nonzero()[:, 0]
        for member in members[1:]:
            holders = holders[(sets[holders] == member).any(1)]
        gains[holders] += gain * rows.once(("natural", members), partial(counted, members))
    return gains
