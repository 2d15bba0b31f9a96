"""The loop of active learning: rank the experiments, perform the best, and update."""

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
from ..entry import entry_point
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed, resolve_seed
from .experiments import Costs, DoList, Rows, list_experiments
from .ranking import rank_interventions

# By default the loop stops once no experiment is expected to gain this many nats, which is a small
# part of the log 2 = 0.69 that settling one even bet is worth.
_DEFAULT_MIN_GAIN = 0.05


@dataclass
class Step:
    """One performed experiment, with its expected gain and the rows that it returned.

    `posterior` has learned those rows. It is None if the loop ended before that.
    """

    do: Do
    gain: float
    se: float
    cost: float
    data: pd.DataFrame = field(repr=False)
    posterior: GraphPosterior | None = field(default=None, repr=False)


@dataclass
class History:
    """The record of what `run_experiments` did.

    The example of `to_frame` uses the `history` that is made here.

    Attributes:
        posterior: the latest posterior.
        steps: the experiments in order, each with its `do`, `gain`, `data` and `posterior`.
        stopped: why the loop ended: "rounds", "budget", "gain", "interrupt" or "error".
        error: the exception that ended it, if there was one.

    Example:
        >>> network = bns.datasets.asia()
        >>> posterior = bns.learn(network.simulate(500, seed=0), method="exact", seed=0)
        >>> history = bns.run_experiments(
        ...     posterior, lambda do, rows: network.simulate(rows, do=do, seed=1), rows=50,
        ...     rounds=1, candidates=["smoke"], simulations=100, seed=0)
        >>> history.stopped, history.spent
        ('rounds', 1.0)
    """

    posterior: GraphPosterior = field(repr=False)
    steps: list[Step] = field(default_factory=list)
    stopped: str = "rounds"
    error: BaseException | None = None

    @property
    def spent(self) -> float:
        """The total cost of the experiments that were performed."""
        return math.fsum(step.cost for step in self.steps)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the experiments, one in each row.

        Example:
            >>> history.to_frame().columns.tolist()
            ['do', 'gain', 'se', 'cost', 'learned']
        """
        records = [(s.do, s.gain, s.se, s.cost, s.posterior is not None) for s in self.steps]
        return pd.DataFrame(records, columns=["do", "gain", "se", "cost", "learned"])


@entry_point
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
    """Repeatedly choose the best experiment, perform it, and learn from its rows.

    At least one of `rounds`, `budget` and `min_gain` must be given. Once an experiment has been
    performed, an error or an interrupt does not raise: the call warns, and returns the history with
    all rows so far.

    Args:
        posterior: the posterior to start from.
        perform: a function of (do, rows) that runs an experiment and returns its DataFrame.
        rows, candidates, costs: the experiments to choose from, as `rank_interventions` takes them.
        rounds: the most experiments to perform.
        budget: the most to spend. The loop stops when it pays for no worthwhile candidate.
        min_gain: the least expected gain that makes a candidate worthwhile. The default is 0.05
            nats for "information_gain" and "refit"; other criteria have none.
        seed: fixes the rankings.
        progress: whether to show progress bars.
        **ranking: further arguments of `rank_interventions`.

    Example:
        >>> network = bns.datasets.asia()
        >>> posterior = bns.learn(network.simulate(500, seed=0), method="exact", seed=0)
        >>> history = bns.run_experiments(
        ...     posterior, lambda do, rows: network.simulate(rows, do=do, seed=1), rows=50,
        ...     rounds=1, candidates=["smoke"], simulations=100, seed=0)
        >>> len(history.posterior.data)
        550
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
        """Run one round, and return the reason to stop if there is one."""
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
