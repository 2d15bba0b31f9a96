"""The marginal likelihood of a node given its parents, in any union of groups of rows.

Among labels it is that of a contingency table. Numbers add the normal-Wishart marginal likelihood
of their columns, under a prior that is worth one row and has the moments of all rows. Both are
differences of a function of sets, so Markov equivalent graphs tie wherever they shift alike.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch.nn.functional import pad

from ...mechanisms.rows import Rows
from ...tensors import groups
from ..coding.coding import Coding
from ..coding.curves import NumberBlock
from ..counting import Counter, log_rising
from ..statistics import RIDGE, Statistics, entries, log_pivots

# To bound the memory, about this many sums are held at once.
_CHUNK = 1 << 20

CellPrior = Callable[[int, int], float]


@dataclass(frozen=True)
class Part:
    """Sufficient statistics by group of rows, with the function that scores them.

    `sums` has the shape [parent sets, groups, entries], and is additive over groups. `evidence`
    maps any such sums to log marginal likelihoods of shape [parent sets, groups].

    A node's curves are functions of its value and not further observations, so only its first
    column has a true likelihood. If the node has curves, `plain` is the part for that column alone.
    """

    sums: torch.Tensor
    evidence: Callable[[torch.Tensor], torch.Tensor]
    plain: Part | None = None

    @classmethod
    def total(cls, parts: list[Part]) -> Part:
        """Join parts into one whose evidence is the sum of theirs."""

        def evidence(sums: torch.Tensor) -> torch.Tensor:
            own = sums.split([part.sums.shape[2] for part in parts], 2)
            return torch.stack([p.evidence(s) for p, s in zip(parts, own, strict=True)]).sum(0)

        if len(parts) == 1:
            return parts[0]
        return cls(torch.cat([part.sums for part in parts], 2), evidence, parts[0].plain)


class GroupEvidence:
    """The marginal likelihoods by group of rows, for the nodes that count the same `rows`."""

    def __init__(self, rows: Rows, coding: Coding, cell_prior: CellPrior) -> None:
        self.rows, self.coding, self._cell_prior = rows, coding, cell_prior

    @cached_property
    def counter(self) -> Counter:
        """A counter over all rows of the table, including those that these nodes do not count."""
        return self.coding.counter(self.rows.values, self.rows.weights)

    @cached_property
    def _columns(self) -> torch.Tensor:
        return self.coding.columns(self.rows.values.T)

    @cached_property
    def prior_row(self) -> torch.Tensor:
        products = Statistics.of_columns(
            self._columns, self.rows.weights / self.rows.total
        ).products
        return products + RIDGE * torch.eye(len(products)).to(products)

    def statistics(
        self, members: torch.Tensor, counts: torch.Tensor, count: int
    ) -> Statistics | None:
        """Sum the statistics of each of `count` groups, or give None if the table has no numbers.

        `members` gives each row's group, or `count` for a row in none.
        """
        if not self.coding.numbers:
            return None
        found = counts.new_zeros(count + 1, *self.prior_row.shape)
        for group, rows in groups(members):
            found[group] = Statistics.of_columns(self._columns[rows], counts[rows]).products
        return Statistics(found[:-1]) * self.coding.worth

    def sets(self, parents: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Add the covariates to padded parent sets, and split each into labels and numbers."""
        coding = self.coding
        given = coding.conditioning_sets(parents.long())
        return coding.only_labels(given), given.where(coding.is_number[given], coding.padding)

    def parts(
        self,
        node: int,
        parents: torch.Tensor,
        members: torch.Tensor,
        counts: torch.Tensor,
        count: int,
        statistics: Statistics | None,
    ) -> Iterator[tuple[torch.Tensor, Part]]:
        """Split padded parent sets into batches of one shape, and yield (positions, `Part`)."""
        labels, numbers = self.sets(parents)
        own = labels.new_full((len(labels), 1), node)
        label_width, width = self.coding.widths[labels].sum(1), self.coding.widths[numbers].sum(1)
        tabled, cells = bool(self.coding.is_label[node]), torch.ones_like(width)
        if tabled:
            cells = (
                self.counter.cells(torch.cat([own, labels], 1))
                .clamp(max=len(counts))
                .log2()
                .ceil()
                .long()
            )
        label_width *= (width > 0) | (not tabled)
        kinds = (((label_width * tabled) << 20) + label_width + width << 6) + cells
        for _, alike in groups(kinds):
            first = int(alike[0])
            columns = 1 + label_width[first] + width[first] + self.coding.widths[node]
            held = columns**2 * (statistics is not None) + tabled * 2 ** cells[first]
            size = int(held) * count + tabled * len(counts)
            for places in alike.split(max(1, _CHUNK // size)):
                found = []
                if tabled:
                    found += self._tables(own[places], labels[places], members, counts, count)
                if statistics is not None:
                    found += self.scatters(own[places], labels[places], numbers[places], statistics)
                yield places, Part.total(found)

    def mass(self, own: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Give the total mass of the Dirichlet prior of each parent set's table."""
        states = int(self.counter.cells(own[:1]))
        sizes, which = self.counter.cells(labels).unique(return_inverse=True)
        return sizes.new_tensor(
            [states * q * self._cell_prior(states, int(q)) for q in sizes.tolist()]
        )[which]

    def _tables(
        self,
        own: torch.Tensor,
        labels: torch.Tensor,
        members: torch.Tensor,
        counts: torch.Tensor,
        count: int,
    ) -> list[Part]:
        mass = self.mass(own, labels)[:, None]

        def part(sets: torch.Tensor, sign: int) -> Part:
            sums, cells = self.counter.tables(sets, members, counts, count + 1)
            prior = (mass / cells)[:, None]
            sums = self.coding.worth * sums[:, :-1]
            return Part(sums, lambda sums: sign * log_rising(sums, prior).sum(2))

        return [part(torch.cat([own, labels], 1), 1), part(labels, -1)]

    def scatters(
        self, own: torch.Tensor, labels: torch.Tensor, numbers: torch.Tensor, statistics: Statistics
    ) -> list[Part]:
        """Make the normal-Wishart parts of parent sets that have equally many columns.

        If the node is a label, its table already covers its dependence on other labels, so that
        dependence is subtracted here.
        """
        tabled, size = bool(self.coding.is_label[own[0, 0]]), int(self.coding.widths[own[0, 0]])

        def part(sets: list[torch.Tensor], sign: int, last: int = size, less: int = 0) -> Part:
            """Score the `last` columns given the others, after dropping the final `less`."""
            columns = pad(self.coding.columns_of(torch.cat([*sets, own], 1)), (1, 0))
            columns = columns[:, : columns.shape[1] - less]
            places = entries(columns, self.coding)
            prior = self.prior_row.take(places)[:, None]
            held = self.coding.shrinkage if sets else 0
            return Part(
                statistics.by_entry[places].mT,
                lambda sums: sign * _conditional(prior, sums, last, held),
            )

        if tabled and not self.coding.widths[numbers[0]].any():
            return []
        whole = part([labels, numbers], 1)
        if tabled:
            return [whole, part([labels], -1)]
        if size == 1 or not isinstance(self.coding.blocks[int(own[0, 0])], NumberBlock):
            return [whole]
        # The relation of a node's curves to its own value changes with its range. That is no sign
        # of a shift, so its evidence is subtracted.
        return [
            replace(whole, plain=part([labels, numbers], 1, 1, size - 1)),
            part([], -1, size - 1),
        ]


def _conditional(
    prior: torch.Tensor, sums: torch.Tensor, size: int, shrinkage: float
) -> torch.Tensor:
    """Give the normal-Wishart log evidence of the last `size` columns, given the others.

    Terms that are proportional to the number of rows are omitted. Dependence is shrunk as it is in
    the score, because otherwise a group would be rewarded merely for leaving the others.
    """
    width, rows = round(sums.shape[2] ** 0.5), sums[..., 0]
    whole, head = width - 1, width - 1 - size

    def logdets(products: torch.Tensor, head: int) -> tuple[torch.Tensor, torch.Tensor]:
        logs = log_pivots(products)
        return logs[..., 1 : 1 + head].sum(2), logs[..., 1 + head :].sum(2)

    before, after = (own.unflatten(2, (width, width)) for own in (prior, prior + sums))
    (prior_head, prior_tail), (own_head, own_tail) = logdets(before, head), logdets(after, head)
    halves = torch.arange(head + 1, whole + 1).to(sums) / 2
    constant = ((halves + rows[..., None] / 2).lgamma() - halves.lgamma()).sum(2)
    doubled = size * (prior_head - own_head - rows.log1p()) + whole * prior_tail
    doubled = doubled - (rows + whole) * own_tail
    if shrinkage and head:
        last = [0, *range(1 + head, width)]
        _, alone = logdets(after[..., last, :][..., last], 0)
        doubled -= rows * shrinkage / (rows + shrinkage) * (alone - own_tail)
    return constant + doubled / 2
