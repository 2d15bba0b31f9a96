from dataclasses import replace

import numpy as np
from examples import largest_gap, learn, lopsided

from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.data.roles import Role
from pyro_bnstruct.infer.settings import Settings


def test_a_possible_parent_is_a_node_into_which_no_edge_points():
    frame = lopsided(80)[0]
    data = Dataset.from_frame(frame)
    data = replace(data, roles=(Role.MODELLED, Role.POSSIBLE_PARENT, Role.MODELLED, Role.MODELLED))
    found = Settings.checked(data, method="exact", seed=0).infer(data).edge_probs().numpy()
    expected = learn(frame, method="exact", forbidden=[(name, "B") for name in "ACD"]).edge_probs()
    assert largest_gap(found, expected.to_numpy()) < 1e-9 and found[1].max() > 0.5


def test_a_covariate_is_a_column_but_no_node():
    frame, targets = lopsided()
    data = Dataset.from_frame(frame, targets, adjust="A")
    assert data.nodes == ("B", "C", "D") and data.regressors((1,)) == (1, 3)
    assert data.to_frame()[list(frame)].equals(frame.astype(data.to_frame().dtypes))
    assert np.array_equal(data.target_frame()[["B", "C"]], targets)
