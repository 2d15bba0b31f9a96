"""The result of `learn`."""

from __future__ import annotations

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
from ..effort import spending
from ..entry import entry_point
from ..graph.comparison import Comparison, compare, expected_distance, hamming_distance
from ..graph.dag import DAG, Edge, dag_from_matrix, require_dag
from ..graph.draws import GraphDraws
from ..graph.equivalence import EquivalenceClass, class_marks
from ..infer.exact.method import ExactResult
from ..infer.export import to_xarray
from ..infer.result import Result
from ..infer.settings import Settings
from ..models.answers import Answers
from ..models.asked_rows import RoleColumns
from ..models.compiled import CompiledModel
from ..models.criticism.check import Check
from ..models.effects.contrast import Contrast
from ..models.effects.study import Study
from ..models.ensemble import Ensemble
from ..models.fitted import fitted
from ..models.program import MixtureProgram
from ..models.queries import Labels
from ..scores.shifts.local_models import likeliest_local_models
from ..seeds import resolve_seed
from ..space.priors import Prior
from ..storage import file
from . import report, shift_report, structure
from .dags import DAGSequence
from .diagnostics import Diagnostics, labelled_matrix
from .directions import bases, direction_notes, edge_table, strong_pairs
from .order_gains import Gains, gains_for_directions, gains_for_effect
from .printout import NOTEBOOK_PICTURES, Printout, next_steps
from .questions import best_question, effect_ends, question_table
from .sensitivity import sensitivity


