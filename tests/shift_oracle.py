"""The posterior over graphs and sets of shifts, by listing all of them."""

import itertools
from functools import cache

import numpy as np
from oracle import Tables, all_dags, parents_in
from scipy.special import logsumexp


class Shifted:
    """BDeu on the codes of `frame`, whose rows belong to the `conditions` 0, 1, ...

    Condition 0 is the baseline. `logs` is [graphs, sets], and `sets` [sets, conditions, nodes].
    """

    def __init__(self, frame, conditions, count, states=None):
        whole, nodes = Tables(frame, states=states), frame.shape[1]

        @cache
        def score(child, parents, shifted):
            groups = np.where(np.isin(conditions, shifted), conditions, 0)
            parts = (Tables(own, states=whole.states) for _, own in frame.groupby(groups))
            return sum(part.score(child, parents) for part in parts) - len(shifted) * np.log(nodes)

        sets = np.array(list(itertools.product([False, True], repeat=(count - 1) * nodes)))
        self.sets = np.pad(sets.reshape(-1, count - 1, nodes), ((0, 0), (1, 0), (0, 0)))
        shifted = [[tuple(np.flatnonzero(own[:, v])) for v in range(nodes)] for own in self.sets]
        self.graphs = all_dags(nodes)
        self.logs = whole.log_priors()[:, None] + [
            [sum(score(v, parents_in(graph, v), own[v]) for v in range(nodes)) for own in shifted]
            for graph in self.graphs
        ]
        self.probs = np.exp(self.logs - logsumexp(self.logs))

    def edge_probs(self):
        return np.tensordot(self.probs.sum(1), self.graphs, 1)

    def shift_probs(self):
        return np.tensordot(self.probs.sum(0), self.sets, 1)
