"""The names of the built-in scores, and the checks on what any score returns."""

from __future__ import annotations

import torch

from ..checks import listing, unknown
from ..data.dataset import Dataset
from .additive import MLik
from .base import Score
from .bge import BGe
from .custom import FunctionScore, ParentSetFunction
from .evidence import Evidence
from .mixed import Mixed
from .penalised import AIC, BIC, MDL, LogLik
from .tables import K2, BDeu

SCORES: dict[str, type[Score]] = {
    "mixed": Mixed,
    "evidence": Evidence,
    "bdeu": BDeu,
    "k2": K2,
    "bic": BIC,
    "aic": AIC,
    "loglik": LogLik,
    "bge": BGe,
    "mlik": MLik,
    "mdl": MDL,
}

# A user's score sees weighted rows repeated in full. This many cells take 1 GiB as float64.
MAX_REPEATED_CELLS = 1 << 27

ScoreLike = str | Score | ParentSetFunction | None


def resolve_score(score: ScoreLike) -> Score:
    """Turn a name, a function or None (the default) into a `Score`."""
    if score is None:
        return Mixed()
    if isinstance(score, Score):
        return score
    if isinstance(score, type):
        raise ValueError(f"score must be an object, such as {score.__name__}(), not its class.")
    if callable(score):
        return FunctionScore(score)
    if not isinstance(score, str) or score not in SCORES:
        raise unknown("score", score, SCORES, "score")
    return SCORES[score]()


def score_name(score: Score) -> str | None:
    """Give the name of a built-in score, or None for any other."""
    return next((name for name, kind in SCORES.items() if type(score) is kind), None)


def _with_repeats(data: Dataset) -> Dataset:
    if data.total > len(data) and data.total * len(data.nodes) > MAX_REPEATED_CELLS:
        raise ValueError(
            f"A score of your own sees every repeat as a row, and {data.total:,} are too many: the "
            f"limit is {MAX_REPEATED_CELLS // len(data.nodes):,}. Use a built-in score."
        )
    return data.repeated


def score_parent_sets(
    score: Score, data: Dataset, children: torch.Tensor, parents: torch.Tensor
) -> torch.Tensor:
    """Score parent sets given the covariates, and refuse NaN, plus infinity or a wrong shape.

    Minus infinity is allowed, and rules a parent set out.
    """
    if len(children) == 0:
        return data.values.new_empty(0)
    if score_name(score) is None:
        data = _with_repeats(data)
    scores = torch.as_tensor(score.adjusted(data, children, parents)).to(data.values)
    if scores.shape != children.shape:
        raise ValueError(
            f"The score returned shape {tuple(scores.shape)} for {len(children)} parent sets. "
            "It must return one number for each."
        )
    if (invalid := ~(scores < torch.inf)).any():
        position = int(invalid.nonzero()[0, 0])
        names = [data.nodes[p] for p in parents[position].tolist() if p < len(data.nodes)]
        raise ValueError(
            f"The score of {data.nodes[children[position]]!r} with the parents "
            f"[{listing(names)}] is {float(scores[position])}. Check these columns for extreme "
            "values, and a score of your own for division by zero."
        )
    return scores
