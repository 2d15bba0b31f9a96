import math

import numpy as np
import pandas as pd
import pytest
from examples import MIXED_FAMILIES, gaussian_chain, largest_gap, learn, mixed
from scipy import optimize, stats
from scipy.special import logsumexp

import pyro_bnstruct as bns


def local_score(frame, child, parents, score, **options):
    dag = bns.DAG(frame, [(parent, child) for parent in parents])
    return bns.score(dag, frame, score, by_node=True, **options)[child]


def listed_parents(cell):
    return [] if pd.isna(cell) else cell.split(":")


def test_mlik_equals_abn(shared):
    frame = bns.read_csv(shared / "data/public/asia_5000.csv")
    reference = pd.read_csv(shared / "data/public/asia_5000.abn_mlik.csv")
    families, names = dict.fromkeys(frame, "binomial"), list(frame)
    stored = bns.local_scores(frame, "mlik", max_parents=2, families=families, progress=False)
    found = {
        (name, frozenset(names[p] for p in members if p < len(names))): value
        for name, sets, scores in zip(names, stored.parents, stored.scores, strict=True)
        for members, value in zip(sets.tolist(), scores.tolist(), strict=True)
    }
    expected = {(n, frozenset(listed_parents(p))): v for n, p, v in reference.to_numpy()}
    assert len(expected) == 232
    assert found == pytest.approx(expected, abs=0.02)


def test_log_likelihoods_and_penalties_equal_r(shared):
    cats = bns.read_csv(shared / "data/public/fcv.csv")
    families = dict.fromkeys(cats, "binomial")
    families |= {"Age": "gaussian", "GroupSize": "poisson", "Sex": "multinomial"}
    for row in pd.read_csv(shared / "reference/fcv.glm_loglik.csv").itertuples():
        parents = listed_parents(row.parents)
        columns = sum(3 if parent == "Sex" else 1 for parent in parents)
        bic = row.loglik - row.parameters * math.log(300) / 2
        mdl = bic - (1 + columns) * math.log(15) / 2
        expected = {"loglik": row.loglik, "aic": row.loglik - row.parameters, "bic": bic}
        for score, value in (expected | {"mdl": mdl}).items():
            found = local_score(cats, row.node, parents, score, families=families)
            assert found == pytest.approx(value, abs=1e-3), (row, score)


def test_gaussian_mlik_is_close_to_numerical_integration():
    frame = gaussian_chain(15)[["A", "B"]]
    x, y = ((frame - frame.mean()) / frame.std()).to_numpy().T
    design, logs = np.stack([np.ones(15), x], 1), np.linspace(-4, 6, 400)
    integrand = [
        stats.multivariate_normal.logpdf(y, cov=1000 * design @ design.T + np.eye(15) / math.exp(t))
        + stats.gamma.logpdf(math.exp(t), 1, scale=1 / 5e-5)
        + t
        for t in logs
    ]
    expected = logsumexp(integrand) + math.log(logs[1] - logs[0])
    assert local_score(frame, "B", ["A"], "mlik") == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("child", ["visits", "sick"])
def test_poisson_and_binomial_mlik_are_close_to_numerical_integration(child):
    frame = mixed(120)
    x = ((frame["age"] - frame["age"].mean()) / frame["age"].std()).to_numpy()
    axis = np.linspace(-2.5, 4.5, 281)
    a, b = (grid[..., None] for grid in np.meshgrid(axis, axis))
    if child == "visits":
        fit = stats.poisson.logpmf(frame[child], np.exp(a + b * x))
    else:
        fit = -np.logaddexp(0, np.where(frame[child] == "yes", -1, 1) * (a + b * x))
    prior = stats.norm.logpdf([a, b], scale=math.sqrt(1000)).sum(0)[..., 0]
    expected = logsumexp(fit.sum(2) + prior) + 2 * math.log(axis[1] - axis[0])
    found = local_score(frame, child, ["age"], "mlik", families=MIXED_FAMILIES)
    assert found == pytest.approx(expected, abs=0.04)


def test_bge_equals_the_chain_of_student_predictions():
    frame = gaussian_chain(12)[["A", "B", "C"]]
    rows = ((frame - frame.mean()) / frame.std()).to_numpy()
    mean, scatter, total = np.zeros(3), np.eye(3) / 2, 0
    for seen, row in enumerate(rows):
        weight, freedom = seen + 1, seen + 3
        shape = scatter * (weight + 1) / (weight * freedom)
        total += stats.multivariate_t.logpdf(row, mean, shape, df=freedom)
        scatter = scatter + np.outer(row - mean, row - mean) * weight / (weight + 1)
        mean = mean + (row - mean) / (weight + 1)
    complete = bns.DAG.from_modelstring("[B][C|B][A|B:C]")
    assert bns.score(complete, frame, "bge") == pytest.approx(total, abs=1e-8)


@pytest.mark.parametrize("score", ["loglik", "bic"])
@pytest.mark.parametrize("child", ["ward", "age", "sick", "visits"])
def test_rows_in_which_the_child_was_set_are_left_out(child, score):
    frame = mixed()
    targets = pd.DataFrame({child: frame.index < 100})
    arguments = child, [name for name in frame if name != child], score
    found = local_score(frame, *arguments, targets=targets, families=MIXED_FAMILIES)
    assert found == pytest.approx(local_score(frame[100:], *arguments, families=MIXED_FAMILIES))


