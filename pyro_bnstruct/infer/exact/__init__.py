"""Exact inference by sums over subsets of the nodes."""
