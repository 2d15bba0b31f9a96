"""The randomness of one sweep."""

from __future__ import annotations

from itertools import count

import numpy as np
import torch

from ...seeds import pick, uniform


class Generator:
    """The stream that `seed` and `sweep` name, so that a run's state needs to hold no other.

    `shared` picks what all chains do alike, on the host. `own` draws for each chain.
    """

    def __init__(self, seed: int, sweep: int, device: torch.device) -> None:
        self.shared = np.random.default_rng((seed, sweep))
        self.own = torch.Generator(device).manual_seed(int(self.shared.integers(2**63)))
        self._offset, self._turns = self.shared.random(), count()

    def stratified(self, strata: int) -> float:
        """A uniform number. So many in a row fall evenly from 0 to 1."""
        return (self._offset + next(self._turns) % strata) / strata

    def uniform(self, *shape: int) -> torch.Tensor:
        return uniform(self.own, *shape)

    def choose(self, log_probs: torch.Tensor) -> torch.Tensor:
        """One column for each row, [chains, 1]. A row of NaN gets the first."""
        return pick(log_probs.exp().nan_to_num(0), self.uniform(len(log_probs), 1))
