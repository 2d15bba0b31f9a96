"""Files for other programs, and life beside them."""

import os
import shutil
import stat
import subprocess

import pytest
import torch
from examples import blanked, largest_gap, learn, lopsided, mixed, rank
from pyro.infer import MCMC

import pyro_bnstruct as bns
from pyro_bnstruct.files import written_atomically


def network(name, states):
    frame = lopsided()[0][["B", "A"]]
    frame = frame.assign(B=frame["B"].map(dict(enumerate(states)))).rename(columns={"B": name})
    return bns.compile_model(bns.DAG(frame, [(name, "A")]), frame)


@pytest.mark.parametrize(
    ("name", "states"), [("größe_2", ["<5", "5-9.5", ">=10"]), ("a.b", ["-1", "None", "x+"])]
)
def test_a_network_comes_back_from_bif(tmp_path, name, states):
    model = network(name, states)
    model.to_bif(path := tmp_path / "a.bif")
    path.write_bytes(path.read_bytes().rstrip())
    back = bns.CompiledModel.from_bif(path)
    assert back.dag == model.dag and back.states[name] == model.states[name]
    assert largest_gap(back.cpd("A").to_numpy(), model.cpd("A").to_numpy()) < 1e-9


@pytest.mark.parametrize(
    ("name", "states", "label"),
    [
        ("blood pressure", "abc", "'blood pressure'"),
        ("B", ["a", "b,c", "d"], "'b,c', a state of 'B'"),
    ],
)
def test_a_label_that_bif_cannot_hold_is_named(tmp_path, name, states, label):
    with pytest.raises(ValueError, match=label):
        network(name, states).to_bif(tmp_path / "a.bif")
    assert not list(tmp_path.iterdir())


def test_a_name_with_a_percent_sign_has_its_label_in_dot():
    source = bns.DAG(["% fat", "%3"], [("% fat", "%3")]).to_dot()
    assert '"% fat" [label="% fat"];' in source
    if shutil.which("dot"):
        picture = subprocess.check_output(["dot", "-Tsvg"], input=source, text=True)
        assert ">% fat</text>" in picture and picture.count("</text>") == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_private_file_is_never_readable_on_the_way(tmp_path, mode):
    (path := tmp_path / "a.bns").touch()
    path.chmod(mode)
    with written_atomically(path) as file:
        assert not os.fstat(file.fileno()).st_mode & 0o077
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_read_only_place_is_named_and_left_alone(tmp_path, kind):
    (path := tmp_path / "a.bif").write_text("old")
    (locked := path if kind == "file" else tmp_path).chmod(0o555)
    with pytest.raises(PermissionError, match=f"a.bif: the {kind} is read-only"):
        network("B", "abc").to_bif(path)
    locked.chmod(0o755)
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1


def test_arviz_reads_a_run_of_the_kernel():
    import arviz

    kernel = bns.DAGKernel(lopsided()[0], seed=0)
    (run := MCMC(kernel, 200, 0, disable_progbar=True)).run()
    draws = kernel.to_xarray(run.get_samples(group_by_chain=True))
    assert draws.equals(kernel.to_xarray(run.get_samples())) and draws.sizes["link"] > 0
    table, edges = arviz.summary(draws, kind="stats"), kernel.edge_probs(run.get_samples())
    for link in draws["link"].to_numpy():
        mean = float(table.loc[f"edge[{link}]", "mean"])
        assert mean == pytest.approx(edges.loc[tuple(link.split(" -> "))], abs=0.01)
    assert arviz.ess(draws)["edge_count"] > 20


def test_torchs_default_device_changes_nothing(tmp_path):
    def answers():
        found = learn(mixed(100), method=bns.HeatedMCMC(precision=0.03))
        found.save(tmp_path / "a.bns")
        loaded = bns.load(tmp_path / "a.bns")
        parts = [loaded, loaded.dags[3], loaded.query("sick", seed=0), loaded.check()]
        parts += [learn(blanked(lopsided()[0], 0.05)), loaded.model(2)["age"].device]
        parts += [rank(loaded, 5, candidates=["sick"], simulations=64, graphs=200)]
        return list(map(str, parts))

    expected = answers()
    torch.set_default_device("meta")
    try:
        assert answers() == expected
    finally:
        torch.set_default_device(None)
