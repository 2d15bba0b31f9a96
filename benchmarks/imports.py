"""Seconds to start Python and import the package, beside Pyro alone."""

import subprocess
import sys
import timeit
from functools import partial
from statistics import median

from harness import arguments, show


def seconds(module):
    start = partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)
    return median(timeit.repeat(start, number=1, repeat=5))


if __name__ == "__main__":
    modules = arguments(__doc__, modules=["pyro", "pyro_bnstruct"]).modules
    show([{"import": module, "s": seconds(module)} for module in modules])
