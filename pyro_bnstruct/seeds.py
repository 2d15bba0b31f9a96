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
    """Check the given seed, or draw a fresh one from the operating system."""
    return secrets.randbits(53) if seed is None else whole_number("seed", seed, least=0)


def child_seed(seed: int, *path: int) -> int:
    """Derive the seed of an independent stream, which the integers in `path` identify."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1, np.uint64)[0] >> 11)


def torch_generator(seed: int, device: torch.device | str = "cpu") -> torch.Generator:
    """Make a generator on `device`. The seed is hashed because torch keeps only its low 32 bits."""
    return torch.Generator(device).manual_seed(child_seed(seed))


@contextmanager
def borrowed_generator(seed: int) -> Iterator[None]:
    """Seed torch's global generator inside the block, and restore its state afterwards.

    This serves a user's Pyro code, which cannot draw from a private generator.
    """
    with _BORROWED, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def uniform(generator: torch.Generator, *shape: int) -> torch.Tensor:
    """Draw float64 values from [0, 1) on the generator's device."""
    return torch.rand(shape, generator=generator, dtype=torch.float64, device=generator.device)


def hashed_uniform(seeds: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
    """Give the values in [0, 1) that have these numbers in the streams with these int64 seeds.

    This is SplitMix64. A compiled loop can compute just the values that it needs, and gets the same
    ones as its twin in torch.
    """

    def shifted(words: torch.Tensor, bits: int) -> torch.Tensor:
        return words >> bits & (1 << 64 - bits) - 1

    words = seeds + numbers * (0x9E3779B97F4A7C15 - 2**64)
    for bits, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ shifted(words, bits)) * (factor - 2**64)
    return shifted(words ^ shifted(words, 31), 11).double() / 2**53


def normal(generator: torch.Generator, *shape: int) -> torch.Tensor:
    """Draw float64 standard normal values on the generator's device."""
    return torch.randn(shape, generator=generator, dtype=torch.float64, device=generator.device)


def pick(weights: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """Draw an index along the last axis in proportion to `weights`, from uniform `noise`.

    `weights` is [..., options]; `noise` and the result are [..., draws]. An option of weight zero
    is never drawn, unless all are zero: then the first is.
    """
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, (1 - noise) * cumulative[..., -1:])
