"""Simulation of one possible experiment, from one graph and one draw of its parameters."""

from __future__ import annotations

import pandas as pd
import torch

from ..checks import whole_number
from ..data.coding import decode_rows
from ..effort import allowed
from ..seeds import pick, resolve_seed, torch_generator, uniform
from ..tensors import groups
from .ensemble import Ensemble
from .executor.particles import Particles, Weigher
from .executor.request import Request, Seen
from .executor.scope import QUESTION_WORK, scope_of
from .executor.trust import check_finite, check_possible, effective_count, warn_if_few
from .queries import Labels, as_asked, encode_question
from .worlds import Codes, Worlds

# This limits the memory of a simulated table: so many doubles take 1 GB.
MAX_SIMULATED_VALUES = 1 << 27
# Given evidence, the world is resampled from at most this many candidates, each weighted by a
# likelihood that is estimated from this many rows. More would be more exact, and slower.
_CANDIDATE_WORLDS, _ROWS_PER_CANDIDATE = 256, 128
# To limit memory, `_CHUNK` values are simulated at once, and a pool to resample from holds about
# `_POOL` values or parameters at most.
_CHUNK, _POOL = 1 << 22, 1 << 24
# A pool aims at an effective size of `_SPARE` times the rows that are taken from it, so that few
# are taken twice. It starts with at least `_SMALLEST_POOL` rows, to estimate that size from.
_SPARE, _SMALLEST_POOL = 20, 4096
# Uncertain evidence about a number takes one of this many of its quantiles in each row.
_SLICES = 128


def simulate(
    ensemble: Ensemble, rows: int, do: Labels, given: Labels, seed: int | None
) -> pd.DataFrame:
    """Simulate labelled rows from one world. Evidence conditions both the world and the rows."""
    nodes = len(ensemble.variables)
    rows = whole_number("rows", rows, most=MAX_SIMULATED_VALUES // nodes)
    setting, cases = encode_question(as_asked(ensemble, range(nodes)), do, given, _SLICES)
    generator, seen = torch_generator(resolve_seed(seed), ensemble.device), cases[0][1]
    if seen.somewhere:
        chances, which = (
            torch.tensor([chance for chance, _ in cases]).double(),
            torch.zeros(rows).long(),
        )
        if len(cases) > 1:
            which = pick(chances, uniform(generator, rows).cpu())
        world = _world_given(ensemble, Request((), cases[which[0]][1], [setting]), generator)
        values = torch.empty(nodes, rows, dtype=torch.float64, device=ensemble.device)
        for case, own in groups(which):
            values[:, own] = _rows_given(world, len(own), setting, cases[case][1], generator)
    else:
        graph = (uniform(generator, 1) * len(ensemble.draws)).long().cpu()
        world = Worlds(ensemble, ensemble.draws.set_indices(graph), generator)
        counts = [len(part) for part in torch.arange(rows).split(max(1, _CHUNK // nodes))]
        parts = [world.simulate(uniform(generator, nodes, 1, count), setting) for count in counts]
        values = torch.cat(parts, 2)[:, 0]
    world.warn_if_unlearned({*setting, *seen.somewhere})
    check_finite(values)
    return decode_rows(ensemble.variables, values.T)


def _weighed(
    worlds: Worlds, size: int, do: Codes, seen: Seen, generator: torch.Generator
) -> Particles:
    """Draw `size` rows in each world, with importance weights for the evidence."""
    points = dict(enumerate(uniform(generator, worlds.nodes, worlds.count, size)))
    ((_, found, _),) = Weigher(worlds, points, do).adapted(seen)
    return found


def _world_given(ensemble: Ensemble, request: Request, generator: torch.Generator) -> Worlds:
    """Draw one world in proportion to the probability that it gives the evidence."""
    scope, draws = scope_of(ensemble, request, QUESTION_WORK), ensemble.draws
    room = min(_POOL // scope.parameters(), _POOL // (draws.nodes * _ROWS_PER_CANDIDATE))
    graphs = (uniform(generator, max(1, min(_CANDIDATE_WORLDS, room))) * len(draws)).long().cpu()
    parent_sets = draws.set_indices(graphs)
    needed = ensemble.ancestors(parent_sets, request.seen.somewhere, request.cut)
    if ensemble.work(parent_sets[needed].unique().tolist(), False) > allowed(QUESTION_WORK):
        places = pick(scope.shares, uniform(generator, len(graphs)).cpu())
        parent_sets, needed = draws.set_indices(scope.graphs[places]), scope.needed[places]
    worlds = Worlds(ensemble, parent_sets, generator, needed)
    found = _weighed(worlds, _ROWS_PER_CANDIDATE, request.dos[0], request.seen, generator)
    chosen = int(pick(found.weights[0], uniform(generator, 1))) // _ROWS_PER_CANDIDATE
    parameters, cpds = worlds.parameters(chosen), map(ensemble.cpd, parent_sets[chosen].tolist())
    held = [cpd.fixed_at(parameters[cpd.node]) if cpd.node in parameters else cpd for cpd in cpds]
    network = Ensemble.of_network(ensemble.variables, held)
    return Worlds(network, network.draws.set_indices(), generator)


def _rows_given(
    world: Worlds, rows: int, do: Codes, seen: Seen, generator: torch.Generator
) -> torch.Tensor:
    """Draw [nodes, rows] values given the evidence, by sampling importance resampling.

    The pool of weighted rows grows until its effective size suffices or it reaches its limit.
    """
    most = max(rows, _POOL // world.nodes)
    size = min(most, max(_SPARE * rows, _SMALLEST_POOL))
    while True:
        pool = _weighed(world, size, do, seen, generator)
        possible = bool(pool.log_weights.max() > -torch.inf)
        effective = effective_count(pool.weights) if possible else 0
        if effective >= _SPARE * rows / 2 or size == most:
            break
        size = min(most, int(size * _SPARE * rows / max(effective, 1)))
    check_possible(possible)
    warn_if_few(effective, "simulated rows", "the sample", _SPARE * rows / 2)
    taken = pick(pool.weights[0], uniform(generator, rows))
    return torch.stack([pool.values[node][0, taken] for node in range(world.nodes)])
