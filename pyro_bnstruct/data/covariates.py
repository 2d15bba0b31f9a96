"""The covariates in `adjust`, which must be complete, and whose whole numbers often name groups."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..checks import listing
from ..variables.labels import MAX_STATES, distinct_labels

# Whole numbers or text name groups, such as sites, if they average at least so many rows per value.
_ROWS_PER_GROUP = 3


def require_no_gaps(covariates: pd.DataFrame) -> None:
    """Refuse covariates that have missing cells."""
    if gappy := list(covariates.columns[covariates.isna().any()]):
        raise ValueError(
            f"Cells are missing in {listing(gappy)}, which `adjust` needs in every row. Give the "
            "gaps a label of their own, or make it a variable in the first of the `tiers`."
        )


def group_families(covariates: pd.DataFrame, counts: np.ndarray) -> dict[str, str]:
    """Give the family "categorical" to each covariate whose values name groups."""
    return {name: "categorical" for name, own in covariates.items() if _are_groups(own, counts)}


def _are_groups(column: pd.Series, counts: np.ndarray) -> bool:
    labels = distinct_labels(column)[1]
    codes = all(
        isinstance(x, str | int) or (isinstance(x, float) and x.is_integer()) for x in labels
    )
    return codes and len(labels) <= min(MAX_STATES, counts.sum() / _ROWS_PER_GROUP)
