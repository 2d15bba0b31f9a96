"""Scores that were computed once, and their .jkl files."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch

from ..checks import listing
from ..data.dataset import Dataset
from ..files import written_atomically
from ..graph.families import family_keys, pad_sets, stack_sets
from ..tensors import KeyIndex
from .absent import AbsentScore
from .base import Score

_FROM_A_FILE = AbsentScore(
    "Scores from a .jkl file cannot score new rows. Learn with a named score."
)


@dataclass(frozen=True, eq=False)
class LocalScores:
    """Each node's parent sets with their scores: unpruned, and without a prior.

    Pass it to `learn` as `score`. A parent set that it does not list is ruled out. `source` is the
    score that made it and `fingerprint` names its data; a file holds neither.
    """

    nodes: tuple[str, ...]
    parents: tuple[torch.Tensor, ...] = field(repr=False)
    scores: tuple[torch.Tensor, ...] = field(repr=False)
    source: Score = _FROM_A_FILE
    fingerprint: str | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return sum(map(len, self.scores))

    def limit(self) -> int:
        """The size of the largest parent set."""
        return max(int((sets < len(self.nodes)).sum(1).max()) for sets in self.parents)

    def candidates(self) -> dict[str, list[str]]:
        """The parents that the sets hold, for each variable whose sets do not hold all others."""
        count = len(self.nodes)
        used = (
            [self.nodes[p] for p in sets.unique().tolist() if p < count] for sets in self.parents
        )
        return {n: own for n, own in zip(self.nodes, used, strict=True) if len(own) < count - 1}

    def check_data(self, data: Dataset) -> None:
        """Refuse data that these scores cannot have come from."""
        if self.nodes != data.nodes:
            raise ValueError(
                f"The stored scores are for the variables {listing(self.nodes)}, in that order, "
                f"but the data have {listing(data.nodes)}. Reorder the columns or score again."
            )
        if self.fingerprint not in (None, data.fingerprint):
            raise ValueError("The stored scores come from other rows or targets. Score again.")

    def look_up(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """The scores of a batch of families, or minus infinity."""
        index, scores = self._lookup
        return scores[index.find(family_keys(children.cpu(), parents.cpu(), len(self.nodes)))]

    @cached_property
    def _lookup(self) -> tuple[KeyIndex, torch.Tensor]:
        children = torch.repeat_interleave(torch.tensor([len(s) for s in self.scores]))
        keys = family_keys(children, stack_sets(self.parents, len(self.nodes)), len(self.nodes))
        return KeyIndex(keys), torch.cat([*self.scores, torch.tensor([-math.inf]).double()])

    def write_jkl(self, path: str | os.PathLike[str]) -> None:
        """Write the format of GOBNILP and Gibby. Variables are numbered from 0 in column order."""
        count = len(self.nodes)
        with written_atomically(path) as file:
            file.write(f"{count}\n".encode())
            for node, (sets, scores) in enumerate(zip(self.parents, self.scores, strict=True)):
                lines = []
                for members, score in zip(sets.tolist(), scores.tolist(), strict=True):
                    used = [member for member in members if member < count]
                    if score > -math.inf:
                        lines.append(" ".join(map(repr, [score, len(used), *used])))
                file.write("\n".join([f"{node} {len(lines)}", *lines, ""]).encode())


def read_jkl(path: str | os.PathLike[str], nodes: Sequence[str] | None = None) -> LocalScores:
    """Read scores. `nodes` names the file's variables 0, 1, ...: give the data's columns."""
    with open(path, encoding="utf-8-sig") as file:
        lines = _Lines(file)
        try:
            blocks = _read_blocks(lines)
        except ValueError as error:
            raise ValueError(
                f"Cannot read {path} as .jkl at line {lines.number}: {error}"
            ) from None
    names = tuple(map(str, range(len(blocks)))) if nodes is None else tuple(nodes)
    if len(names) != len(blocks):
        raise ValueError(f"{path} has {len(blocks)} variables, but {len(names)} names were given.")
    parents = tuple(pad_sets(list(block), len(blocks)).short() for block in blocks)
    scores = tuple(torch.tensor(list(block.values()), dtype=torch.float64) for block in blocks)
    return LocalScores(names, parents, scores)


class _Lines:
    def __init__(self, file: Iterator[str]) -> None:
        self._file, self.number = file, 0

    def fields(self) -> list[str]:
        """Those of the next line that has any; none at the end."""
        for line in self._file:
            self.number += 1
            if fields := line.split():
                return fields
        return []

    def integers(self, count: int, meaning: str) -> list[int]:
        fields = self.fields()
        if len(fields) != count or not all(field.isdecimal() for field in fields):
            raise ValueError(f"expected {meaning}, found {' '.join(fields) or 'the end'}.")
        return list(map(int, fields))


def _read_blocks(lines: _Lines) -> list[dict[tuple[int, ...], float]]:
    (count,) = lines.integers(1, "the number of variables")
    blocks: dict[int, dict[tuple[int, ...], float]] = {}
    for _ in range(count):
        node, size = lines.integers(2, "a variable's number and its number of parent sets")
        if node in blocks or node >= count or size == 0:
            raise ValueError(f"each of the variables 0 to {count - 1} needs one list of scores.")
        block = blocks[node] = {}
        for _ in range(size):
            fields = lines.fields()
            if len(fields) < 2 or int(fields[1]) != len(fields) - 2:
                raise ValueError("expected a score, a number of parents, and those parents.")
            parents = tuple(sorted(map(int, fields[2:])))
            if len({node, *parents}) <= len(parents) or not all(0 <= p < count for p in parents):
                raise ValueError(f"{list(parents)} cannot be the parents of variable {node}.")
            if parents in block or not float(fields[0]) < math.inf:
                raise ValueError("a parent set stands twice, or its score is not a number.")
            block[parents] = float(fields[0])
    if lines.fields():
        raise ValueError("there are lines after the last variable.")
    return [blocks[node] for node in range(count)]
