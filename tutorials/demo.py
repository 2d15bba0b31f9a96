"""From rows to a posterior over DAGs to an intervention, on data from the Sachs network."""

import pandas as pd

import pyro_bnstruct as bns

network = bns.datasets.sachs()
cells = pd.concat(
    [
        network.simulate(1000, seed=0),
        network.simulate(500, do={"PKA": "LOW"}, seed=1).assign(target="PKA"),
        network.simulate(500, do={"Mek": "HIGH"}, seed=2).assign(target="Mek"),
    ],
    ignore_index=True,
)

posterior = bns.learn(cells, targets="target", seed=0)
posterior.summary()
print("\nP(row -> column)")
print(posterior.edge_probs().round(2).to_string())
print("\nP(Akt | do(PKA = LOW)), and its value in the network that made the data")
answer = posterior.query("Akt", do={"PKA": "LOW"}, seed=0)
print(answer.assign(truth=network.query("Akt", do={"PKA": "LOW"})["mean"]).round(3))
