"""A reader of the .jkl files in which GOBNILP, Gibby and other programs keep local scores."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from ..checks import listing, unknown
from ..entry import entry_point
from ..graph.parent_sets import pad_sets
from .stored import INCLUDED_PRIORS, LocalScores

Block = dict[tuple[str, ...], float]
"""One variable's scores, keyed by its parents as the file spells them."""

# Gibby's files are recognised by their layout: it alone right-aligns its scores, at four decimals.
_GIBBY_SCORE = re.compile(r"(?=.{12}) *-?\d+\.\d{4} \d")


@entry_point
def read_jkl(
    path: str | os.PathLike[str], nodes: Sequence[str] | None = None, *, prior: str | None = None
) -> LocalScores:
    """Read local scores from a .jkl file, to pass to `learn` as `score`.

    Args:
        path: the file to read.
        nodes: the names of the variables. If the file numbers them, give them in that order.
        prior: the structure prior that the file's scores include, "koivisto" or "uniform", which is
            then subtracted. Gibby's scores include one, and `learn` asks for it if it cannot
            tell from the data which.

    Returns:
        The file's parent sets and their scores, as `LocalScores`.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> bns.local_scores(data, "bdeu", max_parents=1).write_jkl("scores.jkl")
        >>> bns.read_jkl("scores.jkl", data.columns).nodes
        ('smoke', 'cough')
    """
    if prior is not None and prior not in INCLUDED_PRIORS:
        raise unknown("prior", prior, INCLUDED_PRIORS, "read_jkl")
    with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
        lines = _Lines(file)
        try:
            blocks = _read_blocks(lines)
        except ValueError as error:
            raise ValueError(
                f"Cannot read {path} as .jkl at line {lines.number}: {error}"
            ) from None
    if nodes is not None and len(set(nodes)) < len(nodes):
        raise ValueError(f"nodes must name each variable once, unlike {listing(nodes)}.")
    from_one = "0" not in blocks and nodes is not None and set(blocks) != set(nodes)
    numbers = [str(number + from_one) for number in range(len(blocks))]
    spelt = numbers if set(blocks) == set(numbers) else list(blocks)
    names = tuple(spelt if nodes is None or spelt is not numbers else nodes)
    if len(names) != len(blocks):
        raise ValueError(f"{path} has {len(blocks)} variables, but {len(names)} names were given.")
    places = {name: place for place, name in enumerate(spelt)}
    for name, block in blocks.items():
        if strangers := {parent for parents in block for parent in parents} - places.keys():
            raise ValueError(f"In {path}, {listing(strangers)} cannot be the parents of {name!r}.")
    sets = ([sorted(map(places.__getitem__, own)) for own in blocks[name]] for name in spelt)
    found = LocalScores(
        names,
        tuple(pad_sets(own, len(blocks)).short() for own in sets),
        tuple(torch.tensor(list(blocks[name].values()), dtype=torch.float64) for name in spelt),
        pruned=_lacks_dominated_sets(blocks),
        included_prior="some" if lines.like_gibby else "any",
    )
    found = found if nodes is None else found.in_order(tuple(nodes))
    return found if prior is None else replace(found.less_prior(prior), included_prior=None)


def _lacks_dominated_sets(blocks: dict[str, Block]) -> bool:
    """Say whether the file seems to have been pruned for a search.

    Such pruning drops each parent set that one of its subsets beats. A full list has many of those.
    """
    for block in blocks.values():
        for parents, score in block.items():
            subsets = (parents[:i] + parents[i + 1 :] for i in range(len(parents)))
            if any(block.get(subset, -math.inf) > score for subset in subsets):
                return False
    largest = max(1, *(len(parents) for block in blocks.values() for parents in block))
    full = sum(math.comb(len(blocks) - 1, size) for size in range(largest + 1))
    return any(len(block) < full for block in blocks.values())


class _Lines:
    def __init__(self, file: Iterator[str]) -> None:
        self._file, self.number, self.last, self.like_gibby = file, 0, "", True

    def fields(self) -> list[str]:
        """Split the next line that is not blank into fields. At the end of the file, give none."""
        for line in self._file:
            self.number, self.last = self.number + 1, line
            if fields := line.split():
                return fields
        return []

    def ending_in_a_count(self, length: int, meaning: str) -> list[str]:
        fields = self.fields()
        if len(fields) != length or not fields[-1].isdecimal() or int(fields[-1]) == 0:
            raise ValueError(f"expected {meaning}, found {' '.join(fields) or 'the end'}.")
        return fields


def _read_blocks(lines: _Lines) -> dict[str, Block]:
    (count,) = lines.ending_in_a_count(1, "the number of variables")
    blocks: dict[str, Block] = {}
    for _ in range(int(count)):
        name, size = lines.ending_in_a_count(2, "a variable and its number of parent sets")
        if name in blocks:
            raise ValueError(f"the variable {name} has two lists of scores.")
        block = blocks[name] = {}
        for _ in range(int(size)):
            fields = lines.fields()
            if len(fields) < 2 or abs(int(fields[1])) != len(fields) - 2:
                raise ValueError("expected a score, a number of parents, and those parents.")
            # Gibby lists its candidate parents under a negative count. The sets imply them.
            if fields[1].startswith("-"):
                continue
            parents = tuple(sorted(fields[2:]))
            if len({name, *parents}) <= len(parents):
                raise ValueError(f"{listing(parents)} cannot be the parents of variable {name}.")
            if parents in block or not float(fields[0]) < math.inf:
                raise ValueError("a parent set stands twice, or its score is not a number.")
            block[parents] = float(fields[0])
            lines.like_gibby = lines.like_gibby and bool(_GIBBY_SCORE.match(lines.last))
        if not block:
            raise ValueError(f"the variable {name} has no parent set.")
    if lines.fields():
        raise ValueError("there are lines after the last variable.")
    return blocks
