"""Writing and reading the chains of an MCMC result, so that a loaded run continues exactly."""

from __future__ import annotations

import torch

from ..infer.mcmc.chains import Chains
from ..infer.mcmc.gaps.target import GapTarget
from ..infer.mcmc.heated import BandedTable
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
from ..infer.mcmc.tuning import Tuning
from ..space.constraints import Constraints
from ..space.table import ScoreTable
from . import gaps
from .arrays import Arrays, require_within
from .schema import ChainsEntry, RunEntry


def write_precision(arrays: Arrays, found: EdgePrecision) -> None:
    arrays.put(probs=found.probs, se=found.se, ess=found.ess)
    arrays.put(r_hat=found.r_hat, dissent=found.dissent)


def read_precision(arrays: Arrays) -> EdgePrecision:
    return EdgePrecision(
        probs=arrays.tensor("probs"),
        se=arrays.tensor("se"),
        ess=arrays.tensor("ess"),
        r_hat=arrays.tensor("r_hat"),
        dissent=arrays.tensor("dissent"),
    )


def write_checkpoint(arrays: Arrays, checkpoint: Checkpoint) -> ChainsEntry:
    target, table = checkpoint.target, checkpoint.target.table
    arrays.put(parents=table.parents, scores=table.scores, log_weights=table.log_weights)
    arrays.put(start=checkpoint.start)
    if isinstance(target, GapTarget):
        gaps.write_model(arrays.within("gaps"), target.model)
    return ChainsEntry(
        starts=list(table.starts),
        narrowed=checkpoint.narrowed,
        seed=checkpoint.seed,
        exact_draws=checkpoint.exact_draws,
        runs=[_write_run(arrays.within(f"run{i}"), run) for i, run in enumerate(checkpoint.runs)],
    )


def read_checkpoint(
    arrays: Arrays, entry: ChainsEntry, space: Constraints, pruning_bound: float
) -> Checkpoint:
    """Read the chains. Their runs come back without moves, which the settings supply later."""
    parents, starts = arrays.tensor("parents").long(), tuple(entry["starts"])
    if starts[-1] != len(parents) or len(starts) != len(space.limits) + 1:
        raise ValueError("its chains do not fit their table")
    require_within(parents, 0, len(starts))
    weights = arrays.tensor("scores"), arrays.tensor("log_weights")
    banded = BandedTable.of(ScoreTable(starts, parents, *weights, pruning_bound))
    target = Target(banded)
    if "gaps/terms/views" in arrays:
        target = GapTarget(banded, gaps.read_model(arrays.within("gaps")))
    runs = (_read_run(arrays.within(f"run{i}"), run, target) for i, run in enumerate(entry["runs"]))
    return Checkpoint(
        target=target,
        space=space,
        narrowed=entry["narrowed"],
        start=arrays.optional("start"),
        seed=entry["seed"],
        runs=tuple(runs),
        exact_draws=entry["exact_draws"],
    )


def _write_run(arrays: Arrays, run: ChainRun) -> RunEntry:
    state, tuning, tally, ladders = run.state, run.tuning, run.tally, run.state.ladders
    arrays.put(rows=state.chains.rows, orders=state.orders)
    arrays.put(slots=ladders.slots, heading=ladders.heading)
    arrays.put(betas=tuning.betas, affinity=tuning.scan.affinity, chances=tuning.shortlists.chances)
    arrays.put(candidates=tuning.order_sums and tuning.order_sums.candidates)
    arrays.put(jumps=tuning.jumps, jump_odds=tuning.jump_odds)
    arrays.put(swap_chance=tally.swap_chance, round_trips=tally.round_trips)
    if tally.steps:
        arrays.put(steps=torch.stack([counts for _, counts in tally.steps]))
    if run.draws:
        arrays.put(draws=run.cold_graphs(), traces=torch.stack([s for _, s in run.draws]))
    if run.scouts is not None:
        write_precision(arrays.within("scouts"), run.scouts)
    gaps.write_cells(arrays, run)
    return RunEntry(
        seed=run.seed,
        thin=run.thin,
        began=run.began,
        sweeps=run.sweeps,
        work=run.work,
        warm=run.warm,
        interrupted=run.interrupted,
        parity=ladders.parity,
        shortlist_length=tuning.shortlists.length,
        own_steps=dict(tuning.own_steps),
        own_work=tuning.own_work,
        blocks_per_listing=tuning.blocks_per_listing,
        kept_every=run.kept.every,
        swaps=tally.swaps,
        tried=dict(tally.tried),
        changed={move: counts.tolist() for move, counts in tally.changed.items()},
        steps=None if tally.steps is None else [moves for moves, _ in tally.steps],
    )


