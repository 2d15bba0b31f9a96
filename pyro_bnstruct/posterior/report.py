"""A posterior in words."""

from __future__ import annotations

import numpy as np

from ..checks import listing
from ..data.dataset import Dataset
from ..infer.learning import Learned
from ..infer.settings import Settings
from ..scores.registry import score_name
from .diagnostics import Diagnostics

_METHODS = {
    "mcmc": "Posterior over DAGs, by MCMC",
    "exact": "Posterior over DAGs, exact",
    "bootstrap": "Bootstrap of hill climbs (stability, not posterior probability)",
}


def notes(data: Dataset, settings: Settings, learned: Learned) -> list[str]:
    """What was restricted, or could not be learned."""
    names, space, lines = np.array(data.nodes, object), learned.space, []
    free = settings.constraints(data.nodes).isolating(data.constant)
    capped = space.limits < np.minimum(free.limits, free.allowed.sum(0))
    if capped.any():
        lines.append(
            f"The parent limit of {capped.sum()} variables was chosen automatically: "
            f"{_span(space.limits[capped])}."
        )
    narrowed = (space.allowed != free.allowed).any(0)
    given = np.array([name in (settings.candidates or ()) for name in names])
    for marked, origin in ((narrowed, "chosen automatically"), (given, "as given")):
        if marked.any():
            lines.append(
                f"{marked.sum()} variables are restricted to {_span(space.allowed.sum(0)[marked])} "
                f"candidate parents each, {origin}."
            )
    if any(run.exact for run in learned.inference.runs):
        lines.append("The chains were slow, so the run finished with exact, independent draws.")
    if data.constant:
        lines.append(f"Constant, and so left without edges: {listing(names[data.constant], 10)}.")
    if data.always_set:
        lines.append(
            "Set in every row, so their parents and distributions follow the prior alone: "
            f"{listing(names[data.always_set], 10)}."
        )
    return lines


def overview(data: Dataset, settings: Settings, learned: Learned) -> list[str]:
    """What was learned from what, and whether to trust it."""
    found = learned.inference
    families: dict[str, list[str]] = {}
    for v in data.variables:
        families.setdefault(v.family, []).append(v.describe())
    score = repr(settings.score) if score_name(settings.score) else type(settings.score).__name__
    prior = settings.prior if isinstance(settings.prior, str) else "edge-belief"
    verdict = "NOT CONVERGED: " + "; ".join(found.doubts) + "."
    return [
        f"{_METHODS[settings.method_name]}: {len(found.draws):,} draws",
        f"Data: {len(data):,} rows ({int(data.intervened.any(1).sum()):,} interventional), "
        f"{len(data.nodes)} variables",
        *(f"  {family}: {listing(names, show=str)}" for family, names in families.items()),
        f"Model: {score}, {prior} prior, at most {_span(learned.space.limits)} parents",
        *notes(data, settings, learned),
        *([verdict] if found.doubts else ["Converged."] if found.runs else []),
    ]


def details(learned: Learned, diagnostics: Diagnostics) -> list[str]:
    """The diagnostics that matter."""
    found = learned.inference
    quantiles = np.quantile(found.scores.numpy(), [0, 0.05, 0.5, 0.95, 1])
    lines = ["Score (min, 5%, median, 95%, max): " + ", ".join(f"{q:.1f}" for q in quantiles)]
    if found.log_evidence is not None:
        lines.append(f"Log evidence: {found.log_evidence:.3f}")
    if found.pruning_bound:
        lines.append(f"Pruning changed no probability by more than {found.pruning_bound:.4f}")
    if found.precision is None:
        return lines
    lags = diagnostics.autocorrelation(10).filter([1, 2, 5, 10])
    precision = found.precision
    common = (precision.probs - 0.5).abs() < 0.45
    lines += [
        "Score autocorrelation: " + ", ".join(f"lag {k} {value:.2f}" for k, value in lags.items()),
        f"Edges: largest standard error {precision.largest_se:.4f}, largest R-hat "
        f"{precision.largest_r_hat:.3f}, smallest effective sample size "
        f"{precision.ess.where(common, len(found.draws)).min():,.0f}",
    ]
    for run in (run for run in found.runs if not run.exact):
        _, ladders, levels = run.traces.shape
        heat = (
            f"{levels} levels down to {run.betas[-1]:.3g}" if levels > 1 else "one unheated level"
        )
        lines.append(
            f"Run: {ladders} ladders of {heat}; {run.warmup_sweeps:,} warm-up and "
            f"{run.sweeps:,} further sweeps"
        )
        rates = ", ".join(f"{move} {rate[0]:.2f}" for move, rate in run.acceptance.items())
        lines.append(f"  Acceptance at the cold level: {rates}")
        if levels > 1:
            lines.append(
                f"  Swap rates {run.swap_rates.min():.2f} to {run.swap_rates.max():.2f}; "
                f"{run.round_trips.sum():,} round trips"
            )
    return lines


def _span(values: np.ndarray) -> str:
    low, high = values.min(), values.max()
    return f"{low}" if low == high else f"{low} to {high}"
