"""Particles: simulated rows that hold the evidence fixed, and are weighed by its likelihood."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace

import torch

from ...variables.actions import Moved, cut_nodes
from ...variables.codes import state_shares
from ...variables.numbers import Numbers
from ..worlds import Codes, Group, Worlds, acted
from .request import Seen
from .scope import given_the_world

# A window reaches this many standard deviations to either side. This share of the proposal stays
# the mechanism's own distribution (a defensive mixture), so that no value is ruled out and no node
# multiplies a weight by more than the share's inverse.
_REACH, _SPREAD_OUT = 3.5, 0.2
# Fewer effective draws than this cannot estimate a standard deviation. A window then keeps at least
# `_SHRINK` of its width.
_TELLING, _SHRINK = 10, 0.25
# This many rounds of adaptation suffice for evidence that pins a numeric node to a ten-thousandth
# of its standard deviation.
_ROUNDS = 8
# A row needs no more rounds once its effective sample size reaches this number, or this share of
# its particles.
_ENOUGH, _ENOUGH_SHARE = 1000, 0.2

Windows = Mapping[int, torch.Tensor]
"""The proposal's focus: a hidden numeric node's mean and standard deviation given the evidence.

Each node's entry is [2, rows].
"""


@dataclass(frozen=True, eq=False)
class Particles:
    """Weighted simulated rows: `size` of them in each world, for each of the `seen` rows.

    `values` and `noise` hold a [worlds, rows * size] tensor for each node. `log_weights` is
    [worlds, rows, size].
    """

    worlds: Worlds
    seen: Seen
    values: dict[int, torch.Tensor]
    noise: dict[int, torch.Tensor]
    log_weights: torch.Tensor

    @property
    def weights(self) -> torch.Tensor:
        """The [rows, worlds * size] weights, which sum to 1 in each row."""
        return self.by_row(self.log_weights.flatten(1)).clamp(min=-1e300).softmax(1)

    @property
    def effective(self) -> torch.Tensor:
        """Each row's effective sample size."""
        return 1 / self.weights.square().sum(1)

    def by_row(self, values: torch.Tensor) -> torch.Tensor:
        """Rearrange [worlds, rows * size, ...] values as [rows, worlds * size, ...]."""
        return values.unflatten(1, self.log_weights.shape[1:]).transpose(0, 1).flatten(1, 2)

    def expectations(
        self, node: int, states: int, do: Codes, only_means: bool = False
    ) -> torch.Tensor:
        """Give each particle's indicators of a node's states, or its value if the node is numeric.

        The result is [worlds, rows * size, columns]. Where no evidence lies at or downstream of the
        node, its expectation given its parents replaces the draw (Rao-Blackwellisation). `Request`
        describes `only_means`.
        """
        values = self.values[node]
        values = state_shares(values, states, only_means) if states else values[..., None]
        drawn = self.worlds.causes_of(self.seen.somewhere)[node]
        if node in do or drawn.all():
            return values
        expected = self.worlds.expectations(self.values, node, states)
        return values.where(torch.from_numpy(drawn).to(values.device)[:, None, None], expected)

    def twins(self, do: Codes, points: Mapping[int, torch.Tensor]) -> Particles:
        """Compute the same units' counterfactual values under `do`.

        An observed value keeps noise that would have produced it (abduction), and the mechanisms
        are run again on that noise. Random actions draw on the `points`.
        """
        values, size, cut = dict(self.values), self.log_weights.shape[2], cut_nodes(do)
        reached = self.worlds.reach(do, self.seen.were_set)
        for node in values:
            if node in do and (node in cut or node in self.seen.were_set):
                values[node] = acted(do[node], values[node], points[node].repeat(1, len(self.seen)))
            elif reached[node].any():
                values[node] = values[node].clone()
        for whole in self.worlds.groups:
            node = whole.cpd.node
            if node in cut or not (group := whole.among(reached[node])):
                continue
            was, noise = (part[node][group.worlds] for part in (self.values, self.noise))
            before = group.parents_in(self.values)
            if node in self.seen.somewhere:
                shown = ~self.seen.values[:, node].isnan().repeat_interleave(size).to(was.device)
                low, high = group.cpd.noise(group.parameters, before, was)
                noise = low.lerp(high, noise).where(shown, noise)
            again = group.cpd.quantile(group.parameters, before, noise)
            now = group.cpd.quantile(group.parameters, group.parents_in(values), noise)
            # Uniform noise cannot reproduce a value far in a tail, or one between the states. The
            # part that it misses is added to the counterfactual value unchanged.
            variable = group.cpd.variables[node]
            lost = was - again if variable.takes_any_number or not variable.labelled else 0
            now = was.where(now == again, now + lost)
            values[node][group.worlds] = acted(do[node], now, noise) if node in do else now
        return replace(self, values=values)


