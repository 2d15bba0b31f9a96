"""How calls use the cores, and what they leave behind."""

import threading

import numpy as np
import pandas as pd
import pytest
import torch
from examples import learn

import pyro_bnstruct as bns
from pyro_bnstruct.threads import in_parallel, own_threads


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_the_threads_change_no_result_and_are_left_as_they_were(three_threads):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 16)) @ np.triu(rng.random((16, 16)) < 0.3)
    frame = pd.DataFrame(values + rng.normal(size=values.shape)).add_prefix("v")
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    shared = learn(frame)
    assert torch.get_num_threads() == 3
    torch.set_num_threads(1)
    alone = learn(frame)
    assert shared.edge_probs().equals(alone.edge_probs())
    np.testing.assert_allclose(shared.scores, alone.scores)


def test_a_failed_call_restores_the_threads(three_threads):
    with pytest.raises(ValueError, match="method"):
        bns.learn(pd.DataFrame({"a": [0, 1, 1], "b": [0, 1, 0]}), method="guess")
    assert torch.get_num_threads() == 3


def test_jobs_run_side_by_side_on_one_thread_of_torch_each(three_threads):
    all_three = threading.Barrier(3, timeout=60)

    def job(number):
        all_three.wait()
        return number, torch.get_num_threads()

    with own_threads():
        assert in_parallel(job, range(6)) == [(number, 1) for number in range(6)]
        with pytest.raises(ZeroDivisionError):
            in_parallel(lambda number: 1 / (number - 4), range(6))


def test_a_users_score_is_never_run_on_another_thread(three_threads):
    seen = set()

    def score(child, parents, rows):
        seen.add(threading.get_ident())
        return -float(len(parents))

    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, 4))).add_prefix("v")
    learn(frame, score=score, directions="cautious")
    assert seen == {threading.get_ident()}
