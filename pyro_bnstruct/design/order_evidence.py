"""The evidence that new rows hold about node orders, which cautious directions mostly ignore."""

from __future__ import annotations

import math

import torch

from ..infer.cautious.weights import shares
from ..infer.mcmc.orders.parents import later_than
from ..space.problem import Problem
from ..tensors import groups

# Log weights are cut off here before they are exponentiated, which float64 holds in a sum.
_LARGEST_NATS = 600.0


class OrderEvidence:
    """The evidence of new observations for the orders with these [orders, nodes] `places`.

    Given an order, a node has a distribution over the parent sets among its predecessors. The
    order's evidence is the product, over the nodes, of the mean evidence of those sets. They are
    taken from the `parents` of `children`, whose evidence will be known.
    """

    def __init__(
        self, problem: Problem, places: torch.Tensor, children: torch.Tensor, parents: torch.Tensor
    ) -> None:
        log_weights = problem.log_weights(children, parents).cpu()
        self._count, self._ignored = len(places), 1 - float(shares(problem.data).mean())
        self._groups = []
        for node, sets in groups(children):
            unfit = later_than(places, node)[:, parents[sets]].any(2)
            chances = log_weights[sets].masked_fill(unfit, -math.inf).softmax(1)
            # Evidence spans more than a float holds, so it is measured from the likeliest set's.
            for likeliest, own in groups(chances.argmax(1)):
                possible = chances[own].any(0)
                self._groups.append(
                    (own, sets[likeliest], sets[possible], chances[own][:, possible])
                )

    def ignored(self, evidence: torch.Tensor) -> torch.Tensor:
        """Give the part of each order's log evidence that a cautious update ignores.

        `evidence` is [parent sets, worlds], and the result is [orders, worlds].
        """
        device, evidence = evidence.device, evidence.cpu().double()
        total = evidence.new_zeros(self._count, evidence.shape[1])
        for orders, likeliest, sets, chances in self._groups:
            relative = (evidence[sets] - evidence[likeliest]).clamp_(max=_LARGEST_NATS).exp_()
            total.index_add_(0, orders, (chances @ relative).log_().add_(evidence[likeliest]))
        return (self._ignored * total).to(device)
