"""One possible experiment: one graph, one draw of its parameters, and rows from its Pyro model."""

from __future__ import annotations

import pandas as pd
import torch
from pyro import poutine

from ..checks import whole_number
from ..data.coding import decode_rows
from ..seeds import child_seed, pick, resolve_seed, torch_generator, uniform
from .ensemble import Ensemble
from .outcomes import check_finite, check_possible, effective_count, warn_if_few
from .program import Program
from .queries import Labels, encode_question
from .worlds import Codes, Worlds

MAX_SIMULATED_VALUES = 1 << 27
_CANDIDATE_WORLDS = 256
_ROWS_PER_CANDIDATE = 128
_MOST_PROPOSED_CELLS = 1 << 25
_SPARE = 20


def simulate(
    ensemble: Ensemble, rows: int, do: Labels, given: Labels, seed: int | None
) -> pd.DataFrame:
    """Labelled rows. With evidence, both the world and the rows are conditioned on it."""
    rows = whole_number("rows", rows, most=MAX_SIMULATED_VALUES // len(ensemble.variables))
    setting, seen = encode_question(ensemble.variables, do, given)
    seed, device = resolve_seed(seed), ensemble.device
    generator = torch_generator(child_seed(seed, 0), device)
    program = _draw_world(ensemble, setting, seen, generator)
    # Pyro draws from torch's global generators, so those are borrowed and put back.
    with torch.random.fork_rng([device] if device.type == "cuda" else []), poutine.block():
        index = device.index or 0
        source = torch.cuda.default_generators[index] if device.type == "cuda" else None
        (source or torch.default_generator).manual_seed(child_seed(seed, 1))
        if seen:
            values = _rows_given(program, rows, setting, seen, generator)
        else:
            values, _ = _weighted_rows(program, rows, setting, {})
    # torch's counts wrap round at the end of its integers.
    check_finite(values.masked_fill(values.abs() == 2.0**63, torch.inf))
    return decode_rows(ensemble.variables, values)


def _draw_world(ensemble: Ensemble, do: Codes, given: Codes, generator: torch.Generator) -> Program:
    """A model with fixed parameters, drawn in proportion to its probability of the evidence."""
    count = _CANDIDATE_WORLDS if given else 1
    graphs = (uniform(generator, count) * len(ensemble.draws)).long().cpu()
    families = ensemble.draws.families(graphs)
    worlds, world = Worlds(ensemble, families, generator), 0
    if given:
        noise = uniform(generator, worlds.nodes, count, _ROWS_PER_CANDIDATE)
        rows = worlds.simulate(noise, {**do, **given})
        evidence = worlds.log_likelihood(rows, given).logsumexp(1)
        world = int(pick(evidence.clamp(min=-1e300).softmax(0), uniform(generator, 1)))
    worlds.warn_if_unlearned({**do, **given})
    parameters = worlds.parameters(world)
    cpds = [ensemble.cpd(family) for family in families[world].tolist()]
    return Program(ensemble.variables, [cpd.fixed_at(parameters[cpd.node]) for cpd in cpds])


def _weighted_rows(
    program: Program, rows: int, do: Codes, given: Codes
) -> tuple[torch.Tensor, torch.Tensor]:
    """[rows, nodes] values with the evidence held, and each row's log probability of it."""
    evidence = program.at_sites(given)
    trace = poutine.trace(poutine.condition(program.with_codes_set(do), evidence)).get_trace(rows)
    columns = [column.expand(rows).double() for column in trace.nodes["_RETURN"]["value"].values()]
    log_weights = torch.zeros_like(columns[0])
    for site, value in evidence.items():
        log_weights += trace.nodes[site]["fn"].log_prob(value)
    return torch.stack(columns, 1), log_weights


def _rows_given(
    program: Program, rows: int, do: Codes, given: Codes, generator: torch.Generator
) -> torch.Tensor:
    """Resample from a pool of weighted rows that is worth many times the rows asked for."""
    most = max(rows, _MOST_PROPOSED_CELLS // len(program.variables))
    pool = min(most, max(_SPARE * rows, 4096))
    while True:
        values, log_weights = _weighted_rows(program, pool, do, given)
        possible = bool(log_weights.max() > -torch.inf)
        worth = effective_count(log_weights.softmax(0)) if possible else 0
        if worth >= _SPARE * rows / 2 or pool == most:
            break
        pool = min(most, int(pool * _SPARE * rows / max(worth, 1)))
    check_possible(possible)
    warn_if_few(worth, "simulated rows", "the sample", needed=rows / 2)
    return values[pick(log_weights.softmax(0), uniform(generator, rows))]
