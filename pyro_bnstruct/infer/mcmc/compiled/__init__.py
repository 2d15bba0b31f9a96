"""The sampler's inner loops in C. They are built on installation where there is a compiler.

Each takes the same noise to the same result as its twin in Python, which serves everywhere else.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

loops: Any = find_spec(f"{__name__}._loops") and import_module(f"{__name__}._loops")


def serves(device: torch.device) -> bool:
    return loops is not None and device.type == "cpu"


def buffers(*arrays: torch.Tensor | np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(a.numpy() if isinstance(a, torch.Tensor) else a) for a in arrays]
