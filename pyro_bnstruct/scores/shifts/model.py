"""What shifts add to the scores of parent sets, and how likely each is."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ... import progress
from ...data.dataset import Dataset
from ...effort import work
from ...graph.draws import GraphDraws
from ...graph.parent_sets import pad_sets
from ...tensors import groups
from ...threads import in_parallel
from ..base import Score
from ..sets import TYPICAL_MEMBERS, determinant_work
from .clean import explained
from .evidence import GroupEvidence, Part
from .rules import ShiftRules
from .sums import summed

# The log prior odds that a variable which was declared as set still depends on its parents. At
# larger odds, a clean experiment could not make a direction certain.
_FOLLOWS = math.log(1e-4)
# A shift passes the screen if some regression gives it these log odds. The second, stricter value
# applies with more than a few conditions, where chance alone would let too many pass the first.
_SCREENS, _FEW_CONDITIONS = (math.log(1e-3), math.log(0.05)), 8
# Those regressions add parents by forward selection. This limit bounds their cost.
_SCREENED_PARENTS = 5
# Among many conditions, one with fewer rows has too little evidence to be worth testing.
_FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups into which one node's rows are split, as lists of conditions.

    Group 0 holds the rows that never shift, and is not listed. Then come the conditions that are
    `free` to shift the node, and those `known` to. Last come those in which it was declared as set,
    but may still have `followed` its parents.
    """

    free: list[int]
    known: list[int]
    followed: list[int]

    @property
    def conditions(self) -> list[int]:
        return [*self.free, *self.known, *self.followed]


