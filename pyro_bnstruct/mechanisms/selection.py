"""Each parent's trend and amount of bending, chosen by the evidence."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from ..tensors import cholesky, half_logdet
from .beliefs import Belief
from .terms import Offer, Term

# Prior deviations, in units of a mechanism's `effect_scale`.
_INTERCEPT, _TREND = 3.0, 1.5
_BENDS = (0.03, 0.15, 0.6, 2.5)
_WIDEST_BENDS = 1.0
# The prior odds against a log scale, and against bending at all.
_ODDS = math.exp(-2)
# A deviation so small that its column plays no part.
_OFF = 1e-7


@dataclass(frozen=True)
class Predictor:
    """The terms of an additive predictor, the prior deviations of the intercept and their columns,
    and the log prior probability of this choice.
    """

    terms: list[Term]
    deviations: torch.Tensor
    log_prior: float = 0.0


def widest(offers: list[Offer], scale: float) -> Predictor:
    """All that the parents offer, at once."""
    terms: list[Term] = []
    deviations = [torch.tensor([_INTERCEPT], dtype=torch.float64)]
    for offer in offers:
        terms += offer.trends
        deviations += [_TREND * trend.sizes for trend in offer.trends]
        if offer.bends is not None:
            terms.append(offer.bends)
            deviations.append(_WIDEST_BENDS * offer.bends.sizes)
    return Predictor(terms, scale * torch.cat(deviations))


def narrowed(
    offers: list[Offer], scale: float, posterior: Belief, outputs: int
) -> tuple[Predictor, torch.Tensor]:
    """The best choice, and a start for its fit, from the `posterior` of the widest predictor.

    Taken as normal, that gives the evidence under any other prior without a further fit. The
    parents choose in turn, twice over.
    """
    wide = widest(offers, scale)
    deviations, size = wide.deviations.to(posterior.center), outputs * len(wide.deviations)
    pull = posterior.precision @ posterior.center
    shapes = len(pull) - size

    def prior(deviations: torch.Tensor) -> torch.Tensor:
        precisions = torch.nn.functional.pad(deviations.tile(outputs) ** -2, (0, shapes))
        return torch.diag_embed(precisions)

    information = posterior.precision - prior(deviations)
    options = [tuple(part.to(pull) for part in _options(offer)) for offer in offers]
    log_priors, mode = [0.0] * len(offers), posterior.center
    for _ in range(1 + (len(offers) > 1)):
        first = 1
        for place, (choices, log_odds) in enumerate(options):
            own, first = slice(first, first + choices.shape[1]), first + choices.shape[1]
            if len(choices) > 1:
                trials = deviations.repeat(len(choices), 1)
                trials[:, own] = scale * choices
                factors = cholesky(information + prior(trials))
                modes = torch.cholesky_solve(pull[None, :, None], factors)[..., 0]
                evidence = modes @ pull / 2 - half_logdet(factors) - outputs * trials.log().sum(1)
                best = int((evidence + log_odds).nan_to_num(-math.inf).argmax())
                deviations, mode, log_priors[place] = (
                    trials[best],
                    modes[best],
                    float(log_odds[best]),
                )

    used = deviations > 10 * scale * _OFF
    by_term = used[1:].split([len(term.sizes) for term in wide.terms])
    terms = [term for term, own in zip(wide.terms, by_term, strict=True) if own.all()]
    start = mode[torch.nn.functional.pad(used.tile(outputs), (0, shapes), value=True)]
    return Predictor(terms, deviations[used], sum(log_priors)), start


def _options(offer: Offer) -> tuple[torch.Tensor, torch.Tensor]:
    """The deviations of a parent's columns, [options, columns], and each option's log prior."""
    amounts = {_OFF: 1.0} | (
        {} if offer.bends is None else dict.fromkeys(_BENDS, _ODDS / len(_BENDS))
    )
    rows, odds = [], []
    for place, chosen in enumerate(offer.trends):
        trends = [trend.sizes * (_TREND if trend is chosen else _OFF) for trend in offer.trends]
        for amount, weight in amounts.items():
            bends = [] if offer.bends is None else [amount * offer.bends.sizes]
            rows.append(torch.cat([*trends, *bends]))
            odds.append(weight * _ODDS**place)
    return torch.stack(rows), torch.tensor(
        [math.log(o / sum(odds)) for o in odds], dtype=torch.float64
    )
