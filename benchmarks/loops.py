"""The compiled inner loops against their twins in torch: a sweep, and a whole run."""

import time

from cases import dense
from harness import arguments, reference_case, show, timed

import pyro_bnstruct as bns
from pyro_bnstruct import compiled
from pyro_bnstruct.infer.mcmc.run import Limits, advance

SWEEPS = 40


def measure(shared, name):
    frame, options, *_ = reference_case(shared, name) if "_" in name else dense(shared, name, "bge")
    record, loops = {"case": name}, compiled.loops
    for label, compiled.loops in (("torch", None), ("C", loops)):
        method = bns.HeatedMCMC(max_sweeps=8000)
        found, record[f"{label}: run s"] = timed(bns.learn, frame, method=method, seed=0, **options)
        checkpoint, start = found.result.of_method.checkpoint, time.perf_counter()
        advance(checkpoint.runs[0].restarted(), checkpoint.target, SWEEPS, Limits())
        record[f"{label}: sweep ms"] = 1000 * (time.perf_counter() - start) / SWEEPS
    return record | {"ratio": record["torch: sweep ms"] / record["C: sweep ms"]}


if __name__ == "__main__":
    args = arguments(__doc__, cases=["child_1000", "alarm_1000", "hepar2_1000", "dense12"])
    show([measure(args.shared, name) for name in args.cases])
