"""One DAG with its CPDs, as an ordinary Pyro model."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..checks import node_index, unknown
from ..devices import own_devices
from ..files import written_atomically
from ..graph.dag import DAG, require_dag
from ..graph.draws import GraphDraws
from ..scores.shifts.local_models import covariate_models, likeliest_local_models
from ..scores.shifts.model import ShiftModel
from . import pgmpy_networks
from .answers import Answers
from .ensemble import Ensemble
from .fitting import Fits
from .program import Program

CPD_CHOICES = ("posterior", "prior", "mean")


@own_devices
class CompiledModel(Program, Answers):
    """A Pyro model: `model(rows)` samples that many rows and returns each variable's values.

    Each variable has a sample site under its own name, inside one plate. Labelled variables take
    codes, which index `states[name]`. A variable's parameters have the site `cpd_sites[name]`,
    outside the plate, unless they are fixed.
    """

    @classmethod
    def from_pgmpy(cls, network: Any) -> CompiledModel:
        """A model with the fixed tables of a pgmpy `DiscreteBayesianNetwork`."""
        return cls(*pgmpy_networks.read_network(network))

    def to_pgmpy(self) -> Any:
        """A pgmpy `DiscreteBayesianNetwork` with this model's mean tables."""
        return pgmpy_networks.write_network(self.variables, self.cpds, self.dag)

    @classmethod
    def from_bif(cls, path: str | os.PathLike[str]) -> CompiledModel:
        """A model with the fixed tables of a BIF file."""
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        return cls.from_pgmpy(pgmpy_networks.from_bif(text))

    def to_bif(self, path: str | os.PathLike[str]) -> None:
        """Write the mean tables, with states as text. A label that BIF cannot hold is an error."""
        text = pgmpy_networks.to_bif(self.to_pgmpy())
        with written_atomically(path) as file:
            file.write(text.encode())

    def cpd(self, node: str) -> pd.DataFrame:
        """A node's mean table, or its mean coefficients in the data's units."""
        return self.cpds[node_index(self.dag.nodes, node, "cpd")].to_frame()

    @property
    def mechanisms(self) -> dict[str, str]:
        """The kind of model that each variable has."""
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
    """Make the model of a DAG, with its likeliest shifts.

    Its CPDs hold their "posterior" or their "prior", or are fixed at their "mean".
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
