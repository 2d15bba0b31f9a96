"""Variables as JSON."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from ..mechanisms.registry import FAMILIES
from ..variables.base import Variable
from ..variables.labels import Labels
from ..variables.numbers import Numbers
from ..variables.times import Clock
from .stored_labels import label_from_json, label_to_json


def variable_to_json(variable: Variable) -> dict[str, Any]:
    clock = variable.clock if isinstance(variable, Numbers) else None
    return {
        "name": variable.name,
        "family": variable.family,
        "stated": variable.stated,
        "states": [label_to_json(state) for state in variable.states],
        "declared": isinstance(variable, Labels) and variable.declared,
        "clock": clock and asdict(clock),
    }


def variable_from_json(stored: dict[str, Any], codes: np.ndarray) -> Variable:
    """`codes` is the variable's column of the data."""
    kind, basics = (
        FAMILIES[stored["family"]].variable,
        (stored["name"], stored["family"], stored["stated"]),
    )
    if issubclass(kind, Labels):
        return kind(*basics, tuple(map(label_from_json, stored["states"])), stored["declared"])
    assert issubclass(kind, Numbers)
    return kind(*basics, clock=stored["clock"] and Clock(**stored["clock"])).covering(codes)
