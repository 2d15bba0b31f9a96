"""Held-out log loss on real tables, beside the consensus graph and gradient boosting.

It needs scikit-learn, which pgmpy brings.
"""

import warnings

import numpy as np
import pandas as pd
from harness import arguments, show, timed
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier

import pyro_bnstruct as bns

TARGETS = {"anes96": "vote", "fcv": "FCV", "coronary": "Smoking", "nhefs": "death"}
NHEFS = ["death", "sex", "race", "age", "education", "income", "smokeintensity", "smokeyrs"]
NHEFS += ["exercise", "active", "wt71", "cholesterol", "sbp", "dbp"]
FOLDS = 5


def losses(frame, node):
    """Of each row, from the fold that held it out."""
    folds, parts = np.random.default_rng(0).permutation(len(frame)) % FOLDS, []
    features, labels = pd.get_dummies(frame.drop(columns=node)), frame[node].to_numpy()
    for held in (folds == fold for fold in range(FOLDS)):
        posterior, _ = timed(bns.learn, frame[~held], seed=0)
        models = {"posterior": posterior, "consensus": posterior.compile(posterior.consensus())}
        chances = {name: model.predict(frame[held], node) for name, model in models.items()}
        filled = features.fillna(features[~held].median())
        for name, peer, inputs in [
            ("boosting", GradientBoostingClassifier(random_state=0), filled),
            ("histogram boosting", HistGradientBoostingClassifier(random_state=0), features),
        ]:
            found = peer.fit(inputs[~held], labels[~held]).predict_proba(inputs[held])
            chances[name] = pd.DataFrame(found, columns=peer.classes_)
        own = {
            name: table.to_numpy()[np.arange(held.sum()), table.columns.get_indexer(labels[held])]
            for name, table in chances.items()
        }
        parts.append(-np.log(pd.DataFrame(own)))
    return pd.concat(parts)


def measure(shared, name):
    """Each mean loss, with the standard error of its gap to the posterior's in brackets."""
    frame = bns.read_csv(shared / f"data/public/{name}.csv")
    found = losses(frame[NHEFS] if name == "nhefs" else frame, TARGETS[name])
    errors = found.sub(found["posterior"], axis=0).sem().drop("posterior")
    cells = {model: f"{found[model].mean():.3f} ({error:.3f})" for model, error in errors.items()}
    return {"table": name, "label": TARGETS[name], "posterior": found["posterior"].mean()} | cells


if __name__ == "__main__":
    args = arguments(__doc__, tables=list(TARGETS))
    warnings.simplefilter("ignore", bns.ConvergenceWarning)
    show([measure(args.shared, name) for name in args.tables])
