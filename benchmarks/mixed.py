"""The feline calicivirus posterior: MCMC against exact inference, scoring included."""

from harness import arguments, isolated, largest_error, show, timed

import pyro_bnstruct as bns


def measure(shared, seed):
    cats = bns.read_csv(shared / "data/public/fcv.csv")
    families = dict.fromkeys(cats, "binomial")
    families |= {"Age": "gaussian", "GroupSize": "poisson", "Sex": "multinomial"}
    limits = dict.fromkeys(cats, 7) | {"Sex": 0, "Age": 0, "Pedigree": 0}
    options = {"families": families, "score": "bic", "prior": "uniform", "max_parents": limits}
    sampled, seconds = timed(bns.learn, cats, seed=seed, **options)
    exact, exact_seconds = timed(bns.learn, cats, method="exact", seed=seed, **options)
    return {
        "seed": seed,
        "MCMC s": seconds,
        "converged": sampled.converged,
        "exact s": exact_seconds,
        "largest error": largest_error(sampled.edge_probs(), exact.edge_probs()),
    }


if __name__ == "__main__":
    args = arguments(__doc__, seeds=3)
    show([isolated(measure, args.shared, seed) for seed in range(args.seeds)])