def _read_run(arrays: Arrays, entry: RunEntry, target: Target) -> ChainRun:
    tuning = _read_tuning(arrays, entry, target.table)
    drawn = [arrays.tensor("draws"), arrays.tensor("traces")] if "draws" in arrays else []
    scouts = arrays.within("scouts", "cpu")
    return ChainRun(
        seed=entry["seed"],
        state=_read_state(arrays, entry, target, tuning.order_sums),
        tuning=tuning,
        tally=_read_tally(arrays, entry, target.table),
        draws=tuple(zip(*drawn, strict=True)),
        thin=entry["thin"],
        began=entry["began"],
        sweeps=entry["sweeps"],
        work=entry["work"],
        warm=entry["warm"],
        interrupted=entry["interrupted"],
        scouts=read_precision(scouts) if "probs" in scouts else None,
        kept=gaps.read_kept(arrays.within("kept"), entry["kept_every"]),
    )


def _read_state(arrays: Arrays, entry: RunEntry, target: Target, sums: OrderSums | None) -> State:
    table, rows, orders = target.table, arrays.tensor("rows"), arrays.optional("orders")
    starts, slots = rows.new_tensor(table.starts), arrays.tensor("slots")
    require_within(rows, starts[:-1], starts[1:])
    if len(rows) != slots.numel() or not _orders_fit(orders, rows, slots, sums):
        raise ValueError("its chains do not fit their ladders")
    levels = slots.flatten().argsort() % slots.shape[1]
    ladders = Ladders(slots, levels, arrays.tensor("heading"), entry["parity"])
    cells = gaps.read_completions(arrays.within("completions"), target)
    return State(Chains(table, rows), ladders, orders, cells)


def _orders_fit(
    orders: torch.Tensor | None, rows: torch.Tensor, slots: torch.Tensor, sums: OrderSums | None
) -> bool:
    """Say whether every heated order is well formed, and allows the graph beside it."""
    if orders is None or sums is None:
        return orders is None and (sums is None or slots.shape[1] == 1)
    if orders.shape != rows.shape or not torch.equal(sums.coded(sums.places(orders)), orders):
        return False
    return not (sums.codes[rows] & ~orders.sort(1).values)[slots[:, 1:]].any()


def _read_tuning(arrays: Arrays, entry: RunEntry, table: ScoreTable) -> Tuning:
    candidates = arrays.optional("candidates")
    return Tuning(
        moves={},
        betas=arrays.array("betas"),
        scan=Scan(arrays.array("affinity")),
        shortlists=Shortlists.of(table, arrays.tensor("chances"), entry["shortlist_length"]),
        order_sums=None if candidates is None else OrderSums(table, candidates),
        jumps=arrays.optional("jumps"),
        jump_odds=arrays.optional("jump_odds"),
        own_steps=entry["own_steps"],
        own_work=entry["own_work"],
        blocks_per_listing=entry["blocks_per_listing"],
    )


def _read_tally(arrays: Arrays, entry: RunEntry, table: ScoreTable) -> Tally:
    moves = entry["steps"]
    steps = zip(moves, arrays.tensor("steps"), strict=True) if moves else ()
    return Tally(
        swap_chance=arrays.tensor("swap_chance"),
        round_trips=arrays.tensor("round_trips"),
        swaps=entry["swaps"],
        tried=entry["tried"],
        changed={move: table.scores.new_tensor(own) for move, own in entry["changed"].items()},
        steps=None if moves is None else tuple(steps),
    )
