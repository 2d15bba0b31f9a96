"""The mechanisms that a user gave, and the fits that have been made of them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from ...checks import node_index, whole_number
from ...effort import work
from ...variables.base import Variable
from ...variables.labels import is_taken_as_states
from ..cpd import CPD
from ..rows import Rows
from .cpd import OwnCPD
from .fit import Fit, Joint, by_nuts, laplace
from .function import Failed, Function, LacksParent, NodeModel, is_of_states, isolated

# Laplace's method calls the user's function, with its derivatives, about this many times, and NUTS
# this many times for each draw.
_CALLS_TO_FIT, _CALLS_PER_DRAW = 400, 25


@dataclass(frozen=True)
class ByNUTS:
    """A mechanism whose parameters are drawn by NUTS, for a posterior that is far from normal.

    Pass it in `mechanisms`, in place of the bare function. One chain runs for each parent set that
    a query needs, and a `ConvergenceWarning` says if it has not converged.

    Args:
        model: a function that takes `{parent: tensor of rows}`, draws its parameters with
            `pyro.sample`, and returns the variable's distribution.
        draws: the number of draws to keep after warm-up, from 20 to 100,000.

    Example:
        >>> import pyro, pyro.distributions as dist
        >>> def relief(parents):
        ...     slope = pyro.sample("slope", dist.LogNormal(0.0, 1.0))
        ...     return dist.Normal(slope * parents["dose"], 1.0)
        >>> mechanisms = {"relief": bns.ByNUTS(relief, draws=1000)}  # an argument of `bns.learn`
    """

    model: NodeModel
    draws: int = 500

    def __post_init__(self) -> None:
        whole_number("draws", self.draws, least=20, most=100_000)


Mechanisms = Mapping[str, NodeModel | ByNUTS] | None


@dataclass(frozen=True, eq=False)
class OwnMechanisms:
    """The user's mechanisms by variable name, and a cache of their fits.

    `reads` lists the parents that each mechanism cannot do without. `models` holds the functions,
    some of which may be absent after a file is loaded. `fits` is keyed by a hash of the node, its
    parent set and their rows.
    """

    reads: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    models: Mapping[str, NodeModel | ByNUTS] = field(default_factory=dict)
    fits: dict[str, Fit] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, given: Mechanisms, variables: Sequence[Variable], nodes: Sequence[str]
    ) -> OwnMechanisms:
        """Validate the user's `mechanisms` argument, and find the parents that each one reads."""
        if given is not None and not isinstance(given, Mapping):
            raise ValueError(f"mechanisms must be a dict of variable: function, not {given!r}.")
        reads = {}
        for name, own in (given or {}).items():
            node = node_index(nodes, name, "mechanisms")
            if not callable(model := _model_of(own)):
                raise ValueError(f"The mechanism of {name!r} must be a function, not {own!r}.")
            reads[name] = _probed(model, variables, node)[0]
        return cls(reads, dict(given or {}))

    @property
    def names(self) -> Iterable[str]:
        return self.reads.keys()

    def fit_work(self, name: str) -> float:
        """Count the work of one fit of a variable's mechanism."""
        own = self.models.get(name)
        draws = own.draws if isinstance(own, ByNUTS) else 0
        return work(calls=_CALLS_TO_FIT + _CALLS_PER_DRAW * draws)

    def require(self, names: Iterable[str]) -> None:
        """Raise an error if the function of any of these variables is absent."""
        if absent := [name for name in names if name not in self.models]:
            name = absent[0]
            raise ValueError(
                f"{name!r} has a mechanism of your own, whose code a file cannot hold. Pass it "
                f"again: load(path, mechanisms={{{name!r}: ...}})."
            )

    def with_code(self, again: OwnMechanisms) -> OwnMechanisms:
        """Attach the functions that the user passed `again` to mechanisms loaded from a file."""
        if new := [name for name in again.names if name not in self.reads]:
            raise ValueError(f"{new[0]!r} had no mechanism of your own when this file was saved.")
        return replace(self, reads={**self.reads, **again.reads}, models=again.models)

    def unfitted(self) -> OwnMechanisms:
        """Return a copy without the cached fits, for use on other rows."""
        self.require(self.names)
        return replace(self, fits={})

    def _function(self, rows: Rows, node: int, parents: tuple[int, ...]) -> Function | None:
        """Bind the node's function to this parent set.

        The result is None if the user gave no function, or if it reads a variable that is not among
        these parents.
        """
        if (name := rows.variables[node].name) not in self.reads:
            return None
        self.require([name])
        function = Function(_model_of(self.models[name]), rows.variables, node, parents)
        try:
            with isolated():
                function.from_prior(function.some_parents)
        except LacksParent:
            return None
        return function

    def log_marginal(self, rows: Rows, node: int, parents: tuple[int, ...]) -> float | None:
        if (function := self._function(rows, node, parents)) is None:
            return None
        with isolated():
            return laplace(Joint(function, rows)).log_marginal

    def fit(self, rows: Rows, node: int, parents: tuple[int, ...]) -> CPD | None:
        if (function := self._function(rows, node, parents)) is None:
            return None
        own = self.models[function.name]
        fitter = partial(self._fitted, own.draws if isinstance(own, ByNUTS) else 0)
        return OwnCPD(function, rows, fitter(Joint(function, rows), rows, None), fitter)

    def _fitted(self, draws: int, joint: Joint, rows: Rows, start: torch.Tensor | None) -> Fit:
        """Fit the function, or reuse a cached fit if the function seems unchanged.

        It seems so if it has as many parameters, and the same log joint density at the cached mode.
        """
        members = (*joint.function.parents, joint.function.node)
        table = torch.stack([rows.counts, *map(rows.column, members)]).cpu().numpy()
        key = hashlib.sha256(repr(members).encode() + table.tobytes()).hexdigest()[:24]
        with isolated():
            fit = self.fits.get(key)
            same = fit and fit.center.shape == joint.prior_draws(1)[0].shape
            if not (fit and same and math.isclose(joint(fit.center), fit.height, abs_tol=1e-6)):
                fit = laplace(joint, start)
            if draws and (fit.draws is None or len(fit.draws) != draws):
                fit = by_nuts(joint, fit, draws)
        self.fits[key] = fit
        return fit


