"""The rows of the data that stand for a subgroup."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import torch

from ...mechanisms.offers import numbers_of
from ...mechanisms.rows import Rows
from ...mechanisms.terms import Columns
from ...variables.codes import as_numbers
from .contrast import Subgroup

# It takes this many rows to show what else a subgroup's units are like. If fewer have its exact
# values, the nearest rows stand in: this many or this share of all, whichever is more.
_FEWEST_ROWS, _NEAR_SHARE = 20, 0.05
# Two states of an unordered label are this many standard deviations apart, like the two values of a
# balanced binary variable.
_STATES_APART = 2.0


def is_member(subgroup: Subgroup, codes: Columns, nodes: Collection[int]) -> torch.Tensor:
    """Mark the rows that have the subgroup's values of these nodes."""
    found = torch.tensor(True)
    for node in nodes:
        if node in subgroup.ranges:
            low, high = subgroup.ranges[node]
            found = found & (codes[node] > low) & (codes[node] <= high)
        else:
            found = found & (codes[node] == subgroup.given[node])
    return found


def is_in_the_data(subgroup: Subgroup, rows: Rows) -> bool:
    """Tell whether enough rows lie in the subgroup. One is enough if it has only ranges."""
    members = is_member(subgroup, rows.columns, subgroup.given)
    enough = 1 if subgroup.given.keys() == subgroup.ranges.keys() else _FEWEST_ROWS
    return not subgroup.given or float((rows.counts * members).sum()) >= enough


def rows_of(subgroup: Subgroup, rows: Rows) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the [rows, variables] codes of a subgroup's units, and their weights.

    If too few rows have the subgroup's values, the nearest rows are taken and given those values.
    """
    values, weights = rows.values[rows.kept], rows.counts
    if is_in_the_data(subgroup, rows):
        members = is_member(subgroup, rows.columns, subgroup.given).expand(len(weights))
        return values[members], weights[members]
    points = {v: code for v, code in subgroup.given.items() if v not in subgroup.ranges}
    asked = {node: values.new_tensor([code]) for node, code in points.items()}
    outside = ~is_member(subgroup, rows.columns, subgroup.ranges)
    order = distances(rows, asked, rows.columns)[0].where(~outside, torch.inf).argsort(stable=True)
    wanted = max(_FEWEST_ROWS, _NEAR_SHARE * float((weights * ~outside).sum()))
    near = order[: 1 + int((weights[order].cumsum(0) < wanted).sum())]
    values = values[near]
    values[:, list(points)] = values.new_tensor(list(points.values()))
    return values, weights[near]


def distances(rows: Rows, asked: Mapping[int, torch.Tensor], known: Columns) -> torch.Tensor:
    """Compute the [asked, known] squared distances, in standard deviations of the `rows`.

    Different states of an unordered label are `_STATES_APART`, and a missing cell in `asked` adds
    no distance.
    """
    total = torch.zeros(1, 1, dtype=torch.float64)
    for node, codes in asked.items():
        variable, seen = rows.variables[node], ~codes.isnan()[:, None]
        gaps = _STATES_APART * (codes[:, None] != known[node])
        if variable.ordered:
            own, others = (as_numbers(variable, c.nan_to_num(0)) for c in (codes, known[node]))
            gaps = (own[:, None] - others) / numbers_of(rows, node).scale
        total = total + seen * gaps.square()
    return total


@dataclass(frozen=True, eq=False)
class Membership:
    """Design columns that indicate each subgroup, judged by these `nodes` alone."""

    subgroups: Sequence[Subgroup]
    nodes: tuple[int, ...]

    def columns(self, codes: Columns) -> torch.Tensor:
        members = [is_member(subgroup, codes, self.nodes) for subgroup in self.subgroups]
        return torch.stack(members, -1).double()
