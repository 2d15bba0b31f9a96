"""Make the long statistical runs: the tests that are marked `long`, which `make test` leaves out.

They add seeds, tables and rows to the suite's own checks. Further arguments go to pytest.
"""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main([str(Path(__file__).parents[1] / "tests"), "-m", "long", *sys.argv[1:]]))
