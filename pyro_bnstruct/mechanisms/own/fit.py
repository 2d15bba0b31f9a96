"""The posterior of a user's parameters, by Laplace's approximation or by NUTS."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from pyro.infer import MCMC, NUTS
from pyro.ops.stats import split_gelman_rubin

from ...checks import ConvergenceWarning, listing, warn_caller
from ...seeds import normal, torch_generator
from ...tensors import cholesky, half_logdet
from ..cpd import Parents
from ..rows import Rows
from .function import Function

# The optimiser starts from the median of this many prior draws, and again from the best of them.
_STARTS = 32
# This many importance draws correct Laplace's evidence. Where that was close, they leave an error
# of a hundredth of a nat. `_CHUNK` bounds the number of values in a batch.
_CORRECTING, _CHUNK = 512, 1 << 22
# NUTS starts at the mode, in whitened coordinates, so its warm-up can be short.
_WARMUP = 200
# A chain draws a warning if its split R-hat, or its share of divergent transitions, exceeds these.
_MOST_R_HAT, _MOST_DIVERGENT = 1.1, 0.02


@dataclass(frozen=True, eq=False)
class Fit:
    """The posterior of an unconstrained parameter vector.

    It is normal around `center`, and `root` is the lower Cholesky factor of its covariance. If
    there are `draws`, they replace that normal. `height` is the log joint density at the center, by
    which a cached fit is recognised.
    """

    center: torch.Tensor
    root: torch.Tensor
    height: float
    log_marginal: float
    draws: torch.Tensor | None = None


class Joint:
    """The log joint density of a parameter vector and of the node's values, given its parents."""

    def __init__(self, function: Function, rows: Rows) -> None:
        self.function, self._counts = function, rows.counts
        self._values = rows.column(function.node)
        self._parents: Parents = [rows.column(parent) for parent in function.parents]

    def __call__(self, vector: torch.Tensor) -> torch.Tensor:
        law, log_prior, _ = self.function.at(vector, self._parents)
        return log_prior + (self.function.log_prob(law, self._values) * self._counts).sum()

    def many(self, vectors: torch.Tensor) -> torch.Tensor:
        parts = vectors.split(max(1, _CHUNK // max(1, len(self._values))))
        heights = torch.cat([self.function.each(self, part) for part in parts])
        return heights.nan_to_num(-math.inf, neginf=-math.inf)

    def prior_draws(self, count: int) -> torch.Tensor:
        parents = (
            [parent[:2] for parent in self._parents]
            if len(self._values)
            else self.function.some_parents
        )
        draws = ([self._counts[:0], *self.function.from_prior(parents)] for _ in range(count))
        return torch.stack(
            [torch.cat([part.flatten().to(self._counts) for part in own]) for own in draws]
        )

    def check_by_row(self, vector: torch.Tensor) -> None:
        """Raise an error if a row's distribution depends on the other rows.

        An intervention gives all rows one value, and that must not change what the value means.
        """
        function = self.function
        if not (rows := len(self._values)):
            return
        sizes = [
            sum(part.numel() for part in function.from_prior([p[:count] for p in self._parents]))
            for count in (1, rows)
        ]
        laws = (
            [function.at(vector, [p[:count] for p in self._parents])[0] for count in (1, rows)]
            if sizes[0] == sizes[1] == len(vector)
            else []
        )
        if laws and laws[1].batch_shape in ((), (1,), (rows,)):
            alone, among = (function.log_prob(law, self._values[:1])[0] for law in laws)
            if torch.isclose(alone, among, equal_nan=True):
                return
        raise ValueError(
            f"The mechanism of {function.name!r} must give each row a distribution that depends on "
            "that row alone, with parameters that all rows share. Center and scale with fixed "
            "numbers, and not with the mean of what it is given."
        )

    def expansion(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Compute the value, the gradient and the Hessian of minus the log density."""
        vector = torch.tensor(point, device=self._counts.device, requires_grad=True)
        with torch.enable_grad():
            loss = -self(vector)
            (slope,) = torch.autograd.grad(loss, vector, create_graph=True)
            axes = torch.eye(len(vector)).to(vector)
            (curvature,) = torch.autograd.grad(slope, vector, axes, is_grads_batched=True)
        if not (loss.isfinite() and slope.isfinite().all() and curvature.isfinite().all()):
            return math.inf, np.zeros_like(point), np.eye(len(point))
        return loss.item(), slope.detach().cpu().numpy(), curvature.cpu().numpy()


def laplace(joint: Joint, start: torch.Tensor | None = None) -> Fit:
    """Fit Laplace's approximation, and correct its evidence by importance sampling.

    The correction changes nothing if the posterior is exactly normal.
    """
    name, starts = joint.function.name, [] if start is None else [start]
    if start is None:
        draws = joint.prior_draws(_STARTS)
        joint.check_by_row(middle := draws.median(0).values)
        starts = [middle, draws[joint.many(draws).argmax()] if len(middle) else middle]
    center = max(
        (_climbed(joint, own) for own in starts),
        key=lambda at: float(joint(at).nan_to_num(-math.inf)),
    )
    height, size = float(joint(center)), len(center)
    parents = listing(joint.function.variables[parent].name for parent in joint.function.parents)
    if not math.isfinite(height):
        raise ValueError(
            f"The mechanism of {name!r} cannot have produced its rows, with the parents "
            f"[{parents}]. See that its distribution allows every value in the column, and its "
            "priors the units."
        )
    if size == 0:
        return Fit(center, center.new_empty(0, 0), height, height)
    factor = cholesky(torch.from_numpy(joint.expansion(center.cpu().numpy())[2]).to(center))
    if factor.isnan().any():
        raise ValueError(
            f"The posterior of the mechanism of {name!r} has no peak, with the parents "
            f"[{parents}]. Give its parameters narrower priors, or fewer ways to fit equally well."
        )
    root = cholesky(torch.cholesky_inverse(factor))
    z = normal(torch_generator(0, center.device), _CORRECTING // 2, size)
    z = torch.cat([z, -z])
    ratios = joint.many(center + z @ root.T) + z.square().sum(1) / 2
    volume = size * math.log(2 * math.pi) / 2 + half_logdet(root) - math.log(len(z))
    return Fit(center, root, height, float(ratios.logsumexp(0) + volume))


def _climbed(joint: Joint, start: torch.Tensor) -> torch.Tensor:
    from scipy.optimize import minimize

    known: dict[bytes, tuple[float, np.ndarray, np.ndarray]] = {}

    def at(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        if (key := point.tobytes()) not in known:
            known[key] = joint.expansion(point)
        return known[key]

    if len(start) == 0 or at(point := start.cpu().numpy())[0] == math.inf:
        return start
    found = minimize(
        lambda point: at(point)[:2],
        point,
        method="trust-exact",
        jac=True,
        hess=lambda point: at(point)[2],
        options={"gtol": 1e-7, "max_trust_radius": 1e12, "maxiter": 300},
    )
    return torch.from_numpy(found.x).to(start)


def by_nuts(joint: Joint, fit: Fit, count: int) -> Fit:
    """Run one chain of NUTS, in the coordinates in which Laplace's normal is standard."""
    if len(fit.center) == 0:
        return fit
    kernel = NUTS(potential_fn=lambda at: -joint(fit.center + fit.root @ at["z"]))
    start = {"z": torch.zeros_like(fit.center)}
    chain = MCMC(kernel, count, _WARMUP, start, disable_progbar=True)
    with torch.enable_grad():
        chain.run()
    z = chain.get_samples()["z"]
    divergent = len(chain.diagnostics()["divergences"]["chain 0"]) / count
    if divergent > _MOST_DIVERGENT or not split_gelman_rubin(z[None]).max() <= _MOST_R_HAT:
        message = (
            f"NUTS has not converged on the mechanism of {joint.function.name!r}, so answers that "
            "rest on it may be wrong. Ask for more draws, or give it narrower priors."
        )
        warn_caller(ConvergenceWarning(message))
    return replace(fit, draws=fit.center + z @ fit.root.T)
