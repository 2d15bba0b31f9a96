"""The user's settings of the heated sampler, and their checks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ...checks import real_number, unknown, whole_number
from ...graph.dag import DAG
from .moves import MOVES
from .moves.base import Move
from .moves.own import OwnMove, name_of
from .tuning import ANNEALED_JUMP, CELLS, EXACT, JUMP, ORDER

# These refuse, before any memory is allocated, far more temperatures or chains than a run needs.
MAX_LEVELS = 256
MAX_CHAINS = 1 << 16
STARTS = ("random", "hill_climb")

Moves = Mapping[Any, float]
"""Weights by the name of a built-in move, or by a `MoveFunction`."""


@dataclass(frozen=True, kw_only=True)
class ChainSettings:
    """The checked fields of `HeatedMCMC`, which describes them."""

    moves: Moves = field(default_factory=lambda: {"block": 1.0})
    temperatures: str | int | Sequence[float] = "auto"
    heating: float | None = None
    ladders: int | None = None
    draws: int | None = None
    thin: int = 1
    warmup: int | None = None
    start: str | DAG = "random"
    precision: float = 0.01
    max_sweeps: int | None = None
    time_limit: float | None = None
    tolerance: float = 0.01
    runs: int = 1
    n_jobs: int | None = None
    record_steps: bool = False

    def __post_init__(self) -> None:
        checked = {
            "moves": _checked_moves(self.moves),
            "temperatures": _checked_temperatures(self.temperatures, self.heating),
            "thin": whole_number("thin", self.thin),
            "runs": whole_number("runs", self.runs, most=1024),
            "precision": real_number("precision", self.precision, below=1),
            "tolerance": real_number("tolerance", self.tolerance, zero=True, below=1),
        }
        for name, least in [("ladders", 1), ("draws", 1), ("warmup", 0), ("max_sweeps", 1)]:
            if getattr(self, name) is not None:
                checked[name] = whole_number(name, getattr(self, name), least)
        for name in ("heating", "time_limit"):
            if getattr(self, name) is not None:
                checked[name] = real_number(name, getattr(self, name))
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if not isinstance(self.start, DAG) and self.start not in STARTS:
            raise unknown("start", self.start, [*STARTS, "a DAG"], "HeatedMCMC")
        if (self.ladders or 1) * len(self.fixed_betas or [1]) > MAX_CHAINS:
            raise ValueError(f"ladders times temperatures may be at most {MAX_CHAINS:,}.")

    @property
    def leaves_the_way_open(self) -> bool:
        """Whether the user set only what result is wanted, so that exact draws may provide it."""
        wanted = {name: getattr(self, name) for name in ("draws", "thin", "precision", "tolerance")}
        return self == type(self)(**wanted)

    @property
    def has_default_moves(self) -> bool:
        return list(self.moves) == ["block"]

    @property
    def needs_subsets(self) -> bool:
        """Whether the table must keep every subset of its sets, for the moves to reach them all."""
        return "block" not in self.moves

    @property
    def mix(self) -> dict[str, tuple[Move, float]]:
        """Each move and its weight, by name."""
        return {
            name_of(move): (OwnMove(move) if callable(move) else MOVES[move], weight)
            for move, weight in self.moves.items()
        }

    @property
    def fixed_betas(self) -> list[float] | None:
        """The inverse temperatures that the user gave, or None if they are tuned."""
        if isinstance(self.temperatures, str):
            return None
        if isinstance(self.temperatures, int):
            return [1 / (1 + (self.heating or 0) * j) for j in range(self.temperatures)]
        return list(self.temperatures)


def _checked_moves(moves: Moves) -> Moves:
    if not isinstance(moves, Mapping):
        raise ValueError(f"moves must be a dict of move: weight, not {moves!r}.")
    taken = {*MOVES, JUMP, ORDER, EXACT, CELLS, ANNEALED_JUMP}
    for move, weight in moves.items():
        if callable(move):
            if name_of(move) in taken:
                raise ValueError(f"Another move is called {name_of(move)!r}. Rename your function.")
            taken.add(name_of(move))
        elif move not in MOVES:
            raise unknown("move", move, [*MOVES, "a function"], "moves")
        real_number(f"The weight of {name_of(move)!r}", weight, zero=True)
    listed = [*MOVES, *filter(callable, moves)]
    used = {move: float(moves[move]) for move in listed if moves.get(move)}
    if "block" not in used and "edge" not in used:
        raise ValueError("moves needs 'block' or 'edge': the others cannot reach every graph.")
    return used


def _checked_temperatures(
    temperatures: Any, heating: float | None
) -> str | int | tuple[float, ...]:
    if not hasattr(temperatures, "__len__"):
        count = whole_number("temperatures", temperatures, most=MAX_LEVELS)
        if count > 1 and heating is None:
            raise ValueError(f"temperatures={count} needs a heating, such as heating=0.5.")
        return count
    if heating is not None:
        raise ValueError("heating goes with a count of temperatures, such as temperatures=8.")
    if isinstance(temperatures, str):
        if temperatures != "auto":
            raise ValueError(f"temperatures is 'auto', a count or a list, not {temperatures!r}.")
        return temperatures
    betas = tuple(real_number("An inverse temperature", beta) for beta in temperatures)
    if betas[:1] != (1,) or len(betas) > MAX_LEVELS or any(a <= b for a, b in pairwise(betas)):
        raise ValueError(
            f"temperatures lists up to {MAX_LEVELS} inverse temperatures, which start at 1 and "
            f"fall, such as [1, 0.5, 0.25]; not {list(betas)}."
        )
    return betas
