"""An allowance of sweeps, and optionally of seconds."""

from __future__ import annotations

import math
import time

from ... import progress


class Budget:
    """Without seconds it never looks at the clock, so a seed fixes what is done within it."""

    def __init__(self, sweeps: int, seconds: float | None = None) -> None:
        self.sweeps = sweeps
        self.spent = 0
        self._seconds = math.inf if seconds is None else max(seconds, 1e-9)
        self._began = time.monotonic()

    @property
    def share_used(self) -> float:
        by_clock = (time.monotonic() - self._began) / self._seconds
        return max(by_clock, self.spent / self.sweeps if self.sweeps else 1)

    def spend(self) -> bool:
        """Count one sweep, if there is room for it."""
        if self.share_used >= 1:
            return False
        self.spent += 1
        progress.advance()
        return True
