"""The notes on missing cells in a posterior's summary."""

from __future__ import annotations

import numpy as np

from ..checks import listing
from ..data.dataset import Dataset


def gap_notes(data: Dataset) -> list[str]:
    """Say how many cells are missing, where, and what the table therefore cannot tell."""
    if data.complete:
        return []
    names, missing, counts = np.array(data.nodes, object), data.missing.numpy(), data.counts.numpy()
    by_node, cells = counts @ missing, data.total * len(names)
    most = np.argsort(-by_node, kind="stable")[: np.count_nonzero(by_node)]
    where = listing((f"{names[node]!r} ({by_node[node]:,.0f})" for node in most), show=str)
    rows = counts @ missing.any(1)
    lines = [
        f"Missing: {by_node.sum():,.0f} of {cells:,} cells ({by_node.sum() / cells:.1%}), in "
        f"{rows:,.0f} {'row' if rows == 1 else 'rows'}: {where}.",
        "They are sampled with the graph, and assumed missing at random: a gap may depend on "
        "what its row shows, but not on what it hides.",
    ]
    if empty := counts @ missing.all(1):
        lines.append(f"Rows with no values at all, which tell nothing: {empty:,.0f}.")
    if (unseen := (missing & data.intervened.numpy()).any(0)).any():
        lines.append(
            f"Missing set values follow the other set values of {listing(names[unseen], 10)}."
        )
    seen = (~missing).astype(np.float32)
    if len(apart := np.argwhere(np.triu(seen.T @ seen == 0))):
        pairs = listing((f"{names[u]!r} and {names[v]!r}" for u, v in apart), 10, show=str)
        lines.append(f"Never seen together, so no row speaks about a link between them: {pairs}.")
    return lines
