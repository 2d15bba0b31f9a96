"""The fits of a user's mechanisms in a file, without their code."""

from __future__ import annotations

from typing import Any

from ..mechanisms.own.catalogue import OwnMechanisms
from ..mechanisms.own.fit import Fit
from .archive import Archive


def write_mechanisms(archive: Archive, own: OwnMechanisms) -> dict[str, Any]:
    """Write their arrays, and return their part of the header."""
    for key, fit in own.fits.items():
        archive.within(key).put(center=fit.center, root=fit.root, draws=fit.draws)
    fits = {key: [fit.height, fit.log_marginal] for key, fit in own.fits.items()}
    return {"reads": dict(own.reads), "fits": fits}


def read_mechanisms(archive: Archive, stored: dict[str, Any]) -> OwnMechanisms:
    fits = {}
    for key, (height, log_marginal) in stored["fits"].items():
        own = archive.within(key)
        center, root, draws = own.tensor("center"), own.tensor("root"), own.optional("draws")
        fits[key] = Fit(center, root, height, log_marginal, draws)
    return OwnMechanisms({name: tuple(own) for name, own in stored["reads"].items()}, {}, fits)
