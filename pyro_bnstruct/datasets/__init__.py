"""Example networks with known graphs and tables. CREDITS.md names their sources."""

from __future__ import annotations

from importlib.resources import as_file, files

from ..models.compiled import CompiledModel


def sachs() -> CompiledModel:
    """Load the protein signalling network of Sachs et al. (2005).

    It has 17 edges among 11 variables, whose states are LOW, AVG and HIGH.

    Example:
        >>> bns.datasets.sachs().simulate(100, seed=0).shape
        (100, 11)
    """
    return _network("sachs")


def asia() -> CompiledModel:
    """Load the chest clinic network of Lauritzen and Spiegelhalter (1988).

    It has 8 edges among 8 variables, whose states are yes and no.

    Example:
        >>> network = bns.datasets.asia()
        >>> len(network.dag.edges), network.simulate(100, seed=0).shape
        (8, (100, 8))
    """
    return _network("asia")


def _network(name: str) -> CompiledModel:
    with as_file(files(__name__) / f"{name}.bif") as path:
        return CompiledModel.from_bif(path)
