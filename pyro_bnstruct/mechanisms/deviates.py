"""Functions of the standard normal distribution that stay accurate far into its tails."""

from __future__ import annotations

import math

import torch


def deviate(noise: torch.Tensor) -> torch.Tensor:
    """Map uniform noise to a standard normal deviate, which is kept finite."""
    return torch.special.ndtri(noise.clamp(1e-15, 1 - 1e-15))


def log_normal_density(z: torch.Tensor) -> torch.Tensor:
    return -(z.square() + math.log(2 * math.pi)) / 2


def log_normal_mass(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    """Compute log(Phi(high) - Phi(low)), working in the nearer tail for accuracy."""
    mirror = low + high > 0
    near, far = torch.where(mirror, -low, high), torch.where(mirror, -high, low)
    larger = torch.special.log_ndtr(near)
    return larger + (-(torch.special.log_ndtr(far) - larger).expm1()).clamp(min=1e-300).log()
