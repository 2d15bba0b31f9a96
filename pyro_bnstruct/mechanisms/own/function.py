"""The user's function, run at given parameters."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample

from ...checks import listing, unknown
from ...seeds import borrowed_generator
from ...variables.base import Variable
from ...variables.codes import is_off_states, numbers_at
from ...variables.labels import is_taken_as_states
from ..cpd import Parents, SampleSite

NodeModel = Callable[[Mapping[str, torch.Tensor]], Any]
"""A function from each parent's rows, keyed by name, to the node's distribution."""
Supply = Callable[[str, Any], torch.Tensor]
"""A function that gives a parameter's value from its name and its prior."""

# Each step of a fit needs the full Hessian by autograd, which limits the number of parameters.
MAX_PARAMETERS = 200


class LacksParent(KeyError):
    """The function reads a variable that is not in this parent set."""


class Failed(ValueError):
    """The function raised an error of its own."""


@contextmanager
def isolated(seed: int = 0) -> Iterator[None]:
    """Run a block apart from the caller's Pyro handlers and random state.

    Validation is off, so a value out of bounds gives NaN and raises no error.
    """
    with borrowed_generator(seed), poutine.block(), pyro.validation_enabled(False):
        yield


def is_of_states(law: Any) -> bool:
    return isinstance(law, dist.Categorical | dist.Bernoulli)


def _numbers_of(variable: Variable) -> tuple[float, ...] | None:
    """List the numbers that a variable's states stand for, or return None to keep its codes.

    Whole numbers that were only inferred to be states are still doses or counts to the user. If
    they equal their codes they stay integers, which serve both as numbers and as indices.
    """
    numbers = variable.levels or (variable.states if is_taken_as_states(variable) else None)
    return None if numbers == tuple(range(len(variable.states))) else numbers  # type: ignore[return-value]


def _as_numbers(variable: Variable, codes: torch.Tensor) -> torch.Tensor:
    if (numbers := _numbers_of(variable)) is None:
        return codes.double()
    return numbers_at(numbers, codes)


class _Supplied(Messenger):
    def __init__(self, supply: Supply) -> None:
        super().__init__()
        self._supply, self.log_prior = supply, torch.zeros((), dtype=torch.float64)

    def _pyro_sample(self, msg: Any) -> None:
        if not site_is_subsample(msg):
            if not msg["is_observed"]:
                msg["value"] = self._supply(msg["name"], msg["fn"])
            self.log_prior = self.log_prior + msg["fn"].log_prob(msg["value"]).sum()
            msg["done"] = msg["stop"] = True

    def _pyro_param(self, msg: Any) -> None:
        raise ValueError("pyro.param has no posterior. Give it a prior, with pyro.sample")


