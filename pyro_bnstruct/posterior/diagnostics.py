"""How a run went, as labelled tables."""

from __future__ import annotations

from collections.abc import Callable

import pandas as pd
import torch

from ..entry import entry_point
from ..infer.mcmc.record import RunRecord
from ..infer.mcmc.result import ChainResult
from ..infer.result import Result


@entry_point
class Diagnostics:
    """The diagnostics of a run, as labelled tables.

    Under MCMC, a ladder is an independent set of chains, one at each temperature. Its level 0 is
    the cold chain, which samples the posterior. Tables by level, ladder or step are indexed by
    `run` first. Under cautious directions they describe the chains that supply the orders
    or, with missing cells, the completed tables. `ess` and `r_hat` then also cover the final
    graphs, and `se` is theirs alone. The examples of the methods use the `diagnostics` that is made
    here.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> diagnostics = bns.learn(data, seed=0).diagnostics
        >>> diagnostics.doubts, diagnostics.r_hat.shape
        ((), (3, 3))
    """

    def __init__(self, nodes: tuple[str, ...], result: Result) -> None:
        self._nodes, self._result = list(nodes), result

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reasons why the posterior does not count as converged, if there are any."""
        return self._result.doubts

    @property
    def interrupted(self) -> bool:
        """Whether a keyboard interrupt ended the run early."""
        return self._result.interrupted

    @property
    def pruning_bound(self) -> float:
        """The most that pruning parent sets can have changed a probability."""
        return self._result.pruning_bound

    @property
    def se(self) -> pd.DataFrame:
        """Each edge probability's Monte Carlo standard error, with the parents as rows."""
        return self._labelled(self._result.edge_errors())

    @property
    def ess(self) -> pd.DataFrame:
        """Each edge's effective sample size."""
        return self._labelled(self._chains.precision.ess)

    @property
    def r_hat(self) -> pd.DataFrame:
        """Each edge's split R-hat across ladders."""
        return self._labelled(self._chains.precision.r_hat)

    @property
    def temperatures(self) -> pd.Series:
        """The inverse temperatures."""
        return self._by_run(lambda run: pd.Series(run.betas, name="beta"), "level")

    @property
    def acceptance(self) -> pd.DataFrame:
        """The share of each move's tries that changed the chain, at the levels where it is made."""
        return self._by_run(lambda run: pd.DataFrame(run.acceptance), "level")

    @property
    def swap_rates(self) -> pd.Series:
        """The rate at which each level swaps with the next hotter one."""
        return self._by_run(lambda run: pd.Series(run.swap_rates, name="swap_rate"), "level")

    @property
    def round_trips(self) -> pd.Series:
        """The number of trips from the cold level to the hottest and back, by ladder."""
        return self._by_run(lambda run: pd.Series(run.round_trips, name="round_trips"), "ladder")

    @property
    def steps(self) -> pd.DataFrame:
        """Each step's move, and the share of chains that it changed at each level."""
        if not any(run.step_moves for run in self._chains.records):
            raise ValueError("Steps were not recorded. Use HeatedMCMC(record_steps=True).")
        return self._by_run(
            lambda run: pd.DataFrame(run.step_acceptance).assign(move=run.step_moves), "step"
        )

    def score_trace(self, ladder: int = 0, run: int = 0) -> pd.DataFrame:
        """Tabulate one ladder's scores, by draw (rows) and inverse temperature (columns).

        Args:
            ladder, run: the index of the ladder, and of the run that it belongs to.

        Example:
            >>> trace = diagnostics.score_trace()
            >>> trace.index.name, trace.columns.name
            ('draw', 'beta')
        """
        record = self._chains.records[run]
        trace = pd.DataFrame(record.traces[:, ladder], columns=record.betas, copy=True)
        return trace.rename_axis(index="draw", columns="beta")

    def autocorrelation(self, lags: int = 10) -> pd.Series:
        """Estimate the autocorrelation of the cold chains' score, averaged over the ladders.

        It is NaN if the score never varies.

        Args:
            lags: the largest lag, counted in draws of one ladder.

        Example:
            >>> diagnostics.autocorrelation(lags=2).index.tolist()
            [0, 1, 2]
        """
        return pd.Series(self._chains.autocorrelation(lags)).rename_axis("lag")

    @property
    def _chains(self) -> ChainResult:
        if not isinstance(first := self._result.of_method, ChainResult):
            raise ValueError("This diagnostic describes MCMC, and this posterior is not from MCMC.")
        return first

    def _by_run(self, table: Callable[[RunRecord], pd.DataFrame], rows: str) -> pd.DataFrame:
        return pd.concat(
            dict(enumerate(map(table, self._chains.records))), names=["run", rows]
        ).copy()

    def _labelled(self, matrix: torch.Tensor) -> pd.DataFrame:
        return labelled_matrix(matrix, self._nodes)


def labelled_matrix(matrix: torch.Tensor, nodes: list[str]) -> pd.DataFrame:
    """Copy a [nodes, nodes] matrix into a labelled frame, which the caller may change freely."""
    return pd.DataFrame(matrix.numpy(), nodes, nodes, copy=True)
