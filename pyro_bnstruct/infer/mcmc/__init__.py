"""Heated MCMC over DAGs, with all chains on one tensor axis."""
