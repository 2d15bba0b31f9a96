"""The generalised linear models of the R package abn, which the classical scores fit."""

from __future__ import annotations

import math

import torch

from ..variables.numbers import Counts
from .base import TablePrior
from .cpd import CPD
from .registry import FAMILIES, takes_table
from .regression import Regression, RegressionCPD
from .rows import Rows
from .selection import Predictor
from .table import Table
from .terms import States, Term, Trend
from .variational import corrected_for_separation

# This is the standard deviation of abn's default prior on a coefficient, whose precision is 0.001.
ABN_SCALE = math.sqrt(1000)


def linear_term(rows: Rows, parent: int) -> Term:
    """Code a parent as abn does.

    A label gets an indicator for each state but the first, a count enters as it is, and any other
    number is standardised.
    """
    variable = rows.variables[parent]
    if variable.labelled:
        return States(parent, variable, first=1)
    if isinstance(variable, Counts):
        return Trend(parent, variable)
    return Trend(parent, variable, rows.marginal(parent).mean, rows.marginal(parent).scale)


def linear_mechanism(rows: Rows, node: int, table_prior: TablePrior) -> Regression:
    return FAMILIES[rows.variables[node].family].linear(rows, node, table_prior)


def fit_linear(mechanism: Regression, parents: tuple[int, ...], scale: float) -> RegressionCPD:
    """Fit the regression under a prior of Normal(0, scale) on every coefficient."""
    terms = [linear_term(mechanism.rows, parent) for parent in parents]
    columns = 1 + sum(len(term.sizes) for term in terms)
    prior = mechanism.vague_prior(columns, scale)
    predictor = Predictor(terms, torch.full((columns,), scale))
    # Under a vague prior the posterior can be so flat that even a long step gains little.
    cpd = mechanism.fit_predictor(parents, predictor, prior, tolerance=1e-8)
    cpd.posterior = corrected_for_separation(
        mechanism, mechanism.design(terms), prior, cpd.posterior
    )
    return cpd


def fit_classical(mechanism: Regression, parents: tuple[int, ...]) -> CPD:
    """Fit a table if the family and the parents allow one, and otherwise abn's regression."""
    rows = mechanism.rows
    if takes_table(mechanism.variable, (rows.variables[p] for p in parents)):
        return Table(rows, mechanism.node, mechanism.table_prior).fit(parents)
    return fit_linear(mechanism, parents, ABN_SCALE)