@pytest.mark.parametrize("score", ["bge", "mlik"])
def test_a_set_value_has_no_part_in_its_own_nodes_marginal_likelihood(score):
    frame = gaussian_chain(60)[["A", "B"]]
    targets = pd.DataFrame({"B": frame.index < 30})
    found = local_score(
        frame.assign(B=frame["B"].mask(targets["B"], 1000)), "B", ["A"], score, targets=targets
    )
    assert found == pytest.approx(local_score(frame[30:], "B", ["A"], score))


def test_the_scale_of_mliks_prior_enters_as_numerical_integration_says():
    frame = mixed(40)
    intercepts = np.linspace(-4, 5, 2001)
    fit = stats.poisson.logpmf(frame["visits"], np.exp(intercepts)[:, None]).sum(1)
    for scale in (0.2, 5):
        terms = fit + stats.norm.logpdf(intercepts, scale=scale)
        found = local_score(frame, "visits", [], bns.MLik(scale), families=MIXED_FAMILIES)
        assert found == pytest.approx(logsumexp(terms) + math.log(9 / 2000), abs=0.01)


def test_a_negative_binomial_likelihood_equals_its_numerical_maximum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + x / 2)))

    def loss(point):
        size = math.exp(point[2])
        return -stats.nbinom.logpmf(y, size, size / (size + np.exp(point[0] + point[1] * x))).sum()

    frame, families = pd.DataFrame({"x": x, "y": y}), {"y": "negative_binomial"}
    found = local_score(frame, "y", ["x"], "aic", families=families)
    assert found == pytest.approx(-optimize.minimize(loss, [1, 0, 0]).fun - 3, abs=1e-4)


def test_a_number_among_the_columns_leaves_the_penalised_scores_of_labels_as_they_were():
    frame = mixed()
    alone = local_score(frame[["ward", "sick"]], "sick", ["ward"], "bic")
    assert local_score(frame, "sick", ["ward"], "bic") == pytest.approx(alone)


@pytest.mark.parametrize("score", [None, "bic"])
@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_units_do_not_change_the_posterior(score, factor, device):
    cases = [(mixed(60), "age", MIXED_FAMILIES), (gaussian_chain(15)[["A", "B", "C"]], "B", None)]
    for frame, name, families in cases:
        scaled = frame.assign(**{name: (frame[name] + 273) * factor})
        options = {"families": families, "score": score, "method": "exact", "device": device}
        first, second = (learn(f, **options).edge_probs() for f in (frame, scaled))
        assert largest_gap(first, second) < 1e-6


@pytest.mark.parametrize("score", ["mlik", "bic"])
def test_awkward_columns_keep_every_parent_set(score):
    frame = mixed(100)
    frame = frame.assign(old=frame["age"] > 50, twin=frame["sick"], flat=2.5)
    frame["huge"] = np.random.default_rng(0).poisson(1e12 * (1 + frame["old"]))
    families = {**MIXED_FAMILIES, "huge": "poisson"}
    stored = bns.local_scores(frame, score, max_parents=2, families=families, progress=False)
    assert all(scores.isfinite().all() for scores in stored.scores)
    found = learn(frame, score=stored, families=families, method="exact")
    presence = found.edge_probs() + found.edge_probs().T
    assert presence.loc["sick", "twin"] > 0.99 and presence.loc["old", "huge"] > 0.99
    assert presence["flat"].sum() == 0


def test_a_separated_fit_reaches_the_supremum():
    frame = mixed(100).assign(old=lambda rows: rows["age"] > 50)
    found = local_score(frame, "old", ["age"], "loglik", families=MIXED_FAMILIES)
    assert found == pytest.approx(0, abs=1e-3)


def test_an_exact_linear_function_is_linked_or_refused():
    frame = gaussian_chain(50)[["A", "B"]].assign(twice=lambda rows: 2 * rows["A"])
    for score in ("bge", "mlik"):
        probs = learn(frame, score=score, method="exact").edge_probs()
        assert probs.loc["A", "twice"] + probs.loc["twice", "A"] > 0.99
    with pytest.raises(ValueError, match="exact linear function"):
        learn(frame, score="bic")


@pytest.mark.parametrize(("score", "oriented"), [("mlik", True), ("bic", True), ("mixed", False)])
def test_edges_class_and_plot_agree_on_a_gaussian_cause_of_a_count(score, oriented):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=500)
    frame = pd.DataFrame({"x": cause, "y": rng.poisson(np.exp(0.5 + 0.8 * cause))})
    found = learn(frame, families={"x": "gaussian", "y": "poisson"}, score=score)
    assert (found.edges()["direction"][0] > 0.9) == oriented
    assert found.equivalence_class().directed == ((("x", "y"),) if oriented else ())
    legend = bns.plots.consensus(found).get_legend().get_texts()
    assert [text.get_text() for text in legend] == [
        "observation alone" if oriented else "direction open"
    ]
