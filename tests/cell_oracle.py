"""The compiled loops over missing cells, written again in plain NumPy.

`term_values` and `redraw` take the same arguments and random numbers as their namesakes in
compiled/cells.py, and must give the same results.
"""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from pyro_bnstruct.infer.mcmc.gaps.batches import Batches
from pyro_bnstruct.infer.mcmc.gaps.completions import Completions
from pyro_bnstruct.infer.mcmc.gaps.layout import Layout
from pyro_bnstruct.infer.mcmc.gaps.scatter import Scatter, scatters
from pyro_bnstruct.infer.mcmc.gaps.terms import CONSTANT, MASS, Terms

_STEP, _MIXERS = 0x9E3779B97F4A7C15, (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def redraw(
    layout: Layout,
    batches: Batches,
    terms: Terms,
    completions: Completions,
    counted: tuple[np.ndarray, np.ndarray],
    sweeps: np.ndarray,
    seeds: np.ndarray,
    settling: bool,
) -> np.ndarray:
    """In place, each chain makes its `sweeps` between two graphs, `counted` by `Terms.of_graphs`.

    Gives [chains, 2]: the work, less the log ratio of the two graphs under the old cells; and the
    share of cells whose draws were accepted.
    """
    results = np.zeros((len(completions), 2))
    for i in np.flatnonzero(sweeps).tolist():
        codes, columns = layout.unpacked(completions.cells[i], completions.latent[i])
        chain = _Chain(
            layout, terms, codes, columns, completions.moments[i], int(seeds[i]), settling
        )
        results[i] = chain.cross(batches, counted[0][i], counted[1][i], sweeps[i])
        completions.cells[i], completions.latent[i] = layout.packed(codes, columns)
    return results


class _Chain:
    def __init__(
        self,
        layout: Layout,
        terms: Terms,
        codes: np.ndarray,
        columns: np.ndarray,
        moments: np.ndarray,
        seed: int,
        settling: bool,
    ) -> None:
        self._layout, self._terms, self._random = layout, terms, seed
        self._codes, self._columns, self._moments = codes, columns, moments
        self._tables: dict[int, Table] = {}
        self._settling, self._change = settling, 0.0

    def _uniform(self, count: int) -> np.ndarray:
        """SplitMix64, which C can do alike."""
        z = np.uint64(self._random) + np.uint64(_STEP) * np.arange(1, count + 1, dtype=np.uint64)
        self._random = int(z[-1])
        for shift, mixer in zip((30, 27), _MIXERS, strict=True):
            z = (z ^ z >> np.uint64(shift)) * np.uint64(mixer)
        return (((z ^ z >> np.uint64(31)) >> np.uint64(12)) + 0.5) / 2**52

    def _scan(self, count: int) -> range:
        return range(count)[:: -1 if self._uniform(1)[0] < 0.5 else 1]

    def cross(
        self, batches: Batches, ids: np.ndarray, signs: np.ndarray, sweeps: int
    ) -> tuple[float, float]:
        layout, members, slopes = self._layout, self._terms.members[ids], signs[:, 1] - signs[:, 0]
        work, tried, taken = 0.0, 0, 0
        for along in np.arange(1, sweeps + 1) / (sweeps + 1):
            for batch in self._scan(len(batches)):
                nodes, rows = batches[batch]
                involved = (members[..., None] == nodes).any((1, 2)) & signs.any(1)
                if layout.states[nodes[0]] == 1 or (slopes.any() and not slopes[involved].any()):
                    continue
                involved &= layout.holds[self._terms.views[ids], layout.conditions[rows[0]]]
                parts = [
                    (ids[p], signs[p, 0] + along * slopes[p], slopes[p])
                    for p in np.flatnonzero(involved)
                ]
                tried += len(rows)
                taken += len(rows) * self._redraw(nodes, rows, batches.tails[batch], parts)
            work += self._change / (sweeps + 1)
        return work, taken / tried if tried else 1

    def _redraw(
        self,
        nodes: np.ndarray,
        rows: np.ndarray,
        tail: float,
        parts: list[tuple[int, float, float]],
    ) -> bool:
        """Each of `parts` is a term, how often it counts now, and how much more at the far end."""
        layout, old = self._layout, self._columns[rows]
        own = np.concatenate([np.r_[layout.span(node)] for node in nodes])
        pieces: list[tuple[np.ndarray, Scatter]] = [
            (coefficient * np.array(counts), scatter)
            for term, *counts in parts
            for coefficient, scatter in scatters(layout, self._terms, term)
            if any(np.isin(own, scatter.columns))
        ]
        precision, sums = np.zeros(self._moments.shape[1:]), np.zeros(2)
        for counts, scatter in pieces:
            add_slope(scatter, precision, -2 * counts[0], self._moments, old)
            sums -= counts * log_determinant(scatter, self._moments)
        if is_label := layout.states[node := int(nodes[0])]:
            old_codes = self._codes[node, rows]
            sums += self._draw_labels(node, rows, parts, precision)
        elif pieces and np.linalg.eigvalsh(precision[own[:, None], own])[0] > 0:
            sums[0] += self._draw_numbers(own, rows, tail, precision[own])
        else:
            return False
        new, views = self._columns[rows], layout.holds[:, layout.conditions[rows[0]]]
        self._moments[views] += (shift := new.T @ new - old.T @ old)
        sums += sum(counts * log_determinant(scatter, self._moments) for counts, scatter in pieces)
        if not pieces or self._settling or np.log(self._uniform(1)[0]) < sums[0]:
            self._change += sums[1]
            return True
        self._moments[views] -= shift
        self._columns[rows] = old
        if is_label:
            self._codes[node, rows] = old_codes
            self._tables = {}
        return False

    def _draw_labels(
        self,
        node: int,
        rows: np.ndarray,
        parts: list[tuple[int, float, float]],
        precision: np.ndarray,
    ) -> np.ndarray:
        """The log ratio of the proposal, and the tables' part of the change."""
        layout, states = self._layout, np.arange(self._layout.states[node])
        counted: dict[int, np.ndarray] = {}
        for term, *times in parts:
            if self._terms.coefficients[term, MASS]:
                counted[term] = counted.get(term, 0) + np.array(times)
                if term not in self._tables:
                    self._tables[term] = Table(layout, self._terms, term, self._codes)
        tables = [(self._tables[term], counts[:, None]) for term, counts in counted.items()]
        span = layout.span(node)
        indicators = (layout.state_columns[node, states, None] == np.r_[span]).astype(float)
        self._columns[rows, span] = 0
        energies = (
            -(self._columns[rows] @ precision[:, span] + precision.diagonal()[span] / 2)
            @ indicators.T
        )
        sums, scan = np.zeros(2), self._scan(len(rows))
        for k, noise in zip(scan, self._uniform(len(rows)), strict=True):
            row, old = rows[k], int(self._codes[node, rows[k]])
            logs = np.stack([energies[k], np.zeros(len(states))])
            for table, counts in tables:
                table.counts[table.index[row]] -= 1
                cells = table.index[row] + table.strides[node] * (states - old)
                logs += counts * np.log(table.counts[cells] + table.prior[cells])
            weights = np.exp(logs[0] - logs[0].max()).cumsum()
            self._codes[node, row] = new = int(weights.searchsorted(noise * weights[-1]))
            sums += energies[k, old] - energies[k, new], logs[1, new] - logs[1, old]
            for table, _ in tables:
                table.index[row] += table.strides[node] * (new - old)
                table.counts[table.index[row]] += 1
        self._columns[rows, span] = indicators[self._codes[node, rows]]
        return sums

    def _draw_numbers(
        self, own: np.ndarray, rows: np.ndarray, tail: float, form: np.ndarray
    ) -> float:
        """The log ratio of the proposal. `form` has the precision's rows for the `own` columns."""
        factor, old = np.linalg.cholesky(form[:, own]), self._columns[rows[:, None], own]
        before = np.linalg.solve(factor, form @ self._columns[rows].T).T
        radii, turns = self._uniform(2 * old.size).reshape(*old.shape, 2).transpose(2, 0, 1)
        after = np.sqrt(-2 * np.log(radii)) * np.cos(2 * np.pi * turns)
        after = np.sinh(tail * after) / tail if tail else after
        self._columns[rows[:, None], own] = old + np.linalg.solve(factor.T, (after - before).T).T
        return _log_heavy(before, tail) - _log_heavy(after, tail)


def _log_heavy(deviates: np.ndarray, tail: float) -> float:
    """The log density of sinh(tail * z) / tail, for standard normal z: nearly Student's."""
    normal = np.arcsinh(tail * deviates) / tail if tail else deviates
    return -(normal**2 + np.log1p((tail * deviates) ** 2)).sum() / 2


def term_values(
    layout: Layout, batches: Batches, terms: Terms, completions: Completions, asked: np.ndarray
) -> np.ndarray:
    """[chains, count], of the same [count] terms for all chains, or of their own. -1 gives 0."""
    asked = np.broadcast_to(asked, (len(completions), asked.shape[-1]))
    values = terms.coefficients[asked, CONSTANT] * (asked >= 0)
    for chain, moments in enumerate(completions.moments):
        codes = layout.codes.copy()
        codes[layout.cell_nodes, layout.cell_rows] = completions.cells[chain]
        for place in np.flatnonzero(asked[chain] >= 0).tolist():
            if terms.coefficients[term := asked[chain, place], MASS]:
                values[chain, place] += Table(layout, terms, term, codes).evidence()
            for coefficient, scatter in scatters(layout, terms, term):
                values[chain, place] += coefficient * log_determinant(scatter, moments)
    return values


class Table:
    """A term's `counts` and `prior` by cell, and the cell of each row in `index`."""

    def __init__(self, layout: Layout, terms: Terms, term: int, codes: np.ndarray) -> None:
        self.strides: dict[int, int] = {}
        self.index, self.prior = np.zeros(len(layout.counts), int), terms.coefficients[term, [MASS]]
        for node in terms.members[term].tolist():
            if node < layout.nodes and layout.states[node]:
                self.strides[node] = len(self.prior)
                self.index += len(self.prior) * codes[node].astype(int)
                self.prior = np.outer(
                    layout.shares[node, : layout.states[node]], self.prior
                ).ravel()
        self.counts = np.bincount(
            self.index, layout.view_counts(terms.views[term]), len(self.prior)
        )

    def evidence(self) -> float:
        used = self.counts > 0
        return (gammaln(self.counts[used] + self.prior[used]) - gammaln(self.prior[used])).sum()


def log_determinant(scatter, moments):
    own = moments[scatter.view, scatter.columns[:, None], scatter.columns]
    return 2 * np.log(np.linalg.cholesky(own).diagonal()[scatter.head :]).sum()


def add_slope(scatter, total, weight, moments, rows):
    """Add to a matrix the derivative by the moments, as they are without these rows."""
    weight *= 1 - len(rows) / moments[scatter.view, 0, 0]
    total[scatter.columns[:, None], scatter.columns] += weight * scatter.slope(
        moments - rows.T @ rows
    )
