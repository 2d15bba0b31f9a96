"""The evidence that new rows hold about node orders, which cautious directions mostly ignore."""

from __future__ import annotations

import math

import torch

from ..graph.draws import GraphDraws
from ..graph.paths import longest_paths
from ..infer.cautious.weights import shares
from ..infer.mcmc.orders.parents import later_than
from ..seeds import torch_generator, uniform
from ..space.problem import Problem
from ..tensors import groups

# Log weights are cut off here before they are exponentiated, which float64 holds in a sum.
_LARGEST_NATS = 600.0


class OrderEvidence:
    """The evidence of new observations for an order of each of some drawn `graphs`.

    Given an order, a node has a distribution over the parent sets among its predecessors. The
    order's evidence is the product, over the nodes, of the mean evidence of those sets. They are
    taken from `used`, the rows of `draws.parents` whose evidence will be known.
    """

    def __init__(
        self, problem: Problem, draws: GraphDraws, graphs: torch.Tensor, used: torch.Tensor
    ) -> None:
        waits = uniform(torch_generator(0), len(graphs), draws.nodes)
        places = longest_paths(draws.parents[draws.set_indices(graphs)], waits + 1e-9)
        children, parents = draws.children[used], draws.parents[used]
        log_weights = problem.log_weights(children, parents).cpu()
        self._count, self._ignored = len(graphs), 1 - float(shares(problem.data).mean())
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

        `evidence` is [used parent sets, worlds], and the result is [graphs, worlds].
        """
        device, evidence = evidence.device, evidence.cpu().double()
        total = evidence.new_zeros(self._count, evidence.shape[1])
        for graphs, likeliest, sets, chances in self._groups:
            relative = (evidence[sets] - evidence[likeliest]).clamp_(max=_LARGEST_NATS).exp_()
            total.index_add_(0, graphs, (chances @ relative).log_().add_(evidence[likeliest]))
        return (self._ignored * total).to(device)
