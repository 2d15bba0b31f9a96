"""The choice of each parent's trend and of the size of its spline, by the evidence."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import torch

from ..tensors import cholesky, half_logdet
from .offers import Offer
from .parameters import ParameterLaw
from .terms import Spline, Term

# These weakly informative prior standard deviations are in units of a mechanism's `effect_scale`.
_INTERCEPT, _TREND = 3.0, 1.5
# The evidence picks a spline's prior deviation from these, which run from a slight curve to one
# larger than a trend.
_SPLINE_SIZES = (0.03, 0.15, 0.6, 2.5)
# A spline has this prior deviation in the first fit, from which all choices are judged.
_WIDEST_SPLINE = 1.0
# These are the prior odds of a log scale against a linear one, and of a spline against none. The
# plainer choice stands unless the other gains two nats.
_ODDS = math.exp(-2)
# A prior deviation this small switches its column off.
_OFF = 1e-7

Options = tuple[torch.Tensor, torch.Tensor]
"""The prior deviations of some columns, [options, columns], and each option's log prior."""


@dataclass(frozen=True)
class Predictor:
    """The terms of a linear predictor, with their prior.

    `deviations` holds the prior standard deviations of the intercept and of the terms' columns.
    `log_prior` is the log prior probability of this choice of terms.
    """

    terms: list[Term]
    deviations: torch.Tensor
    log_prior: float = 0.0


def widest(offers: list[Offer], scale: float) -> Predictor:
    """Build the predictor that has every term on offer."""
    terms: list[Term] = []
    deviations = [torch.tensor([_INTERCEPT], dtype=torch.float64)]
    for offer in offers:
        terms += offer.trends
        deviations += [_TREND * trend.sizes for trend in offer.trends]
        if offer.spline is not None:
            terms.append(offer.spline)
            deviations.append(_WIDEST_SPLINE * offer.spline.sizes)
    return Predictor(terms, scale * torch.cat(deviations))


def narrowed(
    offers: list[Offer], scale: float, posterior: ParameterLaw, outputs: int
) -> tuple[Predictor, torch.Tensor]:
    """Choose the terms with the best evidence, and a start for their fit.

    `posterior` is that of the widest predictor. Taken as normal, it gives the evidence under any
    other prior without a further fit.
    """
    wide, pull = widest(offers, scale), posterior.precision @ posterior.center
    deviations = wide.deviations.to(pull)
    information = posterior.precision - _precision(deviations, outputs, len(pull))
    options = [(scale * choices, log_odds) for choices, log_odds in map(_options, offers)]
    deviations, mode, log_prior = best_deviations(
        information, pull, deviations, 1, options, outputs
    )
    used = deviations > 10 * scale * _OFF
    by_term = used[1:].split([len(term.sizes) for term in wide.terms])
    terms = [term for term, own in zip(wide.terms, by_term, strict=True) if own.all()]
    shapes = len(pull) - outputs * len(used)
    start = mode[torch.nn.functional.pad(used.tile(outputs), (0, shapes), value=True)]
    return Predictor(terms, deviations[used], log_prior), start


def best_deviations(
    information: torch.Tensor,
    pull: torch.Tensor,
    deviations: torch.Tensor,
    first: int,
    options: Sequence[Options],
    outputs: int,
) -> tuple[torch.Tensor, torch.Tensor, float]:
    """Choose the prior deviations that maximise the evidence under a normal likelihood.

    The likelihood has this `information` matrix, and the gradient `pull` at 0. From the column
    `first` on, consecutive groups of columns each take one of their `options`. The search is
    coordinate ascent from these `deviations`, with two passes if there are several groups.

    The result is the deviations, the posterior mode under them, and the log prior of the choice.
    """
    log_priors, mode = [0.0] * len(options), torch.zeros_like(pull)
    for _ in range(1 + (len(options) > 1)):
        end = first
        for place, (choices, log_odds) in enumerate(options):
            own = slice(end, end := end + choices.shape[1])
            if len(choices) > 1:
                trials = deviations.repeat(len(choices), 1)
                trials[:, own] = choices.to(pull)
                factors = cholesky(information + _precision(trials, outputs, len(pull)))
                modes = torch.cholesky_solve(pull[None, :, None], factors)[..., 0]
                evidence = modes @ pull / 2 - half_logdet(factors) - outputs * trials.log().sum(1)
                best = int((evidence + log_odds.to(pull)).nan_to_num(-math.inf).argmax())
                deviations, mode = trials[best], modes[best]
                log_priors[place] = float(log_odds[best])
    return deviations, mode, sum(log_priors)


def _precision(deviations: torch.Tensor, outputs: int, size: int) -> torch.Tensor:
    """Build the coefficients' prior precision matrix, with 0 for any parameters after them."""
    precisions = deviations.tile(outputs) ** -2
    return torch.diag_embed(torch.nn.functional.pad(precisions, (0, size - precisions.shape[-1])))


def spline_options(spline: Spline) -> Options:
    """List a spline's options: to be left out, or to have one of several prior sizes."""
    amounts, odds = torch.tensor(
        [[_OFF, *_SPLINE_SIZES], [1, *[_ODDS / len(_SPLINE_SIZES)] * len(_SPLINE_SIZES)]],
        dtype=torch.float64,
    )
    return amounts.outer(spline.sizes), (odds / odds.sum()).log()


def _options(offer: Offer) -> Options:
    """List each of an offer's trends at each of its sizes, with each option of its spline."""
    rows, odds = [], []
    for (place, chosen), size in product(enumerate(offer.trends), offer.sizes):
        sizes = (_TREND * size if trend is chosen else _OFF for trend in offer.trends)
        rows.append(torch.cat([t.sizes * own for t, own in zip(offer.trends, sizes, strict=True)]))
        odds.append(_ODDS**place)
    choices = torch.stack(rows).clamp(min=_OFF)
    log_odds = (choices.new_tensor(odds) / sum(odds)).log()
    if offer.spline is None:
        return choices, log_odds
    curves, curve_odds = spline_options(offer.spline)
    both = [choices.repeat_interleave(len(curves), 0), curves.repeat(len(choices), 1)]
    return torch.cat(both, 1), (log_odds[:, None] + curve_odds).flatten()
