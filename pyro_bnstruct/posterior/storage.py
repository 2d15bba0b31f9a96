"""The posterior file: a zip of one JSON header and NumPy arrays. docs/file-format.md lists them."""

from __future__ import annotations

import json
import math
import os
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.context import Context
from ..data.dataset import Dataset
from ..files import written_atomically
from ..graph.draws import GraphDraws
from ..infer.result import Result
from ..infer.settings import Settings
from ..space.constraints import Constraints
from .archive import Archive
from .stored_labels import label_from_json, label_to_json
from .stored_mechanisms import read_mechanisms, write_mechanisms
from .stored_results import read_result, write_result
from .stored_settings import settings_from_json, settings_to_json
from .stored_variables import variable_from_json, variable_to_json

FORMAT, VERSION = "pyro_bnstruct.posterior", 5
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(LookupError, TypeError, AttributeError, ValueError),
)


def write(path: str | os.PathLike[str], data: Dataset, settings: Settings, result: Result) -> None:
    header = {
        "format": FORMAT,
        "version": VERSION,
        "variables": list(map(variable_to_json, data.variables)),
        "covariates": list(map(variable_to_json, data.context.covariates)),
        "conditions": list(map(label_to_json, data.context.names)),
        "settings": settings_to_json(settings, _table_shapes(data, result.draws)),
    }
    with (
        written_atomically(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped,
    ):
        Archive(zipped).put(
            values=data.values, intervened=data.intervened, counts=data.counts.long()
        )
        Archive(zipped).put(covariates=data.context.values, conditions=data.context.named)
        header |= write_result(Archive(zipped), result)
        own = write_mechanisms(Archive(zipped).within("mechanisms"), settings.mechanisms)
        header |= {"mechanisms": own}
        zipped.writestr("header.json", json.dumps(header, allow_nan=False))


def _table_shapes(data: Dataset, draws: GraphDraws) -> set[tuple[int, int]]:
    states = [len(variable.states) for variable in data.variables]
    parent_sets = zip(draws.children.tolist(), draws.parent_tuples, strict=True)
    shapes = ((states[child], math.prod(states[p] for p in sets)) for child, sets in parent_sets)
    return {shape for shape in shapes if all(shape)}


def read(path: str | os.PathLike[str], device: str) -> tuple[Dataset, Settings, Result]:
    with open(Path(path).expanduser(), "rb") as file:
        try:
            with zipfile.ZipFile(file) as zipped:
                header = json.loads(zipped.read("header.json"))
                if header["format"] != FORMAT or zipped.testzip() is not None:
                    raise ValueError("wrong format name or checksum")
                if header["version"] <= VERSION:
                    return _read(_upgraded(header), Archive(zipped), device)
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
    """Version 1 fixed each column's family for good, and had other models behind its queries.
    Versions 1 and 2 kept no chains, and 1 to 3 no counts, missing cells, shifts or covariates.
    Versions 1 to 4 had no mechanisms of the user's.
    """
    header.setdefault("mechanisms", {"reads": {}, "fits": {}})
    header.setdefault("chains", None)
    header["settings"].setdefault("shifts", None)
    if header["version"] == 1:
        header["variables"] = [v | {"stated": True, "clock": None} for v in header["variables"]]
        header["settings"]["version_1_models"] = True
    return header


def _read(
    header: dict[str, Any], archive: Archive, device: str
) -> tuple[Dataset, Settings, Result]:
    values = archive.tensor("values")
    columns = zip(header["variables"], values.numpy().T, strict=True)
    variables = tuple(
        variable_from_json(stored, codes[~np.isnan(codes)]) for stored, codes in columns
    )
    counts, context = torch.ones(len(values)), Context.none(values)
    if header["version"] > 3:
        counts, covariates = archive.tensor("counts"), archive.tensor("covariates")
        columns = zip(header["covariates"], covariates.numpy().T, strict=True)
        adjusted = tuple(variable_from_json(stored, codes) for stored, codes in columns)
        names = tuple(map(label_from_json, header["conditions"]))
        context = Context(adjusted, covariates, names, archive.tensor("conditions"))
    data = Dataset(variables, values, archive.tensor("intervened"), counts.double(), context)
    device = device if data.complete else "cpu"
    own = read_mechanisms(archive.within("mechanisms"), header["mechanisms"])
    settings = replace(settings_from_json(header["settings"], data), device=device, mechanisms=own)
    result = read_result(archive, header, settings.constraints(data.nodes).required, device)
    _check_consistent(data, result.draws, result.space)
    return data, settings, result


def _check_consistent(data: Dataset, draws: GraphDraws, space: Constraints) -> None:
    nodes = len(data.nodes)
    sizes = torch.tensor([len(v.states) if v.labelled else math.inf for v in data.variables])
    consistent = (
        data.values.shape == data.intervened.shape == (len(data), nodes)
        and data.counts.shape
        == data.context.named.shape
        == data.context.values.shape[:1]
        == (len(data),)
        and int(data.context.named.max()) < len(data.context.names)
        and bool(((data.values < sizes) | data.missing).all() and data.counts.min() > 0)
        and space.allowed.shape == (nodes, draws.nodes)
        and 0 < len(draws) <= draws.choices[..., 0].numel()
        and draws.starts[-1] == len(draws.parents)
        and bool((draws.choices.flatten(0, 1).amax(0) < torch.tensor(draws.starts).diff()).all())
        and 0 <= int(draws.parents.min()) <= int(draws.parents.max()) <= nodes
    )
    if not consistent:
        raise ValueError("its parts do not fit together")