@dataclass(frozen=True, eq=False)
class Weigher:
    """A maker of weighted particles, from uniform points that all rows of evidence share.

    Attributes:
        points: a [worlds, size] tensor of uniform noise for each node.
        preset: [size] values that some nodes take. They count as evidence in the worlds where the
            node's parent set is needed.
        background: [size] values from the data, for the nodes whose mechanisms are not run.
        weighs_worlds: whether the evidence weighs the worlds. If not, the weights are normalised
            within each world.
        undrawn: the nodes that are not drawn, because only their expectations will be asked for.
    """

    worlds: Worlds
    points: Mapping[int, torch.Tensor]
    do: Codes
    preset: Mapping[int, torch.Tensor] = field(default_factory=dict)
    background: Mapping[int, torch.Tensor] = field(default_factory=dict)
    weighs_worlds: bool = True
    undrawn: Container[int] = ()

    def particles(self, seen: Seen, windows: Windows) -> Particles:
        """Draw the hidden nodes in topological order, and weigh by the likelihood of the seen ones.

        A node that has one of the `windows` is drawn mostly inside it, with an importance weight.
        """
        like = next(iter(self.points.values()))
        (count, size), rows = like.shape, len(seen)
        columns = seen.values.to(like).T
        shown = {node: columns[node].repeat_interleave(size) for node in seen.somewhere}
        shown |= {node: own.repeat(rows) for node, own in self.preset.items()}
        full, noise, values = {*seen.everywhere, *self.preset}, _Tiled(self.points, rows), {}
        for node in self.points:
            if node in full:
                values[node] = shown[node].expand(count, -1)
            elif node in self.do and not isinstance(self.do[node], Moved):
                values[node] = acted(self.do[node], noise[node], noise[node])
            else:
                start = self.background.get(node, like.new_zeros(size))
                values[node] = shown.get(node, start.repeat(rows)).repeat(count, 1)
        steady, cut = full - {*self.preset}, cut_nodes(self.do)
        log_weights = like.new_zeros(count, rows, size)
        flat = log_weights.view(count, -1)
        for group in (group for group in self.worlds.groups if group.cpd.node not in cut):
            cpd, node, worlds = group.cpd, group.cpd.node, group.worlds
            if node in self.undrawn:
                continue
            if steady.issuperset((node, *cpd.parents)):
                parents = [columns[parent].expand(len(worlds), -1) for parent in cpd.parents]
                own = columns[node].expand(len(worlds), -1)
                log_weights[worlds] += cpd.log_prob(group.parameters, parents, own)[..., None]
                continue
            parents = group.parents_in(values)
            if node not in full:
                at = shown[node].isnan().nonzero()[:, 0] if node in shown else slice(None)
                causes, own = [parent[:, at] for parent in parents], noise[node][worlds]
                if node in windows:
                    window = windows[node].repeat_interleave(size, 1)[:, at]
                    ratios = torch.zeros_like(own)
                    own[:, at], ratios[:, at] = _focused(group, causes, own[:, at], window)
                    noise[node][worlds] = own
                    flat.index_add_(0, worlds, ratios)
                drawn, mine = (
                    cpd.quantile(group.parameters, causes, own[:, at]),
                    values[node][worlds],
                )
                mine[:, at] = acted(self.do[node], drawn, own) if node in self.do else drawn
                values[node][worlds] = mine
            if node in shown:
                terms = cpd.log_prob(group.parameters, parents, values[node][worlds])
                flat.index_add_(0, worlds, terms.where(~shown[node].isnan(), 0))
        log_weights.nan_to_num_(-torch.inf, neginf=-torch.inf)
        log_weights = log_weights if self.weighs_worlds else given_the_world(log_weights, 2)
        return Particles(self.worlds, seen, values, noise, log_weights)

    def adapted(self, seen: Seen) -> Iterator[tuple[torch.Tensor, Particles, Windows]]:
        """Yield batches of row indices, particles and windows, by adaptive importance sampling.

        Each row is yielded once. While its effective sample size is small, its hidden numeric nodes
        are drawn again, mostly in windows around the particles that had the weight.
        """
        places, windows = torch.arange(len(seen)), dict[int, torch.Tensor]()
        causes = self.worlds.causes_of([*seen.somewhere, *self.preset])
        numbers = {
            group.cpd.node
            for group in self.worlds.groups
            if causes[node := group.cpd.node].any() and not group.cpd.variables[node].labelled
        } - {*seen.everywhere, *self.do}
        for turn in range(_ROUNDS):
            found = self.particles(own := seen.take(places), windows)
            hidden = own.values[:, list(numbers)].isnan().any(1)
            few = found.effective < min(_ENOUGH, _ENOUGH_SHARE * self._most_effective(found))
            again = hidden & few.cpu() & (turn < _ROUNDS - 1)
            if not again.all():
                yield (
                    places[~again],
                    _taken(found, ~again),
                    {v: w[:, ~again] for v, w in windows.items()},
                )
            if not again.any():
                return
            windows = {v: _window(found, v, windows.get(v))[:, again] for v in numbers}
            places = places[again]

    def _most_effective(self, found: Particles) -> float:
        """Count one row's particles for each preset state, as perhaps only one state is likely."""
        states = max((len(own.unique()) for own in self.preset.values()), default=1)
        return found.log_weights[:, 0].numel() / states


