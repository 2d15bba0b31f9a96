"""Writing and reading the file: a zip of one JSON header and NumPy arrays."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data.dataset import Dataset
from ..files import written_atomically
from ..infer.result import Result
from ..infer.settings import Settings
from .arrays import Arrays
from .labels import label_from_json, label_to_json
from .mechanisms import read_mechanisms, write_mechanisms
from .migrations import upgrade
from .results import read_cautious, read_result, write_cautious, write_result
from .rows import read_rows, write_rows
from .schema import FORMAT, VERSION, Header
from .settings import read_settings, write_settings
from .table import read_table, write_table

_HEADER = "header.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(LookupError, TypeError, AttributeError, ValueError),
)


def write(path: str | os.PathLike[str], data: Dataset, settings: Settings, result: Result) -> None:
    """Write a posterior's data, settings and result to one file, atomically."""
    arrays = Arrays()
    header = Header(
        format=FORMAT,
        version=VERSION,
        variables=write_table(arrays, data),
        conditions=list(map(label_to_json, data.named.names)),
        rows=write_rows(arrays, data),
        settings=write_settings(settings, data, result.draws),
        mechanisms=write_mechanisms(arrays.within("mechanisms"), settings.mechanisms),
        result=write_result(arrays, result.of_method),
        cautious=write_cautious(arrays.within("cautious"), result),
    )
    # A file that could not be read back must not replace one that can.
    arrays.check()
    with (
        written_atomically(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped,
    ):
        zipped.writestr(_HEADER, json.dumps(header, allow_nan=False))
        for name, array in arrays.by_path.items():
            with zipped.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str], device: str) -> tuple[Dataset, Settings, Result]:
    """Read a file of this or an earlier format version, and raise ValueError if it is damaged."""
    with open(Path(path).expanduser(), "rb") as file:
        try:
            with zipfile.ZipFile(file) as zipped:
                header = json.loads(zipped.read(_HEADER))
                if header["format"] != FORMAT or zipped.testzip() is not None:
                    raise ValueError("wrong format name or checksum")
                if header["version"] <= VERSION:
                    upgrade(header, by_path := _arrays_in(zipped))
                    return _posterior(header, Arrays(by_path), device)
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is not a saved posterior ({error!r}). "
                "Restore it from a copy, or learn and save it again."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this release reads "
        f"({VERSION}). Upgrade pyro-bnstruct."
    )


def _arrays_in(zipped: zipfile.ZipFile) -> dict[str, np.ndarray]:
    found = {}
    for name in zipped.namelist():
        if name.endswith(".npy"):
            with zipped.open(name) as member:
                found[name.removesuffix(".npy")] = np.load(member, allow_pickle=False)
    return found


def _posterior(header: Header, arrays: Arrays, device: str) -> tuple[Dataset, Settings, Result]:
    arrays.check()
    conditions = tuple(map(label_from_json, header["conditions"]))
    data = read_table(arrays, header["variables"], conditions)
    data = read_rows(arrays, header["rows"], data)
    # Missing cells are sampled on the CPU.
    device = device if data.complete else "cpu"
    own = read_mechanisms(arrays.within("mechanisms"), header["mechanisms"])
    settings = replace(read_settings(header["settings"], data), device=device, mechanisms=own)
    if header["rows"]["are_dependent"]:
        data = settings.judged(data)
    first = read_result(arrays, header["result"], data, settings)
    return data, settings, read_cautious(arrays.within("cautious"), header["cautious"], first)
