"""Each public call documents its arguments, and has an example that runs.

An example may use the names `bns`, `np`, `pd` and `torch`. That of a method may also use the names
that the example of its class has made.
"""

import doctest
import inspect
import re
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch

import pyro_bnstruct as bns
from pyro_bnstruct.posterior.diagnostics import Diagnostics

RESULTS = [bns.Comparison, bns.CompiledModel, bns.Effect, bns.EquivalenceClass, bns.GraphPosterior]
RESULTS += [bns.History, bns.LocalScores, bns.UnrolledModel, Diagnostics]
"""The package makes these, so their own arguments are not the user's."""
WITH_METHODS = [*RESULTS, bns.DAG, bns.DAGKernel]
FOR_THE_PACKAGE = {
    *("checker", "at_sites", "matrix", "of", "from_marks", "limit", "candidates", "in_order"),
    *("less_prior", "for_data", "look_up", "setup", "sample", "logging", "diagnostics"),
    *("sample_parameters", "sample_row"),
}


def public_calls():
    for module in (bns, bns.plots, bns.datasets):
        for name in getattr(module, "__all__", ["asia", "sachs"]):
            if callable(call := getattr(module, name)):
                yield f"{module.__name__.rpartition('.')[2]}.{name}", (None, call)
    for kind in WITH_METHODS:
        for owner in (own for own in kind.__mro__ if own.__module__.startswith(bns.__name__)):
            for name, member in vars(owner).items():
                is_method = inspect.isfunction(member) or isinstance(member, classmethod)
                if is_method and not name.startswith("_") and name not in FOR_THE_PACKAGE:
                    yield f"{owner.__name__}.{name}", (owner, getattr(owner, name))


CALLS = dict(sorted(public_calls(), key=lambda pair: pair[0]))


def run_example(documented, names):
    """Run the example in a docstring, and give the names that it leaves."""
    text, report = inspect.getdoc(documented), []
    example = doctest.DocTestParser().get_doctest(text, names, documented.__name__, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert not runner.run(example, out=report.append, clear_globs=False).failed, "".join(report)
    return example.globs


@cache
def names_of(owner):
    names = {"bns": bns, "np": np, "pd": pd, "torch": torch}
    return names if owner is None else run_example(owner, names)


@pytest.mark.parametrize("name", CALLS)
def test_a_public_call_lists_its_arguments_and_its_example_runs(name, tmp_path, monkeypatch):
    owner, call = CALLS[name]
    text = inspect.getdoc(call) or ""
    if call not in RESULTS and not (inspect.isclass(call) and issubclass(call, Warning)):
        listed = re.findall(r"\w+", " ".join(re.findall(r"(?m)^    ([*\w, ]+): ", text)))
        assert set(inspect.signature(call).parameters) - {"self"} <= set(listed)
    assert ">>>" in text
    monkeypatch.chdir(tmp_path)
    if call in WITH_METHODS:
        names_of(call)
    else:
        run_example(call, names_of(owner))
    plt.close("all")