class _Tiled(dict[int, torch.Tensor]):
    """Each node's points for all rows, made when first asked for."""

    def __init__(self, points: Mapping[int, torch.Tensor], rows: int) -> None:
        self.points, self.rows = points, rows

    def __missing__(self, node: int) -> torch.Tensor:
        self[node] = self.points[node].repeat(1, self.rows)
        return self[node]


def _taken(found: Particles, rows: torch.Tensor) -> Particles:
    """Keep the particles of the marked rows."""
    if rows.all():
        return found
    assert isinstance(found.noise, _Tiled)
    columns = rows.repeat_interleave(found.log_weights.shape[2])
    noise = _Tiled(found.noise.points, int(rows.sum()))
    noise.update({node: own[:, columns] for node, own in found.noise.items()})
    values = {node: own[:, columns] for node, own in found.values.items()}
    return Particles(found.worlds, found.seen.take(rows), values, noise, found.log_weights[:, rows])


def _window(found: Particles, node: int, last: torch.Tensor | None) -> torch.Tensor:
    """Estimate a node's window from the weighted particles of the worlds in which it is drawn."""
    drawn = found.log_weights.new_full((found.worlds.count, 1), -1e300)
    for group in found.worlds.groups:
        if group.cpd.node == node:
            drawn[group.worlds] = 0
    weights = found.by_row(found.log_weights.flatten(1).clamp(min=-1e299) + drawn).softmax(1)
    values = found.by_row(found.values[node]).nan_to_num(0, 0, 0)
    center = (weights * values).sum(1)
    deviation = (weights * (values - center[:, None]).square()).sum(1).sqrt()
    if last is None:
        even = found.by_row(drawn.expand_as(found.values[node])).softmax(1)
        before = (even * (values - center[:, None]).abs()).sum(1)
    else:
        before = last[1]
    telling = 1 / weights.square().sum(1) >= _TELLING
    return torch.stack([center, deviation.where(telling, deviation.maximum(_SHRINK * before))])


def _focused(
    group: Group, parents: list[torch.Tensor], noise: torch.Tensor, window: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Transform uniform noise so that most values fall in the window.

    It returns the new noise, and the log importance weight that corrects for the transformation.
    """
    cpd, (center, deviation) = group.cpd, window
    ends = [center - _REACH * deviation, center + _REACH * deviation]
    variable = cpd.variables[cpd.node]
    if isinstance(variable, Numbers) and variable.whole:
        least = 0 if variable.span[0] >= 0 else -torch.inf
        ends = [ends[0].floor().clamp(min=least), ends[1].ceil()]
    low = cpd.noise(group.parameters, parents, ends[0].expand_as(noise))[0].nan_to_num(0)
    high = cpd.noise(group.parameters, parents, ends[1].expand_as(noise))[1].nan_to_num(1)
    width = high - low
    # The new noise has the density `inside` within the window, and `outside` elsewhere.
    outside = torch.where(width > 1e-14, _SPREAD_OUT, 1.0).to(noise)
    inside = outside + (1 - outside) / width.clamp(min=1e-14)
    below, above = noise < outside * low, noise > 1 - outside * (1 - high)
    moved = (low + (noise - outside * low) / inside).where(~below, noise / outside)
    moved = moved.where(~above, 1 - (1 - noise) / outside)
    return moved, -outside.where(below | above, inside).log()
