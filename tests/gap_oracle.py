"""Exact answers for tables with missing cells. Nothing here uses the package."""

import itertools
import math

import numpy as np
from oracle import Tables, all_dags, parents_in
from scipy.special import gammaln, logsumexp, softmax


class Completions:
    """Every completion of a table of codes, and `probs`: [completions, graphs], under BDeu.

    A set value that is missing has the law of a root among the other set values.
    """

    def __init__(self, frame, targets=None, **model):
        self.cells, states = np.argwhere(frame.isna()), (frame.max() + 1).astype(int).tolist()
        self.fills = list(itertools.product(*(range(states[v]) for _, v in self.cells)))
        self.tables, logs = [], []
        for fill in self.fills:
            filled = frame.copy()
            for (row, column), code in zip(self.cells, fill, strict=True):
                filled.iloc[row, column] = code
            self.tables.append(own := Tables(filled.astype(int), targets, states))
            of_set_values = sum(
                gammaln(np.bincount(own.codes[own.was_set[:, v], v], minlength=r) + 1 / r).sum()
                for v, r in enumerate(states)
            )
            logs.append(own.graph_scores() + own.log_priors(**model) + of_set_values)
        self.graphs, self.probs = all_dags(frame.shape[1]), softmax(logs)

    def edge_probs(self):
        return np.tensordot(self.probs.sum(0), self.graphs, 1)

    def query(self, node, do, given):
        names = self.tables[0].names
        codes = {names.index(name): code for name, code in do.items()}
        joint = sum(
            weight * table.joint(graph, codes)
            for table, weights in zip(self.tables, self.probs, strict=True)
            for graph, weight in zip(self.graphs, weights, strict=True)
        )
        grid = np.indices(joint.shape)
        for name, code in given.items():
            joint = joint * (grid[names.index(name)] == code)
        return np.bincount(grid[names.index(node)].ravel(), joint.ravel()) / joint.sum()


def filled_on_grid(values, options):
    """[points, rows, columns]: each missing cell at each of its `options`, in every combination."""
    points = np.stack(np.meshgrid(*options, indexing="ij"), -1).reshape(-1, len(options))
    tables = np.repeat(values[None], len(points), 0)
    tables[:, np.isnan(values)] = points
    return tables


def integrated(set_score, nodes):
    """The probability of each of `all_dags` under a uniform prior, and of each point of the grid.

    `set_score(members)` is the log density of those columns, at each point.
    """
    subsets = (s for size in range(nodes + 1) for s in itertools.combinations(range(nodes), size))
    scores = {members: set_score(list(members)) for members in subsets}
    logs = [
        sum(
            scores[tuple(sorted((v, *parents_in(graph, v))))] - scores[parents_in(graph, v)]
            for v in range(nodes)
        )
        for graph in all_dags(nodes)
    ]
    return softmax(logsumexp(logs, 1)), softmax(logsumexp(logs, 0))


def bge(tables):
    """Of standardised columns, with a prior scatter of one half and one prior row."""
    rows, sums = tables.shape[1], tables.sum(1, keepdims=True)
    scatter = tables.mT @ tables - sums.mT @ sums / (rows + 1) + np.eye(tables.shape[2]) / 2

    def set_score(members):
        size = len(members)
        half = (2 + np.arange(1, size + 1)) / 2
        constant = (gammaln(half + rows / 2) - gammaln(half)).sum() - size * math.log(rows + 1) / 2
        constant += size * (2 + size) * math.log(0.5) / 2
        own = scatter[:, members][:, :, members]
        return constant - (rows + 2 + size) * np.linalg.slogdet(own)[1] / 2

    return set_score


def mixed(tables, ess=5):
    """The default score of a two-state label and straight numbers, in that order, times the
    density of each number by itself.
    """
    rows, centred = tables.shape[1], tables - tables.mean(1, keepdims=True)
    scatter, ones, g = centred.mT @ centred, tables[..., 0].sum(1), rows / 10

    def set_score(members):
        size, alone = len(members), np.log(scatter[:, members, members])
        information = (alone.sum(1) - np.linalg.slogdet(scatter[:, members][:, :, members])[1]) / 2
        score = g / (1 + g) * (rows - 1 - size) * information - size * (size - 1) / 4 * np.log1p(g)
        score -= (rows - 1) / 2 * alone[:, np.array(members, int) > 0].sum(1)
        return score + (0 in members) * (gammaln(ones + ess / 2) + gammaln(rows - ones + ess / 2))

    return set_score
