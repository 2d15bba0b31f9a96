"""The fits of a user's mechanisms in a file, without their code."""

from __future__ import annotations

from ..mechanisms.own.catalogue import OwnMechanisms
from ..mechanisms.own.fit import Fit
from .arrays import Arrays
from .schema import MechanismsEntry


def write_mechanisms(arrays: Arrays, own: OwnMechanisms) -> MechanismsEntry:
    for key, fit in own.fits.items():
        arrays.within(key).put(center=fit.center, root=fit.root, draws=fit.draws)
    return MechanismsEntry(
        reads={name: list(parents) for name, parents in own.reads.items()},
        fits={key: (fit.height, fit.log_marginal) for key, fit in own.fits.items()},
    )


def read_mechanisms(arrays: Arrays, entry: MechanismsEntry) -> OwnMechanisms:
    fits = {}
    for key, (height, log_marginal) in entry["fits"].items():
        own = arrays.within(key)
        center, root, draws = own.tensor("center"), own.tensor("root"), own.optional("draws")
        fits[key] = Fit(center, root, height, log_marginal, draws)
    return OwnMechanisms({name: tuple(own) for name, own in entry["reads"].items()}, {}, fits)
