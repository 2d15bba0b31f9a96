"""Writing and reading the drawn graphs, with whatever else their method reports."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..infer.bagged import BaggedResult
from ..infer.cautious.result import CautiousResult
from ..infer.exact.method import ExactResult
from ..infer.mcmc.record import RunRecord
from ..infer.mcmc.result import ChainResult
from ..infer.result import Result
from ..infer.settings import Settings
from ..space.constraints import Constraints
from .arrays import Arrays, require_within
from .chains import read_checkpoint, read_precision, write_checkpoint, write_precision
from .schema import GraphsEntry, RecordEntry, ResultEntry


def write_result(arrays: Arrays, result: Result) -> ResultEntry:
    entry = ResultEntry(
        **_write_graphs(arrays, result),
        log_evidence=None,
        log_prior_total=None,
        failures=list(result.failures) if isinstance(result, BaggedResult) else [],
        runs=[],
        chains=None,
    )
    if isinstance(result, ExactResult):
        arrays.put(exact_edge_probs=result.exact_edge_probs)
        entry["log_evidence"], entry["log_prior_total"] = (
            result.log_evidence,
            result.log_prior_total,
        )
    if isinstance(result, ChainResult):
        write_precision(arrays.within("edges"), result.precision)
        for number, record in enumerate(result.records):
            entry["runs"].append(_write_record(arrays.within(f"run{number}"), record))
        if result.checkpoint:
            entry["chains"] = write_checkpoint(arrays.within("chains"), result.checkpoint)
    return entry


def read_result(arrays: Arrays, entry: ResultEntry, data: Dataset, settings: Settings) -> Result:
    common = _read_graphs(arrays, entry, settings.constraints(data.nodes).required)
    if settings.method.name == "exact":
        assert entry["log_evidence"] is not None and entry["log_prior_total"] is not None
        return ExactResult(
            **common,
            exact_edge_probs=arrays.tensor("exact_edge_probs"),
            log_evidence=entry["log_evidence"],
            log_prior_total=entry["log_prior_total"],
        )
    if settings.method.name == "bagged":
        return BaggedResult(**common, failures=tuple(entry["failures"]))
    if settings.method.name != "mcmc":
        return Result(**common)
    checkpoint, runs = None, enumerate(entry["runs"])
    if entry["chains"]:
        own = arrays.within("chains", settings.device)
        checkpoint = read_checkpoint(own, entry["chains"], common["space"], entry["pruning_bound"])
    return ChainResult(
        **common,
        precision=read_precision(arrays.within("edges")),
        records=tuple(_read_record(arrays.within(f"run{number}"), run) for number, run in runs),
        checkpoint=checkpoint,
    )


def write_cautious(arrays: Arrays, result: Result) -> GraphsEntry | None:
    """Write the second stage of a result, if it has one."""
    if not isinstance(result, CautiousResult):
        return None
    write_precision(arrays, result.precision)
    return _write_graphs(arrays, result)


def read_cautious(arrays: Arrays, entry: GraphsEntry | None, first: Result) -> Result:
    """Add any second stage to the result of the first."""
    if entry is None:
        return first
    common, precision = _read_graphs(arrays, entry, first.space.required), read_precision(arrays)
    return CautiousResult(**common, beneath=first, precision=precision)


def _write_graphs(arrays: Arrays, result: Result) -> GraphsEntry:
    """Write the fields that every result has."""
    draws, space = result.draws, result.space
    arrays.put(choices=draws.choices, parents=draws.parents, scores=result.scores)
    arrays.put(allowed=space.allowed, limits=space.limits)
    arrays.put(shift_chances=result.shift_chances, places=result.places)
    return GraphsEntry(
        starts=list(draws.starts),
        doubts=list(result.doubts),
        interrupted=result.interrupted,
        pruning_bound=result.pruning_bound,
    )


def _read_graphs(arrays: Arrays, entry: GraphsEntry, required: np.ndarray) -> dict[str, Any]:
    return {
        "draws": _read_draws(arrays, entry["starts"], len(required)),
        "scores": arrays.tensor("scores"),
        "space": Constraints(required, arrays.array("allowed"), arrays.array("limits")),
        "doubts": tuple(entry["doubts"]),
        "interrupted": entry["interrupted"],
        "pruning_bound": entry["pruning_bound"],
        "shift_chances": arrays.optional("shift_chances"),
        "places": arrays.optional("places"),
    }


def _read_draws(arrays: Arrays, starts: list[int], nodes: int) -> GraphDraws:
    choices, parents = arrays.array("choices"), arrays.array("parents")
    count = len(arrays.array("scores"))
    if choices.shape[2] != nodes or starts[-1] != len(parents):
        raise ValueError("its graphs do not fit its variables")
    require_within(np.array(count), 1, choices[..., 0].size + 1)
    require_within(choices, 0, np.diff(starts))
    require_within(parents, 0, nodes + 1)
    return GraphDraws(arrays.tensor("choices"), tuple(starts), arrays.tensor("parents"), count)


def _write_record(arrays: Arrays, record: RunRecord) -> RecordEntry:
    arrays.put(betas=record.betas, traces=record.traces, swap_rates=record.swap_rates)
    arrays.put(round_trips=record.round_trips, step_acceptance=record.step_acceptance)
    return RecordEntry(
        acceptance={
            move: [None if math.isnan(rate) else rate for rate in rates.tolist()]
            for move, rates in record.acceptance.items()
        },
        step_moves=record.step_moves,
        warmup_sweeps=record.warmup_sweeps,
        sweeps=record.sweeps,
    )


def _read_record(arrays: Arrays, entry: RecordEntry) -> RunRecord:
    return RunRecord(
        betas=arrays.array("betas"),
        traces=arrays.array("traces"),
        acceptance={move: np.array(rates, float) for move, rates in entry["acceptance"].items()},
        swap_rates=arrays.array("swap_rates"),
        round_trips=arrays.array("round_trips"),
        step_moves=entry["step_moves"],
        step_acceptance=arrays.array("step_acceptance"),
        warmup_sweeps=entry["warmup_sweeps"],
        sweeps=entry["sweeps"],
    )
