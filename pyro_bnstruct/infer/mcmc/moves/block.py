"""A Gibbs step on the parent sets of a few nodes at once, after Goudie and Mukherjee (2016)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, product

import torch

from ....seeds import pick
from ..chains import Chains, descent_codes, without_parents
from ..scan import Scan
from ..target import Menu, Target, signatures
from .base import Noise, Proposal, for_all_chains

BLOCK_SIZE = 4


def block(target: Target, chains: Chains, scan: Scan, noise: Noise) -> Proposal:
    """Draw the block's parent sets from their joint conditional distribution.

    With the block's parents taken away, a parent set's signature says which block nodes its
    members descend from. The whole graph is acyclic exactly when the signatures form a DAG on the
    block. So sum the weights by node and signature, draw a group of such DAGs, and then each
    node's set among the signatures that the group leaves it.

    Most steps offer only the sets that warm-up saw. That is a Gibbs step within those sets, and a
    chain that is outside them stays where it is.
    """
    chosen, rarity = scan.block(BLOCK_SIZE, noise.shared), noise.shared.random()
    menus = [scan.menu(node, rarity) for node in chosen]
    nodes = for_all_chains(chosen, chains)
    codes = descent_codes(without_parents(chains.parents, nodes), nodes)
    rows = _draw(target, menus, codes, noise)
    old = chains.rows.gather(1, nodes)
    offered = scan.offer_rates.take(old).amin(1, keepdim=True) > rarity
    return Proposal(nodes, rows.where(offered, old), None)


def _draw(target: Target, menus: list[Menu], codes: torch.Tensor, noise: Noise) -> torch.Tensor:
    size, count, bands = len(menus), len(codes), max(len(menu.offsets) for menu in menus)
    groups = _dag_groups(size, codes.device)

    # Every set falls into one bin of [bands, size, signatures].
    signature = signatures(torch.cat([menu.members for menu in menus], 1), codes)
    bins = signature.T.to(torch.int64, memory_format=torch.contiguous_format)
    bins += (
        torch.cat([torch.add(i, menu.bands, alpha=size) for i, menu in enumerate(menus)]) << size
    )
    weights = (target.betas[:, None] * torch.cat([menu.relative for menu in menus])).exp_()
    weights = weights[target.levels] if len(weights) > 1 else weights.expand(count, -1)
    sums = weights.new_zeros(count, bands * size << size).scatter_add_(1, bins, weights)
    sums = sums.view(count, bands, -1) @ groups.bins_of_options

    # The logarithm of zero is slow, and its product with zero is NaN.
    log_sums = sums.clamp(min=1e-300).log_().masked_fill_(sums == 0, -1e200)
    offsets = torch.nn.utils.rnn.pad_sequence([menu.offsets for menu in menus])
    offsets = target.chain_betas.view(-1, 1, 1) * offsets
    if bands > 1:
        log_sums += offsets[..., groups.nodes_of_options]
    totals = reduce(torch.logaddexp, log_sums.unbind(1))
    chance = noise.uniform(count, 1 + size)
    group = pick((totals @ groups.options_of_groups).softmax(1), chance[:, :1])[:, 0]

    # Scale the group's bins so that each node's sets sum to 1, and all other bins to 0.
    log_scale = -totals.gather(1, groups.options.index_select(0, group))[:, None]
    if bands > 1:
        log_scale = (log_scale + offsets).clamp_(max=700)
    scale = groups.signatures.index_select(0, group)[:, None] * log_scale.exp_()[..., None]
    cumulative = scale.view(count, -1).gather(1, bins).mul_(weights).cumsum_(1)
    lasts = list(accumulate((len(menu.rows) for menu in menus), initial=-1))[1:]
    upper = torch.stack([cumulative[:, last] for last in lasts], 1)
    lower = torch.nn.functional.pad(upper[:, :-1], (1, 0))
    places = torch.searchsorted(cumulative, lower.lerp_(upper, chance[:, 1:].clamp(min=1e-12)))
    return torch.cat([menu.rows for menu in menus]).take(places)


@dataclass(frozen=True)
class DagGroups:
    """The DAGs on a block, in groups within which the nodes choose their signatures independently.

    A group fixes, for each node, the later block nodes that it descends from by way of earlier
    ones. That sorts the 543 DAGs on four nodes into 64 groups. `signatures[group, node]` marks
    the signatures left to a node; each different such mark is an option, numbered in `options`.
    The other fields are the same facts, laid out for matrix products.
    """

    signatures: torch.Tensor
    options: torch.Tensor
    nodes_of_options: torch.Tensor
    bins_of_options: torch.Tensor
    options_of_groups: torch.Tensor


@cache
def _dag_groups(size: int, device: torch.device) -> DagGroups:
    def fits(signature: int, node: int, later: tuple[int, ...]) -> bool:
        for earlier in range(node):
            signature |= later[earlier] * (signature >> earlier & 1)
        return signature >> node << node == later[node]

    keys = product(*(range(0, 1 << size, 2 << node) for node in range(size)))
    marks = torch.tensor(
        [[[fits(s, node, key) for s in range(1 << size)] for node in range(size)] for key in keys]
    ).double()
    bins = (torch.eye(size).double()[:, :, None] * marks[:, :, None, :]).flatten(2)
    bins, options = torch.unique(bins.flatten(0, 1), dim=0, return_inverse=True)
    options = options.view(-1, size)
    incidence = torch.nn.functional.one_hot(options).sum(1).double()
    fields = (marks, options, bins.argmax(1) >> size, bins.T, incidence.T)
    return DagGroups(*(field.contiguous().to(device) for field in fields))
