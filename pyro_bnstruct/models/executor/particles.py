"""Simulated rows with what was seen held, each weighed by its likelihood."""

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

# A window reaches so many deviations to either side. This share of the noise stays spread over
# everything, so that no value is ruled out and no weight is more than a few times too high.
_REACH, _SPREAD_OUT = 3.5, 0.2
# Fewer effective draws cannot tell a deviation, so a window then shrinks by this factor at most.
_TELLING, _SHRINK = 10, 0.25
# Rounds enough for evidence that pins a number to a ten-thousandth of its deviation.
_ROUNDS = 8
# A row is done when its particles are worth so many draws, or this share of them.
_ENOUGH, _ENOUGH_SHARE = 1000, 0.2

Windows = Mapping[int, torch.Tensor]
"""For some hidden numbers, [2, rows]: the center and the deviation of what the evidence leaves."""


@dataclass(frozen=True, eq=False)
class Particles:
    """Each of the `seen` rows has `size` particles in each world.

    `values` and `noise` are by node, [worlds, rows * size]. `log_weights` is [worlds, rows, size].
    """

    worlds: Worlds
    seen: Seen
    values: dict[int, torch.Tensor]
    noise: dict[int, torch.Tensor]
    log_weights: torch.Tensor

    @property
    def weights(self) -> torch.Tensor:
        """[rows, worlds * size], summing to 1."""
        return self.by_row(self.log_weights.flatten(1)).clamp(min=-1e300).softmax(1)

    @property
    def effective(self) -> torch.Tensor:
        """[rows]: how many equal draws they are worth."""
        return 1 / self.weights.square().sum(1)

    def by_row(self, values: torch.Tensor) -> torch.Tensor:
        """[rows, worlds * size, ...] from [worlds, rows * size, ...]."""
        return values.unflatten(1, self.log_weights.shape[1:]).transpose(0, 1).flatten(1, 2)

    def expectations(
        self, node: int, states: int, do: Codes, only_means: bool = False
    ) -> torch.Tensor:
        """[worlds, rows * size, columns]: an indicator of each state, or a number itself.

        With no evidence downstream, the expectation given its parents stands in for a draw.
        `only_means` is as in a `Request`.
        """
        values = self.values[node]
        values = state_shares(values, states, only_means) if states else values[..., None]
        drawn = self.worlds.causes_of(self.seen.somewhere)[node]
        if node in do or drawn.all():
            return values
        expected = self.worlds.expectations(self.values, node, states)
        return values.where(torch.from_numpy(drawn).to(values.device)[:, None, None], expected)

    def twins(self, do: Codes, points: Mapping[int, torch.Tensor]) -> Particles:
        """The same units under `do`, whose actions draw on these `points`. A seen value keeps the
        noise that must have produced it.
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
            # Noise cannot hold a value far in a tail, or one off the states. What it loses is
            # carried over as it is.
            variable = group.cpd.variables[node]
            lost = was - again if variable.takes_any_number or not variable.labelled else 0
            now = was.where(now == again, now + lost)
            values[node][group.worlds] = acted(do[node], now, noise) if node in do else now
        return replace(self, values=values)


@dataclass(frozen=True, eq=False)
class Weigher:
    """Makes particles from uniform `points`, by node and [worlds, size], the same for every row.

    The nodes in `preset` take those [size] values, which count as seen where they have a parent
    set. Of the `undrawn` nodes, only expectations will be asked for.
    """

    worlds: Worlds
    points: Mapping[int, torch.Tensor]
    do: Codes
    preset: Mapping[int, torch.Tensor] = field(default_factory=dict)
    background: Mapping[int, torch.Tensor] = field(default_factory=dict)
    weighs_worlds: bool = True
    undrawn: Container[int] = ()

    def particles(self, seen: Seen, windows: Windows) -> Particles:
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
        """Each row's particles and windows once, with the places of the rows.

        Where few draws count, the hidden numbers are drawn again, mostly where those few lay.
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
        """Of preset states, perhaps only one is likely."""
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
    if rows.all():
        return found
    assert isinstance(found.noise, _Tiled)
    columns = rows.repeat_interleave(found.log_weights.shape[2])
    noise = _Tiled(found.noise.points, int(rows.sum()))
    noise.update({node: own[:, columns] for node, own in found.noise.items()})
    values = {node: own[:, columns] for node, own in found.values.items()}
    return Particles(found.worlds, found.seen.take(rows), values, noise, found.log_weights[:, rows])


def _window(found: Particles, node: int, last: torch.Tensor | None) -> torch.Tensor:
    """Only the worlds in which the node is drawn have a say."""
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
    """Noise that mostly leads into the window, and the log of the weight that makes up for that."""
    cpd, (center, deviation) = group.cpd, window
    ends = [center - _REACH * deviation, center + _REACH * deviation]
    variable = cpd.variables[cpd.node]
    if isinstance(variable, Numbers) and variable.whole:
        least = 0 if variable.span[0] >= 0 else -torch.inf
        ends = [ends[0].floor().clamp(min=least), ends[1].ceil()]
    low = cpd.noise(group.parameters, parents, ends[0].expand_as(noise))[0].nan_to_num(0)
    high = cpd.noise(group.parameters, parents, ends[1].expand_as(noise))[1].nan_to_num(1)
    width = high - low
    # The density of the noise is `outside`, and `inside` in the window.
    outside = torch.where(width > 1e-14, _SPREAD_OUT, 1.0).to(noise)
    inside = outside + (1 - outside) / width.clamp(min=1e-14)
    below, above = noise < outside * low, noise > 1 - outside * (1 - high)
    moved = (low + (noise - outside * low) / inside).where(~below, noise / outside)
    moved = moved.where(~above, 1 - (1 - noise) / outside)
    return moved, -outside.where(below | above, inside).log()
