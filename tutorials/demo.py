"""The README's example, which also saves its picture as consensus.png."""

import causaldata

import pyro_bnstruct as bns

farmers = causaldata.social_insure.load_pandas().data  # or bns.read_csv("farmers.csv")
before, offer = ["risk_averse", "disaster_prob"], ["default", "intensive"]
farmers = farmers[["address", *before, *offer, "takeup_survey"]]
tiers = [before, offer, "takeup_survey"]  # what came first

posterior = bns.learn(farmers, unit="address", tiers=tiers, seed=0)
print(posterior)
print(posterior.effect("takeup_survey", do={"default": 1}, versus={"default": 0}, seed=0))
print(bns.rank_interventions(posterior, rows=200, candidates=before, seed=0))

model = posterior.compile(posterior.consensus())  # a Pyro model, ready for poutine.do
bns.plots.consensus(posterior).figure.savefig("consensus.png")
