"""The result of MCMC, and all that is needed to go on from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ...graph.draws import GraphDraws
from ...space.constraints import Constraints
from ..result import Result
from . import thresholds
from .precision import EdgePrecision
from .record import RunRecord
from .run import ChainRun
from .settings import ChainSettings
from .target import Target
from .tuning import ORDER
from .verdict import doubts_about


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """The state from which MCMC can continue: the runs, and the target that they sample.

    The target's table covers `space`, which was restricted automatically if `narrowed` is true.
    `start` has the table rows of a given start. Once exact draws have replaced the runs,
    `exact_draws` counts those. `effort` multiplies the default limits on work and on sweeps.
    """

    target: Target
    space: Constraints
    narrowed: bool
    start: torch.Tensor | None
    seed: int
    runs: tuple[ChainRun, ...]
    exact_draws: int = 0
    effort: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainResult(Result):
    """The draws and diagnostics of MCMC. Files of format 1 and 2 have no `checkpoint`."""

    precision: EdgePrecision
    records: tuple[RunRecord, ...]
    checkpoint: Checkpoint | None

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        parts: Sequence[tuple[torch.Tensor, RunRecord]],
        settings: ChainSettings,
    ) -> ChainResult:
        """Pool and judge runs' [draws, ladders, nodes] table rows."""
        table, (rows, records) = checkpoint.target.table, zip(*parts, strict=True)
        draws = GraphDraws.from_rows(torch.cat(rows, 1), table.parents, settings.draws)
        precision, scouts = EdgePrecision.of(draws), [run.scouts for run in checkpoint.runs]
        scores = np.concatenate([record.traces[..., 0] for record in records], 1)
        return cls(
            draws=draws,
            scores=torch.from_numpy(scores).flatten()[: len(draws)],
            space=checkpoint.space,
            doubts=doubts_about(precision, records, scouts, settings),
            pruning_bound=table.pruning_bound,
            precision=precision,
            records=records,
            checkpoint=checkpoint,
        )

    def judged_by(self, precision: EdgePrecision, settings: ChainSettings) -> ChainResult:
        """Judge the run again, by the precision of what is made from its draws."""
        assert self.checkpoint is not None
        scouts = [run.scouts for run in self.checkpoint.runs]
        doubts = doubts_about(precision, self.records, scouts, settings)
        return replace(self, precision=precision, doubts=doubts)

    def edge_errors(self) -> torch.Tensor:
        return self.precision.se

    @property
    def chains(self) -> int:
        return min(self.draws.ladders, len(self.draws))

    def autocorrelation(self, lags: int) -> np.ndarray:
        """Compute the cold score's autocorrelation from lag 0, or NaN if the score is constant."""
        scores = np.concatenate([record.traces[..., 0] for record in self.records], 1)
        centred, steps = scores - scores.mean(), range(min(lags + 1, len(scores)))
        products = np.array([(centred[k:] * centred[: len(scores) - k]).mean() for k in steps])
        return products / (products[0] if products[0] > 1e-12 else np.nan)

    def notes(self) -> list[str]:
        if any(record.exact for record in self.records):
            return ["The chains mixed slowly, so the run finished with exact, independent draws."]
        return []

    def verdict(self) -> list[str]:
        return super().verdict() or ["Converged."]

    def method_details(self) -> list[str]:
        precision, by_lag = self.precision, enumerate(self.autocorrelation(10))
        lags = [f"lag {lag} {value:.2f}" for lag, value in by_lag if lag in (1, 2, 5, 10)]
        common = (precision.probs - 0.5).abs() < thresholds.ESS_WITHIN
        return [
            f"Score autocorrelation: {', '.join(lags)}",
            f"Edges: largest standard error {precision.largest_se:.4f}, largest R-hat "
            f"{precision.largest_r_hat:.3f}, smallest effective sample size "
            f"{precision.ess.where(common, len(self.draws)).min():,.0f}",
            *(line for record in self.records if not record.exact for line in _described(record)),
        ]


def _described(record: RunRecord) -> list[str]:
    _, ladders, levels = record.traces.shape
    heated = "orders" if ORDER in record.acceptance else "graphs"
    heat = f"{levels} levels of {heated}, down to {record.betas[-1]:.3g}"
    rates = ", ".join(f"{move} {rate[0]:.2f}" for move, rate in record.acceptance.items())
    lines = [
        f"Run: {ladders} ladders of {heat if levels > 1 else 'one unheated level'}; "
        f"{record.warmup_sweeps:,} warm-up and {record.sweeps:,} further sweeps",
        f"  Acceptance at the cold level: {rates}",
    ]
    if levels > 1:
        lines.append(
            f"  Swap rates {record.swap_rates.min():.2f} to {record.swap_rates.max():.2f}; "
            f"{record.round_trips.sum():,} round trips"
        )
    return lines
