"""State labels as JSON, with their types."""

from __future__ import annotations

import datetime
from collections.abc import Hashable
from typing import Any

import pandas as pd

from ..variables.base import plain


def label_to_json(label: Any) -> Any:
    """Encode a label: text, booleans and integers as themselves, and others as `{type: value}`."""
    label = plain(label)
    if isinstance(label, str | int):
        return label
    if isinstance(label, float):
        return {"float": repr(label)}
    if isinstance(label, pd.Interval):
        return {"interval": [label_to_json(label.left), label_to_json(label.right), label.closed]}
    if isinstance(label, tuple):
        return {"tuple": [label_to_json(part) for part in label]}
    if isinstance(label, pd.Timestamp):
        return {"timestamp": label.isoformat()}
    if type(label) is datetime.date:
        return {"date": label.isoformat()}
    raise ValueError(
        f"The state {label!r}, of type {type(label).__name__}, cannot be saved. Use text, numbers, "
        "booleans, intervals or dates as states."
    )


def label_from_json(stored: Any) -> Hashable:
    if not isinstance(stored, dict):
        return stored
    ((kind, value),) = stored.items()
    if kind == "interval":
        return pd.Interval(label_from_json(value[0]), label_from_json(value[1]), value[2])
    if kind == "tuple":
        return tuple(map(label_from_json, value))
    readers = {"float": float, "timestamp": pd.Timestamp, "date": datetime.date.fromisoformat}
    return readers[kind](value)
