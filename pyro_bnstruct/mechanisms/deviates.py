"""The standard normal distribution, far into its tails."""

from __future__ import annotations

import math

import torch


def deviate(noise: torch.Tensor) -> torch.Tensor:
    """The finite normal deviate at uniform noise."""
    return torch.special.ndtri(noise.clamp(1e-15, 1 - 1e-15))


def log_normal_density(z: torch.Tensor) -> torch.Tensor:
    return -(z.square() + math.log(2 * math.pi)) / 2


def log_normal_mass(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    """log(Phi(high) - Phi(low)), from whichever tail is nearer."""
    mirror = low + high > 0
    near, far = torch.where(mirror, -low, high), torch.where(mirror, -high, low)
    larger = torch.special.log_ndtr(near)
    return larger + (-(torch.special.log_ndtr(far) - larger).expm1()).clamp(min=1e-300).log()
