"""The codes of ordered states and the numbers that they stand for.

A state is coded by its position. A number between two states has a fractional code, and one beyond
the first or the last state has a code outside their range, at the spacing of the nearest two.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .base import Variable


def as_numbers(variable: Variable, codes: torch.Tensor) -> torch.Tensor:
    """Convert codes to the numbers that the states stand for. Without levels, keep the codes."""
    levels = variable.levels
    return codes.double() if levels is None else numbers_at(levels, codes)


def numbers_at(levels: Sequence[float], codes: torch.Tensor) -> torch.Tensor:
    """Convert codes to numbers, by linear interpolation between the ascending `levels`."""
    heights, steps = _heights_and_steps(levels, codes.device)
    below = codes.detach().long().clamp(0, len(levels) - 1)
    return heights[below] + (codes - below) * steps[below]


def codes_at(levels: Sequence[float], numbers: torch.Tensor) -> torch.Tensor:
    """Convert numbers to codes. This is the inverse of `numbers_at`."""
    heights, steps = _heights_and_steps(levels, numbers.device)
    below = torch.bucketize(numbers.detach().contiguous(), heights[1:], right=True)
    return below + (numbers - heights[below]) / steps[below]


def is_off_states(variable: Variable, codes: torch.Tensor) -> bool:
    """Say whether any of these codes lies between or beyond the states. NaN is ignored."""
    nearest = nearest_states(variable, codes)
    return nearest is not codes and bool(((nearest - codes).abs() > 0).any())


def all_at_nearest_states(variables: Sequence[Variable], codes: torch.Tensor) -> torch.Tensor:
    """Apply `nearest_states` to each variable's part of [variables, ...] codes."""
    if not any(is_off_states(*pair) for pair in zip(variables, codes, strict=True)):
        return codes
    return torch.stack([nearest_states(*pair) for pair in zip(variables, codes, strict=True)])


def nearest_states(variable: Variable, codes: torch.Tensor) -> torch.Tensor:
    """Replace each code that lies between or beyond the states by that of the nearest state."""
    if not (codes.is_floating_point() and variable.takes_any_number):
        return codes
    return codes.round().clamp(0, len(variable.states) - 1)


def state_shares(codes: torch.Tensor, states: int, extrapolates: bool = False) -> torch.Tensor:
    """Turn codes into [..., states] indicators, which are fractional between two states.

    A code between two states is shared between them by its nearness, which preserves its mean. A
    code beyond the states counts as the nearest one. If it `extrapolates`, the shares of the two
    outermost states instead continue linearly.
    """
    within = codes.double().clamp(0, states - 1)
    shares = (1 - (within[..., None] - torch.arange(states).to(codes)).abs()).clamp(min=0)
    if extrapolates and states > 1:
        above, below = (codes - within).clamp(min=0), (codes - within).clamp(max=0)
        shares[..., -2:] += torch.stack([-above, above], -1)
        shares[..., :2] += torch.stack([-below, below], -1)
    return shares


def _heights_and_steps(
    levels: Sequence[float], device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the levels as a tensor, and each one's gap to the next. The last gap is repeated."""
    heights = torch.tensor(levels, dtype=torch.float64, device=device)
    steps = heights.diff() if len(levels) > 1 else torch.ones_like(heights)
    return heights, torch.cat([steps, steps[-1:]])
