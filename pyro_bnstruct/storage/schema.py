"""All that a file of the present format holds: the keys of its header, and its arrays.

Nothing else can be written or read, so no change to the package's classes changes the format by
accident. To change it, raise `VERSION`, add a migration, and add a file to tests/data.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypedDict

FORMAT, VERSION = "pyro_bnstruct.posterior", 7

Label = Any
"""A state or the name of a condition, as `labels.py` writes it."""


class ClockEntry(TypedDict):
    kind: str
    unit: str
    zone: str | None


class VariableEntry(TypedDict):
    name: str
    role: str
    family: str
    stated: bool
    states: list[Label]
    declared: bool
    clock: ClockEntry | None


class CalendarEntry(TypedDict):
    column: str
    kind: str
    step: float
    detail: str | int | None
    zone: str | None


class PlacesEntry(TypedDict):
    unit_column: str | None
    labels: list[Label]
    calendar: CalendarEntry | None
    origin: float


class SeriesEntry(TypedDict):
    """The series that a table was lagged from. A cycle's period is null for a trend."""

    variables: list[VariableEntry]
    varying: list[int]
    drifting: list[int]
    lags: int
    cycles: list[tuple[float | None, bool]]


class RowsEntry(TypedDict):
    """The units and times that the user named, and whether the rows depend on each other."""

    places: PlacesEntry | None
    series: SeriesEntry | None
    are_dependent: bool


class ShiftsEntry(TypedDict):
    search: bool
    known: list[tuple[Label, list[str]]]
    baseline: Label
    held: list[tuple[Label, dict[str, float]]] | None
    followed: list[tuple[Label, str]]


class ScoreEntry(TypedDict):
    """A built-in score's name and options, or what queries need of a user's score.

    A user's score has no name. Its `cell_priors` list (states, parent configurations, prior count
    of a cell) for each shape of table in the drawn graphs.
    """

    name: str | None
    options: dict[str, float]
    cell_priors: list[tuple[int, int, float]]


class MethodEntry(TypedDict):
    name: str
    options: dict[str, Any]


class SettingsEntry(TypedDict):
    score: ScoreEntry
    prior: str | dict[str, Any]
    method: MethodEntry
    max_parents: int | dict[str, int] | None
    required: Any
    forbidden: Any
    tiers: Any
    candidates: Any
    seed: int
    effort: float
    directions: str
    targets: str | None
    weights: str | None
    conditions: str | None
    shifts: ShiftsEntry


class MechanismsEntry(TypedDict):
    """The parents that each of a user's mechanisms reads, and the mechanisms' fits.

    Each fit is keyed by a digest, and holds its log joint density at the mode and its log evidence.
    """

    reads: dict[str, list[str]]
    fits: dict[str, tuple[float, float]]


class RecordEntry(TypedDict):
    """The diagnostics of one MCMC run. An acceptance rate is null at a level without the move."""

    acceptance: dict[str, list[float | None]]
    step_moves: list[str]
    warmup_sweeps: int
    sweeps: int


class RunEntry(TypedDict):
    """The counters and tuned settings that one MCMC run needs in order to continue."""

    seed: int
    thin: int
    began: int
    sweeps: int
    work: float
    warm: bool
    interrupted: bool
    parity: int
    shortlist_length: int
    own_steps: dict[str, float]
    own_work: float
    blocks_per_listing: int
    kept_every: int
    swaps: int
    tried: dict[str, int]
    changed: dict[str, list[float]]
    steps: list[list[str]] | None


class ChainsEntry(TypedDict):
    starts: list[int]
    narrowed: bool
    seed: int
    exact_draws: int
    runs: list[RunEntry]


class GraphsEntry(TypedDict):
    """The part of any drawn graphs that is not in arrays."""

    starts: list[int]
    doubts: list[str]
    interrupted: bool
    pruning_bound: float


class ResultEntry(GraphsEntry):
    """A method's result. Each key is empty but for exact inference, bagging or MCMC."""

    log_evidence: float | None
    log_prior_total: float | None
    failures: list[str]
    runs: list[RecordEntry]
    chains: ChainsEntry | None


class Header(TypedDict):
    format: str
    version: int
    variables: list[VariableEntry]
    conditions: list[Label]
    rows: RowsEntry
    settings: SettingsEntry
    mechanisms: MechanismsEntry
    result: ResultEntry
    cautious: GraphsEntry | None
    """The graphs of the second stage, if there is one. `result` is then the method's own."""


SCORE_OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("mixed", "evidence", "bdeu"), ("ess",)),
    **dict.fromkeys(("k2", "bic", "aic", "loglik", "bge", "mdl"), ()),
    "mlik": ("scale",),
}
METHOD_OPTIONS: dict[str, tuple[str, ...]] = {
    "mcmc": (
        *("moves", "temperatures", "heating", "ladders", "draws", "thin", "warmup", "start"),
        *("precision", "max_sweeps", "time_limit", "tolerance", "runs", "n_jobs", "record_steps"),
    ),
    "exact": ("draws", "tolerance"),
    "bagged": ("resamples", "n_jobs"),
    "bootstrap": ("replicates", "n_jobs"),
}


