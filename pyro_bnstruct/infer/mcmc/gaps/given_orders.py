"""Parent sets that are drawn given node orders, under completed tables."""

from __future__ import annotations

import math

import numpy as np
import torch

from ....scores.joint import JointScore
from ....seeds import pick
from ....space.table import ScoreTable
from ..generator import Generator
from ..kept import KeptDraw
from ..orders.parents import later_than
from ..thresholds import ORDERED_SHORTLIST_LENGTH
from .completions import Completions
from .model import GapModel

# The moments of at most this many completed tables are held at once, to bound the memory.
_TABLES_AT_ONCE = 64


def redrawn_given_orders(
    score: JointScore,
    table: ScoreTable,
    kept: KeptDraw,
    places: torch.Tensor,
    rows: torch.Tensor,
    generator: Generator,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Draw graphs again under the `kept` completions, which take turns among the orders.

    `rows` holds the [orders, nodes] parent sets that were drawn under the provisional cells.
    Scoring every set on every completion would cost too much. So a node shortlists the sets that
    it has most often, in those draws and in the kept graphs. A drawn set that is on the list is
    replaced by a Gibbs step within it, and a rarer one stays.

    Returns:
        The new table rows, and the score of each graph on its completion.
    """
    graphs, cells, latent = kept
    often = sum(
        torch.bincount(own.flatten(), minlength=len(table.scores)) / len(own)
        for own in (rows, torch.from_numpy(graphs))
    )
    assert isinstance(often, torch.Tensor)
    lists = [_shortlist(table, often, node) for node in range(table.nodes)]
    used = torch.cat([*lists, rows.flatten()]).unique()
    model = GapModel.of(score, table.children[used], table.parents[used])

    def in_model(own: torch.Tensor) -> np.ndarray:
        return torch.searchsorted(used, own).numpy()

    rows, noise, scores = rows.clone(), generator.uniform(*rows.shape), np.empty(len(rows))
    turns = torch.arange(len(rows)) % len(cells)
    for first in range(0, min(len(cells), len(rows)), _TABLES_AT_ONCE):
        part = slice(first, first + _TABLES_AT_ONCE)
        completions = Completions.restored(model.layout, cells[part], latent[part])
        orders = ((turns >= first) & (turns < first + _TABLES_AT_ONCE)).nonzero()[:, 0]
        own = turns[orders] - first
        for node, listed in enumerate(lists):
            weights = torch.from_numpy(model.common_scores(completions, in_model(listed)))
            unfit = later_than(places[orders], node)[:, table.parents[listed]].any(2)
            logits = (weights + table.log_priors(listed))[own].masked_fill_(unfit, -math.inf)
            old = rows[orders, node]
            new = listed[pick(logits.softmax(1).nan_to_num_(1), noise[orders, node, None])[:, 0]]
            rows[orders, node] = new.where(torch.isin(old, listed), old)
        for batch in orders.split(len(completions)):
            drawn = completions[(turns[batch] - first).numpy()]
            scores[batch.numpy()] = model.scores(drawn, in_model(rows[batch])).sum(1)
    return rows, torch.from_numpy(scores)


def _shortlist(table: ScoreTable, often: torch.Tensor, node: int) -> torch.Tensor:
    own = often[table.rows(node)]
    best = own.argsort(descending=True, stable=True)[:ORDERED_SHORTLIST_LENGTH]
    return table.starts[node] + best[own[best] > 0]
