"""How much it would help to know which of two variables comes first.

Each uncertain fact, such as the direction of a link, has a sign in each drawn graph: 1, -1, or 0
where it does not apply. The answer about a pair is the sign of its link, or a toss of a coin in a
graph that lacks the link. A pair's gain, in nats, is the expected fall in the facts' entropies:

    gain = sum over facts of P(it applies) * I(answer; its sign | it applies)
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import entr

from ..graph.draws import GraphDraws
from ..graph.paths import ancestors, by_slot, descendants, inherited
from ..models.effects.study import Study

# This many graphs give a probability a standard error below 0.01, which is enough to rank by.
_GRAPHS = 4000
# A link is open if both of its directions have at least this probability. Fewer draws than that
# would say little about the rarer answer.
_OPEN_FROM = 0.01
# The work is graphs * links**2. Only so many of the most uncertain links count, which keeps it to a
# fraction of a second on any number of variables.
_MOST_LINKS = 600
# Sampling noise gives unrelated facts some mutual information, which adds up over many links. A
# term counts only if its G statistic exceeds this, as one in a thousand does by chance.
_LEAST_G = 10.8

Gains = dict[tuple[int, int], float]
"""The gain of each pair of positions, with the likelier order of each pair."""


def gains_for_directions(draws: GraphDraws, probs: np.ndarray) -> Gains:
    """Find each open link's gain about the directions of all links."""
    pairs = _open_links(probs)
    signs = _link_signs(_parents(draws), pairs)
    return dict(zip(pairs, _information(signs, signs).tolist(), strict=True))


def gains_for_effect(
    study: Study, draws: GraphDraws, probs: np.ndarray, cause: int, outcome: int, adjusts: bool
) -> Gains:
    """Find each pair's gain about the facts that decide what an effect is.

    Those are whether the cause precedes the outcome, and if it does, the direction of each link of
    the cause that may open a back door. `adjusts` says that the effect is estimated by adjustment,
    which allows for an edge that is too weak to show. The order of cause and outcome then matters
    even in a graph that has no path between them.
    """
    if not study.may_cause[cause, outcome]:
        return {}
    parents = _parents(draws)
    precedes = descendants(parents, [cause])[:, outcome].numpy()
    unordered = ~precedes & ~descendants(parents, [outcome])[:, cause].numpy() & adjusts
    own = (cause, outcome) if probs[cause, outcome] >= probs[outcome, cause] else (outcome, cause)
    links = [pair for pair in _open_links(probs, own) if pair != own]
    pairs = [*links, own] if study.allowed[own] and study.allowed[own[::-1]] else links
    answers = _link_signs(parents, pairs)

    # The unordered graphs take the two orders in turn, unless the constraints give one.
    leads = np.ones(len(parents), bool)
    if study.is_unordered([cause], outcome):
        leads = unordered.cumsum() % 2 == 1
    precedes = precedes | (unordered & leads)
    order = np.where(precedes, 1, -1)
    if own in pairs:
        answers[unordered, -1] = order[unordered] * (1 if own[0] == cause else -1)

    at_cause = [column for column, pair in enumerate(links) if cause in pair]
    neighbours = [sum(links[column]) - cause for column in at_cause]
    doors = _connected_without(parents, outcome, cause)[:, neighbours] & precedes[:, None]
    facts = np.column_stack([order, answers[:, at_cause] * doors])
    return dict(zip(pairs, _information(answers, facts).tolist(), strict=True))


def _parents(draws: GraphDraws) -> torch.Tensor:
    """Take an even selection of the graphs, as [graphs, nodes, width] padded parent sets."""
    return draws.parents.int()[draws.set_indices(draws.spread(_GRAPHS))]


def _open_links(probs: np.ndarray, preferred: Sequence[int] = ()) -> list[tuple[int, int]]:
    """List the links that may point either way, each in its likelier direction.

    If there are too many, those of the `preferred` nodes are kept first.
    """
    likelier = (probs > probs.T) | np.triu(probs == probs.T, 1)
    u, v = np.nonzero(likelier & (probs.T >= _OPEN_FROM))
    elsewhere = ~np.isin(u, preferred) & ~np.isin(v, preferred)
    kept = np.lexsort((-_entropy(probs[u, v], probs[v, u]), elsewhere))[:_MOST_LINKS]
    return list(zip(u[kept].tolist(), v[kept].tolist(), strict=True))


def _link_signs(parents: torch.Tensor, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """Give each pair (u, v) a 1 in the graphs with u -> v and a -1 in those with v -> u."""
    u, v = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
    forwards, backwards = ((parents[:, b] == a[:, None]).any(2) for a, b in ((u, v), (v, u)))
    return (forwards.float() - backwards.float()).numpy()


def _connected_without(parents: torch.Tensor, outcome: int, cause: int) -> np.ndarray:
    """Mark each graph's nodes that share an ancestor with the outcome, apart from the cause."""
    parents = parents.long().index_fill(1, torch.tensor(cause), parents.shape[1])
    sources = torch.nn.functional.pad(ancestors(parents, [outcome]), (0, 1))
    sources[:, cause] = False
    return inherited(by_slot(parents), sources)[:, :-1].numpy()


def _information(answers: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """Compute the gain of each answer, from [graphs, pairs] and [graphs, facts] signs."""
    sides = [(facts == sign).astype(np.float32) for sign in (1, -1)]
    totals = [side.sum(0, dtype=float) for side in sides]
    # These count the graphs with each sign of a fact, by answer, as [pairs, facts].
    first = [(total + answers.T @ side) / 2 for total, side in zip(totals, sides, strict=True)]
    second = [total - count for total, count in zip(totals, first, strict=True)]
    fall = _entropy(*totals) - _entropy(*first) - _entropy(*second)
    return (fall * (2 * fall > _LEAST_G)).sum(1) / len(facts)


def _entropy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the entropy of a choice at the odds a : b, times a + b."""
    return entr(a) + entr(b) - entr(a + b)
