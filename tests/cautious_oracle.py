"""Cautious directions by brute force over graphs and orders. Nothing here uses the package."""

import itertools
import math

import numpy as np
from oracle import all_dags, parents_in
from scipy.special import softmax

TRUSTED_ROWS, ROWS_PER_RARE_VALUE, LEAST_ODDS, MOST_ODDS, RECOUNTED = 70, 2, -4, 7, 2.5


def shares(codes, trusted=TRUSTED_ROWS):
    commonest = np.array([np.bincount(column).max() for column in codes.T]) / len(codes)
    return trusted / (trusted + len(codes) * np.minimum(1, ROWS_PER_RARE_VALUE * (1 - commonest)))


def link_odds(textbook, count):
    probs = np.tensordot(textbook, all_dags(count), 1)
    links = (probs + probs.T).clip(1e-15, 1 - 1e-15)
    return (np.log(links / (1 - links)) - RECOUNTED).clip(LEAST_ODDS, MOST_ODDS), probs


def koivisto_weight(tables):
    others = len(tables.names) - 1
    return lambda v, given: (
        tables.score(v, tuple(sorted(given))) - math.log(math.comb(others, len(given)))
    )


def from_observation(tables, trusted=TRUSTED_ROWS):
    """The capped log weight of each of `all_dags`, as a difference of one function of sets."""
    count, weight = len(tables.names), koivisto_weight(tables)
    share, (odds, _) = shares(tables.codes, trusted), link_odds(tables.posterior(), count)

    def of_set(members):
        ordered = sorted(members, key=lambda v: (share[v], v))
        return sum(
            share[v] * weight(v, ordered[:i]) + (1 - share[v]) * odds[ordered[:i], v].sum()
            for i, v in enumerate(ordered)
        )

    families = [[(v, parents_in(g, v)) for v in range(count)] for g in all_dags(count)]
    return np.array([sum(of_set([*p, v]) - of_set(p) for v, p in own) for own in families])


def in_general(tables, required=(), forbidden=(), leaning=True):
    """The same for any experiments and constraints, parent by parent."""
    count, weight, share = len(tables.names), koivisto_weight(tables), shares(tables.codes)
    textbook = tables.posterior(required=required, forbidden=forbidden)
    (odds, probs), graphs = link_odds(textbook, count), all_dags(count)

    def gain(u, v, others):
        return weight(v, [*others, u]) - weight(v, others)

    lean = np.zeros((count, count))
    for graph, chance in zip(graphs, textbook * leaning, strict=True):
        for u, v in np.argwhere(graph).tolist():
            others = [p for p in parents_in(graph, v) if p != u]
            lean[u, v] += chance * np.clip(gain(u, v, others) - gain(v, u, others), -30, 30)
    probs = probs + 1e-300
    lean, surest = (lean - lean.T) / (probs + probs.T), np.log(probs / probs.T)
    lean = lean.clip(np.minimum(surest, 0), np.maximum(surest, 0))
    for u, v in forbidden:
        lean[tables.names.index(v), tables.names.index(u)] = np.inf
    odds = odds + math.log(2) - np.logaddexp(0, -lean)

    def of_parents(v, parents):
        earlier = [u for u in parents if (tables.names[u], tables.names[v]) in required]
        total = 0
        for u in sorted(set(parents) - set(earlier), key=lambda u: (share[u], u)):
            own = max(share[u], share[v])
            total += own * gain(u, v, earlier) + (1 - own) * odds[u, v]
            earlier.append(u)
        return total

    return np.array([sum(of_parents(v, parents_in(g, v)) for v in range(count)) for g in graphs])


def restricted(capped, real):
    """The capped posterior over `all_dags`, among the graphs that the real weights allow."""
    return softmax(np.where(np.isfinite(real), capped, -np.inf))


def second_stage(capped, real, tiers=(0, 0, 0, 0)):
    """The probability of each of `all_dags`, from its capped and its real log weight."""
    orders = np.array(list(itertools.permutations(range(4))))
    backwards = orders[:, :, None] > orders[:, None]
    backwards = backwards[~(backwards & np.less.outer(tiers, tiers)).any((1, 2))]
    fits = np.isfinite(real) & ~(all_dags(4) & backwards[:, None]).any((2, 3))
    fits = fits[fits.any(1)]
    order_probs = fits @ (restricted(capped, real) / fits.sum(0).clip(min=1))
    return order_probs @ softmax(np.where(fits, real, -np.inf), axis=1)
