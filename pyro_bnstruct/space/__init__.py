"""The space of graphs: priors, constraints, and each node's weighted parent sets."""
