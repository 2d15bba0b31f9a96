"""The settings of a posterior in a file's header."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from ..data.dataset import Dataset
from ..graph.dag import DAG
from ..graph.draws import GraphDraws
from ..infer.mcmc.moves import MOVES
from ..infer.mcmc.moves.own import UnsavedMove, name_of
from ..infer.result import Method
from ..infer.settings import METHODS, Settings
from ..scores.absent import AbsentScore
from ..scores.base import Score
from ..scores.registry import SCORES, score_name
from ..scores.shifts.rules import ShiftRules
from ..space.priors import EdgePrior, Prior
from .labels import label_from_json, label_to_json
from .schema import (
    METHOD_OPTIONS,
    SCORE_OPTIONS,
    MethodEntry,
    ScoreEntry,
    SettingsEntry,
    ShiftsEntry,
)

_UNSAVED = (
    "This posterior was learned with a score of your own, which its file cannot hold. "
    "Pass it again: load(path, score=...)."
)


def write_settings(settings: Settings, data: Dataset, draws: GraphDraws) -> SettingsEntry:
    return SettingsEntry(
        score=_write_score(settings.score, data, draws),
        prior=_write_prior(settings.prior),
        method=_write_method(settings.method),
        max_parents=settings.max_parents,
        required=settings.required,
        forbidden=settings.forbidden,
        tiers=settings.tiers,
        candidates=settings.candidates,
        seed=settings.seed,
        effort=settings.effort,
        directions=settings.directions,
        targets=settings.target_column,
        weights=settings.weight_column,
        conditions=settings.condition_column,
        shifts=_write_shifts(settings.shifts),
    )


def read_settings(entry: SettingsEntry, data: Dataset) -> Settings:
    return Settings.checked(
        data,
        score=_read_score(entry["score"]),
        prior=_read_prior(entry["prior"]),
        method=_read_method(entry["method"]),
        max_parents=entry["max_parents"],
        required=entry["required"],
        forbidden=entry["forbidden"],
        tiers=entry["tiers"],
        candidates=entry["candidates"],
        seed=entry["seed"],
        effort=entry["effort"],
        directions=entry["directions"],
        targets=entry["targets"],
        weights=entry["weights"],
        conditions=entry["conditions"],
        shifts=_read_shifts(entry["shifts"]),
    )


def _write_score(score: Score, data: Dataset, draws: GraphDraws) -> ScoreEntry:
    """Describe the score. A user's score is reduced to the tables' priors, which queries need."""
    if name := score_name(score):
        options = {option: getattr(score, option) for option in SCORE_OPTIONS[name]}
        return ScoreEntry(name=name, options=options, cell_priors=[])
    states = [len(variable.states) for variable in data.variables]
    shapes = {
        (states[child], math.prod(states[parent] for parent in data.regressors(parents)))
        for child, parents in zip(draws.children.tolist(), draws.parent_tuples, strict=True)
    }
    priors = [(*shape, float(score.cell_prior(*shape))) for shape in sorted(shapes) if all(shape)]
    return ScoreEntry(name=None, options={}, cell_priors=priors)


def _read_score(entry: ScoreEntry) -> Score:
    if entry["name"]:
        return SCORES[entry["name"]](**entry["options"])
    priors = {(states, rows): value for states, rows, value in entry["cell_priors"]}
    return AbsentScore(_UNSAVED, priors)


def _write_prior(prior: Prior) -> str | dict[str, Any]:
    if isinstance(prior, EdgePrior):
        return {"beliefs": prior.beliefs.to_dict("split"), "strength": prior.strength}
    return prior


def _read_prior(entry: str | dict[str, Any]) -> Prior:
    if isinstance(entry, dict):
        return EdgePrior(pd.DataFrame(**entry["beliefs"]), entry["strength"])
    return entry


def _write_method(method: Method) -> MethodEntry:
    options = {option: getattr(method, option) for option in METHOD_OPTIONS[method.name]}
    if "moves" in options:
        options["moves"] = {name_of(move): weight for move, weight in options["moves"].items()}
    if isinstance(start := options.get("start"), DAG):
        options["start"] = {"nodes": start.nodes, "edges": start.edges}
    return MethodEntry(name=method.name, options=options)


def _read_method(entry: MethodEntry) -> Method:
    options = dict(entry["options"])
    if isinstance(options.get("start"), dict):
        options["start"] = DAG(**options["start"])
    if "moves" in options:
        moves = options["moves"].items()
        options["moves"] = {m if m in MOVES else UnsavedMove(m): weight for m, weight in moves}
    return METHODS[entry["name"]](**options)


def _write_shifts(rules: ShiftRules) -> ShiftsEntry:
    def labelled(pairs: Iterable[tuple[Hashable, Any]]) -> list[Any]:
        return [(label_to_json(label), value) for label, value in pairs]

    return ShiftsEntry(
        search=rules.search,
        known=labelled(rules.known.items()),
        baseline=None if rules.baseline is None else label_to_json(rules.baseline),
        held=None if rules.held is None else labelled(rules.held.items()),
        followed=labelled(rules.followed),
    )


def _read_shifts(entry: ShiftsEntry) -> ShiftRules:
    def labelled(pairs: list[Any]) -> list[tuple[Hashable, Any]]:
        return [(label_from_json(label), value) for label, value in pairs]

    return ShiftRules(
        search=entry["search"],
        known={label: tuple(names) for label, names in labelled(entry["known"])},
        baseline=None if entry["baseline"] is None else label_from_json(entry["baseline"]),
        held=None if entry["held"] is None else dict(labelled(entry["held"])),
        followed=tuple(labelled(entry["followed"])),
    )
