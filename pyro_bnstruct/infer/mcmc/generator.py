"""The randomness of one sweep."""

from __future__ import annotations

from itertools import count

import numpy as np
import torch

from ...seeds import pick, uniform


class Generator:
    """The random numbers of one sweep.

    They depend only on `seed` and `sweep`, so a run needs to store no other random state. `shared`
    draws on the host what all chains do alike, and `own` draws on the device for each chain.
    """

    def __init__(self, seed: int, sweep: int, device: torch.device) -> None:
        self.shared = np.random.default_rng((seed, sweep))
        self.own = torch.Generator(device).manual_seed(int(self.shared.integers(2**63)))
        self._offset, self._turns = self.shared.random(), count()

    def stratified(self, strata: int) -> float:
        """Draw a number in [0, 1). Any `strata` successive calls give evenly spaced numbers."""
        return (self._offset + next(self._turns) % strata) / strata

    def uniform(self, *shape: int) -> torch.Tensor:
        return uniform(self.own, *shape)

    def seeds(self, count: int) -> torch.Tensor:
        """Draw so many seeds for `hashed_uniform`."""
        return torch.randint(2**63 - 1, (count,), generator=self.own, device=self.own.device)

    def choose(self, log_probs: torch.Tensor) -> torch.Tensor:
        """Draw one column for each row, as [chains, 1]. A row of NaN gets the first column."""
        return pick(log_probs.exp().nan_to_num(0), self.uniform(len(log_probs), 1))
