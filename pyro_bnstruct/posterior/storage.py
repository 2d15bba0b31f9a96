"""The posterior file: a zip of one JSON header and NumPy arrays. docs/file-format.md lists them."""

from __future__ import annotations

import json
import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.dataset import Dataset
from ..files import written_atomically
from ..graph.draws import GraphDraws
from ..infer.learning import Learned
from ..infer.mcmc.precision import EdgePrecision
from ..infer.mcmc.run import RunRecord
from ..infer.result import Inference
from ..infer.settings import Settings
from ..space.constraints import Constraints
from .stored_settings import settings_from_json, settings_to_json
from .stored_variables import variable_from_json, variable_to_json

FORMAT, VERSION = "pyro_bnstruct.posterior", 2
_RUN_ARRAYS = ("betas", "traces", "swap_rates", "round_trips", "step_acceptance")
_PRECISION_ARRAYS = ("probs", "se", "ess", "r_hat", "dissent")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(LookupError, TypeError, AttributeError, ValueError),
)


def write(
    path: str | os.PathLike[str], data: Dataset, settings: Settings, learned: Learned
) -> None:
    found, draws = learned.inference, learned.inference.draws
    arrays: dict[str, Any] = {
        "values": data.values,
        "intervened": data.intervened,
        "choices": draws.choices,
        "parents": draws.parents,
        "scores": found.scores,
        "allowed": learned.space.allowed,
        "limits": learned.space.limits,
    }
    if found.exact_edge_probs is not None:
        arrays["exact_edge_probs"] = found.exact_edge_probs
    if found.precision is not None:
        arrays |= {f"edges/{name}": getattr(found.precision, name) for name in _PRECISION_ARRAYS}
    for number, run in enumerate(found.runs):
        arrays |= {f"run{number}/{name}": getattr(run, name) for name in _RUN_ARRAYS}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "variables": list(map(variable_to_json, data.variables)),
        "settings": settings_to_json(settings, _table_shapes(data, draws)),
        "starts": draws.starts,
        "doubts": found.doubts,
        "interrupted": found.interrupted,
        "pruning_bound": found.pruning_bound,
        "log_evidence": found.log_evidence,
        "log_prior_total": found.log_prior_total,
        "runs": [
            {
                "acceptance": {move: rates.tolist() for move, rates in run.acceptance.items()},
                "step_moves": run.step_moves,
                "warmup_sweeps": run.warmup_sweeps,
                "sweeps": run.sweeps,
            }
            for run in found.runs
        ],
    }
    with (
        written_atomically(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped,
    ):
        zipped.writestr("header.json", json.dumps(header, allow_nan=False))
        for name, array in arrays.items():
            with zipped.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)


def _table_shapes(data: Dataset, draws: GraphDraws) -> set[tuple[int, int]]:
    states = [len(variable.states) for variable in data.variables]
    families = zip(draws.children.tolist(), draws.parent_sets, strict=True)
    shapes = ((states[child], math.prod(states[p] for p in sets)) for child, sets in families)
    return {shape for shape in shapes if all(shape)}


def read(path: str | os.PathLike[str]) -> tuple[Dataset, Settings, Learned]:
    with open(Path(path).expanduser(), "rb") as file:
        try:
            with zipfile.ZipFile(file) as zipped:
                header = json.loads(zipped.read("header.json"))
                if header["format"] != FORMAT or zipped.testzip() is not None:
                    raise ValueError("wrong format name or checksum")
                if header["version"] <= VERSION:
                    return _read(_upgraded(header), zipped)
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is not a saved posterior ({error!r}). "
                "Restore it from a copy, or learn and save it again."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this release reads "
        f"({VERSION}). Upgrade pyro-bnstruct."
    )


def _upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """Version 1 fixed each column's family for good, and had other models behind its queries."""
    if header["version"] == 1:
        header["variables"] = [v | {"stated": True, "clock": None} for v in header["variables"]]
        header["settings"]["version_1_models"] = True
    return header


def _read(header: dict[str, Any], zipped: zipfile.ZipFile) -> tuple[Dataset, Settings, Learned]:
    def array(name: str) -> np.ndarray:
        with zipped.open(f"{name}.npy") as member:
            return np.load(member, allow_pickle=False)

    def tensor(name: str) -> torch.Tensor:
        return torch.from_numpy(array(name))

    values = tensor("values")
    columns = zip(header["variables"], values.numpy().T, strict=True)
    variables = tuple(variable_from_json(stored, codes) for stored, codes in columns)
    data = Dataset(variables, values, tensor("intervened"))
    settings, scores = settings_from_json(header["settings"], data), tensor("scores")
    draws = GraphDraws(tensor("choices"), tuple(header["starts"]), tensor("parents"), len(scores))
    runs = tuple(
        RunRecord(
            **{name: array(f"run{number}/{name}") for name in _RUN_ARRAYS}
            | run
            | {"acceptance": {move: np.array(rates) for move, rates in run["acceptance"].items()}}
        )
        for number, run in enumerate(header["runs"])
    )
    found = Inference(
        draws,
        scores,
        doubts=tuple(header["doubts"]),
        interrupted=header["interrupted"],
        pruning_bound=header["pruning_bound"],
        exact_edge_probs=tensor("exact_edge_probs") if settings.method_name == "exact" else None,
        log_evidence=header["log_evidence"],
        log_prior_total=header["log_prior_total"],
        precision=EdgePrecision(*(tensor(f"edges/{n}") for n in _PRECISION_ARRAYS))
        if runs
        else None,
        runs=runs,
    )
    space = Constraints(
        settings.constraints(data.nodes).required, array("allowed"), array("limits")
    )
    _check_consistent(data, draws, space)
    return data, settings, Learned(found, space)


def _check_consistent(data: Dataset, draws: GraphDraws, space: Constraints) -> None:
    nodes = len(data.nodes)
    sizes = torch.tensor([len(v.states) if v.labelled else math.inf for v in data.variables])
    consistent = (
        data.values.shape == data.intervened.shape == (len(data), nodes)
        and bool((data.values < sizes).all())
        and space.allowed.shape == (nodes, draws.nodes)
        and 0 < len(draws) <= draws.choices[..., 0].numel()
        and draws.starts[-1] == len(draws.parents)
        and bool((draws.choices.flatten(0, 1).amax(0) < torch.tensor(draws.starts).diff()).all())
        and 0 <= int(draws.parents.min()) <= int(draws.parents.max()) <= nodes
    )
    if not consistent:
        raise ValueError("its parts do not fit together")
