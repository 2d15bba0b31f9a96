"""The heated sampler as a kernel for `pyro.infer.MCMC`."""

from __future__ import annotations

import math
import multiprocessing
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from pyro.infer.mcmc.mcmc_kernel import MCMCKernel

from ..checks import warn_caller
from ..data.dataset import Dataset
from ..data.places import Key
from ..data.series.lags import checked_time, with_lags
from ..data.targets import Targets
from ..data.weights import Weights
from ..entry import entry_point
from ..graph.dag import DAG, dag_from_matrix
from ..seeds import child_seed
from .export import by_chain_and_draw
from .held_shifts import with_shifts_held
from .mcmc.driver import assessed, warmed
from .mcmc.method import HeatedMCMC
from .mcmc.run import ChainRun, Limits, advance
from .mcmc.thresholds import MOST_SWEEPS
from .result import not_converged
from .settings import Settings


@entry_point
class DAGKernel(MCMCKernel):
    """A kernel for `pyro.infer.MCMC` that samples DAGs from their posterior.

    Its one site, "graph", is a float adjacency matrix with row = parent, in the order of `nodes`.
    The kernel warms itself up in `setup`, so Pyro needs no warm-up steps. Each sample sweeps all
    ladders and reports the next ladder's cold graph, so successive samples are nearly independent.

    The examples of the methods use the `kernel` and `mcmc` that are made below.

    Args:
        data: a DataFrame with one column for each variable.
        targets, families, weights, conditions, adjust, unit, time, lags: the description of the
            data, as in `learn`.
        seed: fixes the samples. Without it, they follow `pyro.set_rng_seed`.
        **model: further arguments of `learn`. A `method` must be a `HeatedMCMC` of one run.

    Example:
        >>> from pyro.infer import MCMC
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc"]]
        >>> kernel = bns.DAGKernel(data, seed=0)
        >>> mcmc = MCMC(kernel, num_samples=100, warmup_steps=0, disable_progbar=True)
        >>> mcmc.run()
    """

    model = None

    def __init__(
        self,
        data: pd.DataFrame,
        *,
        targets: Targets = None,
        families: Mapping[str, str] | None = None,
        weights: Weights = None,
        conditions: str | None = None,
        adjust: Sequence[str] | str = (),
        unit: Key = None,
        time: Key = None,
        lags: int | None = None,
        seed: int | None = None,
        **model: Any,
    ) -> None:
        roles = weights, conditions, adjust, unit, checked_time(time, lags)
        dataset = with_lags(Dataset.from_frame(data, targets, families, *roles), lags)
        settings = Settings.checked(dataset, seed=seed or 0, **model)
        dataset, settings = with_shifts_held(settings.judged(dataset), settings)
        if not isinstance(settings.method, HeatedMCMC) or settings.method.runs > 1:
            raise ValueError("A DAGKernel's method is a HeatedMCMC of one run. Use num_chains.")
        self.nodes = dataset.nodes
        self.transforms: dict[str, Any] = {}
        # Pyro decides when the run ends. Setting a limit keeps exact draws from taking over.
        sweeps = settings.method.max_sweeps or math.ceil(settings.effort * MOST_SWEEPS)
        self._method = replace(settings.method, max_sweeps=sweeps)
        self._seed, self._chains_started = seed, 0
        self._home = os.getpid()
        self._problem = settings.problem(dataset)
        self._prepared = self._method.prepared(self._problem, settings.seed)

    @property
    def initial_params(self) -> dict[str, torch.Tensor]:
        return {"graph": torch.zeros(len(self.nodes), len(self.nodes))}

    @initial_params.setter
    def initial_params(self, params: dict[str, torch.Tensor]) -> None:
        raise ValueError("Give a DAGKernel its start as method=HeatedMCMC(start=dag).")

    def setup(self, warmup_steps: int, *args: Any, **kwargs: Any) -> None:
        chain, worker = self._chains_started, multiprocessing.current_process().name
        if os.getpid() != self._home and worker.isdecimal():
            # Parallel chains all start from a copy, in a process that Pyro names by its chain.
            chain += int(worker)
        seed = (
            int(torch.randint(2**53, ())) if self._seed is None else child_seed(self._seed, chain)
        )
        self._chains_started += 1
        unstarted = replace(self._prepared, runs=(replace(self._prepared.runs[0], seed=seed),))
        self._run = self._checked(warmed(unstarted, self._method).runs[0])

    @staticmethod
    def _checked(run: ChainRun) -> ChainRun:
        if run.interrupted:
            raise KeyboardInterrupt
        return run

    def sample(self, params: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        target, nodes, length = self._prepared.target, len(self.nodes), len(self._run.draws) + 1
        self._run = run = self._checked(advance(self._run, target, length, Limits()))
        rows = run.draws[-1][0][length % run.state.ladders.count]
        graph = torch.zeros(nodes + 1, nodes).scatter_(0, target.table.parents[rows].T.cpu(), 1)
        return {"graph": graph[:-1]}

    def logging(self) -> dict[str, Any]:
        return {"levels": len(self._run.tuning.betas)}

    def diagnostics(self) -> dict[str, Any]:
        """Judge the convergence of all ladders. Pyro calls this at the end of each chain."""
        checkpoint = replace(self._prepared, runs=(self._run,))
        found = assessed(checkpoint, replace(self._method, draws=None))
        doubts = self._method.judged(found, self._problem).doubts + self._problem.doubts
        if doubts:
            warn_caller(not_converged(doubts))
        # ArviZ expects every kernel to list its divergent steps, as NUTS does.
        return {"converged": not doubts, "divergences": []}

    def dags(self, samples: Mapping[str, torch.Tensor]) -> list[DAG]:
        """Convert sampled adjacency matrices to a list of DAGs.

        Args:
            samples: the result of `MCMC.get_samples()`.

        Example:
            >>> dags = kernel.dags(mcmc.get_samples())
            >>> len(dags)
            100
        """
        matrices = samples["graph"].flatten(0, -3).numpy()
        return [dag_from_matrix(self.nodes, matrix > 0.5) for matrix in matrices]

    def edge_probs(self, samples: Mapping[str, torch.Tensor]) -> pd.DataFrame:
        """Estimate the probability of each edge, as a DataFrame with row = parent.

        Args:
            samples: the result of `MCMC.get_samples()`.

        Example:
            >>> kernel.edge_probs(mcmc.get_samples()).shape
            (3, 3)
        """
        means = samples["graph"].flatten(0, -3).double().mean(0).numpy()
        return pd.DataFrame(means, list(self.nodes), list(self.nodes))

    def to_xarray(self, samples: Mapping[str, torch.Tensor]) -> Any:
        """Arrange the draws for ArviZ, as an `xarray.Dataset` of `edge_count` and uncertain edges.

        Args:
            samples: the result of `MCMC.get_samples(group_by_chain=True)`. Without that argument,
                all draws count as one chain.

        Example:
            >>> kernel.to_xarray(mcmc.get_samples(group_by_chain=True))["edge"].dims
            ('chain', 'draw', 'link')
        """
        graphs = samples["graph"].reshape(-1, *samples["graph"].shape[-3:])
        return by_chain_and_draw(
            self.nodes,
            graphs.double().mean((0, 1)),
            lambda parent, child: graphs[..., parent, child],
            edge_count=graphs.sum((2, 3)).double(),
        )
