"""The text of a posterior's summary."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch

from ..checks import listing
from ..data.columns import counts_rows
from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..infer.result import Result
from ..infer.settings import Settings
from ..mechanisms.own.catalogue import OwnMechanisms
from ..scores.registry import score_name
from ..variables.labels import GAP_MARKS
from .gap_notes import gap_notes
from .row_notes import row_notes
from .shift_report import shift_notes

# A smaller share would print as 0%.
_MENTIONED = 0.005
# Of each family, so many variables are named, which about fills a line.
_NAMES_SHOWN = 6


def notes(data: Dataset, settings: Settings, result: Result, shift_probs: np.ndarray) -> list[str]:
    """Say what was restricted, or could not be learned."""
    names, space, lines = np.array(data.nodes, object), result.space, []
    free = settings.constraints_on(data)
    capped = space.limits < np.minimum(free.limits, free.allowed.sum(0))
    if capped.any():
        lines.append(
            f"The parent limit of {capped.sum()} variables was chosen automatically: "
            f"{_span(space.limits[capped])}."
        )
    narrowed = (space.allowed != free.allowed).any(0)
    given = np.array([name in (settings.candidates or ()) for name in names])
    for marked, origin in ((narrowed, "chosen automatically"), (given, "as given")):
        if marked.any():
            lines.append(
                f"{marked.sum()} variables are restricted to {_span(space.allowed.sum(0)[marked])} "
                f"candidate parents each, {origin}."
            )
    lines += (
        result.notes()
        + shift_notes(data, settings.shifts, shift_probs)
        + gap_notes(data.only_nodes)
        + row_notes(data)
    )
    if counters := [
        n for n, own in zip(names, data.values.numpy().T, strict=False) if counts_rows(own)
    ]:
        lines.append(
            f"Taken as the order of the rows, and best dropped if not: {listing(counters)}."
        )
    marked = [
        f"{state!r} in {variable.name!r}"
        for variable in data.variables
        for state in variable.states
        if str(state).lower() in GAP_MARKS
    ]
    if marked:
        lines.append(
            f"Taken as a state, and not as a missing cell: {listing(marked, 10, show=str)}. If it "
            "marks one, read the file with missing=[...]."
        )
    lines += _mechanism_notes(data, settings.mechanisms, result.draws)
    if data.constant:
        lines.append(f"Constant, and so left without edges: {listing(names[data.constant], 10)}.")
    if data.always_set:
        lines.append(
            f"Set in every row, and so without causes: {listing(names[data.always_set], 10)}."
        )
    return lines


def _mechanism_notes(data: Dataset, own: OwnMechanisms, draws: GraphDraws) -> Iterator[str]:
    for name, reads in own.reads.items():
        served, child = torch.ones(len(draws), dtype=torch.bool), data.nodes.index(name)
        for parent in set(reads) & set(data.nodes):
            served &= draws.has_edge(data.nodes.index(parent), child)
        lacking = 1 - float(served.double().mean())
        limit = f", except in the {lacking:.0%} of graphs that lack a parent which it reads"
        limit = f"{limit} ({listing(reads)})" if lacking >= _MENTIONED else ""
        yield f"{name!r} has a mechanism of your own{limit}."


def verdict(settings: Settings, result: Result) -> str:
    """Say in one line which method ran, and whether to trust it."""
    return " ".join([f"{settings.method.title}: {len(result.draws):,} draws.", *result.verdict()])


def background(data: Dataset, settings: Settings, result: Result) -> list[str]:
    """Say which model was learned from which data."""
    families: dict[str, list[str]] = {}
    for v in data.node_variables:
        families.setdefault(v.family, []).append(v.describe())
    unnamed = "a score of your own" if settings.stored is None else "stored scores"
    score = repr(settings.score) if score_name(settings.score) else unnamed
    prior = settings.prior if isinstance(settings.prior, str) else "edge-belief"
    experimental = int(data.counts[data.intervened.any(1)].sum())
    return [
        f"Data: {data.total:,} rows ({experimental:,} interventional), {len(data.nodes)} variables",
        *(f"  {family}: {listing(names, _NAMES_SHOWN, str)}" for family, names in families.items()),
        f"Model: {score}, {prior} prior, at most {_span(result.space.limits)} parents",
    ]


def _span(values: np.ndarray) -> str:
    low, high = values.min(), values.max()
    return f"{low}" if low == high else f"{low} to {high}"
