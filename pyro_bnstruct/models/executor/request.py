"""What is asked of an ensemble."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from ...variables.actions import Drawn, Moved, cut_nodes
from ...variables.base import Variable
from ...variables.codes import is_off_states
from ..worlds import Codes


@dataclass(frozen=True, eq=False)
class Seen:
    """Evidence as [rows, nodes] codes, with NaN where a value is hidden.

    The nodes in `were_set` got their values by intervention, so they say nothing about their
    causes.
    """

    values: torch.Tensor
    were_set: frozenset[int] = frozenset()

    @classmethod
    def one_row(cls, nodes: int, given: Mapping[int, float]) -> Seen:
        values = torch.full((1, nodes), torch.nan, dtype=torch.float64)
        values[0, list(given)] = values.new_tensor(list(given.values()))
        return cls(values)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def somewhere(self) -> list[int]:
        """The nodes that any row shows."""
        return (~self.values.isnan()).any(0).nonzero()[:, 0].tolist()

    @cached_property
    def everywhere(self) -> list[int]:
        """The nodes that every row shows."""
        return (~self.values.isnan()).all(0).nonzero()[:, 0].tolist()

    def take(self, rows: torch.Tensor | slice) -> Seen:
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class Request:
    """A request for the `targets` under each intervention in `dos`, given what is `seen`.

    Without targets, it asks for the probability of what is seen.

    A `twin` request is counterfactual: what is seen happened without the interventions, which are
    then made on the same units. If `only_means` are wanted of ordinal targets, a value beyond the
    states is split between states so that it keeps its mean, which makes one share negative.
    """

    targets: tuple[int, ...]
    seen: Seen
    dos: Sequence[Codes] = ({},)
    twin: bool = False
    only_means: bool = False

    @cached_property
    def acted_on(self) -> list[int]:
        return sorted({node for do in self.dos for node in do})

    @cached_property
    def cut(self) -> set[int]:
        """The nodes whose mechanisms are never run."""
        always = set() if self.twin else set.intersection(*map(cut_nodes, self.dos))
        return always | self.seen.were_set

    @cached_property
    def known(self) -> set[int]:
        """The nodes that have a given value in every row and under every intervention."""
        held = (v for v in self.cut if all(isinstance(do.get(v), float | int) for do in self.dos))
        return {*self.seen.everywhere, *held}

    @property
    def needs_noise(self) -> bool:
        """Whether the request depends on each unit's own values, which no sum over tables gives."""
        return self.twin or any(isinstance(a, Moved) for do in self.dos for a in do.values())

    def leaves_states(self, variables: Sequence[Variable]) -> bool:
        """Tell whether it sets or observes an ordinal variable between or beyond its states."""
        settings = (
            (v, code) for do in self.dos for v, code in do.items() if isinstance(code, float)
        )
        codes = [(v, torch.tensor(code, dtype=torch.float64)) for v, code in settings]
        drawn = ((v, a) for do in self.dos for v, a in do.items() if isinstance(a, Drawn))
        codes += [(v, action.support[0]) for v, action in drawn]
        codes += [(v, self.seen.values[:, v]) for v in self.seen.somewhere]
        return any(is_off_states(variables[v], own) for v, own in codes)

    def about(self, rows: torch.Tensor | slice) -> Request:
        return replace(self, seen=self.seen.take(rows))
