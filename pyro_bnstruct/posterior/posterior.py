"""The result of `learn`."""

from __future__ import annotations

import html
import os
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from .. import progress as bar
from ..checks import edge_indices, real_number, whole_number
from ..data.dataset import Dataset
from ..devices import own_devices
from ..effort import spending
from ..graph.comparison import Comparison, compare, expected_distance, hamming_distance
from ..graph.dag import DAG, Edge, dag_from_matrix, require_dag
from ..graph.draws import GraphDraws
from ..graph.equivalence import EquivalenceClass, class_marks
from ..infer.exact.method import ExactResult
from ..infer.result import Result
from ..infer.settings import Settings
from ..models.answers import Answers
from ..models.asked_rows import RoleColumns
from ..models.compiled import CompiledModel
from ..models.criticism.check import Check
from ..models.effects.study import Study
from ..models.ensemble import Ensemble
from ..models.fitted import fitted
from ..models.program import MixtureProgram
from ..scores.shifts.local_models import likeliest_local_models
from ..seeds import resolve_seed
from ..space.priors import Prior
from ..storage import file
from . import report, shift_report, structure
from .dags import DAGSequence
from .diagnostics import Diagnostics, labelled_matrix
from .directions import bases, direction_notes, edge_table, strong_pairs
from .export import to_xarray
from .sensitivity import sensitivity


