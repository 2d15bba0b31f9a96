"""Which experiments did just what they were declared to do?

If any variable may shift, a wrong direction costs only one shift more, and no experiment settles
it. So the declared targets are believed wherever some graph needs no other.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

# Clean tables seldom need a second, and the others should not pay for many.
_ATTEMPTS = 3

Shifted = Callable[[int, list[int]], Mapping[int, float]]
"""A node's likely shifts, as log odds by condition, given its best parents among some nodes."""


def explained(declared: set[int], targets: Sequence[bool], shifted: Shifted) -> set[int]:
    """Those of the `declared` conditions that shift no node, given the nodes before it in an order.

    A cause seems shifted given an effect that was set. So the `targets` are tried last, and a node
    that is stuck is tried first in a fresh attempt.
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
    """The order grows by nodes that need no shift. If none is left, it takes the one that needs
    least, gives up those conditions, and lists it as stuck.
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