class ShiftModel:
    """The model of shifts, in which a node may have parameters of its own in a condition.

    Each shift has prior odds of 1 / variables. A parent set's score gains the log Bayes factor of
    all sets of shifts against none. So any score can serve for the pooled rows, and where nothing
    shifts it is the whole score.
    """

    def __init__(self, data: Dataset, score: Score, rules: ShiftRules) -> None:
        self.data = data = (
            replace(data, may_differ=True) if rules.apply_to(data) and not data.may_differ else data
        )
        self.score, self._rules = score, rules
        self._rows, self.conditions = data.merged, data.merged.conditions
        self.baseline, self._log_odds = rules.baseline_of(data), -math.log(len(data.nodes))
        self.has_free_rows = (self.conditions.free_rows > 0).cpu().numpy()
        self._groups: dict[int, Groups] = {}

    @classmethod
    def needed(cls, data: Dataset, score: Score, rules: ShiftRules) -> ShiftModel:
        """Make the model, with the search for shifts turned off if all experiments are clean.

        Even the scales and curves are then chosen as they are without shifts.
        """
        model = cls(data, score, rules)
        others = set(range(len(model.conditions))) - {model.baseline}
        if model.data is data or any(rules.known.values()) or others - model._clean:
            return model
        return cls(data, score, replace(rules, search=False))

    def to(self, device: str) -> ShiftModel:
        data = self.data.to(device)
        return self if data is self.data else ShiftModel(data, self.score, self._rules)

    def evidence(self, node: int) -> GroupEvidence:
        rows, score = self.data.own_rows(node), self.score

        def make() -> GroupEvidence:
            return GroupEvidence(rows, score.coding(self.data, rows), score.cell_prior)

        return rows.once(("groups", id(score)), make)

    def anchor(self, node: int) -> int:
        """Choose the condition from which a node's shifts are measured.

        It is the baseline, unless the node was always set there. Then it is the condition with the
        most rows in which the node was not set, preferring those without a known shift.
        """
        free = self.conditions.free_rows[:, node]
        known = torch.tensor(self._known(node), dtype=torch.int64, device=free.device)
        return (
            self.baseline
            if free[self.baseline]
            else int(free.index_fill(0, known, 1e-9).where(free > 0, 0).argmax())
        )

    def _known(self, node: int) -> list[int]:
        name, known = self.data.nodes[node], self._rules.known
        return [c for c, label in enumerate(self.conditions.labels) if name in known.get(label, ())]

    def groups(self, node: int) -> Groups:
        if node not in self._groups:
            self._groups[node] = self._find_groups(node)
        return self._groups[node]

    @cached_property
    def _possible(self) -> list[Groups]:
        """Each node's groups before any screening."""
        return [self._unscreened(node) for node in range(len(self.data.nodes))]

    def _unscreened(self, node: int) -> Groups:
        rows, anchor = self.conditions.free_rows[:, node], self.anchor(node)
        if node in self.data.constant or node in self.data.always_set or not self.data.may_differ:
            return Groups([], [], [])
        known = [c for c in self._known(node) if c != anchor and rows[c]]
        if not self._rules.search:
            return Groups([], known, [])
        enough = rows >= (_FEWEST_ROWS if len(rows) > _FEW_CONDITIONS else 1e-9)
        free = [c for c in enough.nonzero()[:, 0].tolist() if c != anchor and c not in known]
        was_set = self._rows.intervened[:, node]
        pairs = [self.conditions.codes[was_set].double(), self._rows.values[was_set, node]]
        varying = torch.stack(pairs, 1).unique(dim=0)
        varies = torch.bincount(varying[:, 0].long(), minlength=len(rows)) > 1
        return Groups(free, known, (varies & (rows == 0)).nonzero()[:, 0].tolist())

    @cached_property
    def _clean(self) -> set[int]:
        """The conditions whose declared targets explain all that differs in them."""
        declared = set(self.conditions.set_rows.any(1).nonzero()[:, 0].tolist())
        declared |= {c for v in range(len(self.data.nodes)) for c in self._known(v)}
        targets = [bool(self.data.ever_set[v] or own.known) for v, own in enumerate(self._possible)]
        with progress.shown(False):
            return explained(declared, targets, self._best_shifts)

    def _best_shifts(self, node: int, options: list[int]) -> dict[int, float]:
        """Give the log odds of the node's likely shifts, given its best parents in `options`."""
        own, nodes = self._possible[node], len(self.data.nodes)
        if not own.free and not own.followed:
            return {}
        chosen: list[int] = []
        free, known = len(own.free), len(own.known)
        while True:
            sets = [chosen, *([*chosen, other] for other in options if other not in chosen)]
            fits = self._rows.counts.new_empty(len(sets))
            for places, part in self._parts(node, pad_sets(sets, nodes), own):
                fits[places] = summed(part.plain or part, self._log_odds, free, known)[0]
            if (best := int(fits.argmax())) == 0 or len(chosen := sets[best]) == _SCREENED_PARENTS:
                break
        chances = self._gains_and_chances(node, pad_sets([chosen], nodes), own)[1][0]
        found = zip(own.conditions, chances.logit(1e-15).tolist(), strict=True)
        return {c: odds for c, odds in found if odds > 0 and c not in own.known}

    def _find_groups(self, node: int) -> Groups:
        """Drop the clean conditions from a node's groups, and the shifts that fail the screen."""
        every = self._possible[node]
        if every.free or every.followed:
            free, followed = (
                [c for c in own if c not in self._clean] for own in (every.free, every.followed)
            )
            every = Groups(free, every.known, followed)
        odds = self._best_odds(node, every).tolist() if every.free else []
        least = _SCREENS[len(self.conditions) > _FEW_CONDITIONS]
        return replace(every, free=[c for c, o in zip(every.free, odds, strict=True) if o > least])

    def _best_odds(self, node: int, every: Groups) -> torch.Tensor:
        """Give the log odds of a shift in each free condition, against the others pooled.

        Each is the maximum over the parent sets that a forward selection visits.
        """
        nodes, best = len(self.data.nodes), -math.inf
        sets: list[list[int]] = [[]]
        with progress.shown(False):
            for _ in range(min(_SCREENED_PARENTS, nodes - 1)):
                options = [
                    [*sets[-1], other]
                    for other in range(nodes)
                    if other != node and other not in sets[-1]
                ]
                fits = self._rows.counts.new_empty(len(options))
                for places, part in self._parts(node, pad_sets(options, nodes), Groups([], [], [])):
                    fits[places] = part.evidence(part.sums)[:, 0]
                sets.append(options[int(fits.argmax())])
                if best >= (best := float(fits.max())):
                    break
        odds = []
        for _, whole in self._parts(node, pad_sets(sets, nodes), replace(every, followed=[])):
            part = whole.plain or whole
            own = part.sums[:, 1 : 1 + len(every.free)]
            pooled = part.sums[:, :1] + own.sum(1, keepdim=True)
            odds.append(part.evidence(own) + part.evidence(pooled - own) - part.evidence(pooled))
        return torch.cat(odds).amax(0) + self._log_odds

    def _parts(
        self, node: int, parents: torch.Tensor, own: Groups, worth: float = 1.0
    ) -> Iterator[tuple[torch.Tensor, Part]]:
        count, evidence, codes = 1 + len(own.conditions), self.evidence(node), self.conditions.codes
        places = codes.new_zeros(2, len(self.conditions))
        places[1] = count
        shifting = len(own.free) + len(own.known)
        places[0, own.conditions[:shifting]] = 1 + torch.arange(shifting).to(codes)
        places[1, own.followed] = torch.arange(1 + shifting, count).to(codes)
        members = places[self._rows.intervened[:, node].long(), codes]
        counts = worth * self._rows.counts
        statistics = evidence.statistics(members, counts, count)
        return evidence.parts(node, parents.to(codes.device), members, counts, count, statistics)

    def _gains_and_chances(
        self, node: int, parents: torch.Tensor, own: Groups | None = None, worth: float = 1.0
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Give what shifts add to each parent set's score, and the probability of each shift.

        The shapes are [parent sets] and [parent sets, the conditions of the node's groups].
        Each row counts with this `worth`.
        """
        own, like = own or self.groups(node), self._rows.counts
        free, known, nodes = len(own.free), len(own.known), len(self.data.nodes)
        gains, chances = (
            like.new_zeros(len(parents)),
            like.new_ones(len(parents), len(own.conditions)),
        )
        if own.followed:
            ((_, orphan),) = self._parts(node, torch.full((1, 1), nodes), own, worth)
            unlinked = orphan.evidence(orphan.sums[:, 1 + free + known :])
        for places, part in self._parts(node, parents, own, worth) if own.conditions else ():
            if free + known:
                total, chances[places, :free] = summed(part, self._log_odds, free, known)
                gains[places] = (
                    total
                    - part.evidence(part.sums[:, : 1 + free + known].sum(1, keepdim=True))[:, 0]
                )
            if own.followed:
                margins = _FOLLOWS + part.evidence(part.sums[:, 1 + free + known :]) - unlinked
                gains[places] += torch.nn.functional.softplus(margins, threshold=40).sum(1)
                chances[places, free + known :] = margins.sigmoid()
        return gains, chances

    def gains(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Give what shifts add to each parent set's score on the pooled rows."""
        found = self._rows.counts.new_zeros(len(children))

        def fill(group: tuple[int, torch.Tensor]) -> None:
            node, places = group
            found[places] = self._gains_and_chances(node, parents.to(found.device)[places])[0]

        in_parallel(fill, groups(children.to(found.device)))
        return found

    def chances(
        self, children: torch.Tensor, parents: torch.Tensor, as_scored: bool = False
    ) -> torch.Tensor:
        """Give the probability that each condition shifts the child, given each parent set.

        The result has the shape [parent sets, conditions].

        A drift along the rows is no shift, so their dependence is discounted, unless `as_scored`.
        The score takes every difference between conditions in full, since one that it left
        unexplained would pass for a link.
        """
        effects = None if as_scored else self.data.design_effects
        found = torch.zeros(len(children), len(self.conditions), dtype=torch.float64)
        for node, places in groups(children) if self.data.may_differ else ():
            columns = places.new_tensor(self.groups(node).conditions)
            worth = effects.worth_of_shifts(node) if effects else 1.0
            _, own = self._gains_and_chances(node, parents[places], worth=worth)
            found[places[:, None], columns] = own.cpu()
            if (
                len(columns)
                and self.data.variables[node].labelled
                and self.evidence(node).coding.offsets
            ):
                # Unlike a table, a linear fit of indicators changes with the parents' range. So the
                # shift must also show in the tables that ignore the covariates.
                in_tables = self._unadjusted.chances(children[places], parents[places], as_scored)
                found[places] = found[places].minimum(in_tables)
        return found

    @cached_property
    def _unadjusted(self) -> ShiftModel:
        return ShiftModel(self.data.only_nodes, self.score, self._rules)

    def work(self) -> float:
        """Count the mean work that shifts add to one parent set.

        A marginal likelihood is needed for the pooled rows, for each condition alone, and for the
        rows without each condition.
        """
        nodes, total = len(self.data.nodes), 0.0
        for node in range(nodes) if self.data.may_differ else ():
            if count := len(self.groups(node).conditions):
                coding = self.evidence(node).coding
                each = determinant_work(1 + TYPICAL_MEMBERS * coding.width / nodes)
                if node in coding.labels:
                    each = work(parent_sets=2, values=len(self._rows) / (1 + count))
                total += (2 + 2 * count) * each
        return total / nodes


def shift_probs(draws: GraphDraws, chances: torch.Tensor) -> np.ndarray:
    """Average the `chances` of shifts over the drawn graphs, giving [conditions, nodes]."""
    uses = torch.bincount(draws.set_indices().flatten(), minlength=len(chances)).double()
    sums = chances.new_zeros(draws.nodes, chances.shape[1])
    sums.index_add_(0, draws.children, uses[:, None] / len(draws) * chances)
    return sums.T.clamp(max=1).numpy()
