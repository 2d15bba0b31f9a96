"""Figures that summarise a node's held-out rows, and sentences that say what is wrong.

A misfit is named only if it is both statistically significant and large enough to matter.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

import torch

from ...mechanisms.cpd import OWN
from ...mechanisms.registry import FAMILIES
from ...variables.base import Variable
from .dependence import Dependence, Predictors
from .held_out import HeldOut, normal_scores

# Coverage is that of central predictive intervals with this probability.
LEVEL = 0.9
# A correct model fails one test with this probability. It is small because each variable meets up
# to eight tests. `_SURE` is the two-sided critical value.
_CHANCE = 0.001
_SURE = NormalDist().inv_cdf(1 - _CHANCE / 2)
# A misfit matters only beyond these sizes. In order, they are the loss in nats per row, the error
# in coverage, the ratio of standard deviations, the skewness, the Kolmogorov-Smirnov distance, and
# the error in the share of zeros.
_LOSS, _COVERAGE, _SPREAD, _SKEW, _GAP, _ZEROS = 0.02, 0.04, 1.15, 0.5, 0.06, 0.03
# A dependence matters only if it explains more than this share of the variance of the residuals, or
# of the squared normal scores.
_MEAN_SHARE, _SPREAD_SHARE = 0.01, 0.02
# The sample skewness is taken to have this variance, over the number of rows. Normal scores would
# give 6, so the test is conservative.
_SKEW_VARIANCE = 8


class Findings:
    """The verdict on one node: the `figures` for the table, and its `problem` in words.

    `own` holds the node's held-out predictions, and `alone` those of the same rows without parents.
    """

    def __init__(
        self, own: HeldOut, alone: HeldOut, predictors: Predictors, generator: torch.Generator
    ) -> None:
        self._own, self._variables, self._rows = own, own.cpd.variables, len(own.table)
        self._variable: Variable = own.cpd.variables[own.cpd.node]
        self._gains = (own.log_probs - alone.log_probs).nan_to_num(0, 0, 0)
        self._ranks = own.ranks(generator)
        self._scores = normal_scores(self._ranks)
        self._mean = predictors.strongest(own.residuals, own.variances, products=True)
        squares = self._scores.square()
        # The square of a standard normal score has a variance of 2.
        self._spread = predictors.strongest(squares, torch.full_like(squares, 2), products=False)
        self.figures = {"gain": float(self._gains.mean()), "dependence": self._mean.share}
        if self._variable.ordered:
            covered = (self._ranks - 0.5).abs() < LEVEL / 2
            self.figures["coverage"] = float(covered.double().mean())
            self.figures["spread"] = float(self._scores.square().mean().sqrt())
        if not self._variable.labelled:
            self.figures["zeros"] = float((own.values == 0).double().mean())
            self.figures["zeros_expected"] = float((own.simulated == 0).double().mean())

    @property
    def problem(self) -> str:
        """The sentences that say what is wrong and what to try, or "" if nothing is."""
        sentences = list(self._of_causes())
        if self._variable.ordered and (shapes := list(self._of_shape())):
            sentences += [f"{' and '.join(shapes[:2]).capitalize()}.", self._other_shape()]
        return " ".join(sentences)

    def _of_shape(self) -> Iterator[str]:
        """Yield a clause for each way in which the values depart from the predicted shape."""
        rows, figures, scores = self._rows, self.figures, self._scores
        seen, expected = figures.get("zeros", 0), figures.get("zeros_expected", 0)
        middle = (seen + expected) / 2
        if abs(seen - expected) > max(_ZEROS, _SURE * math.sqrt(middle * (1 - middle) / rows)):
            yield f"{seen:.0%} of its values are 0, where the model expects {expected:.0%}"
        spread = figures["spread"]
        if not 1 / _SPREAD < spread < _SPREAD and abs(math.log(spread)) > _SURE / math.sqrt(rows):
            yield f"its values scatter {'more' if spread > 1 else 'less'} than the model allows"
        skew = float(((scores - scores.mean()) / scores.std()).pow(3).mean())
        if abs(skew) > max(_SKEW, _SURE * math.sqrt(_SKEW_VARIANCE / rows)):
            yield (
                f"its values are more skewed to the {'right' if skew > 0 else 'left'} than the "
                "model"
            )
        coverage = figures["coverage"]
        if abs(coverage - LEVEL) > max(_COVERAGE, _SURE * math.sqrt(LEVEL * (1 - LEVEL) / rows)):
            yield f"{LEVEL:.0%} intervals hold {coverage:.0%} of the rows"
        gap = (self._ranks.sort().values - (torch.arange(rows) + 0.5) / rows).abs().max()
        # The critical value is that of the Dvoretzky-Kiefer-Wolfowitz inequality.
        if gap > max(_GAP, math.sqrt(math.log(2 / _CHANCE) / (2 * rows))):
            yield "its distribution has another shape than the model's"

    def _other_shape(self) -> str:
        """Suggest a remedy for a distribution of the wrong shape."""
        if self._own.cpd.kind == OWN:
            return "Let its mechanism return another distribution."
        if len(FAMILIES[self._variable.family].mechanisms) == 1:
            return (
                f"It is declared {self._variable.family!r}: call it 'numeric' in `families`, so "
                "that the data choose the shape."
            )
        return (
            "Look for codes such as -999 and for mixed groups, or give it a mechanism of your own."
        )

    def _of_causes(self) -> Iterator[str]:
        """Yield a finding, with its remedy, for each fault in how the node depends on others."""
        gain, parents = self.figures["gain"], self._own.cpd.parents
        if gain < -max(_LOSS, _SURE * float(self._gains.std()) / math.sqrt(self._rows)):
            yield "Its parents make predictions worse. Lower max_parents, or merge rare states."
        if _counts(self._mean, _MEAN_SHARE):
            names = self._names(self._mean.nodes)
            if len(names) == 2:
                remedy = "Make both its parents, with `required`"
                if set(self._mean.nodes) <= set(parents):
                    remedy = "Give it a mechanism of your own"
                yield (
                    f"The effect of {names[0]} on it depends on {names[1]}, an interaction that "
                    f"the model lacks. {remedy}."
                )
            elif self._mean.nodes[0] in parents:
                yield (
                    f"It follows {names[0]} in another way than the model does. Give it a "
                    "mechanism of your own."
                )
            else:
                yield (
                    f"It still depends on {names[0]}, which is no parent. Allow that edge, or look "
                    "for a common cause that is not in the table."
                )
        elif _counts(self._spread, _SPREAD_SHARE) and self._variable.ordered:
            yield (
                f"Its spread changes with {self._names(self._spread.nodes)[0]}, so intervals are "
                "too wide for some rows and too narrow for others. Give it a mechanism of your own."
            )

    def _names(self, nodes: Sequence[int]) -> list[str]:
        return [repr(self._variables[node].name) for node in dict.fromkeys(nodes)]


def _counts(found: Dependence, share: float) -> bool:
    """Tell whether a dependence exceeds this share, and is significant by Bonferroni's bound."""
    sure = -NormalDist().inv_cdf(_CHANCE / (2 * found.tests))
    return found.statistic > sure and found.share > share
