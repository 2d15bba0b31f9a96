"""Run a Gibby binary on a table and read back its edge probabilities."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

FAST_MIX = ["-FBM", "1000", "-REV", "20", "-MBR", "10"]


def run_gibby(binary, frame, max_parents, iterations, seed):
    """Return the seconds that the process took, and P(row -> column)."""
    codes = frame.apply(lambda column: pd.factorize(column)[0]).to_numpy()
    lines = np.vstack([np.arange(codes.shape[1]), codes.max(0) + 1, codes])
    command = [Path(binary).resolve(), "data.dat", "-d", max_parents, *FAST_MIX]
    command += ["-iter", iterations, "-R", seed + 1]
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "data.dat"), lines, fmt="%d")
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        (result,) = Path(folder, "results").glob("*_gibby_p_*")
        return seconds, pd.DataFrame(np.loadtxt(result), frame.columns, frame.columns)
