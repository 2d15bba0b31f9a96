"""Effects by covariate adjustment: graphs say what to adjust for, and a regression how much."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...checks import listing
from ...effort import allowed, approximated, work
from ...seeds import child_seed, normal, torch_generator
from ...tensors import groups
from ..worlds import Codes
from .contrast import Change, Contrast, Draws, Estimator, Subgroup, Support
from .fit import AdjustedFit, Unsuited
from .least_squares import Design
from .outcome import ROWS_TO_SEARCH
from .outcome_terms import straight_term
from .overlap import comparable_shares, described, shows_every_arm
from .robustness import robustness_value, strongest_observed
from .sets import AdjustmentSets
from .strata import Strata
from .study import Study
from .subgroups import distances

# One fit counts as (rows + _ROWS) * (regressors + _COLUMNS) fitted rows, times _WITH_GAPS if cells
# are missing. At an effort of 1, all fits of a question together may take the work _WORK.
_WORK, _ROWS, _COLUMNS, _WITH_GAPS = 0.4, 1500, 10, 8
# At an effort of 1, at most this many sets are fitted in full. The linear offsets of `Strata` carry
# most of the spread between sets, so more fits add little.
_MOST_FITS = 12
# If the sets that cannot be fitted have more than this probability, the network answers instead,
# because another set's fit would stand in for too much of the posterior.
_MOST_UNFITTED = 0.1
# A row with missing cells is completed from this many of the data's rows, the nearest to it. Ties
# are included, up to the square of this number.
_DONORS = 16
# At most this many draws of row effects are held at once, to bound memory.
_CHUNK = 1 << 22
# Donors are sought in a random sample of at most this many rows, to bound the work.
_DONOR_POOL = _CHUNK // 1024


@dataclass(frozen=True, eq=False)
class Part:
    """The `worlds` that share a fit, with a draw of its `coefficients` for each."""

    fit: AdjustedFit
    worlds: torch.Tensor
    coefficients: torch.Tensor


class Adjustment(Estimator):
    """The estimator that averages a regression's predictions under each arm (g-computation).

    Each world has one of the graphs behind the `sets`, and one draw of the coefficients of the
    regression under that graph's adjustment set.

    It may spend this `share` of the question's work. If that is less than the default amount and
    too little for even one fit, the estimate `is_rough`: the adjusted variables enter without a
    search for curves and products, and missing cells stay as the sampler drew them.

    It raises `Unsuited` if the rows cannot support such regressions.
    """

    name = "adjustment"

    def __init__(
        self,
        study: Study,
        contrast: Contrast,
        sets: AdjustmentSets,
        subgroups: Sequence[Subgroup],
        seed: int,
        share: float = 1.0,
    ) -> None:
        self._study, self._contrast, self._sets = study, contrast, sets
        self._seed, self._subgroups = seed, list(subgroups)
        if not sets.ruled_out.all():
            _check_not_nested(study, contrast)
        effort = allowed(share)
        fits = effort * _WORK / self._work_of_a_fit()
        self.is_rough = effort < 1 and fits < 1
        most = min(max(1, int(fits)), math.ceil(effort * _MOST_FITS))
        self._strata = Strata.of(study, contrast, sets, most)
        self.parts = self._fitted_parts()
        if self.is_rough and self.parts:
            approximated("Some adjustments are linear, as no search for further terms was made")
        if self._strata.terms:
            approximated(
                f"The graphs' adjustment sets shared at most {most} flexible "
                f"regression{'s' * (most > 1)}, each with a linear correction"
            )

    def _work_of_a_fit(self) -> float:
        data, regressors = self._study.data, self._sets.regressors
        size = float(regressors.sum(1).double().mean())
        rows = (min(len(data), 2 * ROWS_TO_SEARCH) + _ROWS) * (size + _COLUMNS)
        return work(fitted_rows=rows * (1 if data.complete else _WITH_GAPS))

    def _fitted_parts(self) -> list[Part]:
        """Fit one regression for each stratum, the likeliest first, and draw its coefficients.

        The worlds of a rare set that cannot be fitted join the likeliest set that can.
        """
        sets, stand_ins = self._sets, self._strata.stand_ins
        shares = [(world, own) for world, own in groups(stand_ins) if world >= 0]
        fits, unfitted = [], stand_ins[:0]
        for world, worlds in sorted(shares, key=lambda share: -len(share[1])):
            regressors, after = (
                m[world].nonzero()[:, 0].tolist() for m in (sets.regressors, sets.after)
            )
            arguments = sets.between[world], after, sets.linked, self._subgroups, self.is_rough
            try:
                fits.append(
                    (AdjustedFit.of(self._study, self._contrast, regressors, *arguments), worlds)
                )
            except Unsuited:
                unfitted = torch.cat([unfitted, worlds])
                if len(unfitted) > _MOST_UNFITTED * int((stand_ins >= 0).sum()):
                    raise
        generator, parts = torch_generator(self._seed), []
        for place, (fit, worlds) in enumerate(fits):
            worlds = worlds if place else torch.cat([worlds, unfitted])
            noise = normal(generator, len(worlds), len(fit.ridge.coefficients))
            parts.append(Part(fit, worlds, fit.ridge.draw(noise)))
        return parts

    def by_world(self, arms: Sequence[Codes], subgroup: Subgroup) -> tuple[torch.Tensor, ...]:
        """Give each world's posterior mean of the first arm minus the second, and a draw of it."""
        means, draws = torch.zeros(2, len(self._sets.ruled_out), dtype=torch.float64)
        stream = child_seed(self._seed, 1 + self._subgroups.index(subgroup))
        sampling = normal(torch_generator(stream), len(means))
        for part in self.parts:
            fit, worlds = part.fit, part.worlds
            values, weights = fit.units(subgroup)
            direction, error = fit.direction(arms, values, weights)
            moves = self._straight_moves(fit, arms, values).T @ weights / weights.sum()
            offsets = self._strata.offsets[worlds] @ moves
            means[worlds] = fit.ridge.coefficients @ direction + offsets
            draws[worlds] = part.coefficients @ direction + offsets + error * sampling[worlds]
        return self._contrast.possible(means), self._contrast.possible(draws)

    def _straight_moves(
        self, fit: AdjustedFit, arms: Sequence[Codes], values: torch.Tensor
    ) -> torch.Tensor:
        """Compute how the arms differ in the treatments' linear terms, as [rows, columns].

        The strata's offsets are coefficients of these columns.
        """
        moves = values.new_zeros(len(values), self._strata.offsets.shape[1])
        for sign, arm in zip((1, -1), arms if self._strata.terms else (), strict=False):
            for chance, acted in fit.model.under(arm, values):
                codes = dict(enumerate(acted.T))
                moves += (
                    sign * chance * torch.cat([t.columns(codes) for t in self._strata.terms], 1)
                )
        return moves

    def change(self, subgroup: Subgroup) -> Change:
        means, draws = self.by_world(self._contrast.arms, subgroup)
        has_path = self._sets.has_path
        if_path = None
        if has_path.any():
            if_path = Draws.equal(float(means[has_path].mean()), draws[has_path])
        shares = (float(marks.double().mean()) for marks in (~has_path, self._sets.ruled_out))
        return Change(Draws.equal(float(means.mean()), draws), if_path, *shares)

    def natural_mean(self) -> Draws:
        """Estimate the outcome's mean without intervention, by the likeliest set's regression."""
        fit, count = self.parts[0].fit, len(self._sets.ruled_out)
        direction, error = fit.direction([{}], *fit.units(Subgroup()))
        mean = fit.model.center + float(fit.ridge.coefficients @ direction)
        deviation = math.sqrt(float(direction @ fit.ridge.covariance @ direction) + error**2)
        noise = normal(torch_generator(child_seed(self._seed, 0)), count)
        return Draws.equal(mean, (mean + deviation * noise).clamp(*self._contrast.bounds))

    def variances(self, new_rows: Sequence[tuple[int | None, Codes, torch.Tensor]]) -> torch.Tensor:
        """Predict each world's variance of the effect, given its set, after some more experiments.

        Each entry of `new_rows` holds an experiment's condition, its actions, and the [variables,
        copies, rows] codes of a few simulations of it. An experiment counts only if it leaves alone
        the mechanisms that the effect passes through.
        """
        study, found = self._study, torch.zeros(len(self._sets.ruled_out), dtype=torch.float64)
        for part in self.parts:
            fit, ridge = part.fit, part.fit.ridge
            values, weights = fit.units(Subgroup())
            direction, error = fit.direction(self._contrast.arms, values, weights)
            gram, units = torch.zeros_like(ridge.inverse), float(weights.sum())
            for condition, codes, new in new_rows:
                if study.is_alike(condition, fit.between) and not fit.between[list(codes)].any():
                    rows = fit.model.with_scores(new.flatten(1).T)
                    shares = torch.full_like(rows[:, 0], 1 / new.shape[1])
                    gram += Design(fit.model.terms, rows).gram(shares)
                    units += new.shape[2] * (not set(codes) & set(fit.model.adjusted))
            before = ridge.inverse @ direction
            after = torch.linalg.solve(torch.eye(len(gram)).to(gram) + ridge.inverse @ gram, before)
            shrinkage = float(direction @ after) / (float(direction @ before) + 1e-300)
            of_fit = float(direction @ ridge.covariance @ direction)
            found[part.worlds] = shrinkage * of_fit + error**2 * float(weights.sum()) / units
        return found

    def support(self, subgroup: Subgroup) -> Support:
        sets, contrast = self._sets, self._contrast
        open_ = sets.regressors[~sets.ruled_out].double()
        chances = (open_.sum(0) / max(1, len(open_))).tolist()
        left_out = (contrast.outcome, *contrast.treatments)
        adjusted = {
            v.name: chances[i] for i, v in enumerate(contrast.variables) if i not in left_out
        }
        if not self.parts:
            return Support(adjusted)
        overlap = robustness = 0.0
        for part in reversed(self.parts):
            fit, share = part.fit, len(part.worlds) / len(open_)
            values, weights = fit.units(subgroup)
            comparable = comparable_shares(fit.model, contrast.arms, values)
            comparable *= shows_every_arm(fit.rows, subgroup, contrast)
            overlap += share * float(comparable @ weights / weights.sum())
            (direction, _), ridge = fit.direction(contrast.arms, values, weights), fit.ridge
            noise = ridge.variance * ridge.free * float(direction @ ridge.inverse @ direction)
            strength = abs(float(ridge.coefficients @ direction)) / math.sqrt(noise + 1e-300)
            robustness += share * robustness_value(strength)
        # The loop ends at the likeliest set, which gives the descriptions.
        who = described(fit.model, values, weights, 1 - comparable)
        strongest = strongest_observed(fit.model, fit.rows, self._compared(fit, values))
        return Support(adjusted, min(1.0, overlap), who, robustness, strongest)

    def _compared(self, fit: AdjustedFit, values: torch.Tensor) -> torch.Tensor:
        """Project each fitted row's treatment columns onto the difference between the arms."""
        terms = [straight_term(fit.rows, own.node) for own in fit.model.treatments]
        ones = torch.ones_like(values[:, 0])
        axis = sum(
            sign * chance * Design(terms, acted).sums(ones / len(ones))
            for sign, arm in zip((1, -1), self._contrast.arms, strict=True)
            for chance, acted in fit.model.under(arm, values)
        )
        return Design(terms, fit.rows.values[fit.rows.kept]).times(torch.as_tensor(axis))

    def by_row(self, rows: torch.Tensor, level: float) -> torch.Tensor:
        count, arms = len(self._sets.ruled_out), self._contrast.arms
        tails, found = rows.new_tensor([(1 - level) / 2, (1 + level) / 2]), []
        units = [part.fit.units(self._subgroups[0]) for part in self.parts]
        for chunk in rows.split(max(1, _CHUNK // count)):
            means, draws = chunk.new_zeros(len(chunk)), chunk.new_zeros(len(chunk), count)
            for part, (known, weights) in zip(self.parts, units, strict=True):
                fit, offsets = part.fit, self._strata.offsets[part.worlds]
                values, shares = _completed(fit, chunk, known, weights)
                directions = shares @ fit.directions(arms, values)
                moves = shares @ self._straight_moves(fit, arms, values)
                mean = directions @ fit.ridge.coefficients + moves @ offsets.mean(0)
                means += len(part.worlds) / count * mean
                draws[:, part.worlds] = directions @ part.coefficients.T + moves @ offsets.T
            places = (tails * count).long().clamp(max=count - 1) + 1
            ends = [draws.kthvalue(place, 1).values for place in places.tolist()]
            found.append(torch.stack([means, *ends], 1))
        return self._contrast.possible(torch.cat(found))


def _completed(
    fit: AdjustedFit, rows: torch.Tensor, known: torch.Tensor, weights: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Fill the rows' missing regressors from the nearest `known` rows (hot-deck imputation).

    A row that shows none of the regressors is equally near to all, and takes a random sample.

    Returns:
        Complete [copies, variables] codes, and the sparse [rows, copies] weights that average each
        row's copies.
    """
    nodes = [*fit.model.adjusted, *fit.contrast.natural]
    lacks = rows[:, nodes].isnan().any(1)
    whole, gappy = (~lacks).nonzero()[:, 0], lacks.nonzero()[:, 0]
    values, owners, shares = [rows[whole].nan_to_num(0)], [whole], [rows.new_ones(len(whole))]
    order = torch.randperm(len(known), generator=torch_generator(0))[:_DONOR_POOL]
    known, weights = known[order], weights[order]
    for row in gappy.tolist():
        asked = {v: rows[row, v, None] for v in nodes if not rows[row, v].isnan()}
        far = distances(fit.rows, asked, dict(enumerate(known.T)))[0].expand(len(known))
        near = (far <= far.kthvalue(min(_DONORS, len(known))).values).nonzero()[: _DONORS**2, 0]
        values.append(known[near].where(rows[row].isnan(), rows[row]))
        owners.append(torch.full_like(near, row))
        shares.append(weights[near] / weights[near].sum())
    places = torch.stack([owner := torch.cat(owners), torch.arange(len(owner))])
    size = len(rows), len(owner)
    averaging = torch.sparse_coo_tensor(places, torch.cat(shares), size, check_invariants=False)
    return torch.cat(values), averaging


def _check_not_nested(study: Study, contrast: Contrast) -> None:
    """Refuse a treatment that is constant within each level of a covariate, such as a plate.

    Its effect cannot be told from the differences between the levels.
    """
    data = study.data
    for covariate in data.covariates:
        for node in contrast.changed if data.variables[covariate].labelled else ():
            pairs = data.values[~data.missing[:, node]][:, [covariate, node]].unique(dim=0)
            if len(pairs[:, 0].unique()) == len(pairs) and len(pairs[:, 1].unique()) > 1:
                group, name = (listing([data.variables[v].name]) for v in (covariate, node))
                raise ValueError(
                    f"{group} is nested in {name}: each of its levels has one value of {name} "
                    f"only, so adjusting for it leaves nothing to compare. Average the rows of "
                    f"each level, and learn from those without {group} in `adjust`."
                )
