"""Rank, perform, update, and again."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..api import update
from ..checks import real_number, warn_caller, whole_number
from ..data.new_rows import Do
from ..devices import own_devices
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed, resolve_seed
from .experiments import Costs, DoList, Rows, list_experiments
from .ranking import rank_interventions

_DEFAULT_MIN_GAIN = 0.05


@dataclass
class Step:
    """One experiment, with its expected gain, the rows that it returned, and the posterior after
    them: None if the loop ended before they were learned.
    """

    do: Do
    gain: float
    se: float
    cost: float
    data: pd.DataFrame = field(repr=False)
    posterior: GraphPosterior | None = field(default=None, repr=False)


@dataclass
class History:
    """What a loop did. `posterior` is the latest one.

    `stopped` is "rounds", "budget", "gain", "interrupt" or "error"; `error` holds the exception.
    """

    posterior: GraphPosterior = field(repr=False)
    steps: list[Step] = field(default_factory=list)
    stopped: str = "rounds"
    error: BaseException | None = None

    @property
    def spent(self) -> float:
        return math.fsum(step.cost for step in self.steps)

    def to_frame(self) -> pd.DataFrame:
        """One row for each experiment."""
        records = [(s.do, s.gain, s.se, s.cost, s.posterior is not None) for s in self.steps]
        return pd.DataFrame(records, columns=["do", "gain", "se", "cost", "learned"])


@own_devices
def run_experiments(
    posterior: GraphPosterior,
    perform: Callable[[Do, int], pd.DataFrame],
    rows: Rows,
    *,
    rounds: int | None = None,
    budget: float | None = None,
    min_gain: float | None = None,
    candidates: DoList = None,
    costs: Costs = None,
    seed: int | None = None,
    progress: bool = True,
    **ranking: Any,
) -> History:
    """Call `perform(do, rows)` on the best experiment and learn its rows, again and again.

    It stops after `rounds`, when no candidate is expected to gain `min_gain` (by default 0.05 nats;
    heuristics have no default), or when `budget` pays for none that is. Other arguments go to
    `rank_interventions`. Once there are rows, an error or an interrupt does not raise: it warns,
    and the history comes back with all of them.
    """
    if rounds is None and budget is None and min_gain is None:
        raise ValueError("Say when to stop, with rounds, budget or min_gain.")
    most = math.inf if rounds is None else whole_number("rounds", rounds, least=0)
    funds = math.inf if budget is None else real_number("budget", budget, zero=True) * (1 + 1e-12)
    in_nats = ranking.get("criterion", "information_gain") in ("information_gain", "refit")
    least = _DEFAULT_MIN_GAIN if in_nats else -math.inf
    least = least if min_gain is None else real_number("min_gain", min_gain, zero=True)
    experiments = list_experiments(posterior.dataset, candidates, rows, costs)
    # Settings that cannot take new rows must fail before an experiment is paid for.
    posterior.settings.for_new_rows()
    history, seed = History(posterior), resolve_seed(seed)

    def one_round() -> str | None:
        """Why the loop ends, if it does."""
        if all(history.spent + experiment.cost > funds for experiment in experiments):
            return "budget"
        table = rank_interventions(
            history.posterior,
            [experiment.rows for experiment in experiments],
            candidates=[experiment.do for experiment in experiments],
            costs=[experiment.cost for experiment in experiments],
            seed=child_seed(seed, len(history.steps)),
            progress=progress,
            **ranking,
        )
        if (worthwhile := table[table["gain"] >= least]).empty:
            return "gain"
        if (affordable := worthwhile[history.spent + worthwhile["cost"] <= funds]).empty:
            return "budget"
        best = affordable.iloc[0]
        data = perform(copy.copy(best["do"]), int(best["rows"]))
        step = Step(best["do"], float(best["gain"]), float(best["se"]), float(best["cost"]), data)
        history.steps.append(step)
        step.data = data.copy() if isinstance(data, pd.DataFrame) else data
        learned = update(history.posterior, step.data, do=step.do, progress=progress)
        history.posterior = step.posterior = learned
        return "interrupt" if learned.diagnostics.interrupted else None

    try:
        reason = None
        while reason is None:
            reason = one_round() if len(history.steps) < most else "rounds"
        history.stopped = reason
    except BaseException as error:
        if not history.steps:
            raise
        history.stopped = "interrupt" if isinstance(error, KeyboardInterrupt) else "error"
        history.error = error
        _warn_without_raising(
            f"The experiments stopped early on {error!r}. The returned history holds the rows of "
            f"all {len(history.steps)} that were performed, and the exception as `error`."
        )
    return history


def _warn_without_raising(message: str) -> None:
    """A filter that turns warnings into errors must not cost the caller the history."""
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warn_caller(RuntimeWarning(message))
