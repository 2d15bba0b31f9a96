"""The part that a column plays in the model of a table."""

from __future__ import annotations

from enum import Enum, auto


class Role(Enum):
    """Whether a column is modelled, or only conditioned on.

    A `MODELLED` column is a node of the graph, and may have parents. A `POSSIBLE_PARENT` is a node
    without parents, which other nodes may choose as a parent. A `COVARIATE` is not a node, and
    every node is conditioned on it.
    """

    MODELLED = auto()
    POSSIBLE_PARENT = auto()
    COVARIATE = auto()
