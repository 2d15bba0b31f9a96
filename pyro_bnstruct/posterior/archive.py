"""The arrays of a posterior file, by name."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch


@dataclass(frozen=True)
class Archive:
    """A folder of NumPy arrays in a zip file. Tensors are read onto `device`."""

    zipped: zipfile.ZipFile
    folder: str = ""
    device: str = "cpu"

    def within(self, folder: str, device: str | None = None) -> Archive:
        return Archive(self.zipped, f"{self.folder}{folder}/", device or self.device)

    def put(self, **arrays: Any) -> None:
        """None is left out."""
        for name, array in arrays.items():
            if array is not None:
                array = array.cpu() if isinstance(array, torch.Tensor) else array
                with self.zipped.open(f"{self.folder}{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asarray(array), allow_pickle=False)

    def __contains__(self, name: str) -> bool:
        return f"{self.folder}{name}.npy" in self.zipped.NameToInfo

    def array(self, name: str) -> np.ndarray:
        with self.zipped.open(f"{self.folder}{name}.npy") as member:
            return np.load(member, allow_pickle=False)

    def tensor(self, name: str) -> torch.Tensor:
        return torch.from_numpy(self.array(name)).to(self.device)

    def optional(self, name: str) -> torch.Tensor | None:
        return self.tensor(name) if name in self else None