def _model_of(own: Any) -> Any:
    return own.model if isinstance(own, ByNUTS) else own


def families_meant(given: Mechanisms, variables: Sequence[Variable]) -> dict[str, str]:
    """Find the columns of few whole numbers that the user's mechanisms treat as numeric.

    Such a column is taken as states, unless its mechanism returns a distribution of numbers.
    """
    found: dict[str, str] = {}
    for node, variable in enumerate(variables):
        model = _model_of(given.get(variable.name)) if isinstance(given, Mapping) else None
        if callable(model) and is_taken_as_states(variable):
            law = _probed(model, variables, node)[1]
            found |= {} if law is None or is_of_states(law) else {variable.name: "numeric"}
    return found


def _probed(
    model: NodeModel, variables: Sequence[Variable], node: int
) -> tuple[tuple[str, ...], Any]:
    """Find the parents that a function reads by name, and its distribution given those.

    The distribution is None if the function raises an error of its own, which may only mean that it
    needs more parents.
    """
    names, parents, law = [variable.name for variable in variables], list[int](), None
    while True:
        function = Function(model, variables, node, tuple(sorted(parents)))
        try:
            with isolated():
                function.from_prior(function.some_parents)
                law, _ = function.supplied(
                    lambda _, prior: prior.sample().double(), function.some_parents
                )
        except LacksParent as lack:
            parents.append(names.index(lack.args[0]))
            continue
        except Failed:
            pass
        return tuple(names[parent] for parent in parents), law
