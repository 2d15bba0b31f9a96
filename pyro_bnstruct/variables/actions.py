"""What `do` can give a variable beside a value."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..seeds import borrowed_generator
from .base import Variable, by_position
from .codes import codes_at, numbers_at
from .numbers import Numbers, as_number

# The draws that stand for a distribution without a quantile function.
_POOL = 1 << 16


@dataclass(frozen=True)
class Shift:
    """The value that the variable would have had, plus `by`. It keeps its causes."""

    by: Any

    def __repr__(self) -> str:
        return f"Shift({self.by!r})"


@dataclass(frozen=True)
class Scale:
    """The value that the variable would have had, times `by`. It keeps its causes."""

    by: float

    def __repr__(self) -> str:
        return f"Scale({self.by!r})"


@dataclass(frozen=True)
class Condition:
    """An experiment that the data already hold, run again."""

    label: Hashable

    def __repr__(self) -> str:
        return f"Condition({self.label!r})"


@dataclass(frozen=True)
class Moved:
    """A shift or a scaling, in codes. An ordinal's codes stand for its `levels`. If the user fixed
    its states, it `rounds` to the nearest of them.
    """

    factor: Any
    offset: Any
    levels: tuple[float, ...] | None = None
    rounds: bool = False

    def applied(self, natural: torch.Tensor) -> torch.Tensor:
        if self.levels is None:
            return self.factor * natural + self.offset
        codes = codes_at(self.levels, self.factor * numbers_at(self.levels, natural) + self.offset)
        if self.rounds:
            return (codes - 0.5).ceil().clamp(0, len(self.levels) - 1).to(natural)
        return codes.to(natural) if natural.is_floating_point() else codes

    @property
    def reversible(self) -> bool:
        return self.levels is None and bool(torch.as_tensor(self.factor).all())

    def undone(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.offset) / self.factor


@dataclass(frozen=True)
class Drawn:
    """A value from a distribution of the user's, row by row. For a label it draws codes, unless it
    draws the numbers that an ordinal's `levels` are among.
    """

    distribution: torch.distributions.Distribution
    levels: tuple[float, ...] | None = None

    def codes(self, values: torch.Tensor) -> torch.Tensor:
        """The codes of what it drew."""
        return values if self.levels is None else codes_at(self.levels, values.double())

    @cached_property
    def support(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Rising codes and their chances: all of them, or else many draws."""
        if self.distribution.has_enumerate_support:
            values = self.distribution.enumerate_support()
            chances = self.distribution.log_prob(values).double().exp().flatten()
            codes = self.codes(values.double().flatten().cpu())
            return codes, (chances / chances.sum()).detach().cpu()
        try:
            values = self.distribution.icdf((torch.arange(_POOL).double() + 0.5) / _POOL).detach()
        except NotImplementedError:
            with borrowed_generator(0):
                values = self.distribution.sample((_POOL,))
        values = values.double().flatten().cpu().sort().values
        return self.codes(values), torch.full_like(values, 1 / _POOL)

    def log_prob(self, codes: torch.Tensor) -> torch.Tensor:
        allowed: Any = self.distribution.support
        values, some = codes, self.support[0][len(self.support[0]) // 2].to(codes)
        if self.levels is not None:
            values, some = (numbers_at(self.levels, own).round(decimals=9) for own in (codes, some))
        possible = allowed.check(values)
        return self.distribution.log_prob(values.where(possible, some)).where(possible, -torch.inf)

    def quantile(self, noise: torch.Tensor) -> torch.Tensor:
        try:
            values = self.distribution.icdf(noise.double().clamp(1e-12, 1 - 1e-12))
            return self.codes(values.detach())
        except NotImplementedError:
            values, chances = (part.to(noise.device) for part in self.support)
            return values[torch.bucketize(noise.double(), chances.cumsum(0)[:-1], right=True)]


Action = float | torch.Tensor | Moved | Drawn


def encode_actions(
    variables: Sequence[Variable],
    do: Mapping[str, Any] | None,
    where: str,
    keep_tensors: bool = False,
) -> dict[int, Action]:
    """Turn `{name: value or action}` into the same by position and in codes.

    A tensor that is kept holds codes already, and is not judged: inference may try any value.
    """
    hint = " Ask about one with condition=." if isinstance(do, Condition) else ""
    encode = _with_tensors if keep_tensors else _encoded
    nodes = by_position(variables, do, where, hint)
    return {node: encode(variables[node], value, where) for node, value in nodes.items()}


def tensors_in(action: Action) -> list[torch.Tensor]:
    parts = (action.factor, action.offset) if isinstance(action, Moved) else (action,)
    return [part for part in parts if isinstance(part, torch.Tensor)]


def _with_tensors(variable: Variable, value: Any, where: str) -> Action:
    if isinstance(value, torch.Tensor):
        codes = torch.arange(len(variable.states), device=value.device)
        if variable.labelled and not torch.isin(value, codes).all():
            raise ValueError(
                f"{where} gives {variable.name!r} a tensor, which must hold positions of its "
                f"{len(codes)} states."
            )
        return value
    if isinstance(value, Shift | Scale) and isinstance(by := value.by, torch.Tensor):
        still = _moved(variable, Scale(1.0), where) if variable.labelled else Moved(1.0, 0.0)
        return replace(still, offset=by) if isinstance(value, Shift) else replace(still, factor=by)
    return _encoded(variable, value, where)


def cut_nodes(actions: Mapping[int, Action]) -> set[int]:
    """Those that no longer follow their parents."""
    return {node for node, action in actions.items() if not isinstance(action, Moved)}


def _encoded(variable: Variable, value: Any, where: str) -> Action:
    if isinstance(value, Shift | Scale):
        return _moved(variable, value, where)
    if not isinstance(value, torch.distributions.Distribution):
        return variable.code(value, where)
    if value.batch_shape or value.event_shape:
        raise ValueError(f"{where} gives {variable.name!r} a distribution of more than one number.")
    of_numbers = variable.takes_any_number and not isinstance(
        value, torch.distributions.Categorical
    )
    drawn = Drawn(value, variable.levels if of_numbers else None)
    codes, chances = drawn.support
    on_states = np.isin(codes[chances > 0], range(len(variable.states))).all()
    if variable.labelled and not (of_numbers or on_states):
        raise ValueError(
            f"{where} gives {variable.name!r} a distribution that draws other values than the "
            f"positions of its {len(variable.states)} states. Use a Categorical."
        )
    variable.warn_if_far(drawn.quantile(torch.tensor([0.25, 0.75])).numpy(), where)
    return drawn


def _moved(variable: Variable, action: Shift | Scale, where: str) -> Moved:
    name, by = variable.name, as_number(action.by)
    clock = variable.clock if isinstance(variable, Numbers) else None
    if variable.labelled and variable.levels is None:
        raise ValueError(
            f"{where} gives {name!r} {action}, but its states are no numbers in order. Give it a "
            "state or a distribution, or call it 'numeric' in `families`."
        )
    if clock and isinstance(action, Shift):
        by = pd.Timedelta(action.by) / pd.Timedelta(1, clock.unit) if math.isnan(by) else math.nan
    if not math.isfinite(by) or (clock and clock.kind == "date" and isinstance(action, Scale)):
        takes = "a Shift by a duration" if clock else "a finite number"
        raise ValueError(f"{where} gives {name!r} {action}, but it takes {takes}.")
    factor, offset = (1.0, by) if isinstance(action, Shift) else (by, 0.0)
    moved = Moved(factor, offset, variable.levels, not variable.takes_any_number)
    span = variable.span if isinstance(variable, Numbers) else (0, len(variable.states) - 1)
    middle = torch.tensor([sum(span) / 2], dtype=torch.float64)
    variable.warn_if_far(moved.applied(middle).numpy(), where)
    return moved
