"""The Pyro programs of one network and of a mixture of networks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from ..checks import listing, node_index, whole_number
from ..data.coding import decode_rows
from ..entry import entry_point
from ..graph.dag import DAG
from ..mechanisms.cpd import CPD
from ..mechanisms.registry import FAMILIES
from ..scores.shifts.local_models import LocalModel
from ..variables.actions import Drawn, Moved, encode_actions, marked_as_codes
from ..variables.base import Variable, encode_settings
from ..variables.codes import is_off_states
from .completed import CompletedFits
from .ensemble import Ensemble
from .handlers import Intervened
from .queries import Labels
from .twin_worlds import Abduction, shared_between_worlds
from .whole_numbers import WholeNumbers, is_recorded_whole

Values = dict[str, torch.Tensor]
ByNode = dict[int, torch.Tensor]


@entry_point
class LabelledModel(ABC):
    """A Pyro model over `variables`, with the names of its sites and the codes of its labels.

    The examples of the methods use the `data` and the `model` of this one.

    Attributes:
        states: the labels of each labelled variable, in the order of their codes.
        sites: the name of each variable's sample site.
        cpd_sites: the name of the site of each variable's parameters.
        plate_name: the name of the plate of rows.
        graph_site: the name of the site at which a mixture of networks draws its graph.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc"]]
        >>> model = bns.compile_model(bns.DAG.from_modelstring("[smoke][bronc|smoke]"), data)
    """

    def __init__(self, variables: Sequence[Variable], device: torch.device) -> None:
        self.variables, self.device = tuple(variables), device
        names = [variable.name for variable in variables]
        self.states: dict[str, list[Hashable]] = {
            variable.name: list(variable.states) for variable in variables if variable.labelled
        }
        # Pyro's traces keep two names for themselves.
        self.sites = {n: _unused(n, names) if n in ("_INPUT", "_RETURN") else n for n in names}
        self.plate_name, self.graph_site = _unused("rows", names), _unused("graph", names)
        prefix = "cpd/"
        while any(prefix in name for name in names):
            prefix = "_" + prefix
        self._prefix = prefix.removesuffix("cpd/")
        self.cpd_sites = {name: prefix + name for name in names}

    @abstractmethod
    def __call__(self, rows: int = 1) -> Values:
        """Sample `rows` rows, and return each variable's values."""

    def encode(self, labels: Labels | pd.DataFrame) -> Values:
        """Encode labelled values as the `data` of `poutine.do` or `poutine.condition`.

        Those handlers ignore a misspelt name, whereas this raises `ValueError`.

        Args:
            labels: `{variable: value}`, or a DataFrame of rows, in the data's labels and units.

        Returns:
            A dict from the name of each site to a tensor of its codes or numbers.

        Example:
            >>> import pyro
            >>> observed = pyro.poutine.condition(model, data=model.encode(data.head(5)))
            >>> observed(5)["bronc"].shape
            torch.Size([5])
        """
        codes: Mapping[int, Any]
        if isinstance(labels, pd.DataFrame):
            nodes = {node_index(list(self.sites), name, "the rows"): name for name in labels}
            codes = {v: self.variables[v].encode(labels[name]) for v, name in nodes.items()}
            for node, column in codes.items():
                self.variables[node].warn_if_far(column, "the rows")
        else:
            codes = encode_settings(self.variables, labels, "the values")
        return {site: marked_as_codes(own) for site, own in self.at_sites(codes).items()}

    def decode(self, values: Mapping[str, torch.Tensor]) -> pd.DataFrame:
        """Turn the values of sites back into rows, in the data's labels and units.

        Args:
            values: what the model or `Predictive` returned. Other sites than those of the
                variables are ignored, and all leading axes are laid out as rows.

        Example:
            >>> sorted(model.decode(model(200))["smoke"].unique())
            ['no', 'yes']
        """
        variables = [v for v in self.variables if v.name in values or self.sites[v.name] in values]
        if not variables:
            raise ValueError(f"The values hold none of the sites {listing(self.sites.values())}.")
        own = (
            values[self.sites[v.name] if self.sites[v.name] in values else v.name]
            for v in variables
        )
        columns = torch.broadcast_tensors(*(torch.as_tensor(c).detach().double() for c in own))
        return decode_rows(variables, torch.stack(columns, -1).reshape(-1, len(variables)))

    def at_sites(self, codes: Mapping[int, Any]) -> Values:
        """Convert codes that are keyed by a variable's position to tensors keyed by its site."""
        encoded = {}
        for node, code in codes.items():
            variable = self.variables[node]
            dtype = FAMILIES[variable.family].mechanisms[0].site_dtype
            tensor = code if isinstance(code, torch.Tensor) else torch.tensor(code)
            if variable.takes_any_number and (
                tensor.requires_grad or is_off_states(variable, tensor)
            ):
                dtype = torch.float64
            encoded[self.sites[variable.name]] = (
                code.to(self.device, dtype)
                if isinstance(code, torch.Tensor)
                else torch.tensor(code, dtype=dtype, device=self.device)
            )
        return encoded

    def intervened(self, do: Labels) -> Callable[[int], Values]:
        """Return this model under an intervention, with the set values recorded at their sites.

        Plain `poutine.do` hands a set value to the children, but leaves a natural draw under the
        variable's name in traces and in `Predictive`. It also takes nothing but values.

        Args:
            do: maps each variable to a value, a `Shift`, a `Scale` or a Pyro distribution. A tensor
                has one value for all rows or one for each, and keeps its gradient. If the states
                are not numbers, it holds their codes.

        Returns:
            A Pyro model that takes the number of rows, as this one does.

        Example:
            >>> values = model.intervened({"smoke": "no"})(3)
            >>> [model.states["smoke"][code] for code in values["smoke"]]
            ['no', 'no', 'no']
        """
        coded = encode_actions(self.variables, do, "do", keep_tensors=True)
        actions: dict[str, torch.Tensor | Moved | Drawn] = {}
        for node, action in coded.items():
            site = self.sites[self.variables[node].name]
            actions[site] = (
                action if isinstance(action, Moved | Drawn) else self.at_sites({node: action})[site]
            )
        return Intervened(self, actions, self._prefix + "drawn/")


