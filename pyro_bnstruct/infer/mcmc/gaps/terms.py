"""Parent sets as the terms of a `JointScore`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ....graph.parent_sets import member_sums, pair_sums, set_keys
from ....scores.joint import JointScore
from ....scores.sets import families_of
from ....tensors import distinct, groups
from .layout import Layout

# The columns of the coefficients, as `scores/sets.py` names them.
MASS, JOINT, APART, CONSTANT = range(4)


@dataclass(frozen=True, eq=False)
class Terms:
    """The scores of parent sets, as sums and differences of shared terms.

    A term is the function F of `scores/sets.py`, for the padded int16 set `members` in one of the
    `views`, with its four `coefficients`. The score of parent set f is the sum, over its groups of
    rows g, of term `parent_sets[f, g, 0]` less term `parent_sets[f, g, 1]`. Term 0 is zero, and
    serves as padding.

    The `standing` terms count under every graph, each with its entry in `signs`. They are the
    marginal distributions of numbers, and of missing values that were set by intervention.
    """

    views: np.ndarray
    members: np.ndarray
    coefficients: np.ndarray
    parent_sets: np.ndarray
    standing: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(
        cls, score: JointScore, layout: Layout, children: torch.Tensor, parents: torch.Tensor
    ) -> Terms:
        nodes, pad = layout.nodes, torch.nn.functional.pad
        parents = families_of(score.coding, children, parents.short())[:, 1:]
        views = layout.node_views[children.numpy()]
        parent_set, group = (views >= 0).nonzero()
        unseen = np.flatnonzero(layout.set_views >= 0)
        used = torch.from_numpy(np.append(views[parent_set, group], layout.set_views[unseen]))
        children = torch.from_numpy(np.append(children.numpy()[parent_set], unseen))
        parents = pad(parents[parent_set], (0, 1, 0, len(unseen)), value=nodes)
        families = torch.cat([children[:, None].short(), parents[:, :-1]], 1)
        whole, masses = families.sort(1).values, score.score.table_mass(score.coding, families)
        found = torch.zeros(2, len(children), 4, dtype=torch.float64)
        for view, places in groups(used):
            if (rows := score.rows_counted(layout.view_counts(view))).total:
                found[:, places, MASS] = masses[places]
                for side, sets in enumerate((whole, parents)) if score.coding.numbers else ():
                    found[side, places, JOINT:] = torch.stack(
                        score.score.coefficients(rows, sets[places]), 1
                    )
                if (penalties := score.score.table_penalties(rows)) is not None:
                    for side, sets in enumerate((whole[places], parents[places])):
                        found[side, places, CONSTANT] -= pair_sums(penalties, sets)
        sets, used, found = torch.cat([whole, parents]), used.repeat(2), found.flatten(0, 1)
        masses = found[:, MASS].float().view(torch.int32).long()
        kept, places = distinct(set_keys(sets, nodes) + (used << 32) + masses)
        coefficients = _with_fixed_tables(score, layout, sets[kept], used[kept], found[kept])
        pairs, parent_sets = 1 + places.view(2, -1).T.numpy(), np.zeros((*views.shape, 2), np.int64)
        parent_sets[parent_set, group] = pairs[: len(parent_set)]
        marginals = _marginals(score, layout, sets.shape[1])
        return cls(
            views=np.concatenate([[0], used[kept].numpy(), marginals[0]]),
            members=np.vstack(
                [np.full(sets.shape[1], nodes), sets[kept].numpy(), marginals[1]]
            ).astype(np.int16),
            coefficients=np.vstack([np.zeros(4), coefficients.numpy(), marginals[2]]),
            parent_sets=parent_sets,
            standing=np.append(
                pairs[len(parent_set) :], 1 + len(kept) + np.arange(len(marginals[0]))
            ),
            signs=np.append(np.tile([1.0, -1.0], len(unseen)), np.ones(len(marginals[0]))),
        )

    def of_graphs(self, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the terms of two graphs for each chain, both given as [chains, nodes] parent sets.

        Returns:
            The [chains, places] terms, and their [chains, places, 2] signs under the two graphs. A
            sign is 0 where a graph lacks the term.
        """
        stays = before == after
        counted = np.stack([np.ones_like(stays), stays, np.zeros_like(stays), ~stays], 2)
        terms = self.parent_sets[np.stack([before, after], 2)]
        signs = counted.reshape(*stays.shape, 2, 1, 1, 2) * np.array([[1.0], [-1.0]])
        signs, terms = signs * (terms > 0)[..., None], terms.reshape(len(stays), -1)
        standing = np.tile(self.signs[:, None], (len(stays), 1, 2))
        return (
            np.hstack([terms, np.tile(self.standing, (len(stays), 1))]),
            np.hstack([signs.reshape(len(stays), -1, 2), standing]),
        )


def _with_fixed_tables(
    score: JointScore, layout: Layout, sets: torch.Tensor, views: torch.Tensor, found: torch.Tensor
) -> torch.Tensor:
    """Move the tables of labels without missing cells into the constant, among the coefficients."""
    labels = score.coding.only_labels(sets)
    incomplete = torch.from_numpy(np.append(np.diff(layout.cell_starts) > 0, False))
    fixed = ((found[:, MASS] > 0) & ~member_sums(incomplete, labels)).nonzero()[:, 0]
    for view, places in groups(views[fixed]):
        rows, masses = score.rows_counted(layout.view_counts(view)), found[fixed[places], MASS]
        for mass in masses.unique().tolist():
            own = fixed[places][masses == mass]
            found[own, CONSTANT] += rows.table_evidence(labels[own], mass)
    found[fixed, MASS] = 0
    return found


def _marginals(score: JointScore, layout: Layout, width: int) -> tuple[np.ndarray, ...]:
    """Give the views, members and coefficients of the marginal terms of incomplete numbers."""
    numbers = np.flatnonzero((layout.states == 0) & (np.diff(layout.cell_starts) > 0))
    views = np.hstack([layout.node_views[numbers], layout.set_views[numbers, None]])
    owners, views = numbers[(views >= 0).nonzero()[0]], views[views >= 0]
    members, coefficients = np.full((len(views), width), layout.nodes), np.zeros((len(views), 4))
    members[:, 0] = owners
    rows = (score.rows_counted(layout.view_counts(view)) for view in views)
    coefficients[:, JOINT] = list(map(score.score.marginal_coefficient, rows))
    return views, members, coefficients
