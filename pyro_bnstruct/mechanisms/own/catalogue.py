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

# Laplace's method calls the user's function, with its derivatives, about so many times, and NUTS
# so many times for each draw.
_CALLS_TO_FIT, _CALLS_PER_DRAW = 400, 25


@dataclass(frozen=True)
class ByNUTS:
    """A mechanism whose parameters are drawn by NUTS, for a posterior that is far from normal."""

    model: NodeModel
    draws: int = 500

    def __post_init__(self) -> None:
        whole_number("draws", self.draws, least=20, most=100_000)


Mechanisms = Mapping[str, NodeModel | ByNUTS] | None


@dataclass(frozen=True, eq=False)
class OwnMechanisms:
    """`reads` has, for each node with a mechanism, the parents that it cannot do without. After
    loading, `models` may lack some. `fits` go by a digest of the parent set and its rows.
    """

    reads: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    models: Mapping[str, NodeModel | ByNUTS] = field(default_factory=dict)
    fits: dict[str, Fit] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, given: Mechanisms, variables: Sequence[Variable], nodes: Sequence[str]
    ) -> OwnMechanisms:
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
        for name in (name for name in names if name not in self.models):
            raise ValueError(
                f"{name!r} has a mechanism of your own, whose code a file cannot hold. Pass it "
                f"again: load(path, mechanisms={{{name!r}: ...}})."
            )

    def with_code(self, again: OwnMechanisms) -> OwnMechanisms:
        """These saved ones, with their functions."""
        for name in (name for name in again.names if name not in self.reads):
            raise ValueError(f"{name!r} had no mechanism of your own when this file was saved.")
        return replace(self, reads={**self.reads, **again.reads}, models=again.models)

    def unfitted(self) -> OwnMechanisms:
        """For other rows."""
        self.require(self.names)
        return replace(self, fits={})

    def _function(self, rows: Rows, node: int, parents: tuple[int, ...]) -> Function | None:
        """None where the node has no mechanism of the user's, or that lacks a parent."""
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
        """A known fit serves if the function still has the same parameters and height there."""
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
    """Few whole numbers are no states if their mechanism gives a distribution of numbers."""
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
    """The parents that it asks for by name, and its distribution with those. That is None after a
    failure of its own, which may come of too few parents.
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
