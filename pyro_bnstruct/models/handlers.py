"""A Pyro handler for the interventions that `poutine.do` cannot express."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger

from ..variables.actions import Drawn, Moved


class Acting(Messenger):
    """A handler that shifts or scales sites, or draws them from a distribution of the user's.

    Each site in `actions` holds its value after the action. The underlying draw, which is the
    natural value or the one from the user's distribution, has a site of its own, whose name starts
    with `prefix`.
    """

    def __init__(self, actions: Mapping[str, Moved | Drawn], prefix: str) -> None:
        super().__init__()
        self._actions, self._prefix = actions, prefix

    def _pyro_sample(self, msg: Any) -> None:
        if (action := self._actions.get(msg["name"])) is None:
            return
        law = msg["fn"] if isinstance(action, Moved) else action.distribution
        value = torch.as_tensor(pyro.sample(self._prefix + msg["name"], law))
        value = action.applied(value) if isinstance(action, Moved) else action.codes(value.double())
        msg.update(fn=dist.Delta(value.double()).mask(False), value=value, is_observed=True)
