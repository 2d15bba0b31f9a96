"""Seconds to start Python and import the package, beside Pyro alone."""

import subprocess
import sys
import timeit
from functools import partial
from statistics import median

if __name__ == "__main__":
    for module in ("pyro", "pyro_bnstruct"):
        start = partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)
        print(f"{module}: {median(timeit.repeat(start, number=1, repeat=7)):.2f} s")