@entry_point
class GraphPosterior(Answers):
    """Graphs drawn from the posterior, with the data and settings that they came from.

    Matrices have row = parent and column = child, and edges are `(parent, child)`. The examples of
    the methods use the `network` and the `posterior` that are made here.

    Attributes:
        nodes: the names of the variables.
        dags: the drawn graphs, as a sequence of `DAG`.
        diagnostics: the standard errors, and how the run went.

    Example:
        >>> network = bns.datasets.asia()
        >>> posterior = bns.learn(network.simulate(2000, seed=0), method="exact", seed=0)
        >>> posterior.converged
        True
    """

    def __init__(self, dataset: Dataset, settings: Settings, result: Result) -> None:
        self.dataset, self.settings, self.result = dataset, settings, result
        self.nodes = dataset.nodes
        self.dags = DAGSequence(self.nodes, self.draws)
        self.diagnostics = Diagnostics(self.nodes, result)
        self.fitted = fitted(dataset, settings, result)
        columns = settings.target_column, settings.condition_column, settings.weight_column
        keys = set(dataset.keys.names) - {variable.name for variable in dataset.variables}
        self._roles = RoleColumns(*columns, dataset.conditions.labels, tuple(sorted(keys)))

    # What it is

    @property
    def draws(self) -> GraphDraws:
        """The drawn graphs as tensors of parent sets. `dags` has them with their names."""
        return self.result.draws

    @property
    def method(self) -> str:
        """The name of the inference method: "mcmc", "exact", "bagged" or "bootstrap"."""
        return self.settings.method.name

    @property
    def converged(self) -> bool:
        """Whether the run passed its checks. If it did not, `diagnostics.doubts` says why."""
        return not self.diagnostics.doubts

    @property
    def scores(self) -> np.ndarray:
        """The score of each of `dags`, without the structure prior.

        With missing cells, each graph is scored on the values that were drawn with it.
        """
        return self.result.scores.numpy().copy()

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood log p(data) after exact inference, and otherwise None.

        It is the log of the mean of exp(score) under the prior, normalised over the allowed DAGs.
        """
        first = self.result.of_method
        return first.log_evidence if isinstance(first, ExactResult) else None

    @property
    def data(self) -> pd.DataFrame:
        """The rows that it was learned from, with their missing cells, units and times."""
        return self.dataset.to_frame()

    @property
    def weights(self) -> pd.Series:
        """The number of times that each row of `data` occurred."""
        return pd.Series(self.dataset.counts.long().numpy(), name="weights")

    def impute(self, *, seed: int | None = None) -> pd.DataFrame:
        """Return `data` with its missing cells filled by one joint draw from the posterior.

        Args:
            seed: fixes the draw. Different seeds give the tables for multiple imputation.

        Example:
            >>> completed = posterior.impute(seed=0)
            >>> int(completed.isna().sum().sum())
            0
        """
        return self.fitted.imputed(resolve_seed(seed)).to_frame()

    @property
    def targets(self) -> pd.DataFrame:
        """A boolean table of the values in `data` that were set by intervention."""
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
        """The family of each variable, stated or inferred."""
        return {variable.name: variable.family for variable in self.dataset.node_variables}

    @property
    def states(self) -> dict[str, list[Hashable]]:
        """The states of each variable that has labels."""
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
        """Sentences on what was restricted, or could not be learned."""
        return report.notes(self.dataset, self.settings, self.result, self.fitted.shift_probs)

    # Structure

    @cached_property
    def _probs(self) -> torch.Tensor:
        return self.result.edge_probs()

    def edge_probs(self) -> pd.DataFrame:
        """Tabulate the probability of each edge, P(row -> column).

        Example:
            >>> float(posterior.edge_probs().loc["lung", "either"]) > 0.5
            True
        """
        return labelled_matrix(self._probs, list(self.nodes))

    def edges(self, threshold: float = 0.05) -> pd.DataFrame:
        """List the pairs of variables that are likely to be adjacent, strongest first.

        Args:
            threshold: the least presence of a listed pair.

        Returns:
            A table of `parent`, `child`, `presence` (the probability of an edge either way round)
            and `direction` (the probability of parent -> child, given presence).

        Example:
            >>> posterior.edges(0.5).columns.tolist()
            ['parent', 'child', 'presence', 'direction']
        """
        probs = self._probs.numpy()
        u, v = strong_pairs(probs, (probs + probs.T).clip(max=1), threshold)
        return edge_table(self.nodes, probs, u, v)

    def directions(self, threshold: float = 0.5) -> pd.DataFrame:
        """List the likely edges, and say what each one's direction rests on.

        Args:
            threshold: the least presence of a listed pair.

        Returns:
            The table of `edges` with a column `basis`: "constraint", "experiment", "shift" or
            "observation". Time counts as a constraint. A "shift" was found between conditions in
            which no target or shift was declared, such as periods or sites.

        Example:
            >>> set(posterior.directions()["basis"])
            {'observation'}
        """
        table = self.edges(threshold)
        u, v = (pd.Index(self.nodes).get_indexer(table[end]) for end in ("parent", "child"))
        return table.assign(basis=bases(*self._fixed_directions)[u, v].astype(object))

    def questions(self, about: tuple[str, str] | None = None) -> pd.DataFrame:
        """List the pairs of variables whose order it would help most to state, best first.

        To say that a comes before b, learn again with `(b, a)` among the `forbidden` edges, or with
        a in an earlier tier. Each answer changes the worth of the others, so ask again after it.

        Args:
            about: a `(cause, outcome)`, to ask only what bears on that effect: whether the cause
                precedes the outcome, and which of its neighbours confound the two.

        Returns:
            A table of `first` and `second`, in their likelier order, and `gain`. That is the
            expected fall in the summed entropy of the links' directions, or of the facts that the
            effect hangs on, in nats. Settling one even chance gains 0.69. Pairs without a gain,
            such as those that the constraints order, are left out.

        Example:
            >>> posterior.questions().columns.tolist()
            ['first', 'second', 'gain']
            >>> best = posterior.questions(about=("smoke", "lung")).iloc[0]
            >>> sorted([best["first"], best["second"]])
            ['lung', 'smoke']
        """
        if about is None:
            return question_table(self.nodes, self._direction_gains)
        ends, study = effect_ends(self.nodes, about), self._study(None)
        gains = gains_for_effect(study, self.draws, self._probs.numpy(), *ends, not study.as_scored)
        return question_table(self.nodes, gains)

    @cached_property
    def _direction_gains(self) -> Gains:
        return gains_for_directions(self.draws, self._probs.numpy())

    def sensitivity(
        self,
        *,
        priors: Iterable[Prior] = ("koivisto", "uniform"),
        ess: Iterable[float] = (1, 5, 25),
        threshold: float = 0.05,
        effort: float | None = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Measure how far the edges move with the priors, by learning again under each.

        Args:
            priors: the structure priors to try, besides the posterior's own.
            ess: the equivalent sample sizes to combine with each prior, besides the posterior's
                own. They are ignored if the score has none, or no variable has labels.
            threshold: the presence that a listed pair must reach in at least one run.
            effort: a factor on the work that each run may spend, by default the posterior's own.
            progress: whether to show a progress bar.

        Returns:
            The table of `edges`, with the range over all runs in `presence_low`, `presence_high`,
            `direction_low` and `direction_high`.

        Example:
            >>> table = posterior.sensitivity(priors=["uniform"], ess=[])
            >>> fragile = table[table["presence_high"] - table["presence_low"] > 0.2]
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
        """Tabulate the probability that each condition (row) shifts each variable (column).

        A shifted variable still depends on its parents, but through a mechanism of its own in that
        condition. The probability is near 0 for a variable that was cut from them by being set.

        Example:
            >>> posterior.shift_probs().shape  # These rows all come from one condition.
            (1, 8)
        """
        index = pd.Index(
            list(self.dataset.conditions.labels), tupleize_cols=False, name="condition"
        )
        return pd.DataFrame(self.fitted.shift_probs, index, list(self.nodes), copy=True)

    def prob(self, present: Iterable[Edge] = (), absent: Iterable[Edge] = ()) -> float:
        """Compute the joint probability that some edges are present and others absent.

        Args:
            present, absent: lists of `(parent, child)`.

        Example:
            >>> posterior.prob(present=[("lung", "either")], absent=[("smoke", "tub")]) > 0.5
            True
        """
        wanted = {(edge, True) for edge in edge_indices(self.nodes, present, "present")}
        wanted |= {(edge, False) for edge in edge_indices(self.nodes, absent, "absent")}
        if len(wanted) == 1:
            # Exact inference knows this one better than its draws show.
            ((edge, there),) = wanted
            return float(self._probs[edge] if there else 1 - self._probs[edge])
        holds = torch.ones(len(self.draws), dtype=torch.bool)
        for edge, there in wanted:
            holds &= self.draws.has_edge(*edge) == there
        return float(holds.double().mean())

    def ancestor_probs(self) -> pd.DataFrame:
        """Tabulate the probability of a directed path from the row's variable to the column's.

        Example:
            >>> causes_of_xray = posterior.ancestor_probs()["xray"]
            >>> float(causes_of_xray["lung"]) > 0.5
            True
        """
        return labelled_matrix(structure.ancestor_probs(self.draws), list(self.nodes))

    def markov_blanket_probs(self) -> pd.DataFrame:
        """Tabulate the probability that the row's variable is in the column's Markov blanket.

        Example:
            >>> float(posterior.markov_blanket_probs().loc["tub", "lung"]) > 0.5
            True
        """
        return labelled_matrix(structure.blanket_probs(self.draws), list(self.nodes))

    def top_dags(self, count: int = 5) -> pd.DataFrame:
        """List the most often drawn graphs. Ties go to the higher score.

        Args:
            count: the most graphs to list.

        Example:
            >>> posterior.top_dags(3).columns.tolist()
            ['dag', 'probability', 'score']
        """
        graphs, counts = self.draws.distinct
        scores = self.scores[graphs.numpy()]
        best = np.lexsort((-scores, -counts.numpy()))[: whole_number("count", count)]
        dags = pd.Series([self.dags[graph] for graph in graphs[best].tolist()], dtype=object)
        shares = counts.numpy()[best] / len(self.draws)
        return pd.DataFrame({"dag": dags, "probability": shares, "score": scores[best]})

    def consensus(self, threshold: float = 0.5) -> DAG:
        """Build one DAG from the edges that are likely to be present.

        Edges are added strongest first. One that would close a cycle or break a constraint is
        reversed if the posterior supports that direction too, and is otherwise left out.

        Args:
            threshold: the probability that an edge's presence, either way round, must exceed.

        Example:
            >>> "lung" in posterior.consensus().parents("either")
            True
        """
        threshold = real_number("threshold", threshold, zero=True, below=1)
        found = structure.consensus(self._probs.numpy(), self.draws, self.result.space, threshold)
        return dag_from_matrix(self.nodes, found)

    def equivalence_class(self, dag: DAG | None = None) -> EquivalenceClass:
        """Find which edges of a DAG the data, the score and the constraints can orient.

        Args:
            dag: a graph on the posterior's variables, by default the consensus.

        Example:
            >>> ("lung", "either") in posterior.equivalence_class(network.dag).directed
            True
        """
        dag = self.consensus() if dag is None else require_dag(dag)
        return EquivalenceClass.from_marks(self.nodes, self._marks(dag.matrix(self.nodes)))

    def top_classes(self, count: int = 5) -> pd.DataFrame:
        """List the most often drawn equivalence classes.

        Args:
            count: the most classes to list.

        Example:
            >>> posterior.top_classes(3).columns.tolist()
            ['equivalence_class', 'probability']
        """
        shares: dict[EquivalenceClass, float] = {}
        for matrices, weights in self.draws.weighted_adjacencies():
            for matrix, weight in zip(matrices.numpy(), weights.tolist(), strict=True):
                kind = EquivalenceClass.from_marks(self.nodes, self._marks(matrix))
                shares[kind] = shares.get(kind, 0) + weight
        best = sorted(shares, key=lambda kind: -shares[kind])[: whole_number("count", count)]
        kinds = pd.Series(best, dtype=object)
        return pd.DataFrame({"equivalence_class": kinds, "probability": map(shares.get, best)})

    def compare(self, truth: DAG, threshold: float = 0.5) -> Comparison:
        """Compare the consensus with a known graph.

        Args:
            truth: the known graph.
            threshold: the threshold of the consensus.

        Returns:
            The consensus's errors, with its structural Hamming distance `shd`, the distance between
            the equivalence classes `class_shd`, and the posterior mean distance `expected_shd`.

        Example:
            >>> errors = posterior.compare(network.dag)
            >>> distances = errors.shd, errors.class_shd, errors.expected_shd
        """
        estimate, known = self.consensus(threshold), require_dag(truth).matrix(self.nodes)
        marks = self._marks(estimate.matrix(self.nodes))
        return replace(
            compare(estimate, truth),
            expected_shd=expected_distance(self._probs.numpy(), known),
            class_shd=hamming_distance(marks, self._marks(known)),
        )

    @cached_property
    def _fixed_directions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The [parent, child] masks of directions that constraints, experiments and shifts fix."""
        rules, probs = self.settings.constraints(self.nodes), self.fitted.shift_probs
        return (
            rules.required | ~rules.allowed.T | self.dataset.is_given[:, None],
            shift_report.split_by_experiments(self.dataset, self.settings.shifts, probs),
            shift_report.split_by_shifts(self.dataset, probs),
        )

    @cached_property
    def _orientation_rules(self) -> tuple[np.ndarray, np.ndarray]:
        pinned = np.logical_or.reduce(self._fixed_directions)
        if not self.settings.score.ties(self.dataset):
            pinned |= structure.sure_of_direction(self._probs.numpy())
        return pinned, self.settings.constraints(self.nodes).limits

    def _marks(self, adjacency: np.ndarray) -> np.ndarray:
        return class_marks(adjacency, *self._orientation_rules)

    # Pyro models and interventions

    def compile(
        self, dag: DAG, *, cpds: str = "posterior", condition: Hashable | None = None
    ) -> CompiledModel:
        """Fit the CPDs of one graph to the posterior's data, and return it as a Pyro model.

        For a series, it is an `UnrolledModel`, with a site for each variable and step.

        Args:
            dag: a graph on the posterior's variables.
            cpds: what the CPDs' sample sites hold: their "posterior" or their "prior". With "mean"
                the CPDs are fixed at their posterior mean.
            condition: the condition whose mechanisms the model has, by default the baseline.

        Example:
            >>> model = posterior.compile(posterior.consensus())
            >>> model.simulate(10, seed=0).shape
            (10, 8)
        """
        return self.fitted.compile(dag, cpds, condition)

    @property
    def model(self) -> MixtureProgram:
        """One Pyro model for all graphs: its site `graph` is an index into `dags`."""
        return self.fitted.program

    def forecast(
        self,
        steps: int,
        *,
        history: pd.DataFrame | None = None,
        do: Labels = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Forecast a series that was learned with `time`, over all graphs and their parameters.

        Args:
            steps: how many steps to look ahead.
            history: the rows to go on from, in the form of the data. By default, the data.
            do: the intervention, as `{variable: value}`, which holds at every step. A list gives
                the values of the first steps in turn, and None in it leaves a step alone.
            condition: the condition whose mechanisms are used, in place of the baseline's.
            level: the probability of the interval.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame of `mean`, `lower` and `upper`, indexed by `step` from 1 and by `variable`,
            and in a panel first by the unit. A number has the interval of its new value. A label
            has a row such as "wind=north" for each state, or one for True or 1. That holds the
            state's probability, and its range over the paths that may lead up to the step.

        Example:
            >>> rain, noise = np.random.default_rng(0).normal(size=(2, 200))
            >>> river = pd.DataFrame({"day": range(200), "rain": rain})
            >>> river["flow"] = np.roll(rain, 1) + noise
            >>> series = bns.learn(river, time="day", method="exact", seed=0)
            >>> table = series.forecast(3, do={"rain": [2.0]}, seed=0)
            >>> bool(table.loc[(2, "flow"), "mean"] > 1.5)
            True
        """
        with spending(effort) as account:
            ensemble = self._ensemble(condition)
            return account.noted(self._forecast(ensemble, steps, history, do, level, seed))

    def _forecast(
        self,
        ensemble: Ensemble,
        steps: int,
        history: pd.DataFrame | None,
        do: Labels,
        level: float,
        seed: int | None,
    ) -> pd.DataFrame:
        raise ValueError("`forecast` needs a posterior that was learned with `time`.")

    def check(self, *, effort: float = 1.0, seed: int = 0) -> pd.DataFrame:
        """Check on held-out rows whether the model can have produced each variable.

        Args:
            effort: a factor on the work that the call may spend. What had to be approximated is
                listed in the result's `attrs["approximations"]`.
            seed: fixes the held-out rows and the simulations.

        Returns:
            A table with a row for each variable. Its column `problem` says what is wrong and what
            to try, and is empty where nothing is.

        Example:
            >>> table = posterior.check()
            >>> suspect = table[table["problem"] != ""]
        """
        with spending(effort) as account:
            return account.noted(self.checker(seed).table())

    def checker(self, seed: int = 0) -> Check:
        """Set up the check of the drawn graph that is nearest to all others, under the baseline."""
        graph = structure.typical_graph(self._probs.numpy(), self.draws)
        local_models = likeliest_local_models(self.dataset, graph, self.fitted.shift_probs.T, None)
        allowed = self.settings.constraints(self.nodes).allowed & ~self.dataset.is_given
        return Check(
            self.dataset, graph, allowed, local_models, self.settings.fit, resolve_seed(seed)
        )

    def _ensemble(self, condition: Hashable | None) -> Ensemble:
        return self.fitted.networks.ensemble(self.fitted.condition_index(condition))

    def _study(self, condition: Hashable | None) -> Study:
        return self.fitted.study(self.fitted.condition_index(condition))

    def _best_question(self, study: Study, contrast: Contrast, adjusts: bool) -> str | None:
        gains: Gains = {}
        for ends in ((cause, contrast.outcome) for cause in contrast.changed):
            # Covariates stand after the nodes, and have no direction to settle.
            if len(set(ends)) == 2 and max(ends) < len(self.nodes):
                found = gains_for_effect(study, self.draws, self._probs.numpy(), *ends, adjusts)
                gains |= {pair: gains.get(pair, 0) + gain for pair, gain in found.items()}
        return best_question(question_table(self.nodes, gains), self.settings.forbidden)

    # Output

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the posterior and its data to one file, without pickle, that `load` reads.

        Args:
            path: the file to write. If writing fails, an existing file stays whole.

        Example:
            >>> posterior.save("asia.bns")
            >>> bns.load("asia.bns").consensus() == posterior.consensus()
            True
        """
        self.fitted.fit_own_mechanisms()
        file.write(path, self.dataset, self.settings, self.result)

    def to_xarray(self) -> Any:
        """Export the draws for ArviZ, with each ladder as a chain. This needs the `xarray` extra.

        Returns:
            An `xarray.Dataset` of `score`, `edge_count` and `edge`. The last holds the 0/1 draws of
            each edge whose probability is between 0.01 and 0.99.

        Example:
            >>> posterior.to_xarray()["score"].dims
            ('chain', 'draw')
        """
        return to_xarray(self.nodes, self.result)

    def summary(self) -> None:
        """Print the settings, whether the run converged, and its main diagnostics.

        Example:
            >>> posterior.summary()
            Posterior over DAGs...
            Data: 2,000 rows (0 interventional), 8 variables
            ...
        """
        verdict = report.verdict(self.settings, self.result)
        print("\n".join([verdict, *self._background(self.directions()), *self.result.details()]))

    def _background(self, links: pd.DataFrame) -> list[str]:
        model = report.background(self.dataset, self.settings, self.result)
        return model + self.notes + direction_notes(links)

    def _printout(self) -> Printout:
        links = self.directions()
        return Printout(
            report.verdict(self.settings, self.result),
            links,
            next_steps(self.result, best_question(self.questions(), self.settings.forbidden)),
            self._background(links),
        )

    def __repr__(self) -> str:
        return self._printout().as_text()

    def _repr_html_(self) -> str:
        return self._printout().as_html("".join(draw(self) for draw in NOTEBOOK_PICTURES))