class Array(NamedTuple):
    """An array's NumPy type, and the names of its axes.

    Axes of one name are equally long throughout the file. A name that starts with a dot holds only
    within the array's own run or fit. A type of None stands for any.
    """

    dtype: str | None
    axes: str


def _within(folder: str, **arrays: tuple[str | None, str]) -> dict[str, Array]:
    return {folder + name: Array(*array) for name, array in arrays.items()}


_PRECISION = dict.fromkeys(("probs", "se", "ess", "r_hat", "dissent"), ("float64", "nodes nodes"))

# A star stands for the number of a run, or the digest of a fit.
ARRAYS: dict[str, Array] = {
    **_within(
        "",
        values=("float64", "rows columns"),
        intervened=("bool", "rows columns"),
        counts=("int64", "rows"),
        conditions=("int64", "rows"),
        units=("int64", "rows"),
        ticks=("float64", "rows"),
        parents=("int64", "sets width"),
        choices=(None, "draws ladders nodes"),
        scores=("float64", "graphs"),
        places=("int16", "graphs nodes"),
        allowed=("bool", "nodes nodes"),
        limits=("int64", "nodes"),
        shift_chances=("float64", "sets conditions"),
        exact_edge_probs=("float64", "nodes nodes"),
    ),
    **_within(
        "series/",
        values=("float64", "steps series_columns"),
        intervened=("bool", "steps series_columns"),
        counts=("int64", "steps"),
        conditions=("int64", "steps"),
        units=("int64", "steps"),
        ticks=("float64", "steps"),
    ),
    **_within(
        "mechanisms/*/",
        center=(None, ".parameters"),
        root=(None, ".parameters .parameters"),
        draws=(None, ".draws .parameters"),
    ),
    **_within("edges/", **_PRECISION),
    **_within(
        "cautious/",
        parents=("int64", "cautious_sets cautious_width"),
        choices=(None, "cautious_draws cautious_ladders nodes"),
        scores=("float64", "cautious_graphs"),
        places=("int16", "cautious_graphs nodes"),
        allowed=("bool", "nodes nodes"),
        limits=("int64", "nodes"),
        shift_chances=("float64", "cautious_sets conditions"),
        **_PRECISION,
    ),
    **_within(
        "run*/",
        betas=("float64", ".levels"),
        traces=("float64", ".draws .ladders .levels"),
        swap_rates=("float64", ".pairs"),
        round_trips=("int64", ".ladders"),
        step_acceptance=("float64", ".steps .levels"),
    ),
    **_within(
        "chains/",
        parents=("int16", "table_rows table_width"),
        scores=("float64", "table_rows"),
        log_weights=("float64", "table_rows"),
        start=("int64", "nodes"),
    ),
    **_within(
        "chains/run*/",
        rows=("int64", ".chains nodes"),
        orders=("int64", ".slots nodes"),
        slots=("int64", ".ladders .levels"),
        heading=("int64", ".slots"),
        betas=("float64", ".levels"),
        affinity=("float64", "nodes nodes"),
        chances=("float32", "table_rows"),
        candidates=("int64", "nodes .candidates"),
        jumps=("int64", ".jumps two .jump_size"),
        jump_odds=("float64", ".jumps"),
        swap_chance=("float64", ".pairs"),
        round_trips=("int64", ".ladders"),
        steps=("float64", ".sweeps .steps .levels"),
        draws=("int32", ".draws .ladders nodes"),
        traces=("float64", ".draws .ladders .levels"),
    ),
    **_within("chains/run*/scouts/", **_PRECISION),
    **_within(
        "chains/run*/completions/",
        cells=("int16", ".chains cells"),
        latent=("float64", ".chains latent"),
        moments=("float64", ".chains views coded_columns coded_columns"),
    ),
    **_within(
        "chains/run*/kept/",
        rows=("int64", ".kept .chains nodes"),
        cells=("int16", ".kept .chains cells"),
        latent=("float32", ".kept .chains latent"),
    ),
    **_within(
        "chains/gaps/layout/",
        values=("float64", "coded_rows blocks"),
        counts=("float64", "coded_rows"),
        states=("int64", "blocks"),
        codes=("int16", "blocks coded_rows"),
        shares=("float64", "blocks states"),
        columns=("float64", "coded_rows coded_columns"),
        offsets=("float64", "offset_rows coded_columns"),
        column_starts=("int64", "block_ends"),
        state_columns=("int64", "blocks states"),
        conditions=("int64", "coded_rows"),
        holds=("bool", "views experiments"),
        priors=("float64", "views coded_columns coded_columns"),
        node_views=("int64", "nodes groups"),
        set_views=("int64", "blocks"),
        cell_starts=("int64", "block_ends"),
        cell_rows=("int64", "cells"),
        readings=("int64", "blocks"),
    ),
    **_within(
        "chains/gaps/terms/",
        views=("int64", "terms"),
        members=("int16", "terms members"),
        coefficients=("float64", "terms four"),
        parent_sets=("int64", "table_rows groups two"),
        standing=("int64", "standing"),
        signs=("float64", "standing"),
    ),
}
FIXED_AXES = {"two": 2, "four": 4}


def names_within(folder: str) -> list[str]:
    """List the arrays that the schema declares in a folder."""
    return [path.removeprefix(folder) for path in ARRAYS if path.startswith(folder)]
