"""Scores of additive models, in which each node is a generalised linear model of its parents."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

import torch

from .. import progress
from ..data.dataset import Dataset
from ..tensors import groups
from .base import Score
from .glm import Likelihood, Mode, find_modes, likelihood_of
from .linear import linear_posterior, residual_squares
from .predictors import COEFFICIENT_VARIANCE, Predictors
from .tables import Penalty

_CHUNK = 1 << 20
MAX_COEFFICIENTS, MAX_MULTINOMIAL_STATES = 1000, 100
# Under separation the likelihood has no maximum. This ridge stops within 1e-4 of its supremum.
_RIDGE = 1e-9


class AdditiveScore(Score):
    """Fits each family on the distinct rows in which its child was not set."""

    def cost(self, data: Dataset) -> float:
        iterative = sum(v.family != "gaussian" for v in data.variables) / len(data.nodes)
        return 5e-6 + iterative * (2e-5 + 3e-7 * len(data.distinct_rows[0]))

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        predictors, (rows, weights) = Predictors(data), data.distinct_rows
        matrix = self._prepared(predictors.matrix(rows.values))
        scores = data.values.new_zeros(len(children))
        for child, positions in groups(children):
            variable, observed = data.variables[child], ~rows.intervened[:, child]
            certain = predictors.widths[child] == 0 or (
                variable.family == "gaussian" and child in data.constant
            )
            if certain or not observed.any():
                continue
            x, y, w = matrix[:, observed], rows.values[observed, child], weights[observed].double()
            if variable.family == "gaussian":
                both = torch.cat([x, predictors.standardised(child, y)[None]])
                fit = partial(self._gaussian_batch, data, child, (both * w) @ both.T)
            else:
                fit = partial(self._glm_batch, variable.name, likelihood_of(variable), x, y, w)
            for places, columns in predictors.by_width(parents[positions]):
                scores[positions[places]] = fit(columns)
        return scores

    def _gaussian_batch(
        self, data: Dataset, child: int, gram: torch.Tensor, columns: torch.Tensor
    ) -> torch.Tensor:
        columns = torch.nn.functional.pad(columns, (0, 1), value=len(gram) - 1)
        scores = [
            self._gaussian(data, child, gram[part[:, :, None], part[:, None]])
            for part in columns.split(max(1, _CHUNK // columns.shape[1] ** 2))
        ]
        progress.advance(len(columns))
        return torch.cat(scores)

    def _glm_batch(
        self,
        name: str,
        likelihood: Likelihood,
        x: torch.Tensor,
        y: torch.Tensor,
        weights: torch.Tensor,
        columns: torch.Tensor,
    ) -> torch.Tensor:
        size = likelihood.outputs * columns.shape[1]
        crowded = size > MAX_COEFFICIENTS or likelihood.outputs >= MAX_MULTINOMIAL_STATES
        if crowded or size * likelihood.outputs * len(y) > 1 << 28:
            raise ValueError(
                f"A model of {name!r} has {size:,} coefficients, too many to fit on these rows. "
                "Check `families`, merge states of it or of its parents, or lower max_parents."
            )
        prior = torch.eye(size).to(x) * self._prior_precision
        scores = []
        for part in columns.split(max(1, _CHUNK // (size * likelihood.outputs * len(y)))):
            mode = find_modes(likelihood, x[part], y[None], weights, prior)
            scores.append(self._glm(mode, int(weights.sum())))
            progress.advance(len(part))
        return torch.cat(scores)

    _prior_precision = 1 / COEFFICIENT_VARIANCE

    def _prepared(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix

    @abstractmethod
    def _gaussian(self, data: Dataset, child: int, gram: torch.Tensor) -> torch.Tensor:
        """Score Gram matrices of (intercept, parents' columns, standardised child)."""

    @abstractmethod
    def _glm(self, mode: Mode, rows: int) -> torch.Tensor:
        """Score fitted regressions."""


@dataclass(frozen=True)
class MLik(AdditiveScore):
    """The Laplace approximation of the marginal likelihood under abn's priors.

    Coefficients are Normal(0, variance 1000), a Gaussian precision is Gamma(1, rate 5e-5), and
    Gaussian columns are standardised.
    """

    def _gaussian(self, data: Dataset, child: int, gram: torch.Tensor) -> torch.Tensor:
        return linear_posterior(gram, float(gram[0, 0, 0])).log_marginal

    def _glm(self, mode: Mode, rows: int) -> torch.Tensor:
        return mode.log_marginal


class AdditiveFit(AdditiveScore):
    """The maximised log-likelihood in the data's units, for the penalised scores."""

    _prior_precision = _RIDGE

    def __init__(self, penalty: Penalty) -> None:
        self._penalty = penalty

    def _prepared(self, matrix: torch.Tensor) -> torch.Tensor:
        # The maximum ignores shifts and scales of the columns, and the arithmetic gains by them.
        centred = matrix[1:] - matrix[1:].mean(1, keepdim=True)
        return torch.cat([matrix[:1], centred / centred.abs().amax(1, keepdim=True).clamp(min=1)])

    def _gaussian(self, data: Dataset, child: int, gram: torch.Tensor) -> torch.Tensor:
        rows = round(float(gram[0, 0, 0]))
        variance = residual_squares(gram) / rows
        if not (variance > 1e-10).all():
            raise ValueError(
                f"{data.nodes[child]!r} is an exact linear function of other columns in its {rows} "
                "rows, so its likelihood has no maximum. Drop a collinear column, lower "
                "max_parents, or use score='mlik'."
            )
        log_scale = data.center_and_scale[1][child].log()
        fit = -rows * (((2 * math.pi * variance).log() + 1) / 2 + log_scale)
        return fit - gram.shape[1] * self._penalty(rows)

    def _glm(self, mode: Mode, rows: int) -> torch.Tensor:
        return mode.log_likelihood - mode.coefficients.shape[1] * self._penalty(rows)
