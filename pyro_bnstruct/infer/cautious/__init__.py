"""Cautious directions, which cap what observation alone says about an arrow.

On real tables, a small misfit or a hidden cause fakes colliders, with evidence that grows with the
rows. So the textbook posterior supplies only the links, and those are summed exactly in each node's
neighbourhood. The first stage draws graphs under capped weights, in which a collider has the
evidence of a few dozen rows. Each gives an order of the nodes, and in the second stage each node
draws its parents in that order, under the real score.
"""