class Function:
    """The user's function for one parent set, with its parameters as one unconstrained vector.

    Call its methods inside `isolated`, except for `through_sites`.
    """

    def __init__(
        self, model: NodeModel, variables: Sequence[Variable], node: int, parents: tuple[int, ...]
    ) -> None:
        self._model, self.variables, self.node, self.parents = model, variables, node, parents
        self.name, self._vectorises = variables[node].name, True
        self._off_states: set[int] = set()

    def for_codes(self, parents: Parents) -> Function:
        """Return the function, set to pass as floats any parents with values off their states."""
        pairs = zip(self.parents, parents, strict=True)
        if not (off := {v for v, codes in pairs if is_off_states(self.variables[v], codes)}):
            return self
        function = copy.copy(self)
        function._off_states = off
        return function

    def _inputs(self, parents: Parents) -> dict[str, torch.Tensor]:
        inputs = {}
        for parent, codes in zip(self.parents, parents, strict=True):
            variable = self.variables[parent]
            coded = variable.labelled and _numbers_of(variable) is None
            coded &= parent not in self._off_states
            inputs[variable.name] = codes.long() if coded else _as_numbers(variable, codes)
        return inputs

    def supplied(self, supply: Supply, parents: Parents) -> tuple[Any, torch.Tensor]:
        """Run the function with supplied parameters, and return its distribution and log prior."""
        inputs = self._inputs(parents)
        try:
            with _Supplied(supply) as handler:
                law = self._model(inputs)
        except KeyError as error:
            names = [variable.name for variable in self.variables if variable.name != self.name]
            if (key := next(iter(error.args), None)) in names and key not in inputs:
                raise LacksParent(key) from error
            raise unknown("variable", key, names, f"the mechanism of {self.name!r}") from error
        except Exception as error:
            raise Failed(
                f"The mechanism of {self.name!r} failed with the parents [{listing(inputs)}]: "
                f"{error}. It gets whichever parents a graph has, as float64 or int64 tensors; "
                "`required` and `candidates` say which those may be."
            ) from error
        if not isinstance(law, torch.distributions.Distribution) or law.event_shape:
            raise ValueError(
                f"The mechanism of {self.name!r} must return a distribution of one value for each "
                f"row, such as Normal(mean, sd), and not sample it. It returned {law!r:.80}."
            )
        return law, handler.log_prior

    def from_prior(self, parents: Parents) -> list[torch.Tensor]:
        """Draw each site from its prior, and return its part of the unconstrained vector."""
        parts, discrete = [], []

        def supply(name: str, prior: Any) -> torch.Tensor:
            if prior.support.is_discrete:
                discrete.append(name)
                return prior.sample()
            value = prior.sample().double()
            parts.append(torch.distributions.biject_to(prior.support).inv(value))
            return value

        self.supplied(supply, parents)
        if discrete or sum(part.numel() for part in parts) > MAX_PARAMETERS:
            raise ValueError(
                f"The mechanism of {self.name!r} may draw up to {MAX_PARAMETERS} continuous "
                "parameters, and nothing discrete or for each row. Sum such draws out, as with "
                "MixtureSameFamily."
            )
        return parts

    def through_sites(self, sample: SampleSite) -> torch.Tensor:
        """Draw the parameter vector through sample sites that the caller's handlers can see.

        Call this outside `isolated`. A prior may depend on the draws before it, so the function is
        run again for each site.
        """
        values: dict[str, torch.Tensor] = {}
        parts: list[torch.Tensor] = []
        while True:
            priors: list[tuple[str, Any]] = []

            def supply(name: str, prior: Any, priors: list = priors) -> torch.Tensor:
                if name not in values:
                    priors.append((name, prior))
                return values[name] if name in values else prior.sample().double()

            with isolated():
                self.supplied(supply, self.some_parents)
            if not priors:
                return torch.cat(parts)
            name, prior = priors[0]
            values[name] = sample(f"{name}/", prior.to_event()).double()
            parts.append(torch.distributions.biject_to(prior.support).inv(values[name]).flatten())

    def at(
        self, vector: torch.Tensor, parents: Parents
    ) -> tuple[Any, torch.Tensor, dict[str, Any]]:
        """Run the function at an unconstrained parameter vector.

        The result is the node's distribution, the log prior of the vector with its Jacobian, and
        the constrained value of each site.
        """
        sites: dict[str, torch.Tensor] = {}
        start, stretch = 0, vector.new_zeros(())

        def supply(name: str, prior: Any) -> torch.Tensor:
            nonlocal start, stretch
            bounding = torch.distributions.biject_to(prior.support)
            shape = torch.Size(bounding.inverse_shape(prior.batch_shape + prior.event_shape))
            free, start = (
                vector[start : start + shape.numel()].reshape(shape),
                start + shape.numel(),
            )
            sites[name] = bounding(free)
            stretch = stretch + bounding.log_abs_det_jacobian(free, sites[name]).sum()
            return sites[name]

        law, log_prior = self.supplied(supply, parents)
        return law, log_prior + stretch, sites

    def log_prob(self, law: Any, codes: torch.Tensor) -> torch.Tensor:
        """Compute the log probability of the node's codes under the distribution `law`.

        States that are numbers are passed as those numbers, unless `law` is Categorical or
        Bernoulli.
        """
        of_states = is_of_states(law)
        values = codes.double() if of_states else _as_numbers(self.variables[self.node], codes)
        possible = law.support.check(values)
        if of_states:
            values = values.where(possible, 0)
        return law.log_prob(values).double().where(possible, -torch.inf)

    def each(self, function: Callable[..., Any], *tensors: torch.Tensor) -> torch.Tensor:
        """Map `function` over the first axis, by `vmap` unless the code branches on values."""
        if self._vectorises:
            try:
                return torch.vmap(function)(*tensors)
            except (RuntimeError, Failed):
                self._vectorises = False
        return torch.stack([function(*own) for own in zip(*tensors, strict=True)])

    @cached_property
    def some_parents(self) -> list[torch.Tensor]:
        """One row of parent values that occur in the data, for trial runs of the function."""
        highest = (getattr(self.variables[parent], "span", (0, 0))[1] for parent in self.parents)
        return [torch.tensor([value], dtype=torch.float64) for value in highest]
