"""One dynamic network as a Pyro model over steps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyro
import torch

from ...checks import whole_number
from ...entry import entry_point
from ..asked_rows import RoleColumns
from ..compiled import CompiledModel
from ..program import Values
from .history import History
from .rollout import Dynamics


@entry_point
class UnrolledModel:
    """A dynamic network as a Pyro model, which `GraphPosterior.compile` makes of a series.

    `model(steps)` continues the series from the end of the data, and `model(steps, history)` from
    the end of other rows. It returns each variable's values as [steps], or for a panel as [units,
    steps]. A cell that the history lacks takes the value before it.

    The variable "rain" has the sample sites "rain[1]", "rain[2]" and so on, inside a plate of the
    units. All steps share its parameters, which have one site outside the plate.

    Attributes:
        one_step: the `CompiledModel` of one step given the earlier ones, with the CPDs.
        dag, states, cpd_sites: those of that model.

    Example:
        >>> import pyro
        >>> rain, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pd.DataFrame({"day": range(200), "rain": rain, "flow": np.roll(rain, 1) + noise})
        >>> posterior = bns.learn(data, time="day", method="exact", seed=0)
        >>> model = posterior.compile(posterior.consensus())
        >>> storm = pyro.poutine.do(model, data=model.encode({"rain[2]": 3.0}))
        >>> storm(5)["flow"].shape
        torch.Size([5])
    """

    def __init__(self, one_step: CompiledModel, dynamics: Dynamics, roles: RoleColumns) -> None:
        self.one_step, self._dynamics, self._roles = one_step, dynamics, roles
        self.dag, self.states, self.cpd_sites = one_step.dag, one_step.states, one_step.cpd_sites
        self._end = History.of(dynamics.data, None, roles)

    def __call__(self, steps: int = 1, history: pd.DataFrame | None = None) -> Values:
        network, dynamics, names = self.one_step, self._dynamics, self.dag.nodes
        past = self._end if history is None else History.of(dynamics.data, history, self._roles)
        step, rows = past.ends.steps + 1, []
        plate = pyro.plate(network.plate_name, len(step), device=network.device)
        parameters = network.sample_parameters(plate, dynamics.drawn)
        known = dynamics.first(past.carried, step)
        for number in range(1, whole_number("steps", steps) + 1):
            sites = {column: f"{names[column]}[{number}]" for column in dynamics.drawn}
            rows.append(network.sample_row(plate, parameters, sites, known))
            known = dynamics.following(rows[-1], step := step + 1)
        found = {}
        for column in dynamics.drawn:
            values = torch.broadcast_tensors(torch.empty(len(step)), *(row[column] for row in rows))
            own = torch.stack(values[1:], -1)
            found[names[column]] = own if past.ends.unit_column else own.squeeze(-2)
        return found

    def encode(self, labels: Mapping[str, Any]) -> Values:
        """Encode labelled values as the `data` of `poutine.do` or `poutine.condition`.

        Those handlers ignore a misspelt name, whereas this raises `ValueError`.

        Args:
            labels: `{site: value}`, in the data's labels and units.

        Example:
            >>> list(model.encode({"rain[1]": 0.0, "rain[2]": 3.0}))
            ['rain[1]', 'rain[2]']
        """
        drawn, found = [self.dag.nodes[column] for column in self._dynamics.drawn], {}
        for site, value in labels.items():
            parts = re.fullmatch(r"(.*)\[[1-9]\d*\]", str(site), re.DOTALL)
            if parts is None or parts[1] not in drawn:
                raise ValueError(
                    f"There is no site {site!r}. A site is a variable that changes, with its step "
                    f"from 1 up, such as '{drawn[0]}[1]'."
                )
            (found[site],) = self.one_step.encode({parts[1]: value}).values()
        return found

    def __repr__(self) -> str:
        return f"<UnrolledModel of {len(self._dynamics.drawn)} variables>"
