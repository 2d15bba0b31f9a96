"""The checkpoint of an MCMC result in a file, from which it goes on exactly as it would have."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

import torch

from ..infer.mcmc.chains import Chains
from ..infer.mcmc.gaps.model import GapModel
from ..infer.mcmc.gaps.sample import CellSample
from ..infer.mcmc.ladder import Ladders
from ..infer.mcmc.orders.sums import OrderSums
from ..infer.mcmc.precision import EdgePrecision
from ..infer.mcmc.result import Checkpoint
from ..infer.mcmc.run import ChainRun
from ..infer.mcmc.scan import Scan
from ..infer.mcmc.shortlists import Shortlists
from ..infer.mcmc.state import State
from ..infer.mcmc.tally import Tally
from ..infer.mcmc.target import Target
from ..infer.mcmc.tuning import GapTuning, Tuning
from ..space.constraints import Constraints
from ..space.table import ScoreTable
from . import stored_gaps
from .archive import Archive

_RUN_NUMBERS = ("seed", "thin", "began", "sweeps", "work", "warm", "interrupted")


def write_precision(archive: Archive, precision: EdgePrecision) -> None:
    archive.put(**vars(precision))


def read_precision(archive: Archive) -> EdgePrecision:
    return EdgePrecision(*(archive.tensor(field.name) for field in fields(EdgePrecision)))


def write_checkpoint(archive: Archive, checkpoint: Checkpoint) -> dict[str, Any]:
    table = checkpoint.target.table
    archive.put(parents=table.parents.short(), scores=table.scores, log_weights=table.log_weights)
    archive.put(start=checkpoint.start)
    if checkpoint.target.gaps:
        stored_gaps.write_model(archive.within("gaps"), checkpoint.target.gaps)
    return {
        "starts": table.starts,
        "narrowed": checkpoint.narrowed,
        "seed": checkpoint.seed,
        "exact_draws": checkpoint.exact_draws,
        "runs": [_write_run(archive.within(f"run{i}"), r) for i, r in enumerate(checkpoint.runs)],
    }


def read_checkpoint(
    archive: Archive, stored: dict[str, Any], space: Constraints, pruning_bound: float
) -> Checkpoint:
    """Its runs have no moves, which the settings give them."""
    weights = archive.tensor("scores"), archive.tensor("log_weights")
    parents = archive.tensor("parents").long()
    table = ScoreTable(tuple(stored["starts"]), parents, *weights, pruning_bound)
    gaps = None
    if "gaps/terms/families" in archive:
        gaps = stored_gaps.read_model(archive.within("gaps"), len(parents))
    runs = (
        _read_run(archive.within(f"run{i}"), r, table, gaps) for i, r in enumerate(stored["runs"])
    )
    return Checkpoint(
        target=Target.of(table, gaps),
        space=space,
        narrowed=stored["narrowed"],
        start=archive.optional("start"),
        seed=stored["seed"],
        runs=tuple(runs),
        exact_draws=stored["exact_draws"],
    )


def _write_run(archive: Archive, run: ChainRun) -> dict[str, Any]:
    state, tuning, tally, ladders = run.state, run.tuning, run.tally, run.state.ladders
    archive.put(rows=state.chains.rows, orders=state.orders)
    archive.put(slots=ladders.slots, heading=ladders.heading)
    archive.put(
        betas=tuning.betas, affinity=tuning.scan.affinity, chances=tuning.shortlists.chances
    )
    archive.put(candidates=tuning.order_sums and tuning.order_sums.candidates, jumps=tuning.jumps)
    archive.put(swap_chance=tally.swap_chance, round_trips=tally.round_trips)
    if tally.steps:
        archive.put(steps=torch.stack([counts for _, counts in tally.steps]))
    if run.draws:
        archive.put(draws=run.cold_graphs(), traces=torch.stack([s for _, s in run.draws]))
    if run.scouts is not None:
        write_precision(archive.within("scouts"), run.scouts)
    gaps = None
    if state.completions is not None and tuning.gaps:
        stored_gaps.write_arrays(archive.within("completions"), state.completions)
        stored_gaps.write_sample(archive.within("kept"), run.cells)
        archive.put(log_odds=tuning.gaps.log_odds)
        gaps = {"work": tuning.gaps.work, "bridges": tuning.gaps.bridges, "every": run.cells.every}
    return {name: getattr(run, name) for name in _RUN_NUMBERS} | {
        "gaps": gaps,
        "parity": ladders.parity,
        "menu_length": tuning.shortlists.length,
        "swaps": tally.swaps,
        "tried": dict(tally.tried),
        "changed": {move: counts.tolist() for move, counts in tally.changed.items()},
        "steps": tally.steps and [moves for moves, _ in tally.steps],
    }


def _read_run(
    archive: Archive, stored: dict[str, Any], table: ScoreTable, model: GapModel | None
) -> ChainRun:
    slots, candidates = archive.tensor("slots"), archive.optional("candidates")
    levels = slots.flatten().argsort() % slots.shape[1]
    ladders = Ladders(slots, levels, archive.tensor("heading"), stored["parity"])
    state = State(Chains(table, archive.tensor("rows")), ladders, archive.optional("orders"))
    tuning = Tuning(
        moves={},
        betas=archive.array("betas"),
        scan=Scan(archive.array("affinity")),
        shortlists=Shortlists.of(table, archive.tensor("chances"), stored["menu_length"]),
        jumps=archive.optional("jumps"),
        order_sums=None if candidates is None else OrderSums(table, candidates),
    )
    _check_fit(state, tuning)
    cells = CellSample()
    if model and (gaps := stored["gaps"]):
        completions = stored_gaps.read_completions(
            archive.within("completions"), model.layout, len(state.chains)
        )
        state = replace(state, completions=completions)
        tuning = replace(
            tuning, gaps=GapTuning(gaps["work"], gaps["bridges"], archive.tensor("log_odds"))
        )
        cells = stored_gaps.read_sample(archive.within("kept"), gaps["every"])
    steps = stored["steps"] and zip(stored["steps"], archive.tensor("steps"), strict=True)
    tally = Tally(
        swap_chance=archive.tensor("swap_chance"),
        round_trips=archive.tensor("round_trips"),
        swaps=stored["swaps"],
        tried=stored["tried"],
        changed={
            move: table.scores.new_tensor(counts) for move, counts in stored["changed"].items()
        },
        steps=None if steps is None else tuple(steps),
    )
    drawn = [archive.tensor("draws"), archive.tensor("traces")] if "draws" in archive else []
    scouts = archive.within("scouts", "cpu")
    return ChainRun(
        state=state,
        tuning=tuning,
        tally=tally,
        cells=cells,
        draws=tuple(zip(*drawn, strict=True)),
        scouts=read_precision(scouts) if "probs" in scouts else None,
        **{name: stored[name] for name in _RUN_NUMBERS},
    )


def _check_fit(state: State, tuning: Tuning) -> None:
    """The compiled loops follow these numbers into memory, unchecked."""
    table, rows, sums = state.chains.table, state.chains.rows, tuning.order_sums
    nodes = torch.arange(table.nodes, device=table.device)
    heated = rows if state.orders is None else state.orders
    fits = (
        rows.dtype == heated.dtype == torch.int64
        and tuning.betas.dtype == table.log_weights.cpu().numpy().dtype == float
        and tuning.betas.shape == state.ladders.slots.shape[1:]
        and heated.shape == (state.ladders.slots.numel(), table.nodes)
        and tuning.scan.affinity.shape == (table.nodes, table.nodes)
        and len(table.parents)
        == len(table.log_weights)
        == len(tuning.shortlists.chances)
        == table.starts[-1]
        and 0 <= table.parents.min() <= table.parents.max() <= table.nodes
        and rows.min() >= 0
        and bool((table.children[rows] == nodes).all())
        and (sums is None) == (state.orders is None)
        and (sums is None or torch.equal(sums.coded(sums.places(heated)), heated))
    )
    if not fits:
        raise ValueError("its chains do not fit their table")
