"""This measures the CPU time of reading files of 100 MB, beside pandas."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import arguments, show

import pyro_bnstruct as bns

COLUMNS = {
    "numbers": lambda rng, rows: rng.normal(size=rows).round(6),
    "codes": lambda rng, rows: rng.integers(5, size=rows),
    "labels": lambda rng, rows: rng.choice(["low", "average", "high", "None"], rows),
    "names": lambda rng, rows: np.char.add("n", rng.integers(10**9, size=rows).astype(str)),
}
KINDS = {name: [name] * 12 for name in ("numbers", "codes", "labels")}
KINDS |= dict.fromkeys(
    ["mixed", "mixed, as R writes it"], (*["numbers", "codes", "labels"] * 4, "names")
)


def write(path, kind, megabytes):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"v{i}": COLUMNS[c](rng, 200_000) for i, c in enumerate(KINDS[kind])})
    options = {"index": False}
    if "R" in kind:
        frame, options = frame.mask(rng.random(frame.shape) < 0.02), {"na_rep": "NA"}
    times = round(megabytes * 1e6 / len(frame.to_csv(**options)))
    pd.concat([frame] * times, ignore_index=True).to_csv(path, **options)


def seconds(read, path):
    start = time.process_time()
    read(path)
    return time.process_time() - start


if __name__ == "__main__":
    args = arguments(__doc__, megabytes=100)
    with tempfile.TemporaryDirectory() as folder:
        path, records = Path(folder, "rows.csv"), []
        for kind in KINDS:
            write(path, kind, args.megabytes)
            theirs, ours = (
                min(seconds(read, path) for _ in range(2)) for read in (pd.read_csv, bns.read_csv)
            )
            size = path.stat().st_size / 1e6
            records.append(
                {
                    "file": kind,
                    "MB": size,
                    "pandas s": theirs,
                    "our s": ours,
                    "ratio": ours / theirs,
                }
            )
    show(records)
