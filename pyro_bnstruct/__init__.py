"""Posteriors over Bayesian-network structures, and experimental design, for Pyro."""

from . import datasets, plots
from .api import compile_model, extend, learn, load, local_scores, score, search, update
from .checks import ConvergenceWarning, ExtrapolationWarning
from .data.reading import read_csv
from .design.best import best_interventions
from .design.loop import History, run_experiments
from .design.ranking import choose_batch, rank_interventions
from .graph.comparison import Comparison, compare
from .graph.dag import DAG
from .graph.equivalence import EquivalenceClass
from .infer.bagged import Bagged
from .infer.bootstrap import Bootstrap
from .infer.exact.method import Exact
from .infer.mcmc.method import HeatedMCMC
from .infer.pyro_kernel import DAGKernel
from .mechanisms.own.catalogue import ByNUTS
from .models.compiled import CompiledModel
from .models.effects.effect import Effect
from .models.series.unrolled import UnrolledModel
from .posterior.posterior import GraphPosterior
from .scores.additive import MLik
from .scores.base import Score
from .scores.bge import BGe
from .scores.evidence import Evidence
from .scores.jkl import read_jkl
from .scores.mixed import Mixed
from .scores.penalised import AIC, BIC, MDL, LogLik
from .scores.stored import LocalScores
from .scores.tables import K2, BDeu
from .space.priors import EdgePrior
from .variables.actions import Condition, Scale, Shift

__version__ = "0.7.0"

__all__ = [
    "AIC",
    "BIC",
    "DAG",
    "K2",
    "MDL",
    "BDeu",
    "BGe",
    "Bagged",
    "Bootstrap",
    "ByNUTS",
    "Comparison",
    "CompiledModel",
    "Condition",
    "ConvergenceWarning",
    "DAGKernel",
    "EdgePrior",
    "Effect",
    "EquivalenceClass",
    "Evidence",
    "Exact",
    "ExtrapolationWarning",
    "GraphPosterior",
    "HeatedMCMC",
    "History",
    "LocalScores",
    "LogLik",
    "MLik",
    "Mixed",
    "Scale",
    "Score",
    "Shift",
    "UnrolledModel",
    "best_interventions",
    "choose_batch",
    "compare",
    "compile_model",
    "datasets",
    "extend",
    "learn",
    "load",
    "local_scores",
    "plots",
    "rank_interventions",
    "read_csv",
    "read_jkl",
    "run_experiments",
    "score",
    "search",
    "update",
]
