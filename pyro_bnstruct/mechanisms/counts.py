"""The quantile function of counts, so that they can share noise between interventions."""

from __future__ import annotations

import torch

from .deviates import deviate

# Probabilities are summed up to this count. Above it, a shifted gamma distribution with the same
# three moments is within 1e-3 of the count's distribution.
_COUNTED = 64
# From this shape on, the Wilson-Hilferty approximation is as close to the gamma distribution.
_NEARLY_CUBIC = 6.0


def count_quantile(
    mean: torch.Tensor, dispersion: torch.Tensor, noise: torch.Tensor
) -> torch.Tensor:
    """Find the smallest count whose cumulative probability exceeds `noise`.

    The distribution is negative binomial with variance mean * (1 + dispersion * mean). It is
    Poisson where `dispersion` is 0.
    """
    mean, dispersion, noise = torch.broadcast_tensors(
        mean.detach(), dispersion.detach(), noise.clamp(max=1 - 1e-12)
    )
    shape = noise.shape
    mean, dispersion, noise = mean.flatten(), dispersion.flatten(), noise.flatten()
    counts, excess = torch.zeros_like(mean), dispersion * mean
    term = (-mean * (excess.log1p() / excess).nan_to_num(1)).exp()
    # Each count's probability is the previous one's times (`steady` + `fading` / count).
    steady, fading = excess / (1 + excess), (mean - excess) / (1 + excess)
    left, places = noise - term, torch.arange(len(mean), device=mean.device)
    reached = torch.zeros_like(left)
    for count in range(1, _COUNTED + 2):
        reached += left >= 0
        left -= term.mul_(steady + fading / count)
        if count % 8 == 1:
            counts[places], going = reached, (reached == count).nonzero()[:, 0]
            state = left, term, steady, fading, reached, places
            left, term, steady, fading, reached, places = (part[going] for part in state)
            if len(places) == 0:
                break
    counts[places] = _large(mean[places], excess[places], noise[places]).clamp(min=_COUNTED + 1)
    return counts.where(mean.isfinite(), mean).view(shape)


def _large(mean: torch.Tensor, excess: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """Approximate a large count's quantile by a shifted gamma with the same three moments."""
    scale = excess + 0.5
    shape = mean / scale * ((1 + excess) / scale)
    gamma = shape * (1 - 1 / (9 * shape) + deviate(noise) / (3 * shape.sqrt())) ** 3
    if (skewed := shape < _NEARLY_CUBIC).any():
        from scipy.special import gammaincinv

        exact = gammaincinv(shape[skewed].cpu().numpy(), noise[skewed].cpu().numpy())
        gamma[skewed] = torch.from_numpy(exact).to(gamma)
    return (mean + scale * (gamma - shape)).round()
