"""Possible worlds, each one graph with one draw of its parameters, simulated side by side."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..checks import ExtrapolationWarning, listing, warn_caller
from ..graph.paths import ancestors, descendants
from ..mechanisms.cpd import CPD
from ..tensors import groups
from ..variables.actions import Action, Drawn, Moved, cut_nodes
from .ensemble import Ensemble
from .whole_numbers import is_recorded_whole, with_gradient_of

Codes = Mapping[int, Action]
"""An encoded `do` or `given`, keyed by node position. Only `do` has actions other than values."""
Values = torch.Tensor | Mapping[int, torch.Tensor]
"""The [worlds, rows] values of each node, indexed by its position."""


def acted(action: Action, natural: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """Apply an action to a node's natural values. A tensor's leading axis is that of the worlds."""
    if isinstance(action, Moved):
        return action.applied(natural)
    if isinstance(action, Drawn):
        return action.quantile(noise).to(natural)
    return torch.as_tensor(action, dtype=natural.dtype).to(natural.device).expand_as(natural)


@dataclass(frozen=True)
class Group:
    """The worlds that have the same parent set at the same depth, and so are simulated together."""

    cpd: CPD
    worlds: torch.Tensor
    parameters: torch.Tensor

    @cached_property
    def on_host(self) -> np.ndarray:
        return self.worlds.cpu().numpy()

    def among(self, wanted: np.ndarray) -> Group | None:
        """Keep the worlds that `wanted`, a mask over all worlds, marks. Return None for none."""
        if not len(places := np.flatnonzero(wanted[self.on_host])):
            return None
        kept = torch.from_numpy(places).to(self.worlds.device)
        return Group(self.cpd, self.worlds[kept], self.parameters.index_select(0, kept))

    def parents_in(self, values: Values) -> list[torch.Tensor]:
        return [values[parent].index_select(0, self.worlds) for parent in self.cpd.parents]


class Worlds:
    """A batch of worlds, each of which is one graph with one draw of its parameters.

    Values have the shape [nodes, worlds, rows]. If the [worlds, nodes] mask `needed` is given, only
    the nodes that it marks are fitted and simulated. A world reuses the parameters of the
    corresponding world of `like` wherever the two have the same CPD.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        parent_sets: torch.Tensor,
        generator: torch.Generator,
        needed: torch.Tensor | None = None,
        like: Worlds | None = None,
    ) -> None:
        (self.count, self.nodes), self.variables = parent_sets.shape, ensemble.variables
        total = len(ensemble.draws.parents)
        order = ensemble.depths(parent_sets) * total + parent_sets
        order = order if needed is None else order.where(needed, -1)
        self._parents = ensemble.draws.parents[parent_sets].masked_fill(
            order[..., None] < 0, self.nodes
        )
        self.groups = []
        for key, places in groups(order.flatten()):
            if key >= 0:
                cpd, worlds = ensemble.cpd(key % total), (places // self.nodes).to(ensemble.device)
                self.groups.append(Group(cpd, worlds, cpd.draw(len(worlds), generator)))
        if like is not None:
            self.groups = [like._lent_to(group) for group in self.groups]

    def _lent_to(self, group: Group) -> Group:
        """Copy these worlds' parameters into another batch's group, where world and CPD agree."""
        parameters = group.parameters.clone()
        for own in (own for own in self.groups if own.cpd is group.cpd):
            _, here, there = np.intersect1d(own.on_host, group.on_host, return_indices=True)
            parameters[there] = own.parameters[here]
        return Group(group.cpd, group.worlds, parameters)

    def parameters(self, world: int) -> dict[int, torch.Tensor]:
        """Return one world's parameters, by node."""
        held = ((group, (group.worlds == world).nonzero()) for group in self.groups)
        return {group.cpd.node: group.parameters[at[0, 0]] for group, at in held if len(at)}

    def simulate(self, noise: torch.Tensor, fixed: Codes) -> torch.Tensor:
        """Turn uniform noise into values of the same shape, under the interventions in `fixed`."""
        values = torch.zeros_like(noise)
        return self._filled(values, noise, fixed, self.groups)

    def resimulate(
        self, natural: torch.Tensor, noise: torch.Tensor, fixed: Codes, reached: np.ndarray
    ) -> torch.Tensor:
        """Simulate under `fixed`, recomputing only the nodes that the interventions reach.

        `natural` holds the values of the same noise without the interventions, and `reached` is the
        [nodes, worlds] mask from `reach`.
        """
        parts = (group.among(reached[group.cpd.node]) for group in self.groups)
        return self._filled(natural.clone(), noise, fixed, filter(None, parts))

    def reach(self, nodes: Iterable[int], cut: Collection[int] = ()) -> np.ndarray:
        """Mark `nodes` and their descendants, as [nodes, worlds], without the edges into `cut`."""
        return descendants(self._parents, nodes, cut).numpy().T

    def causes_of(self, nodes: Iterable[int]) -> np.ndarray:
        """Mark `nodes` and their ancestors, as [nodes, worlds]."""
        return ancestors(self._parents, nodes).numpy().T

    @staticmethod
    def _filled(
        values: torch.Tensor, noise: torch.Tensor, fixed: Codes, parts: Iterable[Group]
    ) -> torch.Tensor:
        cut = cut_nodes(fixed)
        for node in cut:
            values[node] = acted(fixed[node], noise[node], noise[node])
        for group in parts:
            if (node := group.cpd.node) not in cut:
                own = noise[node].index_select(0, group.worlds)
                drawn = group.cpd.quantile(group.parameters, group.parents_in(values), own)
                if values.requires_grad and is_recorded_whole(group.cpd):
                    mean = group.cpd.expectations(group.parameters, group.parents_in(values))
                    drawn = with_gradient_of(mean[..., 0], drawn)
                drawn = acted(fixed[node], drawn, own) if node in fixed else drawn
                values[node].index_copy_(0, group.worlds, drawn.to(values))
        return values

    def warn_if_unlearned(self, known: Container[int]) -> None:
        """Warn if a numeric node that is not `known` has a CPD that was fitted on no rows.

        A label's prior keeps to its states, but nothing holds a number's prior near the data.
        """
        cpds = (group.cpd for group in self.groups if group.cpd.node not in known)
        free = (cpd.variables[cpd.node] for cpd in cpds if not cpd.has_rows)
        if names := sorted({variable.name for variable in free if not variable.labelled}):
            message = (
                f"No row shows {listing(names, 10)} left to itself, so the answer is an "
                "extrapolation from the prior. Set it in `do`."
            )
            warn_caller(ExtrapolationWarning(message))

    def expectations(self, values: Values, node: int, states: int) -> torch.Tensor:
        """Compute a node's state probabilities, or its mean, given its parents' values.

        The result is [worlds, rows, columns], with a column for each of the `states`, or with one
        for the mean if the node has none.
        """
        expected = values[node].new_zeros(*values[node].shape, max(1, states))
        for group in (group for group in self.groups if group.cpd.node == node):
            parents = group.parents_in(values)
            expected[group.worlds] = group.cpd.expectations(group.parameters, parents)
        return expected
