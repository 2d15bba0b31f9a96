"""Heated MCMC over DAGs, with all chains on one tensor axis.

A *row* is a row of the score table, that is, one parent set of one node. A graph is one row for
each node, and a row's *weight* is exp(score) times its prior. A *ladder* is one chain for each
temperature (parallel tempering), and its *cold* chain samples the posterior. A *sweep* is as many
steps as update each node about once.
"""
