"""Settings as JSON."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import asdict, fields, replace
from typing import Any

import pandas as pd

from ..data.dataset import Dataset
from ..graph.dag import DAG
from ..infer.mcmc.moves import MOVES
from ..infer.mcmc.moves.own import UnsavedMove, name_of
from ..infer.settings import METHODS, Settings
from ..scores.absent import AbsentScore
from ..scores.registry import SCORES, score_name
from ..scores.shifts.rules import ShiftRules
from ..space.priors import EdgePrior
from .stored_labels import label_from_json, label_to_json

_UNSAVED = (
    "This posterior was learned with a score of your own, which its file cannot hold. "
    "Pass it again: load(path, score=...)."
)


def settings_to_json(settings: Settings, table_shapes: set[tuple[int, int]]) -> dict[str, Any]:
    """`table_shapes` lists the (states, parent configurations) of the graphs' tables."""
    score, prior = settings.score, settings.prior
    stored_score: dict[str, Any] = {"name": score_name(score)}
    if stored_score["name"]:
        stored_score["options"] = asdict(score)  # type: ignore[call-overload]
    else:
        stored_score["cell_priors"] = [
            [*s, float(score.cell_prior(*s))] for s in sorted(table_shapes)
        ]
    options = {f.name: getattr(settings.method, f.name) for f in fields(settings.method)}  # type: ignore[arg-type]
    if "moves" in options:
        options["moves"] = {name_of(move): weight for move, weight in options["moves"].items()}
    if isinstance(start := options.get("start"), DAG):
        options["start"] = {"nodes": start.nodes, "edges": start.edges}
    stored_prior: Any = prior
    if isinstance(prior, EdgePrior):
        stored_prior = {"beliefs": prior.beliefs.to_dict("split"), "strength": prior.strength}
    return {
        "score": stored_score,
        "prior": stored_prior,
        "method": {"name": settings.method.name, "options": options},
        "max_parents": settings.max_parents,
        "required": settings.required,
        "forbidden": settings.forbidden,
        "tiers": settings.tiers,
        "candidates": settings.candidates,
        "seed": settings.seed,
        "targets": settings.target_column,
        "weights": settings.weight_column,
        "conditions": settings.condition_column,
        "shifts": _shifts_to_json(settings.shifts),
        "version_1_models": settings.version_1_models,
    }


def settings_from_json(stored: dict[str, Any], data: Dataset) -> Settings:
    score, prior, options = stored["score"], stored["prior"], dict(stored["method"]["options"])
    if score["name"]:
        score = SCORES[score["name"]](**score["options"])
    else:
        score = AbsentScore(
            _UNSAVED, {(states, rows): value for states, rows, value in score["cell_priors"]}
        )
    if isinstance(prior, dict):
        prior = EdgePrior(pd.DataFrame(**prior["beliefs"]), prior["strength"])
    if isinstance(options.get("start"), dict):
        options["start"] = DAG(**options["start"])
    if "moves" in options:
        moves = options["moves"].items()
        options["moves"] = {m if m in MOVES else UnsavedMove(m): weight for m, weight in moves}
    method = METHODS[stored["method"]["name"]](**options)
    arguments = {**stored, "score": score, "prior": prior, "method": method}
    arguments["shifts"] = _shifts_from_json(stored["shifts"]) if stored["shifts"] else False
    version_1_models = arguments.pop("version_1_models")
    return replace(Settings.checked(data, **arguments), version_1_models=version_1_models)


def _shifts_to_json(rules: ShiftRules) -> dict[str, Any]:
    def labelled(pairs: Iterable[tuple[Hashable, Any]]) -> list[Any]:
        return [[label_to_json(label), value] for label, value in pairs]

    return {
        "search": rules.search,
        "known": labelled(rules.known.items()),
        "baseline": None if rules.baseline is None else label_to_json(rules.baseline),
        "held": None if rules.held is None else labelled(rules.held.items()),
        "followed": labelled(rules.followed),
    }


def _shifts_from_json(stored: dict[str, Any]) -> ShiftRules:
    def labelled(pairs: list[Any]) -> list[tuple[Hashable, Any]]:
        return [(label_from_json(label), value) for label, value in pairs]

    return ShiftRules(
        search=stored["search"],
        known={label: tuple(names) for label, names in labelled(stored["known"])},
        baseline=None if stored["baseline"] is None else label_from_json(stored["baseline"]),
        held=None if stored["held"] is None else dict(labelled(stored["held"])),
        followed=tuple(labelled(stored["followed"])),
    )
