"""The data in a file: its variables, and its coded rows."""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np

from ..data.conditions import NamedConditions
from ..data.dataset import Dataset
from ..data.roles import Role
from ..mechanisms.registry import FAMILIES
from ..variables.base import Variable
from ..variables.labels import Labels
from ..variables.numbers import Numbers
from ..variables.times import Clock
from .arrays import Arrays, require_within
from .labels import label_from_json, label_to_json
from .schema import ClockEntry, VariableEntry

_ROLES = {
    "modelled": Role.MODELLED,
    "possible parent": Role.POSSIBLE_PARENT,
    "covariate": Role.COVARIATE,
}


def write_table(arrays: Arrays, data: Dataset) -> list[VariableEntry]:
    arrays.put(values=data.values, intervened=data.intervened)
    arrays.put(counts=data.counts.round(), conditions=data.named.codes)
    return list(map(_entry, data.variables, data.roles))


def _entry(variable: Variable, role: Role) -> VariableEntry:
    clock = variable.clock if isinstance(variable, Numbers) else None
    return VariableEntry(
        name=variable.name,
        role=next(name for name, own in _ROLES.items() if own is role),
        family=variable.family,
        stated=variable.stated,
        states=list(map(label_to_json, variable.states)),
        declared=isinstance(variable, Labels) and variable.declared,
        clock=ClockEntry(kind=clock.kind, unit=clock.unit, zone=clock.zone) if clock else None,
    )


def read_table(
    arrays: Arrays, entries: list[VariableEntry], conditions: tuple[Hashable, ...]
) -> Dataset:
    variables = []
    for entry, codes in zip(entries, arrays.array("values").T, strict=True):
        variables.append(variable := _variable(entry, seen := codes[~np.isnan(codes)]))
        if variable.labelled:
            require_within(seen, 0, len(variable.states))
    require_within(arrays.array("counts"), 1, math.inf)
    require_within(arrays.array("conditions"), -1, len(conditions))
    return Dataset(
        tuple(variables),
        tuple(_ROLES[entry["role"]] for entry in entries),
        arrays.tensor("values"),
        arrays.tensor("intervened"),
        arrays.tensor("counts").double(),
        NamedConditions(conditions, arrays.tensor("conditions")),
    )


def _variable(entry: VariableEntry, codes: np.ndarray) -> Variable:
    """Make a variable whose column of the data shows these codes."""
    kind = FAMILIES[entry["family"]].variable
    basics = entry["name"], entry["family"], entry["stated"]
    if issubclass(kind, Labels):
        return kind(*basics, tuple(map(label_from_json, entry["states"])), entry["declared"])
    assert issubclass(kind, Numbers)
    clock = Clock(own["kind"], own["unit"], own["zone"]) if (own := entry["clock"]) else None
    return kind(*basics, clock=clock).covering(codes)
