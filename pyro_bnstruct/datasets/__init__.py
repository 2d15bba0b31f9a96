"""Example networks with known graphs and tables. CREDITS.md names their sources."""

from __future__ import annotations

from importlib.resources import as_file, files

from ..models.compiled import CompiledModel


def sachs() -> CompiledModel:
    """Protein signalling (Sachs et al., 2005): 11 variables at LOW, AVG or HIGH, and 17 edges."""
    return _network("sachs")


def asia() -> CompiledModel:
    """The chest clinic (Lauritzen and Spiegelhalter, 1988): 8 yes/no variables and 8 edges."""
    return _network("asia")


def _network(name: str) -> CompiledModel:
    with as_file(files(__name__) / f"{name}.bif") as path:
        return CompiledModel.from_bif(path)
