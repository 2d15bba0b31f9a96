"""A search for the clean experiments: those that did only what they were declared to do.

If any variable may shift, a wrong direction costs only one more shift, and no experiment settles
it. So the declared targets are trusted in every condition where some graph needs no other shift.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

# Clean tables seldom need a second attempt, and other tables should not pay for many.
_ATTEMPTS = 3

Shifted = Callable[[int, list[int]], Mapping[int, float]]
"""A function from a node and its possible parents to its likely shifts' log odds, by condition."""


def explained(declared: set[int], targets: Sequence[bool], shifted: Shifted) -> set[int]:
    """Find the `declared` conditions that shift no node, given its predecessors in some order.

    The order is built greedily. A cause seems shifted given an effect that was set, so the nodes
    marked in `targets` are tried last. A node that got stuck is tried first in the next attempt, if
    it needs no shift without parents.
    """
    queue = sorted(range(len(targets)), key=targets.__getitem__)
    best: set[int] = set()
    for _ in range(_ATTEMPTS):
        clean, stuck = _attempt(declared, queue, targets, shifted)
        best = max(best, clean, key=len)
        if not (early := [node for node in stuck if not declared & set(shifted(node, []))]):
            break
        queue = early + [node for node in queue if node not in early]
        targets = [waits and node not in early for node, waits in enumerate(targets)]
    return best


def _attempt(
    declared: set[int], queue: list[int], targets: Sequence[bool], shifted: Shifted
) -> tuple[set[int], list[int]]:
    """Build one order, and return the conditions that stay clean and the nodes that got stuck.

    The order grows by nodes that need no shift. If none is left, it takes the node whose shifts
    have the least summed log odds, gives up those conditions, and lists the node as stuck.
    """
    clean, placed, stuck = set(declared), list[int](), []
    while clean and len(placed) < len(queue):
        needs, before = {}, len(placed)
        for node in (node for node in queue if node not in placed):
            if targets[node] and len(placed) > before and not targets[placed[-1]]:
                continue
            needs[node] = {c: odds for c, odds in shifted(node, placed).items() if c in clean}
            placed += [] if needs[node] else [node]
        if len(placed) == before:
            stuck.append(least := min(needs, key=lambda node: sum(needs[node].values())))
            placed, clean = [*placed, least], clean - set(needs[least])
    return clean, stuck
