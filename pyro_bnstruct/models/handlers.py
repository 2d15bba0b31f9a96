"""A Pyro handler for interventions, which records what was done at the variable's own site."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger

from ..variables.actions import Drawn, Moved


class Acting(Messenger):
    """A handler that sets, shifts or scales sites, or draws them from a distribution of the user's.

    Each site in `actions` holds its value after the action. Any underlying draw, which is the
    natural value or the one from the user's distribution, has a site of its own, whose name starts
    with `prefix`.
    """

    def __init__(self, actions: Mapping[str, torch.Tensor | Moved | Drawn], prefix: str) -> None:
        super().__init__()
        self._actions, self._prefix = actions, prefix

    def _pyro_sample(self, msg: Any) -> None:
        if (action := self._actions.get(msg["name"])) is None:
            return
        if isinstance(action, torch.Tensor):
            plates = [
                (frame.size, *[1] * (-1 - frame.dim))
                for frame in msg["cond_indep_stack"]
                if frame.vectorized
            ]
            value = action.expand(torch.broadcast_shapes(action.shape, *plates))
        else:
            law = msg["fn"] if isinstance(action, Moved) else action.distribution
            value = torch.as_tensor(pyro.sample(self._prefix + msg["name"], law))
            value = (
                action.applied(value) if isinstance(action, Moved) else action.codes(value.double())
            )
        msg.update(fn=dist.Delta(value.double()).mask(False), value=value, is_observed=True)


@dataclass(frozen=True, eq=False)
class Intervened:
    """A Pyro `model` that runs under `Acting`. Unlike a closure, it can be pickled."""

    model: Callable[[int], dict[str, torch.Tensor]]
    actions: Mapping[str, torch.Tensor | Moved | Drawn]
    prefix: str

    def __call__(self, rows: int = 1) -> dict[str, torch.Tensor]:
        with Acting(self.actions, self.prefix):
            return self.model(rows)
