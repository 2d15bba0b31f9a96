"""The rivals' side of rivals.py: read a table as JSON, and write its edge probabilities."""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd


def by_ergodic(frame):
    from ergodic.data import tabular
    from ergodic.discovery import graph_posterior

    start, probs = time.perf_counter(), graph_posterior(tabular(frame)).edge_probabilities()
    return probs.to_frame().loc[frame.columns, frame.columns].to_numpy(), start


def by_antecedent(frame):
    """It takes only numbers, so labels become codes."""
    from antecedent.discovery import CiScreenedPosterior, ExactDagPosterior

    labels = frame.select_dtypes(exclude="number")
    frame = frame.assign(**{name: pd.factorize(labels[name], True)[0] for name in labels})
    start, method = (
        time.perf_counter(),
        ExactDagPosterior if frame.shape[1] <= 12 else CiScreenedPosterior,
    )
    return np.array(method().run(frame.astype(float)).edge_marginal_matrix()), start


if __name__ == "__main__":
    job = json.load(sys.stdin)
    with warnings.catch_warnings(record=True) as caught:
        try:
            probs, start = globals()[f"by_{job['rival']}"](pd.DataFrame(job["table"]))
        except Exception as refusal:
            found = {"outcome": f"refused: {refusal}"}
        else:
            kinds = ", ".join({warning.category.__name__ for warning in caught})
            found = {"probs": probs.tolist(), "seconds": time.perf_counter() - start}
            found["outcome"] = kinds or "no warning"
    json.dump(found, sys.stdout)
