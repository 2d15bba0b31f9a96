"""Which graphs answer a request, and which of their parent sets are fitted for it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from ...checks import ConvergenceWarning, warn_caller
from ...effort import allowed, approximated
from ...tensors import distinct_rows
from ..ensemble import Background, Ensemble
from .request import Request

# Fitting may take these units of work: the first for a single question, which a user waits for, and
# the second for a table of rows.
QUESTION_WORK, TABLE_WORK = 2.0, 6.0
# This many graphs, taken evenly from a sorted list, give a mean an error below a tenth of its
# posterior standard deviation. The parent sets that matter least are dropped before fewer are
# taken.
_ENOUGH_GRAPHS = 128
# Graphs are dropped to meet the limit on work, down to the first number. They go down to the second
# only if the work still exceeds twice the limit, because so few give a rough answer.
_FEW_GRAPHS, _FEWEST_GRAPHS = 16, 8


@dataclass(frozen=True, eq=False)
class Scope:
    """The graphs that answer a request, merged where they agree in every parent set it needs.

    Similar graphs are neighbours, so that an even sample of them is a stratified one.

    Attributes:
        graphs, shares: the graphs, and their probabilities.
        needed: the [graphs, nodes] mask of the parent sets that must be fitted.
        weighs_graphs: whether the evidence reweights the graphs. If not, the evidence that says
            nothing about the targets is left out. What remains differs between graphs, so its
            probabilities cannot be compared across them.
        background: rows of the data, if they supply the causes that do not descend from any node
            of the request.
        pinned: the index in `graphs` of each world's graph, if the caller chose them.
    """

    ensemble: Ensemble
    graphs: torch.Tensor
    shares: torch.Tensor
    needed: torch.Tensor
    weighs_graphs: bool = True
    background: Background | None = None
    pinned: torch.Tensor | None = None

    def __len__(self) -> int:
        return len(self.graphs)

    @property
    def parent_sets(self) -> torch.Tensor:
        """The [graphs, nodes] indices of the parent sets, with -1 for those that are not needed."""
        return self.ensemble.draws.set_indices(self.graphs).where(self.needed, -1)

    @property
    def used(self) -> list[int]:
        """The indices of the parent sets that any graph needs."""
        return [parent_set for parent_set in self.parent_sets.unique().tolist() if parent_set >= 0]

    @property
    def members(self) -> list[int]:
        """The nodes of the needed parent sets, with their parents."""
        draws, used = self.ensemble.draws, self.used
        nodes = torch.cat([draws.children[used], draws.parents[used].flatten()]).unique()
        return nodes[nodes < draws.nodes].tolist()

    def worlds(self, count: int) -> torch.Tensor:
        """Pick the graphs of `count` worlds by systematic sampling, as indices into `graphs`.

        A pinned scope returns its own worlds, whatever the count.
        """
        if self.pinned is not None:
            return self.pinned
        steps = (torch.arange(count, dtype=torch.float64) + 0.5) / count
        return torch.bucketize(steps, self.shares.cumsum(0)[:-1])

    def thinned(self, count: int) -> Scope:
        """Keep a systematic sample of at most `count` graphs, unless the scope is pinned."""
        if count >= len(self) or self.pinned is not None:
            return self
        kept, times = self.worlds(count).unique(return_counts=True)
        graphs, needed = self.graphs[kept], self.needed[kept]
        return replace(self, graphs=graphs, shares=times.double() / count, needed=needed)

    def within(self, work: float, fewest: int, chosen: bool = False) -> tuple[Scope, bool]:
        """Thin the graphs until they can be fitted with this work, but not below `fewest`.

        It returns the thinned scope, and whether that meets the limit. With `chosen`, the
        mechanisms are chosen first, which gives a better estimate of the work.
        """
        scope, count = self, len(self)
        while not (fits := self.ensemble.work(scope.used, chosen) <= work) and count > fewest:
            count = max(fewest, count * 3 // 4)
            scope = self.thinned(count)
        return scope, fits

    def affordable(self, work: float) -> Scope:
        """Thin the graphs to the limit on work, record that, and warn if very few remain.

        The work is estimated again once the mechanisms are chosen, so a slow mechanism may cost
        further graphs.
        """
        scope = self.within(work, _FEW_GRAPHS)[0].within(2 * work, _FEWEST_GRAPHS)[0]
        scope = scope.within(work, _FEW_GRAPHS, chosen=True)[0]
        if len(scope) < len(self):
            approximated(f"Only {len(scope):,} graphs were fitted, evenly taken from all")
        if len(scope) <= _FEWEST_GRAPHS < len(self) and scope._likeliest_share() < 0.5:
            message = (
                f"So many mechanisms bear on this question that only {len(scope)} graphs were "
                "fitted, and the answer is rough. Raise `effort`, narrow the graphs with `tiers`, "
                "or use fewer columns."
            )
            warn_caller(ConvergenceWarning(message))
        return scope

    def _likeliest_share(self) -> float:
        """Compute the probability of the likeliest structure.

        With missing cells, several of the `graphs` may differ in their imputed cells alone.
        """
        parents = self.ensemble.draws.parents[self.parent_sets].where(self.needed[..., None], -1)
        return float(torch.bincount(distinct_rows(parents.flatten(1))[1], self.shares).max())

    def parameters(self) -> int:
        """Count the parameters of the graph that needs the most."""
        sizes = torch.zeros(len(self.ensemble.draws.parents) + 1, dtype=torch.int64)
        sizes[self.used] = sizes.new_tensor([self.ensemble.cpd(f).size for f in self.used])
        return max(1, int(sizes[self.parent_sets].sum(1).max()))


def given_the_world(log_weights: torch.Tensor, axis: int) -> torch.Tensor:
    """Normalise log weights within each world, so that the evidence does not weigh the worlds."""
    return log_weights.log_softmax(axis).nan_to_num(-torch.inf, neginf=-torch.inf)


def scope_of(
    ensemble: Ensemble,
    request: Request,
    work: float,
    among: torch.Tensor | None = None,
    worlds: torch.Tensor | None = None,
    with_background: bool = False,
) -> Scope:
    """Choose the graphs and the parent sets that answer a request within this `work`.

    If the work allows, these are all graphs and all ancestors of the request's nodes. Otherwise it
    first leaves out the evidence that only weighs the graphs. Next, if `with_background`, it takes
    the causes that the request leaves alone from the data. Last, it thins the graphs.

    `among` restricts the graphs to some of `draws.distinct`. Alternatively, `worlds` lists the
    graph of each world.
    """
    graphs, counts = ensemble.draws.distinct
    pinned, work = None, allowed(work)
    if worlds is not None:
        graphs, pinned, counts = worlds.unique(return_inverse=True, return_counts=True)
    elif among is not None:
        graphs, counts = graphs[among], counts[among]
    parent_sets, cut = ensemble.draws.set_indices(graphs), request.cut
    causes = ensemble.ancestors(parent_sets, request.targets, cut)
    needed = ensemble.ancestors(parent_sets, [*request.targets, *request.seen.somewhere], cut)
    needed[:, list(cut)] = False
    every = Scope(ensemble, graphs, counts.double() / counts.sum(), needed, pinned=pinned)
    named = [*request.targets, *request.seen.somewhere, *request.acted_on]
    if with_background and ensemble.has_past and (rows := ensemble.background()):
        reached = needed & ensemble.descendants(parent_sets, named, cut)
        every = replace(every, needed=reached, weighs_graphs=False, background=rows)
        return _sorted(every, request, causes).affordable(work)
    scope = _sorted(every, request, causes)
    if not request.targets or scope.within(work, _ENOUGH_GRAPHS)[1]:
        return scope.affordable(work)

    sources = torch.zeros_like(needed)
    sources[:, list(request.targets)] = True
    if request.twin:
        sources |= causes & ensemble.descendants(parent_sets, request.acted_on, cut)
    needed = _connected(ensemble, parent_sets, needed, sources, list(request.known))
    every = replace(every, needed=needed, weighs_graphs=False)
    if request.seen.somewhere:
        approximated(
            "The evidence informs the answer within each graph, but did not weigh the graphs"
        )
    if (scope := _sorted(every, request, causes)).within(work, _ENOUGH_GRAPHS)[1]:
        return scope.affordable(work)

    if with_background and (rows := ensemble.background()):
        reached = needed & ensemble.descendants(parent_sets, named, cut)
        if not torch.equal(reached, needed):
            every = replace(every, needed=reached, background=rows)
            approximated("Causes that the question leaves alone took the data's values, unmodelled")
    return _sorted(every, request, causes).affordable(work)


def _sorted(scope: Scope, request: Request, causes: torch.Tensor) -> Scope:
    """Merge equal graphs, and sort by which actions reach the targets, then by parent sets."""
    if scope.pinned is not None:
        return scope
    parent_sets = scope.parent_sets
    parts = [causes[:, request.acted_on], parent_sets[:, list(request.targets)], parent_sets]
    first, kinds, _ = distinct_rows(torch.cat([part.int() for part in parts], 1))
    shares = torch.bincount(kinds, scope.shares)
    return replace(scope, graphs=scope.graphs[first], shares=shares, needed=scope.needed[first])


def _connected(
    ensemble: Ensemble,
    parent_sets: torch.Tensor,
    needed: torch.Tensor,
    sources: torch.Tensor,
    known: list[int],
) -> torch.Tensor:
    """Mark the needed parent sets that a chain of hidden nodes connects to the `sources`.

    Given the graph, the others cancel from the answer. They would only reweight the graphs, by one
    row of evidence against all the rows of the data.
    """
    graphs, nodes = parent_sets.shape
    own = torch.arange(nodes).expand(graphs, nodes)[..., None]
    members = torch.cat([own, ensemble.draws.parents[parent_sets]], 2)
    members = members.masked_fill(torch.isin(members, members.new_tensor(known)), nodes)
    found = sources & needed
    while True:
        hidden = torch.zeros(graphs, nodes + 1, dtype=torch.bool)
        hidden.scatter_(1, members.where(found[..., None], nodes).flatten(1), True)[:, -1] = False
        more = found | (needed & hidden.gather(1, members.flatten(1)).view_as(members).any(2))
        if torch.equal(more, found):
            return found
        found = more
