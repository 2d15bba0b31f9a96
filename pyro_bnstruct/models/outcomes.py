"""What becomes of one node under interventions and evidence, over graphs and parameters."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ..checks import ConvergenceWarning
from ..mechanisms.cpd import CPD
from ..seeds import child_seed, torch_generator, uniform
from ..tensors import distinct_rows, groups
from ..variables.actions import cut_nodes
from .contraction import NotSummable, joint_probs
from .ensemble import Ensemble
from .worlds import Codes, Worlds

_WORLDS = 2000
_MOST_SUBGRAPHS = 3000
_ROWS_PER_WORLD = 512
_CHUNK = 1 << 23
_FEW_DRAWS = 100
# A regression among labels is spelt out as a table up to this size, and simulated beyond.
_MOST_TABULATED = 1 << 12


@dataclass(frozen=True)
class Outcome:
    """A node's state probabilities, or its expected value: overall, and in each drawn world.

    `mean` is [values] and `by_world` is [worlds, values]. `weights` holds each world's probability
    of the evidence, scaled to sum to 1.
    """

    mean: torch.Tensor
    by_world: torch.Tensor
    weights: torch.Tensor


def outcomes(
    ensemble: Ensemble, node: int, dos: Sequence[Codes], given: Codes, seed: int
) -> list[Outcome]:
    """The outcome under each intervention, in the same worlds: those of `world_graphs`."""
    always_cut = set.intersection(*map(cut_nodes, dos))
    try:
        if any(len(cut_nodes(do)) < len(do) for do in dos):
            raise NotSummable
        return _by_summation(ensemble, node, dos, given, always_cut, seed)
    except NotSummable:
        return _by_weighting(ensemble, node, dos, given, always_cut, seed)


def world_graphs(ensemble: Ensemble) -> torch.Tensor:
    """The graph of each world, every graph equally often."""
    graphs = ensemble.draws.spread(_WORLDS)
    return graphs.repeat(_WORLDS // len(graphs))


def _by_summation(
    ensemble: Ensemble, node: int, dos: Sequence[Codes], given: Codes, cut: set[int], seed: int
) -> list[Outcome]:
    """Posterior mean tables give both terms of the predictive ratio exactly, for each graph."""
    draws, generator = ensemble.draws, torch_generator(seed, ensemble.device)
    worlds = world_graphs(ensemble)

    def subgraphs(graphs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        families = draws.families(torch.cat([graphs, worlds]))
        relevant = ensemble.ancestors(families, [node, *given], cut)
        if not all(ensemble.variables[v].labelled for v in relevant.any(0).nonzero()[:, 0]):
            raise NotSummable
        relevant[:, list(cut)] = False
        families = families.where(relevant, -1).int()
        first, kinds, _ = distinct_rows(families)
        return families[first], kinds

    graphs, counts = draws.distinct
    kept, kinds = subgraphs(graphs)
    if len(kept) > _MOST_SUBGRAPHS:
        graphs, counts = worlds, torch.ones_like(worlds)
        kept, kinds = subgraphs(graphs)
    shares = torch.bincount(kinds[: len(graphs)], counts.double() / counts.sum(), len(kept))
    members = dict(groups(kinds[len(graphs) :]))

    states = len(ensemble.variables[node].states)
    means = torch.zeros(len(dos), states, dtype=torch.float64)
    joints = means.new_zeros(len(dos), len(worlds), states)
    for kind, families in enumerate(kept.tolist()):
        own = members.get(kind, worlds[:0])
        cpds = [ensemble.cpd(family) for family in families if family >= 0]
        tables = [_tables(cpd, len(own), generator) for cpd in cpds]
        for arm, do in enumerate(dos):
            joint = joint_probs(cpds, tables, node, ensemble.variables, do, given).expand(
                1 + len(own), -1
            )
            means[arm] += shares[kind] * joint[0]
            joints[arm, own] = joint[1:]
    check_possible(bool(means.sum(1).min() > 0))
    results = []
    for mean, joint in zip(means, joints, strict=True):
        evidence = joint.sum(1) + 1e-300
        by_world = (joint + 1e-300 * mean / mean.sum()) / evidence[:, None]
        results.append(Outcome(mean / mean.sum(), by_world, evidence / evidence.sum()))
        warn_if_few(effective_count(evidence), "parameter draws", "the interval")
    return results


def _tables(cpd: CPD, worlds: int, generator: torch.Generator) -> torch.Tensor:
    """The mean table, and then one for each world."""
    if math.prod(cpd.table_shape) > max(_MOST_TABULATED, cpd.mean().numel()):
        raise NotSummable
    mean = cpd.mean_table()[None]
    return torch.cat([mean, cpd.tables(cpd.draw(worlds, generator))]) if worlds else mean


def _by_weighting(
    ensemble: Ensemble, node: int, dos: Sequence[Codes], given: Codes, cut: set[int], seed: int
) -> list[Outcome]:
    """Simulate rows with the evidence held, and weigh each by the evidence's likelihood."""
    states, nodes = len(ensemble.variables[node].states), ensemble.draws.nodes
    generator = torch_generator(seed, ensemble.device)
    # One evenly spread set of points, shifted at random for each world, leaves far less noise in
    # a world's average than the doubt between worlds that the interval is meant to show.
    engine = torch.quasirandom.SobolEngine(nodes, scramble=True, seed=child_seed(seed, 0))
    points = engine.draw(_ROWS_PER_WORLD // 2, dtype=torch.float64).T.to(ensemble.device)
    parts: list[list[tuple[torch.Tensor, ...]]] = [[] for _ in dos]
    width = max(nodes, *(len(v.states) for v in ensemble.variables)) * _ROWS_PER_WORLD
    for graphs in world_graphs(ensemble).split(max(1, _CHUNK // width)):
        families = ensemble.draws.families(graphs)
        needed = ensemble.ancestors(families, [node, *given], cut)
        worlds = Worlds(ensemble, families, generator, needed)
        noise = (points[:, None] + uniform(generator, nodes, len(graphs), 1)).frac_()
        noise = torch.cat([noise, (1 - noise).clamp(max=1 - 1e-15)], 2)
        upstream = ensemble.ancestors(families, given, cut)[:, node].to(ensemble.device)
        for part, do in zip(parts, dos, strict=True):
            rows = worlds.simulate(noise, {**do, **given})
            worlds.warn_if_unlearned({**do, **given})
            values = rows[node, ..., None]
            if states:
                values = (values == torch.arange(states, device=values.device)).double()
            if node not in do:
                # With no evidence downstream, the node's expectation can stand in for its draw.
                values = values.where(
                    upstream[:, None, None], worlds.expectations(rows, node, states)
                )
            log_weights = worlds.log_likelihood(rows, given).clamp(min=-1e300)
            within = log_weights.softmax(1)
            by_world = (within[:, None] @ values)[:, 0]
            part.append((by_world, log_weights.logsumexp(1), 1 / within.square().sum(1)))

    results = []
    for part in parts:
        by_world, log_evidence, worth = (
            torch.cat(pieces).cpu() for pieces in zip(*part, strict=True)
        )
        check_finite(by_world)
        check_possible(bool(log_evidence.max() > -1e299))
        between = log_evidence.softmax(0)
        results.append(Outcome(between @ by_world, by_world, between))
        count = min(effective_count(between), 10 * float(between @ worth))
        warn_if_few(count, "draws", "the answer")
    return results


def effective_count(weights: torch.Tensor) -> float:
    """How many equal draws these weighted ones are worth."""
    return float(1 / (weights / weights.sum()).square().sum())


def warn_if_few(count: float, what: str, affected: str, needed: float = _FEW_DRAWS) -> None:
    if count < needed:
        warnings.warn(
            f"The evidence is so unlikely that few {what} count (about {count:.0f}), so {affected} "
            "is rough. Give less evidence, or less extreme values.",
            ConvergenceWarning,
            stacklevel=2,
        )


def check_finite(values: torch.Tensor) -> None:
    if not values.isfinite().all():
        raise ValueError(
            "The model's values overflow this far outside the data. Set or observe values nearer "
            "to those that the data hold."
        )


def check_possible(possible: bool) -> None:
    if not possible:
        raise ValueError(
            "The evidence in `given` is impossible: it has probability zero in this model, under "
            "these interventions. Change or drop some of it."
        )
