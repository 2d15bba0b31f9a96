"""Support for ChiRho's counterfactual handlers: a unit keeps its noise in every world."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution, constraints
from pyro.poutine.messenger import Messenger

from ..mechanisms.cpd import CPD, Parents


def shared_between_worlds(site: Any, cpd: CPD, parameters: torch.Tensor, parents: Parents) -> Any:
    """Make a node's distribution share its noise between any worlds of ChiRho's."""
    indexed = sys.modules.get("chirho.indexed.ops")
    axes = [frame.dim for frame in indexed.get_index_plates().values()] if indexed else []
    return _SharedNoise(site, cpd, parameters, parents, axes, []) if axes else site


class _SharedNoise(TorchDistribution):
    """A site's distribution that uses one uniform noise along all the `axes` of ChiRho's worlds.

    `observed` holds any values that were observed in the first world, the factual one. The noise is
    then drawn from the range that leads to the last of them.
    """

    # ChiRho learns the device from a tensor that is listed here.
    arg_constraints: ClassVar[dict[str, Any]] = {"parameters": constraints.real}

    def __init__(
        self,
        site: Any,
        cpd: CPD,
        parameters: torch.Tensor,
        parents: Parents,
        axes: list[int],
        observed: list[torch.Tensor],
    ) -> None:
        self._site, self._parts, self.observed = site, (cpd, parameters, parents, axes), observed
        self.has_rsample, self.parameters = site.has_rsample, parameters
        super().__init__(site.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self._site.support

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> _SharedNoise:
        return _SharedNoise(self._site.expand(batch_shape), *self._parts, self.observed)

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        """Refuse the values of several worlds, unless only the factual one is being observed.

        Given the factual value, the others follow from the same noise, and so have no density.
        """
        cpd, _, _, axes = self._parts
        shape = torch.broadcast_shapes(value.shape, self.batch_shape)
        is_split = any(-axis <= len(shape) and shape[axis] > 1 for axis in axes)
        if is_split and not any(value is seen for seen in self.observed):
            raise NotImplementedError(
                f"ChiRho's worlds share the noise of {cpd.variables[cpd.node].name!r}, so its "
                "counterfactual value has no density, which SVI and NUTS need. Condition on whole "
                "factual rows and sample forwards with Predictive, or call `counterfactual`, which "
                "also takes rows with gaps."
            )
        return self._site.log_prob(value)

    def rsample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        cpd, parameters, parents, axes = self._parts
        call = partial(cpd.broadcast, parameters, parents)
        shape = self.shape(torch.Size(sample_shape))
        noise = torch.rand(shape, dtype=torch.float64, device=parameters.device)
        for seen in self.observed[-1:]:
            bounds = call(
                lambda *arguments: torch.stack(cpd.noise(*arguments), 2), seen.expand(shape)
            )
            noise = bounds[..., 0].lerp(bounds[..., 1], noise)
        for axis in (axis for axis in axes if -axis <= len(shape)):
            noise = noise.narrow(axis, 0, 1)
        values = call(cpd.quantile, noise.expand(shape))
        return values.long() if isinstance(self._site, torch.distributions.Categorical) else values


class Abduction(Messenger):
    """A handler that passes what ChiRho's `condition` observes to the site's distribution.

    The counterfactual worlds then keep the noise of the observed value.
    """

    def _pyro_observe(self, msg: Any) -> None:
        site, value = msg["args"][:2]
        if isinstance(site, _SharedNoise) and value is not None:
            site.observed.append(torch.as_tensor(value))
