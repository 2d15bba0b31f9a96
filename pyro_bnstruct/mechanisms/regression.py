"""Mechanisms in which the parents act through a linear predictor."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import pandas as pd
import torch

from ..variables.codes import as_numbers
from .base import Mechanism
from .calibration import MeanEquations
from .cpd import CPD, Bounds, Parents, SampleSite
from .group_means import group_mean_offers
from .interactions import product_offers
from .offers import Offer, offer
from .parameters import ParameterLaw
from .rows import Marginal, Rows
from .selection import Predictor, narrowed, widest
from .terms import Columns, Term, design_matrix

# A larger model is refused, because the work of a fit grows with the cube of its coefficients.
MAX_COEFFICIENTS = 4000
# Splines and interactions are offered only up to this many coefficients. Choosing among more is
# slow, and the rows seldom support so many. The levels of a label that are shrunk together make a
# single choice, so each counts for only this share of a coefficient.
_MOST_WITH_SPLINES, _SHRUNK_LEVEL = 400, 0.3
# A fit ends when a step would gain fewer nats than these: the first while it only chooses terms,
# and the second in the final fit.
_ROUGH, _FINE = 1.0, 0.01
# Calibrating a fit takes as much work as this many plain regressions.
_CALIBRATING = 3.0


class Regression(Mechanism):
    """A mechanism whose outcome depends on the parents through linear predictors.

    A subclass defines the outcome's distribution from the predictors `linear`, [..., outputs], and
    from its other parameters `shape`, [..., shapes], such as a noise scale. Both broadcast with the
    node's values `y`.
    """

    effect_scale: ClassVar[float] = 1.0
    """A large effect of a standardised parent on the predictor. It scales the priors."""
    multiplies: ClassVar[bool] = False
    """Whether the predictor is on the log scale, so that the parents' effects multiply."""
    refit_factor: ClassVar[float] = 1.0
    """The work of a refit, as a multiple of a plain regression's."""
    tolerated_miss: ClassVar[float] = 2.0
    """The number of standard errors by which a fit may miss the data's means uncalibrated.

    While chance can explain the miss, the likelihood gives the better estimate.
    """

    @cached_property
    def marginal(self) -> Marginal:
        return self.rows.marginal(self.node)

    @property
    def outputs(self) -> int:
        """The number of linear predictors."""
        return 1

    @property
    def has_closed_form(self) -> bool:
        """Whether the evidence of new values is exact, and needs no rounding or clipping."""
        return False

    @abstractmethod
    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        """Compute the log-likelihood of each value, as the fit uses it."""

    @abstractmethod
    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        """Build the outcome's Pyro distribution."""

    @abstractmethod
    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        """Map uniform `noise` to the node's values, by the inverse CDF."""

    @abstractmethod
    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        """Find the lowest and the highest noise at which `quantile` gives `y`."""

    @abstractmethod
    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        """Put the coefficients in the node's units, name their columns, and append the shape."""

    def log_prob(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Compute the log probability of values as recorded, after any rounding and clipping."""
        return self.log_density(linear, shape, y)

    def mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        """Compute the expected value. Ordered states count as their numbers."""
        site = self.distribution(linear, shape)
        if not self.variable.labelled:
            return site.mean
        states = torch.arange(len(self.variable.states)).to(linear)
        return site.probs @ as_numbers(self.variable, states)

    def log_widths(self, y: torch.Tensor) -> torch.Tensor:
        """Return the log width of the bin around `y` whose mass `log_density` gives, or else 0."""
        return torch.zeros_like(y)

    def for_parents(self, parents: tuple[int, ...]) -> Regression:
        members = (*parents, self.node)
        rows = self.rows.once(("merged", members), partial(self.rows.merged, members))
        return type(self)(rows, self.node, self.table_prior)

    def fit(self, parents: tuple[int, ...]) -> RegressionCPD:
        predictor, start = self.choose_terms(parents)
        return self.fit_predictor(parents, predictor, self.prior(predictor), start)

    def refit(self, cpd: RegressionCPD, rows: Rows) -> ParameterLaw:
        """Fit the posterior of one of this mechanism's CPDs to other rows, on the same scales."""
        other = copy.copy(self)
        other.rows, other.marginal = rows, self.marginal
        predictor, prior = Predictor(cpd.terms, torch.empty(0)), cpd.prior().posterior
        fitted, _ = other.posterior(predictor, prior, cpd.posterior.center, _FINE)
        if cpd.is_calibrated and rows.total:
            return other.mean_equations(cpd.terms, prior, fitted).solved()
        return fitted

    def mean_equations(
        self, terms: list[Term], prior: ParameterLaw, fitted: ParameterLaw
    ) -> MeanEquations:
        """Set up the equations that match a fit's means to those of the standardised data."""
        data, y = self.marginal, as_numbers(self.variable, self.rows.column(self.node))

        def mean(linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
            return data.standardised(self.mean(linear, shape))

        design, weights = self.design(terms), self.rows.counts
        return MeanEquations(mean, design, data.standardised(y), weights, prior, fitted)

    def choose_terms(self, parents: tuple[int, ...]) -> tuple[Predictor, torch.Tensor | None]:
        """Choose the predictor that the evidence favours, and perhaps a start for its fit."""
        offers = self.offers(parents)
        predictor = widest(offers, self.effect_scale)
        if not any(own.has_choices for own in offers):
            return predictor, None
        rough, _ = self.posterior(predictor, self.prior(predictor), None, _ROUGH)
        return narrowed(offers, self.effect_scale, rough, self.outputs)

    def fit_predictor(
        self,
        parents: tuple[int, ...],
        predictor: Predictor,
        prior: ParameterLaw,
        start: torch.Tensor | None = None,
        tolerance: float = _FINE,
    ) -> RegressionCPD:
        posterior, log_marginal = self.posterior(predictor, prior, start, tolerance)
        widths = self.log_widths(self.rows.column(self.node)) @ self.rows.counts
        log_marginal += predictor.log_prior - float(widths)
        return RegressionCPD(self, parents, predictor.terms, prior, posterior, log_marginal)

    def offers(self, parents: tuple[int, ...]) -> list[Offer]:
        """List the candidate terms. A large model gets one term for each parent, and no choices."""
        rows, multiplies = self.rows, self.multiplies
        offers = [rows.once((p, multiplies), partial(offer, rows, p, multiplies)) for p in parents]
        levels = sum(len(own.trends[0].sizes) for own in offers if len(own.sizes) > 1)
        columns = len(widest(offers, 1).deviations) - (1 - _SHRUNK_LEVEL) * levels
        if self.outputs * columns <= _MOST_WITH_SPLINES:
            arguments = self.node, parents, widest(offers, 1).terms, multiplies
            key = "products", self.node, parents, multiplies
            products = rows.once(key, partial(product_offers, rows, *arguments))
            return offers + products + group_mean_offers(rows, parents)
        offers = [Offer(own.trends[-1:]) for own in offers]
        if (size := self.outputs * len(widest(offers, 1).deviations)) > MAX_COEFFICIENTS:
            raise ValueError(
                f"A model of {self.variable.name!r} has {size:,} coefficients, and the limit is "
                f"{MAX_COEFFICIENTS:,}. Merge states of it or of its parents, or make it a cause "
                "of the others with `tiers`."
            )
        return offers

    def design(self, terms: list[Term]) -> torch.Tensor:
        """Build the [columns, rows] design matrix of the intercept and these terms."""
        codes = {node: self.rows.column(node) for term in terms for node in term.nodes}
        return design_matrix(terms, codes, self.rows.counts)

    @abstractmethod
    def prior(self, predictor: Predictor) -> ParameterLaw:
        """Build a prior that is weakly informative on the standardised scale."""

    @abstractmethod
    def vague_prior(self, columns: int, scale: float) -> ParameterLaw:
        """Build the prior under which every coefficient is Normal(0, scale)."""

    @abstractmethod
    def posterior(
        self,
        predictor: Predictor,
        prior: ParameterLaw,
        start: torch.Tensor | None,
        tolerance: float,
    ) -> tuple[ParameterLaw, float]:
        """Fit the posterior, and return it with the log marginal likelihood.

        An iterative fit stops within about `tolerance` nats of the mode.
        """

    @abstractmethod
    def linear_evidence(
        self, matrix: torch.Tensor, batches: Sequence[torch.Tensor], scale: float
    ) -> Iterator[torch.Tensor]:
        """Compute the log marginal likelihoods of many regressions under `vague_prior`.

        Each batch is a [fits, columns] tensor of indices, which picks each fit's design from the
        rows of `matrix`.
        """

    @abstractmethod
    def linear_work(self) -> float:
        """Count the work of one fit in `linear_evidence` or `linear_maxima`."""

    @abstractmethod
    def linear_maxima(
        self, matrix: torch.Tensor, batches: Sequence[torch.Tensor]
    ) -> Iterator[tuple[torch.Tensor, int]]:
        """Yield each batch's maximised log-likelihoods, and the number of parameters in a fit.

        The batches are as in `linear_evidence`.
        """


class RegressionCPD(CPD):
    """A fitted regression.

    Its parameters are the flattened [outputs, columns] coefficients, followed by the shape
    parameters.
    """

    is_calibrated = False
    """Whether the coefficients solve the quasi-likelihood equations of `calibration`."""

    def __init__(
        self,
        mechanism: Regression,
        parents: tuple[int, ...],
        terms: list[Term],
        prior: ParameterLaw,
        posterior: ParameterLaw,
        log_marginal: float,
    ) -> None:
        variables = mechanism.rows.variables
        super().__init__(mechanism.name, variables, mechanism.node, parents, log_marginal)
        self.mechanism, self.terms, self._prior, self.posterior = mechanism, terms, prior, posterior
        self.has_rows, self.refit_factor = mechanism.rows.total > 0, mechanism.refit_factor
        self._widths = [1, *(len(term.sizes) for term in terms)]

    def prior(self) -> RegressionCPD:
        return RegressionCPD(self.mechanism, self.parents, self.terms, self._prior, self._prior, 0)

    def _with_posterior(self, posterior: ParameterLaw) -> RegressionCPD:
        cpd = RegressionCPD(
            self.mechanism, self.parents, self.terms, self._prior, posterior, self.log_marginal
        )
        cpd.is_calibrated, cpd.refit_factor = self.is_calibrated, self.refit_factor
        return cpd

    def calibrated(self) -> RegressionCPD:
        mechanism = self.mechanism
        if mechanism.tolerated_miss == math.inf or not self.has_rows or mechanism.marginal.constant:
            return self
        equations = mechanism.mean_equations(self.terms, self._prior, self.posterior)
        if equations.largest_miss() < mechanism.tolerated_miss:
            return self
        cpd = self._with_posterior(equations.solved())
        cpd.is_calibrated, cpd.refit_factor = True, self.refit_factor + _CALIBRATING
        return cpd

    def widened(self, level: float, slopes: Mapping[int, float]) -> RegressionCPD:
        places = torch.arange(self.mechanism.outputs * sum(self._widths))
        intercepts, *by_term = places.view(-1, sum(self._widths)).split(self._widths, 1)
        by_parents: dict[tuple[int, ...], list[torch.Tensor]] = {}
        for term, own in zip(self.terms, by_term, strict=True):
            by_parents.setdefault(term.nodes, []).append(own.flatten())
        blocks = [(torch.cat(own), max(slopes[v] for v in key)) for key, own in by_parents.items()]
        return self._with_posterior(
            self.posterior.widened(self._prior, (intercepts[:, 0], level), blocks)
        )

    def refitted(self, rows: Rows) -> RegressionCPD:
        return self._with_posterior(self.mechanism.refit(self, rows))

    def pooled(self, fits: Sequence[Self]) -> RegressionCPD:
        return self._with_posterior(self.posterior.pooled([fit.posterior for fit in fits]))

    def _mean(self) -> torch.Tensor:
        return self.posterior.mean()

    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        return self.posterior.draw(worlds, generator)

    def _sites(self, sample: SampleSite) -> torch.Tensor:
        return self.posterior.sites(sample)

    def _split(self, parameters: torch.Tensor) -> tuple[tuple[torch.Tensor, ...], torch.Tensor]:
        """Split the parameters into each term's [..., outputs, columns] block, and the shape.

        The first block is the intercept's.
        """
        layout = self.mechanism.outputs, sum(self._widths)
        size = layout[0] * layout[1]
        coefficients = parameters[..., :size].unflatten(-1, layout)
        return coefficients.split(self._widths, -1), parameters[..., size:]

    def _codes(self, parents: Parents) -> Columns:
        return dict(zip(self.parents, parents, strict=True))

    def predict(
        self, parameters: torch.Tensor, parents: Parents
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the linear predictors, and return them with the shape parameters."""
        (intercept, *by_term), shape = self._split(parameters)
        linear, codes = intercept[..., 0], self._codes(parents)
        for term, own in zip(self.terms, by_term, strict=True):
            linear = linear + term.effect(own, codes)
        return linear, shape

    def distribution(self, parameters: torch.Tensor, parents: Parents) -> Any:
        return self.mechanism.distribution(*self.predict(parameters, parents))

    def log_prob(
        self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor
    ) -> torch.Tensor:
        y = self.own_states(values).double()
        return self.mechanism.log_prob(*self.predict(parameters[:, None], parents), y)

    def quantile(
        self, parameters: torch.Tensor, parents: Parents, noise: torch.Tensor
    ) -> torch.Tensor:
        return self.mechanism.quantile(*self.predict(parameters[:, None], parents), noise.double())

    def noise(self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor) -> Bounds:
        y = self.own_states(values).double()
        return self.mechanism.noise(*self.predict(parameters[:, None], parents), y)

    def log_evidence(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        design = design_matrix(self.terms, self._codes(parents), values)
        widths = self.mechanism.log_widths(values.double()).sum(1)
        return self.posterior.log_evidence(design, values) - widths

    def log_predictive(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        exact = self.mechanism.has_closed_form and not self.is_fixed
        return (self.log_evidence if exact else super().log_predictive)(parents, values)

    def evidence_work(self, rows: int) -> float:
        return self.posterior.evidence_work(rows)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the coefficients per unit of each parent, or against a label's first state."""
        (intercept, *by_term), shape = self._split(self.mean())
        names, parts = ["(intercept)"], [intercept.clone()]
        for term, own in zip(self.terms, by_term, strict=True):
            labels, values, shift = term.labelled(own)
            names, parts = [*names, *labels], [*parts, values]
            parts[0] += shift[:, None]
        frame = pd.DataFrame(torch.cat(parts, 1).T.cpu().numpy(), names)
        return self.mechanism.in_units(frame, shape.cpu())


def with_shape(coefficients: pd.DataFrame, predictor: str, shape: dict[str, Any]) -> pd.DataFrame:
    """Name the single column of coefficients, and add a row for each shape parameter."""
    rows = {f"({name})": float(value) for name, value in shape.items()}
    column = pd.Series([*coefficients[0], *rows.values()], [*coefficients.index, *rows])
    return column.to_frame(predictor)
