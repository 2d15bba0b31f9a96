"""Cautious directions: a second stage that caps what observation alone says about an arrow.

On real tables, a small misfit or a hidden cause fakes colliders, with evidence that grows with the
rows. So the textbook posterior supplies only the links. Graphs are then drawn under capped weights,
in which a collider has the evidence of a few dozen rows. Each gives an order of the nodes, and in
that order each node draws its parents under the real score.
"""
