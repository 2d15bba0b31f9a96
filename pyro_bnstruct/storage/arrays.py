"""The named arrays of a file, held to the schema as they are put in and taken out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from .schema import ARRAYS, FIXED_AXES, Array

_NUMBERED = re.compile(r"(?<=run)\d+(?=/)|(?<=^mechanisms/)\w+(?=/)")


def _declared(path: str) -> Array:
    return ARRAYS[_NUMBERED.sub("*", path)]


@dataclass(frozen=True)
class Arrays:
    """A view of one `folder` of a file's arrays.

    All views share the dict `by_path`. Tensors that are read go onto `device`.
    """

    by_path: dict[str, np.ndarray] = field(default_factory=dict)
    folder: str = ""
    device: str = "cpu"

    def within(self, folder: str, device: str | None = None) -> Arrays:
        return replace(self, folder=f"{self.folder}{folder}/", device=device or self.device)

    def put(self, **arrays: Any) -> None:
        """Add arrays or tensors in their declared types, and skip any that is None."""
        for name, array in arrays.items():
            if array is not None:
                array = array.cpu().numpy() if isinstance(array, torch.Tensor) else array
                path = self.folder + name
                self.by_path[path] = np.asarray(array, _declared(path).dtype)

    def __contains__(self, name: str) -> bool:
        return self.folder + name in self.by_path

    def array(self, name: str) -> np.ndarray:
        path = self.folder + name
        return np.ascontiguousarray(self.by_path[path], _declared(path).dtype)

    def tensor(self, name: str) -> torch.Tensor:
        return torch.from_numpy(self.array(name)).to(self.device)

    def optional(self, name: str) -> torch.Tensor | None:
        return self.tensor(name) if name in self else None

    def check(self) -> None:
        """Refuse an array that the schema lacks, or that has another shape or a wider type."""
        lengths = dict(FIXED_AXES)
        for path, array in self.by_path.items():
            dtype, axes = _declared(path)
            owner = path[: found.end()] if (found := _NUMBERED.search(path)) else ""
            names = [owner + axis if axis[0] == "." else axis for axis in axes.split()]
            shape = tuple(
                lengths.setdefault(*pair) for pair in zip(names, array.shape, strict=True)
            )
            if array.shape != shape or (dtype and not np.can_cast(array.dtype, dtype)):
                raise ValueError(f"its array {path} has the wrong type or shape")


def require_within(array: Any, least: Any, below: Any) -> None:
    """Refuse positions out of range. The compiled loops follow them into memory, unchecked."""
    if not ((least <= array) & (array < below)).all():
        raise ValueError("its parts do not fit together")
