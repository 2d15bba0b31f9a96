"""How the columns of a lagged table follow from a series."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .cycles import Cycle


def lagged_name(name: str, lag: int) -> str:
    return f"{name}[t-{lag}]"


@dataclass(frozen=True)
class Timeline:
    """The layout of a table whose rows hold one step of a series, with the steps before it.

    Its columns are the series' `nodes`, then those of them that are `varying` at each of the `lags`
    in turn, then the series' covariates, and last the covariates of the `cycles`. The nodes
    that are `drifting` are not seen to return to a level.
    """

    nodes: int
    varying: tuple[int, ...]
    lags: int
    cycles: tuple[Cycle, ...]
    drifting: tuple[int, ...]

    @property
    def lagged(self) -> list[tuple[int, int]]:
        """The node and the lag behind each lagged column."""
        return [(node, lag) for lag in range(1, self.lags + 1) for node in self.varying]

    def column(self, node: int, lag: int) -> int:
        """Find the column of a node at a lag, which may be 0."""
        return self.nodes + self.lagged.index((node, lag)) if lag else node

    def drifting_columns(self, columns: int) -> dict[int, bool]:
        """Give the `drifting` of `Rows` for a table of so many columns.

        The covariates of the cycles count too, as each is already the term that it should be.
        """
        cycles = range(columns - self.cycle_codes(np.zeros(1)).shape[1], columns)
        own = (self.column(node, lag) for node in self.drifting for lag in range(self.lags + 1))
        return dict.fromkeys(own, True) | dict.fromkeys(cycles, False)

    def cycle_codes(self, steps: np.ndarray) -> np.ndarray:
        """Give the [..., covariates] codes of the cycles at these steps."""
        codes = [cycle.codes(steps) for cycle in self.cycles]
        return np.concatenate([np.empty((*steps.shape, 0)), *codes], -1)
