"""Exact answers by brute force. Nothing here uses the package."""

import itertools
import math
from collections import Counter
from functools import cache

import numpy as np
from scipy.special import logsumexp


@cache
def all_dags(count):
    """Boolean [graphs, parent, child]."""
    pairs, graphs = list(itertools.combinations(range(count), 2)), []
    for states in itertools.product(range(3), repeat=len(pairs)):
        graph = np.zeros((count, count), int)
        for (u, v), state in zip(pairs, states, strict=True):
            graph[u, v], graph[v, u] = state == 1, state == 2
        if not np.linalg.matrix_power(graph, count).any():
            graphs.append(graph.astype(bool))
    return np.array(graphs)


def parents_in(graph, child):
    return tuple(np.flatnonzero(graph[:, child]).tolist())


class Tables:
    """Rows of the codes 0, 1, ..., and a frame that marks the values that were set."""

    def __init__(self, frame, targets=None, states=None):
        self.names, self.codes = list(frame), frame.to_numpy()
        self.states = states or (self.codes.max(0) + 1).tolist()
        self.was_set = np.zeros(self.codes.shape, bool)
        for name in () if targets is None else targets:
            self.was_set[:, self.names.index(name)] = targets[name]
        self.score = cache(self._score)

    def _rows(self, child, parents):
        return self.codes[~self.was_set[:, child]][:, [*parents, child]]

    def _score(self, child, parents, kind="bdeu", ess=1):
        rows, margins = self._rows(child, parents), Counter()
        cells = Counter(zip(*rows.T.tolist(), strict=True))
        for cell, n in cells.items():
            margins[cell[:-1]] += n
        r, q = self.states[child], math.prod(self.states[p] for p in parents)
        if kind in ("bdeu", "k2"):
            a = ess / (r * q) if kind == "bdeu" else 1
            return sum(math.lgamma(n + a) - math.lgamma(a) for n in cells.values()) - sum(
                math.lgamma(n + r * a) - math.lgamma(r * a) for n in margins.values()
            )
        fit = sum(n * math.log(n / margins[cell[:-1]]) for cell, n in cells.items())
        cost = {"loglik": 0, "aic": 1, "bic": math.log(len(rows)) / 2}[kind]
        return fit - cost * (r - 1) * q

    def graph_scores(self):
        nodes = range(len(self.names))
        return np.array(
            [sum(self.score(v, parents_in(g, v)) for v in nodes) for g in all_dags(len(nodes))]
        )

    def log_priors(self, prior="koivisto", required=(), forbidden=(), max_parents=None):
        """Unnormalised, for `all_dags`. `prior` may be a pair of beliefs and their strength."""
        count, graphs = len(self.names), all_dags(len(self.names))
        logs = np.zeros(len(graphs))
        if isinstance(prior, tuple):
            distance = np.abs(graphs - prior[0].to_numpy()) * ~np.eye(count, dtype=bool)
            logs -= prior[1] * distance.sum((1, 2))
        elif prior == "koivisto":
            logs -= np.log([math.comb(count - 1, k) for k in range(count)])[graphs.sum(1)].sum(1)
        for edges, wanted in ((required, True), (forbidden, False)):
            for u, v in edges:
                logs[graphs[:, self.names.index(u), self.names.index(v)] != wanted] = -np.inf
        logs[graphs.sum(1).max(1) > (max_parents or count)] = -np.inf
        return logs

    def posterior(self, beta=1, **model):
        """The heated probability of each of `all_dags`."""
        logs = beta * (self.graph_scores() + self.log_priors(**model))
        return np.exp(logs - logsumexp(logs))

    def edge_probs(self, **model):
        return np.tensordot(self.posterior(**model), all_dags(len(self.names)), 1)

    def mean_table(self, child, parents):
        table = np.zeros([self.states[v] for v in (*parents, child)])
        np.add.at(table, tuple(self._rows(child, parents).T), 1)
        table += 1 / table.size
        return table / table.sum(-1, keepdims=True)

    def joint(self, graph, do):
        """The probability of every row under `do`, {position: code}, with mean tables."""
        grid, joint = np.indices(self.states), np.ones(self.states)
        for v in range(len(self.names)):
            parents = parents_in(graph, v)
            own = self.mean_table(v, parents)[tuple(grid[[*parents, v]])]
            joint *= grid[v] == do[v] if v in do else own
        return joint

    def query(self, graphs, weights, node, do, given):
        """P(node | do, given), as the ratio of the two averages."""
        codes = {self.names.index(name): code for name, code in do.items()}
        joint = sum(w * self.joint(g, codes) for g, w in zip(graphs, weights, strict=True))
        grid = np.indices(self.states)
        for name, code in given.items():
            joint = joint * (grid[self.names.index(name)] == code)
        marginal = np.bincount(grid[self.names.index(node)].ravel(), joint.ravel())
        return marginal / marginal.sum()


def graph_counts(matrices):
    """How often each of `all_dags` stands among [draws, parent, child] matrices."""
    count = matrices.shape[1]
    place = 1 << np.arange(count * count)
    known = all_dags(count).reshape(-1, count * count) @ place
    keys = matrices.reshape(-1, count * count).astype(int) @ place
    assert np.isin(keys, known).all(), "a graph has a cycle"
    return np.bincount(keys, minlength=known.max() + 1)[known]


def fit_p_value(counts, probs):
    """Of Pearson's test, with the rare outcomes pooled. 0 if an impossible one occurred."""
    from scipy.stats import chisquare

    if counts[probs == 0].any():
        return 0.0
    expected = probs * counts.sum()
    order = np.argsort(expected)
    rare = max(int((expected < 10).sum()), 1 + int((expected[order].cumsum() < 10).sum()))
    pooled = [np.append(x[order[rare:]], x[order[:rare]].sum()) for x in (counts, expected)]
    return chisquare(*pooled).pvalue
