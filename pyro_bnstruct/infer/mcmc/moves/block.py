"""A Gibbs step on the parent sets of a few nodes at once, after Goudie and Mukherjee (2016)."""

from __future__ import annotations

from functools import reduce

import numpy as np
import torch

from .... import compiled
from ....seeds import pick
from ..chains import Chains, descent_codes, without_parents
from ..dag_groups import BLOCK_SIZE, dag_groups
from ..generator import Generator
from ..heated import Heated, Listing, signatures
from ..shortlists import Shortlists
from ..thresholds import DRAWN_PLACES
from ..tuning import Tuning
from ..wrappers import blocks as in_c
from .base import Proposal, for_all_chains


def block(generator: Generator, chains: Chains, heated: Heated, tuning: Tuning) -> Proposal:
    """Draw the parent sets of a block's nodes jointly from their shortlists, for several blocks.

    Once the block's parents are removed, a parent set's signature says which block nodes its
    members are or descend from. The whole graph is acyclic exactly when the signatures form a DAG
    on the block. So the move sums the weights by node and signature, draws a group of such DAGs,
    and then draws each node's set among the signatures that the group allows it.
    """
    shortlists, count = tuning.shortlists, tuning.blocks_per_step
    chosen = tuning.scan.blocks(count, BLOCK_SIZE, generator.shared)
    listing = heated.listing(generator, chains, shortlists)
    drawn = DRAWN_PLACES if listing.draws else 0
    noise = generator.uniform(count, len(chains), chosen.shape[1], 2 + drawn)
    loop = in_c.resample if compiled.serves(noise.device) else resample
    rows, changes = loop(chains, heated, shortlists, listing, chosen, noise)
    return Proposal(None, rows, None, changes / count)


def resample(
    chains: Chains,
    heated: Heated,
    shortlists: Shortlists,
    listing: Listing,
    chosen: np.ndarray,
    noise: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Resample each of the [blocks, size] `chosen` blocks in turn, in torch.

    `noise` is [blocks, chains, size, 2 + drawn places].

    Returns:
        The new table rows of all nodes, and the number of blocks that changed each chain.
    """
    changes, banded = noise.new_zeros(len(chains)), heated.banded
    used = torch.arange(listing.rows.shape[2], device=noise.device) < listing.counts[:, None]
    by_level, common = listing.weights * used, len(listing.rows) == 1
    lengths = np.diff(chains.table.starts).clip(max=shortlists.length)[chosen].max(1)
    lengths = (
        lengths
        if listing.rows.shape[2] == shortlists.length
        else np.full_like(lengths, listing.rows.shape[2])
    )
    for members, length, own_noise in zip(chosen, lengths.tolist(), noise, strict=True):
        nodes = for_all_chains(members, chains)
        old = chains.rows.gather(1, nodes)
        codes = descent_codes(without_parents(chains.parents, nodes), nodes)
        listed = listing.rows[:, nodes[0], :length]
        rows = listed.expand(len(chains), -1, -1)
        weights = by_level[:, nodes[0], :length].index_select(0, listing.levels)
        if common:
            bins = signatures(torch.embedding(chains.table.parents, listed.flatten()), codes).T
        else:
            bins = _own(chains, rows, codes)
        bins = bins.to(torch.int64, memory_format=torch.contiguous_format).view_as(weights)
        if listing.draws:
            more, boosts = shortlists.drawn(nodes[0], old, own_noise[..., 2:])
            weights = torch.cat([weights, heated.in_band(more).mul_(boosts)], 2)
            rows, bins = torch.cat([rows, more], 2), torch.cat([bins, _own(chains, more, codes)], 2)
        offsets = None
        if (bands := listing.band_counts[members].max()) > 1:
            bins += (
                banded.bands.take(rows) if listing.draws else listing.bands[:, nodes[0], :length]
            ) << len(members)
            offsets = heated.chain_betas[:, None, None] * listing.offsets[:, nodes[0], :bands]
        new = rows.gather(2, _draw(weights, bins, offsets, own_noise))[..., 0]
        changes += (new != old).any(1)
        chains = chains.moved(nodes, new)
    return chains.rows, changes


def _own(chains: Chains, rows: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    """Compute the signatures of each chain's own [chains, ...] rows."""
    members = codes.gather(1, torch.embedding(chains.table.parents, rows).flatten(1))
    return reduce(torch.bitwise_or, members.view(*rows.shape, -1).unbind(-1))


def _draw(
    weights: torch.Tensor, bins: torch.Tensor, offsets: torch.Tensor | None, noise: torch.Tensor
) -> torch.Tensor:
    """Draw [chains, size, 1] places on the shortlists, by their [chains, size, places] weights.

    A place's bin is its band and signature. With several bands, `offsets` is [chains, size, bands].
    """
    count, size, _ = weights.shape
    groups, bands = dag_groups(size, weights.device), 1 if offsets is None else offsets.shape[2]
    sums = weights.new_zeros(count, size, bands << size).scatter_add_(2, bins, weights)
    sums = sums.view(count, size, bands, -1).transpose(1, 2).flatten(2) @ groups.bins_of_options

    # The logarithm of zero is slow, and its product with zero is NaN.
    totals = sums.clamp(min=1e-300).log_().masked_fill_(sums == 0, -1e200)
    if offsets is not None:
        totals += offsets.index_select(1, groups.nodes_of_options).mT
        peak = totals.amax(1, keepdim=True)
        totals = totals.sub_(peak).clamp_(min=-50).exp_().sum(1, keepdim=True).log_().add_(peak)
    totals = totals.view(count, -1)
    group = pick((totals @ groups.options_of_groups).softmax(1), noise[:, 0, :1]).view(count)

    scale = groups.signatures.index_select(0, group)
    if offsets is not None:
        drawn = totals.gather(1, groups.options.index_select(0, group))
        by_band = (offsets - drawn[..., None]).clamp_(-700, 700).exp_()
        scale = (by_band[..., None] * scale[:, :, None]).flatten(2)
    return pick(scale.gather(2, bins).mul_(weights), noise[..., 1:2])
