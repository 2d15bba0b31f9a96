"""How often the 90% interval of `effect` covers the truth, from the table to the answer."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import arguments, show
from joblib import Parallel, delayed

import pyro_bnstruct as bns

TRUTH_ROWS = 2_000_000


def normal(rng, drive):
    return drive + rng.normal(size=len(drive))


@dataclass(frozen=True)
class Design:
    """Covariates each add `confounding` to the treatment's log odds, and `strength` to the drive
    of the outcome. The treatment adds `effect`, and `interaction` times the first covariate.
    """

    effect: float = 0.5
    covariates: int = 3
    confounding: float = 0.5
    strength: float = 0.5
    interaction: float = 0.0
    mediated: float = 0.0
    dose: bool = False
    gaps: float = 0.0
    outcome: object = normal

    def table(self, rows, seed, x=None):
        rng = np.random.default_rng(seed)
        c = rng.normal(size=(rows, self.covariates))
        c[:, -1] = np.sign(c[:, -1])
        pull = self.confounding * c.sum(1) + rng.logistic(size=rows)
        x = (pull / 2 if self.dose else (pull > 0) * 1) if x is None else np.full(rows, x)
        drive = self.strength * c.sum(1) + (self.effect + self.interaction * c[:, 0]) * x
        drive += self.interaction * c[:, 0] * c[:, 1] + self.dose * x**2 / 4
        frame = pd.DataFrame(c).add_prefix("c").assign(x=x)
        if self.mediated:
            frame["m"] = normal(rng, x + c[:, 0] / 2)
            drive += self.mediated * frame["m"].to_numpy()
        return frame.assign(y=self.outcome(rng, drive))

    def blanked(self, frame, seed):
        """Cells are missing more often where the first covariate, which stays, is high."""
        chances = self.gaps * (1 + np.tanh(frame[["c0"]].to_numpy()))
        lost = np.random.default_rng([seed, 1]).random(frame.shape) < chances
        return frame.mask(lost & (frame.columns != "c0"))

    def truth(self):
        treated, control = (self.table(TRUTH_ROWS, 0, x)["y"].mean() for x in (1, 0))
        return treated - control


DESIGNS = {
    "no effect": Design(effect=0),
    "weak effect": Design(effect=0.15),
    "strong effect": Design(effect=2),
    "weak confounders": Design(covariates=8, confounding=0.15, strength=0.1),
    "mediator": Design(effect=0.1, mediated=0.3),
    "interactions": Design(interaction=1),
    "skewed": Design(outcome=lambda rng, d: np.exp(normal(rng, d / 2))),
    "two-humped": Design(outcome=lambda rng, d: normal(rng, d + 6 * rng.binomial(1, 0.4, len(d)))),
    "count": Design(outcome=lambda rng, d: rng.negative_binomial(3, 3 / (3 + np.exp(1 + d)))),
    "binary": Design(outcome=lambda rng, d: (d - 1 > rng.logistic(size=len(d))) * 1),
    "rare event": Design(outcome=lambda rng, d: (d - 4 > rng.logistic(size=len(d))) * 1),
    "numeric treatment": Design(dose=True),
    "poor overlap": Design(confounding=2, interaction=0.3),
    "20% gaps": Design(gaps=0.2),
}


def interval(design, rows, seed):
    frame = design.blanked(design.table(rows, seed), seed)
    tiers = [list(frame.columns[: design.covariates]), *frame.columns[design.covariates :]]
    with warnings.catch_warnings(action="ignore"):
        posterior = bns.learn(frame, tiers=tiers, seed=seed, progress=False)
        effect = posterior.effect("y", do={"x": 1}, versus={"x": 0}, seed=seed)
    return effect.mean, effect.lower, effect.upper


if __name__ == "__main__":
    args = arguments(__doc__, tables=200, first=1000, rows=500, designs=list(DESIGNS))
    records = []
    for name in args.designs:
        design, seeds = DESIGNS[name], range(args.first, args.first + args.tables)
        jobs = (delayed(interval)(design, args.rows, seed) for seed in seeds)
        truth, (means, lower, upper) = design.truth(), np.transpose(Parallel(2)(jobs))
        record = {
            "design": name,
            "truth": truth,
            "bias": means.mean() - truth,
            "deviation": means.std(),
            "coverage": np.mean((lower <= truth) & (truth <= upper)),
            "width": np.mean(upper - lower),
        }
        records.append(record)
    show(records)