@own_devices
class GraphPosterior(Answers):
    """Graphs drawn from the posterior, with the data and settings that they came from.

    Matrices have row = parent and column = child, and edges are `(parent, child)`.
    """

    def __init__(self, dataset: Dataset, settings: Settings, result: Result) -> None:
        self.dataset, self.settings, self.result = dataset, settings, result
        self.nodes = dataset.nodes
        self.dags = DAGSequence(self.nodes, self.draws)
        self.diagnostics = Diagnostics(self.nodes, result)
        self.fitted = fitted(dataset, settings, result)
        columns = settings.target_column, settings.condition_column, settings.weight_column
        self._roles = RoleColumns(*columns, dataset.conditions.labels)

    # What it is

    @property
    def draws(self) -> GraphDraws:
        return self.result.draws

    @property
    def method(self) -> str:
        """One of "mcmc", "exact", "bagged" and "bootstrap"."""
        return self.settings.method.name

    @property
    def converged(self) -> bool:
        """False whenever the run cannot vouch for its edge probabilities."""
        return not self.diagnostics.doubts

    @property
    def scores(self) -> np.ndarray:
        """The score of each of `dags`, without the structure prior, on its own missing cells."""
        return self.result.scores.numpy().copy()

    @property
    def log_evidence(self) -> float | None:
        """From exact inference: log p(data), under the prior normalised over the allowed DAGs."""
        return self.result.log_evidence if isinstance(self.result, ExactResult) else None

    @property
    def data(self) -> pd.DataFrame:
        """The rows that it was learned from, with their missing cells."""
        return self.dataset.to_frame()

    @property
    def weights(self) -> pd.Series:
        """How often each row of `data` occurred."""
        return pd.Series(self.dataset.counts.long().numpy(), name="weights")

    def impute(self, *, seed: int | None = None) -> pd.DataFrame:
        """`data`, with one joint draw from the posterior in the missing cells."""
        return self.fitted.imputed(resolve_seed(seed)).to_frame()

    @property
    def targets(self) -> pd.DataFrame:
        """Which values of `data` were set by intervention."""
        return self.dataset.target_frame()

    @property
    def conditions(self) -> pd.Series:
        """The condition of each row of `data`."""
        conditions = self.dataset.conditions
        return pd.Series(list(conditions.labels), name="condition")[
            conditions.codes.numpy()
        ].reset_index(drop=True)

    @property
    def baseline(self) -> Hashable:
        """The condition whose mechanisms answer queries by default."""
        return self.dataset.conditions.labels[self.settings.shifts.baseline_of(self.dataset)]

    @property
    def families(self) -> dict[str, str]:
        return {variable.name: variable.family for variable in self.dataset.node_variables}

    @property
    def states(self) -> dict[str, list[Hashable]]:
        return {v.name: list(v.states) for v in self.dataset.node_variables if v.labelled}

    @property
    def max_parents(self) -> dict[str, int]:
        """The parent limit that each variable had, given or chosen."""
        return dict(zip(self.nodes, self.result.space.limits.tolist(), strict=True))

    @property
    def candidates(self) -> dict[str, list[str]]:
        """The parents that each variable could have had."""
        names, allowed = np.array(self.nodes, object), self.result.space.allowed
        return {node: names[allowed[:, v]].tolist() for v, node in enumerate(self.nodes)}

    @property
    def notes(self) -> list[str]:
        """What was restricted, or could not be learned."""
        return report.notes(self.dataset, self.settings, self.result, self.fitted.shift_probs)

    # Structure

    @cached_property
    def _probs(self) -> torch.Tensor:
        return self.result.edge_probs()

    def edge_probs(self) -> pd.DataFrame:
        """P(row -> column)."""
        return labelled_matrix(self._probs, list(self.nodes))

    def edges(self, threshold: float = 0.05) -> pd.DataFrame:
        """The pairs whose `presence`, either way round, reaches `threshold`, strongest first.

        `direction` is the probability of parent -> child, given presence.
        """
        probs = self._probs.numpy()
        u, v = strong_pairs(probs, (probs + probs.T).clip(max=1), threshold)
        return edge_table(self.nodes, probs, u, v)

    def directions(self, threshold: float = 0.5) -> pd.DataFrame:
        """`edges`, with the `basis` of each direction: constraint, experiment or observation."""
        table = self.edges(threshold)
        u, v = (pd.Index(self.nodes).get_indexer(table[end]) for end in ("parent", "child"))
        return table.assign(basis=bases(*self._fixed_directions)[u, v].astype(object))

    def sensitivity(
        self,
        *,
        priors: Iterable[Prior] = ("koivisto", "uniform"),
        ess: Iterable[float] = (1, 5, 25),
        threshold: float = 0.05,
        effort: float | None = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """`edges`, with the lowest and the highest presence and direction over these structure
        priors and equivalent sample sizes. It learns again for each combination.
        """
        with bar.shown(progress):
            return sensitivity(
                self.dataset,
                self.settings.with_effort(effort),
                self._probs.numpy(),
                priors,
                ess,
                threshold,
            )

    def shift_probs(self) -> pd.DataFrame:
        """P(in the row's condition, the column follows its parents in a way of its own).

        That is near 0 for a variable that was cut from them by being set.
        """
        index = pd.Index(
            list(self.dataset.conditions.labels), tupleize_cols=False, name="condition"
        )
        return pd.DataFrame(self.fitted.shift_probs, index, list(self.nodes), copy=True)

    def prob(self, present: Iterable[Edge] = (), absent: Iterable[Edge] = ()) -> float:
        """The probability that all these edges are present and all those absent."""
        wanted = {(edge, True) for edge in edge_indices(self.nodes, present, "present")}
        wanted |= {(edge, False) for edge in edge_indices(self.nodes, absent, "absent")}
        if len(wanted) == 1:
            # This one is known without sampling error after exact inference.
            ((edge, there),) = wanted
            return float(self._probs[edge] if there else 1 - self._probs[edge])
        holds = torch.ones(len(self.draws), dtype=torch.bool)
        for edge, there in wanted:
            holds &= self.draws.has_edge(*edge) == there
        return float(holds.double().mean())

    def ancestor_probs(self) -> pd.DataFrame:
        """P(there is a directed path from row to column)."""
        return labelled_matrix(structure.ancestor_probs(self.draws), list(self.nodes))

    def markov_blanket_probs(self) -> pd.DataFrame:
        """P(row is in the Markov blanket of column)."""
        return labelled_matrix(structure.blanket_probs(self.draws), list(self.nodes))

    def top_dags(self, count: int = 5) -> pd.DataFrame:
        """The most often drawn graphs: `dag`, `probability` and `score`. Ties go by score."""
        graphs, counts = self.draws.distinct
        scores = self.scores[graphs.numpy()]
        best = np.lexsort((-scores, -counts.numpy()))[: whole_number("count", count)]
        dags = pd.Series([self.dags[graph] for graph in graphs[best].tolist()], dtype=object)
        shares = counts.numpy()[best] / len(self.draws)
        return pd.DataFrame({"dag": dags, "probability": shares, "score": scores[best]})

    def consensus(self, threshold: float = 0.5) -> DAG:
        """The DAG of the edges that are present with a probability above `threshold`."""
        threshold = real_number("threshold", threshold, zero=True, below=1)
        found = structure.consensus(self._probs.numpy(), self.draws, self.result.space, threshold)
        return dag_from_matrix(self.nodes, found)

    def equivalence_class(self, dag: DAG | None = None) -> EquivalenceClass:
        """The edges of `dag` (by default the consensus) that data, score and constraints orient."""
        dag = self.consensus() if dag is None else require_dag(dag)
        return EquivalenceClass.from_marks(self.nodes, self._marks(dag.matrix(self.nodes)))

    def top_classes(self, count: int = 5) -> pd.DataFrame:
        """The most often drawn equivalence classes: `equivalence_class` and `probability`."""
        shares: dict[EquivalenceClass, float] = {}
        for matrices, weights in self.draws.weighted_adjacencies():
            for matrix, weight in zip(matrices.numpy(), weights.tolist(), strict=True):
                kind = EquivalenceClass.from_marks(self.nodes, self._marks(matrix))
                shares[kind] = shares.get(kind, 0) + weight
        best = sorted(shares, key=lambda kind: -shares[kind])[: whole_number("count", count)]
        kinds = pd.Series(best, dtype=object)
        return pd.DataFrame({"equivalence_class": kinds, "probability": map(shares.get, best)})

    def compare(self, truth: DAG, threshold: float = 0.5) -> Comparison:
        """The consensus against a known graph, and the posterior's expected distance from it."""
        estimate, known = self.consensus(threshold), require_dag(truth).matrix(self.nodes)
        marks = self._marks(estimate.matrix(self.nodes))
        return replace(
            compare(estimate, truth),
            expected_shd=expected_distance(self._probs.numpy(), known),
            class_shd=hamming_distance(marks, self._marks(known)),
        )

    @cached_property
    def _fixed_directions(self) -> tuple[np.ndarray, np.ndarray]:
        """[parent, child]: by a constraint, and by an experiment."""
        rules = self.settings.constraints(self.nodes)
        split = shift_report.split_by_experiments(self.dataset, self.fitted.shift_probs)
        return rules.required | ~rules.allowed.T, split

    @cached_property
    def _orientation_rules(self) -> tuple[np.ndarray, np.ndarray]:
        pinned = np.logical_or(*self._fixed_directions)
        if not self.settings.score.ties(self.dataset):
            pinned |= structure.sure_of_direction(self._probs.numpy())
        return pinned, self.settings.constraints(self.nodes).limits

    def _marks(self, adjacency: np.ndarray) -> np.ndarray:
        return class_marks(adjacency, *self._orientation_rules)

    # Pyro models and interventions

    def compile(
        self, dag: DAG, *, cpds: str = "posterior", condition: Hashable | None = None
    ) -> CompiledModel:
        """The Pyro model of one graph. `cpds` is "posterior", "prior", or "mean" for fixed ones."""
        return self.fitted.compile(dag, cpds, condition)

    @property
    def model(self) -> MixtureProgram:
        """One Pyro model for all graphs: its site `graph` is an index into `dags`."""
        return self.fitted.program

    def check(self, *, effort: float = 1.0, seed: int = 0) -> pd.DataFrame:
        """Whether the model can have produced each variable, judged on held-out rows.

        `problem` says what is wrong and what to try, and is empty where nothing is.
        """
        with spending(effort) as account:
            return account.noted(self.checker(seed).table())

    def checker(self, seed: int = 0) -> Check:
        """Of the drawn graph that is nearest to all others, under the baseline."""
        graph = structure.typical_graph(self._probs.numpy(), self.draws)
        local_models = likeliest_local_models(self.dataset, graph, self.fitted.shift_probs.T, None)
        allowed = self.settings.constraints(self.nodes).allowed
        return Check(
            self.dataset, graph, allowed, local_models, self.settings.fit, resolve_seed(seed)
        )

    def _ensemble(self, condition: Hashable | None) -> Ensemble:
        return self.fitted.networks.ensemble(self.fitted.condition_index(condition))

    def _study(self, condition: Hashable | None) -> Study:
        return self.fitted.study(self.fitted.condition_index(condition))

    # Output

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, without pickle, that `load` reads."""
        self.fitted.fit_own_mechanisms()
        file.write(path, self.dataset, self.settings, self.result)

    def to_xarray(self) -> Any:
        """An `xarray.Dataset` for ArviZ, with each ladder as a chain: `score`, `edge_count`, and
        `edge`, the 0/1 draws of each edge whose probability is between 0.01 and 0.99.
        """
        return to_xarray(self.nodes, self.result)

    def summary(self) -> None:
        """Print the settings, the verdict and the diagnostics that matter."""
        print("\n".join([*self._overview(), *self.result.details()]))

    def _overview(self) -> list[str]:
        notes = self.notes + direction_notes(self.directions(), self.method == "bagged")
        return report.overview(self.dataset, self.settings, self.result, notes)

    def __repr__(self) -> str:
        edges = self.directions()
        table = edges.to_string(index=False, float_format="{:.2f}".format, max_rows=20)
        return "\n".join([*self._overview(), table if len(edges) else "No edge reaches 0.5."])

    def _repr_html_(self) -> str:
        text = html.escape("\n".join(self._overview()))
        table = self.directions().to_html(index=False, float_format="{:.2f}".format, max_rows=20)
        # The classes keep a notebook from typesetting what stands between dollar signs in names.
        opening = "<div class='tex2jax_ignore mathjax_ignore'><pre style='white-space: pre-wrap'>"
        return f"{opening}{text}</pre>{table}</div>"
