"""Inference in an ensemble of networks, by variable elimination or by likelihood weighting.

Variable elimination serves where all variables that matter are labels. A "world" is one graph with
one draw of its parameters.
"""
