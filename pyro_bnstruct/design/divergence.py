"""The KL divergence of an updated posterior from the present one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch

from ..checks import warn_caller
from ..graph.draws import GraphDraws
from ..infer.cautious.capped import CappedPosterior
from ..infer.exact.sums import SubsetSums
from ..infer.mcmc.driver import sample_table
from ..infer.mcmc.generator import Generator
from ..infer.mcmc.method import HeatedMCMC
from ..infer.mcmc.orders.parents import draw_parents
from ..infer.result import not_converged
from ..seeds import child_seed
from ..space.constraints import Constraints
from ..space.problem import Problem
from ..space.table import ScoreTable

# Up to this many variables the textbook posterior is summed exactly. That work triples with each
# variable, and is repeated for every simulated outcome.
_EXACT_UP_TO = 16
# The capped posterior mixes more quickly, so its sums pay only up to this many.
_SUMMED_UP_TO = 13
# With more variables, each outcome's MCMC runs until its edge probabilities have this standard
# error. It can be loose, because the divergences of many outcomes are averaged.
_SAMPLER = HeatedMCMC(precision=0.02)
# For the same reason, this many draws stand for a cautious posterior.
_ORDERS = 1024


@dataclass(frozen=True, eq=False)
class TextbookPosterior:
    """The posterior of a problem within a space of graphs, with draws from it.

    The divergence of an updated posterior from it is the mean change of score under the updated
    one, less the change of the log evidence.
    """

    problem: Problem
    space: Constraints
    draws: GraphDraws

    def divergence(self, updated: Problem, seed: int) -> float:
        exact = updated.nodes <= _EXACT_UP_TO
        return self._summed(updated) if exact else self._bridged(updated, seed)

    @cached_property
    def _table_and_log_total(self) -> tuple[ScoreTable, float]:
        table = self.problem.table(self.space, 0)
        self.problem.forget_scores()
        return table, SubsetSums(table).log_total

    def _summed(self, updated: Problem) -> float:
        (before, log_total), table = self._table_and_log_total, updated.table(self.space, 0)
        sums = SubsetSums(table)
        change = table.scores - before.scores[before.index.find(table.keys)]
        return float(sums.row_probs() @ change) - (sums.log_total - log_total)

    def _bridged(self, updated: Problem, seed: int) -> float:
        def changes(draws: GraphDraws) -> torch.Tensor:
            old, new = (p.local(draws.children, draws.parents) for p in (self.problem, updated))
            return (new - old).cpu()[draws.set_indices()].sum(1)

        table = updated.table(self.space, _SAMPLER.tolerance)
        after = changes(_sampled(updated, table, self.space, seed))
        return float(after.mean()) - bridge_log_ratio(changes(self.draws), after)


class CautiousPosterior:
    """Both stages of a problem's posterior, with draws of an order and a graph together.

    A graph's own probability is a sum over all its orders. So the divergence is taken between the
    joint distributions of the two. An update is taken to change an order's probability as it does
    the summed weight of the capped graphs that follow the order.
    """

    def __init__(self, problem: Problem, seed: int, space: Constraints | None = None) -> None:
        capped = CappedPosterior(problem, space)
        self.problem, self._space = problem, capped.space
        self._capped_table = capped.table(_SAMPLER.tolerance)
        self._table = problem.table(self._space, _SAMPLER.tolerance)
        generator = Generator(seed, 0, self._table.device)
        if problem.nodes <= _SUMMED_UP_TO:
            self._places = capped.exact_places(self._capped_table)(_ORDERS, generator)
        else:
            draws = _sampled(problem, self._capped_table, self._space, seed)
            self._places = capped.places_of(draws, _ORDERS, generator)
        rows, _ = draw_parents(self._table, self._places, generator.uniform(*self._places.shape))
        self._draws = GraphDraws.from_rows(rows[:, None], self._table.parents)

    def _log_weights(self, drawn: CautiousPosterior) -> torch.Tensor:
        """Weigh another posterior's draws by this one, up to factors that both share."""
        places, draws = drawn._places, drawn._draws
        orders, totals = (
            draw_parents(table, places, torch.zeros_like(places).double())[1]
            for table in (self._capped_table, self._table)
        )
        graphs = self.problem.log_weights(draws.children, draws.parents)[draws.set_indices()].sum(1)
        return (orders + graphs - totals).cpu()

    def divergence(self, updated: Problem, seed: int) -> float:
        new = CautiousPosterior(updated, child_seed(seed, 1), self._space)
        before, after = (new._log_weights(own) - self._log_weights(own) for own in (self, new))
        return float(after.mean()) - bridge_log_ratio(before, after)


def _sampled(problem: Problem, table: ScoreTable, space: Constraints, seed: int) -> GraphDraws:
    found = sample_table(table, space, _SAMPLER, child_seed(seed, 1), problem.effort)
    if found.doubts:
        warn_caller(not_converged(found.doubts))
    return found.draws


def bridge_log_ratio(before: torch.Tensor, after: torch.Tensor) -> float:
    """Estimate log(Z_new / Z_old) by bridge sampling (Bennett's acceptance ratio).

    `before` and `after` hold the log ratio of the unnormalised densities, new over old, at draws
    from the old and from the new distribution.
    """
    from scipy.optimize import brentq

    shift, both = math.log(len(after) / len(before)), torch.cat([before, after])

    def excess(guess: float) -> float:
        return float(
            (before - guess + shift).sigmoid().sum() - (guess - after - shift).sigmoid().sum()
        )

    return brentq(excess, float(both.min()) - 1, float(both.max()) + 1)
