"""Each variable as a block of standardised columns, and the dependence within sets of them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from itertools import combinations

import torch

from ... import progress
from ...checks import listing
from ...data.dataset import Dataset
from ...graph.parent_sets import set_keys
from ...mechanisms.offers import MANY_STATES
from ...mechanisms.rows import Rows
from ...tensors import cholesky, distinct, groups, half_logdet, spans
from ..coding import Coding
from .curves import CurveScreen, NumberBlock, straight_block
from .labels import LabelBlock
from .scales import LinearScale, conditions_of, linear_scales, scale_of

MAX_COLUMNS = 10_000
# The prior variance of a partial correlation: most are within 0.3 of zero.
_EFFECT_VARIANCE = 0.1
# Below this, chance alone would now and then pay for a label with few rows in each level.
_LEAST_G = 10.0
# Curves mend a misfit only in part, and what is left grows with the rows as evidence does. A link
# with curves must beat this many nats per row and extra parameter, or else this share of what the
# pair has in common, so that a weak link with nothing to explain it away is never lost.
_MISFIT_PER_ROW, _MISFIT_SHARE = 1e-3, 0.07
# It keeps an exact copy's evidence finite, and lies far below any recorded noise.
RIDGE = 1e-10
# Fewer rows show neither a skew nor a curve.
_FEWEST_BASE_ROWS = 20
_CHUNK, _SETS = 1 << 21, 1 << 16


class Blocks:
    """`labels` and `numbers` hold the blocks by node. Their columns lie in that order.

    Direction is judged between nodes that count different rows, so a scale or a curve that came
    and went with a few rows would pass for evidence. The choices of a `base`, made on the
    observational rows, therefore stand unless the further rows overturn them clearly. So do
    those of a resample's source, whose repeated rows would pass for evidence too.
    """

    def __init__(self, data: Dataset, rows: Rows) -> None:
        self.rows, self.nodes = rows, len(rows.variables)
        found = {node: LabelBlock.of(rows, node) for node in range(self.nodes)}
        self.labels = {node: block for node, block in found.items() if block is not None}
        self.curved = self._number_blocks([node for node in found if node not in self.labels], data)
        self._lay_out(self.labels, self.curved)

    def _lay_out(
        self, labels: dict[int, LabelBlock], numbers: Mapping[int, LabelBlock | NumberBlock]
    ) -> None:
        self.labels, self.numbers = labels, numbers
        self._blocks: dict[int, LabelBlock | NumberBlock] = {**labels, **numbers}
        as_tensor = partial(torch.tensor, device=self.rows.weights.device)
        self.is_label = as_tensor([node in labels for node in range(self.nodes + 1)])
        # From here on, a variable goes by its place in the layout, and the padding comes last.
        self._places = as_tensor([*self._blocks, self.nodes]).argsort()
        self._widths = as_tensor([*(block.width for block in self._blocks.values()), 0])
        self._starts = self._widths.cumsum(0) - self._widths
        self._label_columns = sum(block.width for block in labels.values())

    @classmethod
    def of(cls, data: Dataset, rows: Rows) -> Blocks:
        """The blocks of some of the data's rows."""
        return rows.once("blocks", lambda: cls(data, rows))

    @staticmethod
    def _base_of(data: Dataset, rows: Rows) -> Blocks | None:
        plain = (data.source or data).observational_rows
        based = plain is not rows and plain.total >= _FEWEST_BASE_ROWS
        return Blocks.of(data.source or data, plain) if based else None

    def coding(self, covariates: tuple[int, ...] = ()) -> Coding:
        shares = {v: own for v, b in self.labels.items() if (own := b.uneven_shares) is not None}
        return Coding(self.labels, self.numbers, shares, covariates, shrinkage=1 / _EFFECT_VARIANCE)

    @property
    def worth(self) -> float:
        """The share of the rows that is left to tell about dependence."""
        return 1.0

    @property
    def width(self) -> int:
        return int(self._widths.sum())

    def _number_blocks(self, nodes: list[int], data: Dataset) -> dict[int, NumberBlock]:
        if not nodes:
            return {}
        rows, shares = self.rows, self.rows.counts / self.rows.counts.sum()
        widths = {rows.variables[node].name: block.width for node, block in self.labels.items()}
        if (count := sum(widths.values())) > MAX_COLUMNS:
            raise ValueError(
                f"Beside numbers, labels may have {MAX_COLUMNS:,} states in all, not {count:,}. "
                f"Merge states of {listing(sorted(widths, key=lambda n: -widths[n]), 5)}."
            )
        parts = [block.columns(rows.column(node)) for node, block in self.labels.items()]
        indicators = torch.cat([shares.new_empty(len(shares), 0), *parts], 1)
        conditions, base, scales = conditions_of(rows), self._base_of(data, rows), {}
        known, caution = (base.curved, 1 + base.rows.total / rows.total) if base else ({}, 1)
        for node in nodes:
            least = known[node].scale.remove if node in known else 0
            scales[node] = scale_of(rows, node, conditions, indicators, least, caution)
        if base:
            scales |= {v: b.scale for v, b in known.items() if isinstance(b.scale, LinearScale)}
        elif data.may_differ:
            scales |= linear_scales(rows, scales, conditions, indicators)
        straight = {v: straight_block(scales[v], rows.column(v), shares) for v in nodes}
        parts = [block.columns(rows.column(node)) for node, block in straight.items()]
        # An outlying one of many levels follows every curve of a number, without any being there.
        few = [b.width < MANY_STATES - 1 for b in self.labels.values() for _ in range(b.width)]
        screen = CurveScreen(
            torch.cat([*parts, indicators], 1),
            torch.tensor([True] * len(parts) + few, device=shares.device),
            rows.counts,
            max(caution, _repeats(data, rows)),
            None if rows.strata is None else rows.strata[rows.kept],
        )
        return {
            node: screen.curved(block, rows.column(node), own, known.get(node, block).waves)
            for own, (node, block) in enumerate(straight.items())
        }

    def _codes(self, rows: torch.Tensor) -> torch.Tensor:
        return self.rows.values[rows].T

    def _columns(self, codes: torch.Tensor) -> torch.Tensor:
        """[..., rows, columns] from [nodes, ..., rows]."""
        return torch.cat([block.columns(codes[node]) for node, block in self._blocks.items()], -1)

    @cached_property
    def covariance(self) -> torch.Tensor:
        rows, total = self.rows, self.rows.weights.new_zeros(self.width, self.width)
        for part in rows.kept.split(max(1, _CHUNK // self.width)):
            columns = self._columns(self._codes(part))
            total.addmm_(columns.T * (rows.weights[part] / rows.total), columns)
        return total + RIDGE * torch.eye(self.width).to(total)

    def covariance_with(self, more: torch.Tensor) -> torch.Tensor:
        """[worlds, columns, columns]: of these rows and [nodes, worlds, rows] further codes."""
        columns, count = self._columns(more), self.rows.total + more.shape[2]
        mean = columns.sum(1, keepdim=True) / count
        products = (self.rows.total * self.covariance + columns.mT @ columns) / count
        return products - mean.mT @ mean + RIDGE * torch.eye(self.width).to(mean)

    def gains(
        self, children: torch.Tensor, parents: torch.Tensor, covariance: torch.Tensor, count: int
    ) -> torch.Tensor:
        """[..., parent sets]: what the numbers add to each parent set's score, as dependence with
        the child less dependence without it. `covariance` is that of `count` rows.
        """
        without = torch.nn.functional.pad(parents, (1, 0), value=self.nodes)
        sets = torch.cat([torch.cat([children[:, None].to(parents), parents], 1), without])
        holders, inverse = distinct(set_keys(sets, self.nodes))
        parts = (self._places[sets[part].int()].sort(1).values for part in holders.split(_SETS))
        alone = self._alone(covariance)
        found = torch.cat([self._dependence(part, covariance, alone, count) for part in parts], -1)
        with_child, alone = found[..., inverse].chunk(2, -1)
        return with_child - alone

    def _dependence(
        self, members: torch.Tensor, covariance: torch.Tensor, alone: torch.Tensor, count: int
    ) -> torch.Tensor:
        """The log Bayes factor of each set's numbers depending on its labels and on each other."""
        fit, cost = self._fit_and_cost(members, count, count * self._misfits)
        return fit * self._information(members, covariance, alone) - cost

    def _fit_and_cost(
        self, members: torch.Tensor, count: int, misfits: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """With l columns, p coefficients and information I per row, that factor is
        g / (1 + g) * (count - l - 1) * I - p / 2 * log(1 + g), where g = count * _EFFECT_VARIANCE.

        The squared correlations with a label's columns cannot sum to more than 1. So with more than
        ten of them, each has a smaller g: the rows of one level, as for a random effect.
        """
        g, widths = count * _EFFECT_VARIANCE, self._widths.double()
        fit = g / (1 + g) * (count - 1 - self._widths[members].sum(1)).clamp(min=0).double()
        per_level = count / widths.maximum(widths[:, None]).clamp(min=1)
        pairs = widths.outer(widths) / 2 * per_level.clamp(min=_LEAST_G).clamp(max=g).log1p()
        pairs[: len(self.labels), : len(self.labels)] = 0
        pairs, cost = (pairs + misfits).view(-1), torch.zeros_like(fit)
        for first, second in combinations(members.unbind(1), 2):
            cost += pairs.index_select(0, first * (self.nodes + 1) + second)
        return fit, cost

    def fit_and_cost(
        self, sets: torch.Tensor, count: int, together: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Of padded sets in `count` rows, of which `together` show each pair of nodes."""
        nodes = self._places.argsort()
        together = torch.nn.functional.pad(together, (0, 1, 0, 1))[nodes[:, None], nodes]
        return self._fit_and_cost(
            self._places[sets].sort(1).values, count, together * self._misfits
        )

    def _alone(self, covariance: torch.Tensor) -> torch.Tensor:
        """[..., places]: half the log determinant of each number's own block, and else 0."""
        alone = covariance.new_zeros(*covariance.shape[:-2], self.nodes + 1)
        numbers = torch.arange(len(self.labels), self.nodes, device=covariance.device)
        for _, part in groups(self._widths[numbers]):
            columns = spans(self._starts, self._widths, numbers[part, None])
            block = covariance[..., columns[:, :, None], columns[:, None]]
            alone[..., numbers[part]] = half_logdet(cholesky(block))
        return alone

    def _information(
        self, members: torch.Tensor, covariance: torch.Tensor, alone: torch.Tensor
    ) -> torch.Tensor:
        """The mutual information within each set under a normal law, less that among its labels."""
        widths, worlds = self._widths[members], covariance.shape[:-2]
        information = covariance.new_zeros(*worlds, len(members))
        has_numbers = ((members >= len(self.labels)) & (members < self.nodes)).any(1)
        for width, places in groups(widths.sum(1) * has_numbers):
            for part in (
                places.split(max(1, _CHUNK // (worlds.numel() * width**2))) if width else ()
            ):
                columns = spans(self._starts, self._widths, members[part])
                entries = columns[:, :, None] * self.width + columns[:, None]
                block = covariance.flatten(-2).index_select(-1, entries.flatten())
                factor, _ = torch.linalg.cholesky_ex(block.view(*worlds, -1, width, width))
                logs = factor.diagonal(dim1=-2, dim2=-1).clamp(min=RIDGE**0.5).log()
                together = (logs * (columns >= self._label_columns)).sum(-1)
                information[..., part] = alone[..., members[part]].sum(-1) - together
                progress.advance(0 if worlds else len(part))
        return information

    @cached_property
    def _misfits(self) -> torch.Tensor:
        """[places, places]: the nats per row that a link must beat on account of its curves."""
        widths = self._widths.double()
        curves = widths.where(torch.arange(len(widths)).to(widths) >= len(self.labels), 1)
        extra = widths.outer(widths) * (1 - 1 / curves.outer(curves).clamp(min=1))
        pairs = extra.triu(1).nonzero()
        misfits = torch.zeros_like(extra)
        with progress.shown(False):
            misfits[pairs.unbind(1)] = _MISFIT_SHARE * self._information(
                pairs, self.covariance, self._alone(self.covariance)
            )
        return misfits.minimum(_MISFIT_PER_ROW * extra)


def _repeats(data: Dataset, rows: Rows) -> float:
    """Each shifted condition pays for a curve again, so the curve must show in the rows of one."""
    if not data.may_differ or not rows.total:
        return 1.0
    return rows.total / float(torch.bincount(data.merged.conditions.codes, rows.weights).max())
