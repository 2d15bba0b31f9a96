"""Families as the terms of a `JointScore`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ....graph.families import set_keys
from ....scores.joint import JOINT, MASS, JointScore
from ....tensors import distinct, groups
from .layout import Layout


@dataclass(frozen=True, eq=False)
class Terms:
    """Each term is F of the padded int16 set `members` in one of the `views`, with its four
    `coefficients`. Family f scores term `families[f, 0]` less term `families[f, 1]`.

    The terms `standing` hold under every graph: the laws of numbers by themselves, and of missing
    values that were set. Each counts with its entry in `signs`.
    """

    views: np.ndarray
    members: np.ndarray
    coefficients: np.ndarray
    families: np.ndarray
    standing: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(
        cls, score: JointScore, layout: Layout, children: torch.Tensor, parents: torch.Tensor
    ) -> Terms:
        nodes, pad = layout.nodes, torch.nn.functional.pad
        unseen = torch.from_numpy(np.flatnonzero(layout.set_views >= 0))
        views = torch.from_numpy(
            np.append(layout.node_views[children], layout.set_views[unseen.numpy()])
        )
        count, children = len(children), torch.cat([children.long(), unseen])
        parents = pad(parents.long(), (0, 1, 0, len(unseen)), value=nodes)
        whole = torch.cat([children[:, None], parents[:, :-1]], 1).sort(1).values
        found = torch.zeros(2, len(children), 4, dtype=torch.float64)
        for view, places in groups(views):
            if (counts := torch.from_numpy(layout.view_counts(view))).any():
                for side, sets in enumerate((whole, parents)):
                    found[side, places] = score.coefficients(
                        counts, children[places], sets[places], side == 0
                    )

        sets, views, found = torch.cat([whole, parents]), views.repeat(2), found.flatten(0, 1)
        masses = found[:, MASS].float().view(torch.int32).long()
        kept, places = distinct(set_keys(sets, nodes) + (views << 32) + masses)
        families = places.view(2, -1).T.numpy()
        laws = _own_laws(score, layout, sets.shape[1])
        standing = np.append(families[count:], len(kept) + np.arange(len(laws[0])))
        return cls(
            views=np.append(views[kept].numpy(), laws[0]),
            members=np.vstack([sets[kept].numpy(), laws[1]]).astype(np.int16),
            coefficients=np.vstack([found[kept].numpy(), laws[2]]),
            families=np.ascontiguousarray(families[:count]),
            standing=standing,
            signs=np.append(np.tile([1.0, -1.0], len(unseen)), np.ones(len(laws[0]))),
        )

    def of_graphs(self, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For two graphs of each chain, as [chains, nodes] families: [chains, places] terms, and
        how they count under either graph, [chains, places, 2].
        """
        stays = before == after
        counted = np.stack([np.ones_like(stays), stays, np.zeros_like(stays), ~stays], 2)
        signs = counted.reshape(*stays.shape, 2, 1, 2) * np.array([[1.0], [-1.0]])
        terms = self.families[np.stack([before, after], 2)].reshape(len(stays), -1)
        standing = np.tile(self.signs[:, None], (len(stays), 1, 2))
        return (
            np.hstack([terms, np.tile(self.standing, (len(stays), 1))]),
            np.hstack([signs.reshape(len(stays), -1, 2), standing]),
        )


def _own_laws(score: JointScore, layout: Layout, width: int) -> tuple[np.ndarray, ...]:
    """The views, members and coefficients of the numbers that have missing cells."""
    numbers = np.flatnonzero((layout.states == 0) & (np.diff(layout.cell_starts) > 0))
    views = np.append(layout.node_views[numbers], layout.set_views[numbers])
    members, coefficients = np.full((len(views), width), layout.nodes), np.zeros((len(views), 4))
    members[:, 0] = np.tile(numbers, 2)
    coefficients[:, JOINT] = [score.own_law(torch.from_numpy(layout.view_counts(v))) for v in views]
    return views[views >= 0], members[views >= 0], coefficients[views >= 0]