@entry_point
class Program(LabelledModel):
    """The Pyro model of one network, with one CPD in `cpds` for each variable."""

    def __init__(self, variables: Sequence[Variable], cpds: Sequence[CPD]) -> None:
        super().__init__(variables, cpds[0].mean().device)
        self.cpds = tuple(cpds)
        names = [variable.name for variable in variables]
        self.dag = DAG(names, [(names[p], names[cpd.node]) for cpd in cpds for p in cpd.parents])
        self._order = [names.index(name) for name in self.dag.topological_order()]

    def __call__(self, rows: int = 1) -> Values:
        sites = dict(enumerate(self.sites.values()))
        plate = pyro.plate(self.plate_name, whole_number("rows", rows), device=self.device)
        values = self.sample_row(plate, self.sample_parameters(plate, sites), sites, {})
        return {name: values[node] for node, name in enumerate(self.dag.nodes)}

    def sample_parameters(self, plate: Any, nodes: Iterable[int]) -> ByNode:
        """Sample the parameters of some nodes, outside the `plate` of their rows."""
        with plate:
            row_axis = plate.dim
        return {
            node: self.cpds[node].sites(
                partial(self._parameter_site, self.dag.nodes[node], row_axis)
            )
            for node in nodes
        }

    def sample_row(
        self, plate: Any, parameters: ByNode, sites: Mapping[int, str], known: ByNode
    ) -> ByNode:
        """Sample the nodes that have `sites`, and add them to the `known` values of the others."""
        values = dict(known)
        with plate, Abduction():
            for node in (node for node in self._order if node in sites):
                parents = [values[parent] for parent in self.cpds[node].parents]
                site = (cpd := self.cpds[node]).distribution(parameters[node], parents)
                if is_recorded_whole(cpd):
                    site = WholeNumbers(
                        site, is_signed=bool(site.support.check(torch.tensor(-1.0)))
                    )
                site = shared_between_worlds(site, cpd, parameters[node], parents)
                values[node] = torch.as_tensor(pyro.sample(sites[node], site))
        return values

    def _parameter_site(self, name: str, row_axis: int, role: str, prior: Any) -> torch.Tensor:
        value = pyro.sample(role + self.cpd_sites[name], prior)
        # Predictive(parallel=True) puts the axis of supplied draws where the rows belong.
        axis = row_axis - prior.event_dim
        return value.unsqueeze(axis) if value.dim() >= -axis and value.shape[axis] > 1 else value


@entry_point
class MixtureProgram(LabelledModel):
    """The Pyro model of a mixture of networks, which draws a graph and then runs it.

    The site `graph_site` holds an index into the ensemble's graphs. The parameter sites are hidden
    from outside handlers, because their shapes differ by graph.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble.variables, ensemble.device)
        self._ensemble = ensemble
        self._programs: dict[tuple[int, ...], Program] = {}

    def _program(self, parent_sets: list[int]) -> Program:
        if (key := tuple(parent_sets)) not in self._programs:
            self._programs[key] = Program(
                self.variables, list(map(self._ensemble.cpd, parent_sets))
            )
        return self._programs[key]

    def __call__(self, rows: int = 1) -> Values:
        draws = self._ensemble.draws
        logits = torch.zeros(len(draws), dtype=torch.float64, device=self.device)
        graph = torch.as_tensor(pyro.sample(self.graph_site, dist.Categorical(logits=logits)))
        if graph.numel() != 1:
            raise ValueError(
                "This model branches on its graph, so it takes one graph at a time, as an index "
                "into posterior.dags. Call it outside plates and with Predictive(parallel=False), "
                "or compile a single DAG."
            )
        parent_sets = draws.set_indices(graph.long().cpu().view(1))[0].tolist()
        program = self._program(parent_sets)
        hidden = self._prefix + "cpd/"
        with poutine.block(hide_fn=lambda site: hidden in (site.get("name") or "")):
            return program(rows)


class CompletedMixtureProgram(MixtureProgram):
    """A mixture of networks for data with missing cells.

    Each run fits its CPDs on one completed table, drawn from those whose graphs are most like the
    graph of the run.
    """

    def __init__(
        self, ensemble: Ensemble, local_models: Sequence[LocalModel], fits: CompletedFits
    ) -> None:
        super().__init__(ensemble)
        self._local_models, self._fits = local_models, fits

    def _program(self, parent_sets: list[int]) -> Program:
        local_models = [self._local_models[parent_set] for parent_set in parent_sets]
        tables = self._fits.tables_near(local_models)
        table = tables[int(torch.randint(len(tables), ()))]
        return Program(
            self.variables, [self._fits.on(local_model, table) for local_model in local_models]
        )


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name
