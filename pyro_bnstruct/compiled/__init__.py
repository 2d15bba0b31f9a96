"""The inner loops in C. They are built on installation where there is a compiler.

The determinants, and the moves of graphs and of orders, also have a twin in torch, which takes the
same input and noise to the same result and serves on a GPU or without a compiler. The loops over
missing cells exist only in C.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

loops: Any = find_spec(f"{__name__}._loops") and import_module(f"{__name__}._loops")


def required() -> Any:
    """Give the compiled loops, for work that has no other form."""
    if loops is None:
        raise ImportError(
            "Missing cells are sampled by compiled loops, but pyro-bnstruct was installed without "
            "a C compiler. Install one, such as gcc or clang, and then run: "
            "pip install --force-reinstall --no-deps --no-cache-dir with the same source as before."
        )
    return loops


def serves(device: torch.device) -> bool:
    """Say whether the compiled loops are installed and can run on this device."""
    return loops is not None and device.type == "cpu"


def buffers(*arrays: torch.Tensor | np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(a.numpy() if isinstance(a, torch.Tensor) else a) for a in arrays]
