"""The questions about order that are put to the user, and the argument that answers one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..checks import node_index
from ..graph.dag import Edge
from .order_gains import Gains

# A question is printed from this gain on, in nats. It is the entropy of one direction that has a
# probability of 0.95, so that a direction which is all but settled prompts none.
_WORTH_ASKING = 0.2
# The printed argument repeats the edges that are forbidden already, up to this many.
_REPEATED_EDGES = 12


def effect_ends(nodes: Sequence[str], about: Any) -> tuple[int, int]:
    """Check the argument `about`, and find the positions of its cause and its outcome."""
    if not isinstance(about, tuple | list) or len(about) != 2:
        raise ValueError(f"about takes a pair (cause, outcome), not {about!r}.")
    cause, outcome = (node_index(nodes, name, "about") for name in about)
    if cause == outcome:
        raise ValueError(f"about needs two different variables, but has {about[0]!r} twice.")
    return cause, outcome


def question_table(nodes: Sequence[str], gains: Gains) -> pd.DataFrame:
    """Tabulate the pairs that have a gain, best first."""
    pairs = sorted((pair for pair in gains if gains[pair] > 0), key=lambda pair: -gains[pair])
    first, second = np.array(nodes, object)[np.array(pairs, int).reshape(-1, 2).T]
    gain = np.array([gains[pair] for pair in pairs], float)
    return pd.DataFrame({"first": first, "second": second, "gain": gain})


def best_question(table: pd.DataFrame, forbidden: Sequence[Edge]) -> str | None:
    """Word the first of these questions, if it is worth asking, with the argument that answers it.

    The argument is `forbidden`, because it alone can state the order of any one pair. Tiers cannot
    take in a pair without ordering others, and a required edge would claim a link.
    """
    if table.empty or table["gain"][0] < _WORTH_ASKING:
        return None
    first, second = table["first"][0], table["second"][0]
    argument = f"forbidden={[*forbidden, (second, first)]}"
    if len(forbidden) > _REPEATED_EDGES:
        argument = f"{(second, first)} added to `forbidden`"
    return (
        f"Does {first!r} come before {second!r}? If so, learn again with {argument}. If it comes "
        "after, swap the two."
    )
