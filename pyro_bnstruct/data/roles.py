"""The part that a column plays in the model of a table."""

from __future__ import annotations

from enum import Enum, auto


class Role(Enum):
    """A column is either modelled, or only conditioned on.

    A modelled column is a node of the graph, and may have parents. A column that is only
    conditioned on has none: it is a node that others may choose as a parent, or else it is a
    covariate, which is a parent of every node and no node itself.
    """

    MODELLED = auto()
    POSSIBLE_PARENT = auto()
    COVARIATE = auto()
