"""Upgrades from each released format to the next. The readers know only the present one.

Each migration changes a header and its arrays in place, and loses nothing that a user saved.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from .schema import VERSION

Json = dict[str, Any]
ByPath = dict[str, np.ndarray]


def upgrade(header: Json, arrays: ByPath) -> None:
    """Bring the contents of a file up to the present version."""
    for version in range(header["version"], VERSION):
        _MIGRATIONS[version](header, arrays)
    header["version"] = VERSION


def _from_1(header: Json, arrays: ByPath) -> None:
    """Version 1 fixed each column's family for good, and had no dates."""
    for variable in header["variables"]:
        variable.update(stated=True, clock=None)


def _from_2(header: Json, arrays: ByPath) -> None:
    """Version 2 kept no chains."""
    header["chains"] = None


def _from_3(header: Json, arrays: ByPath) -> None:
    """Version 3 had no row counts, missing cells, conditions, shifts or covariates."""
    rows = len(arrays["values"])
    arrays.update(counts=np.ones(rows, np.int64), conditions=np.full(rows, -1, np.int64))
    arrays.update(covariates=np.empty((rows, 0)))
    header.update(covariates=[], conditions=[])
    shifts = {"search": False, "known": [], "baseline": None, "held": None, "followed": []}
    header["settings"].update(weights=None, conditions=None, shifts=shifts)
    for run in _chain_runs(header):
        run["gaps"] = None


def _from_4(header: Json, arrays: ByPath) -> None:
    """Version 4 had no user-defined mechanisms."""
    header["mechanisms"] = {"reads": {}, "fits": {}}


def _from_5(header: Json, arrays: ByPath) -> None:
    """Version 5 had no roles, effort or cautious directions, and no header key for the result."""
    covariates = arrays.pop("covariates")
    arrays["values"] = np.hstack([arrays["values"], covariates])
    arrays["intervened"] = np.pad(arrays["intervened"], ((0, 0), (0, covariates.shape[1])))
    header["variables"] = [
        *(variable | {"role": "modelled"} for variable in header["variables"]),
        *(variable | {"role": "covariate"} for variable in header.pop("covariates")),
    ]

    settings = header["settings"]
    # Old files answer with today's mechanisms, so the flag that asked for the old ones goes.
    settings.pop("version_1_models", None)
    header["cautious"], settings["directions"] = None, "textbook"
    settings.update(effort=1.0, score={"options": {}, "cell_priors": []} | settings["score"])

    for number, run in enumerate(_chain_runs(header)):
        _run_from_5(run, arrays, folder := f"chains/run{number}/")
        if folder + "orders" in arrays:
            _graphs_beside_orders(arrays, folder, header["chains"]["starts"])
    if "chains/gaps/terms/families" in arrays:
        arrays["chains/gaps/terms/parent_sets"] = arrays.pop("chains/gaps/terms/families")

    result = {key: header.pop(key) for key in ("starts", "doubts", "interrupted", "pruning_bound")}
    result |= {key: header.pop(key, None) for key in ("log_evidence", "log_prior_total", "chains")}
    header["result"] = result | {"runs": header.pop("runs", None) or [], "failures": []}
    for doubt in result["doubts"]:
        if found := re.fullmatch(r"(\d+) of \d+ halves did not converge \((.*)\)", doubt, re.S):
            header["result"]["failures"] = [found[2]] * int(found[1])


def _from_6(header: Json, arrays: ByPath) -> None:
    """Version 6 had no units or times, and took all rows as independent."""
    header["rows"] = {"places": None, "series": None, "are_dependent": False}


def _run_from_5(run: Json, arrays: ByPath, folder: str) -> None:
    """Upgrade one MCMC run. Version 5 left its `own_steps` implicit in its `gaps` and its jumps."""
    run.update(shortlist_length=run.pop("menu_length"), own_work=0.0, kept_every=1)
    has_jumps, odds = folder + "jumps" in arrays, arrays.pop(folder + "log_odds", None)
    if gaps := run.pop("gaps"):
        steps = {"cells": 1} | ({"bridge": gaps["bridges"]} if gaps["bridges"] else {})
        run.update(own_steps=steps, own_work=gaps["work"], kept_every=gaps["every"])
    else:
        run["own_steps"] = {"jump": 1} if has_jumps else {}
    run["blocks_per_listing"] = 4 if gaps else 1
    if has_jumps and odds is not None:
        arrays[folder + "jump_odds"] = odds.astype(float)


def _graphs_beside_orders(arrays: ByPath, folder: str, starts: list[int]) -> None:
    """Give each heated order the sparsest graph. Up to version 5, only the cold level had one."""
    sizes, slots = (arrays["chains/parents"] < len(starts) - 1).sum(1), arrays[folder + "slots"]
    sparsest = [first + sizes[first:end].argmin() for first, end in pairwise(starts)]
    rows = np.tile(sparsest, (slots.size, 1))
    rows[slots[:, 0]] = arrays[folder + "rows"]
    arrays[folder + "rows"] = rows


def _chain_runs(header: Json) -> list[Json]:
    return (header.get("chains") or {}).get("runs", [])


_MIGRATIONS: dict[int, Callable[[Json, ByPath], None]] = {
    1: _from_1,
    2: _from_2,
    3: _from_3,
    4: _from_4,
    5: _from_5,
    6: _from_6,
}
