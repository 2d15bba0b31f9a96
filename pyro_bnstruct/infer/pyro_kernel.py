"""The heated sampler as a kernel for `pyro.infer.MCMC`."""

from __future__ import annotations

import multiprocessing
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from pyro.infer.mcmc.mcmc_kernel import MCMCKernel

from ..data.dataset import Dataset
from ..data.targets import Targets
from ..graph.dag import DAG, dag_from_matrix
from ..seeds import child_seed
from .learning import prepare_sampler, restriction_doubts
from .mcmc.driver import Sampling, default_sweep_cap
from .mcmc.run import Run
from .mcmc.settings import HeatedMCMC
from .result import not_converged
from .settings import Settings


class DAGKernel(MCMCKernel):
    """Samples the site "graph": a float adjacency matrix, row = parent, in the order of `nodes`.

    It takes the arguments of `learn`. `setup` tunes the ladders. Each sample then sweeps all of
    them and reports the next ladder's cold graph, so successive samples are nearly independent.
    Without a `seed`, runs follow `pyro.set_rng_seed`.
    """

    model = None

    def __init__(
        self,
        data: pd.DataFrame,
        *,
        targets: Targets = None,
        families: Mapping[str, str] | None = None,
        seed: int | None = None,
        **model: Any,
    ) -> None:
        dataset = Dataset.from_frame(data, targets, families)
        settings = Settings.checked(dataset, seed=seed or 0, **model)
        if not isinstance(settings.method, HeatedMCMC) or settings.method.runs > 1:
            raise ValueError("A DAGKernel's method is a HeatedMCMC of one run. Use num_chains.")
        self.nodes = dataset.nodes
        self.transforms: dict[str, Any] = {}
        self._method, self._seed, self._chains_started = settings.method, seed, 0
        self._home = os.getpid()
        problem = settings.problem(dataset)
        self._restriction, self._table, self._start = prepare_sampler(
            problem, settings, self._method
        )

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
        self._sampling = Sampling(self._table, self._method, self._start, seed)
        (run,) = self._sampling.runs
        assert isinstance(run, Run)
        self._run = run
        self._run.warm_up(default_sweep_cap(len(self.nodes)) // 2, self._method.time_limit)

    def sample(self, params: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        run, nodes = self._run, len(self.nodes)
        run.advance(len(run.draws) + 1)
        rows = run.draws[-1][0][len(run.draws) % run.ladders]
        graph = torch.zeros(nodes + 1, nodes).scatter_(0, self._table.parents[rows].T.cpu(), 1)
        return {"graph": graph[:-1]}

    def logging(self) -> dict[str, Any]:
        return {"levels": len(self._run.sampler.betas)}

    def diagnostics(self) -> dict[str, Any]:
        """The verdict on all ladders. Pyro asks for it at the end of each chain."""
        found, _ = self._sampling.assess(replace(self._method, draws=None))
        doubts = found.doubts + restriction_doubts(self._restriction, found)
        if doubts:
            warnings.warn(not_converged(doubts), stacklevel=2)
        return {"converged": not doubts}

    def dags(self, samples: Mapping[str, torch.Tensor]) -> list[DAG]:
        """The graphs of `MCMC.get_samples()`."""
        matrices = samples["graph"].flatten(0, -3).numpy()
        return [dag_from_matrix(self.nodes, matrix > 0.5) for matrix in matrices]

    def edge_probs(self, samples: Mapping[str, torch.Tensor]) -> pd.DataFrame:
        """P(row -> column) in `MCMC.get_samples()`."""
        means = samples["graph"].flatten(0, -3).double().mean(0).numpy()
        return pd.DataFrame(means, list(self.nodes), list(self.nodes))
