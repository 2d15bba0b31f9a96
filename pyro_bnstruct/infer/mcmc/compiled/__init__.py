"""The sampler's two inner loops in C. They are built on installation where there is a compiler.

Each takes the same noise to the same result as its twin in torch, which serves everywhere else.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

# Fewer are done before a thread has started.
_CHAINS_PER_THREAD = 16

loops: Any = find_spec(f"{__name__}._loops") and import_module(f"{__name__}._loops")


def serves(device: torch.device) -> bool:
    return loops is not None and device.type == "cpu"


def over_chains(
    loop: Callable[..., None],
    chains: int,
    sizes: tuple[int, ...],
    *arrays: torch.Tensor | np.ndarray,
) -> None:
    """Spread the chains over as many threads as torch has. They write to their own rows only."""
    buffers = [
        np.ascontiguousarray(a.numpy() if isinstance(a, torch.Tensor) else a) for a in arrays
    ]
    parts = max(1, min(torch.get_num_threads(), chains // _CHAINS_PER_THREAD))
    own, *others = ((chains * i // parts, chains * (i + 1) // parts) for i in range(parts))
    with ThreadPoolExecutor(parts) as pool:
        pending = [pool.submit(loop, (*span, chains, *sizes), *buffers) for span in others]
        loop((*own, chains, *sizes), *buffers)
    for task in pending:
        task.result()
