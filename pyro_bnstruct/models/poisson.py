"""The Poisson quantile function, so that counts can share noise between interventions."""

from __future__ import annotations

import torch

# From here on, the Cornish-Fisher expansion is within 1e-4 of the distribution function.
_LARGE_RATE = 60.0


def poisson_quantile(rate: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """The smallest count whose cumulative probability exceeds `noise`."""
    rate, noise = torch.broadcast_tensors(rate, noise.double().clamp(1e-12, 1 - 1e-12))
    large = rate > _LARGE_RATE
    counts = torch.zeros_like(rate)
    term = (-rate).exp()
    left = (noise - term).masked_fill_(large, -1)
    step = 0
    while (going := left >= 0).any():
        step += 1
        counts += going
        left -= term.mul_(rate).div_(step)
    z, root = torch.special.ndtri(noise[large]), rate[large].sqrt()
    counts[large] = (root**2 + root * z + (2 + z**2) / 6 - z * (2 + z**2) / (72 * root)).floor()
    return counts
