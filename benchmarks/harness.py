"""What the benchmarks share: their inputs, and measuring a job in a process of its own."""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

import pyro_bnstruct as bns

# If this variable of the environment names a file, `show` also adds its table there, in Markdown.
TABLES_FILE = "BENCHMARK_TABLES"


def arguments(description, **options):
    """Parse `--shared`, and each of `options` with its default."""
    parser = argparse.ArgumentParser(description=description)
    default = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=default, help="holds data/ and reference/")
    for name, value in options.items():
        many = isinstance(value, list)
        kind = type(value[0] if many else "" if value is None else value)
        parser.add_argument(f"--{name}", default=value, type=kind, nargs="+" if many else None)
    return parser.parse_args()


def reference_case(shared, name):
    """A case's rows, its arguments for `learn`, and its reference edge probabilities."""
    case = json.loads((shared / "reference/settings.json").read_text())[name]
    options = {key: case.get(key) for key in ("score", "prior", "max_parents", "targets")}
    reference = pd.read_csv(shared / f"reference/{name}.edges.csv", index_col=0)
    return bns.read_csv(shared / case["data"]), options | {"shifts": False}, reference


def true_network(shared, name):
    return bns.CompiledModel.from_bif(shared / f"data/public/networks/{name}.bif")


def largest_error(probs, reference):
    return float((probs - reference).abs().max(axis=None))


def skeleton_f1(posterior, truth):
    found = posterior.compare(truth)
    hits = len(found.correct) + len(found.reversed)
    return 2 * hits / (2 * hits + len(found.false) + len(found.missing))


def timed(function, *args, **kwargs):
    """The result of a call without progress bar or warnings, and its seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bns.ConvergenceWarning)
        start = time.perf_counter()
        result = function(*args, progress=False, **kwargs)
        return result, time.perf_counter() - start


def isolated(job, *args):
    """The dict that `job` returns in a fresh process, with that process's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_memory, job, *args).result()


def by_peer(python, script, patience=None, **job):
    """What one of these scripts answers in JSON, when it is run by the Python of the peers."""
    command = [python, Path(__file__).with_name(f"{script}.py")]
    output = subprocess.check_output(command, input=json.dumps(job), text=True, timeout=patience)
    return json.loads(output)


def _with_memory(job, *args):
    result = job(*args)
    return result | {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}


def show(records):
    print(pd.DataFrame(records).to_string(index=False, float_format="{:.4g}".format), flush=True)
    if path := os.environ.get(TABLES_FILE):
        with open(path, "a", encoding="utf-8") as file:
            file.write(as_markdown(pd.DataFrame(records)))


def as_markdown(table):
    def cell(value):
        if isinstance(value, bool | str):
            return str(value).replace("|", "/")
        return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    rows = [table.columns, ["---"] * table.shape[1], *table.astype(object).to_numpy()]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows) + "\n"
