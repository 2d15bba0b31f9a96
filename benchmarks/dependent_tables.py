"""Simulated tables whose rows depend on each other. Their columns are unrelated."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def persistent(rng, rows, columns, rho):
    """Stationary series of unit variance with this autocorrelation, or random walks for 1."""
    noise = rng.normal(size=(rows + 300, columns))
    return lfilter([(1 - rho**2) ** 0.5 or 1], [1, -rho], noise, axis=0)[300:]


def unrelated(kind, seed, rows=1000, columns=8):
    rng = np.random.default_rng(seed)
    noise, steps = rng.normal(size=(rows, columns)), np.arange(rows)[:, None]
    sizes = rng.uniform(2, 6, columns) * rng.choice([-1, 1], columns)
    kinds = {
        "independent": lambda: noise,
        "0.8": lambda: persistent(rng, rows, columns, 0.8),
        "0.95": lambda: persistent(rng, rows, columns, 0.95),
        "walks": lambda: persistent(rng, rows, columns, 1),
        "trends": lambda: noise + 2 * sizes * steps / rows,
        "curved trends": lambda: (
            noise + sizes * np.exp(steps / rows * rng.uniform(0.5, 2, columns))
        ),
        "weeks": lambda: noise + 2 * rng.normal(size=(7, columns))[steps[:, 0] % 7],
        "years": lambda: noise + sizes * np.sin(steps / 58.13 + rng.uniform(0, 6, columns)),
        "panel": lambda: noise + rng.normal(size=(rows // 25, columns)).repeat(25, 0),
        "copies": lambda: noise[: rows // 10].repeat(10, 0),
        "some drift": lambda: np.where(
            np.arange(columns) % 2, noise, persistent(rng, rows, columns, 0.98)
        ),
        "labels": lambda: persistent(rng, rows, columns, 0.97) > 0,
    }
    return pd.DataFrame(kinds[kind](), columns=[f"x{i}" for i in range(columns)])
