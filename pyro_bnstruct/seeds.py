"""Private random streams, so that a seed fixes a result and no global generator is advanced."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .checks import whole_number

_BORROWED = threading.RLock()


def resolve_seed(seed: int | None) -> int:
    """The given seed, or a fresh one from the operating system."""
    return secrets.randbits(53) if seed is None else whole_number("seed", seed, least=0)


def child_seed(seed: int, *path: int) -> int:
    """The seed of an independent stream, named by `path`."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1, np.uint64)[0] >> 11)


def torch_generator(seed: int, device: torch.device | str = "cpu") -> torch.Generator:
    """A generator on `device`. The seed is hashed because torch keeps only its low 32 bits."""
    return torch.Generator(device).manual_seed(child_seed(seed))


@contextmanager
def borrowed_generator(seed: int) -> Iterator[None]:
    """For a user's code, which can only draw from torch's global generator. That is put back."""
    with _BORROWED, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def uniform(generator: torch.Generator, *shape: int) -> torch.Tensor:
    """Float64 draws from [0, 1) on the generator's device."""
    return torch.rand(shape, generator=generator, dtype=torch.float64, device=generator.device)


def normal(generator: torch.Generator, *shape: int) -> torch.Tensor:
    """Float64 standard normal draws on the generator's device."""
    return torch.randn(shape, generator=generator, dtype=torch.float64, device=generator.device)


def pick(weights: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """Draw an index along the last axis in proportion to `weights`, from uniform `noise`.

    `weights` is [..., options]; `noise` and the result are [..., draws]. An option of weight zero
    is never drawn, unless all are zero: then the first is.
    """
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, (1 - noise) * cumulative[..., -1:])
