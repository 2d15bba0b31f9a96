"""Each variable of one graph, judged on held-out rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...data.dataset import Dataset
from ...graph.paths import paths
from ...scores.shifts.local_models import LocalModel
from ...seeds import child_seed, torch_generator
from ..fitting import Fit
from .dependence import Predictors
from .findings import Findings
from .held_out import FEWEST_ROWS, HeldOut, rows_to_check
from .printing import CheckTable

_COLUMNS = ["parents", "mechanism", "rows", "gain", "coverage", "spread"]
_COLUMNS += ["zeros", "zeros_expected", "dependence", "problem"]


@dataclass(frozen=True, eq=False)
class Check:
    """A cross-validated check of each variable's mechanism in one graph.

    The graph has this `adjacency`, and its nodes have these `local_models`. `allowed` marks the
    edges that the user's constraints allow.
    """

    data: Dataset
    adjacency: np.ndarray
    allowed: np.ndarray
    local_models: list[LocalModel]
    fit: Fit
    seed: int

    def table(self) -> pd.DataFrame:
        """Tabulate each variable's figures, with its problem in words."""
        reach = paths(torch.from_numpy(self.adjacency)[None])[0].numpy()
        reach |= self.allowed & ~self.allowed.T
        nodes = np.flatnonzero(~self.data.is_given).tolist()
        names = pd.Index([self.data.nodes[node] for node in nodes], name="variable")
        return CheckTable([self._record(node, reach[node]) for node in nodes], names, _COLUMNS)

    def held_out(self, node: int, alone: bool = False) -> HeldOut | None:
        """Cross-validate a node's mechanism, with its parents or `alone` with the covariates only.

        The result is None if too few rows show the node without an intervention on it, or if it is
        constant in them.
        """
        generator, local_model = (
            torch_generator(child_seed(self.seed, node)),
            self.local_models[node],
        )
        rows = rows_to_check(self.data, local_model, generator)
        if len(rows) < FEWEST_ROWS or node in rows.constant:
            return None
        parents = self.data.regressors() if alone else local_model.parents
        return HeldOut.of(rows, node, parents, self.fit, generator)

    def _record(self, node: int, downstream: np.ndarray) -> dict[str, Any]:
        """Judge one node, as a row of the table.

        Given its parents, it must be independent of all that is not `downstream` of it (the local
        Markov property).
        """
        parents = np.flatnonzero(self.adjacency[:, node]).tolist()
        record = {"parents": [self.data.nodes[parent] for parent in parents], "problem": ""}
        if (own := self.held_out(node)) is None:
            return record | {"mechanism": "", "rows": 0}
        alone = (self.held_out(node, alone=True) if parents else None) or own
        others = [v for v in np.flatnonzero(~downstream).tolist() if v != node and v not in parents]
        predictors = Predictors.of(own.table, own.cpd.variables, [*own.cpd.parents, *others])
        found = Findings(own, alone, predictors, torch_generator(child_seed(self.seed, node, 1)))
        judged = {"mechanism": own.cpd.kind, "rows": len(own.table), "problem": found.problem}
        return record | judged | found.figures
