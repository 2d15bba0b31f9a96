"""The spectra of columns along the rows, and the design effects that follow from them.

The correlation of two unrelated columns varies more than independent rows would let it, by the
factor 1 + 2 * (the sum of the products of their autocorrelations), as Bartlett showed. That is the
mean product of their spectra. With the units' means as the lowest frequency, it is also Moulton's
factor for clustered rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .residuals import within

# Frequencies are pooled into this many bands for each doubling.
_BANDS_PER_OCTAVE = 3
# The variance of a mean is judged by this many of the lowest frequencies. Fewer are too noisy, and
# more reach beyond the peak of a persistent series.
_LOWEST = 8
# In a long table it is judged by this share of them. What differs between its few largest parts,
# such as sites, is then taken as a fact about those parts, and not as chance.
_LOWEST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Bands:
    """Bands of frequencies, from the lowest up.

    Columns are held as [frequencies, columns] coefficients, in which each band is a run that begins
    at its entry in `starts`. `sizes` are the bands' degrees of freedom. If the rows repeat
    with a `period` above 1, the means of that season come first, as a band of their own.
    """

    starts: np.ndarray
    sizes: np.ndarray
    period: int = 1

    @classmethod
    def of(
        cls, columns: np.ndarray, units: np.ndarray, counts: np.ndarray
    ) -> tuple[Bands, np.ndarray]:
        """Transform [rows, columns] values that are sorted by unit, and give their bands.

        Each unit gets a cosine transform of its own. Rows with `counts` have no order, and so only
        one band within the units.
        """
        from scipy.fft import dct

        firsts = np.flatnonzero(np.diff(units, prepend=-1))
        lengths, totals = np.diff(firsts, append=len(units)), np.add.reduceat(counts, firsts)
        means = np.add.reduceat(columns * counts[:, None], firsts) / totals[:, None]
        # The means come before all waves, and those of large units first.
        parts, waves = [means * totals[:, None] ** 0.5], [4 * totals.max() * totals]
        if counts.max() > 1:
            parts.append((columns - means.repeat(lengths, 0)) * counts[:, None] ** 0.5)
            waves.append(np.ones(len(units)))
        for length in np.unique(lengths[lengths > 1]) if counts.max() == 1 else ():
            rows = firsts[lengths == length, None] + np.arange(length)
            parts.append(dct(columns[rows], axis=1, norm="ortho")[:, 1:].reshape(-1, len(means.T)))
            waves.append(np.tile(length / np.arange(1, length), len(rows)))
        # The columns are centred, so the mean of a single unit says nothing.
        keys = -np.rint(_BANDS_PER_OCTAVE * np.log2(np.concatenate(waves)))[len(firsts) == 1 :]
        order = keys.argsort(kind="stable")
        _, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
        if counts.max() > 1:
            sizes[-1] = totals.sum() - len(firsts)
        return cls(starts, sizes.astype(float)), np.vstack(parts)[len(firsts) == 1 :][order]

    @classmethod
    def with_season(cls, columns: np.ndarray, period: int) -> tuple[Bands, np.ndarray]:
        """Transform the [rows, columns] values of one unit whose means repeat with this period."""
        phases, ones = np.arange(len(columns)) % period, np.ones(len(columns))
        rest = within(columns, phases, ones)
        means = (columns[:period] - rest[:period]) * np.bincount(phases)[:, None] ** 0.5
        bands, waves = cls.of(rest, 0 * phases, ones)
        sizes = np.append(period - 1, (len(columns) - period) * bands.shares)
        return cls(np.append(0, period + bands.starts), sizes, period), np.vstack([means, waves])

    @property
    def _waves(self) -> slice:
        """The bands but for that of a season."""
        return slice(int(self.period > 1), None)

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / self.sizes.sum()

    def periodograms(self, coefficients: np.ndarray) -> np.ndarray:
        """Give each column's [bands, columns] variance, scaled to a mean of 1. A constant is 1."""
        energy = np.add.reduceat(coefficients**2, self.starts)
        varies = energy.sum(0) > 1e-12 * self.sizes.sum()
        return np.where(varies, energy / (energy.sum(0) + 1e-300) / self.shares[:, None], 1)

    def falling(self, periodograms: np.ndarray) -> np.ndarray:
        """Fit spectra that never rise with the frequency. A season keeps its value, or 1."""
        from scipy.optimize import isotonic_regression

        spectra, waves = periodograms.clip(min=1), self._waves
        for fitted, own in zip(spectra.T, periodograms.T, strict=True):
            fit = isotonic_regression(own[waves], weights=self.sizes[waves], increasing=False)
            fitted[waves] = fit.x
        return spectra

    def evidence(self, spectra: np.ndarray) -> np.ndarray:
        """Give Whittle's log likelihood ratio of each fitted spectrum against a flat one."""
        return -self.sizes @ np.log(spectra.clip(1e-12)) / 2

    def pair_effects(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Give the design effect of the correlation of each pair of columns with these spectra."""
        return first.T * self.shares @ second

    def mean_effects(self, spectra: np.ndarray) -> np.ndarray:
        """Give the design effect of the mean of each column with these spectra."""
        lowest = max(_LOWEST, _LOWEST_SHARE * self.sizes.sum())
        weights = np.diff(self.sizes[self._waves].cumsum().clip(max=lowest), prepend=0)
        return weights @ spectra[self._waves] / weights.sum()

    def filtered(self, coefficients: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        """Apply to all columns the one filter that would make this spectrum flat."""
        lengths = np.diff(self.starts, append=len(coefficients))
        return coefficients / spectrum.clip(1e-6).repeat(lengths)[:, None] ** 0.5
