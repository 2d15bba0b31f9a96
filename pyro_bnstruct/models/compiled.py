"""One DAG with its CPDs, as an ordinary Pyro model."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..checks import node_index, unknown
from ..entry import entry_point
from ..files import written_atomically
from ..graph.dag import DAG, require_dag
from ..graph.draws import GraphDraws
from ..scores.shifts.local_models import covariate_models, likeliest_local_models
from ..scores.shifts.model import ShiftModel
from . import pgmpy_networks
from .answers import Answers
from .bif import read_bif
from .ensemble import Ensemble
from .fitting import Fits
from .program import Program

CPD_CHOICES = ("posterior", "prior", "mean")


@entry_point
class CompiledModel(Program, Answers):
    """One Bayesian network, as a Pyro model.

    `compile_model` and `GraphPosterior.compile` make one. `model(rows)` samples that many rows, and
    returns a dict with each variable's values. The model also answers the queries of a posterior,
    such as `query` and `predict`, for its one graph.

    Each variable has a sample site under its own name, inside one plate. Labelled variables take
    integer codes, which index `states[name]`. A variable's parameters have the site
    `cpd_sites[name]`, outside the plate, unless they are fixed.

    The examples of the methods use the `model` of this one.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc"]]
        >>> model = bns.compile_model(bns.DAG.from_modelstring("[smoke][bronc|smoke]"), data)
        >>> model(10)["bronc"].shape
        torch.Size([10])
    """

    @classmethod
    def from_pgmpy(cls, network: Any) -> CompiledModel:
        """Build a model whose parameters are fixed at the tables of a pgmpy network.

        Args:
            network: a `DiscreteBayesianNetwork` with a CPD for every variable.

        Example:
            >>> network = model.to_pgmpy()
            >>> bns.CompiledModel.from_pgmpy(network)
            <CompiledModel [smoke][bronc|smoke]>
        """
        return cls(*pgmpy_networks.read_network(network))

    def to_pgmpy(self) -> Any:
        """Convert the model to a pgmpy `DiscreteBayesianNetwork` that holds its mean tables.

        Every variable must be labelled.

        Example:
            >>> list(model.to_pgmpy().edges)
            [('smoke', 'bronc')]
        """
        return pgmpy_networks.write_network(self.variables, self.cpds, self.dag)

    @classmethod
    def from_bif(cls, path: str | os.PathLike[str]) -> CompiledModel:
        """Read a model whose parameters are fixed at the tables of a BIF file.

        Args:
            path: the file to read.

        Example:
            >>> model.to_bif("smoking.bif")
            >>> bns.CompiledModel.from_bif("smoking.bif").dag.parents("bronc")
            ('smoke',)
        """
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        return cls(*read_bif(text))

    def to_bif(self, path: str | os.PathLike[str]) -> None:
        """Write the model's mean tables to a BIF file. This needs pgmpy.

        Every variable must be labelled, and its states are written as text. A name or a state that
        BIF cannot hold, such as one with a space or a comma, raises `ValueError`.

        Args:
            path: the file to write.

        Example:
            >>> model.to_bif("smoking.bif")
        """
        text = pgmpy_networks.to_bif(self.to_pgmpy())
        with written_atomically(path) as file:
            file.write(text.encode())

    def cpd(self, node: str) -> pd.DataFrame:
        """Tabulate the mean parameters of a variable's conditional distribution.

        Args:
            node: the variable.

        Returns:
            Its mean probability table, or the mean coefficients of its regression in the data's
            units.

        Example:
            >>> model.cpd("bronc").shape
            (2, 2)
        """
        return self.cpds[node_index(self.dag.nodes, node, "cpd")].to_frame()

    @property
    def mechanisms(self) -> dict[str, str]:
        """The kind of mechanism that each variable has, by name."""
        return {name: cpd.kind for name, cpd in zip(self.dag.nodes, self.cpds, strict=True)}

    def _ensemble(self, condition: Hashable | None) -> Ensemble:
        if condition is not None:
            raise ValueError("A compiled model is of one condition. Name it when you compile.")
        return self._network

    @cached_property
    def _network(self) -> Ensemble:
        return Ensemble.of_network(self.variables, self.cpds)

    def __repr__(self) -> str:
        return f"<CompiledModel {self.dag.to_modelstring()}>"


def compile_dag(
    dag: DAG,
    shifts: ShiftModel,
    fits_under: Callable[[GraphDraws], Fits],
    cpds: str,
    condition: int | None = None,
) -> CompiledModel:
    """Compile a DAG to a Pyro model, with the likeliest pattern of shifts for each node.

    `cpds` says whether the parameters follow their "posterior" or their "prior", or are fixed at
    their "mean". `fits_under` gives the source of fitted CPDs for a graph.
    """
    if cpds not in CPD_CHOICES:
        raise unknown("choice", cpds, CPD_CHOICES, "cpds")
    data = shifts.data
    matrix = require_dag(dag).matrix(data.nodes)
    draws = GraphDraws.from_matrices([matrix])
    chances = shifts.chances(draws.children, draws.parents).numpy()
    local_models = likeliest_local_models(data, matrix, chances, condition)
    fitted = list(map(fits_under(draws).pooled, local_models + covariate_models(data)))
    if cpds == "prior":
        fitted = [cpd.prior() for cpd in fitted]
    if cpds == "mean":
        fitted = [cpd.fixed_at(cpd.mean()) for cpd in fitted]
    return CompiledModel(data.variables, fitted)
