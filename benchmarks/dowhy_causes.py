"""DoWhy's side of root_causes.py: read a job as JSON, and write each row's first cause."""

import json
import sys
import time

import networkx as nx
import pandas as pd
from dowhy import gcm

if __name__ == "__main__":
    node = (job := json.load(sys.stdin))["node"]
    usual, rows = pd.DataFrame(job["usual"]), pd.DataFrame(job["rows"])
    graph = nx.DiGraph(map(tuple, job["edges"]))
    graph.add_node(node)
    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)
    gcm.util.general.set_random_seed(0)
    start = time.perf_counter()
    # Only the node's causes are fitted, which spares DoWhy time.
    model = gcm.InvertibleStructuralCausalModel(
        graph.subgraph({node, *nx.ancestors(graph, node)}).copy()
    )
    gcm.auto.assign_causal_mechanisms(model, usual)
    gcm.fit(model, usual)
    causes = pd.DataFrame(gcm.attribute_anomalies(model, node, rows)).idxmax(axis=1)
    json.dump({"causes": causes.tolist(), "seconds": time.perf_counter() - start}, sys.stdout)
