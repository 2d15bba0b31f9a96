"""The actions that `do` can give a variable in place of a fixed value."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..checks import listing
from ..seeds import borrowed_generator
from .base import Variable, by_position
from .codes import codes_at, numbers_at
from .numbers import Numbers, as_number

# So many quantiles or draws stand in for a distribution whose support cannot be enumerated.
_POOL = 1 << 16
# A distribution counts as an extrapolation if one of these quantiles lies far outside the data.
# Its tails alone, which may be unbounded, draw no warning.
_CHECKED_QUANTILES = (0.25, 0.75)
_HOLDS_CODES = "holds_codes"


@dataclass(frozen=True)
class Shift:
    """An intervention that adds a constant to the value that a variable would have had.

    The variable keeps its parents. It must be numeric, or have states that are numbers in order.

    Args:
        by: the amount to add. For dates and durations it is a duration, such as a
            `pandas.Timedelta`.

    Example:
        >>> dose, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pd.DataFrame({"dose": dose, "growth": dose + noise})
        >>> posterior = bns.learn(data, required=[("dose", "growth")], method="exact", seed=0)
        >>> posterior.effect("growth", do={"dose": bns.Shift(1.0)}, seed=0).mean > 0.5
        True
    """

    by: Any

    def __repr__(self) -> str:
        return f"Shift({self.by!r})"


@dataclass(frozen=True)
class Scale:
    """An intervention that multiplies the value that a variable would have had by a constant.

    The variable keeps its parents. It must be numeric, or have states that are numbers in order.
    Dates cannot be scaled.

    Args:
        by: the factor.

    Example:
        >>> dose, noise = np.random.default_rng(0).normal(5, 1, size=(2, 200))
        >>> data = pd.DataFrame({"dose": dose, "growth": dose + noise})
        >>> posterior = bns.learn(data, required=[("dose", "growth")], method="exact", seed=0)
        >>> posterior.effect("growth", do={"dose": bns.Scale(0.9)}, seed=0).mean < 0
        True
    """

    by: float

    def __repr__(self) -> str:
        return f"Scale({self.by!r})"


@dataclass(frozen=True)
class Condition:
    """A repeat of an experiment that the data already hold.

    It serves as a candidate in experimental design, and as `do` in `update`.

    Args:
        label: the experiment's name, which is one of `posterior.conditions`.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc"]]
        >>> data["drug"] = np.repeat(["none", "aspirin"], 250)
        >>> posterior = bns.learn(data, conditions="drug", method="exact", seed=0)
        >>> again = [bns.Condition("aspirin")]
        >>> table = bns.rank_interventions(posterior, 50, candidates=again, simulations=16, seed=0)
    """

    label: Hashable

    def __repr__(self) -> str:
        return f"Condition({self.label!r})"


@dataclass(frozen=True)
class Moved:
    """A `Shift` or a `Scale` that acts on codes, as `factor * value + offset`.

    For an ordinal variable, the formula applies to the `levels` that the codes stand for. If its
    states are fixed, it `rounds` the result to the nearest state.
    """

    factor: Any
    offset: Any
    levels: tuple[float, ...] | None = None
    rounds: bool = False

    def applied(self, natural: torch.Tensor) -> torch.Tensor:
        """Apply the action to the codes that the variable would have had."""
        if self.levels is None:
            return self.factor * natural + self.offset
        codes = codes_at(self.levels, self.factor * numbers_at(self.levels, natural) + self.offset)
        if self.rounds:
            return (codes - 0.5).ceil().clamp(0, len(self.levels) - 1).to(natural)
        return codes.to(natural) if natural.is_floating_point() else codes

    @property
    def reversible(self) -> bool:
        """Whether `undone` can recover the natural values."""
        return self.levels is None and bool(torch.as_tensor(self.factor).all())

    def undone(self, values: torch.Tensor) -> torch.Tensor:
        """Recover the natural values from the results of a `reversible` action."""
        return (values - self.offset) / self.factor


@dataclass(frozen=True)
class Drawn:
    """An intervention that draws each row's value from a distribution that the user gives.

    For a labelled variable, the distribution draws state codes. If `levels` is given, it instead
    draws numbers on the scale of those ordinal levels.
    """

    distribution: torch.distributions.Distribution
    levels: tuple[float, ...] | None = None

    def codes(self, values: torch.Tensor) -> torch.Tensor:
        """Convert values of the distribution to codes."""
        return values if self.levels is None else codes_at(self.levels, values.double())

    @cached_property
    def support(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The possible codes in ascending order, and their probabilities.

        A support that cannot be enumerated is approximated by evenly spaced quantiles, or by draws
        with a fixed seed if there is no quantile function.
        """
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
        """Compute the log probability or density of codes, which is -inf outside the support."""
        allowed: Any = self.distribution.support
        values, some = codes, self.support[0][len(self.support[0]) // 2].to(codes)
        if self.levels is not None:
            values, some = (numbers_at(self.levels, own).round(decimals=9) for own in (codes, some))
        possible = allowed.check(values)
        return self.distribution.log_prob(values.where(possible, some)).where(possible, -torch.inf)

    def quantile(self, noise: torch.Tensor) -> torch.Tensor:
        """Turn uniform `noise` into codes by the inverse distribution function."""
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
    """Turn `{name: value or action}` into `{position: coded action}`.

    `where` names the argument in error messages. With `keep_tensors`, a tensor stays a tensor. It
    draws no extrapolation warning, because inference may try any value.
    """
    hint = " Ask about one with condition=." if isinstance(do, Condition) else ""
    encode = _with_tensors if keep_tensors else _encoded
    nodes = by_position(variables, do, where, hint)
    return {node: encode(variables[node], value, where) for node, value in nodes.items()}


def tensors_in(action: Action) -> list[torch.Tensor]:
    """List the tensors that an action holds, as its value or as its factor and offset."""
    parts = (action.factor, action.offset) if isinstance(action, Moved) else (action,)
    return [part for part in parts if isinstance(part, torch.Tensor)]


def marked_as_codes(tensor: torch.Tensor) -> torch.Tensor:
    """Mark a tensor that `encode` made, so that `do` will not read its codes as values."""
    setattr(tensor, _HOLDS_CODES, True)
    return tensor


def _tensor_codes(variable: Variable, values: torch.Tensor, where: str) -> torch.Tensor:
    """Encode a tensor as its plain numbers would be. If no state is a number, it holds codes."""
    if not variable.labelled or getattr(values, _HOLDS_CODES, False):
        return values
    if variable.takes_any_number:
        return codes_at(variable.levels or (), values.double())
    numbers = [as_number(s) if isinstance(s, Real | Decimal) else math.nan for s in variable.states]
    are_codes = all(map(math.isnan, numbers))
    states = torch.tensor(range(len(numbers)) if are_codes else numbers, dtype=torch.float64)
    # A state such as 0.1 is compared at the precision of the tensor.
    states = states.to(values) if values.is_floating_point() else states.to(values.device)
    if not (matches := values[..., None] == states).any(-1).all():
        takes = (
            f"positions of its {len(states)} states"
            if are_codes
            else f"its states, {listing(variable.states)}"
        )
        raise ValueError(f"{where} gives {variable.name!r} a tensor, which must hold {takes}.")
    return matches.byte().argmax(-1)


def _with_tensors(variable: Variable, value: Any, where: str) -> Action:
    """Encode one action, and keep any tensor in it with its gradient."""
    if isinstance(value, torch.Tensor):
        return _tensor_codes(variable, value, where)
    if isinstance(value, Shift | Scale) and isinstance(by := value.by, torch.Tensor):
        still = _moved(variable, Scale(1.0), where) if variable.labelled else Moved(1.0, 0.0)
        return replace(still, offset=by) if isinstance(value, Shift) else replace(still, factor=by)
    return _encoded(variable, value, where)


def cut_nodes(actions: Mapping[int, Action]) -> set[int]:
    """Find the nodes that the actions cut off from their parents."""
    return {node for node, action in actions.items() if not isinstance(action, Moved)}


def _encoded(variable: Variable, value: Any, where: str) -> Action:
    """Check and encode one variable's value, distribution, `Shift` or `Scale`."""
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
    variable.warn_if_far(drawn.quantile(torch.tensor(_CHECKED_QUANTILES)).numpy(), where)
    return drawn


def _moved(variable: Variable, action: Shift | Scale, where: str) -> Moved:
    """Check and encode a `Shift` or `Scale`.

    It warns if the action takes the middle of the variable's range far outside the data.
    """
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
