"""Each method's result in a file."""

from __future__ import annotations

from functools import singledispatch
from typing import Any

import numpy as np

from ..graph.draws import GraphDraws
from ..infer.bagged import BaggedResult
from ..infer.exact.method import ExactResult
from ..infer.mcmc.record import RunRecord
from ..infer.mcmc.result import ChainResult
from ..infer.result import Result
from ..space.constraints import Constraints
from .archive import Archive
from .stored_chains import read_checkpoint, read_precision, write_checkpoint, write_precision

Header = dict[str, Any]
_RUN_ARRAYS = ("betas", "traces", "swap_rates", "round_trips", "step_acceptance")


def write_result(archive: Archive, result: Result) -> Header:
    """Write its arrays, and return its part of the header."""
    draws, space = result.draws, result.space
    archive.put(choices=draws.choices, parents=draws.parents, scores=result.scores)
    archive.put(allowed=space.allowed, limits=space.limits, shift_chances=result.shift_chances)
    return _write_own(result, archive) | {
        "starts": draws.starts,
        "doubts": result.doubts,
        "interrupted": result.interrupted,
        "pruning_bound": result.pruning_bound,
    }


def read_result(archive: Archive, header: Header, required: np.ndarray, device: str) -> Result:
    scores, starts = archive.tensor("scores"), tuple(header["starts"])
    result = Result(
        draws=GraphDraws(archive.tensor("choices"), starts, archive.tensor("parents"), len(scores)),
        scores=scores,
        space=Constraints(required, archive.array("allowed"), archive.array("limits")),
        doubts=tuple(header["doubts"]),
        interrupted=header["interrupted"],
        pruning_bound=header["pruning_bound"],
        shift_chances=archive.optional("shift_chances"),
    )
    read_own = _READERS.get(header["settings"]["method"]["name"])
    return read_own(result, archive, header, device) if read_own else result


@singledispatch
def _write_own(result: Result, archive: Archive) -> Header:
    return {}


@_write_own.register(ExactResult)
def _write_exact(result: ExactResult, archive: Archive) -> Header:
    archive.put(exact_edge_probs=result.exact_edge_probs)
    return {"log_evidence": result.log_evidence, "log_prior_total": result.log_prior_total}


def _read_exact(result: Result, archive: Archive, header: Header, device: str) -> Result:
    return ExactResult(
        **vars(result),
        exact_edge_probs=archive.tensor("exact_edge_probs"),
        log_evidence=header["log_evidence"],
        log_prior_total=header["log_prior_total"],
    )


@_write_own.register(ChainResult)
def _write_chains(result: ChainResult, archive: Archive) -> Header:
    write_precision(archive.within("edges"), result.precision)
    runs = []
    for number, record in enumerate(result.records):
        archive.within(f"run{number}").put(**{name: getattr(record, name) for name in _RUN_ARRAYS})
        acceptance = {
            move: np.where(np.isnan(rates), None, rates.astype(object)).tolist()  # type: ignore[call-overload]
            for move, rates in record.acceptance.items()
        }
        plain = {name: value for name, value in vars(record).items() if name not in _RUN_ARRAYS}
        runs.append(plain | {"acceptance": acceptance})
    checkpoint = result.checkpoint and write_checkpoint(archive.within("chains"), result.checkpoint)
    return {"runs": runs, "chains": checkpoint}


def _read_chains(result: Result, archive: Archive, header: Header, device: str) -> Result:
    records = []
    for number, run in enumerate(header["runs"]):
        arrays = {name: archive.within(f"run{number}").array(name) for name in _RUN_ARRAYS}
        acceptance = {move: np.array(rates, float) for move, rates in run["acceptance"].items()}
        records.append(RunRecord(**arrays | run | {"acceptance": acceptance}))
    stored, chains = header["chains"], archive.within("chains", device)
    return ChainResult(
        **vars(result),
        precision=read_precision(archive.within("edges")),
        records=tuple(records),
        checkpoint=stored and read_checkpoint(chains, stored, result.space, result.pruning_bound),
    )


def _read_bagged(result: Result, archive: Archive, header: Header, device: str) -> Result:
    return BaggedResult(**vars(result))


_READERS = {"exact": _read_exact, "bagged": _read_bagged, "mcmc": _read_chains}
