"""The log determinants of sets of blocks, against NumPy."""

import numpy as np
import pandas as pd
import torch

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.graph.parent_sets import pad_sets, pair_sums, toggled
from pyro_bnstruct.scores.statistics import Statistics


def random_sets(rng, nodes, count, most):
    return [sorted(rng.choice(nodes, rng.integers(most + 1), replace=False)) for _ in range(count)]


def test_sets_of_any_size_in_a_batch_of_matrices(loops):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 20)).cumsum(1)).add_prefix("v")
    frame["v3"], frame["v11"] = pd.qcut(frame["v3"], 4).astype(str), frame["v11"] > 0
    data = Dataset.from_frame(frame).to(loops)
    coding = bns.Mixed().coding(data, data.all_rows)
    halves = coding.columns(data.values.T).view(2, 150, -1)
    sets = random_sets(rng, 20, 101, 20)
    found = Statistics.of_columns(halves).log_determinants(coding, pad_sets(sets, 20).to(loops))

    def log_determinant(half, members):
        columns = [c for v in members for c in range(*coding.starts[v : v + 2])]
        centred = half[:, columns] - half[:, columns].mean(0)
        return np.linalg.slogdet(centred.T @ centred)[1]

    expected = [
        [log_determinant(half, own) - log_determinant(half, {*own} & {3, 11}) for own in sets]
        for half in halves.cpu().numpy()
    ]
    np.testing.assert_allclose(found.cpu(), expected, atol=1e-8)


def test_both_ways_to_sum_over_pairs_and_turning_a_member_on_or_off():
    rng = np.random.default_rng(0)
    for nodes in (8, 60):
        sets, values = random_sets(rng, nodes, 50, 5), np.triu(rng.normal(size=(nodes, nodes)), 1)
        padded, matrix = pad_sets(sets, nodes), torch.tensor(np.pad(values + values.T, (0, 1)))
        expected = [values[np.ix_(own, own)].sum() if own else 0 for own in sets]
        np.testing.assert_allclose(pair_sums(matrix, padded), expected, atol=1e-12)
        members = rng.integers(nodes, size=50)
        changed, _ = toggled(padded, torch.tensor(members), nodes)
        for row, own, member in zip(changed.tolist(), sets, members, strict=True):
            wanted = sorted({*own} ^ {member})
            assert row == wanted + [nodes] * (len(row) - len(wanted))
