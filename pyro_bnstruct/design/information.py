"""Expected information gain: the mutual information between the graph and an experiment's rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs

from .. import progress
from ..effort import allowed, approximated, work
from ..models.networks import Networks
from ..models.worlds import Worlds
from ..scores.change import ScoreChanges
from ..scores.sets import SetChanges
from ..seeds import child_seed, torch_generator
from ..space.problem import Problem
from ..threads import in_parallel, thread_count
from .evidence import Plan, PlannedEvidence
from .experiments import Estimate
from .order_evidence import OrderEvidence
from .question import Question

# Worlds are simulated in chunks of about this many values, to bound the memory.
_CHUNK = 1 << 22
# The work of drawing one number and one label, counted in values that are read.
_VALUES_PER_DRAW = (10, 2)
# The CPDs of the simulated graphs may take this many units of work to fit, unless that leaves fewer
# graphs than this. The standard error counts the graphs, and not their repeats.
_FITTING, _FEWEST_SIMULATED = 10.0, 16
# No graph loses this badly to another on rows that it made itself, unless the rows lie too far
# outside the data to be scored, or one column is a function of others. So only plans that leave the
# data are held to it.
_ABSURD_NATS = 1e4
# Standard errors are clustered by ladder if there are at least this many. With fewer, the spread
# between ladders is too noisy, and simulations count as independent.
_FEWEST_CLUSTERS = 8


class GraphSample:
    """A sample of posterior graphs, for nested Monte Carlo estimates of information gain.

    It has at most `count` graphs, in the order [draws, ladders]. A world is one of them with a draw
    of its parameters. Rows are simulated from a world's CPDs, and then reweight the graphs by how
    they would change the score, since that is what an update does with them.

    Under cautious directions, `orders` has the problem and the place of each node in each draw. An
    update then ignores most of what observation says about the order, and so do the weights of a
    plan that only observes. An experiment's rows are weighed in full, as its evidence counts.
    """

    def __init__(
        self,
        networks: Networks,
        count: int,
        question: Question | None,
        orders: tuple[Problem, torch.Tensor] | None,
    ) -> None:
        self._networks, draws, ensemble = networks, networks.draws, networks.ensemble()
        graphs = draws.spread(count)
        self.ensemble, self.ladders = ensemble, min(draws.ladders, len(graphs))
        graphs = graphs[: len(graphs) // self.ladders * self.ladders]
        self._graphs, self.parent_sets = graphs, draws.set_indices(graphs)
        self.answers = None if question is None else question.answers(ensemble, graphs)
        # A node with the same parents in every graph tells none of them apart.
        varying = (self.parent_sets != self.parent_sets[0]).any(0)
        used, places = torch.unique(self.parent_sets[:, varying], return_inverse=True)
        self._used, self._known_changes = used.tolist(), dict[int | None, ScoreChanges]()
        self._orders, self._known_work = orders, dict[int, float]()
        # Codes of labels are whole and small, and go twice as fast in half the bytes.
        compact = all(variable.labelled for variable in ensemble.variables)
        self._dtypes = (torch.float32, torch.int32) if compact else (torch.float64, torch.float64)
        self._places = places.to(ensemble.device)
        self._members = torch.cat([draws.children[used, None], draws.parents[used]], 1).numpy()

    def __len__(self) -> int:
        return len(self.parent_sets)

    @cached_property
    def _order_evidence(self) -> OrderEvidence:
        assert self._orders is not None
        (problem, places), draws = self._orders, self._networks.draws
        sets = draws.children[self._used], draws.parents[self._used]
        return OrderEvidence(problem, places[self._graphs], *sets)

    def _changes(self, condition: int | None) -> ScoreChanges:
        if condition not in self._known_changes:
            self._known_changes[condition] = self._networks.changes(self._used, condition)
        return self._known_changes[condition]

    def work(self, rows: int) -> float:
        """Count the work of one simulation: drawing its rows, scoring them, and weighing graphs."""
        if rows not in self._known_work:
            self._known_work[rows] = self._changes(None).work(rows) if self._used else 0
        scoring = self._known_work[rows]
        drawing = rows * sum(_VALUES_PER_DRAW[v.labelled] for v in self.ensemble.variables)
        return scoring + work(values=drawing + len(self), counted_rows=self._places.numel())

    def estimates(
        self, plans: Sequence[Plan], simulations: int, seed: int, n_jobs: int | None
    ) -> list[Estimate]:
        """Estimate the gain of each plan, with its bounds.

        All plans use the same graphs, parameters and noise, however the work is spread over jobs.
        """
        rows = max(sum(experiment.rows for experiment in plan) for plan in plans)
        graphs = self._simulated_graphs(simulations)
        chunks = graphs.split(max(1, _CHUNK // max(rows * self.parent_sets.shape[1], len(self))))
        workers = effective_n_jobs(n_jobs)
        threads = self._threads_for(plans, graphs) if workers == 1 else 1
        parts = np.array_split(range(len(plans)), min(len(plans), workers * threads))
        progress.stage("Simulating experiments", len(plans) * len(chunks))
        jobs = [
            (chunk, [plans[i] for i in part], rows, child_seed(seed, number))
            for part in parts
            for number, chunk in enumerate(chunks)
        ]
        if threads > 1:
            results = in_parallel(lambda job: self._terms(*job), jobs)
        else:
            results = Parallel(n_jobs)(delayed(self._terms)(*job) for job in jobs)
        by_part = [
            torch.cat(results[i : i + len(chunks)], 2) for i in range(0, len(results), len(chunks))
        ]
        terms = torch.cat(by_part)
        if wrong := terms[:, 0].isnan().any(1).nonzero()[:, 0].tolist():
            raise ValueError(
                f"The rows of the candidate {plans[wrong[0]][-1].do} would lie too far outside the "
                "data for the models to judge them. Set values nearer to those observed."
            )
        return [self._summary(own, graphs % self.ladders) for own in terms]

    def _threads_for(self, plans: Sequence[Plan], graphs: torch.Tensor) -> int:
        """Count the threads that may share these plans, and fit beforehand what they all read."""
        plain = all(experiment.condition is None for plan in plans for experiment in plan)
        if (
            not (plain and self._used and isinstance(self._changes(None), SetChanges))
            or self.ensemble.own
        ):
            return 1
        for parent_set in self.ensemble.draws.set_indices(self._graphs[graphs]).unique().tolist():
            self.ensemble.cpd(parent_set)
        return thread_count()

    def _simulated_graphs(self, simulations: int) -> torch.Tensor:
        """Choose the graph of each simulation. Where their CPDs are costly, fewer take turns."""
        count, length = simulations, len(self) // self.ladders
        while True:
            order, turns = torch.arange(count), math.ceil(count / self.ladders)
            graphs = order // self.ladders * length // turns * self.ladders + order % self.ladders
            used = self.ensemble.draws.set_indices(self._graphs[graphs]).unique().tolist()
            if count <= _FEWEST_SIMULATED or self.ensemble.work(used, False) <= allowed(_FITTING):
                break
            count = max(_FEWEST_SIMULATED, count * 3 // 4)
        if count < simulations:
            approximated("Outcomes were simulated from fewer graphs than there were simulations")
        return graphs[torch.arange(simulations) % count]

    @torch.no_grad()
    def _terms(self, graphs: torch.Tensor, plans: list[Plan], rows: int, seed: int) -> torch.Tensor:
        """Compute each world's term in the lower and the upper bound, as [plans, 2, worlds]."""
        device = self.ensemble.device
        generator = torch_generator(seed, device)
        if not self._used:
            return torch.zeros(len(plans), 2, len(graphs), dtype=torch.float64)
        # The rows of different conditions are simulated, and weighed, as if independent.
        streams, base = {}, self._worlds(None, graphs, generator, None)
        for condition in dict.fromkeys([None, *(e.condition for plan in plans for e in plan)]):
            own = (
                generator
                if condition is None
                else torch_generator(child_seed(seed, condition), device)
            )
            worlds = base if condition is None else self._worlds(condition, graphs, own, base)
            noise = torch.rand(
                (base.nodes, base.count, rows), generator=own, dtype=self._dtypes[0], device=device
            )
            parts = [
                part for plan in plans if (part := [e for e in plan if e.condition == condition])
            ]
            planned = PlannedEvidence(
                self._changes(condition),
                self._members,
                self.parent_sets.shape[1],
                worlds,
                noise,
                self._dtypes[1],
            )
            streams[condition] = planned.of(parts)
        terms = []
        for plan in plans:
            evidence = reduce(
                torch.add, (next(streams[c]) for c in dict.fromkeys(e.condition for e in plan))
            )
            log_ratios = self._log_ratios(evidence, graphs)
            if self._orders and not any(e.codes or e.condition is not None for e in plan):
                ignored = self._order_evidence.ignored(evidence)
                log_ratios -= ignored - ignored.gather(0, graphs[None].to(device))
            absurd = math.inf if self._stays_within_the_data(plan) else _ABSURD_NATS
            terms.append(self._bounds(log_ratios, graphs, absurd))
            progress.advance()
        return torch.stack(terms).cpu().double()

    def _stays_within_the_data(self, plan: Plan) -> bool:
        """Say whether a plan only sets variables, and only to values in their observed ranges."""
        values = self._networks.data.values
        return all(
            isinstance(code, float | int) and values[:, node].min() <= code <= values[:, node].max()
            for experiment in plan
            for node, code in experiment.codes.items()
        )

    def _worlds(
        self,
        condition: int | None,
        graphs: torch.Tensor,
        generator: torch.Generator,
        like: Worlds | None,
    ) -> Worlds:
        ensemble = self._networks.ensemble(condition)
        return Worlds(
            ensemble, ensemble.draws.set_indices(self._graphs[graphs]), generator, like=like
        )

    def _log_ratios(self, evidence: torch.Tensor, graphs: torch.Tensor) -> torch.Tensor:
        """Compute log p(rows | graph) - log p(rows | the world's graph), as [graphs, worlds]."""
        # Measured from the world's own parent sets, the sums are small enough for float32.
        own = evidence.gather(0, self._places[graphs].T)
        column = torch.empty_like(evidence[:, 0], dtype=torch.int64)
        column[self._places] = torch.arange(self._places.shape[1], device=column.device)
        relative = (evidence - own[column]).clamp(-1e30, 1e30).float()
        return torch.nn.functional.embedding_bag(self._places, relative, mode="sum")

    def _bounds(
        self, log_ratios: torch.Tensor, graphs: torch.Tensor, absurd: float
    ) -> torch.Tensor:
        """Compute each world's term in the lower and the upper bound, as [2, worlds].

        The marginal likelihood of the rows is estimated by an average over the sampled graphs. That
        is too high with the world's own ladder in the sample, and too low without it, so the two
        gains lie on either side of the truth.

        Both are then moved by how far the KL divergence of the reweighted sample exceeds the own
        graph's term in it. If the score is the CPDs' likelihood, that is 0 on average and only
        takes out noise. Otherwise it makes the gain what an update would really bring about.
        """
        peak = log_ratios.amax(0)
        if not (peak < absurd).all():
            return log_ratios.new_full((2, len(graphs)), math.nan)
        weights = log_ratios.sub_(peak).clamp_(min=-80).exp()
        own = (graphs % self.ladders).to(weights.device)[None]

        def totals(weights: torch.Tensor) -> torch.Tensor:
            """Sum over all ladders, and over all but the world's own, into [2, worlds]."""
            by_ladder = weights.view(-1, self.ladders, len(graphs)).sum(0)
            return torch.stack([by_ladder.sum(0), by_ladder.scatter(0, own, 0).sum(0)])

        if self.answers is None:
            counts = weights.new_tensor([[len(self)], [len(self) - len(self) // self.ladders]])
            sums = totals(weights)
            return log_ratios.mul_(weights).sum(0) / sums[0] - (sums / counts).log()
        alike = (self.answers[:, None] == self.answers[graphs]).to(weights.device)
        before, after = alike.float().mean(0), totals(weights * alike) / totals(weights)
        # Any guess at the answer bounds the gain from below. This one never rules an answer out.
        guess = after[1].nan_to_num(0).lerp(before, 1 / len(self))
        answers = self.answers.to(weights.device)
        shares = (torch.bincount(answers) / len(self))[:, None]
        updated = weights.new_zeros(len(shares), len(graphs)).index_add_(0, answers, weights)
        updated /= updated.sum(0)
        divergence = torch.xlogy(updated, updated / shares).sum(0)
        return divergence + torch.stack([(guess / after[0]).log(), torch.zeros_like(guess)])

    def _summary(self, terms: torch.Tensor, ladders: torch.Tensor) -> Estimate:
        """Average one plan's terms. The gain is the lower bound, with its standard error."""
        lower, upper = terms.mean(1).clamp(min=0).tolist()
        clusters = ladders if self.ladders >= _FEWEST_CLUSTERS else torch.arange(len(ladders))
        sums = torch.bincount(clusters, terms[0] - terms[0].mean())
        se = float(sums.square().sum() * len(sums) / (len(sums) - 1)) ** 0.5 / len(ladders)
        return Estimate(lower, se, lower, math.inf if math.isnan(upper) else max(upper, lower))
