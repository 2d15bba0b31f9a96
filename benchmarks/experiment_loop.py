"""Expected SHD over four experiments of 100 rows, after 200 observed rows, on paired seeds."""

import warnings

import numpy as np
import pandas as pd
from harness import arguments, show, true_network
from joblib import Parallel, delayed
from shifted import World

import pyro_bnstruct as bns

ROUNDS, ROWS = 4, 100
STRATEGIES = ["information_gain", "likelihood_ratio", "random", "observe"]


class SoftWorld:
    """Ten linear-normal variables, which an experiment can only move by one deviation."""

    def __init__(self, seed):
        self._world = world = World("numeric", seed, edges=10)
        self.dag = bns.DAG(sorted(world.names), world.edges)
        spreads = world.rows(5000).std().round(1)
        self.settings = [{name: bns.Shift(float(by))} for name, by in spreads.items()]

    def simulate(self, rows, do=(), seed=None):
        moved = {self._world.names.index(name): shift.by for name, shift in dict(do).items()}
        return self._world.rows(rows, moved=moved, rng=np.random.default_rng(seed))


def trial(network, seed, simulations, strategies):
    """Each strategy starts from the same rows, and its experiments meet the same noise."""
    warnings.simplefilter("ignore", bns.ConvergenceWarning)
    if soft := network is None:
        network = SoftWorld(seed)
        settings = network.settings
    else:
        settings = [{name: state} for name, states in network.states.items() for state in states]
    rng = np.random.default_rng(seed)
    observed, *noise = rng.integers(2**31, size=1 + ROUNDS).tolist()
    first = bns.learn(network.simulate(200, seed=observed), seed=seed, progress=False)
    # Shuffled, because the likelihood ratio ties over a variable's states.
    settings = [settings[i] for i in rng.permutation(len(settings))]
    curves = {}
    for strategy in (s for s in strategies if not (soft and s == "likelihood_ratio")):
        seeds = iter(noise)

        def perform(do, rows, seeds=seeds):
            return network.simulate(rows, do=do, seed=next(seeds))

        posteriors = [first]
        if strategy in ("random", "observe"):
            for pick in rng.integers(len(settings), size=ROUNDS):
                do = settings[pick] if strategy == "random" else {}
                posteriors += [bns.update(posteriors[-1], perform(do, ROWS), do=do, progress=False)]
        else:
            options = {"criterion": strategy, "candidates": [*settings, {}], "progress": False}
            if strategy == "information_gain":
                options["simulations"] = simulations
            history = bns.run_experiments(
                first, perform, ROWS, rounds=ROUNDS, min_gain=0, seed=seed, **options
            )
            if history.error:
                raise history.error
            posteriors += [step.posterior for step in history.steps]
        curves[strategy] = [posterior.compare(network.dag).expected_shd for posterior in posteriors]
    return pd.DataFrame(curves)


if __name__ == "__main__":
    args = arguments(
        __doc__,
        networks=["sachs", "child", "soft"],
        seeds=20,
        simulations=320,
        jobs=2,
        strategies=STRATEGIES,
    )
    records = []
    for name in args.networks:
        network = None if name == "soft" else true_network(args.shared, name)
        tasks = (
            delayed(trial)(network, seed, args.simulations, args.strategies)
            for seed in range(args.seeds)
        )
        curves = pd.concat(Parallel(args.jobs)(tasks))
        ends = {"before": curves.loc[[0]].iloc[:, 0], **curves.loc[[ROUNDS]]}
        cells = {key: f"{shd.mean():.1f} ± {shd.sem():.1f}" for key, shd in ends.items()}
        records.append({"network": name} | cells)
    show(records)
